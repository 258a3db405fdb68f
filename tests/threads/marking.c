/* Marking on several threads, and in slices. */
#include "harness.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    DEPTH = 16,
    CHAIN = 20000,
    PATIENCE = 2000, /* collections, for a helper to get the processor in one of them */
};

/* Collects until a helper has joined in. Each object must be marked by exactly one marker. */
static void collect_with_help(neap_mutator *mutator) {
    neap_collect(mutator, NEAP_COLLECT_FULL);
    const neap_stats start = neap_heap_stats(mutator);
    neap_stats now = start;
    uint64_t each = 0;
    for (uint64_t round = 1;
         round < 3 || now.objects_marked_by_helpers == start.objects_marked_by_helpers; round++) {
        CHECK(round < PATIENCE);
        neap_collect(mutator, NEAP_COLLECT_FULL);
        now = neap_heap_stats(mutator);
        each = round == 1 ? now.objects_marked - start.objects_marked : each;
        CHECK(now.objects_marked - start.objects_marked == round * each);
        CHECK(now.bytes_live == start.bytes_live);
    }
}

/* A tree, and an array that leads to its nodes a second time. */
static neap_handle *plant(neap_mutator *mutator) {
    neap_handle *const tree = neap_handle_new(mutator, tree_new(mutator, DEPTH));
    struct node **const nodes = refs_new(mutator, ((size_t)1 << DEPTH) - 1);
    nodes[0] = tree->object;
    for (size_t i = 1; i < neap_object_len(nodes); i++) {
        nodes[i] = i % 2 != 0 ? nodes[(i - 1) / 2]->left : nodes[(i - 1) / 2]->right;
    }
    CHECK(neap_handle_new(mutator, nodes) != NULL);
    return tree;
}

static void close_with_tree(neap_mutator *mutator, const neap_handle *tree) {
    scribble(mutator, MIB);
    CHECK(tree_is_whole(tree->object, DEPTH));
    heap_close(mutator);
}

TEST(started_markers_share_the_work, NEAP_STEP_STABLE) {
    neap_mutator *const mutator = heap_open((neap_options){.step = step, .markers = 4});
    const neap_handle *const tree = plant(mutator);
    collect_with_help(mutator);
    close_with_tree(mutator, tree);
}

static void *lend(void *heap) {
    CHECK(neap_heap_lend_marker(heap) == NEAP_OK);
    return NULL;
}

static void collect_with_a_lent_marker(neap_mutator *mutator) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, lend, neap_mutator_heap(mutator)) == 0);
    collect_with_help(mutator);
    neap_heap_dismiss_markers(neap_mutator_heap(mutator));
    CHECK(pthread_join(thread, NULL) == 0);
}

TEST(a_lent_marker_helps_until_it_is_dismissed, NEAP_STEP_FRAMES) {
    neap_mutator *const mutator = heap_open((neap_options){.step = step});
    const neap_handle *const tree = plant(mutator);
    collect_with_a_lent_marker(mutator);
    lend(neap_mutator_heap(mutator));
    const uint64_t helped = neap_heap_stats(mutator).objects_marked_by_helpers;
    neap_collect(mutator, NEAP_COLLECT_FULL);
    CHECK(neap_heap_stats(mutator).objects_marked_by_helpers == helped);
    close_with_tree(mutator, tree);
}

static void *lend_and_count(void *worker) {
    struct worker *const lender = worker;
    *(atomic_int *)lender->context += neap_heap_lend_marker(lender->heap) == NEAP_BAD_ARGUMENT;
    return NULL;
}

TEST(the_marker_past_the_last_seat_is_refused, NEAP_STEP_FRAMES) {
    neap_mutator *const mutator = heap_open((neap_options){.step = step});
    const neap_handle *const tree = plant(mutator);
    atomic_int refused = 0;
    struct worker lenders[32];
    for (int i = 0; i < 32; i++) {
        lenders[i] = (struct worker){.context = &refused, .heap = neap_mutator_heap(mutator)};
        CHECK(pthread_create(&lenders[i].thread, NULL, lend_and_count, &lenders[i]) == 0);
    }
    await_polling(mutator, &refused, 1);
    collect_with_help(mutator);
    close_with_tree(mutator, tree);
    for (int i = 0; i < 32; i++) {
        CHECK(pthread_join(lenders[i].thread, NULL) == 0);
    }
    CHECK(refused == 1);
}

#if defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define __SANITIZE_THREAD__ 1
#endif
#endif

