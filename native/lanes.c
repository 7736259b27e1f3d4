#include "lanes.h"

/* Gates with no more columns than this are read in full, padding too, which costs no branch. */
enum { FEW_COLUMNS = 4 };

static bool restride(Budget *budget, Words *words, size_t count, size_t from, size_t to) {
    if (!RESERVE(budget, *words, count * to))
        return false;
    for (size_t i = count; i-- > 0;)
        for (size_t k = to; k-- > 0;)
            words->at[i * to + k] = k < from ? words->at[i * from + k] : 0;
    return true;
}

static bool widen(Worker *w, size_t width) {
    Budget *budget = &w->core->budget;
    for (size_t i = 0; i < w->outboxes.cap; i++)
        if (!RESERVE(budget, w->outboxes.at[i], w->outboxes.at[i].len * width))
            return false;
    if (!restride(budget, &w->words, LANES, w->width, width))
        return false;
    for (size_t i = 0; i < w->outboxes.cap; i++)
        restride(budget, &w->outboxes.at[i], w->outboxes.at[i].len, w->width, width);
    w->width = width;
    return true;
}

Worker *worker_fit(Core *c, size_t rank) {
    Budget *b = &c->budget;
    if (!c->workers[rank] && !(c->workers[rank] = memory_new(b, sizeof(Worker))))
        return NULL;
    Worker *w = c->workers[rank];
    w->core = c;
    size_t steps = 1;
    for (size_t i = 0; i < GATED; i++)
        steps = MAX(steps, c->forest.family[i].len);
    bool fitted = (w->width == c->layout.width || widen(w, c->layout.width)) &&
                  RESERVE(b, w->values, (c->layout.slots.len + 1) * LANES) &&
                  RESERVE(b, w->walking, steps * LANES + 1) && RESERVE(b, w->leaves, steps * LANES + 1) &&
                  RESERVE(b, w->tally.fired, c->forest.steps.len) && RESERVE(b, w->tally.witnesses, c->groups.len) &&
                  RESERVE(b, w->outboxes, c->ranks) && state_fit(&c->layout, &w->next) &&
                  canon_fit(&c->symmetry, &w->canon);
    return fitted ? w : NULL;
}

void worker_free(Worker *w) {
    if (!w)
        return;
    Budget *b = &w->core->budget;
    for (size_t i = 0; i < w->outboxes.cap; i++)
        RELEASE(b, w->outboxes.at[i]);
    RELEASE(b, w->outboxes);
    RELEASE(b, w->words);
    RELEASE(b, w->values);
    RELEASE(b, w->walking);
    RELEASE(b, w->leaves);
    RELEASE(b, w->successors);
    RELEASE(b, w->origins);
    RELEASE(b, w->targets);
    RELEASE(b, w->deferred);
    RELEASE(b, w->tally.fired);
    RELEASE(b, w->tally.witnesses);
    state_free(&w->core->layout, &w->next);
    canon_free(&w->core->symmetry, &w->canon);
    memory_free(b, w, sizeof *w);
}

INLINE void load(size_t width, Worker *w) {
    const Core *c = w->core;
    for (size_t lane = 0; lane < w->count; lane++)
        unpack_over(&c->layout, w->words.at + lane * width, w->values.at + lane, LANES,
                    store_state(&c->store, w->index[lane]), width);
}

void lanes_load(Worker *w) { FOR_WIDTH(w->width, load, w); }

/* Walking. Which way a tree goes cannot be predicted, so no branch here depends on it: every item is
 * written to both lists, and only the right list grows. */

typedef struct {
    Item *walking, *leaves;
} Lists;

INLINE void file_item(Lists *lists, Ref ref, u64 lane) {
    *lists->walking = *lists->leaves = (Item)ref << 32 | lane;
    lists->walking += ref & IS_NODE;
    lists->leaves += (ref & IS_LEAF) / IS_LEAF;
}

INLINE void file_row(Lists *lists, const Gate *gate, u32 value, u64 lane) {
    const Ref *row = gate->rows.at + MIN(value, gate->span) * (size_t)gate->columns;
    for (const Ref *end = row + gate->columns; row < end && *row != NOTHING; row++)
        file_item(lists, *row, lane);
}

