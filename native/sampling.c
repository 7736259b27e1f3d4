#include "sampling.h"

enum { FIRST_RUNS = 24, THINNED = 256, IN_TURN = 8, CREDIT = 800, SMALL_CREDIT = 12000, FEW_MEMBERS = 3 };
enum { ROTATIONS = 12, SHUFFLES = 4, DEAR_MEMBERS = 1000, DEAR_ORDERS = 14 };

bool is_in_sample(u64 runs) { return runs <= FIRST_RUNS || runs % THINNED == 0 || !(runs & (runs - 1)); }

/* Every order is tried on new code and while credit lasts. After that, some runs try one more, each in turn. */
OtherOrders other_orders(OrderedRun run) {
    bool has_credit = run.spares_nothing || run.spent < (run.is_small ? SMALL_CREDIT : CREDIT);
    bool is_dear = run.is_in_python && run.widest > DEAR_MEMBERS;
    bool every =
        run.is_sensitive ? run.is_new || (has_credit && !is_dear) : run.is_sampled && run.widest <= FEW_MEMBERS;
    bool has_turn = run.is_sampled || run.runs % IN_TURN == 0;
    u32 others = run.widest < 2 ? 0 : (is_dear ? DEAR_ORDERS : count_orders(run.widest)) - 2;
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

static u32 factorial(u32 n) { return n < 2 ? 1 : n * factorial(n - 1); }

u32 count_orders(u32 widest) {
    return factorial(MIN(widest, EVERY_ORDER)) + (widest > EVERY_ORDER ? MIN(widest, ROTATIONS) + SHUFFLES : 0);
}

static void reverse(u32 *members, u32 count) {
    for (u32 i = 0; i < count / 2; i++)
        swap_members(members, i, count - 1 - i);
}

static void rotate(u32 *members, u32 count, u32 start) {
    reverse(members, start), reverse(members + start, count - start), reverse(members, count);
}

/* From variant 2 on, small collections go through every other order, and large ones are rotated or shuffled. */
void permute(u32 *members, u32 count, u32 variant) {
    u32 turns = MIN(count, ROTATIONS);
    if (count <= EVERY_ORDER)
        variant %= factorial(count);
    if (variant < 2) {
        reverse(members, variant ? count : 0);
    } else if (count <= EVERY_ORDER) { /* by lexicographic rank, in which the reverse is the last */
        for (u32 at = 0; at < count; at++) {
            u32 chosen = (variant - 1) / factorial(count - 1 - at) % (count - at);
            rotate(members + at, chosen + 1, chosen);
        }
    } else if (variant <= turns) {
        rotate(members, count, (u32)((u64)(variant - 1) * count / turns));
    } else {
        u64 digits = mix(variant);
        for (u32 left = count; left > 1; left--, digits = mix(digits))
            swap_members(members, left - 1, (u32)(digits % left));
    }
}
