/* Objects whose addresses are given away: pins, interior pointers, statics and new layouts. */
#include "gc/heap/survey.h"

bool neap_object_is_young(const neap_mutator *mutator, const neap_object *object) {
    return space_is_young(&inner(mutator)->heap->space, (uintptr_t)object);
}

static struct map *pins_of(struct mutator *m, const neap_object *object) {
    return neap_object_is_young(&m->public, object)
               ? &young_owner(m->heap, header_of(object))->young.pins
               : &m->heap->roots.pins;
}

neap_status neap_pin(neap_mutator *mutator, neap_object *object) {
    struct mutator *const m = inner(mutator);
    LOCKED(m);
    if (object == NULL) {
        return fail(m, NEAP_BAD_ARGUMENT, "a null reference cannot be pinned");
    }
    struct map_entry *const pin = map_insert(m->heap, pins_of(m, object), (uintptr_t)object);
    if (pin == NULL) {
        return fail_no_table(m, "a pin");
    }
    pin->value++;
    if (neap_object_is_young(mutator, object)) {
        __atomic_fetch_or(header_of(object), HEADER_PINNED, __ATOMIC_RELAXED);
        if (young_is_above(&m->young, header_of(object), &m->young.floor)) {
            young_request_floor(m);
        }
    }
    return NEAP_OK;
}

static void forget_pin(struct mutator *m, struct map_entry *pin) {
    neap_object *const object = (neap_object *)pin->key;
    if (neap_object_is_young(&m->public, object)) {
        __atomic_fetch_and(header_of(object), ~(uint64_t)HEADER_PINNED, __ATOMIC_RELAXED);
    }
    map_remove(m->heap, pins_of(m, object), pin);
}

neap_status neap_unpin(neap_mutator *mutator, neap_object *object) {
    struct mutator *const m = inner(mutator);
    LOCKED(m);
    struct map_entry *const pin = map_find(pins_of(m, object), (uintptr_t)object);
    if (pin == NULL || pin->value == PIN_LEFT_BEHIND) {
        return fail(m, NEAP_BAD_ARGUMENT, "the object at %p is not pinned", object);
    }
    if (--pin->value == 0) {
        forget_pin(m, pin);
    }
    return NEAP_OK;
}

void neap_heap_hold_still(neap_mutator *mutator) {
    struct mutator *const m = inner(mutator);
    m->holds++;
    young_request_floor(m);
}

void neap_heap_let_move(neap_mutator *mutator) {
    struct mutator *const m = inner(mutator);
    m->holds -= m->holds != 0;
}

void pins_forget_released(struct mutator *m) {
    struct map *const pins = &m->young.pins;
    /* A removal moves other entries into its place, and may shrink the table. */
    for (size_t at = 0, capacity = pins->capacity; at < capacity;) {
        if (pins->entries[at].value != PIN_LEFT_BEHIND) {
            at++;
            continue;
        }
        forget_pin(m, &pins->entries[at]);
        if (pins->capacity != capacity) {
            capacity = pins->capacity;
            at = 0;
        }
    }
}

struct search {
    const neap_heap *heap;
    const char *address;
    neap_object *found;
};

static bool is_elsewhere(neap_object *object, void *context) {
    struct search *const search = context;
    const neap_word *const header = header_of(object);
    if ((uintptr_t)search->address - (uintptr_t)header >=
        8 * object_words(&search->heap->layouts, *header)) {
        return true;
    }
    search->found = neap_object_layout_id(object) != NEAP_BUILTIN_FREE ? object : NULL;
    return false;
}

