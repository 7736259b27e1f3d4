/* The interpreter's loop. Calls between translated functions use no C stack, so that a run can be stopped
 * at a `choose` and taken up again, once for each option. */
#include "vm.h"

enum { MAX_DEPTH = 200, MAX_C_DEPTH = 48 };

void require(Vm *vm, bool condition) {
    if (vm->purpose == AS_PROPERTY || vm->purpose == AS_FILTER)
        bail(vm, "calls require() in a property");
    note_effect(vm);
    vm->effects++;
    if (!condition)
        leave(vm, DISABLED);
}

static void push(Vm *vm, Frame *frame, bool is_base) {
    frame->caller = vm->frame;
    frame->depth = vm->frame ? vm->frame->depth + 1 : 0;
    frame->is_base = is_base;
    if (frame->depth > MAX_DEPTH || --vm->fuel < 0)
        out_of_fuel(vm);
    vm->frame = frame;
}

Value run_nested(Vm *vm, Frame *frame) {
    if (++vm->nesting > MAX_C_DEPTH)
        out_of_fuel(vm);
    push(vm, frame, true);
    Exit exit = interpret(vm, frame);
    if (exit == CHOOSING)
        bail(vm, "calls choose() inside a generator, a property or a special method");
    if (exit != FINISHED)
        leave(vm, exit);
    vm->nesting--;
    return vm->returned;
}

void out_of_fuel(Vm *vm) {
    need_to_ask(vm); /* the calling thread has more */
    bail(vm, "runs very long, or recurses very deep");
}

void note_new_way(Vm *vm, Instruction *at, u8 way) {
    vm->unvouched = true;
    if (vm->vouched)
        at->notes |= way;
}

static Value build(Vm *vm, Type type, const Value *registers, const uint16_t *operands, u32 count) {
    Object *o = new_object(vm, type, count ? count : type == T_TUPLE ? 0 : 4);
    if (type == T_SET || type == T_DICT) {
        for (u32 i = 0; i < count; i += stride(o))
            table_put(vm, o, registers[operands[i]], type == T_DICT ? registers[operands[i + 1]] : 0);
        return (Value)o;
    }
    bool frozen = type == T_TUPLE;
    for (u32 i = 0; i < count; i++)
        frozen &= is_frozen(o->items[i] = registers[operands[i]]);
    o->len = count;
    o->flags = frozen ? FROZEN : 0;
    return (Value)o;
}

static void accumulate(Vm *vm, Object *o, Value key, Value value) {
    if (o->type == T_LIST) {
        append(vm, o, key);
        return;
    }
    u32 len = o->len;
    table_put(vm, o, key, value);
    vm->sensitive |= o->type == T_DICT && o->flags & SHUFFLED && o->len == len; /* the last one wins */
}

static void unpack(Vm *vm, const Instruction *at, Value *registers, const uint16_t *targets) {
    const Object *given = in_order(vm, registers[at->a]);
    u32 star = at->b ? at->b - 1u : NONE, taken = 0;
    if (at->b ? given->len + 1 < at->c : given->len != at->c)
        raises(vm);
    for (u32 i = 0; i < at->c; i++) {
        u32 count = i == star ? given->len + 1 - at->c : 1;
        registers[targets[i]] =
            i == star ? (Value)sequence_of(vm, T_LIST, given->items + taken, count) : given->items[taken];
        taken += count;
    }
}

INLINE Value finish(Vm *vm, Frame *frame, Value result) {
    if (frame->result && result != V_NONE)
        raises(vm);
    if (frame->code->flags & IS_GENERATOR)
        return 0;
    if (frame->pending)
        remember_call(vm, frame->pending, result);
    if ((char *)(frame->registers + frame->code->registers) == vm->progress.top)
        vm->progress.top = (char *)frame;
    return frame->result ? frame->result : result;
}

INLINE Value next_quickly(Vm *vm, Iterator *it) {
    const Object *o = object_of(it->object.extra);
    if (it->object.type == T_ITERATOR && !it->object.flags && !it->order && it->at < o->len) {
        if (o->type == T_TUPLE || (o->type == T_LIST && !o->cls && !(o->flags & SHUFFLED) && o->items[it->at]))
            return o->items[it->at++];
        if (o->type == T_RANGE)
            return range_item(o, it->at++);
    }
    return next(vm, it);
}

INLINE Value get_item_quickly(Vm *vm, Value container, Value key) {
    const Object *o = object_of(container);
    if (is_int(key & ~container) && (o->type == T_TUPLE || o->type == T_LIST) && (u64)int_of(key) < o->len &&
        !(o->flags & SHUFFLED) && o->items[int_of(key)])
        return o->items[int_of(key)];
    return get_item(vm, container, key);
}

