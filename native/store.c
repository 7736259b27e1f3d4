#include "store.h"

#include "threads.h"

#if defined(__SSE2__) && !defined(MCHECK_PORTABLE)
#include <emmintrin.h>
#define VECTOR_SCAN
#endif

enum { BUCKET = 8, BUCKET_BYTES = BUCKET * sizeof(u32), STATES_PER_BUCKET = 7, FIRST_BUCKETS = 16 };
#define MAX_BUCKETS (((size_t)1 << 29) - 1)

/* The table survives widening. */
INLINE u64 hash_state(const Store *s, const u64 *state, size_t width) {
    return mix(fold_words(state, width)) & s->hash_mask;
}

INLINE u32 *home(const Store *s, u64 hash) { return (u32 *)s->table.at + ((hash >> 32) * s->buckets >> 32) * BUCKET; }
INLINE u32 tag_of(const Store *s, u64 hash) { return (u32)hash & ~s->index_mask; }
INLINE u32 read_entry(const u32 *entry) { return __atomic_load_n(entry, __ATOMIC_ACQUIRE); }

INLINE u32 *next_bucket(const Store *s, u32 *bucket) {
    bucket += BUCKET;
    return bucket == (u32 *)s->table.at + s->buckets * BUCKET ? s->table.at : bucket;
}

/* A bit for each entry that is empty, and for each other one that has the tag. Entries are written
 * once, so a stale view can only show a full one as empty, which the compare-and-swap then catches. */
typedef struct {
    u32 empty, tagged;
} Scan;

INLINE Scan scan(const Store *s, const u32 *bucket, u32 tag) {
    u32 empty = 0, tagged = 0;
#ifdef VECTOR_SCAN
    __m128i low = _mm_loadu_si128((const __m128i *)bucket), high = _mm_loadu_si128((const __m128i *)bucket + 1);
    __m128i zero = _mm_setzero_si128(), index = _mm_set1_epi32((int)s->index_mask), want = _mm_set1_epi32((int)tag);
    __m128i empties = _mm_packs_epi32(_mm_cmpeq_epi32(low, zero), _mm_cmpeq_epi32(high, zero));
    __m128i tags = _mm_packs_epi32(_mm_cmpeq_epi32(_mm_andnot_si128(index, low), want),
                                   _mm_cmpeq_epi32(_mm_andnot_si128(index, high), want));
    u32 both = (u32)_mm_movemask_epi8(_mm_packs_epi16(empties, tags));
    empty = both & 0xff;
    tagged = both >> 8;
#else
    for (u32 i = 0; i < BUCKET; i++) {
        u32 entry = __atomic_load_n(bucket + i, __ATOMIC_RELAXED);
        empty |= (u32)(entry == 0) << i;
        tagged |= (u32)((entry & ~s->index_mask) == tag) << i;
    }
#endif
    return (Scan){empty, tagged & ~empty};
}

INLINE const u64 *state_at(const Store *s, size_t index, size_t width) { return (u64 *)s->array.at + index * width; }

/* The entry of a state, or else the empty one where it belongs. */
INLINE u32 *probe(const Store *s, const u64 *state, size_t width, u64 hash, u32 *index) {
    for (u32 *bucket = home(s, hash);; bucket = next_bucket(s, bucket)) {
        Scan seen = scan(s, bucket, tag_of(s, hash));
        for (; seen.tagged; seen.tagged &= seen.tagged - 1) {
            u32 *entry = bucket + lowest_bit(seen.tagged);
            *index = (read_entry(entry) & s->index_mask) - 1;
            if (same_words(state_at(s, *index, width), state, width))
                return entry;
        }
        if (seen.empty) {
            *index = NONE;
            return bucket + lowest_bit(seen.empty);
        }
    }
}

INLINE bool publish(const Store *s, u32 *entry, u64 hash, size_t index, bool shared) {
    u32 empty = 0, full = tag_of(s, hash) | (u32)(index + 1);
    if (shared)
        return __atomic_compare_exchange_n(entry, &empty, full, false, __ATOMIC_RELEASE, __ATOMIC_RELAXED);
    *entry = full;
    return true;
}

/* Growth */

typedef struct {
    Store *store;
    bool shared;
    atomic_size_t cursor;
} Rebuild;

INLINE void reinsert(size_t width, const Store *s, size_t start, size_t stop, bool shared) {
    enum { AHEAD = 64 };
    u64 hashes[AHEAD];
    for (size_t i = start; i < stop + AHEAD; i++) {
        if (i >= start + AHEAD) {
            u64 hash = hashes[i % AHEAD];
            for (u32 *bucket = home(s, hash);;) {
                u32 empty = scan(s, bucket, 0).empty;
                if (!empty)
                    bucket = next_bucket(s, bucket);
                else if (publish(s, bucket + lowest_bit(empty), hash, i - AHEAD, shared))
                    break;
            }
        }
        if (i < stop)
            __builtin_prefetch(home(s, hashes[i % AHEAD] = hash_state(s, state_at(s, i, width), width)), 1);
    }
}

