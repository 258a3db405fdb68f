/* The calls that reach the table of layouts through a mutator. */
#include "gc/runtime/heap.h"

static const neap_layout *after_registering(struct mutator *m, const neap_layout *layout) {
    if (layout == NULL && m->error.status == NEAP_RETRY) {
        fail_no_table(m, "a layout");
    }
    m->heap->has_weak_slots |= layout != NULL && layout->spec.operations.trace != NULL;
    return layout;
}

const neap_layout *neap_layout_register(neap_mutator *mutator, const neap_layout_spec *spec) {
    struct mutator *const m = inner(mutator);
    LOCKED(m);
    return after_registering(m,
                             layouts_add((struct registrar){&m->heap->layouts, &m->error}, spec));
}

const neap_layout *neap_descriptor_layout(neap_mutator *mutator,
                                          const neap_descriptor *descriptor) {
    struct mutator *const m = inner(mutator);
    if (neap_descriptor_find(mutator, descriptor) <= NEAP_PLACE_NONE) {
        return &m->heap->layouts
                    .layouts[header_layout_id(neap_descriptor_header(mutator, descriptor))]
                    ->public;
    }
    LOCKED(m);
    const neap_layout *const layout = after_registering(
        m, layouts_describe((struct registrar){&m->heap->layouts, &m->error}, descriptor));
    if (layout != NULL) {
        const neap_descriptor_place place =
            layout->inline_bytes > NEAP_MAX_INLINE_BYTES  ? NEAP_PLACE_NONE
            : m->local.supply.cursors == mutator->cursors ? NEAP_PLACE_CELLS
                                                          : NEAP_PLACE_ARENA;
        mutator->descriptors[neap_descriptor_index(descriptor)] = (uintptr_t)descriptor + place;
        mutator->descriptor_headers[neap_descriptor_index(descriptor)] = (uint32_t)layout->header;
    }
    return layout;
}

/* This needs no memory, since a descriptor that is not registered has no objects. */
bool neap_object_is_slow(neap_mutator *mutator, const neap_object *object,
                         const neap_descriptor *descriptor) {
    if (object == NULL) {
        return false;
    }
    const neap_layout *const layout = neap_object_layout(mutator, object);
    return descriptor->builtin != NEAP_BUILTIN_FREE ? layout->id == descriptor->builtin
                                                    : layout->descriptor == descriptor;
}

const neap_layout *neap_layout_at(const neap_mutator *mutator, uint32_t id) {
    return layout_at(&inner(mutator)->heap->layouts, id);
}

const neap_layout *neap_object_layout(const neap_mutator *mutator, const neap_object *object) {
    return neap_layout_at(mutator, neap_object_layout_id(object));
}
