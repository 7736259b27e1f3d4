/* Exceptions that a step catches itself. Any other, and any whose way to its handler is unusual, bails. */
#include "vm.h"

static Instruction *handler_of(const Frame *frame) {
    const Code *code = frame->code;
    u32 position = code->handlers[frame->at - code->instructions];
    return position ? code->instructions + position : NULL;
}

bool is_caught(const Vm *vm) {
    if (vm->nesting || vm->purpose == AS_FILTER || is_looking_on(vm))
        return false;
    for (const Frame *frame = vm->frame; frame && frame->code->flags & RAISES_EXACTLY; frame = frame->caller)
        if (handler_of(frame))
            return handler_of(frame)->op == OP_CATCH;
    return false;
}

bool is_exception(Value v) { return type_of(v) == T_INSTANCE && object_of(v)->cls->mode & CATCHABLE; }

void throw(Vm *vm, Value exception) {
    if (!is_caught(vm) || !is_exception(exception))
        bail(vm, "raises an exception");
    note_order(vm); /* in another order, another member of a loop could have raised first */
    Frame *frame = vm->frame;
    for (;; frame = frame->caller) {
        if (!(frame->at->notes & THROWN))
            note_new_way(vm, frame->at, THROWN);
        if (handler_of(frame))
            break;
        if (frame->pending)
            abandon_call(vm, frame->pending);
    }
    frame->at = handler_of(frame);
    vm->frame = frame;
    vm->returned = exception;
    leave(vm, CAUGHT);
}
