/* Identity and addresses: hashes, pins, interior pointers, the undying, and changes of layout. */
#include "support.h"

TestEachStep(hash, it_survives_every_move_and_keeps_the_length) {
    enter_with_locals(mutator, 4);
    enter(mutator);
    struct cell **objects = new_array(mutator, 4);
    objects[0] = new_list(mutator, 1);
    objects[1] = (struct cell *)new_array(mutator, 5);
    objects[2] = (struct cell *)new_array(mutator, 0);
    objects[3] = (struct cell *)new_array(mutator, 10000);
    uint32_t hashes[4];
    for (size_t i = 0; i < 4; i++) {
        hashes[i] = neap_identity_hash(mutator, objects[i]);
    }
    objects = (struct cell **)return_littered(mutator, (struct cell *)objects);
    NEAP_ROOTS(mutator, &objects);
    for (int move = 0; move < 3; move++) {
        for (size_t i = 0; i < 4; i++) {
            expect_eq(neap_identity_hash(mutator, objects[i]), hashes[i]);
        }
        expect(neap_object_len(objects[1]) == 5 && neap_object_len(objects[3]) == 10000);
        expect_list(objects[0], 1);
        if (move == 0) {
            loop_littered(mutator, NULL);
        } else {
            shake(mutator);
        }
    }
}

static size_t fullest_bucket(const uint32_t *hashes, size_t count, int shift) {
    size_t buckets[1024] = {0};
    size_t fullest = 0;
    for (size_t i = 0; i < count; i++) {
        const size_t size = ++buckets[hashes[i] >> shift & 1023];
        fullest = size > fullest ? size : fullest;
    }
    return fullest;
}

TestEachStep(hash, objects_made_at_one_address_are_spread) {
    static uint32_t hashes[32768];
    neap_function *const function = new_function(mutator, NEAP_HINT_THIN);
    struct cell **keys = new_array(mutator, COUNT_OF(hashes));
    NEAP_ROOTS(mutator, &keys);
    for (size_t i = 0; i < COUNT_OF(hashes); i++) {
        expect_ok(neap_frame_enter(mutator, function));
        neap_object *const key = i % 2 ? (void *)new_list(mutator, 1) : new_array(mutator, 2);
        hashes[i] = neap_identity_hash(mutator, key);
        if (i % 64 < 2) {
            NEAP_STORE(mutator, keys[i], key);
        }
        neap_frame_leave(mutator);
    }
    expect_le(fullest_bucket(hashes, COUNT_OF(hashes), 0), 70);
    expect_le(fullest_bucket(hashes, COUNT_OF(hashes), 22), 70);
    shake(mutator);
    for (size_t i = 0; i < COUNT_OF(hashes); i++) {
        expect(keys[i] == NULL || neap_identity_hash(mutator, keys[i]) == hashes[i]);
    }
}

TestEachStep(pin, it_holds_an_object_alive_and_in_place) {
    enter(mutator);
    enter(mutator);
    struct cell *const pinned = new_list(mutator, 3);
    expect_ok(neap_pin(mutator, pinned));
    expect_ok(neap_pin(mutator, pinned));
    loop_littered(mutator, NULL);
    return_littered(mutator, NULL);
    expect_list(pinned, 3);
    shake(mutator);
    expect_ok(neap_unpin(mutator, pinned));
    NEAP_STORE(mutator, pinned->other, new_list(mutator, 2));
    return_littered(mutator, NULL);
    shake(mutator);
    expect_list(pinned, 3);
    expect_list(pinned->other, 2);
    expect_ok(neap_unpin(mutator, pinned));
    expect_eq(neap_unpin(mutator, pinned), NEAP_BAD_ARGUMENT);
    expect_eq(survivors(mutator, cell_layout(mutator)), 0);
}

TestEachStep(pin, an_object_lives_on_after_it) {
    struct cell *list = new_list(mutator, 3);
    struct cell *holder = NULL;
    NEAP_ROOTS(mutator, &list, &holder);
    struct cell *const address = list;
    expect_ok(neap_pin(mutator, list));
    holder = new_cell(mutator, list, 4);
    shake(mutator);
    expect(list == address && holder->next == address);
    expect_ok(neap_unpin(mutator, list));
    shake(mutator);
    expect_eq(holder->next, list);
    expect_list(holder, 4);
}

TestEachStep(pin, a_long_pin_does_not_hold_up_the_heap, .limit = 8 * MIB) {
    struct cell *pinned[20];
    for (size_t i = 0; i < COUNT_OF(pinned); i++) {
        expect_ok(neap_poll_room(mutator, KIB));
        pinned[i] = new_list(mutator, 2);
        expect_ok(neap_pin(mutator, pinned[i]));
        churn(mutator, 1500 * KIB);
    }
    for (size_t i = 0; i < COUNT_OF(pinned); i++) {
        expect_list(pinned[i], 2);
    }
    expect_le(neap_heap_stats(mutator).peak_footprint, 8 * MIB);
}

