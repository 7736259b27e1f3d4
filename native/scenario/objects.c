/* What is known of each object of an execution: its number, its nature, and whether a library may hold it. */
#include "scenario.h"

static PyObject *classify, *origins, *escaped_numbers;
static PyObject *function_type, *method_type, *frame_type, *generator_frames;
static PointerMap older_tags, shapes;
static Objects by_number; /* some of them have died */

PyObject *py_start_numbering(UNUSED PyObject *module, PyObject *args) {
    REQUIRE(PARSE("OO!O!OOOO!", &classify, &PyList_Type, &origins, &PySet_Type, &escaped_numbers, &function_type,
                  &method_type, &frame_type, &PyDict_Type, &generator_frames));
    Py_INCREF(args);
    Py_RETURN_NONE;
}

bool is_function(PyObject *object) { return (PyObject *)Py_TYPE(object) == function_type; }
bool is_method(PyObject *object) { return (PyObject *)Py_TYPE(object) == method_type; }
bool is_frame(PyObject *object) { return (PyObject *)Py_TYPE(object) == frame_type; }

bool push_object(Objects *objects, PyObject *object) {
    if (objects->len == objects->capacity) {
        size_t capacity = objects->capacity ? 2 * objects->capacity : 64;
        PyObject **larger = realloc(objects->at, capacity * sizeof *larger);
        if (!allocated(larger))
            return false;
        objects->at = larger, objects->capacity = capacity;
    }
    objects->at[objects->len++] = object;
    return true;
}

static int visit_part(PyObject *part, void *objects) { return push_object(objects, part) ? 0 : -1; }

/* Push all that an object refers to. The garbage collector is not shown a dict's keys if they are strings. */
bool push_parts(Objects *objects, PyObject *whole) {
    PyObject *key, *value;
    for (Py_ssize_t at = 0; PyDict_Check(whole) && PyDict_Next(whole, &at, &key, &value);)
        if (!push_object(objects, key) || !push_object(objects, value))
            return false;
    if (PyDict_CheckExact(whole) || !PyType_IS_GC(Py_TYPE(whole)))
        return true;
    traverseproc traverse = (traverseproc)PyType_GetSlot(Py_TYPE(whole), Py_tp_traverse);
    return !traverse || !traverse(whole, visit_part, objects);
}

/* An attribute that the object itself keeps alive, so that it can be borrowed. */
static PyObject *field(PyObject *object, const char *name) {
    PyObject *value = PyObject_GetAttrString(object, name);
    Py_XDECREF(value);
    return value;
}

/* Whether code notes its own accesses, so that those who are given it need not be taken to reach its data. */
static bool ask_if_hooked(PyObject *code, PyObject *scope, bool *is_hooked) {
    CodeRole role = code && scope ? role_of_code(code, scope) : 0;
    *is_hooked = role != STANDARD && role != LIBRARY && role != PASSING;
    return role;
}

/* For code of any kind, and for a weak reference: push the data that can be used through it. */
bool push_wrapped(Objects *objects, PyObject *object, bool *is_wrapper) {
    PyObject *type = (PyObject *)Py_TYPE(object), *frame_name;
    bool is_hooked = false;
    *is_wrapper = true;
    if (type == function_type)
        return ask_if_hooked(field(object, "__code__"), field(object, "__globals__"), &is_hooked) &&
               (is_hooked || (push_object(objects, field(object, "__closure__")) &&
                              push_object(objects, field(object, "__defaults__"))));
    if (type == method_type) {
        PyObject *function = field(object, "__func__");
        return ((PyObject *)Py_TYPE(function) != function_type ||
                ask_if_hooked(field(function, "__code__"), field(function, "__globals__"), &is_hooked)) &&
               (is_hooked || push_parts(objects, object));
    }
    if (PyCFunction_Check(object)) {
        PyObject *receiver = PyCFunction_GetSelf(object);
        return !receiver || PyModule_Check(receiver) || push_object(objects, receiver);
    }
    if (is_frame(object)) /* it is a generator's state, if it is one's. Its variables and callers are not followed */
        return !generator_of(object) || push_object(objects, generator_of(object));
    if (PyWeakref_Check(object)) { /* its first field is its target, or None */
        PyObject *target = *(PyObject **)(object + 1);
        return (Py_REFCNT(target) <= 0 || push_object(objects, target)) && push_parts(objects, object);
    }
    if ((frame_name = PyDict_GetItem(generator_frames, type))) {
        PyObject *frame = PyObject_GetAttr(object, frame_name);
        is_hooked = frame == Py_None;
        return drop(frame,
                    frame && (is_hooked || ask_if_hooked(field(frame, "f_code"), scope_of(frame), &is_hooked))) &&
               (is_hooked || push_parts(objects, object));
    }
    *is_wrapper = false;
    return true;
}

