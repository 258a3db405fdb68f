/* Random layouts of every shape, and what the model expects of each.
 *
 * A slot's layout depends on the program's seed alone, and is built only from lower slots. */
#include <stdio.h>
#include <string.h>

#include "places.h"

enum {
    MAX_PART_WORDS = 12, /* of a layout that is used inside another */
    MAX_FIELDS = 6,
    WIDE_WORDS = 140,
};

bool family_is_inline(const family *kind) {
    return kind->shape <= NEAP_SHAPE_ENUM;
}

bool family_is_plain(const family *kind) {
    return kind != NULL && kind->kind <= FAMILY_PAIR;
}

uint32_t family_words(const family *kind, uint32_t len) {
    return kind->fixed_words + (uint32_t)(((uint64_t)len * kind->stride_bytes + 7) / 8);
}

neap_repr family_repr(const family *kind, uint32_t index) {
    if (index < kind->fixed_words) {
        return kind->fixed[index];
    }
    return kind->element_words == 0
               ? NEAP_REPR_BITS
               : kind->element[(index - kind->fixed_words) % kind->element_words];
}

void family_fill(const family *kind, cell *cells, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        const neap_repr repr = family_repr(kind, i);
        cells[i] = (cell){.repr = repr, .role = repr == NEAP_REPR_TAG ? ROLE_FIXED : ROLE_STRONG};
    }
}

uint32_t any_length(const family *kind) {
    const uint32_t choice = below(256);
    const uint32_t large_bits = trait_of(TRAIT_LARGE_OBJECTS);
    const uint32_t slack = below(5);
    uint32_t bytes = magnitude(choice < 16 ? 11 : 6);
    if (choice < 4 && large_bits != 0) {
        /* Sizes near a power of two are where one path gives way to another. */
        bytes = choice < 2 ? magnitude(large_bits)
                           : ((uint32_t)256 << below(large_bits - 7)) - 8 * slack;
    }
    return kind->stride_bytes == 0 ? 0 : (bytes + kind->stride_bytes / 2) / kind->stride_bytes;
}

node *object_new(const family *kind, uint32_t len) {
    node *const object = node_new(NODE_OBJECT, family_words(kind, len));
    object->family = kind;
    object->layout_id = layouts[kind->slot]->id;
    object->len = len;
    family_fill(kind, object->cells, object->count);
    if ((uint64_t)len * kind->stride_bytes % 8 != 0) {
        object->cells[object->count - 1].role = ROLE_FIXED;
    }
    return object;
}

uint32_t any_family_slot(void) {
    const uint64_t choice = scramble(world.plan.seed ^ below(world.plan.layout_count));
    if (choice >> 62 == 0) {
        static const uint32_t common[] = {NEAP_BUILTIN_REFS, SLOT_PAIR, SLOT_HIDDEN};
        return common[choice % 3];
    }
    const uint32_t slot = 1 + choice % (LAYOUT_COUNT - 1);
    return slot == SLOT_TABLE || slot == SLOT_POOLED_TABLE ? SLOT_PAIR : slot;
}

/* Appends the words of one value of `part` or, if that is null, of `repr`. */
static void append_value(neap_repr *reprs, uint32_t *count, const family *part, neap_repr repr) {
    if (part != NULL && family_is_inline(part)) {
        memcpy(reprs + *count, part->fixed, part->fixed_words * sizeof *reprs);
        *count += part->fixed_words;
        return;
    }
    reprs[(*count)++] = part != NULL ? NEAP_REPR_REF : repr;
    if (part == NULL && repr == NEAP_REPR_PAIRED) {
        reprs[(*count)++] = NEAP_REPR_TAG;
    }
}

static neap_repr any_repr(void) {
    return one_in(3) ? (neap_repr)below(NEAP_REPR_TAG) : any_reference_repr();
}

/* An object is born stable if a value that lies in it asks to be. */
static void inherit(family *made, const family *part) {
    if (part != NULL && family_is_inline(part)) {
        made->flags |= part->flags & NEAP_LAYOUT_BORN_STABLE;
    }
}

