/* A virtual machine for the pure subset of Python that steps and properties are mostly written in.
 *
 * It knows integers, containers and control flow. For all else it asks an oracle, which is Python, and
 * keeps the answer for good. Whatever it is not sure of makes it *bail*: the run is thrown away, and
 * Python runs the step. */
#pragma once

#include "state.h"

/* machine.c: memory, and the oracle */

_Noreturn void leave(Vm *, Exit);
_Noreturn void bail(Vm *, const char *why);
_Noreturn void refuse(Vm *, Value refusal);
_Noreturn void raises(Vm *);
_Noreturn void outgrow(Vm *);
void must(Vm *, bool allocated);
void need_to_ask(Vm *);

INLINE void *allocate(Vm *vm, size_t bytes) {
    char *at = vm->progress.top;
    if (UNLIKELY(bytes > (size_t)(vm->end - at)))
        outgrow(vm);
    vm->progress.top = at + ((bytes + 7) & ~(size_t)7);
    return at;
}

/* With room for `cap` entries. */
INLINE Object *new_object(Vm *vm, Type type, size_t cap) {
    Object *o = allocate(vm, sizeof(Object) + cap * (type == T_DICT || type == T_INSTANCE ? 2 : 1) * sizeof(Value));
    *o = (Object){.type = type, .cap = (u32)cap, .items = (Value *)(o + 1)};
    return o;
}

void *permanent_bytes(Machine *, size_t bytes); /* zeroed; NULL without memory */
bool finish_permanent(Machine *, Object *);
const Answer *recall(Vm *, Question, Value a, Value b);
Answer *remember(Vm *, Question, Value a, Value b);
const Answer *consult(Vm *, Question, Value a, Value b); /* the result may be a refusal */

INLINE Value accepted(Vm *vm, Value result) {
    if (UNLIKELY(type_of(result) == T_REFUSAL))
        refuse(vm, result);
    return result;
}

INLINE Value ask(Vm *vm, Question question, Value a, Value b) {
    return accepted(vm, consult(vm, question, a, b)->result);
}

void note_change(Vm *, const Object *);

/* Call this before changing an object. */
INLINE void changing(Vm *vm, const Object *o) {
    if (o->flags & (PERMANENT | OF_STATE) || (char *)o < vm->progress.barrier)
        note_change(vm, o);
}

/* The barrier is one less while a loop looks on, so that leaving the loop ends both. */
INLINE bool is_looking_on(const Vm *vm) { return (uintptr_t)vm->progress.barrier & 1; }

/* Something has been done that outlasts a turn of the loop in progress. */
INLINE void note_effect(Vm *vm) {
    if (UNLIKELY(is_looking_on(vm)))
        bail(vm, "has an effect inside any() or all(), or in a comparison or a test of truth");
    vm->sensitive |= vm->progress.barrier != NULL;
}

/* The order of something unordered has had an effect. */
INLINE void note_order(Vm *vm) { vm->sensitive |= vm->widest > 1; }

/* An UNORDERED dict has its attribute's mark as its `mode`. Attributes that share one are suspected together.
 * The last is that of a network's attributes, whose order is never in doubt. */
enum { NETWORK_MARK = 63 };
INLINE u8 mark_of(const Vm *vm, u32 attribute) { return vm->machine->attributes.at[attribute]->mark; }

INLINE void note_dicts(Vm *vm, OrderNote note, u64 marks) {
    if (marks & ~atomic_load_explicit(&vm->machine->orders[note], memory_order_relaxed))
        atomic_fetch_or_explicit(&vm->machine->orders[note], marks, memory_order_relaxed);
}

INLINE void note_moved(Vm *vm, u8 mark) {
    note_dicts(vm, REORDERED, (u64)1 << mark);
    vm->moved |= (u64)1 << mark;
}

INLINE u8 slot_mark(const Vm *vm, u32 slot) { return mark_of(vm, vm->machine->slots.at[slot].attribute - 1); }

/* compare.c */

enum { MAX_NESTING = 48 };

INLINE void check_depth(Vm *vm, u32 depth) {
    if (depth > MAX_NESTING && vm)
        bail(vm, "uses a value that is nested very deep");
}

u64 digest(Vm *, Value); /* equal for values that are equal, in either sense */
bool equal_objects(Vm *, Value, Value);
bool identical(Vm *, Value, Value, bool ordered); /* the same term: 1 is not True */
bool is_same_object(Vm *, Value, Value);
bool compare(Vm *, Operator, Value, Value);
Value comparison(Vm *, Operator, Value, Value); /* its value, which a library need not make a bool */
bool truth_of_object(Vm *, Value);

INLINE bool equal(Vm *vm, Value a, Value b) {
    if (is_int(a & b))
        return a == b;
    if (!is_int(a | b) && object_of(a)->type == T_ATOM && object_of(b)->type == T_ATOM)
        return object_of(a)->extra == object_of(b)->extra;
    return equal_objects(vm, a, b);
}

INLINE bool truth(Vm *vm, Value v) { return v == V_TRUE || (v != V_FALSE && truth_of_object(vm, v)); }

/* tables.c: sets, dicts and the fields of instances, views included */

