/* Equality, order, hashes and text, by layout. */
#include "support.h"

#include <math.h>
#include <stdio.h>

/* The order of two values, once every other walk has been seen to agree with it. */
static int order_of(neap_mutator *mutator, const neap_layout *layout, const void *left,
                    const void *right) {
    int order = 2;
    int reverse = 2;
    bool equal = false;
    uint64_t hashes[2];
    expect_ok(neap_value_compare(mutator, layout, left, right, &order));
    expect_ok(neap_value_compare(mutator, layout, right, left, &reverse));
    expect_ok(neap_value_equals(mutator, layout, left, right, &equal));
    expect_ok(neap_value_hash(mutator, layout, left, &hashes[0]));
    expect_ok(neap_value_hash(mutator, layout, right, &hashes[1]));
    expect_eq(order, -reverse);
    expect_eq(equal, order == 0);
    expect(!equal || hashes[0] == hashes[1]);
    return order;
}

static int object_order(neap_mutator *mutator, const neap_object *left, const neap_object *right) {
    return order_of(mutator, builtin(mutator, NEAP_BUILTIN_REF), &left, &right);
}

static uint64_t object_hash(neap_mutator *mutator, const neap_object *object) {
    uint64_t hash = 0;
    expect_ok(neap_value_hash(mutator, builtin(mutator, NEAP_BUILTIN_REF), &object, &hash));
    return hash;
}

static void expect_text(neap_mutator *mutator, const neap_layout *layout, const void *value,
                        const char *expected) {
    char text[256];
    size_t length = 0;
    expect_ok(neap_value_render(mutator, layout, value, text, sizeof text, &length));
    cr_assert_str_eq(text, expected);
    expect_eq(length, strlen(expected));
}

static void expect_object_text(neap_mutator *mutator, const neap_object *object, const char *text) {
    expect_text(mutator, builtin(mutator, NEAP_BUILTIN_REF), &object, text);
}

static neap_object *str(neap_mutator *mutator, const char *text) {
    return neap_alloc_copy(mutator, builtin(mutator, NEAP_BUILTIN_STR), strlen(text), text);
}

static const neap_layout *struct_of(neap_mutator *mutator, const char *name, uint32_t flags,
                                    const neap_field *fields, uint32_t count) {
    return registered(mutator, (neap_layout_spec){.name = name,
                                                  .shape = NEAP_SHAPE_STRUCT,
                                                  .flags = flags,
                                                  .fields = fields,
                                                  .field_count = count});
}

static const neap_layout *run_of(neap_mutator *mutator, neap_shape shape, neap_builtin element,
                                 const neap_layout *value) {
    neap_layout_spec spec = neap_layout_object("test.Run", shape);
    spec.element = element != NEAP_BUILTIN_FREE ? builtin(mutator, element) : NULL;
    spec.value = value;
    return registered(mutator, spec);
}

TestFrames(value, a_struct_one_reference_wide_is_read_inline) {
    const neap_field message = {"message", 0, NEAP_REPR_REF, builtin(mutator, NEAP_BUILTIN_STR)};
    const neap_layout *const error = struct_of(mutator, "m.io.Error", 0, &message, 1);
    const neap_layout *const secret = struct_of(mutator, "m.Key", NEAP_LAYOUT_OPAQUE, &message, 1);
    const neap_object *const texts[] = {str(mutator, "a\"\n\x01"), str(mutator, "a\"\n\x01"),
                                        str(mutator, "b")};
    expect_text(mutator, error, texts, "Error(message: \"a\\\"\\n\\x01\")");
    expect_text(mutator, secret, texts, "Key");
    expect_eq(order_of(mutator, error, texts, texts + 1), 0);
    expect_eq(order_of(mutator, secret, texts, texts + 2), -1);
    const neap_object *const box = neap_alloc_box(mutator, error, (const neap_word *)(texts + 2));
    expect_object_text(mutator, box, "Error(message: \"b\")");
    expect_eq(object_order(mutator, box, neap_alloc_box(mutator, error, (const neap_word *)texts)),
              1);
    expect(object_order(mutator, box,
                        neap_alloc_box(mutator, secret, (const neap_word *)(texts + 2))) != 0);
}

