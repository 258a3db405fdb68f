/* The heap's footprint: every byte that it may have made resident, held against its limit. */
#ifndef GC_HEAP_FOOTPRINT_H
#define GC_HEAP_FOOTPRINT_H

#include <neap/heap.h>

/* What a charge may do when the limit is in its way. */
enum urgency {
    URGENCY_SPARE,  /* nothing: the memory would only be nice to have */
    URGENCY_NEEDED, /* take idle memory back from the rest of the heap */
    URGENCY_FORCED, /* that, and then go over: a copy that has begun cannot stop */
};

enum denier {
    DENIED_BY_LIMIT,
    DENIED_BY_HOOK,
    DENIED_BY_ALLOCATOR,
    DENIED_BY_SYSTEM,
    DENIED_BY_ADDRESSES,
};

/* Why memory was last not to be had. */
struct denial {
    enum denier by;
    size_t bytes;       /* if it was for a table */
    size_t tables_held; /* at the time, those of the call that failed included */
};

struct footprint {
    size_t bytes;
    size_t peak;
    size_t limit;
    size_t tables; /* the part that came from the C allocator */
    bool forces_tables;
    struct denial denial;
};

bool footprint_charge(neap_heap *heap, size_t bytes, enum urgency urgency);
void footprint_refund(neap_heap *heap, size_t bytes);
/* Gives idle memory back until the footprint is at most `bytes`, or none is left. */
void footprint_trim(neap_heap *heap, size_t bytes);

/* Memory for the library's own tables. Growth returns null on failure, and is zero if new. */
void *table_new(neap_heap *heap, size_t bytes);
void *table_resize(neap_heap *heap, void *block, size_t old_bytes, size_t new_bytes);
void table_free(neap_heap *heap, void *block, size_t bytes);
/* The allocator beneath them, which charges nothing. */
void *host_reallocate(const neap_hooks *hooks, void *block, size_t old_bytes, size_t new_bytes);

/* Reserved addresses that are used from the bottom up: charged <= opened <= reserved. */
struct span {
    char *base;
    size_t reserved;
    size_t opened;
    size_t charged;
    bool is_growing; /* so making room for that must not trim it */
};

/* Makes the first `bytes` usable, with their marks if they can hold objects. A forced charge of
 * them then cannot fail. */
bool span_open(neap_heap *heap, struct span *span, size_t bytes);
/* Opens and charges the first `bytes`, and perhaps more. */
bool span_charge(neap_heap *heap, struct span *span, size_t bytes, enum urgency urgency);
/* Gives back what lies above the first `bytes`. */
void span_trim(neap_heap *heap, struct span *span, size_t bytes);

/* What `bytes` of objects cost with their marks. */
static inline size_t with_marks(size_t bytes) {
    return bytes + bytes / 64;
}

#endif
