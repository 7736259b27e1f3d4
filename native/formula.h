/* Formulas of linear temporal logic in negation normal form, over the labels of the graph. */
#pragma once

#include "memory.h"

typedef enum { CONSTANT, STATE_ATOM, STEP_ATOM, CONJUNCTION, DISJUNCTION, UNTIL, RELEASES } Connective;

/* One entry in a table, which refers to earlier entries for its operands. */
typedef struct {
    Connective connective;
    u32 left, right;
    const u8 *label; /* of an atom: a byte for each state, or for each edge */
    bool truth;      /* of a constant, or what an atom asks of its label */
    bool is_temporal, has_step;
} Formula;

/* In place of an edge: the path stays in its state for ever, or nothing is known of how it goes on. */
#define STAYS SIZE_MAX
#define UNKNOWN_EDGE (SIZE_MAX - 1)

/* Whether a formula is true of a path that repeats one state and edge for ever. With UNKNOWN_EDGE, whether the
 * state alone makes it true. */
static inline bool formula_holds(const Formula *table, u32 number, size_t state, size_t edge) {
    const Formula *f = &table[number];
    if (f->connective == STATE_ATOM)
        return (f->label[state] != 0) == f->truth;
    if (f->connective == STEP_ATOM)
        return edge != UNKNOWN_EDGE && (edge != STAYS && f->label[edge]) == f->truth;
    if (f->connective == CONSTANT)
        return f->truth;
    if (f->connective == DISJUNCTION && formula_holds(table, f->left, state, edge))
        return true;
    bool needs_left = f->connective == CONJUNCTION || (f->connective == RELEASES && edge == UNKNOWN_EDGE);
    return (!needs_left || formula_holds(table, f->left, state, edge)) && formula_holds(table, f->right, state, edge);
}