TestFrames(value, floats_have_a_total_order_and_read_back) {
    const double rising[] = {-INFINITY, -2.5, -1e-300, 0.0, 0.1, 3.0, 0.1 + 0.2 + 3, 1e21, NAN};
    const char *const texts[] = {"-inf", "-2.5", "-1e-300", "0.0", "0.1",
                                 "3.0",  "3.3",  "1e+21",   "nan"};
    const neap_layout *const layout = builtin(mutator, NEAP_BUILTIN_FLOAT);
    for (size_t i = 0; i < COUNT_OF(rising); i++) {
        expect_text(mutator, layout, &rising[i], texts[i]);
        for (size_t j = 0; j < COUNT_OF(rising); j++) {
            expect_eq(order_of(mutator, layout, &rising[i], &rising[j]), (i > j) - (i < j));
        }
    }
    expect_eq(order_of(mutator, layout, &(double){-0.0}, &(double){0.0}), 0);
    expect_eq(order_of(mutator, layout, &(double){-NAN}, &(double){NAN}), 0);
    expect_text(mutator, layout, &(double){0.1 + 0.2}, "0.30000000000000004");
}

TestFrames(value, an_enum_shows_the_fields_of_its_case) {
    const neap_field circle[] = {{"radius", 8, NEAP_REPR_INT, NULL}};
    const neap_field label[] = {{"text", 16, NEAP_REPR_REF, NULL},
                                {"bold", 8, NEAP_REPR_BOOL, NULL}};
    const neap_case cases[] = {{"None", NULL, 0}, {"Circle", circle, 1}, {"Label", label, 2}};
    const neap_layout *const shape = registered(
        mutator, (neap_layout_spec){
                     .name = "m.Shape", .shape = NEAP_SHAPE_ENUM, .cases = cases, .case_count = 3});
    const neap_word rising[][3] = {{0, 0, 0},
                                   {1, (neap_word)-4, 0},
                                   {1, 3, 0},
                                   {2, 1, (neap_word)str(mutator, "x")},
                                   {3, 0, 0}};
    expect_text(mutator, shape, rising[0], "None");
    expect_text(mutator, shape, rising[1], "Circle(radius: -4)");
    expect_text(mutator, shape, rising[3], "Label(text: \"x\", bold: true)");
    for (size_t i = 0; i < 3; i++) {
        expect_eq(order_of(mutator, shape, rising[i], rising[i + 1]), -1);
    }
    expect_eq(neap_value_hash(mutator, shape, rising[4], &(uint64_t){0}), NEAP_CORRUPT);
    expect_error(mutator, NEAP_CORRUPT, "'m.Shape' has no case 3");
    expect_eq(neap_value_hash(mutator, NULL, rising[0], &(uint64_t){0}), NEAP_BAD_ARGUMENT);
}

