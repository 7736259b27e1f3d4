/* Finds out what code without hooks does: it may read all that it can reach, and it has written whatever is no longer
 * as it was, or cannot be compared. */
#include "scenario.h"

/* A snapshot of more references than this takes over a millisecond. What it reaches is then left to escape. */
enum { MOST_PARTS = 50000 };
/* Comparing at every switch point takes quadratic time. This many references take a few milliseconds. */
enum { MOST_COMPARED = 500000 };

typedef enum { EVERY_PART, NO_PART, CLASS_DATA } Following;

typedef struct {
    PyObject *object;
    PyObject *key;            /* if the object is a module's dict, of which only this key is reached */
    size_t first, words, len; /* its record: so many words of its own memory, and then its references */
    u32 number;
    Following following;
    bool is_written;
} Entry;

struct Snapshot {
    PyObject_HEAD Entry *entries;
    size_t len, capacity, compared;
    Objects records, held, roots;
    PointerMap seen;
    PyObject *escaped; /* the numbers of the objects that the code has stored where a library can get them */
    bool is_interruptible, is_foreign, meets_libraries;
};

PyTypeObject *SnapshotType;

static bool hold(Snapshot *s, PyObject *object) { return push_object(&s->held, object) && Py_NewRef(object); }

/* Append what there is to compare of an entry as it is now. */
static bool record(Objects *into, const Entry *entry) {
    for (size_t i = 0; i < entry->words; i++)
        if (!push_object(into, ((PyObject **)(entry->object + 1))[i]))
            return false;
    if (!entry->key)
        return push_parts(into, entry->object);
    PyObject *value = PyDict_GetItem(entry->object, entry->key);
    return !value || push_object(into, value);
}

static bool is_dunder(PyObject *name) {
    return PyUnicode_Check(name) && PyUnicode_GetLength(name) > 4 && PyUnicode_ReadChar(name, 0) == '_' &&
           PyUnicode_ReadChar(name, 1) == '_';
}

static bool follow(Objects *pending, const Entry *entry, PyObject **parts, size_t count) {
    for (size_t i = 0; entry->following == EVERY_PART && i < count; i++)
        if (!push_object(pending, parts[i]))
            return false;
    for (size_t i = 0; entry->following == CLASS_DATA && i + 1 < count; i += 2) {
        bool is_descriptor = PyType_GetSlot(Py_TYPE(parts[i + 1]), Py_tp_descr_get);
        if (!is_descriptor && !is_dunder(parts[i]) && !push_object(pending, parts[i + 1]))
            return false;
    }
    return true;
}

static bool add_entry(Snapshot *s, Objects *pending, Entry entry) {
    entry.first = s->records.len;
    if (!(entry.number = number_of(entry.object)) || !hold(s, entry.object) || !record(&s->records, &entry))
        return false;
    entry.len = s->records.len - entry.first;
    PyObject **parts = s->records.at + entry.first + entry.words;
    for (size_t i = 0; i < entry.len - entry.words; i++) /* a new object could take the address of a fresh one */
        if (tag_in_heap(parts[i]) && !hold(s, parts[i]))
            return false;
    if (s->len == s->capacity) {
        Entry *larger = realloc(s->entries, (2 * s->capacity + 8) * sizeof entry);
        if (!allocated(larger))
            return false;
        s->entries = larger, s->capacity = 2 * s->capacity + 8;
    }
    s->entries[s->len++] = entry;
    s->is_foreign |= s->records.len > MOST_PARTS;
    return follow(pending, &entry, parts, entry.len - entry.words);
}

static bool is_new(Snapshot *s, const void *object) {
    u64 *visits = value_of(&s->seen, object);
    return visits && !(*visits)++;
}

/* A function of a module that is written in C may use state that is kept in no object. */
static bool add_built_in(Snapshot *s, Objects *pending, PyObject *function) {
    Shape shape;
    if (!shape_of(function, &shape))
        return false;
    s->is_foreign |= shape.nature == EXTENSION;
    if (shape.nature != OPAQUE)
        return true;
    s->meets_libraries = true;
    PyObject *scope = PyModule_GetDict(PyCFunction_GetSelf(function));
    return add_entry(s, pending, (Entry){scope, .key = Py_Ellipsis, .is_written = true});
}

static bool add_class(Snapshot *s, Objects *pending, PyObject *class) {
    Shape shape;
    unsigned long flags = PyType_GetFlags((PyTypeObject *)class);
    if (!(flags & Py_TPFLAGS_HEAPTYPE) || (flags & Py_TPFLAGS_IMMUTABLETYPE))
        return true;
    if (!shape_of(class, &shape) || shape.nature == INERT)
        return !PyErr_Occurred();
    PyObject *dict = dict_of(class);
    return dict && add_entry(s, pending, (Entry){dict, .following = CLASS_DATA}) &&
           push_object(pending, PyType_GetSlot((PyTypeObject *)class, Py_tp_bases));
}

