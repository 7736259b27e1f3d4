/* Everything that one search owns, and how its model grows. */
#pragma once

#include "store.h"
#include "symmetry.h"
#include "threads.h"
#include "tree.h"
#include "vm/machine.h"

typedef Status Teacher(void *self, u32 step, const State *now, const State *before, Lesson *);

/* Called only on the thread that called the core, while no other thread runs. */
typedef struct {
    void *self;
    Teacher *learn, *vouch; /* the second gives only the outcome */
    Status (*rename)(void *self, Swap, u32 *image);
    Status (*poll)(void *self);
} Host;

typedef struct {
    bool found;
    u32 index;
    u64 hash;
} Witness;

typedef struct {
    Witness witness;
    size_t level; /* of the witness */
    bool retired;
} Group;

/* A branch of an enabled action. */
typedef struct {
    u32 step, branch;
    size_t code; /* in Core.move_code */
    u64 gain;    /* in the content hash */
    bool raises, changes;
    bool optional; /* as for an Edge */
} Move;

/* A branch that raises or leaves the graph has target NONE; it still shows that its step is enabled. One is
 * *optional* if it never has to happen, or if only such branches enable its step. No fairness is owed for it. */
typedef struct {
    u32 target;
    u32 step : 31, optional : 1;
} Edge;

typedef struct {
    bool built;
    size_t states, levels;
    size_t actions;            /* no edge has a step from this one on */
    Block first, degree, ends; /* u64, u32 and u8 for each state */
    Block edges;               /* each state's are together, but states are in no order */
    atomic_size_t edge_count;
    Numbers rank;   /* of each step */
    size_t initial; /* so many of the first states are */

    /* Only in a product. */
    Numbers origin; /* each state's stored state */
    Words owed;     /* and its automaton's phase */
    Words along;    /* each edge's stored edge, if edges have labels */
} Graph;

typedef struct Worker Worker;

typedef struct {
    Budget budget;
    Host host;
    Layout layout;
    Forest forest;
    Machine *machine; /* NULL until a step is translated */
    bool records;     /* whether the machine records paths; false only in tests */
    Symmetry symmetry;
    Store store;
    Graph graph;
    VEC(Group) groups;
    VEC(size_t) level_ends;
    u64 transitions, end_states, cut; /* the last counts states that fail a constraint */
    size_t swept;                     /* states of the current level whose tallies wait for the rest of it */
    u64 walked;                       /* the steps that random walks have taken */
    bool stopped;
    u32 rank, ranks; /* this core's share of the states; 0 ranks is all of them */
    size_t threads;
    Worker *workers[MAX_THREADS]; /* made when first needed */
    double next_poll;

    /* The calling thread's scratch. */
    State now, next;
    State spare; /* for what the host asks during its callbacks */
    Canon canon;
    Lesson lesson;
    VEC(Move) moves;
    Numbers move_code;
} Core;

Core *core_new(Host, size_t threads, bool constant_hash);
void core_free(Core *);

bool core_add_value(Core *, u32 slot, u64 hash, const Role *, size_t roles);
bool core_add_step(Core *, Kind, unsigned flags, int32_t group);
bool core_retire(Core *, int32_t group);

/* Size the calling thread's scratch for the model as it now is. */
bool core_fit(Core *);

/* The same, and drop the paths that new values have made wrong. Call it whenever the host may have added any. */
Status core_update(Core *);

double seconds(void);
void core_postpone_poll(Core *);
bool core_poll_due(const Core *);
Status core_poll(Core *); /* if it is due */

static inline size_t level_start(const Core *c, size_t level) { return level ? c->level_ends.at[level - 1] : 0; }

static inline void core_load(Core *c, State *state, size_t index) {
    state_load(&c->layout, state, store_state(&c->store, index), c->store.width);
}
