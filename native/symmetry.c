/* Individualisation and refinement, as in McKay's "Practical graph isomorphism" (1981). We depart from
 * it in that colours are hashes, the leaves are compared by content hash, and only two kinds of
 * automorphism prune: swaps of twins, and those that show when a leaf equals the best so far. */
#include "symmetry.h"

/* A state's facts that mention one identity, two, and more. Loops over the first two have no branch. */
enum { SINGLES, PAIRS, CROWDS, ARITIES };

typedef struct {
    const Symmetry *symmetry;
    const Layout *layout;
    const State *state;
    Canon *canon;
    u32 n;
    u32 *first[ARITIES], *end[ARITIES];
    u32 *order;            /* identities by set, then colour */
    u32 *leader;           /* the least identity of one's cell: those of its set and colour */
    u32 *twin;             /* the least identity that one can be swapped with to no effect */
    u32 *name, *best_name; /* renamings */
    u32 *path, *best_path; /* the identity singled out at each depth */
    u32 *scratch;
    u32 best_depth; /* NONE before the first leaf */
    u32 resume;     /* the depth to back up to, or NONE */
    u64 best_hash;
    bool stuck; /* for want of an image; what follows is harmless, and is thrown away */
} Search;

enum { NUMBER_ARRAYS = 8 };

#define FOR_FACTS(number, s, arity) \
    for (const u32 *number = (s)->first[arity], *end_ = (s)->end[arity]; number < end_; number++)

INLINE const Fact *fact_at(const Search *s, u32 number) { return &s->layout->facts.at[number]; }
INLINE const Role *roles_of(const Layout *l, const Fact *fact) { return l->roles.at + fact->first_role; }

/* The fact after the identity of its k-th role is swapped with another. */
INLINE u32 swapped(Search *s, u32 number, u32 k, u32 other) {
    size_t role = fact_at(s, number)->first_role + k;
    u32 image = s->symmetry->images.at[role * s->n + other];
    if (UNLIKELY(!image)) {
        if (!s->stuck)
            s->canon->wanted = (Swap){number, s->layout->roles.at[role].identity, other};
        s->stuck = true;
        return number;
    }
    return image;
}

/* Bring the fact's identities to their new names one swap at a time. */
INLINE u32 renamed(Search *s, u32 number, int arity) {
    const Fact *fact = fact_at(s, number);
    const Role *roles = roles_of(s->layout, fact);
    if (arity != CROWDS) {
        u32 to = s->name[roles[0].identity];
        number = swapped(s, number, 0, to);
        if (arity == SINGLES)
            return number;
        return swapped(s, number, roles_of(s->layout, fact_at(s, number))[0].identity == to,
                       s->name[roles[1].identity]);
    }
    u32 *position = s->scratch;
    for (u32 k = 0; k < fact->roles; k++)
        position[k] = roles[k].identity;
    for (u32 k = 0; k < fact->roles && !s->stuck; k++) {
        u32 from = position[k], to = s->name[roles[k].identity], role = 0;
        while (roles_of(s->layout, fact_at(s, number))[role].identity != from)
            role++;
        number = swapped(s, number, role, to);
        for (u32 j = k + 1; j < fact->roles; j++)
            position[j] = position[j] == to ? from : position[j];
    }
    return number;
}

/* Fill `order` and `leader`, with ties by number, and give the number of cells. */
static u32 sort_identities(const Search *s, const u64 *colours) {
    const Numbers *ends = &s->symmetry->set_ends;
    u32 cells = 0, *placed = memset(s->scratch, 0, s->n * sizeof *placed);
    for (u32 set = 0, start = 0; set < ends->len; start = ends->at[set++])
        for (u32 a = start, end = ends->at[set]; a < end; a++) {
            u32 rank = start;
            for (u32 b = start; b < end; b++)
                rank += colours[b] < colours[a];
            cells += !placed[rank];
            s->order[rank + placed[rank]++] = a;
            s->leader[a] = s->order[rank];
        }
    return cells;
}

