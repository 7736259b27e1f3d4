/* Which slots a loop over a split container has to read.
 *
 * A loop's *filter* is its body up to the first thing that has an effect. It is run, outside any state,
 * on every value that each slot has ever held. If it ends quietly for all of them, the loop can pass over
 * that slot unread. That holds until the slot gains a value, so then the filter is run on the new one,
 * and if the candidates change, every tree that relied on them is forgotten. */
#include "evaluate.h"

enum { MOST_SCANS = 4096, MOST_FILTERED_VALUES = 256 };

static void forget_users(Machine *m, Scan *scan) {
    m->version++;
    for (size_t i = 0; i < scan->users.cap; i++)
        if (scan->users.at[i].used)
            forest_forget(m->forest, (u32)scan->users.at[i].key);
    RELEASE(m->budget, scan->users);
}

/* Whether the loop could do anything with this member. */
static bool keeps(Vm *vm, Scan *scan, Value key, Value value) {
    Machine *m = vm->machine;
    Vm *prober = m->prober;
    Value arguments[] = {scan->mode == VALUES ? value : key, value};
    if (type_of(value) == T_REFUSAL && scan->mode != KEYS)
        return true;
    Exit exit = run_filter(prober, scan->filter, arguments, scan->mode == ITEMS ? 2 : 1);
    if (exit == FAILED) {
        vm->status = prober->status;
        leave(vm, FAILED);
    }
    bool rejected = exit == FINISHED && !prober->sensitive;
    if (rejected && prober->assumes && !scan->assumes) {
        scan->assumes = true;
        forget_users(m, scan); /* a path that wrote before the loop could not have relied on this */
    }
    return !rejected;
}

static void look_at_values(Vm *vm, Scan *scan, u32 slot, Prospect *prospect) {
    Machine *m = vm->machine;
    bool by_value = scan->filter && scan->mode != KEYS;
    for (; prospect->checked < value_count(m->layout, slot); prospect->checked++) {
        if (prospect->kept && (prospect->absent || by_value))
            continue;
        Value value = slot_template(vm, slot, 0, prospect->checked);
        if (value == V_ABSENT)
            prospect->absent = true;
        else if (!prospect->kept)
            prospect->kept = !scan->filter || prospect->checked >= MOST_FILTERED_VALUES ||
                             keeps(vm, scan, m->slots.at[slot].key, value);
    }
}

/* A filter can give its attribute new slots, though no new values. */
static void update(Vm *vm, Scan *scan) {
    Machine *m = vm->machine;
    const Attribute *attribute = m->attributes.at[scan->attribute];
    size_t count = 0;
    for (size_t i = 0; i < attribute->items.len; i++) {
        u32 slot = attribute->items.at[i];
        must(vm, RESERVE(m->budget, scan->prospects, i + 1) && RESERVE(m->budget, scan->candidates, count + 1));
        Prospect *prospect = &scan->prospects.at[i];
        look_at_values(vm, scan, slot, prospect);
        if (!prospect->kept)
            continue;
        Candidate now = {.slot = slot, .certain = !prospect->absent && scan->mode == KEYS};
        if ((now.is_one_bit = prospect->absent && value_count(m->layout, slot) == 2)) {
            now.if_set = slot_template(vm, slot, 0, 0) == V_ABSENT;
            now.bit = m->layout->slots.at[slot].bit[0];
        }
        Candidate *old = &scan->candidates.at[count++];
        if (count > scan->candidates.len || old->slot != now.slot || old->certain != now.certain)
            forget_users(m, scan);
        *old = now;
    }
    if (count < scan->candidates.len)
        forget_users(m, scan);
    scan->candidates.len = count;
}

void scan_free(Machine *m, Scan *scan) {
    RELEASE(m->budget, scan->prospects);
    RELEASE(m->budget, scan->candidates);
    RELEASE(m->budget, scan->users);
}

/* A scan that is cut short is finished with the others, before any is used again. */
static Scan *new_scan(Vm *vm, u32 number, u32 mode, Value filter) {
    Machine *m = vm->machine;
    Attribute *attribute = m->attributes.at[number];
    need_to_ask(vm);
    Scan *scan = permanent_bytes(m, sizeof *scan);
    must(vm, scan && PUSH(m->budget, attribute->scans, scan));
    *scan = (Scan){.attribute = number, .mode = mode, .filter = filter};
    m->grown = attribute->grown = true;
    update(vm, scan);
    return scan;
}

