/* Sends the calls of a function that is written in C to a Python handler.
 *
 * Rebinding `time.sleep` would miss `from time import sleep`, default arguments, partials and the methods of
 * objects that exist already. All of those call through one pointer in the function's PyMethodDef, so that
 * pointer is what gets replaced. A built-in hashes by it, so its hash is another while it is intercepted. */
#include "binding.h"

typedef struct {
    PyMethodDef *live, original;
    PyObject *handler;
} Interception;

#define MOST_INTERCEPTIONS 384
static Interception table[MOST_INTERCEPTIONS];

/* (first, *items) */
static PyObject *tuple_after(PyObject *first, PyObject *const *items, Py_ssize_t count) {
    PyObject *tuple = PyTuple_New(count + 1);
    for (Py_ssize_t i = 0; tuple && i <= count; i++)
        PyTuple_SetItem(tuple, i, Py_NewRef(i ? items[i - 1] : first));
    return tuple;
}

static PyObject *call_vector(PyObject *handler, PyObject *original, PyObject *const *items, Py_ssize_t count,
                             PyObject *names) {
    PyObject *args = tuple_after(original, items, count), *keywords = PyDict_New();
    bool made = args && keywords;
    for (Py_ssize_t i = 0; made && names && i < PyTuple_Size(names); i++)
        made = !PyDict_SetItem(keywords, PyTuple_GetItem(names, i), items[count + i]);
    PyObject *result = made ? PyObject_Call(handler, args, keywords) : NULL;
    Py_XDECREF(args);
    Py_XDECREF(keywords);
    return result;
}

static PyObject *call_tuple(PyObject *handler, PyObject *original, PyObject *given, PyObject *keywords) {
    PyObject *first = PyTuple_Pack(1, original), *args = first ? PySequence_Concat(first, given) : NULL;
    PyObject *result = args ? PyObject_Call(handler, args, keywords) : NULL;
    Py_XDECREF(first);
    Py_XDECREF(args);
    return result;
}

/* The function's calling convention says how many of a, b, c and d were passed, and what they are. */
static PyObject *forward(Interception *it, PyObject *self, void *a, void *b, void *c, void *d) {
    int flags = it->original.ml_flags;
    bool has_keywords = flags & METH_KEYWORDS;
    PyObject *original = PyCMethod_New(&it->original, self, NULL, flags & METH_METHOD ? a : NULL), *result;
    if (!original)
        return NULL;
    PyObject *handler = Py_NewRef(it->handler), *only = a;
    if (flags & METH_METHOD)
        result = call_vector(handler, original, b, (Py_ssize_t)c, d);
    else if (flags & METH_FASTCALL)
        result = call_vector(handler, original, a, (Py_ssize_t)b, has_keywords ? c : NULL);
    else if (flags & METH_VARARGS)
        result = call_tuple(handler, original, a, has_keywords ? b : NULL);
    else
        result = call_vector(handler, original, &only, flags & METH_O ? 1 : 0, NULL);
    Py_DECREF(handler);
    Py_DECREF(original);
    return result;
}

/* A C function carries no data, so each entry of the table has a function of its own. */
#define EIGHT(X, high) X(high, 0) X(high, 1) X(high, 2) X(high, 3) X(high, 4) X(high, 5) X(high, 6) X(high, 7)
#define FOUR_EIGHTS(X, a, b, c, d) EIGHT(X, a) EIGHT(X, b) EIGHT(X, c) EIGHT(X, d)
#define EACH_ENTRY(X) \
    FOUR_EIGHTS(X, 0, 1, 2, 3) FOUR_EIGHTS(X, 4, 5, 6, 7) FOUR_EIGHTS(X, 8, 9, 10, 11) FOUR_EIGHTS(X, 12, 13, 14, 15) \
    FOUR_EIGHTS(X, 16, 17, 18, 19) FOUR_EIGHTS(X, 20, 21, 22, 23) FOUR_EIGHTS(X, 24, 25, 26, 27) \
    FOUR_EIGHTS(X, 28, 29, 30, 31) FOUR_EIGHTS(X, 32, 33, 34, 35) FOUR_EIGHTS(X, 36, 37, 38, 39) \
    FOUR_EIGHTS(X, 40, 41, 42, 43) FOUR_EIGHTS(X, 44, 45, 46, 47)
