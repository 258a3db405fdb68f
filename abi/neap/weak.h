/* Weak references and ephemerons, as slots of a client's own tables and as ready-made objects.
 *
 * A full collection clears every weak slot whose target is dead, by writing zero to its word. A
 * boundary or a minor collection may do so sooner. */
#ifndef NEAP_WEAK_H
#define NEAP_WEAK_H

#include <neap/mutator.h>

NEAP_BEGIN_DECLS

/* How a kind of weak slot behaves. It must outlive the heap, so it is usually static. */
typedef struct neap_weakness {
    neap_repr repr;
    /* The slot keeps a target that is resurrected for its finalizer, until it dies again. */
    bool after_finalizers;
    /* Optional. Called once the slot is zero, with the object whose trace function reported it, or
     * null for a root callback. It may write only scalars and nulls, to what that reports. */
    void (*cleared)(neap_object *holder, neap_word *slot);
} neap_weakness;

/* Reports a weak slot from a trace function or a root callback, which decides anew each time. */
NEAP_API void neap_trace_weak(neap_tracer *tracer, neap_word *slot, const neap_weakness *weakness);

/* Reports a weak key, and a value that is alive only while the key is. Both are cleared together,
 * by a full collection, and the notice is for the key's slot. Rather than take quadratic time over
 * a long chain of them in a full heap, that collection keeps some values of dead keys until
 * the next. */
NEAP_API void neap_trace_ephemeron(neap_tracer *tracer, neap_word *key,
                                   const neap_weakness *weakness, neap_word *value,
                                   neap_repr value_repr);

/* The barrier for a slot that is always reported weak. Unlike neap_store it is no escape, so a
 * frame that interns a string still resets, and that clears the slot. `holder` is the object that
 * reports the slot, or null for a root callback. For a paired value, write the tag first. Never
 * collects. */
NEAP_API void neap_store_weak(neap_mutator *mutator, neap_object *holder, neap_word *slot,
                              neap_word word, const neap_weakness *weakness);

NEAP_API neap_word neap_weak_load_slow(neap_mutator *mutator, const neap_word *slot,
                                       const neap_weakness *weakness);

/* Reads a weak slot, as zero if a collection is about to clear it. Never collects.
 *
 * Plain reads are as good unless the heap has `loads_weak_slots`. That is a promise of three
 * things: every weak slot is read this way, even to be moved; an ephemeron's value is read only if
 * its key is not zero, and is stored again whenever the key is; and neap_store_whole comes before a
 * weak slot becomes strong, and may then clear it. */
NEAP_INLINE neap_word neap_weak_load(neap_mutator *mutator, const neap_word *slot,
                                     const neap_weakness *weakness) {
    return NEAP_LIKELY(mutator->weak_guard == 0) ? *slot
                                                 : neap_weak_load_slow(mutator, slot, weakness);
}

/* The members are null once cleared, which comes before any resurrection for
 * a weak reference and after it for an ephemeron. */
typedef struct neap_weak {
    neap_object *target;
} neap_weak;

typedef struct neap_ephemeron {
    neap_object *key;
    neap_object *value;
} neap_ephemeron;

/* These read them as neap_weak_load does. */
NEAP_API neap_object *neap_weak_target(neap_mutator *mutator, const neap_weak *weak);
NEAP_API neap_ephemeron neap_ephemeron_load(neap_mutator *mutator, const neap_ephemeron *ephemeron);

/* These fail, and may collect, as any allocation does. The arguments survive that collection. */
NEAP_API neap_weak *neap_weak_new(neap_mutator *mutator, neap_object *target);
NEAP_API neap_ephemeron *neap_ephemeron_new(neap_mutator *mutator, neap_object *key,
                                            neap_object *value);

NEAP_END_DECLS

#endif
