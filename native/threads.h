/* Fork and join. No thread outlives a call, so a process that forks inherits none. */
#pragma once

#include "base.h"

enum { MAX_THREADS = 256 };

/* Run task(context, rank) for each rank below `count`. Rank 0 runs here, and so, after it, does any that the
 * system refuses a thread. */
void run_threads(size_t count, void (*task)(void *context, size_t rank), void *context);
