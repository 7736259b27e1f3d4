/* The one policy for sampling orders: when a run is repeated with its sets in other orders, and in which.
 * The virtual machine follows it, and so do the audits in Python. docs/promises.md states the rates. */
#pragma once

#include "base.h"

/* Up to this many states, a search spends more on other orders. */
enum { FEW_STATES = 2000 };

/* Collections of up to this size are tried in every order. */
enum { EVERY_ORDER = 4 };

/* The dicts that one run walks are tried in all their orders together, if those are at most so many. */
enum { MOST_JOINT_ORDERS = 720, MOST_JOINT_ORDERS_IN_PYTHON = 120 };

/* One run of a step that has put some collections in an order. */
typedef struct {
    u64 runs;            /* of its rule, this one included */
    u64 spent;           /* the tries of other orders that its rule has been charged for */
    u32 widest;          /* the size of the largest collection */
    bool is_sensitive;   /* whether an order went anywhere that it could matter */
    bool is_sampled;     /* whether the run is to be tested even if none did */
    bool is_new;         /* whether it reached code that no run had */
    bool is_small;       /* whether the search has few states */
    bool is_in_python;   /* where a try with a large collection costs too much for any but new code */
    bool spares_nothing; /* whether every order is tried, whatever has been spent */
} OrderedRun;

/* What to try after the reverse, which is always tried. */
typedef struct {
    u32 first, count; /* a range of orders */
    u32 charge;       /* what to add to `spent` */
    bool splits;      /* whether also to reverse only some of the collections */
} OtherOrders;

/* Whether a rule's run with this number is tested even though nothing in it is in doubt. */
bool is_in_sample(u64 runs);

OtherOrders other_orders(OrderedRun);

/* How many orders are on offer to a run whose largest collection has this size. */
u32 count_orders(u32 widest);

/* Puts members in one of those orders. Variant 0 leaves them as they are, and 1 reverses them. */
void permute(u32 *members, u32 count, u32 variant);

static inline void swap_members(u32 *members, u32 i, u32 k) {
    u32 held = members[i];
    members[i] = members[k];
    members[k] = held;
}
