#include "search.h"

#include "partition.h"
#include "successors.h"
#include "sweep.h"
#include "translated.h"

static void offer(Witness *best, Witness other) {
    if (other.found && (!best->found || other.hash < best->hash))
        *best = other;
}

static bool wants_witness(const Core *c, int32_t group) {
    const Group *g = group < 0 ? NULL : &c->groups.at[group];
    return g && !g->retired && (!g->witness.found || g->level == c->level_ends.len);
}

static void offer_lanes(Worker *w, Witness *best, LaneSet lanes) {
    FOR_LANES(lane, lanes)
        offer(best, (Witness){true, w->index[lane], lane_hash(w, lane)});
}

static void accuse_lanes(Worker *w, int32_t group, LaneSet lanes) {
    if (wants_witness(w->core, group))
        offer_lanes(w, &w->tally.witnesses.at[group], lanes);
}

static void judge_lanes(Worker *w, Family family, LaneSet lanes) {
    lanes_walk_family(w, family, lanes);
    for (size_t i = 0; i < w->leaves.len; i++)
        accuse_lanes(w, w->core->forest.steps.at[w->leaves.at[i].step].group, w->leaves.at[i].lanes);
}

static Status accuse_single(Core *c, int32_t group, u32 index) {
    if (wants_witness(c, group)) {
        NEED(worker_fit(c, 0));
        offer(&c->workers[0]->tally.witnesses.at[group], (Witness){true, index, state_hash(&c->layout, &c->now)});
    }
    return OK;
}

static Status judge_single(Core *c, Family family, u32 index) {
    const Numbers *steps = &c->forest.family[family];
    for (size_t i = 0; i < steps->len; i++) {
        bool truth;
        TRY(single_holds(c, steps->at[i], family == EDGE_TESTS ? &c->next : &c->now, &c->now, &truth));
        if (!truth)
            TRY(accuse_single(c, c->forest.steps.at[steps->at[i]].group, index));
    }
    return OK;
}

static void commit(Core *c, const Tally *tally) {
    c->transitions += tally->transitions;
    c->end_states += tally->end_states;
    c->cut += tally->cut;
    for (size_t i = 0; i < MIN(tally->fired.cap, c->forest.steps.len); i++)
        if (tally->fired.at[i])
            c->forest.steps.at[i].fired = true;
    for (size_t i = 0; i < MIN(tally->witnesses.cap, c->groups.len); i++)
        if (tally->witnesses.at[i].found) {
            offer(&c->groups.at[i].witness, tally->witnesses.at[i]);
            c->groups.at[i].level = c->level_ends.len;
        }
}

static Status sweep_level(Core *c, const Job *job, size_t start, size_t stop) {
    size_t first = level_start(c, c->level_ends.len - 1), swept = c->swept;
    c->swept = 0;
    TRY((swept ? sweep_on : sweep)(c, job, first + start, first + stop));
    if (first + swept + stop - start < level_start(c, c->level_ends.len)) {
        c->swept = swept + stop - start;
        return OK;
    }
    for (size_t i = 0; i < c->threads && c->workers[i]; i++)
        commit(c, &c->workers[i]->tally);
    return OK;
}

/* Checking */

static void check_lanes(Worker *w, void *context) {
    (void)context;
    lanes_load(w);
    judge_lanes(w, STATE_TESTS, all_lanes(w));
    LaneSet within = lanes_within(w);
    w->tally.cut += count_bits(all_lanes(w) & ~within & ~w->missed);
}

static Status check_single(Core *c, u32 index, void *context) {
    (void)context;
    bool within;
    TRY(single_within(c, &within));
    NEED(worker_fit(c, 0));
    c->workers[0]->tally.cut += !within;
    return judge_single(c, STATE_TESTS, index);
}

Status search_check(Core *c, size_t start, size_t stop) {
    if (!c->forest.family[STATE_TESTS].len && !c->forest.family[CONSTRAINTS].len)
        return OK;
    return sweep_level(c, &(Job){check_lanes, check_single, NULL, true}, start, stop);
}

/* Expanding */

static void judge_edge(Worker *w, size_t lane, const u64 *to) {
    const Forest *f = &w->core->forest;
    for (size_t i = 0; i < f->family[EDGE_TESTS].len; i++) {
        u32 number = f->family[EDGE_TESTS].at[i];
        const Step *step = &f->steps.at[number];
        Ref ref = descend_packed(f, step, to, lane_words(w, lane));
        if (ref == UNKNOWN && step->translated && !(w->missed & lane_bit(lane)))
            ref = translated_test(w, number, to, lane_words(w, lane));
        if (ref == UNKNOWN)
            w->missed |= lane_bit(lane);
        else if (ref != NOTHING)
            accuse_lanes(w, step->group, lane_bit(lane));
    }
}

