/* The built-ins that are worth writing in C, or that cannot be written in Python. The others are in
 * translating/prelude/primitives.py, which also says what those with unfamiliar names do. */
#include "vm.h"

#define UNUSED __attribute__((unused))
#define BUILTIN(name) static Value builtin_##name(UNUSED Vm *vm, UNUSED Value *given, UNUSED u32 count)

static Object *expect(Vm *vm, Value v, Type type) {
    if (type_of(v) != type)
        raises(vm);
    return object_of(v);
}

static Object *to_change(Vm *vm, Value v, Type type) {
    changing(vm, expect(vm, v, type));
    return object_of(v);
}

static int64_t integer(Vm *vm, Value v) {
    if (!is_int(as_number(v)))
        bail(vm, "gives a built-in something other than an int");
    return int_of(as_number(v));
}

/* Steps */

/* The options are left for the interpreter, in place of a result. */
BUILTIN(choose) {
    require(vm, true);
    vm->returned = type_of(given[0]) == T_RANGE ? given[0] : (Value)members(vm, given[0]);
    return 0;
}

BUILTIN(require) { return require(vm, truth(vm, given[0])), V_NONE; }
BUILTIN(offer) { return ask(vm, Q_offer, given[0], given[1]); }

/* Only Python can tell whether something else has the contents of a domain's value. */
static bool is_domain_value(Vm *vm, Value member, Value wanted) {
    if (!is_frozen(member) || !is_frozen(wanted))
        bail(vm, "has something other than plain data in a domain");
    return member == wanted || identical(vm, member, wanted, true);
}

BUILTIN(identical) { return from_bool(is_domain_value(vm, given[0], given[1])); }
BUILTIN(have_same_contents) { return from_bool(identical(vm, given[0], given[1], true)); }

BUILTIN(erase) {
    write_attribute(vm, (u32)int_of(ask(vm, Q_setter, given[0], given[1])), V_ABSENT);
    return V_NONE;
}

BUILTIN(holds_exactly) {
    Value held = given[0], v = given[1];
    if (type_of(held) == T_DICT_VIEW && object_of(held)->mode == KEYS)
        held = object_of(held)->extra;
    Object *o = object_of(held);
    if (type_of(held) == T_RANGE)
        return from_bool(is_int(v) && in_range(o, int_of(v)));
    if (!is_int(held) && o->flags & VIEW && o->type != T_LIST) {
        u32 slot = slot_for(vm, o->held->attribute, v, false);
        return from_bool(is_domain_value(vm, vm->machine->slots.at[slot].key, v) && view_get(vm, o, slot) != V_ABSENT);
    }
    if (type_of(held) != T_SYMMETRIC)
        o = members(vm, held);
    for (u32 i = 0; i < o->len; i++)
        if (is_domain_value(vm, o->items[i], v))
            return V_TRUE;
    return V_FALSE;
}

/* The network */

/* It counts as a write, so that nothing is taken from a helper or a filter that ran with no such limit. */
BUILTIN(confine_to) {
    note_change(vm, &(Object){.flags = OF_STATE});
    vm->progress.handling = given[0];
    return V_NONE;
}

BUILTIN(listed) {
    if (type_of(given[0]) == T_ATOM)
        raises(vm);
    return is_set(given[0]) ? ask(vm, Q_sorted, V_NONE, given[0]) : given[0];
}

BUILTIN(unordered_tuple) {
    const Object *list = expect(vm, given[0], T_LIST);
    Object *tuple = sequence_of(vm, T_TUPLE, list->items, list->len);
    if (list->flags & SHUFFLED && list->len > 1)
        tuple->flags = SHUFFLED; /* and not FROZEN, since what is frozen is hashed and kept with no look at its order */
    return (Value)tuple;
}

BUILTIN(renewed) { return fresh(vm, given[0], 0); }

/* Python's own */

BUILTIN(foreign) {
    if (is_int(given[0]) || !(object_of(given[0])->flags & PERMANENT))
        bail(vm, "has Python call something that the step has made");
    return call_foreign(vm, given[0], given + 1, count - 1);
}

