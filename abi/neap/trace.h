/* What a trace function, a frame tracer or a root callback calls to report its slots.
 *
 * It may be called several times in one collection, on any of the heap's marking threads and on two
 * at once, and must report the same slots each time. A reported slot may be rewritten before the
 * call returns. */
#ifndef NEAP_TRACE_H
#define NEAP_TRACE_H

#include <neap/macros.h>

NEAP_BEGIN_DECLS

NEAP_API void neap_trace_slots(neap_tracer *tracer, neap_slots slots);

/* Reports one pointer variable, by its address. An argument that is not the address of a pointer or
 * of a neap_word is an error, unless it is a `void *`. */
NEAP_INLINE void neap_trace_ref(neap_tracer *tracer, void *slot) {
    neap_trace_slots(tracer, neap_slots_of(slot, 1, NEAP_REPR_REF));
}

#define neap_trace_ref(tracer, ...)                                                                \
    __extension__({                                                                                \
        NEAP_ASSERT_(NEAP_LEADS_TO_POINTER_(~, NEAP_AS_SLOT_((__VA_ARGS__))),                      \
                     "neap_trace_ref takes the address of a pointer variable: is an & missing?");  \
        (neap_trace_ref)(tracer, __VA_ARGS__);                                                     \
    })

#define NEAP_LEADS_TO_POINTER_(unused, address)                                                    \
    (__builtin_classify_type(*(__typeof__(&*(address)))0) == __builtin_classify_type((void *)0))

/* NEAP_AS_SLOT_ is never evaluated. It turns the types that may lead to any slot into `void **`. */
#ifdef __cplusplus
extern "C++" {
template <typename T> T *neap_as_slot_(T *);
void **neap_as_slot_(void *);
void **neap_as_slot_(uint64_t *);
}
#define NEAP_AS_SLOT_(address) neap_as_slot_(address)
#else
#define NEAP_AS_SLOT_(address)                                                                     \
    _Generic(address, void * : (void **)0, uint64_t * : (void **)0, default : address)
#endif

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
 * but no other object. Reporting a weak slot as strong is then always safe, and so is leaving out a
 * slot whose target is stable. */
NEAP_API bool neap_tracer_is_moving(const neap_tracer *tracer);

NEAP_API neap_mutator *neap_tracer_mutator(const neap_tracer *tracer);

/* Has the layout audit pass over one word of every object of a layout, for a field that holds an
 * object's address on purpose. `offset` is in bytes from the start of the payload; one within the
 * first element stands for that word of every element. Returns NEAP_BAD_ARGUMENT if the layout has
 * no such word, and NEAP_OUT_OF_MEMORY. */
NEAP_API neap_status neap_audit_exempt(neap_mutator *mutator, const neap_layout *layout,
                                       size_t offset);

NEAP_END_DECLS

#endif
