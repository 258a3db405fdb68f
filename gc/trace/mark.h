/* Marking the whole heap, young objects included, where they lie. */
#ifndef GC_TRACE_MARK_H
#define GC_TRACE_MARK_H

#include "gc/trace/marker.h"

struct marking {
    size_t stable_bytes; /* that are live */
    size_t young_bytes;
    size_t resurrected_bytes; /* the part of those that only finalizers keep */
    bool found_dead;          /* a weak slot was cleared, or a finalizer queued */
};

/* Marks what the roots reach, clears weak slots, and queues finalizers. */
struct marking mark_heap(struct mutator *m, neap_slots handed);
/* The steps that begin and end it. The second takes a marker that has been drained. */
void mark_clear_young(neap_heap *heap);
struct marking mark_finish(struct marker *marker, neap_slots handed, bool leaves_stable);

/* The first marked object that starts at a word of the stable space, or later in its unit. */
neap_word *next_marked(const neap_heap *heap, size_t word);
size_t word_after(const neap_heap *heap, const neap_word *header);

/* Traces each marked stable object in the units that have `flag`. */
void trace_marked_units(neap_tracer *tracer, enum unit_flag flag);

/* The same for one of them, whether or not it still has the flag. */
void trace_marked_unit(neap_tracer *tracer, size_t index, enum unit_flag flag);
/* The same for every young object. */
void trace_marked_young(neap_tracer *tracer);

void weak_visit(neap_tracer *tracer, neap_word *slot, const neap_weakness *weakness);
void weak_visit_ephemeron(neap_tracer *tracer, neap_word *key, const neap_weakness *weakness,
                          neap_slots value);
/* Pushes the values that waited for a key, which has just been marked. */
void weak_release_waiters(struct marker *marker, neap_object *key);
/* Finishes a drained marking. Returns whether it cleared a slot or found a finalizer due. It may
 * leave the slots of stable holders, and the queuing of finalizers, to later slices. */
bool weak_finish(struct marker *marker, neap_slots handed, bool leaves_stable);

#endif
