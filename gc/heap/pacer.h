/* Decides when to collect, how large the young regions may grow, and where allocation goes.
 * Everything here needs the lock, and what changes where allocation goes needs the mutators
 * stopped. */
#ifndef GC_HEAP_PACER_H
#define GC_HEAP_PACER_H

#include "gc/util/bits.h"

#include <neap/heap.h>

struct mutator;

/* Beside the young objects and their copies, for blocks that are only begun. */
enum {
    PROMOTION_SLACK_BYTES = 128 * 1024
};

/* Where a figure that the client supplies stops counting, so that sums of a few cannot wrap. */
#define MOST_COUNTED_BYTES (SIZE_MAX / 16)

struct pacer {
    bool limit_was_given;
    bool paused;
    bool full_wanted;
    bool uses_regions; /* allocation is in the arenas, but for a mutator that has frozen its own */
    uint32_t growth_percent;
    size_t live;        /* bytes in objects after the last full collection */
    size_t resurrected; /* the part of those that will die once their finalizers have run */
    size_t goal;        /* for bytes in objects, stable and young, until the next */
    size_t tables;      /* these two are as the last full collection left them */
    size_t occupied;
    size_t nursery;    /* the young regions' share of the room below the goal, or zero for none */
    size_t next_slice; /* the stable space's use, and the tables' growth, at which one is due */
    size_t trigger;    /* the stable space's use at which the allocator must tell the pacer */
    /* While most young objects survive, allocation goes to the stable space for ever longer. */
    uint64_t stint_end; /* in bytes ever allocated, or zero */
    uint32_t failed_minors;
    size_t unwatched;      /* growth that pacer_watch has not looked into yet */
    size_t external;       /* charged by hand */
    size_t external_owned; /* by objects that say what they own */
    size_t external_trigger;
    /* Resets find no dead weak targets or finalizable objects, so they too bring collections on. */
    uint64_t resets; /* in bytes, roughly */
    uint64_t resets_at_minor;
    uint64_t resets_at_full;
    uint64_t allocated_at_full;
    bool mostly_resets; /* between the last two full collections */
    uint64_t reset_trigger;
    uint32_t idle_fulls;
};

/* What a minor collection found. */
struct survival {
    size_t young;
    size_t promoted;
};

void pacer_start(struct mutator *m, const neap_options *options);
/* Sets the goal from the live size. `found_dead` says that weak slots or finalizers were served. */
void pacer_after_full(struct mutator *m, size_t resurrected, bool found_dead);
/* Starts counting growth from here, as when a sliced cycle has found its empty blocks. */
void pacer_plan(struct mutator *m);
/* Sets the goal and the nursery again after a change of settings, which forgives no growth. */
void pacer_divide_room(struct mutator *m);
/* Gives back up to `most` bytes that the goal has no use for. Returns whether there are more. */
bool pacer_trim(struct mutator *m, size_t most);
/* Gives back what a burst left in the regions, above their budget. */
void pacer_trim_regions(struct mutator *m);
/* Spaces the slices so that the cycle ends before the goal. */
void pacer_after_slice(struct mutator *m, size_t marked_bytes);
/* Whether whole units can serve allocation for a while. */
bool pacer_can_wait(const struct mutator *m);
/* Whether a sliced cycle has been overtaken, and must end at once. */
bool pacer_is_out_of_room(const struct mutator *m);
void pacer_after_minor(struct mutator *m, struct survival survival);
/* Sends allocation to the arena or the stable space, after a collection or when a stint ends. */
void pacer_choose_space(struct mutator *m);
void pacer_set_space(struct mutator *m, bool uses_regions);
/* Allocates the next `bytes` in the stable space. The regions must be empty. */
void pacer_start_stint(struct mutator *m, size_t bytes);
bool pacer_stint_is_over(const struct mutator *m);
/* Works out `trigger` again. */
void pacer_steer(struct mutator *m);
/* Called when units, tables or outside memory have grown, which `trigger` does not watch. */
void pacer_watch(struct mutator *m, size_t bytes);
void pacer_want_full(struct mutator *m);
/* Called as boundaries give bytes back. */
void pacer_after_resets(struct mutator *m, size_t bytes);

/* The bytes of objects that the limit still allows the stable space, garbage counted as used. */
size_t pacer_room(const struct mutator *m);
/* The part of that which is in whole units, and so can hold anything. */
size_t pacer_spare(const struct mutator *m);
/* Whether a run class had better take over the blocks of others than take a new one. */
bool pacer_units_are_scarce(const struct mutator *m);
/* A mutator's young bytes at which a minor collection is due, and the most that there may be. */
size_t pacer_young_budget(const struct mutator *m);
size_t pacer_young_cap(const struct mutator *m);
/* Whether these are due, or would be after `bytes` more. */
bool pacer_full_is_due(const struct mutator *m, size_t bytes);
bool pacer_minor_is_due(const struct mutator *m, size_t bytes);

static inline size_t outside_sum(size_t counted, size_t bytes) {
    return counted + size_min(bytes, MOST_COUNTED_BYTES - counted);
}

static inline size_t pacer_outside(const struct pacer *pacer) {
    return pacer->external + pacer->external_owned;
}

#endif
