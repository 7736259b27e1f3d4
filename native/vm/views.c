/* Reading the state. A container that is split into slots is read through a view, one key at a time.
 *
 * A set's or a dict's view holds only what has been written to it, as pairs of a slot and a value. */
#include "vm.h"

void record_read(Vm *vm, u32 slot, u32 side) {
    Machine *m = vm->machine;
    if (vm->purpose == AS_FILTER) {
        if (value_count(m->layout, slot) > 1)
            bail(vm, "reads the state");
        m->slots.at[slot].assumed = vm->assumes = true;
        return;
    }
    must(vm, RESERVE(m->budget, vm->stamps, 2 * (size_t)slot + 2));
    if (vm->stamps.at[2 * slot + side] != vm->stamp) {
        vm->stamps.at[2 * slot + side] = vm->stamp;
        must(vm, PUSH(m->budget, vm->reads, side ? ~(Test)slot : (Test)slot));
    }
}

Value as_template(Vm *vm, u32 slot, u32 side, Value v) {
    Object *o = object_of(v);
    if (is_frozen(v) || o->handle || o->type < T_TUPLE || o->type > T_INSTANCE)
        return v;
    if (side)
        o->flags |= BEFORE;
    if (o->type == T_DICT)
        o->mode = slot_mark(vm, slot);
    for (size_t i = 0, count = (size_t)o->len * stride(o); i < count; i++)
        as_template(vm, slot, side, o->items[i]);
    return v;
}

Value ask_for_template(Vm *vm, u32 slot, u32 side, u32 number) {
    Machine *m = vm->machine;
    Value value;
    need_to_ask(vm);
    if ((vm->status = m->oracle.ask(m->oracle.self, Q_load, from_int(2 * slot + side), from_int(number), &value)) != OK)
        leave(vm, FAILED);
    must(vm, RESERVE(m->budget, m->slots.at[slot].loads[side], number + 1));
    return m->slots.at[slot].loads[side].at[number] = as_template(vm, slot, side, value);
}

INLINE Value read_template(Vm *vm, u32 slot, u32 side) {
    return accepted(vm, slot_template(vm, slot, side, read_slot(vm, slot, side)));
}

/* A property changes nothing, so it can look at the template itself. No two slots share one. */
INLINE bool needs_copy(const Vm *vm, Value template) {
    return !is_frozen(template) && (vm->purpose == AS_STEP || vm->purpose == AS_INIT);
}

/* Attributes */

static Held *find_held(const Vm *vm, u32 attribute, u32 side) {
    Held *held = vm->progress.held;
    while (held && (held->attribute != attribute || held->side != side))
        held = held->next;
    return held;
}

static Held *new_held(Vm *vm, u32 attribute, u32 side) {
    Held *held = allocate(vm, sizeof *held);
    *held = (Held){.next = vm->progress.held, .attribute = attribute, .side = side};
    return vm->progress.held = held;
}

/* The header of a split container is an empty one that is marked as a view. A list's has its length. */
static Value open_view(Vm *vm, Held *held, const Object *header) {
    bool is_list = header->type == T_LIST;
    held->length = is_list ? (u32)int_of(header->extra) : 0;
    Object *view = new_object(vm, header->type, is_list ? held->length + 1 : 0);
    view->flags = VIEW | OF_STATE | (header->type == T_DICT ? UNORDERED : 0) | (held->side ? BEFORE : 0);
    view->mode = header->type == T_DICT ? mark_of(vm, held->attribute) : 0;
    view->cls = header->cls;
    view->extra = is_list ? 0 : header->extra;
    view->held = held;
    view->len = held->length;
    memset(view->items, 0, held->length * sizeof(Value));
    return (Value)view;
}

INLINE void check_reach(Vm *vm, u32 attribute) {
    Value agent = vm->progress.handling ? vm->machine->attributes.at[attribute]->agent : 0;
    if (UNLIKELY(agent && agent != vm->progress.handling))
        bail(vm, "reaches into another agent");
}

Value read_attribute(Vm *vm, u32 attribute, u32 side) {
    check_reach(vm, attribute);
    vm->sides |= 1u << side;
    Held *held = find_held(vm, attribute, side);
    if (held)
        return held->value;
    Value value = read_template(vm, vm->machine->attributes.at[attribute]->header, side);
    if (is_frozen(value))
        return value;
    held = new_held(vm, attribute, side);
    if (object_of(value)->flags & VIEW)
        return held->value = open_view(vm, held, object_of(value));
    return held->value = needs_copy(vm, value) ? fresh(vm, value, OF_STATE) : value;
}

void write_attribute(Vm *vm, u32 attribute, Value value) {
    check_reach(vm, attribute);
    note_change(vm, &(Object){.flags = OF_STATE});
    Held *held = find_held(vm, attribute, 0);
    held = held ? held : new_held(vm, attribute, 0);
    held->assigned = true;
    held->value = value;
}

/* Items */

