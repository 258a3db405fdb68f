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
    size_t charged; /* for the second set of marks */
    size_t end_page;
    /* Where each phase has got to. */
    struct marker *marker;
    size_t populated;   /* the pages whose marks are resident */
    size_t reviewed;    /* and those whose weak slots have had a second look */
    size_t late_slices; /* which had nothing left to mark, but too little time to end marking */
    struct marking marking;
    struct marker *shelved; /* the same marker, while the barrier has no need of it */
    struct finalizer **unjudged;
    const struct finalizer *unresurrected;
    struct clearing clearing;
    struct dropping dropping;
    struct renumbering renumbering;
    size_t released; /* the pages whose older marks are given back */
};

enum {
    SHADES = 64,
    STEPS_BETWEEN_LOOKS = 512, /* at the clock */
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

static inline size_t allowance_piece(const struct allowance *allowance) {
    return allowance->deadline != 0 ? STEPS_BETWEEN_LOOKS
                                    : size_min(size_max(allowance->steps, 1), STEPS_BETWEEN_LOOKS);
}

/* Counts some steps, and returns whether the slice may go on. */
static inline bool allowance_spend(struct allowance *allowance, size_t steps) {
    allowance->steps = size_less(allowance->steps, steps);
    return allowance->deadline != 0 ? os_nanoseconds() < allowance->deadline
                                    : allowance->steps != 0;
}

/* The barrier's work while a cycle marks, for any word and for a whole holder. */
void cycle_shade(struct mutator *m, uintptr_t target);
void cycle_rescan(struct mutator *m, const neap_object *holder);
/* Its work while the sweep is held: a whole holder's weak slots may be about to be strong. */
void cycle_clear_holder(struct mutator *m, neap_object *holder);

/* An estimate. */
size_t cycle_marked_bytes(const neap_heap *heap);

/* The rest need the mutators stopped, and the regions not frozen. */

/* Returns false without the memory for it. */
bool cycle_start(struct mutator *m);
/* Returns whether the cycle has ended. */
bool cycle_advance(struct mutator *m, struct allowance allowance);
/* Ends the sweep and the phases before it, unless that is marking, for a walk that must not meet
 * the dead. */
void cycle_settle(struct mutator *m);
/* Makes way for a collection in one pause. */
void cycle_abandon(struct mutator *m);
void cycle_free(neap_heap *heap);

/* Between cycle.c and cycle_marking.c. */
void cycle_set_phase(neap_heap *heap, enum phase phase);
/* Each returns whether its phase is over. */
bool cycle_prepare(struct mutator *m, struct allowance *allowance);
bool cycle_mark(struct mutator *m, struct allowance *allowance);

#endif
