/* The product of the graph with the automaton of a formula, as another graph. */
#pragma once

#include "liveness.h"

/* Make the question's graph the product, and its `untils` the automaton's. With `anywhere`, the automaton starts in
 * every state. The end states are those where it accepts a path that stays, or for a `finite` question, any path.
 * A step that it cannot follow is an edge to NONE, so that it still counts as enabled. STOP_STATES means that the
 * formula is too large. */
Status product_build(Core *, Question *, u32 formula, bool anywhere, Graph *product);
