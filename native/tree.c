#include "tree.h"

#define MAX_REFS ((size_t)1 << 29)

/* Outcomes */

void compile_patch(const Layout *layout, const u32 *code, u64 *keep, u64 *set, size_t width) {
    memset(keep, 0xff, width * sizeof *keep);
    memset(set, 0, width * sizeof *set);
    for (const u32 *write = code + 1; write < next_branch(code); write += 2) {
        toggle_all(layout, keep, write[0]);
        toggle(layout, set, write[0], write[1]);
    }
}

static void compile_patches(const Layout *layout, Outcome *o) {
    const u32 *code = outcome_code(o);
    for (u32 b = 0; b < o->branches && layout->width <= NARROW; b++, code = next_branch(code))
        compile_patch(layout, code, o->patches[b].keep, o->patches[b].set, NARROW);
}

void fill_outcome(const Layout *layout, Outcome *o, u8 marks, const u32 *code, u32 branches, size_t length) {
    *o = (Outcome){branches, (u32)length, 0, marks};
    if (length)
        memcpy(o->patches + branches, code, length * sizeof *code);
    compile_patches(layout, o);
}

/* NOTHING without memory. */
static Ref new_outcome(Forest *f, u8 marks, const u32 *code, u32 branches, size_t length) {
    if (f->outcomes.len >= MAX_REFS || length >= NONE || !RESERVE(f->budget, f->outcomes, f->outcomes.len + 1) ||
        !RESERVE(f->budget, f->free_outcomes, f->outcomes.len + 1))
        return NOTHING;
    Outcome *o = memory_new(f->budget, outcome_bytes(branches, length));
    if (!o)
        return NOTHING;
    fill_outcome(f->layout, o, marks, code, branches, length);
    u32 number = f->free_outcomes.len ? f->free_outcomes.at[--f->free_outcomes.len] : (u32)f->outcomes.len++;
    f->outcomes.at[number] = o;
    return number << 2 | IS_LEAF;
}

static void free_outcome(Forest *f, Ref ref) {
    Outcome *o = f->outcomes.at[ref >> 2];
    memory_free(f->budget, o, outcome_bytes(o->branches, o->length));
    f->outcomes.at[ref >> 2] = NULL;
    f->free_outcomes.at[f->free_outcomes.len++] = ref >> 2;
}

static bool leaf_for(Forest *f, u32 number, const Lesson *lesson, Ref *leaf) {
    Step *step = &f->steps.at[number];
    const Numbers *code = &lesson->code;
    bool nothing = step->kind == ACTION || lesson->truth;
    u64 hash = lesson->optional;
    for (size_t i = 0; i < code->len; i++) {
        nothing &= code->at[i] == 0;
        hash = mix(hash + code->at[i] + 1);
    }
    *leaf = NOTHING;
    if (nothing)
        return true;
    if ((*leaf = map_get(&step->outcomes, hash)) != NONE) {
        const Outcome *o = outcome_at(f, *leaf);
        if (o->length == code->len && o->optional == lesson->optional &&
            (!code->len || !memcmp(outcome_code(o), code->at, code->len * sizeof(u32))))
            return true;
    }
    if (!RESERVE(f->budget, step->own_outcomes, step->own_outcomes.len + 1) ||
        !(*leaf = new_outcome(f, step->marks, code->at, lesson->branches, code->len)))
        return false;
    f->outcomes.at[*leaf >> 2]->optional = lesson->optional;
    return PUSH(f->budget, step->own_outcomes, *leaf) && map_put(f->budget, &step->outcomes, hash, *leaf);
}

/* Nodes */

static u32 span_class(u32 span) { return span ? lowest_bit(span) : 0; }

static void free_cells(Forest *f, const Node *node) {
    u32 *list = &f->free_cells[span_class(node->span)];
    f->cells.at[node->cells] = *list;
    *list = node->cells + 1;
}

static bool new_cells(Forest *f, Node *node, u32 span) {
    u32 *list = &f->free_cells[span_class(span)];
    if (*list) {
        node->cells = *list - 1;
        *list = f->cells.at[node->cells];
    } else {
        if (f->cells.len >= INT32_MAX || !RESERVE(f->budget, f->cells, f->cells.len + span + 1))
            return false;
        node->cells = (u32)f->cells.len;
        f->cells.len += span + 1;
    }
    node->span = span;
    for (u32 i = 0; i <= span; i++)
        f->cells.at[node->cells + i] = UNKNOWN;
    return true;
}

