/* Methods for states that go to disks and to other cores. */
#include "binding.h"

#include "../batch.h"
#include "../partition.h"

METHOD(dump, EXCLUSIVE) {
    long long start, stop;
    PyObject *batch;
    REQUIRE(PARSE("LL", &start, &stop) && below(stop, c->store.count + 1, "state") &&
            below(start, (size_t)stop + 1, "range from") &&
            (batch = new_bytes(NULL, batch_bytes(c, (size_t)(stop - start)))));
    batch_dump(c, (size_t)start, (size_t)stop, inside(batch));
    return batch;
}

static bool read_slot_translation(Core *c, PyObject *item, void *into) {
    Translation *t = into;
    size_t first = t->values.len;
    long long slot;
    PyObject *pair = PySequence_Tuple(item), *values;
    bool ok = pair && PyArg_ParseTuple(pair, "LO", &slot, &values) && is_slot(c, slot) &&
              read_each(c, values, read_number, &t->values);
    for (size_t i = first; ok && i < t->values.len; i++)
        ok = is_value(c, slot, t->values.at[i]);
    return drop(pair, ok) &&
           allocated(PUSH(&c->budget, t->slots, (SlotTranslation){(u32)slot, first, t->values.len - first}));
}

METHOD(absorb, EXCLUSIVE) {
    const u8 *batch;
    size_t bytes;
    PyObject *given, *result = NULL;
    Translation t = {0};
    if (PARSE("y#O", &batch, &bytes, &given) && read_each(c, given, read_slot_translation, &t) &&
        allocated(core_fit(c)))
        result = stop_reason(c, WITHOUT_GIL(batch_absorb(c, batch, bytes, &t)));
    RELEASE(&c->budget, t.slots);
    RELEASE(&c->budget, t.values);
    return result;
}

METHOD(partition, EXCLUSIVE) {
    int rank, count;
    REQUIRE(PARSE("ii", &rank, &count) && below(count, 1 << 16, "count of") && below(rank, (size_t)count, "rank"));
    REQUIRE(check(!outbox_count(c, (u32)rank), PyExc_RuntimeError, "states are still queued for that rank"));
    c->rank = (u32)rank;
    c->ranks = count > 1 ? (u32)count : 0;
    Py_RETURN_NONE;
}

METHOD(owner, REENTRANT) {
    return parse_vector(c, args, &c->spare) ? optional(owner_of(c, state_hash(&c->layout, &c->spare))) : NULL;
}

METHOD(outbox, EXCLUSIVE) {
    int rank;
    PyObject *batch;
    REQUIRE(PARSE("i", &rank) && below(rank, MAX(c->ranks, 1), "rank") &&
            (batch = new_bytes(NULL, batch_bytes(c, outbox_count(c, (u32)rank)))));
    outbox_take(c, (u32)rank, inside(batch));
    return batch;
}
