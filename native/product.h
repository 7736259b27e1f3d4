/* The product of the graph with a generalised Buchi automaton, as another graph. */
#pragma once

#include "graph.h"

/* A letter has a bit for each state label and then for each edge label. */
typedef struct {
    u64 source, yes, no; /* the bits that must be set, and clear */
    u64 target;          /* NONE if the automaton accepts a path that stays in this state of the graph for ever */
} Transition;

typedef struct {
    const Transition *transitions; /* in the order of their sources; the automaton begins in state 0 */
    size_t count, phases;
    const u8 *state_labels, *edge_labels; /* each label's bytes, one after another */
    size_t state_atoms, edge_atoms;
    bool ends_anywhere; /* whether a transition to NONE counts in every state, and not only in end states */
} Automaton;

/* The product's end states are those that have a transition to NONE. A step that the automaton cannot follow
 * is an edge to NONE, so that it still counts as enabled. */
Status product_build(Core *, const Automaton *, const u8 *fairness, Graph *product);
