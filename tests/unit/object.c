/* Allocation by layout, and the object header. */
#include "support.h"

static bool is_zero(const unsigned char *bytes, size_t count) {
    return count == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, count - 1) == 0);
}

TestEachStep(object, every_size_starts_zero_in_reused_memory) {
    const neap_layout *const layout = builtin(mutator, NEAP_BUILTIN_BYTES);
    for (int round = 0; round < 3; round++) {
        for (size_t length = 0; length < 3 * MIB; length += 1 + length / 3) {
            unsigned char *const bytes = new_object(mutator, layout, length);
            expect_eq((uintptr_t)bytes % 8, 0);
            expect_eq(neap_object_len(bytes), length);
            expect_eq(neap_object_layout(mutator, bytes), layout);
            expect(is_zero(bytes, length));
            memset(bytes, 0xdb, length);
        }
        neap_collect(mutator, NEAP_COLLECT_FULL);
    }
}

TestEachStep(object, every_size_keeps_its_contents) {
    struct cell **kept = new_array(mutator, 64);
    NEAP_ROOTS(mutator, &kept);
    size_t count = 0;
    for (size_t length = 0; length < MIB; length += 1 + length / 3) {
        neap_object *const bytes = new_object(mutator, builtin(mutator, NEAP_BUILTIN_STR), length);
        memset(bytes, (int)count + 1, length);
        NEAP_STORE(mutator, kept[count], bytes);
        count++;
    }
    shake(mutator);
    for (size_t i = 1; i < count; i++) {
        const unsigned char *const bytes = (const unsigned char *)kept[i];
        expect_eq(bytes[0], i + 1);
        expect_eq(memcmp(bytes, bytes + 1, neap_object_len(bytes) - 1), 0);
    }
}

TestEachStep(object, an_empty_object_has_an_identity) {
    struct cell **kept = new_array(mutator, 4000);
    NEAP_ROOTS(mutator, &kept);
    for (size_t i = 0; i < 4000; i++) {
        NEAP_STORE(mutator, kept[i], (struct cell *)new_array(mutator, 0));
    }
    shake(mutator);
    expect_eq(survivors(mutator, builtin(mutator, NEAP_BUILTIN_REFS)), 4001);
}

TestEachStep(object, a_copy_takes_exactly_its_bytes) {
    static char source[2 * NEAP_MAX_INLINE_BYTES];
    memset(source, 'x', sizeof source);
    litter(mutator, EVACUATION_BAIT);
    neap_collect(mutator, NEAP_COLLECT_FULL);
    const size_t lengths[] = {0, 1, 8, 13, NEAP_MAX_INLINE_BYTES + 3};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        const size_t length = lengths[i];
        const unsigned char *const copy =
            neap_alloc_copy(mutator, builtin(mutator, NEAP_BUILTIN_STR), length, source);
        expect_eq(neap_object_len(copy), length);
        expect_eq(memcmp(copy, source, length), 0);
        expect(is_zero(copy + length, -length % 8));
    }
}

TestAtStep(object, the_value_being_copied_survives_a_collection, 1, .limit = 8 * MIB) {
    struct cell *items[1000];
    while (neap_heap_stats(mutator).full_collections < 5) {
        items[0] = new_list(mutator, 3);
        for (size_t i = 1; i < COUNT_OF(items); i++) {
            items[i] = items[0];
        }
        const uint64_t collections = neap_heap_stats(mutator).full_collections;
        struct cell **copy =
            neap_alloc_copy(mutator, builtin(mutator, NEAP_BUILTIN_REFS), COUNT_OF(items), items);
        NEAP_ROOTS(mutator, &copy);
        if (neap_heap_stats(mutator).full_collections != collections) {
            shake(mutator);
        }
        expect_list(copy[999], 3);
    }
}

TestMoving(object, allocation_never_collects_or_moves, .limit = 16 * MIB) {
    struct cell *list = new_list(mutator, 1);
    while (neap_object_is_young(mutator, list)) {
        list = new_cell(mutator, list, list->value + 1);
    }
    expect_list(list, list->value);
    const neap_stats stats = neap_heap_stats(mutator);
    expect_eq(stats.minor_collections + stats.full_collections + stats.bytes_copied, 0);
    expect(neap_poll_wanted(mutator));
    neap_poll(mutator);
    expect(!neap_poll_wanted(mutator));
    expect_eq(neap_heap_stats(mutator).bytes_young, 0);
}

TestMoving(object, objects_made_past_the_budget_take_plain_stores, .limit = 16 * MIB) {
    enter(mutator);
    struct cell *const first = new_cell(mutator, NULL, 1);
    struct cell *list = first;
    while (neap_object_is_young(mutator, list)) {
        list = new_cell(mutator, NULL, 2);
    }
    list->next = first;
    expect(neap_object_is_young(mutator, first));
    list = neap_frame_return_ref(mutator, list);
    NEAP_ROOTS(mutator, &list);
    shake(mutator);
    expect_list(list, 2);
}

