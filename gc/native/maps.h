/* A table of stack maps, and the walks that find the slots which they describe. */
#ifndef GC_NATIVE_MAPS_H
#define GC_NATIVE_MAPS_H

#include "gc/runtime/heap.h"

/* One call in compiled code. */
struct site {
    uint32_t count;
    bool entered_frame;
    neap_native_slots slots[];
};

enum {
    REFERENCE_REPRS = NEAP_REPR_PAIRED - NEAP_REPR_REF + 1
};

struct neap_stack_maps {
    /* The scope of each activation with these maps lists this, with a count of zero. */
    void *signature;
    struct mutator *mutator;
    neap_native_walk walk;
    struct map sites; /* by return address */
    /* The slots that a back-edge is carrying, for each representation. */
    VECTOR(void *) carried[REFERENCE_REPRS];
};

/* The table's root callback: reports every native frame of every activation. */
void native_trace(neap_tracer *tracer, void *maps);
/* Whether it would find them all. If not, it sets `error`. */
bool native_is_traceable(void *maps, neap_error *error);

static inline const struct site *site_at(const neap_stack_maps *maps, uintptr_t return_address) {
    const struct map_entry *const entry = map_find(&maps->sites, return_address);
    return entry != NULL ? (const struct site *)entry->value : NULL;
}

#endif
