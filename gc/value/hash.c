/* Hashes of values. A tree without a cycle is hashed whole, from its leaves up, so the hash of a
 * shared object can be remembered. One with a cycle is hashed by its top alone. Whether there is a
 * cycle depends on the tree and not on its objects, so equal values take the same way. */
#include "gc/value/node.h"

#include <string.h>

enum {
    TOP_DEPTH = SHALLOW,
    TOP_STEPS = 1024,
};

struct hashing {
    struct mutator *m;
    struct map known; /* from an object to its hash */
    bool top_only;
    bool has_cycle;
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
        memcpy(&word, packed.bytes + at, sizeof word);
        hash = combine(hash, word);
    }
    for (word = 0; at < bytes; at++) {
        word = word << 8 | packed.bytes[at];
    }
    return combine(combine(hash, word), bytes);
}

/* Sets `hash` and returns true, unless the node's children are needed for it. */
ALWAYS_INLINE bool hash_at_once(struct hashing *hashing, const struct head *head, uint64_t *hash) {
    if (head->kind == HEAD_SCALAR) {
        *hash = scalar_key(head);
        return true;
    }
    const struct node *const node = &head->node;
    const neap_operations *const operations = &node->layout->spec.operations;
    *hash = combine(bits_mix(node_run_layout(node)->id), node->is_buffer);
    if (operations->hash != NULL || has_own_equality(node->layout)) {
        *hash = combine(*hash, operations->hash != NULL ? operations->hash(node->words) : 0);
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
        map_insert(hashing->m->heap, &hashing->known, (uintptr_t)level->node.words);
    if (entry != NULL) {
        entry->value = level->hash;
    }
    return entry != NULL;
}

/* Level zero of the stack stands above the value, and gathers its hash. */
static neap_status hash_levels(struct hashing *hashing, struct stack *stack, struct place place) {
    struct mutator *const m = hashing->m;
    struct level *level = (struct level *)stack->items;
    for (size_t steps = 0;; steps++) {
        struct head head;
        uint64_t hash;
        if (head_at(m, place, &head) != NEAP_OK) {
            return NEAP_CORRUPT;
        }
        level->work++;
        level->hash += head.tag;
        if (hash_at_once(hashing, &head, &hash) ||
            (hashing->top_only && (stack->count == TOP_DEPTH || steps >= TOP_STEPS))) {
            level->hash = combine(level->hash, hash);
        } else {
            level = stack_push(m->heap, stack, sizeof *level);
            if (level == NULL) {
                return fail_no_walk(m);
            }
            *level = (struct level){head.node, hash, 0};
            const struct node *const halfway = &(level - stack->count / 2)->node;
            if (stack->count > SHALLOW && halfway->words == head.node.words &&
                halfway->layout == head.node.layout) {
                hashing->has_cycle = true;
                return NEAP_OK;
            }
        }
        const neap_field *named;
        while (stack->count > 1 && !node_next(m, &level->node, &place, &named)) {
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
    stack_free(hashing->m->heap, &stack, sizeof *in_frame);
    if (hashing->known.capacity != 0) {
        map_free(hashing->m->heap, &hashing->known);
    }
    return status;
}

neap_status neap_value_hash(neap_mutator *mutator, const neap_layout *layout, const void *value,
                            uint64_t *hash) {
    struct hashing hashing = {.m = inner(mutator)};
    neap_status status = check_value(hashing.m, layout, value);
    if (status == NEAP_OK) {
        status = hash_value(&hashing, place_of(value, layout, 0), hash);
    }
    if (hashing.has_cycle) {
        hashing.top_only = true;
        status = hash_value(&hashing, place_of(value, layout, 0), hash);
    }
    return status;
}