bool family_fits_anywhere(const family *kind) {
    return !family_is_inline(kind) || (kind->flags & NEAP_LAYOUT_ALIGN16) == 0;
}

/* A narrow layout from a lower slot. */
static const family *any_part(const family *whole) {
    const uint32_t slot =
        one_in(2) ? 1 + below(NEAP_BUILTIN_COUNT - 1) : 1 + below(whole->slot - 1);
    const family *const part = family_at(slot);
    return part == NULL || (part->fixed_words > 0 && part->fixed_words <= MAX_PART_WORDS &&
                            family_fits_anywhere(part))
               ? part
               : family_at(NEAP_BUILTIN_REF);
}

/* Words given flat: a leading run of one kind of reference, a sparse map or a mixture. */
static void describe_flat(family *made) {
    const uint32_t width = one_in(6) ? 1 + below(WIDE_WORDS) : 1 + below(5);
    const uint32_t leading = one_in(2) ? below(width + 1) : 0;
    const neap_repr common = any_reference_repr();
    PERFORM(memset(new_reprs, 0, sizeof new_reprs));
    while (made->fixed_words < width) {
        const bool is_last = made->fixed_words + 1 == width;
        const bool is_random = leading == 0 && (width < 8 || is_last || one_in(8));
        const neap_repr plain = made->fixed_words < leading ? common : NEAP_REPR_BITS;
        append_value(made->fixed, &made->fixed_words, NULL, is_random ? any_repr() : plain);
    }
    for (uint32_t i = 0; i < made->fixed_words; i++) {
        const neap_repr repr = made->fixed[i];
        if (repr != NEAP_REPR_BITS) {
            PERFORM(new_reprs[i] = repr, NUM(i), REPR(repr));
        }
    }
    PERFORM(new_spec.words = new_reprs);
    PERFORM(new_spec.word_count = made->fixed_words, NUM(made->fixed_words));
}

/* Appends fields to `new_fields`, with gaps between some. */
static void describe_fields(family *made, const family *const *parts, uint32_t count) {
    static const char *const names[MAX_FIELDS] = {"a", "b", "c", "d", "e", "f"};
    for (uint32_t i = 0; i < count; i++) {
        made->fixed_words += one_in(8);
        const char *const name = names[i];
        const uint32_t offset = 8 * made->fixed_words;
        const neap_repr repr = parts[i] != NULL ? NEAP_REPR_BITS : any_repr();
        const neap_layout *const layout = parts[i] != NULL ? layouts[parts[i]->slot] : NULL;
        PERFORM(new_fields[i] = ((neap_field){name, offset, repr, layout}), NUM(i), STRING(name),
                NUM(offset), REPR(repr),
                TEXT(layout, parts[i] != NULL ? textf("layouts[%u]", parts[i]->slot) : "NULL"));
        append_value(made->fixed, &made->fixed_words, parts[i], repr);
        inherit(made, parts[i]);
    }
}

static void describe_fixed_part(family *made, const family *const *parts) {
    const uint32_t count = 1 + below(one_in(3) ? MAX_FIELDS : 3);
    if (made->shape == NEAP_SHAPE_ENUM) {
        const uint32_t split = below(count + 1);
        made->fixed[made->fixed_words++] = NEAP_REPR_TAG;
        describe_fields(made, parts, count);
        PERFORM(new_cases[0] = ((neap_case){"Some", new_fields, split}), NUM(split));
        PERFORM(new_cases[1] = ((neap_case){"None", NULL, 0}));
        PERFORM(new_cases[2] = ((neap_case){"All", new_fields, count}), NUM(count));
        PERFORM(new_spec.cases = new_cases);
        PERFORM(new_spec.case_count = 3);
    } else if (one_in(2)) {
        describe_flat(made);
    } else {
        describe_fields(made, parts, count);
        PERFORM(new_spec.fields = new_fields);
        PERFORM(new_spec.field_count = count, NUM(count));
    }
}

