/* Coroutines whose stacks the client owns. */
#include "support.h"

#include <stdlib.h>

enum {
    SLOTS = 1000,
    COROUTINES = 500,
};

struct coroutine {
    struct cell **stack;
};

static size_t traces;

static void trace_coroutine(neap_object *object, neap_tracer *tracer) {
    const struct coroutine *const coroutine = object;
    traces++;
    neap_trace_slots(tracer, neap_slots_of(coroutine->stack, coroutine->stack != NULL ? SLOTS : 0,
                                           NEAP_REPR_REF));
}

static void free_stack(neap_object *object, void *count) {
    free(((struct coroutine *)object)->stack);
    ++*(size_t *)count;
}

NEAP_DESCRIPTOR(coroutine_descriptor, struct coroutine, "test.Coroutine",
                .operations = {.trace = trace_coroutine, .drop_with = free_stack});

static size_t dropped;
#define COUNTED .hooks = {.context = &dropped}

static struct coroutine *new_coroutine(neap_mutator *mutator) {
    struct coroutine *const coroutine = neap_payload_alloc(mutator, &coroutine_descriptor, 0);
    expect(coroutine != NULL);
    coroutine->stack = calloc(SLOTS, sizeof(neap_word));
    return coroutine;
}

TestEachStep(coroutine, only_the_running_one_is_a_root, COUNTED) {
    struct coroutine *const coroutine = new_coroutine(mutator);
    expect_ok(neap_coroutine_switch(mutator, coroutine));
    coroutine->stack[0] = new_list(mutator, 3);
    shake(mutator);
    expect_list(coroutine->stack[0], 3);
    expect_ok(neap_coroutine_switch(mutator, NULL));
    expect_eq(survivors(mutator, cell_layout(mutator)), 0);
    expect_eq(dropped, 1);
}

TestMoving(coroutine, a_young_object_is_refused) {
    neap_coroutine_switch(mutator, new_cell(mutator, NULL, 0));
    expect_error(mutator, NEAP_BAD_ARGUMENT, "stable");
}

/* Each turn is passed a list, and keeps one that a frame has made and that outlives that frame. */
static void take_turns(neap_mutator *mutator, size_t count, size_t turns) {
    struct coroutine **all = (struct coroutine **)new_array(mutator, count);
    NEAP_ROOTS(mutator, &all);
    for (size_t i = 0; i < count; i++) {
        struct coroutine *const made = new_coroutine(mutator);
        NEAP_STORE(mutator, all[i], made);
    }
    neap_function *const function = new_function(mutator, NEAP_HINT_THIN);
    const neap_checkpoint base = neap_frame_checkpoint(mutator);
    for (size_t turn = 0; turn < turns; turn++) {
        struct coroutine *const next = all[turn % count];
        expect_list(next->stack[0], turn < count ? 0 : 2);
        expect_list(next->stack[SLOTS - 1], turn < count ? 0 : 3);
        next->stack[0] = new_list(mutator, 2);
        expect_ok(neap_coroutine_switch(mutator, next));
        litter(mutator, 64);
        neap_frame_unwind(mutator, base, NEAP_NO_SLOTS);
        neap_poll(mutator);
        if (turn % 3 == 0) {
            expect_ok(neap_frame_enter(mutator, function));
        }
        next->stack[SLOTS - 1] = new_list(mutator, 3);
    }
    expect_ok(neap_coroutine_switch(mutator, NULL));
}

TestMoving(coroutine, a_collection_reads_each_that_ran_once, COUNTED) {
    take_turns(mutator, COROUTINES, 400000);
    const neap_stats stats = neap_heap_stats(mutator);
    expect_le(traces,
              (stats.minor_collections + 2 * stats.full_collections + 1) * (COROUTINES + 1));
    expect_le(traces, 400000 / 10);
}

TestMoving(coroutine, slices_lose_nothing, COUNTED, .pause_microseconds = 100,
           .text = "slice=50,zeal_slice=7,verify=101") {
    take_turns(mutator, 20, 20000);
    expect_le(2, neap_heap_stats(mutator).full_collections);
}

TestEachStep(coroutine, the_checks_accept_them, COUNTED, .text = "check") {
    take_turns(mutator, 5, 3000);
}

TestMoving(coroutine, the_verifier_finds_a_store_to_one_that_is_not_running, COUNTED) {
    struct coroutine *coroutine = new_coroutine(mutator);
    NEAP_ROOTS(mutator, &coroutine);
    neap_collect(mutator, NEAP_COLLECT_MINOR);
    coroutine->stack[0] = new_list(mutator, 1);
    expect_eq(neap_heap_verify(mutator), NEAP_CORRUPT);
    expect_ok(neap_coroutine_switch(mutator, coroutine));
}

static struct meter meter = {0};

TestMoving(coroutine, nothing_is_lost_without_memory_for_the_list, METERED(meter)) {
    struct cell *coroutine = new_stable_cell(mutator, 4);
    NEAP_ROOTS(mutator, &coroutine);
    neap_collect(mutator, NEAP_COLLECT_MINOR);
    expect_ok(neap_coroutine_switch(mutator, coroutine));
    coroutine->next = new_list(mutator, 3);
    meter.rationed = true;
    expect_ok(neap_coroutine_switch(mutator, NULL));
    meter.rationed = false;
    expect_le(1, meter.refusals);
    shake(mutator);
    expect_list(coroutine, 4);
}

TestMoving(coroutine, a_holder_that_is_stored_whole_at_each_switch_is_read_once, COUNTED) {
    struct coroutine *holder = new_coroutine(mutator);
    neap_fiber *fibers[2] = {neap_fiber_current(mutator), neap_fiber_new(mutator)};
    NEAP_ROOTS(mutator, &holder, &fibers[1]);
    for (int i = 1; i <= 1000; i++) {
        neap_store_whole(mutator, holder);
        holder->stack[0] = new_list(mutator, 1);
        neap_fiber_switch(mutator, fibers[i % 2]);
    }
    neap_collect(mutator, NEAP_COLLECT_MINOR);
    expect_eq(traces, 1);
    expect_list(holder->stack[0], 1);
}