INLINE void pass_gates(const Worker *w, const GateSet *set, LaneSet lanes, Lists *lists) {
    for (size_t i = 0; i < set->always.len; i++) {
        const Gate *gate = &set->gates.at[set->always.at[i]];
        const u32 *values = w->values.at + (size_t)gate->slot * LANES;
        const size_t span = gate->span, columns = gate->columns, count = w->count;
        if (columns > FEW_COLUMNS || lanes != all_lanes(w)) {
            FOR_LANES(lane, lanes)
                file_row(lists, gate, values[lane], lane);
            continue;
        }
        for (const Ref *column = gate->rows.at, *end = column + columns; column < end; column++)
            for (size_t lane = 0; lane < count; lane++)
                file_item(lists, column[MIN(values[lane], span) * columns], lane);
    }
    FOR_LANES(lane, set->any_rare ? lanes : 0)
        for (size_t i = 0; i < w->width; i++)
            for (u64 bits = lane_words(w, lane)[i] & set->rare.at[i]; bits; bits &= bits - 1) {
                Bit bit = w->core->layout.bits.at[64 * i + lowest_bit(bits)];
                u32 value = w->values.at[(size_t)bit.slot * LANES + lane];
                if (leads(bit, value))
                    file_row(lists, &set->gates.at[set->of_slot.at[bit.slot]], value, lane);
            }
}

INLINE void reach_leaves(Worker *w, Lists lists) {
    const Node *nodes = w->core->forest.nodes.at;
    const Ref *cells = w->core->forest.cells.at;
    const u32 *values = w->values.at;
    for (Item *first = w->walking.at, *end; (end = lists.walking) > first;) {
        lists.walking = first;
        for (const Item *item = first; item < end; item++) {
            const Node *node = &nodes[item_ref(*item) >> 2];
            u32 lane = item_lane(*item), value = values[(size_t)(u32)node->test * LANES + lane];
            file_item(&lists, cells[node->cells + MIN(value, node->span)], lane);
        }
    }
    w->leaves.len = (size_t)(lists.leaves - w->leaves.at);
}

/* `unknown` is also what the dense cells give for a child that is in the sparse map. */
static Ref resolve(Worker *w, Ref ref, u32 lane) {
    const Forest *f = &w->core->forest;
    const Step *step = &f->steps.at[outcome_at(f, ref)->step];
    if (ref == step->unknown)
        ref = descend(f, step, w->values.at + lane, LANES, w->values.at + lane, LANES);
    if (ref != step->unknown)
        return ref;
    w->missed |= lane_bit(lane);
    return NOTHING;
}

static void resolve_all(Worker *w) {
    size_t kept = 0;
    for (size_t i = 0; i < w->leaves.len; i++) {
        u32 lane = item_lane(w->leaves.at[i]);
        Ref ref = resolve(w, item_ref(w->leaves.at[i]), lane);
        if (ref != NOTHING)
            w->leaves.at[kept++] = (Item)ref << 32 | lane;
    }
    w->leaves.len = kept;
}

static void walk_family(Worker *w, Family family, LaneSet lanes) {
    Lists lists = {w->walking.at, w->leaves.at};
    pass_gates(w, &w->core->gates.family[family], lanes, &lists);
    reach_leaves(w, lists);
}

void lanes_walk(Worker *w, Family family, LaneSet lanes) {
    walk_family(w, family, lanes);
    resolve_all(w);
}

void lanes_walk_step(Worker *w, u32 step) {
    Lists lists = {w->walking.at, w->leaves.at};
    for (size_t lane = 0; lane < w->count; lane++)
        file_item(&lists, w->core->forest.steps.at[step].root, lane);
    reach_leaves(w, lists);
    resolve_all(w);
}

/* Successors */

static bool make_room(Worker *w, size_t more) {
    size_t count = w->origins.len + more;
    Budget *budget = &w->core->budget;
    if (RESERVE(budget, w->origins, count) && RESERVE(budget, w->successors, count * w->width))
        return true;
    w->missed = all_lanes(w);
    return false;
}

/* Gives whether the branch changes the state. */
INLINE bool apply(size_t width, const Worker *w, u32 lane, const Patch *patch, const u32 *code, u64 *to) {
    const u64 *from = w->words.at + lane * width;
    u64 changed = 0;
    if (width <= NARROW) {
        for (size_t i = 0; i < width; i++) {
            u64 word = (from[i] & patch->keep[i]) | patch->set[i];
            changed |= word ^ from[i];
            to[i] = word;
        }
        return changed;
    }
    copy_words(to, from, width);
    for (const u32 *write = code + 1; write < next_branch(code); write += 2) {
        u32 difference = w->values.at[(size_t)write[0] * LANES + lane] ^ write[1];
        toggle(&w->core->layout, to, write[0], difference);
        changed |= difference;
    }
    return changed;
}

