/* Runs a step along every branch of its choices, and again in other orders. At a `choose` the arena is
 * copied, so that each option goes on from there and not from the step's first line. */
#include "evaluate.h"

#include "../sampling.h"

/* The first two are Python's limits, which it reports. */
enum { MOST_BRANCHES = 100000, MOST_CHOICES = 1000, MOST_SAVED = 1 << 28 };
enum { THREAD_FUEL = 1 << 20, MAIN_FUEL = 1 << 26, FILTER_FUEL = 1 << 14 };
enum { FIRST_VOUCHED = 24 }; /* After so many runs of a rule, Python vouches for one, and then ever more rarely. */

/* Branches */

static void reset(Vm *vm, int variant, int64_t fuel) {
    vm->progress = (Progress){.top = vm->arena.at};
    vm->end = vm->arena.at ? vm->progress.top + vm->arena.bytes : NULL;
    vm->frame = NULL;
    vm->nesting = vm->widest = vm->arranged = vm->branches = 0;
    vm->choices.len = vm->saved.len = 0;
    vm->sensitive = false;
    vm->dicts = vm->moved = 0;
    vm->fuel = fuel;
    if ((vm->variant = variant) < 0)
        memset(vm->collections, 0, sizeof vm->collections);
}

static Exit begin(Vm *vm, Value function, const Value *given, u32 count) {
    Value arguments[ROOM + MAX_ARGUMENTS];
    Frame *frame;
    for (u32 i = 0; i < count; i++)
        arguments[ROOM + i] = given[i];
    if (start_call(vm, NULL, function, arguments + ROOM, count, V_NONE, &frame) || !frame)
        bail(vm, "is no plain function");
    frame->is_base = true;
    return interpret(vm, frame);
}

static void add_choice(Vm *vm, Enumeration *resumed) {
    Budget *budget = vm->machine->budget;
    const Object *options = object_of(vm->returned);
    size_t turn = vm->choices.len, used = options->len > 1 ? (size_t)(vm->progress.top - (char *)vm->arena.at) : 0;
    if (options->len > MOST_BRANCHES || turn >= MOST_CHOICES || vm->saved.len > MOST_SAVED)
        bail(vm, "has very many choices");
    u32 first = resumed && turn < resumed->script.len ? resumed->script.at[turn] : 0;
    must(vm,
         RESERVE(budget, vm->saved, vm->saved.len + used + 1) &&
             PUSH(budget, vm->choices, (Choice){vm->progress, vm->saved.len, vm->frame, options, options->len, first}));
    memcpy(vm->saved.at + vm->saved.len, vm->arena.at, used);
    vm->saved.len += used;
}

/* Go back to the last choice that has another option. False if there is none. */
static bool backtrack(Vm *vm) {
    for (; vm->choices.len; vm->choices.len--) {
        Choice *choice = &vm->choices.at[vm->choices.len - 1];
        if (++choice->taken < choice->count) {
            vm->progress = choice->progress;
            memcpy(vm->arena.at, vm->saved.at + choice->saved, (size_t)(choice->progress.top - (char *)vm->arena.at));
            return true;
        }
        vm->saved.len = choice->saved;
    }
    return false;
}

static Exit take_option(Vm *vm) {
    const Choice *choice = &vm->choices.at[vm->choices.len - 1];
    if (choice->taken >= choice->count)
        return DISABLED;
    Frame *frame = choice->frame;
    frame->registers[frame->at++->a] = item_at(vm, (Object *)choice->options, choice->taken);
    vm->nesting = 0;
    return interpret(vm, frame);
}

static void copy_script(Vm *vm, Numbers *to) {
    for (size_t i = 0; i < vm->choices.len; i++)
        must(vm, PUSH(vm->machine->budget, *to, vm->choices.at[i].taken));
}

static void end_branch(Vm *vm, Enumeration *found) {
    Budget *budget = vm->machine->budget;
    vm->frame = NULL;
    if (vm->purpose == AS_PROPERTY) {
        vm->truth = vm->returned == V_TRUE;
        return;
    }
    write_branch(vm);
    if (found) {
        must(vm, PUSH(budget, found->scripts, (u32)vm->choices.len) &&
                     (!vm->unvouched || PUSH(budget, found->novel, vm->branches - 1)));
        copy_script(vm, &found->scripts);
        vm->unvouched = false;
    }
}

