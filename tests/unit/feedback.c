/* Hints, and the feedback that corrects them and keeps regions from ever losing. */
#include "support.h"

TestFrames(feedback, hints_show_in_the_frame) {
    expect_ok(neap_frame_enter(mutator, new_function(mutator, NEAP_HINT_THIN)));
    expect(innermost(mutator).thin && !innermost(mutator).parent_thin);
    expect_ok(neap_frame_enter(mutator, new_function(mutator, NEAP_HINT_PARENT_THIN)));
    expect(!innermost(mutator).thin && innermost(mutator).parent_thin);
}

TestFrames(feedback, a_wrapper_builds_in_its_callers_lane) {
    enter(mutator);
    struct cell *const holder = new_cell(mutator, NULL, 4);
    const uint32_t arena_mark = innermost(mutator).arena_mark;
    neap_function *const wrapper = new_function(mutator, NEAP_HINT_PARENT_THIN);
    expect_ok(neap_frame_enter(mutator, wrapper));
    expect_ok(neap_frame_enter(mutator, wrapper));
    expect_eq(innermost(mutator).arena_mark, arena_mark);
    struct cell *const list = new_list(mutator, 3);
    NEAP_STORE(mutator, holder->next, list);
    expect_eq(neap_heap_stats(mutator).log_entries, 0);
    expect_eq(loop_littered(mutator, list), list);
    expect_eq(return_littered(mutator, list), list);
    neap_frame_leave(mutator);
    expect_list(holder, 4);
    expect_eq(young_work(mutator) + neap_heap_stats(mutator).bytes_reset, 0);
    neap_frame_leave(mutator);
    expect_eq(neap_heap_stats(mutator).bytes_young, 0);
}

TestEachStep(feedback, a_wrong_hint_is_safe, .limit = 16 * MIB) {
    struct cell *old = new_stable_cell(mutator, 3);
    NEAP_ROOTS(mutator, &old);
    for (neap_frame_hint hint = NEAP_HINT_THIN; hint <= NEAP_HINT_PARENT_THIN; hint++) {
        neap_function *const function = new_function(mutator, hint);
        for (int call = 0; call < 4000; call++) {
            expect_ok(neap_frame_enter(mutator, function));
            NEAP_STORE(mutator, old->next, new_list(mutator, 2));
            litter(mutator, 8 * KIB);
            expect_list(neap_frame_return_ref(mutator, new_list(mutator, 4)), 4);
            expect_list(old, 3);
        }
    }
}

TestFrames(feedback, a_wrapper_that_only_makes_garbage_gets_its_own_lane) {
    neap_function *const function = new_function(mutator, NEAP_HINT_PARENT_THIN);
    enter(mutator);
    for (int call = 0; call < 20000; call++) {
        expect_ok(neap_frame_enter(mutator, function));
        litter(mutator, 4 * KIB);
        neap_frame_leave(mutator);
    }
    const neap_stats stats = neap_heap_stats(mutator);
    expect_le(stats.bytes_allocated / 2, stats.bytes_reset);
}

static struct cell *build_tree(neap_mutator *mutator, neap_function *function, int depth) {
    expect_ok(neap_frame_enter(mutator, function));
    struct cell *left = depth == 0 ? NULL : build_tree(mutator, function, depth - 1);
    struct cell *right = NULL;
    {
        NEAP_ROOTS(mutator, &left);
        right = depth == 0 ? NULL : build_tree(mutator, function, depth - 1);
    }
    return neap_frame_return_ref(mutator,
                                 NEAP_NEW(mutator, cell_type, (struct cell){left, right, depth}));
}

static size_t tree_size(const struct cell *tree) {
    return tree == NULL ? 0 : 1 + tree_size(tree->next) + tree_size(tree->other);
}

TestFrames(feedback, a_constructor_is_not_copied_on_its_way_up, .limit = 64 * MIB) {
    neap_function *const function = new_function(mutator, NEAP_HINT_NONE);
    for (int round = 0; round < 20; round++) {
        enter(mutator);
        expect_eq(tree_size(build_tree(mutator, function, 14)), (1 << 15) - 1);
        neap_frame_leave(mutator);
    }
    const neap_stats stats = neap_heap_stats(mutator);
    expect_eq(stats.bytes_copied, 0);
    expect_le(stats.bytes_allocated / 10 * 9, stats.bytes_reset);
}

TestFrames(feedback, a_first_boundary_counts_its_survivors_before_it_copies, .limit = 64 * MIB) {
    enter(mutator);
    enter(mutator);
    struct cell *list = new_list(mutator, 20000);
    neap_frame_loop(mutator, ONE_REF(list));
    expect_eq(neap_frame_return_ref(mutator, list), list);
    expect_sound(mutator);
    expect_list(list, 20000);
    const neap_stats stats = neap_heap_stats(mutator);
    expect_eq(stats.adoptions, 2);
    expect_eq(stats.bytes_copied, 0);
    expect_le(1, stats.slots_scanned);
    expect_le(stats.slots_scanned, 20000 / 4);
}

