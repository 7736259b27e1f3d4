/* A counterexample to liveness is a chain of breadth-first searches, each for the nearest thing that the
 * path still lacks. They begin with level 0 by content hash and follow edges in the order asked for, so
 * no choice depends on an index. */
#include <stdlib.h>

#include "liveness.h"

/* A search's queue is also its tree. */
typedef struct {
    u32 state, step, parent;
    bool owing, shows_wanted;
} Visit;

/* What a cycle has yet to do about a fair action. */
typedef enum { NOTHING_YET, WANTED, SATISFIED } Duty;

typedef struct {
    Core *core;
    Graph *graph;
    const Question *question;
    const Findings *findings;
    Lasso *lasso;
    VEC(Visit) visits;
    VEC(u8) seen; /* for each state, a bit for owing and one for not */
    VEC(u8) duties;
    VEC(u8) noticed; /* scratch, for each action */
    size_t weak_wanted, strong_wanted;
    Ranking ranking;
    Numbers wanted, banned; /* leaves that the cycle has yet to show, and leaves about steps that it must not */
    u64 owed;               /* the `untils` that all of the cycle so far owes */
    u32 home;               /* where the cycle began */
    u64 remaining;          /* counted steps that a late path lacks */
} Finder;

typedef enum { AVOID, PASS, ARRIVE } Verdict;
typedef Verdict Rule(Finder *, Visit);

static u32 last_state(const Finder *f) { return f->lasso->path.at[f->lasso->path.len - 1]; }
static u32 longest_from(const Finder *f, u32 state) { return ((const u32 *)f->findings->longest.at)[state]; }

static bool in_component(const Finder *f, u32 state) {
    const u32 *component = f->findings->component.at;
    return component[state] == component[f->home];
}

/* Add the way to the last visit. Its root is the path's last state, unless the path is empty. */
static Status extend_path(Finder *f) {
    Numbers *path = &f->lasso->path;
    const Visit *visits = f->visits.at, *last = visits + f->visits.len - 1;
    size_t end = MAX(path->len, 1);
    for (const Visit *visit = last; visit->parent != NONE; visit = visits + visit->parent)
        end += 2;
    NEED(RESERVE(&f->core->budget, *path, end));
    bool owing = !path->len;
    path->len = end;
    for (const Visit *visit = last;; visit = visits + visit->parent, end -= 2) {
        path->at[end - 1] = visit->state;
        if ((owing &= visit->owing))
            f->lasso->start = (u32)(end / 2);
        if (visit->parent == NONE)
            break;
        path->at[end - 2] = visit->step;
    }
    for (size_t i = 0; i < f->visits.len; i++)
        f->seen.at[visits[i].state] = 0;
    f->visits.len = 0;
    return OK;
}

static bool enqueue(Finder *f, Visit visit) {
    f->seen.at[visit.state] |= 1 << visit.owing;
    return PUSH(&f->core->budget, f->visits, visit);
}

/* Whether an edge shows a leaf about steps, or its target one about states. */
static bool arrival_shows(const Question *q, u32 leaf, u32 from, const Edge *edge) {
    return q->formulas[leaf].has_step ? shows(q, leaf, from, edge) : shows(q, leaf, edge->target, NULL);
}

/* Search from the visits so far, or from the end of the path, and extend the path by at least a step. */
static Status search(Finder *f, Rule *rule) {
    const Question *q = f->question;
    NEED(f->visits.len || enqueue(f, (Visit){last_state(f), 0, NONE, true, false}));
    for (u32 head = 0; head < f->visits.len; head++) {
        Visit from = f->visits.at[head];
        TRY(graph_rank_edges(f->core, f->graph, from.state, &f->ranking));
        for (size_t i = 0; i < f->ranking.len; i++) {
            const Edge *edge = f->ranking.at[i].edge;
            if (shows_any(q, &f->banned, from.state, edge))
                continue;
            u32 to = edge->target;
            bool still_owing = from.owing && !(stays_by_steps(q) && shows(q, q->stay, from.state, edge));
            bool owing = !is_goal(q, to) && (still_owing || (q->after && q->after[to]));
            Visit visit = {to, edge->step, head, owing, false};
            for (size_t k = 0; k < f->wanted.len && !visit.shows_wanted; k++)
                visit.shows_wanted = arrival_shows(q, f->wanted.at[k], from.state, edge);
            Verdict verdict = rule(f, visit);
            if (verdict == ARRIVE || (verdict == PASS && !(f->seen.at[to] >> visit.owing & 1)))
                NEED(enqueue(f, visit));
            if (verdict == ARRIVE)
                return extend_path(f);
        }
        if (head % 4096 == 4095) {
            NEED(!budget_exceeded(&f->core->budget));
            TRY(core_poll(f->core));
        }
    }
    return INCONSISTENT;
}

