/* The successors of a worker's lanes. */
#pragma once

#include "lanes.h"

/* Those of the loaded lanes that meet every constraint. */
LaneSet lanes_within(Worker *);

/* Load the lanes, fill `successors`, `runs`, `ends` and `raised`, and note the actions that fired. */
void lanes_expand(Worker *);

/* Replace each successor with its representative, and remove those of missed lanes. */
void lanes_canonical(Worker *);

/* The same, but also remove many that this worker has met lately, which leaves `runs` meaningless. Gives the
 * number there would have been. A caller that does not store the rest must empty `recent`. */
size_t lanes_fresh(Worker *);

#define FOR_RUNS(run, w) for (Run *run = (w)->runs.at; run != (w)->runs.at + (w)->runs.len; run++)
