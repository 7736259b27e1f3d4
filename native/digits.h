/* A sum with a term for each slot's value, in two table look-ups for each byte of a short packed state.
 * The first gathers the scattered bits of whole slots into 8-bit digits; the second has each digit's terms. */
#pragma once

#include "layout.h"

enum { DIGITS = 16 };
typedef u64 Pair __attribute__((vector_size(16), aligned(8)));

typedef struct {
    size_t bytes, digits;
    Pair gather[DIGITS][256], terms[DIGITS][256];
} Digits;

/* Also asked about numbers that fit a slot's bits but are none of its values. */
typedef Pair Term(const void *context, u32 slot, u32 value);

/* False if the slots do not fit the digits. Slots without bits have no term. */
bool digits_build(Digits *, const Bit *, size_t bits, Term *, const void *context);

static inline Pair digits_sum(const Digits *d, const void *state) {
    Pair digits = {0}, sum = {0};
    for (size_t i = 0; i < d->bytes; i++)
        digits |= d->gather[i][((const u8 *)state)[i]];
    for (size_t i = 0; i < d->digits; i++)
        sum += d->terms[i][((const u8 *)&digits)[i]];
    return sum;
}
