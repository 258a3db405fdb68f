/* Running out: the limit, the statuses, the hooks, and a heap that works on afterwards. */
#include "support.h"

#include <setjmp.h>
#include <sys/resource.h>

#define LIMIT (8 * MIB)

/* Lengthens a rooted list until the heap is out of memory, with a poll or boundary at each cell. */
static void exhaust(neap_mutator *mutator, struct cell **list) {
    for (;;) {
        const int64_t value = *list == NULL ? 1 : (*list)->value + 1;
        struct cell *const cell = NEAP_NEW(mutator, cell_type, (struct cell){*list, NULL, value});
        if (cell != NULL) {
            *list = cell;
            neap_frame_loop(mutator, ONE_REF(*list));
        } else if (!neap_poll_retry(mutator)) {
            return;
        }
    }
}

static void expect_within(neap_mutator *mutator, size_t limit) {
    expect_le(neap_heap_stats(mutator).peak_footprint, limit);
}

TestEachStep(limit, most_of_it_is_usable_and_the_heap_recovers, .limit = LIMIT) {
    enter(mutator);
    struct cell *list = NULL;
    NEAP_ROOTS(mutator, &list);
    for (int round = 0; round < 2; round++) {
        exhaust(mutator, &list);
        expect_error(mutator, NEAP_OUT_OF_MEMORY, "limit");
        expect_le(LIMIT / 4 * 3, countdown_length(list) * CELL_BYTES);
        expect_list(list, list->value);
        expect_sound(mutator);
        list = NULL;
        churn(mutator, 2 * LIMIT);
    }
    expect_within(mutator, LIMIT);
    expect_eq(neap_heap_stats(mutator).limit, LIMIT);
}

TestMoving(limit, an_allocation_asks_for_a_retry_and_never_collects, .limit = LIMIT) {
    const neap_layout *const bytes = builtin(mutator, NEAP_BUILTIN_BYTES);
    const size_t lengths[] = {8, 5000, 100000, LIMIT / 2};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        const uint64_t collections = neap_heap_stats(mutator).full_collections;
        while (neap_alloc(mutator, bytes, lengths[i]) != NULL) {
        }
        expect_error(mutator, NEAP_RETRY, "");
        expect_eq(neap_heap_stats(mutator).full_collections, collections);
        expect_ok(neap_poll_room(mutator, 0));
        expect(neap_alloc(mutator, bytes, lengths[i]) != NULL);
    }
    expect_within(mutator, LIMIT);
}

TestEachStep(limit, a_poll_makes_the_room_that_it_is_asked_for, .limit = LIMIT) {
    struct cell *list = NULL;
    NEAP_ROOTS(mutator, &list);
    for (int round = 0; round < 10; round++) {
        list = NULL;
        expect_ok(neap_poll_room(mutator, LIMIT / 2));
        list = new_list(mutator, LIMIT / 2 / CELL_BYTES);
    }
    expect_eq(neap_poll_room(mutator, LIMIT / 4 * 3), NEAP_OUT_OF_MEMORY);
    expect_eq(neap_poll_room(mutator, SIZE_MAX), NEAP_OUT_OF_MEMORY);
    expect_list(list, LIMIT / 2 / CELL_BYTES);
    expect_ok(neap_poll_room(mutator, KIB));
    expect_within(mutator, LIMIT);
}

TestEachStep(limit, an_object_beyond_it_fails_once_and_for_all, .limit = LIMIT) {
    expect_eq(neap_alloc(mutator, builtin(mutator, NEAP_BUILTIN_BYTES), 2 * LIMIT), NULL);
    expect(!neap_poll_retry(mutator));
    expect_error(mutator, NEAP_OUT_OF_MEMORY, "limit");
    expect(!neap_poll_retry(mutator));
    expect_ok(neap_poll_room(mutator, 0));
    expect_list(new_list(mutator, 3), 3);
}

TestEachStep(limit, it_counts_the_stack_and_the_frames, .limit = LIMIT) {
    neap_function *const function = new_function_with_locals(mutator, NEAP_HINT_NONE);
    const neap_checkpoint start = neap_frame_checkpoint(mutator);
    for (uint32_t locals = 0; locals <= 1000; locals += 1000) {
        while (neap_frame_call(mutator, function, locals, NULL, 0) == NEAP_OK ||
               neap_poll_retry(mutator)) {
        }
        expect_error(mutator, NEAP_OUT_OF_MEMORY, "");
        expect_le(100, neap_frame_depth(mutator));
        neap_frame_unwind(mutator, start, NEAP_NO_SLOTS);
        expect_ok(neap_poll_room(mutator, LIMIT / 2));
    }
    expect_within(mutator, LIMIT);
}

