/* Components by Tarjan's algorithm, without recursion and with one word a state. Strong fairness follows
 * Emerson and Lei: drop the states that enable an action which their component never takes, and split
 * what remains again. A formula's condition is met in the same way, as in "Generic emptiness check for fun and
 * profit" (Baier and others, ATVA 2019): drop the points that a component has to avoid, and where there is a
 * choice of those, try each. */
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
    bool listed, taken;
} Usage;

/* Of a condition on a component: whether no cycle meets it, one that leaves something out may, or one that passes
 * through everything does. */
typedef enum { NEVER, PERHAPS, SURELY } Prospect;

/* The operands of a disjunction that are being tried. */
enum { EITHER_SIDE, LEFT_SIDE, RIGHT_SIDE };

typedef struct {
    VEC(Frame) frames;
    Numbers open;  /* states whose component is not closed */
    Numbers again; /* states to split in the next round */
    Numbers round; /* and in this one */
} Stacks;

typedef struct {
    Core *core;
    const Graph *graph;
    const Question *question;
    Findings *findings;
    u32 *marks, *longest;
    Stacks stacks;
    VEC(Usage) usage;
    Numbers used;             /* actions that the component enables */
    VEC(u8) prospects, sides; /* for each formula */
    Numbers banned;           /* leaves about steps; the edges that show one are left out */
    Numbers avoided;          /* scratch: leaves about states */
    size_t visits, concluded;
} Splitter;

static Status split_again(Splitter *);

static void stacks_free(Budget *budget, Stacks *stacks) {
    RELEASE(budget, stacks->frames);
    RELEASE(budget, stacks->open);
    RELEASE(budget, stacks->again);
    RELEASE(budget, stacks->round);
}

static void mark_all(Splitter *s, const u32 *members, size_t count, u32 mark) {
    for (size_t i = 0; i < count; i++)
        s->marks[members[i]] = mark;
}

static inline bool is_usable(const Splitter *s, u32 state, const Edge *edge) {
    return edge->target != NONE && !(UNLIKELY(s->banned.len) && shows_any(s->question, &s->banned, state, edge));
}

static inline bool is_within(const Splitter *s, u32 state, const Edge *edge) {
    return is_usable(s, state, edge) && s->marks[edge->target] == s->marks[state];
}

static void conclude(Splitter *s, Why why, const u32 *members, size_t count) {
    s->concluded++;
    for (size_t i = 0; i < count; i++)
        ((u8 *)s->findings->flaw.at)[members[i]] = why;
    if (s->findings->why != REPEATS)
        s->findings->why = why;
}

/* Conditions */

static bool component_shows(const Splitter *s, u32 leaf, const u32 *members, size_t count) {
    const Question *q = s->question;
    for (size_t i = 0; i < count; i++)
        if (q->formulas[leaf].has_step) {
            FOR_EDGES(edge, s->graph, members[i])
                if (shows(q, leaf, members[i], edge) && is_within(s, members[i], edge))
                    return true;
        } else if (shows(q, leaf, members[i], NULL)) {
            return true;
        }
    return false;
}

/* Also notes the prospect of each part that the answer rests on. */
static Prospect assess(Splitter *s, u32 number, const u32 *members, size_t count) {
    const Formula *f = &s->question->formulas[number];
    Prospect prospect;
    if (f->connective == CONJUNCTION || f->connective == DISJUNCTION) {
        u8 side = s->sides.at[number];
        prospect = assess(s, side == RIGHT_SIDE ? f->right : f->left, members, count);
        if (side == EITHER_SIDE && prospect != (f->connective == CONJUNCTION ? NEVER : SURELY)) {
            Prospect other = assess(s, f->right, members, count);
            prospect = f->connective == CONJUNCTION ? MIN(prospect, other) : MAX(prospect, other);
        }
    } else if (f->connective == CONSTANT) {
        prospect = f->truth ? SURELY : NEVER;
    } else if (is_recurrence(s->question, number)) {
        prospect = component_shows(s, number, members, count) ? SURELY : NEVER;
    } else {
        prospect = component_shows(s, number, members, count) ? PERHAPS : SURELY;
    }
    return s->prospects.at[number] = prospect;
}

/* The operand to which a disjunction owes its prospect, or NONE if it is PERHAPS for both. */
static u32 deciding_operand(const Splitter *s, u32 number) {
    const Formula *f = &s->question->formulas[number];
    if (s->sides.at[number] != EITHER_SIDE)
        return s->sides.at[number] == LEFT_SIDE ? f->left : f->right;
    u8 left = s->prospects.at[f->left], right = s->prospects.at[f->right];
    return left == SURELY || left > right ? f->left : left < right ? f->right : NONE;
}

