/* Safepoints, and the order of the steps in a collection.
 *
 * A full collection marks through the young regions in place, sweeps, and only then promotes. So it
 * needs no free memory to begin, and it promotes no garbage. */
#include "gc/heap/heap.h"
#include "gc/trace/copy.h"
#include "gc/trace/mark.h"

#include <inttypes.h>

static bool can_promote(struct mutator *m) {
    const size_t bytes = young_bytes(&m->young);
    return bytes == 0 || pages_promise(m->heap, bytes + size_min(m->young.growth, 2 * bytes));
}

static void collect_minor(struct mutator *m, neap_slots handed) {
    const struct survival survival = {young_used(&m->young), promote_logged(m, handed)};
    young_empty(m);
    m->stats.minor_collections++;
    pacer_after_minor(m, survival);
    pacer_choose_space(m);
}

static void collect_full(struct mutator *m, neap_slots handed) {
    neap_heap *const heap = m->heap;
    log_clear(m);
    fibers_settle(m);
    pins_forget_released(m);
    runs_forget(m);
    const struct marking marking = mark_heap(m, handed);
    drop_dead(heap);
    pages_sweep(heap, marking.stable_bytes);
    struct survival survival = {young_used(&m->young), 0};
    const bool promotes = can_promote(m);
    if (promotes && young_bytes(&m->young) != 0) {
        survival.promoted = promote_marked(m, handed);
        young_empty(m);
    }
    for (size_t id = 0; id < heap->fibers.items.count; id++) {
        struct fiber *const fiber = id_item(&heap->fibers, id);
        if (fiber != NULL) {
            fiber_shrink(m, fiber, handed);
        }
    }
    m->stats.full_collections++;
    pacer_after_full(m, marking.found_dead);
    pacer_after_minor(m, survival);
    if (promotes) {
        pacer_choose_space(m);
    } else {
        young_set_active(m, false);
    }
}

void collect(struct mutator *m, neap_collection collection, neap_slots handed) {
    neap_heap *const heap = m->heap;
    struct young *const young = &m->young;
    if (collection == NEAP_COLLECT_MINOR && !young->active && !young_is_frozen(young)) {
        return;
    }
    const uint64_t start = os_nanoseconds();
    const size_t before = bytes_in_use(m);
    m->fiber->public.frame = m->public.frame;
    const bool full = collection != NEAP_COLLECT_MINOR || !young->active ||
                      young_bytes(young) > pacer_room(m) || !can_promote(m);
    if (full) {
        collect_full(m, handed);
    } else {
        collect_minor(m, handed);
    }
    const size_t after = bytes_in_use(m);
    m->stats.bytes_collected += size_less(before, after);
    if (full) {
        heap->allocated_at_full = bytes_allocated(m);
    }
    footprint_trim(heap, collection == NEAP_COLLECT_SHRINK ? 0 : heap->footprint.limit);
    feedback_wake(heap);

    const uint64_t pause = os_nanoseconds() - start;
    m->stats.collection_nanoseconds += pause;
    m->stats.longest_pause_nanoseconds = size_max(m->stats.longest_pause_nanoseconds, pause);
    heap_log(heap, NEAP_LOG_INFO,
             "%s collection: %zu bytes in use, from %zu; footprint %zu; %" PRIu64 " us",
             full ? "full" : "minor", after, before, heap->footprint.bytes, pause / 1000);
}

void neap_collect(neap_mutator *mutator, neap_collection collection) {
    collect(inner(mutator), collection, NEAP_NO_SLOTS);
}

void safepoint(struct mutator *m, neap_slots handed) {
    __atomic_store_n(&m->public.interrupt, 0, __ATOMIC_RELAXED);
    if (pacer_full_is_due(m, 0)) {
        collect(m, NEAP_COLLECT_FULL, handed);
    } else if (pacer_minor_is_due(m, NEAP_MAX_INLINE_BYTES)) {
        collect(m, NEAP_COLLECT_MINOR, handed);
    } else if (m->young.active) {
        /* A boundary has given back what the poll was requested for. */
        young_steer(m);
    } else if (m->heap->pacer.stint_end != 0 && !young_is_frozen(&m->young)) {
        pacer_choose_space(m);
    }
}

void neap_poll_slow(neap_mutator *mutator) {
    safepoint(inner(mutator), NEAP_NO_SLOTS);
}

bool host_wants_retry(struct mutator *m, size_t bytes) {
    const neap_hooks *const hooks = &m->heap->options.hooks;
    return hooks->out_of_memory != NULL && hooks->out_of_memory(hooks->context, &m->public, bytes);
}

/* Sees to it that `bytes` can be allocated, if that needs no collection. */
static bool make_room(struct mutator *m, size_t bytes) {
    struct young *const young = &m->young;
    const size_t used = young_used(young);
    if (young->active && bytes <= size_less(pacer_young_cap(m), used)) {
        return true;
    }
    if ((young->active && used != 0) || bytes > size_less(pacer_room(m), 2 * used)) {
        return false;
    }
    if (young->active) {
        pacer_start_stint(m, bytes);
    }
    return true;
}

static bool can_grant_wanted(struct mutator *m) {
    if (m->wanted_table != 0) {
        if (!footprint_charge(m->heap, m->wanted_table, URGENCY_NEEDED)) {
            return false;
        }
        footprint_refund(m->heap, m->wanted_table);
    }
    return m->wanted_object == 0 || stable_can_place(m, m->wanted_object);
}

neap_status neap_poll_room(neap_mutator *mutator, size_t bytes) {
    struct mutator *const m = inner(mutator);
    const size_t wanted = m->wanted_object + m->wanted_table;
    if (wanted == 0) {
        if (!neap_poll_wanted(mutator) &&
            bytes <= size_less((uintptr_t)mutator->limit, (uintptr_t)mutator->top)) {
            return NEAP_OK;
        }
        safepoint(m, NEAP_NO_SLOTS);
        /* Free runs that are too small waste some room, so do not count on the last of it. */
        const size_t ample = bytes + size_min(bytes / 8, SIZE_MAX - bytes);
        if (make_room(m, ample)) {
            return NEAP_OK;
        }
        if (m->young.active && young_used(&m->young) != 0) {
            collect(m, NEAP_COLLECT_MINOR, NEAP_NO_SLOTS);
            if (make_room(m, ample)) {
                return NEAP_OK;
            }
        }
    }
    const struct {
        size_t object;
        size_t table;
    } asked = {m->wanted_object, m->wanted_table};
    bool granted = false;
    do {
        collect(m, NEAP_COLLECT_FULL, NEAP_NO_SLOTS);
        m->wanted_object = asked.object;
        m->wanted_table = asked.table;
        granted = make_room(m, bytes) && can_grant_wanted(m);
        /* The hook may never return. */
        m->wanted_object = 0;
        m->wanted_table = 0;
    } while (!granted && host_wants_retry(m, size_max(bytes, wanted)));
    m->heap->allocated_at_full = bytes_allocated(m);
    return granted ? NEAP_OK : fail_no_room(m, size_max(bytes, wanted));
}
