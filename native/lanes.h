/* Many states at a time, on any thread, using only what has been learned.
 * A lane whose state needs anything else is marked as missed, and is left to single.h. */
#pragma once

#include "core.h"
#include "digits.h"

enum { LANES = 64 };
typedef u64 LaneSet;
#define FOR_LANES(lane, set) for (u64 rest_ = (set), lane; rest_ && (lane = lowest_bit(rest_), 1); rest_ &= rest_ - 1)
static inline LaneSet lane_bit(u64 lane) { return (LaneSet)1 << lane; }

/* The lanes that have come to one place in a step's tree. */
typedef struct {
    Ref ref;
    u32 step;
    LaneSet lanes;
} Item;

/* The lanes in which a slot has one value. */
typedef struct {
    LaneSet lanes;
    u32 value;
} Class;

/* Where a slot's classes are, if it has been looked at since the lanes were loaded. */
typedef struct {
    u64 load;
    u32 first, count, owners;
} Split;

/* The lanes that take one branch. The successors of those that it changes lie together, in lane order. */
typedef struct {
    LaneSet lanes, loops; /* changed, and left as they are */
    LaneSet required;     /* those for which it is no optional edge */
    u32 step;
} Run;

/* What a thread has found, which counts only if the whole call completes. */
typedef struct {
    u64 transitions, end_states, cut;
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
    size_t width; /* of every packed state here */
    Words words;  /* lane by lane */
    Words planes; /* for each bit of a state, the lanes that have it set */
    u64 loads;
    VEC(Split) splits; /* by slot */
    VEC(Class) classes;
    VEC(u8) owners; /* for a slot with many classes, that of each lane */
    VEC(Item) walking, leaves;
    Vm *vm;         /* made when first needed */
    Words fresh;    /* the outcomes that it gave in the last walk */
    Numbers lately; /* how often it has met each path */
    Words wishes;   /* for paths to be recorded */
    size_t wish_count;
    Words patch;
    Words successors; /* `len` counts states */
    VEC(Run) runs;
    Words recent; /* states that need not be stored again; `len` counts them, and is 0 or a power of two */
    Numbers targets;
    State next;
    Canon canon;
    Claim share; /* of the states to visit; it lasts from round to round */
    Claim claim; /* of room in the store */
    Numbers deferred;
    Tally tally;
    VEC(Words) outboxes; /* by rank; `len` counts states */
    VEC(Digits) digits;  /* for content hashes; at most one */
    size_t digits_facts; /* how many facts there were when it was built */
    char apart[64];
};

/* The worker of that rank, sized for the model as it now is; NULL without memory. */
Worker *worker_fit(Core *, size_t rank);
void worker_free(Worker *);

static inline LaneSet all_lanes(const Worker *w) { return ~(LaneSet)0 >> (LANES - w->count); }
static inline u64 *lane_words(const Worker *w, size_t lane) { return w->words.at + lane * w->width; }
static inline u64 *successor(const Worker *w, size_t i) { return w->successors.at + i * w->width; }

static inline const Outcome *leaf_outcome(const Worker *w, Ref ref) {
    return (ref & IS_FRESH) == IS_FRESH ? (Outcome *)(w->fresh.at + (ref >> 2)) : outcome_at(&w->core->forest, ref);
}

/* Memory that a lane cannot get is left for the calling thread to miss. */
static inline bool afford(Worker *w, bool allocated) {
    if (UNLIKELY(!allocated))
        w->missed = all_lanes(w);
    return allocated;
}

static inline u64 lane_hash(Worker *w, size_t lane) {
    state_load(&w->core->layout, &w->next, lane_words(w, lane), w->width);
    return state_hash(&w->core->layout, &w->next);
}

/* Take the states that `index` names. */
void lanes_load(Worker *);

/* Fill `leaves` with what these steps' trees give for these lanes, other than NOTHING. */
void lanes_walk(Worker *, const u32 *steps, size_t count, LaneSet);

static inline void lanes_walk_family(Worker *w, Family family, LaneSet lanes) {
    const Numbers *steps = &w->core->forest.family[family];
    lanes_walk(w, steps->at, steps->len, lanes);
}
