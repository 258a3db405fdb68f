/* Patterns that tempt a region scheme into quadratic work. Each must stay linear in what it
 * allocates, stores and calls, whether its functions are new to feedback or not, and whether or not
 * it makes enough garbage for evacuation to pay. */
#include "support.h"

enum {
    UNITS = 500,
    WORK_PER_UNIT = 40,
};

static struct {
    size_t garbage; /* at each boundary */
    bool shared;    /* one function serves every frame */
    neap_function *function;
} style;

static uint64_t setup_work;

static void call(neap_mutator *mutator, const void *argument) {
    if (!style.shared || neap_frame_depth(mutator) == 0) {
        style.function = new_function_with_locals(mutator, NEAP_HINT_NONE);
    }
    const neap_word word = (neap_word)argument;
    expect_ok(neap_frame_call(mutator, style.function, 2, &word, 1));
}

static struct cell *finish(neap_mutator *mutator, struct cell *result) {
    litter(mutator, style.garbage);
    return neap_frame_return_ref(mutator, result);
}

static void iterate(neap_mutator *mutator) {
    litter(mutator, style.garbage);
    neap_frame_loop(mutator, NEAP_NO_SLOTS);
}

static void expect_always_linear(work_pattern *pattern, bool rereads) {
    for (int variant = 0; variant < 3; variant++) {
        style.garbage = variant == 0 ? 0 : 9 * KIB;
        style.shared = variant == 2;
        const size_t units = variant == 0 ? 16 * UNITS : rereads ? 4 * UNITS : UNITS;
        expect_linear((neap_options){.step = NEAP_STEP_FRAMES}, pattern, units,
                      WORK_PER_UNIT + (rereads ? style.garbage / 8 : 0));
    }
}

