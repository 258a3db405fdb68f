// Binary trees, as in the Benchmarks Game: one of depth 19, and then many of depths 4 to 18 beside
// a long-lived one of depth 18. `trees` builds them bottom-up, and `topdown` by mutation.

#include "tests/bench/bench.h"

typedef struct Tree {
    struct Tree *left;
    struct Tree *right;
} Tree;
TYPE(tree_type, Tree, left, right);

typedef Tree *Builder(Heap *heap, int depth);

static Tree *build_bottom_up(Heap *heap, int depth) {
    if (depth == 0) {
        return NEW(heap, tree_type, (Tree){NULL, NULL});
    }
    Tree *left = build_bottom_up(heap, depth - 1);
    HOLD(heap, &left);
    Tree *right = build_bottom_up(heap, depth - 1);
    return NEW(heap, tree_type, (Tree){left, right});
}

static void populate(Heap *heap, Tree *tree, int depth) {
    Tree *left = NEW(heap, tree_type, (Tree){NULL, NULL});
    STORE(heap, tree->left, left);
    Tree *right = NEW(heap, tree_type, (Tree){NULL, NULL});
    STORE(heap, tree->right, right);
    if (depth > 1) {
        populate(heap, left, depth - 1);
        populate(heap, right, depth - 1);
    }
}

static Tree *build_top_down(Heap *heap, int depth) {
    Tree *tree = NEW(heap, tree_type, (Tree){NULL, NULL});
    HOLD(heap, &tree);
    populate(heap, tree, depth);
    return tree;
}

// Counts the nodes, which are dead afterwards.
static uint64_t consume(Tree *tree) {
    uint64_t count = tree->left == NULL ? 1 : 1 + consume(tree->left) + consume(tree->right);
    release(tree);
    return count;
}

static size_t tree_bytes(int depth) {
    return ((size_t)2 << depth) * FOOTPRINT(sizeof(Tree));
}

static uint64_t churn(Heap *heap, Builder *build, Site *site, int depth, size_t count) {
    // A few KiB need no more than the safepoint that ends each frame.
    bool large = tree_bytes(depth) > 16384;
    uint64_t nodes = 0;
    for (size_t i = 0; i < count; i++) {
        if (large) {
            reserve(heap, tree_bytes(depth));
        }
        frame_enter(heap, site);
        nodes += consume(build(heap, depth));
        frame_leave(heap);
    }
    return nodes;
}

static uint64_t run(Heap *heap, Parameters parameters, Builder *build) {
    int deepest = sized_depth(parameters.size, 18, 1);
    Site *site = site_new(heap, "tree", true);
    uint64_t checksum = churn(heap, build, site, deepest + 1, 1);

    reserve(heap, tree_bytes(deepest));
    Tree *long_lived = build(heap, deepest);
    ROOTS(heap, &long_lived);
    for (int depth = 4; depth <= deepest; depth += 2) {
        size_t count = times(parameters.scale, ((size_t)1 << 22) >> depth);
        checksum = mix(checksum, churn(heap, build, site, depth, count));
    }
    return mix(checksum, consume(long_lived));
}

uint64_t run_trees(Heap *heap, Parameters parameters) {
    return run(heap, parameters, build_bottom_up);
}

uint64_t run_topdown(Heap *heap, Parameters parameters) {
    return run(heap, parameters, build_top_down);
}
