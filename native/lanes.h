/* Many states at a time, on any thread, using only what has been learned.
 * A lane whose state needs anything else is marked as missed, and is left to single.h. */
#pragma once

#include "core.h"

enum { LANES = 64 };
typedef u64 LaneSet;
#define FOR_LANES(lane, set) for (u64 rest_ = (set), lane; rest_ && (lane = lowest_bit(rest_), 1); rest_ &= rest_ - 1)
static inline LaneSet lane_bit(u64 lane) { return (LaneSet)1 << lane; }

/* A Ref in the high half and a lane in the low half. */
typedef u64 Item;
static inline u32 item_lane(Item item) { return (u32)item; }
static inline Ref item_ref(Item item) { return (Ref)(item >> 32); }

typedef struct {
    u32 step;
    u8 lane, marks;
    bool loops;
} Origin;

/* What a thread has found, which counts only if the whole call completes. */
typedef struct {
    u64 transitions, end_states;
    VEC(u8) fired;
    VEC(Witness) witnesses; /* by group */
    Witness parent;
} Tally;

struct Worker {
    Core *core;
    bool shared; /* other threads are running */
    size_t count;
    u32 index[LANES];
    LaneSet missed, ends, raised;
    Words words;    /* lane by lane */
    size_t width;   /* of a lane in `words` */
    Numbers values; /* slot by slot, with the lanes side by side */
    VEC(Item) walking, leaves;
    Words successors;
    VEC(Origin) origins; /* of each successor */
    Numbers targets;
    State next;
    Canon canon;
    Claim claim;
    Numbers deferred;
    Tally tally;
    VEC(Words) outboxes; /* by rank, as wide as `words` */
    char apart[64];
};

/* The worker of that rank, sized for the model as it now is; NULL without memory. */
Worker *worker_fit(Core *, size_t rank);
void worker_free(Worker *);

static inline LaneSet all_lanes(const Worker *w) { return ~(LaneSet)0 >> (LANES - w->count); }
static inline u64 *lane_words(const Worker *w, size_t lane) { return w->words.at + lane * w->width; }
static inline u64 *successor(const Worker *w, size_t i) { return w->successors.at + i * w->width; }

static inline u64 lane_hash(const Worker *w, size_t lane) {
    return content_hash(&w->core->layout, lane_words(w, lane), w->values.at + lane, LANES);
}

/* Unpack the states that `index` names. */
void lanes_load(Worker *);

/* Fill `leaves` with what a family's trees, or one step's, give for these lanes, other than NOTHING. */
void lanes_walk(Worker *, Family, LaneSet);
void lanes_walk_step(Worker *, u32 step);

/* Fill `successors`, `origins`, `ends` and `raised`, and note the actions that fired. */
void lanes_expand(Worker *);

/* Replace each successor with its representative. */
void lanes_canonical(Worker *);

/* Remove the successors of missed lanes. */
void lanes_drop_missed(Worker *);