/* The stem */

static Verdict to_trouble(Finder *f, Visit visit) {
    Why why = f->findings->why;
    bool trouble = why == ENDS   ? may_end(f->question, visit.state)
                   : why == LATE ? longest_from(f, visit.state) > f->question->within
                                 : ((const u8 *)f->findings->flaw.at)[visit.state] == why;
    return visit.owing && trouble ? ARRIVE : PASS;
}

static int by_hash(const void *a, const void *b) {
    const Witness *x = a, *y = b;
    return x->hash != y->hash ? (x->hash > y->hash) - (x->hash < y->hash)
                              : (x->index > y->index) - (x->index < y->index);
}

static Status find_stem(Finder *f) {
    Core *c = f->core;
    const Question *q = f->question;
    size_t count = f->graph->initial;
    Witness *initial = state_fit(&c->layout, &c->spare) ? memory_new(&c->budget, count * sizeof *initial) : NULL;
    NEED(initial);
    for (u32 i = 0; i < count; i++)
        initial[i] = (Witness){true, i, graph_hash(c, f->graph, i)};
    qsort(initial, count, sizeof *initial, by_hash);
    bool fitted = true, arrived = false;
    for (size_t i = 0; i < count && fitted && !arrived; i++) {
        u32 state = initial[i].index;
        Visit visit = {state, 0, NONE, !is_goal(q, state) && (!q->after || q->after[state]), false};
        fitted = enqueue(f, visit);
        arrived = to_trouble(f, visit) == ARRIVE;
    }
    memory_free(&c->budget, initial, count * sizeof *initial);
    NEED(fitted);
    return arrived ? extend_path(f) : search(f, to_trouble);
}

/* Late paths and counted cycles */

static Verdict to_delay(Finder *f, Visit visit) {
    bool counted = f->question->counted[visit.step];
    if ((u64)longest_from(f, visit.state) + counted < f->remaining)
        return AVOID;
    return counted ? ARRIVE : PASS;
}

static Verdict to_counted(Finder *f, Visit visit) {
    return !in_component(f, visit.state) ? AVOID : f->question->counted[visit.step] ? ARRIVE : PASS;
}

static Verdict to_home(Finder *f, Visit visit) {
    return !in_component(f, visit.state) ? AVOID : visit.state == f->home ? ARRIVE : PASS;
}

/* Fair cycles */

/* Whether a state lacks a weakly fair action that all of the cycle so far enables. */
static bool disables_wanted(Finder *f, u32 state) {
    size_t enabled = 0;
    FOR_EDGES(edge, f->graph, state) {
        u32 leader = leader_of(f->question, edge->step);
        if (edge->optional)
            continue;
        enabled += !f->noticed.at[leader] && f->question->fairness[leader] == WEAK && f->duties.at[leader] == WANTED;
        f->noticed.at[leader] = true;
    }
    FOR_EDGES(edge, f->graph, state)
        f->noticed.at[leader_of(f->question, edge->step)] = false;
    return enabled < f->weak_wanted;
}

static Verdict to_duty(Finder *f, Visit visit) {
    if (!in_component(f, visit.state))
        return AVOID;
    bool helps = f->duties.at[leader_of(f->question, visit.step)] == WANTED || visit.shows_wanted ||
                 f->owed & ~untils_owed(f->question, visit.state) ||
                 (!f->seen.at[visit.state] && disables_wanted(f, visit.state));
    return helps ? ARRIVE : PASS;
}

/* Strike out the wanted leaves that the path shows as it comes to a position. */
static void note_shown(Finder *f, size_t position) {
    const Question *q = f->question;
    const u32 *at = f->lasso->path.at + position;
    const Edge *arrival = NULL;
    if (position > 2 * (size_t)f->lasso->loop)
        FOR_EDGES(edge, f->graph, at[-2])
            arrival = edge->step == at[-1] && edge->target == *at ? edge : arrival;
    size_t kept = 0;
    for (size_t i = 0; i < f->wanted.len; i++) {
        u32 leaf = f->wanted.at[i];
        if (!(q->formulas[leaf].has_step ? arrival && shows(q, leaf, at[-2], arrival) : shows(q, leaf, *at, NULL)))
            f->wanted.at[kept++] = leaf;
    }
    f->wanted.len = kept;
}

