/* Tracing: every shape and representation keeps what it refers to, and nothing that it does not. */
#include "support.h"

#include <stdlib.h>

/* Builds a holder in a frame, with a list of three in word `index`, and takes it through an
 * evacuation and every collection. */
struct holding {
    const neap_layout *layout;
    uint32_t len;
    uint32_t index;
    neap_word tag;  /* added to the address */
    neap_word next; /* the word after it, if not zero */
};

static void expect_held(neap_mutator *mutator, struct holding holding) {
    enter(mutator);
    neap_word *holder = new_object(mutator, holding.layout, holding.len);
    holder[holding.index] = (neap_word)new_list(mutator, 3) + holding.tag;
    if (holding.next != 0) {
        holder[holding.index + 1] = holding.next;
    }
    holder = (neap_word *)return_littered(mutator, (struct cell *)holder);
    NEAP_ROOTS(mutator, &holder);
    expect_list((struct cell *)(holder[holding.index] - holding.tag), 3);
    shake(mutator);
    expect_list((struct cell *)(holder[holding.index] - holding.tag), 3);
    expect_eq(survivors(mutator, cell_layout(mutator)), 3);
}

/* A word that is no reference, though it holds a cell's address, is neither followed nor fixed. */
static void expect_ignored(neap_mutator *mutator, neap_builtin id, neap_word tag, neap_word next) {
    neap_word *holder = new_object(mutator, builtin(mutator, id), 0);
    NEAP_ROOTS(mutator, &holder);
    const neap_word word = (neap_word)new_list(mutator, 1) + tag;
    holder[0] = word;
    if (next != 0) {
        holder[1] = next;
    }
    expect_eq(survivors(mutator, cell_layout(mutator)), 0);
    expect_eq(holder[0], word);
}

static const neap_layout *struct_with_ref_at(neap_mutator *mutator, uint32_t index) {
    const neap_field field = {"held", 8 * index, NEAP_REPR_REF, NULL};
    neap_layout_spec spec = neap_layout_inline("Holder", NEAP_SHAPE_STRUCT, NULL, index + 2);
    spec.fields = &field;
    spec.field_count = 1;
    return registered(mutator, spec);
}

TestEachStep(trace, a_struct_holds_a_reference_in_any_word) {
    const uint32_t indices[] = {0, 1, 31, 32, 63, 64, 65, 300, 5000};
    for (size_t i = 0; i < COUNT_OF(indices); i++) {
        expect_held(mutator,
                    (struct holding){struct_with_ref_at(mutator, indices[i]), .index = indices[i]});
    }
}

TestEachStep(trace, runs_hold_their_last_element) {
    const neap_layout *const element = struct_with_ref_at(mutator, 1);
    for (uint32_t len = 1; len <= 10000; len *= 100) {
        neap_layout_spec spec = neap_layout_object("Run", NEAP_SHAPE_ELEMENTS);
        spec.element = element;
        expect_held(mutator,
                    (struct holding){registered(mutator, spec), len, .index = 3 * len - 2});
        spec.shape = NEAP_SHAPE_MEMBERS;
        expect_held(mutator,
                    (struct holding){registered(mutator, spec), len, .index = 3 * len - 2});
        spec.shape = NEAP_SHAPE_RECORD;
        spec.word_count = 2;
        expect_held(mutator, (struct holding){registered(mutator, spec), len, .index = 3 * len});
        spec = neap_layout_object("Map", NEAP_SHAPE_ENTRIES);
        spec.element = builtin(mutator, NEAP_BUILTIN_INT);
        spec.value = element;
        expect_held(mutator,
                    (struct holding){registered(mutator, spec), len, .index = 4 * len - 2});
    }
}

TestEachStep(trace, an_enum_is_traced_without_its_tag) {
    const neap_field item[] = {{"item", 8, NEAP_REPR_REF, NULL}};
    const neap_case cases[] = {{"None", NULL, 0}, {"Some", item, 1}};
    const neap_layout_spec spec = {
        .name = "Option", .shape = NEAP_SHAPE_ENUM, .cases = cases, .case_count = 2};
    expect_held(mutator, (struct holding){registered(mutator, spec), .index = 1});
}

TestEachStep(trace, a_box_follows_the_layout_inside_it) {
    const neap_layout *const layout = struct_with_ref_at(mutator, 1);
    neap_word *box = NULL;
    neap_word *scalar = NULL;
    NEAP_ROOTS(mutator, &box, &scalar);
    const neap_word words[] = {7, (neap_word)new_list(mutator, 3), 9};
    box = neap_alloc_box(mutator, layout, words);
    const neap_word address = (neap_word)new_list(mutator, 1);
    scalar = neap_alloc_box(mutator, builtin(mutator, NEAP_BUILTIN_INT), &address);
    shake(mutator);
    expect_eq(neap_object_layout_id(box), NEAP_BUILTIN_BOX);
    expect_eq(neap_object_len(box), 3);
    expect(box[0] == layout->id && box[1] == 7 && box[3] == 9);
    expect_list((struct cell *)box[2], 3);
    expect_eq(scalar[1], address);
    expect_eq(survivors(mutator, cell_layout(mutator)), 3);
}

TestEachStep(trace, default_encodings) {
    expect_held(mutator, (struct holding){builtin(mutator, NEAP_BUILTIN_REF), .tag = 0});
    expect_held(mutator, (struct holding){builtin(mutator, NEAP_BUILTIN_FOREIGN), .tag = 0});
    expect_held(mutator, (struct holding){builtin(mutator, NEAP_BUILTIN_TAGGED), .tag = 0});
    expect_held(mutator,
                (struct holding){builtin(mutator, NEAP_BUILTIN_NANBOX), .tag = NANBOX_TAG});
    expect_held(mutator, (struct holding){builtin(mutator, NEAP_BUILTIN_PAIRED), .next = 5});
    expect_ignored(mutator, NEAP_BUILTIN_INT, 0, 0);
    expect_ignored(mutator, NEAP_BUILTIN_TAGGED, 1, 0);
    expect_ignored(mutator, NEAP_BUILTIN_NANBOX, 0, 0);
    expect_ignored(mutator, NEAP_BUILTIN_PAIRED, 0, 4);
}

