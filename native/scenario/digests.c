/* Tells whether a numbered object has changed, without keeping it or anything in it alive. */
#include "scenario.h"

enum { MOST_DIGESTED = 2000 }; /* references of one object. Each digest is taken again after every step */

static u64 mixed(u64 digest, u64 word) {
    digest = (digest ^ word) * 0x9e3779b97f4a7c15u;
    return digest ^ digest >> 29;
}

/* Different numbers often have the same hash, as -1 and -2 have. */
static u64 value_of_atom(PyObject *object) {
    u64 bits = 0;
    if (PyFloat_CheckExact(object))
        memcpy(&bits, &(double){PyFloat_AsDouble(object)}, sizeof bits);
    else if (PyLong_CheckExact(object))
        bits = mixed(PyLong_AsUnsignedLongLongMask(object), (u64)PyObject_Hash(object));
    else if (PyUnicode_CheckExact(object) || PyBytes_CheckExact(object))
        bits = (u64)PyObject_Hash(object);
    return bits;
}

/* A new object may have the address of a dead one, but then it has a later epoch. Python reuses the memory of numbers
 * and tuples behind the heap's back, and long texts are not in the heap, so those count by their values too. */
static bool mix_parts(u64 *digest, Objects *parts) {
    for (size_t i = 0; i < parts->len; i++) {
        PyObject *part = parts->at[i];
        *digest = mixed(mixed(*digest, (uintptr_t)part), epoch_of(part));
        *digest = mixed(*digest, value_of_atom(part));
        if (parts->len > MOST_DIGESTED || (PyTuple_Check(part) && !push_parts(parts, part)))
            return false;
    }
    return true;
}

/* False if the object cannot be compared, or after an error. */
static bool digest_of(PyObject *object, u64 *digest) {
    Shape shape;
    bool is_class = PyType_Check(object);
    if (!shape_of((PyObject *)Py_TYPE(object), &shape) || (shape.nature != COMPARABLE && !is_class))
        return false;
    PyObject *dict = shape.has_dict ? dict_of(object) : NULL;
    for (size_t i = 0; !is_class && i < (shape.size - sizeof *object) / sizeof object; i++)
        *digest = mixed(*digest, ((uintptr_t *)(object + 1))[i]);
    Objects parts = {0};
    bool is_done = (is_class || push_parts(&parts, object)) && (!shape.has_dict || (dict && push_parts(&parts, dict))) &&
                   mix_parts(digest, &parts);
    free(parts.at);
    return is_done;
}

PyObject *py_changed_digests(UNUSED PyObject *module, PyObject *args) {
    PyObject *digests, *number, *earlier, *changed;
    REQUIRE(PARSE("O!", &PyDict_Type, &digests) && (changed = PyDict_New()));
    for (Py_ssize_t at = 0; changed && PyDict_Next(digests, &at, &number, &earlier);) {
        PyObject *object = numbered((u32)PyLong_AsUnsignedLong(number));
        u64 digest = 0;
        bool is_known = object && digest_of(object, &digest);
        if (is_known && earlier != Py_None && PyLong_AsUnsignedLongLong(earlier) == digest)
            continue;
        PyObject *now = is_known ? PyLong_FromUnsignedLongLong(digest) : Py_NewRef(Py_None);
        if (!drop(now, now && !PyErr_Occurred() && !PyDict_SetItem(changed, number, now)))
            Py_CLEAR(changed);
    }
    return changed;
}
