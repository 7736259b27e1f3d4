/* Tarjan's algorithm, without recursion. A trap is a component with a cycle that no edge leaves. */
#include "traps.h"

/* A state's mark is UNSEEN, then 1 + its position in `open`, and then CLOSED. */
#define UNSEEN 0u
#define CLOSED NONE

typedef struct {
    u32 state, edge, low;
    bool leaves; /* whether an edge from it, or from a state of its component that it led to, does */
} Frame;

typedef struct {
    Core *core;
    u32 *marks;
    VEC(Frame) frames;
    Numbers open;
    size_t visits;
} Tracker;

static Status enter(Tracker *t, u32 state) {
    Core *c = t->core;
    bool stops = is_end_state(&c->graph, state) || !degree_of(&c->graph, state); /* or a constraint cuts it */
    NEED(PUSH(&c->budget, t->open, state) && PUSH(&c->budget, t->frames, (Frame){state, 0, (u32)t->open.len, stops}));
    t->marks[state] = (u32)t->open.len;
    return ++t->visits % 4096 ? OK : core_poll(c);
}

static u32 entry_of(Core *c, const u32 *members, size_t count) {
    u32 entry = NONE;
    size_t level = 0;
    for (size_t i = 0; i < count; i++)
        entry = MIN(entry, members[i]);
    while (c->level_ends.at[level] <= entry)
        level++;
    for (size_t i = 0; i < count; i++)
        if (members[i] < c->level_ends.at[level] &&
            graph_hash(c, &c->graph, members[i]) < graph_hash(c, &c->graph, entry))
            entry = members[i];
    return entry;
}

static Status search_from(Tracker *t, u32 source, Numbers *entries) {
    Core *c = t->core;
    TRY(enter(t, source));
    while (t->frames.len) {
        Frame *frame = &t->frames.at[t->frames.len - 1];
        if (frame->edge < degree_of(&c->graph, frame->state)) {
            Edge edge = edges_of(&c->graph, frame->state)[frame->edge++];
            u32 mark = edge.target == NONE ? CLOSED : t->marks[edge.target];
            if (edge.optional)
                continue;
            if (mark == UNSEEN) {
                TRY(enter(t, edge.target));
                continue;
            }
            frame->leaves |= mark == CLOSED;
            frame->low = MIN(frame->low, mark);
            continue;
        }
        Frame done = t->frames.at[--t->frames.len];
        if (done.low == t->marks[done.state]) {
            size_t first = done.low - 1;
            NEED(done.leaves || PUSH(&c->budget, *entries, entry_of(c, t->open.at + first, t->open.len - first)));
            while (t->open.len > first)
                t->marks[t->open.at[--t->open.len]] = CLOSED;
            done.leaves = true; /* the edge that led to it does */
        }
        if (t->frames.len) {
            frame = &t->frames.at[t->frames.len - 1];
            frame->leaves |= done.leaves;
            frame->low = MIN(frame->low, done.low);
        }
    }
    return OK;
}

Status traps_find(Core *c, Numbers *entries) {
    Block marks = {0};
    NEED(state_fit(&c->layout, &c->spare) && block_grow(&c->budget, &marks, c->graph.states * sizeof(u32)));
    Tracker t = {.core = c, .marks = marks.at};
    Status status = OK;
    for (u32 state = 0; state < c->graph.states; state++)
        t.marks[state] = UNSEEN;
    for (u32 state = 0; state < c->graph.states && status == OK; state++)
        if (t.marks[state] == UNSEEN)
            status = search_from(&t, state, entries);
    RELEASE(&c->budget, t.frames);
    RELEASE(&c->budget, t.open);
    block_free(&c->budget, &marks);
    return status;
}
