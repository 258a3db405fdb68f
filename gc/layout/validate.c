/* Every reason to refuse a layout. Each message names the layout and any field at fault. */
#include "gc/layout/validate.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    ALL_FLAGS =
        NEAP_LAYOUT_OPAQUE | NEAP_LAYOUT_ALIGN16 | NEAP_LAYOUT_BORN_STABLE | NEAP_LAYOUT_UNAUDITED
};

neap_status layout_refuse(struct registrar registrar, const char *layout, const char *field,
                          const char *format, ...) {
    char reason[240];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    if (field == NULL) {
        return error_set(registrar.error, NEAP_BAD_LAYOUT, "layout '%.120s' %s", layout, reason);
    }
    return error_set(registrar.error, NEAP_BAD_LAYOUT, "layout '%.120s': field '%.120s' %s", layout,
                     field, reason);
}

static bool is_repr(neap_repr repr) {
    return (unsigned)repr <= NEAP_REPR_PAIRED;
}

static neap_repr field_repr(const neap_field *field, uint32_t word) {
    if (field->layout != NULL) {
        return field->layout->words[word];
    }
    return word == 0 ? field->repr : NEAP_REPR_TAG;
}

/* The struct's own fields, and then each case's. */
static neap_case field_group(const neap_layout_spec *spec, uint32_t index) {
    return index == 0 ? (neap_case){spec->name, spec->fields, spec->field_count}
                      : spec->cases[index - 1];
}

