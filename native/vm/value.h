/* The values that translated code works on. They stand for Python's, but never touch the interpreter,
 * so any thread can use them. */
#pragma once

#include "../base.h"

/* An odd number is an integer, shifted left by one. An even one points to an Object, and 0 is unbound. */
typedef u64 Value;
typedef struct Object Object;
typedef struct Code Code;
typedef struct Frame Frame;

/* ATOM is any immutable thing that only Python can look into: a string, a float, an enum member, a
 * function. REFUSAL is the oracle's way to say "run this in Python". OPAQUE can only be passed around or,
 * if it has a class, handed to Python. It has in `extra` the refusal for any other use. foreign.c explains LENT. */
#define TYPES(X)                                                                                                 \
    X(ATOM)                                                                                                      \
    X(CLASS)                                                                                                     \
    X(HOST)                                                                                                      \
    X(OPAQUE)                                                                                                    \
    X(REFUSAL)                                                                                                   \
    X(TUPLE) X(FROZENSET) X(RANGE) X(SYMMETRIC) X(LIST) X(SET) X(DICT) X(INSTANCE) X(LENT) X(SLICE) X(DICT_VIEW) \
        X(FUNCTION) X(METHOD) X(NATIVE) X(CELL) X(ITERATOR) X(GENERATOR) X(CODE)
#define AS_TYPE(name) T_##name,
typedef enum { TYPES(AS_TYPE) T_INT, T_BOOL, T_NONE, TYPE_COUNT } Type;

enum {
    FROZEN = 1,      /* immutable all the way down, and so hashable */
    PERMANENT = 2,   /* shared by all threads, so never changed */
    OF_STATE = 4,    /* loaded from the state: changing it is a write */
    VIEW = 8,        /* a container whose members are in slots of their own, and are loaded on demand */
    UNORDERED = 16,  /* a dict whose order the state does not keep, or identities that are interchangeable */
    SHUFFLED = 32,   /* a list, tuple or dict that was filled in the order of something unordered */
    FALSY = 64,      /* of an atom */
    SINGLETON = 128, /* an atom for which `is` means something */
    VISITED = 256,   /* by the search for objects that two slots would share */
    ITERATED = 512,  /* a view that a loop may be going over */
    HELD = 1024,     /* an iterator that the user's code can name */
    BEFORE = 2048,   /* a mutable part of the state before a step */
};

/* What a class's instances are like. These are its `mode`. Only Python can copy a UNIQUE one. */
enum { ORDINARY = 1, EQUAL_BY_FIELDS = 2, IMMUTABLE = 4, OWN_EQUALITY = 8, OWN_TRUTH = 16, COUNTS = 32, UNIQUE = 64 };
enum { CATCHABLE = 128 };

/* The `mode` of an atom that is a number or a library's value, and that of an opaque value that is immutable. A sum of
 * EXACT numbers is the same in any order. That of FLOATs also depends on the version of Python. */
enum { FLOAT = 1, EXACT, OF_A_LIBRARY };

/* What a loop over a dict gives. */
enum { KEYS, VALUES, ITEMS };

struct Object {
    u8 type, mode;
    uint16_t flags;
    u32 len, cap; /* entries; those of a dict or an instance are pairs */
    u32 shape;    /* counts the times that an entry came or went */
    Value *items;
    Object *cls; /* NULL for a plain built-in */
    union {
        u64 hash;          /* of a frozen container, once it is known */
        struct Held *held; /* of a view */
    };
    union {
        /* The first atom or integer that equals this atom, a dict's factory, a deque's limit, a cell's
         * contents, or the callable that a native one hands keywords to. */
        Value extra;
        Code *code;
        Frame *frame;
    };
    u32 *index;   /* a hash table over the entries of a large set or dict */
    void *handle; /* the Python object, for one that goes by its identity */
};

extern Object none_object, true_object, false_object, absent_object;
#define V_NONE ((Value) & none_object)
#define V_TRUE ((Value) & true_object)
#define V_FALSE ((Value) & false_object)
#define V_ABSENT ((Value) & absent_object)

/* Sums of two of these cannot overflow. */
#define INT_LIMIT ((int64_t)1 << 61)

INLINE bool is_int(Value v) { return v & 1; }
INLINE int64_t int_of(Value v) { return (int64_t)v >> 1; }
INLINE Value from_int(int64_t n) { return (u64)n << 1 | 1; }
INLINE bool fits(int64_t n) { return n > -INT_LIMIT && n < INT_LIMIT; }
INLINE Value from_bool(bool truth) { return truth ? V_TRUE : V_FALSE; }
INLINE Object *object_of(Value v) { return (Object *)v; }
INLINE Type type_of(Value v) { return is_int(v) ? T_INT : object_of(v)->type; }
INLINE bool is_frozen(Value v) { return is_int(v) || object_of(v)->flags & FROZEN; }
INLINE bool is_set(Value v) { return type_of(v) == T_SET || type_of(v) == T_FROZENSET; }
INLINE bool is_iterator(Value v) { return type_of(v) == T_ITERATOR || type_of(v) == T_GENERATOR; }
INLINE u32 stride(const Object *o) { return o->type == T_DICT || o->type == T_INSTANCE ? 2 : 1; }

/* A bool counts as the integer that it equals. */
INLINE Value as_number(Value v) { return v == V_TRUE ? from_int(1) : v == V_FALSE ? from_int(0) : v; }
