/* A holder that the snapshot does not know is new, and may be filled in with plain stores. */
#include "gc/check/snapshot.h"

enum {
    WORK_PER_ENTRY = 4
};

static uint64_t holder_key(const neap_object *holder) {
    return (uintptr_t)holder + 1;
}

static bool record(struct map *map, uint64_t key, uint64_t value) {
    struct map_entry *const entry = map_insert(UNCHARGED, map, key);
    if (entry != NULL) {
        entry->value = value;
    }
    return entry != NULL;
}

static void reach(void *context, const neap_object *object) {
    struct snapshot *const snapshot = context;
    if (snapshot->renews &&
        neap_layout_may_hold_refs(&object_layout(&snapshot->m->heap->layouts, object)->public)) {
        snapshot->renews = record(&snapshot->next, holder_key(object), true);
    }
}

static bool approve(void *context, const struct edge *edge) {
    struct snapshot *const snapshot = context;
    if (edge_stack(snapshot->m, edge) != NULL) {
        return true; /* a frame writes its own locals freely */
    }
    snapshot->renews =
        snapshot->renews && record(&snapshot->next, (uintptr_t)edge->slot, *edge->slot);
    const struct map_entry *const seen = map_find(&snapshot->words, (uintptr_t)edge->slot);
    if (!snapshot->is_valid || (seen != NULL && seen->value == *edge->slot)) {
        return true;
    }
    const struct map_entry *const holder = map_find(&snapshot->words, holder_key(edge->holder));
    const struct space *const space = &snapshot->m->heap->space;
    return holder != NULL
               ? holder->value == false
               : space_object_offset(space, (uintptr_t)edge->holder) < space->object_bytes;
}

void snapshot_begin(struct snapshot *snapshot, const struct mutator *m,
                    struct inspection *inspection, bool renews) {
    snapshot->m = m;
    snapshot->renews = renews;
    if (snapshot->is_valid || renews) {
        inspection->approve = approve;
        inspection->reach = reach;
        inspection->context = snapshot;
    }
}

uint64_t snapshot_end(struct snapshot *snapshot) {
    const uint64_t work = WORK_PER_ENTRY * (snapshot->words.count + snapshot->next.count);
    snapshot_drop(snapshot);
    snapshot->words = snapshot->next;
    snapshot->next = (struct map){0};
    snapshot->is_valid = snapshot->renews;
    return work;
}

void snapshot_stored(struct snapshot *snapshot, neap_slots slots) {
    for (size_t i = 0; i < slots.count && snapshot->is_valid; i++) {
        const neap_word *const slot = slots.words + i * neap_repr_stride(slots.repr);
        /* The barrier goes by a paired value's tag, so that must be there already. */
        const bool is_seen = slots.repr != NEAP_REPR_PAIRED ||
                             slot_target(&snapshot->m->heap->layouts, slot, slots.repr) != 0;
        snapshot->is_valid = record(&snapshot->words, (uintptr_t)slot, is_seen ? *slot : 0);
    }
}

void snapshot_stored_whole(struct snapshot *snapshot, const neap_object *holder) {
    snapshot->is_valid = snapshot->is_valid && record(&snapshot->words, holder_key(holder), false);
}

void snapshot_drop(struct snapshot *snapshot) {
    map_free(UNCHARGED, &snapshot->words);
    snapshot->is_valid = false;
}
