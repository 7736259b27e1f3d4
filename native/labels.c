#include "labels.h"

#include "sweep.h"
#include "translated.h"

typedef struct {
    u32 step;
    u8 *labels;
} Labelling;

static void label_lanes(Worker *w, void *context) {
    const Labelling *job = context;
    lanes_load(w);
    lanes_walk(w, &job->step, 1, all_lanes(w));
    for (size_t lane = 0; lane < w->count; lane++)
        job->labels[w->index[lane]] = true;
    for (size_t i = 0; i < w->leaves.len; i++)
        FOR_LANES(lane, w->leaves.at[i].lanes)
            job->labels[w->index[lane]] = false;
}

static Status label_single(Core *c, u32 index, void *context) {
    const Labelling *job = context;
    bool truth;
    TRY(single_holds(c, job->step, &c->now, NULL, &truth));
    job->labels[index] = truth;
    return OK;
}

Status graph_label(Core *c, u32 step, u8 *labels) {
    return sweep(c, &(Job){label_lanes, label_single, &(Labelling){step, labels}, true}, 0, c->graph.states);
}

/* Edges */

static u8 *label_of(const Labelling *job, const Graph *g, const Edge *edge) {
    return job->labels + (edge - (const Edge *)g->edges.at);
}

static void label_edges_lanes(Worker *w, void *context) {
    const Labelling *job = context;
    const Core *c = w->core;
    const Step *step = &c->forest.steps.at[job->step];
    lanes_load(w);
    for (size_t lane = 0; lane < w->count; lane++)
        FOR_EDGES(edge, &c->graph, w->index[lane]) {
            *label_of(job, &c->graph, edge) = false;
            if (edge->target == NONE || edge->target == w->index[lane] || w->missed & lane_bit(lane))
                continue;
            const u64 *to = store_state(&c->store, edge->target);
            Ref ref = descend_packed(&c->forest, step, to, lane_words(w, lane));
            if (ref == UNKNOWN && step->translated)
                ref = translated_test(w, job->step, to, lane_words(w, lane));
            w->missed |= ref == UNKNOWN ? lane_bit(lane) : 0;
            *label_of(job, &c->graph, edge) = ref == NOTHING;
        }
}

static Status label_edges_single(Core *c, u32 index, void *context) {
    const Labelling *job = context;
    FOR_EDGES(edge, &c->graph, index) {
        bool truth = false;
        if (edge->target != NONE && edge->target != index) {
            core_load(c, &c->next, edge->target);
            TRY(single_holds(c, job->step, &c->next, &c->now, &truth));
        }
        *label_of(job, &c->graph, edge) = truth;
    }
    return OK;
}

Status graph_label_edges(Core *c, u32 step, u8 *labels) {
    Job job = {label_edges_lanes, label_edges_single, &(Labelling){step, labels}, true};
    return sweep(c, &job, 0, c->graph.states);
}

/* Images */

typedef struct {
    u32 step, slot;
    u32 *values;
} Imaging;

/* Any branch but a plain write to the slot is left to the calling thread, which can see what it changes. */
static void image_lanes(Worker *w, void *context) {
    const Imaging *job = context;
    LaneSet done = 0;
    lanes_load(w);
    lanes_walk(w, &job->step, 1, all_lanes(w));
    for (size_t i = 0; i < w->leaves.len; i++) {
        const Outcome *outcome = leaf_outcome(w, w->leaves.at[i].ref);
        const u32 *code = outcome_code(outcome);
        if (outcome->branches == 1 && next_branch(code) == code + 3 && code[1] == job->slot) {
            done |= w->leaves.at[i].lanes;
            FOR_LANES(lane, w->leaves.at[i].lanes)
                job->values[w->index[lane]] = code[2];
        }
    }
    w->missed |= all_lanes(w) & ~done;
}

static Status image_single(Core *c, u32 index, void *context) {
    const Imaging *job = context;
    TRY(single_step(c, job->step));
    job->values[index] = NONE;
    if (c->moves.len == 1 && !c->moves.at[0].raises) {
        single_apply(c, &c->moves.at[0]);
        size_t changed = 0;
        for (size_t slot = 0; slot < c->layout.slots.len; slot++)
            changed += slot != job->slot && c->next.values.at[slot] != c->now.values.at[slot];
        job->values[index] = changed ? NONE : c->next.values.at[job->slot];
    }
    return OK;
}

Status graph_image(Core *c, u32 step, u32 slot, u32 *values) {
    return sweep(c, &(Job){image_lanes, image_single, &(Imaging){step, slot, values}, true}, 0, c->graph.states);
}