TestEachStep(limit, garbage_does_not_keep_the_stack_from_growing, .limit = LIMIT) {
    for (size_t bytes = 0; bytes < LIMIT / 4 * 3; bytes += CELL_BYTES) {
        (void)NEAP_ALLOC(mutator, cell_type, 0);
    }
    const neap_status status = neap_stack_reserve(mutator, LIMIT / 16);
    if (status != NEAP_OK) {
        expect(neap_poll_retry(mutator));
        expect_ok(neap_stack_reserve(mutator, LIMIT / 16));
    }
    expect_within(mutator, LIMIT);
}

/* Fills the heap with no poll, keeping a cell in every `interval`. */
static struct cell *fill_without_polling(neap_mutator *mutator, size_t interval) {
    struct cell *list = NULL;
    for (size_t i = 0;; i++) {
        const int64_t value = list == NULL ? 1 : list->value + 1;
        struct cell *const cell = NEAP_NEW(mutator, cell_type, (struct cell){list, NULL, value});
        if (cell == NULL) {
            return list;
        }
        list = i % interval == 0 ? cell : list;
    }
}

TestMoving(limit, a_boundary_in_a_full_heap_loses_nothing, .limit = LIMIT) {
    for (size_t interval = 1; interval <= 100; interval *= 10) {
        neap_function *const function = new_function(mutator, NEAP_HINT_NONE);
        expect_ok(neap_frame_enter(mutator, function));
        expect_ok(neap_frame_enter(mutator, function));
        struct cell *list = fill_without_polling(mutator, interval);
        const int64_t length = list->value;
        neap_frame_loop(mutator, ONE_REF(list));
        list = neap_frame_return_ref(mutator, neap_frame_return_ref(mutator, list));
        expect_list(list, length);
        expect_sound(mutator);
        expect_ok(neap_poll_room(mutator, LIMIT / 2));
    }
    expect_within(mutator, LIMIT);
}

TestMoving(limit, a_stable_space_full_of_garbage_is_swept_before_promotion, .limit = LIMIT) {
    struct cell *list = new_list(mutator, 20000);
    NEAP_ROOTS(mutator, &list);
    expect(neap_object_is_young(mutator, list));
    NEAP_STORE(mutator, list->other, new_stable_cell(mutator, 1));
    while (neap_alloc_stable(mutator, cell_layout(mutator), 0) != NULL) {
    }
    neap_collect(mutator, NEAP_COLLECT_MINOR);
    expect(!neap_object_is_young(mutator, list));
    shake(mutator);
    expect_list(list, 20000);
    expect_list(list->other, 1);
    expect_within(mutator, LIMIT);
}

TestEachStep(limit, it_can_be_changed, .limit = LIMIT) {
    struct cell *list = NULL;
    NEAP_ROOTS(mutator, &list);
    exhaust(mutator, &list);
    const int64_t length = list->value;
    expect_eq(neap_heap_set_limit(mutator, LIMIT / 2), NEAP_BAD_ARGUMENT);
    expect_ok(neap_heap_set_limit(mutator, 2 * LIMIT));
    exhaust(mutator, &list);
    expect_le(length + length / 2, countdown_length(list));
    expect_within(mutator, 2 * LIMIT);
    list = NULL;
    neap_collect(mutator, NEAP_COLLECT_SHRINK);
    expect_ok(neap_heap_set_limit(mutator, LIMIT / 2));
    exhaust(mutator, &list);
    expect_le(neap_heap_stats(mutator).footprint, LIMIT / 2);
    expect_le(length / 4, countdown_length(list));
}

TestFrames(limit, a_lower_one_must_leave_room_to_promote, .limit = LIMIT) {
    struct cell *list = NEAP_NEW(mutator, cell_type, (struct cell){.value = 1});
    NEAP_ROOTS(mutator, &list);
    const size_t footprint = neap_heap_stats(mutator).footprint;
    expect_eq(neap_heap_set_limit(mutator, footprint + KIB), NEAP_BAD_ARGUMENT);
    expect_error(mutator, NEAP_BAD_ARGUMENT, "that the heap needs");
    expect_ok(neap_heap_set_limit(mutator, 256 * KIB));
    neap_collect(mutator, NEAP_COLLECT_MINOR);
    expect_le(neap_heap_stats(mutator).footprint, 256 * KIB);
    expect_eq(list->value, 1);
}

