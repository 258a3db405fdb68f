/* What the client has many of does not make each allocation dearer. */
#include "support.h"

#include <stdlib.h>

static uint64_t collections(neap_mutator *mutator) {
    const neap_stats stats = neap_heap_stats(mutator);
    return stats.minor_collections + stats.full_collections;
}

struct table {
    neap_word *slots;
    uint32_t count;
    uint64_t read;
};

static void trace_table(neap_tracer *tracer, void *context) {
    struct table *const table = context;
    table->read += table->count;
    neap_trace_slots(tracer, neap_slots_of(table->slots, table->count, NEAP_REPR_REF));
}

TestEachStep(cliffs, a_large_root_callback_is_read_no_faster_than_memory_is_allocated) {
    static struct table table;
    table = (struct table){calloc(MIB, sizeof(neap_word)), MIB, 0};
    expect_ok(neap_roots_add(mutator, trace_table, &table));
    churn(mutator, 256 * MIB);
    expect_le(8 * table.read, 256 * MIB);
    table.count = 0;
    free(table.slots);
}

static void recurse(neap_mutator *mutator, size_t depth) {
    struct cell *list = new_list(mutator, 100);
    NEAP_ROOTS(mutator, &list);
    list = NULL;
    neap_poll(mutator);
    if (depth != 0) {
        recurse(mutator, depth - 1);
    }
    expect(list == NULL);
}

TestMoving(cliffs, a_nursery_grows_with_the_open_scopes) {
    recurse(mutator, 16000);
    expect_le(neap_heap_stats(mutator).slots_scanned, 16000 * 60);
}

/* Each request has a pinned list while it allocates and polls, and stores into it meanwhile. */
TestMoving(cliffs, a_pin_at_every_poll_leaves_the_nursery_where_it_is) {
    neap_function *const request = new_function(mutator, NEAP_HINT_THIN);
    struct cell *kept[4] = {NULL};
    NEAP_ROOTS(mutator, &kept[0], &kept[1], &kept[2], &kept[3]);
    for (int i = 0; i < 40000; i++) {
        struct cell *const pinned = kept[i % 4] = new_list(mutator, 1);
        expect_ok(neap_pin(mutator, pinned));
        litter(mutator, 4 * KIB);
        neap_poll(mutator);
        expect_ok(neap_unpin(mutator, pinned));
        expect_ok(neap_frame_enter(mutator, request));
        for (size_t age = 0; age < COUNT_OF(kept) && kept[age] != NULL; age++) {
            expect_list(kept[age]->other, kept[age] != pinned ? 2 : 0);
            NEAP_STORE(mutator, kept[age]->other, new_list(mutator, 2));
        }
        neap_frame_leave(mutator);
    }
    expect_le(neap_heap_stats(mutator).peak_footprint, 8 * MIB);
    expect_le(collections(mutator), 1000);
}

TestEachStep(cliffs, idle_mutators_take_no_share_and_keep_their_roots, .max_mutators = 201) {
    neap_mutator *others[200];
    neap_mutator_step_out(mutator);
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        others[i] = neap_mutator_attach(neap_mutator_heap(mutator), "idle", NULL);
        expect(others[i] != NULL);
        enter_with_locals(others[i], 1);
        set_local(others[i], 0, new_list(others[i], 3));
        i % 2 == 0 ? neap_mutator_detach(others[i]) : neap_mutator_step_out(others[i]);
    }
    neap_mutator_step_in(mutator);
    const uint64_t before = neap_heap_stats(mutator).bytes_allocated;
    churn(mutator, 64 * MIB);
    expect_le(collections(mutator), 64 * MIB / (128 * KIB));
    expect_le(neap_heap_stats(mutator).bytes_allocated - before, 65 * MIB);
    shake(mutator);
    neap_mutator_step_out(mutator);
    for (size_t i = 1; i < COUNT_OF(others); i += 2) {
        neap_mutator_step_in(others[i]);
        expect_list(local(others[i], 0), 3);
        set_local(others[i], 0, new_list(others[i], 4));
        neap_mutator_step_out(others[i]);
    }
    neap_mutator_step_in(mutator);
    churn(mutator, 16 * MIB);
    for (size_t i = 1; i < COUNT_OF(others); i += 2) {
        neap_mutator_step_in(others[i]);
        expect_list(local(others[i], 0), 4);
        neap_mutator_detach(others[i]);
    }
}

static void count_call(neap_tracer *tracer, void *calls) {
    (void)tracer;
    ++*(size_t *)calls;
}

TestAtStep(cliffs, many_callbacks_are_removed_in_any_order, 1) {
    static size_t calls[5000];
    for (size_t i = 0; i < 2 * COUNT_OF(calls); i++) {
        expect_ok(neap_roots_add(mutator, count_call, &calls[i % COUNT_OF(calls)]));
    }
    for (size_t i = 0; i < 3 * COUNT_OF(calls) / 2; i++) {
        expect_ok(neap_roots_remove(mutator, count_call, &calls[i * 7 % COUNT_OF(calls)]));
    }
    neap_collect(mutator, NEAP_COLLECT_FULL);
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        size_t *const context = &calls[i * 7 % COUNT_OF(calls)];
        expect_eq(*context != 0, i >= COUNT_OF(calls) / 2);
        expect_eq(neap_roots_remove(mutator, count_call, context) == NEAP_OK, *context != 0);
    }
}
