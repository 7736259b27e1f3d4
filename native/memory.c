#define _GNU_SOURCE
#include "memory.h"

#include <stdlib.h>

size_t budget_left(const Budget *b) {
    size_t used = b->used;
    return !b->limit ? SIZE_MAX : b->limit - MIN(used, b->limit);
}

void *memory_new(Budget *b, size_t bytes) {
    void *at = calloc(1, MAX(bytes, 1));
    if (at)
        b->used += bytes;
    return at;
}

void memory_free(Budget *b, void *at, size_t bytes) {
    if (at)
        b->used -= bytes;
    free(at);
}

static void *extend(void *old, size_t had, size_t bytes) {
    char *at = realloc(old, bytes);
    if (at)
        memset(at + had, 0, bytes - had);
    return at;
}

bool vec_grow(Budget *b, void *at, size_t *cap, size_t want, size_t item) {
    size_t count = MAX(want, *cap + (*cap * item < 1 << 20 ? *cap : *cap / 4));
    void *items;
    memcpy(&items, at, sizeof items);
    if (count > SIZE_MAX / 2 / item || !(items = extend(items, *cap * item, count * item)))
        return false;
    memcpy(at, &items, sizeof items);
    b->used += (count - *cap) * item;
    *cap = count;
    return true;
}

#if defined(__linux__) && !defined(MCHECK_PORTABLE)
#include <sys/mman.h>

enum { MAPPED = 1 << 18, HUGE_PAGE = 1 << 21 };

/* The kernel aligns a mapping to huge pages when its length is a multiple of them. */
static size_t span(size_t bytes) {
    return bytes < HUGE_PAGE / 2 ? bytes : (bytes + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE;
}

static void *enlarge(const Block *block, size_t bytes) {
    if (bytes < MAPPED)
        return extend(block->at, block->bytes, bytes);
    bool mapped = block->bytes >= MAPPED;
    void *at = mapped ? mremap(block->at, span(block->bytes), span(bytes), MREMAP_MAYMOVE)
                      : mmap(NULL, span(bytes), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (at == MAP_FAILED)
        return NULL;
    madvise(at, span(bytes), MADV_HUGEPAGE);
    if (!mapped && block->at) {
        memcpy(at, block->at, block->bytes);
        free(block->at);
    }
    return at;
}

static void discard(const Block *block) {
    if (block->bytes >= MAPPED)
        munmap(block->at, span(block->bytes));
    else
        free(block->at);
}
#else
static void *enlarge(const Block *block, size_t bytes) { return extend(block->at, block->bytes, bytes); }
static void discard(const Block *block) { free(block->at); }
#endif

bool block_grow(Budget *b, Block *block, size_t bytes) {
    bytes = MAX(bytes, 1);
    if (bytes <= block->bytes)
        return true;
    void *at = bytes - block->bytes <= budget_left(b) ? enlarge(block, bytes) : NULL;
    if (!at)
        return false;
    b->used += bytes - block->bytes;
    *block = (Block){at, bytes};
    return true;
}

void block_free(Budget *b, Block *block) {
    discard(block);
    b->used -= block->bytes;
    *block = (Block){0};
}
