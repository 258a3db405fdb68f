/* Looking at a whole heap: its statistics, and a walk over its objects. */
#include "gc/heap/survey.h"

size_t bytes_in_use(const struct mutator *m) {
    return stable_used(m) + young_bytes(&m->young);
}

uint64_t bytes_reset(const struct mutator *m) {
    return m->stats.bytes_reset + (uint64_t)(RESET_CREDIT - m->public.reset_credit);
}

/* Whatever was allocated has been given back or is still there, so no fast path counts it. */
uint64_t bytes_allocated(const struct mutator *m) {
    return bytes_reset(m) + m->stats.bytes_evacuated + m->stats.bytes_collected + bytes_in_use(m);
}

neap_stats neap_heap_stats(neap_mutator *mutator) {
    const struct mutator *const m = inner(mutator);
    const neap_heap *const heap = m->heap;
    neap_stats stats = m->stats;
    stats.bytes_allocated = bytes_allocated(m);
    stats.bytes_reset = bytes_reset(m);
    stats.bytes_in_use = bytes_in_use(m);
    stats.bytes_live = heap->pacer.live;
    stats.bytes_young = young_bytes(&m->young);
    stats.bytes_external = heap->pacer.external + heap->pacer.external_owned;
    stats.log_entries = m->young.log.count + m->young.weak.count;
    stats.footprint = heap->footprint.bytes;
    stats.peak_footprint = heap->footprint.peak;
    stats.limit = heap->footprint.limit;
    return stats;
}

bool walk_range(const neap_heap *heap, char *start, const char *end, neap_walk_function *visit,
                void *context) {
    while (start < end) {
        neap_word *const header = (neap_word *)start;
        start += 8 * object_words(&heap->layouts, *header);
        if (!visit(header + 1, context)) {
            return false;
        }
    }
    return true;
}

bool walk_unit(const neap_heap *heap, size_t index, size_t offset, neap_walk_function *visit,
               void *context) {
    const struct space *const space = &heap->space;
    char *const start = space->base + index * UNIT_BYTES;
    if (index * UNIT_BYTES >= space->stable_bytes) {
        const struct young *const young = &heap->first->young;
        const char *const top = region_top(young, region_of(young, start));
        return walk_range(heap, start + offset, top < start + UNIT_BYTES ? top : start + UNIT_BYTES,
                          visit, context);
    }
    if (space->units[index].flags & UNIT_BLOCK) {
        return walk_range(heap, start + offset, start + UNIT_BYTES, visit, context);
    }
    for (unsigned starts = space->units[index].starts; starts != 0; starts &= starts - 1) {
        if (!visit(large_header(space, index, __builtin_ctz(starts)) + 1, context)) {
            return false;
        }
    }
    return true;
}

void neap_heap_walk(neap_mutator *mutator, neap_walk_function *visit, void *context) {
    struct mutator *const m = inner(mutator);

    runs_seal(m);
    bool going = true;
    for (size_t index = 0; going && index < m->heap->stable.frontier; index++) {
        runs_expose(m, index);
        going = walk_unit(m->heap, index, 0, visit, context);
    }
    for (int kind = 0; going && kind < OWNED_REGIONS; kind++) {
        going = walk_range(m->heap, m->young.regions[kind].span.base, region_top(&m->young, kind),
                           visit, context);
    }
}