/* Each of these objects wastes most of a unit. */
TestFrames(limit, large_objects_leave_a_block_for_survivors, .limit = LIMIT) {
    struct cell *list = NEAP_NEW(mutator, cell_type, (struct cell){.value = 1});
    NEAP_ROOTS(mutator, &list);
    const neap_layout *const bytes = builtin(mutator, NEAP_BUILTIN_BYTES);
    while (neap_alloc(mutator, bytes, 64 * KIB) != NULL) {
    }
    neap_collect(mutator, NEAP_COLLECT_MINOR);
    expect_within(mutator, LIMIT);
    expect_eq(list->value, 1);
}

/* The cell keeps a run that would do for a fiber, but a fiber takes a new block while it can. Under
 * these limits that block leaves too little for its stack. */
TestFrames(limit, a_new_block_does_not_take_the_room_found_for_a_table, .limit = LIMIT) {
    struct cell *list = NEAP_NEW(mutator, cell_type, (struct cell){0});
    NEAP_ROOTS(mutator, &list);
    expect(neap_fiber_new(mutator) != NULL);
    neap_collect(mutator, NEAP_COLLECT_SHRINK);
    const size_t least = neap_heap_stats(mutator).footprint;
    for (size_t limit = least; limit < least + 160 * KIB; limit += 128) {
        neap_collect(mutator, NEAP_COLLECT_SHRINK);
        expect_ok(neap_heap_set_limit(mutator, limit));
        neap_poll_room(mutator, 256); /* sets the run aside, if it succeeds */
        int retries = 0;
        while (neap_fiber_new(mutator) == NULL && neap_poll_retry(mutator) && retries < 4) {
            retries++;
        }
        expect_le(retries, 3);
    }
}

static bool grow_to_the_limit(void *context, size_t bytes) {
    (void)context;
    return bytes <= LIMIT;
}

TestEachStep(limit, the_host_may_refuse_growth, .hooks = {.may_grow = grow_to_the_limit}) {
    struct cell *list = NULL;
    NEAP_ROOTS(mutator, &list);
    churn(mutator, 4 * LIMIT);
    exhaust(mutator, &list);
    expect_error(mutator, NEAP_OUT_OF_MEMORY, "");
    expect_le(LIMIT / 2, countdown_length(list) * CELL_BYTES);
    expect_within(mutator, LIMIT);
}

TestEachStep(limit, the_address_space_bounds_the_heap, .address_space = 32 * MIB) {
    struct cell *list = NULL;
    NEAP_ROOTS(mutator, &list);
    exhaust(mutator, &list);
    expect_error(mutator, NEAP_OUT_OF_MEMORY, "");
    expect_le(LIMIT, countdown_length(list) * CELL_BYTES);
    expect_within(mutator, 32 * MIB);
}

static int hook_calls;

static bool raise_the_limit_once(void *context, neap_mutator *mutator, size_t bytes) {
    (void)context;
    expect(bytes != 0 && neap_heap_stats(mutator).full_collections != 0);
    expect_sound(mutator);
    return ++hook_calls == 1 && neap_heap_set_limit(mutator, 2 * LIMIT) == NEAP_OK;
}

TestEachStep(limit, the_hook_may_find_memory, .limit = LIMIT,
             .hooks = {.out_of_memory = raise_the_limit_once}) {
    struct cell *list = NULL;
    NEAP_ROOTS(mutator, &list);
    exhaust(mutator, &list);
    expect_eq(hook_calls, 2);
    expect_le(LIMIT, countdown_length(list) * CELL_BYTES);
}

static jmp_buf handler;

static bool escape(void *context, neap_mutator *mutator, size_t bytes) {
    (void)context;
    (void)mutator;
    (void)bytes;
    hook_calls++;
    longjmp(handler, 1);
}

TestEachStep(limit, the_hook_may_jump_away, .limit = LIMIT, .hooks = {.out_of_memory = escape}) {
    static struct cell *list;
    NEAP_ROOTS(mutator, &list);
    neap_function *const function = new_function(mutator, NEAP_HINT_NONE);
    const neap_checkpoint checkpoint = neap_frame_checkpoint(mutator);
    while (hook_calls < 3) {
        if (setjmp(handler) == 0) {
            expect_ok(neap_frame_enter(mutator, function));
            exhaust(mutator, &list);
            expect(!"the hook returned");
        }
        neap_frame_unwind(mutator, checkpoint, ONE_REF(list));
        expect_sound(mutator);
        expect_le(LIMIT / 2, countdown_length(list) * CELL_BYTES);
        list = NULL;
        expect_eq(survivors(mutator, cell_layout(mutator)), 0);
    }
    expect_within(mutator, LIMIT);
}

