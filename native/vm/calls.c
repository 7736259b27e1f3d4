/* Calls: finding what a callable runs, and binding its arguments. A function's items are its defaults,
 * as a tuple with one for each named parameter or as None, and then the cells of its closure. */
#include "vm.h"

static void bind_keyword(Vm *vm, const Code *code, Value *registers, Object *gathered, Value name, Value value) {
    u32 at = code->positional_only;
    while (at < code->names->len && code->names->items[at] != name)
        at++;
    if (at < code->names->len ? registers[at] != 0 : !gathered)
        raises(vm);
    if (at < code->names->len)
        registers[at] = value;
    else
        table_put(vm, gathered, name, value);
}

u32 bind_arguments(Vm *vm, const Object *function, Value *registers, const Value *arguments, u32 count,
                   Value keywords) {
    const Code *code = function->code;
    const Object *names = keywords == V_NONE ? NULL : object_of(keywords);
    u32 given = count - (names ? names->len : 0), taken = MIN(given, code->positional), next = code->names->len;
    Object *gathered = NULL;
    for (u32 i = 0; i < taken; i++)
        registers[i] = arguments[i];
    if (code->flags & GATHERS_ARGUMENTS)
        registers[next++] = (Value)sequence_of(vm, T_TUPLE, arguments + taken, given - taken);
    else if (given > taken)
        raises(vm);
    if (code->flags & GATHERS_KEYWORDS)
        registers[next++] = (Value)(gathered = new_object(vm, T_DICT, count - given));
    for (u32 i = given; i < count; i++)
        bind_keyword(vm, code, registers, gathered, names->items[i - given], arguments[i]);
    for (u32 i = taken; i < code->names->len; i++) {
        if (!registers[i] && function->items[0] != V_NONE)
            registers[i] = accepted(vm, object_of(function->items[0])->items[i]);
        if (!registers[i] || registers[i] == V_ABSENT)
            raises(vm);
    }
    return next;
}

/* `apply(function, arguments, keywords)` is a call with * or ** in it. */
static Value start_applied(Vm *vm, const Value *given, Frame **frame) {
    const Object *positional = in_order(vm, given[1]), *named = object_of(given[2]);
    Value *arguments = (Value *)allocate(vm, (ROOM + positional->len + named->len) * sizeof(Value)) + ROOM;
    Object *names = new_object(vm, T_TUPLE, named->len);
    memcpy(arguments, positional->items, positional->len * sizeof(Value));
    use_order(vm, named);
    for (; names->len < named->len; names->len++) {
        names->items[names->len] = named->items[2 * names->len];
        arguments[positional->len + names->len] = named->items[2 * names->len + 1];
    }
    return start_call(vm, NULL, given[0], arguments, positional->len + named->len, named->len ? (Value)names : V_NONE,
                      frame);
}

static Value start_function(Vm *vm, const Object *function, Value *arguments, u32 count, Value keywords,
                            Frame **frame) {
    *frame = new_frame(vm, function, arguments, count, keywords);
    if (!(function->code->flags & IS_GENERATOR))
        return 0;
    Object *generator = new_object(vm, T_GENERATOR, 0);
    generator->frame = *frame;
    return (Value)generator;
}

/* Gives 0 and no frame for `choose`, which only the interpreter can do. */
Value start_call(Vm *vm, Instruction *at, Value callee, Value *arguments, u32 count, Value keywords, Frame **frame) {
    Value instance = 0;
    for (u32 room = ROOM;; at = NULL) {
        const Object *o = object_of(callee);
        Value first = 0;
        switch (type_of(callee)) {
        case T_FUNCTION: {
            Value result = start_function(vm, o, arguments, count, keywords, frame);
            if (instance && result)
                raises(vm);
            (*frame)->result = instance;
            return result;
        }
        case T_NATIVE:
            if ((keywords != V_NONE || instance) && o->extra) {
                callee = o->extra;
                break;
            }
            if (keywords != V_NONE || instance)
                bail(vm, "passes keywords to a built-in");
            if (count < builtins[o->mode].least || count > builtins[o->mode].most)
                raises(vm);
            *frame = NULL;
            return o->mode == B_APPLY ? start_applied(vm, arguments, frame)
                                      : builtins[o->mode].run(vm, arguments, count);
        case T_METHOD:
            callee = o->items[0];
            first = o->items[1];
            break;
        case T_CLASS:
            if (o->mode & ORDINARY) { /* the oracle gives its `__init__` */
                Object *made = new_object(vm, T_INSTANCE, MAX(o->len, 2));
                made->cls = object_of(callee);
                first = instance = (Value)made;
            }
            /* fall through */
        case T_ATOM:
        case T_OPAQUE:
            callee = cached(vm, at, Q_callable, callee, V_NONE);
            break;
        default:
            bail(vm, "calls an object that is no function");
        }
        if (first && !room--)
            bail(vm, "calls a method that is bound several times");
        if (first)
            *--arguments = first, count++;
    }
}

/* A built-in may be half done, or may swallow what a getter raises. An operator is all of its instruction. */
static bool is_whole_instruction(const Vm *vm) {
    Operation op = vm->frame ? vm->frame->at->op : OP_CALL;
    return op == OP_BINARY || op == OP_GET_ITEM || op == OP_SET_ITEM || op == OP_DELETE_ITEM || op == OP_SET_ATTRIBUTE;
}

Value call_function(Vm *vm, Value callee, const Value *given, u32 count, Value keywords) {
    Value arguments[ROOM + MAX_ARGUMENTS];
    Frame *frame;
    memcpy(arguments + ROOM, given, count * sizeof *given);
    u32 nesting = vm->nesting;
    vm->nesting += !is_whole_instruction(vm);
    Value result = start_call(vm, NULL, callee, arguments + ROOM, count, keywords, &frame);
    vm->nesting = nesting;
    if (!result && !frame)
        bail(vm, "calls choose() inside a generator, a property or a special method");
    return result ? result : run_nested(vm, frame);
}
