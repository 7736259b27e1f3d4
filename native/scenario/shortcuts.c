/* The commonest cases of the hooks of watched code, for exact built-in types and plain instances.
 *
 * mcheck/_engines/scenario/memory/hooks.py defines what each hook does. A shortcut enters the same sites and accesses
 * in the ledger, or else calls that hook. It decides which before it enters anything. A test compares the two. */
#include "scenario.h"

/* memory/shortcuts.py has the same numbers for these two, and says what they mean. */
typedef enum { OTHER = 0, ATOM, SEQUENCE, MAPPING, FILLING, SET, VIEW, ITERATOR, ZIP } Sort;
typedef enum { SLOW = 1, KEEPS, PURE, CLASSIFIES, WALKS, READS, CHANGES, GETS, FILLS, SETS, REMOVES } Effect;
enum { DEEPEST = 4, LONGEST = 64 }; /* of the tuples that are looked into, as in memory/objects.py */
enum { LONGEST_LIST = 50000 };      /* as MOST_PARTS in snapshot.c */
enum { MOST_SOURCES = 16 };         /* of an iterator, which is more than a loop that anyone writes has */

// clang-format off
#define HOOKS(X) \
    X(load) X(store) X(load_global) X(load_cell) X(item) X(attribute) X(fetch) X(update) X(in_place) X(operate) \
    X(glance) X(study) X(show) X(spread) X(iterate) X(iterate_unpacked) X(yielding) X(go_round)
// clang-format on
#define FIELD(name) PyObject *name;
static struct {
    HOOKS(FIELD) PyObject *announce, *advance;
} slow;
static PyObject *operators, *in_place_operators, *built_ins, *value_name, *closure_name, *code_name, *function_name;
static PyObject *globals_name;
static PyTypeObject *PlaceType, *EachType;
static PointerMap kinds, effects, routes;
static PyObject *(*vectorcall)(PyObject *, PyObject *const *, size_t, PyObject *);

#define SHORTCUT(name) static PyObject *quick_##name(UNUSED PyObject *self, PyObject *const *args, Py_ssize_t count)
#define TAKES(wanted) REQUIRE(valid(count == wanted, "wrong number of arguments for a hook"))
#define SLOWLY(name) (PyErr_Occurred() ? NULL : vectorcall(slow.name, args, (size_t)count, NULL))

/* Values */

static Sort kind_of(PyObject *value) { return kinds.count ? (Sort)probe(&kinds, Py_TYPE(value))->value : OTHER; }
static bool is_container(Sort kind) { return kind >= SEQUENCE && kind <= SET; }

/* An atom, or a small tuple or a slice of plain values. */
static bool is_plain_to(PyObject *value, int depth) {
    if (kind_of(value) == ATOM)
        return true;
    if (depth && PySlice_Check(value)) { /* its fields are its start, its stop and its step */
        PyObject **parts = (PyObject **)(value + 1);
        return kind_of(parts[0]) == ATOM && kind_of(parts[1]) == ATOM && kind_of(parts[2]) == ATOM;
    }
    bool is_small = depth && PyTuple_CheckExact(value) && PyTuple_Size(value) <= LONGEST;
    for (Py_ssize_t i = 0; is_small && i < PyTuple_Size(value); i++)
        if (!is_plain_to(PyTuple_GetItem(value, i), depth - 1))
            return false;
    return is_small;
}

static bool is_plain(PyObject *value) { return is_plain_to(value, DEEPEST); }

static bool are_plain(PyObject *const *values, Py_ssize_t count) {
    while (count && is_plain(values[count - 1]))
        count--;
    return !count;
}

/* What stands for a plain key in a location. False if it has a slice in it. */
static bool hash_of_key(PyObject *key, Py_hash_t *hash) {
    if (!PyTuple_CheckExact(key))
        return kind_of(key) == ATOM && (*hash = PyObject_Hash(key)) != -1;
    PyObject *parts = PyTuple_New(PyTuple_Size(key));
    for (Py_ssize_t i = 0; parts && i < PyTuple_Size(key); i++) {
        PyObject *part = hash_of_key(PyTuple_GetItem(key, i), hash) ? PyLong_FromSsize_t(*hash) : NULL;
        if (!part || PyTuple_SetItem(parts, i, part))
            Py_CLEAR(parts);
    }
    return drop(parts, parts && (*hash = PyObject_Hash(parts)) != -1);
}

