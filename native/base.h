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

/* Without a call, on processors that may lack the instruction. */
INLINE u32 count_bits(u64 x) {
    x -= x >> 1 & 0x5555555555555555u;
    x = (x & 0x3333333333333333u) + (x >> 2 & 0x3333333333333333u);
    return (u32)(((x + (x >> 4)) & 0x0f0f0f0f0f0f0f0fu) * 0x0101010101010101u >> 56);
}

/* Pad each of `count` states with zeros, in place. */
INLINE void restride(u64 *words, size_t count, size_t from, size_t to) {
    for (size_t i = count; i-- > 0;)
        for (size_t k = to; k-- > 0;)
            words[i * to + k] = k < from ? words[i * from + k] : 0;
}

/* Zero words at the end change nothing. */
INLINE u64 fold_words(const u64 *words, size_t width) {
    u64 hash = 0;
    for (size_t i = width - 1; i > 0; i--) {
        hash = (hash ^ words[i]) * 0x9e3779b97f4a7c15u;
        hash ^= hash >> 29;
    }
    return hash ^ words[0];
}

INLINE bool same_words(const u64 *a, const u64 *b, size_t width) {
    if (width > 2)
        return memcmp(a, b, width * sizeof *a) == 0;
    return ((a[0] ^ b[0]) | (a[width - 1] ^ b[width - 1])) == 0;
}

INLINE void copy_words(u64 *to, const u64 *from, size_t width) { memcpy(to, from, width * sizeof *to); }
