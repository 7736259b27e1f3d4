/* Hashing, equality, order and truth. */
#include "vm.h"

/* Whether Python tells this object from all others, whatever it holds. */
INLINE bool goes_by_identity(const Object *o) { return o->handle || o->type <= T_REFUSAL || o->type == T_CODE; }

/* Whether they are one object. The state before a step is a copy, so across a step there is no telling.
 * A host has its side as its `mode`, and in `extra` a number that is the same on both sides. */
static bool is_itself(Vm *vm, const Object *a, const Object *b) {
    if (a->type == b->type && a->cls == b->cls &&
        (a->type == T_HOST ? a->extra == b->extra && a->mode != b->mode
                           : (a->flags ^ b->flags) & BEFORE && !a->handle && !b->handle))
        bail(vm, "compares objects by identity across a step");
    return a == b;
}

/* Hashing. A frozen value needs no machine, so `vm` may then be NULL. */

INLINE u64 digest_at(Vm *vm, Value v, u32 depth);

static u64 digest_entries(Vm *vm, const Object *o, u32 depth) {
    u64 hash = o->len;
    switch (o->type) {
    case T_SET:
    case T_FROZENSET:
        for (u32 i = 0; i < o->len; i++)
            hash += mix(digest_at(vm, o->items[i], depth) + 1);
        return hash;
    case T_DICT:
    case T_INSTANCE:
        for (u32 i = 0; i < o->len; i++)
            hash += mix(digest_at(vm, o->items[2 * i], depth) + 3 * digest_at(vm, o->items[2 * i + 1], depth));
        return hash;
    case T_RANGE:
        return hash;
    case T_CELL:
        return o->extra ? digest_at(vm, o->extra, depth) : 0;
    default:
        for (u32 i = 0; i < o->len; i++)
            hash = (hash ^ digest_at(vm, o->items[i], depth)) * 0x9e3779b97f4a7c15u + 1;
        return hash;
    }
}

static u64 digest_object(Vm *vm, Object *o, u32 depth) {
    if (o->flags & FROZEN && o->hash)
        return o->hash;
    if (goes_by_identity(o) || o->type == T_NATIVE)
        return mix(o->type == T_HOST ? o->extra : (Value)o);
    if (o->type == T_ITERATOR || o->type == T_GENERATOR || o->type == T_DICT_VIEW)
        bail(vm, "keeps an iterator, or hands one to Python");
    check_depth(vm, depth);
    u64 hash = mix(digest_entries(vm, solid(vm, o), depth + 1)) | 1;
    if (o->flags & FROZEN)
        o->hash = hash;
    return hash;
}

INLINE u64 digest_simple(Value v) {
    v *= 0xbf58476d1ce4e5b9u;
    return v ^ v >> 32;
}

INLINE u64 digest_at(Vm *vm, Value v, u32 depth) {
    if (is_int(v))
        return digest_simple(v);
    return object_of(v)->type == T_ATOM ? digest_simple(object_of(v)->extra) : digest_object(vm, object_of(v), depth);
}

u64 digest(Vm *vm, Value v) { return digest_at(vm, v, 0); }

/* Python's == */

static bool equal_at(Vm *vm, Value a, Value b, u32 depth);

/* Containers take an object to be equal to itself without asking it. */
INLINE bool members_equal(Vm *vm, Value a, Value b, u32 depth) {
    if (a == b || is_int(a & b))
        return a == b;
    if (type_of(a) == T_ATOM && type_of(b) == T_ATOM)
        return object_of(a)->extra == object_of(b)->extra;
    return equal_at(vm, a, b, depth + 1);
}

static bool sequences_equal(Vm *vm, Object *a, Object *b, u32 depth) {
    if (a->len != b->len)
        return false;
    use_order(vm, a), use_order(vm, b);
    a = solid(vm, a), b = solid(vm, b);
    for (u32 i = 0; i < a->len; i++)
        if (!members_equal(vm, a->items[i], b->items[i], depth))
            return false;
    return true;
}

static bool counts_nothing(const Object *o) {
    for (u32 i = 0; o->cls && o->cls->mode & COUNTS && i < o->len; i++)
        if (!is_int(o->items[2 * i + 1]) || o->items[2 * i + 1] == from_int(0))
            return true;
    return false;
}

static bool dicts_equal(Vm *vm, Object *a, Object *b, u32 depth) {
    if (counts_nothing(a) || counts_nothing(b))
        bail(vm, "compares a Counter that has a count of zero");
    for (u32 i = 0; a->len == b->len && i < a->len; i++) {
        u32 at = position_of(vm, b, a->items[2 * i]);
        if (at == NONE || !members_equal(vm, a->items[2 * i + 1], b->items[2 * at + 1], depth))
            return false;
    }
    return a->len == b->len;
}

