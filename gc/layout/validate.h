/* Decides whether a layout's specification is consistent, and flattens its fields into words. */
#ifndef GC_LAYOUT_VALIDATE_H
#define GC_LAYOUT_VALIDATE_H

#include "gc/base/error.h"
#include "gc/layout/table.h"

/* What follows from a specification's parts. */
struct outline {
    uint32_t fixed_words;
    uint32_t flags; /* its own, and those that its inline parts ask for */
};

/* Checks all that can be checked before flattening. */
neap_status validate_shape(struct registrar registrar, const neap_layout_spec *spec,
                           struct outline *outline);

static inline uint32_t field_width(const neap_field *field) {
    return field->layout != NULL ? field->layout->width : (uint32_t)neap_repr_stride(field->repr);
}

static inline uint32_t element_words(const neap_layout_spec *spec) {
    return (spec->element != NULL ? spec->element->width : 0) +
           (spec->value != NULL ? spec->value->width : 0);
}

/* Fills in the fixed part's words, and checks the fields against them and against each other. */
neap_status validate_words(struct registrar registrar, const neap_layout_spec *spec,
                           neap_repr *words, uint32_t fixed_words);

/* Fails with NEAP_BAD_LAYOUT. `field` may be null. */
__attribute__((format(printf, 4, 5))) neap_status layout_refuse(struct registrar registrar,
                                                                const char *layout,
                                                                const char *field,
                                                                const char *format, ...);

static inline neap_status layout_lacks_memory(struct registrar registrar) {
    return registrar.error->status = NEAP_RETRY;
}

/* Plans, in plan.c. */

/* Makes the table's windows, once it has its decodings. */
void plan_runs(struct layout_table *table);
/* The zeroed room that plan_compile needs. */
size_t plan_bytes(uint32_t fixed_words, uint32_t element_words);
struct plan plan_compile(const struct layout_table *table, struct layout *layout, void *room);

#endif
