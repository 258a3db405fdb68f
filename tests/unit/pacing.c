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

static void release_charge(neap_mutator *mutator, neap_object *object, void *context) {
    (void)object;
    (void)context;
    neap_external_charge(mutator, -(ptrdiff_t)MIB);
}

static void keep_owning(neap_mutator *mutator, neap_object *object, void *context) {
    (void)mutator;
    (void)object;
    (void)context;
}

static size_t one_mebibyte(const neap_object *object) {
    (void)object;
    return MIB;
}

/* Each dead wrapper owns 1 MiB, by a charge or by its layout, until it has been finalized. */
static void finalize_wrappers(neap_mutator *mutator) {
    const neap_layout *const owner =
        layout_with(mutator, 1, (neap_operations){.owned_bytes = one_mebibyte});
    for (int i = 0; i < 4 * 2000; i++) {
        if (i / 2000 % 2 == 0) {
            expect_ok(neap_finalizer_attach(mutator, new_list(mutator, 1), release_charge, NULL));
            neap_external_charge(mutator, MIB);
        } else {
            expect_ok(
                neap_finalizer_attach(mutator, new_object(mutator, owner, 0), keep_owning, NULL));
            neap_external_owned(mutator, MIB);
        }
        neap_poll(mutator);
        neap_finalizers_run(mutator, i < 2 * 2000 ? SIZE_MAX : 1);
        expect_le(neap_heap_stats(mutator).bytes_external, 32 * MIB);
    }
}

Test(pacing, what_finalizers_release_is_not_taken_for_live, .timeout = TEST_SECONDS) {
    for (int run = 0; run < 12; run++) {
        run_on_heap((neap_options){.step = (neap_step)(1 + run % 3),
                                   .limit = run / 3 == 1 ? 64 * MIB : 0,
                                   .growth_percent = run / 3 == 2 ? 300 : 0,
                                   .pause_microseconds = run / 3 == 3 ? 1000 : 0},
                    finalize_wrappers);
    }
}

static size_t drops;

static void count_drop(neap_object *object) {
    (void)object;
    drops++;
}

TestMoving(pacing, young_garbage_ends_a_cycle_that_the_host_began_and_left) {
    struct cell *list = new_list(mutator, 20000);
    NEAP_ROOTS(mutator, &list);
    neap_collect(mutator, NEAP_COLLECT_FULL);
    drops = 0;
    new_object(mutator, layout_with(mutator, 1, (neap_operations){.drop = count_drop}), 0);
    expect(!neap_collect_step(mutator, 0));
    churn(mutator, 32 * MIB);
    expect_eq(drops, 1);
}

TestMoving(pacing, old_data_is_found_dead_and_is_cheap_while_it_lives) {
    const size_t bytes = 8 * MIB;
    struct cell *list = NULL;
    NEAP_ROOTS(mutator, &list);
    for (int64_t value = 1; value <= (int64_t)(bytes / CELL_BYTES); value++, neap_poll(mutator)) {
        list = new_cell(mutator, list, value);
    }
    churn(mutator, 8 * bytes);
    neap_collect(mutator, NEAP_COLLECT_FULL);
    const uint64_t marked = neap_heap_stats(mutator).objects_marked;
    churn(mutator, 64 * bytes);
    expect_le(neap_heap_stats(mutator).objects_marked - marked, bytes / CELL_BYTES / 2);
    expect_list(list, bytes / CELL_BYTES);
    list = NULL;
    churn(mutator, 32 * bytes);
    expect_le(neap_heap_stats(mutator).bytes_live, MIB);
    expect_le(neap_heap_stats(mutator).footprint, bytes);
}

TestEachStep(pacing, finalizers_do_not_wait_for_a_generous_limit, .limit = 256 * MIB) {
    for (int i = 0; i < 1000000; i++, neap_poll(mutator)) {
        expect_ok(neap_finalizer_attach(mutator, new_list(mutator, 1), keep_owning, NULL));
        neap_finalizers_run(mutator, SIZE_MAX);
    }
    expect_le(neap_heap_stats(mutator).peak_footprint, 32 * MIB);
}

/* Each list lives while a twentieth of the nursery is allocated. */
TestMoving(pacing, what_outlives_one_nursery_may_still_die_young, .young_budget = MIB) {
    enum {
        RING = 160
    };
    struct cell **ring = neap_alloc_stable(mutator, builtin(mutator, NEAP_BUILTIN_REFS), RING);
    NEAP_ROOTS(mutator, &ring);
    for (size_t i = 0; i < 100 * MIB / CELL_BYTES / 10; i++) {
        expect_list(ring[i % RING], i < RING ? 0 : 10);
        NEAP_STORE(mutator, ring[i % RING], new_list(mutator, 10));
        neap_poll(mutator);
    }
    const neap_stats stats = neap_heap_stats(mutator);
    expect_le(4 * MIB, stats.bytes_copied);
    expect_le(stats.bytes_promoted, stats.bytes_copied / 20);
    expect_sound(mutator);
    neap_collect(mutator, NEAP_COLLECT_MINOR);
    expect_eq(neap_heap_stats(mutator).bytes_young, 0);
}

TestMoving(pacing, what_lives_on_is_seldom_copied_twice, .young_budget = MIB) {
    struct cell *kept = NULL;
    NEAP_ROOTS(mutator, &kept);
    for (size_t i = 0; i < 200 * KIB; i++) {
        kept = new_cell(mutator, kept, 0);
        litter(mutator, KIB);
        neap_poll(mutator);
    }
    const neap_stats stats = neap_heap_stats(mutator);
    expect_le(stats.bytes_copied, stats.bytes_promoted + stats.bytes_promoted / 16);
}
