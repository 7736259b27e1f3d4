/* The tableau of Couvreur, "On-the-fly verification of linear temporal logic" (FM 1999), with two departures.
 * A phase is expanded for one letter at a time, so only the letters and phases that the graph has are ever met, and
 * no choice is made that the letter settles. There is no "next" operator, so an `until` is owed exactly when it has
 * been put off, and a phase also says which acceptance sets it is in. */
#include "tableau.h"

enum { MOST_WAYS = 2048 };

static Status number_word(Budget *budget, Numbering *n, u64 word, u32 *number) {
    if ((*number = map_get(&n->numbers, word)) == NONE)
        NEED(map_put(budget, &n->numbers, word, *number = (u32)n->words.len) && PUSH(budget, n->words, word));
    return OK;
}

static Status give_bit(Budget *budget, Numbers *formulas, Map *bits, u32 formula) {
    if (map_get(bits, formula) != NONE)
        return OK;
    if (formulas->len == 64)
        return STOP_STATES;
    NEED(map_put(budget, bits, formula, (u32)formulas->len) && PUSH(budget, *formulas, formula));
    return OK;
}

static u64 bit_of(const Map *bits, u32 formula) { return (u64)1 << map_get(bits, formula); }

static Status give_bits(Tableau *t, u32 formula) {
    const Formula *f = &t->table[formula];
    if (!f->is_temporal)
        return f->connective == CONSTANT ? OK : give_bit(t->budget, &t->leaves, &t->leaf_bits, formula);
    if (f->connective == UNTIL || f->connective == RELEASES)
        TRY(give_bit(t->budget, &t->owable, &t->owed_bits, formula));
    if (f->connective == UNTIL)
        t->untils |= bit_of(&t->owed_bits, formula);
    TRY(give_bits(t, f->left));
    return give_bits(t, f->right);
}

Status tableau_init(Tableau *t, Budget *budget, const Formula *table, u32 formula) {
    u32 first;
    *t = (Tableau){.budget = budget, .table = table};
    TRY(give_bit(budget, &t->owable, &t->owed_bits, formula));
    TRY(give_bits(t, formula));
    return number_word(budget, &t->phases, 1, &first);
}

void tableau_free(Tableau *t) {
    RELEASE(t->budget, t->owable);
    RELEASE(t->budget, t->leaves);
    RELEASE(t->budget, t->owed_bits);
    RELEASE(t->budget, t->leaf_bits);
    RELEASE(t->budget, t->phases.words);
    RELEASE(t->budget, t->phases.numbers);
    RELEASE(t->budget, t->letters.words);
    RELEASE(t->budget, t->letters.numbers);
    RELEASE(t->budget, t->known);
    RELEASE(t->budget, t->answers);
    RELEASE(t->budget, t->ways);
}

Status tableau_letter(Tableau *t, size_t state, size_t edge, u32 *letter) {
    u64 bits = 0;
    for (size_t i = 0; i < t->leaves.len; i++)
        bits |= (u64)formula_holds(t->table, t->leaves.at[i], state, edge) << i;
    return number_word(t->budget, &t->letters, bits, letter);
}

bool tableau_is_met(const Tableau *t, u64 owed, size_t state, size_t edge) {
    while (owed && formula_holds(t->table, t->owable.at[lowest_bit(owed)], state, edge))
        owed &= owed - 1;
    return !owed;
}

/* A *way* to meet some formulas now is the set that it leaves owed. Lists of ways lie on a stack. */

/* Keep, of the ways from `from` on, those that owe no more than they have to, and move them down to `to`. */
static Status keep_weakest(Tableau *t, size_t to, size_t from) {
    u64 *ways = t->ways.at;
    size_t end = to;
    for (size_t i = from; i < t->ways.len; i++) {
        u64 way = ways[i];
        size_t weaker = to, kept = to;
        while (weaker < end && ways[weaker] & ~way)
            weaker++;
        if (weaker < end)
            continue;
        for (size_t k = to; k < end; k++)
            if (way & ~ways[k])
                ways[kept++] = ways[k];
        ways[kept] = way;
        if ((end = kept + 1) - to > MOST_WAYS)
            return STOP_STATES;
    }
    t->ways.len = end;
    return OK;
}

/* Replace the last two lists with the ways to meet both. */
static Status join_ways(Tableau *t, size_t first, size_t second) {
    size_t end = t->ways.len;
    for (size_t i = first; i < second; i++)
        for (size_t k = second; k < end; k++) {
            u64 way = t->ways.at[i] | t->ways.at[k];
            NEED(PUSH(t->budget, t->ways, way));
        }
    return keep_weakest(t, first, end);
}

static Status push_ways(Tableau *t, u32 formula, u64 letter) {
    const Formula *f = &t->table[formula];
    if (!f->is_temporal) {
        if (f->connective == CONSTANT ? f->truth : letter & bit_of(&t->leaf_bits, formula))
            NEED(PUSH(t->budget, t->ways, 0));
        return OK;
    }
    size_t first = t->ways.len;
    TRY(push_ways(t, f->left, letter));
    for (size_t i = first; i < t->ways.len && f->connective == UNTIL; i++)
        t->ways.at[i] |= bit_of(&t->owed_bits, formula);
    if (f->connective == RELEASES)
        NEED(PUSH(t->budget, t->ways, bit_of(&t->owed_bits, formula)));
    size_t second = t->ways.len;
    TRY(push_ways(t, f->right, letter));
    bool is_choice = f->connective == DISJUNCTION || f->connective == UNTIL;
    return is_choice ? keep_weakest(t, first, first) : join_ways(t, first, second);
}

static Status expand_phase(Tableau *t, u64 owed, u64 letter) {
    t->ways.len = 0;
    NEED(PUSH(t->budget, t->ways, 0));
    for (; owed && t->ways.len; owed &= owed - 1) {
        size_t second = t->ways.len;
        TRY(push_ways(t, t->owable.at[lowest_bit(owed)], letter));
        TRY(join_ways(t, 0, second));
    }
    for (size_t i = 0; i < t->ways.len; i++) {
        u32 phase;
        TRY(number_word(t->budget, &t->phases, t->ways.at[i], &phase));
        NEED(PUSH(t->budget, t->answers, phase));
    }
    NEED(t->answers.len < NONE - 1 && PUSH(t->budget, t->answers, NONE));
    return OK;
}

Status tableau_next(Tableau *t, u32 phase, u32 letter, const u32 **phases) {
    u64 key = (u64)phase << 32 | letter;
    u32 position = map_get(&t->known, key);
    if (position == NONE) {
        NEED(map_put(t->budget, &t->known, key, position = (u32)t->answers.len));
        TRY(expand_phase(t, t->phases.words.at[phase], t->letters.words.at[letter]));
    }
    *phases = t->answers.at + position;
    return OK;
}
