/* Steps, and the decision tree that each has learned. */
#pragma once

#include "layout.h"
#include "map.h"

typedef enum { ACTION, STATE, END, EDGE, LABEL } Kind;
enum { OPTIONAL = 1, IDLE = 2, ASKED = 4 /* evaluated only on demand */, LIMITING = 8 /* a constraint */ };
enum { RAISED = 0 };

/* Steps that are evaluated together. */
typedef enum { EAGER_ACTIONS, IDLE_ACTIONS, STATE_TESTS, END_TESTS, EDGE_TESTS, LABELS, CONSTRAINTS, FAMILIES } Family;

/* What an enabled action says of its state. */
enum { BUSY = 1 /* idle actions wait */, LIVE = 2 /* not an end state */ };

/* NOTHING is a disabled action or a true predicate; others are a number << 2, with one of the flags.
 * UNKNOWN, leaf number 0, is where nothing has been learned. */
typedef u32 Ref;
enum { NOTHING = 0, IS_NODE = 1, IS_LEAF = 2, UNKNOWN = IS_LEAF, IS_FRESH = 3 /* a leaf that is in no tree */ };

/* A test is a slot, or ~slot for a slot of the state before an edge. */
typedef int32_t Test;
static inline u32 tested_slot(Test test) { return (u32)(test < 0 ? ~test : test); }

/* Values below `span` have a cell each. One more cell, for all others, holds UNKNOWN;
 * their children are in the step's `sparse` map. */
typedef struct {
    Test test;
    u32 span, cells;
} Node;

/* Branches as numbers: for each, RAISES or a count of writes and that many (slot, value) pairs. */
#define RAISES NONE
static inline const u32 *next_branch(const u32 *code) { return code + 1 + (*code == RAISES ? 0 : 2 * *code); }

typedef struct {
    u64 keep[NARROW], set[NARROW];
} Patch;

void compile_patch(const Layout *, const u32 *code, u64 *keep, u64 *set, size_t width);

/* A leaf. A false predicate has no branches. The branches' code follows the patches. */
typedef struct {
    u32 branches, length;
    u32 optional; /* so many of the last branches never have to happen */
    u8 marks;
    Patch patches[];
} Outcome;

static inline size_t outcome_bytes(size_t branches, size_t length) {
    return sizeof(Outcome) + branches * sizeof(Patch) + length * sizeof(u32);
}

void fill_outcome(const Layout *, Outcome *, u8 marks, const u32 *code, u32 branches, size_t length);

static inline const u32 *outcome_code(const Outcome *o) { return (const u32 *)(o->patches + o->branches); }

typedef struct {
    Ref root;
    Kind kind;
    Family family;
    int32_t group;
    u8 marks;
    bool fired, translated;
    size_t paths; /* that the machine has recorded */
    Map sparse;
    Map outcomes, bundles; /* by hash, for sharing */
    Numbers own_outcomes, own_bundles;
} Step;

/* Where a leaf hangs; node NONE is the root. */
typedef struct {
    u32 node, value;
} Place;

/* The leaves of one step that have the same tags and read the same one-valued slots. */
typedef struct {
    u32 step;
    Words key;
    VEC(Place) places;
} Bundle;

/* What one run of a step showed. */
typedef struct {
    bool recorded, truth;
    VEC(Test) reads;
    Words tags;
    Numbers code;
    u32 branches, optional; /* as in an Outcome */
} Lesson;

/* Values from these on go to the sparse map. Roots are few, so they can afford more cells. */
enum { SPAN_CLASSES = 7, DENSE = 16, DENSE_ROOT = 1 << (SPAN_CLASSES - 1) };

typedef struct {
    Budget *budget;
    const Layout *layout;
    VEC(Step) steps;
    Numbers family[FAMILIES]; /* without retired steps */
    VEC(Node) nodes;
    Numbers cells;
    VEC(Outcome *) outcomes;
    u32 free_node, free_cells[SPAN_CLASSES]; /* linked lists, as 1 + position */
    Numbers free_outcomes;
    size_t node_count;
    VEC(Bundle) bundles;
    Map tag_lists, test_lists; /* to a position in `lists` */
    VEC(Numbers) lists;        /* of bundles */
    Words key;                 /* scratch */
    Words stamps;              /* scratch: for each test, the pass that last met it */
    u64 stamp;
} Forest;

bool forest_add_step(Forest *, Kind, unsigned flags, int32_t group);
void forest_retire(Forest *, int32_t group);
void forest_forget(Forest *, u32 step);
void forest_free(Forest *);

/* Keep only the last write of a branch to each slot, and none that puts back a value that was read. */
bool forest_trim(Forest *, Lesson *, const u32 *now);
bool forest_record(Forest *, u32 step, const Lesson *, const u32 *now, const u32 *before);

/* These cannot fail: without memory for a test, they drop the leaf that needed it. */
void forest_refine(Forest *, u64 tag, Test);
void forest_widened(Forest *, u32 slot);

static inline const Outcome *outcome_at(const Forest *f, Ref ref) { return f->outcomes.at[ref >> 2]; }

static inline Ref child(const Forest *f, const Step *step, u32 node, u32 value) {
    const Node *n = &f->nodes.at[node];
    if (value < n->span)
        return f->cells.at[n->cells + value];
    Ref ref = map_get(&step->sparse, (u64)node << 32 | value);
    return ref == NONE ? UNKNOWN : ref;
}

/* NOTHING, a leaf or UNKNOWN, for a state and the one before it, both packed. */
INLINE Ref descend_packed(const Forest *f, const Step *step, const u64 *now, const u64 *before) {
    Ref ref = step->root;
    while (ref & IS_NODE) {
        Test test = f->nodes.at[ref >> 2].test;
        ref = child(f, step, ref >> 2, slot_value(f->layout, test < 0 ? before : now, tested_slot(test)));
    }
    return ref;
}

/* The same for their values. */
INLINE Ref descend(const Forest *f, const Step *step, const u32 *now, const u32 *before) {
    Ref ref = step->root;
    while (ref & IS_NODE) {
        Test test = f->nodes.at[ref >> 2].test;
        ref = child(f, step, ref >> 2, test < 0 ? before[~test] : now[test]);
    }
    return ref;
}
