/* The allocation profile is unbiased, and leaves most allocations inline. */
#include "tests/profile/reading.h"

enum {
    ROUNDS = 100000,
    INTERVAL = 4096,
};

static const neap_layout *words_layout(neap_mutator *mutator, const char *name, uint32_t flags) {
    return registered(mutator, (neap_layout_spec){.name = name,
                                                  .shape = NEAP_SHAPE_ELEMENTS,
                                                  .flags = flags,
                                                  .element = builtin(mutator, NEAP_BUILTIN_INT)});
}

/* Within four standard deviations. */
static void expect_estimate(const char *text, const char *part, uint64_t bytes) {
    const int64_t error = (int64_t)(folded_bytes(text, part) - bytes);
    cr_assert((uint64_t)(error * error) <= 16 * bytes * INTERVAL, "%s: %lld more than %llu", part,
              (long long)error, (unsigned long long)bytes);
}

/* Each round is far shorter than the interval and, at step 3, is reset. Some cells survive, so that
 * the stable space has short runs. */
static void allocate_in_rounds(neap_mutator *mutator) {
    static struct cell *kept[1021];
    const neap_layout *const small = words_layout(mutator, "Small", 0);
    const neap_layout *const wide = words_layout(mutator, "Wide", 0);
    const neap_layout *const fixed = words_layout(mutator, "Fixed", NEAP_LAYOUT_BORN_STABLE);
    const neap_layout *const large = words_layout(mutator, "Large", 0);
    neap_function *const function = neap_function_named(mutator, "round", NEAP_HINT_THIN);
    memset(kept, 0, sizeof kept);
    expect_ok(neap_global_add(mutator, neap_slots_of(kept, COUNT_OF(kept), NEAP_REPR_REF)));
    for (size_t i = 0; i < ROUNDS; i++) {
        neap_frame_enter(mutator, function);
        neap_alloc(mutator, small, 3);
        neap_alloc(mutator, wide, 31);
        neap_alloc(mutator, fixed, 4);
        struct cell *const cell = neap_alloc(mutator, cell_layout(mutator), 0);
        if (i % 10 == 0) {
            NEAP_STORE(mutator, kept[next_random() % COUNT_OF(kept)], cell);
        }
        if (i % 1000 == 0) {
            neap_alloc(mutator, large, 9999);
        }
        neap_frame_leave(mutator);
        if (i % 25000 == 7) {
            expect_sound(mutator);
        }
    }
    const char *const text = report_text(mutator, NEAP_REPORT_ALLOCATIONS);
    expect_estimate(text, "[Small]", ROUNDS * 32);
    expect_estimate(text, "Cell]", ROUNDS * CELL_BYTES);
    expect_estimate(text, "[Wide]", ROUNDS * 256);
    expect_estimate(text, "[Fixed]", ROUNDS * 40);
    expect_estimate(text, "[Large]", ROUNDS / 1000 * 80000);
    expect_eq(folded_bytes(text, "round;"), folded_bytes(text, ""));
    expect_eq(neap_heap_stats(mutator).bytes_allocated / ROUNDS, 32 + 32 + 256 + 40 + 80);
}

TestEachStep(allocations, are_estimated_without_bias, .limit = 8 * MIB) {
    expect_ok(neap_profile_allocations(mutator, INTERVAL));
    allocate_in_rounds(mutator);
}

TestMoving(allocations, are_estimated_during_sliced_cycles, .limit = 8 * MIB,
           .text = "pause=1000,slice=50") {
    expect_ok(neap_profile_allocations(mutator, INTERVAL));
    allocate_in_rounds(mutator);
    expect(neap_heap_stats(mutator).slices > 0);
}

TestFrames(allocations, are_estimated_when_every_frame_resets) {
    neap_function *const function = new_function(mutator, NEAP_HINT_THIN);
    expect_ok(neap_profile_allocations(mutator, INTERVAL));
    for (size_t i = 0; i < 4 * ROUNDS; i++) {
        neap_frame_enter(mutator, function);
        neap_alloc(mutator, cell_layout(mutator), 0);
        neap_frame_leave(mutator);
    }
    expect_eq(neap_heap_stats(mutator).bytes_reset, 4 * ROUNDS * CELL_BYTES);
    expect_estimate(report_text(mutator, NEAP_REPORT_ALLOCATIONS), "", 4 * ROUNDS * CELL_BYTES);
}

