/* Descriptors and payload handles. tests/compile has the mistakes that must not compile. */
#include "support.h"

struct text {
    struct cell *owner;
    char bytes[];
};
NEAP_TYPE_WITH_TAIL(text_type, struct text, bytes, NEAP_REPR_BITS, owner);

struct vector {
    int64_t used;
    struct cell *items[];
};
NEAP_TYPE_WITH_TAIL(vector_type, struct vector, items, NEAP_REPR_REF);

struct odd {
    char bytes[11];
};
NEAP_TYPE(odd_type, struct odd);

struct wide {
    _Alignas(16) double lanes[2];
    struct wide *next;
};
NEAP_TYPE(wide_type, struct wide, next);

/* The tail starts inside the struct's padding. */
struct padded {
    struct cell *owner;
    uint32_t hash;
    char bytes[];
};
NEAP_TYPE_WITH_TAIL(padded_type, struct padded, bytes, NEAP_REPR_BITS, owner);

struct map {
    int64_t used;
    struct entry {
        int64_t key;
        struct cell *value;
    } entries[];
};
static const neap_field entry_fields[] = {NEAP_REF_FIELD(struct entry, value), NEAP_END_FIELDS};
NEAP_DESCRIPTOR(map_descriptor, struct map, "test.Map",
                NEAP_TAIL(struct map, entries, NEAP_REPR_BITS), .tail_fields = entry_fields);
NEAP_PAYLOAD(map_type, struct map, map_descriptor);

/* Leaves dirty memory where the next objects will go. */
static void dirty_the_heap(neap_mutator *mutator) {
    litter(mutator, EVACUATION_BAIT);
    neap_collect(mutator, NEAP_COLLECT_FULL);
}

TestEachStep(payload, the_literal_zero_is_a_whole_int) {
    dirty_the_heap(mutator);
    for (int i = 0; i < 3; i++) {
        const int64_t *const zero = NEAP_NEW(mutator, neap_int, 0);
        expect_eq(*(const neap_word *)zero, 0);
        expect_eq(neap_object_layout_id(zero), NEAP_BUILTIN_INT);
        expect_eq(NEAP_READ(neap_int, NEAP_NEW(mutator, neap_int, -1)), (int64_t)-1);
        expect(NEAP_READ(neap_float, NEAP_NEW(mutator, neap_float, 0.5F)) == 0.5);
    }
}

TestEachStep(payload, reads_are_exact_and_padding_is_zero) {
    dirty_the_heap(mutator);
    _Static_assert(sizeof NEAP_READ(neap_bool, NULL) == 1, "a Bool is read as one byte");
    for (int i = 0; i < 3; i++) {
        const bool *const flag = NEAP_NEW(mutator, neap_bool, true);
        expect(NEAP_READ(neap_bool, flag));
        expect_eq(memcmp(flag, "\1\0\0\0\0\0\0", 8), 0);
        const struct odd *const odd = NEAP_NEW(mutator, odd_type, (struct odd){"0123456789"});
        expect_eq(memcmp((const char *)odd, "0123456789\0\0\0\0\0", 16), 0);
    }
}

TestAtStep(payload, a_descriptor_becomes_a_layout_once, 1) {
    const neap_layout *const layout = cell_layout(mutator);
    expect_eq(cell_layout(mutator), layout);
    expect_eq(layout->descriptor, &cell_descriptor);
    cr_assert_str_eq(neap_layout_name(layout), "test.Cell");
    expect_eq(neap_layout_field(layout, "other")->offset, offsetof(struct cell, other));
    expect_eq(neap_layout_payload_words(layout, 0), 3);
    expect_eq(neap_object_layout(mutator, new_cell(mutator, NULL, 1)), layout);
    expect_eq(neap_descriptor_layout(mutator, neap_int.descriptor),
              builtin(mutator, NEAP_BUILTIN_INT));
}

TestEachStep(payload, a_checked_cast_knows_the_type) {
    struct cell *cell = new_cell(mutator, NULL, 1);
    NEAP_ROOTS(mutator, &cell);
    expect_eq(NEAP_AS(mutator, cell_type, cell), cell);
    expect_eq(NEAP_AS(mutator, text_type, cell), NULL);
    expect_eq(NEAP_AS(mutator, neap_int, cell), NULL);
    expect_eq(NEAP_AS(mutator, cell_type, NULL), NULL);
    expect(neap_object_is(mutator, new_object(mutator, builtin(mutator, NEAP_BUILTIN_INT), 0),
                          neap_int.descriptor));
}

TestEachStep(payload, the_address_is_the_identity) {
    static neap_descriptor twins[3 * NEAP_DESCRIPTOR_CACHE_SIZE];
    struct cell **objects = new_array(mutator, COUNT_OF(twins));
    NEAP_ROOTS(mutator, &objects);
    for (size_t i = 0; i < COUNT_OF(twins); i++) {
        twins[i] = cell_descriptor;
        NEAP_STORE(mutator, objects[i], neap_payload_alloc(mutator, &twins[i], 0));
    }
    for (size_t i = 0; i < COUNT_OF(twins); i++) {
        const size_t rival = (i + NEAP_DESCRIPTOR_CACHE_SIZE) % COUNT_OF(twins);
        expect(neap_object_is(mutator, objects[i], &twins[i]));
        expect(!neap_object_is(mutator, objects[i], &twins[rival]));
        expect(neap_object_is(mutator, neap_payload_alloc(mutator, &twins[i], 0), &twins[i]));
    }
}