static int compare_names(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* `items` are fields or cases, both of which start with their name. */
static neap_status check_names(struct registrar registrar, const char *layout, const char *kind,
                               const void *items, uint32_t count, size_t item_bytes) {
    if (count == 0) {
        return NEAP_OK;
    }
    if (items == NULL || count > NEAP_MAX_LAYOUT_WORDS) {
        return layout_refuse(registrar, layout, NULL, "counts %u %ss that it does not list", count,
                             kind);
    }
    const char **const names = table_new(&registrar.table->memory->tables, count * sizeof *names);
    if (names == NULL) {
        return layout_lacks_memory(registrar);
    }
    neap_status status = NEAP_OK;
    for (uint32_t i = 0; i < count && status == NEAP_OK; i++) {
        names[i] = *(const char *const *)((const char *)items + i * item_bytes);
        if (names[i] == NULL || *names[i] == '\0') {
            status = layout_refuse(registrar, layout, NULL, "has no name for %s %u", kind, i);
        }
    }
    if (status == NEAP_OK) {
        qsort(names, count, sizeof *names, compare_names);
    }
    for (uint32_t i = 1; i < count && status == NEAP_OK; i++) {
        if (strcmp(names[i - 1], names[i]) == 0) {
            status = layout_refuse(registrar, layout, NULL, "has two %ss named '%.120s'", kind,
                                   names[i]);
        }
    }
    table_free(&registrar.table->memory->tables, names, count * sizeof *names);
    return status;
}

static const char *field_fault(const neap_layout_spec *spec, const neap_field *field) {
    if (!is_repr(field->repr)) {
        return "has an unknown representation";
    }
    if (field->offset % 8 != 0) {
        return "does not start on a word boundary";
    }
    if (spec->shape == NEAP_SHAPE_ENUM && field->offset == 0) {
        return "overlaps the case index";
    }
    const uint32_t end = field->offset / 8 + field_width(field);
    if (end > NEAP_MAX_LAYOUT_WORDS) {
        return "ends past the largest size of a layout";
    }
    if ((spec->words != NULL || spec->word_count != 0) && end > spec->word_count) {
        return "ends past the layout's words";
    }
    return NULL;
}

static const char *run_fault(const neap_layout_spec *spec) {
    const neap_shape shape = spec->shape;
    const bool needs_element =
        shape == NEAP_SHAPE_ELEMENTS || shape == NEAP_SHAPE_MEMBERS || shape == NEAP_SHAPE_ENTRIES;
    if (needs_element && spec->element == NULL) {
        return "needs an element layout";
    }
    if (!needs_element && shape != NEAP_SHAPE_RECORD && spec->element != NULL) {
        return "has an element, which its shape cannot";
    }
    if ((shape == NEAP_SHAPE_ENTRIES) != (spec->value != NULL)) {
        return "needs a value layout if, and only if, its shape is Entries";
    }
    if (spec->element != NULL && element_words(spec) == 0) {
        return "has elements of no width";
    }
    if (spec->packed_bytes != 0 && (shape != NEAP_SHAPE_RECORD || spec->element != NULL)) {
        return "has packed_bytes, which only a Record with no element can";
    }
    if (spec->packed_bytes > 4 || spec->packed_bytes == 3) {
        return "has packed_bytes other than 1, 2 or 4";
    }
    return NULL;
}

static const char *shape_fault(const neap_layout_spec *spec) {
    const neap_shape shape = spec->shape;
    const bool has_fields = shape == NEAP_SHAPE_STRUCT || shape == NEAP_SHAPE_RECORD;
    if ((unsigned)shape > NEAP_SHAPE_BOXED) {
        return "has an unknown shape";
    }
    if ((spec->flags & ~(uint32_t)ALL_FLAGS) != 0) {
        return "has an unknown flag";
    }
    if (shape == NEAP_SHAPE_WORD && (!is_repr(spec->repr) || spec->repr == NEAP_REPR_PAIRED)) {
        return "has no representation that fits one word";
    }
    if (!has_fields && spec->field_count != 0) {
        return "has fields, which only a Struct or a Record can";
    }
    if ((shape == NEAP_SHAPE_ENUM) != (spec->case_count != 0)) {
        return "needs cases if, and only if, its shape is Enum";
    }
    if (!has_fields && shape != NEAP_SHAPE_ENUM && spec->word_count != 0) {
        return "has flattened words, which its shape cannot";
    }
    if (spec->word_count > NEAP_MAX_LAYOUT_WORDS) {
        return "has more words than a layout may";
    }
    if (shape == NEAP_SHAPE_ENUM && spec->words != NULL &&
        (spec->word_count == 0 || neap_repr_may_be_ref(spec->words[0]))) {
        return "does not start with a scalar for its case index";
    }
    return run_fault(spec);
}

/* A field, or with no name an element or a map's value. */
struct member {
    const char *name;
    const neap_layout *layout;
    uint32_t first_word;
    uint32_t stride_words;
};

static neap_status check_part(struct registrar registrar, const neap_layout_spec *spec,
                              struct member part, struct outline *outline) {
    const uint32_t unmet = (part.first_word | part.stride_words) % 2 != 0 ? NEAP_LAYOUT_ALIGN16 : 0;
    const char *const fault =
        part.layout != NULL ? layout_part_fault(registrar.table, part.layout, unmet) : NULL;
    if (fault != NULL) {
        return layout_refuse(registrar, spec->name, part.name, "cannot hold '%.120s', which %s",
                             part.layout->spec.name, fault);
    }
    outline->flags |= layout_part_flags(part.layout);
    return NEAP_OK;
}

static neap_status check_elements(struct registrar registrar, const neap_layout_spec *spec,
                                  struct outline *outline) {
    const uint32_t stride = element_words(spec);
    const struct member element = {NULL, spec->element, outline->fixed_words, stride};
    const struct member value = {NULL, spec->value, spec->element->width, stride};
    const neap_status status = check_part(registrar, spec, element, outline);
    return status == NEAP_OK ? check_part(registrar, spec, value, outline) : status;
}

neap_status validate_shape(struct registrar registrar, const neap_layout_spec *spec,
                           struct outline *outline) {
    if (spec == NULL || spec->name == NULL || *spec->name == '\0') {
        return error_set(registrar.error, NEAP_BAD_LAYOUT, "a layout needs a name");
    }
    const char *fault = shape_fault(spec);
    if (fault != NULL) {
        return layout_refuse(registrar, spec->name, NULL, "%s", fault);
    }
    neap_status status = check_names(registrar, spec->name, "case", spec->cases, spec->case_count,
                                     sizeof(neap_case));
    const bool starts_with_word = spec->shape == NEAP_SHAPE_WORD ||
                                  spec->shape == NEAP_SHAPE_ENUM || spec->shape == NEAP_SHAPE_BOXED;
    *outline =
        (struct outline){(uint32_t)size_max(spec->word_count, starts_with_word), spec->flags};
    for (uint32_t g = 0; g <= spec->case_count && status == NEAP_OK; g++) {
        const neap_case group = field_group(spec, g);
        status = check_names(registrar, spec->name, "field", group.fields, group.field_count,
                             sizeof(neap_field));
        for (uint32_t i = 0; i < group.field_count && status == NEAP_OK; i++) {
            const neap_field *const field = &group.fields[i];
            fault = field_fault(spec, field);
            if (fault != NULL) {
                return layout_refuse(registrar, spec->name, field->name, "%s", fault);
            }
            const struct member part = {field->name, field->layout, field->offset / 8, 0};
            status = check_part(registrar, spec, part, outline);
            outline->fixed_words =
                (uint32_t)size_max(outline->fixed_words, part.first_word + field_width(field));
        }
    }
    return status == NEAP_OK && spec->element != NULL ? check_elements(registrar, spec, outline)
                                                      : status;
}

/* Who last put a field in a word. */
struct claim {
    const neap_field *field;
    uint32_t group;
};

static bool traced_alike(neap_repr left, neap_repr right) {
    return left == right || (!neap_repr_may_be_ref(left) && !neap_repr_may_be_ref(right));
}

static neap_status place_field(struct registrar registrar, const neap_layout_spec *spec,
                               struct claim claim, struct claim *claims, neap_repr *words) {
    const neap_field *const field = claim.field;
    for (uint32_t i = 0; i < field_width(field); i++) {
        const uint32_t at = field->offset / 8 + i;
        const neap_repr repr = field_repr(field, i);
        const neap_field *const other = claims[at].field;
        if (other != NULL && claims[at].group == claim.group) {
            return layout_refuse(registrar, spec->name, field->name, "overlaps field '%.100s'",
                                 other->name);
        }
        if (spec->words != NULL && !traced_alike(words[at], repr)) {
            return layout_refuse(registrar, spec->name, field->name,
                                 "disagrees with word %u about holding a reference", at);
        }
        if (other != NULL && !traced_alike(words[at], repr)) {
            return layout_refuse(registrar, spec->name, field->name,
                                 "disagrees with field '%.100s' of another case about holding a "
                                 "reference in word %u",
                                 other->name, at);
        }
        if (spec->words == NULL) {
            words[at] = other == NULL || words[at] == repr ? repr : NEAP_REPR_BITS;
        }
        claims[at] = claim;
    }
    return NEAP_OK;
}

static neap_status check_words(struct registrar registrar, const neap_layout_spec *spec,
                               const neap_repr *words, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        if (!is_repr(words[i])) {
            return layout_refuse(registrar, spec->name, NULL,
                                 "has an unknown representation in word %u", i);
        }
        if (words[i] == NEAP_REPR_PAIRED &&
            (i + 1 == count || neap_repr_may_be_ref(words[i + 1]))) {
            return layout_refuse(registrar, spec->name, NULL, "has no tag after paired word %u", i);
        }
    }
    return NEAP_OK;
}

