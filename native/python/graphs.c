/* Methods for the graph and for liveness. */
#include "binding.h"

#include "../labels.h"
#include "../liveness.h"
#include "../product.h"
#include "../traps.h"

static bool has_graph(Core *c) { return check(c->graph.built, PyExc_RuntimeError, "no graph is built"); }

METHOD(build_graph, EXCLUSIVE) {
    long long levels;
    PyObject *given;
    Numbers order = {0};
    bool ok = PARSE("LO", &levels, &given) && below(levels, c->level_ends.len + 1, "level") &&
              read_each(c, given, read_number, &order) && allocated(core_fit(c));
    for (size_t i = 0; ok && i < order.len; i++)
        ok = is_step(c, order.at[i]);
    ok = ok && succeeded(WITHOUT_GIL(graph_build(c, (size_t)levels, order.at, order.len)));
    RELEASE(&c->budget, order);
    return none_if(ok);
}

METHOD(edges, EXCLUSIVE) {
    REQUIRE(PARSE("") && has_graph(c));
    size_t states = c->graph.states, count = graph_inner_edges(&c->graph);
    PyObject *offsets = new_bytes(NULL, 8 * (states + 1)), *targets = offsets ? new_bytes(NULL, 4 * count) : NULL;
    PyObject *steps = targets ? new_bytes(NULL, 4 * count) : NULL, *result = NULL;
    if (steps && succeeded(graph_export(c, inside(offsets), inside(targets), inside(steps))))
        result = Py_BuildValue("OOON", offsets, targets, steps, new_bytes(c->graph.ends.at, states));
    return drop(offsets, drop(targets, drop(steps, true))), result;
}

METHOD(traps, EXCLUSIVE) {
    Numbers entries = {0};
    bool ok = PARSE("") && has_graph(c) && succeeded(WITHOUT_GIL(traps_find(c, &entries)));
    PyObject *list = ok ? PyList_New(0) : NULL;
    for (size_t i = 0; list && i < entries.len; i++)
        list = appended(list, PyLong_FromSize_t(entries.at[i]));
    RELEASE(&c->budget, entries);
    return list;
}

METHOD(label, EXCLUSIVE) {
    int step;
    PyObject *labels;
    REQUIRE(PARSE("i", &step) && has_graph(c) && is_predicate(c, step, false) &&
            (labels = new_bytes(NULL, c->graph.states)));
    u8 *bytes = inside(labels);
    if (!succeeded(WITHOUT_GIL(graph_label(c, (u32)step, bytes))))
        Py_CLEAR(labels);
    return labels;
}

METHOD(edge_label, EXCLUSIVE) {
    int step;
    PyObject *labels;
    REQUIRE(PARSE("i", &step) && has_graph(c) && is_predicate(c, step, true) &&
            (labels = new_bytes(NULL, c->graph.edge_count)));
    u8 *bytes = inside(labels);
    if (!succeeded(WITHOUT_GIL(graph_label_edges(c, (u32)step, bytes))))
        Py_CLEAR(labels);
    return labels;
}

METHOD(image, EXCLUSIVE) {
    int step, slot;
    PyObject *values;
    REQUIRE(PARSE("ii", &step, &slot) && has_graph(c) && is_step(c, step) && is_slot(c, slot) &&
            valid(c->forest.steps.at[step].kind == ACTION, "the step is not an action") &&
            (values = new_bytes(NULL, 4 * c->graph.states)));
    u32 *numbers = inside(values);
    if (!succeeded(WITHOUT_GIL(graph_image(c, (u32)step, (u32)slot, numbers))))
        Py_CLEAR(values);
    return values;
}

