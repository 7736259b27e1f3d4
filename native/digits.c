#include "digits.h"

bool digits_build(Digits *d, const Bit *bits, size_t count, Term *term, const void *context) {
    if (count > 8 * DIGITS)
        return false;
    u32 used[DIGITS] = {0};
    d->bytes = (count + 7) / 8;
    d->digits = 0;
    memset(d->gather, 0, d->bytes * sizeof *d->gather);
    for (size_t first = 0; first < count; first++) {
        if (bits[first].weight != 1)
            continue;
        u32 slot = bits[first].slot, width = 0, digit = 0;
        for (size_t i = first; i < count; i++)
            width += bits[i].slot == slot;
        while (digit < DIGITS && used[digit] + width > 8)
            digit++;
        if (digit == DIGITS)
            return false;
        if (digit == d->digits)
            memset(d->terms[d->digits++], 0, sizeof *d->terms);
        for (size_t i = first; i < count; i++)
            for (u32 byte = 0; bits[i].slot == slot && byte < 256; byte++)
                ((u8 *)&d->gather[i / 8][byte])[digit] |= (byte >> i % 8 & 1) * bits[i].weight << used[digit];
        for (u32 byte = 0; byte < 256; byte++)
            d->terms[digit][byte] += term(context, slot, byte >> used[digit] & ((1u << width) - 1));
        used[digit] += width;
    }
    return true;
}