static void judge_edges(Worker *w) {
    size_t i = 0;
    FOR_RUNS(run, w)
        FOR_LANES(lane, run->lanes)
            judge_edge(w, lane, successor(w, i++));
    FOR_RUNS(run, w)
        FOR_LANES(lane, run->loops)
            judge_edge(w, lane, lane_words(w, lane));
}

static void expand_lanes(Worker *w, void *context) {
    (void)context;
    Core *c = w->core;
    lanes_expand(w);
    accuse_lanes(w, RAISED, w->raised);
    judge_lanes(w, END_TESTS, w->ends);
    if (c->forest.family[EDGE_TESTS].len)
        judge_edges(w);
    size_t transitions = lanes_fresh(w);
    if (c->ranks)
        share_out(w);
    afford(w, store_add_all(&c->store, &w->claim, w->shared, w->successors.at, w->successors.len));
    if (w->missed == all_lanes(w)) {
        w->recent.len = 0;
        return;
    }
    w->tally.transitions += transitions;
    w->tally.end_states += count_bits(w->ends & ~w->missed);
}

static Status keep_successor(Core *c) {
    TRY(single_canonical(c, &c->next));
    u32 rank = c->ranks ? owner_of(c, state_hash(&c->layout, &c->next)) : c->rank, index;
    if (rank == c->rank)
        return store_add(&c->store, c->next.words.at, c->layout.width, true, &index);
    NEED(worker_fit(c, 0) && post(c->workers[0], rank, c->next.words.at));
    return OK;
}

static Status expand_single(Core *c, u32 index, void *context) {
    (void)context;
    bool is_end;
    TRY(single_moves(c, &is_end));
    NEED(worker_fit(c, 0));
    Tally *tally = &c->workers[0]->tally;
    tally->end_states += is_end;
    if (is_end)
        TRY(judge_single(c, END_TESTS, index));
    for (size_t i = 0; i < c->moves.len; i++) {
        const Move *move = &c->moves.at[i];
        tally->fired.at[move->step] = true;
        tally->transitions += move->changes;
        if (move->raises) {
            TRY(accuse_single(c, RAISED, index));
            continue;
        }
        single_apply(c, move);
        TRY(judge_single(c, EDGE_TESTS, index));
        if (move->changes)
            TRY(keep_successor(c));
    }
    return OK;
}

Status search_expand(Core *c, size_t start, size_t stop) {
    if (c->store.limit && c->store.count > c->store.limit)
        return STOP_STATES;
    return sweep_level(c, &(Job){expand_lanes, expand_single, NULL, true}, start, stop);
}

/* Parents. The context is the child, packed; the model may widen meanwhile. */

static bool is_child(const Words *child, const u64 *state, size_t width) {
    for (size_t i = 0; i < width; i++)
        if (state[i] != (i < child->len ? child->at[i] : 0))
            return false;
    return true;
}

static void parent_lanes(Worker *w, void *child) {
    lanes_expand(w);
    lanes_canonical(w);
    LaneSet parents = 0;
    size_t i = 0;
    FOR_RUNS(run, w)
        FOR_LANES(lane, run->lanes)
            parents |= (LaneSet)is_child(child, successor(w, i++), w->width) << lane;
    FOR_RUNS(run, w)
        FOR_LANES(lane, run->loops)
            parents |= (LaneSet)is_child(child, lane_words(w, lane), w->width) << lane;
    offer_lanes(w, &w->tally.parent, parents);
}

static Status parent_single(Core *c, u32 index, void *child) {
    bool is_end;
    TRY(single_moves(c, &is_end));
    for (size_t i = 0; i < c->moves.len; i++) {
        if (c->moves.at[i].raises)
            continue;
        single_apply(c, &c->moves.at[i]);
        TRY(single_canonical(c, &c->next));
        if (is_child(child, c->next.words.at, c->layout.width))
            offer(&c->workers[0]->tally.parent, (Witness){true, index, state_hash(&c->layout, &c->now)});
    }
    return OK;
}

Status search_parent(Core *c, size_t level, u32 *parent) {
    Words child = {0};
    NEED(RESERVE(&c->budget, child, c->layout.width));
    copy_words(child.at, c->next.words.at, child.len = c->layout.width);
    Status status =
        sweep(c, &(Job){parent_lanes, parent_single, &child, false}, level_start(c, level), level_start(c, level + 1));
    RELEASE(&c->budget, child);
    Witness best = {0};
    for (size_t i = 0; i < c->threads && c->workers[i]; i++)
        offer(&best, c->workers[i]->tally.parent);
    *parent = best.found ? best.index : NONE;
    return status;
}
