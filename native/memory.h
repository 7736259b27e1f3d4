/* Counted allocation: small growing arrays, and large blocks that respect the limit. */
#pragma once

#include "base.h"

typedef struct {
    atomic_size_t used;
    size_t limit; /* 0 is no limit */
} Budget;

size_t budget_left(const Budget *);
static inline bool budget_exceeded(const Budget *b) { return b->limit && b->used > b->limit; }

/* These are counted but not refused at the limit: the search looks at the total between rounds. */
void *memory_new(Budget *, size_t bytes); /* zeroed */
void memory_free(Budget *, void *, size_t bytes);
bool vec_grow(Budget *, void *at, size_t *cap, size_t want, size_t item);

/* New capacity is zeroed. */
#define VEC(T)           \
    struct {             \
        T *at;           \
        size_t len, cap; \
    }
#define RESERVE(b, v, n) ((n) <= (v).cap || vec_grow(b, &(v).at, &(v).cap, n, sizeof *(v).at))
#define PUSH(b, v, ...) (RESERVE(b, v, (v).len + 1) && ((v).at[(v).len++] = (__VA_ARGS__), true))
#define RELEASE(b, v) (memory_free(b, (v).at, (v).cap * sizeof *(v).at), (v).at = NULL, (v).len = (v).cap = 0)

typedef VEC(u32) Numbers;
typedef VEC(u64) Words;

/* A block grows without a second copy where the system allows, and sits on huge pages. */
typedef struct {
    void *at;
    size_t bytes;
} Block;

/* New bytes are zero. A failure leaves the block as it was. */
bool block_grow(Budget *, Block *, size_t bytes);
void block_free(Budget *, Block *);