INLINE Value get_attribute_quickly(Vm *vm, Instruction *at, Value owner, Value name) {
    const Object *o = object_of(owner);
    Value value;
    if (type_of(owner) == T_INSTANCE && (value = get_field(o, name)))
        return value;
    const Answer *answer = at->cache;
    if (answer && !is_int(owner) && object_of(answer->result)->len) {
        const Value *how = object_of(answer->result)->items;
        if (how[0] == from_int(L_POSITION) && answer->a == (Value)o->cls)
            return o->items[int_of(how[1])];
        if (how[0] == from_int(L_STORED) && answer->a == owner &&
            (value = read_attribute(vm, (u32)int_of(how[1]), o->mode)) != V_ABSENT)
            return value;
    }
    return get_attribute(vm, at, owner, name);
}

INLINE Value get_method_quickly(Vm *vm, Instruction *at, Value owner, Value name, Value *self) {
    const Answer *answer = at->cache;
    const Object *o = object_of(owner);
    if (answer && !is_int(owner) && o->type != T_INSTANCE && object_of(answer->result)->len) {
        const Value *how = object_of(answer->result)->items;
        const Object *describer = o->type == T_HOST || o->type == T_OPAQUE ? o
                                  : o->cls                                 ? o->cls
                                                                           : vm->machine->classes[o->type];
        if (how[0] == from_int(L_BIND) && answer->a == (Value)describer) {
            *self = owner;
            return how[1];
        }
    }
    return look_up(vm, at, owner, name, self);
}

/* Gives the result, or 0 and the frame to run, which is NULL for `choose`. */
INLINE Value call_quickly(Vm *vm, Instruction *at, Value callee, Value *arguments, u32 count, Value keywords,
                          Frame **frame) {
    const Object *o = object_of(
        at->cache && at->cache->a == callee && object_of(callee)->type == T_ATOM ? at->cache->result : callee);
    if (keywords == V_NONE && !is_int(callee)) {
        const Builtin *builtin = &builtins[o->type == T_NATIVE ? o->mode : B_CHOOSE];
        if (builtin > &builtins[B_APPLY] && count >= builtin->least && count <= builtin->most)
            return builtin->run(vm, arguments, count);
        if (o->type == T_FUNCTION && !(o->code->flags & IS_GENERATOR)) {
            Pending *pending = NULL;
            bool is_helper = o->code->flags & HAS_LOOPS && vm->frame->code->file;
            Value known = is_helper ? recall_call(vm, o, arguments, count, &pending) : 0;
            if (!known)
                (*frame = new_frame(vm, o, arguments, count, keywords))->pending = pending;
            return known;
        }
    }
    return start_call(vm, at, callee, arguments, count, keywords, frame);
}

INLINE Value add_quickly(Vm *vm, Operator op, Value a, Value b, bool is_in_place) {
    if (is_int(a & b) && op <= O_sub) {
        int64_t result = op == O_add ? int_of(a) + int_of(b) : int_of(a) - int_of(b);
        if (fits(result))
            return from_int(result);
    }
    return is_in_place ? in_place(vm, op, a, b) : op >= O_lt ? comparison(vm, op, a, b) : binary(vm, op, a, b);
}

#define A registers[at->a]
#define B registers[at->b]
#define C registers[at->c]
#define OPERANDS (frame->code->operands + at->d)
#define AS_LABEL(name, fields) &&name,
#define GO(to) goto *labels[(frame->at = at = (to))->op]
#define DONE GO(at + 1)
#define ENTER_FRAME(to) (frame = vm->frame = (to), registers = frame->registers)
#define JUMP_IF(condition)                     \
    if (condition) {                           \
        if (UNLIKELY(!(at->notes & TAKEN)))    \
            note_new_way(vm, at, TAKEN);       \
        if (UNLIKELY(--vm->fuel < 0))          \
            out_of_fuel(vm);                   \
        GO(frame->code->instructions + at->d); \
    }                                          \
    if (UNLIKELY(!(at->notes & NOT_TAKEN)))    \
        note_new_way(vm, at, NOT_TAKEN);       \
    DONE
#define COMPARISON(sign, op) JUMP_IF((is_int(A & B) ? (int64_t)A sign(int64_t) B : compare(vm, op, A, B)) == at->c)

