/* Decides whether a layout's specification is consistent, and flattens its fields into words. */
#ifndef GC_LAYOUT_VALIDATE_H
#define GC_LAYOUT_VALIDATE_H

#include "gc/base/error.h"
#include "gc/layout/table.h"

/* A specification on its way into the table, and what validate_shape finds to follow from it. */
struct draft {
    struct registrar registrar;
    const neap_layout_spec *spec;
    uint32_t fixed_words;
    uint32_t flags;      /* its own, and those that its inline parts ask for */
    size_t listed_bytes; /* of its cases, fields and all names, each rounded up to whole words */
};

/* Checks all that can be checked before flattening. */
bool validate_shape(struct draft *draft);
/* Fills in the fixed part's words, and checks the fields against them and against each other. */
bool validate_words(const struct draft *draft, neap_repr *words);

/* Fails with NEAP_BAD_LAYOUT, and returns false. `field` may be null. */
__attribute__((format(printf, 3, 4))) bool
layout_refuse(const struct draft *draft, const char *field, const char *format, ...);

static inline uint32_t field_width(const neap_field *field) {
    return field->layout != NULL ? field->layout->width : (uint32_t)neap_repr_stride(field->repr);
}

static inline uint32_t element_words(const neap_layout_spec *spec) {
    return (spec->element != NULL ? spec->element->width : 0) +
           (spec->value != NULL ? spec->value->width : 0);
}

static inline bool layout_lacks_memory(struct registrar registrar) {
    registrar.error->status = NEAP_RETRY;
    return false;
}

/* Plans, in plan.c. */

/* Makes the table's windows, once it has its decodings. */
void plan_runs(struct layout_table *table);
/* The zeroed room that plan_compile needs. */
size_t plan_bytes(uint32_t fixed_words, uint32_t element_words);
struct plan plan_compile(const struct layout_table *table, struct layout *layout, void *room);

#endif