void fill_index(Vm *, Object *);
size_t index_size(u32 cap);
enum { SMALL_TABLE = 12 };
u32 position_of(Vm *, Object *, Value key); /* not in a view; NONE if it is absent */
Value table_get(Vm *, Object *, Value key); /* V_ABSENT if it is; a set gives some other value */
void table_put(Vm *, Object *, Value key, Value value);
void table_remove(Vm *, Object *, Value key);
Object *table_copy(Vm *, Object *);
void set_merge(Vm *, Object *, Value members, bool adding);
Value set_operation(Vm *, Operator, Object *, Object *);
bool is_subset(Vm *, Object *, Object *);
void put_field(Vm *, Object *, Value name, Value value);

INLINE Value get_field(const Object *o, Value name) {
    for (u32 i = 0; i < o->len; i++)
        if (o->items[2 * i] == name)
            return o->items[2 * i + 1];
    return 0;
}

/* sequences.c: lists, tuples and ranges */

void grow(Vm *, Object *, size_t cap);
Object *sequence_of(Vm *, Type, const Value *, size_t count);
Value item_at(Vm *, Object *, u32 position);
u32 position_in(Vm *, Object *, Value index);
Value get_slice(Vm *, Object *, const Object *slice);
void set_slice(Vm *, Object *, const Object *slice, Value replacement);
void splice(Vm *, Object *, u32 start, u32 stop, const Value *, u32 count);
void extend(Vm *, Object *, Value);
Value concatenate(Vm *, Object *, Object *);
Value repeat(Vm *, Object *, int64_t times);
Value new_range(Vm *, int64_t start, int64_t stop, int64_t step);
bool in_range(const Object *, int64_t);

INLINE Value range_item(const Object *range, u32 i) {
    return from_int(int_of(range->items[0]) + i * int_of(range->items[2]));
}

INLINE void append(Vm *vm, Object *o, Value v) {
    if (o->len == o->cap)
        grow(vm, o, o->len + 1);
    o->items[o->len++] = v;
}

/* Call this before using the order of a list or a tuple. */
INLINE void use_order(Vm *vm, const Object *o) { vm->sensitive |= o->flags & SHUFFLED && o->len > 1; }

/* copies.c */

/* A copy of a permanent value, for a run to change. Each T_LENT in it gives way to that one of `lent`. */
Value instantiate(Vm *, Value, unsigned flags, const Object *lent);
INLINE Value fresh(Vm *vm, Value v, unsigned flags) { return instantiate(vm, v, flags, NULL); }
void check_copyable(Vm *, Value);
Value deep_copy(Vm *, Value);
Value permanent(Vm *, Value, bool ordered); /* `ordered` says that the order of its dicts counts */

/* loops.c */

/* Where the members of a loop go. STRICT is somewhere that their order could matter, and INSENSITIVE somewhere
 * that it cannot. Any other sink is a list or dict that they fill, which then counts as SHUFFLED. */
#define STRICT V_FALSE
#define INSENSITIVE V_TRUE

typedef struct {
    Object object; /* `extra` is what it goes over, and `len` counts `order` */
    u32 at;
    u32 *order; /* positions, or for a view slots; NULL to take the entries as they are */
    bool unordered;
    bool copied;         /* it goes over the keys as they were at the start */
    bool before_writing; /* its members were narrowed by what the state holds */
    Instruction *narrowed;
    Object *pins; /* cells that its filter captured, each with its contents */
} Iterator;

Iterator *iterate(Vm *, Value, Value sink);
Iterator *start_loop(Vm *, Instruction *, const Value *registers);
bool looks_on(Vm *, const Iterator *);
Value next(Vm *, Iterator *); /* 0 at the end */
Object *members(Vm *, Value); /* a sequence to look at, which may be SHUFFLED */
Object *in_order(Vm *, Value);

/* views.c: reading the state */

void record_read(Vm *, u32 slot, u32 side);
Value as_template(Vm *, u32 slot, u32 side, Value); /* marks it with the side, and its dicts with the slot */
Value ask_for_template(Vm *, u32 slot, u32 side, u32 number);

INLINE u32 peek_slot(const Vm *vm, u32 number, u32 side) {
    const Slot *slot = &vm->machine->layout->slots.at[number];
    const u64 *words = vm->states[side];
    u32 value = 0;
    if (!vm->may_ask) /* otherwise the layout can grow during a run */
        return slot_value(vm->machine->layout, words, number);
    for (u32 i = 0; i < slot->width && slot->bit[i] < 64 * vm->width; i++)
        value |= (u32)(words[slot->bit[i] / 64] >> slot->bit[i] % 64 & 1) << i;
    return value;
}

INLINE u32 read_slot(Vm *vm, u32 slot, u32 side) {
    if (vm->recording)
        record_read(vm, slot, side);
    u32 number = peek_slot(vm, slot, side);
    vm->path = (vm->path + number + 1) * 0x9e3779b97f4a7c15u;
    return number;
}

