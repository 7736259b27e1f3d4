/* Fork and join. No thread outlives a call, so a process that forks inherits none. */
#pragma once

#include "base.h"

enum { MAX_THREADS = 256 };

/* Run task(context, 0) here and up to count - 1 others beside it. Tasks must share out their work
 * dynamically, since the system may refuse a thread. */
void run_threads(size_t count, void (*task)(void *context, size_t rank), void *context);
