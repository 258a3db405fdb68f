/* Layouts: what each shape answers, and what registration refuses. */
#include "support.h"

static const neap_field pair_fields[] = {
    {"key", 0, NEAP_REPR_INT, NULL},
    {"item", 8, NEAP_REPR_REF, NULL},
};

static neap_layout_spec with_fields(neap_shape shape, const neap_field *fields, uint32_t count) {
    return (neap_layout_spec){
        .name = "m.Subject", .shape = shape, .fields = fields, .field_count = count};
}

static neap_layout_spec with_cases(const neap_case *cases, uint32_t count) {
    return (neap_layout_spec){
        .name = "m.Subject", .shape = NEAP_SHAPE_ENUM, .cases = cases, .case_count = count};
}

static neap_layout_spec with_element(neap_shape shape, const neap_layout *element) {
    return (neap_layout_spec){.name = "m.Subject", .shape = shape, .element = element};
}

static const neap_layout *pair_layout(neap_mutator *mutator) {
    return registered(mutator, with_fields(NEAP_SHAPE_STRUCT, pair_fields, 2));
}

/* The trusted and the checked rule agree, and `len` matters. */
static void expect_run(const neap_layout *layout, uint32_t len, uint32_t payload_words) {
    uint32_t words = UINT32_MAX;
    expect_eq(neap_layout_payload_words(layout, len), payload_words);
    expect(neap_layout_try_payload_words(layout, len, &words));
    expect_eq(words, payload_words);
    expect(!neap_layout_fixed_payload_words(layout, &words));
}

static void expect_fixed(const neap_layout *layout, uint32_t payload_words) {
    uint32_t words = UINT32_MAX;
    expect(neap_layout_fixed_payload_words(layout, &words));
    expect_eq(words, payload_words);
    expect_eq(neap_layout_payload_words(layout, 0), payload_words);
    expect_eq(neap_layout_payload_words(layout, 99), payload_words);
}

static void expect_heap_family(const neap_layout *layout, bool may_hold_refs) {
    expect_eq(neap_layout_width(layout), 1);
    expect_eq(layout->words[0], NEAP_REPR_REF);
    expect(neap_layout_is_one_address(layout));
    expect_eq(neap_layout_may_hold_refs(layout), may_hold_refs);
}

TestAtStep(layout, the_table_owns_the_ids, 1) {
    for (uint32_t id = 0; id < NEAP_BUILTIN_COUNT; id++) {
        expect_eq(neap_layout_at(mutator, id)->id, id);
    }
    const neap_layout *const first = pair_layout(mutator);
    uint32_t last = first->id;
    for (int i = 0; i < 3000; i++) {
        const neap_layout *const layout = pair_layout(mutator);
        expect(layout->id > last);
        last = layout->id;
        expect_eq(neap_layout_at(mutator, last), layout);
    }
    expect_eq(neap_layout_at(mutator, first->id), first);
    expect_eq(neap_layout_at(mutator, last + 1), NULL);
    expect_eq(neap_layout_at(mutator, UINT32_MAX), NULL);
}

TestAtStep(layout, free_is_no_value, 1) {
    const neap_layout *const layout = builtin(mutator, NEAP_BUILTIN_FREE);
    expect_eq(neap_layout_free().shape, NEAP_SHAPE_FREE);
    expect_eq(layout->spec.shape, NEAP_SHAPE_FREE);
    expect(!neap_layout_is_one_address(layout));
    expect(!neap_layout_may_hold_refs(layout));
    expect_run(layout, 7, 7);
}

TestAtStep(layout, a_word_is_one_address_only_as_a_ref, 1) {
    for (neap_repr repr = NEAP_REPR_BITS; repr < NEAP_REPR_PAIRED; repr++) {
        const neap_layout *const layout = registered(mutator, neap_layout_word("Word", repr));
        expect_eq(neap_layout_width(layout), 1);
        expect_eq(layout->words[0], repr);
        expect_eq(neap_layout_is_one_address(layout), repr == NEAP_REPR_REF);
        expect_eq(neap_layout_may_hold_refs(layout), neap_repr_may_be_ref(repr));
        expect_fixed(layout, 1);
    }
    expect_eq(neap_layout_width(builtin(mutator, NEAP_BUILTIN_PAIRED)), 2);
}

