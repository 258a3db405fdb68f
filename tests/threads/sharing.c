/* Threads that run at once on one heap: atomics, fibers that move, and every feature together. */
#include "harness.h"

enum {
    WORKERS = 3,
    PUSHES = 20000,
    FIBERS = 5,
    RESUMES = 600,
    SLOTS = 64,
    ROUNDS = 2500,
};

static neap_mutator *open_busy(neap_step step) {
    return heap_open(
        (neap_options){.step = step, .max_mutators = WORKERS + 1, .young_budget = 256 * KIB});
}

struct stack {
    neap_word top;
    atomic_uint_fast64_t popped;
};

static void push_and_pop(neap_mutator *mutator, struct worker *worker) {
    struct stack *const stack = worker->context;
    neap_function *const function = function_new(mutator, false);
    for (uint64_t value = 1; value <= PUSHES; value++) {
        CHECK_OK(mutator, neap_frame_enter(mutator, function));
        struct node *const node = node_new(mutator, NULL, tree_new(mutator, 2), value);
        neap_word top = neap_atomic_load(&stack->top);
        do {
            node->left = (struct node *)top;
        } while (!neap_atomic_compare_exchange(mutator, &stack->top, &top, (neap_word)node,
                                               NEAP_REPR_REF));
        neap_frame_leave(mutator);
        for (top = neap_atomic_load(&stack->top); value % 8 != 0;) {
            const struct node *const taken = (struct node *)top;
            if (neap_atomic_compare_exchange(mutator, &stack->top, &top, (neap_word)taken->left,
                                             NEAP_REPR_REF)) {
                CHECK(tree_is_whole(taken->right, 2));
                atomic_fetch_add_explicit(&stack->popped, taken->value, memory_order_relaxed);
                break;
            }
        }
    }
}

TEST(a_lock_free_stack_loses_nothing, NEAP_STEP_STABLE) {
    neap_mutator *const first = open_busy(step);
    struct stack stack = {0};
    CHECK_OK(first, neap_global_add(first, neap_slots_of(&stack.top, 1, NEAP_REPR_REF)));
    workers_run(first, WORKERS, (struct worker){.work = push_and_pop, .context = &stack});
    uint64_t sum = stack.popped;
    for (const struct node *node = (struct node *)stack.top; node != NULL; node = node->left) {
        sum += node->value;
    }
    CHECK(sum == (uint64_t)WORKERS * PUSHES * (PUSHES + 1) / 2);
    heap_close(first);
}

/* Each frame holds a tree, whose depth follows from the frame's. */
static void run_fiber(neap_mutator *mutator, neap_function *function, uint64_t *random) {
    for (uint32_t steps = random_below(random, 40); steps != 0; steps--) {
        const uint32_t depth = neap_frame_depth(mutator);
        CHECK(depth == 0 || tree_is_whole((struct node *)*neap_frame_locals(mutator), depth % 6));
        if (depth == 0 || random_below(random, 15) < 8) {
            CHECK_OK(mutator, neap_frame_call(mutator, function, 1, NULL, 0));
            const struct node *const tree = tree_new(mutator, (depth + 1) % 6);
            *neap_frame_locals(mutator) = (neap_word)tree;
        } else {
            scribble(mutator, KIB);
            neap_frame_leave(mutator);
        }
    }
}

static void resume_fibers(neap_mutator *mutator, struct worker *worker) {
    neap_word *const idle = worker->context;
    neap_function *const function = function_new(mutator, true);
    neap_fiber *const home = neap_fiber_current(mutator);
    uint64_t random = worker->index;
    for (int round = 0; round < RESUMES; round++) {
        neap_word *const slot = &idle[random_below(&random, FIBERS)];
        const neap_word fiber = neap_atomic_exchange(mutator, slot, 0, NEAP_REPR_REF);
        if (fiber != 0) {
            neap_fiber_switch(mutator, (neap_fiber *)fiber);
            run_fiber(mutator, function, &random);
            neap_fiber_switch(mutator, home);
            neap_atomic_store(mutator, slot, fiber, NEAP_REPR_REF);
        }
        if (round % 16 == 0) {
            neap_collect_step(mutator, 0);
        }
    }
}

