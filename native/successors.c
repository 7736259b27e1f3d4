#include "successors.h"

/* Write the successors of the lanes that a patch changes, and give those lanes. */
INLINE LaneSet patch_lanes(size_t width, Worker *w, const u64 *restrict keep, const u64 *restrict set, LaneSet lanes) {
    const u64 *restrict words = w->words.at;
    u64 *restrict to = w->successors.at + w->successors.len * width;
    LaneSet changed = 0;
    FOR_LANES(lane, lanes) {
        u64 differ = 0;
        for (size_t i = 0; i < width; i++) {
            to[i] = (words[lane * width + i] & keep[i]) | set[i];
            differ |= to[i] ^ words[lane * width + i];
        }
        to += width * (differ != 0);
        changed |= (LaneSet)(differ != 0) << lane;
    }
    return changed;
}

/* Add a run for the lanes that a branch changes, and give them. */
INLINE LaneSet take_branch(size_t width, Worker *w, const Patch *patch, const u32 *code, Item leaf) {
    const u64 *keep = patch->keep, *set = patch->set;
    if (width > NARROW) {
        compile_patch(&w->core->layout, code, w->patch.at, w->patch.at + width, width);
        keep = w->patch.at, set = keep + width;
    }
    LaneSet changed = patch_lanes(width, w, keep, set, leaf.lanes);
    w->successors.len += count_bits(changed);
    w->runs.at[w->runs.len++] = (Run){changed, 0, 0, leaf.step};
    return changed;
}

/* Gives the lanes where the action is enabled by a branch that is not optional. */
INLINE LaneSet take_leaf(size_t width, Worker *w, const Outcome *o, Item leaf) {
    Budget *budget = &w->core->budget;
    size_t first = w->runs.len;
    LaneSet enabled = 0, required = 0;
    const u32 *code = outcome_code(o);
    size_t last_required = first;
    for (u32 b = 0; b < o->branches; b++, code = next_branch(code)) {
        if (*code == RAISES) {
            w->raised |= enabled = leaf.lanes;
        } else if (afford(w, RESERVE(budget, w->successors, (w->successors.len + LANES) * width) &&
                                 RESERVE(budget, w->runs, w->runs.len + 1))) {
            enabled |= take_branch(width, w, &o->patches[b], code, leaf);
        }
        if (b < o->branches - o->optional)
            required = enabled, last_required = w->runs.len;
    }
    for (size_t i = first; i < w->runs.len; i++) {
        w->runs.at[i].loops = enabled & ~w->runs.at[i].lanes;
        w->runs.at[i].required = i < last_required && o->marks & LIVE ? required : 0;
    }
    w->tally.fired.at[leaf.step] |= enabled != 0;
    return required;
}

typedef struct {
    LaneSet busy, live;
} Marks;

INLINE void take_leaves(size_t width, Worker *w, Marks *marks) {
    for (size_t i = 0; i < w->leaves.len; i++) {
        Item leaf = w->leaves.at[i];
        const Outcome *o = leaf_outcome(w, leaf.ref);
        leaf.lanes &= ~w->missed;
        LaneSet required = take_leaf(width, w, o, leaf);
        marks->busy |= o->marks & BUSY ? required : 0;
        marks->live |= o->marks & LIVE ? required : 0;
    }
}

static void take_family(Worker *w, Family family, LaneSet lanes, Marks *marks) {
    lanes_walk_family(w, family, lanes);
    FOR_WIDTH(w->width, take_leaves, w, marks);
}

LaneSet lanes_within(Worker *w) {
    LaneSet within = all_lanes(w);
    if (w->core->forest.family[CONSTRAINTS].len) {
        lanes_walk_family(w, CONSTRAINTS, within);
        for (size_t i = 0; i < w->leaves.len; i++)
            within &= ~w->leaves.at[i].lanes;
    }
    return within;
}

