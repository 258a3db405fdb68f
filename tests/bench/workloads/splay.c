// A splay tree of 8,000 nodes, each of which holds a payload of 63 objects. Each step inserts a
// random key and removes its neighbour, so payloads live long and old nodes are rewired all the
// time. The shape of the load is that of Octane's Splay.

#include "tests/bench/bench.h"

enum {
    PAYLOAD_DEPTH = 4,
    LESS = 0,
    GREATER = 1
};

typedef struct Numbers {
    uint64_t values[10];
} Numbers;
LEAF_TYPE(numbers_type, Numbers);

// Two pairs, or at depth 0 some numbers and a string.
typedef struct Pair {
    void *first;
    void *second;
} Pair;
TYPE(pair_type, Pair, first, second);

typedef struct Node {
    struct Node *side[2];
    Pair *payload;
    uint64_t key;
} Node;
TYPE(node_type, Node, side[0], side[1], payload);

typedef struct Splay {
    Node *root;
} Splay;
TYPE(splay_type, Splay, root);

static Pair *payload_new(Heap *heap, int depth, uint64_t key) {
    void *first = depth > 0 ? (void *)payload_new(heap, depth - 1, key)
                            : NEW(heap, numbers_type, (Numbers){{key, 1, 2, 3, 4, 5, 6, 7, 8, 9}});
    HOLD(heap, &first);
    void *second = depth > 0 ? (void *)payload_new(heap, depth - 1, key + 1)
                             : bytes_new(heap, 32, (uint8_t)key);
    return NEW(heap, pair_type, (Pair){first, second});
}

static void payload_release(Pair *pair, int depth) {
    if (depth > 0) {
        payload_release(pair->first, depth - 1);
        payload_release(pair->second, depth - 1);
    } else {
        release(pair->first);
        release(pair->second);
    }
    release(pair);
}

// Reads one leaf, which the key chooses.
static uint64_t payload_digest(const Pair *pair, uint64_t key) {
    for (int depth = 0; depth < PAYLOAD_DEPTH; depth++) {
        pair = (key >> depth & 1) != 0 ? pair->first : pair->second;
    }
    return ((const Numbers *)pair->first)->values[0] + bytes_digest(pair->second);
}

// Top-down. Returns the new root: the node with the key, or else a neighbour of it.
static Node *splay(Heap *heap, Node *node, uint64_t key) {
    Node *roots[2] = {NULL, NULL}; // of the trees of nodes that have been passed, by side
    Node *edges[2] = {NULL, NULL}; // the node of each that is nearest the key
    while (key != node->key) {
        int way = key > node->key;
        Node *child = node->side[way];
        if (child != NULL && key != child->key && (key > child->key) == way) {
            STORE(heap, node->side[way], child->side[!way]);
            STORE(heap, child->side[!way], node);
            node = child;
            child = node->side[way];
        }
        if (child == NULL) {
            break;
        }
        if (edges[!way] != NULL) {
            STORE(heap, edges[!way]->side[way], node);
        } else {
            roots[!way] = node;
        }
        edges[!way] = node;
        node = child;
    }
    for (int way = LESS; way <= GREATER; way++) {
        if (edges[way] != NULL) {
            STORE(heap, edges[way]->side[!way], node->side[way]);
            STORE(heap, node->side[way], roots[way]);
        }
    }
    return node;
}

// The serial number in the low half keeps the keys distinct.
static void insert(Heap *heap, Splay *tree, Random *random, size_t serial) {
    uint64_t key = (uint64_t)random_bits(random) << 32 | (uint32_t)serial;
    Pair *payload = payload_new(heap, PAYLOAD_DEPTH, key);
    Node *node = NEW(heap, node_type, (Node){.payload = payload, .key = key});
    if (tree->root != NULL) {
        Node *near = splay(heap, tree->root, key);
        int way = key > near->key;
        STORE(heap, node->side[way], near->side[way]);
        STORE(heap, node->side[!way], near);
        STORE(heap, near->side[way], NULL);
    }
    STORE(heap, tree->root, node);
}

static uint64_t remove_neighbour_of_root(Heap *heap, const Splay *tree) {
    Node *root = tree->root;
    int way = root->side[LESS] != NULL ? LESS : GREATER;
    Node *neighbour = splay(heap, root->side[way], root->key);
    STORE(heap, root->side[way], neighbour->side[way]);
    uint64_t digest = payload_digest(neighbour->payload, neighbour->key);
    if (FREES_BY_HAND) {
        payload_release(neighbour->payload, PAYLOAD_DEPTH);
    }
    release(neighbour);
    return digest;
}

uint64_t run_splay(Heap *heap, Parameters parameters) {
    Splay *tree = NEW(heap, splay_type, (Splay){NULL});
    ROOTS(heap, &tree);
    Site *site = site_new(heap, "update", false);
    Random random = {7};
    size_t nodes = times(parameters.size, 8000);
    size_t steps = nodes + times(parameters.scale, 200000);
    uint64_t checksum = 0;
    for (size_t step = 0; step < steps; step++) {
        frame_enter(heap, site);
        insert(heap, tree, &random, step);
        if (step >= nodes) {
            checksum = mix(checksum, remove_neighbour_of_root(heap, tree));
        }
        frame_leave(heap);
    }
    return checksum;
}
