/* What the files that run inside an execution of a scenario share. mcheck/_native.pyi describes their functions.
 *
 * The threads of an execution take turns, so the state here is global. None of it can be undone: use it in a fork. */
#pragma once

#include "pointer_map.h"

#include <dlfcn.h>

/* A function of the interpreter that the stable ABI leaves out, but that every supported version exports. */
#define LOOK_UP(pointer, name) \
    valid((*(void **)&(pointer) = dlsym(RTLD_DEFAULT, name)) != NULL, "this Python lacks " name)

enum { READ = 2, WRITE = 8 }; /* as in mcheck/_engines/scenario/steps.py */

/* heap.c */

enum {
    ESCAPED = 1, /* a library has had the object, and may have kept it */
    IGNORED = 2, /* its changes are no business of the scenario's */
    SHALLOW = 4, /* it is a registry, and those who reach it do not look into what it lists */
    SETTLED = 8, /* it is older than the heap, and its tag has been filled in */
};
enum { ACCOUNT_SHIFT = 4 }; /* the other bits of its flags say where the ledger has its account */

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

bool is_function(PyObject *);
bool is_method(PyObject *);
bool is_frame(PyObject *);
bool push_object(Objects *, PyObject *);
bool push_parts(Objects *, PyObject *whole);
bool push_wrapped(Objects *, PyObject *object, bool *is_wrapper);
bool shape_of(PyObject *class_or_built_in, Shape *);
Tag *tag_of(PyObject *);
u32 number_of(PyObject *);             /* 0 after an error */
PyObject *numbered(u32);               /* borrowed, or NULL if it has died */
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
bool has_import(PyObject *code);
bool is_followed(void); /* whether the profile function will see this thread's next call */
bool is_in_watched_frame(void);

/* Hide mcheck's own work from the profile function, and keep its objects from being born as a library's. */
typedef u32 Suspension;
Suspension suspend_events(void);
void resume_events(Suspension);

/* ledger.c. Its functions are false after an error too. */

typedef struct {
    Py_ssize_t number;
    enum { ALL_OF_IT, A_KEY, KEY_ORDER } kind;
} Key;
#define WHOLE ((Key){0, ALL_OF_IT})

void keep_ledger_for(PyObject *keeper);
PyObject *ask_keeper(const char *method, PyObject *one, PyObject *other); /* those two may be NULL */
bool open_ledger(void); /* false if the world wants to see each access as it comes. The next five need it open */
bool is_in_callback(void);
bool pass_site(PyObject *text);     /* false if threads may have to switch there */
bool pass_new_site(PyObject *text); /* the same, unless it is the last that was passed */
bool pass_round(PyObject *frame, PyObject *line);
bool enter_access(PyObject *object, Key, u32 mode, bool is_in_dict);
void close_account(const Tag *); /* as its object is freed */
bool settle_ledger(void);        /* before any Python but the watched code runs */
