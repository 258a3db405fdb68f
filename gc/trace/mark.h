/* Marking the whole heap, young objects included, where they lie. */
#ifndef GC_TRACE_MARK_H
#define GC_TRACE_MARK_H

#include "gc/trace/tracer.h"

struct marking {
    size_t stable_bytes; /* that are live */
    bool found_dead;     /* a weak slot was cleared, or a finalizer queued */
};

/* Sets aside the least mark stack, so that marking never needs memory. */
bool mark_start(neap_heap *heap);

/* Marks what the roots reach, clears weak slots, and queues finalizers. */
struct marking mark_heap(struct mutator *m, neap_slots handed);

/* Traces each marked stable object in the units that have `flag`. */
void trace_marked_units(neap_tracer *tracer, enum unit_flag flag);
/* The same for a block or a region. */
void trace_marked_range(neap_tracer *tracer, const char *start, size_t bytes);

/* The rest is shared by the marker and its handling of weakness. */

/* An ephemeron's value, waiting for its key to be marked. */
struct waiter {
    uintptr_t value;
    size_t next; /* of the same key, plus one */
};

struct marker {
    neap_tracer tracer;
    const struct space *space;
    uint64_t *base; /* of the stack, which holds the offsets of headers, and slices */
    uint64_t *top;
    uint64_t *limit;
    uint32_t first_grey; /* a unit's index, plus one */
    bool cannot_grow;
    size_t slices;
    size_t live_words;
    uint64_t objects;
    uint64_t steps;
    struct map keys; /* from each unmarked key to its last waiter, plus one */
    VECTOR(struct waiter) waiters;
    bool lost_waiters;    /* there was no memory to remember one */
    bool young_hold_weak; /* as UNIT_HOLDS_WEAK says of a stable unit */
    bool roots_hold_weak;
};

/* Has the object that `reference` leads to, if any, marked by the next drain. */
void marker_push(struct marker *marker, uintptr_t reference);
/* Notes that the holder being traced refers to `reference`, which will move if it is young. */
void marker_note(struct marker *marker, uintptr_t reference);
void marker_drain(struct marker *marker);

void weak_visit(neap_tracer *tracer, neap_word *slot, const neap_weakness *weakness);
void weak_visit_ephemeron(neap_tracer *tracer, neap_word *key, const neap_weakness *weakness,
                          neap_slots value);
/* Pushes the values that waited for a key, which has just been marked. */
void weak_release_waiters(struct marker *marker, neap_object *key);
/* Finishes a drained marking. Returns whether it cleared a slot or queued a finalizer. */
bool weak_finish(struct marker *marker, neap_slots handed);

#endif
