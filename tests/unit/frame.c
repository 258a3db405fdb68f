/* Entering frames: functions, the value stack, reference maps, inspection and overflow. */
#include "support.h"

static neap_function *function_of(neap_mutator *mutator, neap_function_spec spec) {
    neap_function *const function = neap_function_register(mutator, &spec);
    expect(function != NULL);
    return function;
}

TestEachStep(frame, depth_counts_entries) {
    neap_call_frame frame;
    expect_eq(neap_frame_depth(mutator), 0);
    expect_ok(neap_frame_inspect(mutator, 0, &frame));
    neap_function *const function = neap_function_named(mutator, "deep", NEAP_HINT_NONE);
    for (uint32_t depth = 1; depth <= 5000; depth++) {
        expect_ok(neap_frame_enter(mutator, function));
        mutator->frame->client = depth;
        expect_eq(neap_frame_depth(mutator), depth);
    }
    expect_eq(neap_frame_inspect(mutator, 5001, &frame), NEAP_BAD_ARGUMENT);
    for (uint32_t depth = 5000; depth >= 1; depth--) {
        if (depth % 1000 == 0) {
            neap_collect(mutator, NEAP_COLLECT_SHRINK);
        }
        expect_eq(mutator->frame->client, depth);
        neap_frame_leave(mutator);
    }
    expect_eq(neap_frame_depth(mutator), 0);
}

TestEachStep(frame, a_call_copies_arguments_and_clears_the_rest) {
    neap_function *const function = new_function_with_locals(mutator, NEAP_HINT_NONE);
    enter_with_locals(mutator, 2);
    set_local(mutator, 1, new_list(mutator, 3));
    for (uint32_t count = 4; count <= 400000; count *= 10) {
        expect_ok(neap_frame_call(mutator, function, count, neap_frame_locals(mutator) + 1, 1));
        const neap_call_frame frame = innermost(mutator);
        expect(frame.fn_id == function->fn_id && frame.ip == 0 && frame.local_count == count);
        expect_eq(frame.bp, mutator->frame[-1].bp + 2);
        expect_list(local(mutator, 0), 3);
        expect(local(mutator, 3) == NULL && local(mutator, count - 1) == NULL);
        set_local(mutator, 3, local(mutator, 0));
        mutator->frame->ip = 17;
        expect_eq(innermost(mutator).ip, 17);
        neap_frame_leave(mutator);
    }
}

TestEachStep(frame, locals_are_roots_while_the_frame_lives) {
    enter_with_locals(mutator, 1);
    set_local(mutator, 0, new_list(mutator, 2));
    enter(mutator);
    enter_with_locals(mutator, 2);
    set_local(mutator, 1, new_list(mutator, 3));
    enter(mutator);
    shake(mutator);
    neap_frame_leave(mutator);
    expect_list(local(mutator, 1), 3);
    neap_frame_leave(mutator);
    neap_frame_leave(mutator);
    expect_eq(survivors(mutator, cell_layout(mutator)), 2);
    expect_list(local(mutator, 0), 2);
}

TestEachStep(frame, a_layout_is_the_reference_map) {
    const neap_repr words[] = {NEAP_REPR_INT, NEAP_REPR_REF, NEAP_REPR_REF};
    const neap_layout *const map =
        registered(mutator, neap_layout_inline("Locals", NEAP_SHAPE_STRUCT, words, 3));
    neap_function *const function =
        function_of(mutator, (neap_function_spec){.name = "mapped", .locals = map});
    expect_ok(neap_frame_call(mutator, function, 3, NULL, 0));
    set_local(mutator, 2, new_list(mutator, 5));
    neap_frame_leave(mutator);
    expect_ok(neap_frame_call(mutator, function, 2, NULL, 0));
    const struct cell *const address = new_list(mutator, 1);
    set_local(mutator, 0, address);
    set_local(mutator, 1, new_list(mutator, 3));
    shake(mutator);
    expect_eq(local(mutator, 0), address);
    expect_list(local(mutator, 1), 3);
    expect_eq(survivors(mutator, cell_layout(mutator)), 3);
}

/* The local whose index is `ip` is the only live one. */
static void only_ip_is_live(const neap_frame *frame, uint64_t *live) {
    live[frame->ip / 64] |= (uint64_t)1 << frame->ip % 64;
}

