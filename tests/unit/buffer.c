/* Growable buffers. */
#include "support.h"

static neap_buffer *new_buffer(neap_mutator *mutator, const neap_layout *layout) {
    neap_buffer *const buffer = neap_buffer_new(mutator, layout, 0);
    expect(buffer != NULL);
    return buffer;
}

static struct cell *cell_at(const neap_buffer *buffer, size_t index) {
    return *(struct cell **)neap_buffer_at(buffer, index);
}

TestEachStep(buffer, bytes_may_be_appended_from_the_buffer_itself) {
    neap_buffer *buffer = new_buffer(mutator, builtin(mutator, NEAP_BUILTIN_STR));
    NEAP_ROOTS(mutator, &buffer);
    expect(neap_buffer_at(buffer, 0) == NULL);
    expect_ok(neap_buffer_append(mutator, buffer, "ab", 2));
    expect_ok(neap_buffer_push_byte(mutator, buffer, 'c'));
    for (int doubling = 0; doubling < 18; doubling++) {
        expect_ok(neap_buffer_append(mutator, buffer, buffer->storage, buffer->length));
        neap_collect(mutator, NEAP_COLLECT_MINOR);
    }
    expect_eq(buffer->length, 3 << 18);
    expect_eq(memcmp(buffer->storage, (char *)buffer->storage + 3, buffer->length - 3), 0);
    neap_buffer_truncate(mutator, buffer, 4);
    expect_ok(neap_buffer_append(mutator, buffer, NULL, 2));
    expect_ok(neap_buffer_fit(mutator, buffer));
    const char *const text = buffer->storage;
    expect_ok(neap_buffer_push_byte(mutator, buffer, 'z'));
    expect_eq(neap_object_len(text), 6);
    expect_eq(memcmp(text, "abca\0\0", 6), 0);
}

TestEachStep(buffer, fitted_storage_is_never_written_again) {
    for (size_t cut = 0; cut <= 5; cut++) {
        neap_buffer *buffer = neap_buffer_new(mutator, builtin(mutator, NEAP_BUILTIN_STR), 32);
        const char *kept = NULL;
        NEAP_ROOTS(mutator, &buffer, &kept);
        /* With 27 more, the buffer is full before it is fitted. */
        expect_ok(neap_buffer_append(mutator, buffer, "hello", 5));
        expect_ok(neap_buffer_append(mutator, buffer, NULL, cut % 2 * 27));
        expect_ok(neap_buffer_fit(mutator, buffer));
        kept = buffer->storage;
        neap_buffer_truncate(mutator, buffer, cut);
        if (cut == 2) {
            expect_ok(neap_buffer_fit(mutator, buffer));
            expect_eq(neap_object_len(buffer->storage), 2);
        }
        expect_ok(neap_buffer_append(mutator, buffer, NULL, 1));
        expect_ok(neap_buffer_push_byte(mutator, buffer, '!'));
        shake(mutator);
        expect_eq(memcmp(kept, "hello", 5), 0);
        expect_eq(memcmp(buffer->storage, "hello", cut), 0);
        expect_eq(memcmp(neap_buffer_at(buffer, cut), "\0!", 2), 0);
        const uint32_t capacity = buffer->capacity;
        neap_buffer_truncate(mutator, buffer, 0);
        expect_eq(buffer->capacity, capacity);
    }
}

TestEachStep(buffer, an_emptied_buffer_lets_go_of_fitted_storage) {
    neap_buffer *buffer = new_buffer(mutator, builtin(mutator, NEAP_BUILTIN_REFS));
    NEAP_ROOTS(mutator, &buffer);
    const struct cell *const list = new_list(mutator, 3);
    expect_ok(neap_buffer_append(mutator, buffer, &list, 1));
    expect_ok(neap_buffer_fit(mutator, buffer));
    neap_buffer_truncate(mutator, buffer, 0);
    expect_eq(survivors(mutator, cell_layout(mutator)), 0);
}

