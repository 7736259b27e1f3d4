/* What the machine keeps: the part that all threads share, and that of one run. */
#pragma once

#include <setjmp.h>

#include "code.h"
#include "machine.h"

/* The oracle's questions. translating/oracle/oracle.py says what each means. Q_scan is the
 * machine's own. */
#define QUESTIONS(X) \
    X(member)        \
    X(setter)        \
    X(attribute)     \
    X(callable)      \
    X(operator)      \
    X(foreign) X(lend) X(subclass) X(sorted) X(offer) X(item) X(load) X(header) X(number) X(ordered_number) X(scan)
#define AS_QUESTION(name) Q_##name,
typedef enum { QUESTIONS(AS_QUESTION) } Question;

/* The first part of an answer to Q_member: what to do with the second. */
#define LOOKUPS(X) X(BIND) X(GETTER) X(SHARED) X(POSITION) X(OWN) X(STORED) X(MISSING)
#define AS_LOOKUP(name) L_##name,
typedef enum { LOOKUPS(AS_LOOKUP) } Lookup;

/* The first part of an answer to Q_foreign or Q_lend. */
#define ENDINGS(X) X(RETURNED) X(RAISED) X(ITERATES)
#define AS_ENDING(name) E_##name,
typedef enum { ENDINGS(AS_ENDING) } Ending;

typedef struct Answer {
    u64 hash;
    Question question;
    Value a, b, result;
} Answer;

/* Why a run was left to Python, and the user's line where it was. */
typedef struct {
    const char *text;
    void *refusal; /* the oracle's, in place of `text` */
    void *file;
    u32 line;
    bool doubts_order; /* another order gave another result */
} Reason;

typedef struct {
    void *self;
    Status (*ask)(void *self, Question, Value a, Value b, Value *answer);
    Status (*fell_back)(void *self, u32 step, const Reason *);
    Status (*disagreed)(void *self, u32 step);
} Oracle;

/* What is known of a slot's values, as one scan sees them. */
typedef struct {
    u32 checked; /* how many of them have been looked at */
    bool absent, kept;
} Prospect;

/* A slot that a scan cannot pass over. A `certain` one always holds a key, so it need not be read. */
typedef struct {
    u32 slot;
    bool certain;
    bool is_one_bit, if_set; /* whether that bit of a state says if the key is there, and how */
    u32 bit;
} Candidate;

/* The members of a container that a loop has to look at: those that its filter might not reject. */
typedef struct {
    u32 attribute, mode;
    Value filter; /* 0 keeps everything */
    bool assumes; /* that some slots have just one value */
    VEC(Prospect) prospects;
    VEC(Candidate) candidates;
    Map users; /* the steps whose paths rely on the candidates */
} Scan;

/* One attribute of a host. */
typedef struct {
    u32 header;
    bool splits, ordered;
    u8 mark;      /* for notes on the order of its dicts */
    Value agent;  /* the host, if it is one */
    bool grown;   /* since its scans were updated */
    bool assumed; /* a filter went over all its members */
    Numbers items;
    Numbers positions; /* for a small integer key, 1 + its slot */
    VEC(Scan *) scans; /* the first has no filter */
} Attribute;

typedef struct {
    u32 attribute;       /* plus one, or 0 */
    bool assumed;        /* to have just one value */
    Value key;           /* of an item */
    VEC(Value) loads[2]; /* by side and value number; 0 until it is asked for */
} SlotValues;

/* A step's function and arguments. Steps with one function share a routine. */
typedef struct {
    u32 routine;
    Value function;
    const Object *arguments;
} Entry;

/* What one thread has spent on a routine. */
typedef struct {
    u64 runs, paths, orders, joint_orders;
    double seconds; /* estimated from a sample, of the runs that record nothing */
    VEC(u8) read;   /* by slot: whether a recorded run has */
    u64 due;        /* the run that Python has to vouch for next */
} Spending;

/* What runs have done with the dicts whose order the state does not keep. search/hidden_orders.py explains. */
typedef enum { WALKED, REORDERED, REBUILT, MOVED, ORDER_NOTES } OrderNote;

