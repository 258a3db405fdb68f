/* The verifier: a census, the log's invariant, and a trace that shares no state with the marker.
 *
 * It changes nothing that the collector reads, and its memory is not charged to the heap. */
#ifndef GC_CHECK_VERIFY_H
#define GC_CHECK_VERIFY_H

#include "gc/check/fault.h"

/* Where the client stands. */
enum moment {
    MOMENT_POLL,
    MOMENT_RETURN, /* before it: the innermost frame's locals and scopes are dead */
    MOMENT_LOOP,
};

struct inspection {
    enum moment moment;
    neap_slots handed;
    size_t held_pages; /* in use, but by no object */
    bool audits;       /* looks for addresses in words that are not declared references */
    /* Results. */
    struct fault fault;
    uint64_t work;
};

/* Returns whether the heap is sound. Every other mutator must be stopped. */
bool inspect(struct mutator *m, struct inspection *inspection);

/* Checks up to `most` of the innermost root scopes. `stack_end` is the lowest address of the C
 * stack, or null if that is not known. */
bool scopes_are_open(const struct mutator *m, size_t most, const void *stack_end,
                     struct fault *fault);

#endif
