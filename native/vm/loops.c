/* Iteration, and the order that it gives to what has none. */
#include "vm.h"

#include "../sampling.h"

enum { CAPTURE_DEPTH = 6 };

/* Orders */

/* Collections are numbered as they are met, and one variant reverses those whose number has some bit. */
static bool is_singled_out(Vm *vm, u64 collection) {
    u32 number = 0;
    while (number + 1 < TOLD_APART && vm->collections[number] && vm->collections[number] != collection)
        number++;
    vm->collections[number] = collection;
    return number >> ~vm->variant & 1;
}

static u64 collection_of(Vm *vm, const Iterator *it) {
    const Object *o = object_of(it->object.extra);
    u64 hash = 1;
    if (o->type == T_DICT)
        return o->flags & VIEW ? (u64)o->held : (u64)o;
    for (u32 i = 0; i < it->object.len; i++)
        hash += 2 * digest(vm, o->flags & VIEW ? vm->machine->slots.at[it->order[i]].key : o->items[i]);
    return hash;
}

static void arrange(Vm *vm, Iterator *it) {
    u32 count = it->object.len;
    vm->widest = MAX(vm->widest, count);
    vm->arranged++;
    if (!vm->variant)
        return;
    if (!it->order) {
        it->order = allocate(vm, count * sizeof *it->order);
        for (u32 i = 0; i < count; i++)
            it->order[i] = i;
    }
    if (vm->variant > 0 || is_singled_out(vm, collection_of(vm, it)))
        permute(it->order, count, (u32)MAX(vm->variant, 1));
}

/* Whether this is a split dict that is known to have several orders. */
static bool is_reordered(const Vm *vm, const Object *dict) {
    u64 noted = atomic_load_explicit(&vm->machine->orders[REORDERED], memory_order_relaxed);
    return dict->flags & VIEW && dict->mode != NETWORK_MARK &&
           (noted >> dict->mode & 1 || keys_come_and_go(vm->machine->attributes.at[dict->held->attribute]));
}

/* Each loop has digits of its own, so the loops of a run go through every combination of their orders. */
static void take_joint_order(Vm *vm, Iterator *it) {
    for (u32 left = it->object.len; left > 1; left--) {
        swap_members(it->order, left - 1, left - 1 - (u32)(vm->digits % left));
        vm->digits /= left;
        vm->joint = MIN(vm->joint * left, UINT32_MAX);
    }
}

/* Starting */

/* The choices of `__init__` are named by their positions, so its sets have to come in Python's order. */
static void sort_as_python_does(Vm *vm, Iterator *it, Object *set) {
    const Object *sorted = object_of(ask(vm, Q_sorted, V_NONE, (Value)set));
    it->order = allocate(vm, set->len * sizeof *it->order);
    for (u32 i = 0; i < set->len; i++)
        it->order[i] = position_of(vm, set, sorted->items[i]);
}

static Iterator *new_iterator(Vm *vm, Object *o, u32 mode) {
    Iterator *it = allocate(vm, sizeof *it);
    *it = (Iterator){.object = {T_ITERATOR, (u8)mode, .len = o->len, .shape = o->shape, .extra = (Value)o}};
    return it;
}

static Iterator *directed(Vm *vm, Iterator *it, Value sink) {
    Object *o = object_of(it->object.extra);
    bool unordered = is_set((Value)o) || (o->flags & UNORDERED && (o->type != T_SYMMETRIC || vm->purpose != AS_INIT));
    if (it->object.len < 2 || !(unordered || o->flags & SHUFFLED))
        return it;
    if (vm->purpose == AS_INIT && is_set((Value)o))
        sort_as_python_does(vm, it, o);
    if (unordered)
        arrange(vm, it);
    if (unordered && o->type == T_DICT && vm->joint && is_reordered(vm, o))
        take_joint_order(vm, it);
    else if (unordered && o->type == T_DICT)
        vm->dicts |= (u64)1 << o->mode;
    it->unordered = true;
    if (sink == STRICT)
        vm->sensitive = true;
    else if (sink != INSENSITIVE)
        object_of(sink)->flags |= SHUFFLED;
    return it;
}

static Iterator *over_view(Vm *vm, Object *view, u32 mode, const Scan *scan) {
    Iterator *it = new_iterator(vm, view, mode);
    it->order = view_slots(vm, view, scan, &it->object.len);
    view->flags |= ITERATED;
    return it;
}