TEST(fibers_move_between_threads, NEAP_STEP_STABLE) {
    neap_mutator *const first = open_busy(step);
    neap_word idle[FIBERS] = {0};
    CHECK_OK(first, neap_global_add(first, neap_slots_of(idle, FIBERS, NEAP_REPR_REF)));
    for (int i = 0; i < FIBERS; i++) {
        neap_store(first, &idle[i], neap_fiber_new(first));
    }
    workers_run(first, WORKERS, (struct worker){.work = resume_fibers, .context = idle});
    heap_close(first);
}

/* What the workers pass each other. Once it is published it does not change. */
struct parcel {
    struct node *tree;
    neap_weak *weak;           /* to the tree */
    neap_ephemeron *ephemeron; /* from the tree to another */
    neap_buffer *buffer;       /* of the tree, as many times as its depth */
    neap_object *extra;
    uint64_t depth;
    uint32_t hash; /* of the tree */
};
NEAP_TYPE(parcel_type, struct parcel, tree, weak, ephemeron, buffer, extra);

struct depot {
    neap_word slots[SLOTS];
    atomic_int finalizers; /* attached, less those that ran */
    atomic_int owners;     /* made, less those that were dropped */
    bool forgets;
};

struct owner {
    struct depot *depot;
};

static void drop_owner(neap_object *object) {
    ((struct owner *)object)->depot->owners--;
}

NEAP_DESCRIPTOR(owner_descriptor, struct owner, "Owner", .operations = {.drop = drop_owner});
NEAP_PAYLOAD(owner_type, struct owner, owner_descriptor);

static void check_parcel(neap_mutator *mutator, const struct parcel *parcel) {
    CHECK(tree_is_whole(parcel->tree, parcel->depth));
    const neap_ephemeron ephemeron = neap_ephemeron_load(mutator, parcel->ephemeron);
    CHECK(neap_weak_target(mutator, parcel->weak) == parcel->tree);
    CHECK(ephemeron.key == parcel->tree && tree_is_whole(ephemeron.value, 1));
    CHECK(parcel->buffer->length == parcel->depth);
    CHECK(*(struct node **)neap_buffer_at(parcel->buffer, parcel->depth - 1) == parcel->tree);
    CHECK(neap_identity_hash(mutator, parcel->tree) == parcel->hash);
    CHECK(neap_identity_hash(mutator, parcel->buffer->storage) ==
          neap_identity_hash(mutator, parcel->buffer->storage));
}

static void finalize_tree(neap_mutator *mutator, neap_object *tree, void *depot) {
    (void)mutator;
    CHECK(tree_is_whole(tree, ((struct node *)tree)->value));
    ((struct depot *)depot)->finalizers--;
}

static struct node *try_tree(neap_mutator *mutator, uint64_t depth) {
    struct node *tree = NULL;
    NEAP_ROOTS(mutator, &tree);
    for (uint64_t level = 1; level <= depth && (tree != NULL || level == 1); level++) {
        tree = NEAP_NEW(mutator, node_type, (struct node){tree, tree, level});
    }
    return tree;
}

static neap_object *try_extra(neap_mutator *mutator, struct depot *depot, uint64_t *random) {
    const neap_layout *const refs = neap_layout_at(mutator, NEAP_BUILTIN_REFS);
    switch (random_below(random, 32)) {
    case 0:
        return neap_alloc(mutator, refs, 4096 + random_below(random, 4096));
    case 1:
        return neap_fiber_new(mutator);
    case 2:
        return neap_alloc_stable(mutator, refs, random_below(random, 64));
    case 3: {
        struct owner *const owner = NEAP_NEW(mutator, owner_type, (struct owner){depot});
        depot->owners += owner != NULL;
        return owner;
    }
    default:
        return neap_alloc(mutator, refs, random_below(random, 256));
    }
}

