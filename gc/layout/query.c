/* The constructors of a layout's specification, and the questions asked of a registered one. */
#include "gc/layout/table.h"

#include <string.h>

neap_layout_spec neap_layout_free(void) {
    return neap_layout_object("Free", NEAP_SHAPE_FREE);
}

neap_layout_spec neap_layout_word(const char *name, neap_repr repr) {
    return (neap_layout_spec){.name = name, .shape = NEAP_SHAPE_WORD, .repr = repr};
}

neap_layout_spec neap_layout_object(const char *name, neap_shape shape) {
    return (neap_layout_spec){.name = name, .shape = shape};
}

neap_layout_spec neap_layout_inline(const char *name, neap_shape shape, const neap_repr *words,
                                    uint32_t word_count) {
    return (neap_layout_spec){
        .name = name, .shape = shape, .words = words, .word_count = word_count};
}

const char *layout_value_fault(const struct layout_table *table, const neap_layout *layout) {
    if (layout_at(table, layout->id) != layout) {
        return "belongs to another heap";
    }
    return layout->spec.shape == NEAP_SHAPE_FREE ? "is not a value" : NULL;
}

const char *layout_payload_fault(const struct layout_table *table, const neap_layout *layout,
                                 uint32_t unmet) {
    const neap_operations *const operations = &layout->spec.operations;
    if (operations->trace != NULL || operations_own(operations)) {
        return "has a trace, drop or owned_bytes, and so must be an object of its own";
    }
    if (layout->spec.shape == NEAP_SHAPE_BOXED) {
        return "is Boxed, and so must be an object of its own";
    }
    if (layout->spec.flags & unmet & NEAP_LAYOUT_ALIGN16) {
        return "would not be 16-byte aligned there";
    }
    if (layout->spec.flags & unmet & NEAP_LAYOUT_BORN_STABLE) {
        return "is born stable, and would move there";
    }
    return layout_value_fault(table, layout);
}

const char *layout_part_fault(const struct layout_table *table, const neap_layout *layout,
                              uint32_t unmet) {
    return layout_is_inline(layout) ? layout_payload_fault(table, layout, unmet)
                                    : layout_value_fault(table, layout);
}

uint32_t neap_layout_width(const neap_layout *layout) {
    return layout->width;
}

bool neap_layout_is_one_address(const neap_layout *layout) {
    return layout->spec.shape == NEAP_SHAPE_WORD ? layout->spec.repr == NEAP_REPR_REF
                                                 : !layout_is_inline(layout);
}

static uint64_t payload_words(const neap_layout *layout, uint32_t len) {
    return layout->fixed_words + neap_run_words(layout->stride_bytes, len);
}

uint32_t neap_layout_payload_words(const neap_layout *layout, uint32_t len) {
    return (uint32_t)payload_words(layout, len);
}

bool neap_layout_try_payload_words(const neap_layout *layout, size_t len, uint32_t *words) {
    const uint64_t wide = payload_words(layout, (uint32_t)len);
    if (len > UINT32_MAX || wide > UINT32_MAX) {
        return false;
    }
    *words = (uint32_t)wide;
    return true;
}

bool neap_layout_fixed_payload_words(const neap_layout *layout, uint32_t *words) {
    if (layout->stride_bytes != 0) {
        return false;
    }
    *words = layout->fixed_words;
    return true;
}

bool neap_layout_may_hold_refs(const neap_layout *layout) {
    return !(layout->header & HEADER_LEAF);
}

const neap_field *neap_layout_field(const neap_layout *layout, const char *name) {
    for (uint32_t i = 0; i < layout->spec.field_count; i++) {
        if (strcmp(layout->spec.fields[i].name, name) == 0) {
            return &layout->spec.fields[i];
        }
    }
    return NULL;
}

bool neap_layout_case(const neap_layout *layout, const char *name, uint32_t *index) {
    for (uint32_t i = 0; i < layout->spec.case_count; i++) {
        if (strcmp(layout->spec.cases[i].name, name) == 0) {
            *index = i;
            return true;
        }
    }
    return false;
}

bool neap_layout_is_opaque(const neap_layout *layout) {
    return (layout->spec.flags & NEAP_LAYOUT_OPAQUE) != 0;
}

const char *neap_layout_name(const neap_layout *layout) {
    return layout->spec.name;
}

/* Dots within type arguments, as in "m.List<m.Point>", do not qualify the name itself. */
const char *neap_layout_short_name(const neap_layout *layout) {
    const char *const name = layout->spec.name;
    const char *const dot = memrchr(name, '.', strcspn(name, "<[("));
    return dot != NULL && dot[1] != '\0' ? dot + 1 : name;
}

neap_repr layout_repr_at(const neap_layout *layout, size_t index) {
    if (index < layout->fixed_words) {
        return layout->spec.words[index];
    }
    const uint32_t element_words = layout_inner(layout)->element.words;
    if (element_words == 0) {
        return NEAP_REPR_BITS;
    }
    const neap_layout *const element = layout->spec.element;
    const size_t within = (index - layout->fixed_words) % element_words;
    return within < element->width ? element->words[within]
                                   : layout->spec.value->words[within - element->width];
}
