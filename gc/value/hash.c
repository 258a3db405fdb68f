/* Hashes of values. A tree without a cycle is hashed whole, from its leaves up, so the hash of a
 * shared object can be remembered. One with a cycle is hashed by its top alone. Whether there is a
 * cycle depends on the tree and not on its objects, so equal values take the same way.
 *
 * The walk's note on an object is its hash. */
#include "gc/value/node.h"

enum {
    TOP_DEPTH = SHALLOW,
    TOP_STEPS = 1024,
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

static uint64_t combine_packed(uint64_t hash, const struct node *node) {
    const uint8_t *const start = packed_bytes(node);
    const size_t bytes = (size_t)node->length * node->layout->stride_bytes;
    uint64_t word = 0;
    size_t at = 0;
    for (; at + sizeof word <= bytes; at += sizeof word) {
        hash = combine(hash, word_at(start + at, 0));
    }
    for (; at < bytes; at++) {
        word = word << 8 | start[at];
    }
    return combine(combine(hash, word), bytes);
}

/* Sets `hash` and returns true, unless the node's children are needed for it. */
ALWAYS_INLINE bool hash_at_once(struct walk *walk, const struct head *head, const struct node *node,
                                uint64_t *hash) {
    if (!head->is_node) {
        *hash = scalar_key(head->bits, head->repr);
        return true;
    }
    const neap_operations *const operations = &node->layout->spec.operations;
    *hash = combine(bits_mix(node->layout->id), node->is_buffer);
    if (operations->hash != NULL || has_own_equality(node->layout)) {
        *hash = combine(*hash, operations->hash != NULL ? operations->hash(node->words) : 0);
        return true;
    }
    if (has_identity(node)) {
        *hash = combine(*hash, node_identity(walk, node));
        return true;
    }
    const struct map_entry *const known = node->is_object && walk->notes.count != 0
                                              ? map_find(&walk->notes, (uintptr_t)node->words)
                                              : NULL;
    *hash = known != NULL ? known->value : combine(*hash, node_choice(node));
    return known != NULL;
}

/* Takes the next child, after all the scalars that it can hash without the help of the stack. */
ALWAYS_INLINE bool next_child(const struct mutator *m, struct level *level, struct place *child) {
    struct node *const node = &level->node;
    if (rest_is_scalars(node)) {
        const neap_word *const words = node_run_base(node);
        const neap_repr repr = node->layout->spec.element->words[0];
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

/* Ends a level that has no children left, and gives its hash to the one above. Fails with false. */
ALWAYS_INLINE bool finish_level(struct walk *walk, struct level *level, bool top_only) {
    if (is_packed(&level->node)) {
        level->hash = combine_packed(level->hash, &level->node);
        level->work += level->node.length / 16;
    }
    level[-1].hash = combine(level[-1].hash, level->hash);
    if (level->work < WORTH_REMEMBERING || !level->node.is_object || top_only) {
        level[-1].work += level->work;
        return true;
    }
    struct map_entry *const note = walk_note(walk, (uintptr_t)level->node.words);
    if (note != NULL) {
        note->value = level->hash;
    }
    return note != NULL;
}

/* Level zero of the stack stands above the value, and gathers its hash. Returns false if a cycle or
 * a failure kept it from that. */
static bool hash_levels(struct walk *walk, struct place place, bool top_only) {
    struct level *const above = walk->levels;
    above->hash = 0x243f6a8885a308d3;
    above->work = 0;
    walk->depth = 1;
    for (size_t steps = 0; steps == 0 || walk->depth > 1; steps++) {
        struct level *level = walk_push(walk, sizeof *level);
        struct head head;
        if (level == NULL || !head_at(walk, place, &head, &level->node)) {
            return false;
        }
        level->work = 0;
        level[-1].work++;
        level[-1].hash += head.tag;
        const struct node *const halfway = &(level - walk->depth / 2)->node;
        if (hash_at_once(walk, &head, &level->node, &level->hash) ||
            (top_only && (walk->depth > TOP_DEPTH || steps >= TOP_STEPS))) {
            level[-1].hash = combine(level[-1].hash, level->hash);
            level--;
            walk->depth--;
        } else if (walk->depth > SHALLOW && halfway->words == level->node.words &&
                   halfway->layout == level->node.layout) {
            return false;
        }
        for (; walk->depth > 1 && !next_child(walk->m, level, &place); walk->depth--) {
            if (!finish_level(walk, level--, top_only)) {
                return false;
            }
        }
    }
    return true;
}

neap_status neap_value_hash(neap_mutator *mutator, const neap_layout *layout, const void *value,
                            uint64_t *hash) {
    struct walk walk;
    struct place top;
    walk_start(&walk, mutator);
    if (place_given(&walk, layout, value, &top)) {
        if (!hash_levels(&walk, top, false) && walk.status == NEAP_OK) {
            map_free(tables_of(walk.m), &walk.notes);
            hash_levels(&walk, top, true);
        }
        *hash = combine(((struct level *)walk.levels)->hash, 0);
    }
    return walk_end(&walk);
}
