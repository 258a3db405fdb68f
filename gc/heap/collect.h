/* The steps of a collection. All need the mutators stopped. */
#ifndef GC_HEAP_COLLECT_H
#define GC_HEAP_COLLECT_H

#include "gc/trace/mark.h"

/* Whether a minor collection can find the young survivors, and has room for them. */
bool collect_minor_is_possible(struct mutator *m);
void collect_minor(struct mutator *m, neap_slots handed);
void collect_full(struct mutator *m, neap_slots handed);
/* After marking: drops the dead, and hands their memory to the sweeper. */
void collect_sweep(struct mutator *m, struct marking marking);
/* `allocated` is what bytes_allocated said before anything was freed. */
void collect_end_full(struct mutator *m, neap_slots handed, struct marking marking,
                      uint64_t allocated);

/* What every mutator's regions have gained since the last collection. */
size_t all_young_used(const neap_heap *heap);

#endif