static Key key_for(Py_hash_t number) { return (Key){number, A_KEY}; }

/* What is stored in an object that a library may hold has to be followed, which is left to Python. */
static bool is_private(PyObject *object) {
    Tag *tag = tag_of(object);
    return tag && !(tag->flags & ESCAPED);
}

/* Containers and their iterators. Each of these is true if it has accounted for the access. */

typedef struct {
    PyObject *at[MOST_SOURCES];
    int len;
    bool is_in_zip;
} Sources;

static int add_source(PyObject *value, void *into) {
    Sources *sources = into;
    Sort kind = kind_of(value);
    bool is_in_zip = sources->is_in_zip;
    if (PyTuple_CheckExact(value)) { /* `zip` keeps its sources in one */
        int failed = 0;
        sources->is_in_zip = false;
        for (Py_ssize_t i = 0; is_in_zip && !failed && i < PyTuple_Size(value); i++)
            if (PyIter_Check(PyTuple_GetItem(value, i)))
                failed = add_source(PyTuple_GetItem(value, i), sources);
        return sources->is_in_zip = is_in_zip, failed;
    }
    if (kind <= ATOM || sources->len == MOST_SOURCES)
        return kind != ATOM && !PyType_CheckExact(value);
    if (kind != VIEW)
        sources->at[sources->len++] = value;
    if (is_container(kind) || !PyType_IS_GC(Py_TYPE(value)))
        return 0;
    sources->is_in_zip = kind == ZIP;
    int failed = ((traverseproc)PyType_GetSlot(Py_TYPE(value), Py_tp_traverse))(value, add_source, sources);
    return sources->is_in_zip = is_in_zip, failed;
}

static bool walk(PyObject *site, PyObject *const *values, Py_ssize_t count) {
    Sources sources;
    sources.len = 0, sources.is_in_zip = false;
    for (Py_ssize_t i = 0; i < count; i++)
        if (kind_of(values[i]) == OTHER ? !is_plain(values[i]) : add_source(values[i], &sources))
            return false;
    if (!open_ledger() || !pass_site(site))
        return false;
    for (int i = 0; i < sources.len; i++)
        if (!enter_access(sources.at[i], WHOLE, is_container(kind_of(sources.at[i])) ? READ : WRITE, false))
            return false;
    return true;
}

/* For C that looks into the members too. */
static bool read_list(PyObject *site, PyObject *list) {
    if (!PyList_CheckExact(list) || PyList_Size(list) > LONGEST_LIST)
        return false;
    for (Py_ssize_t i = 0; i < PyList_Size(list); i++)
        if (!is_plain(PyList_GetItem(list, i)))
            return false;
    return walk(site, &list, 1);
}

static bool access_key(PyObject *site, PyObject *held, PyObject *key, Effect verb) {
    Sort kind = kind_of(held);
    Py_hash_t hash;
    if (kind < MAPPING || kind > SET || !is_plain(key) || !hash_of_key(key, &hash) || !open_ledger())
        return false;
    int present = false;
    if (verb != GETS) { /* a key of the scenario's with the same hash would be asked whether it is equal */
        Suspension before = suspend_events();
        present = kind == SET ? PySet_Contains(held, key) : PyDict_Contains(held, key);
        resume_events(before);
    }
    bool is_read = verb == GETS || (verb == FILLS && present) || (verb == REMOVES && !present);
    if (present < 0 || (!is_read && (!is_private(held) || (verb == FILLS && kind == FILLING))) || !pass_site(site))
        return false;
    return enter_access(held, key_for(hash), is_read ? READ : WRITE, false) &&
           (is_read || present || kind == SET || enter_access(held, (Key){0, KEY_ORDER}, WRITE, false));
}