/* Bring the duties up to date with the path from this position on. */
static void note_duties(Finder *f, size_t from) {
    const Numbers *path = &f->lasso->path;
    const u8 *fairness = f->question->fairness;
    u8 *duties = f->duties.at;
    for (size_t i = from; i < path->len; i += 2) {
        if (i > 2 * (size_t)f->lasso->loop)
            duties[leader_of(f->question, path->at[i - 1])] = SATISFIED;
        f->owed &= untils_owed(f->question, path->at[i]);
        note_shown(f, i);
        for (size_t step = 0; step < f->graph->actions; step++)
            if (fairness[step] == WEAK && duties[step] == WANTED)
                duties[step] = NOTHING_YET;
        FOR_EDGES(edge, f->graph, path->at[i]) {
            u32 leader = leader_of(f->question, edge->step);
            if (!edge->optional && fairness[leader] != UNFAIR && duties[leader] == NOTHING_YET)
                duties[leader] = WANTED;
        }
        f->weak_wanted = f->strong_wanted = 0;
        for (size_t step = 0; step < f->graph->actions; step++) {
            if (fairness[step] == WEAK && duties[step] == NOTHING_YET)
                duties[step] = SATISFIED;
            *(fairness[step] == WEAK ? &f->weak_wanted : &f->strong_wanted) += duties[step] == WANTED;
        }
    }
}

/* The way home may enable more strongly fair actions, but each action is satisfied only once. */
static Status find_fair_cycle(Finder *f) {
    const Numbers *path = &f->lasso->path;
    NEED(RESERVE(&f->core->budget, f->duties, f->graph->actions) &&
         RESERVE(&f->core->budget, f->noticed, f->graph->actions));
    const Question *q = f->question;
    const Numbers *leaves = &f->findings->leaves;
    for (size_t i = 0; i < leaves->len; i += 2) {
        u32 leaf = leaves->at[i + 1];
        Numbers *list = is_recurrence(q, leaf) ? &f->wanted : q->formulas[leaf].has_step ? &f->banned : NULL;
        if (list && leaves->at[i] == ((const u32 *)f->findings->component.at)[f->home])
            NEED(PUSH(&f->core->budget, *list, leaf));
    }
    NEED(!stays_by_steps(q) || PUSH(&f->core->budget, f->banned, q->stay));
    f->owed = q->untils;
    for (size_t stem = path->len, noted = stem - 1;;) {
        note_duties(f, noted);
        noted = path->len + 1;
        bool fair = !f->weak_wanted && !f->strong_wanted && !f->owed && !f->wanted.len;
        if (fair && path->len > stem && last_state(f) == f->home)
            return OK;
        TRY(search(f, fair ? to_home : to_duty));
    }
}

static Status find(Finder *f) {
    Why why = f->findings->why;
    NEED(RESERVE(&f->core->budget, f->seen, f->graph->states));
    TRY(find_stem(f));
    if (why == LATE)
        for (f->remaining = f->question->within + 1; f->remaining; f->remaining--)
            TRY(search(f, to_delay));
    if (why == LATE || why == ENDS)
        return OK;
    f->home = last_state(f);
    f->lasso->loop = (u32)(f->lasso->path.len / 2);
    if (why == LOOPS)
        return find_fair_cycle(f);
    TRY(search(f, to_counted));
    return last_state(f) == f->home ? OK : search(f, to_home);
}

Status lasso_find(Core *c, const Question *question, const Findings *findings, Lasso *lasso) {
    Finder f = {.core = c, .graph = question->graph, .question = question, .findings = findings, .lasso = lasso};
    Status status = find(&f);
    RELEASE(&c->budget, f.visits);
    RELEASE(&c->budget, f.seen);
    RELEASE(&c->budget, f.duties);
    RELEASE(&c->budget, f.noticed);
    RELEASE(&c->budget, f.ranking);
    RELEASE(&c->budget, f.wanted);
    RELEASE(&c->budget, f.banned);
    return status;
}
