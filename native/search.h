/* Breadth-first search, a level at a time. */
#pragma once

#include "core.h"

/* These two work on a piece of the last sealed level, and record what they found once all of it is done. */
Status search_check(Core *, size_t start, size_t stop);
Status search_expand(Core *, size_t start, size_t stop);

/* The parent of the state in `next`, or NONE. */
Status search_parent(Core *, size_t level, u32 *parent);
