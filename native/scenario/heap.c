/* A heap for the objects of one execution of a scenario, which gives them hashes that do not depend on addresses.
 *
 * A set of tasks, or of any objects without a hash of their own, iterates in the order of their addresses, and those
 * differ from one execution to the next. Here such an object's hash is a count of the objects hashed before it.
 * Older objects keep theirs, since tables already hold them. Each object also has a tag here, which dies with it. */
#include "scenario.h"

#include <sched.h>
#include <sys/mman.h>

typedef struct { /* PyMemAllocatorEx, which the stable ABI leaves out */
    void *context;
    void *(*malloc)(void *, size_t);
    void *(*calloc)(void *, size_t, size_t);
    void *(*realloc)(void *, void *, size_t);
    void (*free)(void *, void *);
} Allocator;
enum { OBJECT_DOMAIN = 2 };

/* A pool holds blocks of one size. Its first block, of the size of a header, says which. */
enum { UNIT = 16, POOL = 16384, LARGEST = 2048 };
#define REGION ((size_t)1 << 30)

typedef struct Header {
    union {
        struct Header *next_free;
        Tag tag;
    };
    u32 hash, epoch;
} Header;

static Allocator older;
static char *region, *unused;
static Header *free_blocks[LARGEST / UNIT + 2];
static u32 hashes, epoch;
u32 birth_flags;
static hashfunc hash_by_address, hash_of_method;

static bool is_ours(const void *address) { return region && (size_t)((const char *)address - region) < REGION; }
static char *pool_of(const void *address) {
    return region + ((size_t)((const char *)address - region) & -(size_t)POOL);
}
static size_t block_size(const void *address) { return *(size_t *)pool_of(address); }

/* An object starts some way into its block, after the collector's links. */
static Header *header_of(const void *address) {
    char *first = pool_of(address) + UNIT;
    size_t size = block_size(address);
    return (Header *)(first + (size_t)((const char *)address - first) / size * size);
}

Tag *tag_in_heap(const PyObject *object) { return is_ours(object) ? &header_of(object)->tag : NULL; }
u32 epoch_of(const PyObject *object) { return is_ours(object) ? header_of(object)->epoch : 0; }

static void add_pool(size_t size) {
    *(size_t *)unused = size;
    for (size_t count = (POOL - UNIT) / size; count--;) {
        Header *block = (Header *)(unused + UNIT + count * size);
        block->next_free = free_blocks[size / UNIT];
        free_blocks[size / UNIT] = block;
    }
    unused += POOL;
}

static void *allocate(UNUSED void *context, size_t wanted) {
    size_t units = (wanted + UNIT - 1) / UNIT + 1;
    if (!wanted || wanted > LARGEST || (!free_blocks[units] && unused == region + REGION))
        return older.malloc(older.context, wanted);
    if (!free_blocks[units])
        add_pool(units * UNIT);
    Header *block = free_blocks[units];
    free_blocks[units] = block->next_free;
    *block = (Header){.tag = {0, birth_flags}, .epoch = epoch};
    return (char *)block + UNIT;
}

static void *allocate_zeroed(void *context, size_t count, size_t size) {
    if (count > LARGEST || size > LARGEST || count * size > LARGEST)
        return older.calloc(older.context, count, size);
    void *memory = allocate(context, count * size);
    return memory ? memset(memory, 0, count * size) : NULL;
}

static void release(UNUSED void *context, void *memory) {
    if (!is_ours(memory)) {
        if (memory)
            forget_older(memory);
        older.free(older.context, memory);
        return;
    }
    Header *block = (Header *)((char *)memory - UNIT), **list = &free_blocks[block_size(memory) / UNIT];
    if (block->tag.flags >> ACCOUNT_SHIFT)
        close_account(&block->tag);
    block->next_free = *list;
    *list = block;
}

static void *reallocate(void *context, void *memory, size_t wanted) {
    if (!is_ours(memory))
        return memory ? older.realloc(older.context, memory, wanted) : allocate(context, wanted);
    size_t held = block_size(memory) - UNIT;
    if (wanted <= held)
        return memory;
    void *moved = allocate(context, wanted);
    if (moved) {
        memcpy(moved, memory, held);
        release(context, memory);
    }
    return moved;
}

/* A class goes by its name, because mcheck hashes classes itself, and not equally often in every execution. */
static u32 hash_of_name(PyObject *class) {
    PyObject *name = PyType_GetName((PyTypeObject *)class);
    u32 hash = 0;
    for (Py_ssize_t i = 0; name && i < PyUnicode_GetLength(name); i++)
        hash = 31 * hash + PyUnicode_ReadChar(name, i);
    Py_XDECREF(name);
    return hash | 1u << 31;
}

static Py_hash_t hash_by_age(PyObject *object) {
    if (!is_ours(object))
        return hash_by_address(object);
    Header *header = header_of(object);
    if (!header->hash)
        header->hash = PyType_Check(object) ? hash_of_name(object) : ++hashes;
    return header->hash;
}

