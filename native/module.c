/* The Python binding. mcheck/_native.pyi says what each method does. Every number that comes from Python
 * is checked here, and the rest of the core trusts it. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "batch.h"
#include "liveness.h"
#include "partition.h"
#include "search.h"
#include "single.h"
#include "walk.h"

typedef struct {
    PyObject_HEAD Core *core;
    PyObject *model;
    PyObject *vectors[2];    /* those last given to `learn` */
    PyThreadState *released; /* while the core runs without the GIL */
    bool busy;               /* in a call that may call the model */
} Self;

static PyObject *Stopped;

/* Conversions */

static bool check(bool condition, PyObject *type, const char *message) {
    if (!condition)
        PyErr_SetString(type, message);
    return condition;
}

static bool valid(bool condition, const char *message) { return check(condition, PyExc_ValueError, message); }
static bool allocated(bool condition) { return check(condition, PyExc_MemoryError, "the core is out of memory"); }

static bool below(long long number, size_t bound, const char *what) {
    if (number >= 0 && (size_t)number < bound)
        return true;
    PyErr_Format(PyExc_ValueError, "there is no %s %lld", what, number);
    return false;
}

static bool is_slot(Core *c, long long slot) { return below(slot, c->layout.slots.len, "slot"); }
static bool is_step(Core *c, long long step) { return below(step, c->forest.steps.len, "step"); }
static bool is_value(Core *c, long long slot, long long value) {
    return is_slot(c, slot) && below(value, value_count(&c->layout, (u32)slot), "value");
}

static bool succeeded(Status status) {
    return status == OK || (status != HOST_ERROR && allocated(status != STOP_MEMORY) &&
                            check(status != STOP_POLL, Stopped, "the call was stopped") &&
                            valid(status != MALFORMED, "the batch is malformed, or does not fit its translation") &&
                            check(false, PyExc_SystemError, "the core contradicts itself"));
}

static PyObject *none_if(bool done) { return done ? Py_NewRef(Py_None) : NULL; }
static PyObject *optional(u32 number) { return number == NONE ? none_if(true) : PyLong_FromUnsignedLong(number); }

/* These two take over the references they are given, which may be NULL after an error. */
static PyObject *append(PyObject *list, PyObject *item) {
    if (list && (!item || PyList_Append(list, item) < 0))
        Py_CLEAR(list);
    Py_XDECREF(item);
    return list;
}

static bool drop(PyObject *object, bool result) {
    Py_XDECREF(object);
    return result;
}

typedef bool Reader(Core *, PyObject *item, void *into);

static bool read_each(Core *c, PyObject *sequence, Reader *read, void *into) {
    PyObject *items = PySequence_Tuple(sequence);
    bool ok = items != NULL;
    for (Py_ssize_t i = 0, count = ok ? PyTuple_Size(items) : 0; ok && i < count; i++)
        ok = read(c, PyTuple_GetItem(items, i), into);
    return drop(items, ok);
}

static bool read_number(Core *c, PyObject *item, void *numbers) {
    long long number = PyLong_AsLongLong(item);
    return !(number == -1 && PyErr_Occurred()) && below(number, INT32_MAX, "number") &&
           allocated(PUSH(&c->budget, *(Numbers *)numbers, (u32)number));
}

static bool read_vector(Core *c, PyObject *vector, void *into) {
    State *state = into;
    char *bytes;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(vector, &bytes, &size) < 0 || !allocated(state_fit(&c->layout, state)) ||
        !valid(size % 4 == 0 && (size_t)size / 4 <= c->layout.slots.len, "a vector has at most four bytes a slot"))
        return false;
    for (u32 slot = 0; slot < c->layout.slots.len; slot++) {
        u32 value = 0;
        if (slot < size / 4)
            memcpy(&value, bytes + 4 * (size_t)slot, 4);
        if (!is_value(c, slot, value))
            return false;
        state_set(&c->layout, state, slot, value);
    }
    return true;
}

static PyObject *new_bytes(const void *bytes, size_t size) {
    return PyBytes_FromStringAndSize(bytes, (Py_ssize_t)size);
}
static void *inside(PyObject *bytes) { return PyBytes_AsString(bytes); }
static PyObject *new_vector(Core *c, const State *state) {
    return new_bytes(state->values.at, 4 * c->layout.slots.len);
}

/* The model's callbacks */

static void release_gil(Self *self) { self->released = PyThreadState_Get(), PyEval_SaveThread(); }

