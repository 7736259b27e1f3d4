/* One state for each orbit under renaming of identities. */
#pragma once

#include "layout.h"

enum { MAX_IDENTITIES = 1024 };

typedef struct {
    const Layout *layout;
    u32 identities;
    Numbers set_ends;
    /* At role * identities + b: the fact that the role's own becomes when its identity and b are
     * swapped, or 0 until the host has said. */
    Numbers images;
    size_t fitted; /* facts that have their rows */
} Symmetry;

typedef struct {
    u32 fact, a, b;
} Swap;

/* One thread's scratch. */
typedef struct {
    Numbers facts, numbers;
    Words colours, fixed, image, best;
    Swap wanted;
} Canon;

bool symmetry_add_set(Symmetry *, u32 size);
bool symmetry_fit(Symmetry *);
bool symmetry_fits(const Symmetry *, Swap, u32 image); /* whether the image has the swapped roles */
void symmetry_teach(Symmetry *, Swap, u32 image);
void symmetry_free(Symmetry *);

bool canon_fit(const Symmetry *, Canon *);
void canon_free(const Symmetry *, Canon *);

/* The packed representative, or NULL if the image of `wanted` must be taught first. */
const u64 *canonical_form(const Symmetry *, Canon *, const State *);
