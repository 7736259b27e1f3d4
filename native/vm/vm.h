/* A virtual machine for the pure subset of Python that steps and properties are mostly written in.
 *
 * It knows integers, containers and control flow. For all else it asks an oracle, which is Python, and
 * keeps the answer for good. Whatever it is not sure of, every exception included, makes it *bail*:
 * the run is thrown away, and Python runs the step. */
#pragma once

#include <setjmp.h>

#include "code.h"
#include "machine.h"

/* The oracle's questions. mcheck/_compile/translating/oracle.py says what each means. Q_scan is the
 * machine's own. */
#define QUESTIONS(X)                                                                                                   \
    X(member) X(setter) X(attribute) X(callable) X(operator) X(foreign) X(subclass) X(sorted) X(offer) X(item) X(load) \
    X(header) X(number) X(ordered_number) X(scan)
#define AS_QUESTION(name) Q_##name,
typedef enum { QUESTIONS(AS_QUESTION) } Question;

/* The first part of an answer to Q_member: what to do with the second. */
#define LOOKUPS(X) X(BIND) X(GETTER) X(SHARED) X(POSITION) X(OWN) X(STORED) X(MISSING)
#define AS_LOOKUP(name) L_##name,
typedef enum { LOOKUPS(AS_LOOKUP) } Lookup;

typedef struct Answer {
    u64 hash;
    Question question;
    Value a, b, result;
} Answer;

/* Why a run was left to Python, and the user's line where it was. */
typedef struct {
    const char *text;
    void *refusal; /* the oracle's, in place of `text` */
    void *file;
    u32 line;
    bool doubts_order; /* another order gave another result */
} Reason;

typedef struct {
    void *self;
    Status (*ask)(void *self, Question, Value a, Value b, Value *answer);
    Status (*fell_back)(void *self, u32 step, const Reason *);
    Status (*disagreed)(void *self, u32 step);
} Oracle;

/* What is known of a slot's values, as one scan sees them. */
typedef struct {
    u32 checked; /* how many of them have been looked at */
    bool absent, kept;
} Prospect;

/* A slot that a scan cannot pass over. A `certain` one always holds a key, so it need not be read. */
typedef struct {
    u32 slot;
    bool certain;
    bool is_one_bit, if_set; /* whether that bit of a state says if the key is there, and how */
    u32 bit;
} Candidate;

/* The members of a container that a loop has to look at: those that its filter might not reject. */
typedef struct {
    u32 attribute, mode;
    Value filter; /* 0 keeps everything */
    bool assumes; /* that some slots have just one value */
    VEC(Prospect) prospects;
    VEC(Candidate) candidates;
    Map users; /* the steps whose paths rely on the candidates */
} Scan;

/* One attribute of a host. */
typedef struct {
    u32 header;
    bool splits, ordered;
    bool grown;   /* since its scans were updated */
    bool assumed; /* a filter went over all its members */
    Numbers items;
    Numbers positions; /* for a small integer key, 1 + its slot */
    VEC(Scan *) scans; /* the first has no filter */
} Attribute;

typedef struct {
    u32 attribute;       /* plus one, or 0 */
    bool assumed;        /* to have just one value */
    Value key;           /* of an item */
    VEC(Value) loads[2]; /* by side and value number; 0 until it is asked for */
} SlotValues;

/* A step's function and arguments. Steps with one function share a routine. */
typedef struct {
    u32 routine;
    Value function;
    const Object *arguments;
} Entry;

/* What one thread has spent on a routine. */
typedef struct {
    u64 runs, paths, orders;
    double seconds; /* estimated from a sample, of the runs that record nothing */
    VEC(u8) read;   /* by slot: whether a recorded run has */
    u64 due; /* the run that Python has to vouch for next */
} Spending;

/* What all threads share. Only the calling thread changes it, while no other runs. */
struct Machine {
    Budget *budget;
    Layout *layout;
    Forest *forest;
    Oracle oracle;
    VEC(Block) chunks; /* of permanent memory */
    char *top, *end;
    VEC(Object *) constants; /* those that the oracle can refer to */
    VEC(Answer *) answers;   /* a hash table */
    Object *classes[TYPE_COUNT];
    VEC(Attribute *) attributes;
    VEC(SlotValues) slots;
    VEC(Entry) entries; /* by step */
    size_t facts;       /* how many of the layout's the scans allow for */
    bool grown;         /* an attribute has gained a slot since then */
    u64 version;        /* grows when the candidates of a scan change */
    VEC(atomic_bool) due; /* by routine: whether Python has to vouch for its next run */
    Vm *main, *prober;
};

/* An attribute that this run has touched. */
typedef struct Held {
    struct Held *next;
    u32 attribute, side;
    u32 length; /* of a split list, in the state */
    bool assigned;
    Value value;
    struct Loaded *loaded;
} Held;

/* The copy that this run has made of a mutable value in a split dict. */
typedef struct Loaded {
    struct Loaded *next;
    u32 slot;
    Value value;
} Loaded;

