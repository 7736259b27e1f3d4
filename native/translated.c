#include "translated.h"

#include "sampling.h"

#include "single.h"
#include "vm/evaluate.h"

enum {
    FREE_PATHS = 32,      /* of a step, which are recorded the first time that they are met */
    RECURRENCES = 4,      /* after those, the times that a path has to be met */
    LATELY = 1 << 16,     /* the paths that a thread keeps count of */
    FREE_NODES = 1 << 18, /* in all trees, */
    STATES_A_NODE = 8,    /* and one more for so many states, which keeps them small beside the store */
    TIMED = 256,          /* one run in so many is, for the profile */
};

static bool has_room(const Core *c) {
    return c->records && c->forest.node_count < FREE_NODES + level_start(c, c->level_ends.len) / STATES_A_NODE;
}

/* A simulation stores no state, so it goes by those that it has visited, as Python's audits do. */
static bool is_small(const Core *c) { return level_start(c, c->level_ends.len) + c->walked <= FEW_STATES; }

/* On the calling thread */

/* A run can give a scan new candidates, and what it read is then too little for a path. */
static Status run(Core *c, u32 step, const State *now, const State *before, Exit *exit) {
    Vm *vm = c->machine->main;
    u64 version;
    do {
        version = c->machine->version;
        *exit = evaluate(vm, step, now->words.at, before->words.at, c->layout.width, is_small(c));
        if (*exit == FAILED)
            return vm->status;
        TRY(core_update(c));
    } while (*exit == FINISHED && vm->recording && version != c->machine->version);
    vm->states[0] = now->words.at; /* it may have moved */
    return OK;
}

/* Python runs the step, with its audits, and has to get what the machine gets. */
static Status vouch(Core *c, u32 step, const State *now, const State *before, Exit *exit) {
    Machine *m = c->machine;
    Vm *vm = m->main;
    TRY(single_ask_host(c, c->host.vouch, step, now, before));
    vm->vouched = true;
    Status status = run(c, step, now, before, exit);
    vm->vouched = false;
    m->due.at[m->entries.at[step].routine] = false;
    TRY(status);
    const Lesson *lesson = &c->lesson;
    bool agrees = c->forest.steps.at[step].kind == ACTION
                      ? effect_of(vm, lesson->code.at, lesson->branches) == effect_of(vm, vm->code.at, vm->branches)
                      : lesson->truth == vm->truth;
    if (agrees || *exit != FINISHED)
        return OK;
    TRY(m->oracle.disagreed(m->oracle.self, step));
    return INCONSISTENT;
}

static Status take_lesson(Core *c, u32 step, const State *now, const State *before) {
    Vm *vm = c->machine->main;
    Lesson *lesson = &c->lesson;
    NEED(RESERVE(&c->budget, lesson->code, vm->code.len) && RESERVE(&c->budget, lesson->reads, vm->reads.len));
    for (lesson->code.len = 0; lesson->code.len < vm->code.len; lesson->code.len++)
        lesson->code.at[lesson->code.len] = vm->code.at[lesson->code.len];
    for (lesson->reads.len = 0; lesson->reads.len < vm->reads.len; lesson->reads.len++)
        lesson->reads.at[lesson->reads.len] = vm->reads.at[lesson->reads.len];
    lesson->tags.len = lesson->optional = 0;
    lesson->branches = vm->branches;
    lesson->truth = vm->purpose == AS_PROPERTY && vm->truth;
    if (!(lesson->recorded = vm->recording))
        return OK;
    for (size_t i = 0; i < vm->scans.len; i++)
        NEED(map_put(&c->budget, &vm->scans.at[i]->users, step, 0));
    c->forest.steps.at[step].paths++;
    Spending *spent = &vm->spending.at[c->machine->entries.at[step].routine];
    NEED(RESERVE(&c->budget, spent->read, c->layout.slots.len));
    for (size_t i = 0; i < vm->reads.len; i++)
        spent->read.at[tested_slot(vm->reads.at[i])] = true;
    spent->paths++;
    return single_record(c, step, now, before);
}

Status translated_learn(Core *c, u32 step, const State *now, const State *before, bool *answered) {
    Machine *m = c->machine;
    Exit exit;
    m->main->recording = has_room(c);
    TRY(run(c, step, now, before, &exit));
    if (exit == FINISHED && m->main->unvouched)
        TRY(vouch(c, step, now, before, &exit));
    if ((*answered = exit == FINISHED))
        return take_lesson(c, step, now, before);
    return m->oracle.fell_back(m->oracle.self, step, &m->main->reason);
}

