#include "sweep.h"

#include "translated.h"

enum {
    LEAST_SHARE = 4 * LANES,    /* states that a thread takes at a time */
    PARALLEL = 4 * LEAST_SHARE, /* fewer states do not repay starting a thread */
    PATIENCE = LANES / 2        /* states that a thread defers before it ends the round */
};

typedef struct {
    Core *core;
    const Job *job;
    size_t stop, threads;
    atomic_size_t cursor;
    atomic_bool over;
} Round;

static void run_lanes(Worker *w, const Job *job) {
    w->missed = 0;
    job->lanes(w, job->context);
}

/* Shares are long, since neighbours have successors in common, and shrink so that threads end together. */
static bool take_share(Round *round, Claim *share) {
    size_t start = round->cursor, end;
    do
        end = MIN(round->stop, start + MAX(LEAST_SHARE, (round->stop - start) / (2 * round->threads * LANES) * LANES));
    while (!atomic_compare_exchange_weak(&round->cursor, &start, end));
    *share = (Claim){start, end};
    return start < end;
}

static void work(void *context, size_t rank) {
    Round *round = context;
    Worker *w = round->core->workers[rank];
    Claim *share = &w->share;
    for (size_t turn = 1; !round->over && (share->next < share->end || take_share(round, share)); turn++) {
        w->count = MIN(LANES, share->end - share->next);
        for (size_t lane = 0; lane < LANES; lane++)
            w->index[lane] = (u32)(share->next + lane);
        share->next += w->count;
        run_lanes(w, round->job);
        FOR_LANES(lane, w->missed)
            w->deferred.at[w->deferred.len++] = w->index[lane];
        if (w->deferred.len >= (w->shared ? PATIENCE : 1) || w->wish_count >= (w->shared ? MOST_WISHES : 1) ||
            (turn % 8 == 0 && core_poll_due(round->core)))
            round->over = true;
    }
}

static void settle(Core *c, size_t threads) {
    Claim *claims[MAX_THREADS];
    for (size_t i = 0; i < threads; i++)
        claims[i] = &c->workers[i]->claim;
    store_settle(&c->store, claims, threads);
}

/* Bring up to date what lanes read. Without the memory for that, states can still be done singly. */
static bool prepare(Core *c, size_t threads) {
    if (!store_widen(&c->store, c->layout.width))
        return false;
    for (size_t i = 0; i < threads; i++) {
        Worker *w = worker_fit(c, i);
        if (!w || !RESERVE(&c->budget, w->deferred, PATIENCE + LANES))
            return false;
        w->shared = threads > 1;
    }
    return true;
}

static Status run_single(Core *c, const Job *job, u32 index) {
    core_load(c, &c->now, index);
    TRY(job->single(c, index, job->context));
    NEED(!job->bounded || !budget_exceeded(&c->budget));
    return core_poll(c);
}

/* States often miss for the same reason, so after a few are done singly the rest try the lanes again. */
static Status serve(Core *c, const Job *job, const u32 *deferred, size_t count, bool retry) {
    u32 waiting[LANES];
    memcpy(waiting, deferred, count * sizeof *waiting);
    for (size_t quota = 1; count; quota *= 4, retry = true) {
        if (retry && prepare(c, 1)) {
            Worker *w = c->workers[0];
            memcpy(w->index, waiting, (w->count = count) * sizeof *waiting);
            run_lanes(w, job);
            settle(c, 1);
            count = 0;
            FOR_LANES(lane, w->missed)
                waiting[count++] = waiting[lane];
        }
        size_t done = MIN(quota, count);
        for (size_t i = 0; i < done; i++)
            TRY(run_single(c, job, waiting[i]));
        memmove(waiting, waiting + done, (count -= done) * sizeof *waiting);
    }
    return OK;
}

static Status serve_all(Core *c, const Job *job, size_t threads) {
    bool retry = false;
    for (size_t i = 0; i < threads; i++)
        TRY(grant_wishes(c, c->workers[i]));
    for (size_t i = 0; i < threads; i++) {
        Numbers *deferred = &c->workers[i]->deferred;
        for (size_t k = 0; k < deferred->len; k += LANES, retry = true)
            TRY(serve(c, job, deferred->at + k, MIN(LANES, deferred->len - k), retry));
        deferred->len = 0;
    }
    return OK;
}

static void reset(Tally *tally) {
    tally->transitions = tally->end_states = tally->cut = 0;
    tally->parent.found = false;
    for (size_t i = 0; i < tally->fired.cap; i++)
        tally->fired.at[i] = false;
    for (size_t i = 0; i < tally->witnesses.cap; i++)
        tally->witnesses.at[i].found = false;
}

/* A share that has states left, or NULL when the sweep is done. */
static Claim *unfinished(Round *round) {
    Worker **workers = round->core->workers;
    for (size_t i = 0; i < round->threads && workers[i]; i++)
        if (workers[i]->share.next < workers[i]->share.end)
            return &workers[i]->share;
    return take_share(round, &workers[0]->share) ? &workers[0]->share : NULL;
}

Status sweep(Core *c, const Job *job, size_t start, size_t stop) {
    c->swept = 0;
    for (size_t i = 0; i < c->threads && c->workers[i]; i++)
        reset(&c->workers[i]->tally);
    return sweep_on(c, job, start, stop);
}

Status sweep_on(Core *c, const Job *job, size_t start, size_t stop) {
    NEED(worker_fit(c, 0));
    for (size_t i = 0; i < c->threads && c->workers[i]; i++) {
        Worker *w = c->workers[i];
        w->deferred.len = w->recent.len = 0;
        w->share = (Claim){0};
    }
    size_t threads = stop - start < PARALLEL ? 1 : MIN(c->threads, (stop - start) / LEAST_SHARE);
    Round round = {.core = c, .job = job, .stop = stop, .threads = threads, .cursor = start};
    for (Claim *share; (share = unfinished(&round));) {
        if (!prepare(c, threads)) {
            TRY(run_single(c, job, (u32)share->next++));
            continue;
        }
        round.over = false;
        run_threads(threads, work, &round);
        settle(c, threads);
        TRY(serve_all(c, job, threads));
        NEED(!job->bounded || !budget_exceeded(&c->budget));
        TRY(core_poll(c));
    }
    return OK;
}