static bool take_gil(Self *self) {
    PyThreadState *thread = self->released;
    if (thread)
        PyEval_RestoreThread(thread), self->released = NULL;
    return thread;
}

static Status resume(Self *self, bool was_released, Status status) {
    if (was_released)
        release_gil(self);
    return status;
}

static Status with_gil_again(Self *self, Status status) { return take_gil(self), status; }
#define WITHOUT_GIL(call) (release_gil(self), with_gil_again(self, call))

/* A borrowed reference. */
static PyObject *shared_vector(Self *self, PyObject **last, const State *state) {
    size_t size = 4 * self->core->layout.slots.len;
    if (!*last || (size_t)PyBytes_Size(*last) != size || memcmp(inside(*last), state->values.at, size)) {
        Py_XDECREF(*last);
        *last = new_vector(self->core, state);
    }
    return *last;
}

static bool read_test(Core *c, PyObject *item, void *has_before) {
    long long test = PyLong_AsLongLong(item);
    return !(test == -1 && PyErr_Occurred()) && is_slot(c, test < 0 && *(bool *)has_before ? ~test : test) &&
           allocated(PUSH(&c->budget, c->lesson.reads, (Test)test));
}

static bool read_tag(Core *c, PyObject *item, void *tags) {
    u64 tag = PyLong_AsUnsignedLongLongMask(item);
    return !(tag == UINT64_MAX && PyErr_Occurred()) && allocated(PUSH(&c->budget, *(Words *)tags, tag));
}

static bool read_branch(Core *c, PyObject *writes, void *into) {
    Lesson *lesson = into;
    Numbers *code = &lesson->code;
    size_t head = code->len;
    lesson->branches++;
    if (!allocated(PUSH(&c->budget, *code, RAISES)) || (writes != Py_None && !read_each(c, writes, read_number, code)))
        return false;
    if (writes != Py_None)
        code->at[head] = (u32)(code->len - head) / 2;
    bool ok = valid((code->len - head) % 2, "writes come in pairs");
    for (size_t i = head + 1; ok && i < code->len; i += 2)
        ok = is_value(c, code->at[i], code->at[i + 1]);
    return ok;
}

static Status learn(void *host, u32 step, const State *now, const State *before, Lesson *lesson) {
    Self *self = host;
    Core *c = self->core;
    bool released = take_gil(self), has_before = before;
    PyObject *state = shared_vector(self, &self->vectors[has_before], now), *reads, *outcome, *tags;
    PyObject *earlier = before && state ? shared_vector(self, &self->vectors[0], before) : Py_None;
    PyObject *reply = state && earlier ? PyObject_CallMethod(self->model, "learn", "IOO", step, state, earlier) : NULL;
    bool ok = reply && PyArg_Parse(reply, "(OOO)", &reads, &outcome, &tags) &&
              valid(PyTuple_Check(reply), "learn must give a tuple") &&
              (!(lesson->recorded = reads != Py_None) ||
               (read_each(c, reads, read_test, &has_before) && read_each(c, tags, read_tag, &lesson->tags)));
    lesson->truth = ok && outcome == Py_True;
    ok = ok && (c->forest.steps.at[step].kind == ACTION ? read_each(c, outcome, read_branch, lesson)
                                                        : valid(PyBool_Check(outcome), "a predicate must give a bool"));
    return resume(self, released, drop(reply, ok) ? OK : HOST_ERROR);
}

static Status rename_fact(void *host, Swap swap, u32 *image) {
    Self *self = host;
    Core *c = self->core;
    bool released = take_gil(self);
    Fact fact = c->layout.facts.at[swap.fact];
    long long slot, value;
    PyObject *reply = PyObject_CallMethod(self->model, "rename", "IIII", fact.slot, fact.value, swap.a, swap.b);
    bool ok = reply && PyArg_Parse(reply, "(LL)", &slot, &value) && is_value(c, slot, value) &&
              valid(symmetry_fits(&c->symmetry, swap, *image = fact_of(&c->layout, (u32)slot, (u32)value)),
                    "a renamed value must have the renamed roles");
    return resume(self, released, drop(reply, ok) ? OK : HOST_ERROR);
}

static Status poll_model(void *host) {
    Self *self = host;
    bool released = take_gil(self);
    PyObject *reply = PyErr_CheckSignals() ? NULL : PyObject_CallMethod(self->model, "poll", NULL);
    int stop = reply ? PyObject_IsTrue(reply) : -1;
    Py_XDECREF(reply);
    return resume(self, released, stop < 0 ? HOST_ERROR : stop ? STOP_POLL : OK);
}