BUILTIN(is_foreign) { return from_bool(is_foreign(vm, given[0], given[1] == V_TRUE)); }
BUILTIN(version) { return type_of(given[0]) == T_INSTANCE ? from_int(object_of(given[0])->shape) : V_NONE; }

/* The second argument is the cause, which no step can read back. */
BUILTIN(throw) {
    if (count > 1 && given[1] != V_NONE && !is_exception(given[1]))
        raises(vm);
    throw(vm, type_of(given[0]) == T_CLASS ? call_function(vm, given[0], given, 0, V_NONE) : given[0]);
}

BUILTIN(is_caught) { return from_bool(is_caught(vm)); }

static Value class_to_show(Vm *vm, Value v) {
    if (type_of(v) == T_CLASS || type_of(v) == T_DICT_VIEW)
        bail(vm, "asks for the class of something other than plain data");
    return (Value)class_of(vm, v);
}

BUILTIN(type) { return class_to_show(vm, given[0]); }

/* Where the class does not decide, the oracle gives Python's function. */
BUILTIN(isinstance) {
    Value answer = ask(vm, Q_subclass, class_to_show(vm, given[0]), given[1]);
    return answer == V_TRUE || answer == V_FALSE ? answer : call_foreign(vm, answer, given, 2);
}

BUILTIN(is_iterator) { return from_bool(is_iterator(given[0])); }

/* Objects */

static Value name_of(Vm *vm, Value name) { return (Value)expect(vm, name, T_ATOM); }

BUILTIN(getattr) {
    Value self, value = look_up(vm, NULL, given[0], name_of(vm, given[1]), &self);
    if (!value && count < 3)
        raises(vm);
    return !value ? given[2] : self ? bound_method(vm, value, self) : value;
}

BUILTIN(setattr) { return set_attribute(vm, NULL, given[0], name_of(vm, given[1]), given[2]), V_NONE; }

BUILTIN(own_field) {
    Value value = get_field(expect(vm, given[0], T_INSTANCE), given[1]);
    return value ? value : V_NONE;
}

BUILTIN(replace_field) {
    if (!get_field(expect(vm, given[0], T_INSTANCE), given[1]))
        raises(vm);
    return put_field(vm, to_change(vm, given[0], T_INSTANCE), given[1], given[2]), V_NONE;
}

/* The instance is new, and these are all its fields, in the class's order. */
BUILTIN(fill) {
    Object *o = to_change(vm, given[0], T_INSTANCE);
    bool frozen = o->cls->mode & IMMUTABLE;
    if (o->len || count != o->cls->len + 1)
        bail(vm, "initialises an object twice, or through another class");
    for (; o->len + 1 < count; o->len++) {
        o->items[2 * o->len] = o->cls->items[o->len];
        frozen &= is_frozen(o->items[2 * o->len + 1] = given[o->len + 1]);
    }
    o->flags |= frozen ? FROZEN : 0;
    return V_NONE;
}

BUILTIN(named_tuple) {
    Object *o = sequence_of(vm, T_TUPLE, given + 1, count - 1);
    o->cls = expect(vm, given[0], T_CLASS);
    return (Value)o;
}

BUILTIN(subclassed) {
    Object *o = object_of(given[1]);
    o->cls = expect(vm, given[0], T_CLASS);
    o->extra = given[2] == V_NONE ? 0 : given[2];
    return given[1];
}

BUILTIN(setting) { return object_of(given[0])->extra ? object_of(given[0])->extra : V_NONE; }
BUILTIN(deepcopy) { return deep_copy(vm, given[0]); }

BUILTIN(copy) {
    check_copyable(vm, given[0]);
    Type type = type_of(given[0]);
    if (type == T_SET || type == T_DICT || (type == T_INSTANCE && !is_frozen(given[0])))
        return (Value)table_copy(vm, object_of(given[0]));
    if (type == T_LIST) {
        Object *copy = object_of(builtin_list(vm, given, 1));
        copy->cls = object_of(given[0])->cls;
        copy->extra = object_of(given[0])->extra;
        return (Value)copy;
    }
    if (type == T_HOST || (type != T_TUPLE && !is_frozen(given[0])))
        bail(vm, "copies something other than plain data");
    return given[0];
}