Iterator *iterate(Vm *vm, Value v, Value sink) {
    u32 mode = KEYS;
    if (type_of(v) == T_DICT_VIEW) {
        mode = object_of(v)->mode;
        v = object_of(v)->extra;
    }
    Object *o = object_of(v);
    Type type = type_of(v);
    if (type == T_ITERATOR || type == T_GENERATOR)
        return (Iterator *)o;
    if (type < T_TUPLE || type > T_DICT) {
        Value given = special(vm, O_iter, &v, 1);
        if (type_of(given) != T_ITERATOR && type_of(given) != T_GENERATOR)
            raises(vm);
        return (Iterator *)object_of(given);
    }
    bool by_slots = o->flags & VIEW && type != T_LIST;
    return directed(
        vm, by_slots ? over_view(vm, o, mode, whole_scan(vm, o->held->attribute)) : new_iterator(vm, o, mode), sink);
}

/* Narrowing */

/* What a filter may see of a value that it captures, or 0. Cells can change later, so they are pinned. */
static Value captured(Vm *vm, Value v, Object *pins, u32 depth) {
    if (!v || is_frozen(v) || (object_of(v)->flags & PERMANENT && object_of(v)->handle))
        return v;
    const Object *o = object_of(v);
    if (o->type == T_NATIVE)
        return v;
    if (depth > CAPTURE_DEPTH || (o->type != T_CELL && o->type != T_FUNCTION && o->type != T_METHOD))
        return 0;
    Object *copy = new_object(vm, o->type, o->len);
    copy->extra = o->type == T_CELL ? captured(vm, o->extra, pins, depth + 1) : o->extra;
    if (o->type == T_CELL && copy->extra)
        append(vm, pins, v), append(vm, pins, o->extra);
    for (; copy->len < o->len; copy->len++)
        if (!(copy->items[copy->len] = captured(vm, o->items[copy->len], pins, depth + 1)))
            return 0;
    return (Value)copy;
}

static Value filter_of(Vm *vm, const Instruction *at, const Value *registers, Object *pins) {
    const uint16_t *operands = vm->frame->code->operands + at->d;
    Object *filter = new_object(vm, T_FUNCTION, at->c);
    filter->code = object_of(registers[operands[2]])->code;
    filter->items[filter->len++] = V_NONE;
    for (u32 i = 3; i < at->c; i++) {
        Value variable = registers[operands[i]];
        Object *cell = new_object(vm, T_CELL, 0);
        if (variable && type_of(variable) == T_CELL)
            cell = object_of(captured(vm, variable, pins, 0));
        else
            cell->extra = captured(vm, variable, pins, 0);
        filter->items[filter->len++] = (Value)cell;
    }
    return (Value)filter;
}

static Iterator *over_list_view(Vm *vm, Object *view, const Scan *scan) {
    Iterator *it = new_iterator(vm, view, VALUES);
    u32 count = 0, *order = it->order = allocate(vm, scan->candidates.len * sizeof *order);
    for (size_t i = 0; i < scan->candidates.len; i++) {
        Value key = as_number(vm->machine->slots.at[scan->candidates.at[i].slot].key);
        if (!is_int(key) || (u64)int_of(key) >= view->len)
            continue;
        u32 at = count++;
        for (; at && order[at - 1] > int_of(key); at--)
            order[at] = order[at - 1];
        order[at] = (u32)int_of(key);
    }
    it->object.len = count;
    return it;
}

static Iterator *narrow(Vm *vm, Instruction *at, const Value *registers, Value source, bool copied) {
    bool of_dict = type_of(source) == T_DICT_VIEW;
    Object *view = object_of(of_dict ? object_of(source)->extra : source);
    if (is_int(source) || !(view->flags & VIEW) || at->notes & NEVER_NARROW || vm->purpose == AS_FILTER)
        return NULL;
    u32 mode = of_dict                ? object_of(source)->mode
               : view->type == T_LIST ? VALUES
                                      : KEYS,
        attribute = view->held->attribute;
    /* Values that hold hosts differ between the two sides of an edge, and filters see only one. */
    if (mode != KEYS && (vm->progress.writes || copied || view->held->side || !(view->flags & OF_STATE)))
        return NULL;
    Object *pins = new_object(vm, T_LIST, 4);
    Scan *scan = filtered_scan(vm, attribute, mode, filter_of(vm, at, registers, pins));
    if (!scan || (scan->assumes && vm->progress.writes))
        return NULL;
    rely_on(vm, scan);
    Iterator *it = view->type == T_LIST ? over_list_view(vm, view, scan) : over_view(vm, view, mode, scan);
    it->narrowed = at;
    it->pins = pins;
    it->before_writing = mode != KEYS || scan->assumes;
    return it;
}