static void describe_elements(family *made, const family *element, const family *value) {
    PERFORM(new_spec.element = layouts[element->slot], NUM(element->slot));
    append_value(made->element, &made->element_words, element, NEAP_REPR_BITS);
    inherit(made, element);
    if (made->shape == NEAP_SHAPE_ENTRIES) {
        PERFORM(new_spec.value = layouts[value->slot], NUM(value->slot));
        append_value(made->element, &made->element_words, value, NEAP_REPR_BITS);
        inherit(made, value);
    }
    made->stride_bytes = 8 * made->element_words;
}

static void describe_shape(family *made, const family *const *parts,
                           const family *const *elements) {
    switch (made->shape) {
    case NEAP_SHAPE_WORD: {
        const neap_repr any = any_repr();
        const neap_repr repr = any == NEAP_REPR_PAIRED ? NEAP_REPR_REF : any;
        PERFORM(new_spec.repr = repr, REPR(repr));
        made->fixed[made->fixed_words++] = repr;
        break;
    }
    case NEAP_SHAPE_STRUCT:
    case NEAP_SHAPE_ENUM:
        describe_fixed_part(made, parts);
        break;
    case NEAP_SHAPE_RECORD:
        describe_fixed_part(made, parts);
        if (one_in(3)) {
            describe_elements(made, elements[0], NULL);
        } else if (one_in(6)) {
            made->stride_bytes = 1 << below(3);
            PERFORM(new_spec.packed_bytes = made->stride_bytes, NUM(made->stride_bytes));
        }
        break;
    case NEAP_SHAPE_ELEMENTS:
    case NEAP_SHAPE_MEMBERS:
    case NEAP_SHAPE_ENTRIES:
        describe_elements(made, elements[0], elements[1]);
        break;
    default:
        made->stride_bytes =
            made->shape == NEAP_SHAPE_STR ? 1 : 1 << (made->shape - NEAP_SHAPE_PACKED8);
    }
}

static uint32_t any_flags(void) {
    return (one_in(8) ? NEAP_LAYOUT_OPAQUE : 0) | (one_in(6) ? NEAP_LAYOUT_ALIGN16 : 0) |
           (one_in(10) ? NEAP_LAYOUT_BORN_STABLE : 0) | (one_in(2) ? NEAP_LAYOUT_LARGE_YOUNG : 0);
}

static void begin_spec(const family *made) {
    static char name[32];
    snprintf(name, sizeof name, "stress.Layout%u", made->slot);
    PERFORM(new_spec = neap_layout_object(name, made->shape), STRING(name), SHAPE(made->shape));
    if (made->flags != 0) {
        PERFORM(new_spec.flags = made->flags, NUM(made->flags));
    }
}

static void register_spec(const family *made) {
    PERFORM(layouts[made->slot] = neap_layout_register(m, &new_spec), NUM(made->slot));
}

static void register_random(family *made) {
    static const neap_shape favourites[] = {NEAP_SHAPE_STRUCT, NEAP_SHAPE_RECORD, NEAP_SHAPE_RECORD,
                                            NEAP_SHAPE_ELEMENTS};
    made->shape = one_in(2) ? favourites[below(4)] : NEAP_SHAPE_WORD + below(NEAP_SHAPE_RECORD);
    made->flags = any_flags();
    /* The parts are registered first, since every spec is built in the same variables. */
    const bool has_fields = made->shape == NEAP_SHAPE_STRUCT || made->shape == NEAP_SHAPE_ENUM ||
                            made->shape == NEAP_SHAPE_RECORD;
    const family *parts[MAX_FIELDS + 2] = {0};
    for (uint32_t i = 0; i < MAX_FIELDS + 2; i++) {
        const bool is_wanted =
            i < MAX_FIELDS ? has_fields && one_in(8) : made->shape >= NEAP_SHAPE_ELEMENTS;
        if (is_wanted && (parts[i] = any_part(made)) == NULL) {
            return;
        }
    }
    begin_spec(made);
    describe_shape(made, parts, parts + MAX_FIELDS);
    register_spec(made);
}

