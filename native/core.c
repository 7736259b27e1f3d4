#include "core.h"

#include <stdlib.h>
#include <time.h>

#include "graph.h"
#include "lanes.h"

static const double POLL_SECONDS = 0.1;

Core *core_new(Host host, size_t threads, bool constant_hash) {
    Core *c = calloc(1, sizeof *c);
    if (!c)
        return NULL;
    c->host = host;
    c->threads = c->store.threads = MIN(threads, MAX_THREADS);
    c->layout.budget = c->forest.budget = c->store.budget = &c->budget;
    c->layout.width = c->store.width = 1;
    c->forest.layout = c->symmetry.layout = &c->layout;
    c->store.hash_mask = constant_hash ? 0 : UINT64_MAX;
    core_postpone_poll(c);
    if (PUSH(&c->budget, c->groups, (Group){0}))
        return c;
    core_free(c);
    return NULL;
}

void core_free(Core *c) {
    for (size_t i = 0; i < c->threads; i++)
        worker_free(c->workers[i]);
    graph_free(c, &c->graph);
    state_free(&c->layout, &c->now);
    state_free(&c->layout, &c->next);
    state_free(&c->layout, &c->spare);
    canon_free(&c->symmetry, &c->canon);
    RELEASE(&c->budget, c->lesson.reads);
    RELEASE(&c->budget, c->lesson.tags);
    RELEASE(&c->budget, c->lesson.code);
    RELEASE(&c->budget, c->moves);
    RELEASE(&c->budget, c->move_code);
    RELEASE(&c->budget, c->groups);
    RELEASE(&c->budget, c->level_ends);
    store_free(&c->store);
    symmetry_free(&c->symmetry);
    machine_free(c->machine);
    forest_free(&c->forest);
    layout_free(&c->layout);
    free(c);
}

bool core_add_value(Core *c, u32 slot, u64 hash, const Role *roles, size_t count) {
    size_t bits = c->layout.bits.len;
    if (!layout_add_value(&c->layout, slot, hash, roles, count))
        return false;
    if (c->layout.bits.len > bits)
        forest_widened(&c->forest, slot);
    return true;
}

static bool have_group(Core *c, int32_t group) {
    size_t count = MAX(c->groups.len, (size_t)(group + 1));
    return RESERVE(&c->budget, c->groups, count) && (c->groups.len = count);
}

bool core_add_step(Core *c, Kind kind, unsigned flags, int32_t group) {
    if (!have_group(c, group) || !forest_add_step(&c->forest, kind, flags, group))
        return false;
    if (group >= 0 && c->groups.at[group].retired)
        forest_retire(&c->forest, group);
    return true;
}

bool core_retire(Core *c, int32_t group) {
    if (!have_group(c, group))
        return false;
    c->groups.at[group].retired = true;
    forest_retire(&c->forest, group);
    return true;
}

bool core_fit(Core *c) {
    return state_fit(&c->layout, &c->now) && state_fit(&c->layout, &c->next) && symmetry_fit(&c->symmetry) &&
           canon_fit(&c->symmetry, &c->canon);
}

Status core_update(Core *c) {
    TRY(update_scans(c->machine));
    return core_fit(c) ? OK : STOP_MEMORY;
}

double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void core_postpone_poll(Core *c) { c->next_poll = seconds() + POLL_SECONDS; }
bool core_poll_due(const Core *c) { return seconds() >= c->next_poll; }

Status core_poll(Core *c) {
    if (!core_poll_due(c))
        return OK;
    Status status = c->host.poll(c->host.self);
    core_postpone_poll(c);
    TRY(status);
    return core_fit(c) ? OK : STOP_MEMORY;
}
