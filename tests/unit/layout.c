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

static void expect_no_locals(neap_mutator *mutator, const neap_layout *layout, const char *why) {
    expect_eq(neap_function_register(mutator, &(neap_function_spec){.locals = layout}), NULL);
    expect_error(mutator, NEAP_BAD_ARGUMENT, why);
}

/* Each place in which a value may lie, at an odd word. */
static void expect_refused_everywhere(neap_mutator *mutator, const neap_layout *part,
                                      const char *why) {
    const neap_field fields[] = {{"part", 8, NEAP_REPR_BITS, part}, NEAP_END_FIELDS};
    const neap_case cases[] = {{"Some", fields, 1}};
    const neap_layout *const integer = builtin(mutator, NEAP_BUILTIN_INT);
    const neap_layout_spec holders[] = {
        with_fields(NEAP_SHAPE_STRUCT, fields, 1),
        with_fields(NEAP_SHAPE_RECORD, fields, 1),
        with_cases(cases, 1),
        with_element(NEAP_SHAPE_ELEMENTS, part),
        with_element(NEAP_SHAPE_MEMBERS, part),
        {.name = "m.Row", .shape = NEAP_SHAPE_RECORD, .word_count = 1, .element = part},
        {.name = "m.Keys",
         .shape = NEAP_SHAPE_ENTRIES,
         .element = part,
         .value = builtin(mutator, NEAP_BUILTIN_PAIRED)},
        {.name = "m.Values", .shape = NEAP_SHAPE_ENTRIES, .element = integer, .value = part},
    };
    for (size_t i = 0; i < COUNT_OF(holders); i++) {
        expect_refused(holders[i], why);
        expect_error(mutator, NEAP_BAD_LAYOUT, neap_layout_name(part));
    }
    const neap_descriptor described[] = {
        {.name = "Fields", .size = 32, .fields = fields},
        {.name = "Tail", .tail_stride = 32, .tail_fields = fields},
    };
    for (size_t i = 0; i < COUNT_OF(described); i++) {
        expect_eq(neap_descriptor_layout(mutator, &described[i]), NULL);
        expect_error(mutator, NEAP_BAD_LAYOUT, why);
    }
    expect_eq(neap_alloc_box(mutator, part, (neap_word[2]){0}), NULL);
    expect_error(mutator, NEAP_BAD_ARGUMENT, why);
    expect_no_locals(mutator, part, why);
}

/* Its first word points to the slots, and its second counts them. The first slot is weak. */
static void trace_outside(neap_object *object, neap_tracer *tracer) {
    static const neap_weakness weakness = {.repr = NEAP_REPR_REF};
    neap_word *const slots = *(neap_word **)object;
    const neap_range range = neap_trace_range(tracer, ((neap_word *)object)[1]);
    for (size_t i = range.first; i < range.end; i++) {
        if (i == 0) {
            neap_trace_weak(tracer, slots, &weakness);
        } else {
            neap_trace_ref(tracer, slots + i);
        }
    }
}

static void drop_nothing(neap_object *object) {
    (void)object;
}

static size_t own_nothing(const neap_object *object) {
    return object == NULL;
}

TestAtStep(layout, a_value_that_the_collector_must_call_is_never_inline, 1) {
    const neap_operations choices[] = {
        {.trace = trace_outside}, {.drop = drop_nothing}, {.owned_bytes = own_nothing}};
    const neap_case only = {"Only", NULL, 0};
    neap_layout_spec specs[] = {
        neap_layout_word("m.Count", NEAP_REPR_INT), neap_layout_word("m.Link", NEAP_REPR_REF),
        neap_layout_inline("m.Vec", NEAP_SHAPE_STRUCT, NULL, 2), with_cases(&only, 1)};
    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        for (size_t j = 0; j < COUNT_OF(specs); j++) {
            specs[j].operations = choices[i];
            expect_refused_everywhere(mutator, registered(mutator, specs[j]), "trace, drop or");
        }
        const neap_layout *const record = layout_with(mutator, 2, choices[i]);
        expect_heap_family(registered(mutator, with_element(NEAP_SHAPE_ELEMENTS, record)), true);
        expect(neap_alloc_box(mutator, record, &(neap_word){0}) != NULL);
        expect_no_locals(mutator, record, "trace, drop or");
    }
    expect_no_locals(mutator, builtin(mutator, NEAP_BUILTIN_BOX), "'Box'");
    expect_no_locals(mutator, builtin(mutator, NEAP_BUILTIN_FREE), "'Free'");
}