/* ThreadSanitizer cannot follow a thread that is started after a fork. */
#if !defined(__SANITIZE_THREAD__)
TEST(the_child_of_a_fork_can_lend_a_marker, NEAP_STEP_FRAMES) {
    neap_mutator *const mutator = heap_open((neap_options){.step = step, .markers = 2});
    const neap_handle *const tree = plant(mutator);
    collect_with_help(mutator);
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        collect_with_a_lent_marker(mutator);
        close_with_tree(mutator, tree);
        _exit(0);
    }
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    close_with_tree(mutator, tree);
}
#endif

static bool allow_unless_refusing(void *refusing, size_t bytes) {
    (void)bytes;
    return !*(atomic_bool *)refusing;
}

TEST(helpers_finish_when_no_mark_stack_can_grow, NEAP_STEP_FRAMES) {
    atomic_bool refusing = false;
    neap_mutator *const mutator = heap_open(
        (neap_options){.step = step,
                       .markers = 3,
                       .hooks = {.context = &refusing, .may_grow = allow_unless_refusing}});
    const neap_handle *const tree = plant(mutator);
    /* Each link is pushed last and so taken first, which leaves all the others on the stack. */
    neap_handle *const comb = neap_handle_new(mutator, NULL);
    for (int link = 0; link < 300; link++) {
        struct node **const teeth = refs_new(mutator, 400);
        for (int i = 0; i < 399; i++) {
            teeth[i] = tree_new(mutator, 1);
        }
        teeth[399] = comb->object;
        neap_handle_set(mutator, comb, teeth);
    }
    collect_with_help(mutator);
    const size_t live = neap_heap_stats(mutator).bytes_live;
    refusing = true;
    collect_with_help(mutator);
    refusing = false;
    CHECK(neap_heap_stats(mutator).bytes_live == live);
    close_with_tree(mutator, tree);
}

/* Ephemerons in shuffled order, each of whose values is the next key. Returns the first key. */
static neap_handle *chain_new(neap_mutator *mutator, const neap_handle *table) {
    neap_handle *const key = neap_handle_new(mutator, tree_new(mutator, 1));
    for (size_t i = 0; i < CHAIN; i++) {
        struct node *const earlier = tree_new(mutator, 1);
        neap_ephemeron *const link = neap_ephemeron_new(mutator, earlier, key->object);
        NEAP_STORE(mutator, ((neap_ephemeron **)table->object)[i * 7919 % CHAIN], link);
        neap_handle_set(mutator, key, link->key);
    }
    return key;
}

static void check_chain(neap_mutator *mutator, void (*collect)(neap_mutator *mutator)) {
    const neap_handle *const tree = plant(mutator);
    const neap_handle *const table = neap_handle_new(mutator, refs_new(mutator, CHAIN));
    neap_handle *const head = chain_new(mutator, table);
    neap_collect(mutator, NEAP_COLLECT_FULL);
    for (int lives = 1; lives >= 0; lives--) {
        const neap_stats before = neap_heap_stats(mutator);
        collect(mutator);
        const neap_stats after = neap_heap_stats(mutator);
        CHECK(after.mark_steps - before.mark_steps <
              (after.full_collections - before.full_collections) * (10 * CHAIN + (2 << DEPTH)));
        for (size_t i = 0; i < CHAIN; i++) {
            const neap_ephemeron *const link = ((neap_ephemeron **)table->object)[i];
            CHECK(tree_is_whole(link->key, lives) && tree_is_whole(link->value, lives));
        }
        neap_handle_set(mutator, head, NULL);
    }
    close_with_tree(mutator, tree);
}

TEST(a_chain_of_ephemerons_is_linear_with_helpers, NEAP_STEP_STABLE) {
    check_chain(heap_open((neap_options){.step = step, .markers = 3}), collect_with_help);
}

static void collect_in_slices(neap_mutator *mutator) {
    while (!neap_collect_step(mutator, 0)) {
    }
}

TEST(a_chain_of_ephemerons_is_linear_in_slices, NEAP_STEP_YOUNG) {
    check_chain(heap_open((neap_options){.step = step}), collect_in_slices);
}

/* The only reference to a tree leaves an object that is yet to be scanned for a local, and goes on
 * to one that has been. The cycle is stopped for that after each number of slices in turn. */