/* NONE without memory. */
static u32 new_node(Forest *f, Test test, u32 span) {
    Node node = {.test = test};
    if (f->nodes.len >= MAX_REFS || !RESERVE(f->budget, f->nodes, f->nodes.len + 1) || !new_cells(f, &node, span))
        return NONE;
    u32 number = f->free_node ? f->free_node - 1 : (u32)f->nodes.len++;
    if (f->free_node)
        f->free_node = f->nodes.at[number].cells;
    f->nodes.at[number] = node;
    f->node_count++;
    return number;
}

/* Cannot fail where something hangs already. */
static bool hang(Forest *f, u32 number, Place place, Ref ref) {
    Step *step = &f->steps.at[number];
    if (place.node == NONE) {
        step->root = ref;
        return true;
    }
    bool at_root = step->root == (place.node << 2 | IS_NODE);
    if (place.value >= (at_root ? DENSE_ROOT : DENSE))
        return map_put(f->budget, &step->sparse, (u64)place.node << 32 | place.value, ref);
    Node *node = &f->nodes.at[place.node], old = *node;
    if (place.value >= old.span) {
        u32 span = 2;
        while (span <= place.value)
            span *= 2;
        if (!new_cells(f, node, span))
            return false;
        memcpy(f->cells.at + node->cells, f->cells.at + old.cells, old.span * sizeof(Ref));
        free_cells(f, &old);
    }
    f->cells.at[node->cells + place.value] = ref;
    return true;
}

/* Nodes that wait to be freed are linked through their `test`, so this needs no memory. */
static void doom(Forest *f, Ref ref, u32 *waiting) {
    if (ref & IS_NODE) {
        f->nodes.at[ref >> 2].test = (Test)*waiting;
        *waiting = ref >> 2;
    }
}

static void free_nodes(Forest *f, const Step *step) {
    u32 waiting = NONE;
    doom(f, step->root, &waiting);
    for (size_t i = 0; i < step->sparse.cap; i++)
        doom(f, step->sparse.at[i].value, &waiting);
    while (waiting != NONE) {
        u32 number = waiting;
        Node *node = &f->nodes.at[number];
        waiting = (u32)node->test;
        for (u32 i = 0; i < node->span; i++)
            doom(f, f->cells.at[node->cells + i], &waiting);
        free_cells(f, node);
        node->cells = f->free_node;
        f->free_node = number + 1;
        f->node_count--;
    }
}

/* Bundles. A slot with one value gets no node; its readers get one when it gains a second. */

static bool enlist(Forest *f, Map *lists, u64 key, u32 bundle) {
    u32 list = map_get(lists, key);
    if (list == NONE) {
        list = (u32)f->lists.len;
        if (!PUSH(f->budget, f->lists, (Numbers){0}) || !map_put(f->budget, lists, key, list))
            return false;
    }
    return PUSH(f->budget, f->lists.at[list], bundle);
}

/* The bundle for f->key, which is `tags` tags and then tests. NULL without memory. */
static Bundle *bundle_for(Forest *f, u32 number, size_t tags) {
    Step *step = &f->steps.at[number];
    if (!PUSH(f->budget, f->key, tags))
        return NULL;
    u64 hash = 0;
    for (size_t i = 0; i < f->key.len; i++)
        hash = mix(hash + f->key.at[i] + 1);
    u32 id = map_get(&step->bundles, hash);
    if (id != NONE && f->bundles.at[id].key.len == f->key.len &&
        same_words(f->bundles.at[id].key.at, f->key.at, f->key.len))
        return &f->bundles.at[id];
    id = (u32)f->bundles.len;
    if (!PUSH(f->budget, f->bundles, (Bundle){.step = number}) || !PUSH(f->budget, step->own_bundles, id))
        return NULL;
    Bundle *bundle = &f->bundles.at[id];
    if (!RESERVE(f->budget, bundle->key, f->key.len))
        return NULL;
    copy_words(bundle->key.at, f->key.at, bundle->key.len = f->key.len);
    for (size_t i = 0; i + 1 < f->key.len; i++)
        if (!enlist(f, i < tags ? &f->tag_lists : &f->test_lists, f->key.at[i], id))
            return NULL;
    return map_put(f->budget, &step->bundles, hash, id) ? bundle : NULL;
}

