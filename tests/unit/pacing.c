/* Collections come when they are needed and no oftener, whatever the host does in between. */
#include "support.h"

enum {
    LONG_ARRAY = 1 << 18
};

static uint64_t fulls(neap_mutator *mutator) {
    return neap_heap_stats(mutator).full_collections;
}

TestMoving(pacing, long_arrays_do_not_put_collections_off_for_ever, .pause_microseconds = 500) {
    for (int i = 0; i < 200; i++) {
        new_array(mutator, LONG_ARRAY);
        neap_poll(mutator);
    }
    expect_le(neap_heap_stats(mutator).peak_footprint, 100 * MIB);
}

TestMoving(pacing, nor_does_one_that_is_always_being_rewritten, .pause_microseconds = 500) {
    struct cell **array = new_array(mutator, LONG_ARRAY);
    NEAP_ROOTS(mutator, &array);
    neap_collect(mutator, NEAP_COLLECT_FULL);
    for (int i = 0; i < 1000; i++) {
        neap_store_whole(mutator, array);
        neap_external_owned(mutator, MIB);
        neap_poll(mutator);
    }
    expect_le(neap_heap_stats(mutator).bytes_external, 200 * MIB);
}

TestMoving(pacing, polls_stop_when_the_pause_target_is_dropped, .pause_microseconds = 500) {
    new_array(mutator, LONG_ARRAY);
    neap_heap_set_pause(mutator, 0);
    neap_poll(mutator);
    expect(!neap_poll_wanted(mutator));
}

TestEachStep(pacing, changing_a_setting_does_not_forgive_outside_memory) {
    for (int i = 0; i < 1000; i++) {
        neap_external_owned(mutator, MIB);
        neap_poll(mutator);
        neap_heap_set_pause(mutator, 0);
        expect_ok(neap_heap_set_limit(mutator, 64 * MIB));
    }
    expect_le(neap_heap_stats(mutator).bytes_external, 16 * MIB);
}

TestEachStep(pacing, absurd_outside_memory_costs_one_collection, .growth_percent = 150) {
    for (int i = 0; i < 3; i++) {
        neap_external_charge(mutator, PTRDIFF_MAX);
        neap_poll(mutator);
        const uint64_t before = fulls(mutator);
        churn(mutator, MIB);
        expect_le(fulls(mutator), before + 1);
        expect_le(SIZE_MAX / 16, neap_heap_stats(mutator).bytes_external);
    }
}

Test(pacing, an_absurd_young_budget_is_refused) {
    neap_error error;
    expect_eq(neap_heap_create(&(neap_options){.young_budget = SIZE_MAX / 2}, &error), NULL);
    expect_error_at(__FILE__, __LINE__, &error, NEAP_BAD_OPTION, "young_budget");
}
