/* Decides whether a layout's specification is consistent, and flattens its fields into words. */
#ifndef GC_LAYOUT_VALIDATE_H
#define GC_LAYOUT_VALIDATE_H

#include <neap/layout.h>

/* Checks all that can be checked before flattening, and counts the fixed part's words. */
neap_status validate_shape(neap_mutator *mutator, const neap_layout_spec *spec,
                           uint32_t *fixed_words);

/* Fills in the fixed part's words, and checks the fields against them and against each other. */
neap_status validate_words(neap_mutator *mutator, const neap_layout_spec *spec, neap_repr *words,
                           uint32_t fixed_words);

/* Fails with NEAP_BAD_LAYOUT. `field` may be null. */
__attribute__((format(printf, 4, 5))) neap_status layout_refuse(neap_mutator *mutator,
                                                                const char *layout,
                                                                const char *field,
                                                                const char *format, ...);

#endif