enum { REBUILD_SHARE = 1 << 14 };

static void rebuild_task(void *context, size_t rank) {
    (void)rank;
    Rebuild *rebuild = context;
    const Store *s = rebuild->store;
    size_t count = s->count;
    for (size_t start; (start = atomic_fetch_add(&rebuild->cursor, REBUILD_SHARE)) < count;)
        FOR_WIDTH(s->width, reinsert, s, start, MIN(count, start + REBUILD_SHARE), rebuild->shared);
}

static size_t array_room(const Store *s) { return s->array.bytes / (s->width * sizeof(u64)); }
static size_t table_room(const Store *s) { return s->buckets * STATES_PER_BUCKET; }

/* The array has every state, so the table is cleared and refilled in place. Near the memory limit it
 * takes only as much as the array could go on to fill. */
static bool grow_table(Store *s) {
    size_t per_bucket = BUCKET_BYTES + STATES_PER_BUCKET * s->width * sizeof(u64);
    size_t affordable = budget_left(s->budget) / per_bucket + (s->array.bytes + s->table.bytes) / per_bucket;
    size_t buckets = MIN(MIN(MAX(2 * s->buckets, FIRST_BUCKETS), MAX_BUCKETS), affordable);
    size_t old_bytes = s->table.bytes;
    if (buckets <= s->buckets + s->buckets / 32 || !block_grow(s->budget, &s->table, buckets * BUCKET_BYTES))
        return false;
    memset(s->table.at, 0, old_bytes);
    s->buckets = buckets;
    while (s->index_mask < table_room(s))
        s->index_mask = s->index_mask << 1 | 1;
    size_t threads = MIN(s->threads, 1 + s->count / (2 * REBUILD_SHARE));
    run_threads(threads, rebuild_task, &(Rebuild){.store = s, .shared = threads > 1});
    return true;
}

static bool grow_array(Store *s, size_t width) {
    size_t bytes = width * sizeof(u64);
    for (size_t more = MAX(s->count / 8, 64); more; more /= 2)
        if (block_grow(s->budget, &s->array, (s->count + more) * bytes))
            return true;
    return false;
}

bool store_widen(Store *s, size_t width) {
    if (width == s->width)
        return true;
    if (s->count && !grow_array(s, width))
        return false;
    restride(s->array.at, s->count, s->width, width);
    s->width = width;
    return true;
}

size_t store_room(const Store *s) {
    size_t room = MIN(array_room(s), table_room(s));
    return s->limit ? MIN(room, s->limit) : room;
}

void store_free(Store *s) {
    block_free(s->budget, &s->array);
    block_free(s->budget, &s->table);
}

/* One state */

u32 store_find(const Store *s, const u64 *state, size_t width) {
    u32 index = NONE;
    while (width > s->width && !state[width - 1])
        width--;
    if (s->buckets && width == s->width)
        probe(s, state, width, hash_state(s, state, width), &index);
    return index;
}

Status store_add(Store *s, const u64 *state, size_t width, bool limited, u32 *index) {
    if ((*index = store_find(s, state, width)) != NONE)
        return OK;
    size_t count = s->count;
    if (limited && s->limit && count >= s->limit)
        return STOP_STATES;
    NEED(store_widen(s, width));
    NEED(count < table_room(s) || grow_table(s));
    NEED(count < array_room(s) || grow_array(s, width));
    u64 hash = hash_state(s, state, width);
    copy_words(store_state(s, count), state, width);
    publish(s, probe(s, state, width, hash, index), hash, count, false);
    *index = (u32)s->count++;
    return OK;
}

/* Many states */

static bool renew(Store *s, Claim *claim) {
    size_t room = store_room(s), start = s->count, end;
    do {
        if (start >= room)
            return false;
        end = MIN(room, start + CLAIM);
    } while (!atomic_compare_exchange_weak(&s->count, &start, end));
    *claim = (Claim){start, end};
    return true;
}

INLINE bool add_state(size_t width, Store *s, Claim *claim, bool shared, const u64 *state, u64 hash) {
    for (;;) {
        u32 index, *entry = probe(s, state, width, hash, &index);
        if (index != NONE)
            return true;
        if (UNLIKELY(claim->next == claim->end) && !renew(s, claim))
            return false;
        copy_words((u64 *)state_at(s, claim->next, width), state, width);
        if (publish(s, entry, hash, claim->next, shared)) {
            claim->next++;
            return true;
        }
    }
}

/* Looking up many states. Each look misses the cache twice, and its outcome cannot be predicted. So one stage is done
 * for all of them before the next begins, and outcomes sort them into lists in place of branching. */

enum { AT_ONCE = 256 };

/* A state on its way along the buckets. */
typedef struct {
    u32 *bucket;
    u32 position, guess;
} Seeker;

