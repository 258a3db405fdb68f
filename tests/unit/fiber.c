/* Fibers: switching inside open frames, stores to suspended stacks, and abandonment. */
#include "support.h"

static neap_fiber *new_fiber(neap_mutator *mutator) {
    neap_fiber *const fiber = neap_fiber_new(mutator);
    expect(fiber != NULL);
    return fiber;
}

TestEachStep(fiber, each_has_its_own_frames_and_stack) {
    neap_fiber *const first = neap_fiber_current(mutator);
    enter_with_locals(mutator, 1);
    set_local(mutator, 0, new_list(mutator, 2));
    neap_fiber *second = new_fiber(mutator);
    NEAP_ROOTS(mutator, &second);
    expect(!neap_object_is_young(mutator, second) && second->frame == second->frames);
    neap_fiber_switch(mutator, second);
    expect(neap_fiber_current(mutator) == second && neap_frame_depth(mutator) == 0);
    enter(mutator);
    enter_with_locals(mutator, 3);
    set_local(mutator, 2, new_list(mutator, 3));
    neap_fiber_switch(mutator, second);
    expect_eq(neap_fiber_stack(mutator, second), mutator->stack);
    expect_list((struct cell *)neap_fiber_stack(mutator, first)[first->frame->bp], 2);
    neap_fiber_switch(mutator, first);
    expect(neap_frame_depth(mutator) == 1 && second->frame == second->frames + 2);
    expect_list(local(mutator, 0), 2);
    enter(mutator);
    return_littered(mutator, NULL);
    shake(mutator);
    neap_fiber_switch(mutator, second);
    expect_list(local(mutator, 2), 3);
    neap_fiber_switch(mutator, first);
}

TestEachStep(fiber, the_first_and_the_running_one_are_roots) {
    neap_fiber *const first = neap_fiber_current(mutator);
    enter_with_locals(mutator, 1);
    set_local(mutator, 0, new_list(mutator, 2));
    neap_fiber_switch(mutator, new_fiber(mutator));
    NEAP_STORE(mutator, neap_fiber_current(mutator)->owner, new_list(mutator, 3));
    shake(mutator);
    expect_list(neap_fiber_current(mutator)->owner, 3);
    neap_fiber_switch(mutator, first);
    expect_eq(survivors(mutator, cell_layout(mutator)), 2);
}

TestEachStep(fiber, a_value_is_passed_with_plain_stores) {
    neap_fiber *const first = neap_fiber_current(mutator);
    enter_with_locals(mutator, 1);
    neap_fiber *second = new_fiber(mutator);
    NEAP_ROOTS(mutator, &second);
    neap_fiber_switch(mutator, second);
    enter_with_locals(mutator, 1);
    struct cell *const yielded = new_list(mutator, 3);
    neap_fiber_switch(mutator, first);
    set_local(mutator, 0, yielded);
    neap_fiber_switch(mutator, second);
    return_littered(mutator, NULL);
    neap_collect(mutator, NEAP_COLLECT_MINOR);
    litter(mutator, KIB);
    neap_fiber_switch(mutator, first);
    expect_list(local(mutator, 0), 3);
}

TestEachStep(fiber, a_store_to_a_suspended_stack_escapes) {
    neap_fiber *const first = neap_fiber_current(mutator);
    neap_fiber *second = new_fiber(mutator);
    NEAP_ROOTS(mutator, &second);
    neap_fiber_switch(mutator, second);
    enter_with_locals(mutator, 1);
    const uint32_t index = mutator->frame->bp;
    neap_fiber_switch(mutator, first);
    neap_collect(mutator, NEAP_COLLECT_MINOR);
    enter_with_locals(mutator, 1);
    neap_store_stack(mutator, second, index, (neap_word)new_list(mutator, 3), NEAP_REPR_REF);
    return_littered(mutator, NULL);
    shake(mutator);
    expect_list((struct cell *)neap_fiber_stack(mutator, second)[index], 3);
}

TestFrames(fiber, frames_reset_between_switches) {
    neap_fiber *const first = neap_fiber_current(mutator);
    enter(mutator);
    neap_fiber_switch(mutator, new_fiber(mutator));
    neap_fiber_switch(mutator, first);
    litter(mutator, EVACUATION_BAIT);
    neap_frame_leave(mutator);
    expect_eq(neap_heap_stats(mutator).bytes_reset, EVACUATION_BAIT);
}

/* Each fiber yields two frames deep. A third are abandoned, and the rest resume in random order. */
static uint64_t run_a_crowd(neap_mutator *mutator, size_t n) {
    neap_fiber *const first = neap_fiber_current(mutator);
    neap_function *const function = new_function_with_locals(mutator, NEAP_HINT_NONE);
    neap_fiber **fibers = (neap_fiber **)new_array(mutator, n);
    NEAP_ROOTS(mutator, &fibers);
    for (size_t i = 0; i < n; i++) {
        neap_fiber *const fiber = new_fiber(mutator);
        const size_t place = next_random() % (i + 1);
        NEAP_STORE(mutator, fibers[i], fibers[place]);
        NEAP_STORE(mutator, fibers[place], fiber);
        neap_fiber_switch(mutator, fiber);
        for (int64_t length = 1; length <= 2; length++) {
            expect_ok(neap_frame_call(mutator, function, 1, NULL, 0));
            set_local(mutator, 0, new_list(mutator, length));
        }
        neap_fiber_switch(mutator, first);
        if (i % 16 == 0) {
            neap_collect(mutator, NEAP_COLLECT_MINOR);
        }
    }
    expect_le(neap_heap_stats(mutator).footprint, 8 * MIB + n * 2 * KIB);
    for (size_t i = 0; i < n; i++) {
        if (i % 3 == 0) {
            NEAP_STORE(mutator, fibers[i], NULL);
            continue;
        }
        neap_fiber_switch(mutator, fibers[i]);
        expect_list(neap_frame_return_ref(mutator, new_cell(mutator, local(mutator, 0), 3)), 3);
        expect_list(local(mutator, 0), 1);
        neap_fiber_switch(mutator, first);
    }
    expect_eq(survivors(mutator, cell_layout(mutator)), n / 3 * 2);
    return young_work(mutator);
}

Test(fiber, a_crowd_yields_resumes_and_is_abandoned, .timeout = TEST_SECONDS) {
    for (neap_step step = NEAP_STEP_STABLE; step <= NEAP_STEP_FRAMES; step++) {
        expect_linear((neap_options){.step = step}, run_a_crowd, 3000, 60);
    }
}

TestEachStep(fiber, abandoned_stacks_are_charged_to_the_pacer) {
    neap_fiber *const first = neap_fiber_current(mutator);
    for (int i = 0; i < 2000; i++) {
        neap_fiber_switch(mutator, new_fiber(mutator));
        expect_ok(neap_stack_reserve(mutator, 16 * KIB));
        neap_fiber_switch(mutator, first);
        neap_poll(mutator);
    }
    expect_le(neap_heap_stats(mutator).peak_footprint, 32 * MIB);
}
