// What the runtime of a dynamic language asks of a collector. Each workload builds trees of the
// objects of objects.h from the top down, reads them, and keeps some.

#include "tests/bench/workloads/objects.h"

enum {
    CLASSES = 40,
    MOST_FIELDS = 2 * FIXED_FIELDS - 1, // so that every layout has as many on average
    TREE_DEPTH = 5,                     // 63 objects on average
    TREE_ROOM = 65536,                  // in bytes, ample for one tree
    ROUND_TREES = 8,
};

typedef struct Program {
    Vector *classes;
    Random random;
} Program;

// One layout's two recursive functions.
typedef struct Trees {
    Layout layout;
    Object *(*build)(Heap *heap, Program *program, int depth);
    uint64_t (*consume)(Object *tree); // which is dead afterwards
} Trees;

// Two fields in three hold an object, so no branch on a field's kind can be predicted.
INLINE Object *build(Trees trees, Heap *heap, Program *program, int depth) {
    Class *class = program->classes->items[random_below(&program->random, CLASSES)];
    Object *object = object_new(heap, trees.layout, class, random_bits(&program->random));
    HOLD(heap, &object);
    for (size_t i = 0; i < field_count(trees.layout, class); i++) {
        uint32_t bits = random_bits(&program->random);
        if (depth > 0 && bits > UINT32_MAX / 3) {
            set_object(heap, trees.layout, object, i, trees.build(heap, program, depth - 1));
        } else {
            set_number(trees.layout, object, i, bits);
        }
    }
    return object;
}

INLINE uint64_t consume(Trees trees, Object *object) {
    uint64_t checksum = object->serial + object->class->field_count;
    for (size_t i = 0; i < field_count(trees.layout, object->class); i++) {
        Object *child = get_object(trees.layout, object, i);
        checksum = mix(checksum,
                       child != NULL ? trees.consume(child) : get_number(trees.layout, object, i));
    }
    object_release(trees.layout, object);
    return checksum;
}

#define TREES(name, layout) ((Trees){layout, build_##name, consume_##name})
#define DEFINE_TREES(name, layout)                                                                 \
    static uint64_t consume_##name(Object *tree);                                                  \
    static Object *build_##name(Heap *heap, Program *program, int depth) {                         \
        return build(TREES(name, layout), heap, program, depth);                                   \
    }                                                                                              \
    static uint64_t consume_##name(Object *tree) {                                                 \
        return consume(TREES(name, layout), tree);                                                 \
    }
LAYOUTS(DEFINE_TREES)

static Program program_new(Heap *heap) {
    Vector *classes = vector_new(heap, CLASSES);
    HOLD(heap, &classes);
    for (size_t i = 0; i < CLASSES; i++) {
        Class *class = NEW(heap, class_type, (Class){classes->items[i / 2], 1 + i % MOST_FIELDS});
        STORE(heap, classes->items[i], class);
    }
    return (Program){classes, {9}};
}

// Builds a tree, and reads it unless `index` is in the table. There it is kept, and the one that it
// replaces is read.
static uint64_t serve(Heap *heap, Trees trees, Program *program, Vector *table, size_t index) {
    Object *tree = trees.build(heap, program, TREE_DEPTH);
    if (index < table->length) {
        Object *replaced = table->items[index];
        STORE(heap, table->items[index], tree);
        tree = replaced;
    }
    return tree != NULL ? trees.consume(tree) : 0;
}

typedef struct Load {
    size_t kept;     // trees in the table
    size_t requests; // once the table is full; one in four replaces a tree
    bool collects;   // after every ROUND_TREES of those
} Load;

static uint64_t run_load(Heap *heap, Trees trees, Load load) {
    Program program = program_new(heap);
    Vector *table = NULL;
    ROOTS(heap, &program.classes, &table);
    table = vector_new(heap, load.kept);
    Site *site = site_new(heap, "request", false);
    uint64_t checksum = 0;
    for (size_t i = 0; i < load.kept + load.requests; i++) {
        size_t index = i < load.kept ? i : random_below(&program.random, 4 * load.kept);
        reserve(heap, TREE_ROOM);
        frame_enter(heap, site);
        checksum = mix(checksum, serve(heap, trees, &program, table, index));
        frame_leave(heap);
        if (load.collects && i >= load.kept && i % ROUND_TREES == 0) {
            collect(heap);
        }
    }
    return checksum;
}

