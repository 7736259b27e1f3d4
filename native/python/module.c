/* The type and the module. */
#include "binding.h"

#include "../sampling.h"

PyObject *Stopped;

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
    self->core = core_new(python_host(self), (size_t)threads, constant_hash);
    if (!allocated(self->core) || (symmetry && !read_each(self->core, symmetry, read_identities, NULL)))
        return drop((PyObject *)self, false), NULL;
    self->model = Py_NewRef(model);
    return (PyObject *)self;
}

static int traverse(Self *self, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE((PyObject *)self));
    Py_VISIT(self->model);
    Py_VISIT(self->oracle);
    Py_VISIT(self->handles);
    return 0;
}

static int clear(Self *self) {
    Py_CLEAR(self->model);
    Py_CLEAR(self->oracle);
    Py_CLEAR(self->handles);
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

// clang-format off
#define METHODS(X) \
    X(add_slot) X(add_value) X(add_step) X(refine) X(forget) X(retire) X(limit) X(add) X(add_all) X(seal) X(check) \
    X(expand) X(witness) X(levels) X(stats) X(fired) X(state) X(content_hash) X(canonical) X(find) X(successors) \
    X(holds) X(parent) X(build_graph) X(edges) X(label) X(edge_label) X(image) X(edge_ends) X(eventually) X(accepts) \
    X(walk) X(dump) X(absorb) X(partition) X(owner) X(outbox) X(attach) X(constant) X(set_class) X(code) \
    X(add_attribute) X(add_item) X(translate) X(spending) X(enumerate) X(required) X(traps)
// clang-format on
#define DECLARE(name) PyObject *py_##name(PyObject *, PyObject *);
#define DESCRIBE(name) {#name, py_##name, METH_VARARGS, NULL},
METHODS(DECLARE)
static PyMethodDef methods[] = {METHODS(DESCRIBE){0}};

static PyType_Slot slots[] = {{Py_tp_new, new_core}, {Py_tp_dealloc, dealloc}, {Py_tp_traverse, traverse},
                              {Py_tp_clear, clear},  {Py_tp_methods, methods}, {0}};
static PyType_Spec spec = {"mcheck._native.Core", sizeof(Self), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC, slots};
// clang-format off
#define FUNCTIONS(X) \
    X(intercept) X(unintercepted) X(defined_in) X(change_class) X(hash_by_age) X(fresh_heap) X(new_epoch) \
    X(epoch_of) X(arrange_sets) X(restrict_files) X(filter_calls) X(call_name) X(signal_thread) X(die_with_parent) \
    X(note_faults) X(is_in_sample) X(other_orders) X(count_orders) X(permutation) X(watch_equality) \
    X(unwatch_equality) X(watch_sets) X(listen_to_sqlite) X(abandon_sqlite_file)
#define SCENARIO_FUNCTIONS(X) \
    X(stop_recycling) X(start_numbering) X(number_of) X(known_number) X(changed_digests) \
    X(dict_of) X(ignore) X(escape) \
    X(start_following) X(follow_thread) X(observe) X(quietly) X(call_followed) X(is_ignored) X(calls_followed) \
    X(generator_of) X(forget_role) X(take_shortcuts) X(each) X(is_plain) X(is_walked_in_c)
// clang-format on
FUNCTIONS(DECLARE)
SCENARIO_FUNCTIONS(DECLARE)
PyObject *py_announce(PyObject *, PyObject *, PyObject *);
static PyMethodDef functions[] = {
    {"announce", (PyCFunction)(void (*)(void))py_announce, METH_VARARGS | METH_KEYWORDS, NULL},
    FUNCTIONS(DESCRIBE) SCENARIO_FUNCTIONS(DESCRIBE){0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "mcheck._native", .m_size = -1,
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit__native(void) {
    PyObject *m = PyModule_Create(&definition), *type = m ? PyType_FromSpec(&spec) : NULL;
    if (!type || !(Stopped = PyErr_NewException("mcheck._native.Stopped", NULL, NULL)) ||
        PyModule_AddObjectRef(m, "Core", type) || PyModule_AddObjectRef(m, "Stopped", Stopped) ||
        PyModule_AddStringConstant(m, "VERSION", MCHECK_VERSION) || PyModule_AddIntMacro(m, ACTION) ||
        PyModule_AddIntMacro(m, STATE) || PyModule_AddIntMacro(m, END) || PyModule_AddIntMacro(m, EDGE) ||
        PyModule_AddIntMacro(m, LABEL) || PyModule_AddIntMacro(m, OPTIONAL) || PyModule_AddIntMacro(m, IDLE) ||
        PyModule_AddIntMacro(m, ASKED) || PyModule_AddIntMacro(m, LIMITING) || PyModule_AddIntMacro(m, RAISED) ||
        PyModule_AddIntMacro(m, EVERY_ORDER) || PyModule_AddIntMacro(m, MOST_JOINT_ORDERS_IN_PYTHON) ||
        !add_machine_names(m) || !add_snapshot_type(m))
        Py_CLEAR(m);
    Py_XDECREF(type);
    return m;
}