/* Guess the index that the bucket suggests, or else 0. Go on to the next bucket, or to NULL if this has room. */
INLINE void guess(size_t width, const Store *s, u64 hash, Seeker *seeker) {
    u32 *bucket = seeker->bucket;
    Scan seen = scan(s, bucket, tag_of(s, hash));
    u32 entry = read_entry(bucket + lowest_bit(seen.tagged | 1 << (BUCKET - 1)));
    seeker->guess = ((entry & s->index_mask) - 1) & -(u32)(seen.tagged != 0);
    seeker->bucket = (u32 *)((uintptr_t)next_bucket(s, bucket) & -(uintptr_t)!seen.empty);
    __builtin_prefetch(state_at(s, seeker->guess, width));
    __builtin_prefetch(bucket + BUCKET * !(seen.empty | seen.tagged));
}

/* Write the index of each state that is guessed right, and NONE for the others, which are nearly all new. */
INLINE void guess_all(size_t width, const Store *s, const u64 *states, u32 count, u64 *hashes, u32 *indices) {
    Seeker seekers[AT_ONCE];
    for (u32 i = 0; i < count; i++) {
        seekers[i] = (Seeker){home(s, hashes[i] = hash_state(s, states + i * width, width)), i, 0};
        __builtin_prefetch(seekers[i].bucket);
    }
    for (u32 left; count; count = left) {
        for (u32 i = 0; i < count; i++)
            guess(width, s, hashes[seekers[i].position], &seekers[i]);
        for (u32 i = left = 0; i < count; i++) {
            Seeker seeker = seekers[i];
            bool wrong = !same_words(state_at(s, seeker.guess, width), states + seeker.position * width, width);
            indices[seeker.position] = seeker.guess | -(u32)wrong;
            seekers[left] = seeker;
            left += wrong & (seeker.bucket != NULL);
        }
    }
}

/* The states are added in order if there is a claim, and otherwise their indices are written. */
INLINE bool look_up_all(size_t width, Store *s, const u64 *states, size_t count, Claim *claim, bool shared,
                        u32 *indices) {
    u64 hashes[AT_ONCE];
    u32 unwanted[AT_ONCE], others[AT_ONCE];
    for (size_t first = 0; first < count; first += AT_ONCE) {
        const u64 *some = states + first * width;
        u32 length = (u32)MIN(AT_ONCE, count - first), listed = 0, *found = claim ? unwanted : indices + first;
        guess_all(width, s, some, length, hashes, found);
        for (u32 i = 0; i < length; i++) {
            others[listed] = i;
            listed += found[i] == NONE;
        }
        for (const u32 *i = others; i < others + listed; i++)
            if (!claim)
                probe(s, some + *i * width, width, hashes[*i], &found[*i]);
            else if (!add_state(width, s, claim, shared, some + *i * width, hashes[*i]))
                return false;
    }
    return true;
}

void store_find_all(Store *s, const u64 *states, size_t count, u32 *indices) {
    FOR_WIDTH(s->width, look_up_all, s, states, count, NULL, false, indices);
}

__attribute__((nonnull(2))) bool store_add_all(Store *s, Claim *claim, bool shared, const u64 *states, size_t count) {
    return FOR_WIDTH(s->width, look_up_all, s, states, count, claim, shared, NULL);
}

Status store_add_in_order(Store *s, const u64 *states, size_t count, size_t width) {
    enum { RUN = 1024 };
    NEED(store_widen(s, width));
    for (size_t start = 0; start < count; start += RUN) {
        size_t stop = MIN(count, start + RUN);
        Claim claim = {0}, *claims = &claim;
        bool added = s->count && store_add_all(s, &claim, false, states + start * width, stop - start);
        store_settle(s, &claims, 1);
        u32 index;
        for (size_t i = start; !added && i < stop; i++)
            TRY(store_add(s, states + i * width, width, true, &index));
    }
    return OK;
}

/* Close the gaps that claims left, by moving the last states into them. */
void store_settle(Store *s, Claim **claims, size_t count) {
    size_t top = s->count;
    for (;;) {
        Claim *lowest = NULL, *highest = NULL;
        for (size_t i = 0; i < count; i++)
            if (claims[i]->next < claims[i]->end) {
                lowest = !lowest || claims[i]->next < lowest->next ? claims[i] : lowest;
                highest = !highest || claims[i]->next > highest->next ? claims[i] : highest;
            }
        if (!lowest)
            break;
        while (lowest->next < lowest->end && top > highest->end) {
            const u64 *last = store_state(s, --top);
            u64 hash = hash_state(s, last, s->width);
            u32 index;
            copy_words(store_state(s, lowest->next), last, s->width);
            publish(s, probe(s, last, s->width, hash, &index), hash, lowest->next++, false);
        }
        if (top == highest->end)
            top = highest->end = highest->next;
    }
    s->count = top;
}
