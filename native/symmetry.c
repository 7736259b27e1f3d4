/* Individualisation and refinement, as in McKay's "Practical graph isomorphism" (1981). We depart from
 * it in that colours are hashes, the leaves are compared by content hash, and only two kinds of
 * automorphism prune: swaps of twins, and those that show when a leaf equals the best so far. */
#include "symmetry.h"

typedef struct {
    const Symmetry *symmetry;
    const Layout *layout;
    const State *state;
    Canon *canon;
    u32 n;
    u32 *order;                /* identities by set, then colour */
    u32 *twin;                 /* the least identity that one can be swapped with to no effect */
    u32 *name, *best_name;     /* renamings */
    u32 *path, *best_path;     /* the identity singled out at each depth */
    u32 *position;             /* scratch of `renamed` */
    u32 best_depth;            /* NONE before the first leaf */
    u32 resume;                /* the depth to back up to, or NONE */
    u64 best_hash, fixed_hash; /* the latter of the facts that mention nobody */
} Search;

enum { NUMBER_ARRAYS = 7 };

static const Role *roles_of(const Layout *l, const Fact *fact) { return l->roles.at + fact->first_role; }

/* 0 if it is not known yet. */
static inline u32 swapped(const Search *s, u32 number, u32 a, u32 b) {
    const Fact *fact = &s->layout->facts.at[number];
    const Role *roles = roles_of(s->layout, fact);
    for (u32 k = 0; k < fact->roles; k++)
        if (roles[k].identity == a || roles[k].identity == b) {
            size_t row = (size_t)(fact->first_role + k) * s->n;
            u32 image = s->symmetry->images.at[row + (a ^ b ^ roles[k].identity)];
            if (UNLIKELY(!image))
                s->canon->wanted = (Swap){number, a, b};
            return image;
        }
    return number;
}

/* Bring the fact's identities to their new names one swap at a time. 0 if a swap is not known yet. */
static inline u32 renamed(const Search *s, u32 number) {
    const Fact *fact = &s->layout->facts.at[number];
    const Role *roles = roles_of(s->layout, fact);
    for (u32 k = 0; k < fact->roles; k++)
        s->position[k] = roles[k].identity;
    for (u32 k = 0; k < fact->roles && number; k++) {
        u32 from = s->position[k], to = s->name[roles[k].identity];
        if (from == to)
            continue;
        number = swapped(s, number, from, to);
        for (u32 j = k + 1; j < fact->roles; j++)
            s->position[j] = s->position[j] == to ? from : s->position[j];
    }
    return number;
}

static inline bool tied(const Search *s, const u64 *colours, u32 a, u32 b) {
    return colours[a] == colours[b] && s->symmetry->set_of.at[a] == s->symmetry->set_of.at[b];
}

/* Fill `order`, with ties by number, and give the number of cells. */
static u32 sort_identities(const Search *s, const u64 *colours) {
    const u32 *set_of = s->symmetry->set_of.at;
    u32 cells = 0;
    for (u32 a = 0; a < s->n; a++) {
        u32 rank = set_of[a], equal = 0;
        for (u32 b = set_of[a]; b < a; b++) {
            rank += colours[b] <= colours[a];
            equal |= colours[b] == colours[a];
        }
        for (u32 b = a + 1; b < s->n && set_of[b] == set_of[a]; b++)
            rank += colours[b] < colours[a];
        s->order[rank] = a;
        cells += !equal;
    }
    return cells;
}

/* Spread colours through the facts that mention several identities until no cell splits. */
static void refine(const Search *s, u64 *colours, u32 cells) {
    const Numbers *links = &s->canon->links;
    u64 *gained = colours + s->n;
    for (u32 before = 0; links->len && before < cells && cells < s->n;) {
        memset(gained, 0, s->n * sizeof *gained);
        for (size_t i = 0; i < links->len; i++) {
            const Fact *fact = &s->layout->facts.at[links->at[i]];
            const Role *roles = roles_of(s->layout, fact);
            u64 all = 0;
            for (u32 k = 0; k < fact->roles; k++)
                all += mix(colours[roles[k].identity] ^ roles[k].hash);
            for (u32 k = 0; k < fact->roles; k++)
                gained[roles[k].identity] += mix(all + roles[k].hash);
        }
        for (u32 a = 0; a < s->n; a++)
            colours[a] += gained[a];
        before = cells;
        cells = sort_identities(s, colours);
    }
}

static bool are_twins(const Search *s, u32 a, u32 b, bool *twins) {
    const Numbers *facts = &s->canon->facts;
    *twins = true;
    for (size_t i = 0; i < facts->len && *twins; i++) {
        u32 image = swapped(s, facts->at[i], a, b);
        if (!image)
            return false;
        const Fact *fact = &s->layout->facts.at[image];
        *twins = s->state->values.at[fact->slot] == fact->value;
    }
    return true;
}

