/* Every reason to refuse a layout. Each message names the layout and any field at fault. */
#include "gc/layout/validate.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    ALL_FLAGS = NEAP_LAYOUT_OPAQUE | NEAP_LAYOUT_ALIGN16 | NEAP_LAYOUT_BORN_STABLE |
                NEAP_LAYOUT_UNAUDITED | NEAP_LAYOUT_LARGE_YOUNG
};

bool layout_refuse(const struct draft *draft, const char *field, const char *format, ...) {
    char reason[240];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    neap_error *const error = draft->registrar.error;
    if (field == NULL) {
        error_set(error, NEAP_BAD_LAYOUT, "layout '%.120s' %s", draft->spec->name, reason);
    } else {
        error_set(error, NEAP_BAD_LAYOUT, "layout '%.120s': field '%.120s' %s", draft->spec->name,
                  field, reason);
    }
    return false;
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
static bool check_names(struct draft *draft, const char *kind, const void *items, uint32_t count,
                        size_t item_bytes) {
    if (count == 0) {
        return true;
    }
    if (items == NULL || count > NEAP_MAX_LAYOUT_WORDS) {
        return layout_refuse(draft, NULL, "counts %u %ss that it does not list", count, kind);
    }
    struct allocator *const tables = &draft->registrar.table->memory->tables;
    const char **const names = table_new(tables, count * sizeof *names);
    bool ok = names != NULL || layout_lacks_memory(draft->registrar);
    for (uint32_t i = 0; ok && i < count; i++) {
        names[i] = *(const char *const *)((const char *)items + i * item_bytes);
        if (names[i] == NULL || *names[i] == '\0') {
            ok = layout_refuse(draft, NULL, "has no name for %s %u", kind, i);
        } else {
            draft->listed_bytes += item_bytes + round_up(strlen(names[i]) + 1, 8);
        }
    }
    if (ok) {
        qsort(names, count, sizeof *names, compare_names);
    }
    for (uint32_t i = 1; ok && i < count; i++) {
        if (strcmp(names[i - 1], names[i]) == 0) {
            ok = layout_refuse(draft, NULL, "has two %ss named '%.120s'", kind, names[i]);
        }
    }
    table_free(tables, names, count * sizeof *names);
    return ok;
}

static const char *field_fault(const neap_layout_spec *spec, const neap_field *field) {
    const uint32_t end = field->offset / 8 + field_width(field);
    return first_fault((struct rule[]){
        {!is_repr(field->repr), "has an unknown representation"},
        {field->offset % 8 != 0, "does not start on a word boundary"},
        {spec->shape == NEAP_SHAPE_ENUM && field->offset == 0, "overlaps the case index"},
        {end > NEAP_MAX_LAYOUT_WORDS, "ends past the largest size of a layout"},
        {(spec->words != NULL || spec->word_count != 0) && end > spec->word_count,
         "ends past the layout's words"},
        {true, NULL},
    });
}

static const char *shape_fault(const neap_layout_spec *spec) {
    const neap_shape shape = spec->shape;
    const bool has_fields = shape == NEAP_SHAPE_STRUCT || shape == NEAP_SHAPE_RECORD;
    const bool needs_element =
        shape == NEAP_SHAPE_ELEMENTS || shape == NEAP_SHAPE_MEMBERS || shape == NEAP_SHAPE_ENTRIES;
    return first_fault((struct rule[]){
        {(unsigned)shape > NEAP_SHAPE_BOXED, "has an unknown shape"},
        {(spec->flags & ~(uint32_t)ALL_FLAGS) != 0, "has an unknown flag"},
        {shape == NEAP_SHAPE_WORD && (!is_repr(spec->repr) || spec->repr == NEAP_REPR_PAIRED),
         "has no representation that fits one word"},
        {!has_fields && spec->field_count != 0, "has fields, which only a Struct or a Record can"},
        {(shape == NEAP_SHAPE_ENUM) != (spec->case_count != 0),
         "needs cases if, and only if, its shape is Enum"},
        {!has_fields && shape != NEAP_SHAPE_ENUM && spec->word_count != 0,
         "has flattened words, which its shape cannot"},
        {spec->word_count > NEAP_MAX_LAYOUT_WORDS, "has more words than a layout may"},
        {shape == NEAP_SHAPE_ENUM && spec->words != NULL &&
             (spec->word_count == 0 || neap_repr_may_be_ref(spec->words[0])),
         "does not start with a scalar for its case index"},
        {needs_element && spec->element == NULL, "needs an element layout"},
        {!needs_element && shape != NEAP_SHAPE_RECORD && spec->element != NULL,
         "has an element, which its shape cannot"},
        {(shape == NEAP_SHAPE_ENTRIES) != (spec->value != NULL),
         "needs a value layout if, and only if, its shape is Entries"},
        {spec->element != NULL && element_words(spec) == 0, "has elements of no width"},
        {spec->packed_bytes != 0 && (shape != NEAP_SHAPE_RECORD || spec->element != NULL),
         "has packed_bytes, which only a Record with no element can"},
        {spec->packed_bytes > 4 || spec->packed_bytes == 3,
         "has packed_bytes other than 1, 2 or 4"},
        {true, NULL},
    });
}

/* `part` is the layout, if any, of a field or, with no name, of an element or a map's value. It
 * lies at word `first`, and again after every `stride` words. */
static bool check_part(struct draft *draft, const char *name, const neap_layout *part,
                       uint32_t first, uint32_t stride) {
    const uint32_t unmet = (first | stride) % 2 != 0 ? NEAP_LAYOUT_ALIGN16 : 0;
    const char *const fault =
        part != NULL ? layout_part_fault(draft->registrar.table, part, unmet) : NULL;
    draft->flags |= layout_part_flags(part);
    return fault == NULL ||
           layout_refuse(draft, name, "cannot hold '%.120s', which %s", part->spec.name, fault);
}

static bool check_field(struct draft *draft, const neap_field *field) {
    const char *const fault = field_fault(draft->spec, field);
    const uint32_t first = field->offset / 8;
    draft->fixed_words = (uint32_t)size_max(draft->fixed_words, first + field_width(field));
    return fault == NULL ? check_part(draft, field->name, field->layout, first, 0)
                         : layout_refuse(draft, field->name, "%s", fault);
}

bool validate_shape(struct draft *draft) {
    const neap_layout_spec *const spec = draft->spec;
    if (spec == NULL || spec->name == NULL || *spec->name == '\0') {
        error_set(draft->registrar.error, NEAP_BAD_LAYOUT, "a layout needs a name");
        return false;
    }
    const char *const fault = shape_fault(spec);
    if (fault != NULL) {
        return layout_refuse(draft, NULL, "%s", fault);
    }
    const bool starts_with_word = spec->shape == NEAP_SHAPE_WORD ||
                                  spec->shape == NEAP_SHAPE_ENUM || spec->shape == NEAP_SHAPE_BOXED;
    draft->fixed_words = (uint32_t)size_max(spec->word_count, starts_with_word);
    draft->flags = spec->flags;
    draft->listed_bytes = round_up(strlen(spec->name) + 1, 8);
    bool ok = check_names(draft, "case", spec->cases, spec->case_count, sizeof(neap_case));
    for (uint32_t g = 0; ok && g <= spec->case_count; g++) {
        const neap_case group = field_group(spec, g);
        ok = check_names(draft, "field", group.fields, group.field_count, sizeof(neap_field));
        for (uint32_t i = 0; ok && i < group.field_count; i++) {
            ok = check_field(draft, &group.fields[i]);
        }
    }
    const uint32_t stride = element_words(spec);
    return ok && check_part(draft, NULL, spec->element, draft->fixed_words, stride) &&
           (spec->value == NULL ||
            check_part(draft, NULL, spec->value, spec->element->width, stride));
}

/* Who last put a field in a word. */
struct claim {
    const neap_field *field;
    uint32_t group;
};

static bool traced_alike(neap_repr left, neap_repr right) {
    return left == right || (!neap_repr_may_be_ref(left) && !neap_repr_may_be_ref(right));
}

static bool place_field(const struct draft *draft, struct claim claim, struct claim *claims,
                        neap_repr *words) {
    const neap_layout_spec *const spec = draft->spec;
    const neap_field *const field = claim.field;
    for (uint32_t i = 0; i < field_width(field); i++) {
        const uint32_t at = field->offset / 8 + i;
        const neap_repr repr = field_repr(field, i);
        const neap_field *const other = claims[at].field;
        if (other != NULL && claims[at].group == claim.group) {
            return layout_refuse(draft, field->name, "overlaps field '%.100s'", other->name);
        }
        if (spec->words != NULL && !traced_alike(words[at], repr)) {
            return layout_refuse(draft, field->name,
                                 "disagrees with word %u about holding a reference", at);
        }
        if (other != NULL && !traced_alike(words[at], repr)) {
            return layout_refuse(draft, field->name,
                                 "disagrees with field '%.100s' of another case about holding a "
                                 "reference in word %u",
                                 other->name, at);
        }
        if (spec->words == NULL) {
            words[at] = other == NULL || words[at] == repr ? repr : NEAP_REPR_BITS;
        }
        claims[at] = claim;
    }
    return true;
}

static bool check_words(const struct draft *draft, const neap_repr *words) {
    const uint32_t count = draft->fixed_words;
    for (uint32_t i = 0; i < count; i++) {
        if (!is_repr(words[i])) {
            return layout_refuse(draft, NULL, "has an unknown representation in word %u", i);
        }
        if (words[i] == NEAP_REPR_PAIRED &&
            (i + 1 == count || neap_repr_may_be_ref(words[i + 1]))) {
            return layout_refuse(draft, NULL, "has no tag after paired word %u", i);
        }
    }
    return true;
}

bool validate_words(const struct draft *draft, neap_repr *words) {
    const neap_layout_spec *const spec = draft->spec;
    const uint32_t fixed_words = draft->fixed_words;
    if (fixed_words == 0) {
        return true;
    }
    if (spec->words != NULL && spec->word_count == fixed_words) {
        memcpy(words, spec->words, fixed_words * sizeof *words);
    } else if (spec->shape == NEAP_SHAPE_WORD) {
        words[0] = spec->repr;
    } else if (spec->shape == NEAP_SHAPE_ENUM || spec->shape == NEAP_SHAPE_BOXED) {
        words[0] = NEAP_REPR_TAG;
    }
    struct allocator *const tables = &draft->registrar.table->memory->tables;
    struct claim *const claims = table_new(tables, fixed_words * sizeof *claims);
    bool ok = claims != NULL || layout_lacks_memory(draft->registrar);
    for (uint32_t g = 0; g <= spec->case_count; g++) {
        const neap_case group = field_group(spec, g);
        for (uint32_t i = 0; ok && i < group.field_count; i++) {
            ok = place_field(draft, (struct claim){&group.fields[i], g}, claims, words);
        }
    }
    table_free(tables, claims, fixed_words * sizeof *claims);
    return ok && check_words(draft, words);
}