static bool access_item(PyObject *site, PyObject *holder, PyObject *key, u32 mode) {
    Sort kind = kind_of(holder);
    if (kind == MAPPING || kind == FILLING)
        return access_key(site, holder, key, mode == WRITE ? SETS : kind == FILLING ? FILLS : GETS);
    if (kind != SEQUENCE)
        return mode == READ && (PyTuple_CheckExact(holder) || (kind == ATOM && is_plain(key)));
    if (!PyLong_CheckExact(key))
        return mode == READ && is_plain(key) && walk(site, &holder, 1);
    int overflow;
    long index = PyLong_AsLongAndOverflow(key, &overflow);
    return !overflow && open_ledger() && (mode == READ || is_private(holder)) && pass_site(site) &&
           enter_access(holder, key_for(index < 0 ? index + PyObject_Size(holder) : index), mode, false);
}

/* Variables and attributes */

/* The keeper is asked once about each class and module, and about the C function behind each built-in. */
static Effect effect_of(PyObject *callee, const void *identity) {
    u64 *known = value_of(&effects, identity);
    if (!known || *known)
        return known ? (Effect)*known : SLOW;
    PyObject *answer = ask_keeper("effect_of", callee, NULL);
    Effect effect = answer ? (Effect)PyLong_AsLong(answer) : SLOW;
    if (drop(answer, answer) && (known = value_of(&effects, identity)))
        *known = effect, Py_XINCREF(identity == callee ? callee : NULL);
    return effect;
}

static bool read_variable(PyObject *site, PyObject *scope, PyObject *name) {
    Key key = key_for(PyObject_Hash(name));
    return pass_site(site) && enter_access(scope, key, READ, false) &&
           (PyDict_Contains(scope, name) || enter_access(built_ins, key, READ, false));
}

/* The keeper's answer for an attribute of the instances of a class, borrowed. */
static PyObject *route_of(PyTypeObject *type, PyObject *name) {
    u64 *known = value_of(&routes, type);
    if (known && !*known && (*known = (uintptr_t)PyDict_New()))
        Py_INCREF((PyObject *)type);
    PyObject *by_name = known ? (PyObject *)(uintptr_t)*known : NULL;
    PyObject *route = by_name ? PyDict_GetItem(by_name, name) : NULL;
    if (route || !by_name)
        return route;
    route = ask_keeper("route_of", (PyObject *)type, name);
    return drop(route, route && !PyDict_SetItem(by_name, name, route)) ? route : NULL;
}

/* An object's dict, borrowed. NULL if another object may have it too. */
static PyObject *own_dict(PyObject *object) {
    Tag *tag = tag_of(object);
    if (!tag)
        return NULL;
    bool is_known = tag->number || tag->flags & ESCAPED || !tag_in_heap(object);
    PyObject *dict = is_known ? dict_of(object) : PyObject_GenericGetDict(object, NULL);
    if (dict && !is_known)
        Py_DECREF(dict);
    REQUIRE(dict && (tag = tag_of(dict)));
    u32 number = tag->number;
    return (is_known ? number == tag_of(object)->number : !number && Py_REFCNT(dict) == 1) ? dict : NULL;
}

static bool access_attribute(PyObject *site, PyObject *object, PyObject *name, u32 mode) {
    if (!open_ledger())
        return false;
    if (PyModule_CheckExact(object))
        return mode == READ && effect_of(object, object) == PURE && read_variable(site, PyModule_GetDict(object), name);
    PyObject *route = route_of(Py_TYPE(object), name), *dict = NULL;
    if (!route || !PyTuple_CheckExact(route))
        return route == Py_True;
    bool has_dict = PyTuple_GetItem(route, 0) == Py_True, is_in_class = PyTuple_GetItem(route, 1) == Py_True;
    Key key = key_for(PyObject_Hash(name));
    if ((has_dict && !(dict = own_dict(object))) || (mode == WRITE && !is_private(object)) || !pass_site(site) ||
        !enter_access(object, key, mode, has_dict))
        return false;
    if (mode == READ && (is_in_class || !dict || !PyDict_Contains(dict, name)))
        for (Py_ssize_t i = 2; i < PyTuple_Size(route); i++)
            if (!enter_access(PyTuple_GetItem(route, i), key, READ, false))
                return false;
    return true;
}