TestAtStep(payload, each_heap_has_its_own_id_for_a_descriptor, 1) {
    neap_mutator *const other = open_heap((neap_options){0});
    expect(NEAP_ALLOC(other, odd_type, 0) != NULL);
    expect(cell_layout(other)->id != cell_layout(mutator)->id);
    expect_eq(neap_object_layout(other, new_cell(other, NULL, 1)), cell_layout(other));
    expect_eq(neap_object_layout(mutator, new_cell(mutator, NULL, 1)), cell_layout(mutator));
    close_heap(other);
}

TestEachStep(payload, tails_start_zero_and_are_traced) {
    dirty_the_heap(mutator);
    struct vector *vector = NEAP_ALLOC(mutator, vector_type, 5);
    struct map *map = NULL;
    struct text *text = NULL;
    NEAP_ROOTS(mutator, &vector, &map, &text);
    map = NEAP_ALLOC(mutator, map_type, 5);
    text = NEAP_ALLOC(mutator, text_type, 9);
    expect_eq(vector->items[4], NULL);
    expect_eq(map->entries[4].value, NULL);
    expect_eq(text->bytes[8], 0);
    memcpy(text->bytes, "nine byte", 9);
    map->entries[4].key = -8;
    NEAP_STORE(mutator, vector->items[4], new_list(mutator, 2));
    NEAP_STORE(mutator, map->entries[4].value, new_list(mutator, 3));
    NEAP_STORE(mutator, text->owner, new_list(mutator, 4));
    shake(mutator);
    expect_list(vector->items[4], 2);
    expect_list(map->entries[4].value, 3);
    expect_list(text->owner, 4);
    expect_eq(neap_object_len(text), 9);
    expect_eq(memcmp(text->bytes, "nine byte", 9), 0);
}

struct string {
    uint32_t length;
    char bytes[];
};
NEAP_TYPE_WITH_TAIL(string_type, struct string, bytes, NEAP_REPR_BITS);

TestEachStep(payload, an_unzeroed_leaf_equals_a_zeroed_one_once_it_is_written) {
    for (uint32_t length = 0; length < 100000; length += 1 + length / 2) {
        dirty_the_heap(mutator);
        struct string *zeroed = NEAP_ALLOC(mutator, string_type, length);
        NEAP_ROOTS(mutator, &zeroed);
        struct string *const leaf = NEAP_ALLOC_LEAF(mutator, string_type, length);
        expect(zeroed != NULL && leaf != NULL);
        expect_eq(neap_object_header(leaf), neap_object_header(zeroed));
        leaf->length = zeroed->length = length;
        memset(leaf->bytes, 'x', length);
        memset(zeroed->bytes, 'x', length);
        const size_t words = neap_layout_payload_words(neap_object_layout(mutator, leaf), length);
        expect(memcmp(leaf, zeroed, 8 * words) == 0);
    }
}

TestEachStep(payload, a_type_with_references_is_no_leaf) {
    for (int i = 0; i < 2; i++) {
        expect(NEAP_ALLOC_LEAF(mutator, text_type, 5) == NULL);
        expect_error(mutator, NEAP_BAD_ARGUMENT, "no leaf");
        expect(NEAP_ALLOC(mutator, text_type, 5) != NULL);
    }
}

#define EXPECT_LEAF_BIT(handle)                                                                    \
    do {                                                                                           \
        const uint64_t header = neap_descriptor_layout(mutator, (handle).descriptor)->header;      \
        expect_eq(neap_descriptor_leaf_bit((handle).descriptor, header),                           \
                  header &NEAP_HEADER_LEAF);                                                       \
    } while (0)

TestAtStep(payload, the_compiler_and_the_library_agree_on_what_is_a_leaf, 1) {
    EXPECT_LEAF_BIT(text_type);
    EXPECT_LEAF_BIT(vector_type);
    EXPECT_LEAF_BIT(odd_type);
    EXPECT_LEAF_BIT(map_type);
    EXPECT_LEAF_BIT(string_type);
    EXPECT_LEAF_BIT(neap_int);
    EXPECT_LEAF_BIT(neap_bool);
}

TestEachStep(payload, a_tail_may_start_in_the_padding) {
    const char letters[] = "abcdefghijklmnopqrstuvwx";
    struct padded *words[sizeof letters] = {NULL};
    expect_ok(neap_global_add(mutator, neap_slots_of(words, sizeof letters, NEAP_REPR_REF)));
    for (size_t length = 0; length < sizeof letters; length++) {
        NEAP_STORE(mutator, words[length], NEAP_ALLOC(mutator, padded_type, length));
        memcpy(words[length]->bytes, letters, length);
    }
    shake(mutator);
    for (size_t length = 0; length < sizeof letters; length++) {
        expect_eq(neap_object_len(words[length]), length);
        expect_eq(memcmp(words[length]->bytes, letters, length), 0);
    }
    expect_ok(neap_global_remove(mutator, words));
}

