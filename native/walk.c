#include "walk.h"

#include "single.h"

/* SplitMix64. */
static size_t random_below(u64 *random, size_t count) {
    return (size_t)((mix(*random += 0x9e3779b97f4a7c15u) >> 32) * count >> 32);
}

static Status judge(Core *c, Walk *w, Family family) {
    const Numbers *steps = &c->forest.family[family];
    for (size_t i = 0; i < steps->len && w->group < 0; i++) {
        bool truth;
        TRY(single_holds(c, steps->at[i], family == EDGE_TESTS ? &c->next : &c->now, &c->now, &truth));
        if (!truth)
            w->group = c->forest.steps.at[steps->at[i]].group;
    }
    return OK;
}

static Status take(Core *c, Walk *w, const Move *move) {
    NEED(PUSH(&c->budget, w->taken, move->step) && PUSH(&c->budget, w->taken, move->branch));
    w->steps_taken++;
    c->walked++;
    return OK;
}

/* Note what fired, and leave only the moves that lead somewhere. Gives one that raises in `raising`. */
static bool sift_moves(Core *c, Move *raising) {
    size_t kept = 0, count = c->moves.len;
    for (size_t i = 0; i < count; i++) {
        Move move = c->moves.at[i];
        c->forest.steps.at[move.step].fired = true;
        if (!move.raises)
            c->moves.at[kept++] = move;
        else if (kept == i)
            *raising = move;
    }
    c->moves.len = kept;
    return kept < count;
}

/* An action and then a branch, so that a wide choice does not crowd out the other actions. */
static const Move *pick(const Core *c, u64 *random) {
    const Move *moves = c->moves.at;
    size_t actions = 1, first = 0, branches = 1;
    for (size_t i = 1; i < c->moves.len; i++)
        actions += moves[i].step != moves[i - 1].step;
    for (size_t skip = random_below(random, actions); skip; first++)
        skip -= moves[first].step != moves[first + 1].step;
    while (first + branches < c->moves.len && moves[first + branches].step == moves[first].step)
        branches++;
    return moves + first + random_below(random, branches);
}

static Status run(Core *c, Walk *w, u64 random) {
    w->taken.len = 0;
    w->origin = random_below(&random, w->initials);
    for (u32 slot = 0; slot < c->layout.slots.len; slot++)
        state_set(&c->layout, &c->now, slot, slot < w->slots ? w->initial.at[w->origin * w->slots + slot] : 0);
    for (u64 depth = 0; w->group < 0; depth++) {
        if ((depth + w->runs_made) % 16 == 0) {
            NEED(!budget_exceeded(&c->budget));
            TRY(core_poll(c));
        }
        TRY(judge(c, w, STATE_TESTS));
        if (w->group >= 0)
            break;
        bool is_end;
        TRY(single_moves(c, &is_end));
        Move raising;
        bool raises = sift_moves(c, &raising);
        c->end_states += is_end;
        if (is_end)
            TRY(judge(c, w, END_TESTS));
        if (w->group >= 0 || depth == w->depth)
            break;
        if (raises && !c->groups.at[RAISED].retired) {
            w->group = RAISED;
            return take(c, w, &raising);
        }
        if (!c->moves.len)
            break;
        const Move *move = pick(c, &random);
        TRY(take(c, w, move));
        single_apply(c, move);
        TRY(judge(c, w, EDGE_TESTS));
        state_load(&c->layout, &c->now, c->next.words.at, c->layout.width);
    }
    return OK;
}

Status walk(Core *c, Walk *w) {
    w->group = -1;
    while (w->runs_made < w->runs && w->group < 0) {
        Status status = run(c, w, mix(mix(w->seed) + w->runs_made));
        if (status != OK)
            return status == STOP_POLL ? OK : status;
        w->runs_made++;
    }
    return OK;
}
