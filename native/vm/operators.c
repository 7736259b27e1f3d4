/* Operators. Integers and built-in containers are done here, and the rest by special methods. */
#include "vm.h"

Object *class_of(Vm *vm, Value v) {
    Object *const *classes = vm->machine->classes;
    if (is_int(v) || v == V_NONE || v == V_TRUE || v == V_FALSE)
        return classes[is_int(v) ? T_INT : v == V_NONE ? T_NONE : T_BOOL];
    if (object_of(v)->type == T_OPAQUE && !object_of(v)->cls)
        refuse(vm, object_of(v)->extra);
    Object *cls = object_of(v)->cls ? object_of(v)->cls : classes[object_of(v)->type];
    if (!cls)
        bail(vm, "looks into a function or an iterator");
    return cls;
}

static bool is_a_test(unsigned op) {
    return op == O_lt || op == O_le || op == O_gt || op == O_ge || op == O_eq || op == O_ne || op == O_equals ||
           op == O_bool;
}

static bool is_scalar_value(Value v) { return is_int(v) || type_of(v) == T_ATOM; }

Value special(Vm *vm, unsigned op, Value *arguments, u32 count) {
    Value classes[2] = {(Value)class_of(vm, arguments[0]), V_NONE};
    if (count > 1 && (op < O_contains || op >= OPERATOR_COUNT))
        classes[1] = (Value)class_of(vm, arguments[1]);
    Value method = ask(vm, Q_operator, from_int(op), (Value)sequence_of(vm, T_TUPLE, classes, 2));
    if (!is_a_test(op) || (is_scalar_value(arguments[0]) && is_scalar_value(arguments[count - 1])))
        return call_function(vm, method, arguments, count, V_NONE);
    /* The machine does not compare and test as often as Python does, or in its order, so these may have no effect. */
    char *barrier = vm->progress.barrier;
    vm->progress.barrier = vm->progress.top - 1;
    Value result = call_function(vm, method, arguments, count, V_NONE);
    vm->progress.barrier = barrier;
    return result;
}

/* 0 if Python has to work it out. */
static Value arithmetic(Operator op, int64_t a, int64_t b) {
    int64_t result;
    switch (op) {
    case O_add:
        result = a + b;
        break;
    case O_sub:
        result = a - b;
        break;
    case O_mul:
        if (__builtin_mul_overflow(a, b, &result))
            return 0;
        break;
    case O_floordiv:
    case O_mod:
        if (!b)
            return 0;
        result = op == O_mod ? a % b : a / b;
        if (a % b && (a < 0) != (b < 0)) /* Python rounds down, and C towards zero */
            result += op == O_mod ? b : -1;
        break;
    case O_and:
    case O_or:
    case O_xor:
        result = op == O_and ? a & b : op == O_or ? a | b : a ^ b;
        break;
    case O_lshift:
        if (b < 0 || b > 60 || __builtin_mul_overflow(a, (int64_t)1 << b, &result))
            return 0;
        break;
    case O_rshift:
        if (b < 0)
            return 0;
        result = a >> MIN(b, 63);
        break;
    case O_neg:
    case O_pos:
    case O_invert:
        result = op == O_neg ? -a : op == O_pos ? a : ~a;
        break;
    default:
        return 0;
    }
    return fits(result) ? from_int(result) : 0;
}

static bool is_plain_sequence(Value v) { return type_of(v) == T_TUPLE || (type_of(v) == T_LIST && !object_of(v)->cls); }
static bool is_set_operator(Operator op) { return op == O_or || op == O_and || op == O_sub || op == O_xor; }

/* A unary operator has its operand twice. */
Value binary(Vm *vm, Operator op, Value a, Value b) {
    bool is_unary = op >= O_neg && op <= O_invert;
    bool keeps_bools = !is_int(a) && !is_int(b) && (op == O_invert || (is_set_operator(op) && op != O_sub));
    Value result;
    if (is_int(as_number(a) & as_number(b)) && !keeps_bools &&
        (result = arithmetic(op, int_of(as_number(a)), int_of(as_number(b)))))
        return result;
    if (is_set_operator(op) && is_set(a) && is_set(b))
        return set_operation(vm, op, object_of(a), object_of(b));
    if (op == O_add && is_plain_sequence(a) && is_plain_sequence(b) && type_of(a) == type_of(b))
        return concatenate(vm, object_of(a), object_of(b));
    if (op == O_mul && is_plain_sequence(is_int(a) ? b : a) && is_int(a | b))
        return repeat(vm, object_of(is_int(a) ? b : a), int_of(is_int(a) ? a : b));
    return special(vm, op, (Value[]){a, b}, is_unary ? 1 : 2);
}

/* Python asks the right operand of `+=` before it extends a list. */
static bool may_add_itself(Value v) {
    return type_of(v) == T_INSTANCE || type_of(v) == T_OPAQUE || (type_of(v) == T_ATOM && object_of(v)->mode);
}

