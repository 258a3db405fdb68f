/* A full collection in slices, with one mutator running between them. */
#include "support.h"

#include <unistd.h>

enum {
    BALLAST = 20000
};

static void finish_cycle(neap_mutator *mutator) {
    while (!neap_collect_step(mutator, 0)) {
    }
}

TestEachStep(slice, steps_add_up_to_a_full_collection) {
    struct cell *list = new_list(mutator, BALLAST);
    NEAP_ROOTS(mutator, &list);
    neap_collect(mutator, NEAP_COLLECT_MINOR);
    new_stable_cell(mutator, 0);
    expect_eq(neap_collect_step(mutator, 0), step_of(mutator) == NEAP_STEP_STABLE);
    expect_sound(mutator);
    if (step_of(mutator) != NEAP_STEP_STABLE) {
        finish_cycle(mutator);
        expect_le(2, neap_heap_stats(mutator).slices);
    }
    expect_eq(neap_heap_stats(mutator).full_collections, 1);
    expect_eq(neap_heap_stats(mutator).bytes_live, BALLAST * CELL_BYTES);
    expect_list(list, BALLAST);
}

static void report_slowly(neap_tracer *tracer, void *context) {
    (void)tracer;
    (void)context;
    usleep(300);
}

TestMoving(slice, marking_ends_though_a_slow_minor_collection_opens_every_slice,
           .young_budget = 64 * KIB) {
    expect_ok(neap_roots_add(mutator, report_slowly, NULL));
    new_stable_cell(mutator, 0);
    size_t steps = 0;
    do {
        litter(mutator, 96 * KIB);
        expect_le(steps++, 100);
    } while (!neap_collect_step(mutator, 200000));
}

TestMoving(slice, a_whole_collection_may_interrupt_them) {
    struct cell *list = new_list(mutator, BALLAST);
    NEAP_ROOTS(mutator, &list);
    neap_collect(mutator, NEAP_COLLECT_MINOR);
    expect(!neap_collect_step(mutator, 0));
    list = NULL;
    expect_eq(survivors(mutator, cell_layout(mutator)), 0);
}

/* Where a list is put, once marking has passed that place and before it reaches the list. */
enum hideout {
    IN_FIELD,
    IN_WHOLE_HOLDER,
    IN_RUN,
    IN_YOUNG_OBJECT,
    IN_NEW_STABLE_OBJECT,
    IN_HANDLE,
    IN_LOCAL,
    HIDEOUT_COUNT
};

TestMoving(slice, a_reference_moved_behind_the_marker_is_kept) {
    struct cell *head = NULL;
    NEAP_ROOTS(mutator, &head);
    neap_handle *const handle = neap_handle_new(mutator, NULL);
    enter_with_locals(mutator, 1);
    for (enum hideout hideout = IN_FIELD; hideout < HIDEOUT_COUNT; hideout++) {
        head = new_list(mutator, BALLAST);
        neap_collect(mutator, NEAP_COLLECT_FULL);
        expect(!neap_collect_step(mutator, 0));
        struct cell *fourth = head;
        while (fourth->value != 4) {
            fourth = fourth->next;
        }
        struct cell *const hidden = fourth->next;
        NEAP_STORE(mutator, fourth->next, NULL);
        if (hideout == IN_FIELD) {
            NEAP_STORE(mutator, head->next, hidden);
        } else if (hideout == IN_WHOLE_HOLDER) {
            neap_store_whole(mutator, head);
            head->next = hidden;
        } else if (hideout == IN_RUN) {
            neap_store_run(mutator, ONE_REF(head->next), (const neap_word *)&hidden);
        } else if (hideout == IN_YOUNG_OBJECT) {
            head = new_cell(mutator, hidden, 0);
        } else if (hideout == IN_NEW_STABLE_OBJECT) {
            head = new_stable_cell(mutator, 0);
            head->next = hidden;
        } else if (hideout == IN_HANDLE) {
            neap_handle_set(mutator, handle, hidden);
        } else {
            set_local(mutator, 0, hidden);
        }
        enter_with_locals(mutator, 1);
        finish_cycle(mutator);
        expect_sound(mutator);
        neap_frame_leave(mutator);
        const struct cell *const found = hideout == IN_HANDLE  ? handle->object
                                         : hideout == IN_LOCAL ? local(mutator, 0)
                                                               : head->next;
        expect_eq(neap_object_base(mutator, found), hidden);
        expect_list(found, 3);
    }
}