/* Iterators */

enum { MOST_BUILT = 256 };

static Value held(Iterator *it) {
    it->object.flags |= HELD;
    return (Value)it;
}

BUILTIN(iter) { return held(iterate(vm, given[0], STRICT)); }

BUILTIN(next) {
    if (type_of(given[0]) != T_GENERATOR)
        expect(vm, given[0], T_ITERATOR);
    Value value = next(vm, (Iterator *)object_of(given[0]));
    if (!value && count < 2)
        raises(vm);
    return value ? value : given[1];
}

BUILTIN(combinations) {
    const Object *pool = in_order(vm, given[0]);
    int64_t size = integer(vm, given[1]);
    Object *all = new_object(vm, T_LIST, 8);
    if (size < 0)
        raises(vm);
    for (int64_t rows = 1, i = 0; i < MIN(size, pool->len - size); i++)
        if ((rows = rows * (pool->len - i) / (i + 1)) > MOST_BUILT)
            return V_NONE;
    if (size <= pool->len) {
        u32 *picks = allocate(vm, (size_t)size * sizeof *picks);
        Value *items = allocate(vm, (size_t)size * sizeof *items);
        for (int64_t from = 0, first = 0;; first = picks[--from] + 1) {
            for (; from < size; from++, first++)
                items[from] = pool->items[picks[from] = (u32)first];
            append(vm, all, (Value)sequence_of(vm, T_TUPLE, items, (size_t)size));
            while (from && picks[from - 1] == pool->len - size + from - 1)
                from--;
            if (!from)
                break;
        }
    }
    return held(iterate(vm, (Value)all, STRICT));
}

/* Containers */

BUILTIN(len) { return from_int(length(vm, given[0])); }

BUILTIN(range) {
    int64_t first = integer(vm, given[0]);
    return count == 1 ? new_range(vm, 0, first, 1)
                      : new_range(vm, first, integer(vm, given[1]), count > 2 ? integer(vm, given[2]) : 1);
}

Value builtin_list(Vm *vm, Value *given, u32 count) {
    if (!count)
        return (Value)new_object(vm, T_LIST, 4);
    Object *source = members(vm, given[0]);
    if ((Value)source != given[0])
        return (Value)source;
    Object *list = sequence_of(vm, T_LIST, source->items, source->len);
    list->flags = source->flags & SHUFFLED;
    return (Value)list;
}

BUILTIN(tuple) {
    const Object *source = count ? in_order(vm, given[0]) : NULL;
    return (Value)sequence_of(vm, T_TUPLE, count ? source->items : NULL, count ? source->len : 0);
}

static Value new_set(Vm *vm, Type type, const Value *given, u32 count) {
    Object *set;
    if (count && is_set(given[0])) {
        set = table_copy(vm, type == T_SET ? object_of(given[0]) : solid(vm, object_of(given[0])));
    } else {
        set = new_object(vm, T_SET, 4);
        if (count)
            set_merge(vm, set, given[0], true);
    }
    set->type = type;
    set->flags = (set->flags & VIEW) | (type == T_FROZENSET ? FROZEN : 0);
    return (Value)set;
}

BUILTIN(set) { return new_set(vm, T_SET, given, count); }
BUILTIN(frozenset) { return new_set(vm, T_FROZENSET, given, count); }

BUILTIN(plain_dict) {
    Object *source = expect(vm, given[0], T_DICT), *copy = table_copy(vm, source->cls ? solid(vm, source) : source);
    copy->cls = NULL;
    copy->extra = 0;
    return (Value)copy;
}

