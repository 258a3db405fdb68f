/* Returns: reset, adoption, evacuation and unwinding. */
#include "support.h"

#include <setjmp.h>

TestFrames(returns, a_reset_reuses_the_memory_at_once) {
    const struct cell *const outer = new_list(mutator, 2);
    neap_function *const function = new_function(mutator, NEAP_HINT_THIN);
    const struct cell *first = NULL;
    for (int call = 0; call < 10000; call++) {
        expect_ok(neap_frame_enter(mutator, function));
        const struct cell *const list = new_list(mutator, 10);
        first = call == 0 ? list : first;
        expect_eq(list, first);
        expect_eq(neap_frame_return_ref(mutator, outer->next), outer->next);
    }
    const neap_stats stats = neap_heap_stats(mutator);
    expect_eq(stats.bytes_reset, 10000 * 10 * CELL_BYTES);
    expect_eq(stats.bytes_young, 2 * CELL_BYTES);
    expect_eq(stats.adoptions + stats.evacuations + stats.minor_collections, 0);
    expect_eq(young_work(mutator), 0);
}

TestAtStep(returns, without_frames_a_boundary_frees_nothing, 2) {
    enter(mutator);
    const struct cell *const list = new_list(mutator, 3);
    loop_littered(mutator, NULL);
    return_littered(mutator, NULL);
    expect_list(list, 3);
    expect_eq(neap_heap_stats(mutator).bytes_reset + neap_heap_stats(mutator).bytes_evacuated, 0);
}

TestMoving(returns, a_return_is_a_poll, .young_budget = 256 * KIB) {
    enter(mutator);
    const struct cell *const list = neap_frame_return_ref(mutator, new_list(mutator, 20000));
    expect(!neap_poll_wanted(mutator));
    expect_eq(neap_heap_stats(mutator).minor_collections, 1);
    litter(mutator, EVACUATION_BAIT);
    expect_list(list, 20000);
}

TestFrames(returns, a_result_with_little_garbage_is_adopted) {
    enter(mutator);
    enter(mutator);
    struct cell *const list = new_list(mutator, 3);
    expect_eq(neap_frame_return_ref(mutator, list), list);
    expect_eq(neap_heap_stats(mutator).adoptions, 1);
    expect_eq(young_work(mutator), 0);
    neap_frame_leave(mutator);
    expect_eq(neap_heap_stats(mutator).bytes_reset, 3 * CELL_BYTES);
}

TestFrames(returns, a_result_amid_garbage_goes_to_the_handoff) {
    enter(mutator);
    enter(mutator);
    const struct cell *const list = return_littered(mutator, new_list(mutator, 3));
    expect_list(list, 3);
    expect(neap_object_is_young(mutator, list));
    const neap_stats stats = neap_heap_stats(mutator);
    expect(stats.evacuations == 1 && stats.bytes_promoted == 0);
    expect_eq(stats.bytes_copied, 3 * CELL_BYTES);
    expect_eq(stats.bytes_evacuated, EVACUATION_BAIT);
    expect(innermost(mutator).handoff_dirty);
    neap_frame_leave(mutator);
    expect_eq(neap_heap_stats(mutator).bytes_young, 0);
}

TestFrames(returns, a_second_survival_promotes) {
    enter(mutator);
    enter(mutator);
    struct cell *list = return_littered(mutator, new_list(mutator, 3));
    list = return_littered(mutator, new_cell(mutator, list, 4));
    expect_list(list, 4);
    expect(neap_object_is_young(mutator, list));
    expect(!neap_object_is_young(mutator, list->next));
    expect_eq(neap_heap_stats(mutator).bytes_promoted, 3 * CELL_BYTES);
}

TestFrames(returns, what_a_stable_holder_reaches_is_promoted) {
    struct cell *old = new_stable_cell(mutator, 4);
    NEAP_ROOTS(mutator, &old);
    enter(mutator);
    NEAP_STORE(mutator, old->next, new_list(mutator, 3));
    expect(innermost(mutator).globals_dirty);
    return_littered(mutator, NULL);
    expect_list(old, 4);
    expect_eq(neap_heap_stats(mutator).bytes_promoted, 3 * CELL_BYTES);
}