/* It may be a refusal. */
INLINE Value slot_template(Vm *vm, u32 slot, u32 side, u32 number) {
    const SlotValues *values = &vm->machine->slots.at[slot];
    if (number < values->loads[side].cap && values->loads[side].at[number])
        return values->loads[side].at[number];
    return ask_for_template(vm, slot, side, number);
}

Value read_attribute(Vm *, u32 attribute, u32 side);
void write_attribute(Vm *, u32 attribute, Value);
u32 slot_for(Vm *, u32 attribute, Value key, bool storing);
Value list_view_load(Vm *, Object *, u32 position);
Value *view_override(const Object *, u32 slot);
Value view_get(Vm *, Object *, u32 slot);
void view_put(Vm *, Object *, u32 slot, Value);
u32 *view_slots(Vm *, Object *, const Scan *, u32 *count);
bool view_is_empty(Vm *, Object *);
Object *load_view(Vm *, Object *);

/* With every member there to look at. A set or dict comes back as a copy if it was a view. */
INLINE Object *solid(Vm *vm, Object *o) { return o->flags & VIEW ? load_view(vm, o) : o; }

/* scans.c */

Scan *whole_scan(Vm *, u32 attribute);
bool keys_come_and_go(const Attribute *);
Scan *filtered_scan(Vm *, u32 attribute, u32 mode, Value filter); /* NULL if there are too many */
void rely_on(Vm *, Scan *);
void scan_free(Machine *, Scan *);

/* writes.c */

void write_branch(Vm *);

/* operators.c */

Object *class_of(Vm *, Value);
Value special(Vm *, unsigned operator, Value * arguments, u32 count); /* by a special method */
Value binary(Vm *, Operator, Value, Value);
Value in_place(Vm *, Operator, Value, Value);
bool contains(Vm *, Value container, Value);
int64_t length(Vm *, Value);
Value get_item(Vm *, Value, Value key);
void set_item(Vm *, Value, Value key, Value);
void delete_item(Vm *, Value, Value key);

/* attributes.c. The instruction, which may be NULL, caches the answer. */

Value cached(Vm *, Instruction *, Question, Value a, Value b);
Value look_up(Vm *, Instruction *, Value owner, Value name, Value *self); /* 0 if it is missing */
Value get_attribute(Vm *, Instruction *, Value owner, Value name);
void set_attribute(Vm *, Instruction *, Value owner, Value name, Value);
Value bound_method(Vm *, Value function, Value self);

/* calls.c */

/* Calls need two free places before their arguments. */
enum { MAX_ARGUMENTS = 32, ROOM = 2 };

/* Gives the first register after the parameters. */
u32 bind_arguments(Vm *, const Object *function, Value *registers, const Value *arguments, u32 count, Value keywords);

INLINE Frame *new_frame(Vm *vm, const Object *function, const Value *arguments, u32 count, Value keywords) {
    Code *code = function->code;
    Frame *frame = allocate(vm, sizeof *frame + code->registers * sizeof(Value));
    *frame = (Frame){.code = code, .at = code->instructions};
    memcpy(frame->registers, code->initial, code->registers * sizeof(Value));
    u32 next = count;
    if (keywords == V_NONE && count == code->positional && count == code->names->len &&
        !(code->flags & (GATHERS_ARGUMENTS | GATHERS_KEYWORDS)))
        for (u32 i = 0; i < count; i++)
            frame->registers[i] = arguments[i];
    else
        next = bind_arguments(vm, function, frame->registers, arguments, count, keywords);
    for (u32 i = 1; i < function->len; i++)
        frame->registers[next++] = function->items[i];
    if (UNLIKELY(!code->entered)) {
        vm->unvouched = true;
        if (vm->vouched)
            code->entered = true;
    }
    return frame;
}

/* Gives the result, or 0 and a frame that has yet to run. */
Value start_call(Vm *, Instruction *, Value callee, Value *arguments, u32 count, Value keywords, Frame **);
Value call_function(Vm *, Value callee, const Value *arguments, u32 count, Value keywords);

/* memos.c */

Value recall_call(Vm *, const Object *function, const Value *arguments, u32 count, Pending **); /* or 0 */
void remember_call(Vm *, const Pending *, Value result);
void abandon_call(Vm *, const Pending *);
void memos_free(Vm *);

/* foreign.c */

bool is_foreign(Vm *, Value, bool at_any_depth);
Value call_foreign(Vm *, Value function, const Value *arguments, u32 count);

/* exceptions.c */

bool is_caught(const Vm *); /* whether an exception that is raised here would meet a handler */
bool is_exception(Value);
_Noreturn void throw(Vm *, Value exception);

/* builtins.c */

typedef struct {
    const char *name;
    Value (*run)(Vm *, Value *arguments, u32 count);
    u32 least, most;
} Builtin;
extern const Builtin builtins[];
extern const size_t builtin_count;
enum { B_CHOOSE, B_APPLY };
Value builtin_list(Vm *, Value *arguments, u32 count);

/* interpret.c */

Exit interpret(Vm *, Frame *);
Value run_nested(Vm *, Frame *); /* 0 if a generator ends */
void require(Vm *, bool);
void note_new_way(Vm *, Instruction *, u8 way);
_Noreturn void out_of_fuel(Vm *);