#define TestPattern(name) PATTERN(name, false)
/* One whose returns may read the log again, as far as the words that they vacate pay for it. */
#define TestRereading(name) PATTERN(name, true)
#define PATTERN(name, rereads)                                                                     \
    static void name(neap_mutator *mutator, size_t n);                                             \
    static uint64_t name##_work(neap_mutator *mutator, size_t n) {                                 \
        call(mutator, NULL);                                                                       \
        setup_work = 0;                                                                            \
        name(mutator, n);                                                                          \
        return young_work(mutator) - setup_work;                                                   \
    }                                                                                              \
    Test(cost, name, .timeout = TEST_SECONDS) {                                                    \
        expect_always_linear(name##_work, rereads);                                                \
    }                                                                                              \
    static void name(neap_mutator *mutator, size_t n)

/* Each cell also points at what local 0 holds. */
static void return_a_growing_list(neap_mutator *mutator, size_t n) {
    for (size_t i = 0; i < n; i++) {
        call(mutator, local(mutator, 0));
    }
    struct cell *list = NULL;
    for (size_t i = 1; i <= n; i++) {
        list = new_cell(mutator, list, (int64_t)i);
        list->other = local(mutator, 0);
        list = finish(mutator, list);
    }
    expect_list(list, n);
    expect_eq(list->other, local(mutator, 0));
}

TestPattern(a_list_returned_through_every_frame) {
    return_a_growing_list(mutator, n);
}

TestRereading(a_returned_list_whose_cells_point_outwards) {
    set_local(mutator, 0, new_list(mutator, 1));
    return_a_growing_list(mutator, n);
}

TestRereading(entries_that_every_return_must_keep) {
    struct cell **table = neap_alloc_stable(mutator, builtin(mutator, NEAP_BUILTIN_REFS), n);
    struct cell *young = new_list(mutator, 1);
    NEAP_ROOTS(mutator, &table, &young);
    for (size_t i = 0; i < n; i++) {
        call(mutator, NULL);
    }
    for (size_t i = 0; i < n; i++) {
        NEAP_STORE(mutator, table[i], young);
    }
    for (size_t i = 0; i < n; i++) {
        new_list(mutator, 1);
        finish(mutator, NULL);
    }
    expect_eq(table[n - 1], young);
}

TestPattern(a_list_that_grows_round_a_loop) {
    for (size_t i = 1; i <= n; i++) {
        set_local(mutator, 0, new_cell(mutator, local(mutator, 0), (int64_t)i));
        iterate(mutator);
    }
    expect_list(local(mutator, 0), n);
}

TestPattern(a_large_value_carried_unchanged) {
    set_local(mutator, 0, new_list(mutator, (int64_t)n));
    for (size_t i = 0; i < n; i++) {
        set_local(mutator, 1, new_list(mutator, 1));
        iterate(mutator);
    }
    expect_list(local(mutator, 0), n);
}

static void fill_round_a_loop(neap_mutator *mutator, size_t n, bool with_outer_value) {
    struct cell **table = new_array(mutator, n);
    struct cell *outer = new_list(mutator, 1);
    NEAP_ROOTS(mutator, &table, &outer);
    call(mutator, NULL);
    for (size_t i = 0; i < n; i++) {
        set_local(mutator, 1, new_list(mutator, 1));
        NEAP_STORE(mutator, table[i], with_outer_value ? outer : local(mutator, 1));
        iterate(mutator);
    }
    for (size_t i = 0; i < n; i++) {
        expect_list(table[i], 1);
    }
}

TestPattern(an_outer_array_filled_with_new_values) {
    fill_round_a_loop(mutator, n, false);
}

TestPattern(an_outer_array_filled_with_an_outer_value) {
    fill_round_a_loop(mutator, n, true);
}

TestPattern(a_list_passed_out_through_nested_loops) {
    for (size_t i = 0; i < n; i++) {
        call(mutator, NULL);
    }
    struct cell *list = NULL;
    for (size_t i = 1; i <= n; i++) {
        set_local(mutator, 0, new_cell(mutator, list, (int64_t)i));
        iterate(mutator);
        list = neap_frame_return_ref(mutator, local(mutator, 0));
    }
    expect_list(list, n);
}

static void grow_downwards(neap_mutator *mutator, size_t leaves) {
    for (int side = 0; side < 2 && leaves > 1; side++) {
        struct cell *const child = new_list(mutator, 1);
        struct cell *const parent = local(mutator, 0);
        neap_store(mutator, (neap_word *)(side == 0 ? &parent->next : &parent->other), child);
        call(mutator, child);
        grow_downwards(mutator, leaves / 2);
        finish(mutator, NULL);
    }
}

TestPattern(a_tree_built_downwards_by_mutation) {
    set_local(mutator, 0, new_list(mutator, 1));
    grow_downwards(mutator, n / 2);
    expect(local(mutator, 0)->other->next->other != NULL);
}

TestPattern(a_chain_that_each_callee_extends) {
    set_local(mutator, 0, new_cell(mutator, NULL, (int64_t)n + 1));
    for (size_t i = n; i >= 1; i--) {
        struct cell *const parent = local(mutator, 0);
        call(mutator, NULL);
        set_local(mutator, 0, new_cell(mutator, NULL, (int64_t)i));
        NEAP_STORE(mutator, parent->next, local(mutator, 0));
    }
    for (size_t i = 0; i < n; i++) {
        finish(mutator, NULL);
    }
    expect_list(local(mutator, 0), n + 1);
}

TestPattern(minor_collections_under_a_deep_stack) {
    for (size_t i = 0; i < n; i++) {
        call(mutator, new_list(mutator, 1));
        if (i % 16 == 0) {
            neap_collect(mutator, NEAP_COLLECT_MINOR);
        }
    }
    for (size_t i = 0; i < n; i++) {
        expect_list(local(mutator, 0), 1);
        finish(mutator, NULL);
        if (i % 16 == 0) {
            neap_collect(mutator, NEAP_COLLECT_MINOR);
        }
    }
}

TestPattern(a_global_set_and_cleared_by_every_call) {
    neap_handle *const global = neap_handle_new(mutator, NULL);
    set_local(mutator, 0, new_list(mutator, 1));
    for (size_t i = 0; i < n; i++) {
        call(mutator, local(mutator, 0));
        neap_handle_set(mutator, global, local(mutator, 0));
        neap_handle_set(mutator, global, NULL);
        finish(mutator, NULL);
    }
}

TestPattern(results_that_pile_up_in_the_handoff) {
    for (size_t i = 0; i < n; i++) {
        call(mutator, NULL);
        struct cell *const result = finish(mutator, new_list(mutator, 1));
        set_local(mutator, 0, result);
    }
    expect_list(local(mutator, 0), 1);
}

TestPattern(one_store_a_call_into_a_long_old_array) {
    struct cell **table = new_array(mutator, 200 * n);
    NEAP_ROOTS(mutator, &table);
    neap_collect(mutator, NEAP_COLLECT_FULL);
    setup_work = young_work(mutator);
    for (size_t i = 0; i < n; i++) {
        call(mutator, NULL);
        NEAP_STORE(mutator, table[200 * i], new_list(mutator, 1));
        finish(mutator, NULL);
    }
    expect_list(table[200 * (n - 1)], 1);
}

TestRereading(a_large_whole_holder_passed_up_by_every_return) {
    struct cell **table = neap_alloc_stable(mutator, builtin(mutator, NEAP_BUILTIN_REFS), 4 * n);
    struct cell *young = new_list(mutator, 1);
    NEAP_ROOTS(mutator, &table, &young);
    for (size_t i = 0; i < n; i++) {
        call(mutator, NULL);
    }
    neap_store_whole(mutator, table);
    table[0] = young;
    for (size_t i = 0; i < n; i++) {
        finish(mutator, NULL);
    }
    expect_eq(table[0], young);
}

TestPattern(a_loop_in_a_frame_with_many_locals) {
    enter_with_locals(mutator, (uint32_t)n);
    for (size_t i = 0; i < n; i++) {
        set_local(mutator, (uint32_t)i, new_list(mutator, 1));
        neap_frame_loop(mutator, NEAP_NO_SLOTS);
    }
    expect_list(local(mutator, 0), 1);
}

TestPattern(minor_collections_beside_many_handles) {
    for (size_t i = 0; i < n; i++) {
        neap_handle_new(mutator, new_list(mutator, 1));
        neap_collect(mutator, NEAP_COLLECT_MINOR);
    }
}
