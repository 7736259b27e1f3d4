#include "translated.h"

#include "single.h"
#include "vm/evaluate.h"

/* A path costs several runs to record, and memory. So a step may have a few, and one more for so many
 * states, while all trees together stay small beside the store. */
enum { FREE_PATHS = 512, STATES_A_PATH = 32, FREE_NODES = 1 << 18, STATES_A_NODE = 8, FEW_STATES = 2000 };

void review_allowance(Core *c) {
    size_t states = c->store.count;
    bool has_room = c->forest.node_count < FREE_NODES + states / STATES_A_NODE;
    c->allowance = has_room && c->records ? FREE_PATHS + states / STATES_A_PATH : 0;
    c->is_small = states <= FEW_STATES;
}

/* On the calling thread */

/* A run can give a scan new candidates, and what it read is then too little for a path. */
static Status run(Core *c, u32 step, const State *now, const State *before, Exit *exit) {
    Vm *vm = c->machine->main;
    u64 version;
    do {
        version = c->machine->version;
        *exit = evaluate(vm, step, now->words.at, before->words.at, c->layout.width, c->is_small);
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
    TRY(single_ask_host(c, step, now, before));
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
    lesson->tags.len = 0;
    lesson->branches = vm->branches;
    lesson->truth = vm->purpose == AS_PROPERTY && vm->truth;
    if (!(lesson->recorded = vm->recording))
        return OK;
    for (size_t i = 0; i < vm->scans.len; i++)
        NEED(map_put(&c->budget, &vm->scans.at[i]->users, step, 0));
    c->forest.steps.at[step].paths++;
    vm->spending.at[c->machine->entries.at[step].routine].paths++;
    return single_record(c, step, now, before);
}

Status translated_learn(Core *c, u32 step, const State *now, const State *before, bool *answered) {
    Machine *m = c->machine;
    Exit exit;
    review_allowance(c);
    m->main->recording = is_worth_recording(c, step);
    TRY(run(c, step, now, before, &exit));
    if (exit == FINISHED && m->main->unvouched)
        TRY(vouch(c, step, now, before, &exit));
    if ((*answered = exit == FINISHED))
        return take_lesson(c, step, now, before);
    return m->oracle.fell_back(m->oracle.self, step, &m->main->reason);
}

/* On any thread */

enum { TIMED = 256 }; /* one run in so many is, for the profile */

static bool evaluates(Worker *w, u32 step, const u64 *now, const u64 *before) {
    if (!w->vm && !(w->vm = vm_new(w->core->machine, false)))
        return false;
    Vm *vm = w->vm;
    bool is_timed = (u32)mix(vm->stamp) % TIMED == 0;
    double start = is_timed ? seconds() : 0;
    bool finished = evaluate(vm, step, now, before, w->width, w->core->is_small) == FINISHED;
    if (is_timed && finished)
        vm->spending.at[w->core->machine->entries.at[step].routine].seconds += (seconds() - start) * TIMED;
    return finished && !vm->unvouched;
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
    fill_outcome(&c->layout, (Outcome *)(w->fresh.at + first), c->forest.steps.at[step].marks, vm->code.at, vm->branches,
                 vm->code.len);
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

void count_runs(const Core *c, u32 routine, u64 *runs, u64 *paths, double *time) {
    *time = 0;
    *runs = *paths = 0;
    for (size_t i = 0; c->machine && i <= c->threads; i++) {
        const Vm *vm = i == c->threads ? c->machine->main : c->workers[i] ? c->workers[i]->vm : NULL;
        if (vm && routine < vm->spending.cap) {
            *runs += vm->spending.at[routine].runs;
            *time += vm->spending.at[routine].seconds;
            *paths += vm->spending.at[routine].paths;
        }
    }
}
