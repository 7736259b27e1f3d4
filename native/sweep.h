/* Do one job for every state in a range: in lanes and threads where the trees know enough, and singly
 * on the calling thread, between rounds, where they do not. */
#pragma once

#include "lanes.h"
#include "single.h"

typedef struct {
    /* The states are in the worker's `index`. What it does for a lane that it marks as missed must be
     * harmless to do again. */
    void (*lanes)(Worker *, void *context);
    Status (*single)(Core *, u32 index, void *context); /* the state is in `now` */
    void *context;
    bool bounded; /* by the memory limit */
} Job;

/* The workers' tallies start empty. */
Status sweep(Core *, const Job *, size_t start, size_t stop);
/* This one adds to the tallies of the last. */
Status sweep_on(Core *, const Job *, size_t start, size_t stop);