/* Returns null if an allocation fails. */
static struct parcel *try_parcel(neap_mutator *mutator, struct depot *depot, uint64_t *random) {
    struct parcel made = {.depth = 1 + random_below(random, 5)};
    NEAP_ROOTS(mutator, &made.tree, &made.weak, &made.ephemeron, &made.buffer, &made.extra);
    if ((made.tree = try_tree(mutator, made.depth)) == NULL ||
        (made.weak = neap_weak_new(mutator, made.tree)) == NULL ||
        (made.extra = try_tree(mutator, 1)) == NULL ||
        (made.ephemeron = neap_ephemeron_new(mutator, made.tree, made.extra)) == NULL ||
        (made.extra = try_extra(mutator, depot, random)) == NULL ||
        (made.buffer = neap_buffer_new(mutator, neap_layout_at(mutator, NEAP_BUILTIN_REFS), 0)) ==
            NULL) {
        return NULL;
    }
    for (uint64_t i = 0; i < made.depth; i++) {
        if (neap_buffer_push_word(mutator, made.buffer, (neap_word)made.tree, NEAP_REPR_REF) !=
            NEAP_OK) {
            return NULL;
        }
    }
    made.hash = neap_identity_hash(mutator, made.tree);
    return NEAP_NEW(mutator, parcel_type, made);
}

static bool count_object(neap_object *object, void *count) {
    (void)object;
    return ++*(size_t *)count < 1000;
}

/* Calls that use the heap's tables. Near the limit some are refused, which must do no harm. */
static void use_tables(neap_mutator *mutator, struct depot *depot, struct parcel *parcel,
                       uint64_t *random) {
    const neap_layout_spec spec = neap_layout_object("Late", NEAP_SHAPE_STR);
    neap_handle *handle = NULL;
    size_t count = 0;
    switch (random_below(random, 400)) {
    case 0 ... 9:
        depot->finalizers +=
            neap_finalizer_attach(mutator, parcel->tree, finalize_tree, depot) == NEAP_OK;
        neap_finalizers_run(mutator, SIZE_MAX);
        break;
    case 10 ... 14:
        if (neap_pin(mutator, parcel) == NEAP_OK) {
            neap_mutator_step_out(mutator);
            nap();
            neap_mutator_step_in(mutator);
            check_parcel(mutator, parcel);
            CHECK_OK(mutator, neap_unpin(mutator, parcel));
        }
        break;
    case 15 ... 24:
        if ((handle = neap_handle_new(mutator, parcel)) != NULL) {
            neap_collect_step(mutator, 0);
            check_parcel(mutator, handle->object);
        }
        neap_handle_free(mutator, handle);
        break;
    case 25 ... 29:
        neap_function_release(neap_function_named(mutator, "late", NEAP_HINT_NONE));
        neap_layout_register(mutator, &spec);
        neap_external_charge(mutator, 4096);
        neap_external_charge(mutator, -4096);
        CHECK(neap_heap_stats(mutator).footprint <= neap_heap_stats(mutator).limit);
        break;
    case 30:
        neap_heap_walk(mutator, count_object, &count);
        CHECK(count != 0);
        break;
    case 31:
        CHECK(neap_heap_verify(mutator) != NEAP_CORRUPT);
        break;
    case 32:
        neap_collect(mutator, random_below(random, 3));
        break;
    case 33:
        if (depot->forgets &&
            neap_global_add(mutator, neap_slots_of(&parcel, 1, NEAP_REPR_REF)) == NEAP_OK) {
            neap_heap_hold_still(mutator);
            neap_poll(mutator);
            neap_heap_let_move(mutator);
            check_parcel(mutator, parcel);
            CHECK_OK(mutator, neap_global_remove(mutator, &parcel));
        }
        break;
    default:
        break;
    }
}