METHOD(edge_ends, EXCLUSIVE) {
    REQUIRE(PARSE("") && has_graph(c));
    const Graph *g = &c->graph;
    PyObject *pairs = new_bytes(NULL, 8 * g->edge_count);
    REQUIRE(pairs);
    u32 *numbers = inside(pairs);
    for (size_t state = 0; state < g->states; state++)
        FOR_EDGES(edge, g, state) {
            u32 *pair = numbers + 2 * (edge - (const Edge *)g->edges.at);
            pair[0] = (u32)state;
            pair[1] = edge->target;
        }
    return Py_BuildValue("NN", pairs, new_bytes(g->ends.at, g->states));
}

static bool is_fairness(Core *c, const Question *q, size_t fair, size_t leaders) {
    size_t actions = c->graph.actions;
    bool ok = valid(fair >= actions && (!q->leaders || leaders / 4 >= actions), "fairness has an entry a step");
    for (size_t i = 0; ok && i < actions; i++)
        ok = below(q->fairness[i], STRONG + 1, "fairness") && below(leader_of(q, (u32)i), actions, "leader") &&
             valid(q->fairness[leader_of(q, (u32)i)] == q->fairness[i], "a group has one strength");
    return ok;
}

/* Without `shown`, the path is left empty. */
static PyObject *answer(Self *self, Core *c, const Question *q, bool shown, Why *why) {
    static const char *const whys[] = {"holds", "ends", "loops", "repeats", "late"};
    Findings found = {0};
    Lasso lasso = {.loop = NONE};
    bool ok = succeeded(WITHOUT_GIL(liveness_decide(c, q, &found))) &&
              (found.why == HOLDS || !shown || succeeded(WITHOUT_GIL(lasso_find(c, q, &found, &lasso))));
    PyObject *path = ok ? PyList_New(0) : NULL;
    for (size_t i = 0; path && i < lasso.path.len; i++)
        path = appended(path, PyLong_FromSize_t(i % 2 ? lasso.path.at[i] : stored_state(q->graph, lasso.path.at[i])));
    findings_free(c, &found);
    RELEASE(&c->budget, lasso.path);
    u32 worst = q->counted && (found.why == HOLDS || found.why == LATE) ? found.worst : NONE;
    *why = found.why;
    return path ? Py_BuildValue("sNNNI", whys[found.why], optional(worst), path, optional(lasso.loop), lasso.start)
                : NULL;
}

METHOD(eventually, EXCLUSIVE) {
    Question q = {.graph = &c->graph};
    size_t goals, afters, fair, counted, leaders = 0, states = c->graph.states;
    long long within;
    REQUIRE(PARSE("y#z#y#z#L|z#", &q.goal, &goals, &q.after, &afters, &q.fairness, &fair, &q.counted, &counted, &within,
                  &q.leaders, &leaders) &&
            has_graph(c) && valid(goals == states && (!q.after || afters == states), "a label has a byte a state") &&
            is_fairness(c, &q, fair, leaders) &&
            valid(!q.counted || counted >= c->graph.actions, "counted has a byte a step") &&
            valid(!q.counted || within >= 0, "a bound cannot be negative"));
    q.within = (u64)within;
    return answer(self, c, &q, true, &(Why){HOLDS});
}

typedef VEC(Formula) Formulas;

/* The table points into the labels, which the caller's tuple keeps alive. */
static bool read_formula(Core *c, PyObject *item, void *into) {
    Formulas *table = into;
    Formula f = {0};
    int connective, truth = false;
    PyObject *label;
    if (!valid(PyTuple_Check(item), "a formula is a tuple") ||
        !PyArg_ParseTuple(item, "iIIOp", &connective, &f.left, &f.right, &label, &truth) ||
        !below(connective, RELEASES + 1, "connective"))
        return false;
    f.connective = (Connective)connective, f.truth = truth;
    if (connective == STATE_ATOM || connective == STEP_ATOM) {
        size_t size = (f.has_step = connective == STEP_ATOM) ? c->graph.edge_count : c->graph.states;
        if (!valid(PyBytes_Check(label) && (size_t)PyBytes_Size(label) == size,
                   "a label has a byte a state, or a byte an edge"))
            return false;
        f.label = inside(label);
    } else if (connective != CONSTANT) {
        if (!below(f.left, table->len, "formula") || !below(f.right, table->len, "formula"))
            return false;
        const Formula *left = &table->at[f.left], *right = &table->at[f.right];
        f.is_temporal = connective >= UNTIL || left->is_temporal || right->is_temporal;
        f.has_step = left->has_step || right->has_step;
    }
    return allocated(PUSH(&c->budget, *table, f));
}