/* Any leaf at all; `later` more must still fit after it. */
static bool apply_leaf(Worker *w, Item item, size_t later, u8 *marks) {
    u32 lane = item_lane(item);
    Ref ref = resolve(w, item_ref(item), lane);
    if (ref == NOTHING)
        return true;
    const Outcome *o = outcome_at(&w->core->forest, ref);
    if (!make_room(w, o->branches + later))
        return false;
    size_t count = w->origins.len;
    bool enabled = false;
    const u32 *code = outcome_code(o);
    for (u32 b = 0; b < o->branches; b++, code = next_branch(code)) {
        if (*code == RAISES) {
            w->raised |= lane_bit(lane);
            enabled = true;
            continue;
        }
        bool changes = apply(w->width, w, lane, &o->patches[b], code, successor(w, count));
        w->origins.at[count++] = (Origin){o->step, (u8)lane, o->marks, !changes};
        enabled |= changes;
    }
    if (enabled) {
        w->origins.len = count;
        w->tally.fired.at[o->step] = true;
        marks[lane] |= o->marks;
    }
    return true;
}

INLINE void apply_leaves(size_t width, Worker *w, u8 *marks) {
    Outcome *const *outcomes = w->core->forest.outcomes.at;
    const Item *item = w->leaves.at, *end = item + w->leaves.len;
    size_t first = w->origins.len;
    if (!make_room(w, w->leaves.len + 1))
        return;
    while (item < end) {
        Origin *origin = w->origins.at + w->origins.len;
        u64 *to = successor(w, w->origins.len);
        for (const Outcome *o; item < end && (o = outcomes[item_ref(*item) >> 2])->plain; item++) {
            u32 lane = item_lane(*item);
            bool changes = apply(width, w, lane, o->patches, (const u32 *)(o->patches + 1), to);
            *origin = (Origin){o->step, (u8)lane, o->marks, false};
            origin += changes;
            to += changes * width;
        }
        w->origins.len = (size_t)(origin - w->origins.at);
        if (item < end && !apply_leaf(w, *item, (size_t)(end - item), marks))
            return;
        item++;
    }
    u8 *fired = w->tally.fired.at;
    for (const Origin *origin = w->origins.at + first, *last = w->origins.at + w->origins.len; origin < last;
         origin++) {
        Origin seen = *origin;
        fired[seen.step] = true;
        marks[seen.lane] |= seen.marks;
    }
}

static LaneSet lanes_without(const Worker *w, const u8 *marks, u8 mark) {
    LaneSet lanes = 0;
    for (size_t lane = 0; lane < w->count; lane++)
        lanes |= (LaneSet)!(marks[lane] & mark) << lane;
    return lanes & ~w->missed;
}

void lanes_expand(Worker *w) {
    u8 marks[LANES] = {0};
    w->origins.len = 0;
    w->raised = 0;
    walk_family(w, EAGER_ACTIONS, all_lanes(w));
    FOR_WIDTH(w->width, apply_leaves, w, marks);
    LaneSet idle = w->core->forest.family[IDLE_ACTIONS].len ? lanes_without(w, marks, BUSY) : 0;
    if (idle) {
        walk_family(w, IDLE_ACTIONS, idle);
        FOR_WIDTH(w->width, apply_leaves, w, marks);
    }
    w->ends = lanes_without(w, marks, LIVE);
    w->raised &= ~w->missed;
    lanes_drop_missed(w);
}

void lanes_canonical(Worker *w) {
    const Core *c = w->core;
    for (size_t i = 0; c->symmetry.identities && i < w->origins.len; i++) {
        LaneSet lane = lane_bit(w->origins.at[i].lane);
        if (w->missed & lane)
            continue;
        state_load(&c->layout, &w->next, successor(w, i), w->width);
        const u64 *form = canonical_form(&c->symmetry, &w->canon, &w->next);
        if (form)
            copy_words(successor(w, i), form, w->width);
        else
            w->missed |= lane;
    }
    lanes_drop_missed(w);
}

void lanes_drop_missed(Worker *w) {
    if (!w->missed)
        return;
    size_t kept = 0;
    for (size_t i = 0; i < w->origins.len; i++)
        if (!(w->missed & lane_bit(w->origins.at[i].lane))) {
            memmove(successor(w, kept), successor(w, i), w->width * sizeof(u64));
            w->origins.at[kept++] = w->origins.at[i];
        }
    w->origins.len = kept;
}