/* `settled` tells whether every cell holds nothing but twins. */
static bool find_twins(const Search *s, const u64 *colours, bool *settled) {
    *settled = true;
    for (u32 i = 0, cell = 0; i < s->n; i++) {
        u32 a = s->order[i];
        s->twin[a] = a;
        if (!tied(s, colours, a, s->order[cell]))
            cell = i;
        for (u32 j = cell; j < i && s->twin[a] == a; j++) {
            u32 b = s->order[j];
            bool twins = false;
            if (s->twin[b] == b && !are_twins(s, b, a, &twins))
                return false;
            if (twins)
                s->twin[a] = b;
        }
        *settled &= s->twin[a] == s->order[cell];
    }
    return true;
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

static bool try_order(Search *s, u32 depth) {
    const Layout *l = s->layout;
    Canon *c = s->canon;
    u64 *image = c->image.at, hash = s->fixed_hash;
    for (u32 i = 0; i < s->n; i++)
        s->name[s->order[i]] = i;
    copy_words(image, s->state->words.at, l->width);
    for (size_t i = 0; i < c->facts.len; i++) {
        u32 number = renamed(s, c->facts.at[i]);
        if (!number)
            return false;
        const Fact *from = &l->facts.at[c->facts.at[i]], *to = &l->facts.at[number];
        hash += to->hash;
        if (l->width <= NARROW) {
            for (size_t k = 0; k < NARROW; k++)
                image[k] ^= from->bits[k] ^ to->bits[k];
        } else if (from != to) {
            toggle(l, image, from->slot, from->value);
            toggle(l, image, to->slot, to->value);
        }
    }
    int order = s->best_depth == NONE    ? -1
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
    return true;
}

/* A member of the first cell that holds more than twins, or NONE. */
static u32 open_cell(const Search *s, const u64 *colours) {
    for (u32 i = 1; i < s->n; i++) {
        u32 a = s->order[i - 1], b = s->order[i];
        if (s->twin[a] != s->twin[b] && tied(s, colours, a, b))
            return a;
    }
    return NONE;
}

static bool branch(Search *s, u64 *colours, u32 depth) {
    u32 member = depth < s->n ? open_cell(s, colours) : NONE;
    if (member == NONE)
        return try_order(s, depth);
    u64 *next = colours + s->n;
    for (u32 a = 0; a < s->n; a++) {
        bool wanted = tied(s, colours, a, member);
        for (u32 b = 0; b < a && wanted; b++)
            wanted = s->twin[b] != s->twin[a] || colours[b] != colours[a];
        if (!wanted)
            continue;
        copy_words(next, colours, s->n);
        next[a] = mix(next[a] + depth + 1);
        s->path[depth] = a;
        refine(s, next, sort_identities(s, next));
        if (!branch(s, next, depth + 1))
            return false;
        if (s->resume < depth)
            break;
        s->resume = NONE;
    }
    return true;
}

/* List the facts that mention identities, and colour each identity by its roles in them. */
static void gather(Search *s, u64 *colours) {
    const Layout *l = s->layout;
    Canon *c = s->canon;
    size_t count = 0, links = 0;
    for (size_t i = 0; i < l->width; i++)
        for (u64 set = s->state->words.at[i]; set; set &= set - 1) {
            Bit bit = l->bits.at[64 * i + lowest_bit(set)];
            u32 value = s->state->values.at[bit.slot], number = fact_of(l, bit.slot, value);
            const Fact *fact = &l->facts.at[number];
            bool first = leads(bit, value);
            c->facts.at[count] = c->links.at[links] = number;
            count += first & (fact->roles > 0);
            links += first & (fact->roles > 1);
            s->fixed_hash += fact->hash & -(u64)(first & (fact->roles == 0));
        }
    c->facts.len = count;
    c->links.len = links;
    memset(colours, 0, s->n * sizeof *colours);
    for (size_t i = 0; i < count; i++) {
        const Fact *fact = &l->facts.at[c->facts.at[i]];
        const Role *roles = roles_of(l, fact);
        for (u32 k = 0; k < fact->roles; k++)
            colours[roles[k].identity] += roles[k].hash;
    }
}

const u64 *canonical_form(const Symmetry *symmetry, Canon *canon, const State *state) {
    u32 n = symmetry->identities, *at = canon->numbers.at;
    Search s = {.symmetry = symmetry, .layout = symmetry->layout, .state = state, .canon = canon, .n = n,
                .order = at, .twin = at + n, .name = at + 2 * n, .best_name = at + 3 * n, .path = at + 4 * n,
                .best_path = at + 5 * n, .position = at + 6 * n, .best_depth = NONE, .resume = NONE};
    u64 *colours = canon->colours.at;
    gather(&s, colours);
    u32 cells = sort_identities(&s, colours);
    bool settled = cells == n;
    if (!settled && !find_twins(&s, colours, &settled))
        return NULL;
    if (!settled)
        refine(&s, colours, cells);
    return (settled ? try_order(&s, 0) : branch(&s, colours, 0)) ? canon->best.at : NULL;
}

bool symmetry_add_set(Symmetry *symmetry, u32 size) {
    for (u32 k = 0; k < size; k++)
        if (!PUSH(symmetry->layout->budget, symmetry->set_of, symmetry->identities))
            return false;
    symmetry->identities += size;
    return true;
}

bool symmetry_fit(Symmetry *symmetry) {
    return RESERVE(symmetry->layout->budget, symmetry->images, symmetry->layout->roles.len * symmetry->identities);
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
    RELEASE(symmetry->layout->budget, symmetry->set_of);
    RELEASE(symmetry->layout->budget, symmetry->images);
}

bool canon_fit(const Symmetry *symmetry, Canon *c) {
    const Layout *l = symmetry->layout;
    size_t n = symmetry->identities;
    return !n || (RESERVE(l->budget, c->facts, l->slots.len + 1) && RESERVE(l->budget, c->links, l->slots.len + 1) &&
                  RESERVE(l->budget, c->numbers, NUMBER_ARRAYS * n) && RESERVE(l->budget, c->colours, (n + 2) * n) &&
                  RESERVE(l->budget, c->image, MAX(l->width, NARROW)) && RESERVE(l->budget, c->best, l->width));
}

void canon_free(const Symmetry *symmetry, Canon *c) {
    Budget *budget = symmetry->layout->budget;
    RELEASE(budget, c->facts);
    RELEASE(budget, c->links);
    RELEASE(budget, c->numbers);
    RELEASE(budget, c->colours);
    RELEASE(budget, c->image);
    RELEASE(budget, c->best);
}
