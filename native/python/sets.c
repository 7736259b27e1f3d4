/* Tells Python of each walk of a set, and on request lets it decide the order, whoever walks it.
 *
 * A set of strings is in the order of their hashes, and those follow PYTHONHASHSEED. The seed cannot be changed in a
 * running interpreter, since its tables hold hashes already. So the tables stay, and only iteration is redirected. */
#include "binding.h"

static PyObject *note, *muted, *arrange, *offset_name;
static PyInterpreterState *home;
static bool arranges_methods;
static _Thread_local bool is_noting;

typedef PyObject *(*VectorCall)(PyObject *, PyObject *const *, size_t, PyObject *);
static getiterfunc iterate_table;
static reprfunc show_table;
static VectorCall make_list;
static initproc fill_list;
static binaryfunc add_to_list;
static PyCFunction pop_member, extend_list, from_keys, sort_items, hash_value;

enum { MOST_GATHERED = 64 }; /* members of one set, so that `next(iter(a_set))` in a loop stays quick */

static bool is_watching(void) { return note && !arrange && !is_noting && PyInterpreterState_Get() == home; }

static bool hashes_like(PyObject *value, PyTypeObject *type) {
    return PyType_GetSlot(Py_TYPE(value), Py_tp_hash) == PyType_GetSlot(type, Py_tp_hash);
}

/* Adds the texts in a member to `heard`, and None for anything else that may follow the seed. An object of the user's
 * must not be kept alive. */
static bool gather_member(PyObject *heard, PyObject *member, int depth) {
    if (PyUnicode_CheckExact(member) || PyBytes_CheckExact(member))
        return !PySet_Add(heard, member);
    if (PyTuple_CheckExact(member) && depth) {
        for (Py_ssize_t at = 0; at < PyTuple_Size(member); at++)
            if (!gather_member(heard, PyTuple_GetItem(member, at), depth - 1))
                return false;
        return true;
    }
    return hashes_like(member, &PyLong_Type) || hashes_like(member, &PyFloat_Type) ||
           hashes_like(member, &PyBaseObject_Type) || !PySet_Add(heard, Py_None);
}

static void gather(PyObject *heard, PyObject *set) {
    enum { DEEPEST = 4, MOST_HEARD = 10000 }; /* which bound the recursion and the memory */
    if (PySet_Size(heard) > MOST_HEARD)
        return;
    if (!PyAnySet_Check(set)) {
        gather_member(heard, set, DEEPEST);
        return;
    }
    PyObject *members = iterate_table(set), *member;
    for (int left = MOST_GATHERED; members && left && (member = PyIter_Next(members)); left--)
        if (!drop(member, gather_member(heard, member, DEEPEST)))
            break;
    Py_XDECREF(members);
}

/* `subject` is a set that is walked, or what `hash` is given. False after an error that is no Exception, such as an
 * interrupt. Any other must not reach the code that walks. */
static bool told(PyObject *subject, bool gathers) {
    PyFrameObject *frame = is_watching() ? PyEval_GetFrame() : NULL;
    if (!frame)
        return true;
    PyObject *code = (PyObject *)PyFrame_GetCode(frame), *offset = PyObject_GetAttr((PyObject *)frame, offset_name);
    PyObject *site = offset ? PyLong_FromSize_t((size_t)code ^ (size_t)PyLong_AsLong(offset) << 47) : NULL;
    PyObject *heard = site ? Py_XNewRef(PyDict_GetItem(muted, site)) : NULL;
    if (site && !heard) {
        is_noting = true;
        Py_XDECREF(PyObject_CallFunctionObjArgs(note, subject, frame, site, NULL));
        is_noting = false;
    } else if (heard && heard != Py_None && gathers)
        gather(heard, subject);
    Py_DECREF(code);
    Py_XDECREF(offset);
    Py_XDECREF(site);
    Py_XDECREF(heard);
    if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_Exception))
        PyErr_Clear();
    return !PyErr_Occurred();
}

static bool noted(PyObject *set) { return !note || PySet_Size(set) < 2 || told(set, true); }

static PyObject *iterate(PyObject *set) {
    PyObject *raw = noted(set) ? iterate_table(set) : NULL;
    if (!raw || !arrange || PySet_Size(set) < 2)
        return raw;
    PyObject *arranged = PyObject_CallFunctionObjArgs(arrange, set, raw, NULL);
    Py_DECREF(raw);
    return arranged;
}

/* From Python 3.13 on, `list`, `+=` and `repr` read a set's table without asking for an iterator. */
static PyObject *list_by_iterating(PyObject *type, PyObject *const *arguments, size_t count, PyObject *names) {
    if (names || count << 1 != 2 || !PyAnySet_CheckExact(arguments[0])) /* the top bit of `count` is a flag */
        return make_list(type, arguments, count, names);
    PyObject *iterator = iterate(arguments[0]);
    PyObject *list = iterator ? PySequence_List(iterator) : NULL;
    Py_XDECREF(iterator);
    return list;
}