/* Writes a list of fields that ends as a descriptor's must, and returns its words. */
static uint32_t describe_members(uint32_t slot, uint32_t first, neap_repr *reprs, uint32_t count) {
    static const char *const names[] = {"a", "b", "c", "d"};
    uint32_t word_count = 0;
    for (uint32_t i = first; i < first + count; i++) {
        const char *const name = names[i - first];
        const uint32_t offset = 8 * word_count;
        const neap_repr repr = any_repr();
        PERFORM(described_fields[slot][i] = ((neap_field){name, offset, repr, NULL}), NUM(slot),
                NUM(i), STRING(name), NUM(offset), REPR(repr));
        append_value(reprs, &word_count, NULL, repr);
    }
    described_fields[slot][first + count] = (neap_field)NEAP_END_FIELDS;
    return word_count;
}

/* Pairs of slots have descriptors that compete for one entry of the mutator's cache. */
static void register_described(family *made) {
    const uint32_t slot = made->slot;
    const uint32_t index = slot / 2 + slot % 2 * NEAP_DESCRIPTOR_CACHE_SIZE;
    made->kind = FAMILY_DESCRIBED;
    made->descriptor = index;
    made->shape = NEAP_SHAPE_RECORD;
    made->flags = any_flags();
    made->fixed_words = describe_members(slot, 0, made->fixed, 1 + below(4));
    const uint32_t size = 8 * made->fixed_words;
    const uint32_t flags = made->flags;
    PERFORM(descriptors[index] = ((neap_descriptor){.name = "stress.Described",
                                                    .size = size,
                                                    .align = 8,
                                                    .fields = described_fields[slot],
                                                    .flags = flags}),
            NUM(index), NUM(size), NUM(slot), NUM(flags));
    if (one_in(2)) {
        if (one_in(2)) {
            made->element_words = describe_members(slot, ROW_WORDS, made->element, 1 + below(3));
            PERFORM(descriptors[index].tail_fields = &described_fields[slot][ROW_WORDS], NUM(index),
                    NUM(slot));
        } else {
            const neap_repr repr = any_reference_repr();
            append_value(made->element, &made->element_words, NULL, repr);
            PERFORM(descriptors[index].tail_repr = repr, NUM(index), REPR(repr));
        }
        made->stride_bytes = 8 * made->element_words;
        PERFORM(descriptors[index].tail_offset = size, NUM(index), NUM(size));
        PERFORM(descriptors[index].tail_stride = made->stride_bytes, NUM(index),
                NUM(made->stride_bytes));
    }
    PERFORM(layouts[slot] = neap_descriptor_layout(m, &descriptors[index]), NUM(slot), NUM(index));
}

static void register_builtin(family *made) {
    static const neap_repr word_reprs[] = {
        [NEAP_BUILTIN_INT] = NEAP_REPR_INT,         [NEAP_BUILTIN_FLOAT] = NEAP_REPR_FLOAT,
        [NEAP_BUILTIN_BOOL] = NEAP_REPR_BOOL,       [NEAP_BUILTIN_REF] = NEAP_REPR_REF,
        [NEAP_BUILTIN_FOREIGN] = NEAP_REPR_FOREIGN, [NEAP_BUILTIN_TAGGED] = NEAP_REPR_TAGGED,
        [NEAP_BUILTIN_NANBOX] = NEAP_REPR_NANBOX,   [NEAP_BUILTIN_PAIRED] = NEAP_REPR_PAIRED};
    const uint32_t slot = made->slot;
    PERFORM(layouts[slot] = neap_layout_at(m, slot), NUM(slot));
    if (slot <= NEAP_BUILTIN_PAIRED) {
        made->shape = slot == NEAP_BUILTIN_PAIRED ? NEAP_SHAPE_STRUCT : NEAP_SHAPE_WORD;
        append_value(made->fixed, &made->fixed_words, NULL, word_reprs[slot]);
    } else if (slot == NEAP_BUILTIN_REFS) {
        made->shape = NEAP_SHAPE_ELEMENTS;
        made->element[made->element_words++] = NEAP_REPR_REF;
        made->stride_bytes = 8;
    } else if (slot == NEAP_BUILTIN_BOX) {
        made->shape = NEAP_SHAPE_BOXED;
        made->kind = FAMILY_BOX;
        made->fixed_words = 1;
        made->stride_bytes = 8;
    } else {
        made->shape = slot == NEAP_BUILTIN_STR ? NEAP_SHAPE_STR : NEAP_SHAPE_PACKED8;
        made->stride_bytes = 1;
    }
}

