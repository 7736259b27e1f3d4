/* Steps indexed by their first read, so that one look at a slot rules out many of them. */
#pragma once

#include "tree.h"

/* The steps of one family whose roots test one slot. Row v lists those of their children for value v
 * that are not NOTHING, padded with NOTHING to `columns`; row `span` serves all larger values. */
typedef struct {
    u32 slot, span, columns;
    bool stale;
    Numbers steps, rows;
} Gate;

typedef struct {
    VEC(Gate) gates; /* the first holds the steps whose root is a leaf */
    Numbers of_slot; /* 0 for none */
    Numbers always;  /* gates to look at in every state */
    Words rare;      /* the bits of the other gates' slots; those gates pass nothing for value 0 */
    bool any_rare, stale;
} GateSet;

typedef struct {
    GateSet family[GATED];
    Numbers of_step; /* 1 + the gate that holds it */
} Gates;

/* Catch up with the forest, at a cost of the gates that changed. */
bool gates_refresh(Gates *, Forest *);
void gates_value_added(Gates *, u32 slot, u32 value);
void gates_free(Gates *, Budget *);