/* With the arena, this is all that a branch has done so far. */
typedef struct {
    char *top;
    char *barrier; /* changing an object below it could make the order of a loop matter */
    Held *held;
    u32 writes;
} Progress;

/* A call of `choose`, and how far its options have been tried. */
typedef struct {
    Progress progress;
    size_t saved; /* where its copy of the arena starts */
    Frame *frame;
    const Object *options;
    u32 count, taken;
} Choice;

typedef enum { AS_PROPERTY, AS_STEP, AS_INIT, AS_FILTER } Purpose;

/* How a run ended. MISSED: only the calling thread can go on. AGAIN: it can start over. */
typedef enum { FINISHED, DISABLED, CHOOSING, BAILED, MISSED, AGAIN, FAILED } Exit;

enum { TOLD_APART = 16 };
typedef struct Memo Memo;
typedef struct Pending Pending;

/* One thread's machine. */
struct Vm {
    Machine *machine;
    bool may_ask, recording, vouched;
    Purpose purpose;
    const u64 *states[2]; /* now, and before an edge */
    size_t width;

    Block arena;
    char *end;
    Progress progress;
    Frame *frame;
    u32 nesting; /* of calls from C */
    int64_t fuel;
    Value returned;
    jmp_buf escape;
    Exit exit;
    Status status; /* after FAILED */
    Reason reason; /* after BAILED */
    bool unvouched; /* it has gone a way that Python has not vouched for */
    bool assumes;   /* a filter has read the state */

    /* Order. Variant 0 takes collections as they come, 1 reverses them, and one below 0 reverses some. */
    int variant;
    u32 widest, arranged;
    bool sensitive; /* an order has gone somewhere that it could matter */
    u64 collections[TOLD_APART];

    Memo *memos;
    u64 effects; /* counts calls of `require` and `choose` */
    VEC(Choice) choices;
    u32 tried; /* branches */
    VEC(char) saved;
    Numbers code; /* the branches so far, as in a Lesson */
    u32 branches;
    bool truth;
    u64 path; /* a hash of what it has read */
    VEC(Test) reads;
    Words stamps; /* for each test, the evaluation that last read it */
    u64 stamp;
    VEC(Scan *) scans;
    VEC(Spending) spending;
};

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

INLINE Value ask(Vm *vm, Question question, Value a, Value b) { return accepted(vm, consult(vm, question, a, b)->result); }

void note_change(Vm *, const Object *);

/* Call this before changing an object. */
INLINE void changing(Vm *vm, const Object *o) {
    if (o->flags & (PERMANENT | OF_STATE) || (char *)o < vm->progress.barrier)
        note_change(vm, o);
}

/* The order of something unordered has had an effect. */
INLINE void note_order(Vm *vm) { vm->sensitive |= vm->widest > 1; }

/* compare.c */

enum { MAX_NESTING = 48 };
u64 digest(Vm *, Value); /* equal for values that are equal, in either sense */
bool equal_objects(Vm *, Value, Value);
bool identical(Vm *, Value, Value, bool ordered); /* the same term: 1 is not True */
bool is_same_object(Vm *, Value, Value);
bool compare(Vm *, Operator, Value, Value);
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

INLINE Value range_item(const Object *range, u32 i) { return from_int(int_of(range->items[0]) + i * int_of(range->items[2])); }

INLINE void append(Vm *vm, Object *o, Value v) {
    if (o->len == o->cap)
        grow(vm, o, o->len + 1);
    o->items[o->len++] = v;
}

/* Call this before using the order of a list. */
INLINE void use_order(Vm *vm, const Object *o) { vm->sensitive |= o->flags & SHUFFLED && o->len > 1; }

/* copies.c */

Value fresh(Vm *, Value, unsigned flags); /* a copy of a permanent value, for a run to change */
Value deep_copy(Vm *, Value);
Value permanent(Vm *, Value, bool ordered); /* `ordered` says that the order of its dicts counts */

/* loops.c */

/* Where the members of a loop go. STRICT is somewhere that their order could matter, and MILD somewhere
 * that it cannot. Any other sink is a list or dict that they fill, which then counts as SHUFFLED. */
#define STRICT V_FALSE
#define MILD V_TRUE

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
Value next(Vm *, Iterator *); /* 0 at the end */
Object *members(Vm *, Value); /* a sequence to look at, which may be SHUFFLED */
Object *in_order(Vm *, Value);

/* views.c: reading the state */

void record_read(Vm *, u32 slot, u32 side);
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
Scan *filtered_scan(Vm *, u32 attribute, u32 mode, Value filter); /* NULL if there are too many */
void rely_on(Vm *, Scan *);
void scan_free(Machine *, Scan *);

/* writes.c */

void write_branch(Vm *);

/* operators.c */

Object *class_of(Vm *, Value);
Value special(Vm *, unsigned operator, Value *arguments, u32 count); /* by a special method */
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
    if (keywords == V_NONE && count == code->positional && count == code->names->len && !(code->flags & (GATHERS_ARGUMENTS | GATHERS_KEYWORDS)))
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
void memos_free(Vm *);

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
_Noreturn void out_of_fuel(Vm *);
