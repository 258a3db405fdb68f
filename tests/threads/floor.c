/* Each way in which a young object comes within another mutator's reach. One thread plays both
 * mutators, so the order is fixed: the owner's frame ends while the other holds the object. */
#include "harness.h"

struct pair {
    neap_mutator *owner;
    neap_mutator *other;
    neap_handle *global;
};

/* The owner is in a frame. */
static struct pair pair_open(neap_step step) {
    neap_mutator *const owner = heap_open((neap_options){.step = step, .max_mutators = 2});
    CHECK_OK(owner, neap_frame_enter(owner, function_new(owner, false)));
    return (struct pair){owner, NULL, neap_handle_new(owner, NULL)};
}

static void attach_other(struct pair *pair) {
    pair->other = neap_mutator_attach(neap_mutator_heap(pair->owner), "other", NULL);
    CHECK(pair->other != NULL);
}

/* Ends the owner's frame, while the other mutator holds `seen`. */
static void pair_close(struct pair pair, struct node *seen) {
    {
        NEAP_ROOTS(pair.other, &seen);
        CHECK(neap_object_is_young(pair.owner, seen));
        scribble(pair.owner, 64 * KIB);
        neap_frame_leave(pair.owner);
        scribble(pair.owner, 32 * KIB);
        CHECK(tree_is_whole(seen, 3));
        neap_mutator_step_out(pair.other);
        neap_collect(pair.owner, NEAP_COLLECT_MINOR);
        neap_mutator_step_in(pair.other);
        scribble(pair.owner, 64 * KIB);
        CHECK(tree_is_whole(seen, 3));
    }
    neap_mutator_detach(pair.other);
    heap_close(pair.owner);
}

TEST(published_before_the_other_attached, NEAP_STEP_YOUNG) {
    struct pair pair = pair_open(step);
    neap_handle_set(pair.owner, pair.global, tree_new(pair.owner, 3));
    attach_other(&pair);
    pair_close(pair, pair.global->object);
}

TEST(published_in_an_object_below_the_floor, NEAP_STEP_YOUNG) {
    struct pair pair = pair_open(step);
    attach_other(&pair);
    struct node *const holder = node_new(pair.owner, NULL, NULL, 0);
    neap_handle_set(pair.owner, pair.global, holder);
    neap_poll(pair.owner);
    NEAP_STORE(pair.owner, holder->left, tree_new(pair.owner, 3));
    pair_close(pair, holder->left);
}

TEST(published_in_the_others_object, NEAP_STEP_YOUNG) {
    struct pair pair = pair_open(step);
    attach_other(&pair);
    struct node *const holder = node_new(pair.other, NULL, NULL, 0);
    neap_handle_set(pair.other, pair.global, holder);
    NEAP_STORE(pair.owner, holder->left, tree_new(pair.owner, 3));
    pair_close(pair, holder->left);
}

TEST(published_by_a_promoted_object, NEAP_STEP_FRAMES) {
    struct pair pair = pair_open(step);
    attach_other(&pair);
    neap_mutator *const owner = pair.owner;
    struct node *const young = tree_new(owner, 3);
    CHECK_OK(owner, neap_frame_enter(owner, function_new(owner, false)));
    CHECK_OK(owner, neap_frame_enter(owner, function_new(owner, false)));
    struct node *holder = node_new(owner, young, NULL, 0);
    for (int level = 0; level < 2; level++) {
        scribble(owner, 64 * KIB);
        holder = neap_frame_return_ref(owner, holder);
    }
    CHECK(!neap_object_is_young(owner, holder));
    neap_handle_set(owner, pair.global, holder);
    pair_close(pair, holder->left);
}

TEST(published_in_a_suspended_fibers_slot, NEAP_STEP_YOUNG) {
    struct pair pair = pair_open(step);
    attach_other(&pair);
    neap_fiber *const home = neap_fiber_current(pair.other);
    neap_fiber *const fiber = neap_fiber_new(pair.other);
    neap_handle_set(pair.other, pair.global, fiber);
    neap_fiber_switch(pair.other, fiber);
    CHECK_OK(pair.other, neap_frame_call(pair.other, function_new(pair.other, true), 1, NULL, 0));
    neap_fiber_switch(pair.other, home);
    neap_store_stack(pair.owner, fiber, 0, (neap_word)tree_new(pair.owner, 3), NEAP_REPR_REF);
    neap_fiber_switch(pair.other, fiber);
    pair_close(pair, (struct node *)neap_frame_locals(pair.other)[0]);
}

TEST(published_in_a_weak_slot, NEAP_STEP_YOUNG) {
    static const neap_weakness weakness = {.repr = NEAP_REPR_REF};
    struct pair pair = pair_open(step);
    attach_other(&pair);
    neap_weak *const weak = neap_weak_new(pair.other, NULL);
    neap_handle_set(pair.other, pair.global, weak);
    neap_store_weak(pair.owner, weak, (neap_word *)&weak->target,
                    (neap_word)tree_new(pair.owner, 3), &weakness);
    pair_close(pair, weak->target);
}

TEST(frames_that_publish_nothing_still_reset, NEAP_STEP_FRAMES) {
    struct pair pair = pair_open(step);
    attach_other(&pair);
    neap_handle_set(pair.owner, pair.global, tree_new(pair.owner, 3));
    neap_function *const function = function_new(pair.owner, false);
    /* The other mutator never polls, so a collection would not return. */
    for (int round = 0; round < 2000; round++) {
        CHECK_OK(pair.owner, neap_frame_enter(pair.owner, function));
        node_new(pair.owner, pair.global->object, tree_new(pair.owner, 8), 0);
        neap_frame_leave(pair.owner);
    }
    CHECK(neap_heap_stats(pair.owner).bytes_reset >= 2000 * 8 * KIB);
    pair_close(pair, pair.global->object);
}
