#include "single.h"

#include <stdlib.h>

#include "translated.h"

static Ref look_up(const Core *c, u32 step, const State *state, const State *before) {
    return descend(&c->forest, &c->forest.steps.at[step], state->values.at, before->values.at);
}

Status single_ask_host(Core *c, Teacher *teach, u32 step, const State *state, const State *before) {
    Lesson *lesson = &c->lesson;
    bool on_edge = c->forest.steps.at[step].kind == EDGE;
    lesson->reads.len = lesson->tags.len = lesson->code.len = lesson->branches = lesson->optional = 0;
    TRY(teach(c->host.self, step, state, on_edge ? before : NULL, lesson));
    return core_update(c);
}

Status single_record(Core *c, u32 step, const State *state, const State *before) {
    Lesson *lesson = &c->lesson;
    NEED(forest_trim(&c->forest, lesson, state->values.at));
    NEED(!lesson->recorded || forest_record(&c->forest, step, lesson, state->values.at, before->values.at));
    return OK;
}

static Status learn(Core *c, u32 step, const State *state, const State *before) {
    bool answered = false;
    if (c->forest.steps.at[step].translated)
        TRY(translated_learn(c, step, state, before, &answered));
    if (answered)
        return OK;
    TRY(single_ask_host(c, c->host.learn, step, state, before));
    return single_record(c, step, state, before);
}

Status single_holds(Core *c, u32 step, const State *state, const State *before, bool *truth) {
    before = before ? before : state;
    Ref ref = look_up(c, step, state, before);
    *truth = ref == NOTHING;
    if (ref == UNKNOWN) {
        TRY(learn(c, step, state, before));
        *truth = c->lesson.truth;
    }
    return OK;
}

static int by_gain(const void *one, const void *other) {
    const Move *a = one, *b = other;
    if (a->raises != b->raises)
        return a->raises - b->raises;
    return a->gain != b->gain ? (a->gain > b->gain) - (a->gain < b->gain) : a->optional - b->optional;
}

/* Python and the machine list branches in different orders, so they are put in one that follows from contents. */
static void sort_branches(Move *moves, u32 count) {
    if (count > 1)
        qsort(moves, count, sizeof *moves, by_gain);
    for (u32 b = 0; b < count; b++)
        moves[b].branch = b;
}

/* The code is copied, since a later miss may free the outcome. */
static Status add_moves(Core *c, u32 step, const u32 *code, u32 branches, u32 optional, size_t length, u8 *marks) {
    NEED(RESERVE(&c->budget, c->moves, c->moves.len + branches) &&
         RESERVE(&c->budget, c->move_code, c->move_code.len + length));
    bool enabled = false, required = false;
    const u32 *at = code;
    for (u32 b = 0; b < branches; b++, at = next_branch(at)) {
        Move move = {.step = step, .code = c->move_code.len + (size_t)(at - code), .raises = *at == RAISES};
        for (const u32 *write = at + 1; write < next_branch(at); write += 2) {
            u32 old = c->now.values.at[write[0]];
            move.changes |= old != write[1];
            move.gain += value_hash(&c->layout, write[0], write[1]) - value_hash(&c->layout, write[0], old);
        }
        enabled |= move.raises || move.changes;
        required = b < branches - optional ? enabled : required;
        c->moves.at[c->moves.len + b] = move;
    }
    if (enabled) {
        u8 its_marks = required ? c->forest.steps.at[step].marks : 0;
        for (u32 b = 0; b < branches; b++)
            c->moves.at[c->moves.len + b].optional = b >= branches - optional || !(its_marks & LIVE);
        sort_branches(c->moves.at + c->moves.len, branches);
        memcpy(c->move_code.at + c->move_code.len, code, length * sizeof *code);
        c->move_code.len += length;
        c->moves.len += branches;
        *marks |= its_marks;
    }
    return OK;
}

static inline Status try_action(Core *c, u32 step, u8 *marks) {
    Ref ref = look_up(c, step, &c->now, &c->now);
    if (ref == NOTHING)
        return OK;
    if (ref == UNKNOWN) {
        TRY(learn(c, step, &c->now, &c->now));
        return add_moves(c, step, c->lesson.code.at, c->lesson.branches, c->lesson.optional, c->lesson.code.len, marks);
    }
    const Outcome *outcome = outcome_at(&c->forest, ref);
    return add_moves(c, step, outcome_code(outcome), outcome->branches, outcome->optional, outcome->length, marks);
}

Status single_within(Core *c, bool *within) {
    const Numbers *constraints = &c->forest.family[CONSTRAINTS];
    *within = true;
    for (size_t i = 0; i < constraints->len && *within; i++)
        TRY(single_holds(c, constraints->at[i], &c->now, NULL, within));
    return OK;
}

Status single_step(Core *c, u32 step) {
    u8 marks = 0;
    c->moves.len = c->move_code.len = 0;
    return try_action(c, step, &marks);
}

Status single_moves(Core *c, bool *is_end) {
    const Numbers *eager = &c->forest.family[EAGER_ACTIONS], *idle = &c->forest.family[IDLE_ACTIONS];
    u8 marks = 0;
    bool within;
    c->moves.len = c->move_code.len = 0;
    TRY(single_within(c, &within));
    if (!within)
        return *is_end = false, OK;
    /* Any miss may add actions of either family. */
    size_t eager_done = 0, idle_done = 0;
    while (eager_done < eager->len || (idle_done < idle->len && !(marks & BUSY)))
        TRY(try_action(c, eager_done < eager->len ? eager->at[eager_done++] : idle->at[idle_done++], &marks));
    if (idle_done && marks & BUSY) {
        size_t kept = 0;
        for (size_t i = 0; i < c->moves.len; i++)
            if (c->forest.steps.at[c->moves.at[i].step].family == EAGER_ACTIONS)
                c->moves.at[kept++] = c->moves.at[i];
        c->moves.len = kept;
    }
    *is_end = !(marks & LIVE);
    return OK;
}

void single_apply(Core *c, const Move *move) {
    const u32 *code = c->move_code.at + move->code;
    state_load(&c->layout, &c->next, c->now.words.at, c->layout.width);
    for (const u32 *write = code + 1; write < next_branch(code); write += 2)
        state_set(&c->layout, &c->next, write[0], write[1]);
}

Status single_canonical(Core *c, State *state) {
    if (!c->symmetry.identities)
        return OK;
    const u64 *form;
    while (!(form = canonical_form(&c->symmetry, &c->canon, state))) {
        u32 image;
        TRY(c->host.rename(c->host.self, c->canon.wanted, &image));
        TRY(core_update(c));
        symmetry_teach(&c->symmetry, c->canon.wanted, image);
    }
    state_load(&c->layout, state, form, c->layout.width);
    return OK;
}