static bool instances_equal(Vm *vm, const Object *a, const Object *b, u32 depth) {
    if (a->cls != b->cls || !(a->cls->mode & EQUAL_BY_FIELDS))
        return is_itself(vm, a, b);
    const Object *fields = a->cls;
    for (u32 i = 0; i < fields->len; i++) {
        Value one = get_field(a, fields->items[i]), other = get_field(b, fields->items[i]);
        if (!one || !other)
            bail(vm, "compares objects that lack a field");
        if (!members_equal(vm, one, other, depth))
            return false;
    }
    return true;
}

/* Whether only Python can compare it. */
INLINE bool has_own_equality(Value v) {
    Type type = type_of(v);
    return type == T_OPAQUE || ((type == T_INSTANCE || type == T_HOST) && object_of(v)->cls->mode & OWN_EQUALITY);
}

static void check_comparable(Vm *vm, Value v) {
    if (type_of(v) > T_INSTANCE && type_of(v) != T_INT)
        bail(vm, "compares something other than plain data");
}

static Value keys_as_set(Vm *vm, Value v) {
    if (type_of(v) != T_DICT_VIEW)
        return v;
    if (object_of(v)->mode != KEYS)
        bail(vm, "compares a dict's values() or items()");
    Object *set = new_object(vm, T_SET, 4);
    set_merge(vm, set, v, true);
    return (Value)set;
}

static bool equal_at(Vm *vm, Value x, Value y, u32 depth) {
    Type type = type_of(x), other = type_of(y);
    if (has_own_equality(x) || has_own_equality(y))
        return special(vm, O_equals, (Value[]){x, y}, 2) == V_TRUE;
    if (type == T_ATOM)
        x = object_of(x)->extra;
    if (other == T_ATOM)
        y = object_of(y)->extra;
    if (type == T_ATOM && other == T_ATOM)
        return x == y;
    if (type == T_DICT_VIEW || other == T_DICT_VIEW)
        return equal_at(vm, keys_as_set(vm, x), keys_as_set(vm, y), depth);
    check_comparable(vm, x), check_comparable(vm, y);
    if (is_int(x | y))
        return x == y;
    check_depth(vm, depth);
    Object *a = object_of(x), *b = object_of(y);
    if (is_set(x) && is_set(y)) {
        a = solid(vm, a), b = solid(vm, b);
        return a->len == b->len && is_subset(vm, a, b);
    }
    switch (type == other ? type : T_ATOM) {
    case T_LIST:
        return a->cls == b->cls && sequences_equal(vm, a, b, depth);
    case T_TUPLE:
        return sequences_equal(vm, a, b, depth);
    case T_DICT:
        return dicts_equal(vm, solid(vm, a), solid(vm, b), depth);
    case T_INSTANCE:
        return instances_equal(vm, a, b, depth);
    case T_RANGE:
        return a->len == b->len &&
               (!a->len || (a->items[0] == b->items[0] && (a->len == 1 || a->items[2] == b->items[2])));
    case T_HOST:
        return is_itself(vm, a, b);
    default:
        return x == y;
    }
}

bool equal_objects(Vm *vm, Value a, Value b) {
    if (type_of(a) == T_TUPLE && type_of(b) == T_TUPLE)
        return sequences_equal(vm, object_of(a), object_of(b), 0);
    return equal_at(vm, a, b, 0);
}

/* The equality of terms */

static bool identical_at(Vm *vm, Value x, Value y, bool ordered, u32 depth);

static bool identical_entries(Vm *vm, Object *a, Object *b, bool ordered, u32 depth) {
    bool by_key = is_set((Value)a) || (a->type == T_DICT && !ordered);
    u32 width = stride(a), count = a->type == T_RANGE ? 3 : a->len;
    if (a->type == T_LIST || a->type == T_TUPLE || (a->type == T_DICT && ordered))
        use_order(vm, a), use_order(vm, b);
    for (u32 i = 0; i < count; i++) {
        Value key = a->items[width * i];
        if (a->type == T_INSTANCE) {
            if (key != b->items[2 * i] && !(a->cls->mode & IMMUTABLE))
                return false; /* so that Python is told of each order in which attributes are set */
            Value other = get_field(b, key);
            if (!other || !identical_at(vm, a->items[2 * i + 1], other, ordered, depth))
                return false;
            continue;
        }
        u32 at = by_key && key != b->items[width * i] ? position_of(vm, b, key) : i;
        vm->misordered |= at != i && a->type == T_DICT;
        for (u32 k = 0; k < width; k++)
            if (at == NONE || !identical_at(vm, a->items[width * i + k], b->items[width * at + k], ordered, depth))
                return false;
    }
    return true;
}

static bool identical_objects(Vm *vm, Object *a, Object *b, bool ordered, u32 depth) {
    if (a->type != b->type || a->cls != b->cls || goes_by_identity(a) || goes_by_identity(b) || a->type == T_NATIVE)
        return false;
    check_depth(vm, depth);
    if (a->type == T_FUNCTION ? a->code != b->code : !identical_at(vm, a->extra, b->extra, ordered, depth + 1))
        return false;
    a = solid(vm, a), b = solid(vm, b);
    return a->len == b->len && identical_entries(vm, a, b, ordered, depth + 1);
}