static bool add_one(Snapshot *s, Objects *pending, PyObject *object) {
    Shape shape;
    if (!shape_of((PyObject *)Py_TYPE(object), &shape) || shape.nature <= CHANNEL || !is_new(s, object))
        return !PyErr_Occurred();
    if (!hold(s, object))
        return false;
    if (PyType_Check(object))
        return add_class(s, pending, object);
    if (PyModule_Check(object))
        return add_entry(s, pending, (Entry){PyModule_GetDict(object), .following = NO_PART});
    if (PyCFunction_Check(object) && PyCFunction_GetSelf(object) && PyModule_Check(PyCFunction_GetSelf(object)))
        return add_built_in(s, pending, object);
    Tag *tag = tag_of(object);
    if (!tag || tag->flags & IGNORED)
        return tag;
    Following following = tag->flags & SHALLOW ? NO_PART : EVERY_PART;
    bool is_wrapper;
    if (!push_wrapped(pending, object, &is_wrapper))
        return false;
    if (shape.nature == HOLDER)
        return is_wrapper || push_parts(pending, object);
    s->is_foreign |= shape.nature == EXTENSION;
    size_t words = shape.nature == COMPARABLE ? (shape.size - sizeof *object) / sizeof object : 0;
    Entry entry = {object, .words = words, .following = following, .is_written = shape.nature >= OPAQUE};
    if (is_wrapper) /* a generator, a frame or a weak reference */
        entry.following = NO_PART;
    return (!shape.has_dict || dict_of(object)) && add_entry(s, pending, entry);
}

static bool add_pending(Snapshot *s, Objects *pending, bool is_done) {
    while (is_done && pending->len && !s->is_foreign)
        is_done = add_one(s, pending, pending->at[--pending->len]);
    free(pending->at);
    return is_done;
}

bool snapshot_add(Snapshot *s, PyObject *root) {
    Objects pending = {0};
    return add_pending(s, &pending, hold(s, root) && push_object(&s->roots, root) && push_object(&pending, root));
}

static bool is_reflective(PyObject *names) {
    static const char *const built_ins[] = {"getattr", "setattr", "delattr", "vars", "globals", "__dict__"};
    for (Py_ssize_t i = 0; i < PyTuple_Size(names); i++)
        for (size_t j = 0; j < sizeof built_ins / sizeof *built_ins; j++)
            if (!PyUnicode_CompareWithASCIIString(PyTuple_GetItem(names, i), built_ins[j]))
                return true;
    return false;
}

/* Add the variables of a module that have one of these names, and so on for each module among them. */
static bool add_variables(Snapshot *s, Objects *pending, PyObject *scope, PyObject *names, int depth) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(names); i++) {
        PyObject *name = PyTuple_GetItem(names, i), *value = PyDict_GetItem(scope, name);
        bool is_done = true;
        if (value && PyModule_Check(value))
            is_done = (!is_reflective(names) || push_object(pending, value)) &&
                      (!depth || add_variables(s, pending, PyModule_GetDict(value), names, depth - 1));
        else if (value) /* a built-in is added only if it is really called */
            is_done = add_entry(s, pending,
                                (Entry){scope, name, .following = PyCFunction_Check(value) ? NO_PART : EVERY_PART});
        if (!is_done)
            return false;
    }
    return true;
}

/* The same for the modules that a function imports for itself. */
static bool add_imports(Snapshot *s, Objects *pending, PyObject *code, PyObject *names, int depth) {
    bool names_a_module = false;
    for (Py_ssize_t i = 0; !names_a_module && i < PyTuple_Size(names); i++)
        names_a_module = PyDict_GetItem(PyImport_GetModuleDict(), PyTuple_GetItem(names, i));
    return !names_a_module || !has_import(code) || add_variables(s, pending, PyImport_GetModuleDict(), names, depth);
}

bool snapshot_add_names(Snapshot *s, PyObject *frame) {
    Objects pending = {0};
    PyObject *code = (PyObject *)PyFrame_GetCode((PyFrameObject *)frame);
    if (!is_new(s, code))
        return drop(code, !PyErr_Occurred());
    PyObject *names = hold(s, code) ? PyObject_GetAttrString(code, "co_names") : NULL;
    Py_DECREF(code);
    enum { MODULES_DEEP = 2 }; /* as in os.path.sep */
    bool is_done = names && add_variables(s, &pending, scope_of(frame), names, MODULES_DEEP) &&
                   add_imports(s, &pending, code, names, MODULES_DEEP);
    return drop(names, add_pending(s, &pending, is_done));
}

