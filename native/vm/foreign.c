/* Calls that Python makes for the machine, once for each value of their arguments.
 *
 * The mutable objects in the arguments are *lent*: each is described, in an order in which its parts come
 * first, and a T_LENT stands for it wherever it occurs. Python builds them, makes the call, and answers with
 * the result and with the new contents of those that changed, in which a T_LENT stands for the same object.
 * translating/oracle/lending.py is the other side. */
#include "vm.h"

enum { MOST_LENT = 256 };

typedef struct {
    Object *objects, *descriptions;
    u32 sides; /* a bit for each side of a step that has lent an object which equals only itself */
} Loan;

static bool holds_foreign(Vm *vm, Value v, u32 depth, u32 most) {
    Object *o = object_of(v);
    if (is_int(v) || o->type == T_HOST)
        return false;
    if (o->type == T_OPAQUE || (o->cls && o->cls->mode & UNIQUE))
        return true;
    if (depth == most || o->type < T_TUPLE || o->type > T_INSTANCE || o->type == T_RANGE)
        return false;
    check_depth(vm, depth);
    o = solid(vm, o);
    for (size_t i = 0, count = (size_t)o->len * stride(o); i < count; i++)
        if (holds_foreign(vm, o->items[i], depth + 1, most))
            return true;
    return false;
}

bool is_foreign(Vm *vm, Value v, bool at_any_depth) { return holds_foreign(vm, v, 0, at_any_depth ? NONE : 0); }

static Value lend(Vm *vm, Loan *loan, Value v, u32 depth);

/* Python may use any order that it is given. That of a set it varies itself. */
static Value lend_parts(Vm *vm, Loan *loan, Object *o, u32 depth) {
    if (o->type == T_SET) {
        Object *frozen = table_copy(vm, solid(vm, o));
        frozen->type = T_FROZENSET;
        frozen->flags = FROZEN;
        return (Value)frozen;
    }
    Object *parts = new_object(vm, T_LIST, 2 * o->len);
    if (o->type == T_DICT) {
        Iterator *keys = iterate(vm, (Value)o, STRICT);
        for (Value key; (key = next(vm, keys));)
            append(vm, parts, key), append(vm, parts, lend(vm, loan, table_get(vm, o, key), depth + 1));
    } else {
        use_order(vm, o);
        o = solid(vm, o);
        for (size_t i = 0, count = (size_t)o->len * stride(o); i < count; i++)
            append(vm, parts, lend(vm, loan, o->items[i], depth + 1));
    }
    return (Value)sequence_of(vm, T_TUPLE, parts->items, parts->len);
}

static Value lend(Vm *vm, Loan *loan, Value v, u32 depth) {
    Object *o = object_of(v);
    if (is_frozen(v) || o->handle)
        return v;
    if (o->type < T_TUPLE || o->type > T_SLICE)
        bail(vm, "hands a function, an iterator or a dict's view to Python");
    check_depth(vm, depth);
    if (o->type == T_INSTANCE && !(o->cls->mode & (EQUAL_BY_FIELDS | OWN_EQUALITY)) &&
        (loan->sides |= o->flags & BEFORE ? 2 : 1) == 3)
        bail(vm, "hands Python objects that it may compare by identity across a step");
    u32 at = 0;
    while (at < loan->objects->len && loan->objects->items[at] != v)
        at++;
    if (at == loan->objects->len) {
        Value parts = lend_parts(vm, loan, o, depth), extra = o->extra ? lend(vm, loan, o->extra, depth + 1) : V_NONE;
        Value description[] = {from_int(o->type), o->cls ? (Value)o->cls : V_NONE, parts, extra};
        if ((at = loan->objects->len) == MOST_LENT)
            bail(vm, "hands very many objects to Python");
        append(vm, loan->objects, v);
        append(vm, loan->descriptions, (Value)sequence_of(vm, T_TUPLE, description, 4));
    }
    Object *lent = sequence_of(vm, T_LENT, &(Value){from_int(at)}, 1);
    lent->flags = FROZEN;
    return (Value)lent;
}

static void replace_contents(Vm *vm, Object *o, const Object *contents) {
    changing(vm, o);
    if (o->type == T_LIST) {
        splice(vm, o, 0, o->len, contents->items, contents->len);
        o->shape++;
        return;
    }
    if (o->flags & VIEW)
        bail(vm, "has a library change a dict or a set that is an attribute");
    o->items = contents->items;
    o->len = o->cap = contents->len;
    o->index = NULL;
    o->flags &= ~(UNORDERED | SHUFFLED); /* it now has the order in which it was lent */
    o->shape++;
}

Value call_foreign(Vm *vm, Value function, const Value *given, u32 count) {
    Object *arguments = sequence_of(vm, T_TUPLE, given, count);
    Loan loan = {NULL, NULL, 0};
    Value reply;
    if (arguments->flags & FROZEN) {
        reply = ask(vm, Q_foreign, function, (Value)arguments);
    } else {
        loan = (Loan){new_object(vm, T_LIST, 8), new_object(vm, T_LIST, 8), 0};
        lend(vm, &loan, (Value)arguments, 0);
        reply = ask(vm, Q_lend, function, (Value)sequence_of(vm, T_TUPLE, loan.descriptions->items, loan.objects->len));
    }
    /* A reply is how the call ended, its result, and then the number and the contents of each changed object. */
    const Object *parts = object_of(reply);
    for (u32 i = 2; i < parts->len; i += 2)
        replace_contents(vm, object_of(loan.objects->items[int_of(parts->items[i])]),
                         object_of(instantiate(vm, parts->items[i + 1], 0, loan.objects)));
    Value result = instantiate(vm, parts->items[1], 0, loan.objects);
    switch ((Ending)int_of(parts->items[0])) {
    case E_RAISED:
        throw(vm, result);
    case E_ITERATES:
        result = (Value)iterate(vm, result, STRICT);
        object_of(result)->flags |= HELD;
        return result;
    default:
        return result;
    }
}
