/* Walks over objects and Free runs by their headers. Each returns false if `visit` ended it. */
#ifndef GC_HEAP_SURVEY_H
#define GC_HEAP_SURVEY_H

#include "gc/heap/heap.h"

/* Makes every block walkable, until the next allocation. */
void heap_seal(const neap_heap *heap);

bool walk_range(const neap_heap *heap, char *start, const char *end, neap_walk_function *visit,
                void *context);

/* The objects that start in a unit, stable or young. `offset` is where one of them starts, and
 * those before it may be left out. */
bool walk_unit(const neap_heap *heap, size_t index, size_t offset, neap_walk_function *visit,
               void *context);

#endif
