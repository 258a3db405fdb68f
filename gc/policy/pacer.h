/* Decides when to collect, how far the heap may grow, and where new objects go. */
#ifndef GC_POLICY_PACER_H
#define GC_POLICY_PACER_H

#include "gc/policy/slicing.h"

#include <neap/heap.h>

enum {
    PROMOTION_SLACK_BYTES = 128 * KIB, /* for the pages that a promotion only begins */
    LEAST_NURSERY = 64 * KIB,
    RESET_CREDIT = 256 * KIB, /* that a mutator resets before it tells the pacer */
    RESETS_BETWEEN_LOOKS = 4 * MIB,
};

/* Where a figure that the client supplies stops counting, so that sums of a few cannot wrap. */
#define MOST_COUNTED_BYTES (SIZE_MAX / 16)

/* While most young objects survive, new ones are pretenured: born in the stable space. */
struct pretenuring {
    uint64_t end; /* in bytes placed there, or zero if they are not */
    uint32_t failed_minors;
    enum {
        SURVIVORS_UNKNOWN,
        SURVIVORS_SOME,
        SURVIVORS_MOST /* over half */
    } survivors;       /* of the last minor one */
    uint64_t resets_at_minor;
};

/* Survivors stay young for one more minor collection, while most of them then die. */
struct aging {
    uint32_t skips; /* minor collections before it is tried again */
    uint32_t failures;
};

struct pacer {
    /* What the host has said. */
    const neap_options *options;
    bool limit_was_given;
    bool paused;
    size_t external;       /* charged by hand */
    size_t external_owned; /* by objects that say what they own */

    /* As the last full collection left them. */
    size_t live; /* bytes in objects */
    size_t work;
    size_t reported;    /* bytes of slots outside objects, which roots and trace functions have */
    size_t spike;       /* the part of the live bytes by which they have only just risen */
    size_t resurrected; /* the part of those that will die once their finalizers have run */
    size_t rise;        /* since the one before */
    bool is_growing;    /* most of what was placed in between has been kept */
    size_t tables;
    size_t occupied;
    size_t resident;
    uint64_t placed;

    /* What each minor collection costs, however little survives. */
    size_t last_reread; /* bytes of slots outside the young objects */
    size_t reread;      /* the fewer of those and the collection before's */
    uint32_t mutators;  /* that the last had to stop */
    size_t pins;
    uint32_t copied_share; /* that minor collections copy of all that is allocated, in 65536ths */

    /* The plan. */
    size_t goal;     /* for bytes in objects, stable and young */
    size_t nursery;  /* the young regions' share of the room below the goal, or zero for none */
    size_t bonus;    /* the part of that which is not the stable space's even if it lies unused */
    size_t attached; /* bytes of finalizers, since it was made */
    /* Outside memory that the last collection kept, less all that has been released since: what
     * finalizers release was never live. */
    size_t external_kept;
    size_t external_growth; /* that is allowed between two slices */
    struct slicing slicing;
    /* While a cycle marks: the stable and outside memory at which it must end at once. A program
     * can give the marker work as fast as slices do it. */
    size_t overrun;
    bool full_wanted;
    struct pretenuring pretenuring;
    struct aging aging;

    /* Young garbage fills no stable space, so it brings full collections on by its amount. */
    uint64_t resets;     /* in bytes, roughly */
    uint64_t litter;     /* what they and minor collections have freed since the last full one */
    uint64_t probed;     /* the litter at the last probe */
    uint32_t idle_fulls; /* that it brought on in a row, and that found nothing to finalize */
    bool was_idle;       /* the stable space was all but unused before the last one */
    size_t frame_room;   /* the nursery that the largest frames need, if they keep what they make */
    size_t largest_reset; /* since the last full collection */
    size_t evacuated;     /* bytes that boundaries have copied since the last minor one */
    uint64_t
        trials_from[2]; /* the bytes allocated from which loops, and returns, may try to evacuate */
};

/* What a full collection found. */
struct outcome {
    size_t live;
    size_t work; /* of marking, in the time that it takes to write a byte of fresh memory */
    size_t reported;
    size_t resurrected;
    bool found_dead; /* weak slots or finalizers were served */
};

/* What a collection found in the regions. */
struct survival {
    size_t young;
    size_t promoted;
    size_t reread; /* bytes of roots, stacks and whole holders, which the next may read again */
    size_t pins;   /* objects that it left in place */
    /* If it let survivors age: */
    size_t aged; /* the young bytes that had survived something already */
    size_t kept; /* those that stayed young */
};

/* The room that there is. */

/* The bytes of objects that the limit still allows the stable space, garbage counted as used. */
size_t pacer_room(const struct usage *usage);
/* The part of that which is in whole pages, and so can hold anything. */
size_t pacer_spare(const struct usage *usage);
/* The most young bytes that a mutator may have. */
size_t pacer_young_cap(const struct usage *usage);
/* The most bytes that a large object may have, to be born young just now. */
size_t pacer_largest_young(const struct usage *usage);
/* What the stable space must leave for `young` bytes in each mutator, and for their copies. */
size_t pacer_young_reserve(const struct usage *usage, size_t young);

