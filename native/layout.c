#include "layout.h"

/* Fact 0 stands for value 0 of every slot. */
bool layout_add_slot(Layout *l) {
    Slot slot = {0};
    if (l->slots.len >= INT32_MAX || !RESERVE(l->budget, l->slots, l->slots.len + 1) ||
        !(l->facts.len || PUSH(l->budget, l->facts, (Fact){0})) || !PUSH(l->budget, slot.facts, 0))
        return false;
    l->slots.at[l->slots.len++] = slot;
    return true;
}

static void widen(Layout *l, u32 number) {
    Slot *slot = &l->slots.at[number];
    slot->bit[slot->width] = (u32)l->bits.len;
    l->bits.at[l->bits.len++] = (Bit){number, (u32)1 << slot->width++};
    /* Each new width moves every stored state, so wide states take a few words at a time. */
    if (l->bits.len > 64 * l->width)
        l->width += 1 + l->width / 8;
}

bool layout_add_value(Layout *l, u32 number, u64 hash, const Role *roles, size_t count) {
    Slot *slot = &l->slots.at[number];
    if (l->facts.len >= INT32_MAX || l->roles.len + count >= INT32_MAX ||
        !RESERVE(l->budget, slot->facts, slot->facts.len + 1) || !RESERVE(l->budget, l->facts, l->facts.len + 1) ||
        !RESERVE(l->budget, l->bits, l->bits.len + 1) || !RESERVE(l->budget, l->roles, l->roles.len + count))
        return false;
    Fact fact = {.hash = hash, .slot = number, .value = (u32)slot->facts.len, .first_role = (u32)l->roles.len};
    if (fact.value >> slot->width)
        widen(l, number);
    if (l->width <= NARROW)
        toggle(l, fact.bits, number, fact.value);
    for (size_t i = 0; i < count; i++) {
        Role *own = l->roles.at + fact.first_role;
        u32 k = 0;
        while (k < fact.roles && own[k].identity != roles[i].identity)
            k++;
        if (k == fact.roles)
            own[fact.roles++] = (Role){0, roles[i].identity};
        own[k].hash += mix(roles[i].hash + 0x9e3779b97f4a7c15u);
    }
    l->roles.len += fact.roles;
    slot->facts.at[slot->facts.len++] = (u32)l->facts.len;
    l->facts.at[l->facts.len++] = fact;
    return true;
}

void layout_free(Layout *l) {
    for (size_t i = 0; i < l->slots.len; i++)
        RELEASE(l->budget, l->slots.at[i].facts);
    RELEASE(l->budget, l->slots);
    RELEASE(l->budget, l->bits);
    RELEASE(l->budget, l->facts);
    RELEASE(l->budget, l->roles);
}

u64 state_hash(const Layout *l, const State *state) {
    u64 hash = 0;
    for (size_t i = 0; i < l->width; i++)
        for (u64 set = state->words.at[i]; set; set &= set - 1) {
            Bit bit = l->bits.at[64 * i + lowest_bit(set)];
            u32 value = state->values.at[bit.slot];
            hash += value_hash(l, bit.slot, value) & -(u64)leads(bit, value);
        }
    return hash;
}

bool state_fit(const Layout *l, State *state) {
    return RESERVE(l->budget, state->words, l->width) && RESERVE(l->budget, state->values, l->slots.len + 1);
}

void state_load(const Layout *l, State *state, const u64 *words, size_t width) {
    unpack_over(l, state->words.at, state->values.at, words, width);
    for (size_t i = width; i < l->width; i++)
        while (state->words.at[i])
            state_set(l, state, l->bits.at[64 * i + lowest_bit(state->words.at[i])].slot, 0);
}

void state_free(const Layout *l, State *state) {
    RELEASE(l->budget, state->words);
    RELEASE(l->budget, state->values);
}
