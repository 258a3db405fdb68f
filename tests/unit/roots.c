/* Roots: C locals, globals, handles and callbacks. */
#include "support.h"

static size_t live_cells(neap_mutator *mutator) {
    return survivors(mutator, cell_layout(mutator));
}

TestEachStep(roots, a_scope_lasts_to_the_end_of_its_block) {
    struct cell *outer = new_list(mutator, 2);
    NEAP_ROOTS(mutator, &outer);
    {
        struct cell *inner = new_list(mutator, 3);
        struct cell *alias = inner;
        NEAP_ROOTS(mutator, &inner, &alias);
        shake(mutator);
        expect_list(inner, 3);
        expect_eq(alias, inner);
        expect_eq(live_cells(mutator), 5);
    }
    expect_eq(live_cells(mutator), 2);
    expect_list(outer, 2);
}

TestEachStep(roots, a_variable_may_be_rooted_twice) {
    struct cell *result = NULL;
    enter(mutator);
    {
        struct cell *list = new_list(mutator, 3);
        NEAP_ROOTS(mutator, &list, &list);
        for (int64_t value = 4; value <= 9; value++) {
            list = new_cell(mutator, list, value);
            litter(mutator, EVACUATION_BAIT);
            neap_frame_loop(mutator, ONE_REF(list));
            expect_list(list, value);
        }
        result = list;
    }
    expect_list(return_littered(mutator, result), 9);
}

TestFrames(roots, a_scope_is_dead_once_its_frame_has_reset) {
    enter(mutator);
    struct cell *scratch = new_list(mutator, 3);
    NEAP_ROOTS(mutator, &scratch);
    neap_frame_leave(mutator);
    memset(new_object(mutator, builtin(mutator, NEAP_BUILTIN_BYTES), KIB), 0xdb, KIB);
    enter(mutator);
    expect_sound(mutator);
    expect_eq(live_cells(mutator), 0);
}

TestFrames(roots, a_returned_callees_scope_does_not_hide_the_loops) {
    enter(mutator);
    struct cell *list = NULL;
    NEAP_ROOTS(mutator, &list);
    for (int64_t value = 1; value <= 3; value++) {
        enter(mutator);
        struct cell *scratch = NULL;
        NEAP_ROOTS(mutator, &scratch);
        neap_frame_leave(mutator);
        list = new_cell(mutator, list, value);
        loop_littered(mutator, NULL);
        expect_list(list, value);
    }
}

TestEachStep(roots, a_scope_can_be_opened_by_hand) {
    neap_word value = (neap_word)new_list(mutator, 3);
    void *const addresses[] = {&value};
    neap_scope scope;
    neap_scope_open(mutator, &scope, addresses, 1, NEAP_REPR_TAGGED);
    shake(mutator);
    expect_list((struct cell *)value, 3);
    neap_scope_close(&scope);
    expect_eq(live_cells(mutator), 0);
}

TestEachStep(roots, a_global_holds_until_it_is_removed) {
    struct cell *globals[3] = {NULL, NULL, new_list(mutator, 2)};
    expect_ok(neap_global_add(mutator, neap_slots_of(globals, 3, NEAP_REPR_REF)));
    NEAP_STORE(mutator, globals[0], new_list(mutator, 3));
    shake(mutator);
    expect_list(globals[0], 3);
    expect_list(globals[2], 2);
    expect_eq(neap_global_remove(mutator, &globals[1]), NEAP_BAD_ARGUMENT);
    expect_ok(neap_global_remove(mutator, globals));
    expect_eq(neap_global_remove(mutator, globals), NEAP_BAD_ARGUMENT);
    expect_error(mutator, NEAP_BAD_ARGUMENT, "global");
    expect_eq(live_cells(mutator), 0);
}

TestEachStep(roots, a_global_added_in_a_frame_escapes_it) {
    enter(mutator);
    struct cell *global = new_list(mutator, 3);
    expect_ok(neap_global_add(mutator, ONE_REF(global)));
    return_littered(mutator, NULL);
    expect_list(global, 3);
    expect_ok(neap_global_remove(mutator, &global));
}