/* Methods. A REENTRANT one may be called from the model's callbacks. */

typedef PyObject *Method(Self *, Core *, PyObject *args);
enum { EXCLUSIVE, REENTRANT };

static PyObject *call(Self *self, Method *method, bool reentrant, PyObject *args) {
    if (!check(self->model && !self->released && (reentrant || !self->busy), PyExc_RuntimeError, "the core is in use"))
        return NULL;
    if (reentrant)
        return method(self, self->core, args);
    self->busy = true;
    PyObject *result = allocated(core_fit(self->core)) ? method(self, self->core, args) : NULL;
    self->busy = false;
    return result;
}

#define UNUSED __attribute__((unused))
#define METHOD(name, access)                                                                                           \
    static Method do_##name;                                                                                           \
    static PyObject *py_##name(PyObject *self, PyObject *args) { return call((Self *)self, do_##name, access, args); } \
    static PyObject *do_##name(UNUSED Self *self, Core *c, UNUSED PyObject *args)
#define PARSE(...) PyArg_ParseTuple(args, __VA_ARGS__)
#define REQUIRE(condition) \
    if (!(condition))      \
    return NULL

static bool parse_vector(Core *c, PyObject *args, State *into) {
    PyObject *vector;
    return PARSE("S", &vector) && read_vector(c, vector, into);
}

static bool parse_canonical(Core *c, PyObject *args) {
    return parse_vector(c, args, &c->next) && succeeded(single_canonical(c, &c->next));
}

METHOD(add_slot, REENTRANT) {
    REQUIRE(PARSE("") && allocated(layout_add_slot(&c->layout)));
    return PyLong_FromSize_t(c->layout.slots.len - 1);
}

static bool read_role(Core *c, PyObject *item, void *roles) {
    long long identity;
    unsigned long long hash;
    return PyArg_Parse(item, "(LK)", &identity, &hash) && below(identity, c->symmetry.identities, "identity") &&
           allocated(PUSH(&c->budget, *(Roles *)roles, (Role){hash, (u32)identity}));
}

METHOD(add_value, REENTRANT) {
    long long slot;
    unsigned long long hash;
    PyObject *given = NULL;
    Roles roles = {0};
    bool ok = PARSE("LK|O", &slot, &hash, &given) && is_slot(c, slot) &&
              (!given || read_each(c, given, read_role, &roles)) &&
              allocated(core_add_value(c, (u32)slot, hash, roles.at, roles.len));
    RELEASE(&c->budget, roles);
    return ok ? PyLong_FromSize_t(value_count(&c->layout, (u32)slot) - 1) : NULL;
}

METHOD(add_step, REENTRANT) {
    int kind, flags = 0, group = -1;
    REQUIRE(PARSE("i|ii", &kind, &flags, &group) && below(kind, LABEL + 1, "kind") &&
            below(flags, kind == ACTION ? (OPTIONAL | IDLE) + 1 : 1, "flag") &&
            (group == -1 || below(group, INT32_MAX, "group")) && allocated(core_add_step(c, kind, flags, group)));
    return PyLong_FromSize_t(c->forest.steps.len - 1);
}

METHOD(refine, REENTRANT) {
    unsigned long long tag;
    int test;
    REQUIRE(PARSE("Ki", &tag, &test) && is_slot(c, tested_slot(test)));
    forest_refine(&c->forest, tag, test);
    Py_RETURN_NONE;
}

METHOD(forget, REENTRANT) {
    int step;
    REQUIRE(PARSE("i", &step) && is_step(c, step));
    forest_forget(&c->forest, (u32)step);
    Py_RETURN_NONE;
}

METHOD(retire, EXCLUSIVE) {
    int group;
    return none_if(PARSE("i", &group) && below(group, INT32_MAX, "group") && allocated(core_retire(c, group)));
}

METHOD(limit, REENTRANT) {
    Py_ssize_t states, memory;
    REQUIRE(PARSE("nn", &states, &memory) && valid(states >= 0 && memory >= 0, "a limit cannot be negative"));
    c->store.limit = (size_t)states;
    c->budget.limit = (size_t)memory;
    Py_RETURN_NONE;
}

/* Breadth-first search */

static PyObject *stop_reason(Core *c, Status status) {
    static const char *const reasons[] = {[STOP_STATES] = "states", [STOP_MEMORY] = "memory", [STOP_POLL] = "poll"};
    c->stopped |= status != OK && status != MALFORMED;
    return status > STOP_POLL ? none_if(succeeded(status)) : Py_BuildValue("z", reasons[status]);
}