static void trade_parcels(neap_mutator *mutator, struct worker *worker) {
    struct depot *const depot = worker->context;
    neap_function *const function = function_new(mutator, false);
    uint64_t random = worker->index;
    for (int round = 0; round < ROUNDS; round++) {
        CHECK_OK(mutator, neap_frame_enter(mutator, function));
        struct parcel *parcel = NULL;
        while ((parcel = try_parcel(mutator, depot, &random)) == NULL) {
            CHECK_OK(mutator, neap_last_error(mutator)->status != NEAP_RETRY);
            CHECK_OK(mutator, neap_poll_room(mutator, 0));
        }
        parcel = neap_frame_return_ref(mutator, parcel);
        neap_word *const slot = &depot->slots[random_below(&random, SLOTS)];
        const neap_word other =
            random_below(&random, 4) == 0
                ? neap_atomic_exchange(mutator, slot, (neap_word)parcel, NEAP_REPR_REF)
                : neap_atomic_load(slot);
        check_parcel(mutator, parcel);
        if (other != 0) {
            check_parcel(mutator, (struct parcel *)other);
            use_tables(mutator, depot, (struct parcel *)other, &random);
        }
    }
}

static void trade(neap_options options, uint64_t ballast_depth, bool forgets) {
    options.max_mutators = WORKERS + 1;
    neap_mutator *const first = heap_open(options);
    struct depot depot = {.forgets = forgets};
    CHECK_OK(first, neap_global_add(first, neap_slots_of(depot.slots, SLOTS, NEAP_REPR_REF)));
    const neap_handle *const ballast = neap_handle_new(first, tree_new(first, ballast_depth));
    workers_run(first, WORKERS, (struct worker){.work = trade_parcels, .context = &depot});
    CHECK(tree_is_whole(ballast->object, ballast_depth));
    CHECK_OK(first, neap_global_remove(first, depot.slots));
    neap_collect(first, NEAP_COLLECT_FULL);
    neap_finalizers_run(first, SIZE_MAX);
    neap_collect(first, NEAP_COLLECT_FULL);
    CHECK(depot.finalizers == 0 && depot.owners == 0);
    CHECK(neap_heap_stats(first).peak_footprint <= neap_heap_stats(first).limit);
    heap_close(first);
}

TEST(every_feature_at_once, NEAP_STEP_STABLE) {
    trade((neap_options){.step = step}, 1, true);
}

TEST(every_feature_near_a_limit, NEAP_STEP_STABLE) {
    trade((neap_options){.step = step, .limit = 3 * MIB}, 14, true);
}

TEST(every_feature_with_helpers, NEAP_STEP_STABLE) {
    trade((neap_options){.step = step, .markers = 3, .young_budget = 256 * KIB}, 14, false);
}

TEST(every_feature_in_slices, NEAP_STEP_YOUNG) {
    trade((neap_options){.step = step, .pause_microseconds = 100}, 14, false);
}

TEST(every_feature_with_helpers_and_clearing_in_slices, NEAP_STEP_YOUNG) {
    trade(
        (neap_options){
            .step = step, .markers = 2, .pause_microseconds = 100, .loads_weak_slots = true},
        14, false);
}

/* Keeps the last 2 MiB of what it makes, so that most objects survive. */
static void keep_recent(neap_mutator *mutator, struct worker *worker) {
    enum {
        KEPT = 2 * MIB / 32,
    };
    struct node **recent = refs_new(mutator, KEPT);
    NEAP_ROOTS(mutator, &recent);
    for (size_t i = 0; i < (size_t)16 * KEPT; i++) {
        struct node *const node = node_new(mutator, NULL, NULL, i);
        NEAP_STORE(mutator, recent[i % KEPT], node);
        neap_poll(mutator);
    }
    *(atomic_int *)worker->context = 1;
}

TEST(an_idle_arena_leaves_room_to_reach_a_poll, NEAP_STEP_YOUNG) {
    for (int round = 0; round < 4; round++) {
        neap_mutator *const first = heap_open((neap_options){
            .step = step, .limit = (8 + 8 * (size_t)(round / 2)) * MIB, .max_mutators = 2});
        scribble(first, 2 * MIB);
        atomic_int done = 0;
        struct worker worker = {.work = keep_recent, .context = &done};
        worker_start(first, &worker);
        await_polling(first, &done, round % 2);
        worker_join(first, &worker);
        heap_close(first);
    }
}