void lanes_expand(Worker *w) {
    Marks marks = {0};
    w->successors.len = w->runs.len = w->raised = 0;
    lanes_load(w);
    LaneSet within = lanes_within(w);
    take_family(w, EAGER_ACTIONS, within & ~w->missed, &marks);
    take_family(w, IDLE_ACTIONS, within & ~marks.busy & ~w->missed, &marks);
    w->ends = within & ~marks.live & ~w->missed;
    w->raised &= ~w->missed;
}

static void drop_missed(Worker *w) {
    size_t from = 0, kept = 0;
    FOR_RUNS(run, w) {
        FOR_LANES(lane, run->lanes) {
            if (!(w->missed & lane_bit(lane)))
                memmove(successor(w, kept++), successor(w, from), w->width * sizeof(u64));
            from++;
        }
        run->lanes &= ~w->missed;
        run->loops &= ~w->missed;
    }
    w->successors.len = kept;
}

static bool rename_state(Worker *w, u64 *state) {
    state_load(&w->core->layout, &w->next, state, w->width);
    const u64 *form = canonical_form(&w->core->symmetry, &w->canon, &w->next);
    if (form)
        copy_words(state, form, w->width);
    return form;
}

static void rename_successors(Worker *w) {
    size_t i = 0;
    FOR_RUNS(run, w)
        FOR_LANES(lane, run->lanes) {
            if (!(w->missed & lane_bit(lane)) && !rename_state(w, successor(w, i)))
                w->missed |= lane_bit(lane);
            i++;
        }
}

void lanes_canonical(Worker *w) {
    if (w->core->symmetry.identities)
        rename_successors(w);
    if (w->missed)
        drop_missed(w);
}

/* Steps that commute reach one state from neighbouring parents, so a table that fits in the processor's
 * cache spares the store about half of its look-ups. */
enum { RECENT_WORDS = 1 << 15 };

/* Every entry starts as a state that is stored. */
static bool start_recent(Worker *w) {
    const Core *c = w->core;
    size_t count = 2, level = level_start(c, c->level_ends.len) - level_start(c, c->level_ends.len - 1);
    size_t affordable = MAX(w->recent.cap, budget_left(&c->budget) / (8 * sizeof(u64) * c->threads));
    while (count < level && 2 * count * w->width <= MIN(RECENT_WORDS, affordable))
        count *= 2;
    if (!RESERVE(&w->core->budget, w->recent, count * w->width))
        return false;
    copy_words(w->recent.at, lane_words(w, 0), w->width);
    for (w->recent.len = 1; w->recent.len < count; w->recent.len *= 2)
        copy_words(w->recent.at + w->recent.len * w->width, w->recent.at, w->recent.len * w->width);
    return true;
}

INLINE void drop_recent(size_t width, Worker *w) {
    enum { AT_ONCE = 256 };
    u64 *states = w->successors.at, *recent = w->recent.at;
    size_t count = w->successors.len, kept = 0;
    u32 shift = 64 - lowest_bit(w->recent.len);
    for (size_t first = 0; first < count; first += AT_ONCE) {
        const u64 *some = states + first * width;
        size_t length = MIN(AT_ONCE, count - first);
        u64 *entries[AT_ONCE];
        for (size_t i = 0; i < length; i++) {
            u64 hash = fold_words(some + i * width, width) * 0x9e3779b97f4a7c15u;
            __builtin_prefetch(entries[i] = recent + (hash >> shift) * width);
        }
        for (size_t i = 0; i < length; i++) {
            bool is_fresh = !same_words(entries[i], some + i * width, width);
            copy_words(entries[i], some + i * width, width);
            memmove(states + kept * width, some + i * width, width * sizeof *some);
            kept += is_fresh;
        }
    }
    w->successors.len = kept;
}

size_t lanes_fresh(Worker *w) {
    if (w->missed)
        drop_missed(w);
    size_t count = w->successors.len;
    if (w->recent.len || start_recent(w))
        FOR_WIDTH(w->width, drop_recent, w);
    for (size_t i = 0; w->core->symmetry.identities && i < w->successors.len; i++)
        if (!rename_state(w, successor(w, i))) { /* start again, to learn which lanes miss */
            w->recent.len = 0;
            lanes_expand(w);
            lanes_canonical(w);
            return w->successors.len;
        }
    return count;
}