BUILTIN(tally) {
    const Object *source = members(vm, given[0]);
    Object *counts = new_object(vm, T_DICT, 4);
    for (u32 i = 0; i < source->len; i++) {
        Value old = table_get(vm, counts, source->items[i]);
        table_put(vm, counts, source->items[i], from_int(old == V_ABSENT ? 1 : int_of(old) + 1));
    }
    counts->flags = source->flags & SHUFFLED;
    return (Value)counts;
}

BUILTIN(append) {
    Object *list = to_change(vm, given[0], T_LIST);
    append(vm, list, given[1]);
    list->shape++;
    return V_NONE;
}

BUILTIN(extend) { return extend(vm, to_change(vm, given[0], T_LIST), given[1]), V_NONE; }

BUILTIN(insert) {
    Object *list = to_change(vm, given[0], T_LIST);
    int64_t at = integer(vm, given[1]);
    at = MIN(MAX(at < 0 ? at + list->len : at, 0), list->len);
    use_order(vm, list);
    return splice(vm, list, (u32)at, (u32)at, given + 2, 1), V_NONE;
}

BUILTIN(pop) {
    Object *list = to_change(vm, given[0], T_LIST);
    u32 at = position_in(vm, list, count > 1 ? given[1] : from_int(-1));
    Value item = item_at(vm, list, at);
    return splice(vm, list, at, at + 1, NULL, 0), item;
}

BUILTIN(add) { return table_put(vm, to_change(vm, given[0], T_SET), given[1], 0), V_NONE; }
BUILTIN(discard) { return table_remove(vm, to_change(vm, given[0], T_SET), given[1]), V_NONE; }
BUILTIN(add_all) { return set_merge(vm, to_change(vm, given[0], T_SET), given[1], true), V_NONE; }
BUILTIN(discard_all) { return set_merge(vm, to_change(vm, given[0], T_SET), given[1], false), V_NONE; }

BUILTIN(get) {
    Value value = table_get(vm, expect(vm, given[0], T_DICT), given[1]);
    return value != V_ABSENT ? value : count > 2 ? given[2] : V_NONE;
}

BUILTIN(setdefault) {
    Value value = table_get(vm, expect(vm, given[0], T_DICT), given[1]);
    if (value == V_ABSENT)
        table_put(vm, to_change(vm, given[0], T_DICT), given[1], value = count > 2 ? given[2] : V_NONE);
    return value;
}

BUILTIN(clear) {
    Object *dict = to_change(vm, given[0], T_DICT);
    const Object *keys = members(vm, given[0]);
    for (u32 i = keys->len; i--;)
        table_remove(vm, dict, keys->items[i]);
    return V_NONE;
}

static Value view_of(Vm *vm, Value dict, u8 mode) {
    Object *view = new_object(vm, T_DICT_VIEW, 0);
    view->extra = (Value)expect(vm, dict, T_DICT);
    view->mode = mode;
    return (Value)view;
}

BUILTIN(keys) { return view_of(vm, given[0], KEYS); }
BUILTIN(values) { return view_of(vm, given[0], VALUES); }
BUILTIN(items) { return view_of(vm, given[0], ITEMS); }

/* The order of the second dict goes no further than the first, which is marked as a comprehension's result is. */
BUILTIN(put_all) {
    Object *dict = to_change(vm, given[0], T_DICT);
    const Object *entries = members(vm, view_of(vm, given[1], ITEMS));
    for (u32 i = 0; i < entries->len; i++) {
        u32 len = dict->len;
        table_put(vm, dict, object_of(entries->items[i])->items[0], object_of(entries->items[i])->items[1]);
        if (dict->len > len && !(dict->flags & VIEW))
            dict->flags |= entries->flags & SHUFFLED;
    }
    return given[0];
}

BUILTIN(as_set) {
    Value v = given[0];
    if (!is_set(v) && (type_of(v) != T_DICT_VIEW || object_of(v)->mode == VALUES))
        bail(vm, "combines a dict's view with something other than a set");
    return new_set(vm, T_SET, given, 1);
}

/* Reductions. The order of their members matters only through ties, and the rounding of floats. */

static bool is_exact(Value v) { return is_int(as_number(v)) || (type_of(v) == T_ATOM && object_of(v)->mode == EXACT); }

