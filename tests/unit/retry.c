/* The retry loop: it begins before any call reports that memory is out, and it always ends. */
#include "support.h"

#include <sys/resource.h>

#define LIMIT (4 * MIB)

enum {
    MOST_RETRIES = 10
};

/* Returns the status that ends the loop. `between` comes after each poll. */
static neap_status retry_loop(neap_mutator *mutator, bool (*request)(neap_mutator *mutator),
                              test_body *between) {
    for (int retries = 0; !request(mutator); retries++) {
        expect_le(retries, MOST_RETRIES);
        if (!neap_poll_retry(mutator)) {
            return neap_last_error(mutator)->status;
        }
        if (between != NULL) {
            between(mutator);
        }
    }
    return NEAP_OK;
}

static size_t length;

static bool make_buffer(neap_mutator *mutator) {
    return neap_buffer_new(mutator, builtin(mutator, NEAP_BUILTIN_BYTES), length) != NULL;
}

static bool make_bytes(neap_mutator *mutator) {
    return neap_alloc(mutator, builtin(mutator, NEAP_BUILTIN_BYTES), length) != NULL;
}

static void make_a_cell(neap_mutator *mutator) {
    (void)NEAP_ALLOC(mutator, cell_type, 0);
}

static void fill_with_garbage(neap_mutator *mutator) {
    neap_heap_pause(mutator, true);
    const uint64_t collections = neap_heap_stats(mutator).full_collections;
    for (size_t bytes = 4000; bytes >= 40; bytes /= 10) {
        while (neap_heap_stats(mutator).full_collections == collections &&
               neap_alloc(mutator, builtin(mutator, NEAP_BUILTIN_STR), bytes) != NULL) {
        }
    }
    neap_heap_pause(mutator, false);
}

TestEachStep(retry, a_call_of_two_parts_ends_at_any_length, .limit = LIMIT) {
    for (size_t i = 0; i < LIMIT / 3 / 22000; i++, neap_poll(mutator)) {
        expect_ok(
            neap_pin(mutator, new_object(mutator, builtin(mutator, NEAP_BUILTIN_STR), 22000)));
    }
    size_t granted = 0;
    for (length = LIMIT / 4; length < LIMIT; length += LIMIT / 256) {
        const neap_status status =
            retry_loop(mutator, make_buffer, length % 3 ? make_a_cell : NULL);
        expect(status == NEAP_OK || status == NEAP_OUT_OF_MEMORY);
        granted += status == NEAP_OK;
    }
    expect(granted > 16 && granted < 128);
}

TestMoving(retry, it_ends_though_others_take_all_the_room_each_time, .limit = LIMIT) {
    const size_t lengths[] = {40, 5000, LIMIT / 4};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        length = lengths[i];
        fill_with_garbage(mutator);
        expect_eq(retry_loop(mutator, make_bytes, fill_with_garbage), NEAP_OUT_OF_MEMORY);
        expect_error(mutator, NEAP_OUT_OF_MEMORY, "limit");
        expect_ok(retry_loop(mutator, make_bytes, NULL));
    }
}

static neap_mutator *rival;

static void have_rival_fill(neap_mutator *mutator) {
    neap_mutator_step_out(mutator);
    neap_mutator_step_in(rival);
    fill_with_garbage(rival);
    neap_mutator_step_out(rival);
    neap_mutator_step_in(mutator);
}

TestMoving(retry, or_another_mutator_does, .limit = LIMIT, .max_mutators = 2) {
    rival = neap_mutator_attach(neap_mutator_heap(mutator), "rival", NULL);
    neap_mutator_step_out(rival);
    length = LIMIT / 4 * 3;
    have_rival_fill(mutator);
    expect_eq(retry_loop(mutator, make_bytes, have_rival_fill), NEAP_OUT_OF_MEMORY);
    expect_ok(retry_loop(mutator, make_bytes, NULL));
}

TestMoving(retry, requests_that_are_granted_do_not_add_up, .limit = MIB) {
    const size_t lengths[] = {40, 5000, MIB / 2};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        length = lengths[i];
        const uint64_t before = neap_heap_stats(mutator).full_collections;
        for (size_t bytes = 0; bytes < 4 * MOST_RETRIES * MIB; bytes += length) {
            expect_ok(retry_loop(mutator, make_bytes, NULL));
        }
        expect_le(before + 2 * MOST_RETRIES, neap_heap_stats(mutator).full_collections);
    }
}

TestMoving(retry, allocation_is_inline_again_after_a_request_is_given_up, .limit = LIMIT) {
    fill_with_garbage(mutator);
    expect(neap_poll_retry(mutator));
    churn(mutator, 4 * LIMIT);
    neap_collect(mutator, NEAP_COLLECT_FULL);
    make_a_cell(mutator);
    expect(neap_alloc_bump(mutator, cell_layout(mutator)->header, CELL_BYTES) != NULL);
    neap_collect(mutator, NEAP_COLLECT_FULL);
}

static void do_nothing(neap_mutator *mutator, neap_object *object, void *context) {
    (void)mutator;
    (void)object;
    (void)context;
}

static void trace_nothing(neap_tracer *tracer, void *context) {
    (void)tracer;
    (void)context;
}

static neap_word words[1 << 16][2];
static struct cell *subjects[2];
static size_t uses;

