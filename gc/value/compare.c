/* Equality and order.
 *
 * Two values are ordered by the first difference in a depth-first walk of their trees. Where a
 * cycle makes that walk endless and it finds none, the first difference in a breadth-first walk
 * decides. Each of the two is a lexicographic order, so together they are total. Skipping a cycle
 * and going on, as is sound for equality, would make the order intransitive; for the same reason
 * the order does not skip an object that both sides share.
 *
 * Objects known to be equal are joined in a union-find forest, which bounds the work on DAGs. The
 * walk's note on an object is its parent, and a root has none. */
#include "gc/value/node.h"

struct comparison {
    bool needs_order; /* otherwise any difference will do */
    struct walk walk;
};

#define ORDER_OF(left, right) (((left) > (right)) - ((left) < (right)))

static uint64_t find_root(struct walk *walk, const neap_word *object) {
    uint64_t at = (uintptr_t)object;
    struct map_entry *below = NULL;
    for (struct map_entry *link; (link = map_find(&walk->notes, at)) != NULL; below = link) {
        at = link->value;
        if (below != NULL) {
            below->value = at;
        }
    }
    return at;
}

static bool are_joined(struct comparison *comparison, const struct node nodes[2]) {
    struct walk *const walk = &comparison->walk;
    /* An object is its own root before it has been walked, and even if it has a cycle. */
    if (nodes[0].words == nodes[1].words) {
        return !comparison->needs_order ||
               map_find(&walk->notes, (uintptr_t)nodes[0].words + 1) != NULL;
    }
    return walk->notes.count != 0 &&
           find_root(walk, nodes[0].words) == find_root(walk, nodes[1].words);
}

/* An object that was found equal to itself is noted under the odd address after its own. */
static void join(struct walk *walk, const struct node nodes[2]) {
    const uint64_t left = find_root(walk, nodes[0].words);
    const uint64_t right = find_root(walk, nodes[1].words);
    struct map_entry *const link =
        walk_note(walk, left != right ? left : (uintptr_t)nodes[0].words + 1);
    if (link != NULL) {
        link->value = right;
    }
}

static int compare_packed(const struct node *left, const struct node *right, size_t *work) {
    const size_t stride = left->layout->stride_bytes;
    const size_t common = size_min(left->length, right->length);
    *work += common / 32;
    int order = common != 0 ? memcmp(packed_bytes(left), packed_bytes(right), common * stride) : 0;
    if (order != 0 && stride != 1) {
        size_t at = 0;
        while (packed_at(left, at) == packed_at(right, at)) {
            at++;
        }
        order = ORDER_OF(packed_at(left, at), packed_at(right, at));
    }
    return order != 0 ? order : ORDER_OF(left->length, right->length);
}

static int compare_by_operations(struct comparison *comparison, const struct node nodes[2]) {
    const neap_layout_spec *const spec = &nodes[0].layout->spec;
    if (spec->operations.compare != NULL && (comparison->needs_order || !spec->operations.equals)) {
        return spec->operations.compare(nodes[0].words, nodes[1].words);
    }
    if (spec->operations.equals(nodes[0].words, nodes[1].words)) {
        return 0;
    }
    if (comparison->needs_order) {
        comparison->walk.status =
            fail(comparison->walk.m, NEAP_BAD_LAYOUT,
                 "layout '%.120s' has `equals` but no `compare`, so it has no order", spec->name);
    }
    return 1;
}

/* Addresses would change the order when objects move, so they only break a tie between hashes. */
static int compare_identities(struct comparison *comparison, const struct node nodes[2]) {
    if (nodes[0].is_object && !comparison->needs_order) {
        return nodes[0].words != nodes[1].words;
    }
    const uint32_t left = node_identity(&comparison->walk, &nodes[0]);
    const uint32_t right = node_identity(&comparison->walk, &nodes[1]);
    return left != right ? ORDER_OF(left, right)
                         : ORDER_OF((uintptr_t)nodes[0].words, (uintptr_t)nodes[1].words);
}