static void require_zero(Forest *f, u32 id, Test test) {
    bool constant = value_count(f->layout, tested_slot(test)) == 1;
    Bundle *bundle = &f->bundles.at[id];
    const Step *step = &f->steps.at[bundle->step];
    if (!bundle->places.len || (test < 0 && step->kind != EDGE) ||
        (constant && enlist(f, &f->test_lists, (u32)test, id)))
        return;
    size_t kept = 0;
    for (size_t i = 0; i < bundle->places.len; i++) {
        Place place = bundle->places.at[i];
        u32 node = new_node(f, test, 2);
        if (node != NONE) {
            f->cells.at[f->nodes.at[node].cells] =
                place.node == NONE ? step->root : child(f, step, place.node, place.value);
            bundle->places.at[kept++] = (Place){node, 0};
        }
        hang(f, bundle->step, place, node == NONE ? UNKNOWN : node << 2 | IS_NODE);
    }
    bundle->places.len = kept;
}

void forest_refine(Forest *f, u64 tag, Test test) {
    u32 list = map_get(&f->tag_lists, tag);
    for (size_t i = 0; list != NONE && i < f->lists.at[list].len; i++)
        require_zero(f, f->lists.at[list].at[i], test);
}

static void wake(Forest *f, Test test) {
    u32 list = map_get(&f->test_lists, (u32)test);
    if (list == NONE)
        return;
    for (size_t i = 0; i < f->lists.at[list].len; i++)
        require_zero(f, f->lists.at[list].at[i], test);
    RELEASE(f->budget, f->lists.at[list]);
}

void forest_widened(Forest *f, u32 slot) {
    wake(f, (Test)slot);
    wake(f, ~(Test)slot);
    /* This pass happens at most once for each bit of a narrow state. */
    for (size_t i = 0; f->layout->width <= NARROW && i < f->outcomes.len; i++)
        if (f->outcomes.at[i])
            compile_patches(f->layout, f->outcomes.at[i]);
}

/* Learning */

static u64 *stamp_of(Forest *f, Test test) { return &f->stamps.at[2 * (size_t)tested_slot(test) + (test < 0)]; }

bool forest_trim(Forest *f, Lesson *lesson, const u32 *now) {
    if (!RESERVE(f->budget, f->stamps, 2 * f->layout->slots.len))
        return false;
    u64 read = ++f->stamp;
    for (size_t i = 0; i < lesson->reads.len; i++)
        *stamp_of(f, lesson->reads.at[i]) = read;
    u32 *in = lesson->code.at, *out = in;
    for (u32 b = 0; b < lesson->branches; b++) {
        u32 *end = (u32 *)next_branch(in), *head = out++;
        bool raises = *in++ == RAISES;
        u64 written = ++f->stamp; /* actions never read ~slot, so its stamp is free */
        for (u32 *write = end; write > in;) {
            write -= 2;
            u64 *seen = stamp_of(f, ~(Test)write[0]);
            if (*seen == written || (*stamp_of(f, (Test)write[0]) == read && now[write[0]] == write[1]))
                write[0] = NONE;
            *seen = written;
        }
        for (; in < end; in += 2)
            if (in[0] != NONE) {
                *out++ = in[0];
                *out++ = in[1];
            }
        *head = raises ? RAISES : (u32)(out - head) / 2;
    }
    lesson->code.len = lesson->branches ? (size_t)(out - lesson->code.at) : 0;
    return true;
}

