#include "partition.h"

INLINE bool append(size_t width, Budget *budget, Words *box, const u64 *state) {
    if (!RESERVE(budget, *box, (box->len + 1) * width))
        return false;
    copy_words(box->at + box->len++ * width, state, width);
    return true;
}

bool post(Worker *w, u32 rank, const u64 *state) {
    return append(w->width, &w->core->budget, &w->outboxes.at[rank], state);
}

/* Turn the worker's `next` into another state, and give the change in its content hash. */
static u64 rehash(Worker *w, const u64 *to) {
    const Layout *l = &w->core->layout;
    u64 *words = w->next.words.at, change = 0;
    for (size_t i = 0; i < w->width; i++) {
        for (u64 changed = words[i] ^ to[i]; changed; changed &= changed - 1) {
            Bit bit = l->bits.at[64 * i + lowest_bit(changed)];
            u32 *value = &w->next.values.at[bit.slot], old = *value;
            *value ^= bit.weight;
            /* Between two values may lie a number that is none; its hash cancels, so any will do. */
            u32 last = (u32)value_count(l, bit.slot) - 1;
            change += value_hash(l, bit.slot, MIN(*value, last)) - value_hash(l, bit.slot, MIN(old, last));
        }
        words[i] = to[i];
    }
    return change;
}

static Pair hash_term(const void *layout, u32 slot, u32 value) {
    return (Pair){value < value_count(layout, slot) ? value_hash(layout, slot, value) : 0, 0};
}

/* Tables for the content hash, or NULL if the states are too wide for them. */
static const Digits *hash_digits(Worker *w) {
    const Layout *l = &w->core->layout;
    if (l->width > NARROW || !RESERVE(l->budget, w->digits, 1))
        return NULL;
    if (w->digits_facts != l->facts.len)
        w->digits.len = digits_build(w->digits.at, l->bits.at, l->bits.len, hash_term, l);
    w->digits_facts = l->facts.len;
    return w->digits.len ? w->digits.at : NULL;
}

INLINE void post_all(size_t width, Worker *w) {
    const Digits *digits = hash_digits(w);
    u64 hash = state_hash(&w->core->layout, &w->next);
    for (size_t first = 0; first < w->successors.len; first += 64) {
        const u64 *some = w->successors.at + first * width;
        size_t length = MIN(64, w->successors.len - first);
        u32 ranks[64];
        for (size_t i = 0; i < length; i++) {
            hash = digits ? digits_sum(digits, some + i * width)[0] : hash + rehash(w, some + i * width);
            ranks[i] = owner_of(w->core, hash);
        }
        for (size_t i = 0; i < length; i++)
            afford(w, append(width, &w->core->budget, &w->outboxes.at[ranks[i]], some + i * width));
    }
}

/* Ours pass through an outbox too, which spares a branch that cannot be predicted. */
void share_out(Worker *w) {
    FOR_WIDTH(w->width, post_all, w);
    Words *own = &w->outboxes.at[w->core->rank], ours = *own;
    *own = w->successors;
    own->len = 0;
    w->successors = ours;
}
