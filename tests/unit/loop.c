/* Back-edges and tail calls, and the yard that they fill. */
#include "support.h"

TestFrames(loop, iterations_that_carry_nothing_reset) {
    enter(mutator);
    for (int i = 0; i < 100000; i++) {
        new_list(mutator, 4);
        neap_frame_loop(mutator, NEAP_NO_SLOTS);
    }
    const neap_stats stats = neap_heap_stats(mutator);
    expect_le(stats.bytes_young, EVACUATION_BAIT);
    expect_eq(stats.bytes_reset + stats.bytes_young, stats.bytes_allocated);
    expect_eq(stats.minor_collections + stats.bytes_copied, 0);
}

TestFrames(loop, a_back_edge_waits_for_some_garbage) {
    enter(mutator);
    new_list(mutator, 1);
    expect(!neap_frame_loop_wanted(mutator));
    litter(mutator, EVACUATION_BAIT);
    expect(neap_frame_loop_wanted(mutator));
}

TestEachStep(loop, locals_scopes_and_carried_values_all_survive) {
    enter_with_locals(mutator, 1);
    struct cell *rooted = NULL;
    struct cell *carried = NULL;
    NEAP_ROOTS(mutator, &rooted);
    for (int64_t value = 1; value <= 50; value++) {
        set_local(mutator, 0, new_cell(mutator, local(mutator, 0), value));
        rooted = new_cell(mutator, rooted, value);
        carried = loop_littered(mutator, new_list(mutator, value));
        expect_list(carried, value);
    }
    expect_list(local(mutator, 0), 50);
    expect_list(rooted, 50);
}

TestFrames(loop, a_reset_keeps_the_sealed_yard) {
    enter(mutator);
    struct cell *const list = loop_littered(mutator, new_list(mutator, 3));
    const neap_call_frame sealed = innermost(mutator);
    expect_eq(loop_littered(mutator, list), list);
    expect_list(list, 3);
    expect_eq(innermost(mutator).yard_mark, sealed.yard_mark);
    expect_eq(neap_heap_stats(mutator).evacuations, 1);
    neap_frame_leave(mutator);
    expect_eq(neap_heap_stats(mutator).bytes_young, 0);
}

TestFrames(loop, the_yard_is_compacted_as_values_are_replaced) {
    enter(mutator);
    struct cell *state = NULL;
    for (int i = 0; i < 2000; i++) {
        state = new_list(mutator, 50);
        litter(mutator, 16 * KIB);
        neap_frame_loop(mutator, ONE_REF(state));
    }
    expect_list(state, 50);
    const neap_stats stats = neap_heap_stats(mutator);
    expect_le(stats.bytes_young, 256 * KIB);
    expect_eq(stats.minor_collections + stats.bytes_promoted, 0);
}

TestFrames(loop, a_back_edge_prunes_what_callees_left) {
    enter(mutator);
    enter(mutator);
    return_littered(mutator, new_list(mutator, 3));
    expect(innermost(mutator).handoff_dirty);
    enter(mutator);
    struct cell *const looped = loop_littered(mutator, new_list(mutator, 3));
    expect_eq(neap_frame_return_ref(mutator, looped), looped);
    expect(innermost(mutator).yard_dirty);
    loop_littered(mutator, NULL);
    expect(!innermost(mutator).handoff_dirty && !innermost(mutator).yard_dirty);
    expect_eq(neap_heap_stats(mutator).bytes_young, KIB);
}

/* A yard object that a callee left points into the arena, so it must not become the prefix. */
TestFrames(loop, a_back_edge_that_adopts_seals_nothing) {
    struct cell **table = new_array(mutator, 200);
    NEAP_ROOTS(mutator, &table);
    enter(mutator);
    struct cell *const older = new_list(mutator, 1);
    enter(mutator);
    struct cell *list = loop_littered(mutator, new_cell(mutator, older, 2));
    list = neap_frame_return_ref(mutator, list);
    /* So many entries make evacuating too dear. */
    for (size_t i = 0; i < 200; i++) {
        NEAP_STORE(mutator, table[i], list);
    }
    const uint32_t yard_mark = innermost(mutator).yard_mark;
    const uint64_t evacuations = neap_heap_stats(mutator).evacuations;
    neap_frame_loop(mutator, ONE_REF(list));
    expect_eq(neap_heap_stats(mutator).evacuations, evacuations);
    expect_eq(innermost(mutator).yard_mark, yard_mark);
    expect_list(loop_littered(mutator, list), 2);
    expect_list(table[199], 2);
}

