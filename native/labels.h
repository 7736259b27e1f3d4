/* What a step that is evaluated only on demand gives, over the whole graph. */
#pragma once

#include "graph.h"

/* Write a byte for each state. */
Status graph_label(Core *, u32 step, u8 *labels);

/* Write a byte for each edge: 1 if it changes the state and satisfies an EDGE predicate. The targets must not
 * have been renamed. */
Status graph_label_edges(Core *, u32 step, u8 *labels);

/* Write the value that an action gives one slot in each state, or NONE where it does anything else. */
Status graph_image(Core *, u32 step, u32 slot, u32 *values);
