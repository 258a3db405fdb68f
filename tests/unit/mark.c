/* Marking: great depth, a mark stack that cannot grow, and long arrays. */
#include "support.h"

#include <pthread.h>

enum {
    LONG_LIST = 1000000
};

static void *keep_a_long_list(void *context) {
    neap_mutator *const mutator = context;
    neap_handle *const global = neap_handle_new(mutator, NULL);
    enter(mutator);
    enter(mutator);
    struct cell *list = new_list(mutator, LONG_LIST);
    list = neap_frame_return_ref(mutator, list);
    neap_handle_set(mutator, global, list);
    neap_frame_leave(mutator);
    neap_collect(mutator, NEAP_COLLECT_FULL);
    return neap_heap_verify(mutator) == NEAP_OK ? global->object : NULL;
}

TestEachStep(mark, a_long_list_needs_little_c_stack, .young_budget = 64 * MIB) {
    pthread_attr_t attributes;
    pthread_t thread;
    void *list = NULL;
    pthread_attr_init(&attributes);
    /* Where that is below the system's minimum, the call fails and the default stands. */
    pthread_attr_setstacksize(&attributes, 64 * KIB);
    expect_eq(pthread_create(&thread, &attributes, keep_a_long_list, mutator), 0);
    pthread_join(thread, &list);
    pthread_attr_destroy(&attributes);
    expect_list(list, LONG_LIST);
}

static struct meter meter;

/* A comb: whichever member a marker follows first, half of the teeth wait on its stack. */
static uint64_t mark_a_comb_with_no_memory(neap_mutator *mutator, size_t n) {
    struct cell *comb = NULL;
    NEAP_ROOTS(mutator, &comb);
    neap_heap_pause(mutator, true);
    for (size_t i = 0; i < n; i++) {
        struct cell *const tooth = new_list(mutator, 1);
        struct cell *const joint = new_cell(mutator, i % 2 ? comb : tooth, 0);
        joint->other = i % 2 ? tooth : comb;
        comb = joint;
    }
    meter.rationed = true;
    neap_collect(mutator, NEAP_COLLECT_FULL);
    meter.rationed = false;
    const neap_stats stats = neap_heap_stats(mutator);
    litter(mutator, EVACUATION_BAIT);
    expect_eq(stats.bytes_live, 2 * n * CELL_BYTES);
    const struct cell *joint = comb;
    for (size_t i = n; i-- > 0; joint = i % 2 ? joint->next : joint->other) {
        expect_list(i % 2 ? joint->other : joint->next, 1);
    }
    return stats.mark_steps;
}

Test(mark, a_stack_that_cannot_grow_costs_little, .timeout = TEST_SECONDS) {
    expect_linear((neap_options){.step = NEAP_STEP_STABLE, METERED(meter)},
                  mark_a_comb_with_no_memory, 50000, 12);
    expect_linear((neap_options){.step = NEAP_STEP_FRAMES, METERED(meter)},
                  mark_a_comb_with_no_memory, 20000, 12);
}

TestEachStep(mark, a_long_array_is_scanned_in_slices) {
    struct cell **array = new_array(mutator, 500000);
    NEAP_ROOTS(mutator, &array);
    for (size_t i = 999; i < 500000; i += 1000) {
        NEAP_STORE(mutator, array[i], new_list(mutator, 1));
    }
    expect_eq(survivors(mutator, cell_layout(mutator)), 500);
    const neap_stats stats = neap_heap_stats(mutator);
    expect(stats.longest_slice_words != 0);
    expect_le(stats.longest_slice_words, 16384);
}