TestFrames(value, runs_are_ordered_by_their_elements_before_their_lengths) {
    const neap_layout *const ints = run_of(mutator, NEAP_SHAPE_ELEMENTS, NEAP_BUILTIN_INT, NULL);
    const neap_layout *const halves = run_of(mutator, NEAP_SHAPE_PACKED32, NEAP_BUILTIN_FREE, NULL);
    const int64_t wide[] = {-1, 256, 3};
    const int32_t narrow[] = {-1, 256, 3};
    for (int packed = 0; packed < 2; packed++) {
        const neap_layout *const layout = packed ? halves : ints;
        const char *const data = packed ? (const void *)narrow : (const void *)wide;
        const neap_object *const rising[] = {
            new_object(mutator, layout, 0),
            neap_alloc_copy(mutator, layout, 2, data),
            neap_alloc_copy(mutator, layout, 3, data),
            neap_alloc_copy(mutator, layout, 1, data + 2 * layout->stride_bytes),
            neap_alloc_copy(mutator, layout, 1, data + layout->stride_bytes),
        };
        expect_object_text(mutator, rising[0], "[]");
        expect_object_text(mutator, rising[2], "[-1, 256, 3]");
        for (size_t i = 0; i + 1 < COUNT_OF(rising); i++) {
            expect_eq(object_order(mutator, rising[i], rising[i + 1]), -1);
            expect(object_hash(mutator, rising[i]) != object_hash(mutator, rising[i + 1]));
        }
        neap_buffer *const buffers[] = {neap_buffer_new(mutator, layout, 0),
                                        neap_buffer_new(mutator, layout, 100)};
        expect_eq(object_order(mutator, buffers[0], buffers[1]), 0);
        expect_ok(neap_buffer_append(mutator, buffers[0], data, 2));
        expect_eq(object_order(mutator, buffers[0], buffers[1]), 1);
        expect_ok(neap_buffer_append(mutator, buffers[1], data, 2));
        expect_eq(object_order(mutator, buffers[0], buffers[1]), 0);
        expect_object_text(mutator, buffers[1], "[-1, 256]");
    }
}

TestFrames(value, a_long_run_of_scalars_differs_wherever_one_of_them_does) {
    const neap_layout *const floats =
        run_of(mutator, NEAP_SHAPE_ELEMENTS, NEAP_BUILTIN_FLOAT, NULL);
    double *const left = new_object(mutator, floats, 200);
    double *const right = new_object(mutator, floats, 200);
    for (size_t i = 0; i < 200; i++) {
        left[i] = -1.0;
        expect_eq(object_order(mutator, left, right), -1);
        expect(object_hash(mutator, left) != object_hash(mutator, right));
        left[i] = i % 70 == 0 ? -0.0 : 0.0;
        expect_eq(object_order(mutator, left, right), 0);
    }
}

struct vector {
    struct vector *parent;
    int64_t serial;
    neap_word items[];
};
NEAP_TYPE_WITH_TAIL(vector_type, struct vector, items, NEAP_REPR_TAGGED, parent);

TestFrames(value, a_record_shows_its_fields_its_other_words_and_its_tail) {
    struct vector *const vector = NEAP_ALLOC(mutator, vector_type, 2);
    vector->serial = 9;
    vector->items[0] = 0x15;
    vector->items[1] = (neap_word)str(mutator, "x");
    expect_object_text(mutator, vector, "struct vector(parent: null, 9)[0x15, \"x\"]");
    char text[8];
    size_t length = 0;
    expect_ok(neap_value_render(mutator, builtin(mutator, NEAP_BUILTIN_REF), &vector, text,
                                sizeof text, &length));
    cr_assert_str_eq(text, "struct ");
    expect_eq(length, 41);
    expect_eq(neap_value_render(mutator, NULL, text, text, 8, &length), NEAP_BAD_ARGUMENT);
    expect(text[0] == '\0' && length == 0);
}

struct name {
    uint32_t kind;
    char text[];
};
NEAP_TYPE_WITH_TAIL(name_type, struct name, text, NEAP_REPR_BITS);

/* Whole words that lie across word boundaries. */
struct __attribute__((packed)) skewed {
    uint32_t kind;
    int64_t items[];
};
NEAP_TYPE_WITH_TAIL(skewed_type, struct skewed, items, NEAP_REPR_INT);

/* The tail starts a whole word before the struct ends. */
struct early {
    _Alignas(16) uint32_t kind;
    int64_t items[];
};
NEAP_TYPE_WITH_TAIL(early_type, struct early, items, NEAP_REPR_INT);

