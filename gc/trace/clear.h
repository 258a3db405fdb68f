/* Clearing the weak slots whose targets a marking did not reach. */
#ifndef GC_TRACE_CLEAR_H
#define GC_TRACE_CLEAR_H

#include "gc/trace/tracer.h"

struct clearer {
    neap_tracer tracer;
    bool before_finalizers; /* the dead that have finalizers are yet to be marked again */
    bool cleared_any;
    struct clearing *clearing; /* where it has got to, if it works in slices */
};

struct clearer clearer_for(struct mutator *m);

/* Goes on with the stable holders that a sliced cycle left, and returns whether all are done. */
bool clear_slice(struct mutator *m, size_t steps);

#endif