SHORTCUT(load) {
    TAKES(3);
    return access_attribute(args[0], args[1], args[2], READ) ? Py_NewRef(args[1]) : SLOWLY(load);
}

SHORTCUT(store) {
    TAKES(3);
    return access_attribute(args[0], args[1], args[2], WRITE) ? Py_NewRef(args[1]) : SLOWLY(store);
}

SHORTCUT(load_global) {
    TAKES(2);
    bool is_done =
        open_ledger() && PyDict_CheckExact(PyEval_GetGlobals()) && read_variable(args[0], PyEval_GetGlobals(), args[1]);
    return is_done ? Py_NewRef(Py_None) : SLOWLY(load_global);
}

SHORTCUT(load_cell) {
    TAKES(2);
    PyObject *cells = PyObject_GetAttr(args[1], closure_name), *cell = cells ? PyTuple_GetItem(cells, 0) : NULL;
    bool is_done = cell && open_ledger() && pass_site(args[0]) && enter_access(cell, WHOLE, READ, false);
    return drop(cells, is_done) ? Py_NewRef(Py_None) : SLOWLY(load_cell);
}

/* Places */

typedef struct {
    PyObject_HEAD PyObject *parts[3]; /* the site, the holder and the key */
    bool is_item;
} Holding;

static PyObject *new_place(PyObject *const *args, bool is_item) {
    Holding *place = PyObject_New(Holding, PlaceType);
    REQUIRE(place);
    for (int i = 0; i < 3; i++)
        place->parts[i] = Py_NewRef(args[i]);
    place->is_item = is_item;
    return (PyObject *)place;
}

static void free_with(PyObject *self, PyObject **parts) {
    PyTypeObject *type = Py_TYPE(self);
    for (int i = 0; i < 3; i++)
        Py_XDECREF(parts[i]);
    PyObject_Free(self);
    Py_DECREF(type);
}

static void free_place(PyObject *self) { free_with(self, ((Holding *)self)->parts); }

static bool access_place(Holding *place, u32 mode) {
    return (place->is_item ? access_item : access_attribute)(place->parts[0], place->parts[1], place->parts[2], mode);
}

static PyObject *slow_place(Holding *place) {
    return PyErr_Occurred() ? NULL : vectorcall(place->is_item ? slow.item : slow.attribute, place->parts, 3, NULL);
}

static PyObject *get_value(PyObject *self, UNUSED void *closure) {
    Holding *place = (Holding *)self;
    if (access_place(place, READ))
        return (place->is_item ? PyObject_GetItem : PyObject_GetAttr)(place->parts[1], place->parts[2]);
    PyObject *other = slow_place(place), *value = other ? PyObject_GetAttr(other, value_name) : NULL;
    Py_XDECREF(other);
    return value;
}

static int set_value(PyObject *self, PyObject *value, UNUSED void *closure) {
    Holding *place = (Holding *)self;
    if (value && access_place(place, WRITE))
        return (place->is_item ? PyObject_SetItem : PyObject_SetAttr)(place->parts[1], place->parts[2], value);
    PyObject *other = slow_place(place);
    return drop(other, other && !PyObject_SetAttr(other, value_name, value)) ? 0 : -1;
}

static PyObject *get_site(PyObject *self, UNUSED void *closure) { return Py_NewRef(((Holding *)self)->parts[0]); }

SHORTCUT(item) {
    TAKES(3);
    return new_place(args, true);
}

SHORTCUT(attribute) {
    TAKES(3);
    return new_place(args, false);
}

SHORTCUT(fetch) {
    TAKES(1);
    PyObject *value = PyObject_GetAttr(args[0], value_name), *pair = value ? PyTuple_Pack(2, args[0], value) : NULL;
    Py_XDECREF(value);
    return pair;
}

