/* What each mode does to a correct client, and the faults that no planted client reaches. */
#include "fixture.h"

TestSuite(modes, .fini = fixture_stop, .timeout = 60);

static neap_stats after_polls(const char *text, int live, int polls) {
    fixture_start((neap_options){.step = NEAP_STEP_YOUNG, .text = text});
    struct link *list = prepend(NULL, live);
    NEAP_ROOTS(client, &list);
    for (int i = 0; i < polls; i++) {
        neap_poll(client);
    }
    return neap_heap_stats(client);
}

Test(modes, nothing_leaves_the_inline_paths_when_they_are_off) {
    cr_expect_eq(after_polls("report=/dev/null,check,check=off", 1, 100).minor_collections, 0);
    cr_expect_not(neap_poll_wanted(client));
    cr_expect_gt(client->limit, client->top);
}

Test(modes, zeal_collects_at_every_nth_point) {
    cr_expect_eq(after_polls("zeal", 1, 100).full_collections, 100);
    cr_expect_eq(after_polls("zeal=10", 1, 100).full_collections, 10);
    const neap_stats mixed = after_polls("zeal_minor=2,zeal_full=50", 1, 100);
    cr_expect_eq(mixed.full_collections, 2);
    cr_expect_eq(mixed.minor_collections, 48);
}

Test(modes, a_seed_picks_the_points_repeatably) {
    const uint64_t count = after_polls("zeal=10,seed=1", 1, 10000).full_collections;
    cr_expect(count > 850 && count < 1150);
    cr_expect_eq(after_polls("zeal=10,seed=1", 1, 10000).full_collections, count);
    cr_expect_neq(after_polls("zeal=10,seed=2", 1, 10000).full_collections, count);
}

Test(modes, effort_bounds_the_work_but_never_ends_it) {
    const uint64_t early = after_polls("zeal,effort=10", 20000, 100000).objects_marked;
    const uint64_t added = after_polls("zeal,effort=10", 20000, 300000).objects_marked - early;
    cr_expect(added > 200000 && added <= 10 * 200000);
}

Test(modes, zeal_at_step_1_keeps_the_value_being_allocated) {
    fixture_start((neap_options){.text = "check"});
    cr_expect_eq(prepend(NULL, 3)->next->next->number, 0);
    cr_expect_eq(neap_heap_stats(client).full_collections, 3);
}

Test(modes, zeal_evacuates_however_little_a_frame_holds) {
    fixture_start((neap_options){.step = NEAP_STEP_FRAMES, .text = "zeal_evacuate"});
    enter_frame();
    struct link *const built = prepend(NULL, 1);
    cr_expect_neq(neap_frame_return_ref(client, built), built);
}

Test(modes, a_back_edge_is_handed_an_outer_root_that_its_own_scope_lists) {
    fixture_start((neap_options){.step = NEAP_STEP_FRAMES, .text = "verify,zeal_evacuate"});
    struct link *list = NULL;
    NEAP_ROOTS(client, &list);
    enter_frame();
    {
        NEAP_ROOTS(client, &list);
        list = prepend(NULL, 2);
        neap_frame_loop(client, NEAP_NO_SLOTS);
    }
    cr_expect_eq(list->next->number, 0);
    list = NULL;
    neap_frame_leave(client);
}

Test(modes, quarantine_reuses_no_address_soon_and_counts_only_objects) {
    enum {
        FRAMES = 500
    };
    fixture_start((neap_options){.step = NEAP_STEP_FRAMES, .text = "quarantine"});
    uintptr_t last = 0;
    for (int i = 0; i < FRAMES; i++) {
        enter_frame();
        struct link *const link = prepend(NULL, 2);
        cr_assert_gt((uintptr_t)link, last);
        last = (uintptr_t)link;
        neap_frame_return_ref(client, i % 2 == 0 ? link : NULL);
    }
    cr_expect_eq(neap_heap_stats(client).bytes_allocated, FRAMES * 2 * (8 + sizeof(struct link)));
}

Test(modes, quarantine_keeps_within_a_tight_limit) {
    for (neap_step step = NEAP_STEP_STABLE; step <= NEAP_STEP_FRAMES; step++) {
        fixture_start((neap_options){.step = step, .limit = 2 << 20, .text = "quarantine"});
        struct link *list = NULL;
        NEAP_ROOTS(client, &list);
        for (int i = 0; i < 400; i++) {
            cr_assert_eq(neap_poll_room(client, 24000), NEAP_OK);
            list = prepend(i % 20 == 0 ? NULL : list, 1000);
        }
        cr_expect_leq(neap_heap_stats(client).peak_footprint, 2 << 20);
    }
}

static bool allows_3_mib(void *context, size_t footprint) {
    (void)context;
    return footprint <= 3 << 20;
}

Test(modes, quarantine_gives_way_to_the_hook) {
    fixture_start((neap_options){.hooks.may_grow = allows_3_mib, .text = "quarantine"});
    for (int i = 0; i < 5000; i++) {
        cr_assert_not_null(NEAP_ALLOC(client, link_type, 0));
    }
}