/* Pass colours through the facts that mention several identities, sort, and give the number of cells. */
static u32 spread(const Search *s, u64 *colours) {
    u64 *old = colours + s->n;
    copy_words(old, colours, s->n);
    FOR_FACTS(number, s, PAIRS) {
        const Role *roles = roles_of(s->layout, fact_at(s, *number));
        colours[roles[0].identity] += mix(old[roles[1].identity] ^ roles[0].hash);
        colours[roles[1].identity] += mix(old[roles[0].identity] ^ roles[1].hash);
    }
    FOR_FACTS(number, s, CROWDS) {
        const Fact *fact = fact_at(s, *number);
        const Role *roles = roles_of(s->layout, fact);
        u64 all = 0;
        for (u32 k = 0; k < fact->roles; k++)
            all += mix(old[roles[k].identity] ^ roles[k].hash);
        for (u32 k = 0; k < fact->roles; k++)
            colours[roles[k].identity] += mix(all + roles[k].hash);
    }
    return sort_identities(s, colours);
}

INLINE bool survives_swaps(Search *s, const u32 *partner, int arity) {
    bool all = true;
    FOR_FACTS(number, s, arity) {
        const Fact *fact = fact_at(s, *number);
        for (u32 k = 0; k < (arity == CROWDS ? fact->roles : (u32)arity + 1); k++) {
            const Fact *image = fact_at(s, swapped(s, *number, k, partner[roles_of(s->layout, fact)[k].identity]));
            all &= s->state->values.at[image->slot] == image->value;
        }
    }
    return all;
}

/* Whether each identity is a twin of its partner, which is in its cell. It is enough that its facts become
 * its partner's: with the same colour, the partner has no others. */
static bool are_twins(Search *s, const u32 *partner) {
    return survives_swaps(s, partner, PAIRS) && survives_swaps(s, partner, SINGLES) &&
           survives_swaps(s, partner, CROWDS);
}

static void find_twins(Search *s) {
    u32 *partner = s->scratch;
    for (u32 a = 0; a < s->n; a++)
        s->twin[a] = partner[a] = a;
    for (u32 a = 0; a < s->n; partner[a] = a, a++)
        for (u32 b = s->leader[a]; b < a && s->twin[a] == a; b++)
            if (s->twin[b] == b && s->leader[b] == s->leader[a] && (partner[a] = b, are_twins(s, partner)))
                s->twin[a] = b;
}

/* An equal leaf shows an automorphism. If it takes this path to the best one's as far as where they
 * part, the rest of this subtree mirrors one that has been searched. */
static u32 mirrored_depth(const Search *s, u32 depth) {
    for (u32 d = 0; d < MIN(depth, s->best_depth); d++) {
        if (s->name[s->path[d]] != s->best_name[s->best_path[d]])
            break;
        if (s->path[d] != s->best_path[d])
            return d;
    }
    return NONE;
}

/* Add the renamed facts to the image, and give the sum of their hashes. */
INLINE u64 rename_facts(Search *s, u64 *image, int arity) {
    u64 hash = 0, narrow[NARROW] = {0};
    bool wide = s->layout->width > NARROW;
    FOR_FACTS(number, s, arity) {
        const Fact *to = fact_at(s, renamed(s, *number, arity));
        hash += to->hash;
        for (size_t k = 0; k < NARROW; k++)
            narrow[k] ^= to->bits[k];
        if (wide)
            toggle(s->layout, image, to->slot, to->value);
    }
    for (size_t k = 0; k < NARROW && !wide; k++)
        image[k] ^= narrow[k];
    return hash;
}

static void try_order(Search *s, u32 depth) {
    const Layout *l = s->layout;
    Canon *c = s->canon;
    u64 *image = c->image.at;
    for (u32 i = 0; i < s->n; i++)
        s->name[s->order[i]] = i;
    copy_words(image, c->fixed.at, l->width);
    u64 hash = rename_facts(s, image, SINGLES) + rename_facts(s, image, PAIRS) + rename_facts(s, image, CROWDS);
    int order = s->best_depth == NONE  ? -1
                : hash != s->best_hash ? (hash < s->best_hash ? -1 : 1)
                                       : memcmp(image, c->best.at, l->width * sizeof *image);
    if (order == 0)
        s->resume = mirrored_depth(s, depth);
    if (order < 0) {
        copy_words(c->best.at, image, l->width);
        s->best_hash = hash;
        s->best_depth = depth;
        if (depth) {
            memcpy(s->best_name, s->name, s->n * sizeof(u32));
            memcpy(s->best_path, s->path, depth * sizeof(u32));
        }
    }
}