/* A bound method hashes by its receiver's address, whatever that receiver's own hash is. */
static Py_hash_t hash_method_by_age(PyObject *method) {
    PyObject *receiver = PyObject_GetAttrString(method, "__self__");
    if (!receiver)
        return -1;
    Py_hash_t hash = is_ours(receiver) ? hash_by_age(receiver) : hash_of_method(method);
    Py_DECREF(receiver);
    return hash;
}

PyObject *py_hash_by_age(UNUSED PyObject *module, PyObject *args) {
    PyObject *holders;
    PyTypeObject *method;
    REQUIRE(PyArg_ParseTuple(args, "O!O!", &PyList_Type, &holders, &PyType_Type, &method) &&
            valid(!hash_by_address, "hashes go by age already"));
    hash_by_address = (hashfunc)PyType_GetSlot(&PyBaseObject_Type, Py_tp_hash);
    hash_of_method = (hashfunc)PyType_GetSlot(method, Py_tp_hash);
    replace_slot(holders, (void *)hash_by_address, (void *)hash_by_age);
    replace_slot(holders, (void *)hash_of_method, (void *)hash_method_by_age);
    Py_RETURN_NONE;
}

/* Python keeps dead lists and dicts for the next that it needs, which would then have their tags and their ages. It
 * does not keep an instance of a subclass, so each becomes one as it dies. */
typedef struct {
    destructor original;
    PyTypeObject *subclass;
} Freeing;

static Freeing lists, dicts;

static void free_list(PyObject *list) {
    if (PyList_CheckExact(list))
        Py_SET_TYPE(list, lists.subclass);
    lists.original(list);
}

static void free_dict(PyObject *dict) {
    if (PyDict_CheckExact(dict))
        Py_SET_TYPE(dict, dicts.subclass);
    dicts.original(dict);
}

static bool take_over_freeing(PyTypeObject *type, Freeing *freeing, destructor replacement) {
    freeing->original = (destructor)PyType_GetSlot(type, Py_tp_dealloc);
    PyType_Slot slots[] = {{Py_tp_dealloc, freeing->original}, {0}};
    PyType_Spec spec = {"mcheck._native.Dying", 0, 0, Py_TPFLAGS_DEFAULT, slots};
    PyObject *holders = Py_BuildValue("[O]", type);
    freeing->subclass = holders ? (PyTypeObject *)PyType_FromSpecWithBases(&spec, (PyObject *)type) : NULL;
    if (freeing->subclass)
        replace_slot(holders, (void *)freeing->original, (void *)replacement);
    return drop(holders, freeing->subclass);
}

PyObject *py_stop_recycling(UNUSED PyObject *module, UNUSED PyObject *args) {
    enum { MOST_KEPT = 80 }; /* of each, by every version so far */
    REQUIRE(valid(!lists.subclass, "recycling has been stopped already") &&
            take_over_freeing(&PyList_Type, &lists, free_list) && take_over_freeing(&PyDict_Type, &dicts, free_dict));
    PyObject *kept = PyList_New(0);
    for (int i = 0; i < MOST_KEPT; i++)
        kept = appended(appended(kept, PyList_New(0)), PyDict_New());
    return none_if(drop(kept, kept));
}

PyObject *py_fresh_heap(UNUSED PyObject *module, UNUSED PyObject *args) {
    void (*get)(int, Allocator *), (*set)(int, Allocator *);
    REQUIRE(LOOK_UP(get, "PyMem_GetAllocator") && LOOK_UP(set, "PyMem_SetAllocator") &&
            valid(!region, "the heap is in use"));
    void *mapped = mmap(NULL, REGION, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    REQUIRE(allocated(mapped != MAP_FAILED));
    region = unused = mapped;
    epoch = 1; /* 0 is that of all older objects */
#ifdef __linux__
    /* Page faults are most of what a short execution costs. Its threads take turns, so one core serves them all,
     * and then no fault has to interrupt another core. */
    madvise(region, REGION, MADV_HUGEPAGE);
    cpu_set_t here;
    CPU_ZERO(&here);
    CPU_SET(sched_getcpu(), &here);
    sched_setaffinity(0, sizeof here, &here);
#endif
    get(OBJECT_DOMAIN, &older);
    set(OBJECT_DOMAIN, &(Allocator){NULL, allocate, allocate_zeroed, reallocate, release});
    Py_RETURN_NONE;
}

PyObject *py_new_epoch(UNUSED PyObject *module, UNUSED PyObject *args) { return PyLong_FromUnsignedLong(++epoch); }

PyObject *py_epoch_of(UNUSED PyObject *module, PyObject *args) {
    PyObject *object;
    REQUIRE(PyArg_ParseTuple(args, "O", &object));
    return PyLong_FromUnsignedLong(epoch_of(object));
}