/* Operators */

static PyObject *apply(PyObject *table, PyObject *name, PyObject *const *operands) {
    PyObject *function = PyDict_GetItem(table, name);
    return valid(function, "there is no such operator") ? vectorcall(function, operands, 2, NULL) : NULL;
}

SHORTCUT(update) {
    TAKES(3);
    PyObject *operands[] = {PyTuple_GetItem(args[1], 1), args[2]};
    if (!operands[0] || !are_plain(operands, 2))
        return SLOWLY(update);
    PyObject *value = apply(in_place_operators, args[0], operands);
    return none_if(drop(value, value && !PyObject_SetAttr(PyTuple_GetItem(args[1], 0), value_name, value)));
}

SHORTCUT(in_place) {
    TAKES(4);
    return are_plain(args + 2, 2) ? apply(in_place_operators, args[1], args + 2) : SLOWLY(in_place);
}

SHORTCUT(operate) {
    TAKES(4);
    PyObject *function = PyDict_GetItem(operators, args[1]);
    if (function && !PyBool_Check(function))
        return are_plain(args + 2, 2) ? vectorcall(function, args + 2, 2, NULL) : SLOWLY(operate);
    if (!is_plain(args[2]) ||
        !(is_plain(args[3]) || read_list(args[0], args[3]) || access_key(args[0], args[3], args[2], GETS)))
        return SLOWLY(operate);
    int is_in = PySequence_Contains(args[3], args[2]); /* `in` has True in place of a function */
    return is_in < 0 ? NULL : PyBool_FromLong(is_in == (function == Py_True));
}

static bool glance(PyObject *site, PyObject *value) {
    Sort kind = kind_of(value);
    return kind == ATOM || PyTuple_CheckExact(value) || (is_container(kind) && walk(site, &value, 1));
}

SHORTCUT(glance) {
    TAKES(2);
    return glance(args[0], args[1]) ? Py_NewRef(args[1]) : SLOWLY(glance);
}

SHORTCUT(spread) {
    TAKES(2);
    return kind_of(args[1]) != SET && glance(args[0], args[1]) ? Py_NewRef(args[1]) : SLOWLY(spread);
}

SHORTCUT(study) {
    TAKES(2);
    return is_plain(args[1]) ? Py_NewRef(args[1]) : SLOWLY(study);
}

SHORTCUT(show) {
    TAKES(2);
    return is_plain(args[1]) ? Py_NewRef(args[1]) : SLOWLY(show);
}

/* Loops */

typedef struct {
    PyObject_HEAD PyObject *parts[3]; /* the site, the iterator, and what each step uses or NULL */
    bool spreads;
} Each;

/* It takes over the reference to the iterator, which may be NULL after an error. */
static PyObject *new_each(PyObject *site, PyObject *iterator, PyObject *source, bool spreads) {
    Each *each = iterator ? PyObject_New(Each, EachType) : NULL;
    if (!each)
        return none_if(drop(iterator, false));
    each->parts[0] = Py_NewRef(site), each->parts[1] = iterator, each->parts[2] = Py_XNewRef(source);
    each->spreads = spreads;
    return (PyObject *)each;
}

static void free_each(PyObject *self) { free_with(self, ((Each *)self)->parts); }

static PyObject *next_of_each(PyObject *self) {
    PyObject **parts = ((Each *)self)->parts;
    bool is_done = !parts[2] || (parts[0] != Py_None && kind_of(parts[2]) && walk(parts[0], parts + 2, 1));
    PyObject *item = is_done            ? PyIter_Next(parts[1])
                     : PyErr_Occurred() ? NULL
                                        : vectorcall(slow.advance, parts, 3, NULL);
    if (!item || !((Each *)self)->spreads)
        return item;
    PyObject *spread = quick_spread(NULL, (PyObject *[]){parts[0], item}, 2);
    Py_DECREF(item);
    return spread;
}

static bool is_fixed(PyObject *iterable) { return kind_of(iterable) == ATOM || PyTuple_CheckExact(iterable); }

