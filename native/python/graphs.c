/* Methods for the graph and for liveness. */
#include "binding.h"

#include "../labels.h"
#include "../liveness.h"
#include "../product.h"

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

static PyObject *answer(Self *self, Core *c, const Question *q) {
    static const char *const whys[] = {"holds", "ends", "loops", "repeats", "late"};
    Findings found = {0};
    Lasso lasso = {.loop = NONE};
    bool ok = succeeded(WITHOUT_GIL(liveness_decide(c, q, &found))) &&
              (found.why == HOLDS || succeeded(WITHOUT_GIL(lasso_find(c, q, &found, &lasso))));
    PyObject *path = ok ? PyList_New(0) : NULL;
    for (size_t i = 0; path && i < lasso.path.len; i++)
        path = appended(path, PyLong_FromSize_t(i % 2 ? lasso.path.at[i] : stored_state(q->graph, lasso.path.at[i])));
    findings_free(c, &found);
    RELEASE(&c->budget, lasso.path);
    u32 worst = q->counted && (found.why == HOLDS || found.why == LATE) ? found.worst : NONE;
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
    return answer(self, c, &q);
}

METHOD(accepts, EXCLUSIVE) {
    Graph product = {0};
    Question q = {.graph = &product};
    Automaton a;
    size_t table, accepts, state_bytes, edge_bytes, fair, leaders;
    int anywhere;
    REQUIRE(PARSE("y#y#Kpny#ny#y#z#", &a.transitions, &table, &q.accepts, &accepts, &q.sets, &anywhere, &a.state_atoms,
                  &a.state_labels, &state_bytes, &a.edge_atoms, &a.edge_labels, &edge_bytes, &q.fairness, &fair,
                  &q.leaders, &leaders) &&
            has_graph(c) && is_fairness(c, &q, fair, leaders) && valid(accepts >= 8, "an automaton has a state") &&
            valid(a.state_atoms < 64 && a.edge_atoms < 64 - a.state_atoms, "a letter has fewer than 64 bits") &&
            valid(state_bytes == a.state_atoms * c->graph.states && edge_bytes == a.edge_atoms * c->graph.edge_count,
                  "a label has a byte a state, or a byte an edge"));
    a.count = table / sizeof(Transition), a.phases = accepts / 8, a.ends_anywhere = anywhere;
    for (size_t i = 0; i < a.count; i++)
        REQUIRE(
            valid(a.transitions[i].target < a.phases || a.transitions[i].target == NONE, "a transition leads nowhere"));
    PyObject *found = succeeded(WITHOUT_GIL(product_build(c, &a, q.fairness, &product))) ? answer(self, c, &q) : NULL;
    graph_free(c, &product);
    return found;
}
