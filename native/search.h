/* Breadth-first search, a level at a time. */
#pragma once

#include "core.h"

/* These two work on the last sealed level. */
Status search_check(Core *);
Status search_expand(Core *);

/* The parent of the state in `next`, or NONE. */
Status search_parent(Core *, size_t level, u32 *parent);
