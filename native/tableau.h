/* The automaton of a formula, built only as far as it is asked for. */
#pragma once

#include "formula.h"
#include "map.h"

/* Numbers the distinct words that it is given. */
typedef struct {
    Words words;
    Map numbers;
} Numbering;

/* A *phase* is a state of the automaton: the set of subformulas that the rest of the path owes, with a bit for each.
 * Phase 0 owes the whole formula. A *letter* has a bit for each largest subformula that is not temporal. */
typedef struct {
    Budget *budget;
    const Formula *table;
    Numbers owable, leaves; /* the subformula of each bit of a phase, and of a letter */
    Map owed_bits, leaf_bits;
    u64 untils; /* a path is accepted if it is free of each of these again and again */
    Numbering phases, letters;
    Map known;       /* for a phase and a letter, a position in `answers` */
    Numbers answers; /* lists of phases, each ended by NONE */
    Words ways;      /* scratch */
} Tableau;

/* STOP_STATES from any of these means that the formula is too large. */
Status tableau_init(Tableau *, Budget *, const Formula *table, u32 formula);
void tableau_free(Tableau *);

Status tableau_letter(Tableau *, size_t state, size_t edge, u32 *letter);

/* The phases that can follow one, up to a NONE. The list lasts until the next call. */
Status tableau_next(Tableau *, u32 phase, u32 letter, const u32 **phases);

/* Whether `formula_holds` for all that a phase owes. */
bool tableau_is_met(const Tableau *, u64 owed, size_t state, size_t edge);