// Neap's limit does not count malloc buffers, where libgc's counts the objects that stand for them.
// So Neap keeps only the share of the limit that is not the buffers'.
static void leave_room_for_buffers(Heap *heap, size_t limit) {
#if defined(BENCH_STEP)
    const size_t object = FOOTPRINT(sizeof(Traced));
    const size_t buffer = FOOTPRINT(FIXED_FIELDS * sizeof(Word));
    require(heap, neap_heap_set_limit(heap, limit / (object + buffer) * object) == NEAP_OK);
#else
    (void)heap;
    (void)limit;
#endif
}

static uint64_t run_layout(Heap *heap, Parameters parameters, Trees trees) {
    if (trees.layout == TRACED && parameters.limit != 0) {
        leave_room_for_buffers(heap, parameters.limit);
    }
    return run_load(heap, trees,
                    (Load){times(parameters.size, 8192), times(parameters.scale, 120000), false});
}

#define DEFINE_WORKLOAD(name, layout)                                                              \
    uint64_t run_##name(Heap *heap, Parameters parameters) {                                       \
        return run_layout(heap, parameters, TREES(name, layout));                                  \
    }
LAYOUTS(DEFINE_WORKLOAD)

// A program that asks for a full collection every few trees, and keeps only 400 KB.
uint64_t run_explicit(Heap *heap, Parameters parameters) {
    size_t requests = ROUND_TREES * times(parameters.scale, 2000);
    return run_load(heap, TREES(tailed, TAILED),
                    (Load){times(parameters.size, 128), requests, true});
}

// An interpreter's stack of NaN-boxed values, in malloc memory and written with no barrier.
typedef struct Stack {
    Word *slots;
    size_t count;
} Stack;

#if defined(BENCH_STEP)
static void trace_stack(neap_tracer *tracer, void *context) {
    const Stack *stack = context;
    neap_trace_slots(tracer, neap_slots_of(stack->slots, (uint32_t)stack->count, NEAP_REPR_NANBOX));
}
#endif

static void stack_open(Heap *heap, Stack *stack, size_t count) {
    *stack = (Stack){malloc(count * sizeof(Word)), count};
    if (stack->slots == NULL) {
        errx(EXIT_FAILURE, "out of memory");
    }
    for (size_t i = 0; i < count; i++) {
        stack->slots[i] = box_number((uint32_t)i);
    }
#if defined(BENCH_STEP)
    require(heap, neap_roots_add(heap, trace_stack, stack) == NEAP_OK);
#elif defined(BENCH_LIBGC)
    GC_add_roots(stack->slots, stack->slots + count);
#endif
    (void)heap;
}

// No boundary calls a root callback, so a frame hands over the slot that it wrote.
INLINE void frame_leave_with(Heap *heap, Word *slot) {
#if defined(BENCH_STEP) && BENCH_STEP == 3
    neap_frame_return(heap, neap_slots_of(slot, 1, NEAP_REPR_NANBOX));
#else
    (void)slot;
    frame_leave(heap);
#endif
}

// A stack of 262,144 slots, of which half come to hold a tree of 3 objects. Each call makes and
// reads a tree of 7, and overwrites one slot.
uint64_t run_roots(Heap *heap, Parameters parameters) {
    static Stack stack;
    stack_open(heap, &stack, times(parameters.size, 262144));
    Program program = program_new(heap);
    ROOTS(heap, &program.classes);
    Site *site = site_new(heap, "call", false);
    uint64_t checksum = 0;
    for (size_t i = 0; i < stack.count + times(parameters.scale, 1000000); i++) {
        Word *slot = &stack.slots[i < stack.count ? i : random_below(&program.random, stack.count)];
        frame_enter(heap, site);
        checksum = mix(checksum, consume_tailed(build_tailed(heap, &program, 2)));
        Object *old = unbox_object(*slot);
        checksum = mix(checksum, old != NULL ? consume_tailed(old) : unbox_number(*slot));
        *slot = i % 2 == 0 ? box_object(build_tailed(heap, &program, 1)) : box_number((uint32_t)i);
        frame_leave_with(heap, slot);
    }
    return checksum;
}
