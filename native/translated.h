/* Steps that have been translated for the machine, where they fall off their trees.
 *
 * While a step's tree is worth growing, the calling thread runs the step and records the path. After that,
 * any thread runs it on the spot and records nothing. */
#pragma once

#include "lanes.h"

static inline bool is_worth_recording(const Core *c, u32 step) { return c->forest.steps.at[step].paths < c->allowance; }

static inline bool runs_in_lanes(const Core *c, u32 step) {
    return c->forest.steps.at[step].translated && !is_worth_recording(c, step);
}

/* Set the allowance for the number of states that there are now. */
void review_allowance(Core *);

/* Fill the core's lesson, and record it if it is worth that. `answered` is false if Python has to. */
Status translated_learn(Core *, u32 step, const State *now, const State *before, bool *answered);

/* Add to the worker's leaves what a step gives in these lanes, and mark as missed those that it cannot tell. */
void translated_lanes(Worker *, u32 step, LaneSet);

/* NOTHING for a true predicate, UNKNOWN, or something else for a false one. */
Ref translated_test(Worker *, u32 step, const u64 *now, const u64 *before);

/* How often the machine has run the steps of a routine, and how many paths it has recorded for them. */
void count_runs(const Core *, u32 routine, u64 *runs, u64 *paths, double *time);
