/* The observer that runs the checks which a heap's options ask for. */
#ifndef GC_CHECK_CHECKER_H
#define GC_CHECK_CHECKER_H

#include "gc/runtime/heap.h"

/* Does nothing if no check is on. It must come before the pacer starts. */
neap_status checker_start(struct mutator *m);

/* Checks a further mutator as the first is checked, if there is the memory for that. */
void checker_attach(struct mutator *m);

/* The stable pages that the quarantines of the heap's mutators hold. */
size_t checker_held_pages(const struct mutator *m);

/* Whether the audit is to pass over word `index` of the payloads of a layout. */
bool checker_exempts(const neap_heap *heap, const neap_layout *layout, size_t index);

#endif
