/* Translated functions: instructions for a register machine. */
#pragma once

#include "value.h"

/* Each operation, with what its fields a, b, c and d hold: a register that it (w)rites or (r)eads, a
 * (n)umber, a (j)ump's target, or the (c)ount and the (o)ffset of a run of registers in `operands`.
 * A test jumps if its truth is c. */
#define OPERATIONS(X)                                                                                 \
    X(MOVE, "wr")           /* a = b */                                                               \
    X(CHECK, "r")           /* that a is bound */                                                     \
    X(JUMP, "nnnj")         /**/                                                                      \
    X(TEST, "rnnj")         /* a */                                                                   \
    X(TEST_EQUAL, "rrnj")   /* a == b */                                                              \
    X(TEST_SAME, "rrnj")    /* a is b */                                                              \
    X(TEST_IN, "rrnj")      /* a in b */                                                              \
    X(TEST_LT, "rrnj")      /* a < b */                                                               \
    X(TEST_LE, "rrnj")      /**/                                                                      \
    X(TEST_GT, "rrnj")      /**/                                                                      \
    X(TEST_GE, "rrnj")      /**/                                                                      \
    X(BINARY, "wrrn")       /* a = b (operator d) c */                                                \
    X(IN_PLACE, "wrrn")     /* the same, as in b += c */                                              \
    X(GET_ATTRIBUTE, "wrr") /* a = b.c */                                                             \
    X(GET_METHOD, "wrr")    /* the same, for a call: the register after a gets its `self`, or 0 */    \
    X(SET_ATTRIBUTE, "rrr") /* a.b = c */                                                             \
    X(GET_ITEM, "wrr")      /* a = b[c] */                                                            \
    X(SET_ITEM, "rrr")      /* a[b] = c */                                                            \
    X(DELETE_ITEM, "rr")    /* del a[b] */                                                            \
    X(BUILD, "wnco")        /* a = a container of type b */                                           \
    X(ACCUMULATE, "rrr")    /* a comprehension adds b to a, or for a dict the entry b: c */           \
    X(UNPACK, "rnco")       /* the operands = a; b is 1 + the position of a starred one */            \
    X(CALL, "wrco")         /* a = b(operands), the last of which has the keywords' names, or None */ \
    X(CLOSURE, "wrco")      /* a = a function with code b; the operands are its defaults and cells */ \
    X(NEW_CELL, "wr")       /* a = a cell that holds b */                                             \
    X(GET_CELL, "wr")       /**/                                                                      \
    X(SET_CELL, "rr")       /**/                                                                      \
    X(ITERATE, "wrco")      /* a = iter(b); see `start_loop` for the operands */                      \
    X(NEXT, "wrnj")         /* a = next(b), and jump unless it is exhausted */                        \
    X(LOOK_ON, "rnnj")      /* any() is decided: jump if the loop a has to go on; see `looks_on` */   \
    X(ENTER, "w")           /* a comprehension begins, and keeps the barrier in a */                  \
    X(LEAVE, "r")           /**/                                                                      \
    X(SHUFFLE, "rr")        /* a loop has gathered into a; b is its barrier */                        \
    X(REQUIRE, "r")         /**/                                                                      \
    X(RETURN, "r")          /**/                                                                      \
    X(YIELD, "r")           /**/                                                                      \
    X(CATCH, "w")           /* a handler begins: a = the exception */                                 \
    X(BAIL, "r")            /* a is the refusal */
#define AS_OPERATION(name, fields) OP_##name,
typedef enum { OPERATIONS(AS_OPERATION) OPERATION_COUNT } Operation;

/* By the names of Python's special methods. `equals` is `==` where only its truth counts, and `!=` agrees. */
#define OPERATORS(X)                                                                                              \
    X(add)                                                                                                        \
    X(sub)                                                                                                        \
    X(mul)                                                                                                        \
    X(floordiv)                                                                                                   \
    X(mod)                                                                                                        \
    X(truediv) X(pow) X(matmul) X(lshift) X(rshift) X(and) X(or) X(xor) X(neg) X(pos) X(invert) X(lt) X(le) X(gt) \
        X(ge) X(eq) X(ne) X(equals) X(contains) X(getitem) X(setitem) X(delitem) X(missing) X(len) X(iter) X(bool)
#define AS_OPERATOR(name) O_##name,
typedef enum { OPERATORS(AS_OPERATOR) OPERATOR_COUNT } Operator; /* plus OPERATOR_COUNT: in place */

enum { NOT_TAKEN = 1, TAKEN = 2 /* the ways of a jump that Python has vouched for */, NEVER_NARROW = 4, THROWN = 8 };

typedef struct {
    u8 op, notes;
    uint16_t a, b, c;
    u32 d, line;
    const struct Answer *cache; /* the oracle's last answer here; only the calling thread writes it */
} Instruction;

/* Code that RAISES_EXACTLY has done, when an exception leaves it, just what Python would have done by then. */
enum { GATHERS_ARGUMENTS = 1, GATHERS_KEYWORDS = 2, IS_GENERATOR = 4, HAS_LOOPS = 8, RAISES_EXACTLY = 16 };

/* The registers are the named parameters, those that gather, the cells of the closure, and the rest. */
struct Code {
    Instruction *instructions;
    const uint16_t *operands;
    const u32 *handlers;  /* for each instruction, the position of the CATCH for its exceptions, or 0 */
    const Value *initial; /* what each register starts with: a constant, or 0 */
    const Object *names;  /* of the named parameters */
    u32 registers, positional, positional_only, flags;
    bool entered; /* whether Python has vouched for a run of it */
    void *file;   /* NULL for mcheck's own code */
};

struct Frame {
    Code *code;
    Instruction *at; /* the instruction in progress */
    Frame *caller;
    Value result;            /* returned in place of None by an `__init__` */
    struct Pending *pending; /* if its result is to be remembered */
    u32 depth;
    bool is_base; /* whether C called it */
    Value registers[];
};
