/* Turns what a branch has done to its objects into writes to slots. */
#include "vm.h"

enum { MOST_ITEMS = 1024 }; /* past this, the layout keeps a container in one slot */

/* Objects that two places share need a layout that only Python can work out. */
static void claim(Vm *vm, Object *o) {
    if (o->flags & VISITED)
        bail(vm, "leaves one mutable object in two places");
    o->flags |= VISITED;
}

/* A dict may have taken its order from a set, or from a dict in another attribute. One that a crash takes from the
 * network has the order that it began with. */
static void note_origin(Vm *vm, u8 mark, const Object *o) {
    bool has_moved = o->flags & UNORDERED && o->mode != mark && o->mode != NETWORK_MARK;
    if (o->type == T_DICT && o->len > 1 && (o->flags & SHUFFLED || has_moved))
        note_dicts(vm, REBUILT, (u64)1 << mark);
}

static void inspect(Vm *vm, u32 slot, Value v, bool ordered, u32 depth) {
    if (is_frozen(v) || object_of(v)->flags & PERMANENT)
        return;
    Object *o = object_of(v);
    if (o->type > T_INSTANCE || depth > MAX_NESTING)
        bail(vm, "puts something other than plain data in the state");
    if (o->type != T_TUPLE)
        claim(vm, o);
    o = solid(vm, o);
    if (o->type == T_DICT && ordered && o->flags & UNORDERED && o->len > 1)
        bail(vm, "moves a dict to where its order is kept");
    if (o->type == T_LIST || o->type == T_TUPLE || ordered)
        use_order(vm, o);
    note_origin(vm, slot_mark(vm, slot), o);
    for (size_t i = 0, count = (size_t)o->len * stride(o); i < count; i++)
        inspect(vm, slot, o->items[i], ordered, depth + 1);
}

static void write_number(Vm *vm, u32 slot, u32 number) {
    if (!vm->recording && number == peek_slot(vm, slot, 0))
        return;
    must(vm, RESERVE(vm->machine->budget, vm->code, vm->code.len + 2));
    vm->code.at[vm->code.len++] = slot;
    vm->code.at[vm->code.len++] = number;
}

/* The value that was asked about serves as the template for its number, which saves asking for that. */
static u32 number_for(Vm *vm, u32 slot, Value value, bool ordered) {
    vm->misordered = false;
    const Answer *answer = consult(vm, ordered ? Q_ordered_number : Q_number, from_int(slot), value);
    u32 number = (u32)int_of(accepted(vm, answer->result));
    if (vm->may_ask) {
        SlotValues *values = &vm->machine->slots.at[slot];
        must(vm, RESERVE(vm->machine->budget, values->loads[0], number + 1));
        if (!values->loads[0].at[number] && (is_frozen(value) || !(object_of(value)->flags & PERMANENT)))
            values->loads[0].at[number] = as_template(vm, slot, 0, answer->b);
    }
    return number;
}

static void write_value(Vm *vm, u32 slot, Value value, bool ordered) {
    const SlotValues *values = &vm->machine->slots.at[slot];
    u32 number = peek_slot(vm, slot, 0);
    Value old = number < values->loads[0].cap ? values->loads[0].at[number] : 0;
    inspect(vm, slot, value, ordered, 0);
    vm->misordered = false;
    if (value != old &&
        (!old || is_frozen(value) || object_of(value)->flags & VIEW || !identical(vm, value, old, ordered)))
        number = number_for(vm, slot, value, ordered);
    if (vm->misordered && !vm->variant)
        note_moved(vm, slot_mark(vm, slot));
    write_number(vm, slot, number);
}

static void write_header(Vm *vm, const Attribute *attribute, Object *o) {
    Value parts[] = {(Value)class_of(vm, (Value)o), o->type == T_LIST ? from_int(o->len)
                                                    : o->extra        ? o->extra
                                                                      : V_NONE};
    if (!is_frozen(parts[1]) || o->len > MOST_ITEMS)
        bail(vm, "puts a very large container, or one with a factory of its own making, in the state");
    Value number = ask(vm, Q_header, from_int(attribute->header), (Value)sequence_of(vm, T_TUPLE, parts, 2));
    write_number(vm, attribute->header, (u32)int_of(number));
}

