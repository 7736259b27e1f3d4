/* Sharing the states among cores by their content hash. */
#pragma once

#include "lanes.h"

static inline u32 owner_of(const Core *c, u64 content_hash) {
    return (u32)((mix(content_hash) >> 32) * c->ranks >> 32);
}

/* Queue a state for another rank. */
bool post(Worker *, u32 rank, const u64 *state);

/* Post the successors that belong to other ranks, and keep ours. */
void share_out(Worker *);
