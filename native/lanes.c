#include "lanes.h"

#include "translated.h"

static bool widen(Worker *w, size_t width) {
    Budget *budget = &w->core->budget;
    for (size_t i = 0; i < w->outboxes.cap; i++)
        if (!RESERVE(budget, w->outboxes.at[i], w->outboxes.at[i].len * width))
            return false;
    if (!RESERVE(budget, w->words, LANES * width) || !RESERVE(budget, w->planes, 64 * width) ||
        !RESERVE(budget, w->patch, 2 * width))
        return false;
    for (size_t i = 0; i < w->outboxes.cap; i++)
        restride(w->outboxes.at[i].at, w->outboxes.at[i].len, w->width, width);
    w->width = width;
    w->recent.len = 0;
    return true;
}

Worker *worker_fit(Core *c, size_t rank) {
    Budget *b = &c->budget;
    if (!c->workers[rank] && !(c->workers[rank] = memory_new(b, sizeof(Worker))))
        return NULL;
    Worker *w = c->workers[rank];
    w->core = c;
    bool fitted = (w->width == c->layout.width || widen(w, c->layout.width)) &&
                  RESERVE(b, w->splits, c->layout.slots.len) && RESERVE(b, w->tally.fired, c->forest.steps.len) &&
                  RESERVE(b, w->tally.witnesses, c->groups.len) && RESERVE(b, w->outboxes, c->ranks) &&
                  state_fit(&c->layout, &w->next) && canon_fit(&c->symmetry, &w->canon);
    return fitted ? w : NULL;
}

void worker_free(Worker *w) {
    if (!w)
        return;
    Budget *b = &w->core->budget;
    for (size_t i = 0; i < w->outboxes.cap; i++)
        RELEASE(b, w->outboxes.at[i]);
    RELEASE(b, w->outboxes);
    RELEASE(b, w->digits);
    RELEASE(b, w->words);
    RELEASE(b, w->planes);
    RELEASE(b, w->splits);
    RELEASE(b, w->classes);
    RELEASE(b, w->walking);
    RELEASE(b, w->leaves);
    vm_free(w->vm);
    RELEASE(b, w->fresh);
    RELEASE(b, w->lately);
    RELEASE(b, w->wishes);
    RELEASE(b, w->owners);
    RELEASE(b, w->patch);
    RELEASE(b, w->successors);
    RELEASE(b, w->runs);
    RELEASE(b, w->recent);
    RELEASE(b, w->targets);
    RELEASE(b, w->deferred);
    RELEASE(b, w->tally.fired);
    RELEASE(b, w->tally.witnesses);
    state_free(&w->core->layout, &w->next);
    canon_free(&w->core->symmetry, &w->canon);
    memory_free(b, w, sizeof *w);
}

/* Loading */

INLINE void swap_blocks(u64 *rows, size_t size, u64 mask) {
    for (size_t block = 0; block < 64; block += 2 * size)
        for (size_t i = block; i < block + size; i++) {
            u64 differ = (rows[i] >> size ^ rows[i + size]) & mask;
            rows[i] ^= differ << size;
            rows[i + size] ^= differ;
        }
}

/* Of a 64 by 64 matrix of bits. */
static void transpose(u64 *rows) {
    swap_blocks(rows, 32, 0x00000000ffffffffu);
    swap_blocks(rows, 16, 0x0000ffff0000ffffu);
    swap_blocks(rows, 8, 0x00ff00ff00ff00ffu);
    swap_blocks(rows, 4, 0x0f0f0f0f0f0f0f0fu);
    swap_blocks(rows, 2, 0x3333333333333333u);
    swap_blocks(rows, 1, 0x5555555555555555u);
}

INLINE void load(size_t width, Worker *w) {
    const u64 *states = w->core->store.array.at;
    u64 *words = w->words.at, *planes = w->planes.at;
    for (size_t lane = 0, count = w->count; lane < count; lane++)
        for (size_t i = 0; i < width; i++)
            planes[64 * i + lane] = words[lane * width + i] = states[w->index[lane] * width + i];
    for (size_t i = 0; i < width; i++)
        transpose(planes + 64 * i);
}