/* Buffers sort together, by the layout of the buffer itself, and only then by their storage's. */
static int compare_layouts(const struct node nodes[2]) {
    uint64_t keys[2];
    for (int side = 0; side < 2; side++) {
        const uint32_t id = nodes[side].layout->id;
        keys[side] =
            (uint64_t)(nodes[side].is_buffer ? neap_object_layout_id(nodes[side].words) : id)
                << 32 |
            id;
    }
    return ORDER_OF(keys[0], keys[1]);
}

/* Compares two heads. If they are equal and there are children to compare, it sets `descends`. */
ALWAYS_INLINE int compare_heads(struct comparison *comparison, const struct place places[2],
                                struct node nodes[2], bool *descends) {
    struct head left;
    struct head right;
    if (!head_at(&comparison->walk, places[0], &left, &nodes[0]) ||
        !head_at(&comparison->walk, places[1], &right, &nodes[1])) {
        return 1;
    }
    if (left.is_node != right.is_node || left.tag != right.tag) {
        return left.is_node != right.is_node ? left.is_node - right.is_node
                                             : ORDER_OF(left.tag, right.tag);
    }
    if (!left.is_node) {
        return left.bits == right.bits
                   ? 0
                   : ORDER_OF(scalar_key(left.bits, left.repr), scalar_key(right.bits, left.repr));
    }
    if (nodes[0].layout != nodes[1].layout || nodes[0].is_buffer != nodes[1].is_buffer) {
        return compare_layouts(nodes);
    }
    if (has_own_equality(nodes[0].layout)) {
        return compare_by_operations(comparison, nodes);
    }
    if (has_identity(&nodes[0])) {
        return compare_identities(comparison, nodes);
    }
    *descends = !nodes[0].is_object || !are_joined(comparison, nodes);
    return ORDER_OF(node_choice(&nodes[0]), node_choice(&nodes[1]));
}

/* Passes over the scalars that have the same bits on both sides. */
static void skip_identical(struct node nodes[2], size_t *work) {
    enum {
        BLOCK = 64
    };
    const char *const left = (const char *)node_run_base(&nodes[0]);
    const char *const right = (const char *)node_run_base(&nodes[1]);
    const size_t end = size_min(node_run_end(&nodes[0]), node_run_end(&nodes[1]));
    size_t at = nodes[0].at;
    while (at + BLOCK <= end &&
           memcmp(left + 8 * at, right + 8 * at, BLOCK * sizeof(neap_word)) == 0) {
        at += BLOCK;
    }
    while (at < end && word_at(left, at) == word_at(right, at)) {
        at++;
    }
    *work += (at - nodes[0].at) / 4;
    nodes[0].at = nodes[1].at = (uint32_t)at;
}

struct pair {
    struct node nodes[2];
    size_t work; /* under this pair, but for what has been remembered */
};

/* Takes the next pair of children. At the end of either node it sets `order` by what is left. */
ALWAYS_INLINE bool next_pair(const struct mutator *m, struct pair *pair, struct place places[2],
                             int *order) {
    struct node *const nodes = pair->nodes;
    if (rest_is_scalars(&nodes[0])) {
        skip_identical(nodes, &pair->work);
    }
    const neap_field *named;
    const bool left = node_next(m, &nodes[0], &places[0], &named);
    const bool right = node_next(m, &nodes[1], &places[1], &named);
    pair->work++;
    if (left && right) {
        return true;
    }
    *order =
        is_packed(&nodes[0]) ? compare_packed(&nodes[0], &nodes[1], &pair->work) : left - right;
    return false;
}

/* Compares two heads, and pushes their nodes if those have children to compare. */
ALWAYS_INLINE struct pair *open_pair(struct comparison *comparison, const struct place places[2],
                                     int *order) {
    struct pair *const pair = walk_push(&comparison->walk, sizeof *pair);
    if (pair == NULL) {
        *order = 1;
        return NULL;
    }
    bool descends = false;
    pair->work = 0;
    *order = compare_heads(comparison, places, pair->nodes, &descends);
    if (*order == 0 && descends) {
        return pair;
    }
    comparison->walk.depth--;
    return NULL;
}

