#include "graph.h"

#include <stdlib.h>

#include "successors.h"
#include "sweep.h"

static void describe(Graph *g, u32 index, size_t first, size_t degree, bool is_end) {
    ((u64 *)g->first.at)[index] = first;
    ((u32 *)g->degree.at)[index] = (u32)degree;
    ((u8 *)g->ends.at)[index] = is_end;
}

static bool claim_edges(Graph *g, size_t count, size_t *first) {
    *first = g->edge_count;
    do {
        if ((*first + count) * sizeof(Edge) > g->edges.bytes)
            return false;
    } while (!atomic_compare_exchange_weak(&g->edge_count, first, *first + count));
    return true;
}

static void edges_lanes(Worker *w, void *context) {
    Graph *g = context;
    lanes_expand(w);
    w->missed |= w->raised; /* lanes do not say which step raised */
    lanes_canonical(w);
    size_t count = 0, first, next[LANES] = {0};
    FOR_RUNS(run, w)
        FOR_LANES(lane, run->lanes | run->loops)
            next[lane]++, count++;
    if (!afford(w, RESERVE(&w->core->budget, w->targets, count) && claim_edges(g, count, &first)))
        return;
    store_find_all(&w->core->store, w->successors.at, w->successors.len, w->targets.at);
    for (size_t lane = 0; lane < w->count; lane++) {
        size_t degree = next[lane];
        describe(g, w->index[lane], first, degree, w->ends & lane_bit(lane));
        next[lane] = first;
        first += degree;
    }
    Edge *edges = g->edges.at;
    const u32 *target = w->targets.at;
    FOR_RUNS(run, w) {
        FOR_LANES(lane, run->loops)
            edges[next[lane]++] = (Edge){w->index[lane], run->step, !(run->required & lane_bit(lane))};
        FOR_LANES(lane, run->lanes) {
            edges[next[lane]++] =
                (Edge){*target < g->states ? *target : NONE, run->step, !(run->required & lane_bit(lane))};
            target++;
        }
    }
}

static Status edges_single(Core *c, u32 index, void *context) {
    Graph *g = context;
    bool is_end;
    TRY(single_moves(c, &is_end));
    size_t first = g->edge_count, needed = (first + c->moves.len) * sizeof(Edge);
    NEED(needed <= g->edges.bytes || block_grow(&c->budget, &g->edges, needed + needed / 8));
    for (size_t i = 0; i < c->moves.len; i++) {
        u32 target = NONE;
        if (!c->moves.at[i].raises) {
            single_apply(c, &c->moves.at[i]);
            TRY(single_canonical(c, &c->next));
            target = store_find(&c->store, c->next.words.at, c->layout.width);
        }
        ((Edge *)g->edges.at)[g->edge_count++] =
            (Edge){target < g->states ? target : NONE, c->moves.at[i].step, c->moves.at[i].optional};
    }
    describe(g, index, first, g->edge_count - first, is_end);
    return OK;
}

static Status derive(Core *c, const u32 *order, size_t count) {
    Graph *g = &c->graph;
    Budget *b = &c->budget;
    size_t expected = g->levels + 1 >= c->level_ends.len ? c->transitions : g->states;
    NEED(block_grow(b, &g->first, g->states * sizeof(u64)) && block_grow(b, &g->degree, g->states * sizeof(u32)) &&
         block_grow(b, &g->ends, g->states) && block_grow(b, &g->edges, expected * sizeof(Edge)));
    TRY(sweep(c, &(Job){edges_lanes, edges_single, g, true}, 0, g->states));
    NEED(RESERVE(b, g->rank, c->forest.steps.len));
    for (g->rank.len = 0; g->rank.len < c->forest.steps.len; g->rank.len++)
        g->rank.at[g->rank.len] = (u32)(count + g->rank.len); /* for actions that were added meanwhile */
    for (size_t i = 0; i < count; i++)
        g->rank.at[order[i]] = (u32)i;
    for (g->actions = g->rank.len; g->actions && c->forest.steps.at[g->actions - 1].kind != ACTION;)
        g->actions--;
    return OK;
}

Status graph_build(Core *c, size_t levels, const u32 *order, size_t count) {
    graph_free(c, &c->graph);
    c->graph.levels = levels;
    c->graph.states = level_start(c, levels);
    c->graph.initial = levels ? level_start(c, 1) : 0;
    Status status = derive(c, order, count);
    if (!(c->graph.built = status == OK))
        graph_free(c, &c->graph);
    return status;
}

void graph_free(Core *c, Graph *g) {
    block_free(&c->budget, &g->first);
    block_free(&c->budget, &g->degree);
    block_free(&c->budget, &g->ends);
    block_free(&c->budget, &g->edges);
    RELEASE(&c->budget, g->rank);
    RELEASE(&c->budget, g->origin);
    RELEASE(&c->budget, g->owed);
    RELEASE(&c->budget, g->along);
    g->built = false;
    g->edge_count = 0;
}

u64 graph_hash(Core *c, const Graph *g, size_t state) {
    core_load(c, &c->spare, stored_state(g, state));
    return state_hash(&c->layout, &c->spare) + (g->owed.len ? g->owed.at[state] : 0);
}

static int by_rank(const void *one, const void *other) {
    const Ranked *a = one, *b = other;
    return a->rank != b->rank ? (a->rank > b->rank) - (a->rank < b->rank) : (a->hash > b->hash) - (a->hash < b->hash);
}

Status graph_rank_edges(Core *c, const Graph *g, size_t state, Ranking *ranking) {
    NEED(state_fit(&c->layout, &c->spare) && RESERVE(&c->budget, *ranking, (size_t)degree_of(g, state) + 1));
    Ranked *ranked = ranking->at;
    size_t count = 0;
    FOR_EDGES(edge, g, state)
        if (edge->target != NONE)
            ranked[count++] = (Ranked){c->graph.rank.at[edge->step], 0, edge};
    qsort(ranked, ranking->len = count, sizeof *ranked, by_rank);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && ranked[end].rank == ranked[first].rank)
            end++;
        if (end - first == 1)
            continue;
        for (size_t i = first; i < end; i++)
            ranked[i].hash = graph_hash(c, g, ranked[i].edge->target);
        qsort(ranked + first, end - first, sizeof *ranked, by_rank);
    }
    return OK;
}

size_t graph_inner_edges(const Graph *g) {
    size_t count = 0;
    for (size_t state = 0; state < g->states; state++)
        FOR_EDGES(edge, g, state)
            count += edge->target != NONE;
    return count;
}

Status graph_export(Core *c, u64 *offsets, u32 *targets, u32 *steps) {
    Ranking ranking = {0};
    Status status = OK;
    size_t count = offsets[0] = 0;
    for (size_t state = 0; state < c->graph.states && status == OK; offsets[++state] = count) {
        status = graph_rank_edges(c, &c->graph, state, &ranking);
        for (size_t i = 0; i < ranking.len && status == OK; i++) {
            targets[count] = ranking.at[i].edge->target;
            steps[count++] = ranking.at[i].edge->step;
        }
        if (state % 4096 == 0 && status == OK)
            status = core_poll(c);
    }
    RELEASE(&c->budget, ranking);
    return status;
}
