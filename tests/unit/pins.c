/* Array pins: their seven kinds, aliases, refreshing, and the ways out of a region. */
#include "support.h"

static const neap_layout *run_of(neap_mutator *mutator, neap_shape shape, neap_builtin element) {
    neap_layout_spec spec = neap_layout_object("test.Run", shape);
    spec.element = element != NEAP_BUILTIN_FREE ? builtin(mutator, element) : NULL;
    spec.value = shape == NEAP_SHAPE_ENTRIES ? spec.element : NULL;
    return registered(mutator, spec);
}

static void set_register(neap_mutator *mutator, uint32_t index, const neap_object *object) {
    set_local(mutator, index, object);
}

static void set_text(neap_mutator *mutator, uint32_t index, const char *text) {
    set_register(mutator, index,
                 neap_alloc_copy(mutator, builtin(mutator, NEAP_BUILTIN_STR), strlen(text), text));
}

static bool holds_text(const neap_mutator *mutator, uint32_t index, const char *text) {
    const neap_object *const object = local(mutator, index);
    return neap_object_len(object) == strlen(text) && memcmp(object, text, strlen(text)) == 0;
}

#define PLAN(array)                                                                                \
    ((neap_pin_plan){.pins = (array), .count = COUNT_OF(array), .repr = NEAP_REPR_REF})

TestEachStep(pins, each_kind_admits_its_own_arrays_alone) {
    const neap_layout *const layouts[] = {
        [NEAP_PIN_INT] = run_of(mutator, NEAP_SHAPE_ELEMENTS, NEAP_BUILTIN_INT),
        [NEAP_PIN_INT_I32] = run_of(mutator, NEAP_SHAPE_PACKED32, NEAP_BUILTIN_FREE),
        [NEAP_PIN_FLOAT] = run_of(mutator, NEAP_SHAPE_ELEMENTS, NEAP_BUILTIN_FLOAT),
        [NEAP_PIN_BOOL] = builtin(mutator, NEAP_BUILTIN_BYTES),
        [NEAP_PIN_MAP] = run_of(mutator, NEAP_SHAPE_ENTRIES, NEAP_BUILTIN_INT),
        [NEAP_PIN_TEXT_BYTES] = builtin(mutator, NEAP_BUILTIN_STR),
        [NEAP_PIN_TEXT_MUT] = builtin(mutator, NEAP_BUILTIN_STR),
    };
    enter_with_locals(mutator, 1);
    for (neap_pin_elem elem = 0; elem < COUNT_OF(layouts); elem++) {
        for (size_t held = 0; held <= COUNT_OF(layouts); held++) {
            const neap_layout *const layout = held < COUNT_OF(layouts) ? layouts[held] : NULL;
            set_register(mutator, 0, layout != NULL ? new_object(mutator, layout, 5) : NULL);
            const neap_array_pin named[] = {{elem, 0, 0, 1, 2}};
            const neap_pin_plan plan = PLAN(named);
            neap_word slots[3] = {0};
            neap_pins pins;
            const bool opened =
                neap_pins_open(mutator, &pins, &plan, neap_frame_locals(mutator), slots);
            expect_eq(opened, layout == layouts[elem]);
            if (opened) {
                const bool has_buffer = elem != NEAP_PIN_MAP && elem != NEAP_PIN_TEXT_MUT;
                expect_eq(slots[has_buffer], elem == NEAP_PIN_TEXT_MUT
                                                 ? (void *)neap_frame_locals(mutator)
                                                 : (void *)local(mutator, 0));
                expect_eq(slots[2], has_buffer ? 5 : 0);
                neap_pins_close(&pins);
            }
            expect(mutator->scopes == NULL);
        }
    }
}

TestFrames(pins, text_bytes_must_be_ascii_unless_the_plan_counts_bytes) {
    static const neap_array_pin named[] = {{NEAP_PIN_TEXT_BYTES, 0, 0, 0, 1}};
    neap_pin_plan plan = PLAN(named);
    neap_word slots[2];
    neap_pins pins;
    enter_with_locals(mutator, 1);
    for (size_t at = 0; at < 11; at++) {
        set_text(mutator, 0, "hello world");
        ((char *)local(mutator, 0))[at] = '\xe9';
        expect(!neap_pins_open(mutator, &pins, &plan, neap_frame_locals(mutator), slots));
    }
    plan.any_text = true;
    expect(neap_pins_open(mutator, &pins, &plan, neap_frame_locals(mutator), slots));
    neap_pins_close(&pins);
}