bool forest_record(Forest *f, u32 number, const Lesson *lesson, const u32 *now, const u32 *before) {
    const Step *step = &f->steps.at[number];
    Ref leaf;
    if (!leaf_for(f, number, lesson, &leaf) || !RESERVE(f->budget, f->key, lesson->tags.len + lesson->reads.len + 1))
        return false;
    u64 tested = ++f->stamp;
    Place place = {NONE, 0};
    for (Ref ref = step->root; ref & IS_NODE; ref = child(f, step, place.node, place.value)) {
        Test test = f->nodes.at[ref >> 2].test;
        *stamp_of(f, test) = tested;
        place = (Place){ref >> 2, test < 0 ? before[~test] : now[test]};
    }
    for (f->key.len = 0; f->key.len < lesson->tags.len; f->key.len++)
        f->key.at[f->key.len] = lesson->tags.at[f->key.len];
    for (size_t i = 0; i < lesson->reads.len; i++) {
        Test test = lesson->reads.at[i];
        if (*stamp_of(f, test) == tested)
            continue;
        *stamp_of(f, test) = tested;
        if (value_count(f->layout, tested_slot(test)) == 1) {
            f->key.at[f->key.len++] = (u32)test;
            continue;
        }
        u32 node = new_node(f, test, 0);
        if (node == NONE || !hang(f, number, place, node << 2 | IS_NODE))
            return false;
        place = (Place){node, test < 0 ? before[~test] : now[test]};
    }
    if (!f->key.len)
        return hang(f, number, place, leaf);
    Bundle *bundle = bundle_for(f, number, lesson->tags.len);
    return bundle && RESERVE(f->budget, bundle->places, bundle->places.len + 1) && hang(f, number, place, leaf) &&
           PUSH(f->budget, bundle->places, place);
}

/* Steps */

bool forest_add_step(Forest *f, Kind kind, unsigned flags, int32_t group) {
    static const Family families[] = {EAGER_ACTIONS, STATE_TESTS, END_TESTS, EDGE_TESTS, LABELS};
    Step step = {.root = UNKNOWN, .kind = kind, .group = group};
    step.family = flags & ASKED      ? LABELS
                  : flags & LIMITING ? CONSTRAINTS
                  : flags & IDLE     ? IDLE_ACTIONS
                                     : families[kind];
    step.marks = (flags ? 0 : BUSY) | (flags & OPTIONAL ? 0 : LIVE);
    Numbers *family = &f->family[step.family];
    if (!(f->outcomes.len || PUSH(f->budget, f->outcomes, NULL)) || !RESERVE(f->budget, f->steps, f->steps.len + 1) ||
        !PUSH(f->budget, *family, (u32)f->steps.len))
        return false;
    f->steps.at[f->steps.len++] = step;
    return true;
}

void forest_retire(Forest *f, int32_t group) {
    for (Numbers *family = f->family + STATE_TESTS; family < f->family + FAMILIES; family++) {
        size_t kept = 0;
        for (size_t i = 0; i < family->len; i++)
            if (f->steps.at[family->at[i]].group != group)
                family->at[kept++] = family->at[i];
        family->len = kept;
    }
}

void forest_forget(Forest *f, u32 number) {
    Step *step = &f->steps.at[number];
    free_nodes(f, step);
    for (size_t i = 0; i < step->own_outcomes.len; i++)
        free_outcome(f, step->own_outcomes.at[i]);
    for (size_t i = 0; i < step->own_bundles.len; i++) {
        RELEASE(f->budget, f->bundles.at[step->own_bundles.at[i]].places);
        RELEASE(f->budget, f->bundles.at[step->own_bundles.at[i]].key);
    }
    RELEASE(f->budget, step->own_outcomes);
    RELEASE(f->budget, step->own_bundles);
    RELEASE(f->budget, step->outcomes);
    RELEASE(f->budget, step->bundles);
    RELEASE(f->budget, step->sparse);
    step->root = UNKNOWN;
    step->paths = 0;
}

void forest_free(Forest *f) {
    for (u32 i = 0; i < f->steps.len; i++)
        forest_forget(f, i);
    for (size_t i = 0; i < f->lists.len; i++)
        RELEASE(f->budget, f->lists.at[i]);
    for (size_t i = 0; i < FAMILIES; i++)
        RELEASE(f->budget, f->family[i]);
    RELEASE(f->budget, f->steps);
    RELEASE(f->budget, f->nodes);
    RELEASE(f->budget, f->cells);
    RELEASE(f->budget, f->outcomes);
    RELEASE(f->budget, f->free_outcomes);
    RELEASE(f->budget, f->bundles);
    RELEASE(f->budget, f->tag_lists);
    RELEASE(f->budget, f->test_lists);
    RELEASE(f->budget, f->lists);
    RELEASE(f->budget, f->key);
    RELEASE(f->budget, f->stamps);
}
