/* Follows the calls of an execution, to tell Python where control passes between code with hooks and code without.
 *
 * A profile function sees each frame, however it was reached: by a call, an operator, a finalizer or a callback from
 * C. It also sees the interpreter's own switch points, which are the start of a function and the return from a
 * built-in. The others take a trace function. mcheck/_engines/scenario/memory/unwatched.py
 * has the listener that these report to. */
#include "scenario.h"

enum { CALL, EXCEPTION, LINE, RETURN, C_CALL, C_EXCEPTION, C_RETURN, OPCODE }; /* as in Python's pystate.h */
typedef int (*Tracer)(PyObject *, PyObject *frame, int event, PyObject *argument);

static struct {
    void (*set_profile)(Tracer, PyObject *), (*set_trace)(Tracer, PyObject *);
    void (*enter_tracing)(PyThreadState *), (*leave_tracing)(PyThreadState *);
    PyObject *(*back)(PyObject *), *(*globals)(PyObject *), *(*generator)(PyObject *);
    int (*lasti)(PyObject *);
} python;

static PyObject *listener, *ask_role, *roles_of_files, *instructions, *no_trace;
static PyObject *filename_name, *code_name, *name_name;
static _Thread_local bool is_call_reported; /* the last instruction called a built-in, or a function in Python */
static PointerMap roles;                    /* by code */
static bool wants_points;
static bool wants_next_point; /* which has to be the same one with a trace function as without */
static size_t calls;
static Snapshot *snapshot; /* of the call without hooks that is running, if one is */
static PyObject *awaited;  /* the frame whose return the listener wants to hear of. It is only compared */
static _Thread_local bool is_profiled;
static _Thread_local int quiet; /* how many times this thread's events have been suspended */

PyObject *scope_of(PyObject *frame) {
    PyObject *scope = python.globals(frame);
    Py_DECREF(scope);
    return scope;
}

PyObject *generator_of(PyObject *frame) {
    PyObject *generator = python.generator(frame);
    Py_XDECREF(generator);
    return generator;
}

/* Python is asked about each piece of code, until it has said that all of a file has one role. */
static CodeRole learn_role(PyObject *code, PyObject *scope) {
    PyObject *file = PyObject_GetAttr(code, filename_name);
    PyObject *answer = file ? Py_XNewRef(PyDict_GetItem(roles_of_files, file)) : NULL;
    if (file && !answer)
        answer = PyObject_CallFunctionObjArgs(ask_role, code, scope, NULL);
    CodeRole role = answer ? (CodeRole)PyLong_AsLong(answer) : 0;
    Py_XDECREF(file);
    Py_XDECREF(answer);
    u64 *known = role ? value_of(&roles, Py_NewRef(code)) : NULL;
    return known ? (CodeRole)(*known = role) : 0;
}

CodeRole role_of_code(PyObject *code, PyObject *scope) {
    u64 *known = value_of(&roles, code);
    return !known ? 0 : *known ? (CodeRole)*known : learn_role(code, scope);
}

static CodeRole role_of(PyObject *frame) {
    PyObject *code = (PyObject *)PyFrame_GetCode((PyFrameObject *)frame);
    Py_DECREF(code);
    u64 *known = value_of(&roles, code);
    return !known ? 0 : *known ? (CodeRole)*known : learn_role(code, scope_of(frame));
}

static PyObject *caller_of(PyObject *frame) {
    PyObject *caller = python.back(frame);
    Py_XDECREF(caller);
    return caller;
}

/* The standard library works on behalf of whoever has called it. */
static CodeRole owner_of(PyObject *frame) {
    for (; frame; frame = caller_of(frame)) {
        CodeRole role = role_of(frame);
        if (role != STANDARD && role != PASSING)
            return role;
    }
    return RUNTIME;
}

bool is_followed(void) { return is_profiled && !quiet; }
bool is_in_watched_frame(void) { return PyEval_GetFrame() && role_of((PyObject *)PyEval_GetFrame()) == WATCHED; }

Suspension suspend_events(void) {
    Suspension before = birth_flags;
    quiet++, birth_flags = 0;
    python.enter_tracing(PyThreadState_Get());
    return before;
}

void resume_events(Suspension before) {
    python.leave_tracing(PyThreadState_Get());
    quiet--, birth_flags = before;
}

static bool is_hooked(CodeRole role) { return role == WATCHED || role == TRACKED; }
static bool is_observed(CodeRole owner) { return is_hooked(owner) || owner == CARRIER; }

static void now_runs(CodeRole owner) {
    if (owner != RUNTIME && owner != OURS)
        birth_flags = owner == LIBRARY ? ESCAPED : 0;
}

/* Python has suspended events for as long as a tracer runs. The listener may let other threads run meanwhile. */
static bool tell(const char *event, PyObject *frame, PyObject *value) {
    if (!settle_ledger())
        return false;
    u32 flags = birth_flags;
    quiet++, birth_flags = 0;
    PyObject *answer = PyObject_CallMethod(listener, event, "OO", frame, value ? value : Py_None);
    quiet--, birth_flags = flags;
    return drop(answer, answer);
}