/* Python is asked once for each class, and for each function of a module that is written in C. */
bool shape_of(PyObject *subject, Shape *shape) {
    u64 *known = value_of(&shapes, subject);
    if (known && *known)
        return memcpy(shape, known, sizeof *shape);
    PyObject *answer = known ? PyObject_CallFunctionObjArgs(classify, subject, NULL) : NULL;
    *shape = (Shape){.is_known = true};
    if (!drop(answer, answer && PyArg_ParseTuple(answer, "bbI", &shape->nature, &shape->has_dict, &shape->size)) ||
        !(known = value_of(&shapes, subject)))
        return false;
    Py_INCREF(subject); /* or another could take its address */
    return memcpy(known, shape, sizeof *shape);
}

/* Nobody saw who was given the objects from before the execution, so a library may hold any of them. The user's
 * classes and modules, and the built-ins, count as their own until they are passed on, or every read of a global
 * would race. */
Tag *tag_of(PyObject *object) {
    Tag *tag = tag_in_heap(object);
    if (!tag && (tag = (Tag *)value_of(&older_tags, object)) && !tag->flags) {
        bool is_scope = PyDict_CheckExact(object) && (PyDict_GetItemString(object, "__builtins__") ||
                                                      PyDict_GetItemString(object, "__build_class__"));
        tag->flags = SETTLED | (is_scope || PyType_Check(object) || PyModule_Check(object) ? 0 : ESCAPED);
    }
    return tag;
}

static bool add_number(PyObject *set, u32 number) {
    PyObject *item = PyLong_FromUnsignedLong(number);
    return drop(item, item && !PySet_Add(set, item));
}

u32 number_of(PyObject *object) {
    if (PyModule_Check(object))
        object = PyModule_GetDict(object);
    Tag *tag = tag_of(object);
    if (!tag || tag->number)
        return tag ? tag->number : 0;
    u32 number = tag->number = (u32)PyList_Size(origins);
    bool is_escaped = tag->flags & ESCAPED;
    while (by_number.len <= number)
        if (!push_object(&by_number, by_number.len == number ? object : NULL))
            return 0;
    PyObject *origin = Py_BuildValue("OI", Py_TYPE(object), epoch_of(object));
    bool is_noted = drop(origin, origin && !PyList_Append(origins, origin));
    return is_noted && (!is_escaped || add_number(escaped_numbers, number)) ? number : 0;
}

PyObject *numbered(u32 number) {
    PyObject *object = number < by_number.len ? by_number.at[number] : NULL;
    Tag *tag = !object ? NULL : tag_in_heap(object) ? tag_in_heap(object) : (Tag *)&probe(&older_tags, object)->value;
    return tag && tag->number == number && Py_REFCNT(object) > 0 ? object : NULL;
}

/* An object begins up to three units into its memory, after the collector's links and its dict. */
void forget_older(const char *memory) {
    for (size_t offset = 0; older_tags.count && offset <= 48; offset += 16) {
        MapSlot *pair = probe(&older_tags, memory + offset);
        if (pair->value && !Py_REFCNT((PyObject *)pair->key))
            pair->value = 0;
    }
}

/* The dict of an object's attributes, borrowed. It has its owner's number, since the two are one thing to a race. */
PyObject *dict_of(PyObject *owner) {
    u32 number = number_of(owner);
    PyObject *dict = number ? PyObject_GenericGetDict(owner, NULL) : NULL;
    Py_XDECREF(dict);
    u32 flags = dict ? tag_of(owner)->flags : 0;
    Tag *tag = dict ? tag_of(dict) : NULL;
    REQUIRE(tag);
    if (!tag->number)
        *tag = (Tag){number, (tag->flags & ~(u32)ESCAPED) | (flags & ESCAPED)};
    return dict;
}