TestEachStep(pin, pins_that_overlap_for_ever_stay_within_the_limit, .limit = 8 * MIB) {
    struct cell *previous = NULL;
    for (int i = 0; i < 200; i++) {
        expect_ok(neap_poll_room(mutator, KIB));
        struct cell *const pinned = new_list(mutator, 2);
        expect_ok(neap_pin(mutator, pinned));
        if (previous != NULL) {
            expect_list(previous, 2);
            expect_ok(neap_unpin(mutator, previous));
        }
        previous = pinned;
        churn(mutator, 300 * KIB);
    }
    expect_le(neap_heap_stats(mutator).peak_footprint, 8 * MIB);
}

TestEachStep(pin, a_heap_held_still_moves_nothing_and_still_collects, .limit = 8 * MIB) {
    enter(mutator);
    struct cell *list = new_list(mutator, 3);
    NEAP_ROOTS(mutator, &list);
    const struct cell *const address = list;
    neap_heap_hold_still(mutator);
    neap_heap_hold_still(mutator);
    loop_littered(mutator, NULL);
    shake(mutator);
    neap_heap_let_move(mutator);
    churn(mutator, 24 * MIB);
    expect_eq(list, address);
    expect_list(list, 3);
    neap_heap_let_move(mutator);
    shake(mutator);
    expect(!neap_object_is_young(mutator, list));
    expect_list(list, 3);
    expect_le(neap_heap_stats(mutator).peak_footprint, 8 * MIB);
}

TestMoving(pin, unwinding_ends_a_hold) {
    struct cell *list = new_list(mutator, 3);
    NEAP_ROOTS(mutator, &list);
    const neap_checkpoint checkpoint = neap_frame_checkpoint(mutator);
    neap_heap_hold_still(mutator);
    neap_frame_unwind(mutator, checkpoint, NEAP_NO_SLOTS);
    shake(mutator);
    expect(!neap_object_is_young(mutator, list));
}

TestEachStep(address, an_interior_pointer_leads_to_its_stable_object) {
    neap_object *objects[3] = {NULL};
    NEAP_ROOTS(mutator, &objects[0], &objects[1], &objects[2]);
    const size_t lengths[] = {24, 20000, 3 * MIB};
    const neap_layout *const bytes = builtin(mutator, NEAP_BUILTIN_BYTES);
    for (size_t i = 0; i < 3; i++) {
        objects[i] = neap_alloc_stable(mutator, bytes, lengths[i]);
    }
    const char *const dead = neap_alloc_stable(mutator, bytes, 24);
    expect_eq(neap_object_base(mutator, dead + 3), dead);
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < 3; i++) {
            const char *const start = objects[i];
            expect_eq(neap_object_base(mutator, start - NEAP_HEADER_BYTES), start);
            expect_eq(neap_object_base(mutator, start), start);
            expect_eq(neap_object_base(mutator, start + lengths[i] - 1), start);
            expect(neap_object_base(mutator, start + lengths[i]) != start);
        }
        neap_collect(mutator, NEAP_COLLECT_FULL);
    }
    expect_eq(neap_object_base(mutator, dead + 3), NULL);
    expect_eq(neap_object_base(mutator, NULL), NULL);
    expect_eq(neap_object_base(mutator, lengths), NULL);
    const struct cell *const cell = new_list(mutator, 1);
    expect_eq(neap_object_is_young(mutator, cell), step_of(mutator) != NEAP_STEP_STABLE);
    expect_eq(neap_object_base(mutator, cell), step_of(mutator) == NEAP_STEP_STABLE ? cell : NULL);
}

TestEachStep(address, an_immortal_object_needs_no_root) {
    enter(mutator);
    expect_ok(neap_object_make_immortal(mutator, new_list(mutator, 3)));
    return_littered(mutator, NULL);
    shake(mutator);
    expect_eq(survivors(mutator, cell_layout(mutator)), 3);
}

TestEachStep(address, a_static_object_is_a_root_and_a_target) {
    static neap_word storage[4];
    enter(mutator);
    storage[1] = (neap_word)new_list(mutator, 2);
    storage[3] = 3;
    struct cell *const cell = neap_object_make_static(mutator, storage, cell_layout(mutator), 0);
    expect_eq(cell, &storage[1]);
    expect_eq(NEAP_AS(mutator, cell_type, cell), cell);
    expect(!neap_object_is_young(mutator, cell));
    const uint32_t hash = neap_identity_hash(mutator, cell);
    return_littered(mutator, NULL);
    expect_list(cell, 3);
    enter(mutator);
    NEAP_STORE(mutator, cell->other, new_cell(mutator, cell, 4));
    neap_weak *weak = (neap_weak *)return_littered(mutator, (void *)neap_weak_new(mutator, cell));
    NEAP_ROOTS(mutator, &weak);
    shake(mutator);
    expect_list(cell->other, 4);
    expect(weak->target == cell && neap_identity_hash(mutator, cell) == hash);
    expect_eq(
        neap_object_make_static(mutator, storage, builtin(mutator, NEAP_BUILTIN_REFS), SIZE_MAX),
        NULL);
    expect_error(mutator, NEAP_TOO_LARGE, "");
}