TestFrames(value, a_tail_that_starts_inside_the_struct_is_read_once_and_in_order) {
    const neap_descriptor *const types[] = {name_type.descriptor, skewed_type.descriptor,
                                            early_type.descriptor};
    const char *const texts[] = {"struct name(1)[1, 2]", "struct skewed(1)[1, 2]",
                                 "struct early(1)[1, 2]"};
    static const struct {
        uint32_t kind;
        uint32_t len;
        int64_t items[2];
    } rising[] = {{1, 0, {0}},    {1, 1, {0}}, {1, 2, {0, 9}}, {1, 2, {1, 2}},
                  {1, 2, {2, 1}}, {2, 0, {0}}, {2, 1, {1}}};
    for (size_t type = 0; type < COUNT_OF(types); type++) {
        const neap_descriptor *const descriptor = types[type];
        char **const objects = (char **)new_array(mutator, COUNT_OF(rising));
        for (size_t i = 0; i < COUNT_OF(rising); i++) {
            char *const object = neap_payload_alloc(mutator, descriptor, rising[i].len);
            memcpy(object, &rising[i].kind, sizeof rising[i].kind);
            for (size_t at = 0; at < rising[i].len; at++) {
                memcpy(object + descriptor->tail_offset + at * descriptor->tail_stride,
                       &rising[i].items[at], descriptor->tail_stride);
            }
            objects[COUNT_OF(rising) - 1 - i] = object;
        }
        expect_ok(neap_value_sort(mutator, objects));
        expect_object_text(mutator, objects[3], texts[type]);
        for (uint32_t i = 0; i < COUNT_OF(rising); i++) {
            uint32_t index = 0;
            expect_eq(neap_object_len(objects[i]), rising[i].len);
            expect_ok(neap_value_search(mutator, objects, &objects[i], &index, &(bool){false}));
            expect_eq(index, i);
        }
        for (size_t i = 0; i + 1 < COUNT_OF(rising); i++) {
            expect_eq(object_order(mutator, objects[i], objects[i + 1]), -1);
            expect(object_hash(mutator, objects[i]) != object_hash(mutator, objects[i + 1]));
        }
    }
}

TestFrames(value, either_half_of_an_entry_may_have_no_width) {
    const neap_layout *const unit = struct_of(mutator, "Unit", 0, NULL, 0);
    const neap_layout *const keys = run_of(mutator, NEAP_SHAPE_ENTRIES, NEAP_BUILTIN_INT, unit);
    neap_layout_spec values = keys->spec;
    values.value = values.element;
    values.element = unit;
    const int64_t numbers[] = {1, 2};
    expect_object_text(mutator, neap_alloc_copy(mutator, keys, 2, numbers), "{1: Unit, 2: Unit}");
    expect_object_text(mutator, neap_alloc_copy(mutator, registered(mutator, values), 2, numbers),
                       "{Unit: 1, Unit: 2}");
}

TestEachStep(value, sorted_entries_are_equal_whatever_order_they_came_in) {
    const neap_layout *const map =
        run_of(mutator, NEAP_SHAPE_ENTRIES, NEAP_BUILTIN_STR, builtin(mutator, NEAP_BUILTIN_INT));
    static const char *const keys[] = {"pear", "apple", "fig"};
    neap_word *maps[2] = {new_object(mutator, map, 3), new_object(mutator, map, 3)};
    NEAP_ROOTS(mutator, &maps[0], &maps[1]);
    shake(mutator);
    for (size_t side = 0; side < 2; side++) {
        enter(mutator);
        for (size_t i = 0; i < 3; i++) {
            neap_word *const entry = maps[side] + 2 * ((i + side) % 3);
            neap_store(mutator, entry, str(mutator, keys[i]));
            entry[1] = i;
        }
        expect_ok(neap_value_sort(mutator, maps[side]));
        return_littered(mutator, NULL);
    }
    expect_eq(object_order(mutator, maps[0], maps[1]), 0);
    expect_object_text(mutator, maps[1], "{\"apple\": 1, \"fig\": 2, \"pear\": 0}");
    static const char *const sought[] = {"a", "apple", "b", "fig", "g", "pear", "q"};
    for (uint32_t i = 0; i < COUNT_OF(sought); i++) {
        const neap_object *const key = str(mutator, sought[i]);
        uint32_t index = 9;
        bool found = false;
        expect_ok(neap_value_search(mutator, maps[0], &key, &index, &found));
        expect_eq(index, i / 2);
        expect_eq(found, i % 2);
    }
    neap_object *const set =
        neap_alloc_copy(mutator, run_of(mutator, NEAP_SHAPE_MEMBERS, NEAP_BUILTIN_INT, NULL), 3,
                        (int64_t[]){2, -7, 0});
    expect_ok(neap_value_sort(mutator, set));
    expect_object_text(mutator, set, "{-7, 0, 2}");
    expect_eq(neap_value_sort(mutator, str(mutator, "ba")), NEAP_BAD_ARGUMENT);
    const neap_layout *const record = run_of(mutator, NEAP_SHAPE_RECORD, NEAP_BUILTIN_INT, NULL);
    expect_eq(neap_value_sort(mutator, new_object(mutator, record, 2)), NEAP_BAD_ARGUMENT);
}