void lanes_load(Worker *w) {
    FOR_WIDTH(w->width, load, w);
    w->classes.len = w->owners.len = 0;
    w->loads++;
}

/* Walking. Lanes that agree on what a tree has tested go down it together. */

enum { FEW_BITS = 3, FEW_CLASSES = 1 << FEW_BITS };

/* Every value is tried, so that no branch depends on the states. */
INLINE u32 classes_of_narrow(const Worker *w, const Slot *slot, u32 width, Class *classes) {
    LaneSet lanes[FEW_CLASSES] = {all_lanes(w)};
    for (u32 bit = 0; bit < width; bit++) {
        LaneSet plane = w->planes.at[slot->bit[bit]];
        for (u32 value = 0; value < 1u << bit; value++) {
            lanes[value | 1 << bit] = lanes[value] & plane;
            lanes[value] &= ~plane;
        }
    }
    u32 count = 0;
    for (u32 value = 0; value < 1u << width; value++) {
        classes[count] = (Class){lanes[value], value};
        count += lanes[value] != 0;
    }
    return count;
}

static u32 classes_of(const Worker *w, const Slot *slot, Class *classes) {
    if (slot->width == 1)
        return classes_of_narrow(w, slot, 1, classes);
    if (slot->width == 2)
        return classes_of_narrow(w, slot, 2, classes);
    if (slot->width == FEW_BITS)
        return classes_of_narrow(w, slot, FEW_BITS, classes);
    u32 count = 1;
    classes[0] = (Class){all_lanes(w), 0};
    for (u32 bit = 0; bit < slot->width; bit++) {
        LaneSet plane = w->planes.at[slot->bit[bit]];
        for (u32 i = 0, old = count; i < old; i++) {
            Class class = classes[i];
            LaneSet set = class.lanes & plane, clear = class.lanes & ~plane;
            classes[count] = (Class){set, class.value | 1u << bit};
            classes[i] = (Class){clear | (set & -(u64)!clear), class.value | (u32)!clear << bit};
            count += (set != 0) & (clear != 0);
        }
    }
    return count;
}

static bool split_lanes(Worker *w, u32 number) {
    if (!RESERVE(&w->core->budget, w->classes, w->classes.len + LANES + 1))
        return false;
    Class *classes = w->classes.at + w->classes.len;
    u32 count = classes_of(w, &w->core->layout.slots.at[number], classes);
    classes[count] = (Class){0}; /* They are taken in pairs, so an odd one needs an empty partner. */
    w->splits.at[number] = (Split){w->loads, (u32)w->classes.len, count, (u32)w->owners.len};
    w->classes.len += count + 1;
    if (count <= FEW_CLASSES)
        return true;
    if (!RESERVE(&w->core->budget, w->owners, w->owners.len + LANES))
        return w->splits.at[number].load = 0, false;
    for (u32 i = 0; i < count; i++)
        FOR_LANES(lane, classes[i].lanes)
            w->owners.at[w->owners.len + lane] = (u8)i;
    w->owners.len += LANES;
    return true;
}

/* The ends of `walking` and `leaves`, which stay in registers during a walk. */
typedef struct {
    Item *walking, *leaves;
} Ends;

/* Which way a tree goes cannot be predicted, so an item is written to both lists, and the right one grows. */
INLINE void file_item(Ends *ends, Item item) {
    Ref ref = item.ref & -(u32)(item.lanes != 0);
    *ends->walking = item;
    *ends->leaves = item;
    ends->walking += ref & IS_NODE;
    ends->leaves += (ref & IS_LEAF) / IS_LEAF;
}

INLINE bool open_ends(Worker *w, size_t more, Ends *ends) {
    Budget *budget = &w->core->budget;
    if (!RESERVE(budget, w->walking, w->walking.len + more + 1) ||
        !RESERVE(budget, w->leaves, w->leaves.len + more + 1))
        return false;
    *ends = (Ends){w->walking.at + w->walking.len, w->leaves.at + w->leaves.len};
    return true;
}