TestEachStep(payload, a_fixed_part_is_copied_before_a_zero_tail) {
    const struct text head = {new_list(mutator, 3)};
    struct text *text = neap_payload_new(mutator, text_type.descriptor, 8 * MIB, &head);
    NEAP_ROOTS(mutator, &text);
    shake(mutator);
    expect_list(text->owner, 3);
    expect_eq(text->bytes[8 * MIB - 1], 0);
}

TestEachStep(payload, alignment_survives_every_move) {
    struct wide *list = NULL;
    enter(mutator);
    for (int i = 0; i < 100; i++) {
        list = NEAP_NEW(mutator, wide_type, (struct wide){{i, -i}, list});
        expect_eq((uintptr_t)list % 16, 0);
        expect(NEAP_ALLOC(mutator, odd_type, 0) != NULL);
    }
    list = (struct wide *)return_littered(mutator, (struct cell *)list);
    NEAP_ROOTS(mutator, &list);
    for (int pass = 0; pass < 2; pass++) {
        int left = 100;
        for (const struct wide *wide = list; wide != NULL; wide = wide->next) {
            expect_eq((uintptr_t)wide % 16, 0);
            expect(wide->lanes[0] == --left);
        }
        expect_eq(left, 0);
        shake(mutator);
    }
}

TestAtStep(payload, a_bad_descriptor_is_refused_by_name, 1) {
    static const neap_field outside[] = {{"outside", 8, NEAP_REPR_REF, NULL}, NEAP_END_FIELDS};
    static const neap_descriptor descriptors[] = {
        {.name = "Overlapped", .size = 16, .fields = outside, .tail_offset = 12, .tail_stride = 1},
        {.name = "Strideless", .size = 8, .tail_offset = 8, .tail_fields = outside},
        {.name = "Oversized", .size = 16, .builtin = NEAP_BUILTIN_INT},
        {.name = "Flagged",
         .size = 8,
         .flags = NEAP_LAYOUT_BORN_STABLE,
         .builtin = NEAP_BUILTIN_INT},
        {.name = "Short", .size = 8, .align = 8, .fields = outside},
        {.name = "Overaligned", .size = 64, .align = 64},
        {.name = "Narrow",
         .size = 8,
         .align = 8,
         .tail_offset = 8,
         .tail_stride = 4,
         .tail_repr = NEAP_REPR_REF},
        {.name = "Unknown", .size = 8, .align = 8, .builtin = (neap_builtin)999},
    };
    for (size_t i = 0; i < COUNT_OF(descriptors); i++) {
        expect_eq(neap_descriptor_layout(mutator, &descriptors[i]), NULL);
        expect_error(mutator, NEAP_BAD_LAYOUT, descriptors[i].name);
        expect_eq(neap_payload_alloc(mutator, &descriptors[i], 0), NULL);
        expect_error(mutator, NEAP_BAD_LAYOUT, descriptors[i].name);
    }
}

TestEachStep(payload, an_absurd_tail_is_a_status) {
    const size_t lengths[] = {SIZE_MAX, (size_t)1 << 32, (size_t)1 << 31};
    expect(NEAP_ALLOC(mutator, map_type, 1) != NULL);
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        expect_eq(NEAP_ALLOC(mutator, map_type, lengths[i]), NULL);
        expect_error(mutator, NEAP_TOO_LARGE, "test.Map");
    }
}

struct holder {
    struct cell *owner;
};
NEAP_TYPE(holder_type, struct holder, owner);

/* Leaves no room for an object or a layout, and no root. */
static void fill_with_garbage(neap_mutator *mutator) {
    struct cell *list = NULL;
    NEAP_ROOTS(mutator, &list);
    for (struct cell *cell = NULL;
         (cell = NEAP_NEW(mutator, cell_type, (struct cell){.next = list}));) {
        list = cell;
    }
    const neap_layout_spec filler = neap_layout_word("Filler", NEAP_REPR_INT);
    while (neap_layout_register(mutator, &filler) != NULL) {
    }
}

TestAtStep(payload, the_first_object_of_a_type_collects_for_its_layout, 1, .limit = 4 * MIB) {
    struct cell *list = new_list(mutator, 3);
    {
        NEAP_ROOTS(mutator, &list);
        fill_with_garbage(mutator);
    }
    expect_eq(neap_descriptor_layout(mutator, holder_type.descriptor), NULL);
    const uint64_t collections = neap_heap_stats(mutator).full_collections;
    struct holder *holder = NEAP_NEW(mutator, holder_type, (struct holder){list});
    NEAP_ROOTS(mutator, &holder);
    expect(holder != NULL);
    expect_eq(neap_heap_stats(mutator).full_collections, collections + 1);
    shake(mutator);
    expect_list(holder->owner, 3);
    expect_eq(survivors(mutator, cell_layout(mutator)), 3);
}