/* The leader of the first cell that holds more than twins, or NONE. */
static u32 open_cell(const Search *s) {
    for (u32 i = 0; i < s->n; i++) {
        u32 a = s->order[i];
        if (s->twin[a] != s->twin[s->leader[a]])
            return s->leader[a];
    }
    return NONE;
}

static void branch(Search *s, u64 *colours, u32 depth) {
    u32 leader = depth < s->n ? open_cell(s) : NONE, end = 0;
    if (leader == NONE) {
        try_order(s, depth);
        return;
    }
    for (const u32 *ends = s->symmetry->set_ends.at; end <= leader; ends++)
        end = *ends;
    u64 *next = colours + s->n;
    for (u32 a = leader; a < end && !s->stuck; a++) {
        bool wanted = colours[a] == colours[leader];
        for (u32 b = leader; b < a && wanted; b++)
            wanted = s->twin[b] != s->twin[a] || colours[b] != colours[a];
        if (!wanted)
            continue;
        copy_words(next, colours, s->n);
        next[a] = mix(next[a] + depth + 1);
        s->path[depth] = a;
        for (u32 before = 0, cells = sort_identities(s, next); before < cells && cells < s->n; cells = spread(s, next))
            before = cells;
        branch(s, next, depth + 1);
        if (s->resume < depth)
            break;
        s->resume = NONE;
    }
}

/* List the facts that mention identities, and leave the others in `fixed`. */
static void gather(Search *s) {
    const Layout *l = s->layout;
    const u32 *values = s->state->values.at;
    u32 *singles = s->first[SINGLES], *pairs = s->first[PAIRS], *crowds = s->first[CROWDS];
    for (size_t i = 0; i < l->width; i++) {
        u32 numbers[64], roles[64], count = 0;
        u64 fixed = 0;
        for (u64 set = s->state->words.at[i]; set; set &= set - 1, count++) {
            Bit bit = l->bits.at[64 * i + lowest_bit(set)];
            const Fact *fact = fact_at(s, numbers[count] = fact_of(l, bit.slot, values[bit.slot]));
            fixed |= set & -set & -(u64)!fact->roles;
            roles[count] = fact->roles & -(u32)leads(bit, values[bit.slot]);
        }
        s->canon->fixed.at[i] = fixed;
        for (u32 k = 0; k < count; k++) { /* apart from the above, so that no address waits for its loads */
            *singles = *pairs = numbers[k];
            singles += roles[k] == 1;
            pairs += roles[k] == 2;
            if (roles[k] > 2)
                *crowds++ = numbers[k];
        }
    }
    s->end[SINGLES] = singles, s->end[PAIRS] = pairs, s->end[CROWDS] = crowds;
}

INLINE void colour_by_roles(const Search *s, u64 *colours, int arity) {
    FOR_FACTS(number, s, arity) {
        const Fact *fact = fact_at(s, *number);
        const Role *roles = roles_of(s->layout, fact);
        for (u32 k = 0; k < (arity == CROWDS ? fact->roles : (u32)arity + 1); k++)
            colours[roles[k].identity] += roles[k].hash;
    }
}

