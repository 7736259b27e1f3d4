/* Steps that have been translated for the machine, where they fall off their trees.
 *
 * Any thread runs such a step on the spot. Recording a path costs several runs, and memory, so a thread asks
 * for that only when it has met the same reads a few times lately. The calling thread does it between rounds. */
#pragma once

#include "lanes.h"

enum { MOST_WISHES = 512 }; /* a thread ends the round when it has so many */

/* Fill the core's lesson, and record it if there is room. `answered` is false if Python has to. */
Status translated_learn(Core *, u32 step, const State *now, const State *before, bool *answered);

/* Add to the worker's leaves what a step gives in these lanes, and mark as missed those that it cannot tell. */
void translated_lanes(Worker *, u32 step, LaneSet);

/* NOTHING for a true predicate, UNKNOWN, or something else for a false one. */
Ref translated_test(Worker *, u32 step, const u64 *now, const u64 *before);

/* Record the paths that a worker has asked for. This uses the core's `now` and `next`. */
Status grant_wishes(Core *, Worker *);
