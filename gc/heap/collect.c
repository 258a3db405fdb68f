/* The order of the steps in a minor collection, and in a full one that is done in one pause.
 *
 * The full one marks through the young regions in place, sweeps, and only then promotes. So it
 * needs no free memory to begin, and it promotes no garbage. */
#include "gc/heap/collect.h"

#include "gc/trace/copy.h"

size_t all_young_used(const neap_heap *heap) {
    size_t used = 0;
    EACH_MUTATOR(each, heap) {
        used += young_used(&each->young);
    }
    return used;
}

static bool can_promote(struct mutator *m, size_t bytes) {
    size_t growth = 0;
    EACH_MUTATOR(each, m->heap) {
        growth += each->young.growth;
        if (each->holds != 0 && bytes != 0) {
            return false;
        }
    }
    const size_t worst = bytes + size_min(growth, 2 * bytes);
    return bytes == 0 || (worst + UNIT_BYTES <= pacer_room(m) && pages_promise(m->heap, worst));
}

bool collect_minor_is_possible(struct mutator *m) {
    size_t bytes = 0;
    EACH_MUTATOR(each, m->heap) {
        if (young_is_frozen(&each->young)) {
            return false;
        }
        bytes += young_bytes(&each->young);
    }
    /* A full collection learns how little survives, and so needs less room. */
    return !m->heap->logs_are_stale && (bytes == 0 || 2 * bytes + UNIT_BYTES <= pacer_room(m)) &&
           can_promote(m, bytes);
}

/* Keeps the total of bytes ever allocated what it was before the collection. */
static void count_collected(struct mutator *m, uint64_t allocated) {
    m->stats.bytes_collected += size_less(allocated, bytes_allocated(m));
    m->heap->collections++;
    feedback_wake(m->heap);
}

static void empty_regions(neap_heap *heap) {
    EACH_MUTATOR(each, heap) {
        young_empty(each);
    }
    /* A sliced cycle reads no frame again that does not run again. */
    if (heap->cycle.marker != NULL) {
        fibers_trace_ran(heap, &heap->cycle.marker->tracer);
    }
    fibers_settle(heap);
}

void collect_minor(struct mutator *m, neap_slots handed) {
    const uint64_t allocated = bytes_allocated(m);
    struct survival survival = {all_young_used(m->heap), 0};
    if (m->heap->stint.uses_regions) {
        survival.promoted = promote_logged(m, handed);
        m->stats.minor_collections++;
    }
    empty_regions(m->heap);
    count_collected(m, allocated);
    stint_judge(m, survival);
    stint_choose_space(m);
}

void collect_sweep(struct mutator *m, struct marking marking) {
    drop_dead(m->heap);
    OBSERVE(m, EVENT_MARKED);
    pages_sweep(m->heap, marking.stable_bytes);
}

void collect_end_full(struct mutator *m, neap_slots handed, struct marking marking,
                      uint64_t allocated) {
    neap_heap *const heap = m->heap;
    for (size_t id = 0; id < heap->fibers.items.count; id++) {
        struct fiber *const fiber = id_item(&heap->fibers, id);
        if (fiber != NULL) {
            fiber_shrink(m, fiber, handed, false);
        }
    }
    count_collected(m, allocated);
    m->stats.full_collections++;
    heap->full_collections++;
    pacer_after_full(m, marking.resurrected_bytes, marking.found_dead);
}

void collect_full(struct mutator *m, neap_slots handed) {
    neap_heap *const heap = m->heap;
    const uint64_t allocated = bytes_allocated(m);
    cycle_abandon(m);
    fibers_settle(heap);
    EACH_MUTATOR(each, heap) {
        log_clear(each);
        pins_forget_released(each);
        runs_forget(each);
    }
    const struct marking marking = mark_heap(m, handed);
    collect_sweep(m, marking);
    pages_free_large(heap);
    for (size_t index = 0; index < heap->stable.frontier; index++) {
        pages_sort_block(heap, index);
    }
    struct survival survival = {all_young_used(heap), 0};
    const bool promotes = can_promote(m, marking.young_bytes);
    if (promotes) {
        survival.promoted = marking.young_bytes != 0 ? promote_marked(m, handed) : 0;
        empty_regions(heap);
    }
    heap->logs_are_stale = false;
    collect_end_full(m, handed, marking, allocated);
    m->allocated_at_full = bytes_allocated(m);
    pacer_trim(m, SIZE_MAX);
    stint_judge(m, survival);
    if (promotes) {
        stint_choose_space(m);
    } else {
        stint_set_space(m, false);
    }
}