TestMoving(roots, a_removed_global_is_never_touched_again) {
    neap_word global = 0;
    expect_ok(neap_global_add(mutator, ONE_REF(global)));
    enter(mutator);
    neap_store(mutator, &global, new_list(mutator, 3));
    expect_ok(neap_global_remove(mutator, &global));
    const neap_word stale = global;
    return_littered(mutator, NULL);
    expect_eq(live_cells(mutator), 0);
    expect_eq(global, stale);
}

TestEachStep(roots, handles_stay_put_and_follow_their_objects) {
    static neap_handle *handles[3000];
    enter(mutator);
    for (size_t i = 0; i < COUNT_OF(handles); i++) {
        handles[i] = neap_handle_new(mutator, new_cell(mutator, NULL, (int64_t)i));
    }
    for (size_t i = 0; i < COUNT_OF(handles); i += 2) {
        neap_handle_free(mutator, handles[i]);
    }
    neap_handle_free(mutator, NULL);
    return_littered(mutator, NULL);
    shake(mutator);
    for (size_t i = 1; i < COUNT_OF(handles); i += 2) {
        expect_eq(((struct cell *)handles[i]->object)->value, i);
    }
    expect_eq(live_cells(mutator), COUNT_OF(handles) / 2);
}

TestEachStep(roots, setting_a_handle_is_an_escape) {
    neap_handle *const handle = neap_handle_new(mutator, new_list(mutator, 9));
    enter(mutator);
    neap_handle_set(mutator, handle, new_list(mutator, 3));
    return_littered(mutator, NULL);
    expect_list(handle->object, 3);
    expect_eq(live_cells(mutator), 3);
    neap_handle_set(mutator, handle, NULL);
    expect_eq(live_cells(mutator), 0);
}

TestEachStep(roots, freed_handles_are_reused) {
    neap_handle_free(mutator, neap_handle_new(mutator, NULL));
    const size_t footprint = neap_heap_stats(mutator).footprint;
    for (int i = 0; i < 100000; i++) {
        neap_handle_free(mutator, neap_handle_new(mutator, NULL));
    }
    expect_eq(neap_heap_stats(mutator).footprint, footprint);
}

static void trace_variable(neap_tracer *tracer, void *context) {
    neap_trace_ref(tracer, context);
}

TestEachStep(roots, a_callback_reports_a_stack_of_the_clients) {
    struct cell *first = NULL;
    struct cell *second = NULL;
    expect_ok(neap_roots_add(mutator, trace_variable, &first));
    expect_ok(neap_roots_add(mutator, trace_variable, &second));
    first = new_list(mutator, 2);
    enter(mutator);
    second = new_list(mutator, 3);
    litter(mutator, EVACUATION_BAIT);
    neap_frame_return(mutator, ONE_REF(second));
    shake(mutator);
    expect_list(first, 2);
    expect_ok(neap_roots_remove(mutator, trace_variable, &first));
    expect_eq(neap_roots_remove(mutator, trace_variable, &first), NEAP_BAD_ARGUMENT);
    expect_eq(live_cells(mutator), 3);
    expect_list(second, 3);
    expect_ok(neap_roots_remove(mutator, trace_variable, &second));
}

TestEachStep(roots, raising_the_floor_covers_a_store_with_no_barrier) {
    struct cell *hidden = NULL;
    expect_ok(neap_roots_add(mutator, trace_variable, &hidden));
    enter(mutator);
    enter(mutator);
    hidden = new_list(mutator, 3);
    neap_frame_raise_floor(mutator);
    return_littered(mutator, NULL);
    return_littered(mutator, NULL);
    expect_list(hidden, 3);
    shake(mutator);
    expect_list(hidden, 3);
    expect_ok(neap_roots_remove(mutator, trace_variable, &hidden));
}