TEST(a_reference_that_moves_behind_the_marker_is_kept, NEAP_STEP_YOUNG) {
    neap_mutator *const mutator = heap_open((neap_options){.step = step, .text = "slice=8"});
    neap_handle *const list = neap_handle_new(mutator, node_new(mutator, NULL, NULL, 0));
    const neap_handle *const last = neap_handle_new(mutator, neap_weak_new(mutator, list->object));
    for (int i = 0; i < 100; i++) {
        neap_handle_set(mutator, list, node_new(mutator, list->object, NULL, 0));
    }
    CHECK_OK(mutator, neap_frame_call(mutator, function_new(mutator, true), 1, NULL, 0));
    for (int round = 0; round < 64; round++) {
        struct node *tail = ((neap_weak *)last->object)->target;
        NEAP_STORE(mutator, tail->right, tree_new(mutator, 3));
        neap_collect(mutator, NEAP_COLLECT_FULL);
        for (int slice = 0; slice < round / 2; slice++) {
            neap_collect_step(mutator, 0);
        }
        tail = ((neap_weak *)last->object)->target;
        neap_word *const place = round % 2 == 0
                                     ? neap_frame_locals(mutator)
                                     : (neap_word *)&((struct node *)list->object)->right;
        if (round % 2 == 0) {
            *place = (neap_word)tail->right;
        } else {
            neap_store(mutator, place, tail->right);
        }
        NEAP_STORE(mutator, tail->right, NULL);
        const neap_handle *const weak =
            neap_handle_new(mutator, neap_weak_new(mutator, (void *)*place));
        collect_in_slices(mutator);
        CHECK(tree_is_whole(((neap_weak *)weak->object)->target, 3));
    }
    neap_frame_leave(mutator);
    heap_close(mutator);
}

/* How many slices a cycle takes, and so whether each does a bounded part of the work. */
static uint64_t count_slices(neap_mutator *mutator) {
    neap_collect(mutator, NEAP_COLLECT_FULL);
    const uint64_t before = neap_heap_stats(mutator).slices;
    collect_in_slices(mutator);
    return neap_heap_stats(mutator).slices - before;
}

TEST(no_slice_grows_with_an_array, NEAP_STEP_YOUNG) {
    for (size_t len = MIB; len <= 4 * MIB; len *= 2) {
        neap_mutator *const mutator =
            heap_open((neap_options){.step = step, .pause_microseconds = 1000});
        CHECK_OK(mutator, neap_poll_room(mutator, 8 * len + 8));
        const neap_handle *const array = neap_handle_new(mutator, refs_new(mutator, len));
        for (size_t i = 0; i < len; i += 1000) {
            NEAP_STORE(mutator, ((struct node **)array->object)[i], tree_new(mutator, 1));
        }
        neap_collect(mutator, NEAP_COLLECT_MINOR);
        CHECK(neap_heap_stats(mutator).slots_scanned < len / 100);
        CHECK(count_slices(mutator) >= len / (32 * KIB));
        CHECK(neap_heap_stats(mutator).longest_slice_words <= 512);
        CHECK(neap_heap_stats(mutator).bytes_live >= 8 * len + len / 1000 * 32);
        heap_close(mutator);
    }
}

TEST(no_slice_grows_with_a_stack, NEAP_STEP_YOUNG) {
    for (uint32_t depth = 20000; depth <= 80000; depth *= 2) {
        neap_mutator *const mutator = heap_open((neap_options){.step = step});
        neap_function *const function = function_new(mutator, true);
        const neap_checkpoint base = neap_frame_checkpoint(mutator);
        for (uint32_t i = 0; i < depth; i++) {
            CHECK_OK(mutator, neap_frame_call(mutator, function, 1, NULL, 0));
        }
        CHECK(count_slices(mutator) >= depth / 2048);
        neap_frame_unwind(mutator, base, NEAP_NO_SLOTS);
        heap_close(mutator);
    }
}

static void count_whole_collections(void *count, neap_log_level level, const char *message) {
    *(int *)count += level == NEAP_LOG_INFO && message[0] == 'f';
}

/* Slices are counted here, so that a slow machine changes nothing. */
TEST(the_pacer_ends_each_cycle_before_the_limit, NEAP_STEP_YOUNG) {
    enum {
        TREES = 2048
    };
    int whole = 0;
    neap_mutator *const mutator =
        heap_open((neap_options){.step = step,
                                 .limit = 20 * MIB,
                                 .pause_microseconds = 500,
                                 .text = "slice=20000",
                                 .hooks = {.context = &whole, .log = count_whole_collections}});
    const neap_handle *const table = neap_handle_new(mutator, refs_new(mutator, TREES));
    for (size_t round = 0; round < 8 * (size_t)TREES; round++) {
        struct node *const tree = tree_new(mutator, 7);
        NEAP_STORE(mutator, ((struct node **)table->object)[round * 7919 % TREES], tree);
        neap_poll(mutator);
    }
    CHECK(whole == 0 && neap_heap_stats(mutator).full_collections >= 4);
    heap_close(mutator);
}