/* Note the leaves that make a condition SURELY true. */
static bool note_leaves(Splitter *s, u32 number, u32 component) {
    const Formula *f = &s->question->formulas[number];
    Budget *budget = &s->core->budget;
    if (f->connective == CONJUNCTION)
        return note_leaves(s, f->left, component) && note_leaves(s, f->right, component);
    if (f->connective == DISJUNCTION)
        return note_leaves(s, deciding_operand(s, number), component);
    return f->connective == CONSTANT ||
           (PUSH(budget, s->findings->leaves, component) && PUSH(budget, s->findings->leaves, number));
}

/* Note the leaves whose points any cycle has to avoid, and the first disjunction that leaves a choice. */
static bool note_avoided(Splitter *s, u32 number, u32 *choice) {
    const Formula *f = &s->question->formulas[number];
    if (s->prospects.at[number] == SURELY)
        return true;
    if (f->connective == CONJUNCTION)
        return note_avoided(s, f->left, choice) && note_avoided(s, f->right, choice);
    if (f->connective != DISJUNCTION)
        return PUSH(&s->core->budget, *(f->has_step ? &s->banned : &s->avoided), number);
    u32 operand = deciding_operand(s, number);
    if (operand == NONE && *choice == NONE)
        *choice = number;
    return operand == NONE || note_avoided(s, operand, choice);
}

/* No edge leads from a component to an open state, so it can be split while the search around it waits. */
static Status split_without_avoided(Splitter *s, const u32 *members, size_t count) {
    Budget *budget = &s->core->budget;
    Stacks outer = s->stacks;
    s->stacks = (Stacks){0};
    Status status = RESERVE(budget, s->stacks.again, count) ? OK : STOP_MEMORY;
    mark_all(s, members, count, NONE);
    for (size_t i = 0; i < count && status == OK; i++)
        if (!shows_any(s->question, &s->avoided, members[i], NULL))
            s->stacks.again.at[s->stacks.again.len++] = members[i];
    if (status == OK)
        status = split_again(s);
    stacks_free(budget, &s->stacks);
    s->stacks = outer;
    return status;
}

/* Look within a fair component for the cycles that meet the condition, which has just been assessed. */
static Status meet_condition(Splitter *s, const u32 *members, size_t count) {
    u32 condition = s->question->condition, component = s->marks[members[0]], choice = NONE;
    if (s->prospects.at[condition] == SURELY) {
        conclude(s, LOOPS, members, count);
        NEED(note_leaves(s, condition, component));
        return OK;
    }
    size_t banned = s->banned.len, concluded = s->concluded;
    s->avoided.len = 0;
    NEED(note_avoided(s, condition, &choice));
    if (s->avoided.len || s->banned.len > banned) {
        TRY(split_without_avoided(s, members, count));
        s->banned.len = banned;
        return OK;
    }
    for (u8 side = LEFT_SIDE; side <= RIGHT_SIDE && s->concluded == concluded; side++) {
        TRY(core_poll(s->core));
        s->sides.at[choice] = side;
        mark_all(s, members, count, component);
        if (assess(s, condition, members, count) == NEVER)
            mark_all(s, members, count, NONE);
        else
            TRY(meet_condition(s, members, count));
    }
    s->sides.at[choice] = EITHER_SIDE;
    return OK;
}

/* Fairness */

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
            if (!usage->listed)
                s->used.at[s->used.len++] = leader;
            usage->listed = true;
            if (!edge->optional) {
                usage->enabling += !usage->enabling || usage->last != members[i];
                usage->last = members[i];
            }
            bool within = is_within(s, members[i], edge);
            usage->taken |= within;
            repeats |= within && s->question->counted && s->question->counted[edge->step];
        }
    return repeats;
}

static bool starves_strongly(const Splitter *s, u32 state) {
    FOR_EDGES(edge, s->graph, state)
        if (!edge->optional && s->question->fairness[edge->step] == STRONG &&
            !s->usage.at[leader_of(s->question, edge->step)].taken)
            return true;
    return false;
}

static Status judge_cycles(Splitter *s, const u32 *members, size_t count) {
    const Question *q = s->question;
    u64 owed = q->untils;
    for (size_t i = 0; i < count && owed; i++)
        owed &= untils_owed(q, members[i]);
    bool hopeless = owed || (q->formulas && assess(s, q->condition, members, count) == NEVER), split = false;
    if (!hopeless && tally_usage(s, members, count)) {
        conclude(s, REPEATS, members, count);
        return OK;
    }
    for (size_t i = 0; i < s->used.len && !hopeless; i++) {
        const Usage *usage = &s->usage.at[s->used.at[i]];
        u8 fairness = usage->taken || !usage->enabling ? UNFAIR : q->fairness[s->used.at[i]];
        hopeless |= fairness != UNFAIR && usage->enabling == count;
        split |= fairness == STRONG;
    }
    if (!hopeless && !split) {
        if (q->formulas)
            return meet_condition(s, members, count);
        conclude(s, LOOPS, members, count);
        return OK;
    }
    for (size_t i = 0; i < count; i++) {
        s->marks[members[i]] = NONE;
        if (!hopeless && !starves_strongly(s, members[i]))
            NEED(PUSH(&s->core->budget, s->stacks.again, members[i]));
    }
    return OK;
}

