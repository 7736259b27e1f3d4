#include "map.h"

static bool grow(Budget *budget, Map *map) {
    Map larger = {.len = map->len, .cap = MAX(4, 2 * map->cap)};
    if (!(larger.at = memory_new(budget, larger.cap * sizeof *larger.at)))
        return false;
    for (size_t i = 0; i < map->cap; i++)
        if (map->at[i].used)
            *map_probe(&larger, map->at[i].key) = map->at[i];
    RELEASE(budget, *map);
    *map = larger;
    return true;
}

bool map_put(Budget *budget, Map *map, u64 key, u32 value) {
    if (map_get(map, key) == NONE) {
        if (4 * (map->len + 1) > 3 * map->cap && !grow(budget, map))
            return false;
        map->len++;
    }
    *map_probe(map, key) = (MapEntry){key, value, true};
    return true;
}