static bool at_point(PyObject *frame, CodeRole owner) {
    if (is_observed(owner) && snapshot && !snapshot_at_point(snapshot))
        return false;
    return !wants_points || !(is_observed(owner) || owner == LIBRARY) || tell("pass_point", frame, NULL);
}

/* A point that the profile function sees by itself. */
static bool at_profiled_point(PyObject *frame, CodeRole owner) {
    if (wants_next_point && is_observed(owner)) {
        wants_next_point = false;
        if (!tell("pass_point_after_yield", frame, NULL))
            return false;
    }
    return at_point(frame, owner);
}

static bool on_call(PyObject *frame) {
    calls++;
    CodeRole role = role_of(frame);
    if (role != WATCHED && role != PASSING && !settle_ledger())
        return false;
    if (role != STANDARD && role != LIBRARY) {
        if (role != PASSING)
            now_runs(role);
        if (!snapshot || role == OURS || role == CARRIER)
            return true;
        /* Any Python that C calls ends the call's atomicity, as the factory of a defaultdict does. */
        PyObject *caller = caller_of(frame);
        CodeRole above = caller ? role_of(caller) : OURS;
        return !(is_hooked(role) || is_observed(above)) || tell("call_back", frame, NULL);
    }
    PyObject *caller = caller_of(frame);
    CodeRole above = owner_of(caller), owner = role == LIBRARY ? LIBRARY : above;
    now_runs(owner);
    if (role == LIBRARY && above != LIBRARY && !tell("enter_library", frame, NULL))
        return false;
    if (is_observed(owner) && role_of(caller) != STANDARD && !tell("enter_standard", frame, NULL))
        return false;
    return (!is_observed(owner) || !snapshot || snapshot_add_names(snapshot, frame)) && at_profiled_point(frame, owner);
}

static bool on_return(PyObject *frame, PyObject *value) {
    CodeRole role = role_of(frame), above = owner_of(caller_of(frame));
    if (above != WATCHED && !settle_ledger())
        return false;
    now_runs(above);
    if (frame == awaited && !tell("leave", frame, value))
        return false;
    if ((role == LIBRARY && is_observed(above)) || (role == WATCHED && above == LIBRARY))
        return tell("cross_border", frame, value);
    return role != TRACKED || above != LIBRARY || !value || tell("hand_over", frame, value);
}

static bool on_built_in(PyObject *frame, int event, PyObject *function) {
    CodeRole role = role_of(frame);
    if (role != STANDARD && role != LIBRARY)
        return true;
    CodeRole owner = owner_of(frame);
    is_call_reported = true;
    if (event == C_RETURN)
        return at_profiled_point(frame, owner);
    PyObject *receiver = PyCFunction_Check(function) ? PyCFunction_GetSelf(function) : NULL;
    return !snapshot || !is_observed(owner) || !receiver || !PyModule_Check(receiver) ||
           snapshot_add(snapshot, function);
}

static int profile(UNUSED PyObject *self, PyObject *frame, int event, PyObject *argument) {
    bool is_done = event == CALL ? on_call(frame)
                   : event == RETURN
                       ? on_return(frame, argument)
                       : event == C_EXCEPTION || !(snapshot || wants_points) || on_built_in(frame, event, argument);
    return is_done && !PyErr_Occurred() ? 0 : -1;
}

/* Python asks a frame for its own trace function, and only then for its instructions. This one is never needed. */
static bool want_instructions(PyObject *frame) {
    return !PyObject_SetAttrString(frame, "f_trace", no_trace) &&
           !PyObject_SetAttrString(frame, "f_trace_opcodes", Py_True);
}

enum { CALLING = 1, IMPORTING }; /* the kinds of instructions that matter here */

static int instruction_at(PyObject *bytes, Py_ssize_t offset) {
    return PyBytes_AsString(instructions)[(u8)PyBytes_AsString(bytes)[offset]];
}

static bool is_call_at(PyObject *frame, int offset) {
    PyObject *code = (PyObject *)PyFrame_GetCode((PyFrameObject *)frame), *bytes = PyObject_GetAttr(code, code_name);
    Py_DECREF(code);
    return drop(bytes, bytes && instruction_at(bytes, offset) == CALLING);
}

bool has_import(PyObject *code) {
    PyObject *bytes = PyObject_GetAttr(code, code_name);
    Py_ssize_t offset = bytes ? PyBytes_Size(bytes) - 2 : -1;
    while (offset >= 0 && instruction_at(bytes, offset) != IMPORTING)
        offset -= 2;
    return drop(bytes, offset >= 0);
}

/* Finds the points that a profile function is not told of: after a jump backwards, and after a call of a class or of
 * another callable in C. Python does not switch as a function in Python returns, unless that is through C. */
