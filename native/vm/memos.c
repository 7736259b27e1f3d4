/* Remembers what a helper gave lately. The instances of a step or a property often ask a method the same
 * thing in one state, and the edges out of a state all ask about the state before.
 *
 * Only a call that cannot have had an effect is kept: on a host, with immutable arguments, before anything has
 * been written, that reads only the state which its host belongs to, and with a result that is immutable or a new
 * container of such. */
#include "vm.h"

enum { MEMOS = 2048, MEMO_ARGUMENTS = 4, MEMO_WORDS = 4, MEMO_ITEMS = 12 };

typedef struct {
    const Code *code;
    Value arguments[MEMO_ARGUMENTS];
    u64 state[MEMO_WORDS];
} Key;

/* What a call adds to its run, besides its result. What it says of order may be due to the caller, which
 * only makes for needless tries of other orders. */
typedef struct {
    u64 path, dicts;
    u32 widest, arranged, sides;
    bool sensitive;
} Traces;

struct Memo {
    Key key;
    Traces traces;
    u8 type, flags, len; /* of a container; T_INT for any other result, which is the first item */
    Value items[MEMO_ITEMS];
};

struct Pending {
    Key key;
    Memo *memo;
    Traces outer;
    u64 effects;
};

static bool is_lasting(Value v) {
    return is_int(v) || (object_of(v)->flags & (FROZEN | PERMANENT)) == (FROZEN | PERMANENT);
}

static void add_traces(Vm *vm, Traces outer, Traces inner) {
    vm->path = (outer.path + inner.path) * 0x9e3779b97f4a7c15u;
    vm->dicts = outer.dicts | inner.dicts;
    vm->widest = MAX(outer.widest, inner.widest);
    vm->arranged = outer.arranged + inner.arranged;
    vm->sides = outer.sides | inner.sides;
    vm->sensitive = outer.sensitive || inner.sensitive;
}

static Traces traces_of(const Vm *vm) {
    return (Traces){vm->path, vm->dicts, vm->widest, vm->arranged, vm->sides, vm->sensitive};
}

static bool make_key(const Vm *vm, const Object *function, const Value *arguments, u32 count, Key *key, u64 *hash) {
    if (vm->may_ask || vm->variant || vm->joint || vm->progress.writes || !(function->flags & PERMANENT) || !count ||
        count > MEMO_ARGUMENTS || vm->width > MEMO_WORDS || type_of(arguments[0]) != T_HOST)
        return false;
    *key = (Key){.code = function->code};
    *hash = (u64)function->code;
    for (u32 i = 0; i < count; i++) {
        if (!is_lasting(arguments[i]) || (i && type_of(arguments[i]) == T_HOST))
            return false;
        *hash = (*hash ^ (key->arguments[i] = arguments[i])) * 0x9e3779b97f4a7c15u;
    }
    for (size_t i = 0; i < vm->width; i++)
        *hash = mix(*hash ^ (key->state[i] = vm->states[object_of(arguments[0])->mode][i]));
    return true;
}

Value recall_call(Vm *vm, const Object *function, const Value *arguments, u32 count, Pending **pending) {
    Key key;
    u64 hash;
    *pending = NULL;
    if (!make_key(vm, function, arguments, count, &key, &hash) ||
        !(vm->memos || (vm->memos = memory_new(vm->machine->budget, MEMOS * sizeof(Memo)))))
        return 0;
    Memo *memo = &vm->memos[hash % MEMOS];
    if (memcmp(&memo->key, &key, sizeof key) != 0) {
        *(*pending = allocate(vm, sizeof **pending)) = (Pending){key, memo, traces_of(vm), vm->effects};
        vm->path = vm->sides = 0;
        return 0;
    }
    add_traces(vm, traces_of(vm), memo->traces);
    if (memo->type == T_INT)
        return memo->items[0];
    Object *result = sequence_of(vm, memo->type, memo->items, memo->len);
    result->flags = memo->flags;
    return (Value)result;
}

static bool is_new_and_flat(const Pending *pending, Value result) {
    const Object *o = object_of(result);
    bool fits = (o->type == T_TUPLE || o->type == T_LIST || is_set(result)) && !o->cls && o->len <= MEMO_ITEMS &&
                !(o->flags & ~(FROZEN | SHUFFLED)) && (const char *)o > (const char *)pending;
    for (u32 i = 0; fits && i < o->len; i++)
        fits = is_lasting(o->items[i]);
    return fits;
}

static Traces end_call(Vm *vm, const Pending *pending) {
    Traces inner = traces_of(vm);
    inner.arranged -= pending->outer.arranged;
    add_traces(vm, pending->outer, inner);
    return inner;
}

void abandon_call(Vm *vm, const Pending *pending) { end_call(vm, pending); }

void remember_call(Vm *vm, const Pending *pending, Value result) {
    Traces inner = end_call(vm, pending);
    Memo *memo = pending->memo;
    u32 own_side = 1u << object_of(pending->key.arguments[0])->mode;
    if (vm->progress.writes || vm->effects != pending->effects || inner.sides & ~own_side ||
        !(is_lasting(result) || is_new_and_flat(pending, result)))
        return;
    memo->key = pending->key;
    memo->traces = inner;
    if (is_lasting(result)) {
        memo->type = T_INT;
        memo->items[0] = result;
        return;
    }
    const Object *o = object_of(result);
    memo->type = o->type, memo->flags = (u8)o->flags, memo->len = (u8)o->len;
    memcpy(memo->items, o->items, o->len * sizeof(Value));
}

void memos_free(Vm *vm) { memory_free(vm->machine->budget, vm->memos, MEMOS * sizeof(Memo)); }