TestMoving(object, new_stable_objects_take_plain_stores) {
    struct cell *small = NULL;
    struct cell **large = NULL;
    NEAP_ROOTS(mutator, &small, &large);
    enter(mutator);
    struct cell *results[] = {new_stable_cell(mutator, 4),
                              (struct cell *)new_array(mutator, NEAP_MAX_INLINE_BYTES)};
    results[0]->next = new_list(mutator, 3);
    ((struct cell **)results[1])[1000] = new_list(mutator, 5);
    neap_frame_return(mutator, neap_slots_of(results, 2, NEAP_REPR_REF));
    small = results[0];
    large = (struct cell **)results[1];
    litter(mutator, KIB);
    shake(mutator);
    expect_list(small, 4);
    expect_list(large[1000], 5);
}

TestEachStep(object, stable_objects_never_move) {
    neap_layout_spec spec = neap_layout_object("Fixed", NEAP_SHAPE_PACKED8);
    spec.flags = NEAP_LAYOUT_BORN_STABLE | NEAP_LAYOUT_ALIGN16;
    const neap_layout *const fixed = registered(mutator, spec);
    neap_object *objects[4] = {NULL};
    NEAP_ROOTS(mutator, &objects[0], &objects[1], &objects[2], &objects[3]);
    objects[0] = new_stable_cell(mutator, 1);
    objects[1] = new_array(mutator, NEAP_MAX_INLINE_BYTES / 8);
    objects[2] = new_object(mutator, fixed, 1);
    objects[3] = new_object(mutator, fixed, MIB);
    neap_object *addresses[4];
    memcpy(addresses, objects, sizeof objects);
    for (size_t i = 0; i < COUNT_OF(objects); i++) {
        expect(!neap_object_is_young(mutator, objects[i]));
    }
    expect_eq(((uintptr_t)objects[2] | (uintptr_t)objects[3]) % 16, 0);
    shake(mutator);
    expect_eq(memcmp(addresses, objects, sizeof objects), 0);
}

TestEachStep(object, client_bits_move_with_the_object) {
    struct cell **array = new_array(mutator, 3);
    NEAP_ROOTS(mutator, &array);
    expect_eq(neap_object_bits(array), 0);
    neap_object_set_bits(array, 0xff);
    expect_eq(neap_object_bits(array), 15);
    neap_object_set_bits(array, 10);
    shake(mutator);
    expect_eq(neap_object_bits(array), 10);
    expect_eq(neap_object_len(array), 3);
    expect_eq(neap_object_layout_id(array), NEAP_BUILTIN_REFS);
}

TestEachStep(object, a_client_may_bump_for_itself) {
    const neap_layout *const layout = cell_layout(mutator);
    struct cell *list = NULL;
    NEAP_ROOTS(mutator, &list);
    size_t bumped = 0;
    for (int64_t value = 1; value <= 50000; value++) {
        struct cell *cell = neap_alloc_bump(mutator, layout->header, CELL_BYTES);
        bumped += cell != NULL;
        cell = cell != NULL ? cell : new_object(mutator, layout, 0);
        *cell = (struct cell){list, NULL, value};
        list = cell;
    }
    expect_le(49000, bumped);
    expect_eq(neap_alloc_bump(mutator, layout->header, SIZE_MAX), NULL);
    shake(mutator);
    expect_list(list, 50000);
}

TestEachStep(object, an_absurd_length_is_a_status) {
    neap_layout_spec spec = neap_layout_object("Pairs", NEAP_SHAPE_ELEMENTS);
    spec.element = builtin(mutator, NEAP_BUILTIN_PAIRED);
    const neap_layout *const layout = registered(mutator, spec);
    const size_t lengths[] = {SIZE_MAX, SIZE_MAX / 16 + 2, ((size_t)1 << 32) + 1,
                              ((size_t)1 << 31) + 1};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        expect_eq(neap_alloc(mutator, layout, lengths[i]), NULL);
        expect_error(mutator, NEAP_TOO_LARGE, "Pairs");
        expect_eq(neap_alloc_stable(mutator, layout, lengths[i]), NULL);
        expect_error(mutator, NEAP_TOO_LARGE, "Pairs");
        expect_eq(neap_alloc_copy(mutator, layout, lengths[i], lengths), NULL);
        expect_error(mutator, NEAP_TOO_LARGE, "Pairs");
    }
    expect_list(new_list(mutator, 10), 10);
}

TestEachStep(object, a_large_leaf_never_moves, .young_budget = 4 * MIB) {
    enum {
        LENGTH = NEAP_MAX_INLINE_BYTES + 1
    };
    enter(mutator);
    char *const made = neap_alloc_leaf(mutator, builtin(mutator, NEAP_BUILTIN_STR), LENGTH);
    char *kept = neap_frame_return_ref(mutator, memset(made, 'k', LENGTH));
    NEAP_ROOTS(mutator, &kept);
    shake(mutator);
    expect_eq(kept, made);
    expect_eq(strspn(kept, "k"), LENGTH);
    expect(neap_alloc_leaf(mutator, cell_layout(mutator), 0) == NULL);
    expect_error(mutator, NEAP_BAD_ARGUMENT, "test.Cell");
}

TestMoving(object, large_leaves_can_be_written_under_quarantine, .text = "check") {
    for (size_t length = 40000; length < 140000; length += 2500) {
        enter(mutator);
        char *const text = neap_alloc_leaf(mutator, builtin(mutator, NEAP_BUILTIN_STR), length);
        expect_eq(memchr(memset(text, 'x', length), 0, length), NULL);
        neap_frame_leave(mutator);
    }
}
