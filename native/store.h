/* The set of states: one append-only array, which is also the queue, and a hash table of indices. */
#pragma once

#include "memory.h"

typedef struct {
    Budget *budget;
    Block array, table;
    size_t width;   /* words in a state */
    size_t buckets; /* of BUCKET entries: 0, or a tag above `index_mask` and 1 + an index within it */
    u32 index_mask;
    u64 hash_mask;
    size_t threads;
    size_t limit; /* 0 is no limit */
    char apart[64];
    atomic_size_t count; /* with the unused parts of claims, until store_settle */
    char after[64];
} Store;

/* Indices that belong to one thread. */
typedef struct {
    size_t next, end;
} Claim;

enum { CLAIM = 512 };

static inline u64 *store_state(const Store *s, size_t index) { return (u64 *)s->array.at + index * s->width; }

/* How many states fit before the store must grow or stop. */
size_t store_room(const Store *);

/* These need the store to themselves, with every claim settled. */
bool store_widen(Store *, size_t width);
Status store_add(Store *, const u64 *state, size_t width, bool limited, u32 *index);
Status store_add_in_order(Store *, const u64 *states, size_t count, size_t width);
void store_settle(Store *, Claim **claims, size_t count);
void store_free(Store *);

/* NONE for a state that is not there. */
u32 store_find(const Store *, const u64 *state, size_t width);
void store_find_all(Store *, const u64 *states, size_t count, u32 *indices);

/* False when there is no room, with only some added. Threads that do this at once say `shared`. */
bool store_add_all(Store *, Claim *, bool shared, const u64 *states, size_t count);
