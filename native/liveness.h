/* Whether a graph has a fair path that never reaches a goal, and if so, one such path. */
#pragma once

#include "formula.h"
#include "graph.h"

enum { UNFAIR, WEAK, STRONG };

typedef struct {
    Graph *graph;
    const u8 *goal, *after;       /* for each state; with no `goal` none is, and no `after` is the initial ones */
    const u8 *fairness, *counted; /* for each action; no `counted` is no bound */
    u64 within;
    const u32 *leaders; /* for each action, the one that stands for its fairness group; NULL if there are none */

    /* A question about a formula. The path also has to meet a *condition*: conjunctions and disjunctions of
     * *leaves*, each of which is always(eventually(p)) or eventually(always(p)) for a p that is not temporal. */
    const Formula *formulas;
    size_t formula_count;
    u32 condition;
    u32 stay;    /* not temporal, and true from where the goal is owed; `goal` has it too, unless it is about steps */
    u64 untils;  /* a cycle in a product has to pass, for each of these bits, a state that does not owe it */
    bool finite; /* whether a path may stop anywhere, or in a product at any of its end states */
} Question;

static inline bool is_goal(const Question *q, size_t state) { return q->goal && q->goal[state]; }
static inline u32 leader_of(const Question *q, u32 step) { return q->leaders ? q->leaders[step] : step; }
static inline u64 untils_owed(const Question *q, size_t state) { return q->untils ? q->graph->owed.at[state] : 0; }

static inline bool stays_by_steps(const Question *q) { return q->formulas && q->formulas[q->stay].has_step; }

static inline bool may_end(const Question *q, size_t state) {
    if (q->finite)
        return !q->graph->origin.len || is_end_state(q->graph, state);
    if (!is_end_state(q->graph, state) || !q->formulas)
        return is_end_state(q->graph, state);
    size_t stored = stored_state(q->graph, state);
    return formula_holds(q->formulas, q->stay, stored, STAYS) &&
           formula_holds(q->formulas, q->condition, stored, STAYS);
}

/* A cycle meets always(eventually(p)) if it passes a point that *shows* p, and the other kind of leaf if it passes
 * none that shows p to be false. A point is a state, or for a leaf about steps a state with one of its edges. */
static inline bool is_recurrence(const Question *q, u32 leaf) { return q->formulas[leaf].connective == RELEASES; }
static inline bool shows(const Question *q, u32 leaf, size_t state, const Edge *edge) {
    size_t along = edge ? stored_edge(q->graph, edge) : STAYS;
    return formula_holds(q->formulas, leaf, stored_state(q->graph, state), along) == is_recurrence(q, leaf);
}

static inline bool shows_any(const Question *q, const Numbers *leaves, size_t state, const Edge *edge) {
    for (size_t i = 0; i < leaves->len; i++)
        if (shows(q, leaves->at[i], state, edge))
            return true;
    return false;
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
    Numbers leaves;  /* pairs: such a component, and a leaf that its cycle has to meet */
} Findings;

typedef struct {
    Numbers path; /* state, step, state, ... */
    u32 start, loop;
} Lasso;

Status liveness_decide(Core *, const Question *, Findings *);
void findings_free(Core *, Findings *);

/* A path that shows findings other than HOLDS. Its `loop` may be NONE. */
Status lasso_find(Core *, const Question *, const Findings *, Lasso *);