TestMoving(slice, a_weak_target_read_while_marking_is_kept) {
    struct cell *list = new_list(mutator, BALLAST);
    neap_weak *weak = neap_weak_new(mutator, new_stable_cell(mutator, 1));
    NEAP_ROOTS(mutator, &list, &weak);
    neap_collect(mutator, NEAP_COLLECT_MINOR);
    expect(!neap_collect_step(mutator, 0));
    NEAP_STORE(mutator, list->other, weak->target);
    finish_cycle(mutator);
    expect_eq(weak->target, list->other);
    expect_list(list->other, 1);
}

TestMoving(slice, a_pause_target_turns_them_on_within_the_limit, .limit = 16 * MIB) {
    expect_eq(neap_heap_set_pause(mutator, 200), 0);
    struct cell **table = new_array(mutator, 2000);
    NEAP_ROOTS(mutator, &table);
    for (int i = 0; i < 40000; i++) {
        expect_ok(neap_poll_room(mutator, 50 * CELL_BYTES));
        NEAP_STORE(mutator, table[i % 2000], new_list(mutator, 50));
    }
    for (int i = 0; i < 2000; i++) {
        expect_list(table[i], 50);
    }
    expect(neap_heap_stats(mutator).slices != 0);
    expect_le(neap_heap_stats(mutator).peak_footprint, 16 * MIB);
    expect_eq(neap_heap_set_pause(mutator, 0), 200);
}

TestMoving(slice, no_poll_reads_all_of_a_new_long_array, .pause_microseconds = 100,
           .text = "slice=256") {
    enum {
        LENGTH = 1 << 20,
        SPACING = 4099
    };
    struct cell **array = new_array(mutator, LENGTH);
    NEAP_ROOTS(mutator, &array);
    for (int64_t i = 0; i < LENGTH; i += SPACING) {
        array[i] = new_cell(mutator, NULL, i);
    }
    while (neap_object_is_young(mutator, array[0])) {
        const uint64_t scanned = neap_heap_stats(mutator).slots_scanned;
        litter(mutator, 64);
        neap_poll(mutator);
        expect_le(neap_heap_stats(mutator).slots_scanned - scanned, LENGTH / 100);
    }
    shake(mutator);
    for (int64_t i = 0; i < LENGTH; i += SPACING) {
        expect_eq(array[i]->value, i);
    }
}

static void count_full_pauses(void *context, neap_log_level level, const char *line) {
    (void)level;
    *(size_t *)context += strncmp(line, "full", 4) == 0;
}

static size_t full_pauses;

TestMoving(slice, pins_at_every_poll_neither_pile_up_nor_need_a_long_pause,
           .pause_microseconds = 100, .text = "slice=4096",
           .hooks = {.context = &full_pauses, .log = count_full_pauses}) {
    for (int i = 0; i < 100000; i++) {
        struct cell *const pinned = new_list(mutator, 2);
        expect_ok(neap_pin(mutator, pinned));
        litter(mutator, 2 * KIB);
        neap_poll(mutator);
        expect_list(pinned, 2);
        expect_ok(neap_unpin(mutator, pinned));
    }
    expect_eq(full_pauses, 0);
    expect_le(2, neap_heap_stats(mutator).full_collections);
    expect_le(neap_heap_stats(mutator).bytes_young, 256 * KIB);
    expect_le(neap_heap_stats(mutator).minor_collections, 400);
}