TestFrames(value, tagged_words_are_followed_only_when_they_are_references) {
    const neap_word one = (neap_word)str(mutator, "same");
    const neap_word two = (neap_word)str(mutator, "same");
    const neap_layout *const nanbox = builtin(mutator, NEAP_BUILTIN_NANBOX);
    const neap_layout *const paired = builtin(mutator, NEAP_BUILTIN_PAIRED);
    const neap_layout *const tagged = builtin(mutator, NEAP_BUILTIN_TAGGED);
    const neap_layout *const foreign = builtin(mutator, NEAP_BUILTIN_FOREIGN);
    expect_eq(order_of(mutator, tagged, &one, &two), 0);
    expect_eq(order_of(mutator, tagged, &(neap_word){one + 1}, &(neap_word){two + 1}), -1);
    expect_eq(
        order_of(mutator, nanbox, &(neap_word){one | NANBOX_TAG}, &(neap_word){two | NANBOX_TAG}),
        0);
    expect_eq(order_of(mutator, nanbox, &(double){-1.5}, &(double){0.25}), -1);
    expect_text(mutator, nanbox, &(double){0.25}, "0.25");
    expect_eq(order_of(mutator, paired, (neap_word[]){one, 1}, (neap_word[]){two, 1}), 0);
    expect_eq(order_of(mutator, paired, (neap_word[]){one, 1}, (neap_word[]){two, 3}), -1);
    expect_eq(order_of(mutator, paired, (neap_word[]){one, 2}, (neap_word[]){two, 2}), -1);
    expect_text(mutator, paired, (neap_word[]){one, 1}, "\"same\"");
    expect_text(mutator, foreign, &(neap_word){0x1000}, "0x1000");
    static neap_word storage[2];
    memcpy(storage + 1, "same", 4);
    const neap_object *const fixed =
        neap_object_make_static(mutator, storage, builtin(mutator, NEAP_BUILTIN_STR), 4);
    expect_eq(order_of(mutator, foreign, &one, &fixed), 0);
}

/* Numbers that are equal by their last digit. */
static uint64_t last_digit(const neap_object *object) {
    return *(const uint64_t *)object % 10;
}

static bool same_digit(const neap_object *left, const neap_object *right) {
    return last_digit(left) == last_digit(right);
}

static int compare_digits(const neap_object *left, const neap_object *right) {
    return 7 * ((int)last_digit(left) - (int)last_digit(right));
}

static size_t format_digit(const neap_object *object, char *text, size_t capacity) {
    return (size_t)snprintf(text, capacity, "..%d", (int)last_digit(object));
}