static bool has_level(Core *c) { return check(c->level_ends.len, PyExc_RuntimeError, "no level is sealed"); }

METHOD(add, EXCLUSIVE) {
    u32 index;
    REQUIRE(parse_canonical(c, args) &&
            succeeded(store_add(&c->store, c->next.words.at, c->layout.width, false, &index)));
    return optional(index);
}

METHOD(seal, EXCLUSIVE) {
    REQUIRE(PARSE("") && allocated(PUSH(&c->budget, c->level_ends, c->store.count)));
    return PyLong_FromSize_t(c->store.count - level_start(c, c->level_ends.len - 1));
}

METHOD(check, EXCLUSIVE) { return PARSE("") && has_level(c) ? stop_reason(c, WITHOUT_GIL(search_check(c))) : NULL; }

METHOD(expand, EXCLUSIVE) {
    REQUIRE(PARSE("") && has_level(c) && check(!c->stopped, PyExc_RuntimeError, "a search that stopped cannot go on"));
    return stop_reason(c, WITHOUT_GIL(search_expand(c)));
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
        sizes = append(sizes, PyLong_FromSize_t(c->level_ends.at[i] - level_start(c, i)));
    return sizes;
}

METHOD(stats, REENTRANT) {
    return Py_BuildValue("{snsnsnsnsnsn}", "states", (size_t)c->store.count, "transitions", (size_t)c->transitions,
                         "end_states", (size_t)c->end_states, "memory", (size_t)c->budget.used, "state_bits",
                         c->layout.bits.len, "nodes", c->forest.node_count);
}

METHOD(fired, REENTRANT) {
    PyObject *fired = PyList_New(0);
    for (size_t i = 0; fired && i < c->forest.steps.len; i++)
        fired = append(fired, PyBool_FromLong(c->forest.steps.at[i].fired));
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

METHOD(successors, EXCLUSIVE) {
    bool is_end;
    REQUIRE(parse_vector(c, args, &c->now) && succeeded(single_moves(c, &is_end)));
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < c->moves.len; i++) {
        const Move *move = &c->moves.at[i];
        PyObject *next = move->raises ? none_if(true) : (single_apply(c, move), new_vector(c, &c->next));
        list = append(list, Py_BuildValue("IIN", move->step, move->branch, next));
    }
    return list;
}