TestEachStep(allocations, mostly_stay_inline) {
    const neap_layout *const layout = cell_layout(mutator);
    neap_function *const function = new_function(mutator, NEAP_HINT_THIN);
    size_t slow = 0;
    expect_ok(neap_profile_allocations(mutator, MIB));
    for (size_t i = 0; i < 4 * ROUNDS; i++) {
        neap_frame_enter(mutator, function);
        size_t bytes = 0;
        neap_object *const object = neap_alloc_try(mutator, layout, 0, &bytes);
        slow += object == NULL;
        memset(object != NULL ? object : neap_alloc(mutator, layout, 0), 0, bytes);
        neap_frame_leave(mutator);
    }
    expect_le(slow, 4 * ROUNDS / 100);
    expect(folded_bytes(report_text(mutator, NEAP_REPORT_ALLOCATIONS), "") > 0);
}

TestEachStep(allocations, are_exact_at_one_word_and_stop_at_zero) {
    new_list(mutator, 5);
    expect_ok(neap_profile_allocations(mutator, 1));
    new_list(mutator, 3000);
    expect_ok(neap_profile_allocations(mutator, 0));
    new_list(mutator, 7);
    expect_eq(folded_bytes(report_text(mutator, NEAP_REPORT_ALLOCATIONS), ""), 3000 * CELL_BYTES);
}

static void describe(const neap_frame *frame, const neap_word *locals, neap_frame_place *place) {
    (void)locals;
    place->name = frame->ip != 0 ? place->name : NULL;
    place->source = "main.src";
    place->line = frame->ip;
}

TestFrames(allocations, show_what_the_client_says_of_its_frames, .text = "backtrace=0") {
    neap_function *const function =
        neap_function_register(mutator, &(neap_function_spec){.name = "f", .describe = describe});
    expect_ok(neap_profile_allocations(mutator, 8));
    static const uint32_t lines[] = {12, 0, 34};
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        expect_ok(neap_frame_enter(mutator, function));
        mutator->frame->ip = lines[i];
    }
    new_object(mutator, words_layout(mutator, "Words", 0), 2);
    cr_assert_str_eq(report_text(mutator, NEAP_REPORT_ALLOCATIONS),
                     "f (main.src:12);f (main.src:34);[Words] 24\n");
}

TestFrames(allocations, say_whether_they_are_recorded) {
    expect_eq(neap_profile_is_recording(mutator, NEAP_REPORT_ALLOCATIONS), false);
    expect_ok(neap_profile_allocations(mutator, NEAP_SAMPLE_BYTES));
    for (neap_report report = 0; report < NEAP_REPORT_COUNT; report++) {
        expect_eq(neap_profile_is_recording(mutator, report), report == NEAP_REPORT_ALLOCATIONS);
    }
    expect_ok(neap_profile_allocations(mutator, 0));
    expect_ok(neap_profile_frames(mutator, true));
    expect_ok(neap_profile_timeline(mutator, true));
    expect_eq(neap_profile_is_recording(mutator, NEAP_REPORT_ALLOCATIONS), false);
    expect_eq(neap_profile_is_recording(mutator, NEAP_REPORT_FRAMES), true);
    expect_eq(neap_profile_is_recording(mutator, NEAP_REPORT_TIMELINE), true);
}

TestFrames(allocations, refuse_what_cannot_be_done) {
    expect_eq(neap_profile_allocations(mutator, SIZE_MAX), NEAP_BAD_ARGUMENT);
    expect_eq(neap_profile_write(mutator, NEAP_REPORT_ALLOCATIONS, stdout), NEAP_BAD_ARGUMENT);
    expect_error(mutator, NEAP_BAD_ARGUMENT, "never started");
    FILE *const full = fopen("/dev/full", "w");
    expect_ok(neap_profile_timeline(mutator, true));
    expect_eq(neap_profile_write(mutator, NEAP_REPORT_TIMELINE, full), NEAP_BAD_ARGUMENT);
    expect_error(mutator, NEAP_BAD_ARGUMENT, "No space");
    fclose(full);
}