/* The operands are the sink, whether the loop is over `list()` of its source, and then, if it has a
 * filter, the filter's code and the variables that it captures. */
Iterator *start_loop(Vm *vm, Instruction *at, const Value *registers) {
    const uint16_t *operands = vm->frame->code->operands + at->d;
    Value source = registers[at->b], sink = registers[operands[0]];
    bool copied = registers[operands[1]] == V_TRUE;
    Iterator *it = at->c > 2 ? narrow(vm, at, registers, source, copied) : NULL;
    if (it) {
        it->copied = copied;
        directed(vm, it, sink);
    } else {
        it = iterate(vm, copied ? builtin_list(vm, &source, 1) : source, sink);
    }
    if (sink != STRICT && it->object.type == T_ITERATOR && it->unordered)
        vm->progress.barrier = vm->progress.top - is_looking_on(vm);
    return it;
}

/* The members after the one that decides `any` or `all` come first in another order. They cannot change the
 * answer, but they could raise, so the loop goes through them too. Python would not, so they may have no effect. */
bool looks_on(Vm *vm, const Iterator *it) {
    if (it->object.type != T_ITERATOR || it->object.flags & HELD || !it->unordered || !vm->progress.barrier)
        return false;
    vm->progress.barrier -= !is_looking_on(vm);
    return true;
}

/* The members that were left out matter after all if what the filter saw has changed. */
static void check_narrowing(Vm *vm, const Iterator *it) {
    bool valid = !(it->before_writing && vm->progress.writes);
    for (u32 i = 0; valid && i < it->pins->len; i += 2)
        valid = object_of(it->pins->items[i])->extra == it->pins->items[i + 1];
    if (!valid) {
        need_to_ask(vm);
        it->narrowed->notes |= NEVER_NARROW;
        leave(vm, AGAIN);
    }
}

/* Going on */

static Value resume(Vm *vm, Object *generator) {
    Frame *frame = generator->frame;
    if (generator->mode)
        raises(vm);
    if (!frame)
        return 0;
    changing(vm, generator);
    generator->mode = true; /* it is running */
    Value value = run_nested(vm, frame);
    generator->mode = false;
    generator->frame = value ? frame : NULL;
    return value;
}

static Value entry_of(Vm *vm, const Iterator *it, Object *o, u32 at) {
    Value key = o->flags & VIEW ? vm->machine->slots.at[at].key : o->items[stride(o) * at];
    if (it->object.mode == KEYS)
        return key;
    Value value = o->flags & VIEW ? view_get(vm, o, at) : o->items[2 * at + 1];
    return it->object.mode == VALUES ? value : (Value)sequence_of(vm, T_TUPLE, (Value[]){key, value}, 2);
}

Value next(Vm *vm, Iterator *it) {
    if (it->object.type == T_GENERATOR)
        return resume(vm, &it->object);
    if (it->at == NONE)
        return 0;
    if (it->object.flags & HELD)
        changing(vm, &it->object);
    if (it->narrowed)
        check_narrowing(vm, it);
    Object *o = object_of(it->object.extra);
    bool is_list = o->type == T_LIST;
    if (o->shape != it->object.shape && !it->copied && (!is_list || o->cls))
        bail(vm, "changes a container while it loops over it");
    if (is_list && !it->unordered)
        use_order(vm, o); /* it may have been shuffled since the loop began */
    if (it->at >= (is_list && !it->order ? o->len : it->object.len)) {
        it->at = NONE;
        return 0;
    }
    u32 at = it->order ? it->order[it->at] : it->at;
    it->at++;
    return is_list || o->type == T_RANGE ? item_at(vm, o, at) : entry_of(vm, it, o, at);
}

Object *members(Vm *vm, Value v) {
    if (type_of(v) == T_TUPLE || type_of(v) == T_LIST)
        return solid(vm, object_of(v));
    Object *list = new_object(vm, T_LIST, 0);
    Iterator *it = iterate(vm, v, (Value)list);
    if (it->object.type == T_ITERATOR)
        grow(vm, list, it->object.len);
    for (Value member; (member = next(vm, it));)
        append(vm, list, member);
    return list;
}

Object *in_order(Vm *vm, Value v) {
    Object *sequence = members(vm, v);
    use_order(vm, sequence);
    return sequence;
}