Test(modes, the_nth_allocation_fails_as_its_step_says_and_only_once) {
    for (neap_step step = NEAP_STEP_STABLE; step <= NEAP_STEP_FRAMES; step++) {
        fixture_start((neap_options){.step = step, .text = "fail=3"});
        prepend(NULL, 2);
        cr_expect_null(NEAP_ALLOC(client, link_type, 0));
        cr_expect_eq(neap_last_error(client)->status,
                     step == NEAP_STEP_STABLE ? NEAP_OUT_OF_MEMORY : NEAP_RETRY);
        cr_expect_eq(neap_poll_room(client, 0), NEAP_OK);
        prepend(NULL, 10);
    }
}

Test(modes, room_that_a_poll_promised_is_not_refused) {
    fixture_start((neap_options){.step = NEAP_STEP_YOUNG, .text = "fail=1"});
    cr_assert_eq(neap_poll_room(client, 48), NEAP_OK);
    prepend(NULL, 2);
    cr_expect_null(NEAP_ALLOC(client, link_type, 0));
}

Test(modes, the_nth_mapping_fails) {
    fixture_start((neap_options){.text = "fail_map=1"});
    cr_expect_null(neap_handle_new(client, NULL));
    cr_expect_eq(neap_last_error(client)->status, NEAP_RETRY);
    cr_expect_not_null(neap_handle_new(client, NULL));
    cr_expect_eq(neap_heap_verify(client), NEAP_OK);
}

Test(modes, a_store_between_two_old_objects_needs_the_barrier_too, .exit_code = EXIT_REPORTED) {
    start_expecting(NEAP_STEP_YOUNG, "barrier", "missing-barrier: field 'next' of 'struct link'");
    struct link *list = prepend(NULL, 3);
    NEAP_ROOTS(client, &list);
    neap_collect(client, NEAP_COLLECT_FULL);
    neap_poll(client);
    list->next = list->next->next;
    neap_poll(client);
}

Test(modes, a_store_behind_the_marker_needs_the_barrier) {
    fixture_start((neap_options){.step = NEAP_STEP_YOUNG, .text = "slice=10"});
    struct link *list = prepend(NULL, 1000);
    NEAP_ROOTS(client, &list);
    neap_collect(client, NEAP_COLLECT_MINOR);
    cr_assert_not(neap_collect_step(client, 0));
    struct link *last = list;
    while (last->next != NULL) {
        last = last->next;
    }
    cr_expect_eq(neap_heap_verify(client), NEAP_OK, "%s", neap_last_error(client)->message);
    list->next = last;
    cr_expect_eq(neap_heap_verify(client), NEAP_CORRUPT);
    NEAP_STORE(client, list->next, last);
    cr_expect_eq(neap_heap_verify(client), NEAP_OK, "%s", neap_last_error(client)->message);
}

Test(modes, so_does_one_to_a_global_that_the_cycle_has_read) {
    fixture_start((neap_options){.step = NEAP_STEP_YOUNG, .text = "slice=10"});
    static struct link *global;
    cr_assert_eq(neap_global_add(client, neap_slots_of(&global, 1, NEAP_REPR_REF)), NEAP_OK);
    NEAP_STORE(client, global, prepend(NULL, 1000));
    neap_collect(client, NEAP_COLLECT_MINOR);
    for (int i = 0; i < 10; i++) {
        cr_assert_not(neap_collect_step(client, 0));
    }
    struct link *last = global;
    while (last->next != NULL) {
        last = last->next;
    }
    global = last;
    cr_expect_eq(neap_heap_verify(client), NEAP_CORRUPT);
    NEAP_STORE(client, global, last);
    cr_expect_eq(neap_heap_verify(client), NEAP_OK, "%s", neap_last_error(client)->message);
}

Test(modes, zeal_takes_a_slice_at_every_point) {
    const neap_stats stats = after_polls("zeal_slice,verify", 1000, 1000);
    cr_expect_geq(stats.slices, 1000);
    cr_expect(stats.full_collections > 1 && stats.full_collections < 100);
}

/* Promoted objects share their pages, so only the poison can give them away. */
static struct link *promoted_and_freed(void) {
    struct link *list = prepend(NULL, 2);
    NEAP_ROOTS(client, &list);
    neap_collect(client, NEAP_COLLECT_MINOR);
    struct link *const stale = list;
    list = list->next;
    neap_collect(client, NEAP_COLLECT_FULL);
    return stale;
}

Test(modes, a_write_to_poison_is_found, .exit_code = EXIT_REPORTED) {
    start_expecting(NEAP_STEP_YOUNG, "quarantine", "word 1 (byte offset 8) of a 'struct link'");
    promoted_and_freed()->number = 1;
    fixture_stop();
}

Test(modes, poison_that_is_stored_is_traced_to_its_source, .exit_code = EXIT_REPORTED) {
    start_expecting(NEAP_STEP_YOUNG, "quarantine,verify", "field 'next' of a 'struct link' that");
    struct link *list = prepend(promoted_and_freed()->next, 1);
    NEAP_ROOTS(client, &list);
    neap_poll(client);
}