TestFrames(loop, a_holder_in_the_sealed_prefix_stays_logged) {
    enter(mutator);
    struct cell *const holder = loop_littered(mutator, new_cell(mutator, NULL, 4));
    enter(mutator);
    NEAP_STORE(mutator, holder->next, new_list(mutator, 3));
    return_littered(mutator, NULL);
    expect_eq(neap_heap_stats(mutator).evacuations, 2);
    expect_list(loop_littered(mutator, holder), 4);
}

TestFrames(loop, an_escape_in_an_earlier_iteration_outlasts_the_return) {
    struct cell *holder = new_cell(mutator, NULL, 4);
    NEAP_ROOTS(mutator, &holder);
    enter(mutator);
    NEAP_STORE(mutator, holder->next, new_list(mutator, 3));
    loop_littered(mutator, NULL);
    loop_littered(mutator, NULL);
    return_littered(mutator, NULL);
    enter(mutator);
    loop_littered(mutator, new_list(mutator, 9));
    expect_list(holder, 4);
}

TestEachStep(loop, a_tail_call_replaces_the_frame) {
    enter_with_locals(mutator, 3);
    neap_function *const callee = new_function_with_locals(mutator, NEAP_HINT_NONE);
    for (uint32_t i = 0; i < 3; i++) {
        set_local(mutator, i, new_list(mutator, i + 1));
    }
    mutator->frame->ip = 9;
    const uint32_t bp = mutator->frame->bp;
    litter(mutator, EVACUATION_BAIT);
    expect_ok(neap_frame_tail_call(mutator, callee, 50000, neap_frame_locals(mutator) + 1, 2));
    litter(mutator, KIB);
    const neap_call_frame frame = innermost(mutator);
    expect(frame.fn_id == callee->fn_id && frame.ip == 0 && frame.bp == bp);
    expect(neap_frame_depth(mutator) == 1 && frame.local_count == 50000);
    expect_list(local(mutator, 0), 2);
    expect_list(local(mutator, 1), 3);
    expect_eq(local(mutator, 2), NULL);
    expect_eq(survivors(mutator, cell_layout(mutator)), 5);
}

TestEachStep(loop, a_tail_call_from_a_frame_of_marks_leaves_the_callers_locals) {
    enter_with_locals(mutator, 1);
    set_local(mutator, 0, new_list(mutator, 2));
    enter(mutator);
    neap_function *const callee = new_function_with_locals(mutator, NEAP_HINT_NONE);
    const neap_word argument = (neap_word)new_list(mutator, 3);
    expect_ok(neap_frame_tail_call(mutator, callee, 1, &argument, 1));
    shake(mutator);
    expect_list(local(mutator, 0), 3);
    neap_frame_leave(mutator);
    expect_list(local(mutator, 0), 2);
}

TestEachStep(loop, tail_calls_run_in_constant_space, .limit = 8 * MIB) {
    neap_function *const functions[] = {new_function_with_locals(mutator, NEAP_HINT_NONE),
                                        new_function_with_locals(mutator, NEAP_HINT_PARENT_THIN)};
    enter_with_locals(mutator, 1);
    set_local(mutator, 0, new_cell(mutator, NULL, 0));
    for (int i = 0; i < 500000; i++) {
        const neap_word next = (neap_word)new_cell(mutator, NULL, local(mutator, 0)->value + 1);
        expect_ok(neap_frame_tail_call(mutator, functions[i % 2], 1, &next, 1));
    }
    expect_eq(local(mutator, 0)->value, 500000);
    expect_eq(neap_frame_depth(mutator), 1);
}

TestEachStep(loop, an_event_loop_that_never_returns_stays_small) {
    struct cell **recent = new_array(mutator, 1000);
    NEAP_ROOTS(mutator, &recent);
    enter(mutator);
    for (int i = 0; i < 300000; i++) {
        NEAP_STORE(mutator, recent[next_random() % 1000], new_list(mutator, 8));
        neap_frame_loop(mutator, NEAP_NO_SLOTS);
    }
    expect_le(neap_heap_stats(mutator).peak_footprint, 24 * MIB);
    for (int i = 0; i < 1000; i++) {
        expect_list(recent[i], 8);
    }
}

TestEachStep(loop, the_base_frame_may_loop) {
    struct cell *list = NULL;
    NEAP_ROOTS(mutator, &list);
    for (int64_t value = 1; value <= 20; value++) {
        list = new_cell(mutator, list, value);
        loop_littered(mutator, NULL);
    }
    expect_list(list, 20);
}
