/* The barrier check. Every object has a serial number, and every reference slot a shadow that holds
 * its target's. Only the barrier and the filling-in of a new object write a shadow, so a slot that
 * disagrees with its shadow was stored to without the barrier, whatever the ages of the objects.
 *
 * The shadows move with their objects and numbers outlast a move, so the slots that the collector
 * updates still agree. A disagreement therefore lasts until the slot is overwritten or its holder
 * dies, and each holder is compared as it dies. */
#ifndef GC_CHECK_SHADOW_H
#define GC_CHECK_SHADOW_H

#include "gc/check/fault.h"

enum {
    SHADOW_CACHED_CHUNKS = 64
};

struct shadow {
    struct walker walker; /* its work is the slots and objects that were compared */
    struct mutator *m;
    struct fault *fault;
    bool is_on;        /* it goes off for good if it is refused memory */
    struct map chunks; /* from a range of addresses, in the heap or not, to its words' shadows */
    struct map_entry cache[SHADOW_CACHED_CHUNKS];
    uint32_t spare; /* stands in for a shadow that there is no memory for */
    uint32_t serial;
    /* For each region, with what a boundary may vacate at the end, and for the stable space. */
    VECTOR(neap_object *) objects[OWNED_REGIONS + 1];
    VECTOR(const neap_object *) open; /* may take plain stores until the next legal point */
    uint64_t unseen;                  /* holders that could not be compared in full at the end */
};

void shadow_allocated(struct shadow *shadow, neap_object *object);
void shadow_stored(struct shadow *shadow, neap_slots slots);
void shadow_stored_whole(struct shadow *shadow, const neap_object *holder);
/* The same for each coroutine that has run since the last collection. */
void shadow_open_coroutines(struct shadow *shadow);
/* At a legal point: takes what the open holders now hold as correct. */
void shadow_seal(struct shadow *shadow);

/* These set the fault if a slot disagrees. The first compares every slot. */
void shadow_compare(struct shadow *shadow);
void shadow_vacating(struct shadow *shadow, const struct vacated *vacated);
void shadow_dropping(struct shadow *shadow);
/* The client may have freed whatever no drop will free, so that is left alone. Unless it
 * `may_read` the heap, every holder counts as unseen. */
void shadow_ending(struct shadow *shadow, bool may_read);

void shadow_free(struct shadow *shadow);

#endif