static inline bool identical_at(Vm *vm, Value x, Value y, bool ordered, u32 depth) {
    return x == y || (x && y && !is_int(x | y) && identical_objects(vm, object_of(x), object_of(y), ordered, depth));
}

bool identical(Vm *vm, Value a, Value b, bool ordered) { return identical_at(vm, a, b, ordered, 0); }

static bool has_identity(Value v) {
    const Object *o = object_of(v);
    if (is_int(v) || o->type == T_ATOM)
        return !is_int(v) && o->flags & SINGLETON;
    if (o->type == T_INSTANCE)
        return !(o->cls->mode & IMMUTABLE);
    return o->type == T_CLASS || o->type == T_HOST || o->type == T_OPAQUE || o->type == T_LIST || o->type == T_SET ||
           o->type == T_DICT;
}

/* Python may have one object for each such value, or several. A box has one field. */
static bool may_be_shared(Value v) {
    const Object *o = object_of(v);
    return type_of(v) == T_OPAQUE ? o->mode : type_of(v) == T_INSTANCE && o->len == 1 && o->cls->mode & UNIQUE;
}

/* Python's `is`. Between equal immutable values it depends on how they were made. */
bool is_same_object(Vm *vm, Value a, Value b) {
    if (may_be_shared(a) && may_be_shared(b))
        bail(vm, "compares two values of a library with `is`");
    if (!has_identity(a) && !has_identity(b) && equal(vm, a, b))
        bail(vm, "compares equal immutable values with `is`");
    return is_int(a | b) ? a == b : is_itself(vm, object_of(a), object_of(b));
}

/* Order */

static bool compare_integers(Operator op, int64_t a, int64_t b) {
    return op == O_lt ? a < b : op == O_le ? a <= b : op == O_gt ? a > b : a >= b;
}

static bool are_like_sequences(Value x, Value y) {
    Type type = type_of(x);
    return type == type_of(y) && (type == T_TUPLE || (type == T_LIST && object_of(x)->cls == object_of(y)->cls));
}

static bool is_ordered_here(Value x, Value y) {
    return is_int(as_number(x) & as_number(y)) || (is_set(x) && is_set(y)) || are_like_sequences(x, y);
}

static bool compare_at(Vm *vm, Operator op, Value x, Value y, u32 depth) {
    if (is_int(as_number(x) & as_number(y)))
        return compare_integers(op, int_of(as_number(x)), int_of(as_number(y)));
    check_depth(vm, depth);
    Object *a = object_of(x), *b = object_of(y);
    if (is_set(x) && is_set(y)) {
        Object *part = op == O_lt || op == O_le ? a : b, *whole = part == a ? b : a;
        return is_subset(vm, part, whole) && (op == O_le || op == O_ge || length(vm, x) != length(vm, y));
    }
    if (are_like_sequences(x, y)) {
        use_order(vm, a), use_order(vm, b);
        a = solid(vm, a), b = solid(vm, b);
        for (u32 i = 0; i < a->len && i < b->len; i++)
            if (!members_equal(vm, a->items[i], b->items[i], depth))
                return compare_at(vm, op, a->items[i], b->items[i], depth + 1);
        return compare_integers(op, a->len, b->len);
    }
    Value result = special(vm, op, (Value[]){x, y}, 2);
    if (depth && result != V_TRUE && result != V_FALSE)
        bail(vm, "makes a comparison that gives no bool");
    return truth(vm, result);
}

bool compare(Vm *vm, Operator op, Value a, Value b) { return compare_at(vm, op, a, b, 0); }

Value comparison(Vm *vm, Operator op, Value a, Value b) {
    if (op >= O_eq ? has_own_equality(a) || has_own_equality(b) : !is_ordered_here(a, b))
        return special(vm, op, (Value[]){a, b}, 2);
    return from_bool(op >= O_eq ? equal(vm, a, b) == (op == O_eq) : compare(vm, op, a, b));
}

bool truth_of_object(Vm *vm, Value v) {
    if (is_int(v))
        return v != from_int(0);
    Object *o = object_of(v);
    switch (o->type) {
    case T_ATOM:
    case T_CLASS:
    case T_HOST:
        return !(o->flags & FALSY);
    case T_SET:
    case T_DICT:
        return o->flags & VIEW ? !view_is_empty(vm, o) : o->len;
    case T_TUPLE:
    case T_FROZENSET:
    case T_RANGE:
    case T_SYMMETRIC:
    case T_LIST:
        return o->len;
    case T_DICT_VIEW:
        return truth(vm, o->extra);
    case T_INSTANCE:
        return !(o->cls->mode & OWN_TRUTH) || special(vm, O_bool, &v, 1) == V_TRUE;
    case T_OPAQUE:
        return special(vm, O_bool, &v, 1) == V_TRUE;
    default:
        return true;
    }
}