TestEachStep(frame, liveness_narrows_the_map) {
    const neap_function_spec spec = {.name = "narrow",
                                     .locals = builtin(mutator, NEAP_BUILTIN_REFS),
                                     .liveness = only_ip_is_live};
    expect_ok(neap_frame_call(mutator, function_of(mutator, spec), 100, NULL, 0));
    mutator->frame->ip = 70;
    set_local(mutator, 6, new_list(mutator, 5));
    set_local(mutator, 70, new_list(mutator, 3));
    loop_littered(mutator, NULL);
    expect_eq(survivors(mutator, cell_layout(mutator)), 3);
    expect_list(local(mutator, 70), 3);
}

static void trace_first_local(const neap_frame *frame, neap_word *locals, uint32_t count,
                              neap_tracer *tracer) {
    *(uint32_t *)frame->function->context = count;
    neap_trace_ref(tracer, locals);
}

TestEachStep(frame, a_pushed_frame_may_overlap_its_caller) {
    uint32_t counts[2] = {0, 0};
    neap_function_spec spec = {.name = "traced", .trace = trace_first_local, .context = &counts[0]};
    expect_ok(neap_frame_push(mutator, function_of(mutator, spec), 10, 8));
    set_local(mutator, 0, new_list(mutator, 2));
    set_local(mutator, 5, new_list(mutator, 3));
    spec.context = &counts[1];
    expect_ok(neap_frame_push(mutator, function_of(mutator, spec), 15, 4000));
    shake(mutator);
    expect(counts[0] == 5 && counts[1] == 4000);
    expect_list(local(mutator, 0), 3);
    set_local(mutator, 0, new_cell(mutator, local(mutator, 0), 4));
    litter(mutator, EVACUATION_BAIT);
    neap_frame_return(mutator, neap_slots_of(neap_frame_locals(mutator), 1, NEAP_REPR_REF));
    litter(mutator, KIB);
    expect_list(local(mutator, 0), 2);
    expect_list(local(mutator, 5), 4);
    neap_frame_leave(mutator);
}

TestMoving(frame, a_caller_writes_its_locals_freely_after_a_collection_in_a_callee) {
    enter_with_locals(mutator, 1);
    for (int length = 1; length <= 4; length++) {
        enter_with_locals(mutator, 1);
        enter(mutator);
        neap_collect(mutator, NEAP_COLLECT_MINOR);
        neap_frame_leave(mutator);
        neap_frame_leave(mutator);
        set_local(mutator, 0, new_list(mutator, length));
        enter_with_locals(mutator, 1);
        enter(mutator);
        neap_collect(mutator, NEAP_COLLECT_MINOR);
        litter(mutator, KIB);
        neap_frame_leave(mutator);
        neap_frame_leave(mutator);
        expect_list(local(mutator, 0), length);
    }
}

TestEachStep(frame, the_stack_grows_zeroed_and_keeps_its_words) {
    enter_with_locals(mutator, 1);
    set_local(mutator, 0, new_list(mutator, 3));
    const size_t words = mutator->stack_words + 100000;
    expect_ok(neap_stack_reserve(mutator, words));
    expect_le(words, mutator->stack_words);
    expect_eq(mutator->stack[words - 1], 0);
    expect_list(local(mutator, 0), 3);
    neap_collect(mutator, NEAP_COLLECT_SHRINK);
    expect_le(mutator->stack_words, words / 2);
    expect_list(local(mutator, 0), 3);
}

TestEachStep(frame, too_many_frames_is_a_status, .max_frames = 1000) {
    neap_function *const function = new_function(mutator, NEAP_HINT_NONE);
    while (neap_frame_enter(mutator, function) == NEAP_OK) {
    }
    expect_error(mutator, NEAP_STACK_OVERFLOW, "1000");
    expect_eq(neap_frame_depth(mutator), 1000);
    expect_list(return_littered(mutator, new_list(mutator, 3)), 3);
    expect_ok(neap_frame_enter(mutator, function));
}

