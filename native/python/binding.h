/* What the files of the Python binding share. mcheck/_native.pyi says what each method does. Every number
 * that comes from Python is checked in this folder, and the rest of the core trusts it. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "../single.h"

typedef struct {
    PyObject_HEAD Core *core;
    PyObject *model, *oracle;
    PyObject *handles;       /* a list that keeps alive what the machine refers to */
    PyObject *vectors[2];    /* those last given to `learn` */
    PyThreadState *released; /* while the core runs without the GIL */
    bool busy;               /* in a call that may call the model */
} Self;

extern PyObject *Stopped;

/* Put another function in a slot of each class in a list, and of each slot wrapper, from which new classes copy it. */
void replace_slot(PyObject *holders, void *old, void *new);

/* Conversions */

static inline bool check(bool condition, PyObject *type, const char *message) {
    if (!condition)
        PyErr_SetString(type, message);
    return condition;
}

static inline bool valid(bool condition, const char *message) { return check(condition, PyExc_ValueError, message); }
static inline bool allocated(bool condition) {
    return check(condition, PyExc_MemoryError, "the core is out of memory");
}

static inline bool below(long long number, size_t bound, const char *what) {
    if (number >= 0 && (size_t)number < bound)
        return true;
    PyErr_Format(PyExc_ValueError, "there is no %s %lld", what, number);
    return false;
}

static inline bool is_slot(Core *c, long long slot) { return below(slot, c->layout.slots.len, "slot"); }
static inline bool is_step(Core *c, long long step) { return below(step, c->forest.steps.len, "step"); }
static inline bool is_value(Core *c, long long slot, long long value) {
    return is_slot(c, slot) && below(value, value_count(&c->layout, (u32)slot), "value");
}

static inline bool succeeded(Status status) {
    return status == OK || (status != HOST_ERROR && allocated(status != STOP_MEMORY) &&
                            check(status != STOP_POLL, Stopped, "the call was stopped") &&
                            valid(status != MALFORMED, "the batch is malformed, or does not fit its translation") &&
                            check(false, PyExc_SystemError, "the core contradicts itself"));
}

static inline PyObject *none_if(bool done) { return done ? Py_NewRef(Py_None) : NULL; }
static inline PyObject *optional(u32 number) {
    return number == NONE ? none_if(true) : PyLong_FromUnsignedLong(number);
}

/* These two take over the references they are given, which may be NULL after an error. */
static inline PyObject *appended(PyObject *list, PyObject *item) {
    if (list && (!item || PyList_Append(list, item) < 0))
        Py_CLEAR(list);
    Py_XDECREF(item);
    return list;
}

static inline bool drop(PyObject *object, bool result) {
    Py_XDECREF(object);
    return result;
}

typedef bool Reader(Core *, PyObject *item, void *into);

static inline bool read_each(Core *c, PyObject *sequence, Reader *read, void *into) {
    PyObject *items = PySequence_Tuple(sequence);
    bool ok = items != NULL;
    for (Py_ssize_t i = 0, count = ok ? PyTuple_Size(items) : 0; ok && i < count; i++)
        ok = read(c, PyTuple_GetItem(items, i), into);
    return drop(items, ok);
}

static inline bool read_number(Core *c, PyObject *item, void *numbers) {
    long long number = PyLong_AsLongLong(item);
    return !(number == -1 && PyErr_Occurred()) && below(number, INT32_MAX, "number") &&
           allocated(PUSH(&c->budget, *(Numbers *)numbers, (u32)number));
}

static inline bool read_numbers(Core *c, const char *bytes, Py_ssize_t size, State *state) {
    if (!allocated(state_fit(&c->layout, state)) ||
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

static inline bool read_vector(Core *c, PyObject *vector, void *state) {
    char *bytes;
    Py_ssize_t size;
    return PyBytes_AsStringAndSize(vector, &bytes, &size) == 0 && read_numbers(c, bytes, size, state);
}

static inline PyObject *new_bytes(const void *bytes, size_t size) {
    return PyBytes_FromStringAndSize(bytes, (Py_ssize_t)size);
}
static inline void *inside(PyObject *bytes) { return PyBytes_AsString(bytes); }
static inline PyObject *new_vector(Core *c, const State *state) {
    return new_bytes(state->values.at, 4 * c->layout.slots.len);
}

/* The GIL */

static inline void release_gil(Self *self) { self->released = PyThreadState_Get(), PyEval_SaveThread(); }

static inline bool take_gil(Self *self) {
    PyThreadState *thread = self->released;
    if (thread)
        PyEval_RestoreThread(thread), self->released = NULL;
    return thread;
}

static inline Status resume(Self *self, bool was_released, Status status) {
    if (was_released)
        release_gil(self);
    return status;
}

static inline Status with_gil_again(Self *self, Status status) { return take_gil(self), status; }
#define WITHOUT_GIL(call) (release_gil(self), with_gil_again(self, call))

/* Methods. A REENTRANT one may be called from the model's callbacks. */

typedef PyObject *Method(Self *, Core *, PyObject *args);
enum { EXCLUSIVE, REENTRANT };

static inline PyObject *call(Self *self, Method *method, bool reentrant, PyObject *args) {
    if (!check(self->model && !self->released && (reentrant || !self->busy), PyExc_RuntimeError, "the core is in use"))
        return NULL;
    if (reentrant)
        return method(self, self->core, args);
    self->busy = true;
    PyObject *result = succeeded(core_update(self->core)) ? method(self, self->core, args) : NULL;
    self->busy = false;
    return result;
}

#define UNUSED __attribute__((unused))
#define METHOD(name, access)                                                                                    \
    static Method do_##name;                                                                                    \
    PyObject *py_##name(PyObject *self, PyObject *args) { return call((Self *)self, do_##name, access, args); } \
    static PyObject *do_##name(UNUSED Self *self, Core *c, UNUSED PyObject *args)
#define PARSE(...) PyArg_ParseTuple(args, __VA_ARGS__)
#define REQUIRE(condition) \
    if (!(condition))      \
    return NULL

static inline bool parse_vector(Core *c, PyObject *args, State *into) {
    PyObject *vector;
    return PARSE("S", &vector) && read_vector(c, vector, into);
}

static inline bool parse_canonical(Core *c, PyObject *args) {
    return parse_vector(c, args, &c->next) && succeeded(single_canonical(c, &c->next));
}

Host python_host(Self *);
bool add_machine_names(PyObject *module);
bool add_snapshot_type(PyObject *module);

static inline PyObject *stop_reason(Core *c, Status status) {
    static const char *const reasons[] = {[STOP_STATES] = "states", [STOP_MEMORY] = "memory", [STOP_POLL] = "poll"};
    c->stopped |= status != OK && status != MALFORMED;
    return status > STOP_POLL ? none_if(succeeded(status)) : Py_BuildValue("z", reasons[status]);
}

static inline bool is_predicate(Core *c, int step, bool has_before) {
    return is_step(c, step) && valid(c->forest.steps.at[step].kind != ACTION, "the step is not a predicate") &&
           valid(has_before || c->forest.steps.at[step].kind != EDGE, "an EDGE predicate needs two states");
}