neap_status validate_words(struct registrar registrar, const neap_layout_spec *spec,
                           neap_repr *words, uint32_t fixed_words) {
    if (fixed_words == 0) {
        return NEAP_OK;
    }
    if (spec->words != NULL && spec->word_count == fixed_words) {
        memcpy(words, spec->words, fixed_words * sizeof *words);
    } else if (spec->shape == NEAP_SHAPE_WORD) {
        words[0] = spec->repr;
    } else if (spec->shape == NEAP_SHAPE_ENUM || spec->shape == NEAP_SHAPE_BOXED) {
        words[0] = NEAP_REPR_TAG;
    }
    struct claim *const claims =
        table_new(&registrar.table->memory->tables, fixed_words * sizeof *claims);
    if (claims == NULL) {
        return layout_lacks_memory(registrar);
    }
    neap_status status = NEAP_OK;
    for (uint32_t g = 0; g <= spec->case_count; g++) {
        const neap_case group = field_group(spec, g);
        for (uint32_t i = 0; i < group.field_count && status == NEAP_OK; i++) {
            status =
                place_field(registrar, spec, (struct claim){&group.fields[i], g}, claims, words);
        }
    }
    table_free(&registrar.table->memory->tables, claims, fixed_words * sizeof *claims);
    return status == NEAP_OK ? check_words(registrar, spec, words, fixed_words) : status;
}
