/* A small hash map from 64-bit keys to numbers other than NONE. */
#pragma once

#include "memory.h"

typedef struct {
    u64 key;
    u32 value;
    bool used;
} MapEntry;

typedef struct {
    MapEntry *at;
    size_t len, cap;
} Map;

/* No deletions, so an unused entry ends the probe. */
static inline MapEntry *map_probe(const Map *map, u64 key) {
    size_t i = mix(key) & (map->cap - 1);
    while (map->at[i].used && map->at[i].key != key)
        i = (i + 1) & (map->cap - 1);
    return &map->at[i];
}

static inline u32 map_get(const Map *map, u64 key) {
    const MapEntry *entry = map->cap ? map_probe(map, key) : NULL;
    return entry && entry->used ? entry->value : NONE;
}

/* Cannot fail for a key that is present. */
bool map_put(Budget *, Map *, u64 key, u32 value);
