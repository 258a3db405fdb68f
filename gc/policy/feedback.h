/* Decides how eagerly the frames of one function evacuate.
 *
 * A function's patience is the bytes that one of its boundaries must vacate before it evacuates.
 * One that copies much of what it vacates makes the function more patient, and returns that keep
 * adopting make it parent_thin. Neither state sees anything more, so a collection, a sign that
 * garbage is piling up, has the function try again, ever more rarely. */
#ifndef GC_POLICY_FEEDBACK_H
#define GC_POLICY_FEEDBACK_H

#include <neap/frame.h>

enum {
    FIRST_RETURN_PATIENCE = 2048,
    FIRST_LOOP_PATIENCE = 16384,
    BYTES_PER_ENTRY_READ = 16, /* what a boundary must vacate for each log entry that it reads */
};

struct feedback {
    size_t return_patience;
    size_t loop_patience;
    bool parent_thin;
    neap_frame_hint hint;
    uint32_t strikes;  /* of returns that adopted */
    uint32_t failures; /* of backing off, in a row */
    uint64_t wakes_at; /* the count of collections at which it tries again, or zero */
    uint64_t reset_at_first_strike;
};

/* Each returns what is known afterwards. `collections` is how many the heap has had. */

struct feedback feedback_start(neap_frame_hint hint, uint64_t collections);
/* `reset` is the bytes that the mutator has ever reset. */
struct feedback feedback_adopted(struct feedback known, uint64_t collections, uint64_t reset,
                                 bool result_was_owned);
struct feedback feedback_returned(struct feedback known, uint64_t collections, size_t vacated,
                                  size_t copied);
/* `work` is the slots and entries that were read, or that would have been had it paid. */
struct feedback feedback_looped(struct feedback known, uint64_t collections, size_t vacated,
                                size_t copied, size_t work);
struct feedback feedback_collected(struct feedback known, uint64_t collections);

#endif
