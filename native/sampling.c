#include "sampling.h"

enum { FIRST_RUNS = 24, THINNED = 256, IN_TURN = 8, CREDIT = 800, SMALL_CREDIT = 12000, FEW_MEMBERS = 3 };

bool is_in_sample(u64 runs) { return runs <= FIRST_RUNS || runs % THINNED == 0 || !(runs & (runs - 1)); }

/* Every order is tried on new code and while credit lasts. After that, some runs try one more, each in turn. */
OtherOrders other_orders(OrderedRun run) {
    bool has_credit = run.spares_nothing || run.spent < (run.is_small ? SMALL_CREDIT : CREDIT);
    bool every =
        run.is_sensitive ? run.is_new || (has_credit && !run.is_dear) : run.is_sampled && run.widest <= FEW_MEMBERS;
    bool has_turn = run.is_sampled || run.runs % IN_TURN == 0;
    u32 others = run.orders > 2 ? run.orders - 2 : 0;
    OtherOrders next = {.first = 2, .splits = run.is_sensitive && (every || has_credit || has_turn)};
    if (every) {
        next.count = others;
        next.charge = others + 1;
    } else if (others && has_turn) {
        next.first += (u32)(run.runs / IN_TURN % others);
        next.count = 1;
    }
    return next;
}