static bool is_predicate(Core *c, int step, bool has_before) {
    return is_step(c, step) && valid(c->forest.steps.at[step].kind != ACTION, "the step is not a predicate") &&
           valid(has_before || c->forest.steps.at[step].kind != EDGE, "an EDGE predicate needs two states");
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

/* The graph */

static bool has_graph(Core *c) { return check(c->graph.built, PyExc_RuntimeError, "no graph is built"); }

METHOD(build_graph, EXCLUSIVE) {
    long long levels;
    PyObject *given;
    Numbers order = {0};
    bool ok = PARSE("LO", &levels, &given) && below(levels, c->level_ends.len + 1, "level") &&
              read_each(c, given, read_number, &order) && allocated(core_fit(c));
    for (size_t i = 0; ok && i < order.len; i++)
        ok = is_step(c, order.at[i]);
    ok = ok && succeeded(WITHOUT_GIL(graph_build(c, (size_t)levels, order.at, order.len)));
    RELEASE(&c->budget, order);
    return none_if(ok);
}

METHOD(edges, EXCLUSIVE) {
    REQUIRE(PARSE("") && has_graph(c));
    size_t states = c->graph.states, count = graph_inner_edges(&c->graph);
    PyObject *offsets = new_bytes(NULL, 8 * (states + 1)), *targets = offsets ? new_bytes(NULL, 4 * count) : NULL;
    PyObject *steps = targets ? new_bytes(NULL, 4 * count) : NULL, *result = NULL;
    if (steps && succeeded(graph_export(c, inside(offsets), inside(targets), inside(steps))))
        result = Py_BuildValue("OOON", offsets, targets, steps, new_bytes(c->graph.ends.at, states));
    return drop(offsets, drop(targets, drop(steps, true))), result;
}

METHOD(label, EXCLUSIVE) {
    int step;
    PyObject *labels;
    REQUIRE(PARSE("i", &step) && has_graph(c) && is_predicate(c, step, false) &&
            (labels = new_bytes(NULL, c->graph.states)));
    u8 *bytes = inside(labels);
    if (!succeeded(WITHOUT_GIL(graph_label(c, (u32)step, bytes))))
        Py_CLEAR(labels);
    return labels;
}

METHOD(eventually, EXCLUSIVE) {
    static const char *const whys[] = {"holds", "ends", "loops", "repeats", "late"};
    Question q;
    size_t goals, afters, fair, counted, states = c->graph.states, actions = c->graph.actions;
    long long within;
    REQUIRE(PARSE("y#z#y#z#L", &q.goal, &goals, &q.after, &afters, &q.fairness, &fair, &q.counted, &counted, &within) &&
            has_graph(c) && valid(goals == states && (!q.after || afters == states), "a label has a byte a state") &&
            valid(fair >= actions && (!q.counted || counted >= actions), "fairness and counted have a byte a step") &&
            valid(!q.counted || within >= 0, "a bound cannot be negative"));
    for (size_t i = 0; i < actions; i++)
        REQUIRE(below(q.fairness[i], STRONG + 1, "fairness"));
    q.within = (u64)within;
    Findings found = {0};
    Lasso lasso = {.loop = NONE};
    bool ok = succeeded(WITHOUT_GIL(liveness_decide(c, &q, &found))) &&
              (found.why == HOLDS || succeeded(WITHOUT_GIL(lasso_find(c, &q, &found, &lasso))));
    PyObject *path = ok ? PyList_New(0) : NULL;
    for (size_t i = 0; path && i < lasso.path.len; i++)
        path = append(path, optional(lasso.path.at[i]));
    findings_free(c, &found);
    RELEASE(&c->budget, lasso.path);
    u32 worst = q.counted && (found.why == HOLDS || found.why == LATE) ? found.worst : NONE;
    return path ? Py_BuildValue("sNNNI", whys[found.why], optional(worst), path, optional(lasso.loop), lasso.start)
                : NULL;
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
            taken = append(taken, Py_BuildValue("II", w.taken.at[i], w.taken.at[i + 1]));
        finding = Py_BuildValue("inN", w.group, w.origin, taken);
    } else {
        finding = none_if(ok);
    }
    RELEASE(&c->budget, w.initial);
    RELEASE(&c->budget, w.taken);
    return finding ? Py_BuildValue("nnN", (size_t)w.runs_made, (size_t)w.steps_taken, finding) : NULL;
}

/* Batches */

METHOD(dump, EXCLUSIVE) {
    long long start, stop;
    PyObject *batch;
    REQUIRE(PARSE("LL", &start, &stop) && below(stop, c->store.count + 1, "state") &&
            below(start, (size_t)stop + 1, "range from") &&
            (batch = new_bytes(NULL, batch_bytes(c, (size_t)(stop - start)))));
    batch_dump(c, (size_t)start, (size_t)stop, inside(batch));
    return batch;
}

static bool read_slot_translation(Core *c, PyObject *item, void *into) {
    Translation *t = into;
    size_t first = t->values.len;
    long long slot;
    PyObject *pair = PySequence_Tuple(item), *values;
    bool ok = pair && PyArg_ParseTuple(pair, "LO", &slot, &values) && is_slot(c, slot) &&
              read_each(c, values, read_number, &t->values);
    for (size_t i = first; ok && i < t->values.len; i++)
        ok = is_value(c, slot, t->values.at[i]);
    return drop(pair, ok) &&
           allocated(PUSH(&c->budget, t->slots, (SlotTranslation){(u32)slot, first, t->values.len - first}));
}

METHOD(absorb, EXCLUSIVE) {
    const u8 *batch;
    size_t bytes;
    PyObject *given, *result = NULL;
    Translation t = {0};
    if (PARSE("y#O", &batch, &bytes, &given) && read_each(c, given, read_slot_translation, &t) &&
        allocated(core_fit(c)))
        result = stop_reason(c, WITHOUT_GIL(batch_absorb(c, batch, bytes, &t)));
    RELEASE(&c->budget, t.slots);
    RELEASE(&c->budget, t.values);
    return result;
}

METHOD(partition, EXCLUSIVE) {
    int rank, count;
    REQUIRE(PARSE("ii", &rank, &count) && below(count, 1 << 16, "count of") && below(rank, (size_t)count, "rank"));
    REQUIRE(check(!outbox_count(c, (u32)rank), PyExc_RuntimeError, "states are still queued for that rank"));
    c->rank = (u32)rank;
    c->ranks = count > 1 ? (u32)count : 0;
    Py_RETURN_NONE;
}

