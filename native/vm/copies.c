/* Deep copies: out of permanent memory, within a run, and into permanent memory. */
#include "vm.h"

static size_t value_count_of(const Object *o) { return o->type == T_RANGE ? 3 : (size_t)o->len * stride(o); }

/* The same entries in a new object, which belongs to nobody yet. */
static Object *shallow_copy(Vm *vm, const Object *o) {
    Object *copy = new_object(vm, o->type, o->len);
    memcpy(copy->items, o->items, value_count_of(o) * sizeof(Value));
    copy->len = o->len;
    copy->mode = o->mode;
    copy->cls = o->cls;
    copy->extra = o->extra;
    copy->flags = o->flags & (UNORDERED | SHUFFLED);
    return copy;
}

Value instantiate(Vm *vm, Value v, unsigned flags, const Object *lent) {
    if (is_frozen(v) || object_of(v)->handle)
        return v;
    if (object_of(v)->type == T_LENT)
        return lent->items[int_of(object_of(v)->items[0])];
    Object *copy = shallow_copy(vm, object_of(v));
    copy->flags |= flags;
    for (size_t i = 0, count = value_count_of(copy); i < count; i++)
        if (!is_frozen(copy->items[i]))
            copy->items[i] = instantiate(vm, copy->items[i], flags, lent);
    return (Value)copy;
}

void check_copyable(Vm *vm, Value v) {
    if ((type_of(v) == T_ATOM || type_of(v) == T_INSTANCE) && class_of(vm, v)->mode & UNIQUE)
        bail(vm, "copies something other than plain data");
}

/* `copy.deepcopy` keeps two references to one object as one. Those are left to Python. */
static Value copy_unshared(Vm *vm, Value v, Object *seen, u32 depth) {
    if (type_of(v) == T_HOST)
        bail(vm, "copies the protocol or an agent");
    check_copyable(vm, v);
    if (is_int(v) || type_of(v) == T_ATOM || type_of(v) == T_CLASS || type_of(v) == T_RANGE ||
        type_of(v) == T_SYMMETRIC)
        return v;
    if (type_of(v) < T_TUPLE || type_of(v) > T_INSTANCE || seen->len > 1024)
        bail(vm, "copies something other than a little plain data");
    check_depth(vm, depth);
    for (u32 i = 0; i < seen->len; i++)
        if (seen->items[i] == v)
            bail(vm, "copies a value that holds one object twice");
    if (!is_frozen(v))
        append(vm, seen, v);
    Object *copy = shallow_copy(vm, solid(vm, object_of(v)));
    copy->flags |= object_of(v)->flags & FROZEN;
    for (size_t i = 0, count = value_count_of(copy); i < count; i++)
        copy->items[i] = copy_unshared(vm, copy->items[i], seen, depth + 1);
    return (Value)copy;
}

Value deep_copy(Vm *vm, Value v) { return copy_unshared(vm, v, new_object(vm, T_LIST, 8), 0); }

/* The value has been hashed, so it holds no iterator. */
static Value permanent_at(Vm *vm, Value v, bool ordered, u32 depth) {
    if (!v || is_int(v) || object_of(v)->flags & PERMANENT)
        return v;
    check_depth(vm, depth);
    const Object *o = solid(vm, object_of(v));
    size_t count = value_count_of(o);
    Object *copy = permanent_bytes(vm->machine, sizeof *copy + count * sizeof(Value));
    must(vm, copy);
    if (o->type == T_LIST || o->type == T_TUPLE)
        use_order(vm, o);
    *copy = (Object){o->type, .flags = o->flags & FROZEN, .len = o->len, .items = (Value *)(copy + 1), .cls = o->cls};
    copy->extra = o->type == T_FUNCTION ? o->extra : permanent_at(vm, o->extra, ordered, depth + 1);
    for (size_t i = 0; i < count; i++)
        copy->items[i] = permanent_at(vm, o->items[i], ordered, depth + 1);
    copy->flags |= o->type == T_DICT && !ordered ? UNORDERED : 0;
    must(vm, finish_permanent(vm->machine, copy));
    return (Value)copy;
}

Value permanent(Vm *vm, Value v, bool ordered) { return permanent_at(vm, v, ordered, 0); }