const u64 *canonical_form(const Symmetry *symmetry, Canon *canon, const State *state) {
    u32 n = symmetry->identities, *at = canon->numbers.at, *facts = canon->facts.at;
    size_t room = symmetry->layout->slots.len + 1;
    Search s = {.symmetry = symmetry,
                .layout = symmetry->layout,
                .state = state,
                .canon = canon,
                .n = n,
                .first = {facts, facts + room, facts + 2 * room},
                .end = {facts, facts, facts},
                .order = at,
                .leader = at + n,
                .twin = at + 2 * n,
                .name = at + 3 * n,
                .best_name = at + 4 * n,
                .path = at + 5 * n,
                .best_path = at + 6 * n,
                .scratch = at + 7 * n,
                .best_depth = NONE,
                .resume = NONE,
                .best_hash = 0,
                .stuck = false};
    u64 *colours = memset(canon->colours.at, 0, n * sizeof *colours);
    gather(&s);
    colour_by_roles(&s, colours, SINGLES);
    colour_by_roles(&s, colours, PAIRS);
    colour_by_roles(&s, colours, CROWDS);
    u32 cells = sort_identities(&s, colours);
    bool settled;
    for (u32 before = 0; !(settled = cells == n || are_twins(&s, s.leader)) && before < cells;
         cells = spread(&s, colours))
        before = cells;
    if (settled) {
        try_order(&s, 0);
    } else {
        find_twins(&s);
        branch(&s, colours, 0);
    }
    return s.stuck ? NULL : canon->best.at;
}

bool symmetry_add_set(Symmetry *symmetry, u32 size) {
    return PUSH(symmetry->layout->budget, symmetry->set_ends, symmetry->identities += size);
}

bool symmetry_fit(Symmetry *symmetry) {
    const Layout *l = symmetry->layout;
    if (!RESERVE(l->budget, symmetry->images, l->roles.len * symmetry->identities))
        return false;
    for (; symmetry->fitted < l->facts.len; symmetry->fitted++) {
        const Fact *fact = &l->facts.at[symmetry->fitted];
        for (size_t role = fact->first_role; role < fact->first_role + fact->roles; role++)
            symmetry->images.at[role * symmetry->identities + l->roles.at[role].identity] = (u32)symmetry->fitted;
    }
    return true;
}

bool symmetry_fits(const Symmetry *symmetry, Swap swap, u32 image) {
    const Layout *l = symmetry->layout;
    const Fact *from = &l->facts.at[swap.fact], *to = &l->facts.at[image];
    u32 matches = 0;
    for (u32 i = 0; i < from->roles; i++) {
        Role role = roles_of(l, from)[i];
        if (role.identity == swap.a || role.identity == swap.b)
            role.identity ^= swap.a ^ swap.b;
        for (u32 k = 0; k < to->roles; k++)
            matches += roles_of(l, to)[k].identity == role.identity && roles_of(l, to)[k].hash == role.hash;
    }
    return matches == from->roles && matches == to->roles;
}

static void note_image(Symmetry *symmetry, Swap swap, u32 image) {
    const Fact *fact = &symmetry->layout->facts.at[swap.fact];
    for (size_t role = fact->first_role; role < fact->first_role + fact->roles; role++) {
        u32 own = symmetry->layout->roles.at[role].identity;
        if (own == swap.a || own == swap.b)
            symmetry->images.at[role * symmetry->identities + (swap.a ^ swap.b ^ own)] = image;
    }
}

void symmetry_teach(Symmetry *symmetry, Swap swap, u32 image) {
    note_image(symmetry, (Swap){image, swap.a, swap.b}, swap.fact); /* a swap is its own inverse */
    note_image(symmetry, swap, image);
}

void symmetry_free(Symmetry *symmetry) {
    RELEASE(symmetry->layout->budget, symmetry->set_ends);
    RELEASE(symmetry->layout->budget, symmetry->images);
}

bool canon_fit(const Symmetry *symmetry, Canon *c) {
    const Layout *l = symmetry->layout;
    size_t n = symmetry->identities;
    return !n ||
           (RESERVE(l->budget, c->facts, ARITIES * (l->slots.len + 1)) && RESERVE(l->budget, c->fixed, l->width) &&
            RESERVE(l->budget, c->numbers, NUMBER_ARRAYS * n) && RESERVE(l->budget, c->colours, (n + 2) * n) &&
            RESERVE(l->budget, c->image, MAX(l->width, NARROW)) && RESERVE(l->budget, c->best, l->width));
}

void canon_free(const Symmetry *symmetry, Canon *c) {
    Budget *budget = symmetry->layout->budget;
    RELEASE(budget, c->facts);
    RELEASE(budget, c->fixed);
    RELEASE(budget, c->numbers);
    RELEASE(budget, c->colours);
    RELEASE(budget, c->image);
    RELEASE(budget, c->best);
}