/* Runs from the frame's instruction until a base frame returns or yields, or a step is disabled or chooses. */
Exit interpret(Vm *vm, Frame *frame) {
    static const void *const labels[] = {OPERATIONS(AS_LABEL)};
    Value *registers, value, arguments[ROOM + MAX_ARGUMENTS];
    Instruction *at;
    ENTER_FRAME(frame);
    GO(frame->at);
MOVE:
    A = B;
    DONE;
CHECK:
    if (!A)
        raises(vm);
    DONE;
JUMP:
    JUMP_IF(true);
TEST:
    JUMP_IF(truth(vm, A) == at->c);
TEST_EQUAL:
    JUMP_IF(equal(vm, A, B) == at->c);
TEST_SAME:
    JUMP_IF((B == V_NONE ? A == B : is_same_object(vm, A, B)) == at->c);
TEST_IN:
    JUMP_IF(contains(vm, B, A) == at->c);
TEST_LT:
    COMPARISON(<, O_lt);
TEST_LE:
    COMPARISON(<=, O_le);
TEST_GT:
    COMPARISON(>, O_gt);
TEST_GE:
    COMPARISON(>=, O_ge);
BINARY:
    A = add_quickly(vm, at->d, B, C, false);
    DONE;
IN_PLACE:
    A = add_quickly(vm, at->d, B, C, true);
    DONE;
GET_ATTRIBUTE:
    A = get_attribute_quickly(vm, at, B, C);
    DONE;
GET_METHOD:
    if (!(A = get_method_quickly(vm, at, B, C, &registers[at->a + 1])))
        raises(vm);
    DONE;
SET_ATTRIBUTE:
    set_attribute(vm, at, A, B, C);
    DONE;
GET_ITEM:
    A = get_item_quickly(vm, B, C);
    DONE;
SET_ITEM:
    set_item(vm, A, B, C);
    DONE;
DELETE_ITEM:
    delete_item(vm, A, B);
    DONE;
BUILD:
    A = build(vm, at->b, registers, OPERANDS, at->c);
    DONE;
ACCUMULATE:
    accumulate(vm, object_of(A), B, C);
    DONE;
UNPACK:
    unpack(vm, at, registers, OPERANDS);
    DONE;
CALL:
    {
        const uint16_t *operands = OPERANDS;
        u32 count = 0;
        Frame *callee;
        for (u32 i = !registers[operands[0]]; i + 1 < at->c; i++)
            arguments[ROOM + count++] = registers[operands[i]];
        if ((value = call_quickly(vm, at, B, arguments + ROOM, count, registers[operands[at->c - 1]], &callee))) {
            A = value;
            DONE;
        }
        if (!callee)
            return CHOOSING;
        push(vm, callee, false);
        ENTER_FRAME(callee);
        GO(frame->at);
    }
CLOSURE:
    value = build(vm, T_FUNCTION, registers, OPERANDS, at->c);
    object_of(value)->code = object_of(B)->code;
    A = value;
    DONE;
NEW_CELL:
    value = (Value)new_object(vm, T_CELL, 0);
    object_of(value)->extra = B;
    A = value;
    DONE;
GET_CELL:
    if (!(A = object_of(B)->extra))
        raises(vm);
    DONE;
SET_CELL:
    changing(vm, object_of(A));
    object_of(A)->extra = B;
    DONE;
ITERATE:
    A = (Value)start_loop(vm, at, registers);
    DONE;
NEXT:
    if ((value = next_quickly(vm, (Iterator *)object_of(B))))
        A = value;
    JUMP_IF(value);
LOOK_ON:
    if (looks_on(vm, (Iterator *)object_of(A)))
        GO(frame->code->instructions + at->d);
    DONE;
ENTER:
    A = (Value)vm->progress.barrier;
    DONE;
LEAVE:
    vm->progress.barrier = (char *)A;
    DONE;
SHUFFLE:
    if (B && (type_of(A) == T_LIST || type_of(A) == T_DICT))
        object_of(A)->flags |= SHUFFLED;
    else if (B && !is_int(A) && !is_set(A))
        vm->sensitive = true;
    DONE;
REQUIRE:
    value = truth(vm, A);
    require(vm, true);
    if (!value)
        return DISABLED;
    DONE;
RETURN:
    value = finish(vm, frame, A);
    if (frame->is_base) {
        vm->frame = frame->caller;
        vm->returned = value;
        return FINISHED;
    }
    ENTER_FRAME(frame->caller);
    at = frame->at;
    A = value;
    DONE;
YIELD:
    vm->frame = frame->caller;
    vm->returned = A;
    frame->at++;
    return FINISHED;
CATCH:
    A = vm->returned;
    DONE;
BAIL:
    refuse(vm, A);
}
