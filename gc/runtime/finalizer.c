/* Attaching finalizers, and running those that collections have queued. */
#include "gc/runtime/heap.h"

neap_status neap_finalizer_attach(neap_mutator *mutator, neap_object *object,
                                  neap_finalizer *finalize, void *context) {
    struct mutator *const m = inner(mutator);
    LOCKED(m);
    struct roots *const roots = &m->heap->roots;
    if (object == NULL || finalize == NULL) {
        return fail(m, NEAP_BAD_ARGUMENT, "a finalizer needs an object and a function");
    }
    struct finalizer *const finalizer =
        pool_take(tables_of(m), &roots->finalizers, sizeof *finalizer);
    if (finalizer == NULL) {
        return fail_no_table(m, "a finalizer");
    }
    *finalizer = (struct finalizer){NULL, roots->attached, finalize, context};
    roots->attached = finalizer;
    neap_store(mutator, (neap_word *)&finalizer->object, object);
    m->heap->pacer.attached += sizeof *finalizer;
    heap_watch(m, sizeof *finalizer);
    return NEAP_OK;
}

void neap_finalizers_queue_all(neap_mutator *mutator) {
    struct mutator *const m = inner(mutator);
    LOCKED(m);
    if (phase_holds_sweep(m->heap->cycle.phase)) {
        STOPPED(m, NEAP_NO_SLOTS);
        cycle_settle(m);
    }
    finalizers_queue_all(&m->heap->roots);
}

size_t neap_finalizers_pending(const neap_mutator *mutator) {
    LOCKED(inner(mutator));
    return inner(mutator)->heap->roots.queued.count;
}

static bool dequeue(struct mutator *m, struct finalizer *finalizer) {
    LOCKED(m);
    return finalizers_dequeue(&m->heap->roots, finalizer);
}

size_t neap_finalizers_run(neap_mutator *mutator, size_t most) {
    struct mutator *const m = inner(mutator);
    if (m->finalizing) {
        return 0;
    }
    size_t ran = 0;
    m->finalizing = true;
    for (struct finalizer finalizer; ran < most && dequeue(m, &finalizer); ran++) {
        finalizer.finalize(mutator, finalizer.object, finalizer.context);
    }
    m->finalizing = false;
    return ran;
}