TestFrames(buffer, a_wrong_representation_is_refused_with_room_or_without) {
    for (neap_repr held = NEAP_REPR_BITS; held < NEAP_REPR_PAIRED; held++) {
        neap_layout_spec spec = neap_layout_object("test.Words", NEAP_SHAPE_ELEMENTS);
        spec.element = registered(mutator, neap_layout_word("test.Word", held));
        const neap_layout *const layout = registered(mutator, spec);
        for (neap_repr given = NEAP_REPR_BITS; given <= NEAP_REPR_PAIRED; given++) {
            const bool fits = given == held || (given < NEAP_REPR_REF && held < NEAP_REPR_REF);
            for (size_t room = 0; room < 2; room++) {
                neap_buffer *const buffer = neap_buffer_new(mutator, layout, room);
                expect_eq(neap_buffer_push_word(mutator, buffer, 0, given),
                          fits ? NEAP_OK : NEAP_BAD_ARGUMENT);
                expect_eq(buffer->length, fits);
            }
        }
    }
    expect_error(mutator, NEAP_BAD_ARGUMENT, "'test.Words' have another representation");
}

TestEachStep(buffer, callees_fill_a_buffer_that_moves, .young_budget = 256 * KIB) {
    enter(mutator);
    neap_buffer *buffer = new_buffer(mutator, builtin(mutator, NEAP_BUILTIN_REFS));
    NEAP_ROOTS(mutator, &buffer);
    neap_function *const callee = new_function(mutator, NEAP_HINT_NONE);
    for (int64_t i = 0; i < 20000; i++) {
        expect_ok(neap_frame_enter(mutator, callee));
        litter(mutator, i % 64 == 0 ? EVACUATION_BAIT : 0);
        const neap_word cell = (neap_word)new_cell(mutator, NULL, i);
        expect_ok(i % 2 == 0 ? neap_buffer_push_word(mutator, buffer, cell, NEAP_REPR_REF)
                             : neap_buffer_append(mutator, buffer, &cell, 1));
        neap_frame_leave(mutator);
        neap_frame_loop(mutator, NEAP_NO_SLOTS);
    }
    shake(mutator);
    for (uint32_t i = 0; i < 20000; i++) {
        expect_eq(cell_at(buffer, i)->value, i);
    }
    neap_buffer_truncate(mutator, buffer, 7);
    expect_eq(survivors(mutator, cell_layout(mutator)), 7);
}

TestEachStep(buffer, elements_may_mix_scalars_and_references) {
    static const neap_repr words[] = {NEAP_REPR_INT, NEAP_REPR_PAIRED, NEAP_REPR_TAG};
    neap_layout_spec spec = neap_layout_object("test.Rows", NEAP_SHAPE_ELEMENTS);
    spec.element = registered(mutator, neap_layout_inline("test.Row", NEAP_SHAPE_STRUCT, words, 3));
    neap_buffer *buffer = new_buffer(mutator, registered(mutator, spec));
    NEAP_ROOTS(mutator, &buffer);
    for (neap_word i = 0; i < 9; i++) {
        enter(mutator);
        const neap_word row[] = {i, (neap_word)new_list(mutator, (int64_t)i + 1), 1};
        expect_ok(neap_buffer_append(mutator, buffer, row, 1));
        return_littered(mutator, NULL);
    }
    shake(mutator);
    for (size_t i = 0; i < 9; i++) {
        expect_list(((struct cell **)neap_buffer_at(buffer, i))[1], i + 1);
    }
}

/* Each slice is followed by moving a stable cell from the end of a list into the buffer. */
TestMoving(buffer, appends_are_seen_while_the_heap_marks_in_slices, .pause_microseconds = 50) {
    neap_layout_spec spec = neap_layout_object("test.Pairs", NEAP_SHAPE_ELEMENTS);
    spec.element = builtin(mutator, NEAP_BUILTIN_PAIRED);
    struct cell *list = new_list(mutator, 300000);
    neap_buffer *buffer = new_buffer(mutator, registered(mutator, spec));
    NEAP_ROOTS(mutator, &buffer, &list);
    expect_ok(neap_buffer_reserve(mutator, buffer, 4));
    neap_collect(mutator, NEAP_COLLECT_FULL);
    while (!neap_collect_step(mutator, 0)) {
        struct cell *before_last = list;
        while (before_last->next->next != NULL) {
            before_last = before_last->next;
        }
        const neap_word pair[] = {(neap_word)before_last->next, 1};
        expect_ok(neap_buffer_append(mutator, buffer, pair, 1));
        NEAP_STORE(mutator, before_last->next, (struct cell *)NULL);
    }
    churn(mutator, 8 * MIB);
    expect_le(3, buffer->length);
    for (uint32_t i = 0; i < buffer->length; i++) {
        expect_eq(cell_at(buffer, i)->value, i + 1);
    }
}

