/* What the rest of the core asks of the machine. */
#pragma once

#include "vm.h"

Vm *vm_new(Machine *, bool may_ask);

Machine *machine_new(Layout *, Forest *, Oracle); /* NULL without memory */
/* NONE without memory. */
u32 machine_add_attribute(Machine *, u32 header, bool splits, bool ordered, u8 mark, Value agent);
bool machine_add_item(Machine *, u32 attribute, u32 slot, Value key);
bool machine_translate(Machine *, u32 step, Entry);

/* Run a step in one state along every branch, and in other orders if order could matter. After FINISHED,
 * `code` and `branches` or `truth` have the outcome, and if the machine is recording, `reads` and `scans`
 * what it depends on. `eager` spends more on other orders. */
Exit evaluate(Vm *, u32 step, const u64 *now, const u64 *before, size_t width, bool eager);

/* A hash of what some branches do to the state in hand, whatever their order. */
u64 effect_of(const Vm *, const u32 *code, u32 branches);

/* Some of the branches of `__init__`, which is run as a step. A script has the position of each option. */
typedef struct {
    Numbers script;  /* where to start, and afterwards where to go on */
    bool exhausted;  /* or else there is nowhere */
    u32 most;        /* branches to try */
    Numbers scripts; /* for each branch that was found, its script's length and its script */
    Numbers novel;   /* the branches that went a way that none had gone before */
    Numbers dropped; /* as `scripts`, for those that did so and were then ruled out */
} Enumeration;

Exit enumerate(Vm *, Value function, const u64 *base, size_t width, int variant, Enumeration *);

/* On a member, or on the pair of a key and a value. */
Exit run_filter(Vm *, Value filter, const Value *parts, u32 count);
