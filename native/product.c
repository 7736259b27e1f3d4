/* A state of the product is a stored state with the phase that follows from reading it. What is owed then often
 * depends on the state alone, and the product is no larger than the graph. A formula about steps has to wait for the
 * edge, so its phase is the one before the state is read. */
#include "product.h"

#include "tableau.h"

/* A stored state, with the first state of the product that has it. */
typedef struct {
    u32 letter, phase, number;
} Entry;

typedef struct {
    Core *core;
    const Question *question;
    Graph *product;
    Tableau tableau;
    bool reads_edges, keeps_edges;
    Block entries;
    Map others; /* for a phase and a stored state, the number of any further state of the product */
} Builder;

static bool make_room(Budget *budget, Block *block, size_t bytes) {
    return bytes <= block->bytes || block_grow(budget, block, bytes + bytes / 4);
}

static inline Entry *entry_of(const Builder *b, size_t state) { return (Entry *)b->entries.at + state; }

static inline Status number_of(Builder *b, u32 state, u32 phase, u32 *number) {
    Budget *budget = &b->core->budget;
    Graph *p = b->product;
    Entry *entry = entry_of(b, state);
    u64 key = (u64)phase << 32 | state;
    *number = entry->phase == phase ? entry->number : entry->phase == NONE ? NONE : map_get(&b->others, key);
    if (*number != NONE)
        return OK;
    NEED(p->states < NONE / 2 && PUSH(budget, p->origin, state) &&
         PUSH(budget, p->owed, b->tableau.phases.words.at[phase]));
    *number = (u32)p->states++;
    if (entry->phase == NONE)
        *entry = (Entry){entry->letter, phase, *number};
    else
        NEED(map_put(budget, &b->others, key, *number));
    return OK;
}

static inline Status add_edge(Builder *b, size_t *count, Edge edge, size_t stored) {
    Graph *p = b->product;
    NEED(make_room(&b->core->budget, &p->edges, (*count + 1) * sizeof(Edge)));
    if (b->keeps_edges)
        NEED(PUSH(&b->core->budget, p->along, stored));
    ((Edge *)p->edges.at)[(*count)++] = edge;
    return OK;
}

static Status expand(Builder *b, size_t number) {
    const Graph *g = &b->core->graph;
    Budget *budget = &b->core->budget;
    Graph *p = b->product;
    Tableau *t = &b->tableau;
    u32 state = p->origin.at[number], phase = map_get(&t->phases.numbers, p->owed.at[number]);
    size_t start = p->edge_count, count = start;
    bool goes_on = false;
    FOR_EDGES(edge, g, state) {
        size_t before = count, stored = stored_edge(g, edge);
        if (edge->target != NONE) {
            u32 letter = entry_of(b, edge->target)->letter, target;
            const u32 *next;
            if (b->reads_edges)
                TRY(tableau_letter(t, state, stored, &letter));
            TRY(tableau_next(t, phase, letter, &next));
            for (; *next != NONE; next++) {
                TRY(number_of(b, edge->target, *next, &target));
                TRY(add_edge(b, &count, (Edge){target, edge->step, edge->optional}, stored));
            }
        }
        goes_on |= count > before;
        if (count == before && b->question->fairness[edge->step] != UNFAIR)
            TRY(add_edge(b, &count, (Edge){NONE, edge->step, edge->optional}, stored));
    }
    if (!goes_on) /* it is on no cycle, so what it enables does not matter */
        count = start, p->along.len = MIN(p->along.len, start);
    NEED(make_room(budget, &p->ends, number + 1) && make_room(budget, &p->first, (number + 1) * sizeof(u64)) &&
         make_room(budget, &p->degree, (number + 1) * sizeof(u32)));
    ((u64 *)p->first.at)[number] = start;
    ((u32 *)p->degree.at)[number] = (u32)(count - start);
    ((u8 *)p->ends.at)[number] = b->question->finite
                                     ? tableau_is_met(t, p->owed.at[number], state, UNKNOWN_EDGE)
                                     : is_end_state(g, state) && tableau_is_met(t, p->owed.at[number], state, STAYS);
    atomic_store_explicit(&p->edge_count, count, memory_order_relaxed);
    return OK;
}

static Status begin_in(Builder *b, u32 state) {
    const u32 *phase = (const u32[]){0, NONE};
    if (!b->reads_edges)
        TRY(tableau_next(&b->tableau, 0, entry_of(b, state)->letter, &phase));
    for (u32 number; *phase != NONE; phase++)
        TRY(number_of(b, state, *phase, &number));
    return OK;
}

static Status pause_at(Core *c, size_t turn) {
    if (turn % 256)
        return OK;
    NEED(!budget_exceeded(&c->budget));
    return core_poll(c);
}

static Status build(Builder *b, u32 formula, bool anywhere) {
    Core *c = b->core;
    Graph *p = b->product;
    TRY(tableau_init(&b->tableau, &c->budget, b->question->formulas, formula));
    NEED(block_grow(&c->budget, &b->entries, c->graph.states * sizeof(Entry)) &&
         block_grow(&c->budget, &p->edges, sizeof(Edge)));
    for (u32 state = 0; state < c->graph.states; state++) {
        entry_of(b, state)->phase = NONE;
        if (!b->reads_edges)
            TRY(tableau_letter(&b->tableau, state, STAYS, &entry_of(b, state)->letter));
        if (anywhere || state < c->graph.initial)
            TRY(begin_in(b, state));
        TRY(pause_at(c, state));
    }
    p->actions = c->graph.actions;
    p->initial = p->states;
    for (size_t number = 0; number < p->states; number++) {
        TRY(expand(b, number));
        TRY(pause_at(c, number));
    }
    return OK;
}

Status product_build(Core *c, Question *q, u32 formula, bool anywhere, Graph *product) {
    Builder b = {.core = c, .question = q, .product = product, .reads_edges = q->formulas[formula].has_step};
    for (size_t i = 0; i < q->formula_count; i++)
        b.keeps_edges |= q->formulas[i].has_step;
    Status status = build(&b, formula, anywhere);
    q->graph = product;
    q->untils = b.tableau.untils;
    tableau_free(&b.tableau);
    block_free(&c->budget, &b.entries);
    RELEASE(&c->budget, b.others);
    return status;
}