TestFrames(value, operations_take_the_place_of_the_words) {
    const neap_operations choices[] = {
        {.equals = same_digit,
         .compare = compare_digits,
         .hash = last_digit,
         .format = format_digit},
        {.compare = compare_digits},
        {.equals = same_digit},
    };
    const neap_object *numbers[3][3];
    for (size_t i = 0; i < 3; i++) {
        const neap_layout *const layout = layout_with(mutator, 1, choices[i]);
        for (size_t j = 0; j < 3; j++) {
            numbers[i][j] = neap_alloc_copy(mutator, layout, 0, (uint64_t[]){13, 23, 5} + j);
        }
        expect_eq(object_order(mutator, numbers[i][0], numbers[i][1]), 0);
    }
    expect_eq(object_order(mutator, numbers[0][1], numbers[0][2]), -1);
    expect_eq(object_order(mutator, numbers[1][1], numbers[1][2]), -1);
    expect(object_hash(mutator, numbers[0][1]) != object_hash(mutator, numbers[0][2]));
    neap_value_compare(mutator, builtin(mutator, NEAP_BUILTIN_REF), &numbers[2][1], &numbers[2][2],
                       &(int){0});
    expect_error(mutator, NEAP_BAD_LAYOUT, "no `compare`");
    expect_object_text(mutator,
                       neap_alloc_copy(mutator, builtin(mutator, NEAP_BUILTIN_REFS), 3, numbers[0]),
                       "[..3, ..3, ..5]");
}

/* Every address of a cell ends in the same three bits, and so these make all cells alike. */
static uint64_t low_bits(const neap_object *object) {
    return *(const uint64_t *)object % 8;
}

static bool same_low_bits(const neap_object *left, const neap_object *right) {
    return low_bits(left) == low_bits(right);
}

static int compare_low_bits(const neap_object *left, const neap_object *right) {
    return (int)low_bits(left) - (int)low_bits(right);
}

static size_t format_low_bits(const neap_object *object, char *text, size_t capacity) {
    return (size_t)snprintf(text, capacity, "..%d", (int)low_bits(object));
}

TestFrames(value, each_operation_of_a_word_is_run_whatever_it_holds) {
    const neap_object *const cells[] = {new_cell(mutator, NULL, 2), new_cell(mutator, NULL, 1)};
    const neap_operations choices[] = {{.equals = same_low_bits},
                                       {.compare = compare_low_bits},
                                       {.hash = low_bits},
                                       {.format = format_low_bits},
                                       {0}};
    for (size_t each = 0; each < NEAP_REPR_PAIRED * COUNT_OF(choices); each++) {
        neap_layout_spec spec = neap_layout_word("m.Hidden", each / COUNT_OF(choices));
        const neap_operations chosen = choices[each % COUNT_OF(choices)];
        const bool is_opaque = each % COUNT_OF(choices) == COUNT_OF(choices) - 1;
        spec.operations = chosen;
        spec.flags = is_opaque ? NEAP_LAYOUT_OPAQUE : 0;
        neap_layout_spec run = neap_layout_object("m.Run", NEAP_SHAPE_ELEMENTS);
        run.element = registered(mutator, spec);
        const neap_layout *const layout = registered(mutator, run);
        neap_object *const both = neap_alloc_copy(mutator, layout, 2, cells);
        const neap_object *const swapped =
            neap_alloc_copy(mutator, layout, 2, (const neap_object *[]){cells[1], NULL});
        if (chosen.hash != NULL) {
            expect_eq(object_hash(mutator, both), object_hash(mutator, swapped));
        } else if (chosen.format != NULL || is_opaque) {
            expect_object_text(mutator, both, is_opaque ? "[Hidden, Hidden]" : "[..0, ..0]");
        } else {
            expect_eq(order_of(mutator, run.element, cells, cells + 1), 0);
            expect_eq(object_order(mutator, both, swapped), 0);
            expect_ok(neap_value_sort(mutator, both));
            expect_eq(memcmp(both, cells, sizeof cells), 0);
        }
    }
}

static void trace_first_word(neap_object *object, neap_tracer *tracer) {
    neap_trace_ref(tracer, object);
}

TestFrames(value, an_inline_value_with_a_trace_function_has_no_identity) {
    neap_layout_spec spec = neap_layout_inline("m.Vec", NEAP_SHAPE_STRUCT, NULL, 1);
    spec.operations.trace = trace_first_word;
    const neap_layout *const layout = registered(mutator, spec);
    const struct cell *const cell = new_cell(mutator, NULL, 0);
    expect_eq(neap_value_hash(mutator, layout, &cell, &(uint64_t){0}), NEAP_BAD_LAYOUT);
    expect_eq(neap_value_compare(mutator, layout, &cell, &cell, &(int){0}), NEAP_BAD_LAYOUT);
    expect_error(mutator, NEAP_BAD_LAYOUT, "'m.Vec' has `trace`");
    expect_text(mutator, layout, &cell, "Vec");
}

