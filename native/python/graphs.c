/* Methods for the graph and for liveness. */
#include "binding.h"

#include "../liveness.h"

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

METHOD(eventually, EXCLUSIVE) {
    static const char *const whys[] = {"holds", "ends", "loops", "repeats", "late"};
    Question q;
    size_t goals, afters, fair, counted, states = c->graph.states, actions = c->graph.actions;
    long long within;
    REQUIRE(PARSE("y#z#y#z#L", &q.goal, &goals, &q.after, &afters, &q.fairness, &fair, &q.counted, &counted, &within) &&
            has_graph(c) && valid(goals == states && (!q.after || afters == states), "a label has a byte a state") &&
            valid(fair >= actions && (!q.counted || counted >= actions), "fairness and counted have a byte a step") &&
            valid(!q.counted || within >= 0, "a bound cannot be negative"));
    for (size_t i = 0; i < actions; i++)
        REQUIRE(below(q.fairness[i], STRONG + 1, "fairness"));
    q.within = (u64)within;
    Findings found = {0};
    Lasso lasso = {.loop = NONE};
    bool ok = succeeded(WITHOUT_GIL(liveness_decide(c, &q, &found))) &&
              (found.why == HOLDS || succeeded(WITHOUT_GIL(lasso_find(c, &q, &found, &lasso))));
    PyObject *path = ok ? PyList_New(0) : NULL;
    for (size_t i = 0; path && i < lasso.path.len; i++)
        path = appended(path, optional(lasso.path.at[i]));
    findings_free(c, &found);
    RELEASE(&c->budget, lasso.path);
    u32 worst = q.counted && (found.why == HOLDS || found.why == LATE) ? found.worst : NONE;
    return path ? Py_BuildValue("sNNNI", whys[found.why], optional(worst), path, optional(lasso.loop), lasso.start)
                : NULL;
}