/* Mark one object, and push its parts unless it had escaped before. */
static bool escape_one(Objects *pending, PointerMap *seen, PyObject *object, bool is_changed, PyObject *numbers) {
    Shape shape;
    bool is_wrapper, is_class = PyType_Check(object);
    if (!shape_of((PyObject *)Py_TYPE(object), &shape))
        return false;
    bool is_older_function = (PyObject *)Py_TYPE(object) == function_type && !epoch_of(object);
    if (shape.nature == INERT || is_older_function ||
        (is_class && !(PyType_GetFlags((PyTypeObject *)object) & Py_TPFLAGS_HEAPTYPE)))
        return true;
    if (PyModule_Check(object))
        return push_object(pending, PyModule_GetDict(object));
    u64 *visits = value_of(seen, object);
    if (!visits || (*visits)++)
        return visits;
    if (shape.nature != HOLDER) { /* Python reuses the memory of tuples, and with it their tags */
        Tag *tag = tag_of(object);
        if (!tag || ((tag->flags & ESCAPED) && !is_changed))
            return tag;
        u32 number = tag->flags & ESCAPED ? 0 : tag->number;
        tag->flags |= ESCAPED;
        if (number && !(add_number(escaped_numbers, number) && add_number(numbers, number)))
            return false;
    }
    if (!push_wrapped(pending, object, &is_wrapper) || is_wrapper)
        return !PyErr_Occurred();
    if (shape.has_dict && (is_changed || is_class)) {
        PyObject *dict = dict_of(object);
        if (!dict || !escape_one(pending, seen, dict, is_changed, numbers))
            return false;
    }
    size_t first = pending->len;
    if (!is_class && !push_parts(pending, object))
        return false;
    for (size_t i = first; i < pending->len; i++) /* to hold an instance is not to be given its class or its imports */
        if (pending->at[i] == (PyObject *)Py_TYPE(object) ||
            (PyDict_Check(object) && PyModule_Check(pending->at[i]) && PyDict_GetItemString(object, "__builtins__")))
            pending->at[i] = Py_None;
    return true;
}

/* Mark all that an object leads to as escaped, and put in a set the numbers that those already had. */
bool escape(PyObject *root, bool is_changed, PyObject *numbers) {
    Objects pending = {0};
    PointerMap seen = {0};
    bool is_done = escape_one(&pending, &seen, root, is_changed, numbers);
    while (is_done && pending.len)
        is_done = escape_one(&pending, &seen, pending.at[--pending.len], false, numbers);
    free(pending.at);
    free(seen.pairs);
    return is_done;
}

PyObject *py_escape(UNUSED PyObject *module, PyObject *args) {
    PyObject *root, *numbers;
    int is_changed = 0;
    REQUIRE(PARSE("O|p", &root, &is_changed) && (numbers = PySet_New(NULL)));
    if (!escape(root, is_changed, numbers))
        Py_CLEAR(numbers);
    return numbers;
}

PyObject *py_number_of(UNUSED PyObject *module, PyObject *args) {
    PyObject *object;
    u32 number;
    REQUIRE(PARSE("O", &object) && (number = number_of(object)));
    return PyLong_FromUnsignedLong(number);
}

PyObject *py_known_number(UNUSED PyObject *module, PyObject *args) {
    PyObject *object;
    Tag *tag;
    REQUIRE(PARSE("O", &object) && (tag = tag_of(object)));
    return optional(tag->number ? tag->number : NONE);
}

PyObject *py_dict_of(UNUSED PyObject *module, PyObject *args) {
    PyObject *owner;
    REQUIRE(PARSE("O", &owner));
    return Py_XNewRef(dict_of(owner));
}

PyObject *py_is_ignored(UNUSED PyObject *module, PyObject *args) {
    PyObject *object;
    Tag *tag;
    REQUIRE(PARSE("O", &object) && (tag = tag_of(object)));
    return PyBool_FromLong(tag->flags & IGNORED);
}

PyObject *py_ignore(UNUSED PyObject *module, PyObject *args) {
    PyObject *object;
    int only_members = 0;
    Tag *tag;
    REQUIRE(PARSE("O|p", &object, &only_members) && (tag = tag_of(object)));
    tag->flags |= only_members ? SHALLOW : IGNORED;
    Py_RETURN_NONE;
}
