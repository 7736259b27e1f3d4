/* A batch is a Header, a Bit for each bit of a state, and the states, each cut to whole bytes. */
#include "batch.h"

#include "lanes.h"

typedef struct {
    u32 format, bits;
    u64 states;
} Header;

enum { FORMAT = 0x0142434d }; /* "MCB" and the version */

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a state is cut to its first bytes");

static size_t state_bytes(size_t bits) { return MAX(1, (bits + 7) / 8); }

size_t batch_bytes(const Core *c, size_t states) {
    size_t bits = c->layout.bits.len;
    return sizeof(Header) + bits * sizeof(Bit) + states * state_bytes(bits);
}

static u8 *write_header(const Layout *l, size_t states, u8 *to) {
    memcpy(to, &(Header){FORMAT, (u32)l->bits.len, states}, sizeof(Header));
    if (l->bits.len)
        memcpy(to + sizeof(Header), l->bits.at, l->bits.len * sizeof(Bit));
    return to + sizeof(Header) + l->bits.len * sizeof(Bit);
}

static u8 *write_states(const Layout *l, const u64 *states, size_t count, size_t width, u8 *to) {
    size_t bytes = state_bytes(l->bits.len), held = MIN(bytes, width * sizeof *states);
    memset(to, 0, count * bytes);
    for (size_t i = 0; i < count; i++, to += bytes)
        memcpy(to, states + i * width, held);
    return to;
}

void batch_dump(const Core *c, size_t start, size_t stop, u8 *to) {
    to = write_header(&c->layout, stop - start, to);
    if (start < stop)
        write_states(&c->layout, store_state(&c->store, start), stop - start, c->store.width, to);
}

static Words *outbox_of(const Core *c, size_t worker, u32 rank) {
    const Worker *w = c->workers[worker];
    return w && rank < w->outboxes.cap ? &w->outboxes.at[rank] : NULL;
}

size_t outbox_count(const Core *c, u32 rank) {
    size_t count = 0;
    for (size_t i = 0; i < c->threads; i++)
        count += outbox_of(c, i, rank) ? outbox_of(c, i, rank)->len : 0;
    return count;
}

void outbox_take(Core *c, u32 rank, u8 *to) {
    to = write_header(&c->layout, outbox_count(c, rank), to);
    for (size_t i = 0; i < c->threads; i++) {
        Words *box = outbox_of(c, i, rank);
        if (box) {
            to = write_states(&c->layout, box->at, box->len, c->workers[i]->width, to);
            RELEASE(&c->budget, *box);
        }
    }
}

/* Reading */

typedef struct {
    const Translation *translation;
    Layout theirs; /* only `bits` and `width` */
    State state;   /* the last one read, in their terms */
    Words read;    /* the next one */
    Words states;  /* all of them, in our terms */
    VEC(Digits) digits;
    const Layout *ours;
} Reader;

/* No two of their slots may be one of ours, and no two of their bits the same. */
static Status check_packing(Core *c, Reader *r) {
    const Translation *t = r->translation;
    size_t count = t->slots.len + c->layout.slots.len;
    u32 *seen = memory_new(&c->budget, count * sizeof *seen), *ours = seen + t->slots.len;
    NEED(seen);
    bool sound = true;
    for (size_t i = 0; i < t->slots.len; i++)
        sound &= t->slots.at[i].count && !ours[t->slots.at[i].slot]++;
    for (size_t i = 0; i < r->theirs.bits.len && sound; i++) {
        Bit bit = r->theirs.bits.at[i];
        if ((sound = bit.slot < t->slots.len && bit.weight && bit.weight == seen[bit.slot] + 1))
            seen[bit.slot] |= bit.weight;
    }
    memory_free(&c->budget, seen, count * sizeof *seen);
    return sound ? OK : MALFORMED;
}

/* Bring `next` from the last state read to the one in `read`, at a cost of the bits that differ. */
static bool translate(Core *c, Reader *r) {
    const Translation *t = r->translation;
    const Layout *theirs = &r->theirs;
    u64 *words = r->state.words.at, *changes = r->read.at + theirs->width;
    for (size_t i = 0; i < theirs->width; i++)
        changes[i] = words[i] ^ r->read.at[i];
    unpack_over(theirs, words, r->state.values.at, r->read.at, theirs->width);
    for (size_t i = 0; i < theirs->width; i++)
        for (u64 changed = changes[i]; changed; changed &= changed - 1) {
            u32 slot = theirs->bits.at[64 * i + lowest_bit(changed)].slot, value = r->state.values.at[slot];
            const SlotTranslation *to = &t->slots.at[slot];
            if (value >= to->count)
                return false;
            state_set(&c->layout, &c->next, to->slot, t->values.at[to->first + value]);
        }
    return true;
}

