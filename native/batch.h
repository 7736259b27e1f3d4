/* Packed states under a header that describes their packing, for disks and other cores. */
#pragma once

#include "core.h"

/* For each of the sender's slots, ours and where our numbers for its values are. */
typedef struct {
    u32 slot;
    size_t first, count;
} SlotTranslation;

typedef struct {
    VEC(SlotTranslation) slots;
    Numbers values;
} Translation;

size_t batch_bytes(const Core *, size_t states);
void batch_dump(const Core *, size_t start, size_t stop, u8 *to);

size_t outbox_count(const Core *, u32 rank);
void outbox_take(Core *, u32 rank, u8 *to);

/* MALFORMED adds nothing. */
Status batch_absorb(Core *, const u8 *batch, size_t bytes, const Translation *);