/* The oracle gives twice the slot, plus one if its key is this very term and not just an equal one. */
u32 slot_for(Vm *vm, u32 attribute, Value key, bool storing) {
    const Numbers *positions = &vm->machine->attributes.at[attribute]->positions;
    if (is_int(key) && (u64)int_of(key) < positions->cap && positions->at[int_of(key)])
        return positions->at[int_of(key)] - 1;
    int64_t answer = int_of(ask(vm, Q_item, from_int(attribute), key));
    if (storing && !(answer & 1))
        bail(vm, "mixes keys that are equal but different, such as 1 and True");
    return (u32)(answer >> 1);
}

Value list_view_load(Vm *vm, Object *view, u32 position) {
    Value value = read_template(vm, slot_for(vm, view->held->attribute, from_int(position), false), view->held->side);
    return view->items[position] = needs_copy(vm, value) ? fresh(vm, value, OF_STATE) : value;
}

Value *view_override(const Object *view, u32 slot) {
    for (u32 i = 0; i < view->len; i++)
        if (view->items[2 * i] == from_int(slot))
            return &view->items[2 * i + 1];
    return NULL;
}

Value view_get(Vm *vm, Object *view, u32 slot) {
    const Value *written = view_override(view, slot);
    if (written)
        return *written;
    Held *held = view->held;
    Value value = read_template(vm, slot, held->side);
    if (!needs_copy(vm, value))
        return value;
    for (const Loaded *loaded = held->loaded; loaded; loaded = loaded->next)
        if (loaded->slot == slot)
            return loaded->value;
    Loaded *loaded = allocate(vm, sizeof *loaded);
    *loaded = (Loaded){held->loaded, slot, fresh(vm, value, OF_STATE)};
    return (held->loaded = loaded)->value;
}

/* A write reads nothing, unless a loop has to know whether the size changes. */
void view_put(Vm *vm, Object *view, u32 slot, Value value) {
    if (view->flags & ITERATED && (view_get(vm, view, slot) == V_ABSENT) != (value == V_ABSENT))
        view->shape++;
    Value *written = view_override(view, slot);
    if (written && *written == V_ABSENT && value != V_ABSENT && view->type == T_DICT)
        note_moved(vm, view->mode); /* the key has gone to the end */
    if (!written) {
        if (view->len == view->cap)
            grow(vm, view, view->len + 1);
        view->items[2 * view->len] = from_int(slot);
        written = &view->items[2 * view->len++ + 1];
    }
    *written = value;
}

/* Whole containers */

INLINE bool is_there(Vm *vm, const Object *view, Candidate candidate) {
    u32 slot = candidate.slot, side = view->held->side;
    const Value *written = view->len ? view_override(view, slot) : NULL;
    if (written)
        return *written != V_ABSENT;
    return candidate.certain || slot_template(vm, slot, side, read_slot(vm, slot, side)) != V_ABSENT;
}

/* The slots of the keys that are there, among a scan's candidates and all that were written. A key whose value
 * was written keeps its place. */
u32 *view_slots(Vm *vm, Object *view, const Scan *scan, u32 *count) {
    size_t most = scan->candidates.len;
    u32 *slots = allocate(vm, (most + view->len + 1) * sizeof *slots), found = 0;
    const u64 *words = vm->states[view->held->side];
    bool by_bits = !vm->may_ask && !view->len;
    u64 present = 0;
    for (size_t i = 0; i < most; i++) {
        Candidate candidate = scan->candidates.at[i];
        bool there = by_bits && candidate.is_one_bit
                         ? (words[candidate.bit / 64] >> candidate.bit % 64 & 1) == candidate.if_set
                         : is_there(vm, view, candidate);
        slots[found] = candidate.slot;
        found += there;
        present = 3 * present + there;
    }
    vm->path = mix(vm->path + present);
    for (u32 i = 0, old = found; i < view->len; i++) {
        u32 slot = (u32)int_of(view->items[2 * i]), at = 0;
        while (at < old && slots[at] != slot)
            at++;
        if (at == old && view->items[2 * i + 1] != V_ABSENT)
            slots[found++] = slot;
    }
    *count = found;
    return slots;
}

/* Reads up to the first key that is there. */
bool view_is_empty(Vm *vm, Object *view) {
    for (u32 i = 0; i < view->len; i++)
        if (view->items[2 * i + 1] != V_ABSENT)
            return false;
    const Scan *scan = whole_scan(vm, view->held->attribute);
    for (size_t i = 0; i < scan->candidates.len; i++)
        if (is_there(vm, view, scan->candidates.at[i]))
            return false;
    return true;
}

Object *load_view(Vm *vm, Object *view) {
    if (view->type == T_LIST) {
        for (u32 i = 0; i < view->len; i++)
            if (!view->items[i])
                list_view_load(vm, view, i);
        return view;
    }
    u32 count, *slots = view_slots(vm, view, whole_scan(vm, view->held->attribute), &count), width = stride(view);
    Object *copy = new_object(vm, view->type, count);
    for (u32 i = 0; i < count; i++) {
        copy->items[width * i] = vm->machine->slots.at[slots[i]].key;
        if (view->type == T_DICT)
            copy->items[2 * i + 1] = view_get(vm, view, slots[i]);
    }
    copy->len = count;
    copy->cls = view->cls;
    copy->extra = view->extra;
    copy->mode = view->mode;
    copy->flags = view->flags & UNORDERED;
    return copy;
}