TestAtStep(address, static_storage_must_be_as_aligned_as_its_layout, 1) {
    _Alignas(16) static neap_word storage[4];
    const neap_repr words[] = {NEAP_REPR_INT, NEAP_REPR_INT};
    neap_layout_spec spec = neap_layout_inline("Wide", NEAP_SHAPE_STRUCT, words, 2);
    spec.flags = NEAP_LAYOUT_ALIGN16;
    const neap_layout *const layout = registered(mutator, spec);
    expect_eq(neap_object_make_static(mutator, &storage[0], layout, 0), NULL);
    expect_error(mutator, NEAP_BAD_ARGUMENT, "'Wide' would not be 16-byte aligned");
    expect_eq(storage[0], 0);
    expect_eq(neap_object_make_static(mutator, &storage[1], layout, 0), &storage[2]);
}

static const neap_layout *three_words(neap_mutator *mutator, neap_repr first, neap_repr last,
                                      uint32_t flags) {
    const neap_repr words[] = {first, NEAP_REPR_REF, last};
    neap_layout_spec spec = neap_layout_inline("Three", NEAP_SHAPE_STRUCT, words, 3);
    spec.flags = flags;
    return registered(mutator, spec);
}

TestEachStep(relayout, words_that_become_references_are_zeroed) {
    struct cell *cell = new_list(mutator, 2);
    NEAP_ROOTS(mutator, &cell);
    NEAP_STORE(mutator, cell->other, new_list(mutator, 3));
    neap_object_set_bits(cell, 5);
    const uint32_t hash = neap_identity_hash(mutator, cell);
    const neap_layout *const layout = three_words(mutator, NEAP_REPR_TAGGED, NEAP_REPR_REF, 0);
    expect_ok(neap_object_set_layout(mutator, cell, layout));
    expect(cell->next == NULL && cell->value == 0);
    shake(mutator);
    expect_list(cell->other, 3);
    expect_eq(neap_object_layout(mutator, cell), layout);
    expect(neap_object_bits(cell) == 5 && neap_identity_hash(mutator, cell) == hash);
}

TestMoving(relayout, a_logged_word_that_becomes_a_scalar_is_left_alone) {
    struct cell *cell = new_stable_cell(mutator, 0);
    NEAP_ROOTS(mutator, &cell);
    enter(mutator);
    struct cell *const address = new_list(mutator, 1);
    NEAP_STORE(mutator, cell->next, address);
    expect_ok(neap_object_set_layout(mutator, cell,
                                     three_words(mutator, NEAP_REPR_INT, NEAP_REPR_INT, 0)));
    return_littered(mutator, NULL);
    expect_eq(survivors(mutator, cell_layout(mutator)), 0);
    expect_eq(cell->next, address);
}

static void drop_nothing(neap_object *object) {
    (void)object;
}

TestMoving(relayout, an_unsafe_change_is_refused) {
    struct cell *const cell = new_list(mutator, 2);
    const neap_layout *const layouts[] = {
        builtin(mutator, NEAP_BUILTIN_INT),
        builtin(mutator, NEAP_BUILTIN_REFS),
        builtin(mutator, NEAP_BUILTIN_FREE),
        three_words(mutator, NEAP_REPR_REF, NEAP_REPR_INT, NEAP_LAYOUT_ALIGN16),
        three_words(mutator, NEAP_REPR_REF, NEAP_REPR_INT, NEAP_LAYOUT_BORN_STABLE),
        layout_with(mutator, 3, (neap_operations){.drop = drop_nothing}),
    };
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        expect_eq(neap_object_set_layout(mutator, cell, layouts[i]), NEAP_BAD_ARGUMENT);
        expect_error(mutator, NEAP_BAD_ARGUMENT, neap_layout_name(layouts[i]));
        expect_list(cell, 2);
    }
}

static void expect_foreign(neap_mutator *mutator, bool was_refused) {
    expect(was_refused);
    expect_error(mutator, NEAP_BAD_ARGUMENT, "'Record' belongs to another heap");
    expect_eq(neap_pin(mutator, NULL), NEAP_BAD_ARGUMENT); /* replaces the message */
}