static bool add_handle(neap_mutator *mutator) {
    return neap_handle_new(mutator, subjects[0]) != NULL;
}

static bool add_immortal(neap_mutator *mutator) {
    return neap_object_make_immortal(mutator, subjects[0]) == NEAP_OK;
}

static bool add_finalizer(neap_mutator *mutator) {
    return neap_finalizer_attach(mutator, subjects[0], do_nothing, NULL) == NEAP_OK;
}

static bool add_global(neap_mutator *mutator) {
    return neap_global_add(mutator, neap_slots_of(words[uses], 1, NEAP_REPR_REF)) == NEAP_OK;
}

static bool add_static(neap_mutator *mutator) {
    return neap_object_make_static(mutator, words[uses], builtin(mutator, NEAP_BUILTIN_INT), 0);
}

static bool add_pin(neap_mutator *mutator) {
    struct cell *cell = subjects[0];
    for (size_t i = 0; i < uses; i++) {
        cell = cell->next;
    }
    return neap_pin(mutator, cell) == NEAP_OK;
}

static bool add_callback(neap_mutator *mutator) {
    return neap_roots_add(mutator, trace_nothing, NULL) == NEAP_OK;
}

static bool add_layout(neap_mutator *mutator) {
    const neap_layout_spec spec = neap_layout_word("Word", NEAP_REPR_INT);
    return neap_layout_register(mutator, &spec) != NULL;
}

static bool add_function(neap_mutator *mutator) {
    return neap_function_named(mutator, "f", NEAP_HINT_NONE) != NULL;
}

static bool grow_stack(neap_mutator *mutator) {
    return neap_stack_reserve(mutator, 64 * uses) == NEAP_OK;
}

static bool compare_subjects(neap_mutator *mutator) {
    bool equal = false;
    return neap_value_equals(mutator, builtin(mutator, NEAP_BUILTIN_REF), &subjects[0],
                             &subjects[1], &equal) == NEAP_OK;
}

static bool (*table_user)(neap_mutator *mutator);

/* Garbage leaves no room for the table, and a collection all that it needs. */
static void use_a_table_in_a_heap_of_garbage(neap_mutator *mutator) {
    NEAP_ROOTS(mutator, &subjects[0], &subjects[1]);
    subjects[0] = subjects[1] = NULL;
    subjects[0] = new_list(mutator, 5000);
    subjects[1] = new_list(mutator, 5000);
    neap_collect(mutator, NEAP_COLLECT_FULL);
    neap_heap_pause(mutator, true);
    for (size_t bytes = 0; bytes < LIMIT / 2; bytes += 2000) {
        expect(neap_alloc_stable(mutator, builtin(mutator, NEAP_BUILTIN_BYTES), 2000) != NULL);
    }
    for (size_t limit = LIMIT; neap_heap_set_limit(mutator, limit) == NEAP_OK; limit -= KIB) {
    }
    for (uses = 0; table_user(mutator); uses++) {
        expect_le(uses, COUNT_OF(words) - 2);
    }
    expect_error(mutator, NEAP_RETRY, "limit");
    expect(neap_poll_retry(mutator));
    expect(table_user(mutator));
}

Test(retry, a_table_is_out_of_memory_only_after_a_collection, .timeout = TEST_SECONDS) {
    bool (*const users[])(neap_mutator *) = {
        add_handle,   add_immortal, add_finalizer, add_global, add_static,      add_pin,
        add_callback, add_layout,   add_function,  grow_stack, compare_subjects};
    for (size_t i = 0; i < 3 * COUNT_OF(users); i++) {
        table_user = users[i / 3];
        memset(words, 0, sizeof words);
        run_on_heap((neap_options){.step = (neap_step)(1 + i % 3), .limit = LIMIT},
                    use_a_table_in_a_heap_of_garbage);
    }
}

static struct meter meter;

TestEachStep(retry, the_allocator_is_named_when_it_refuses, METERED(meter)) {
    meter.rationed = true;
    expect_eq(retry_loop(mutator, add_handle, NULL), NEAP_OUT_OF_MEMORY);
    expect_error(mutator, NEAP_OUT_OF_MEMORY, "the allocator for tables refused");
    expect_eq(neap_heap_stats(mutator).full_collections, 1);
    meter.rationed = false;
}

static bool keep_small(void *context, size_t bytes) {
    (void)context;
    return bytes < LIMIT;
}

TestEachStep(retry, so_is_the_hook, .hooks = {.may_grow = keep_small}) {
    length = 2 * LIMIT;
    expect_eq(retry_loop(mutator, make_bytes, NULL), NEAP_OUT_OF_MEMORY);
    expect_error(mutator, NEAP_OUT_OF_MEMORY, "'may_grow' refused");
}

#if !SANITIZED
TestEachStep(retry, and_so_is_the_system, .limit = 4096 * MIB) {
    expect_eq(setrlimit(RLIMIT_DATA, &(struct rlimit){1024 * MIB, RLIM_INFINITY}), 0);
    length = 2048 * MIB;
    for (int busy = 0; busy < 2; busy++) {
        expect_eq(retry_loop(mutator, make_bytes, busy ? make_a_cell : NULL), NEAP_OUT_OF_MEMORY);
        expect_error(mutator, NEAP_OUT_OF_MEMORY, "the system refused");
    }
}
#endif
