/* Methods for searches, walks and single states. */
#include "binding.h"

#include "../search.h"
#include "../vm/state.h"
#include "../walk.h"

/* Breadth-first search */

static bool has_level(Core *c) { return check(c->level_ends.len, PyExc_RuntimeError, "no level is sealed"); }

METHOD(add, EXCLUSIVE) {
    u32 index;
    REQUIRE(parse_canonical(c, args) &&
            succeeded(store_add(&c->store, c->next.words.at, c->layout.width, false, &index)));
    return optional(index);
}

METHOD(add_all, EXCLUSIVE) {
    const char *vectors;
    Py_ssize_t bytes, size;
    u32 index;
    REQUIRE(PARSE("y#n", &vectors, &bytes, &size) && valid(size > 0 && bytes % size == 0, "vectors have one size"));
    for (Py_ssize_t at = 0; at < bytes; at += size)
        REQUIRE(read_numbers(c, vectors + at, size, &c->next) && succeeded(single_canonical(c, &c->next)) &&
                succeeded(store_add(&c->store, c->next.words.at, c->layout.width, false, &index)));
    Py_RETURN_NONE;
}

METHOD(seal, EXCLUSIVE) {
    REQUIRE(PARSE("") && allocated(PUSH(&c->budget, c->level_ends, c->store.count)));
    return PyLong_FromSize_t(c->store.count - level_start(c, c->level_ends.len - 1));
}

static bool parse_piece(Core *c, PyObject *args, Py_ssize_t *start, Py_ssize_t *stop) {
    if (!has_level(c))
        return false;
    Py_ssize_t size = (Py_ssize_t)(level_start(c, c->level_ends.len) - level_start(c, c->level_ends.len - 1));
    *start = 0, *stop = size;
    return PARSE("|nn", start, stop) && valid(0 <= *start && *start <= *stop && *stop <= size, "no such piece");
}

METHOD(check, EXCLUSIVE) {
    Py_ssize_t start, stop;
    REQUIRE(parse_piece(c, args, &start, &stop));
    return stop_reason(c, WITHOUT_GIL(search_check(c, (size_t)start, (size_t)stop)));
}

METHOD(expand, EXCLUSIVE) {
    Py_ssize_t start, stop;
    REQUIRE(parse_piece(c, args, &start, &stop) &&
            check(!c->stopped, PyExc_RuntimeError, "a search that stopped cannot go on"));
    return stop_reason(c, WITHOUT_GIL(search_expand(c, (size_t)start, (size_t)stop)));
}

METHOD(witness, REENTRANT) {
    int group;
    REQUIRE(PARSE("i", &group) && below(group, INT32_MAX, "group"));
    bool found = (size_t)group < c->groups.len && c->groups.at[group].witness.found;
    return optional(found ? c->groups.at[group].witness.index : NONE);
}

METHOD(levels, REENTRANT) {
    PyObject *sizes = PyList_New(0);
    for (size_t i = 0; sizes && i < c->level_ends.len; i++)
        sizes = appended(sizes, PyLong_FromSize_t(c->level_ends.at[i] - level_start(c, i)));
    return sizes;
}

METHOD(stats, REENTRANT) {
    unsigned long long orders[ORDER_NOTES] = {0};
    for (int note = 0; c->machine && note < ORDER_NOTES; note++)
        orders[note] = c->machine->orders[note];
    return Py_BuildValue("{snsnsnsnsnsnsnsKsKsKsK}", "states", (size_t)c->store.count, "transitions",
                         (size_t)c->transitions, "end_states", (size_t)c->end_states, "cut", (size_t)c->cut, "memory",
                         (size_t)c->budget.used, "state_bits", c->layout.bits.len, "nodes", c->forest.node_count,
                         "walked", orders[WALKED], "reordered", orders[REORDERED], "rebuilt", orders[REBUILT],
                         "moved", orders[MOVED]);
}

METHOD(fired, REENTRANT) {
    PyObject *fired = PyList_New(0);
    for (size_t i = 0; fired && i < c->forest.steps.len; i++)
        fired = appended(fired, PyBool_FromLong(c->forest.steps.at[i].fired));
    return fired;
}

/* Single states */