/* Every call stores all that it allocates in an old table. */
static void escape_always(neap_mutator *mutator, neap_function *function, int calls) {
    struct cell **table = new_array(mutator, 10000);
    NEAP_ROOTS(mutator, &table);
    for (int call = 0; call < calls; call++) {
        expect_ok(neap_frame_enter(mutator, function));
        NEAP_STORE(mutator, table[call % 10000], new_list(mutator, 300));
        neap_frame_leave(mutator);
    }
}

Test(feedback, where_everything_escapes_frames_cost_no_more_than_polls, .timeout = TEST_SECONDS) {
    uint64_t work[NEAP_STEP_FRAMES + 1];
    for (neap_step step = NEAP_STEP_YOUNG; step <= NEAP_STEP_FRAMES; step++) {
        neap_mutator *const mutator = open_heap((neap_options){.step = step, .young_budget = MIB});
        enter(mutator);
        escape_always(mutator, new_function(mutator, NEAP_HINT_THIN), 3000);
        const neap_stats stats = neap_heap_stats(mutator);
        work[step] = young_work(mutator);
        expect_le(stats.evacuations, 300);
        expect_le(stats.bytes_copied, stats.bytes_allocated / 2);
        close_heap(mutator);
    }
    expect_le(work[NEAP_STEP_FRAMES], work[NEAP_STEP_YOUNG] + work[NEAP_STEP_YOUNG] / 10);
}

TestFrames(feedback, a_function_that_mends_its_ways_resets_again, .young_budget = MIB) {
    neap_function *const function = new_function(mutator, NEAP_HINT_NONE);
    escape_always(mutator, function, 1000);
    const neap_stats before = neap_heap_stats(mutator);
    for (int call = 0; call < 20000; call++) {
        expect_ok(neap_frame_enter(mutator, function));
        litter(mutator, 4 * KIB);
        neap_frame_leave(mutator);
    }
    const neap_stats after = neap_heap_stats(mutator);
    expect_le((after.bytes_allocated - before.bytes_allocated) / 2,
              after.bytes_reset - before.bytes_reset);
}

static void call_many(neap_mutator *mutator, neap_function *function, neap_function *tail,
                      size_t bytes) {
    for (int call = 0; call < 100 && neap_frame_wanted(function); call++) {
        expect_ok(neap_frame_enter(mutator, function));
        litter(mutator, bytes);
        if (tail != NULL) {
            expect_ok(neap_frame_tail_call(mutator, tail, 0, NULL, 0));
        }
        neap_frame_leave(mutator);
    }
}

TestEachStep(feedback, only_a_function_that_frees_much_wants_its_frames) {
    neap_function *const tail = new_function(mutator, NEAP_HINT_PARENT_THIN);
    for (size_t i = 0; i < 4; i++) {
        neap_function *const function = new_function(mutator, NEAP_HINT_NONE);
        call_many(mutator, function, i < 2 ? NULL : tail, i % 2 * 8 * KIB);
        expect_eq(neap_frame_wanted(function), i % 2 == 1 && step_of(mutator) == NEAP_STEP_FRAMES);
    }
}

TestFrames(feedback, a_frame_that_stores_to_its_callers_objects_loses_its_lane) {
    struct cell *const holder = new_cell(mutator, NULL, 0);
    neap_function *const function = new_function(mutator, NEAP_HINT_THIN);
    expect_ok(neap_frame_enter(mutator, function));
    for (int i = 0; i < 2000; i++) {
        NEAP_STORE(mutator, holder->next, holder);
    }
    expect(!neap_frame_wanted(function));
}

TestFrames(feedback, the_nursery_grows_to_hold_a_frame_that_keeps_what_it_makes) {
    neap_function *const request = new_function(mutator, NEAP_HINT_NONE);
    uint64_t copied_while_learning = 0;
    for (int round = 0; round < 20; round++) {
        copied_while_learning =
            round <= 4 ? neap_heap_stats(mutator).bytes_copied : copied_while_learning;
        expect_ok(neap_frame_enter(mutator, request));
        {
            struct cell *list = NULL;
            NEAP_ROOTS(mutator, &list);
            for (size_t i = 0; i < 12 * MIB / CELL_BYTES; i++) {
                list = new_cell(mutator, list, 0);
                neap_poll(mutator);
            }
        }
        neap_frame_leave(mutator);
    }
    expect_eq(neap_heap_stats(mutator).bytes_copied, copied_while_learning);
    expect_le(15 * (12 * MIB), neap_heap_stats(mutator).bytes_reset);
    expect_le(neap_heap_stats(mutator).peak_footprint, 40 * MIB);
}

TestFrames(feedback, no_frame_is_wanted_while_objects_are_born_stable) {
    struct cell *kept = NULL;
    NEAP_ROOTS(mutator, &kept);
    do {
        kept = new_cell(mutator, kept, 0);
        neap_poll(mutator);
    } while (neap_object_is_young(mutator, new_cell(mutator, NULL, 0)));
    neap_function *const function = new_function(mutator, NEAP_HINT_NONE);
    call_many(mutator, function, NULL, 0);
    expect(!neap_frame_wanted(function));
}
