/* Objects whose addresses are given away: hashes, pins, interior pointers, statics and new layouts.
 */
#include "gc/runtime/heap.h"

#include <string.h>

bool neap_object_is_young(const neap_mutator *mutator, const neap_object *object) {
    return reference_is_young(&inner(mutator)->heap->memory.map, (uintptr_t)object);
}

uint32_t neap_identity_hash_slow(neap_mutator *mutator, neap_object *object) {
    return identity_hash(local_of(mutator), object);
}

neap_status neap_pin(neap_mutator *mutator, neap_object *object) {
    struct mutator *const m = inner(mutator);
    LOCKED(m);
    if (object == NULL) {
        return fail(m, NEAP_BAD_ARGUMENT, "a null reference cannot be pinned");
    }
    struct map_entry *const pin =
        map_insert(tables_of(m), pins_of(&m->heap->roots, object), (uintptr_t)object);
    if (pin == NULL) {
        return fail_no_table(m, "a pin");
    }
    pin->value++;
    if (m->heap->cycle.phase == PHASE_MARKING) {
        cycle_shade(m, (uintptr_t)object);
    }
    if (neap_object_is_young(mutator, object)) {
        __atomic_fetch_or(header_of(object), HEADER_PINNED, __ATOMIC_RELAXED);
        if (m->heap->options.step == NEAP_STEP_FRAMES &&
            young_is_above(&m->local.young, header_of(object), &m->local.young.floor)) {
            young_request_floor(&m->local);
        }
    }
    return NEAP_OK;
}

neap_status neap_unpin(neap_mutator *mutator, neap_object *object) {
    struct mutator *const m = inner(mutator);
    LOCKED(m);
    struct map_entry *const pin = map_find(pins_of(&m->heap->roots, object), (uintptr_t)object);
    if (pin == NULL || pin->value == PIN_LEFT_BEHIND) {
        return fail(m, NEAP_BAD_ARGUMENT, "the object at %p is not pinned", object);
    }
    if (--pin->value == 0) {
        pin_forget(&m->heap->roots, pin);
    }
    return NEAP_OK;
}

neap_object *neap_object_stable_copy(neap_mutator *mutator, neap_object *object) {
    struct mutator *const m = inner(mutator);
    if (!neap_object_is_young(mutator, object)) {
        return object;
    }
    LOCKED(m);
    const struct spaces *const spaces = &m->heap->spaces;
    neap_object *const known = stable_copy_of(spaces, object);
    if (known != NULL) {
        return known;
    }
    const uint64_t header = neap_object_header(object);
    const neap_layout *const layout = layout_at(&m->heap->layouts, header_layout_id(header));
    if (!(header & HEADER_LEAF) || layout->stride_bytes == 0) {
        fail(m, NEAP_BAD_ARGUMENT, "a '%.120s' can have no stable copy, as it has %s",
             layout->spec.name, header & HEADER_LEAF ? "no length" : "references");
        return NULL;
    }
    const size_t words = object_words(spaces->layouts, header);
    neap_word *const copy = stable_take(m, layout, 8 * words + hash_growth(header));
    if (copy == NULL) {
        return NULL;
    }
    young_copy(spaces, copy, header_of(object), words);
    *copy &= ~(uint64_t)HEADER_PINNED;
    if (!stable_copy_note(&m->local, object, copy + 1)) {
        fail_no_table(m, "a stable copy");
        return NULL;
    }
    return copy + 1;
}

void neap_heap_hold_still(neap_mutator *mutator) {
    struct mutator *const m = inner(mutator);
    m->holds++;
    young_request_floor(&m->local);
}

void neap_heap_let_move(neap_mutator *mutator) {
    struct mutator *const m = inner(mutator);
    m->holds -= m->holds != 0;
}

neap_object *neap_object_base(neap_mutator *mutator, const void *address) {
    struct mutator *const m = inner(mutator);
    STOPPED(m, NEAP_NO_SLOTS);
    cycle_settle(m);
    return spaces_object_around(&m->heap->spaces, address);
}

void neap_heap_walk(neap_mutator *mutator, neap_walk_function *visit, void *context) {
    struct mutator *const m = inner(mutator);
    STOPPED(m, NEAP_NO_SLOTS);
    cycle_settle(m);
    spaces_walk(&m->heap->spaces, visit, context);
}

void neap_object_discard(neap_mutator *mutator, neap_object *object) {
    const size_t words =
        neap_layout_payload_words(neap_object_layout(mutator, object), neap_object_len(object));
    const size_t bytes = words * sizeof(neap_word);
    const size_t edge = size_min(bytes, os_page_bytes());
    memset(object, 0, edge);
    memset((char *)object + bytes - edge, 0, edge);
    os_release((char *)object, bytes);
    /* It holds no reference now, and a collection that read it would fetch its pages again. */
    struct local *const local = local_of(mutator);
    if (local->young.log.count + local->young.weak.count <= words) {
        log_forget(local, header_of(object), NEAP_HEADER_BYTES + bytes);
    }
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
    if (layout->spec.flags & NEAP_LAYOUT_ALIGN16 && (uintptr_t)(storage + 1) % 16 != 0) {
        fail(m, NEAP_BAD_ARGUMENT,
             "a static '%.120s' would not be 16-byte aligned after a header at %p",
             layout->spec.name, (void *)storage);
        return NULL;
    }
    if (map_insert(tables_of(m), &m->heap->roots.statics, (uintptr_t)(storage + 1)) == NULL) {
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
    if (layout->spec.shape == NEAP_SHAPE_BOXED || old->spec.shape == NEAP_SHAPE_BOXED) {
        return "one is Boxed";
    }
    if (layout->fixed_words != old->fixed_words || layout->stride_bytes != old->stride_bytes) {
        return "their sizes differ";
    }
    if ((layout->spec.flags ^ old->spec.flags) & NEAP_LAYOUT_ALIGN16) {
        return "their alignments differ";
    }
    if (before->drop != after->drop || before->drop_with != after->drop_with ||
        before->owned_bytes != after->owned_bytes) {
        return "their drops differ";
    }
    if (neap_object_is_young(mutator, object) &&
        !layout_may_be_young(layout, neap_object_len(object))) {
        return "the object is young";
    }
    return NULL;
}

neap_status neap_object_set_layout(neap_mutator *mutator, neap_object *object,
                                   const neap_layout *layout) {
    if (object_checked_words(inner(mutator), layout, 0) == 0) {
        return neap_last_error(mutator)->status;
    }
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
    LOCKED(inner(mutator));
    if (!(layout->header & HEADER_LEAF) &&
        reference_is_stable(map_of(inner(mutator)), (uintptr_t)object)) {
        cells_admit_references(stable_of(inner(mutator)),
                               reference_page(map_of(inner(mutator)), (uintptr_t)object));
    }
    __atomic_fetch_xor(header_of(object), old->header ^ layout->header, __ATOMIC_RELAXED);
    return NEAP_OK;
}