/* Components */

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
    Numbers *open = &s->stacks.open;
    size_t first = s->marks[root.state] - 1, count = open->len - first;
    const u32 *members = open->at + first;
    bool cyclic = count > 1 || root.loops;
    open->len = first;
    mark_all(s, members, count, cyclic ? CLOSED | root.state : NONE);
    if (s->longest)
        measure(s, members, count);
    return cyclic ? judge_cycles(s, members, count) : OK;
}

static Status enter(Splitter *s, u32 state) {
    Budget *budget = &s->core->budget;
    Stacks *stacks = &s->stacks;
    if (may_end(s->question, state))
        s->findings->why = ENDS;
    NEED(PUSH(budget, stacks->open, state) &&
         PUSH(budget, stacks->frames, (Frame){state, 0, (u32)stacks->open.len, false}));
    s->marks[state] = (u32)stacks->open.len;
    if (++s->visits % 4096)
        return OK;
    NEED(!budget_exceeded(budget));
    return core_poll(s->core);
}

static Status split_from(Splitter *s, u32 source) {
    if (s->marks[source] != UNSEEN || s->findings->why == ENDS)
        return OK;
    Stacks *stacks = &s->stacks;
    TRY(enter(s, source));
    while (stacks->frames.len && s->findings->why != ENDS) {
        Frame frame = stacks->frames.at[stacks->frames.len - 1];
        const Edge *edges = edges_of(s->graph, frame.state);
        u32 unseen = NONE;
        for (u32 degree = degree_of(s->graph, frame.state); frame.edge < degree && unseen == NONE; frame.edge++) {
            if (!is_usable(s, frame.state, &edges[frame.edge]))
                continue;
            u32 target = edges[frame.edge].target, mark = s->marks[target];
            frame.loops |= target == frame.state;
            if (mark == UNSEEN)
                unseen = target;
            else
                frame.low = MIN(frame.low, mark);
        }
        if (unseen != NONE) {
            stacks->frames.at[stacks->frames.len - 1] = frame;
            TRY(enter(s, unseen));
        } else if (stacks->frames.len--, frame.low == s->marks[frame.state]) {
            TRY(close_component(s, frame));
        } else {
            Frame *parent = &stacks->frames.at[stacks->frames.len - 1];
            parent->low = MIN(parent->low, frame.low);
        }
    }
    return OK;
}

static Status split_again(Splitter *s) {
    Stacks *stacks = &s->stacks;
    while (stacks->again.len && (s->findings->why == HOLDS || s->findings->why == LOOPS)) {
        Numbers spare = stacks->round;
        stacks->round = stacks->again;
        stacks->again = spare;
        stacks->again.len = 0;
        mark_all(s, stacks->round.at, stacks->round.len, UNSEEN);
        for (size_t i = 0; i < stacks->round.len; i++)
            TRY(split_from(s, stacks->round.at[i]));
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
         RESERVE(b, s->used, s->graph->actions) && RESERVE(b, s->prospects, q->formula_count) &&
         RESERVE(b, s->sides, q->formula_count));
    NEED(!stays_by_steps(q) || PUSH(b, s->banned, q->stay));
    s->marks = f->component.at;
    s->longest = f->longest.at;
    for (size_t i = 0; i < states; i++)
        s->marks[i] = is_goal(q, i) ? NONE : UNSEEN;
    for (u32 i = (u32)(q->after ? states : s->graph->initial); i-- > 0;)
        if (!q->after || q->after[i])
            TRY(split_from(s, i));
    s->longest = NULL;
    TRY(split_again(s));
    if (f->why == HOLDS && q->counted && f->worst > q->within)
        f->why = LATE;
    return OK;
}

Status liveness_decide(Core *c, const Question *question, Findings *findings) {
    Splitter s = {.core = c, .graph = question->graph, .question = question, .findings = findings};
    Status status = decide(&s);
    stacks_free(&c->budget, &s.stacks);
    RELEASE(&c->budget, s.usage);
    RELEASE(&c->budget, s.used);
    RELEASE(&c->budget, s.prospects);
    RELEASE(&c->budget, s.sides);
    RELEASE(&c->budget, s.banned);
    RELEASE(&c->budget, s.avoided);
    return status;
}

void findings_free(Core *c, Findings *findings) {
    block_free(&c->budget, &findings->component);
    block_free(&c->budget, &findings->flaw);
    block_free(&c->budget, &findings->longest);
    RELEASE(&c->budget, findings->leaves);
}
