#include "threads.h"

#include <pthread.h>

enum { STACK_BYTES = 1 << 20 };

typedef struct {
    pthread_t id;
    void (*task)(void *, size_t);
    void *context;
    size_t rank;
} Thread;

static void *start(void *argument) {
    Thread *thread = argument;
    thread->task(thread->context, thread->rank);
    return NULL;
}

void run_threads(size_t count, void (*task)(void *, size_t), void *context) {
    Thread threads[MAX_THREADS];
    pthread_attr_t attributes;
    size_t started = 1;
    if (count > 1 && pthread_attr_init(&attributes) == 0) {
        pthread_attr_setstacksize(&attributes, STACK_BYTES);
        for (; started < count; started++) {
            threads[started] = (Thread){.task = task, .context = context, .rank = started};
            if (pthread_create(&threads[started].id, &attributes, start, &threads[started]) != 0)
                break;
        }
        pthread_attr_destroy(&attributes);
    }
    task(context, 0);
    for (size_t rank = started; rank < count; rank++)
        task(context, rank);
    while (--started)
        pthread_join(threads[started].id, NULL);
}
