/* Hashes of values. A tree without a cycle is hashed whole, from its leaves up, so the hash of a
 * shared object can be remembered. One with a cycle is hashed by its top alone. Whether there is a
 * cycle depends on the tree and not on its objects, so equal values take the same way. */
#include "gc/value/node.h"

enum {
    TOP_DEPTH = SHALLOW,
    TOP_STEPS = 1024,
};

struct hashing {
    struct mutator *m;
    struct map known; /* from an object to its hash */
    bool top_only;
    bool has_cycle;
    neap_status status;
};

struct level {
    struct node node;
    uint64_t hash;
    size_t work; /* under this node, but for what has been remembered */
};

ALWAYS_INLINE uint64_t combine(uint64_t hash, uint64_t word) {
    const __uint128_t product = (__uint128_t)(hash ^ word) * 0x9e3779b97f4a7c15;
    return ((uint64_t)product ^ (uint64_t)(product >> 64)) + (hash << 23 | hash >> 41) + 1;
}

static uint64_t combine_packed(uint64_t hash, struct packed packed) {
    const size_t bytes = packed.count * packed.stride;
    uint64_t word = 0;
    size_t at = 0;
    for (; at + sizeof word <= bytes; at += sizeof word) {
        hash = combine(hash, word_at(packed.bytes + at, 0));
    }
    for (; at < bytes; at++) {
        word = word << 8 | packed.bytes[at];
    }
    return combine(combine(hash, word), bytes);
}

/* Sets `hash` and returns true, unless the node's children are needed for it. */
ALWAYS_INLINE bool hash_at_once(struct hashing *hashing, const struct head *head,
                                const struct node *node, uint64_t *hash) {
    if (head->kind == HEAD_SCALAR) {
        *hash = scalar_key(head->bits, head->repr);
        return true;
    }
    const neap_operations *const operations = &node->layout->spec.operations;
    *hash = combine(bits_mix(node_run_layout(node)->id), node->is_buffer);
    if (operations->hash != NULL || has_own_equality(node->layout)) {
        *hash = combine(*hash, operations->hash != NULL ? operations->hash(node->words) : 0);
        return true;
    }
    if (has_identity(node) && !node->is_object) {
        hashing->status = fail_no_identity(hashing->m, node);
        return true;
    }
    if (has_identity(node)) {
        *hash = combine(*hash, neap_identity_hash(&hashing->m->public, (void *)node->words));
        return true;
    }
    const struct map_entry *const known = node->is_object && hashing->known.count != 0
                                              ? map_find(&hashing->known, (uintptr_t)node->words)
                                              : NULL;
    *hash = known != NULL ? known->value : combine(*hash, node_choice(node));
    return known != NULL;
}

/* Takes the next child, after all the scalars that it can hash without the help of the stack. */
ALWAYS_INLINE bool next_child(const struct mutator *m, struct level *level, struct place *child) {
    struct node *const node = &level->node;
    if (rest_is_scalars(node)) {
        const neap_word *const words = node_run_base(node);
        const neap_repr repr = node_run_layout(node)->spec.element->words[0];
        const uint32_t end = node_run_end(node);
        uint64_t hash = level->hash;
        for (uint32_t at = node->at; at < end; at++) {
            hash = combine(hash, scalar_key(word_at(words, at), repr));
        }
        level->hash = hash;
        level->work += end - node->at;
        return false;
    }
    const neap_field *named;
    return node_next(m, node, child, &named);
}

/* Ends a level that has no children left, and gives its hash to the one above. */
ALWAYS_INLINE bool finish_level(struct hashing *hashing, struct level *level) {
    if (node_run_layout(&level->node)->stride_bytes % 8 != 0) {
        const struct packed packed = node_packed(&level->node);
        level->hash = combine_packed(level->hash, packed);
        level->work += packed.count / 16;
    }
    level[-1].hash = combine(level[-1].hash, level->hash);
    if (level->work < WORTH_REMEMBERING || !level->node.is_object || hashing->top_only) {
        level[-1].work += level->work;
        return true;
    }
    struct map_entry *const entry =
        map_insert(tables_of(hashing->m), &hashing->known, (uintptr_t)level->node.words);
    if (entry != NULL) {
        entry->value = level->hash;
    }
    return entry != NULL;
}

/* Level zero of the stack stands above the value, and gathers its hash. */
static neap_status hash_levels(struct hashing *hashing, struct stack *stack, struct place place) {
    struct mutator *const m = hashing->m;
    for (size_t steps = 0;; steps++) {
        struct level *level = stack_push(m, stack, sizeof *level);
        struct head head;
        if (level == NULL) {
            return fail_no_walk(m);
        }
        if (head_at(m, place, &head, &level->node) != NEAP_OK) {
            return NEAP_CORRUPT;
        }
        level->work = 0;
        level[-1].work++;
        level[-1].hash += head.tag;
        const struct node *const halfway = &(level - stack->count / 2)->node;
        if (hash_at_once(hashing, &head, &level->node, &level->hash) ||
            (hashing->top_only && (stack->count > TOP_DEPTH || steps >= TOP_STEPS))) {
            level[-1].hash = combine(level[-1].hash, level->hash);
            level--;
            stack->count--;
        } else if (stack->count > SHALLOW && halfway->words == level->node.words &&
                   halfway->layout == level->node.layout) {
            hashing->has_cycle = true;
            return NEAP_OK;
        }
        while (stack->count > 1 && !next_child(m, level, &place)) {
            if (!finish_level(hashing, level--)) {
                return fail_no_walk(m);
            }
            stack->count--;
        }
        if (stack->count == 1) {
            return NEAP_OK;
        }
    }
}

static neap_status hash_value(struct hashing *hashing, struct place place, uint64_t *hash) {
    struct level in_frame[2 * SHALLOW];
    struct stack stack = STACK_IN(in_frame);
    in_frame[stack.count++] = (struct level){.hash = 0x243f6a8885a308d3};
    const neap_status status = hash_levels(hashing, &stack, place);
    *hash = combine(((struct level *)stack.items)->hash, 0);
    stack_free(hashing->m, &stack, sizeof *in_frame);
    if (hashing->known.capacity != 0) {
        map_free(tables_of(hashing->m), &hashing->known);
    }
    return status;
}

neap_status neap_value_hash(neap_mutator *mutator, const neap_layout *layout, const void *value,
                            uint64_t *hash) {
    struct hashing hashing = {.m = inner(mutator)};
    struct place top;
    if (place_given(hashing.m, layout, value, &top) != NEAP_OK) {
        return NEAP_BAD_ARGUMENT;
    }
    neap_status status = hash_value(&hashing, top, hash);
    if (hashing.has_cycle) {
        hashing.top_only = true;
        status = hash_value(&hashing, top, hash);
    }
    return status != NEAP_OK ? status : hashing.status;
}