/* The first has the id of one of this heap's layouts, and the others have ids that it lacks. */
TestEachStep(address, a_layout_of_another_heap_is_refused_by_name) {
    static neap_word storage[4];
    neap_mutator *const other = open_heap((neap_options){0});
    struct cell *cell = new_list(mutator, 2);
    NEAP_ROOTS(mutator, &cell);
    const neap_repr words[] = {NEAP_REPR_INT, NEAP_REPR_INT, NEAP_REPR_INT};
    for (int i = 0; i < 1000; i++) {
        const neap_layout *const layout =
            registered(other, neap_layout_inline("Record", NEAP_SHAPE_RECORD, words, 3));
        expect_foreign(mutator, neap_alloc_slow(mutator, layout, 0, NULL, 0) == NULL);
        expect_foreign(mutator, neap_alloc_stable(mutator, layout, 0) == NULL);
        expect_foreign(mutator, neap_alloc_leaf_slow(mutator, layout, 0) == NULL);
        expect_foreign(mutator, neap_object_make_static(mutator, storage, layout, 0) == NULL);
        expect_foreign(mutator, neap_object_set_layout(mutator, cell, layout) != NEAP_OK);
    }
    expect_list(cell, 2);
    close_heap(other);
}

static char *new_text(neap_mutator *mutator) {
    return strcpy(new_object(mutator, builtin(mutator, NEAP_BUILTIN_STR), 12), "hello there");
}

TestEachStep(stable_copy, the_object_moves_into_it_with_its_hash) {
    for (int hashed_first = 0; hashed_first < 2; hashed_first++) {
        enter(mutator);
        char *text = new_text(mutator);
        const uint32_t before = hashed_first ? neap_identity_hash(mutator, text) : 0;
        char *const copy = neap_object_stable_copy(mutator, text);
        expect(!neap_object_is_young(mutator, copy));
        expect_eq(neap_object_stable_copy(mutator, text), copy);
        const uint32_t hash = neap_identity_hash(mutator, text);
        expect(!hashed_first || hash == before);
        text = (char *)return_littered(mutator, (struct cell *)text);
        NEAP_ROOTS(mutator, &text);
        shake(mutator);
        expect_eq(text, copy);
        expect_eq(strcmp(text, "hello there"), 0);
        expect_eq(neap_identity_hash(mutator, text), hash);
    }
}

TestMoving(stable_copy, it_lasts_as_long_as_an_object_that_stays_young) {
    char *text = new_text(mutator);
    expect_ok(neap_pin(mutator, text));
    const char *const copy = neap_object_stable_copy(mutator, text);
    shake(mutator);
    expect_eq(survivors(mutator, builtin(mutator, NEAP_BUILTIN_STR)), 2);
    expect_eq(strcmp(copy, "hello there"), 0);
    expect_ok(neap_unpin(mutator, text));
    shake(mutator);
    expect_eq(survivors(mutator, builtin(mutator, NEAP_BUILTIN_STR)), 0);
}

TestMoving(stable_copy, only_a_leaf_with_a_length_has_one) {
    expect_eq(neap_object_stable_copy(mutator, new_array(mutator, 2)), NULL);
    expect_error(mutator, NEAP_BAD_ARGUMENT, "has references");
    expect_eq(neap_object_stable_copy(mutator, NEAP_NEW(mutator, neap_int, 1)), NULL);
    expect_error(mutator, NEAP_BAD_ARGUMENT, "has no length");
}

TestEachStep(discard, its_whole_pages_go_and_its_header_stays) {
    enum {
        LENGTH = 1 << 16
    };
    struct cell **array = new_array(mutator, LENGTH);
    NEAP_ROOTS(mutator, &array);
    struct cell *const kept = new_list(mutator, 1);
    for (size_t i = 0; i < LENGTH; i++) {
        NEAP_STORE(mutator, array[i], kept);
    }
    neap_object_discard(mutator, array);
    shake(mutator);
    expect_eq(neap_object_len(array), LENGTH);
    expect_eq(array[LENGTH / 2], NULL);
    expect(array[0] == NULL && array[LENGTH - 1] == NULL);
}

TestMoving(discard, a_minor_collection_does_not_read_it) {
    enum {
        LENGTH = 1 << 16
    };
    struct cell **const array = new_array(mutator, LENGTH);
    NEAP_STORE(mutator, array[0], new_list(mutator, 1));
    neap_object_discard(mutator, array);
    neap_collect(mutator, NEAP_COLLECT_MINOR);
    expect_le(neap_heap_stats(mutator).slots_scanned, LENGTH / 100);
    expect_eq(neap_heap_stats(mutator).bytes_copied, 0);
    expect_sound(mutator);
}

TestEachStep(poll, an_interrupt_lasts_until_the_next_poll) {
    neap_poll_interrupt(mutator);
    expect(neap_poll_wanted(mutator));
    neap_poll(mutator);
    expect(!neap_poll_wanted(mutator));
    expect_eq(neap_heap_stats(mutator).minor_collections, 0);
}
