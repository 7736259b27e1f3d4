/* Tells Python of each walk of a set, and in a fork lets it decide the order, whoever walks it. For good.
 *
 * A set of strings is in the order of their hashes, and those follow PYTHONHASHSEED. The seed cannot be changed in a
 * running interpreter, since its tables hold hashes already. So the tables stay, and only iteration is redirected. */
#include "binding.h"

static PyObject *note, *muted, *lists, *arrange;
static PyInterpreterState *home;
static _Thread_local bool is_noting;

typedef PyObject *(*VectorCall)(PyObject *, PyObject *const *, size_t, PyObject *);
static getiterfunc iterate_table;
static reprfunc show_table;
static VectorCall make_list;
static initproc fill_list;
static binaryfunc add_to_list;
static PyCFunction pop_member, extend_list, from_keys, sort_list;

static bool is_watching(void) { return !arrange && !is_noting && PyInterpreterState_Get() == home; }

/* False after an error that is no Exception, such as an interrupt. Any other must not reach the code that walks. */
static bool noted(PyObject *set, PyObject *list) {
    PyFrameObject *frame = PySet_Size(set) > 1 && is_watching() ? PyEval_GetFrame() : NULL;
    if (!frame)
        return true;
    PyObject *code = (PyObject *)PyFrame_GetCode(frame);
    PyObject *line = PyLong_FromSize_t((size_t)code ^ (size_t)PyFrame_GetLineNumber(frame) << 48);
    Py_DECREF(code);
    if (line && !PySet_Contains(muted, line)) {
        is_noting = true;
        Py_XDECREF(PyObject_CallFunctionObjArgs(note, set, list, frame, line, NULL));
        is_noting = false;
    }
    Py_XDECREF(line);
    if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_Exception))
        PyErr_Clear();
    return !PyErr_Occurred();
}

static PyObject *iterate(PyObject *set) {
    PyObject *raw = noted(set, Py_None) ? iterate_table(set) : NULL;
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
    PyObject *iterator = (arrange ? iterate : iterate_table)(arguments[0]);
    PyObject *list = iterator ? PySequence_List(iterator) : NULL;
    Py_XDECREF(iterator);
    if (list && !noted(arguments[0], list))
        Py_CLEAR(list);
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
        return noted(set, Py_None) ? show_table(set) : NULL;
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

/* These methods read the table too. They are only noted here: a fork intercepts them. */
static PyObject *pop_noted(PyObject *set, PyObject *unused) {
    return noted(set, Py_None) ? pop_member(set, unused) : NULL;
}

static PyObject *extend_noted(PyObject *list, PyObject *items) {
    return !PyAnySet_CheckExact(items) || noted(items, Py_None) ? extend_list(list, items) : NULL;
}

static PyObject *from_keys_noted(PyObject *type, PyObject *const *arguments, Py_ssize_t count) {
    REQUIRE(!count || !PyAnySet_CheckExact(arguments[0]) || noted(arguments[0], Py_None));
    return ((PyObject * (*)(PyObject *, PyObject *const *, Py_ssize_t))(void *)from_keys)(type, arguments, count);
}

/* A list that is sorted no longer has a set's order, even if no member moves. */
static PyObject *sort_noted(PyObject *list, PyObject *const *arguments, size_t count, PyObject *names) {
    if (is_watching()) {
        PyObject *address = PyLong_FromVoidPtr(list);
        REQUIRE(drop(address, address && !(PyDict_GetItem(lists, address) && PyDict_DelItem(lists, address))));
    }
    return ((VectorCall)(void *)sort_list)(list, arguments, count, names);
}

static bool replace_method(PyTypeObject *type, const char *name, int flags, void *new, PyCFunction *old) {
    for (PyMethodDef *method = PyType_GetSlot(type, Py_tp_methods); method->ml_name; method++)
        if (!strcmp(method->ml_name, name) && method->ml_flags == flags)
            return *old = method->ml_meth, method->ml_meth = (PyCFunction)new, true;
    return valid(false, "unknown methods of built-in types");
}

/* Positions in PyTypeObject, in words. The stable ABI cannot read the last, so its place is checked by the first. */
enum { SEQUENCE_SLOT = 13, NEW_SLOT = 39, VECTORCALL_SLOT = 50 };
enum { ADD_SLOT = 8 }; /* in PySequenceMethods */

PyObject *py_watch_sets(UNUSED PyObject *module, PyObject *args) {
    PyObject *holders, *handler, *lines, *made;
    void **list_slots = (void **)&PyList_Type;
    REQUIRE(PARSE("O!OO!O!", &PyList_Type, &holders, &handler, &PySet_Type, &lines, &PyDict_Type, &made) &&
            valid(list_slots[NEW_SLOT] == PyType_GetSlot(&PyList_Type, Py_tp_new), "unknown layout of types"));
    note = Py_NewRef(handler), muted = Py_NewRef(lines), lists = Py_NewRef(made);
    if (home)
        Py_RETURN_NONE;
    home = PyInterpreterState_Get();
    iterate_table = (getiterfunc)PyType_GetSlot(&PySet_Type, Py_tp_iter);
    show_table = (reprfunc)PyType_GetSlot(&PySet_Type, Py_tp_repr);
    replace_slot(holders, (void *)iterate_table, (void *)iterate);
    make_list = (VectorCall)list_slots[VECTORCALL_SLOT];
    list_slots[VECTORCALL_SLOT] = (void *)list_by_iterating;
    if (Py_Version >= 0x030d0000) {
        replace_slot(holders, (void *)show_table, (void *)show_by_iterating);
        fill_list = (initproc)PyType_GetSlot(&PyList_Type, Py_tp_init);
        replace_slot(holders, (void *)fill_list, (void *)fill_by_iterating);
        void **add = (void **)list_slots[SEQUENCE_SLOT] + ADD_SLOT;
        REQUIRE(valid(*add == PyType_GetSlot(&PyList_Type, Py_sq_inplace_concat), "unknown layout of lists") &&
                replace_method(&PyList_Type, "extend", METH_O, (void *)extend_noted, &extend_list));
        add_to_list = (binaryfunc)*add;
        *add = (void *)add_by_iterating;
    }
    return none_if(
        replace_method(&PySet_Type, "pop", METH_NOARGS, (void *)pop_noted, &pop_member) &&
        replace_method(&PyDict_Type, "fromkeys", METH_FASTCALL | METH_CLASS, (void *)from_keys_noted, &from_keys) &&
        replace_method(&PyList_Type, "sort", METH_FASTCALL | METH_KEYWORDS, (void *)sort_noted, &sort_list));
}

PyObject *py_arrange_sets(UNUSED PyObject *module, PyObject *args) {
    PyObject *handler;
    REQUIRE(PARSE("O", &handler) && valid(home && !arrange, "sets are not watched, or are arranged already"));
    arrange = Py_NewRef(handler);
    Py_RETURN_NONE;
}