void rely_on(Vm *vm, Scan *scan) {
    Machine *m = vm->machine;
    if (vm->purpose == AS_FILTER) {
        const Attribute *attribute = m->attributes.at[scan->attribute];
        m->attributes.at[scan->attribute]->assumed = vm->assumes = true;
        for (size_t i = 0; i < attribute->items.len; i++)
            read_slot(vm, attribute->items.at[i], 0);
    } else if (vm->recording && !(vm->scans.len && vm->scans.at[vm->scans.len - 1] == scan)) {
        must(vm, PUSH(m->budget, vm->scans, scan));
    }
}

Scan *whole_scan(Vm *vm, u32 number) {
    const Attribute *attribute = vm->machine->attributes.at[number];
    Scan *scan = attribute->scans.len ? attribute->scans.at[0] : new_scan(vm, number, KEYS, 0);
    rely_on(vm, scan);
    return scan;
}

bool keys_come_and_go(const Attribute *attribute) {
    const Scan *scan = attribute->scans.at[0];
    for (size_t i = 0; i < scan->candidates.len; i++)
        if (!scan->candidates.at[i].certain)
            return true;
    return false;
}

Scan *filtered_scan(Vm *vm, u32 number, u32 mode, Value filter) {
    const Attribute *attribute = vm->machine->attributes.at[number];
    Value key = from_int(4 * number + mode);
    const Answer *known = recall(vm, Q_scan, key, filter);
    if (known)
        return attribute->scans.at[int_of(known->result)];
    if (attribute->scans.len >= MOST_SCANS)
        return NULL;
    if (!attribute->scans.len)
        new_scan(vm, number, KEYS, 0);
    need_to_ask(vm);
    size_t position = attribute->scans.len;
    Scan *scan = new_scan(vm, number, mode, permanent(vm, filter, true));
    remember(vm, Q_scan, key, scan->filter)->result = from_int((int64_t)position);
    return scan;
}

/* Keeping up with the layout */

static void drop_assumptions(Machine *m) {
    for (size_t i = 0; i < m->slots.cap; i++)
        m->slots.at[i].assumed = false;
    for (size_t i = 0; i < m->attributes.len; i++) {
        Attribute *attribute = m->attributes.at[i];
        attribute->assumed = false;
        for (size_t k = 0; k < attribute->scans.len; k++) {
            Scan *scan = attribute->scans.at[k];
            if (scan->assumes) {
                forget_users(m, scan);
                RELEASE(m->budget, scan->prospects);
                scan->assumes = false;
                attribute->grown = true;
            }
        }
    }
}

static void note_new_facts(Machine *m) {
    bool disproved = false;
    for (; m->facts < m->layout->facts.len; m->facts++) {
        u32 slot = m->layout->facts.at[m->facts].slot;
        if (slot >= m->slots.cap || !m->slots.at[slot].attribute)
            continue;
        Attribute *attribute = m->attributes.at[m->slots.at[slot].attribute - 1];
        m->grown = attribute->grown = true;
        disproved |= m->slots.at[slot].assumed || attribute->assumed;
    }
    if (disproved)
        drop_assumptions(m);
}

/* Those with no filter come first, since filters use them. */
static void update_grown(Vm *vm) {
    Machine *m = vm->machine;
    for (size_t i = 0; i < m->attributes.len; i++)
        if (m->attributes.at[i]->grown && m->attributes.at[i]->scans.len)
            update(vm, m->attributes.at[i]->scans.at[0]);
    for (size_t i = 0; i < m->attributes.len; i++) {
        Attribute *attribute = m->attributes.at[i];
        for (size_t k = 1; attribute->grown && k < attribute->scans.len; k++)
            update(vm, attribute->scans.at[k]);
        attribute->grown = false;
    }
    m->grown = false;
}

Status update_scans(Machine *m) {
    if (!m)
        return OK;
    note_new_facts(m);
    if (!m->grown)
        return OK;
    if (_setjmp(m->main->escape))
        return m->main->status;
    update_grown(m->main);
    return OK;
}