TestMoving(slice, no_poll_reads_all_the_fibers_that_have_run, .pause_microseconds = 100,
           .text = "slice=256") {
    neap_fiber *const first = neap_fiber_current(mutator);
    neap_fiber **fibers = (neap_fiber **)new_array(mutator, BALLAST);
    NEAP_ROOTS(mutator, &fibers);
    for (size_t i = 0; i < BALLAST; i++) {
        NEAP_STORE(mutator, fibers[i], neap_fiber_new(mutator));
    }
    neap_collect(mutator, NEAP_COLLECT_FULL);
    uint64_t scanned = neap_heap_stats(mutator).frames_scanned;
    for (size_t i = 0; i <= BALLAST; i++) {
        neap_fiber_switch(mutator, i < BALLAST ? fibers[i] : first);
        i < BALLAST ? neap_poll(mutator) : neap_collect(mutator, NEAP_COLLECT_MINOR);
        expect_le(neap_heap_stats(mutator).frames_scanned - scanned, 500);
        scanned = neap_heap_stats(mutator).frames_scanned;
    }
}

static size_t drops;

static void count_drop(neap_object *object) {
    (void)object;
    drops++;
}

static void ignore(neap_mutator *mutator, neap_object *object, void *context) {
    (void)mutator, (void)object, (void)context;
}

TestMoving(slice, the_dead_are_dropped_and_resurrected_a_few_at_a_time, .text = "slice=256") {
    const neap_layout *const owner = layout_with(mutator, 1, (neap_operations){.drop = count_drop});
    neap_heap_pause(mutator, true);
    for (size_t i = 0; i < BALLAST; i++) {
        new_object(mutator, owner, 0);
        expect_ok(neap_finalizer_attach(mutator, new_list(mutator, 2), ignore, NULL));
    }
    size_t steps_with_drops = 0;
    size_t steps_before = 0;
    for (size_t before = 0; !neap_collect_step(mutator, 0); before = drops) {
        expect_le(drops - before, 1024);
        steps_with_drops += drops != before;
        steps_before += neap_finalizers_pending(mutator) == 0;
    }
    expect_le(BALLAST / 1024, steps_with_drops);
    expect_le(2 * BALLAST / 1024, steps_before);
    expect_eq(drops, BALLAST);
    expect_sound(mutator);
    expect_eq(neap_finalizers_run(mutator, SIZE_MAX), BALLAST);
}

/* The table of globals is resized under the walk, and handles are freed and taken again. */
TestMoving(slice, roots_that_come_and_go_under_the_walk_keep_their_objects, .text = "slice=64") {
    static struct cell *globals[BALLAST];
    static neap_handle *handles[BALLAST];
    for (size_t i = 0; i < BALLAST; i++) {
        expect_ok(neap_global_add(mutator, ONE_REF(globals[i])));
        NEAP_STORE(mutator, globals[i], new_list(mutator, 2));
        handles[i] = neap_handle_new(mutator, new_list(mutator, 3));
    }
    neap_collect(mutator, NEAP_COLLECT_FULL);
    size_t steps = 0;
    for (size_t i = 0; !neap_collect_step(mutator, 0); steps++) {
        for (const size_t end = i + 200; i < end && i < BALLAST; i++) {
            if (i % 16 != 0) {
                expect_ok(neap_global_remove(mutator, &globals[i]));
            }
            neap_object *const held = handles[BALLAST - 1 - i]->object;
            neap_handle_free(mutator, handles[BALLAST - 1 - i]);
            handles[BALLAST - 1 - i] = neap_handle_new(mutator, held);
        }
    }
    expect_le(BALLAST / 200, steps);
    litter(mutator, 4 * MIB);
    shake(mutator);
    for (size_t i = 0; i < BALLAST; i++) {
        expect_list(handles[i]->object, 3);
        expect_list(globals[i - i % 16], 2);
    }
}