/* The plan. */

/* A mutator's young bytes at which a minor collection is due. */
size_t pacer_young_budget(const struct pacer *pacer, const struct usage *usage);
/* The bytes of pages that the stable space may take before they count as scarce. */
size_t pacer_page_budget(const struct pacer *pacer, const struct usage *usage);
/* The stable space's use at which the allocator must ask what is due. */
size_t pacer_trigger(const struct pacer *pacer, const struct usage *usage);
/* The resident pages, and the bytes of a mutator's `regions`, that the plan has no use for. */
size_t pacer_excess_pages(const struct pacer *pacer, const struct usage *usage);
size_t pacer_excess_regions(const struct pacer *pacer, const struct usage *usage, size_t regions);
/* The bytes of them that must go before the mutators part again, lest the limit keep the others
 * from the goal. A sharer is one of those that share the nursery. */
size_t pacer_regions_in_the_way(const struct pacer *pacer, const struct usage *usage,
                                bool is_sharer);

/* What is due, or would be after `bytes` more. */

bool pacer_full_is_due(const struct pacer *pacer, const struct usage *usage, size_t bytes);
bool pacer_minor_is_due(const struct pacer *pacer, const struct usage *usage, size_t bytes);
/* A probe marks for this many steps, and becomes a full collection if that is enough. Zero if none
 * is due. */
size_t pacer_probe_steps(const struct pacer *pacer, const struct usage *usage);
/* Once the pages within the budget are gone: whether to collect, in place of scraping for more. */
bool pacer_would_rather_collect(const struct pacer *pacer, const struct usage *usage);
/* Whether free pages can serve allocation for a while. */
bool pacer_can_wait(const struct pacer *pacer, const struct usage *usage);
/* Whether a sliced cycle has been overtaken, and must end at once. */
bool pacer_is_out_of_room(const struct pacer *pacer, const struct usage *usage);
/* Whether the minor collection that is due should keep the newest survivors young. */
bool pacer_lets_age(const struct pacer *pacer);
bool pacer_pretenuring_is_over(const struct pacer *pacer, const struct usage *usage);

/* The events. Each changes the pacer and nothing else. */

void pacer_start(struct pacer *pacer, const struct usage *usage, const neap_options *options);
/* Sets the goal and the nursery again after a change of settings, which forgives no growth. */
void pacer_divide_room(struct pacer *pacer, const struct usage *usage);
void pacer_after_full(struct pacer *pacer, const struct usage *usage, struct outcome outcome);
void pacer_after_minor(struct pacer *pacer, const struct usage *usage, struct survival survival);
void pacer_begin_cycle(struct pacer *pacer);
/* When a full collection is due under a pause target: whether it should wait after all. */
bool pacer_puts_off_slice(struct pacer *pacer, const struct usage *usage, uint64_t now);
void pacer_after_slice(struct pacer *pacer, const struct usage *usage, struct interval slice,
                       size_t marked_bytes);
/* Before a minor collection: pretenures for a while if pauses are taking too much of the time. */
void pacer_spare_minors(struct pacer *pacer, const struct usage *usage, uint64_t now);
void pacer_after_resets(struct pacer *pacer, size_t bytes);
/* A frame that was open when a minor collection found many survivors has ended, after `bytes`. */
void pacer_after_long_frame(struct pacer *pacer, const struct usage *usage, size_t bytes);
void pacer_after_probe(struct pacer *pacer);
void pacer_charge(struct pacer *pacer, ptrdiff_t bytes);
/* Has the next `bytes` born in the stable space. */
void pacer_pretenure(struct pacer *pacer, const struct usage *usage, size_t bytes);
/* When the regions are empty: whether new objects go to the arenas from now on. */
bool pacer_choose_arenas(struct pacer *pacer, const struct usage *usage);

/* What the plan allows between two full collections. */
static inline size_t pacer_growth(const struct pacer *pacer) {
    return pacer->goal - pacer->live;
}

/* What a boundary may copy to vacate `bytes`: half of what minor collections would, since one of
 * those may copy it again. */
static inline size_t pacer_copying_spared(const struct pacer *pacer, size_t bytes) {
    return bytes * pacer->copied_share >> 17;
}

static inline size_t pacer_outside(const struct pacer *pacer) {
    return pacer->external + pacer->external_owned;
}

static inline size_t outside_sum(size_t counted, size_t bytes) {
    return counted + size_min(bytes, MOST_COUNTED_BYTES - counted);
}

static inline bool pacer_slices(const struct pacer *pacer) {
    return pacer->options->pause_microseconds != 0 && pacer->options->step != NEAP_STEP_STABLE;
}

#endif