static void drop_branch(Vm *vm, Enumeration *found) {
    must(vm, PUSH(vm->machine->budget, found->dropped, (u32)vm->choices.len));
    copy_script(vm, &found->dropped);
    vm->unvouched = false;
}

/* Goes on from `vm->exit`. */
static Exit run_branches(Vm *vm, Enumeration *found) {
    for (; vm->exit <= CHOOSING; vm->exit = take_option(vm)) {
        if (vm->exit == CHOOSING) {
            add_choice(vm, vm->tried ? NULL : found);
            continue;
        }
        if (vm->exit == FINISHED)
            end_branch(vm, found);
        else if (found && vm->unvouched)
            drop_branch(vm, found);
        if (!backtrack(vm))
            return FINISHED;
        if (++vm->tried >= (found ? found->most : MOST_BRANCHES)) {
            if (!found)
                bail(vm, "has very many choices");
            return CHOOSING;
        }
    }
    return vm->exit;
}

/* Adds its branches to `code`. Gives CHOOSING if an enumeration has more. */
static Exit run(Vm *vm, Value function, const Object *arguments, int variant, Enumeration *found) {
    reset(vm, variant, vm->may_ask ? MAIN_FUEL : THREAD_FUEL);
    vm->tried = 0;
    if (!_setjmp(vm->escape))
        vm->exit = begin(vm, function, arguments ? arguments->items : NULL, arguments ? arguments->len : 0);
    else if (vm->exit == CAUGHT)
        vm->exit = interpret(vm, vm->frame);
    return run_branches(vm, found);
}

Exit run_filter(Vm *vm, Value filter, const Value *parts, u32 count) {
    vm->purpose = AS_FILTER;
    vm->recording = true;
    do {
        reset(vm, 0, FILTER_FUEL);
        vm->assumes = false;
        if (!_setjmp(vm->escape))
            vm->exit =
                begin(vm, filter, count == 1 ? parts : &(Value){(Value)sequence_of(vm, T_TUPLE, parts, count)}, 1);
    } while (vm->exit == AGAIN);
    return vm->exit;
}

Exit enumerate(Vm *vm, Value function, const u64 *base, size_t width, int variant, Enumeration *found) {
    vm->purpose = AS_INIT;
    vm->states[0] = vm->states[1] = base;
    vm->width = width;
    vm->recording = vm->unvouched = false;
    vm->vouched = !variant;
    Exit exit;
    do {
        vm->code.len = found->scripts.len = 0;
        exit = run(vm, function, NULL, variant, found);
    } while (exit == AGAIN);
    vm->vouched = false;
    found->exhausted = exit == FINISHED;
    found->script.len = 0;
    if (exit != CHOOSING)
        return exit;
    if (_setjmp(vm->escape))
        return vm->exit;
    copy_script(vm, &found->script);
    return FINISHED;
}

/* Orders. sampling.h says which are tried. */

enum { JOINT_CREDIT = 1 << 18 };

static u64 hash_branches(const Vm *vm, const u32 *code, u32 branches, bool only_changes) {
    u64 all = 0;
    for (u32 b = 0; b < branches; b++, code = next_branch(code)) {
        u64 one = *code == RAISES ? 2 : 1;
        for (const u32 *write = code + 1; write < next_branch(code); write += 2)
            if (!only_changes || peek_slot(vm, write[0], 0) != write[1])
                one += mix((u64)write[0] << 32 | write[1]) + 3;
        all += mix(one);
    }
    return all;
}

u64 effect_of(const Vm *vm, const u32 *code, u32 branches) { return hash_branches(vm, code, branches, true); }

/* Writes that agree only because of what the slots hold now make the path depend on that. */
static Exit depend_on_written(Vm *vm) {
    if (_setjmp(vm->escape))
        return vm->exit;
    for (const u32 *code = vm->code.at; code < vm->code.at + vm->code.len; code = next_branch(code))
        for (const u32 *write = code + 1; write < next_branch(code); write += 2)
            read_slot(vm, write[0], 0);
    return FINISHED;
}

static Exit try_order(Vm *vm, const Entry *entry, int variant) {
    size_t length = vm->code.len;
    u32 branches = vm->branches;
    bool truth = vm->truth;
    Exit exit = run(vm, entry->function, entry->arguments, variant, NULL);
    if (exit == FINISHED) {
        const u32 *ours = vm->code.at, *theirs = ours ? ours + length : NULL;
        if (vm->truth != truth || effect_of(vm, ours, branches) != effect_of(vm, theirs, vm->branches)) {
            vm->reason = (Reason){.text = "gives another result in another order"};
            exit = BAILED;
        } else if (vm->recording &&
                   hash_branches(vm, ours, branches, false) != hash_branches(vm, theirs, vm->branches, false)) {
            exit = depend_on_written(vm);
        }
    }
    vm->reason.doubts_order = exit == BAILED;
    vm->code.len = length;
    vm->branches = branches;
    vm->truth = truth;
    return exit;
}