static void check_summand(Vm *vm, Value v) {
    if (type_of(v) == T_ATOM && !is_exact(v) && object_of(v)->mode != OF_A_LIBRARY)
        bail(vm, "sums floats or strings");
}

BUILTIN(sum) {
    const Object *terms = members(vm, given[0]);
    Value total = count > 1 ? given[1] : from_int(0);
    check_summand(vm, total);
    for (u32 i = 0; i < terms->len; i++) {
        Value term = as_number(terms->items[i]);
        if (is_int(total & term) && fits(int_of(total) + int_of(term))) {
            total += term - 1;
            continue;
        }
        check_summand(vm, term), check_summand(vm, total);
        if (!is_exact(total) || !is_exact(term))
            use_order(vm, terms);
        total = binary(vm, O_add, total, terms->items[i]);
    }
    return total;
}

INLINE bool is_before(Vm *vm, Operator op, Value a, Value b) {
    if (!is_int(a & b))
        return compare(vm, op, a, b);
    return op == O_lt ? int_of(a) < int_of(b) : int_of(b) < int_of(a);
}

/* Two members are tied unless the first one's key comes before the other's, or nothing tells them apart. */
static void check_tie(Vm *vm, Operator op, const Value *values, const Value *keys, u32 first, u32 other) {
    if (values[first] != values[other] && !is_before(vm, op, keys[first], keys[other]) &&
        !(is_frozen(values[first]) && identical(vm, values[first], values[other], true)))
        vm->sensitive = true;
}

/* Whether comparing two values could not raise, since they have numbers or strings in the same places. */
static bool are_alike(Value a, Value b) {
    if (is_int(a | b))
        return is_int(a & b);
    const Object *x = object_of(a), *y = object_of(b);
    if (x->type != y->type || x->cls != y->cls)
        return false;
    if (x->type != T_TUPLE)
        return a == b || (x->type == T_ATOM && !(x->flags & SINGLETON) && x->mode != OF_A_LIBRARY);
    bool alike = x->len == y->len;
    for (u32 i = 0; alike && i < x->len; i++)
        alike = (x->items[i] == y->items[i] && is_frozen(x->items[i])) || are_alike(x->items[i], y->items[i]);
    return alike;
}

/* In another order other pairs would meet, and one of those could raise. */
static void check_pairs(Vm *vm, Operator op, const Value *keys, u32 count) {
    u32 alike = 1;
    while (alike < count && are_alike(keys[0], keys[alike]))
        alike++;
    for (u32 i = alike; i < count; i++)
        for (u32 k = 0; k < i; k++)
            is_before(vm, op, keys[i], keys[k]);
}

static Value extreme(Vm *vm, Operator op, const Value *values, const Value *keys, u32 count, bool shuffled) {
    u32 best = 0;
    if (!count)
        raises(vm);
    for (u32 i = 1; i < count; i++)
        if (is_before(vm, op, keys[i], keys[best]))
            best = i;
    for (u32 i = 0; shuffled && i < count; i++)
        check_tie(vm, op, values, keys, best, i);
    if (shuffled && count > 2)
        check_pairs(vm, op, keys, count);
    return values[best];
}

static Value extreme_of(Vm *vm, Operator op, const Value *given, u32 count) {
    const Object *o = count == 1 ? members(vm, given[0]) : NULL;
    return o ? extreme(vm, op, o->items, o->items, o->len, o->flags & SHUFFLED)
             : extreme(vm, op, given, given, count, false);
}

BUILTIN(min) { return extreme_of(vm, O_lt, given, count); }
BUILTIN(max) { return extreme_of(vm, O_gt, given, count); }

BUILTIN(best) {
    const Object *values = expect(vm, given[0], T_LIST), *keys = expect(vm, given[1], T_LIST);
    return extreme(vm, given[2] == V_TRUE ? O_gt : O_lt, values->items, keys->items, values->len,
                   values->flags & SHUFFLED);
}