TestFrames(value, every_mutator_hashes_a_first_fiber_alike, .max_mutators = 2) {
    const neap_fiber *const fiber = neap_fiber_current(mutator);
    const uint64_t hash = object_hash(mutator, fiber);
    neap_mutator_step_out(mutator);
    neap_mutator *const other = neap_mutator_attach(neap_mutator_heap(mutator), "other", NULL);
    expect(other != NULL);
    expect_eq(object_hash(other, fiber), hash);
    neap_mutator_detach(other);
    neap_mutator_step_in(mutator);
}

TestMoving(value, an_object_with_a_trace_function_is_equal_only_to_itself) {
    neap_weak *left = neap_weak_new(mutator, NULL);
    neap_weak *right = neap_weak_new(mutator, NULL);
    NEAP_ROOTS(mutator, &right, &left);
    const int order = object_order(mutator, left, right);
    const uint64_t hash = object_hash(mutator, left);
    expect(order != 0);
    shake(mutator);
    expect_eq(object_order(mutator, left, right), order);
    expect_eq(object_order(mutator, left, left), 0);
    expect_eq(object_hash(mutator, left), hash);
    expect_object_text(mutator, neap_fiber_current(mutator), "Fiber");
}

/* A ring of zeros, but for a one in cell `marked`. */
static struct cell *new_ring(neap_mutator *mutator, int length, int marked) {
    struct cell *const last = new_cell(mutator, NULL, marked == length - 1);
    struct cell *first = last;
    for (int i = length - 2; i >= 0; i--) {
        first = new_cell(mutator, first, marked == i);
    }
    NEAP_STORE(mutator, last->next, first);
    return first;
}

TestFrames(value, rings_are_equal_if_they_unfold_alike) {
    expect_eq(object_order(mutator, new_ring(mutator, 100003, -1), new_ring(mutator, 99991, -1)),
              0);
    expect_eq(object_order(mutator, new_ring(mutator, 3, -1), new_ring(mutator, 5000, 4999)), -1);
    expect_object_text(
        mutator, new_ring(mutator, 2, 1),
        "#1=Cell(next: Cell(next: #1#, other: null, value: 1), other: null, value: 0)");
}

enum {
    GRAPH_CELLS = 7
};

/* The plain definition: no difference shows within as many levels as there are cells. */
static bool unfold_alike(const struct cell *left, const struct cell *right, int levels) {
    if (left == NULL || right == NULL || levels == 0) {
        return levels == 0 || left == right;
    }
    return left->value == right->value && unfold_alike(left->next, right->next, levels - 1) &&
           unfold_alike(left->other, right->other, levels - 1);
}

TestFrames(value, the_order_is_total_on_random_graphs) {
    for (int round = 0; round < 1500; round++) {
        struct cell *cells[GRAPH_CELLS + 2] = {NULL};
        for (int i = 0; i < GRAPH_CELLS; i++) {
            cells[i] = new_cell(mutator, NULL, next_random() % 4 == 0);
        }
        for (int i = 0; i < GRAPH_CELLS; i++) {
            NEAP_STORE(mutator, cells[i]->next, cells[next_random() % (GRAPH_CELLS + round % 2)]);
            NEAP_STORE(mutator, cells[i]->other, cells[next_random() % (GRAPH_CELLS + round % 3)]);
        }
        int orders[GRAPH_CELLS][GRAPH_CELLS];
        int ranks[GRAPH_CELLS] = {0};
        for (int i = 0; i < GRAPH_CELLS * GRAPH_CELLS; i++) {
            const int left = i / GRAPH_CELLS;
            const int right = i % GRAPH_CELLS;
            orders[left][right] = object_order(mutator, cells[left], cells[right]);
            expect_eq(orders[left][right] == 0,
                      unfold_alike(cells[left], cells[right], GRAPH_CELLS + 1));
            ranks[left] += orders[left][right] > 0;
        }
        for (int i = 0; i < GRAPH_CELLS * GRAPH_CELLS; i++) {
            const int difference = ranks[i / GRAPH_CELLS] - ranks[i % GRAPH_CELLS];
            expect_eq(orders[i / GRAPH_CELLS][i % GRAPH_CELLS],
                      (difference > 0) - (difference < 0));
        }
    }
}

