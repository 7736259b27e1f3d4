/* Whether a graph has a fair path that never reaches a goal, and if so, one such path. */
#pragma once

#include "graph.h"

enum { UNFAIR, WEAK, STRONG };

typedef struct {
    Graph *graph;
    const u8 *goal, *after;       /* for each state; with no `goal` none is, and no `after` is the initial ones */
    const u8 *fairness, *counted; /* for each action; no `counted` is no bound */
    u64 within;
    const u32 *leaders; /* for each action, the one that stands for its fairness group; NULL if there are none */
    const u64 *accepts; /* for each phase of a product, its acceptance sets; a bad cycle meets all of `sets` */
    u64 sets;
} Question;

static inline bool is_goal(const Question *q, size_t state) { return q->goal && q->goal[state]; }
static inline u32 leader_of(const Question *q, u32 step) { return q->leaders ? q->leaders[step] : step; }
static inline u64 sets_met(const Question *q, size_t state) {
    return q->sets ? q->accepts[q->graph->phase.at[state]] : 0;
}

typedef enum { HOLDS, ENDS, LOOPS, REPEATS, LATE } Why;

/* What the components of the graph show. A state is *owing* if it is reached, from one where the goal
 * is owed, without passing the goal. */
typedef struct {
    Why why;
    u32 worst;
    Block component; /* u32: equal, and not NONE, for the states of one component that has a bad cycle */
    Block flaw;      /* u8: LOOPS or REPEATS for those states */
    Block longest;   /* u32: the most counted steps from an owing state */
} Findings;

typedef struct {
    Numbers path; /* state, step, state, ... */
    u32 start, loop;
} Lasso;

Status liveness_decide(Core *, const Question *, Findings *);
void findings_free(Core *, Findings *);

/* A path that shows findings other than HOLDS. Its `loop` may be NONE. */
Status lasso_find(Core *, const Question *, const Findings *, Lasso *);
