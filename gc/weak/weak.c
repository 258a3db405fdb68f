/* Reading a weak slot, and weak references and ephemerons as objects. */
#include "gc/runtime/heap.h"

neap_word neap_weak_load_slow(neap_mutator *mutator, const neap_word *slot,
                              const neap_weakness *weakness) {
    struct mutator *const m = inner(mutator);
    LOCKED(m);
    return phase_holds_sweep(m->heap->cycle.phase) && weak_is_dead(&m->heap->spaces, slot, weakness)
               ? 0
               : *slot;
}

static const neap_weakness early = {.repr = NEAP_REPR_REF};
static const neap_weakness late = {.repr = NEAP_REPR_REF, .after_finalizers = true};

static void trace_weak_object(neap_object *object, neap_tracer *tracer) {
    neap_trace_weak(tracer, object, &early);
}

static void trace_ephemeron_object(neap_object *object, neap_tracer *tracer) {
    neap_word *const words = object;
    neap_trace_ephemeron(tracer, &words[0], &late, &words[1], NEAP_REPR_REF);
}

NEAP_DESCRIPTOR(weak_descriptor, neap_weak, "Weak", .flags = NEAP_LAYOUT_OPAQUE,
                .operations = {.trace = trace_weak_object});
NEAP_PAYLOAD(weak_type, neap_weak, weak_descriptor);
NEAP_DESCRIPTOR(ephemeron_descriptor, neap_ephemeron, "Ephemeron", .flags = NEAP_LAYOUT_OPAQUE,
                .operations = {.trace = trace_ephemeron_object});
NEAP_PAYLOAD(ephemeron_type, neap_ephemeron, ephemeron_descriptor);

neap_weak *neap_weak_new(neap_mutator *mutator, neap_object *target) {
    NEAP_ROOTS(mutator, &target);
    return NEAP_NEW(mutator, weak_type, (neap_weak){target});
}

neap_ephemeron *neap_ephemeron_new(neap_mutator *mutator, neap_object *key, neap_object *value) {
    NEAP_ROOTS(mutator, &key, &value);
    return NEAP_NEW(mutator, ephemeron_type, (neap_ephemeron){key, value});
}

neap_object *neap_weak_target(neap_mutator *mutator, const neap_weak *weak) {
    return (neap_object *)neap_weak_load(mutator, (const neap_word *)&weak->target, &early);
}

neap_ephemeron neap_ephemeron_load(neap_mutator *mutator, const neap_ephemeron *ephemeron) {
    const neap_word *const key = (const neap_word *)&ephemeron->key;
    return neap_weak_load(mutator, key, &late) == *key ? *ephemeron : (neap_ephemeron){NULL, NULL};
}