static uint64_t leaves_read;

static int compare_counting(const neap_object *left, const neap_object *right) {
    leaves_read++;
    return compare_digits(left, right);
}

static uint64_t hash_counting(const neap_object *object) {
    leaves_read++;
    return last_digit(object);
}

/* Two towers with 2^n paths to their leaves, and a leaf beside each level. */
static uint64_t walk_towers(neap_mutator *mutator, size_t n) {
    const neap_layout *const leaf = layout_with(
        mutator, 1, (neap_operations){.compare = compare_counting, .hash = hash_counting});
    neap_object *towers[2] = {NULL, NULL};
    for (size_t i = 0; i < 2 * n; i++) {
        const neap_object *const level[] = {towers[i % 2], new_object(mutator, leaf, 0),
                                            towers[i % 2]};
        towers[i % 2] = neap_alloc_copy(mutator, builtin(mutator, NEAP_BUILTIN_REFS), 3, level);
    }
    leaves_read = 0;
    expect_eq(object_order(mutator, towers[0], towers[1]), 0);
    expect_eq(object_order(mutator, towers[0], towers[0]), 0);
    size_t length = 0;
    expect_ok(
        neap_value_render(mutator, builtin(mutator, NEAP_BUILTIN_REF), towers, NULL, 0, &length));
    expect_le(length, 32 * n);
    return leaves_read;
}

Test(value, shared_objects_are_not_walked_once_for_each_path, .timeout = TEST_SECONDS) {
    expect_linear((neap_options){.step = NEAP_STEP_FRAMES}, walk_towers, 1000, 100);
}

TestFrames(value, a_long_list_needs_no_recursion) {
    enum {
        LENGTH = 500000
    };
    const struct cell *const list = new_list(mutator, LENGTH);
    struct cell *const twin = new_list(mutator, LENGTH);
    const size_t footprint = neap_heap_stats(mutator).footprint;
    expect_eq(object_order(mutator, list, twin), 0);
    twin->value++;
    expect_eq(object_order(mutator, list, twin), -1);
    expect(object_hash(mutator, list) != object_hash(mutator, twin));
    size_t length = 0;
    expect_ok(
        neap_value_render(mutator, builtin(mutator, NEAP_BUILTIN_REF), &list, NULL, 0, &length));
    expect_le(30 * LENGTH, length);
    expect_le(neap_heap_stats(mutator).footprint, footprint);
}

static struct meter meter;

TestFrames(value, a_walk_without_memory_fails_cleanly, METERED(meter)) {
    const struct cell *const rings[] = {new_ring(mutator, 300, -1), new_ring(mutator, 200, -1)};
    const neap_layout *const layout = builtin(mutator, NEAP_BUILTIN_REF);
    const size_t bytes = meter.bytes;
    for (int walk = 0; walk < 3; walk++) {
        neap_status status = NEAP_OUT_OF_MEMORY;
        for (size_t ration = 0; status != NEAP_OK; ration++) {
            meter.rationed = true;
            meter.ration = ration;
            meter.refusals = 0;
            status = walk == 0   ? neap_value_compare(mutator, layout, rings, rings + 1, &(int){0})
                     : walk == 1 ? neap_value_hash(mutator, layout, rings, &(uint64_t){0})
                                 : neap_value_render(mutator, layout, rings, NULL, 0, NULL);
            expect(status == NEAP_OK ? ration != 0 : status == NEAP_RETRY && meter.refusals);
            expect_eq(meter.bytes, bytes);
        }
    }
    meter.rationed = false;
}
