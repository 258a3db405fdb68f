/* What the host tells the pacer. */
#include "gc/heap/heap.h"

void neap_external_charge(neap_mutator *mutator, ptrdiff_t bytes) {
    LOCKED(inner(mutator));
    struct pacer *const pacer = &inner(mutator)->heap->pacer;
    pacer->external = bytes >= 0 ? outside_sum(pacer->external, (size_t)bytes)
                                 : size_less(pacer->external, -(size_t)bytes);
    pacer->external_kept = size_less(pacer->external_kept, bytes < 0 ? -(size_t)bytes : 0);
    pacer_watch(inner(mutator), bytes > 0 ? (size_t)bytes : 0);
}

void neap_external_owned(neap_mutator *mutator, size_t bytes) {
    LOCKED(inner(mutator));
    struct pacer *const pacer = &inner(mutator)->heap->pacer;
    pacer->external_owned = outside_sum(pacer->external_owned, bytes);
    pacer_watch(inner(mutator), bytes);
}

static void replan(struct mutator *m) {
    pacer_divide_room(m);
    pacer_steer(m);
    young_steer(m);
}

neap_status neap_heap_set_limit(neap_mutator *mutator, size_t limit) {
    struct mutator *const m = inner(mutator);
    LOCKED(m);
    neap_heap *const heap = m->heap;
    const size_t allowed = size_min(limit, space_highest_limit(&heap->space));
    /* Promotion cannot be refused, so a lower limit must leave room for it. */
    const size_t young = young_bytes(&m->young) * heap->world.made;
    const size_t reserve =
        young + (young != 0 && allowed < heap->footprint.limit ? PROMOTION_SLACK_BYTES : 0);
    footprint_trim(heap, size_less(allowed, reserve));
    if (heap->footprint.bytes + reserve > allowed) {
        return fail(m, NEAP_BAD_ARGUMENT,
                    "a limit of %zu is below the %zu bytes that the heap needs", limit,
                    heap->footprint.bytes + reserve);
    }
    heap->footprint.limit = allowed;
    heap->pacer.limit_was_given = limit != NEAP_NO_LIMIT;
    m->allocated_at_full = UINT64_MAX;
    replan(m);
    return NEAP_OK;
}

uint32_t neap_heap_set_growth(neap_mutator *mutator, uint32_t percent) {
    LOCKED(inner(mutator));
    struct pacer *const pacer = &inner(mutator)->heap->pacer;
    const uint32_t old = pacer->growth_percent;
    pacer->growth_percent = percent;
    return old;
}

void neap_heap_pause(neap_mutator *mutator, bool paused) {
    struct mutator *const m = inner(mutator);
    LOCKED(m);
    m->heap->pacer.paused = paused;
    pacer_steer(m);
    pacer_look(m);
}

uint32_t neap_heap_set_pause(neap_mutator *mutator, uint32_t microseconds) {
    struct mutator *const m = inner(mutator);
    LOCKED(m);
    const uint32_t old = m->heap->options.pause_microseconds;
    STORE(m->heap->options.pause_microseconds, microseconds);
    replan(m);
    return old;
}
