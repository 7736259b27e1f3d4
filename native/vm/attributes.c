/* Attributes. The oracle says what each name means for each class, and for each host. */
#include "vm.h"

/* For questions about permanent objects. */
Value cached(Vm *vm, Instruction *at, Question question, Value a, Value b) {
    const Answer *answer = at ? at->cache : NULL;
    if (!answer || answer->a != a || answer->b != b) {
        answer = consult(vm, question, a, b);
        if (at && vm->may_ask)
            at->cache = answer;
    }
    return accepted(vm, answer->result);
}

static Value describer(Vm *vm, Value owner) {
    Value cls = (Value)class_of(vm, owner);
    return type_of(owner) == T_HOST || (type_of(owner) == T_OPAQUE && !object_of(owner)->mode) ? owner : cls;
}

/* A method comes back unbound, with its receiver in `self`. */
Value look_up(Vm *vm, Instruction *at, Value owner, Value name, Value *self) {
    const Object *o = object_of(owner);
    Value value;
    *self = 0;
    if (type_of(owner) == T_INSTANCE && (value = get_field(o, name)))
        return value;
    const Value *answer = object_of(cached(vm, at, Q_member, describer(vm, owner), name))->items;
    if (int_of(answer[0]) == L_STORED) { /* in the state, or else as the rest of the answer says */
        if ((value = read_attribute(vm, (u32)int_of(answer[1]), o->mode)) != V_ABSENT)
            return value;
        answer += 2;
    }
    switch ((Lookup)int_of(answer[0])) {
    case L_BIND:
        *self = owner;
        return answer[1];
    case L_GETTER:
        return call_function(vm, accepted(vm, answer[1]), &owner, 1, V_NONE);
    case L_SHARED:
        return accepted(vm, answer[1]);
    case L_POSITION:
        return o->items[int_of(answer[1])];
    case L_OWN:
        return ask(vm, Q_attribute, name, owner);
    default:
        return 0;
    }
}

Value bound_method(Vm *vm, Value function, Value self) {
    return (Value)sequence_of(vm, T_METHOD, (Value[]){function, self}, 2);
}

Value get_attribute(Vm *vm, Instruction *at, Value owner, Value name) {
    Value self, value = look_up(vm, at, owner, name, &self);
    if (!value)
        raises(vm);
    return self ? bound_method(vm, value, self) : value;
}

/* The oracle gives the number of a host's attribute, None for a plain field, or a function to call. */
void set_attribute(Vm *vm, Instruction *at, Value owner, Value name, Value value) {
    Value how = cached(vm, at, Q_setter, describer(vm, owner), name);
    if (is_int(how)) {
        write_attribute(vm, (u32)int_of(how), value);
    } else if (how == V_NONE) {
        changing(vm, object_of(owner));
        put_field(vm, object_of(owner), name, value);
    } else {
        call_function(vm, how, (Value[]){owner, value}, 2, V_NONE);
    }
}
