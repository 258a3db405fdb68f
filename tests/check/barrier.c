/* The barrier check, where `effort` has left nothing for verifying: a store that lacks the barrier
 * is found whatever then becomes of its holder and its value. */
#include "fixture.h"

#include "gc/check/state.h"

#include <stdlib.h>

TestSuite(barrier, .fini = fixture_stop, .timeout = 60);

#define FINDS(name) Test(barrier, name, .exit_code = EXIT_REPORTED)
#define IN_A_LINK "missing-barrier: field 'next' of 'struct link'"
#define IN_A_BAG "missing-barrier: a slot that the trace function of 'bag'"

/* The only observer is the checker. */
static struct checker *the_checker(void) {
    return (struct checker *)inner(client)->observers;
}

/* As after a long run on a large heap. */
static void start_spent(neap_step step, const char *expected) {
    start_expecting(step, "barrier,effort=1", expected);
    the_checker()->credit = INT64_MIN / 2;
    the_checker()->compared_credit = INT64_MIN / 2;
}

/* Leaves the faulty holder with no root. */
static void store_plainly(bool between_old_objects) {
    struct link *list = prepend(NULL, 3);
    NEAP_ROOTS(client, &list);
    neap_collect(client, NEAP_COLLECT_MINOR);
    list->next = between_old_objects ? list->next->next : prepend(NULL, 1);
    neap_poll(client);
}

FINDS(when_the_heap_is_destroyed) {
    start_spent(NEAP_STEP_YOUNG, IN_A_LINK);
    store_plainly(true);
    fixture_stop();
}

FINDS(when_the_process_exits) {
    start_spent(NEAP_STEP_YOUNG, IN_A_LINK);
    store_plainly(true);
    exit(EXIT_SUCCESS);
}

/* What follows this must be found by the event under test, and not at the end. */
static void skip_the_end(void) {
    the_checker()->shadow.is_on = false;
}

FINDS(when_a_stable_holder_dies) {
    start_spent(NEAP_STEP_YOUNG, IN_A_LINK);
    store_plainly(true);
    neap_collect(client, NEAP_COLLECT_FULL);
    skip_the_end();
}

FINDS(after_the_value_has_died_and_its_address_was_used_again) {
    start_spent(NEAP_STEP_YOUNG, IN_A_LINK);
    store_plainly(false);
    for (int i = 0; i < 3; i++) {
        neap_collect(client, NEAP_COLLECT_MINOR);
        prepend(NULL, 10);
    }
    fixture_stop();
}

static struct link *faulty_young_list(void) {
    struct link *list = prepend(NULL, 3);
    NEAP_ROOTS(client, &list);
    neap_poll(client);
    list->next = list->next->next;
    return list;
}

FINDS(when_a_frame_resets_the_holder) {
    start_spent(NEAP_STEP_FRAMES, IN_A_LINK);
    enter_frame();
    faulty_young_list();
    neap_frame_return_ref(client, NULL);
    skip_the_end();
}

FINDS(after_the_holder_and_the_value_have_moved) {
    start_spent(NEAP_STEP_YOUNG, IN_A_LINK);
    struct link *list = faulty_young_list();
    NEAP_ROOTS(client, &list);
    neap_collect(client, NEAP_COLLECT_FULL);
    fixture_stop();
}

FINDS(in_a_static_global) {
    static struct link *global;
    start_spent(NEAP_STEP_YOUNG, "missing-barrier: word 0 of the global");
    cr_assert_eq(neap_global_add(client, neap_slots_of(&global, 1, NEAP_REPR_REF)), NEAP_OK);
    global = prepend(NULL, 1);
    fixture_stop();
}

struct bag {
    struct link **item;
};

static void trace_bag(neap_object *object, neap_tracer *tracer) {
    neap_trace_ref(tracer, ((struct bag *)object)->item);
}

static void drop_bag(neap_object *object) {
    free((void *)((struct bag *)object)->item);
}

NEAP_DESCRIPTOR(bag_type, struct bag, "bag", .operations = {.trace = trace_bag, .drop = drop_bag});

static void fill_bag_plainly(void) {
    struct bag *bag = neap_payload_alloc(client, &bag_type, 0);
    NEAP_ROOTS(client, &bag);
    bag->item = (struct link **)calloc(1, sizeof(neap_word));
    neap_poll(client);
    *bag->item = prepend(NULL, 1);
}