/* What all threads share. But for its atomics, only the calling thread changes it, while no other runs. */
struct Machine {
    Budget *budget;
    Layout *layout;
    Forest *forest;
    Oracle oracle;
    VEC(Block) chunks; /* of permanent memory */
    char *top, *end;
    VEC(Object *) constants; /* those that the oracle can refer to */
    VEC(Answer *) answers;   /* a hash table */
    Object *classes[TYPE_COUNT];
    VEC(Attribute *) attributes;
    VEC(SlotValues) slots;
    VEC(Entry) entries;              /* by step */
    size_t facts;                    /* how many of the layout's the scans allow for */
    bool grown;                      /* an attribute has gained a slot since then */
    u64 version;                     /* grows when the candidates of a scan change */
    VEC(atomic_bool) due;            /* by routine: whether Python has to vouch for its next run */
    bool every_order;                /* whether other orders are always tried, whatever they cost */
    _Atomic u64 orders[ORDER_NOTES]; /* for each note, the marks of the attributes that it is true of */
    Vm *main, *prober;
};

/* An attribute that this run has touched. */
typedef struct Held {
    struct Held *next;
    u32 attribute, side;
    u32 length; /* of a split list, in the state */
    bool assigned;
    Value value;
    struct Loaded *loaded;
} Held;

/* The copy that this run has made of a mutable value in a split dict. */
typedef struct Loaded {
    struct Loaded *next;
    u32 slot;
    Value value;
} Loaded;

/* With the arena, this is all that a branch has done so far. */
typedef struct {
    char *top;
    char *barrier; /* changing an object below it could make the order of a loop matter */
    Held *held;
    Value handling; /* the agent whose handler is running */
    u32 writes;
} Progress;

/* A call of `choose`, and how far its options have been tried. */
typedef struct {
    Progress progress;
    size_t saved; /* where its copy of the arena starts */
    Frame *frame;
    const Object *options;
    u32 count, taken;
} Choice;

typedef enum { AS_PROPERTY, AS_STEP, AS_INIT, AS_FILTER } Purpose;

/* How a run ended. MISSED: only the calling thread can go on. AGAIN: it can start over. CAUGHT: it goes on
 * in a handler. */
typedef enum { FINISHED, DISABLED, CHOOSING, BAILED, MISSED, AGAIN, FAILED, CAUGHT } Exit;

enum { TOLD_APART = 16 };
typedef struct Memo Memo;
typedef struct Pending Pending;

/* One thread's machine. */
struct Vm {
    Machine *machine;
    bool may_ask, recording, vouched;
    Purpose purpose;
    const u64 *states[2]; /* now, and before an edge */
    size_t width;

    Block arena;
    char *end;
    Progress progress;
    Frame *frame;
    u32 nesting; /* of calls from C */
    int64_t fuel;
    Value returned;
    jmp_buf escape;
    Exit exit;
    Status status;  /* after FAILED */
    Reason reason;  /* after BAILED */
    bool unvouched; /* it has gone a way that Python has not vouched for */
    bool assumes;   /* a filter has read the state */

    /* Order. Variant 0 takes collections as they come, 1 reverses them, and one below 0 reverses some. */
    int variant;
    u32 widest, arranged;
    bool sensitive;  /* an order has gone somewhere that it could matter */
    u64 dicts;       /* a bit for the mark of each UNORDERED dict that was put in an order */
    u64 moved;       /* and of each that a key has moved in */
    bool misordered; /* `identical` has met two dicts whose keys are in different orders */
    u64 collections[TOLD_APART];
    /* While every order of some dicts is tried: how many those met so far have together, and which to take next. */
    u64 joint, digits;

    Memo *memos;
    u32 sides;   /* a bit for each of the two states that a helper has read */
    u64 effects; /* counts calls of `require` and `choose` */
    VEC(Choice) choices;
    u32 tried; /* branches */
    VEC(char) saved;
    Numbers code; /* the branches so far, as in a Lesson */
    u32 branches;
    bool truth;
    u64 path; /* a hash of what it has read */
    VEC(Test) reads;
    Words stamps; /* for each test, the evaluation that last read it */
    u64 stamp;
    VEC(Scan *) scans;
    VEC(Spending) spending;
};
