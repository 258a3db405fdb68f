/* The tracer that client callbacks report to, and the walks over an object's slots that feed it.
 * Marking, copying and checking are each a class of tracer. */
#ifndef GC_LAYOUT_TRACER_H
#define GC_LAYOUT_TRACER_H

#include "gc/layout/table.h"

#include <neap/trace.h>
#include <neap/weak.h>

enum {
    SLICE_WORDS = 512, /* of an array, or entries of a table, that are taken at once */
    REPORT_WORDS = 6,  /* that take as long to scan as a call of a tracer does */
};

struct tracer_class {
    void (*slots)(neap_tracer *tracer, neap_slots slots);
    /* If either is null, its slots are reported as strong. */
    void (*weak)(neap_tracer *tracer, neap_word *slot, const neap_weakness *weakness);
    void (*ephemeron)(neap_tracer *tracer, neap_word *key, const neap_weakness *weakness,
                      neap_slots value);
    bool moves;
    /* If this is null, a table is reported whole. */
    neap_range (*range)(neap_tracer *tracer, size_t count);
    /* If this is null, every frame is traced at once. */
    void (*stack)(neap_tracer *tracer, neap_fiber *fiber);
};

struct neap_tracer {
    const struct tracer_class *class;
    const struct layout_table *layouts;
    neap_mutator *mutator;
    neap_object *holder; /* whose slots are being reported, or null for roots */
    bool skips_stacks;   /* a fiber, as an object, reports its owner alone */
    uint64_t frames;
    uint64_t reported; /* words, for a class that counts them */
};

/* Counts a report as its words, and some more for the call. */
static inline void tracer_count(neap_tracer *tracer, size_t words) {
    tracer->reported += words + REPORT_WORDS;
}

/* Reports every slot of an object. */
void trace_object(neap_tracer *tracer, neap_object *object);
/* Reports a wide fixed part, a boxed value, and what a trace function does. */
void trace_beyond_plan(neap_tracer *tracer, neap_object *object, const struct plan *plan);
void trace_elements(neap_tracer *tracer, neap_object *object, size_t first, size_t end);
/* Reports what the layout says of the first `count` words of a payload. */
void trace_words(neap_tracer *tracer, const neap_layout *layout, neap_word *words, size_t count);

/* The address in a slot that a client reported, which may be of any representation, or zero. */
static inline uintptr_t reported_target(const neap_tracer *tracer, const neap_word *slot,
                                        neap_repr repr) {
    return neap_repr_may_be_ref(repr) ? slot_target(tracer->layouts, slot, repr) : 0;
}

#endif
