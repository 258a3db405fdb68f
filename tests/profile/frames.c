/* The table of functions counts each boundary, names what escapes, and gives advice that pays. */
#include "tests/profile/reading.h"

#include <stdlib.h>

enum column {
    RETURNS,
    PASSED,
    RESETS,
    ADOPTIONS,
    EVACUATIONS
};

static uint64_t count_in(const char *text, const char *ending, enum column column) {
    const char *const name = strstr(text, ending);
    expect_holds(text, ending);
    char *at = memrchr(text, '\n', (size_t)(name - text));
    uint64_t count = 0;
    for (int i = 0; i <= (int)column; i++) {
        count = strtoull(at, &at, 10);
    }
    return count;
}

static neap_function *start(neap_mutator *mutator, const char *name, neap_frame_hint hint) {
    expect_ok(neap_profile_frames(mutator, true));
    return neap_function_named(mutator, name, hint);
}

TestFrames(frames, count_resets_that_would_have_been_inline) {
    neap_function *const function = start(mutator, "scratch", NEAP_HINT_NONE);
    for (int i = 0; i < 100; i++) {
        expect_ok(neap_frame_enter(mutator, function));
        new_list(mutator, 32);
        neap_frame_leave(mutator);
    }
    const char *const text = report_text(mutator, NEAP_REPORT_FRAMES);
    expect_eq(count_in(text, "  scratch\n", RETURNS), 100);
    expect_eq(count_in(text, "  scratch\n", RESETS), 100);
    expect_holds(text, "    100.0K         0         0         0  scratch\n");
    expect_lacks(text, "escapes");
    expect_lacks(text, "advice");
}

static void store_from_frame(neap_mutator *mutator, neap_function *function, struct cell **slot) {
    expect_ok(neap_frame_enter(mutator, function));
    new_list(mutator, 2000);
    NEAP_STORE(mutator, *slot, new_cell(mutator, NULL, 1));
    neap_frame_leave(mutator);
}

TestFrames(frames, name_the_slot_of_each_escape) {
    static struct cell *global;
    neap_function *const function = start(mutator, "leaky", NEAP_HINT_NONE);
    expect_ok(neap_global_add(mutator, ONE_REF(global)));
    struct cell *const stable = new_stable_cell(mutator, 0);
    struct cell **const large = new_array(mutator, 50000);
    struct cell *const young = new_cell(mutator, NULL, 0);
    for (int i = 0; i < 4; i++) {
        store_from_frame(mutator, function, &stable->other);
    }
    for (int i = 0; i < 3; i++) {
        store_from_frame(mutator, function, &large[49999]);
    }
    store_from_frame(mutator, function, &young->next);
    store_from_frame(mutator, function, &young->next);
    store_from_frame(mutator, function, &global);
    const char *const text = report_text(mutator, NEAP_REPORT_FRAMES);
    expect_eq(count_in(text, "  leaky\n", EVACUATIONS), 10);
    expect_holds(text, "       320       256         0  leaky\n");
    expect_holds(text, "x4: 'test.Cell' in field 'other' of 'test.Cell'");
    expect_holds(text, "x3: 'test.Cell' in an element of 'Refs'");
    expect_holds(text, "x2: 'test.Cell' in field 'next' of 'test.Cell'");
    expect_holds(text, "x1: 'test.Cell' in a global");
}

static const char *after_constructing(neap_mutator *mutator, neap_frame_hint hint) {
    neap_function *const function = start(mutator, "make", hint);
    for (int i = 0; i < 100; i++) {
        expect_ok(neap_frame_enter(mutator, function));
        neap_frame_return_ref(mutator, new_cell(mutator, NULL, i));
    }
    return report_text(mutator, NEAP_REPORT_FRAMES);
}

TestFrames(frames, advise_a_hint_for_a_constructor) {
    const char *const text = after_constructing(mutator, NEAP_HINT_NONE);
    const uint64_t adoptions = neap_heap_stats(mutator).adoptions;
    expect_eq(count_in(text, "  make\n", ADOPTIONS), adoptions);
    expect_eq(count_in(text, "  make\n", PASSED), 100 - adoptions);
    expect_holds(text, "'test.Cell' as the result");
    expect_holds(text, "give it NEAP_HINT_PARENT_THIN");
}

TestFrames(frames, are_content_with_that_hint) {
    const char *const text = after_constructing(mutator, NEAP_HINT_PARENT_THIN);
    expect_eq(count_in(text, "  make\n", PASSED), 100);
    expect_lacks(text, "advice");
}

static const char *after_looking_up(neap_mutator *mutator, neap_frame_hint hint) {
    neap_function *const function = start(mutator, "look_up", hint);
    for (int i = 0; i < 2000; i++) {
        expect_ok(neap_frame_enter(mutator, function));
        struct cell *const list = new_list(mutator, 30);
        neap_frame_return_ref(mutator, i % 10 == 0 ? list : NULL);
    }
    return report_text(mutator, NEAP_REPORT_FRAMES);
}

TestFrames(frames, advise_a_hint_where_feedback_gave_up) {
    expect_holds(after_looking_up(mutator, NEAP_HINT_NONE), "give it NEAP_HINT_THIN");
}

TestFrames(frames, reset_with_that_hint) {
    const char *const text = after_looking_up(mutator, NEAP_HINT_THIN);
    expect_eq(count_in(text, "  look_up\n", RESETS), 1800);
    expect_lacks(text, "advice");
}

static const char *after_serving(neap_mutator *mutator, bool has_back_edge) {
    expect_ok(neap_frame_enter(mutator, start(mutator, "serve", NEAP_HINT_NONE)));
    for (int i = 0; i < 200; i++) {
        new_list(mutator, 2048);
        if (has_back_edge) {
            neap_frame_loop(mutator, NEAP_NO_SLOTS);
        }
        neap_poll(mutator);
    }
    return report_text(mutator, NEAP_REPORT_FRAMES);
}

TestFrames(frames, advise_a_back_edge_for_a_loop, .young_budget = MIB) {
    expect_holds(after_serving(mutator, false), "add neap_frame_loop to its loop");
}

TestFrames(frames, are_content_with_that_back_edge, .young_budget = MIB) {
    const char *const text = after_serving(mutator, true);
    expect_eq(count_in(text, "  serve\n", RESETS), 200);
    expect_lacks(text, "advice");
    expect_eq(neap_heap_stats(mutator).minor_collections, 0);
}

TestFrames(frames, blame_the_floor_and_not_the_loop, .young_budget = MIB) {
    neap_function *const function = start(mutator, "publish", NEAP_HINT_NONE);
    for (int i = 0; i < 100; i++) {
        expect_ok(neap_frame_enter(mutator, function));
        new_list(mutator, 1024);
        neap_frame_raise_floor(mutator);
        neap_frame_leave(mutator);
    }
    const char *const text = report_text(mutator, NEAP_REPORT_FRAMES);
    expect_holds(text, "escapes x100: everything, as a pin or a store");
    expect_holds(text, "beyond any boundary's reach");
    expect_lacks(text, "advice");
}
