/* Traps: the parts of a graph that edges which are not optional go round in for ever, and never leave. */
#pragma once

#include "graph.h"

/* List a state of each: of those in its first level, the one with the least hash. */
Status traps_find(Core *, Numbers *entries);