/* A wish is a step, the width of its states, and the two states. */
Status grant_wishes(Core *c, Worker *w) {
    for (size_t at = 0, width; at < w->wishes.len && has_room(c); at += 1 + 2 * width) {
        u32 step = (u32)w->wishes.at[at];
        bool answered;
        width = w->wishes.at[at] >> 32;
        state_load(&c->layout, &c->next, w->wishes.at + at + 1, width);
        state_load(&c->layout, &c->now, w->wishes.at + at + 1 + width, width);
        if (descend(&c->forest, &c->forest.steps.at[step], c->next.values.at, c->now.values.at) == UNKNOWN)
            TRY(translated_learn(c, step, &c->next, &c->now, &answered));
    }
    w->wishes.len = w->wish_count = 0;
    return OK;
}

/* On any thread */

/* An entry has some bits of a path's hash above a count. */
static bool recurs(Worker *w, u64 path) {
    if (!RESERVE(&w->core->budget, w->lately, is_small(w->core) ? LATELY / 64 : LATELY))
        return false;
    u32 *entry = &w->lately.at[path & (w->lately.cap - 1)], tag = (u32)(path >> 32) & ~0xffu;
    *entry = (*entry & ~0xffu) == tag ? *entry + 1 : tag | 1;
    return (*entry & 0xff) == RECURRENCES;
}

static void wish(Worker *w, u32 step, const u64 *now, const u64 *before) {
    Words *wishes = &w->wishes;
    if (!RESERVE(&w->core->budget, *wishes, wishes->len + 1 + 2 * w->width))
        return;
    wishes->at[wishes->len] = (u64)w->width << 32 | step;
    copy_words(wishes->at + wishes->len + 1, now, w->width);
    copy_words(wishes->at + wishes->len + 1 + w->width, before, w->width);
    wishes->len += 1 + 2 * w->width;
    w->wish_count++;
}

static bool evaluates(Worker *w, u32 step, const u64 *now, const u64 *before) {
    Core *c = w->core;
    if (!w->vm && !(w->vm = vm_new(c->machine, false)))
        return false;
    Vm *vm = w->vm;
    bool is_timed = (vm->stamp * 0x9e3779b97f4a7c15u) < UINT64_MAX / TIMED;
    double start = is_timed ? seconds() : 0;
    if (evaluate(vm, step, now, before, w->width, is_small(c)) != FINISHED || vm->unvouched)
        return false;
    if (is_timed)
        vm->spending.at[c->machine->entries.at[step].routine].seconds += (seconds() - start) * TIMED;
    if (has_room(c) && (c->forest.steps.at[step].paths < FREE_PATHS || recurs(w, mix(vm->path + step))))
        wish(w, step, now, before);
    return true;
}

Ref translated_test(Worker *w, u32 step, const u64 *now, const u64 *before) {
    return !evaluates(w, step, now, before) ? UNKNOWN : w->vm->truth ? NOTHING : IS_FRESH;
}

/* The outcome goes in the worker's own memory, where it lasts until the next walk. */
static bool keep_outcome(Worker *w, u32 step, LaneSet lane) {
    const Vm *vm = w->vm;
    Core *c = w->core;
    size_t first = w->fresh.len, words = (outcome_bytes(vm->branches, vm->code.len) + 7) / 8;
    if (first + words >= 1 << 29 || !RESERVE(&c->budget, w->fresh, first + words))
        return false;
    w->fresh.len += words;
    fill_outcome(&c->layout, (Outcome *)(w->fresh.at + first), c->forest.steps.at[step].marks, vm->code.at,
                 vm->branches, vm->code.len);
    return PUSH(&c->budget, w->leaves, (Item){(Ref)first << 2 | IS_FRESH, step, lane});
}

void translated_lanes(Worker *w, u32 step, LaneSet lanes) {
    bool is_action = w->core->forest.steps.at[step].kind == ACTION;
    LaneSet failing = 0;
    FOR_LANES(lane, lanes & ~w->missed) {
        const u64 *state = lane_words(w, lane);
        if (!evaluates(w, step, state, state))
            w->missed |= lane_bit(lane);
        else if (!is_action)
            failing |= w->vm->truth ? 0 : lane_bit(lane);
        else if (w->vm->code.len > w->vm->branches) /* some branch writes */
            afford(w, keep_outcome(w, step, lane_bit(lane)));
    }
    if (failing)
        afford(w, PUSH(&w->core->budget, w->leaves, (Item){IS_FRESH, step, failing}));
}
