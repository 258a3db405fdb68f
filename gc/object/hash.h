/* Identity hashes. */
#ifndef GC_OBJECT_HASH_H
#define GC_OBJECT_HASH_H

#include "gc/heap/heap.h"

/* The hash of an object with HEADER_HASH_ASKED. */
uint32_t hash_of_young(const struct mutator *m, const neap_object *object);

#endif
