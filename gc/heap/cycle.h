/* A full collection that is done in slices, with the mutators running in between.
 *
 * The invariant: an unmarked stable object that is reachable can be reached from the mark stack, a
 * mutator's shades, a young object, or a root or frame that the end of the cycle reads again. The
 * barrier keeps it by shading each stable value that is stored, and promotion by pushing each copy.
 * So overwriting a reference and reading a weak one are free, and new objects begin unmarked. */
#ifndef GC_HEAP_CYCLE_H
#define GC_HEAP_CYCLE_H

#include <neap/base.h>

struct mutator;

enum phase {
    PHASE_IDLE,
    PHASE_MARKING,
    PHASE_CLEARING, /* of weak slots, if the client loads them as it should */
    PHASE_SWEEPING, /* empty blocks are being found, and the older marks given back */
};

/* The holder whose weak slots are next, by its word index, and the entry of its table. */
struct clearing {
    size_t word;
    size_t entry;
};

struct sliced_cycle {
    enum phase phase;
    struct marker *marker; /* while it marks */
    size_t charged;        /* for the second set of marks */
    struct clearing clearing;
    size_t next_unit; /* of the second look at weak slots, and then of the sweep */
    size_t end_unit;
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

/* The barrier's work while a cycle clears: a whole holder's weak slots may be about to be strong.
 */
void cycle_clear_holder(struct mutator *m, neap_object *holder);

size_t cycle_marked_bytes(const neap_heap *heap);

/* The rest need the mutators stopped, and the regions not frozen. */

/* Returns false without the memory for it. */
bool cycle_start(struct mutator *m, neap_slots handed);
/* Returns whether the cycle has ended. */
bool cycle_advance(struct mutator *m, neap_slots handed, struct allowance allowance);
/* Ends any clearing, for a walk that must not meet the dead. */
void cycle_settle(struct mutator *m);
/* Makes way for a collection in one pause. */
void cycle_abandon(struct mutator *m);
void cycle_free(neap_heap *heap);

#endif
