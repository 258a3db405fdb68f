// A persistent 8-way trie of 262,144 keys, carried round a loop. Each update copies the path to a
// random key, and the version before it dies.

#include "tests/bench/bench.h"

enum {
    BITS = 3,
    FANOUT = 1 << BITS
};

typedef struct Value {
    uint64_t number;
} Value;
LEAF_TYPE(value_type, Value);

// Its children are branches, or values at depth 1.
typedef struct Branch {
    void *at[FANOUT];
} Branch;
TYPE(branch_type, Branch, at[0], at[1], at[2], at[3], at[4], at[5], at[6], at[7]);

// `node` may be null, and is dead afterwards.
static void *with(Heap *heap, void *node, int depth, uint32_t key, uint64_t number) {
    if (depth == 0) {
        release(node);
        return NEW(heap, value_type, (Value){number});
    }
    static const Branch empty;
    const Branch *old = node != NULL ? node : &empty;
    void *child = with(heap, old->at[key % FANOUT], depth - 1, key / FANOUT, number);
    HOLD(heap, &child);
    Branch *copy = NEW(heap, branch_type, *old);
    copy->at[key % FANOUT] = child;
    release(node);
    return copy;
}

static uint64_t digest(const void *node, int depth) {
    if (node == NULL || depth == 0) {
        return node != NULL ? ((const Value *)node)->number : 0;
    }
    uint64_t checksum = 0;
    for (int i = 0; i < FANOUT; i++) {
        checksum = mix(checksum, digest(((const Branch *)node)->at[i], depth - 1));
    }
    return checksum;
}

static uint64_t update_all(Heap *heap, int depth, size_t updates) {
    Branch *root = NULL;
    ROOTS(heap, &root);
    Random random = {3};
    for (size_t i = 0; i < updates; i++) {
        root = with(heap, root, depth, random_bits(&random), i);
        frame_loop(heap);
    }
    return digest(root, depth);
}

uint64_t run_trie(Heap *heap, Parameters parameters) {
    frame_enter(heap, site_new(heap, "updates", false));
    uint64_t checksum =
        update_all(heap, sized_depth(parameters.size, 6, BITS), times(parameters.scale, 2500000));
    frame_leave(heap);
    return checksum;
}