neap_object *neap_object_base(neap_mutator *mutator, const void *address) {
    struct mutator *const m = inner(mutator);
    STOPPED(m, NEAP_NO_SLOTS);
    cycle_settle(m);
    const struct space *const space = &m->heap->space;
    const size_t offset = space_offset(space, address);
    if (offset >= m->heap->stable.frontier * UNIT_BYTES ||
        !bits_test(space->used_pages, offset / PAGE_BYTES)) {
        return NULL;
    }
    struct search search = {m->heap, address, NULL};
    size_t index = offset / UNIT_BYTES;
    if (space->units[index].flags & UNIT_BLOCK) {
        runs_expose(m, index);
        heap_seal(m->heap);
        walk_unit(m->heap, index, 0, is_elsewhere, &search);
        return search.found;
    }
    /* A large object starts in this unit, or in the nearest one below that has any start. */
    if (walk_unit(m->heap, index, 0, is_elsewhere, &search) && index != 0) {
        while (--index != 0 && space->units[index].starts == 0) {
        }
        if (space->units[index].starts != 0) {
            walk_unit(m->heap, index, 0, is_elsewhere, &search);
        }
    }
    return search.found;
}

neap_status neap_object_make_immortal(neap_mutator *mutator, neap_object *object) {
    return neap_handle_new(mutator, object) != NULL ? NEAP_OK : neap_last_error(mutator)->status;
}

neap_object *neap_object_make_static(neap_mutator *mutator, neap_word *storage,
                                     const neap_layout *layout, size_t len) {
    struct mutator *const m = inner(mutator);
    LOCKED(m);
    if (object_checked_words(m, layout, len) == 0) {
        return NULL;
    }
    if (map_insert(m->heap, &m->heap->roots.statics, (uintptr_t)(storage + 1)) == NULL) {
        fail_no_table(m, "a static object");
        return NULL;
    }
    *storage = header_with_len(layout->header, len);
    neap_store_whole(mutator, storage + 1);
    return storage + 1;
}

static const char *relayout_fault(const neap_mutator *mutator, const neap_object *object,
                                  const neap_layout *old, const neap_layout *layout) {
    const neap_operations *const before = &old->spec.operations;
    const neap_operations *const after = &layout->spec.operations;
    if (layout->spec.shape == NEAP_SHAPE_FREE || layout->spec.shape == NEAP_SHAPE_BOXED ||
        old->spec.shape == NEAP_SHAPE_BOXED) {
        return "one is Free or Boxed";
    }
    if (layout->fixed_words != old->fixed_words || layout->stride_bytes != old->stride_bytes) {
        return "their sizes differ";
    }
    if ((layout->spec.flags ^ old->spec.flags) & NEAP_LAYOUT_ALIGN16) {
        return "their alignments differ";
    }
    if (before->drop != after->drop || before->owned_bytes != after->owned_bytes) {
        return "their drops differ";
    }
    if (layout->spec.flags & NEAP_LAYOUT_BORN_STABLE && neap_object_is_young(mutator, object)) {
        return "the object is young";
    }
    return NULL;
}

neap_status neap_object_set_layout(neap_mutator *mutator, neap_object *object,
                                   const neap_layout *layout) {
    const neap_layout *const old = neap_object_layout(mutator, object);
    const char *const fault = relayout_fault(mutator, object, old, layout);
    if (fault != NULL) {
        return fail(inner(mutator), NEAP_BAD_ARGUMENT, "layout '%.120s' cannot become '%.120s': %s",
                    old->spec.name, layout->spec.name, fault);
    }
    neap_store_whole(mutator, object);
    neap_word *const words = object;
    const size_t count = neap_layout_payload_words(layout, neap_object_len(object));
    bool loses_refs = old->spec.operations.trace != NULL &&
                      old->spec.operations.trace != layout->spec.operations.trace;
    for (size_t i = 0; i < count; i++) {
        const neap_repr before = layout_repr_at(old, i);
        const neap_repr after = layout_repr_at(layout, i);
        loses_refs |= before != after && neap_repr_may_be_ref(before);
        if (before != after && neap_repr_may_be_ref(after)) {
            words[i] = 0;
        }
    }
    if (loses_refs) {
        neap_store_forget(mutator, object, count * sizeof(neap_word));
    }
    __atomic_fetch_xor(header_of(object), old->header ^ layout->header, __ATOMIC_RELAXED);
    return NEAP_OK;
}