#define DEFINE(high, low)                                                                            \
    static PyObject *trampoline_##high##_##low(PyObject *self, void *a, void *b, void *c, void *d) { \
        return forward(&table[8 * high + low], self, a, b, c, d);                                    \
    }
#define NAME(high, low) (PyCFunction)(void (*)(void)) trampoline_##high##_##low,
EACH_ENTRY(DEFINE)
static const PyCFunction trampolines[MOST_INTERCEPTIONS] = {EACH_ENTRY(NAME)};

/* The stable ABI has no accessor for this, so the layout is checked against the accessor that it does have. */
static PyMethodDef *definition_of(PyObject *function) {
    struct {
        PyObject_HEAD PyMethodDef *definition;
    } *layout = (void *)function;
    REQUIRE(check(PyCFunction_Check(function), PyExc_TypeError, "only a built-in function can be intercepted") &&
            valid(layout->definition->ml_meth == PyCFunction_GetFunction(function), "unknown layout of functions"));
    return layout->definition;
}

PyObject *py_intercept(UNUSED PyObject *module, PyObject *args) {
    PyObject *function, *handler;
    PyMethodDef *live;
    REQUIRE(PyArg_ParseTuple(args, "OO", &function, &handler) && (live = definition_of(function)));
    size_t at = 0;
    while (at < MOST_INTERCEPTIONS && table[at].live && table[at].live != live)
        at++;
    REQUIRE(valid(at < MOST_INTERCEPTIONS, "too many functions are intercepted"));
    Interception *it = &table[at];
    if (!it->live)
        *it = (Interception){live, *live, Py_NewRef(Py_None)};
    PyObject *earlier = it->handler;
    it->handler = Py_NewRef(handler);
    live->ml_meth = handler == Py_None ? it->original.ml_meth : trampolines[at];
    return earlier;
}

PyObject *py_unintercepted(UNUSED PyObject *module, PyObject *args) {
    PyObject *function;
    PyMethodDef *live;
    REQUIRE(PyArg_ParseTuple(args, "O", &function) && (live = definition_of(function)) &&
            valid(!(live->ml_flags & METH_METHOD), "the method needs its defining class"));
    for (size_t at = 0; at < MOST_INTERCEPTIONS; at++)
        if (table[at].live == live)
            return PyCMethod_New(&table[at].original, PyCFunction_GetSelf(function), NULL, NULL);
    return Py_NewRef(function);
}

PyObject *py_defined_in(UNUSED PyObject *module, PyObject *args) {
    PyObject *holder;
    const char *name;
    REQUIRE(PyArg_ParseTuple(args, "O!s", &PyModule_Type, &holder, &name));
    PyModuleDef *definition = PyModule_GetDef(holder);
    for (PyMethodDef *method = definition ? definition->m_methods : NULL; method && method->ml_name; method++)
        if (!strcmp(method->ml_name, name))
            return PyCMethod_New(method, holder, NULL, NULL);
    Py_RETURN_NONE;
}

/* How many words of a type reach past tp_init, and how many a slot's wrapper, such as `object.__hash__`, has. */
enum { WORDS_OF_TYPE = 38, WORDS_OF_WRAPPER = 7 };

/* The stable ABI can read a slot but not write one, so the slot is found by its value. */
void replace_slot(PyObject *holders, void *old, void *new) {
    for (Py_ssize_t i = 0; i < PyList_Size(holders); i++) {
        PyObject *holder = PyList_GetItem(holders, i);
        bool is_wrapper = Py_TYPE(holder) == &PyWrapperDescr_Type;
        size_t words = PyType_Check(holder) ? WORDS_OF_TYPE : is_wrapper ? WORDS_OF_WRAPPER : 0;
        for (void **word = (void **)holder; words--; word++)
            if (*word == old)
                *word = new;
    }
}

/* The watcher outlasts its classes' release, since a class that is made meanwhile may inherit these slots. */
static PyObject *watcher;
typedef struct {
    PyObject *holders; /* a list of the one class */
    void *compare, *hash;
} Watched;
static Watched *watched;
static size_t watched_count;