/* The earliest difference by depth, and then from left to right, with the stack as a queue. A pair
 * whose objects are joined can be skipped, since a difference below it would lie below an earlier
 * pair too. */
static OUT_OF_LINE int compare_by_breadth(struct comparison *comparison,
                                          const struct place top[2]) {
    struct walk *const walk = &comparison->walk;
    struct place places[2] = {top[0], top[1]};
    size_t done = 0;
    int order = 0;
    walk->depth = 0;
    do {
        const struct pair *const opened = open_pair(comparison, places, &order);
        if (opened != NULL && opened->nodes[0].is_object) {
            join(walk, opened->nodes);
        }
        while (order == 0 && done < walk->depth &&
               !next_pair(walk->m, (struct pair *)walk->levels + done, places, &order)) {
            done++;
        }
    } while (order == 0 && done < walk->depth && walk->status == NEAP_OK);
    return order;
}

/* What the path down one side has shown: from depth `from` on, it repeats itself. */
struct cycle {
    size_t period;
    size_t from;
};

/* Whether the walk would go down for ever and find no difference. Two periodic sequences that agree
 * for the sum of their periods always do. Equality need not be sure, and stops at any cycle. */
static bool is_endless(const struct pair *path, size_t depth, bool needs_order,
                       struct cycle cycles[2]) {
    bool repeats = true;
    for (int side = 0; side < 2; side++) {
        const struct node *const node = &path[depth].nodes[side];
        const size_t back = cycles[side].period != 0 ? cycles[side].period : depth - depth / 2;
        const struct node *const earlier = &path[depth - back].nodes[side];
        const bool same = node->words == earlier->words && node->layout == earlier->layout;
        if (same && !needs_order) {
            return true;
        }
        if (same && cycles[side].period == 0) {
            cycles[side] = (struct cycle){back, depth};
        }
        repeats &= same;
    }
    return repeats && depth >= cycles[0].from + cycles[1].from;
}

static int compare_by_depth(struct comparison *comparison, const struct place top[2]) {
    struct walk *const walk = &comparison->walk;
    struct cycle cycles[2] = {{0, 0}, {0, 0}};
    struct place places[2] = {top[0], top[1]};
    int order = 0;
    do {
        if (open_pair(comparison, places, &order) != NULL && walk->depth > SHALLOW &&
            is_endless(walk->levels, walk->depth - 1, comparison->needs_order, cycles)) {
            return compare_by_breadth(comparison, top);
        }
        while (order == 0 && walk->depth != 0) {
            struct pair *const pair = (struct pair *)walk->levels + walk->depth - 1;
            if (next_pair(walk->m, pair, places, &order) || order != 0 || --walk->depth == 0) {
                break;
            }
            if (pair->work >= WORTH_REMEMBERING && pair->nodes[0].is_object) {
                join(walk, pair->nodes);
            } else {
                pair[-1].work += pair->work;
            }
        }
    } while (order == 0 && walk->depth != 0 && walk->status == NEAP_OK);
    return order;
}

static neap_status compare(neap_mutator *mutator, const neap_layout *layout, const void *left,
                           const void *right, bool needs_order, int *order) {
    struct comparison comparison;
    comparison.needs_order = needs_order;
    struct place top[2];
    walk_start(&comparison.walk, mutator);
    if (place_given(&comparison.walk, layout, left, &top[0]) &&
        place_given(&comparison.walk, layout, right, &top[1])) {
        const int found = compare_by_depth(&comparison, top);
        *order = ORDER_OF(found, 0);
    }
    return walk_end(&comparison.walk);
}

neap_status neap_value_equals(neap_mutator *mutator, const neap_layout *layout, const void *left,
                              const void *right, bool *equal) {
    int order = 1;
    const neap_status status = compare(mutator, layout, left, right, false, &order);
    *equal = status == NEAP_OK && order == 0;
    return status;
}

neap_status neap_value_compare(neap_mutator *mutator, const neap_layout *layout, const void *left,
                               const void *right, int *order) {
    return compare(mutator, layout, left, right, true, order);
}
