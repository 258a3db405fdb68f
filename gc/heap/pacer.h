/* Decides when to collect, and how large the young regions may grow. All of it needs the lock. */
#ifndef GC_HEAP_PACER_H
#define GC_HEAP_PACER_H

#include "gc/os/os.h"
#include "gc/util/bits.h"

#include <neap/heap.h>

struct mutator;

enum {
    PROMOTION_SLACK_BYTES = 128 * KIB, /* for the blocks that a promotion only begins */
    LEAST_NURSERY = 64 * KIB,
};

/* Where a figure that the client supplies stops counting, so that sums of a few cannot wrap. */
#define MOST_COUNTED_BYTES (SIZE_MAX / 16)

struct pacer {
    /* What the host has said. */
    bool limit_was_given;
    bool paused;
    uint32_t growth_percent;
    size_t external;       /* charged by hand */
    size_t external_owned; /* by objects that say what they own */

    /* As the last full collection left them. */
    size_t live;        /* bytes in objects */
    size_t resurrected; /* the part of those that will die once their finalizers have run */
    size_t tables;
    size_t occupied;

    /* The plan. */
    size_t goal;    /* for bytes in objects, stable and young */
    size_t nursery; /* the young regions' share of the room below the goal, or zero for none */
    /* Outside memory that the last collection kept, less all that has been released since: what
     * finalizers release was never live. */
    size_t external_kept;
    size_t external_growth; /* that is allowed between two slices */
    size_t next_slice; /* the stable space's use, and the tables' growth, at which one is due */
    bool full_wanted;

    size_t trigger;   /* the stable space's use at which the allocator must ask what is due */
    size_t unwatched; /* growth that pacer_watch has not looked into yet */

    /* Resets find no dead weak targets or finalizable objects, so they too bring collections on. */
    uint64_t resets; /* in bytes, roughly */
    uint64_t reset_trigger;
    uint32_t idle_fulls; /* that they brought on in a row, and that found none */
    uint64_t resets_at_full;
    uint64_t allocated_at_full;
    bool mostly_resets; /* between the last two full collections */
};

/* The room that there is. */

/* The bytes of objects that the limit still allows the stable space, garbage counted as used. */
size_t pacer_room(const struct mutator *m);
/* The part of that which is in whole units, and so can hold anything. */
size_t pacer_spare(const struct mutator *m);
/* The most young bytes that a mutator may have. */
size_t pacer_young_cap(const struct mutator *m);

/* The plan. */

/* Starts counting growth from here, as when a sliced cycle has found its empty blocks. */
void pacer_plan(struct mutator *m);
/* Sets the goal and the nursery again after a change of settings, which forgives no growth. */
void pacer_divide_room(struct mutator *m);
/* A mutator's young bytes at which a minor collection is due. */
size_t pacer_young_budget(const struct mutator *m);
/* Gives back up to `most` bytes that the goal has no use for. Returns whether there are more. */
bool pacer_trim(struct mutator *m, size_t most);
/* Gives back what a burst left in the regions, above their budget. */
void pacer_trim_regions(struct mutator *m);

/* What is due. */

/* Whether these are, or would be after `bytes` more. */
bool pacer_full_is_due(const struct mutator *m, size_t bytes);
bool pacer_minor_is_due(const struct mutator *m, size_t bytes);
/* Whether a run class had better take over the blocks of others than take a new one. */
bool pacer_units_are_scarce(const struct mutator *m);
/* Whether whole units can serve allocation for a while. */
bool pacer_can_wait(const struct mutator *m);
/* Whether a sliced cycle has been overtaken, and must end at once. */
bool pacer_is_out_of_room(const struct mutator *m);
/* Works out `trigger` again. */
void pacer_steer(struct mutator *m);

/* The events. */

void pacer_start(struct mutator *m, const neap_options *options);
/* Plans from the live size. `found_dead` says that weak slots or finalizers were served. */
void pacer_after_full(struct mutator *m, size_t resurrected, bool found_dead);
/* Spaces the slices so that the cycle ends before the goal. */
void pacer_after_slice(struct mutator *m, size_t marked_bytes);
void pacer_after_resets(struct mutator *m, size_t bytes);
void pacer_want_full(struct mutator *m);
/* Asks for a full collection if one is due. */
void pacer_look(struct mutator *m);
/* Does so now and then as units, tables or outside memory grow, which `trigger` does not watch. */
void pacer_watch(struct mutator *m, size_t bytes);

/* What the plan allows between two full collections. */
static inline size_t pacer_growth(const struct pacer *pacer) {
    return pacer->goal - pacer->live;
}

static inline size_t pacer_outside(const struct pacer *pacer) {
    return pacer->external + pacer->external_owned;
}

static inline size_t outside_sum(size_t counted, size_t bytes) {
    return counted + size_min(bytes, MOST_COUNTED_BYTES - counted);
}

#endif