METHOD(owner, REENTRANT) {
    return parse_vector(c, args, &c->spare) ? optional(owner_of(c, state_hash(&c->layout, &c->spare))) : NULL;
}

METHOD(outbox, EXCLUSIVE) {
    int rank;
    PyObject *batch;
    REQUIRE(PARSE("i", &rank) && below(rank, MAX(c->ranks, 1), "rank") &&
            (batch = new_bytes(NULL, batch_bytes(c, outbox_count(c, (u32)rank)))));
    outbox_take(c, (u32)rank, inside(batch));
    return batch;
}

/* The type and the module */

static bool read_identities(Core *c, PyObject *item, UNUSED void *into) {
    long long size = PyLong_AsLongLong(item);
    return !(size == -1 && PyErr_Occurred()) &&
           valid(size >= 0 && size <= MAX_IDENTITIES - c->symmetry.identities,
                 "symmetry takes at most 1024 identities") &&
           allocated(symmetry_add_set(&c->symmetry, (u32)size));
}

static PyObject *new_core(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    static char *names[] = {"model", "threads", "symmetry", "constant_hash", NULL};
    PyObject *model, *symmetry = NULL;
    Py_ssize_t threads = 1;
    int constant_hash = 0;
    Self *self;
    REQUIRE(PyArg_ParseTupleAndKeywords(args, keywords, "O|$nOp", names, &model, &threads, &symmetry, &constant_hash) &&
            valid(threads > 0, "threads must be at least 1") && (self = (Self *)PyType_GenericAlloc(type, 0)));
    self->core = core_new((Host){self, learn, rename_fact, poll_model}, (size_t)threads, constant_hash);
    if (!allocated(self->core) || (symmetry && !read_each(self->core, symmetry, read_identities, NULL)))
        return drop((PyObject *)self, false), NULL;
    self->model = Py_NewRef(model);
    return (PyObject *)self;
}

static int traverse(Self *self, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE((PyObject *)self));
    Py_VISIT(self->model);
    return 0;
}

static int clear(Self *self) {
    Py_CLEAR(self->model);
    return 0;
}

static void dealloc(Self *self) {
    PyObject *type = (PyObject *)Py_TYPE((PyObject *)self);
    PyObject_GC_UnTrack(self);
    clear(self);
    Py_XDECREF(self->vectors[0]);
    Py_XDECREF(self->vectors[1]);
    if (self->core)
        core_free(self->core);
    PyObject_GC_Del(self);
    Py_DECREF(type);
}

#define M(name) {#name, py_##name, METH_VARARGS, NULL}
static PyMethodDef methods[] = {M(add_slot), M(add_value),  M(add_step), M(refine), M(forget),       M(retire),
                                M(limit),    M(add),        M(seal),     M(check),  M(expand),       M(witness),
                                M(levels),   M(stats),      M(fired),    M(state),  M(content_hash), M(canonical),
                                M(find),     M(successors), M(holds),    M(parent), M(build_graph),  M(edges),
                                M(label),    M(eventually), M(walk),     M(dump),   M(absorb),       M(partition),
                                M(owner),    M(outbox),     {0}};

static PyType_Slot slots[] = {{Py_tp_new, new_core}, {Py_tp_dealloc, dealloc}, {Py_tp_traverse, traverse},
                              {Py_tp_clear, clear},  {Py_tp_methods, methods}, {0}};
static PyType_Spec spec = {"mcheck._native.Core", sizeof(Self), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC, slots};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "mcheck._native", .m_size = -1};

PyMODINIT_FUNC PyInit__native(void) {
    PyObject *m = PyModule_Create(&definition), *type = m ? PyType_FromSpec(&spec) : NULL;
    if (!type || !(Stopped = PyErr_NewException("mcheck._native.Stopped", NULL, NULL)) ||
        PyModule_AddObjectRef(m, "Core", type) || PyModule_AddObjectRef(m, "Stopped", Stopped) ||
        PyModule_AddStringConstant(m, "VERSION", MCHECK_VERSION) || PyModule_AddIntMacro(m, ACTION) ||
        PyModule_AddIntMacro(m, STATE) || PyModule_AddIntMacro(m, END) || PyModule_AddIntMacro(m, EDGE) ||
        PyModule_AddIntMacro(m, LABEL) || PyModule_AddIntMacro(m, OPTIONAL) || PyModule_AddIntMacro(m, IDLE) ||
        PyModule_AddIntMacro(m, RAISED))
        Py_CLEAR(m);
    Py_XDECREF(type);
    return m;
}