/* Find the entries that have changed. What they now hold can be reached too. */
static bool compare(Snapshot *s) {
    Objects now = {0}, pending = {0};
    bool is_done = true;
    for (size_t i = 0; is_done && i < s->len; i++) {
        Entry *entry = &s->entries[i];
        now.len = 0;
        if (!(is_done = record(&now, entry)))
            break;
        s->compared += now.len;
        if (now.len == entry->len &&
            (!now.len || !memcmp(now.at, s->records.at + entry->first, now.len * sizeof *now.at)))
            continue;
        entry->is_written = true;
        s->meets_libraries |= !epoch_of(entry->object);
        is_done = follow(&pending, entry, now.at + entry->words, now.len - entry->words);
    }
    free(now.at);
    return add_pending(s, &pending, is_done);
}

/* Another thread could see a change here, even if the code undoes it before it returns. */
bool snapshot_at_point(Snapshot *s) { return s->is_foreign || s->compared > MOST_COMPARED || compare(s); }

static bool merge(PyObject *footprint, PyObject *location, bool is_written) {
    PyObject *mode = PyLong_FromLong(is_written ? WRITE : READ);
    bool is_known = location && !is_written && PyDict_GetItem(footprint, location);
    return drop(location, drop(mode, location && mode && (is_known || !PyDict_SetItem(footprint, location, mode))));
}

static PyObject *py_footprint(PyObject *self, UNUSED PyObject *args) {
    Snapshot *s = (Snapshot *)self;
    bool was_skipped = s->is_interruptible && s->compared > MOST_COMPARED;
    PyObject *footprint = compare(s) ? PyDict_New() : NULL;
    for (size_t i = 0; footprint && i < s->len; i++) {
        Entry *entry = &s->entries[i];
        PyObject *location = entry->key ? Py_BuildValue("In", entry->number, PyObject_Hash(entry->key))
                                        : Py_BuildValue("IO", entry->number, Py_None);
        bool leaks = entry->is_written && tag_of(entry->object)->flags & ESCAPED;
        if (!merge(footprint, location, entry->is_written || was_skipped) ||
            (leaks && !escape(entry->object, true, s->escaped)))
            Py_CLEAR(footprint);
    }
    for (size_t i = 0; footprint && s->is_foreign && i < s->roots.len; i++)
        if (!escape(s->roots.at[i], false, s->escaped))
            Py_CLEAR(footprint);
    REQUIRE(footprint);
    return Py_BuildValue("NOOO", footprint, s->escaped, s->meets_libraries ? Py_True : Py_False,
                         s->is_foreign ? Py_True : Py_False);
}

static PyObject *py_add(PyObject *self, PyObject *root) { return none_if(snapshot_add((Snapshot *)self, root)); }

/* What a generator is iterating over is on its stack, and so in none of its variables. */
static PyObject *py_add_frame(PyObject *self, PyObject *frame) {
    Objects pending = {0};
    PyObject *generator = generator_of(frame);
    return none_if(add_pending((Snapshot *)self, &pending, !generator || push_parts(&pending, generator)) &&
                   snapshot_add_names((Snapshot *)self, frame));
}

static PyObject *new_snapshot(PyTypeObject *type, PyObject *args, UNUSED PyObject *keywords) {
    int is_interruptible, is_foreign;
    Snapshot *s;
    REQUIRE(PARSE("pp", &is_interruptible, &is_foreign) && (s = (Snapshot *)PyType_GenericAlloc(type, 0)));
    s->is_interruptible = is_interruptible, s->is_foreign = is_foreign;
    if (!(s->escaped = PySet_New(NULL)))
        Py_CLEAR(s);
    return (PyObject *)s;
}

static void free_snapshot(Snapshot *s) {
    PyTypeObject *type = Py_TYPE((PyObject *)s);
    while (s->held.len)
        Py_DECREF(s->held.at[--s->held.len]);
    Py_XDECREF(s->escaped);
    free(s->entries);
    free(s->records.at);
    free(s->held.at);
    free(s->roots.at);
    free(s->seen.pairs);
    PyObject_Free(s);
    Py_DECREF(type);
}

bool add_snapshot_type(PyObject *module) {
    static PyMethodDef methods[] = {{"add", py_add, METH_O, NULL},
                                    {"add_frame", py_add_frame, METH_O, NULL},
                                    {"footprint", py_footprint, METH_NOARGS, NULL},
                                    {0}};
    static PyType_Slot slots[] = {
        {Py_tp_new, new_snapshot}, {Py_tp_dealloc, free_snapshot}, {Py_tp_methods, methods}, {0}};
    static PyType_Spec spec = {"mcheck._native.Snapshot", sizeof(Snapshot), 0, Py_TPFLAGS_DEFAULT, slots};
    SnapshotType = (PyTypeObject *)PyType_FromSpec(&spec);
    return SnapshotType && !PyModule_AddObjectRef(module, "Snapshot", (PyObject *)SnapshotType);
}
