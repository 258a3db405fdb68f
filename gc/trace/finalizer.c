/* What happens when an object dies: its finalizers are queued, and in the end it is dropped. */
#include "gc/trace/tracer.h"

neap_status neap_finalizer_attach(neap_mutator *mutator, neap_object *object,
                                  neap_finalizer *finalize, void *context) {
    struct mutator *const m = inner(mutator);
    LOCKED(m);
    struct roots *const roots = &m->heap->roots;
    if (object == NULL || finalize == NULL) {
        return fail(m, NEAP_BAD_ARGUMENT, "a finalizer needs an object and a function");
    }
    struct finalizer *const finalizer = pool_take(m->heap, &roots->finalizers, sizeof *finalizer);
    if (finalizer == NULL) {
        return fail_no_table(m, "a finalizer");
    }
    *finalizer = (struct finalizer){NULL, roots->attached, finalize, context};
    roots->attached = finalizer;
    neap_store(mutator, (neap_word *)&finalizer->object, object);
    return NEAP_OK;
}

static void enqueue(struct roots *roots, struct finalizer *finalizer) {
    finalizer->next = NULL;
    *(roots->queued != NULL ? &roots->last_queued->next : &roots->queued) = finalizer;
    roots->last_queued = finalizer;
    roots->queued_count++;
}

void finalizers_condemn(neap_heap *heap) {
    struct finalizer **end = &heap->roots.condemned;
    for (struct finalizer **link = &heap->roots.attached; *link != NULL;) {
        struct finalizer *const finalizer = *link;
        if (space_is_live(&heap->space, (uintptr_t)finalizer->object)) {
            link = &finalizer->next;
        } else {
            *link = finalizer->next;
            *end = finalizer;
            end = &finalizer->next;
        }
    }
    *end = NULL;
}

static void enqueue_all(struct roots *roots, struct finalizer **list) {
    while (*list != NULL) {
        struct finalizer *const finalizer = *list;
        *list = finalizer->next;
        enqueue(roots, finalizer);
    }
}

void finalizers_queue_condemned(struct roots *roots) {
    enqueue_all(roots, &roots->condemned);
}

void neap_finalizers_queue_all(neap_mutator *mutator) {
    LOCKED(inner(mutator));
    struct roots *const roots = &inner(mutator)->heap->roots;
    enqueue_all(roots, &roots->condemned);
    enqueue_all(roots, &roots->attached);
}

void finalizers_trace(struct finalizer *first, neap_tracer *tracer) {
    for (struct finalizer *finalizer = first; finalizer != NULL; finalizer = finalizer->next) {
        neap_trace_ref(tracer, &finalizer->object);
    }
}

size_t neap_finalizers_pending(const neap_mutator *mutator) {
    LOCKED(inner(mutator));
    return inner(mutator)->heap->roots.queued_count;
}

static bool dequeue(struct mutator *m, struct finalizer *finalizer) {
    LOCKED(m);
    struct roots *const roots = &m->heap->roots;
    if (roots->queued == NULL) {
        return false;
    }
    *finalizer = *roots->queued;
    pool_give(&roots->finalizers, roots->queued);
    roots->queued = finalizer->next;
    roots->queued_count--;
    return true;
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

void drop_dead(neap_heap *heap) {
    struct roots *const roots = &heap->roots;
    size_t kept = 0;
    size_t owned = 0;
    for (size_t i = 0; i < roots->droppable.count; i++) {
        neap_object *const object = roots->droppable.items[i];
        const neap_operations *const operations =
            &object_layout(&heap->layouts, object)->public.spec.operations;
        if (space_is_live(&heap->space, (uintptr_t)object)) {
            roots->droppable.items[kept++] = object;
            if (operations->owned_bytes != NULL) {
                owned = outside_sum(owned, operations->owned_bytes(object));
            }
        } else if (operations->drop != NULL) {
            operations->drop(object);
        }
    }
    roots->droppable.count = kept;
    heap->pacer.external_owned = owned;
}
