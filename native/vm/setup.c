/* Making, growing and freeing a machine. */
#include "evaluate.h"

enum { MOST_POSITIONS = 4096 };

Vm *vm_new(Machine *m, bool may_ask) {
    Vm *vm = memory_new(m->budget, sizeof *vm);
    if (vm) {
        vm->machine = m;
        vm->may_ask = may_ask;
    }
    return vm;
}

void vm_free(Vm *vm) {
    if (!vm)
        return;
    Budget *b = vm->machine->budget;
    memos_free(vm);
    block_free(b, &vm->arena);
    RELEASE(b, vm->choices);
    RELEASE(b, vm->saved);
    RELEASE(b, vm->code);
    RELEASE(b, vm->reads);
    RELEASE(b, vm->stamps);
    RELEASE(b, vm->scans);
    for (size_t i = 0; i < vm->spending.cap; i++)
        RELEASE(b, vm->spending.at[i].read);
    RELEASE(b, vm->spending);
    memory_free(b, vm, sizeof *vm);
}

Machine *machine_new(Layout *layout, Forest *forest, Oracle oracle) {
    Object *const first[] = {NULL, &none_object, &true_object, &false_object, &absent_object};
    Machine *m = memory_new(layout->budget, sizeof *m);
    if (!m)
        return NULL;
    *m = (Machine){.budget = layout->budget, .layout = layout, .forest = forest, .oracle = oracle};
    bool made = (m->prober = vm_new(m, true)) && (m->main = vm_new(m, true));
    for (size_t i = 0; made && i < sizeof first / sizeof *first; i++)
        made = PUSH(m->budget, m->constants, first[i]);
    if (made)
        return m;
    machine_free(m);
    return NULL;
}

void machine_free(Machine *m) {
    if (!m)
        return;
    Budget *b = m->budget;
    vm_free(m->main);
    vm_free(m->prober);
    for (size_t i = 0; i < m->attributes.len; i++) {
        Attribute *attribute = m->attributes.at[i];
        for (size_t k = 0; k < attribute->scans.len; k++)
            scan_free(m, attribute->scans.at[k]);
        RELEASE(b, attribute->scans);
        RELEASE(b, attribute->items);
        RELEASE(b, attribute->positions);
    }
    for (size_t i = 0; i < m->slots.cap; i++) {
        RELEASE(b, m->slots.at[i].loads[0]);
        RELEASE(b, m->slots.at[i].loads[1]);
    }
    for (size_t i = 0; i < m->chunks.len; i++)
        memory_free(b, m->chunks.at[i].at, m->chunks.at[i].bytes);
    RELEASE(b, m->chunks);
    RELEASE(b, m->constants);
    RELEASE(b, m->answers);
    RELEASE(b, m->attributes);
    RELEASE(b, m->slots);
    RELEASE(b, m->entries);
    RELEASE(b, m->due);
    memory_free(b, m, sizeof *m);
}

u32 machine_add_attribute(Machine *m, u32 header, bool splits, bool ordered, u8 mark, Value agent) {
    Attribute *attribute = permanent_bytes(m, sizeof *attribute);
    if (!attribute || !RESERVE(m->budget, m->slots, header + 1) || !PUSH(m->budget, m->attributes, attribute))
        return NONE;
    *attribute = (Attribute){.header = header, .splits = splits, .ordered = ordered, .mark = mark, .agent = agent};
    return (m->slots.at[header].attribute = (u32)m->attributes.len) - 1;
}

bool machine_add_item(Machine *m, u32 number, u32 slot, Value key) {
    Attribute *attribute = m->attributes.at[number];
    bool is_position = is_int(key) && (u64)int_of(key) < MOST_POSITIONS;
    if (!RESERVE(m->budget, m->slots, slot + 1) ||
        (is_position && !RESERVE(m->budget, attribute->positions, (size_t)int_of(key) + 1)) ||
        !PUSH(m->budget, attribute->items, slot))
        return false;
    m->slots.at[slot].attribute = number + 1;
    m->slots.at[slot].key = key;
    if (is_position)
        attribute->positions.at[int_of(key)] = slot + 1;
    m->grown = attribute->grown = true;
    return true;
}

bool machine_translate(Machine *m, u32 step, Entry entry) {
    if (!RESERVE(m->budget, m->entries, step + 1) || !RESERVE(m->budget, m->due, entry.routine + 1))
        return false;
    m->entries.at[step] = entry;
    m->forest->steps.at[step].translated = true;
    return true;
}