static void write_list_view(Vm *vm, const Held *held, Object *view) {
    use_order(vm, view);
    if (view->len != held->length)
        write_header(vm, vm->machine->attributes.at[held->attribute], view);
    for (u32 i = 0; i < MAX(view->len, held->length); i++)
        if (i >= view->len || view->items[i])
            write_value(vm, slot_for(vm, held->attribute, from_int(i), true), i < view->len ? view->items[i] : V_ABSENT,
                        false);
}

static void write_table_view(Vm *vm, const Held *held, const Object *view) {
    for (u32 i = 0; i < view->len; i++)
        write_value(vm, (u32)int_of(view->items[2 * i]), view->items[2 * i + 1], false);
    for (const Loaded *loaded = held->loaded; loaded; loaded = loaded->next)
        if (!view_override(view, loaded->slot))
            write_value(vm, loaded->slot, loaded->value, false);
}

static bool is_split(const Attribute *attribute, Value v) {
    Type type = type_of(v);
    return attribute->splits && (type == T_SET || type == T_DICT || (type == T_LIST && !object_of(v)->cls)) &&
           !object_of(v)->handle;
}

/* Every slot of the attribute that the new value has no use for is emptied. */
static void write_replacement(Vm *vm, u32 number, Value value) {
    const Attribute *attribute = vm->machine->attributes.at[number];
    u32 *used = NULL, count = 0;
    if (is_split(attribute, value)) {
        claim(vm, object_of(value));
        Object *o = solid(vm, object_of(value));
        if (o->type == T_LIST)
            use_order(vm, o);
        write_header(vm, attribute, o);
        note_origin(vm, attribute->mark, o);
        used = allocate(vm, o->len * sizeof *used);
        for (; count < o->len; count++) {
            Value key = o->type == T_LIST ? from_int(count) : o->items[stride(o) * count];
            Value held = o->type == T_SET ? V_NONE : o->items[stride(o) * (count + 1) - 1];
            write_value(vm, used[count] = slot_for(vm, number, key, true), held, false);
            if (o->type == T_DICT && count && used[count] < used[count - 1] && !vm->variant)
                note_moved(vm, attribute->mark);
        }
    } else {
        write_value(vm, attribute->header, value, attribute->ordered);
    }
    if (!attribute->splits || (!vm->recording && !attribute->items.len))
        return;
    const Scan *scan = whole_scan(vm, number);
    for (size_t i = 0; i < scan->candidates.len; i++) {
        u32 slot = scan->candidates.at[i].slot, at = 0;
        while (at < count && used[at] != slot)
            at++;
        if (at == count)
            write_value(vm, slot, V_ABSENT, false);
    }
}

/* Loading a view can add to what its attribute holds, but adds no attribute. */
static void write_held(Vm *vm, const Held *held) {
    Object *o = object_of(held->value);
    if (is_int(held->value) || !(o->flags & VIEW) || o->held != held) {
        write_replacement(vm, held->attribute, held->value);
        return;
    }
    claim(vm, o);
    if (o->type == T_LIST)
        write_list_view(vm, held, o);
    else
        write_table_view(vm, held, o);
}

/* Notes the attributes in which the branch that starts here has changed an order and nothing else. */
static void note_moves(Vm *vm, size_t head) {
    u64 unchanged = vm->moved;
    for (size_t at = head + 1; at < vm->code.len; at += 2)
        if (vm->code.at[at + 1] != peek_slot(vm, vm->code.at[at], 0))
            unchanged &= ~((u64)1 << slot_mark(vm, vm->code.at[at]));
    note_dicts(vm, MOVED, unchanged);
}

/* A view that has moved is loaded only as it is written, and its values may also be in the view that
 * stayed. So those that stayed come last, when all that is loaded is known. */
void write_branch(Vm *vm) {
    size_t head = vm->code.len;
    must(vm, PUSH(vm->machine->budget, vm->code, 0));
    for (int staying = 0; vm->progress.writes && staying < 2; staying++)
        for (const Held *held = vm->progress.held; held; held = held->next) {
            const Object *o = object_of(held->value);
            if ((!is_int(held->value) && o->flags & VIEW && o->held == held) == staying)
                write_held(vm, held);
        }
    vm->code.at[head] = (u32)(vm->code.len - head) / 2;
    if (vm->moved && !vm->variant && !vm->joint)
        note_moves(vm, head);
    vm->branches++;
}
