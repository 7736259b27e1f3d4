/* The edges among stored states, derived on demand. */
#pragma once

#include "core.h"

Status graph_build(Core *, size_t levels, const u32 *order, size_t count);
void graph_free(Core *, Graph *);

/* Put a state's edges in the order asked for, and those of one step in that of their targets' content hashes.
 * Only what shows a choice of edge needs this. It spoils any labels of edges that were taken before. */
Status graph_sort_state(Core *, Graph *, size_t state);

/* Write the edges that stay in the graph as compressed rows. */
size_t graph_inner_edges(const Graph *);
Status graph_export(Core *, u64 *offsets, u32 *targets, u32 *steps);

static inline size_t stored_state(const Graph *g, size_t state) { return g->origin.len ? g->origin.at[state] : state; }

static inline Edge *edges_of(const Graph *g, size_t state) {
    return (Edge *)g->edges.at + ((const u64 *)g->first.at)[state];
}
static inline u32 degree_of(const Graph *g, size_t state) { return ((const u32 *)g->degree.at)[state]; }
static inline bool is_end_state(const Graph *g, size_t state) { return ((const u8 *)g->ends.at)[state]; }

#define FOR_EDGES(e, g, state) for (const Edge *e = edges_of(g, state), *end_ = e + degree_of(g, state); e < end_; e++)