static const neap_layout *flagged(neap_mutator *mutator, uint32_t words, uint32_t flags) {
    neap_layout_spec spec = neap_layout_inline("m.Flagged", NEAP_SHAPE_STRUCT, NULL, words);
    spec.flags = flags;
    return registered(mutator, spec);
}

TestMoving(layout, a_holder_takes_on_alignment_and_stability) {
    const neap_layout *const part =
        flagged(mutator, 2, NEAP_LAYOUT_ALIGN16 | NEAP_LAYOUT_BORN_STABLE);
    const neap_field field = {"part", 16, NEAP_REPR_BITS, part};
    const neap_layout *const outer = registered(mutator, with_fields(NEAP_SHAPE_STRUCT, &field, 1));
    const neap_layout *const run = registered(mutator, with_element(NEAP_SHAPE_ELEMENTS, outer));
    for (int i = 0; i < 4; i++) {
        const neap_object *const object = new_object(mutator, run, 1);
        expect_eq((uintptr_t)object % 16, 0);
        expect(!neap_object_is_young(mutator, object));
    }
    expect_eq(registered(mutator, with_element(NEAP_SHAPE_ELEMENTS, run))->spec.flags, 0);
    expect_refused_everywhere(mutator, flagged(mutator, 1, NEAP_LAYOUT_ALIGN16), "16-byte");
    const neap_layout *const stable = flagged(mutator, 1, NEAP_LAYOUT_BORN_STABLE);
    expect(!neap_object_is_young(mutator, neap_alloc_box(mutator, stable, &(neap_word){0})));
    expect_no_locals(mutator, stable, "born stable");
}

enum {
    OUTSIDE_SLOTS = 2000
};

static const neap_layout *outside_layout;

static void trace_two_values(neap_object *object, neap_tracer *tracer) {
    neap_trace_value(tracer, outside_layout, object);
    neap_trace_value(tracer, outside_layout, (neap_word *)object + 2);
}

/* Neither of these places can refuse a layout. */
TestEachStep(layout, a_box_built_by_hand_and_a_reported_value_are_traced) {
    static struct cell *slots[3][OUTSIDE_SLOTS];
    neap_layout_spec spec = neap_layout_inline("m.Vec", NEAP_SHAPE_STRUCT, NULL, 2);
    spec.operations.trace = trace_outside;
    outside_layout = registered(mutator, spec);
    const neap_word boxed[] = {outside_layout->id, (neap_word)slots[0], OUTSIDE_SLOTS};
    const neap_word both[] = {(neap_word)slots[1], 600, (neap_word)slots[2], OUTSIDE_SLOTS};
    neap_object *box = neap_alloc_copy(mutator, builtin(mutator, NEAP_BUILTIN_BOX), 2, boxed);
    neap_object *holder = NULL;
    NEAP_ROOTS(mutator, &box, &holder);
    holder = neap_alloc_copy(
        mutator, layout_with(mutator, 4, (neap_operations){.trace = trace_two_values}), 0, both);
    const size_t lasts[] = {OUTSIDE_SLOTS - 1, 599, OUTSIDE_SLOTS - 1};
    for (size_t i = 0; i < 3; i++) {
        NEAP_STORE(mutator, slots[i][0], new_stable_cell(mutator, 0));
        NEAP_STORE(mutator, slots[i][lasts[i]], new_list(mutator, 3));
    }
    shake(mutator);
    expect_eq(survivors(mutator, cell_layout(mutator)), 9);
    for (size_t i = 0; i < 3; i++) {
        expect_eq(slots[i][0], NULL);
        expect_list(slots[i][lasts[i]], 3);
    }
}

TestAtStep(layout, another_heaps_layout_is_refused, 1) {
    neap_mutator *const stranger = open_heap((neap_options){0});
    const neap_layout *const strangers[] = {pair_layout(stranger),
                                            builtin(stranger, NEAP_BUILTIN_STR)};
    for (size_t i = 0; i < COUNT_OF(strangers); i++) {
        expect_refused_everywhere(mutator, strangers[i], "belongs to another heap");
        expect_eq(neap_value_hash(mutator, strangers[i], (neap_word[2]){0}, &(uint64_t){0}),
                  NEAP_BAD_ARGUMENT);
    }
    close_heap(stranger);
}