TestAtStep(layout, a_struct_one_ref_wide_is_inline, 1) {
    const neap_repr words[] = {NEAP_REPR_REF};
    const neap_layout *const layout =
        registered(mutator, neap_layout_inline("Error", NEAP_SHAPE_STRUCT, words, 1));
    expect_eq(neap_layout_width(layout), 1);
    expect(!neap_layout_is_one_address(layout));
    expect(neap_layout_may_hold_refs(layout));
    expect_fixed(layout, 1);
}

TestAtStep(layout, fields_are_flattened_into_words, 1) {
    const neap_field fields[] = {
        {"inner", 8, NEAP_REPR_BITS, pair_layout(mutator)},
        {"text", 24, NEAP_REPR_BITS, builtin(mutator, NEAP_BUILTIN_STR)},
    };
    neap_layout_spec spec = with_fields(NEAP_SHAPE_STRUCT, fields, 2);
    spec.word_count = 5;
    const neap_layout *const layout = registered(mutator, spec);
    const neap_repr words[] = {NEAP_REPR_BITS, NEAP_REPR_INT, NEAP_REPR_REF, NEAP_REPR_REF,
                               NEAP_REPR_BITS};
    expect_eq(neap_layout_width(layout), 5);
    expect_eq(memcmp(layout->words, words, sizeof words), 0);
    expect_fixed(layout, 5);
    expect_eq(neap_layout_field(layout, "text")->offset, 24);
    expect_eq(neap_layout_field(layout, "key"), NULL);
    expect_eq(neap_layout_field(builtin(mutator, NEAP_BUILTIN_INT), "text"), NULL);
}

TestAtStep(layout, an_enum_has_a_static_reference_map, 1) {
    const neap_field number[] = {{"number", 8, NEAP_REPR_INT, NULL}};
    const neap_field text[] = {{"text", 16, NEAP_REPR_REF, NULL}};
    const neap_case cases[] = {{"None", NULL, 0}, {"Number", number, 1}, {"Text", text, 1}};
    const neap_layout *const layout = registered(mutator, with_cases(cases, 3));
    expect_eq(neap_layout_width(layout), 3);
    expect_eq(layout->words[0], NEAP_REPR_TAG);
    expect(!neap_repr_may_be_ref(layout->words[1]));
    expect_eq(layout->words[2], NEAP_REPR_REF);
    expect(!neap_layout_is_one_address(layout));
    expect_fixed(layout, 3);
    uint32_t index = 0;
    expect(neap_layout_case(layout, "Text", &index));
    expect_eq(index, 2);
    expect(!neap_layout_case(layout, "text", &index));
    expect(!neap_layout_case(pair_layout(mutator), "key", &index));
    expect_eq(neap_layout_field(layout, "text"), NULL);
}

TestAtStep(layout, packed_runs_round_up_to_words, 1) {
    const neap_shape shapes[] = {NEAP_SHAPE_STR, NEAP_SHAPE_PACKED8, NEAP_SHAPE_PACKED16,
                                 NEAP_SHAPE_PACKED32};
    const uint32_t per_word[] = {8, 8, 4, 2};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        const neap_layout *const layout = registered(mutator, neap_layout_object("Run", shapes[i]));
        expect_heap_family(layout, false);
        expect_run(layout, 0, 0);
        expect_run(layout, 1, 1);
        expect_run(layout, per_word[i], 1);
        expect_run(layout, per_word[i] + 1, 2);
    }
}

TestAtStep(layout, collections_follow_their_elements, 1) {
    const neap_layout *const pair = pair_layout(mutator);
    const neap_layout *const integer = builtin(mutator, NEAP_BUILTIN_INT);
    for (neap_shape shape = NEAP_SHAPE_ELEMENTS; shape <= NEAP_SHAPE_MEMBERS; shape++) {
        const neap_layout *const pairs = registered(mutator, with_element(shape, pair));
        expect_heap_family(pairs, true);
        expect_run(pairs, 5, 10);
        expect_heap_family(registered(mutator, with_element(shape, integer)), false);
        expect_run(registered(mutator, with_element(shape, pairs)), 5, 5);
    }
    neap_layout_spec map = with_element(NEAP_SHAPE_ENTRIES, integer);
    map.value = pair;
    expect_heap_family(registered(mutator, map), true);
    expect_run(registered(mutator, map), 5, 15);
    map.value = integer;
    expect_heap_family(registered(mutator, map), false);
}

