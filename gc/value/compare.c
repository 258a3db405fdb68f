/* Equality and order.
 *
 * Two values are ordered by the first difference in a depth-first walk of their trees. Where a
 * cycle makes that walk endless and it finds none, the first difference in a breadth-first walk
 * decides. Each of the two is a lexicographic order, so together they are total. Skipping a cycle
 * and going on, as is sound for equality, would make the order intransitive; for the same reason
 * the order does not skip an object that both sides share.
 *
 * Objects known to be equal are joined in a union-find forest, which bounds the work on DAGs. */
#include "gc/value/node.h"

struct comparison {
    struct mutator *m;
    bool needs_order;  /* otherwise any difference will do */
    struct map parent; /* the forest, by address; a root has no entry */
    neap_status status;
};

#define ORDER_OF(left, right) (((left) > (right)) - ((left) < (right)))

static uint64_t find_root(struct comparison *comparison, const neap_word *object) {
    uint64_t at = (uintptr_t)object;
    struct map_entry *below = NULL;
    for (struct map_entry *link; (link = map_find(&comparison->parent, at)) != NULL; below = link) {
        at = link->value;
        if (below != NULL) {
            below->value = at;
        }
    }
    return at;
}

static bool are_joined(struct comparison *comparison, const struct node nodes[2]) {
    /* An object is its own root before it has been walked, and even if it has a cycle. */
    if (nodes[0].words == nodes[1].words) {
        return !comparison->needs_order ||
               map_find(&comparison->parent, (uintptr_t)nodes[0].words + 1) != NULL;
    }
    return comparison->parent.count != 0 &&
           find_root(comparison, nodes[0].words) == find_root(comparison, nodes[1].words);
}

/* An object that was found equal to itself is noted under the odd address after its own. */
static void join(struct comparison *comparison, const struct node nodes[2]) {
    const uint64_t left = find_root(comparison, nodes[0].words);
    const uint64_t right = find_root(comparison, nodes[1].words);
    struct map_entry *const link = map_insert(tables_of(comparison->m), &comparison->parent,
                                              left != right ? left : (uintptr_t)nodes[0].words + 1);
    if (link == NULL) {
        comparison->status = fail_no_walk(comparison->m);
    } else {
        link->value = right;
    }
}

static int compare_packed(const struct node nodes[2], size_t *work) {
    const struct packed left = node_packed(&nodes[0]);
    const struct packed right = node_packed(&nodes[1]);
    const size_t common = size_min(left.count, right.count);
    *work += common / 32;
    int order = common != 0 ? memcmp(left.bytes, right.bytes, common * left.stride) : 0;
    if (order != 0 && left.stride != 1) {
        size_t at = 0;
        while (packed_at(left, at) == packed_at(right, at)) {
            at++;
        }
        order = ORDER_OF(packed_at(left, at), packed_at(right, at));
    }
    return order != 0 ? order : ORDER_OF(left.count, right.count);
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
        comparison->status =
            fail(comparison->m, NEAP_BAD_LAYOUT,
                 "layout '%.120s' has `equals` but no `compare`, so it has no order", spec->name);
    }
    return 1;
}

/* Addresses would change the order when objects move, so they only break a tie between hashes. */
static int compare_identities(struct comparison *comparison, const struct node nodes[2]) {
    if (!nodes[0].is_object) {
        comparison->status = fail_no_identity(comparison->m, &nodes[0]);
        return 1;
    }
    uint32_t hashes[2] = {0, 0};
    for (int side = 0; comparison->needs_order && side < 2; side++) {
        hashes[side] = neap_identity_hash(&comparison->m->public, (void *)nodes[side].words);
    }
    return hashes[0] != hashes[1] ? ORDER_OF(hashes[0], hashes[1])
                                  : ORDER_OF((uintptr_t)nodes[0].words, (uintptr_t)nodes[1].words);
}