/* A run has walked some dicts. Noting that of one whose order varies costs a second search, so if they are small,
 * every order of those is tried in its place. That is complete if each try finds as many orders as the first. */
static Exit settle_dicts(Vm *vm, const Entry *entry, Spending *spent) {
    u64 walked = vm->dicts, unsettled = 0, orders = 1;
    u64 noted = atomic_load_explicit(&vm->machine->orders[WALKED], memory_order_relaxed);
    for (u64 i = 0; walked & ~(noted | unsettled) && i < orders; i++) {
        vm->joint = 1, vm->digits = i;
        Exit exit = try_order(vm, entry, 0);
        u64 found = vm->joint;
        vm->joint = 0;
        if (exit != FINISHED && exit != BAILED)
            return exit;
        orders = i ? orders : found;
        bool affordable = orders <= MOST_JOINT_ORDERS && spent->joint_orders++ < JOINT_CREDIT + 2 * spent->runs;
        unsettled |= vm->dicts | (exit == FINISHED && found == orders && affordable ? 0 : walked);
    }
    note_dicts(vm, WALKED, unsettled);
    return FINISHED;
}

static Exit try_orders(Vm *vm, const Entry *entry, Spending *spent, bool eager) {
    bool sensitive = vm->sensitive, sampled = vm->unvouched || eager || is_in_sample(spent->runs);
    u32 widest = vm->widest, arranged = vm->arranged;
    if (!sensitive && !sampled)
        return FINISHED;
    Exit exit = sensitive ? settle_dicts(vm, entry, spent) : FINISHED;
    if (exit != FINISHED)
        return exit;
    OtherOrders next = other_orders((OrderedRun){
        .runs = spent->runs,
        .spent = spent->orders,
        .widest = widest,
        .is_sensitive = sensitive,
        .is_sampled = sampled,
        .is_new = vm->unvouched,
        .is_small = eager,
        .spares_nothing = vm->machine->every_order,
    });
    spent->orders += next.charge;
    bool recording = vm->recording;
    vm->recording &= sensitive;
    exit = try_order(vm, entry, 1);
    for (u32 i = 0; exit == FINISHED && i < next.count; i++)
        exit = try_order(vm, entry, (int)(next.first + i));
    for (int bit = 0; exit == FINISHED && next.splits && MIN(arranged, TOLD_APART) > 1u << bit; bit++)
        exit = try_order(vm, entry, ~bit);
    vm->recording = recording;
    return exit;
}

Exit evaluate(Vm *vm, u32 step, const u64 *now, const u64 *before, size_t width, bool eager) {
    Machine *m = vm->machine;
    const Entry entry = m->entries.at[step]; /* the oracle can add steps */
    if (!RESERVE(m->budget, vm->spending, entry.routine + 1)) {
        vm->status = STOP_MEMORY;
        return FAILED;
    }
    Spending *spent = &vm->spending.at[entry.routine];
    vm->purpose = m->forest->steps.at[step].kind == ACTION ? AS_STEP : AS_PROPERTY;
    vm->states[0] = now;
    vm->states[1] = before;
    vm->width = width;
    vm->unvouched = false;
    if (++spent->runs > FIRST_VOUCHED + spent->due) {
        spent->due = 4 * spent->runs;
        atomic_store_explicit(&m->due.at[entry.routine], true, memory_order_relaxed);
    }
    Exit exit;
    do {
        vm->stamp++;
        vm->path = 0;
        vm->code.len = vm->reads.len = vm->scans.len = 0;
        if ((exit = run(vm, entry.function, entry.arguments, 0, NULL)) == FINISHED && vm->widest > 1) {
            u64 path = vm->path;
            exit = try_orders(vm, &entry, spent, eager);
            vm->path = path;
        } else if (exit == BAILED) {
            vm->reason.doubts_order = is_looking_on(vm);
        }
    } while (exit == AGAIN);
    vm->unvouched |= atomic_load_explicit(&m->due.at[entry.routine], memory_order_relaxed);
    return exit;
}
