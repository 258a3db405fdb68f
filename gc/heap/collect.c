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

/* Keeps the total of bytes ever allocated what it was before the collection. */
static void count_collected(struct mutator *m, uint64_t allocated) {
    m->stats.bytes_collected += size_less(allocated, bytes_allocated(m));
}

static void collect_minor(struct mutator *m, neap_slots handed) {
    const uint64_t allocated = bytes_allocated(m);
    const struct survival survival = {young_used(&m->young), promote_logged(m, handed)};
    young_empty(m);
    count_collected(m, allocated);
    m->stats.minor_collections++;
    pacer_after_minor(m, survival);
    pacer_choose_space(m);
}

static void collect_full(struct mutator *m, neap_slots handed) {
    neap_heap *const heap = m->heap;
    const uint64_t allocated = bytes_allocated(m);
    log_clear(m);
    fibers_settle(m);
    pins_forget_released(m);
    runs_forget(m);
    const struct marking marking = mark_heap(m, handed);
    drop_dead(heap);
    OBSERVE(m, EVENT_MARKED);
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
    count_collected(m, allocated);
    heap->allocated_at_full = bytes_allocated(m);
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
    OBSERVE(m, EVENT_COLLECTING, .slots = handed);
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

    footprint_trim(heap, collection == NEAP_COLLECT_SHRINK ? 0 : heap->footprint.limit);
    feedback_wake(heap);

    const uint64_t pause = os_nanoseconds() - start;
    m->stats.collection_nanoseconds += pause;
    m->stats.longest_pause_nanoseconds = size_max(m->stats.longest_pause_nanoseconds, pause);
    heap_log(heap, NEAP_LOG_INFO,
             "%s collection: %zu bytes in use, from %zu; footprint %zu; %" PRIu64 " us",
             full ? "full" : "minor", after, before, heap->footprint.bytes, pause / 1000);
    OBSERVE(m, EVENT_COLLECTED, .slots = handed);
}

void neap_collect(neap_mutator *mutator, neap_collection collection) {
    collect(inner(mutator), collection, NEAP_NO_SLOTS);
}

void safepoint(struct mutator *m, neap_slots handed) {
    young_settle_floor(m);
    __atomic_store_n(&m->public.interrupt, 0, __ATOMIC_RELAXED);
    if (pacer_full_is_due(m, 0)) {
        collect(m, NEAP_COLLECT_FULL, handed);
    } else if (pacer_minor_is_due(m, NEAP_MAX_INLINE_BYTES)) {
        collect(m, NEAP_COLLECT_MINOR, handed);
    } else if (m->young.active) {
        /* A boundary has given back what the poll was requested for. */
        young_steer(m);
    } else if (pacer_stint_is_over(m) && !young_is_frozen(&m->young)) {
        pacer_choose_space(m);
    }
    OBSERVE(m, EVENT_POLLED, .slots = handed);
}

void neap_poll_slow(neap_mutator *mutator) {
    safepoint(inner(mutator), NEAP_NO_SLOTS);
}

bool host_wants_retry(struct mutator *m, size_t bytes) {
    const neap_hooks *const hooks = &m->heap->options.hooks;
    return hooks->out_of_memory != NULL && hooks->out_of_memory(hooks->context, &m->public, bytes);
}
