/* A full collection that is done in slices, with the mutators running in between.
 *
 * The invariant: an unmarked stable object that is reachable can be reached from the mark stack, a
 * mutator's shades, a young object, or a root or frame that the end of the cycle reads again. The
 * barrier keeps it by shading each stable value that is stored, and promotion by pushing each copy.
 * So overwriting a reference and reading a weak one are free, and new objects begin unmarked. */
#ifndef GC_RUNTIME_CYCLE_H
#define GC_RUNTIME_CYCLE_H

#include "gc/policy/usage.h"
#include "gc/trace/mark.h"

struct mutator;

struct sliced_cycle {
    enum phase phase;
    struct marker *marker;  /* while it marks */
    struct marking marking; /* from then on */
    size_t charged;         /* for the second set of marks */
    struct clearing clearing;
    size_t next_page; /* of the second look at weak slots, and then of the older marks' release */
    size_t end_page;
    uint64_t paused_until; /* when the last slice ended */
};

enum {
    SHADES = 64,
    LEAST_SLICE_STEPS = 1024
};

/* Stable values that the barrier has seen, on their way to the mark stack. */
struct shades {
    size_t count;
    uintptr_t targets[SHADES];
};

/* How long a slice may go on: to a time or, if that is zero, for some steps. */
struct allowance {
    uint64_t start;
    uint64_t deadline;
    size_t steps;
};

/* The barrier's work while a cycle marks, for any word and for a whole holder. */
void cycle_shade(struct mutator *m, uintptr_t target);
void cycle_rescan(struct mutator *m, const neap_object *holder);
/* Its work while a cycle clears: a whole holder's weak slots may be about to be strong. */
void cycle_clear_holder(struct mutator *m, neap_object *holder);

/* An estimate. */
size_t cycle_marked_bytes(const neap_heap *heap);

/* The rest need the mutators stopped, and the regions not frozen. */

/* Returns false without the memory for it. */
bool cycle_start(struct mutator *m);
/* Returns whether the cycle has ended. */
bool cycle_advance(struct mutator *m, struct allowance allowance);
/* Ends any clearing and sweeping, for a walk that must not meet the dead. */
void cycle_settle(struct mutator *m);
/* Makes way for a collection in one pause. */
void cycle_abandon(struct mutator *m);
void cycle_free(neap_heap *heap);

#endif