TestEachStep(pins, aliases_share_a_buffer_through_boundaries_collections_and_growth) {
    static const neap_array_pin named[] = {
        {NEAP_PIN_INT, 0, 0, 0, 1}, {NEAP_PIN_INT, 1, 0, 2, 3}, {NEAP_PIN_INT, 2, 0, 4, 5}};
    const neap_pin_plan plan = PLAN(named);
    const neap_layout *const ints = run_of(mutator, NEAP_SHAPE_ELEMENTS, NEAP_BUILTIN_INT);
    enter_with_locals(mutator, 3);
    set_register(mutator, 0, neap_buffer_new(mutator, ints, 0));
    set_register(mutator, 1, new_object(mutator, ints, 1));
    set_register(mutator, 2, local(mutator, 0));
    neap_word slots[6];
    neap_pins pins;
    expect(neap_pins_open(mutator, &pins, &plan, neap_frame_locals(mutator), slots));
    expect_eq(pins.distinct, 2);
    expect_eq(pins.first_name[2], 0);
    neap_activation activation;
    neap_activation_open(mutator, &activation, NULL);
    activation.pins = &pins;
    for (int64_t round = 1; round <= 40; round++) {
        /* A callee grows the array, so its return moves the new storage. */
        neap_buffer *const buffer = (neap_buffer *)local(mutator, 0);
        enter(mutator);
        expect_ok(neap_buffer_push_word(mutator, buffer, 0, NEAP_REPR_INT));
        litter(mutator, EVACUATION_BAIT);
        neap_native_return(&activation, NULL, 0, NEAP_REPR_REF);
        expect_eq(slots[1], round);
        for (size_t i = 0; i < slots[1]; i++) {
            ((int64_t *)slots[0])[i]++;
        }
        litter(mutator, EVACUATION_BAIT);
        neap_native_loop(&activation);
        *(int64_t *)slots[2] += ((const int64_t *)slots[4])[0];
        if (round % 16 == 0) {
            shake(mutator);
            expect(neap_native_resume(&activation));
        }
    }
    neap_activation_close(&activation);
    neap_pins_close(&pins);
    expect_eq(*(int64_t *)neap_buffer_at((neap_buffer *)local(mutator, 2), 10), 30);
    expect_eq(*(int64_t *)local(mutator, 1), 40 * 41 / 2);
}

/* A cell stands for an array whose kind is its value. */
static bool view_cell(const neap_mutator *mutator, neap_object *array, neap_pin_elem elem,
                      neap_pin_view *view) {
    (void)mutator;
    *view = (neap_pin_view){array, 3};
    return ((const struct cell *)array)->value == elem;
}

TestFrames(pins, an_array_that_changes_its_kind_fails_every_bounds_check) {
    static const neap_array_pin named[] = {{NEAP_PIN_INT_I32, 0, 0, 0, 1}};
    const neap_pin_plan plan = {named, 1, NEAP_REPR_NANBOX, false, view_cell, NULL};
    struct cell *const array = new_cell(mutator, NULL, NEAP_PIN_INT_I32);
    neap_word registers[] = {(neap_word)array | NANBOX_TAG};
    neap_word slots[2];
    neap_pins pins;
    expect(neap_pins_open(mutator, &pins, &plan, registers, slots));
    expect_eq(slots[1], 3);
    array->value = NEAP_PIN_INT;
    expect(!neap_pins_refresh(&pins));
    expect_eq(slots[1], 0);
    neap_pins_close(&pins);
}

static const neap_array_pin accumulators[] = {{NEAP_PIN_TEXT_MUT, 0, 0, 0, 0},
                                              {NEAP_PIN_TEXT_MUT, 1, 1, 0, 0},
                                              {NEAP_PIN_TEXT_MUT, 0, 2, 0, 0}};
static const neap_pin_plan accumulating = {accumulators, 3, NEAP_REPR_REF, false, NULL, NULL};

/* Three registers hold one text, and the first two are accumulators. */
static void open_accumulators(neap_mutator *mutator, neap_pins *pins, neap_word slots[3]) {
    enter_with_locals(mutator, 3);
    set_text(mutator, 0, "ab");
    set_register(mutator, 1, local(mutator, 0));
    set_register(mutator, 2, local(mutator, 0));
    expect(neap_pins_open(mutator, pins, &accumulating, neap_frame_locals(mutator), slots));
}

