/* Marking the whole heap, young objects included, where they lie, and clearing weak slots. */
#ifndef GC_TRACE_MARK_H
#define GC_TRACE_MARK_H

#include "gc/trace/marker.h"

struct marking {
    size_t work;              /* in the time that it takes to write a byte of fresh memory */
    size_t reported_bytes;    /* of slots, by roots and trace functions */
    size_t resurrected_bytes; /* that only finalizers keep */
    uint64_t nanoseconds;     /* if it was done in one pause */
    bool found_dead;          /* a weak slot was cleared, or a finalizer queued */
};

/* Marks what the roots reach, clears weak slots, and queues finalizers, in one pause. */
struct marking mark_heap(struct roots *roots, struct team *team, struct local *acting);
/* The steps that begin it. */
void mark_clear_notes(const struct spaces *spaces);
void mark_clear_young(const struct spaces *spaces);
/* The steps that end it, for a marker that has been drained. The second sets aside the finalizers
 * of the dead, marks what those reach, and clears weak slots. It may leave the slots of stable
 * holders to later slices. */
struct marking mark_sum_up(struct marker *marker);
void mark_finish(struct marker *marker, struct marking *marking, bool leaves_stable);
/* Parts of that. The second goes on from the condemned finalizer `*next`, and returns whether it is
 * done. */
void mark_clear_weak(const struct marker *marker, struct marking *marking, bool before_finalizers,
                     bool leaves_stable);
bool mark_resurrect(struct marker *marker, struct marking *marking, const struct finalizer **next,
                    size_t steps);

/* The bytes of the young objects that are marked. */
size_t marked_young_bytes(const struct spaces *spaces);
/* Traces the marked objects of a page that have any of a plan's `traits`, or all if that is zero.
 */
void trace_marked_page(neap_tracer *tracer, size_t page, unsigned traits);

/* Clearing the weak slots whose targets a marking did not reach, in clear.c. */

/* The holder whose weak slots are next, by its target, and the entry of its table. */
struct clearing {
    size_t word;
    size_t entry;
};

struct clearer {
    neap_tracer tracer;
    bool before_finalizers; /* the dead that have finalizers are yet to be marked again */
    bool cleared_any;
    struct clearing *clearing; /* where it has got to, if it works in slices */
};

struct clearer clearer_for(struct local *acting);
/* Whether a slot would be cleared. */
bool weak_is_dead(const struct spaces *spaces, const neap_word *slot,
                  const neap_weakness *weakness);
/* Goes on with the stable holders that a sliced cycle left, and returns whether all are done. */
bool clear_slice(struct clearer *clearer, size_t steps);

#endif