FINDS(in_a_buffer_that_lives_to_the_end) {
    start_spent(NEAP_STEP_YOUNG, IN_A_BAG);
    fill_bag_plainly();
    fixture_stop();
}

FINDS(in_a_buffer_that_a_collection_drops) {
    start_spent(NEAP_STEP_YOUNG, IN_A_BAG);
    fill_bag_plainly();
    neap_collect(client, NEAP_COLLECT_FULL);
    skip_the_end();
}

/* The barrier would set the shadow right again, so only the collection's comparison finds it. */
FINDS(when_a_collection_comes_before_the_slot_is_overwritten) {
    start_spent(NEAP_STEP_YOUNG, IN_A_LINK);
    the_checker()->compared_credit = 0;
    struct link *list = faulty_young_list();
    NEAP_ROOTS(client, &list);
    neap_collect(client, NEAP_COLLECT_MINOR);
    NEAP_STORE(client, list->next, list);
}

static void trace_bag_if_open(neap_object *object, neap_tracer *tracer) {
    if (neap_object_bits(object) != 0) {
        trace_bag(object, tracer);
    }
}

NEAP_DESCRIPTOR(stack_type, struct bag, "stack",
                .operations = {.trace = trace_bag_if_open, .drop = drop_bag});

/* This is why the barrier cannot compare the value that it overwrites. */
Test(barrier, a_slot_that_is_not_reported_may_hold_anything) {
    start_expecting(NEAP_STEP_YOUNG, "barrier", "no fault");
    struct bag *bag = neap_payload_alloc(client, &stack_type, 0);
    struct link *list = prepend(NULL, 2);
    NEAP_ROOTS(client, &bag, &list);
    bag->item = (struct link **)calloc(1, sizeof(neap_word));
    neap_poll(client);
    *bag->item = list->next;
    neap_poll(client);
    NEAP_STORE(client, *bag->item, list);
    neap_object_set_bits(bag, 1);
    neap_collect(client, NEAP_COLLECT_FULL);
    cr_expect_eq(*bag->item, list);
}

Test(barrier, a_holder_that_could_not_be_compared_is_counted) {
    struct link **const global = (struct link **)calloc(1, sizeof(neap_word));
    start_spent(NEAP_STEP_YOUNG, "no fault");
    cr_assert_eq(neap_global_add(client, neap_slots_of(global, 1, NEAP_REPR_REF)), NEAP_OK);
    shadow_ending(&the_checker()->shadow, true);
    cr_expect_eq(the_checker()->shadow.unseen, 1);
    fixture_stop();
    free((void *)global);
}

NEAP_TYPE(blank_type, struct link);

Test(barrier, an_object_with_a_new_layout_may_be_filled_in) {
    start_spent(NEAP_STEP_YOUNG, "no fault");
    struct link *link = NEAP_ALLOC(client, blank_type, 0);
    NEAP_ROOTS(client, &link);
    neap_poll(client);
    const neap_layout *const layout = neap_descriptor_layout(client, link_type.descriptor);
    cr_assert_eq(neap_object_set_layout(client, link, layout), NEAP_OK);
    link->next = link;
    neap_collect(client, NEAP_COLLECT_FULL);
    cr_expect_eq(link->next, link);
}

static uint64_t work_for(int iterations) {
    start_spent(NEAP_STEP_FRAMES, "no fault");
    the_checker()->compared_credit = 0;
    struct link *list = NULL;
    NEAP_ROOTS(client, &list);
    for (int i = 0; i < iterations; i++) {
        enter_frame();
        prepend(NULL, 2);
        neap_frame_return_ref(client, NULL);
        list = prepend(list, 1);
        neap_collect(client, NEAP_COLLECT_MINOR);
    }
    cr_expect_eq(the_checker()->coverage.points[COVERED_BY_SHADOW], (uint64_t)iterations);
    return the_checker()->shadow.walker.work;
}

Test(barrier, the_work_is_linear_with_a_collection_at_every_step) {
    const uint64_t work = work_for(5000);
    cr_expect_gt(work, 5000);
    cr_expect_lt(work_for(20000), 5 * work);
}