static int fill_by_iterating(PyObject *list, PyObject *args, PyObject *keywords) {
    if (PyTuple_Size(args) != 1 || !PyAnySet_CheckExact(PyTuple_GetItem(args, 0)))
        return fill_list(list, args, keywords);
    PyObject *iterated = Py_BuildValue("(N)", iterate(PyTuple_GetItem(args, 0)));
    int result = iterated ? fill_list(list, iterated, keywords) : -1;
    Py_XDECREF(iterated);
    return result;
}

static PyObject *add_by_iterating(PyObject *list, PyObject *items) {
    PyObject *iterable = PyAnySet_CheckExact(items) ? iterate(items) : Py_NewRef(items);
    PyObject *result = iterable ? add_to_list(list, iterable) : NULL;
    Py_XDECREF(iterable);
    return result;
}

static PyObject *show_by_iterating(PyObject *set) {
    if (!PyAnySet_CheckExact(set) || PySet_Size(set) < 2)
        return show_table(set);
    if (!arrange)
        return noted(set) ? show_table(set) : NULL;
    int entered = Py_ReprEnter(set);
    if (entered)
        return entered < 0 ? NULL : show_table(set);
    PyObject *list = list_by_iterating((PyObject *)&PyList_Type, &set, 1, NULL);
    PyObject *listed = list ? PyObject_Repr(list) : NULL;
    PyObject *members = listed ? PyUnicode_Substring(listed, 1, PyUnicode_GetLength(listed) - 1) : NULL;
    PyObject *text = members ? PyUnicode_FromFormat(PySet_CheckExact(set) ? "{%U}" : "frozenset({%U})", members) : NULL;
    Py_ReprLeave(set);
    Py_XDECREF(list);
    Py_XDECREF(listed);
    Py_XDECREF(members);
    return text;
}

/* These methods read the table too. Unless `arranges_methods`, they are only noted here: a fork intercepts them. */
#define MOST_POPPED 256 /* each pop lists the whole set, so emptying a larger one would be slow */

static PyObject *pop_noted(PyObject *set, PyObject *unused) {
    if (arranges_methods && PySet_Size(set) > 1 && PySet_Size(set) <= MOST_POPPED) {
        PyObject *raw = iterate_table(set);
        PyObject *arranged = raw ? PyObject_CallFunctionObjArgs(arrange, set, raw, NULL) : NULL;
        bool is_unchanged = arranged && arranged == raw;
        PyObject *member = arranged && !is_unchanged ? PyIter_Next(arranged) : NULL;
        Py_XDECREF(raw);
        Py_XDECREF(arranged);
        if (member && PySet_Discard(set, member) < 0)
            Py_CLEAR(member);
        if (!is_unchanged)
            return member;
    }
    /* To look for the members of a large set at each pop would take quadratic time. */
    return PySet_Size(set) < 2 || told(set, PySet_Size(set) <= MOST_GATHERED) ? pop_member(set, unused) : NULL;
}

static PyObject *extend_noted(PyObject *list, PyObject *items) {
    if (arranges_methods && PyAnySet_CheckExact(items)) {
        PyObject *iterator = iterate(items), *result = iterator ? extend_list(list, iterator) : NULL;
        Py_XDECREF(iterator);
        return result;
    }
    return !PyAnySet_CheckExact(items) || noted(items) ? extend_list(list, items) : NULL;
}

static PyObject *from_keys_noted(PyObject *type, PyObject *const *arguments, Py_ssize_t count) {
    REQUIRE(!count || !PyAnySet_CheckExact(arguments[0]) || noted(arguments[0]));
    PyObject *(*make)(PyObject *, PyObject *const *, Py_ssize_t) = (void *)from_keys;
    if (!arranges_methods || !count || count > 2 || !PyAnySet_CheckExact(arguments[0]))
        return make(type, arguments, count);
    PyObject *iterated[] = {iterate(arguments[0]), arguments[count - 1]};
    PyObject *result = iterated[0] ? make(type, iterated, count) : NULL;
    Py_XDECREF(iterated[0]);
    return result;
}

static PyObject *sorted_noted(PyObject *module, PyObject *const *arguments, size_t count, PyObject *names) {
    REQUIRE(!count || !names || !PyAnySet_CheckExact(arguments[0]) || noted(arguments[0]));
    return ((VectorCall)(void *)sort_items)(module, arguments, count, names);
}

static PyObject *hash_noted(PyObject *module, PyObject *value) {
    return PyLong_CheckExact(value) || told(value, true) ? hash_value(module, value) : NULL;
}

/* A built-in's hash is that of its C function. One that is replaced keeps its hash, since it may be a key already. */
enum { MOST_REPLACED = 5 };
static struct {
    PyMethodDef *definition;
    PyCFunction old, new;
} replaced[MOST_REPLACED];
static size_t replaced_count;
static hashfunc hash_function;