static bool is_condition(const Formula *table, u32 number) {
    const Formula *f = &table[number];
    if (f->connective == CONJUNCTION || f->connective == DISJUNCTION)
        return is_condition(table, f->left) && is_condition(table, f->right);
    if (f->connective != UNTIL && f->connective != RELEASES)
        return f->connective == CONSTANT;
    const Formula *inner = &table[f->right];
    return inner->connective == (f->connective == UNTIL ? RELEASES : UNTIL) && !table[inner->right].is_temporal;
}

/* A case is three formulas: `after`, `stay` and the condition. */
static PyObject *answer_case(Self *self, Core *c, Question q, const u32 *formulas, bool shown, Why *why) {
    size_t states = q.graph->states, starts = q.formulas[formulas[0]].is_temporal ? states : q.graph->initial;
    Block labels = {0};
    REQUIRE(allocated(block_grow(&c->budget, &labels, 2 * states)));
    u8 *after = labels.at, *goal = after + states;
    q.after = after, q.goal = goal, q.stay = formulas[1], q.condition = formulas[2];
    for (size_t i = 0; i < states; i++) {
        after[i] = i < starts && formula_holds(q.formulas, formulas[0], stored_state(q.graph, i), STAYS);
        goal[i] = !stays_by_steps(&q) && !formula_holds(q.formulas, q.stay, stored_state(q.graph, i), STAYS);
    }
    PyObject *found = answer(self, c, &q, shown, why);
    block_free(&c->budget, &labels);
    return found;
}

METHOD(accepts, EXCLUSIVE) {
    Question q = {.graph = &c->graph};
    Graph product = {0};
    Formulas table = {0};
    Numbers cases = {0};
    PyObject *formulas, *given, *found = NULL;
    size_t fair, leaders;
    int rest, anywhere, finite, shown;
    bool ok = PARSE("O!iOpppy#z#", &PyTuple_Type, &formulas, &rest, &given, &anywhere, &finite, &shown, &q.fairness,
                    &fair, &q.leaders, &leaders) &&
              has_graph(c) && is_fairness(c, &q, fair, leaders) && read_each(c, formulas, read_formula, &table) &&
              below(rest, table.len, "formula") && read_each(c, given, read_number, &cases) &&
              valid(cases.len && cases.len % 3 == 0, "a case is three formulas") &&
              valid(!(anywhere && shown), "a path that begins anywhere cannot be shown");
    for (size_t i = 0; ok && i < cases.len; i++)
        ok = below(cases.at[i], table.len, "formula") &&
             valid(i % 3 != 1 || !table.at[cases.at[i]].is_temporal, "what stays true is not temporal") &&
             valid(i % 3 != 2 || is_condition(table.at, cases.at[i]), "a condition is about the long run");
    q.formulas = table.at, q.formula_count = table.len, q.finite = ok && finite;
    if (ok && !(table.at[rest].connective == CONSTANT && table.at[rest].truth)) {
        Status status = WITHOUT_GIL(product_build(c, &q, (u32)rest, anywhere, &product));
        ok = check(status != STOP_STATES, PyExc_OverflowError, "the formula is too large") && succeeded(status);
    }
    Why why = HOLDS;
    for (size_t i = 0; ok && why == HOLDS && i < cases.len; i += 3) {
        Py_XDECREF(found);
        ok = (found = answer_case(self, c, q, cases.at + i, shown, &why));
    }
    graph_free(c, &product);
    RELEASE(&c->budget, table);
    RELEASE(&c->budget, cases);
    return found;
}