Value in_place(Vm *vm, Operator op, Value a, Value b) {
    Type type = type_of(a);
    if ((type < T_LIST && type != T_OPAQUE) || type == T_INT)
        return binary(vm, op, a, b);
    if (type == T_SET && (op == O_or || op == O_sub) && is_set(b)) {
        changing(vm, object_of(a));
        set_merge(vm, object_of(a), b, op == O_or);
    } else if (is_plain_sequence(a) && op == O_add && !may_add_itself(b)) {
        changing(vm, object_of(a));
        extend(vm, object_of(a), b);
    } else {
        return special(vm, OPERATOR_COUNT + op, (Value[]){a, b}, 2);
    }
    return a;
}

bool contains(Vm *vm, Value container, Value v) {
    Object *o = object_of(container);
    switch (type_of(container)) {
    case T_SET:
    case T_FROZENSET:
    case T_DICT:
        return table_get(vm, o, v) != V_ABSENT;
    case T_DICT_VIEW:
        if (o->mode == KEYS)
            return contains(vm, o->extra, v);
        if (o->mode == ITEMS)
            break;
        o = members(vm, container);
        /* fall through */
    case T_TUPLE:
    case T_SYMMETRIC:
    case T_LIST:
        for (u32 i = 0; i < o->len; i++) {
            Value item = o->items[i] ? o->items[i] : item_at(vm, o, i);
            if (item == v || equal(vm, item, v))
                return true;
        }
        return false;
    case T_RANGE:
        if (is_int(as_number(v)))
            return in_range(o, int_of(as_number(v)));
        return contains(vm, (Value)members(vm, container), v);
    case T_ITERATOR:
    case T_GENERATOR:
        for (Value item; (item = next(vm, (Iterator *)o));)
            if (item == v || equal(vm, item, v))
                return true;
        return false;
    default:
        break;
    }
    return truth(vm, special(vm, O_contains, (Value[]){container, v}, 2));
}

int64_t length(Vm *vm, Value v) {
    Object *o = object_of(v);
    Type type = type_of(v);
    if (type == T_DICT_VIEW)
        return length(vm, o->extra);
    if (type >= T_TUPLE && type <= T_DICT) {
        u32 count = o->len;
        if (o->flags & VIEW && type != T_LIST)
            view_slots(vm, o, whole_scan(vm, o->held->attribute), &count);
        return count;
    }
    Value result = special(vm, O_len, &v, 1);
    if (!is_int(result) || int_of(result) < 0)
        raises(vm);
    return int_of(result);
}

/* Python fails in the same way on an empty container, and gives the exception for a handler. */
static _Noreturn void lacks(Vm *vm, Operator op, const Object *container, Value key) {
    if (is_caught(vm)) {
        Object *empty =
            container->type == T_TUPLE ? sequence_of(vm, T_TUPLE, NULL, 0) : new_object(vm, container->type, 0);
        empty->cls = container->type == T_LIST ? container->cls : NULL;
        special(vm, op, (Value[]){(Value)empty, key}, 2);
    }
    raises(vm);
}

static bool is_past_end(const Object *o, Value index) {
    return o->type != T_RANGE && is_int(index) && (int_of(index) >= o->len || int_of(index) < -(int64_t)o->len);
}

Value get_item(Vm *vm, Value container, Value key) {
    Object *o = object_of(container);
    Type type = type_of(container);
    if (type == T_DICT) {
        Value value = table_get(vm, o, key);
        if (value == V_ABSENT && !o->cls)
            lacks(vm, O_getitem, o, key);
        return value == V_ABSENT ? special(vm, O_missing, (Value[]){container, key}, 2) : value;
    }
    if (type_of(key) == T_SLICE && is_plain_sequence(container))
        return get_slice(vm, o, object_of(key));
    if (type_of(key) != T_SLICE && (type == T_LIST || type == T_TUPLE || type == T_RANGE)) {
        if (is_past_end(o, key))
            lacks(vm, O_getitem, o, key);
        return item_at(vm, o, position_in(vm, o, key));
    }
    return special(vm, O_getitem, (Value[]){container, key}, 2);
}

void set_item(Vm *vm, Value container, Value key, Value value) {
    Object *o = object_of(container);
    Type type = type_of(container);
    if (type != T_DICT && (type != T_LIST || (o->cls && type_of(key) == T_SLICE))) {
        special(vm, O_setitem, (Value[]){container, key, value}, 3);
        return;
    }
    changing(vm, o);
    if (type == T_DICT)
        table_put(vm, o, key, value);
    else if (type_of(key) == T_SLICE)
        set_slice(vm, o, object_of(key), value);
    else
        o->items[position_in(vm, o, key)] = value;
}

void delete_item(Vm *vm, Value container, Value key) {
    Object *o = object_of(container);
    Type type = type_of(container);
    if (type != T_DICT && (type != T_LIST || (o->cls && type_of(key) == T_SLICE))) {
        special(vm, O_delitem, (Value[]){container, key}, 2);
        return;
    }
    changing(vm, o);
    if (type == T_DICT) {
        if (!(o->cls && o->cls->mode & COUNTS) && table_get(vm, o, key) == V_ABSENT)
            lacks(vm, O_delitem, o, key);
        table_remove(vm, o, key);
    } else if (type_of(key) == T_SLICE) {
        set_slice(vm, o, object_of(key), 0);
    } else {
        u32 at = position_in(vm, o, key);
        splice(vm, o, at, at + 1, NULL, 0);
    }
}
