/* Sets, dicts and the fields of instances. Entries lie in the order in which they were added. */
#include "vm.h"

size_t index_size(u32 cap) { return (size_t)4 << (31 - __builtin_clz(cap)); }

static void index_entry(Vm *vm, Object *o, u32 position) {
    size_t mask = index_size(o->cap) - 1, i = digest(vm, o->items[stride(o) * position]) & mask;
    while (o->index[i])
        i = (i + 1) & mask;
    o->index[i] = position + 1;
}

void fill_index(Vm *vm, Object *o) {
    memset(o->index, 0, index_size(o->cap) * sizeof *o->index);
    for (u32 i = 0; i < o->len; i++)
        index_entry(vm, o, i);
}

INLINE bool is_key(Vm *vm, Value stored, Value key, u64 hash) {
    if (stored == key)
        return true;
    if (is_int(stored & key) || (!is_int(stored) && object_of(stored)->hash && object_of(stored)->hash != hash))
        return false;
    return equal(vm, stored, key);
}

static void check_key(Vm *vm, Value key) {
    if (UNLIKELY(!is_frozen(key)))
        bail(vm, "uses a key that can be changed");
}

u32 position_of(Vm *vm, Object *o, Value key) {
    check_key(vm, key);
    u32 width = stride(o);
    u64 hash = digest(vm, key);
    if (o->len <= SMALL_TABLE) {
        for (u32 i = 0; i < o->len; i++)
            if (is_key(vm, o->items[width * i], key, hash))
                return i;
        return NONE;
    }
    if (!o->index) {
        o->index = allocate(vm, index_size(o->cap) * sizeof *o->index);
        fill_index(vm, o);
    }
    for (size_t mask = index_size(o->cap) - 1, i = hash & mask; o->index[i]; i = (i + 1) & mask)
        if (is_key(vm, o->items[width * (o->index[i] - 1)], key, hash))
            return o->index[i] - 1;
    return NONE;
}

Value table_get(Vm *vm, Object *o, Value key) {
    if (o->flags & VIEW) {
        check_key(vm, key);
        return view_get(vm, o, slot_for(vm, o->held->attribute, key, false));
    }
    u32 at = position_of(vm, o, key);
    return at == NONE ? V_ABSENT : o->type == T_DICT ? o->items[2 * at + 1] : o->items[at];
}

/* Which of two equal keys stays depends on the order in which they came, or on how Python picks. */
static void check_exact(Vm *vm, Value stored, Value key) {
    if (stored != key && !identical(vm, stored, key, false))
        bail(vm, "mixes keys that are equal but different, such as 1 and True");
}

void table_put(Vm *vm, Object *o, Value key, Value value) {
    if (o->flags & VIEW) {
        check_key(vm, key);
        view_put(vm, o, slot_for(vm, o->held->attribute, key, true), o->type == T_DICT ? value : V_NONE);
        return;
    }
    u32 width = stride(o), at = position_of(vm, o, key);
    if (at == NONE) {
        if (o->len == o->cap)
            grow(vm, o, o->len + 1);
        o->items[width * (at = o->len++)] = key;
        o->shape++;
        if (o->index)
            index_entry(vm, o, at);
    }
    check_exact(vm, o->items[width * at], key);
    if (o->type == T_DICT)
        o->items[2 * at + 1] = value;
}

void table_remove(Vm *vm, Object *o, Value key) {
    if (o->flags & VIEW) {
        check_key(vm, key);
        view_put(vm, o, slot_for(vm, o->held->attribute, key, false), V_ABSENT);
        return;
    }
    u32 width = stride(o), at = position_of(vm, o, key);
    if (at != NONE) {
        memmove(o->items + width * at, o->items + width * (at + 1), width * (--o->len - at) * sizeof(Value));
        o->shape++;
        o->index = NULL;
    }
}

/* The copy of a view is another view, so copying reads nothing. */
Object *table_copy(Vm *vm, Object *o) {
    size_t values = o->len * (o->flags & VIEW ? 2 : stride(o));
    Object *copy = new_object(vm, o->type, o->flags & VIEW ? 0 : o->len + 1);
    if (o->flags & VIEW) {
        copy->items = allocate(vm, values * sizeof(Value));
        copy->cap = o->len;
        copy->held = o->held;
    }
    memcpy(copy->items, o->items, values * sizeof(Value));
    copy->len = o->len;
    copy->mode = o->mode;
    copy->cls = o->cls;
    copy->extra = o->extra;
    copy->flags = o->flags & (VIEW | UNORDERED | SHUFFLED | FROZEN);
    return copy;
}

static void merge_member(Vm *vm, Object *o, Value member, bool adding) {
    if (adding)
        table_put(vm, o, member, 0);
    else
        table_remove(vm, o, member);
}

/* An iterator may look at the set, and so has to see it change. */
void set_merge(Vm *vm, Object *o, Value others, bool adding) {
    if (is_iterator(others)) {
        for (Value member; (member = next(vm, (Iterator *)object_of(others)));) {
            changing(vm, o);
            merge_member(vm, o, member, adding);
        }
        return;
    }
    const Object *given = is_set(others) ? solid(vm, object_of(others)) : members(vm, others);
    if (given == o)
        given = table_copy(vm, o);
    for (u32 i = 0; i < given->len; i++)
        merge_member(vm, o, given->items[i], adding);
}

static Object *intersection(Vm *vm, Object *a, Object *b) {
    Object *whole = a->flags & VIEW ? a : b, *part = solid(vm, whole == a ? b : a);
    Object *result = new_object(vm, a->type, part->len);
    result->flags = a->flags & FROZEN;
    for (u32 i = 0; i < part->len; i++) {
        Value member = part->items[i], found = table_get(vm, whole, member);
        if (found == V_ABSENT)
            continue;
        if (whole->flags & VIEW)
            slot_for(vm, whole->held->attribute, member, true);
        else
            check_exact(vm, found, member);
        result->items[result->len++] = member;
    }
    return result;
}

Value set_operation(Vm *vm, Operator op, Object *a, Object *b) {
    if (op == O_and)
        return (Value)intersection(vm, a, b);
    if (op == O_sub && !(a->flags & VIEW)) {
        Object *rest = new_object(vm, a->type, a->len);
        rest->flags = a->flags & FROZEN;
        for (u32 i = 0; i < a->len; i++)
            if (table_get(vm, b, a->items[i]) == V_ABSENT)
                rest->items[rest->len++] = a->items[i];
        return (Value)rest;
    }
    Object *result = table_copy(vm, a);
    set_merge(vm, result, (Value)b, op != O_sub);
    if (op == O_xor)
        set_merge(vm, result, (Value)intersection(vm, a, b), false);
    return (Value)result;
}

bool is_subset(Vm *vm, Object *part, Object *whole) {
    part = solid(vm, part);
    for (u32 i = 0; i < part->len; i++)
        if (table_get(vm, whole, part->items[i]) == V_ABSENT)
            return false;
    return true;
}

void put_field(Vm *vm, Object *o, Value name, Value value) {
    u32 at = 0;
    while (at < o->len && o->items[2 * at] != name)
        at++;
    if (at == o->cap)
        grow(vm, o, at + 1);
    o->len += at == o->len;
    o->items[2 * at] = name;
    o->items[2 * at + 1] = value;
}