static PyObject *compare_watched(PyObject *one, PyObject *other, int operator) {
    return PyObject_CallMethod(watcher, "compare", "OOi", one, other, operator);
}

static Py_hash_t hash_watched(PyObject *object) {
    PyObject *number = PyObject_CallMethod(watcher, "hash", "(O)", object);
    Py_hash_t hash = number ? PyLong_AsSsize_t(number) : -1;
    if (number && hash == -1) { /* as Python does with what a `__hash__` gives */
        PyErr_Clear();
        hash = PyObject_Hash(number);
    }
    Py_XDECREF(number);
    return hash;
}

PyObject *py_watch_equality(UNUSED PyObject *module, PyObject *args) {
    PyTypeObject *cls;
    PyObject *given, *earlier = watcher;
    REQUIRE(PyArg_ParseTuple(args, "O!O", &PyType_Type, &cls, &given));
    Watched *grown = PyMem_Realloc(watched, (watched_count + 1) * sizeof *watched);
    if (!grown)
        return PyErr_NoMemory();
    watched = grown;
    Watched it = {Py_BuildValue("[O]", cls), PyType_GetSlot(cls, Py_tp_richcompare), PyType_GetSlot(cls, Py_tp_hash)};
    REQUIRE(it.holders);
    watched[watched_count++] = it;
    watcher = Py_NewRef(given);
    if (it.compare)
        replace_slot(it.holders, it.compare, (void *)compare_watched);
    if (it.hash && it.hash != (void *)PyObject_HashNotImplemented)
        replace_slot(it.holders, it.hash, (void *)hash_watched);
    Py_XDECREF(earlier);
    Py_RETURN_NONE;
}

PyObject *py_unwatch_equality(UNUSED PyObject *module, UNUSED PyObject *args) {
    while (watched_count) {
        Watched it = watched[--watched_count];
        replace_slot(it.holders, (void *)compare_watched, it.compare);
        replace_slot(it.holders, (void *)hash_watched, it.hash);
        Py_DECREF(it.holders);
    }
    Py_RETURN_NONE;
}

/* Python refuses to assign `__class__` on an instance of a built-in class. The earlier class is never released. */
PyObject *py_change_class(UNUSED PyObject *module, PyObject *args) {
    PyObject *object;
    PyTypeObject *subclass;
    REQUIRE(PyArg_ParseTuple(args, "OO!", &object, &PyType_Type, &subclass) &&
            valid(PyType_IsSubtype(subclass, Py_TYPE(object)) || PyType_IsSubtype(Py_TYPE(object), subclass),
                  "expected a subclass or a parent"));
    Py_INCREF((PyObject *)subclass);
    Py_SET_TYPE(object, subclass);
    Py_RETURN_NONE;
}

/* This is in C so that the function sees its real caller's frame, as `super()`, `locals()` and logging need to. */
PyObject *py_announce(UNUSED PyObject *module, PyObject *args, PyObject *keywords) {
    Py_ssize_t count = PyTuple_Size(args);
    PyObject *rest, *result = NULL;
    REQUIRE(valid(count >= 3, "expected a hook, a site and a function") && (rest = PyTuple_GetSlice(args, 3, count)));
    PyObject *function = PyTuple_GetItem(args, 2);
    PyObject *after = PyObject_CallFunctionObjArgs(PyTuple_GetItem(args, 0), PyTuple_GetItem(args, 1), function, rest,
                                                   keywords ? keywords : Py_None, NULL);
    if (after) { /* this call is not the user's, so it must not bring theirs nearer to the limit of recursion */
        Py_LeaveRecursiveCall();
        result = PyObject_Call(function, rest, keywords);
        if (Py_EnterRecursiveCall(""))
            Py_CLEAR(result);
    }
    if (after && after != Py_None) {
        PyObject *type, *error, *traceback;
        PyErr_Fetch(&type, &error, &traceback);
        PyObject *answer = PyObject_CallFunctionObjArgs(after, result ? result : Py_None, NULL);
        if (!answer)
            Py_CLEAR(result);
        if (type)
            PyErr_Restore(type, error, traceback);
        Py_XDECREF(answer);
    }
    Py_XDECREF(after);
    Py_DECREF(rest);
    return result;
}
