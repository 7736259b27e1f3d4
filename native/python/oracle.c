/* The machine's questions to Python, and its values as Python objects. */
#include "oracle.h"

bool read_value(Core *c, long long reference, Value *value) {
    if (reference & 1) {
        *value = (Value)reference;
        return valid(fits(int_of(*value)), "the integer is too large");
    }
    if (!below(reference / 2, c->machine->constants.len, "constant"))
        return false;
    *value = (Value)c->machine->constants.at[reference / 2];
    return true;
}

/* NULL with no error set for a value that only the machine can hold, such as a closure. */
static PyObject *exported(Self *self, Value v);

static PyObject *exported_items(Self *self, const Object *o) {
    size_t count = o->type == T_RANGE ? 3 : (size_t)o->len * stride(o);
    PyObject *items = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; items && i < count; i++) {
        PyObject *item = exported(self, o->items[i]);
        if (!item || PyTuple_SetItem(items, (Py_ssize_t)i, item) < 0)
            Py_CLEAR(items);
    }
    return items;
}

static PyObject *exported(Self *self, Value v) {
    const Object *o = object_of(v);
    if (is_int(v))
        return PyLong_FromLongLong(int_of(v));
    if (!v || v == V_NONE || v == V_TRUE || v == V_FALSE)
        return Py_NewRef(v == V_TRUE ? Py_True : v == V_FALSE ? Py_False : Py_None);
    if (v == V_ABSENT)
        return PyObject_GetAttrString(self->oracle, "absent");
    if (o->handle)
        return Py_NewRef((PyObject *)o->handle);
    PyObject *items = o->type >= T_TUPLE && o->type <= T_SLICE ? exported_items(self, o) : NULL;
    if (!items || (o->type == T_TUPLE && !o->cls))
        return items;
    PyObject *extra = exported(self, o->extra), *cls = o->cls ? o->cls->handle : Py_None;
    PyObject *built = extra ? PyObject_CallMethod(self->oracle, "rebuild", "iOOO", o->type, cls, items, extra) : NULL;
    return drop(items, drop(extra, true)), built;
}

static Status ask_python(void *host, Question question, Value a, Value b, Value *answer) {
    Self *self = host;
    bool released = take_gil(self);
    PyObject *first = exported(self, a), *second = first ? exported(self, b) : NULL, *reply = NULL;
    if (second)
        reply = PyObject_CallMethod(self->oracle, "ask", "iOO", question, first, second);
    else if (!PyErr_Occurred())
        reply = PyObject_CallMethod(self->oracle, "refuse_closure", NULL);
    long long reference = reply ? PyLong_AsLongLong(reply) : 0;
    bool ok = !PyErr_Occurred() && read_value(self->core, reference, answer) && valid(*answer, "an answer is a value");
    return resume(self, released, drop(first, drop(second, drop(reply, ok))) ? OK : HOST_ERROR);
}

PyObject *exported_reason(const Reason *reason) {
    PyObject *text = reason->text ? PyUnicode_FromString(reason->text) : Py_NewRef((PyObject *)reason->refusal);
    return Py_BuildValue("NOIO", text, reason->file ? (PyObject *)reason->file : Py_None, reason->line,
                         reason->doubts_order ? Py_True : Py_False);
}

static Status fell_back(void *host, u32 step, const Reason *reason) {
    Self *self = host;
    bool released = take_gil(self);
    PyObject *reply = PyObject_CallMethod(self->model, "fell_back", "IN", step, exported_reason(reason));
    return resume(self, released, drop(reply, reply) ? OK : HOST_ERROR);
}

static Status disagreed(void *host, u32 step) {
    Self *self = host;
    bool released = take_gil(self);
    PyObject *reply = PyObject_CallMethod(self->model, "disagreed", "I", step);
    return resume(self, released, drop(reply, reply) ? OK : HOST_ERROR);
}

Oracle python_oracle(Self *self) { return (Oracle){self, ask_python, fell_back, disagreed}; }
