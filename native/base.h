/* Integer types, statuses and hash mixing. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef uint8_t u8;
typedef uint32_t u32;
typedef uint64_t u64;

#define NONE UINT32_MAX
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define UNLIKELY(x) __builtin_expect(!!(x), 0)

/* For loops that are compiled once for each of several constant arguments. */
#define INLINE static inline __attribute__((always_inline))
#define FOR_WIDTH(width, f, ...) \
    ((width) == 1 ? f(1, __VA_ARGS__) : (width) == 2 ? f(2, __VA_ARGS__) : f(width, __VA_ARGS__))

/* HOST_ERROR: a callback failed, and the host knows why. MALFORMED: a bad batch. INCONSISTENT: our bug. */
typedef enum { OK, STOP_STATES, STOP_MEMORY, STOP_POLL, HOST_ERROR, MALFORMED, INCONSISTENT } Status;

#define TRY(call)                \
    do {                         \
        Status status_ = (call); \
        if (status_ != OK)       \
            return status_;      \
    } while (0)
#define NEED(allocated) TRY((allocated) ? OK : STOP_MEMORY)

/* The finaliser of SplitMix64. */
INLINE u64 mix(u64 x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9u;
    x = (x ^ x >> 27) * 0x94d049bb133111ebu;
    return x ^ x >> 31;
}

INLINE u32 lowest_bit(u64 x) { return (u32)__builtin_ctzll(x); }

INLINE bool same_words(const u64 *a, const u64 *b, size_t width) {
    if (width > 2)
        return memcmp(a, b, width * sizeof *a) == 0;
    return ((a[0] ^ b[0]) | (a[width - 1] ^ b[width - 1])) == 0;
}

INLINE void copy_words(u64 *to, const u64 *from, size_t width) { memcpy(to, from, width * sizeof *to); }
