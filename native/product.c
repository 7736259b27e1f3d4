#include "product.h"

#include "liveness.h"

typedef struct {
    Core *core;
    const Automaton *automaton;
    const u8 *fairness;
    Graph *product;
    VEC(Block) numbers;       /* for each phase and stored state: 1 + its number in the product, or 0 */
    Numbers first;            /* of each phase's transitions, and then their end */
    VEC(Transition) possible; /* in the state being expanded, whatever the edge */
} Builder;

static bool make_room(Budget *budget, Block *block, size_t bytes) {
    return bytes <= block->bytes || block_grow(budget, block, bytes + bytes / 4);
}

static inline Status number_of(Builder *b, u32 state, u32 phase, u32 *number) {
    Budget *budget = &b->core->budget;
    Graph *p = b->product;
    Block *numbers = &b->numbers.at[phase];
    NEED(numbers->at || block_grow(budget, numbers, b->core->graph.states * sizeof(u32)));
    u32 *entry = (u32 *)numbers->at + state;
    if (!*entry) {
        NEED(p->states < NONE / 2 && PUSH(budget, p->origin, state) && PUSH(budget, p->phase, phase));
        *entry = (u32)++p->states;
    }
    *number = *entry - 1;
    return OK;
}

static inline u64 letter(const u8 *labels, size_t count, size_t stride, size_t index) {
    u64 bits = 0;
    for (size_t i = 0; i < count; i++)
        bits |= (u64)(labels[i * stride + index] != 0) << i;
    return bits;
}

static inline bool fits(const Transition *t, u64 bits, u64 known) {
    return !(((t->yes & ~bits) | (t->no & bits)) & known);
}

static Status expand(Builder *b, size_t number) {
    const Automaton *a = b->automaton;
    const Graph *g = &b->core->graph;
    Budget *budget = &b->core->budget;
    Graph *p = b->product;
    u32 state = p->origin.at[number], phase = p->phase.at[number];
    u64 bits = letter(a->state_labels, a->state_atoms, g->states, state), known = ((u64)1 << a->state_atoms) - 1;
    bool ends = false;
    b->possible.len = 0;
    for (const Transition *t = a->transitions + b->first.at[phase]; t < a->transitions + b->first.at[phase + 1]; t++)
        if (fits(t, bits, known) && t->target == NONE)
            ends |= a->ends_anywhere || is_end_state(g, state);
        else if (fits(t, bits, known))
            b->possible.at[b->possible.len++] = *t;
    size_t start = p->edge_count, count = start, most = start + degree_of(g, state) * b->possible.len;
    NEED(make_room(budget, &p->edges, most * sizeof(Edge)) && make_room(budget, &p->ends, number + 1) &&
         make_room(budget, &p->first, (number + 1) * sizeof(u64)) &&
         make_room(budget, &p->degree, (number + 1) * sizeof(u32)));
    Edge *edges = p->edges.at;
    if (b->possible.len)
        FOR_EDGES(edge, g, state) {
            size_t before = count, index = (size_t)(edge - (const Edge *)g->edges.at);
            u64 along = letter(a->edge_labels, a->edge_atoms, g->edge_count, index) << a->state_atoms;
            for (size_t i = 0; i < b->possible.len && edge->target != NONE; i++)
                if (fits(&b->possible.at[i], along, ~known)) {
                    edges[count].step = edge->step;
                    TRY(number_of(b, edge->target, (u32)b->possible.at[i].target, &edges[count++].target));
                }
            if (count == before && b->fairness[edge->step] != UNFAIR)
                edges[count++] = (Edge){NONE, edge->step};
        }
    ((u64 *)p->first.at)[number] = start;
    ((u32 *)p->degree.at)[number] = (u32)(count - start);
    ((u8 *)p->ends.at)[number] = ends;
    atomic_store_explicit(&p->edge_count, count, memory_order_relaxed);
    return OK;
}

static Status build(Builder *b) {
    const Automaton *a = b->automaton;
    Core *c = b->core;
    NEED(RESERVE(&c->budget, b->numbers, a->phases) && RESERVE(&c->budget, b->first, a->phases + 1) &&
         RESERVE(&c->budget, b->possible, a->count + 1));
    b->numbers.len = a->phases;
    for (size_t phase = 0, at = 0; phase <= a->phases; b->first.at[phase++] = (u32)at)
        while (at < a->count && a->transitions[at].source < phase)
            at++;
    b->product->actions = c->graph.actions;
    b->product->initial = c->graph.initial;
    for (u32 state = 0, number; state < c->graph.initial; state++)
        TRY(number_of(b, state, 0, &number));
    for (size_t number = 0; number < b->product->states; number++) {
        TRY(expand(b, number));
        if (number % 4096 == 4095) {
            NEED(!budget_exceeded(&c->budget));
            TRY(core_poll(c));
        }
    }
    return OK;
}

Status product_build(Core *c, const Automaton *automaton, const u8 *fairness, Graph *product) {
    Builder b = {.core = c, .automaton = automaton, .fairness = fairness, .product = product};
    Status status = build(&b);
    for (size_t i = 0; i < b.numbers.len; i++)
        block_free(&c->budget, &b.numbers.at[i]);
    RELEASE(&c->budget, b.numbers);
    RELEASE(&c->budget, b.first);
    RELEASE(&c->budget, b.possible);
    return status;
}
