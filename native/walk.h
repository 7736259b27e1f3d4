/* Random walks, which store no state. */
#pragma once

#include "core.h"

typedef struct {
    Numbers initial; /* vectors of `slots` values each */
    size_t slots, initials;
    u64 seed, runs, depth;

    u64 runs_made, steps_taken;
    int32_t group; /* of the finding, or -1 */
    size_t origin; /* the last run's position in `initial` */
    Numbers taken; /* the last run's (step, branch) pairs */
} Walk;

Status walk(Core *, Walk *);