TestEachStep(frame, too_many_words_is_a_status, .max_stack_words = 1000) {
    neap_function *const function = new_function_with_locals(mutator, NEAP_HINT_NONE);
    expect_ok(neap_frame_call(mutator, function, 600, NULL, 0));
    set_local(mutator, 599, new_list(mutator, 3));
    expect_eq(neap_frame_call(mutator, function, 600, NULL, 0), NEAP_STACK_OVERFLOW);
    expect_eq(neap_frame_call(mutator, function, UINT32_MAX, NULL, 0), NEAP_STACK_OVERFLOW);
    expect_eq(neap_frame_push(mutator, function, UINT32_MAX, 2), NEAP_STACK_OVERFLOW);
    expect_eq(neap_frame_tail_call(mutator, function, 1001, NULL, 0), NEAP_STACK_OVERFLOW);
    expect_eq(neap_stack_reserve(mutator, SIZE_MAX), NEAP_STACK_OVERFLOW);
    expect_error(mutator, NEAP_STACK_OVERFLOW, "1000");
    expect(neap_frame_depth(mutator) == 1 && innermost(mutator).local_count == 600);
    expect_list(local(mutator, 599), 3);
    expect_ok(neap_stack_reserve(mutator, 1000));
}

TestAtStep(frame, more_arguments_than_locals_are_refused, 3) {
    neap_function *const function = new_function_with_locals(mutator, NEAP_HINT_NONE);
    const neap_word arguments[3] = {0};
    expect_eq(neap_frame_call(mutator, function, 2, arguments, 3), NEAP_BAD_ARGUMENT);
    expect_ok(neap_frame_call(mutator, function, 3, arguments, 3));
    expect_eq(neap_frame_tail_call(mutator, function, 2, arguments, 3), NEAP_BAD_ARGUMENT);
    expect_eq(neap_frame_depth(mutator), 1);
}

TestAtStep(frame, an_inconsistent_function_is_refused, 3) {
    const neap_function_spec specs[] = {
        {"two maps", .locals = cell_layout(mutator), .trace = trace_first_local},
        {"liveness alone", .liveness = only_ip_is_live},
        {"unknown hint", .hint = (neap_frame_hint)99},
    };
    for (size_t i = 0; i < COUNT_OF(specs); i++) {
        expect_eq(neap_function_register(mutator, &specs[i]), NULL);
        expect_error(mutator, NEAP_BAD_ARGUMENT, specs[i].name);
    }
}

TestAtStep(frame, released_functions_give_back_their_ids, 3) {
    neap_function *const kept = new_function(mutator, NEAP_HINT_NONE);
    for (int i = 0; i < 10000; i++) {
        neap_function *const function = new_function(mutator, NEAP_HINT_NONE);
        expect(function->fn_id != kept->fn_id);
        expect_le(function->fn_id, 100);
        neap_function_release(function);
    }
}

TestFrames(frame, inspection_shows_the_marks) {
    enter(mutator);
    const neap_call_frame outer = innermost(mutator);
    expect(!outer.globals_dirty && !outer.yard_dirty && !outer.handoff_dirty && !outer.thin &&
           !outer.parent_thin);
    struct cell *carried = loop_littered(mutator, new_list(mutator, 2));
    NEAP_ROOTS(mutator, &carried);
    expect_eq(innermost(mutator).yard_base, outer.yard_base);
    expect_eq(innermost(mutator).yard_mark, outer.yard_base + 2 * CELL_BYTES);
    enter(mutator);
    NEAP_STORE(mutator, carried->other, return_littered(mutator, new_list(mutator, 3)));
    expect(innermost(mutator).handoff_dirty);
    expect(!innermost(mutator).globals_dirty);

    enter(mutator);
    const neap_call_frame inner = innermost(mutator);
    expect_eq(inner.arena_mark, outer.arena_mark + 2 * KIB);
    expect_eq(inner.handoff_mark, outer.handoff_mark + 3 * CELL_BYTES);
    expect(inner.yard_base == outer.yard_base + 2 * CELL_BYTES &&
           inner.yard_mark == inner.yard_base);
    expect(inner.log_base == outer.log_base + 1 && inner.log_mark == inner.log_base);
    neap_handle_new(mutator, new_list(mutator, 1));
    expect(innermost(mutator).globals_dirty);
    expect_eq(innermost(mutator).log_base, inner.log_base);
    neap_frame_leave(mutator);
    expect(innermost(mutator).globals_dirty);
}
