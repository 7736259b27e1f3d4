/* Components by Tarjan's algorithm, without recursion and with one word a state. Strong fairness follows
 * Emerson and Lei: drop the states that enable an action which their component never takes, and split
 * what remains again. */
#include "liveness.h"

/* A state's mark is UNSEEN, then its number while its component is open, then CLOSED with its root. All
 * closed marks, NONE too, are above all numbers, so taking a minimum ignores them. */
#define UNSEEN 0u
#define CLOSED 0x80000000u

typedef struct {
    u32 state, edge, low;
    bool loops;
} Frame;

/* How one component treats one action, or one fairness group. */
typedef struct {
    u32 enabling, last; /* how many states enable it, and the last of them */
    bool taken;
} Usage;

typedef struct {
    Core *core;
    const Graph *graph;
    const Question *question;
    Findings *findings;
    u32 *marks, *longest;
    VEC(Frame) frames;
    Numbers open;  /* states whose component is not closed */
    Numbers again; /* states to split in the next round */
    Numbers round; /* and in this one */
    VEC(Usage) usage;
    Numbers used; /* actions that the component enables */
    size_t visits;
} Splitter;

static void conclude(Splitter *s, Why why, const u32 *members, size_t count) {
    for (size_t i = 0; i < count; i++)
        ((u8 *)s->findings->flaw.at)[members[i]] = why;
    if (s->findings->why != REPEATS)
        s->findings->why = why;
}

/* Gives whether an edge within the component is counted. */
static bool tally_usage(Splitter *s, const u32 *members, size_t count) {
    bool repeats = false;
    for (size_t i = 0; i < s->used.len; i++)
        s->usage.at[s->used.at[i]] = (Usage){0};
    s->used.len = 0;
    for (size_t i = 0; i < count; i++)
        FOR_EDGES(edge, s->graph, members[i]) {
            u32 leader = leader_of(s->question, edge->step);
            Usage *usage = &s->usage.at[leader];
            if (!usage->enabling)
                s->used.at[s->used.len++] = leader;
            usage->enabling += !usage->enabling || usage->last != members[i];
            usage->last = members[i];
            bool within = edge->target != NONE && s->marks[edge->target] == s->marks[members[0]];
            usage->taken |= within;
            repeats |= within && s->question->counted && s->question->counted[edge->step];
        }
    return repeats;
}

static bool starves_strongly(const Splitter *s, u32 state) {
    FOR_EDGES(edge, s->graph, state)
        if (s->question->fairness[edge->step] == STRONG && !s->usage.at[leader_of(s->question, edge->step)].taken)
            return true;
    return false;
}

static Status judge_cycles(Splitter *s, const u32 *members, size_t count) {
    u64 missing = s->question->sets;
    for (size_t i = 0; i < count && missing; i++)
        missing &= ~sets_met(s->question, members[i]);
    if (!missing && tally_usage(s, members, count)) {
        conclude(s, REPEATS, members, count);
        return OK;
    }
    bool hopeless = missing, split = false;
    for (size_t i = 0; i < s->used.len && !missing; i++) {
        const Usage *usage = &s->usage.at[s->used.at[i]];
        u8 fairness = usage->taken ? UNFAIR : s->question->fairness[s->used.at[i]];
        hopeless |= fairness != UNFAIR && usage->enabling == count;
        split |= fairness == STRONG;
    }
    if (!hopeless && !split) {
        conclude(s, LOOPS, members, count);
        return OK;
    }
    for (size_t i = 0; i < count; i++) {
        s->marks[members[i]] = NONE;
        if (!hopeless && !starves_strongly(s, members[i]))
            NEED(PUSH(&s->core->budget, s->again, members[i]));
    }
    return OK;
}

/* The members' own entries are still 0, and those of the components below are final. */
static void measure(Splitter *s, const u32 *members, size_t count) {
    u32 longest = 0;
    for (size_t i = 0; i < count; i++)
        FOR_EDGES(edge, s->graph, members[i])
            if (edge->target != NONE)
                longest = MAX(longest, s->longest[edge->target] + (s->question->counted[edge->step] != 0));
    for (size_t i = 0; i < count; i++)
        s->longest[members[i]] = longest;
    s->findings->worst = MAX(s->findings->worst, longest);
}

