// Full collections of a heap in which everything is alive. Only the collections are timed.
//
// Each layout of objects.h is marked as a binary tree. A warm one has 8,191 objects, which fit in
// cache. A cold one has 2 million, linked in random order, so that the hardware cannot prefetch it.

#include "tests/bench/workloads/objects.h"

#if !FREES_BY_HAND

#include "tests/bench/workloads/table.h"

// Field 0 holds a number, once the tree is made.
enum {
    LEFT = 1,
    RIGHT = 2
};

static void time_collections(Heap *heap, Parameters parameters, size_t objects, size_t rounds) {
    // Not timed: what building left behind is freed, and the marker's own memory touched.
    collect(heap);
    rounds = times(parameters.scale, rounds);
    uint64_t start = now();
    for (size_t i = 0; i < rounds; i++) {
        collect(heap);
    }
    *parameters.marking = (Marking){now() - start, rounds * objects};
}

// Objects that have left the young regions, each holding the one before in its field 0.
static Object *chain_new(Heap *heap, Layout layout, size_t count) {
    Class *class = NEW(heap, class_type, (Class){NULL, FIXED_FIELDS});
    Object *chain = NULL;
    ROOTS(heap, &class, &chain);
    for (size_t i = 0; i < count; i++) {
        Object *object = object_new(heap, layout, class, i);
        if (chain != NULL) {
            set_object(heap, layout, object, 0, chain);
        }
        chain = object;
        safepoint(heap);
    }
    collect(heap);
    return chain;
}

// Makes a tree of the objects, in preorder.
static void link_tree(Heap *heap, Layout layout, Object *const *objects, size_t count) {
    Object *root = objects[0];
    for (size_t i = 0; i < FIXED_FIELDS; i++) {
        set_number(layout, root, i, (uint32_t)count);
    }
    const size_t starts[] = {[LEFT] = 1, [RIGHT] = 1 + count / 2, [RIGHT + 1] = count};
    for (size_t side = LEFT; side <= RIGHT; side++) {
        if (starts[side] < starts[side + 1]) {
            set_object(heap, layout, root, side, objects[starts[side]]);
            link_tree(heap, layout, objects + starts[side], starts[side + 1] - starts[side]);
        }
    }
}

static Object *tree_new(Heap *heap, Layout layout, size_t count, bool shuffled) {
    Object **objects = malloc(count * sizeof *objects);
    if (objects == NULL) {
        errx(EXIT_FAILURE, "out of memory");
    }
    // Nothing collects from here on, so the array need not be a root.
    objects[count - 1] = chain_new(heap, layout, count);
    for (size_t i = count - 1; i > 0; i--) {
        objects[i - 1] = get_object(layout, objects[i], 0);
    }
    Random random = {10};
    for (size_t i = count - 1; shuffled && i > 0; i--) {
        size_t other = random_below(&random, i + 1);
        Object *object = objects[i];
        objects[i] = objects[other];
        objects[other] = object;
    }
    link_tree(heap, layout, objects, count);
    Object *tree = objects[0];
    free(objects);
    return tree;
}

static uint64_t tree_digest(Layout layout, Object *tree) {
    if (tree == NULL) {
        return 0;
    }
    uint64_t left = tree_digest(layout, get_object(layout, tree, LEFT));
    return mix(mix(tree->serial, left), tree_digest(layout, get_object(layout, tree, RIGHT)));
}

static uint64_t mark_tree(Heap *heap, Parameters parameters, Layout layout, bool cold) {
    size_t count = times(parameters.size, cold ? (1 << 21) - 1 : (1 << 13) - 1);
    Object *tree = tree_new(heap, layout, count, cold);
    ROOTS(heap, &tree);
    time_collections(heap, parameters, count, cold ? 3 : 1000);
    return tree_digest(layout, tree);
}

#define DEFINE_WORKLOADS(name, layout)                                                             \
    uint64_t run_mark_##name(Heap *heap, Parameters parameters) {                                  \
        return mark_tree(heap, parameters, layout, false);                                         \
    }                                                                                              \
    uint64_t run_mark_##name##_cold(Heap *heap, Parameters parameters) {                           \
        return mark_tree(heap, parameters, layout, true);                                          \
    }
LAYOUTS(DEFINE_WORKLOADS)

uint64_t run_mark_gib(Heap *heap, Parameters parameters) {
    Random random = {1};
    Vector *table = build_table(heap, times(parameters.size, (size_t)1 << 30), &random);
    ROOTS(heap, &table);
    time_collections(heap, parameters, table->length * (DOCUMENT_TEXTS + DOCUMENT_ELEMENTS), 2);
    return digest(table);
}

#endif