static void register_special(family *made) {
    static const family specials[] = {
        {.kind = FAMILY_PAIR,
         .fixed_words = 3,
         .fixed = {NEAP_REPR_REF, NEAP_REPR_BITS, NEAP_REPR_REF}},
        {.kind = FAMILY_HIDDEN,
         .fixed_words = 4,
         .fixed = {NEAP_REPR_REF, NEAP_REPR_PAIRED, NEAP_REPR_TAG, NEAP_REPR_BITS}},
        {.kind = FAMILY_TABLE,
         .fixed_words = sizeof(struct table) / 8,
         .flags = NEAP_LAYOUT_BORN_STABLE},
        {.kind = FAMILY_POOLED_TABLE, .fixed_words = sizeof(struct table) / 8},
    };
    const uint32_t slot = made->slot;
    *made = specials[slot - SLOT_PAIR];
    made->slot = slot;
    made->shape = NEAP_SHAPE_RECORD;
    if (slot == SLOT_PAIR) {
        PERFORM(layouts[slot] = neap_descriptor_layout(m, pair_descriptor()), NUM(slot));
    } else if (slot == SLOT_TABLE) {
        PERFORM(layouts[slot] = neap_descriptor_layout(m, &table_descriptor), NUM(slot));
    } else {
        begin_spec(made);
        PERFORM(new_spec.word_count = made->fixed_words, NUM(made->fixed_words));
        if (slot == SLOT_HIDDEN) {
            PERFORM(new_spec.operations.trace = trace_hidden);
        } else {
            PERFORM(new_spec.operations.trace = trace_table);
        }
        register_spec(made);
    }
}

/* Compares what the library says of a layout with what the model worked out. */
static void check_answers(const family *kind) {
    const uint32_t slot = kind->slot;
    const uint32_t len = kind->stride_bytes == 0 ? 0 : magnitude(16);
    const uint32_t payload = family_words(kind, len);
    CHECK(neap_layout_payload_words(layouts[slot], len) == payload, "a payload has the wrong size",
          NUM(slot), NUM(len), NUM(payload));
    if (kind->kind != FAMILY_PLAIN) {
        return;
    }
    const bool is_inline = family_is_inline(kind);
    const uint32_t width = is_inline ? kind->fixed_words : 1;
    bool has_references = false;
    for (uint32_t i = 0; i < kind->fixed_words + kind->element_words; i++) {
        has_references |= neap_repr_may_be_ref(family_repr(kind, i));
    }
    CHECK(neap_layout_width(layouts[slot]) == width, "a layout has the wrong width", NUM(slot),
          NUM(width));
    CHECK(neap_layout_may_hold_refs(layouts[slot]) == has_references,
          "a layout is wrong about its references", NUM(slot), NUM(has_references));
    if (kind->shape != NEAP_SHAPE_WORD) {
        CHECK(neap_layout_is_one_address(layouts[slot]) != is_inline,
              "a layout is wrong about being an address", NUM(slot), NUM(is_inline));
    }
}

const family *family_at(uint32_t slot) {
    family *const made = &world.families[slot];
    if (made->registered) {
        return made;
    }
    const dice outer = dice_borrow(world.plan.seed + ((uint64_t)slot << 40));
    *made = (family){.slot = slot};
    layouts[slot] = NULL;
    if (slot < SLOT_PAIR) {
        register_builtin(made);
    } else if (slot < SLOT_FIRST_RANDOM) {
        register_special(made);
    } else if (one_in(5)) {
        register_described(made);
    } else {
        register_random(made);
    }
    made->registered = layouts[slot] != NULL;
    if (made->registered) {
        check_answers(made);
        cover("layouts", shape_name(made->shape), 1);
    }
    current_dice = outer;
    return made->registered ? made : NULL;
}
