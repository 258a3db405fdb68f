/* Checks a heap's options, and fills in their defaults. */
#ifndef GC_HEAP_OPTIONS_H
#define GC_HEAP_OPTIONS_H

#include <neap/heap.h>

/* Returns NEAP_BAD_OPTION, with the cause in `error`. */
neap_status options_resolve(neap_options *options, neap_error *error);

#endif