TestEachStep(limit, dropping_a_root_after_running_out_is_enough, .limit = LIMIT) {
    const neap_layout *const bytes = builtin(mutator, NEAP_BUILTIN_BYTES);
    neap_object *large = NULL;
    NEAP_ROOTS(mutator, &large);
    for (int round = 0; round < 3; round++) {
        large = NULL;
        while ((large = neap_alloc(mutator, bytes, LIMIT / 8 * 5)) == NULL) {
            expect(neap_poll_retry(mutator));
        }
        expect_eq(neap_alloc(mutator, bytes, LIMIT / 8 * 5), NULL);
        expect(!neap_poll_retry(mutator));
    }
}

TestEachStep(limit, a_request_that_failed_for_good_is_forgotten, .limit = LIMIT) {
    expect_eq(neap_alloc(mutator, builtin(mutator, NEAP_BUILTIN_BYTES), LIMIT - KIB), NULL);
    neap_collect(mutator, NEAP_COLLECT_FULL);
    expect_eq(neap_alloc(mutator, builtin(mutator, NEAP_BUILTIN_BYTES), LIMIT - KIB), NULL);
    expect_error(mutator, NEAP_OUT_OF_MEMORY, "limit");
    expect_ok(neap_poll_room(mutator, KIB));
}

TestEachStep(limit, room_is_not_promised_in_scattered_addresses, .address_space = 64 * MIB) {
    const neap_layout *const bytes = builtin(mutator, NEAP_BUILTIN_BYTES);
    struct cell **kept = new_array(mutator, 64);
    NEAP_ROOTS(mutator, &kept);
    size_t count = 0;
    for (; neap_poll_room(mutator, MIB) == NEAP_OK; count++) {
        NEAP_STORE(mutator, kept[count], new_object(mutator, bytes, MIB - KIB));
    }
    for (size_t i = 0; i < count; i++) {
        kept[i] = i % 4 == 3 ? kept[i] : NULL;
    }
    expect_eq(neap_poll_room(mutator, count / 2 * MIB), NEAP_OUT_OF_MEMORY);
    expect_ok(neap_poll_room(mutator, 2 * MIB));
    new_object(mutator, bytes, 2 * MIB - KIB);
}

TestMoving(limit, promotion_does_not_count_on_the_dead_that_await_clearing, .limit = 4 * LIMIT,
           .loads_weak_slots = true) {
    struct cell **weak = new_array(mutator, 20000);
    struct cell *list = NULL;
    struct cell *scattered = NULL;
    NEAP_ROOTS(mutator, &weak, &list, &scattered);
    for (size_t i = 0; i < 20000; i++) {
        NEAP_STORE(mutator, weak[i],
                   (struct cell *)neap_weak_new(mutator, new_stable_cell(mutator, 1)));
    }
    neap_collect(mutator, NEAP_COLLECT_MINOR);
    for (size_t bytes = 0; bytes < LIMIT / 2 * 3; bytes += CELL_BYTES) {
        struct cell *const cell = new_stable_cell(mutator, 1);
        cell->next = scattered;
        scattered = bytes % (2 * KIB) == 0 ? cell : scattered;
    }
    while (mutator->weak_guard == 0) {
        expect(!neap_collect_step(mutator, 0));
    }
    int64_t length = 0;
    while (length < (int64_t)(LIMIT / 4 * 5 / CELL_BYTES)) {
        struct cell *const cell =
            NEAP_NEW(mutator, cell_type, (struct cell){list, NULL, length + 1});
        expect(cell != NULL || neap_poll_retry(mutator));
        list = cell != NULL ? cell : list;
        length += cell != NULL;
    }
    neap_collect(mutator, NEAP_COLLECT_MINOR);
    expect_list(list, length);
    expect_within(mutator, 4 * LIMIT);
}

TestAtStep(limit, refusing_a_huge_object_with_a_first_value_takes_no_memory, 1, .limit = LIMIT) {
    const neap_layout *const refs = neap_object_layout(mutator, new_array(mutator, 1));
    const struct cell *const first = new_cell(mutator, NULL, 1);
    struct rusage before;
    struct rusage after;
    getrusage(RUSAGE_SELF, &before);
    expect_eq(neap_alloc_slow(mutator, refs, 32 * MIB, &first, sizeof(neap_word)), NULL);
    getrusage(RUSAGE_SELF, &after);
    expect_error(mutator, NEAP_OUT_OF_MEMORY, "limit");
    expect_le((size_t)(after.ru_maxrss - before.ru_maxrss) * KIB, LIMIT);
    expect_list(first, 1);
}