INLINE void close_ends(Worker *w, Ends ends) {
    w->walking.len = (size_t)(ends.walking - w->walking.at);
    w->leaves.len = (size_t)(ends.leaves - w->leaves.at);
}

INLINE Item pass_class(const Forest *f, const Ref *cells, u32 span, Item item, Class class) {
    LaneSet lanes = class.lanes & item.lanes;
    Ref ref = cells[MIN(class.value, span)];
    if (UNLIKELY(class.value >= DENSE) && lanes)
        ref = child(f, &f->steps.at[item.step], item.ref >> 2, class.value);
    __builtin_prefetch(f->nodes.at + (ref >> 2));
    return (Item){ref, item.step, lanes};
}

INLINE bool pass_node(Worker *w, const Forest *f, Item item, Ends *ends) {
    Node node = f->nodes.at[item.ref >> 2];
    const Ref *cells = f->cells.at + node.cells;
    const Split *split = &w->splits.at[node.test];
    if (split->load != w->loads && !split_lanes(w, (u32)node.test))
        return false;
    const Class *classes = w->classes.at + split->first;
    /* Deep in a large tree a lane goes alone, and reading its value costs less than trying many classes. */
    if (split->count > FEW_CLASSES / 2 && !(item.lanes & (item.lanes - 1))) {
        u32 value = slot_value(f->layout, lane_words(w, lowest_bit(item.lanes)), (u32)node.test);
        file_item(ends, pass_class(f, cells, node.span, item, (Class){item.lanes, value}));
    } else if (split->count <= FEW_CLASSES) {
        for (const Class *class = classes, *end = class + split->count; class < end; class += 2) {
            file_item(ends, pass_class(f, cells, node.span, item, class[0]));
            file_item(ends, pass_class(f, cells, node.span, item, class[1]));
        }
    } else {
        for (LaneSet rest = item.lanes; rest;) {
            Class class = classes[w->owners.at[split->owners + lowest_bit(rest)]];
            file_item(ends, pass_class(f, cells, node.span, item, class));
            rest &= ~class.lanes;
        }
    }
    return true;
}

static bool reach_leaves(Worker *w, const u32 *steps, size_t count, LaneSet lanes) {
    enum { AT_ONCE = 16 };
    const Forest *f = &w->core->forest;
    Ends ends;
    if (!open_ends(w, count, &ends))
        return false;
    for (size_t i = 0; i < count; i++)
        file_item(&ends, (Item){f->steps.at[steps[i]].root, steps[i], lanes});
    close_ends(w, ends);
    for (size_t done = 0; done < w->walking.len; close_ends(w, ends)) {
        if (!open_ends(w, AT_ONCE * LANES, &ends))
            return false;
        const Item *items = w->walking.at;
        for (size_t stop = done + AT_ONCE; done < stop && items + done < ends.walking; done++)
            if (!pass_node(w, f, items[done], &ends))
                return false;
    }
    return true;
}

void lanes_walk(Worker *w, const u32 *steps, size_t count, LaneSet lanes) {
    w->walking.len = w->leaves.len = 0;
    if (!lanes || !afford(w, reach_leaves(w, steps, count, lanes)))
        w->leaves.len = 0;
    size_t kept = w->walking.len = w->fresh.len = 0;
    for (size_t i = 0; i < w->leaves.len; i++) {
        Item leaf = w->leaves.at[i];
        if (leaf.ref != UNKNOWN)
            w->leaves.at[kept++] = leaf;
        else if (!w->core->forest.steps.at[leaf.step].translated || !PUSH(&w->core->budget, w->walking, leaf))
            w->missed |= leaf.lanes;
    }
    w->leaves.len = kept;
    for (size_t i = 0; i < w->walking.len; i++)
        translated_lanes(w, w->walking.at[i].step, w->walking.at[i].lanes);
}
