/* A marker: a stack of objects that are known to be live, and the loop that empties it. */
#ifndef GC_TRACE_MARKER_H
#define GC_TRACE_MARKER_H

#include "gc/heap/space.h"
#include "gc/trace/tracer.h"
#include "gc/util/containers.h"

/* An ephemeron's value, waiting for its key to be marked. */
struct waiter {
    uintptr_t value;
    size_t next; /* of the same key, plus one */
};

struct mark_tally {
    size_t words;
    size_t stable_words;
    uint64_t objects;
    uint64_t steps; /* slices, frames and weak slots */
    size_t longest_slice;
};

/* The frames of a fiber below `end`, which a sliced cycle is yet to scan. */
struct deep_stack {
    struct fiber *fiber;
    uint32_t end;
};

/* Part of an array or a table, in units of about SLICE_WORDS. */
struct pieces {
    size_t first;
    size_t count;
};

/* So that no table of keys is large enough for its growth to be a long pause. */
enum {
    KEY_TABLES = 256
};

struct marker {
    neap_tracer tracer;
    struct space space; /* in a sliced cycle, it ends where the young regions begin */
    struct span *stack;
    uint64_t *base; /* each entry is the offset of a header, or a slice of an array */
    uint64_t *top;
    uint64_t *limit;
    bool cannot_grow;
    size_t slices;
    struct pieces pieces; /* of the holder's table that are to be scanned, or none for all */
    uint64_t given_flags; /* HEADER_RESURRECTED, while that is what it marks */
    struct mark_tally tally;
    struct crew *crew;     /* while others are marking too */
    struct marker *leader; /* itself, unless it is a helper. The rest is the leader's alone. */
    struct mark_tally helped;
    size_t resurrected_words;
    uint32_t first_grey; /* a unit's index, plus one */
    VECTOR(struct deep_stack) deep_stacks;
    struct map *keys; /* KEY_TABLES or none: from each unmarked key to its last waiter, plus one */
    VECTOR(struct waiter) waiters;
    bool met_waiters;     /* a helper did, and left the holder grey for the leader */
    bool defers_waiters;  /* helpers cannot share those two, so the roots will be traced again */
    bool missed_waiters;  /* for that reason, or for want of memory */
    bool keeps_values;    /* of ephemerons, whatever their keys: none can wait */
    bool young_hold_weak; /* as UNIT_HOLDS_WEAK says of a stable unit */
    bool roots_hold_weak;
};

/* Divides the mark stacks, and sets the least one aside so that marking never needs memory. */
bool marker_reserve(neap_heap *heap);
void marker_start(struct marker *marker, struct mutator *m);
/* Completes its tally, counts its work and frees its tables. */
void marker_end(struct marker *marker);
/* Before that, for a marking that will not be finished: takes its flags out of headers. */
void marker_abandon(struct marker *marker);
/* Both need the crew's mutex. */
bool marker_start_helper(struct marker *marker, struct marker *leader, uint32_t seat);
void marker_end_helper(struct marker *marker);

/* Has the object that `reference` leads to, if any, marked. */
void marker_push(struct marker *marker, uintptr_t reference);
/* Takes over entries of another stack. */
void marker_adopt(struct marker *marker, const uint64_t *entries, size_t count);
/* Has an object scanned, even if it has been already. */
void marker_rescan(struct marker *marker, const neap_object *object);
/* Notes that the holder being traced refers to `reference`, which will move if it is young. */
void marker_note(struct marker *marker, uintptr_t reference);

/* Takes about `steps` entries off the stack, and returns whether it is empty. */
bool marker_step(struct marker *marker, size_t steps);
/* The same for a leader, which also sees to grey objects and deep stacks. */
bool marker_advance(struct marker *marker, size_t steps);
void marker_drain(struct marker *marker);

static inline bool entry_is_slice(uint64_t entry) {
    return entry & 1;
}

static inline void unit_set_flag(struct unit *unit, enum unit_flag flag) {
    if (!(__atomic_load_n(&unit->flags, __ATOMIC_RELAXED) & flag)) {
        __atomic_fetch_or(&unit->flags, flag, __ATOMIC_RELAXED);
    }
}

#endif