static void trace_nothing(neap_object *object, neap_tracer *tracer) {
    (void)object, (void)tracer;
}

TestAtStep(limit, the_copy_of_a_long_first_value_is_counted, 1, .limit = LIMIT) {
    static const neap_word value[3 * MIB / sizeof(neap_word)];
    neap_layout_spec spec = neap_layout_object("test.Traced", NEAP_SHAPE_RECORD);
    spec.element = builtin(mutator, NEAP_BUILTIN_INT);
    spec.operations.trace = trace_nothing;
    const neap_layout *const traced = registered(mutator, spec);
    const size_t before = neap_heap_stats(mutator).footprint;
    for (int i = 0; i < 40; i++) {
        expect(neap_alloc_slow(mutator, traced, MIB / sizeof *value, value, MIB) != NULL);
    }
    neap_collect(mutator, NEAP_COLLECT_SHRINK);
    expect_le(before + MIB - 64 * KIB, neap_heap_stats(mutator).footprint);
    expect_ok(neap_heap_set_limit(mutator, before + 2 * MIB));
    expect_eq(neap_alloc_slow(mutator, traced, COUNT_OF(value), value, sizeof value), NULL);
    expect_error(mutator, NEAP_OUT_OF_MEMORY, "first value");
}

/* Every page keeps one small cell, so the room that the sweep finds suits no long survivor. */
TestMoving(limit, survivors_that_fit_no_gap_stay_where_they_are, .limit = LIMIT) {
    struct cell *sparse = NULL;
    struct cell **chain = NULL;
    NEAP_ROOTS(mutator, &sparse, &chain);
    for (size_t i = 0; i < LIMIT / 8 * 5 / CELL_BYTES; i++) {
        struct cell *const cell = new_stable_cell(mutator, 0);
        if (i % 16 == 0) {
            NEAP_STORE(mutator, cell->next, sparse);
            sparse = cell;
        }
    }
    neap_collect(mutator, NEAP_COLLECT_FULL);
    size_t count = 0;
    for (struct cell **link;
         (link = neap_alloc(mutator, builtin(mutator, NEAP_BUILTIN_REFS), 500)) != NULL ||
         neap_poll_retry(mutator);) {
        if (link != NULL) {
            link[0] = (struct cell *)chain;
            chain = link;
            count++;
        }
        if (count % 256 == 255) {
            neap_collect(mutator, NEAP_COLLECT_MINOR);
            expect_sound(mutator);
        }
    }
    expect_le(neap_heap_stats(mutator).peak_footprint, LIMIT);
    expect_le(LIMIT / 4, count * 4000);
    for (struct cell **link = chain; link != NULL; link = (struct cell **)link[0]) {
        count--;
    }
    expect_eq(count, 0);
}

TestEachStep(limit, pinned_young_objects_neither_pass_it_nor_waste_it, .limit = LIMIT) {
    for (size_t i = 0; i < LIMIT / (64 * KIB); i++) {
        expect_ok(neap_pin(mutator, new_list(mutator, 1)));
        churn(mutator, 48 * KIB);
    }
    struct cell *list = NULL;
    NEAP_ROOTS(mutator, &list);
    for (struct cell *cell;
         (cell = NEAP_NEW(mutator, cell_type, (struct cell){list, NULL, 0})) != NULL ||
         neap_poll_retry(mutator);
         neap_poll(mutator)) {
        list = cell != NULL ? cell : list;
    }
    expect_le(neap_heap_stats(mutator).peak_footprint, LIMIT);
    expect_le(LIMIT / 10 * 8, neap_heap_stats(mutator).bytes_live);
}

TestAtStep(limit, a_heap_full_of_one_chain_of_ephemerons_stays_within_it, 1, .limit = LIMIT) {
    void **links = (void **)new_array(mutator, LIMIT / 40);
    void *head = new_list(mutator, 1);
    NEAP_ROOTS(mutator, &links, &head);
    size_t count = 0;
    for (void *key; (key = NEAP_NEW(mutator, neap_int, 0)) != NULL &&
                    (links[count] = neap_ephemeron_new(mutator, key, head)) != NULL;
         count++) {
        head = key;
    }
    expect_le(neap_heap_stats(mutator).peak_footprint, LIMIT);
    expect_eq(survivors(mutator, cell_layout(mutator)), 1);
    head = NULL;
    expect_eq(survivors(mutator, builtin(mutator, NEAP_BUILTIN_INT)), 0);
}