METHOD(state, REENTRANT) {
    long long index;
    REQUIRE(PARSE("L", &index) && below(index, c->store.count, "state") && allocated(state_fit(&c->layout, &c->spare)));
    core_load(c, &c->spare, (size_t)index);
    return new_vector(c, &c->spare);
}

METHOD(content_hash, REENTRANT) {
    return parse_vector(c, args, &c->spare) ? PyLong_FromUnsignedLongLong(state_hash(&c->layout, &c->spare)) : NULL;
}

METHOD(canonical, EXCLUSIVE) { return parse_canonical(c, args) ? new_vector(c, &c->next) : NULL; }

METHOD(find, EXCLUSIVE) {
    return parse_canonical(c, args) ? optional(store_find(&c->store, c->next.words.at, c->layout.width)) : NULL;
}

static PyObject *list_moves(Core *c, bool optional_too) {
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < c->moves.len; i++) {
        const Move *move = &c->moves.at[i];
        if (move->optional && !optional_too)
            continue;
        PyObject *next = move->raises ? none_if(true) : (single_apply(c, move), new_vector(c, &c->next));
        list = appended(list, Py_BuildValue("IIN", move->step, move->branch, next));
    }
    return list;
}

METHOD(successors, EXCLUSIVE) {
    bool is_end;
    REQUIRE(parse_vector(c, args, &c->now) && succeeded(single_moves(c, &is_end)));
    return list_moves(c, true);
}

METHOD(required, EXCLUSIVE) {
    bool is_end;
    REQUIRE(parse_vector(c, args, &c->now) && succeeded(single_moves(c, &is_end)));
    return list_moves(c, false);
}

METHOD(holds, EXCLUSIVE) {
    int step;
    bool truth;
    PyObject *state, *before = Py_None;
    REQUIRE(PARSE("iS|O", &step, &state, &before) && is_predicate(c, step, before != Py_None) &&
            read_vector(c, state, &c->next) && (before == Py_None || read_vector(c, before, &c->now)) &&
            succeeded(single_holds(c, (u32)step, &c->next, &c->now, &truth)));
    return PyBool_FromLong(truth);
}

METHOD(parent, EXCLUSIVE) {
    long long level;
    PyObject *state;
    u32 parent;
    REQUIRE(PARSE("LS", &level, &state) && below(level, c->level_ends.len, "level") &&
            read_vector(c, state, &c->next) && succeeded(WITHOUT_GIL(search_parent(c, (size_t)level, &parent))));
    return optional(parent);
}

/* Random walks */

static bool read_initial(Core *c, PyObject *vector, void *into) {
    Walk *w = into;
    if (!read_vector(c, vector, &c->now) ||
        !allocated(RESERVE(&c->budget, w->initial, (w->initials + 1) * w->slots + 1)))
        return false;
    memcpy(w->initial.at + w->initials++ * w->slots, c->now.values.at, 4 * w->slots);
    return true;
}

METHOD(walk, EXCLUSIVE) {
    Walk w = {.slots = c->layout.slots.len};
    PyObject *initial, *finding = NULL;
    unsigned long long seed;
    long long runs, depth;
    bool ok = PARSE("OKLL", &initial, &seed, &runs, &depth) && read_each(c, initial, read_initial, &w) &&
              valid(w.initials && runs >= 0 && depth >= 0, "a walk needs an initial state, and no negative count") &&
              allocated(core_fit(c));
    if (ok) {
        w.seed = seed, w.runs = (u64)runs, w.depth = (u64)depth;
        ok = succeeded(WITHOUT_GIL(walk(c, &w)));
    }
    if (ok && w.group >= 0) {
        PyObject *taken = PyList_New(0);
        for (size_t i = 0; taken && i < w.taken.len; i += 2)
            taken = appended(taken, Py_BuildValue("II", w.taken.at[i], w.taken.at[i + 1]));
        finding = Py_BuildValue("inN", w.group, w.origin, taken);
    } else {
        finding = none_if(ok);
    }
    RELEASE(&c->budget, w.initial);
    RELEASE(&c->budget, w.taken);
    return finding ? Py_BuildValue("nnN", (size_t)w.runs_made, (size_t)w.steps_taken, finding) : NULL;
}