static Py_hash_t hash_as_before(PyObject *function) {
    PyCFunction present = PyCFunction_GetFunction(function);
    for (size_t at = 0; at < replaced_count; at++)
        if (present == replaced[at].new && present == replaced[at].definition->ml_meth) {
            replaced[at].definition->ml_meth = replaced[at].old;
            Py_hash_t hash = hash_function(function);
            replaced[at].definition->ml_meth = present;
            return hash;
        }
    return hash_function(function);
}

static bool replace_function(PyMethodDef *table, const char *name, int flags, void *new, PyCFunction *old) {
    for (PyMethodDef *method = table; method->ml_name && replaced_count < MOST_REPLACED; method++)
        if (!strcmp(method->ml_name, name) && method->ml_flags == flags) {
            replaced[replaced_count].definition = method;
            replaced[replaced_count].old = *old = method->ml_meth;
            replaced[replaced_count++].new = method->ml_meth = (PyCFunction)new;
            return true;
        }
    return valid(false, "unknown built-in functions");
}

static bool replace_method(PyTypeObject *type, const char *name, int flags, void *new, PyCFunction *old) {
    return replace_function(PyType_GetSlot(type, Py_tp_methods), name, flags, new, old);
}

/* Positions in PyTypeObject, in words. The stable ABI cannot read the last, so its place is checked by the first. */
enum { SEQUENCE_SLOT = 13, NEW_SLOT = 39, VECTORCALL_SLOT = 50 };
enum { ADD_SLOT = 8 }; /* in PySequenceMethods */

PyObject *py_watch_sets(UNUSED PyObject *module, PyObject *args) {
    PyObject *holders, *handler, *sites, *builtins;
    void **list_slots = (void **)&PyList_Type;
    REQUIRE(PARSE("O!OO!O!", &PyList_Type, &holders, &handler, &PyDict_Type, &sites, &PyModule_Type, &builtins) &&
            valid(PyModule_GetDef(builtins), "not the built-in module") &&
            valid(list_slots[NEW_SLOT] == PyType_GetSlot(&PyList_Type, Py_tp_new), "unknown layout of types"));
    note = handler == Py_None ? NULL : Py_NewRef(handler), muted = Py_NewRef(sites);
    if (home)
        Py_RETURN_NONE;
    REQUIRE(offset_name = PyUnicode_InternFromString("f_lasti"));
    PyMethodDef *functions = PyModule_GetDef(builtins)->m_methods;
    home = PyInterpreterState_Get();
    hash_function = (hashfunc)PyType_GetSlot(&PyCFunction_Type, Py_tp_hash);
    replace_slot(holders, (void *)hash_function, (void *)hash_as_before);
    iterate_table = (getiterfunc)PyType_GetSlot(&PySet_Type, Py_tp_iter);
    show_table = (reprfunc)PyType_GetSlot(&PySet_Type, Py_tp_repr);
    replace_slot(holders, (void *)iterate_table, (void *)iterate);
    if (Py_Version >= 0x030d0000) {
        make_list = (VectorCall)list_slots[VECTORCALL_SLOT];
        list_slots[VECTORCALL_SLOT] = (void *)list_by_iterating;
        replace_slot(holders, (void *)show_table, (void *)show_by_iterating);
        fill_list = (initproc)PyType_GetSlot(&PyList_Type, Py_tp_init);
        replace_slot(holders, (void *)fill_list, (void *)fill_by_iterating);
        void **add = (void **)list_slots[SEQUENCE_SLOT] + ADD_SLOT;
        REQUIRE(valid(*add == PyType_GetSlot(&PyList_Type, Py_sq_inplace_concat), "unknown layout of lists") &&
                replace_method(&PyList_Type, "extend", METH_O, (void *)extend_noted, &extend_list) &&
                replace_function(functions, "sorted", METH_FASTCALL | METH_KEYWORDS, (void *)sorted_noted,
                                 &sort_items));
        add_to_list = (binaryfunc)*add;
        *add = (void *)add_by_iterating;
    }
    return none_if(
        replace_method(&PySet_Type, "pop", METH_NOARGS, (void *)pop_noted, &pop_member) &&
        replace_method(&PyDict_Type, "fromkeys", METH_FASTCALL | METH_CLASS, (void *)from_keys_noted, &from_keys) &&
        replace_function(functions, "hash", METH_O, (void *)hash_noted, &hash_value));
}

PyObject *py_arrange_sets(UNUSED PyObject *module, PyObject *args) {
    PyObject *handler;
    int methods = false;
    REQUIRE(PARSE("O|p", &handler, &methods) && valid(home, "sets are not watched"));
    PyObject *earlier = arrange ? arrange : Py_NewRef(Py_None);
    arrange = handler == Py_None ? NULL : Py_NewRef(handler);
    arranges_methods = arrange && methods;
    return earlier;
}