SHORTCUT(iterate) {
    TAKES(2);
    if (is_fixed(args[1]))
        return Py_NewRef(args[1]);
    bool is_done = kind_of(args[1]) && walk(args[0], args + 1, 1);
    return is_done ? new_each(args[0], PyObject_GetIter(args[1]), args[1], false) : SLOWLY(iterate);
}

SHORTCUT(iterate_unpacked) {
    TAKES(2);
    if (is_fixed(args[1]))
        return new_each(args[0], PyObject_GetIter(args[1]), NULL, true);
    bool is_done = kind_of(args[1]) && walk(args[0], args + 1, 1);
    return is_done ? new_each(args[0], PyObject_GetIter(args[1]), args[1], true) : SLOWLY(iterate_unpacked);
}

SHORTCUT(yielding) {
    TAKES(1);
    return open_ledger() && !is_in_callback() ? Py_NewRef(args[0]) : SLOWLY(yielding);
}

SHORTCUT(go_round) {
    TAKES(1);
    return open_ledger() && pass_round((PyObject *)PyEval_GetFrame(), args[0]) ? Py_NewRef(Py_True) : SLOWLY(go_round);
}

/* Calls */

static bool is_watched_function(PyObject *function) {
    PyObject *code = PyObject_GetAttr(function, code_name), *scope = PyObject_GetAttr(function, globals_name);
    return drop(code, drop(scope, code && scope && role_of_code(code, scope) == WATCHED));
}

static bool are_plain_classes(PyObject *const *values, Py_ssize_t count) {
    while (count && PyType_CheckExact(values[count - 1]))
        count--;
    return !count;
}

static bool account_for_call(PyObject *site, PyObject *function, PyObject *const *args, Py_ssize_t count,
                             bool has_keywords) {
    if (!open_ledger())
        return false;
    if (is_method(function)) {
        PyObject *inner = PyObject_GetAttr(function, function_name);
        return drop(inner, inner && is_function(inner) && is_watched_function(inner)) && pass_new_site(site);
    }
    if (is_function(function))
        return is_watched_function(function) && pass_new_site(site);
    PyObject *receiver = PyCFunction_CheckExact(function) ? PyCFunction_GetSelf(function) : NULL;
    bool is_free = receiver ? PyModule_CheckExact(receiver) : PyType_Check(function);
    if (!is_free && !(receiver && kind_of(receiver)))
        return false;
    Effect effect = effect_of(function, receiver ? (void *)PyCFunction_GetFunction(function) : function);
    if (effect == KEEPS || effect == SLOW || has_keywords)
        return effect == KEEPS && pass_new_site(site);
    if ((effect == PURE || effect == WALKS || effect == READS) && (is_free || kind_of(receiver) == ATOM) &&
        are_plain(args, count))
        return pass_new_site(site);
    if (effect == CLASSIFIES)
        return count && kind_of(args[0]) && are_plain_classes(args + 1, count - 1) && pass_new_site(site);
    if (effect == READS)
        return is_free || kind_of(receiver) == ATOM ? count == 1 && read_list(site, args[0])
                                                    : are_plain(args, count) && read_list(site, receiver);
    if (effect == CHANGES)
        return is_private(receiver) && pass_site(site) && enter_access(receiver, WHOLE, WRITE, false);
    return effect == WALKS ? walk(site, args, count)
                           : effect >= GETS && count && access_key(site, receiver, args[0], effect);
}

/* Its arguments are those of `announce`: a hook, a site, a function, and that function's arguments. */
static PyObject *quick_announce(UNUSED PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *names) {
    REQUIRE(valid(count >= 3, "expected a hook, a site and a function"));
    bool is_done = account_for_call(args[1], args[2], args + 3, count - 3, names);
    REQUIRE(!PyErr_Occurred());
    Py_LeaveRecursiveCall(); /* this call is not the user's, so it must not bring theirs nearer to the limit */
    PyObject *result = is_done ? vectorcall(args[2], args + 3, (size_t)count - 3, names)
                               : vectorcall(slow.announce, args, (size_t)count, names);
    if (Py_EnterRecursiveCall(""))
        Py_CLEAR(result);
    return result;
}

