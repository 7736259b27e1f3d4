/* Ways out of a run, permanent memory, and the oracle's answers. */
#include "vm.h"

enum { CHUNK = 1 << 16, MOST_ARENA = 1 << 26 };

#define ATOM(name, same, more) Object name = {T_ATOM, .flags = FROZEN | PERMANENT | SINGLETON | (more), .extra = (same)}
ATOM(none_object, V_NONE, FALSY);
ATOM(true_object, 3, 0);
ATOM(false_object, 1, FALSY);
ATOM(absent_object, V_ABSENT, 0);

/* Ways out. A run owns nothing but its arena, so it can be left from anywhere. */

void leave(Vm *vm, Exit exit) {
    vm->exit = exit;
    _longjmp(vm->escape, 1);
}

static _Noreturn void give_up(Vm *vm, const char *text, void *refusal) {
    const Frame *frame = vm->frame;
    while (frame && !frame->code->file)
        frame = frame->caller;
    vm->reason = (Reason){text, refusal, frame ? frame->code->file : NULL, frame ? frame->at->line : 0, false};
    leave(vm, BAILED);
}

void bail(Vm *vm, const char *why) { give_up(vm, why, NULL); }
void refuse(Vm *vm, Value refusal) { give_up(vm, NULL, object_of(refusal)->handle); }
void raises(Vm *vm) { bail(vm, "raises an exception, or gives a built-in unusual arguments"); }

void must(Vm *vm, bool allocated) {
    if (!allocated) {
        vm->status = STOP_MEMORY;
        leave(vm, FAILED);
    }
}

void need_to_ask(Vm *vm) {
    if (!vm->may_ask)
        leave(vm, MISSED);
}

/* Objects are told apart by address, so the arena has to be one block, and moving it means starting over. */
void outgrow(Vm *vm) {
    if (vm->arena.bytes >= MOST_ARENA)
        bail(vm, "makes very many objects");
    must(vm, block_grow(vm->machine->budget, &vm->arena, MAX(CHUNK, 4 * vm->arena.bytes)));
    leave(vm, AGAIN);
}

void note_change(Vm *vm, const Object *o) {
    if (o->flags & PERMANENT && (o->handle || vm->purpose == AS_STEP || vm->purpose == AS_INIT))
        bail(vm, "changes something outside the state");
    if (o->flags & (PERMANENT | OF_STATE) && (vm->purpose == AS_PROPERTY || vm->purpose == AS_FILTER))
        bail(vm, "changes the state");
    vm->progress.writes += (o->flags & OF_STATE) != 0;
    note_effect(vm);
}

/* Permanent memory */

void *permanent_bytes(Machine *m, size_t bytes) {
    bytes = (bytes + 7) & ~(size_t)7;
    if (!m->top || bytes > (size_t)(m->end - m->top)) {
        Block chunk = {NULL, MAX(CHUNK, bytes)};
        if (!RESERVE(m->budget, m->chunks, m->chunks.len + 1) || !(chunk.at = memory_new(m->budget, chunk.bytes)))
            return NULL;
        m->chunks.at[m->chunks.len++] = chunk;
        m->top = chunk.at;
        m->end = m->top + chunk.bytes;
    }
    m->top += bytes;
    return m->top - bytes;
}

/* Work out now what would otherwise be cached later, by any thread. Its members are finished already. */
bool finish_permanent(Machine *m, Object *o) {
    bool is_table = o->type == T_SET || o->type == T_FROZENSET || o->type == T_DICT;
    o->cap = o->len;
    if (o->flags & FROZEN)
        digest(NULL, (Value)o);
    if (is_table && o->len > SMALL_TABLE) {
        if (!(o->index = permanent_bytes(m, index_size(o->cap) * sizeof *o->index)))
            return false;
        fill_index(NULL, o);
    }
    o->flags |= PERMANENT;
    return true;
}

/* Answers */

INLINE u64 question_hash(Vm *vm, Question question, Value a, Value b) {
    return mix((a * 31 + question) * 0x9e3779b97f4a7c15u + (is_int(b) ? b : digest(vm, b)));
}

/* `a` is an integer or a permanent object, and `b` any value. */
const Answer *recall(Vm *vm, Question question, Value a, Value b) {
    const Machine *m = vm->machine;
    u64 hash = question_hash(vm, question, a, b);
    bool ordered = question != Q_number;
    for (size_t mask = m->answers.cap - 1, i = hash & mask; m->answers.cap && m->answers.at[i]; i = (i + 1) & mask) {
        const Answer *answer = m->answers.at[i];
        if (answer->hash == hash && answer->a == a && answer->question == question &&
            (answer->b == b || identical(vm, answer->b, b, ordered)))
            return answer;
    }
    return NULL;
}

static void file_answer(Answer **table, size_t cap, Answer *answer) {
    size_t i = answer->hash & (cap - 1);
    while (table[i])
        i = (i + 1) & (cap - 1);
    table[i] = answer;
}

static Answer *new_answer(Vm *vm, Question question, Value a, Value b) {
    need_to_ask(vm);
    Answer *answer = permanent_bytes(vm->machine, sizeof *answer);
    must(vm, answer);
    *answer = (Answer){question_hash(vm, question, a, b), question, a, permanent(vm, b, question != Q_number), 0};
    return answer;
}

static Answer *keep_answer(Vm *vm, Answer *answer) {
    Machine *m = vm->machine;
    if (2 * m->answers.len >= m->answers.cap) {
        size_t cap = MAX(256, 2 * m->answers.cap), len = m->answers.len;
        Answer **table = memory_new(m->budget, cap * sizeof *table);
        must(vm, table);
        for (size_t i = 0; i < m->answers.cap; i++)
            if (m->answers.at[i])
                file_answer(table, cap, m->answers.at[i]);
        RELEASE(m->budget, m->answers);
        m->answers.at = table, m->answers.cap = cap, m->answers.len = len;
    }
    file_answer(m->answers.at, m->answers.cap, answer);
    m->answers.len++;
    return answer;
}

Answer *remember(Vm *vm, Question question, Value a, Value b) {
    return keep_answer(vm, new_answer(vm, question, a, b));
}

const Answer *consult(Vm *vm, Question question, Value a, Value b) {
    const Answer *known = recall(vm, question, a, b);
    if (known)
        return known;
    Answer *answer = new_answer(vm, question, a, b);
    const Oracle *oracle = &vm->machine->oracle;
    if ((vm->status = oracle->ask(oracle->self, question, a, answer->b, &answer->result)) != OK)
        leave(vm, FAILED);
    return keep_answer(vm, answer);
}