/* Compares two heads. If they are equal and there are children to compare, it sets `descends`. */
ALWAYS_INLINE int compare_heads(struct comparison *comparison, const struct place places[2],
                                struct node nodes[2], bool *descends) {
    struct head left;
    struct head right;
    *descends = false;
    if (head_at(comparison->m, places[0], &left, &nodes[0]) != NEAP_OK ||
        head_at(comparison->m, places[1], &right, &nodes[1]) != NEAP_OK) {
        comparison->status = NEAP_CORRUPT;
        return 1;
    }
    if (left.kind != right.kind || left.tag != right.tag) {
        return left.kind != right.kind ? ORDER_OF(left.kind, right.kind)
                                       : ORDER_OF(left.tag, right.tag);
    }
    if (left.kind == HEAD_SCALAR) {
        return left.bits == right.bits
                   ? 0
                   : ORDER_OF(scalar_key(left.bits, left.repr), scalar_key(right.bits, left.repr));
    }
    if (nodes[0].layout != nodes[1].layout) {
        return ORDER_OF(nodes[0].layout->id, nodes[1].layout->id);
    }
    if (has_own_equality(nodes[0].layout)) {
        return compare_by_operations(comparison, nodes);
    }
    if (has_identity(&nodes[0])) {
        return compare_identities(comparison, nodes);
    }
    if (node_run_layout(&nodes[0]) != node_run_layout(&nodes[1])) {
        return ORDER_OF(node_run_layout(&nodes[0])->id, node_run_layout(&nodes[1])->id);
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

/* Takes the next pair of children. At the end of either node it sets `order` by what is left. */
ALWAYS_INLINE bool next_pair(const struct comparison *comparison, struct node nodes[2],
                             struct place places[2], size_t *work, int *order) {
    if (rest_is_scalars(&nodes[0])) {
        skip_identical(nodes, work);
    }
    const neap_field *named;
    const bool left = node_next(comparison->m, &nodes[0], &places[0], &named);
    const bool right = node_next(comparison->m, &nodes[1], &places[1], &named);
    ++*work;
    if (left && right) {
        return true;
    }
    *order = left != right                                       ? left - right
             : node_run_layout(&nodes[0])->stride_bytes % 8 != 0 ? compare_packed(nodes, work)
                                                                 : 0;
    return false;
}

struct pair {
    struct node nodes[2];
    size_t work; /* under this pair, but for what has been remembered */
};

/* Compares two heads, and pushes their nodes if those have children to compare. */
ALWAYS_INLINE struct pair *open_pair(struct comparison *comparison, struct stack *stack,
                                     const struct place places[2], int *order) {
    struct pair *const pair = stack_push(comparison->m, stack, sizeof *pair);
    if (pair == NULL) {
        comparison->status = fail_no_walk(comparison->m);
        *order = 1;
        return NULL;
    }
    bool descends;
    pair->work = 0;
    *order = compare_heads(comparison, places, pair->nodes, &descends);
    if (*order == 0 && descends) {
        return pair;
    }
    stack->count--;
    return NULL;
}

/* The earliest difference by depth, and then from left to right. A pair whose objects are joined
 * can be skipped, since a difference below it would lie below an earlier pair too. */
static OUT_OF_LINE int compare_by_breadth(struct comparison *comparison,
                                          const struct place top[2]) {
    struct pair in_frame[SHALLOW];
    struct stack queue = STACK_IN(in_frame);
    struct pair current = {0};
    struct place places[2] = {top[0], top[1]};
    int order = 0;
    for (size_t taken = 0;;) {
        const struct pair *const opened = open_pair(comparison, &queue, places, &order);
        if (opened != NULL && opened->nodes[0].is_object) {
            join(comparison, opened->nodes);
        }
        bool more = order == 0 && taken != 0 &&
                    next_pair(comparison, current.nodes, places, &current.work, &order);
        while (!more && order == 0 && taken < queue.count) {
            current = ((struct pair *)queue.items)[taken++];
            more = next_pair(comparison, current.nodes, places, &current.work, &order);
        }
        if (!more || comparison->status != NEAP_OK) {
            break;
        }
    }
    stack_free(comparison->m, &queue, sizeof current);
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

/* Sets `endless`, and returns zero, if it cannot decide. */
static int compare_by_depth(struct comparison *comparison, const struct place top[2],
                            bool *endless) {
    struct pair in_frame[2 * SHALLOW];
    struct stack stack = STACK_IN(in_frame);
    struct cycle cycles[2] = {{0, 0}, {0, 0}};
    struct place places[2] = {top[0], top[1]};
    int order = 0;
    do {
        if (open_pair(comparison, &stack, places, &order) != NULL && stack.count > SHALLOW &&
            is_endless((struct pair *)stack.items, stack.count - 1, comparison->needs_order,
                       cycles)) {
            *endless = true;
            break;
        }
        while (order == 0 && stack.count != 0) {
            struct pair *const pair = (struct pair *)stack.items + stack.count - 1;
            if (next_pair(comparison, pair->nodes, places, &pair->work, &order) || order != 0 ||
                --stack.count == 0) {
                break;
            }
            if (pair->work >= WORTH_REMEMBERING && pair->nodes[0].is_object) {
                join(comparison, pair->nodes);
            } else {
                pair[-1].work += pair->work;
            }
        }
    } while (order == 0 && stack.count != 0 && comparison->status == NEAP_OK);
    stack_free(comparison->m, &stack, sizeof *in_frame);
    return order;
}

static neap_status compare(neap_mutator *mutator, const neap_layout *layout, const void *left,
                           const void *right, bool needs_order, int *order) {
    struct comparison comparison = {inner(mutator), needs_order, {0}, NEAP_OK};
    struct place top[2];
    if (place_given(comparison.m, layout, left, &top[0]) != NEAP_OK ||
        place_given(comparison.m, layout, right, &top[1]) != NEAP_OK) {
        return NEAP_BAD_ARGUMENT;
    }
    bool endless = false;
    int found = compare_by_depth(&comparison, top, &endless);
    if (endless && comparison.status == NEAP_OK) {
        found = compare_by_breadth(&comparison, top);
    }
    if (comparison.parent.capacity != 0) {
        map_free(tables_of(comparison.m), &comparison.parent);
    }
    *order = ORDER_OF(found, 0);
    return comparison.status;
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