TestAtStep(layout, a_record_is_fields_and_then_a_run, 1) {
    neap_layout_spec spec = with_fields(NEAP_SHAPE_RECORD, pair_fields, 2);
    expect_heap_family(registered(mutator, spec), true);
    expect_fixed(registered(mutator, spec), 2);
    expect_eq(neap_layout_field(registered(mutator, spec), "item")->offset, 8);
    spec.field_count = 1;
    spec.packed_bytes = 2;
    expect_heap_family(registered(mutator, spec), false);
    expect_run(registered(mutator, spec), 5, 3);
    spec.packed_bytes = 0;
    spec.element = pair_layout(mutator);
    expect_heap_family(registered(mutator, spec), true);
    expect_run(registered(mutator, spec), 5, 11);
}

TestAtStep(layout, a_box_is_an_id_and_a_value, 1) {
    expect_heap_family(builtin(mutator, NEAP_BUILTIN_BOX), true);
    expect_run(builtin(mutator, NEAP_BUILTIN_BOX), 3, 4);
}

TestAtStep(layout, a_chosen_length_never_wraps, 1) {
    const neap_layout *const pairs =
        registered(mutator, with_element(NEAP_SHAPE_ELEMENTS, pair_layout(mutator)));
    uint32_t words = 0;
    expect(!neap_layout_try_payload_words(pairs, (size_t)1 << 31, &words));
    expect(!neap_layout_try_payload_words(pairs, ((size_t)1 << 32) + 1, &words));
    expect(!neap_layout_try_payload_words(pairs, SIZE_MAX, &words));
    expect(!neap_layout_try_payload_words(builtin(mutator, NEAP_BUILTIN_BOX), UINT32_MAX, &words));
    expect_run(builtin(mutator, NEAP_BUILTIN_STR), UINT32_MAX, 1U << 29);
}

TestAtStep(layout, names_are_copied_and_shortened, 1) {
    char name[] = "m.geometry.Point";
    char field_name[] = "x";
    neap_field field = {field_name, 0, NEAP_REPR_FLOAT, NULL};
    neap_layout_spec spec = with_fields(NEAP_SHAPE_STRUCT, &field, 1);
    spec.name = name;
    expect(!neap_layout_is_opaque(registered(mutator, spec)));
    spec.flags = NEAP_LAYOUT_OPAQUE;
    const neap_layout *const layout = registered(mutator, spec);
    name[0] = field_name[0] = '?';
    field.repr = NEAP_REPR_REF;
    expect(neap_layout_is_opaque(layout));
    cr_assert_str_eq(neap_layout_name(layout), "m.geometry.Point");
    cr_assert_str_eq(neap_layout_short_name(layout), "Point");
    cr_assert_str_eq(neap_layout_short_name(builtin(mutator, NEAP_BUILTIN_INT)), "Int");
    expect_eq(neap_layout_field(layout, "x")->repr, NEAP_REPR_FLOAT);
}

/* The message names the layout and `culprit`. */
#define expect_refused(spec, culprit)                                                              \
    do {                                                                                           \
        const neap_layout_spec refused = spec;                                                     \
        expect_eq(neap_layout_register(mutator, &refused), NULL);                                  \
        expect_error(mutator, NEAP_BAD_LAYOUT, refused.name);                                      \
        expect_error(mutator, NEAP_BAD_LAYOUT, culprit);                                           \
    } while (0)

TestAtStep(layout, a_bad_field_is_refused_by_name, 1) {
    const neap_field culprits[] = {
        {"culprit", 20, NEAP_REPR_REF, NULL},
        {"culprit", 8, NEAP_REPR_INT, NULL},
        {"culprit", 16, (neap_repr)99, NULL},
        {"culprit", UINT32_MAX - 7, NEAP_REPR_REF, NULL},
        {"culprit", 16, NEAP_REPR_BITS, builtin(mutator, NEAP_BUILTIN_FREE)},
        {"key", 16, NEAP_REPR_INT, NULL},
    };
    for (size_t i = 0; i < COUNT_OF(culprits); i++) {
        const neap_field fields[] = {pair_fields[0], pair_fields[1], culprits[i]};
        expect_refused(with_fields(NEAP_SHAPE_STRUCT, fields, 3), culprits[i].name);
        expect_refused(with_fields(NEAP_SHAPE_RECORD, fields, 3), culprits[i].name);
    }
    expect_eq(neap_layout_width(pair_layout(mutator)), 2);
}