/* Setting up */

static bool make_types(void) {
    static PyGetSetDef fields[] = {
        {"value", get_value, set_value, NULL, NULL}, {"site", get_site, NULL, NULL, NULL}, {0}};
    static PyType_Slot place[] = {{Py_tp_dealloc, free_place}, {Py_tp_getset, fields}, {0}};
    static PyType_Slot each[] = {
        {Py_tp_dealloc, free_each}, {Py_tp_iter, PyObject_SelfIter}, {Py_tp_iternext, next_of_each}, {0}};
    enum { FLAGS = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION };
    static PyType_Spec specs[] = {{"mcheck._native.Place", sizeof(Holding), 0, FLAGS, place},
                                  {"mcheck._native.Each", sizeof(Each), 0, FLAGS, each}};
    return (PlaceType = (PyTypeObject *)PyType_FromSpec(specs)) &&
           (EachType = (PyTypeObject *)PyType_FromSpec(specs + 1));
}

PyObject *py_take_shortcuts(UNUSED PyObject *module, PyObject *args) {
#define DEFINITION(name) {{#name, (PyCFunction)(void (*)(void))quick_##name, METH_FASTCALL, NULL}, &slow.name},
    static struct {
        PyMethodDef definition;
        PyObject **slow;
    } table[] = {HOOKS(DEFINITION){
        {"announce", (PyCFunction)(void (*)(void))quick_announce, METH_FASTCALL | METH_KEYWORDS, NULL},
        &slow.announce}};
    PyObject *hooks, *keeper, *by_type, *type, *kind;
    REQUIRE(valid(!PlaceType, "the shortcuts are taken already") &&
            PARSE("OOO!O!O!O!", &hooks, &keeper, &PyDict_Type, &by_type, &PyDict_Type, &operators, &PyDict_Type,
                  &in_place_operators, &PyDict_Type, &built_ins) &&
            LOOK_UP(vectorcall, "PyObject_Vectorcall") && (slow.advance = PyObject_GetAttrString(hooks, "advance")) &&
            (value_name = PyUnicode_InternFromString("value")) &&
            (closure_name = PyUnicode_InternFromString("__closure__")) &&
            (code_name = PyUnicode_InternFromString("__code__")) &&
            (globals_name = PyUnicode_InternFromString("__globals__")) &&
            (function_name = PyUnicode_InternFromString("__func__")) && make_types());
    Py_INCREF(args);
    keep_ledger_for(keeper);
    for (Py_ssize_t at = 0; PyDict_Next(by_type, &at, &type, &kind);) {
        u64 *known = value_of(&kinds, type);
        REQUIRE(known);
        *known = PyLong_AsUnsignedLongLong(kind);
    }
    for (size_t i = 0; i < sizeof table / sizeof *table; i++) {
        const char *name = table[i].definition.ml_name;
        PyObject *quick = PyCFunction_New(&table[i].definition, NULL);
        REQUIRE(drop(quick, quick && (*table[i].slow = PyObject_GetAttrString(hooks, name)) &&
                                !PyObject_SetAttrString(hooks, name, quick)));
    }
    Py_RETURN_NONE;
}

PyObject *py_each(UNUSED PyObject *module, PyObject *args) {
    PyObject *site, *iterator, *source;
    REQUIRE(PARSE("OOO", &site, &iterator, &source) && valid(EachType, "the shortcuts are not taken yet"));
    return new_each(site, Py_NewRef(iterator), source, false);
}

PyObject *py_is_plain(UNUSED PyObject *module, PyObject *args) {
    PyObject *value;
    REQUIRE(PARSE("O", &value));
    return PyBool_FromLong(is_plain(value));
}

PyObject *py_is_walked_in_c(UNUSED PyObject *module, PyObject *args) {
    PyObject *value;
    Sources sources = {0};
    REQUIRE(PARSE("O", &value));
    return PyBool_FromLong(!add_source(value, &sources));
}