TestEachStep(returns, several_results_are_updated_where_they_lie, .tagged = {1, 1, 7}) {
    enter(mutator);
    neap_word list = (neap_word)new_list(mutator, 3);
    neap_word pairs[] = {list, 0, list, 1, list, 3};
    litter(mutator, EVACUATION_BAIT);
    neap_frame_return(mutator, neap_slots_of(pairs, 3, NEAP_REPR_PAIRED));
    litter(mutator, KIB);
    expect(pairs[0] == list && pairs[2] == pairs[4]);
    expect_list((struct cell *)pairs[2], 3);

    enter(mutator);
    neap_word boxed = (neap_word)new_list(mutator, 3) | NANBOX_TAG;
    neap_frame_return(mutator, neap_slots_of(&boxed, 1, NEAP_REPR_NANBOX));
    litter(mutator, KIB);
    expect_list((struct cell *)(boxed & ~NANBOX_TAG), 3);
}

/* Its address is the arena's top, which is also the next frame's mark. */
TestFrames(returns, an_empty_object_at_the_top_belongs_to_its_own_frame, .tagged = {1, 1, 7}) {
    enter(mutator);
    neap_word tagged = (neap_word)new_array(mutator, 0) + 7;
    neap_frame_return(mutator, neap_slots_of(&tagged, 1, NEAP_REPR_TAGGED));
    struct cell *const empty = (struct cell *)(tagged - 7);
    enter(mutator);
    expect_eq(return_littered(mutator, empty), empty);
    expect_eq(neap_object_layout_id(empty), NEAP_BUILTIN_REFS);
}

TestFrames(returns, a_tree_that_callees_built_by_mutation_still_resets) {
    enter(mutator);
    struct cell *tail = new_cell(mutator, NULL, 0);
    for (int i = 0; i < 1000; i++) {
        enter(mutator);
        NEAP_STORE(mutator, tail->next, new_cell(mutator, NULL, 0));
        neap_frame_leave(mutator);
        tail = tail->next;
    }
    neap_frame_leave(mutator);
    const neap_stats stats = neap_heap_stats(mutator);
    expect_eq(stats.bytes_reset, 1001 * CELL_BYTES);
    expect_eq(stats.log_entries + stats.bytes_copied + stats.log_entries_read, 0);
}

TestFrames(returns, a_logged_holder_that_dies_with_the_frame_keeps_nothing) {
    enter(mutator);
    struct cell *const holder = new_cell(mutator, NULL, 0);
    enter(mutator);
    NEAP_STORE(mutator, holder->next, new_list(mutator, 10));
    neap_frame_leave(mutator);
    expect_list(return_littered(mutator, new_list(mutator, 1)), 1);
    expect_eq(neap_heap_stats(mutator).bytes_copied, CELL_BYTES);
}

TestFrames(returns, an_entry_whose_value_is_still_young_passes_to_the_caller) {
    struct cell *old = new_stable_cell(mutator, 4);
    NEAP_ROOTS(mutator, &old);
    enter(mutator);
    struct cell *const list = new_list(mutator, 3);
    enter(mutator);
    NEAP_STORE(mutator, old->next, list);
    return_littered(mutator, new_list(mutator, 1));
    expect(innermost(mutator).globals_dirty);
    return_littered(mutator, NULL);
    expect_list(old, 4);
}

TestFrames(returns, a_promoted_object_is_logged_for_what_it_still_holds) {
    struct cell *old = new_stable_cell(mutator, 5);
    NEAP_ROOTS(mutator, &old);
    enter(mutator);
    struct cell *const outer = new_list(mutator, 3);
    enter(mutator);
    struct cell *const result = new_list(mutator, 2);
    struct cell *const promoted = new_cell(mutator, outer, 4);
    promoted->other = result;
    NEAP_STORE(mutator, old->next, promoted);
    const struct cell *const moved = return_littered(mutator, result);
    expect_eq(moved, old->next->other);
    return_littered(mutator, NULL);
    shake(mutator);
    expect_list(old, 5);
    expect_list(old->next->other, 2);
}

TestFrames(returns, a_slot_logged_twice_is_fixed_once) {
    struct cell *holder = new_cell(mutator, NULL, 4);
    NEAP_ROOTS(mutator, &holder);
    enter(mutator);
    enter(mutator);
    return_littered(mutator, new_list(mutator, 1));
    struct cell *const list = new_list(mutator, 3);
    NEAP_STORE(mutator, holder->next, list);
    NEAP_STORE(mutator, holder->next, NULL);
    NEAP_STORE(mutator, holder->next, list);
    neap_store_whole(mutator, holder);
    expect_list(return_littered(mutator, new_list(mutator, 2)), 2);
    expect_eq(neap_heap_stats(mutator).evacuations, 2);
    expect_list(holder, 4);
}