/* With digits, a term is the bits by which a value differs from their value 0. A number that is no value
 * carries into bits that our states do not have. */
enum { DIGIT_BITS = 120, WORTH_DIGITS = 256 };

static Pair translation_term(const void *reader, u32 slot, u32 value) {
    const Reader *r = reader;
    const SlotTranslation *to = &r->translation->slots.at[slot];
    if (value >= to->count)
        return (Pair){0, (u64)1 << DIGIT_BITS % 64};
    const u32 *values = r->translation->values.at + to->first;
    u64 words[NARROW] = {0};
    toggle(r->ours, words, to->slot, values[value] ^ values[0]);
    return (Pair){words[0], words[1]};
}

static Status translate_all(Core *c, Reader *r, const u8 *states, size_t count) {
    size_t bits = r->theirs.bits.len, each = state_bytes(bits), width = c->layout.width;
    bool by_digits = count >= WORTH_DIGITS && c->layout.bits.len <= DIGIT_BITS && RESERVE(&c->budget, r->digits, 1) &&
                     digits_build(r->digits.at, r->theirs.bits.at, bits, translation_term, r);
    for (u64 *to = r->states.at; count--; states += each, to += width) {
        if (states[each - 1] >> (bits - 8 * (each - 1)))
            return MALFORMED;
        if (by_digits) {
            Pair sum = digits_sum(r->digits.at, states);
            if (sum[1] >> DIGIT_BITS % 64)
                return MALFORMED;
            to[width - 1] = c->next.words.at[width - 1] ^ sum[1];
            to[0] = c->next.words.at[0] ^ sum[0];
            continue;
        }
        memcpy(r->read.at, states, each);
        if (!translate(c, r))
            return MALFORMED;
        copy_words(to, c->next.words.at, width);
    }
    return OK;
}

static Status absorb(Core *c, Reader *r, const u8 *batch, size_t bytes) {
    const Translation *t = r->translation;
    Budget *b = &c->budget;
    Header header;
    if (bytes < sizeof header)
        return MALFORMED;
    memcpy(&header, batch, sizeof header);
    size_t packing = header.bits * sizeof(Bit), each = state_bytes(header.bits), width = c->layout.width;
    bytes -= sizeof header;
    if (header.format != FORMAT || bytes < packing || (bytes - packing) % each ||
        (bytes - packing) / each != header.states)
        return MALFORMED;
    r->theirs.width = (each + 7) / 8;
    NEED(RESERVE(b, r->theirs.bits, (size_t)header.bits + 1) && RESERVE(b, r->state.words, r->theirs.width) &&
         RESERVE(b, r->state.values, t->slots.len) && RESERVE(b, r->read, 2 * r->theirs.width) &&
         RESERVE(b, r->states, header.states * width));
    memcpy(r->theirs.bits.at, batch + sizeof header, packing);
    r->theirs.bits.len = header.bits;
    TRY(check_packing(c, r));

    state_load(&c->layout, &c->next, NULL, 0);
    for (const SlotTranslation *to = t->slots.at; t->slots.len && to < t->slots.at + t->slots.len; to++)
        state_set(&c->layout, &c->next, to->slot, t->values.at[to->first]);
    TRY(translate_all(c, r, batch + sizeof header + packing, header.states));
    return store_add_in_order(&c->store, r->states.at, header.states, width);
}

Status batch_absorb(Core *c, const u8 *batch, size_t bytes, const Translation *translation) {
    Reader r = {.translation = translation, .ours = &c->layout};
    Status status = absorb(c, &r, batch, bytes);
    RELEASE(&c->budget, r.theirs.bits);
    RELEASE(&c->budget, r.read);
    RELEASE(&c->budget, r.digits);
    RELEASE(&c->budget, r.states);
    state_free(&c->layout, &r.state);
    return status;
}