/* A state's number is 1 + its position in `open`, so the component is the rest from there. */
static Status close_component(Splitter *s, Frame root) {
    size_t first = s->marks[root.state] - 1, count = s->open.len - first;
    const u32 *members = s->open.at + first;
    bool cyclic = count > 1 || root.loops;
    s->open.len = first;
    for (size_t i = 0; i < count; i++)
        s->marks[members[i]] = cyclic ? CLOSED | root.state : NONE;
    if (s->longest)
        measure(s, members, count);
    return cyclic ? judge_cycles(s, members, count) : OK;
}

static Status enter(Splitter *s, u32 state) {
    Budget *budget = &s->core->budget;
    if (is_end_state(s->graph, state))
        s->findings->why = ENDS;
    NEED(PUSH(budget, s->open, state) && PUSH(budget, s->frames, (Frame){state, 0, (u32)s->open.len, false}));
    s->marks[state] = (u32)s->open.len;
    if (++s->visits % 4096)
        return OK;
    NEED(!budget_exceeded(budget));
    return core_poll(s->core);
}

static Status split_from(Splitter *s, u32 source) {
    if (s->marks[source] != UNSEEN || s->findings->why == ENDS)
        return OK;
    TRY(enter(s, source));
    while (s->frames.len && s->findings->why != ENDS) {
        Frame frame = s->frames.at[s->frames.len - 1];
        const Edge *edges = edges_of(s->graph, frame.state);
        u32 unseen = NONE;
        for (u32 degree = degree_of(s->graph, frame.state); frame.edge < degree && unseen == NONE; frame.edge++) {
            u32 target = edges[frame.edge].target, mark = target == NONE ? NONE : s->marks[target];
            frame.loops |= target == frame.state;
            if (mark == UNSEEN)
                unseen = target;
            else
                frame.low = MIN(frame.low, mark);
        }
        if (unseen != NONE) {
            s->frames.at[s->frames.len - 1] = frame;
            TRY(enter(s, unseen));
        } else if (s->frames.len--, frame.low == s->marks[frame.state]) {
            TRY(close_component(s, frame));
        } else {
            Frame *parent = &s->frames.at[s->frames.len - 1];
            parent->low = MIN(parent->low, frame.low);
        }
    }
    return OK;
}

static Status decide(Splitter *s) {
    const Question *q = s->question;
    Findings *f = s->findings;
    Budget *b = &s->core->budget;
    size_t states = s->graph->states;
    NEED(states < CLOSED - 1 && block_grow(b, &f->component, states * sizeof(u32)) && block_grow(b, &f->flaw, states) &&
         (!q->counted || block_grow(b, &f->longest, states * sizeof(u32))) && RESERVE(b, s->usage, s->graph->actions) &&
         RESERVE(b, s->used, s->graph->actions));
    s->marks = f->component.at;
    s->longest = f->longest.at;
    for (size_t i = 0; i < states; i++)
        s->marks[i] = is_goal(q, i) ? NONE : UNSEEN;
    for (u32 i = (u32)(q->after ? states : s->graph->initial); i-- > 0;)
        if (!q->after || q->after[i])
            TRY(split_from(s, i));
    s->longest = NULL;
    while (s->again.len && (f->why == HOLDS || f->why == LOOPS)) {
        Numbers spare = s->round;
        s->round = s->again;
        s->again = spare;
        s->again.len = 0;
        for (size_t i = 0; i < s->round.len; i++)
            s->marks[s->round.at[i]] = UNSEEN;
        for (size_t i = 0; i < s->round.len; i++)
            TRY(split_from(s, s->round.at[i]));
    }
    if (f->why == HOLDS && q->counted && f->worst > q->within)
        f->why = LATE;
    return OK;
}

Status liveness_decide(Core *c, const Question *question, Findings *findings) {
    Splitter s = {.core = c, .graph = question->graph, .question = question, .findings = findings};
    Status status = decide(&s);
    RELEASE(&c->budget, s.frames);
    RELEASE(&c->budget, s.open);
    RELEASE(&c->budget, s.again);
    RELEASE(&c->budget, s.round);
    RELEASE(&c->budget, s.usage);
    RELEASE(&c->budget, s.used);
    return status;
}

void findings_free(Core *c, Findings *findings) {
    block_free(&c->budget, &findings->component);
    block_free(&c->budget, &findings->flaw);
    block_free(&c->budget, &findings->longest);
}