TestEachStep(trace, chosen_encodings, .tagged = {1, 1, 7},
             .nanbox = {(neap_word)0x7ff8 << 48, (neap_word)0x7ff8 << 48, (neap_word)0xffff << 48},
             .paired = {0xf0, 0x40, 0}) {
    const neap_word nan = (neap_word)0x7ffb << 48;
    expect_held(mutator, (struct holding){builtin(mutator, NEAP_BUILTIN_TAGGED), .tag = 7});
    expect_held(mutator, (struct holding){builtin(mutator, NEAP_BUILTIN_NANBOX), .tag = nan});
    expect_held(mutator, (struct holding){builtin(mutator, NEAP_BUILTIN_PAIRED), .next = 0x42});
    expect_ignored(mutator, NEAP_BUILTIN_TAGGED, 0, 0);
    expect_ignored(mutator, NEAP_BUILTIN_NANBOX, (neap_word)0x7ff0 << 48, 0);
    expect_ignored(mutator, NEAP_BUILTIN_PAIRED, 0, 0x51);
}

TestEachStep(trace, a_tag_may_take_in_a_bit_of_the_address, .tagged = {15, 0, 7}) {
    const neap_layout *const cell = cell_layout(mutator);
    neap_layout_spec spec = neap_layout_object("Tagged", NEAP_SHAPE_ELEMENTS);
    spec.element = builtin(mutator, NEAP_BUILTIN_TAGGED);
    const neap_layout *const layout = registered(mutator, spec);
    for (size_t length = 2; length <= 2000; length *= 10) {
        neap_word *words = new_object(mutator, layout, length);
        NEAP_ROOTS(mutator, &words);
        size_t references = 0;
        for (size_t i = 0; i < length; i++) {
            /* Every other one is a number that only looks like an address inside an object. */
            const neap_word address = (neap_word)new_stable_cell(mutator, 0);
            const neap_word word = i % 2 == 0 ? address : address | 8;
            neap_store_word(mutator, &words[i], word, NEAP_REPR_TAGGED);
            references += word % 16 == 0;
        }
        expect_eq(survivors(mutator, cell), references);
        expect_sound(mutator);
    }
}

TestEachStep(trace, a_tagged_null_is_passed_over, .tagged = {1, 1, 7}) {
    neap_word tagged = 3;
    neap_word boxed = NANBOX_TAG;
    neap_word paired[] = {0, 1};
    NEAP_ROOTS_OF(mutator, NEAP_REPR_TAGGED, &tagged);
    NEAP_ROOTS_OF(mutator, NEAP_REPR_NANBOX, &boxed);
    NEAP_ROOTS_OF(mutator, NEAP_REPR_PAIRED, paired);
    shake(mutator);
    expect(tagged == 3 && boxed == NANBOX_TAG && paired[0] == 0);
}

TestEachStep(trace, a_foreign_pointer_may_lead_anywhere) {
    static const char constant[] = "constant";
    char *const block = malloc(1);
    neap_word pointers[] = {(neap_word)&constant[1], (neap_word)block, (neap_word)&block, 1,
                            UINT64_MAX};
    neap_layout_spec spec = neap_layout_object("Pointers", NEAP_SHAPE_ELEMENTS);
    spec.element = builtin(mutator, NEAP_BUILTIN_FOREIGN);
    neap_object *holder =
        neap_alloc_copy(mutator, registered(mutator, spec), COUNT_OF(pointers), pointers);
    NEAP_ROOTS(mutator, &holder);
    shake(mutator);
    expect_eq(memcmp(holder, pointers, sizeof pointers), 0);
    free(block);
}

static const neap_layout *traced_value;
static neap_mutator *seen_mutator;
static size_t moving_traces;

static void trace_value_in_second_word(neap_object *object, neap_tracer *tracer) {
    seen_mutator = neap_tracer_mutator(tracer);
    moving_traces += neap_tracer_is_moving(tracer);
    neap_trace_value(tracer, traced_value, (neap_word *)object + 1);
}

TestEachStep(trace, a_trace_function_reports_what_words_cannot) {
    traced_value = struct_with_ref_at(mutator, 1);
    const neap_layout *const layout =
        layout_with(mutator, 4, (neap_operations){.trace = trace_value_in_second_word});
    expect(neap_layout_may_hold_refs(layout));
    expect_held(mutator, (struct holding){layout, .index = 2});
    expect_eq(seen_mutator, mutator);
    expect_eq(moving_traces != 0, step_of(mutator) != NEAP_STEP_STABLE);
}

TestEachStep(trace, sharing_and_cycles_are_preserved) {
    enter(mutator);
    struct cell *ring = new_list(mutator, 3);
    ring->next->next->next = ring;
    ring->other = ring->next->other = ring->next->next;
    ring = return_littered(mutator, ring);
    NEAP_ROOTS(mutator, &ring);
    shake(mutator);
    expect_eq(ring->next->next->next, ring);
    expect_eq(ring->other, ring->next->next);
    expect_eq(ring->next->other, ring->other);
    expect_eq(survivors(mutator, cell_layout(mutator)), 3);
    ring = NULL;
    expect_eq(survivors(mutator, cell_layout(mutator)), 0);
}
