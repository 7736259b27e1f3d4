/* A hash table from addresses to words. Unlike a dict, it makes no Python object and runs no Python code. */
#pragma once

#include "../python/binding.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    const void *key;
    u64 value;
} MapSlot;

typedef struct {
    MapSlot *pairs;
    size_t capacity, count; /* the capacity is a power of two, or 0 */
} PointerMap;

static inline MapSlot *probe(const PointerMap *map, const void *key) {
    size_t at = (size_t)((uintptr_t)key * 0x9e3779b97f4a7c15u >> 32);
    for (;; at++) {
        MapSlot *pair = &map->pairs[at & (map->capacity - 1)];
        if (!pair->key || pair->key == key)
            return pair;
    }
}

/* The value of a key, which is 0 at first. It moves when another key is added. NULL if memory has run out. */
static inline u64 *value_of(PointerMap *map, const void *key) {
    if (2 * map->count >= map->capacity) {
        size_t capacity = map->capacity ? 4 * map->capacity : 32;
        PointerMap larger = {calloc(capacity, sizeof(MapSlot)), capacity, map->count};
        REQUIRE(allocated(larger.pairs));
        for (size_t i = 0; i < map->capacity; i++)
            if (map->pairs[i].key)
                *probe(&larger, map->pairs[i].key) = map->pairs[i];
        free(map->pairs);
        *map = larger;
    }
    MapSlot *pair = probe(map, key);
    map->count += !pair->key;
    pair->key = key;
    return &pair->value;
}
