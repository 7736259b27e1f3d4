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
    unsigned orders, widest;
    int is_sensitive, is_sampled, is_new, is_dear, spares_nothing;
    REQUIRE(PARSE("KKKIIppppp", &runs, &spent, &states, &orders, &widest, &is_sensitive, &is_sampled, &is_new, &is_dear,
                  &spares_nothing));
    OtherOrders next = other_orders((OrderedRun){runs, spent, orders, widest, is_sensitive, is_sampled, is_new,
                                                 states <= FEW_STATES, is_dear, spares_nothing});
    return Py_BuildValue("IIIN", next.first, next.first + next.count, next.charge, PyBool_FromLong(next.splits));
}
