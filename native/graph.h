/* The edges among stored states, derived on demand. */
#pragma once

#include "core.h"

Status graph_build(Core *, size_t levels, const u32 *order, size_t count);
void graph_free(Core *, Graph *);

typedef struct {
    u32 rank;
    u64 hash;
    const Edge *edge;
} Ranked;
typedef VEC(Ranked) Ranking;

/* List a state's edges in the order asked for, and those of one step in that of their targets' content hashes.
 * Only what shows a choice of edge needs this. */
Status graph_rank_edges(Core *, const Graph *, size_t state, Ranking *);

/* A hash of a state's contents. It needs room in the core's spare state. */
u64 graph_hash(Core *, const Graph *, size_t state);

/* Write the edges that stay in the graph as compressed rows. */
size_t graph_inner_edges(const Graph *);
Status graph_export(Core *, u64 *offsets, u32 *targets, u32 *steps);

static inline size_t stored_state(const Graph *g, size_t state) { return g->origin.len ? g->origin.at[state] : state; }
static inline size_t stored_edge(const Graph *g, const Edge *edge) {
    size_t index = (size_t)(edge - (const Edge *)g->edges.at);
    return g->along.len ? g->along.at[index] : index;
}

static inline Edge *edges_of(const Graph *g, size_t state) {
    return (Edge *)g->edges.at + ((const u64 *)g->first.at)[state];
}
static inline u32 degree_of(const Graph *g, size_t state) { return ((const u32 *)g->degree.at)[state]; }
static inline bool is_end_state(const Graph *g, size_t state) { return ((const u8 *)g->ends.at)[state]; }

#define FOR_EDGES(e, g, state) for (const Edge *e = edges_of(g, state), *end_ = e + degree_of(g, state); e < end_; e++)
