/* Lets Python decide in which order every set is walked, whoever walks it. For good, so use it only in a fork.
 *
 * A set of strings is in the order of their hashes, and those follow PYTHONHASHSEED. The seed cannot be changed in a
 * running interpreter, since its tables hold hashes already. So the tables stay, and only iteration is redirected. */
#include "binding.h"

static PyObject *arrange;
static getiterfunc iterate_table;
static reprfunc show_table;

typedef PyObject *(*VectorCall)(PyObject *, PyObject *const *, size_t, PyObject *);
static VectorCall make_list;
static initproc fill_list;

static PyObject *iterate(PyObject *set) {
    PyObject *raw = iterate_table(set);
    if (!raw || PySet_Size(set) < 2)
        return raw;
    PyObject *arranged = PyObject_CallFunctionObjArgs(arrange, set, raw, NULL);
    Py_DECREF(raw);
    return arranged;
}

/* From Python 3.13 on, `list` and `repr` read a set's table without asking for an iterator. */
static PyObject *list_by_iterating(PyObject *type, PyObject *const *arguments, size_t count, PyObject *names) {
    if (names || count << 1 != 2 || !PyAnySet_CheckExact(arguments[0])) /* the top bit of `count` is a flag */
        return make_list(type, arguments, count, names);
    PyObject *iterator = iterate(arguments[0]), *list = iterator ? PySequence_List(iterator) : NULL;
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

static PyObject *show_by_iterating(PyObject *set) {
    if (!PyAnySet_CheckExact(set) || PySet_Size(set) < 2)
        return show_table(set);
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

/* Positions in PyTypeObject, in words. The stable ABI cannot read the last, so its place is checked by the first. */
enum { NEW_SLOT = 39, VECTORCALL_SLOT = 50 };

PyObject *py_arrange_sets(UNUSED PyObject *module, PyObject *args) {
    PyObject *holders, *handler;
    void **list_slots = (void **)&PyList_Type;
    REQUIRE(PyArg_ParseTuple(args, "O!O", &PyList_Type, &holders, &handler) &&
            valid(!arrange, "sets are arranged already") &&
            valid(list_slots[NEW_SLOT] == PyType_GetSlot(&PyList_Type, Py_tp_new), "unknown layout of types"));
    arrange = Py_NewRef(handler);
    iterate_table = (getiterfunc)PyType_GetSlot(&PySet_Type, Py_tp_iter);
    show_table = (reprfunc)PyType_GetSlot(&PySet_Type, Py_tp_repr);
    replace_slot(holders, (void *)iterate_table, (void *)iterate);
    if (Py_Version >= 0x030d0000) {
        replace_slot(holders, (void *)show_table, (void *)show_by_iterating);
        fill_list = (initproc)PyType_GetSlot(&PyList_Type, Py_tp_init);
        replace_slot(holders, (void *)fill_list, (void *)fill_by_iterating);
        make_list = (VectorCall)list_slots[VECTORCALL_SLOT];
        list_slots[VECTORCALL_SLOT] = (void *)list_by_iterating;
    }
    Py_RETURN_NONE;
}
