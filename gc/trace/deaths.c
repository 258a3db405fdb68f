/* What happens when an object dies: its finalizers are queued, and in the end it is dropped. */
#include "gc/trace/roots.h"

static void append(struct finalizer_queue *queue, struct finalizer_queue more) {
    if (more.first != NULL) {
        *(queue->first != NULL ? &queue->last->next : &queue->first) = more.first;
        queue->last = more.last;
        queue->last->next = NULL;
        queue->count += more.count;
    }
}

void finalizers_condemn(struct roots *roots, bool takes_all) {
    const struct address_map map = *spaces_map(roots->spaces);
    for (struct finalizer **link = &roots->attached; *link != NULL;) {
        struct finalizer *const finalizer = *link;
        if (!takes_all && reference_is_live(&map, (uintptr_t)finalizer->object)) {
            link = &finalizer->next;
        } else {
            *link = finalizer->next;
            append(&roots->condemned, (struct finalizer_queue){finalizer, finalizer, 1});
        }
    }
}

void finalizers_queue_condemned(struct roots *roots) {
    append(&roots->queued, roots->condemned);
    roots->condemned = (struct finalizer_queue){0};
}

void finalizers_trace(struct finalizer *first, neap_tracer *tracer) {
    for (struct finalizer *finalizer = first; finalizer != NULL; finalizer = finalizer->next) {
        tracer->class->slots(tracer, neap_slots_of(&finalizer->object, 1, NEAP_REPR_REF));
    }
}

size_t drop_dead(struct roots *roots, size_t most) {
    size_t kept = 0;
    size_t owned = 0;
    for (size_t i = 0; i < roots->droppable.count; i++) {
        neap_object *const object = roots->droppable.items[i];
        const neap_operations *const operations = object_operations(roots->spaces->layouts, object);
        if (reference_is_live(spaces_map(roots->spaces), (uintptr_t)object)) {
            roots->droppable.items[kept++] = object;
            if (operations->owned_bytes != NULL) {
                owned += size_min(operations->owned_bytes(object), most - owned);
            }
        } else if (operations->drop != NULL) {
            operations->drop(object);
        }
    }
    roots->droppable.count = kept;
    return owned;
}