/* A stable insertion sort. Python's sort agrees with it only if the keys are totally ordered, so keys that
 * are neither in order nor equal are left to Python. */
static Value sort(Vm *vm, Object *list, Value *keys, bool descending) {
    Value *values = list->items;
    for (u32 i = 1; i < list->len; i++) {
        Value key = keys[i], value = values[i];
        u32 at = i;
        for (; at && is_before(vm, O_lt, descending ? keys[at - 1] : key, descending ? key : keys[at - 1]); at--) {
            keys[at] = keys[at - 1];
            values[at] = values[at - 1];
        }
        if ((vm->fuel -= i - at) < 0)
            out_of_fuel(vm);
        keys[at] = key;
        values[at] = value;
    }
    for (u32 i = 1; i < list->len; i++) {
        if (is_before(vm, O_lt, keys[descending ? i : i - 1], keys[descending ? i - 1 : i]))
            continue;
        if (!equal(vm, keys[i - 1], keys[i]))
            bail(vm, "sorts values that have no total order");
        if (list->flags & SHUFFLED && !(is_frozen(values[i]) && identical(vm, values[i - 1], values[i], true)))
            vm->sensitive = true;
    }
    list->flags &= ~SHUFFLED;
    return (Value)list;
}

BUILTIN(sorted) {
    Object *list = object_of(builtin_list(vm, given, 1));
    return sort(vm, list, list->items, false);
}

BUILTIN(sorted_by) {
    return sort(vm, expect(vm, given[0], T_LIST), expect(vm, given[1], T_LIST)->items, truth(vm, given[2]));
}

#define ANY UINT32_MAX
#define B(name, least, most) {#name, builtin_##name, least, most}
const Builtin builtins[] = {
    [B_CHOOSE] = B(choose, 1, 2),
    [B_APPLY] = {"apply", NULL, 3, 3},
    B(require, 1, 1),
    B(offer, 2, 2),
    B(identical, 2, 2),
    B(erase, 2, 2),
    B(holds_exactly, 2, 2),
    B(confine_to, 1, 1),
    B(listed, 2, 2),
    B(unordered_tuple, 1, 1),
    B(renewed, 1, 1),
    B(foreign, 1, ANY),
    B(own_field, 2, 2),
    B(replace_field, 3, 3),
    B(is_foreign, 2, 2),
    B(have_same_contents, 2, 2),
    B(version, 1, 1),
    B(throw, 1, 2),
    B(is_caught, 0, 0),
    B(type, 1, 1),
    B(isinstance, 2, 2),
    B(getattr, 2, 3),
    B(setattr, 3, 3),
    B(fill, 1, ANY),
    B(named_tuple, 1, ANY),
    B(subclassed, 3, 3),
    B(setting, 1, 1),
    B(deepcopy, 1, 1),
    B(copy, 1, 1),
    B(iter, 1, 1),
    B(next, 1, 2),
    B(combinations, 2, 2),
    B(len, 1, 1),
    B(range, 1, 3),
    B(list, 0, 1),
    B(tuple, 0, 1),
    B(set, 0, 1),
    B(frozenset, 0, 1),
    B(plain_dict, 1, 1),
    B(tally, 1, 1),
    B(append, 2, 2),
    B(extend, 2, 2),
    B(insert, 3, 3),
    B(pop, 1, 2),
    B(add, 2, 2),
    B(discard, 2, 2),
    B(add_all, 2, 2),
    B(discard_all, 2, 2),
    B(get, 2, 3),
    B(setdefault, 2, 3),
    B(clear, 1, 1),
    B(put_all, 2, 2),
    B(keys, 1, 1),
    B(values, 1, 1),
    B(items, 1, 1),
    B(as_set, 1, 1),
    B(sum, 1, 2),
    B(min, 1, ANY),
    B(max, 1, ANY),
    B(best, 3, 3),
    B(is_iterator, 1, 1),
    B(sorted, 1, 1),
    B(sorted_by, 3, 3),
};
const size_t builtin_count = sizeof builtins / sizeof *builtins;