static int trace(UNUSED PyObject *self, PyObject *frame, int event, UNUSED PyObject *argument) {
    static _Thread_local PyObject *last_frame;
    static _Thread_local int last_offset;
    if (!wants_points)
        return event == OPCODE ? PyObject_SetAttrString(frame, "f_trace_opcodes", Py_False) : 0;
    CodeRole role = role_of(frame);
    bool is_unhooked = role == STANDARD || role == LIBRARY;
    if (event == CALL)
        return is_unhooked && !want_instructions(frame) ? -1 : 0;
    if (event == RETURN && (last_frame = caller_of(frame))) {
        PyObject *code = (PyObject *)PyFrame_GetCode((PyFrameObject *)frame), *name = PyObject_GetAttr(code, name_name);
        is_call_reported = !name || PyUnicode_CompareWithASCIIString(name, "__init__");
        last_offset = python.lasti(last_frame);
        Py_DECREF(code);
        Py_XDECREF(name);
    }
    if (event != OPCODE || !is_unhooked)
        return PyErr_Occurred() ? -1 : 0;
    int offset = python.lasti(frame);
    bool is_point =
        frame == last_frame && (offset < last_offset || (!is_call_reported && is_call_at(frame, last_offset)));
    last_frame = frame, last_offset = offset, is_call_reported = false;
    return (!is_point || at_point(frame, owner_of(frame))) && !PyErr_Occurred() ? 0 : -1;
}

PyObject *py_start_following(UNUSED PyObject *module, PyObject *args) {
    REQUIRE(PARSE("OOO!SO", &listener, &ask_role, &PyDict_Type, &roles_of_files, &instructions, &no_trace) &&
            valid(PyBytes_Size(instructions) == 256, "expected a kind for each opcode") &&
            (code_name = PyUnicode_InternFromString("co_code")) &&
            (name_name = PyUnicode_InternFromString("co_name")) &&
            (filename_name = PyUnicode_InternFromString("co_filename")) &&
            LOOK_UP(python.set_profile, "PyEval_SetProfile") && LOOK_UP(python.set_trace, "PyEval_SetTrace") &&
            LOOK_UP(python.back, "PyFrame_GetBack") && LOOK_UP(python.globals, "PyFrame_GetGlobals") &&
            LOOK_UP(python.lasti, "PyFrame_GetLasti") && LOOK_UP(python.generator, "PyFrame_GetGenerator") &&
            LOOK_UP(python.enter_tracing, "PyThreadState_EnterTracing") &&
            LOOK_UP(python.leave_tracing, "PyThreadState_LeaveTracing"));
    Py_INCREF(args);
    Py_RETURN_NONE;
}

PyObject *py_follow_thread(UNUSED PyObject *module, PyObject *args) {
    int points;
    REQUIRE(PARSE("p", &points) && valid(listener, "there is no listener yet"));
    wants_points = points;
    python.set_profile(profile, NULL);
    is_profiled = true;
    if (points) /* it is never unset, since Python 3.12 crashes if a frame then asks for instructions */
        python.set_trace(trace, NULL);
    Py_RETURN_NONE;
}

PyObject *py_forget_role(UNUSED PyObject *module, PyObject *args) {
    PyObject *code;
    u64 *known;
    REQUIRE(PARSE("O", &code) && (known = value_of(&roles, code)));
    *known = 0;
    Py_RETURN_NONE;
}

PyObject *py_generator_of(UNUSED PyObject *module, PyObject *args) {
    PyObject *frame, *generator;
    REQUIRE(PARSE("O", &frame) && valid(is_frame(frame), "expected a frame"));
    return Py_NewRef((generator = generator_of(frame)) ? generator : Py_None);
}

PyObject *py_calls_followed(UNUSED PyObject *module, UNUSED PyObject *args) { return PyLong_FromSize_t(calls); }

PyObject *py_observe(UNUSED PyObject *module, PyObject *args) {
    PyObject *given, *frame, *earlier = (PyObject *)snapshot;
    int next_point = 0;
    REQUIRE(PARSE("OO|p", &given, &frame, &next_point) &&
            valid(given == Py_None || Py_IS_TYPE(given, SnapshotType), "expected a snapshot"));
    snapshot = given == Py_None ? NULL : (Snapshot *)Py_NewRef(given);
    awaited = frame, wants_next_point = next_point;
    Py_XDECREF(earlier);
    Py_RETURN_NONE;
}

static PyObject *call_quietly(PyObject *function, PyObject *args, PyObject *keywords) {
    if (!listener)
        return PyObject_Call(function, args, keywords);
    REQUIRE(settle_ledger());
    Suspension before = suspend_events();
    PyObject *result = PyObject_Call(function, args, keywords);
    resume_events(before);
    return result;
}

PyObject *py_quietly(UNUSED PyObject *module, PyObject *args) {
    static PyMethodDef definition = {"quietly", (PyCFunction)(void (*)(void))call_quietly, METH_VARARGS | METH_KEYWORDS,
                                     NULL};
    PyObject *function;
    REQUIRE(PARSE("O", &function));
    return PyCFunction_New(&definition, function);
}

PyObject *py_call_followed(UNUSED PyObject *module, PyObject *args) {
    PyObject *function;
    REQUIRE(PARSE("O", &function));
    PyThreadState *thread = PyThreadState_Get();
    int depth = quiet;
    for (; quiet; quiet--)
        python.leave_tracing(thread);
    PyObject *result = PyObject_CallNoArgs(function);
    for (; quiet < depth; quiet++)
        python.enter_tracing(thread);
    return result;
}
