/* Lists, tuples and ranges. In a list that is a view, an item is 0 until it is loaded. */
#include "vm.h"

void grow(Vm *vm, Object *o, size_t cap) {
    size_t width = o->flags & VIEW && o->type != T_LIST ? 2 : stride(o);
    cap = MAX(MAX(cap, 2 * (size_t)o->cap), 4);
    Value *items = allocate(vm, cap * width * sizeof *items);
    memcpy(items, o->items, o->len * width * sizeof *items);
    o->items = items;
    o->cap = (u32)cap;
    o->index = NULL;
}

static Value finished(Object *o) {
    bool frozen = o->type == T_TUPLE;
    for (u32 i = 0; frozen && i < o->len; i++)
        frozen = is_frozen(o->items[i]);
    o->flags |= frozen ? FROZEN : 0;
    return (Value)o;
}

Object *sequence_of(Vm *vm, Type type, const Value *items, size_t count) {
    Object *o = new_object(vm, type, count);
    for (size_t i = 0; i < count; i++)
        o->items[i] = items[i];
    o->len = (u32)count;
    return object_of(finished(o));
}

Value item_at(Vm *vm, Object *o, u32 position) {
    if (o->type == T_RANGE)
        return range_item(o, position);
    return o->items[position] ? o->items[position] : list_view_load(vm, o, position);
}

static int64_t index_of(Vm *vm, Value index) {
    if (!is_int(as_number(index)))
        bail(vm, "uses an index that is no int");
    return int_of(as_number(index));
}

u32 position_in(Vm *vm, Object *o, Value index) {
    int64_t at = index_of(vm, index);
    at += at < 0 ? o->len : 0;
    if (at < 0 || at >= o->len)
        raises(vm);
    use_order(vm, o);
    return (u32)at;
}

typedef struct {
    int64_t start, step, count;
} Span;

static int64_t count_steps(int64_t start, int64_t stop, int64_t step) {
    if (step > 0)
        return start < stop ? (stop - start - 1) / step + 1 : 0;
    return stop < start ? (start - stop - 1) / -step + 1 : 0;
}

static int64_t slice_end(Vm *vm, Value given, int64_t otherwise, int64_t len, int64_t step) {
    if (given == V_NONE)
        return otherwise;
    int64_t at = index_of(vm, given);
    at += at < 0 ? len : 0;
    return step > 0 ? MIN(MAX(at, 0), len) : MIN(MAX(at, -1), len - 1);
}

static Span span_of(Vm *vm, const Object *o, const Object *slice) {
    int64_t len = o->len, step = slice->items[2] == V_NONE ? 1 : index_of(vm, slice->items[2]);
    if (!step)
        raises(vm);
    int64_t start = slice_end(vm, slice->items[0], step > 0 ? 0 : len - 1, len, step);
    int64_t stop = slice_end(vm, slice->items[1], step > 0 ? len : -1, len, step);
    use_order(vm, o);
    return (Span){start, step, count_steps(start, stop, step)};
}

Value get_slice(Vm *vm, Object *o, const Object *slice) {
    Span span = span_of(vm, o, slice);
    Object *part = new_object(vm, o->type, (size_t)span.count);
    for (; part->len < span.count; part->len++)
        part->items[part->len] = item_at(vm, o, (u32)(span.start + part->len * span.step));
    return finished(part);
}

/* Replace the items from `start` up to `stop`. Those that move have to be loaded first. */
void splice(Vm *vm, Object *o, u32 start, u32 stop, const Value *items, u32 count) {
    u32 tail = o->len - stop;
    for (u32 i = stop; o->flags & VIEW && start + count != stop && i < o->len; i++)
        item_at(vm, o, i);
    if (start + count + tail > o->cap)
        grow(vm, o, start + count + tail);
    memmove(o->items + start + count, o->items + stop, tail * sizeof *items);
    for (u32 i = 0; i < count; i++)
        o->items[start + i] = items[i];
    o->len = start + count + tail;
    o->shape++;
}

/* A replacement of 0 deletes. */
void set_slice(Vm *vm, Object *o, const Object *slice, Value replacement) {
    const Object *given = replacement ? in_order(vm, replacement) : NULL;
    if (given == o)
        given = sequence_of(vm, T_LIST, o->items, o->len);
    Span span = span_of(vm, o, slice);
    if (span.step != 1)
        bail(vm, "changes a slice that has a step");
    splice(vm, o, (u32)span.start, (u32)(span.start + span.count), given ? given->items : NULL, given ? given->len : 0);
}

/* An iterator may look at the list, and so has to see it grow. */
void extend(Vm *vm, Object *o, Value others) {
    if (is_iterator(others)) {
        for (Value member; (member = next(vm, (Iterator *)object_of(others)));) {
            changing(vm, o);
            splice(vm, o, o->len, o->len, &member, 1);
        }
        return;
    }
    const Object *given = members(vm, others);
    o->flags |= given->len > 1 ? given->flags & SHUFFLED : 0;
    splice(vm, o, o->len, o->len, given->items, given->len);
}

Value concatenate(Vm *vm, Object *a, Object *b) {
    a = solid(vm, a), b = solid(vm, b);
    Object *o = new_object(vm, a->type, (size_t)a->len + b->len);
    memcpy(o->items, a->items, a->len * sizeof(Value));
    memcpy(o->items + a->len, b->items, b->len * sizeof(Value));
    o->len = o->cap;
    o->flags = (a->flags & b->flags & FROZEN) | ((a->flags | b->flags) & SHUFFLED);
    return (Value)o;
}

Value repeat(Vm *vm, Object *a, int64_t times) {
    times = MAX(times, 0);
    if (times > 1 << 24)
        outgrow(vm);
    a = solid(vm, a);
    Object *o = new_object(vm, a->type, a->len * (size_t)times);
    for (; o->len < o->cap; o->len++)
        o->items[o->len] = a->items[o->len % a->len];
    o->flags = a->flags & SHUFFLED;
    return o->flags ? (Value)o : finished(o);
}

/* Its items are its start, stop and step, and `len` is its length. */
Value new_range(Vm *vm, int64_t start, int64_t stop, int64_t step) {
    if (!step)
        raises(vm);
    int64_t count = count_steps(start, stop, step);
    if (count >= NONE)
        bail(vm, "makes a very long range");
    Object *o = new_object(vm, T_RANGE, 3);
    o->items[0] = from_int(start), o->items[1] = from_int(stop), o->items[2] = from_int(step);
    o->len = (u32)count;
    o->flags = FROZEN;
    return (Value)o;
}

bool in_range(const Object *range, int64_t n) {
    int64_t offset = n - int_of(range->items[0]), step = int_of(range->items[2]);
    if (step == 1)
        return offset >= 0 && offset < range->len;
    return offset % step == 0 && offset / step >= 0 && offset / step < range->len;
}
