/* What the policy is told of a heap: a snapshot of sizes, as one mutator sees them. */
#ifndef GC_POLICY_USAGE_H
#define GC_POLICY_USAGE_H

#include "gc/base/bits.h"
#include "gc/base/os.h"

/* Where a full collection that is done in slices stands. Only cycle_set_phase changes it. */
enum phase {
    PHASE_IDLE,
    PHASE_PREPARING,    /* a second set of marks is made resident */
    PHASE_MARKING,      /* the barrier shades what is stored */
    PHASE_CONDEMNING,   /* the finalizers of the dead are set aside */
    PHASE_RESURRECTING, /* what those reach is marked */
    PHASE_CLEARING,     /* of weak slots */
    PHASE_DROPPING,
    PHASE_SWEEPING, /* the live size is not known yet */
    PHASE_TRIMMING, /* the older marks, idle pages and room in tables are given back */
};

/* Whether the dead are known, but their memory may not be used yet. */
static inline bool phase_holds_sweep(enum phase phase) {
    return phase > PHASE_MARKING && phase < PHASE_SWEEPING;
}

struct usage {
    size_t capacity; /* what the limit leaves for objects, after tables, logs and stacks */
    size_t used;     /* by stable objects, live or not yet found dead */
    size_t occupied; /* by the pages that those lie in */
    size_t resident; /* those pages, and the idle ones */
    uint64_t placed; /* in the stable space, ever */
    size_t tables;
    size_t finalizers;    /* the part of the tables that is theirs */
    size_t young;         /* that the mutator has added to its regions since the last collection */
    size_t young_objects; /* all that it has there */
    size_t arena;         /* the memory that its arena holds */
    size_t elsewhere;     /* that other threads hold, which only a pause can take back */
    size_t logs;
    size_t region_bytes; /* the most that a region can hold */
    uint32_t mutators;   /* that share the nursery */
    uint32_t stopped;    /* those that the last collection held up, and the one that made it */
    bool uses_arena;
    bool is_frozen;   /* only a full collection in one pause can move what is in its regions */
    bool has_mortals; /* or may have: weak slots, finalizers or drops, to which a death matters */
    enum phase phase;
};

#endif