TestAtStep(layout, fields_must_agree_with_given_words, 1) {
    const neap_repr words[] = {NEAP_REPR_INT, NEAP_REPR_FLOAT};
    neap_layout_spec spec = with_fields(NEAP_SHAPE_STRUCT, pair_fields, 2);
    spec.words = words;
    spec.word_count = 2;
    expect_refused(spec, "item");
    spec.word_count = 1;
    expect_refused(spec, "item");
}

TestAtStep(layout, a_paired_word_needs_its_tag, 1) {
    const neap_repr words[] = {NEAP_REPR_PAIRED, NEAP_REPR_REF};
    expect_refused(neap_layout_word("Lone", NEAP_REPR_PAIRED), "");
    expect_refused(neap_layout_inline("Last", NEAP_SHAPE_STRUCT, words, 1), "");
    expect_refused(neap_layout_inline("Untagged", NEAP_SHAPE_STRUCT, words, 2), "");
}

TestAtStep(layout, cases_must_agree_on_references, 1) {
    const neap_field number[] = {{"number", 8, NEAP_REPR_INT, NULL}};
    const neap_field text[] = {{"text", 8, NEAP_REPR_REF, NULL}};
    const neap_field early[] = {{"early", 0, NEAP_REPR_INT, NULL}};
    const neap_case cases[] = {
        {"Number", number, 1}, {"Text", text, 1}, {"Number", number, 1}, {"Early", early, 1}};
    expect_refused(with_cases(cases, 2), "text");
    expect_refused(with_cases(cases + 1, 2), "number");
    expect_refused(with_cases(cases + 3, 1), "early");
    const neap_case twice[] = {{"Twice", NULL, 0}, {"Twice", NULL, 0}};
    expect_refused(with_cases(twice, 2), "Twice");
}

TestAtStep(layout, parts_must_suit_the_shape, 1) {
    const neap_layout *const integer = builtin(mutator, NEAP_BUILTIN_INT);
    expect_refused(with_element(NEAP_SHAPE_ELEMENTS, NULL), "element");
    expect_refused(with_element(NEAP_SHAPE_ENTRIES, integer), "value");
    expect_refused(with_element(NEAP_SHAPE_STRUCT, integer), "element");
    expect_refused(with_element(NEAP_SHAPE_ELEMENTS, builtin(mutator, NEAP_BUILTIN_FREE)), "");
    expect_refused(with_fields(NEAP_SHAPE_STR, pair_fields, 2), "");
    expect_refused(with_fields(NEAP_SHAPE_STRUCT, NULL, 2), "");
    expect_refused(neap_layout_object("Shapeless", (neap_shape)99), "");
    expect_refused(neap_layout_word("Meaningless", (neap_repr)99), "");
    expect_refused(neap_layout_inline("Vast", NEAP_SHAPE_STRUCT, NULL, NEAP_MAX_LAYOUT_WORDS + 1),
                   "");
    neap_layout_spec record = with_element(NEAP_SHAPE_RECORD, integer);
    record.packed_bytes = 1;
    expect_refused(record, "");
    record.element = NULL;
    record.packed_bytes = 3;
    expect_refused(record, "");
    const neap_layout_spec nameless = neap_layout_word(NULL, NEAP_REPR_INT);
    expect_eq(neap_layout_register(mutator, &nameless), NULL);
    expect_error(mutator, NEAP_BAD_LAYOUT, "name");
}

TestAtStep(layout, another_heaps_layout_is_refused, 1) {
    neap_mutator *const stranger = open_heap((neap_options){0});
    expect_refused(with_element(NEAP_SHAPE_ELEMENTS, pair_layout(stranger)), "");
    close_heap(stranger);
}
