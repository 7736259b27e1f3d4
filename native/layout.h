/* Slots, their values, and where their bits lie in a packed state.
 *
 * A slot that outgrows its bits takes the next free one, wherever that is. No bit ever moves, so a
 * packed state stays valid for good, padded with zeros. */
#pragma once

#include "memory.h"

/* States of at most this many words are changed with precomputed masks. */
enum { NARROW = 2 };

typedef struct {
    u64 hash;
    u32 identity;
} Role;
typedef VEC(Role) Roles;

/* That a slot holds a value. */
typedef struct {
    u64 hash;
    u64 bits[NARROW];
    u32 slot, value;
    u32 first_role, roles;
} Fact;

typedef struct {
    Numbers facts; /* by value */
    u32 width;
    u32 bit[32];
} Slot;

typedef struct {
    u32 slot, weight;
} Bit;

typedef struct {
    Budget *budget;
    VEC(Slot) slots;
    VEC(Bit) bits;
    VEC(Fact) facts;
    Roles roles;
    size_t width; /* words in a packed state */
} Layout;

/* A state in both forms, which always agree. */
typedef struct {
    Words words;
    Numbers values;
} State;

bool layout_add_slot(Layout *);
bool layout_add_value(Layout *, u32 slot, u64 hash, const Role *, size_t roles);
void layout_free(Layout *);

static inline size_t value_count(const Layout *l, u32 slot) { return l->slots.at[slot].facts.len; }
static inline u32 fact_of(const Layout *l, u32 slot, u32 value) { return l->slots.at[slot].facts.at[value]; }
static inline u64 value_hash(const Layout *l, u32 slot, u32 value) { return l->facts.at[fact_of(l, slot, value)].hash; }

static inline u32 slot_value(const Layout *l, const u64 *words, u32 number) {
    const Slot *slot = &l->slots.at[number];
    u32 value = 0;
    for (u32 i = 0; i < slot->width; i++)
        value |= (u32)(words[slot->bit[i] / 64] >> slot->bit[i] % 64 & 1) << i;
    return value;
}

/* XOR a value into a slot. */
static inline void toggle(const Layout *l, u64 *words, u32 slot, u32 value) {
    for (const u32 *bit = l->slots.at[slot].bit; value; value &= value - 1)
        words[bit[lowest_bit(value)] / 64] ^= (u64)1 << bit[lowest_bit(value)] % 64;
}

/* XOR all of a slot's bits. */
static inline void toggle_all(const Layout *l, u64 *words, u32 slot) {
    toggle(l, words, slot, (u32)(((u64)1 << l->slots.at[slot].width) - 1));
}

/* Turn one unpacked state into another, at a cost of the bits in which they differ. */
INLINE void unpack_over(const Layout *l, u64 *words, u32 *values, const u64 *to, size_t width) {
    const Bit *bits = l->bits.at;
    for (size_t i = 0; i < width; i++) {
        for (u64 changed = words[i] ^ to[i]; changed; changed &= changed - 1) {
            Bit bit = bits[64 * i + lowest_bit(changed)];
            values[bit.slot] ^= bit.weight;
        }
        words[i] = to[i];
    }
}

/* True of just one set bit of each non-zero slot. */
INLINE bool leads(Bit bit, u32 value) { return (value & -value) == bit.weight; }

u64 state_hash(const Layout *, const State *);

/* Make room for the layout as it now is, keeping the contents. */
bool state_fit(const Layout *, State *);
void state_load(const Layout *, State *, const u64 *words, size_t width);
void state_free(const Layout *, State *);

static inline void state_set(const Layout *l, State *state, u32 slot, u32 value) {
    toggle(l, state->words.at, slot, state->values.at[slot] ^ value);
    state->values.at[slot] = value;
}
