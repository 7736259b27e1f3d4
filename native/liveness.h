/* Whether a goal always follows, and if not, a path that shows it. */
#pragma once

#include "graph.h"

enum { UNFAIR, WEAK, STRONG };

typedef struct {
    const u8 *goal, *after;       /* for each state; no `after` is level 0 */
    const u8 *fairness, *counted; /* for each action; no `counted` is no bound */
    u64 within;
} Question;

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
