/* What the files that run inside an execution of a scenario share. mcheck/_native.pyi describes their functions.
 *
 * The threads of an execution take turns, so the state here is global. None of it can be undone: use it in a fork. */
#pragma once

#include "pointer_map.h"

#include <dlfcn.h>

/* A function of the interpreter that the stable ABI leaves out, but that every supported version exports. */
#define LOOK_UP(pointer, name) \
    valid((*(void **)&(pointer) = dlsym(RTLD_DEFAULT, name)) != NULL, "this Python lacks " name)

/* heap.c */

enum {
    ESCAPED = 1, /* a library has had the object, and may have kept it */
    IGNORED = 2, /* its changes are no business of the scenario's */
    SHALLOW = 4, /* it is a registry, and those who reach it do not look into what it lists */
    SETTLED = 8, /* it is older than the heap, and its tag has been filled in */
};

typedef struct {
    u32 number, flags; /* the number is 0 until it is asked for */
} Tag;

extern u32 birth_flags; /* those that a new object is given */

Tag *tag_in_heap(const PyObject *object); /* NULL for an object that is older than the heap */
u32 epoch_of(const PyObject *object);

/* objects.c */

typedef enum {
    INERT,      /* it never changes, or else what it does is scheduled elsewhere */
    CHANNEL,    /* that too, but it carries other objects from one actor to another */
    HOLDER,     /* it never changes, but what it holds may */
    COMPARABLE, /* its bytes and its references are all of its state */
    OPAQUE,     /* it has more state than that */
    EXTENSION,  /* and that state may be shared with the rest of an installed library */
} Nature;

typedef struct {
    u8 is_known, nature, has_dict;
    u32 size; /* in bytes */
} Shape;

typedef struct {
    PyObject **at; /* borrowed */
    size_t len, capacity;
} Objects;

bool is_frame(PyObject *);
bool push_object(Objects *, PyObject *);
bool push_parts(Objects *, PyObject *whole);
bool push_wrapped(Objects *, PyObject *object, bool *is_wrapper);
bool shape_of(PyObject *class_or_built_in, Shape *);
Tag *tag_of(PyObject *);
u32 number_of(PyObject *); /* 0 after an error */
PyObject *numbered(u32);   /* borrowed, or NULL if it has died */
void forget_older(const char *memory); /* that is being freed, and is not the heap's */
PyObject *dict_of(PyObject *owner);
bool escape(PyObject *root, bool is_changed, PyObject *numbers);

/* snapshot.c */

typedef struct Snapshot Snapshot;
extern PyTypeObject *SnapshotType;

bool snapshot_add(Snapshot *, PyObject *root);
bool snapshot_add_names(Snapshot *, PyObject *frame);
bool snapshot_at_point(Snapshot *);

/* profile.c */

typedef enum {
    WATCHED = 1, /* it has hooks, at which threads can switch */
    TRACKED,     /* it has hooks that only note its accesses */
    CARRIER,     /* it calls what the user's code has asked for */
    STANDARD,    /* it has no hooks, and what it does is found by a snapshot */
    PASSING,     /* it only passes its arguments on, for whoever has called it */
    LIBRARY,     /* it has no hooks, and may do anything to what has escaped */
    RUNTIME,     /* it is a part of Python that mcheck schedules */
    OURS,        /* it is mcheck's own */
} CodeRole;

CodeRole role_of_code(PyObject *code, PyObject *scope); /* 0 after an error */
PyObject *scope_of(PyObject *frame);                    /* its globals, borrowed */
PyObject *generator_of(PyObject *frame);                /* borrowed, or NULL if it is a plain function's */