TestEachStep(pins, a_single_pin_extends_in_place_only_while_it_is_claimed) {
    const neap_layout *const str = builtin(mutator, NEAP_BUILTIN_STR);
    char start[] = "ab";
    neap_text_pin pin = {0};
    NEAP_ROOTS(mutator, &pin.text);
    *neap_pins_extend(mutator, &pin, str, (neap_pin_view){start, 2}, 1) = 'c';
    char *first = pin.text;
    NEAP_ROOTS(mutator, &first);
    *neap_pins_extend(mutator, &pin, str, (neap_pin_view){first, 3}, 1) = 'd';
    expect_eq(pin.text, first);
    pin.is_claimed = false;
    *neap_pins_extend(mutator, &pin, str, (neap_pin_view){first, 4}, 1) = 'e';
    expect(strcmp(first, "abcd") == 0 && strcmp(pin.text, "abcde") == 0);

    neap_pin_view view;
    expect(neap_pins_check(mutator, &accumulating, first, NEAP_PIN_TEXT_BYTES, &view));
    expect_eq(view.data, first);
    expect(!neap_pins_check(mutator, &accumulating, first, NEAP_PIN_FLOAT, &view));
}

TestEachStep(pins, no_alias_sees_an_append_and_a_replay_starts_from_the_snapshot) {
    neap_word slots[3];
    neap_pins pins;
    open_accumulators(mutator, &pins, slots);
    expect_eq(pins.distinct, 2);
    enter_with_locals(mutator, 5000);
    expect_ok(neap_pins_append(&pins, 0, "c", 1));
    expect_ok(neap_pins_append(&pins, 1, "xy", 2));
    expect_ok(neap_pins_append(&pins, 2, "d", 1));
    expect_ok(neap_pins_publish(&pins));
    return_littered(mutator, NULL);
    expect(holds_text(mutator, 0, "abcd") && holds_text(mutator, 1, "abxy"));
    expect(holds_text(mutator, 2, "ab"));
    expect_eq(slots[1], neap_frame_locals(mutator) + 1);

    set_register(mutator, 2, local(mutator, 0));
    expect_ok(neap_pins_append(&pins, 0, "e", 1));
    shake(mutator);
    expect_ok(neap_pins_publish(&pins));
    expect(holds_text(mutator, 0, "abcde") && holds_text(mutator, 2, "abcd"));

    expect_ok(neap_pins_append(&pins, 0, "f", 1));
    neap_pins_restore(&pins);
    expect_ok(neap_pins_publish(&pins));
    expect(holds_text(mutator, 0, "ab") && holds_text(mutator, 1, "ab"));
    expect_eq(neap_pins_append(&pins, 3, "g", 1), NEAP_BAD_ARGUMENT);
    expect_eq(neap_pins_append(&pins, 0, "g", SIZE_MAX), NEAP_TOO_LARGE);
    neap_pins_close(&pins);
}

static uint64_t append_bytes(neap_mutator *mutator, size_t n) {
    neap_word slots[3];
    neap_pins pins;
    open_accumulators(mutator, &pins, slots);
    for (size_t i = 0; i < n; i++) {
        expect_ok(neap_pins_append(&pins, 0, &"0123456789"[i % 10], 1));
    }
    expect_ok(neap_pins_publish(&pins));
    neap_pins_close(&pins);
    expect_eq(neap_object_len(local(mutator, 0)), n + 2);
    expect_eq(((const char *)local(mutator, 0))[n + 1], '9');
    return neap_heap_stats(mutator).bytes_allocated;
}

Test(pins, accumulating_is_linear, .timeout = TEST_SECONDS) {
    expect_linear((neap_options){.step = NEAP_STEP_FRAMES}, append_bytes, 100000, 6);
}

TestEachStep(pins, the_default_viewer_can_be_called_by_a_client_s_own) {
    neap_object *const ints =
        new_object(mutator, run_of(mutator, NEAP_SHAPE_ELEMENTS, NEAP_BUILTIN_INT), 7);
    neap_pin_view view = {0};
    expect(!neap_pin_view_layout(mutator, ints, NEAP_PIN_FLOAT, &view));
    expect(neap_pin_view_layout(mutator, ints, NEAP_PIN_INT, &view));
    expect_eq(view.data, ints);
    expect_eq(view.length, 7);
}