/* Fills the buffer, and then appends a cell that has no other root. */
static bool growth_collects(neap_mutator *mutator, neap_buffer *buffer) {
    expect_ok(neap_buffer_append(mutator, buffer, NULL, buffer->capacity - buffer->length));
    const struct cell *const cell = new_cell(mutator, NULL, 1);
    const uint64_t before = neap_heap_stats(mutator).full_collections;
    expect_ok(neap_buffer_append(mutator, buffer, &cell, 1));
    return neap_heap_stats(mutator).full_collections > before;
}

TestAtStep(buffer, a_growth_that_collects_keeps_the_new_values, 1) {
    neap_buffer *buffer = new_buffer(mutator, builtin(mutator, NEAP_BUILTIN_REFS));
    NEAP_ROOTS(mutator, &buffer);
    size_t cells = 1;
    while (!growth_collects(mutator, buffer)) {
        cells++;
    }
    litter(mutator, MIB);
    expect_eq(survivors(mutator, cell_layout(mutator)), cells);
    expect_list(cell_at(buffer, buffer->length - 1), 1);
}

TestEachStep(buffer, a_failure_names_its_cause_and_changes_nothing, .limit = 8 * MIB) {
    expect(neap_buffer_new(mutator, cell_layout(mutator), 0) == NULL);
    expect_error(mutator, NEAP_BAD_ARGUMENT, "test.Cell");
    expect(neap_buffer_from(mutator, new_cell(mutator, NULL, 0)) == NULL);
    neap_buffer *buffer = new_buffer(mutator, builtin(mutator, NEAP_BUILTIN_BYTES));
    NEAP_ROOTS(mutator, &buffer);
    expect(neap_buffer_from(mutator, buffer) == buffer);
    expect_ok(neap_buffer_push_byte(mutator, buffer, 7));
    expect_eq(neap_buffer_push_word(mutator, buffer, 1, NEAP_REPR_INT), NEAP_BAD_ARGUMENT);
    expect_eq(neap_buffer_reserve(mutator, buffer, SIZE_MAX), NEAP_TOO_LARGE);
    expect_eq(neap_buffer_append(mutator, buffer, NULL, UINT32_MAX), NEAP_TOO_LARGE);
    expect_eq(neap_buffer_append(mutator, buffer, NULL, 9 * MIB),
              step_of(mutator) == NEAP_STEP_STABLE ? NEAP_OUT_OF_MEMORY : NEAP_RETRY);
    expect_eq(buffer->length, 1);
    expect_eq(*(uint8_t *)neap_buffer_at(buffer, 0), 7);
}

static uint64_t push_cells(neap_mutator *mutator, size_t n) {
    enter(mutator);
    neap_buffer *buffer = new_buffer(mutator, builtin(mutator, NEAP_BUILTIN_REFS));
    NEAP_ROOTS(mutator, &buffer);
    for (size_t i = 0; i < n; i++) {
        expect_ok(neap_buffer_push_word(mutator, buffer, (neap_word)new_cell(mutator, NULL, 0),
                                        NEAP_REPR_REF));
        neap_frame_loop(mutator, NEAP_NO_SLOTS);
    }
    return young_work(mutator) + neap_heap_stats(mutator).bytes_allocated / 8;
}

Test(buffer, growth_is_amortised, .timeout = TEST_SECONDS) {
    expect_linear((neap_options){.step = NEAP_STEP_FRAMES}, push_cells, 100000, 40);
}
