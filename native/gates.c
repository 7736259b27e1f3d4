#include "gates.h"

/* Up to this many gates are cheaper to try in turn than to find through a state's bits. */
enum { FEW_GATES = 48 };

static bool place_step(Gates *gates, const Forest *f, u32 number) {
    const Step *step = &f->steps.at[number];
    GateSet *set = &gates->family[step->family];
    if (!set->gates.len && !PUSH(f->budget, set->gates, (Gate){0}))
        return false;
    u32 *held = &gates->of_step.at[number], wanted = step->retired ? 0 : 1;
    if (wanted && step->root & IS_NODE) {
        u32 slot = (u32)f->nodes.at[step->root >> 2].test;
        if (!RESERVE(f->budget, set->of_slot, slot + 1))
            return false;
        if (!set->of_slot.at[slot]) {
            if (!PUSH(f->budget, set->gates, (Gate){.slot = slot}))
                return false;
            set->of_slot.at[slot] = (u32)set->gates.len - 1;
        }
        wanted += set->of_slot.at[slot];
    }
    if (wanted) {
        Gate *gate = &set->gates.at[wanted - 1];
        if (wanted != *held && !PUSH(f->budget, gate->steps, number))
            return false;
        gate->stale = true;
    }
    if (*held && wanted != *held) {
        Gate *gate = &set->gates.at[*held - 1];
        size_t i = 0;
        while (gate->steps.at[i] != number)
            i++;
        gate->steps.at[i] = gate->steps.at[--gate->steps.len];
        gate->stale = true;
    }
    *held = wanted;
    return true;
}

/* Write a row, if there is one to write to, and give its length. */
static u32 fill_row(const Gate *gate, const Forest *f, u32 value, Ref *row) {
    u32 length = 0;
    for (size_t i = 0; i < gate->steps.len; i++) {
        Ref ref = f->steps.at[gate->steps.at[i]].root;
        if (ref & IS_NODE) {
            const Node *root = &f->nodes.at[ref >> 2];
            ref = f->cells.at[root->cells + MIN(value, root->span)];
        }
        if (ref != NOTHING && row)
            row[length] = ref;
        length += ref != NOTHING;
    }
    return length;
}

/* Rows for values that the slot does not have yet would be all `unknown`, and as long as can be. */
static u32 last_row(const Gate *gate, const Forest *f) {
    u32 span = 0;
    for (size_t i = 0; i < gate->steps.len; i++) {
        Ref root = f->steps.at[gate->steps.at[i]].root;
        if (root & IS_NODE)
            span = MAX(span, f->nodes.at[root >> 2].span);
    }
    return span ? (u32)MIN(span, value_count(f->layout, gate->slot) - 1) : 0;
}

static bool fill_gate(Gate *gate, const Forest *f) {
    gate->span = last_row(gate, f);
    gate->columns = 0;
    for (u32 value = 0; value <= gate->span; value++) {
        u32 length = fill_row(gate, f, value, NULL);
        gate->columns = MAX(gate->columns, length);
    }
    size_t cells = (gate->span + 1) * (size_t)gate->columns;
    if (!RESERVE(f->budget, gate->rows, cells + 1))
        return false;
    memset(gate->rows.at, 0, (cells + 1) * sizeof(Ref));
    for (u32 value = 0; value <= gate->span; value++)
        fill_row(gate, f, value, gate->rows.at + value * (size_t)gate->columns);
    gate->stale = false;
    return true;
}

static bool refresh_set(GateSet *set, const Forest *f) {
    const Layout *layout = f->layout;
    if (!RESERVE(f->budget, set->always, set->gates.len) || !RESERVE(f->budget, set->rare, layout->width))
        return false;
    memset(set->rare.at, 0, layout->width * sizeof(u64));
    set->always.len = 0;
    set->any_rare = false;
    for (u32 i = 0; i < set->gates.len; i++) {
        Gate *gate = &set->gates.at[i];
        if (gate->stale && !fill_gate(gate, f))
            return false;
        if (!gate->columns)
            continue;
        if (set->gates.len <= FEW_GATES || gate->rows.at[0] != NOTHING) {
            set->always.at[set->always.len++] = i;
        } else {
            toggle_all(layout, set->rare.at, gate->slot);
            set->any_rare = true;
        }
    }
    return true;
}

void gates_value_added(Gates *gates, u32 slot, u32 value) {
    if (value > DENSE_ROOT && value & (value - 1))
        return; /* no new row and no new bit */
    for (GateSet *set = gates->family; set < gates->family + GATED; set++)
        if (slot < set->of_slot.cap && set->of_slot.at[slot])
            set->stale = set->gates.at[set->of_slot.at[slot]].stale = true;
}

bool gates_refresh(Gates *gates, Forest *f) {
    if (!RESERVE(f->budget, gates->of_step, f->steps.len))
        return false;
    for (; f->stale.len; f->stale.len--) {
        u32 number = f->stale.at[f->stale.len - 1];
        gates->family[f->steps.at[number].family].stale = true;
        if (!place_step(gates, f, number))
            return false;
        f->steps.at[number].stale = false;
    }
    for (GateSet *set = gates->family; set < gates->family + GATED; set++) {
        if (!RESERVE(f->budget, set->rare, f->layout->width) || (set->stale && !refresh_set(set, f)))
            return false;
        set->stale = false;
    }
    return true;
}

void gates_free(Gates *gates, Budget *budget) {
    for (GateSet *set = gates->family; set < gates->family + GATED; set++) {
        for (size_t i = 0; i < set->gates.len; i++) {
            RELEASE(budget, set->gates.at[i].steps);
            RELEASE(budget, set->gates.at[i].rows);
        }
        RELEASE(budget, set->gates);
        RELEASE(budget, set->of_slot);
        RELEASE(budget, set->always);
        RELEASE(budget, set->rare);
    }
    RELEASE(budget, gates->of_step);
}