TestFrames(returns, a_slot_beneath_a_wrapper_stays_logged) {
    enter_with_locals(mutator, 1);
    const uint32_t index = mutator->frame->bp;
    expect_ok(neap_frame_call(mutator, new_function_with_locals(mutator, NEAP_HINT_PARENT_THIN), 1,
                              NULL, 0));
    neap_collect(mutator, NEAP_COLLECT_MINOR);
    enter(mutator);
    neap_store_stack(mutator, neap_fiber_current(mutator), index, (neap_word)new_list(mutator, 3),
                     NEAP_REPR_REF);
    return_littered(mutator, NULL);
    expect_eq(neap_heap_stats(mutator).evacuations, 1);
    shake(mutator);
    expect_list((struct cell *)mutator->stack[index], 3);
}

TestFrames(returns, frames_reset_again_after_a_collection_inside_them) {
    struct cell *kept = new_list(mutator, 100);
    NEAP_ROOTS(mutator, &kept);
    enter(mutator);
    enter(mutator);
    neap_collect(mutator, NEAP_COLLECT_MINOR);
    for (int i = 0; i < 2; i++) {
        litter(mutator, EVACUATION_BAIT);
        neap_frame_leave(mutator);
        expect_eq(neap_heap_stats(mutator).bytes_young, 0);
    }
    expect_eq(neap_heap_stats(mutator).bytes_reset, 2 * EVACUATION_BAIT);
    expect_list(kept, 100);
}

TestFrames(returns, a_large_tree_that_dies_with_its_frame_is_never_copied, .limit = 128 * MIB) {
    enter(mutator);
    struct cell *list = NULL;
    {
        NEAP_ROOTS(mutator, &list);
        for (size_t bytes = 0; bytes < 25 * MIB; bytes += CELL_BYTES) {
            list = new_cell(mutator, list, 0);
            neap_poll(mutator);
        }
    }
    neap_frame_leave(mutator);
    expect_eq(neap_heap_stats(mutator).bytes_copied, 0);
    expect_eq(neap_heap_stats(mutator).bytes_reset, 25 * MIB);
}

static jmp_buf handler;
static struct cell *thrown;

static void descend_and_throw(neap_mutator *mutator, struct cell *const *holder, int depth) {
    expect_ok(neap_frame_enter(
        mutator, new_function(mutator, depth % 3 == 0 ? NEAP_HINT_PARENT_THIN : NEAP_HINT_NONE)));
    struct cell *scratch = new_list(mutator, 200);
    NEAP_ROOTS(mutator, &scratch);
    if (depth == 5) {
        NEAP_STORE(mutator, (*holder)->next, new_list(mutator, 3));
    } else if (depth == 10) {
        thrown = new_list(mutator, 2);
        longjmp(handler, 1);
    }
    if (depth < 10) {
        descend_and_throw(mutator, holder, depth + 1);
    }
}

TestEachStep(returns, unwinding_keeps_the_error_and_what_escaped) {
    static struct cell *holder;
    enter(mutator);
    holder = new_cell(mutator, NULL, 4);
    NEAP_ROOTS(mutator, &holder, &thrown);
    const neap_checkpoint checkpoint = neap_frame_checkpoint(mutator);
    if (setjmp(handler) == 0) {
        descend_and_throw(mutator, &holder, 1);
    }
    neap_frame_unwind(mutator, checkpoint, ONE_REF(thrown));
    expect_eq(neap_frame_depth(mutator), 1);
    expect_eq(neap_heap_stats(mutator).evacuations, step_of(mutator) == NEAP_STEP_FRAMES);
    litter(mutator, EVACUATION_BAIT);
    expect_list(thrown, 2);
    expect_list(holder, 4);
    expect_eq(survivors(mutator, cell_layout(mutator)), 6);
}

TestFrames(returns, unwinding_with_nothing_to_keep_resets) {
    enter(mutator);
    const neap_checkpoint checkpoint = neap_frame_checkpoint(mutator);
    neap_frame_unwind(mutator, checkpoint, NEAP_NO_SLOTS);
    expect_eq(neap_frame_depth(mutator), 1);
    for (int i = 0; i < 10; i++) {
        enter(mutator);
        litter(mutator, KIB);
    }
    neap_frame_unwind(mutator, checkpoint, NEAP_NO_SLOTS);
    expect_eq(neap_frame_depth(mutator), 1);
    expect_eq(neap_heap_stats(mutator).bytes_reset, 10 * KIB);
}
