/* A heap's memory. Its footprint is every byte that it may have made resident, and is held against
 * its limit: memory is charged before it is used, and refunded when it is given back. */
#ifndef GC_MEMORY_MEMORY_H
#define GC_MEMORY_MEMORY_H

#include "gc/base/containers.h"
#include "gc/base/lock.h"
#include "gc/memory/address_map.h"

#include <neap/heap.h>

/* How far a request for memory may go. */
enum urgency {
    URGENCY_SPARE,  /* only what is there for the taking: the memory would be nice to have */
    URGENCY_NEEDED, /* also what can be taken back from the rest of the heap */
    URGENCY_FORCED, /* and whatever the host says: for a boundary, which has seen that it fits */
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

/* What the owner of the memory is told, each with a size. Only the first two can be refused. */
enum pressure {
    PRESSURE_NEEDED,  /* a charge that is needed is about to be made */
    PRESSURE_APPROVE, /* a charge is within the limit, and the host has a `may_grow` hook */
    PRESSURE_TRIM,    /* idle memory must go, until the footprint is at most this */
    PRESSURE_TABLE,   /* a table has grown to this */
};

struct memory {
    struct allocator tables; /* takes from the host's allocator, and charges the footprint */
    struct address_map map;
    struct lock lock;
    const neap_hooks *hooks;
    bool (*on_pressure)(struct memory *memory, enum pressure pressure, size_t bytes);
    size_t footprint;
    size_t peak;
    size_t limit;
    size_t hook_bound;       /* the footprint at which `may_grow` last refused, or zero */
    size_t table_bytes;      /* the part of the footprint that is in tables */
    size_t most_table_bytes; /* since the allocator was last trimmed */
    bool uses_huge_pages;    /* the fault that brings one in can take milliseconds */
    struct denial denial;
};

void memory_start(struct memory *memory, const neap_hooks *hooks,
                  bool (*on_pressure)(struct memory *, enum pressure, size_t));
bool memory_charge(struct memory *memory, size_t bytes, enum urgency urgency);
/* Has the allocator give back what tables have left it, if that is much. */
void memory_trim_tables(struct memory *memory);
/* Notes who refused, and returns false. */
bool memory_deny(struct memory *memory, enum denier by);

static inline void memory_refund(struct memory *memory, size_t bytes) {
    ASSERT(bytes <= memory->footprint);
    memory->footprint -= bytes;
}

/* The host's allocator, which charges nothing. */
void *host_reallocate(const neap_hooks *hooks, void *block, size_t old_bytes, size_t new_bytes);

/* Reserved addresses that are used from the bottom up: charged <= opened <= reserved. */
struct span {
    char *base;
    size_t reserved;
    size_t opened;
    size_t charged;
    bool is_growing; /* so making room for that must not trim it */
};

/* Makes the first `bytes` usable, with their side tables if they can hold objects. A forced charge
 * of them then cannot fail. */
bool span_open(struct memory *memory, struct span *span, size_t bytes);
/* Opens and charges the first `bytes`, and perhaps more. */
bool span_charge(struct memory *memory, struct span *span, size_t bytes, enum urgency urgency);
/* Gives back what lies above the first `bytes`. */
void span_trim(struct memory *memory, struct span *span, size_t bytes);

/* Closes what lies far above the first `bytes`, which must take in all that is charged. */
void span_close(const struct memory *memory, struct span *span, size_t bytes);

/* What `bytes` of a span cost with their marks. */
static inline size_t with_marks(size_t bytes) {
    return bytes + bytes / 64;
}

#endif
