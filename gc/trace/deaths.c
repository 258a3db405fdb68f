/* What happens when an object dies: its finalizers are queued, and in the end it is dropped. */
#include "gc/trace/roots.h"

enum {
    DROP_STEPS = 16 /* a drop may well make a system call */
};

static void append(struct finalizer_queue *queue, struct finalizer_queue more) {
    if (more.first != NULL) {
        *(queue->first != NULL ? &queue->last->next : &queue->first) = more.first;
        queue->last = more.last;
        queue->last->next = NULL;
        queue->count += more.count;
    }
}

struct finalizer **finalizers_condemn(struct roots *roots, struct finalizer **link, size_t count) {
    for (struct finalizer *finalizer; (finalizer = *link) != NULL;) {
        if (count-- == 0) {
            return link;
        }
        if (stable_found_dead(&roots->spaces->stable, (uintptr_t)finalizer->object)) {
            *link = finalizer->next;
            append(&roots->condemned, (struct finalizer_queue){finalizer, finalizer, 1});
        } else {
            link = &finalizer->next;
        }
    }
    return NULL;
}

void finalizers_queue_all(struct roots *roots) {
    for (struct finalizer *finalizer; (finalizer = roots->attached) != NULL;) {
        roots->attached = finalizer->next;
        append(&roots->queued, (struct finalizer_queue){finalizer, finalizer, 1});
    }
}

bool finalizers_dequeue(struct roots *roots, struct finalizer *finalizer) {
    struct finalizer *const first = roots->queued.first;
    if (first == NULL) {
        return false;
    }
    *finalizer = *first;
    roots->walk.finalizer = roots->walk.finalizer != first ? roots->walk.finalizer : NULL;
    roots->queued.first = first->next;
    roots->queued.count--;
    pool_give(&roots->finalizers, first);
    return true;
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

bool drop_object(const struct roots *roots, neap_object *object) {
    const neap_operations *const operations = object_operations(roots->spaces->layouts, object);
    if (operations->drop != NULL) {
        operations->drop(object);
    }
    if (operations->drop_with != NULL) {
        operations->drop_with(object, roots->spaces->memory->hooks->context);
    }
    return operations_drop(operations);
}

bool drop_dead(struct roots *roots, struct dropping *dropping, size_t steps) {
    for (; dropping->next < roots->droppable.count; dropping->next++) {
        if (steps == 0) {
            return false;
        }
        neap_object *const object = roots->droppable.items[dropping->next];
        const neap_operations *const operations = object_operations(roots->spaces->layouts, object);
        roots->droppable.items[dropping->next] = NULL;
        steps--;
        if (!stable_found_dead(&roots->spaces->stable, (uintptr_t)object)) {
            roots->droppable.items[dropping->kept++] = object;
            if (operations->owned_bytes != NULL) {
                dropping->owned +=
                    size_min(operations->owned_bytes(object), SIZE_MAX - dropping->owned);
            }
        } else if (drop_object(roots, object)) {
            steps = size_less(steps, DROP_STEPS);
        }
    }
    roots->droppable.count = dropping->kept;
    return true;
}
