/* One state at a time, on the calling thread, asking the host for whatever is not known yet.
 * The states passed are the core's own `now` and `next`, which stay fitted as the model grows. */
#pragma once

#include "core.h"

/* Fill the core's lesson from Python, and add the lesson to the step's tree if it asks for that. */
Status single_ask_host(Core *, Teacher *, u32 step, const State *, const State *before);
Status single_record(Core *, u32 step, const State *, const State *before);

Status single_holds(Core *, u32 step, const State *, const State *before, bool *truth);

/* Fill `moves` for `now`. */
Status single_moves(Core *, bool *is_end);

/* Make `next` the successor of `now` by a move that does not raise. */
void single_apply(Core *, const Move *);

/* Replace a state with its representative. */
Status single_canonical(Core *, State *);

/* Whether `now` meets every constraint. One that does not has no moves, and is no end state. */
Status single_within(Core *, bool *within);

/* Fill `moves` with the branches of one action in `now`. */
Status single_step(Core *, u32 step);
