/* The model's callbacks, and the methods by which it grows. */
#include "binding.h"

/* A borrowed reference. */
static PyObject *shared_vector(Self *self, PyObject **last, const State *state) {
    size_t size = 4 * self->core->layout.slots.len;
    if (!*last || (size_t)PyBytes_Size(*last) != size || memcmp(inside(*last), state->values.at, size)) {
        Py_XDECREF(*last);
        *last = new_vector(self->core, state);
    }
    return *last;
}

static bool read_test(Core *c, PyObject *item, void *has_before) {
    long long test = PyLong_AsLongLong(item);
    return !(test == -1 && PyErr_Occurred()) && is_slot(c, test < 0 && *(bool *)has_before ? ~test : test) &&
           allocated(PUSH(&c->budget, c->lesson.reads, (Test)test));
}

static bool read_tag(Core *c, PyObject *item, void *tags) {
    u64 tag = PyLong_AsUnsignedLongLongMask(item);
    return !(tag == UINT64_MAX && PyErr_Occurred()) && allocated(PUSH(&c->budget, *(Words *)tags, tag));
}

static bool read_branch(Core *c, PyObject *writes, void *into) {
    Lesson *lesson = into;
    Numbers *code = &lesson->code;
    size_t head = code->len;
    if (writes == Py_False)
        return lesson->optional = 1, true;
    lesson->branches++;
    lesson->optional += lesson->optional != 0;
    if (!allocated(PUSH(&c->budget, *code, RAISES)) || (writes != Py_None && !read_each(c, writes, read_number, code)))
        return false;
    if (writes != Py_None)
        code->at[head] = (u32)(code->len - head) / 2;
    bool ok = valid((code->len - head) % 2, "writes come in pairs");
    for (size_t i = head + 1; ok && i < code->len; i += 2)
        ok = is_value(c, code->at[i], code->at[i + 1]);
    return ok;
}

static Status teach(Self *self, const char *method, u32 step, const State *now, const State *before, Lesson *lesson) {
    Core *c = self->core;
    bool released = take_gil(self), has_before = before;
    PyObject *state = shared_vector(self, &self->vectors[has_before], now), *reads, *outcome, *tags;
    PyObject *earlier = before && state ? shared_vector(self, &self->vectors[0], before) : Py_None;
    PyObject *reply = state && earlier ? PyObject_CallMethod(self->model, method, "IOO", step, state, earlier) : NULL;
    bool ok = reply && PyArg_Parse(reply, "(OOO)", &reads, &outcome, &tags) &&
              valid(PyTuple_Check(reply), "learn must give a tuple") &&
              (!(lesson->recorded = reads != Py_None) ||
               (read_each(c, reads, read_test, &has_before) && read_each(c, tags, read_tag, &lesson->tags)));
    lesson->truth = ok && outcome == Py_True;
    ok = ok && (c->forest.steps.at[step].kind == ACTION ? read_each(c, outcome, read_branch, lesson)
                                                        : valid(PyBool_Check(outcome), "a predicate must give a bool"));
    lesson->optional -= lesson->optional != 0; /* the separator is no branch */
    return resume(self, released, drop(reply, ok) ? OK : HOST_ERROR);
}

static Status learn(void *host, u32 step, const State *now, const State *before, Lesson *lesson) {
    return teach(host, "learn", step, now, before, lesson);
}

static Status vouch(void *host, u32 step, const State *now, const State *before, Lesson *lesson) {
    return teach(host, "vouch", step, now, before, lesson);
}

static Status rename_fact(void *host, Swap swap, u32 *image) {
    Self *self = host;
    Core *c = self->core;
    bool released = take_gil(self);
    Fact fact = c->layout.facts.at[swap.fact];
    long long slot, value;
    PyObject *reply = PyObject_CallMethod(self->model, "rename", "IIII", fact.slot, fact.value, swap.a, swap.b);
    bool ok = reply && PyArg_Parse(reply, "(LL)", &slot, &value) && is_value(c, slot, value) &&
              valid(symmetry_fits(&c->symmetry, swap, *image = fact_of(&c->layout, (u32)slot, (u32)value)),
                    "a renamed value must have the renamed roles");
    return resume(self, released, drop(reply, ok) ? OK : HOST_ERROR);
}

static Status poll_model(void *host) {
    Self *self = host;
    bool released = take_gil(self);
    PyObject *reply = PyErr_CheckSignals() ? NULL : PyObject_CallMethod(self->model, "poll", NULL);
    int stop = reply ? PyObject_IsTrue(reply) : -1;
    Py_XDECREF(reply);
    return resume(self, released, stop < 0 ? HOST_ERROR : stop ? STOP_POLL : OK);
}

Host python_host(Self *self) { return (Host){self, learn, vouch, rename_fact, poll_model}; }

METHOD(add_slot, REENTRANT) {
    REQUIRE(PARSE("") && allocated(layout_add_slot(&c->layout)));
    return PyLong_FromSize_t(c->layout.slots.len - 1);
}

static bool read_role(Core *c, PyObject *item, void *roles) {
    long long identity;
    unsigned long long hash;
    return PyArg_Parse(item, "(LK)", &identity, &hash) && below(identity, c->symmetry.identities, "identity") &&
           allocated(PUSH(&c->budget, *(Roles *)roles, (Role){hash, (u32)identity}));
}

METHOD(add_value, REENTRANT) {
    long long slot;
    unsigned long long hash;
    PyObject *given = NULL;
    Roles roles = {0};
    bool ok = PARSE("LK|O", &slot, &hash, &given) && is_slot(c, slot) &&
              (!given || read_each(c, given, read_role, &roles)) &&
              allocated(core_add_value(c, (u32)slot, hash, roles.at, roles.len));
    RELEASE(&c->budget, roles);
    return ok ? PyLong_FromSize_t(value_count(&c->layout, (u32)slot) - 1) : NULL;
}

METHOD(add_step, REENTRANT) {
    int kind, flags = 0, group = -1;
    REQUIRE(PARSE("i|ii", &kind, &flags, &group) && below(kind, LABEL + 1, "kind") &&
            (flags == ASKED || (flags == LIMITING && kind == STATE) ||
             below(flags, kind == ACTION ? (OPTIONAL | IDLE) + 1 : 1, "flag")) &&
            (group == -1 || below(group, INT32_MAX, "group")) && allocated(core_add_step(c, kind, flags, group)));
    return PyLong_FromSize_t(c->forest.steps.len - 1);
}

METHOD(refine, REENTRANT) {
    unsigned long long tag;
    int test;
    REQUIRE(PARSE("Ki", &tag, &test) && is_slot(c, tested_slot(test)));
    forest_refine(&c->forest, tag, test);
    Py_RETURN_NONE;
}

METHOD(forget, REENTRANT) {
    int step;
    REQUIRE(PARSE("i", &step) && is_step(c, step));
    forest_forget(&c->forest, (u32)step);
    Py_RETURN_NONE;
}

METHOD(retire, EXCLUSIVE) {
    int group;
    return none_if(PARSE("i", &group) && below(group, INT32_MAX, "group") && allocated(core_retire(c, group)));
}

METHOD(limit, REENTRANT) {
    Py_ssize_t states, memory;
    REQUIRE(PARSE("nn", &states, &memory) && valid(states >= 0 && memory >= 0, "a limit cannot be negative"));
    c->store.limit = (size_t)states;
    c->budget.limit = (size_t)memory;
    Py_RETURN_NONE;
}
