/* What a trace function, a frame tracer or a root callback calls to report its slots.
 *
 * It may be called several times in one collection, on any of the heap's marking threads and on two
 * at once, and must report the same slots each time. A reported slot may be rewritten before the
 * call returns. */
#ifndef NEAP_TRACE_H
#define NEAP_TRACE_H

#include <neap/base.h>

NEAP_BEGIN_DECLS

NEAP_API void neap_trace_slots(neap_tracer *tracer, neap_slots slots);

/* Reports one pointer variable, by its address. */
NEAP_INLINE void neap_trace_ref(neap_tracer *tracer, void *slot) {
    neap_trace_slots(tracer, neap_slots_of(slot, 1, NEAP_REPR_REF));
}

/* Reports one value of a layout, whose words start at `words`. */
NEAP_API void neap_trace_value(neap_tracer *tracer, const neap_layout *layout, neap_word *words);

typedef struct neap_range {
    size_t first;
    size_t end;
} neap_range;

/* Which of a table's `count` entries to report in this call. A trace function that asks, once, lets
 * markers share a large table and take it in slices. What lies outside the table is reported every
 * time. */
NEAP_API neap_range neap_trace_range(neap_tracer *tracer, size_t count);

/* While objects are moving, a trace function may read its own payload and memory outside the heap,
 * but no other object. Reporting a weak slot as strong is then always safe. */
NEAP_API bool neap_tracer_is_moving(const neap_tracer *tracer);

NEAP_API neap_mutator *neap_tracer_mutator(const neap_tracer *tracer);

NEAP_END_DECLS

#endif
