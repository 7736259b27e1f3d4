/* The one policy for sampling orders: when a run is repeated with its sets in other orders, and in which.
 * The virtual machine follows it, and so do the audits in Python. docs/promises.md states the rates. */
#pragma once

#include "base.h"

/* Up to this many states, a search spends more on other orders. */
enum { FEW_STATES = 2000 };

/* One run of a step that has put some collections in an order. */
typedef struct {
    u64 runs;            /* of its rule, this one included */
    u64 spent;           /* the tries of other orders that its rule has been charged for */
    u32 orders;          /* how many are on offer, where 0 is the run's own and 1 the reverse */
    u32 widest;          /* the size of the largest collection */
    bool is_sensitive;   /* whether an order went anywhere that it could matter */
    bool is_sampled;     /* whether the run is to be tested even if none did */
    bool is_new;         /* whether it reached code that no run had */
    bool is_small;       /* whether the search has few states */
    bool is_dear;        /* whether a try costs so much that only new code gets every order */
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
