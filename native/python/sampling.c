/* The policy for sampling orders, for the steps that run in Python. */
#include "binding.h"

#include "../sampling.h"

PyObject *py_is_in_sample(UNUSED PyObject *module, PyObject *args) {
    unsigned long long runs;
    REQUIRE(PARSE("K", &runs));
    return PyBool_FromLong(is_in_sample(runs));
}

PyObject *py_other_orders(UNUSED PyObject *module, PyObject *args) {
    unsigned long long runs, spent, states;
    unsigned widest;
    int is_sensitive, is_sampled, is_new, spares_nothing;
    REQUIRE(PARSE("KKKIpppp", &runs, &spent, &states, &widest, &is_sensitive, &is_sampled, &is_new, &spares_nothing));
    OtherOrders next = other_orders((OrderedRun){runs, spent, widest, is_sensitive, is_sampled, is_new,
                                                 states <= FEW_STATES, true, spares_nothing});
    return Py_BuildValue("IIIN", next.first, next.first + next.count, next.charge, PyBool_FromLong(next.splits));
}

PyObject *py_count_orders(UNUSED PyObject *module, PyObject *args) {
    unsigned widest;
    REQUIRE(PARSE("I", &widest));
    return PyLong_FromUnsignedLong(count_orders(widest));
}

PyObject *py_permutation(UNUSED PyObject *module, PyObject *args) {
    int count, variant;
    REQUIRE(PARSE("ii", &count, &variant) && valid(count >= 0 && variant >= 0, "expected a size and a variant"));
    u32 *positions = PyMem_Malloc((size_t)count * sizeof *positions);
    if (!positions)
        return PyErr_NoMemory();
    for (int at = 0; at < count; at++)
        positions[at] = (u32)at;
    permute(positions, (u32)count, (u32)variant);
    PyObject *tuple = PyTuple_New(count);
    for (int at = 0; tuple && at < count; at++) {
        PyObject *position = PyLong_FromUnsignedLong(positions[at]);
        if (!position || PyTuple_SetItem(tuple, at, position))
            Py_CLEAR(tuple);
    }
    PyMem_Free(positions);
    return tuple;
}
