/* Walks over a whole heap's objects. */
#include "gc/heap/survey.h"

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
        const struct young *const young = &young_owner(heap, start)->young;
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

void heap_seal(const neap_heap *heap) {
    EACH_MUTATOR(each, heap) {
        runs_seal(each);
    }
}

void neap_heap_walk(neap_mutator *mutator, neap_walk_function *visit, void *context) {
    struct mutator *const m = inner(mutator);
    STOPPED(m, NEAP_NO_SLOTS);
    cycle_settle(m);
    heap_seal(m->heap);
    bool going = true;
    for (size_t index = 0; going && index < m->heap->stable.frontier; index++) {
        runs_expose(m, index);
        going = walk_unit(m->heap, index, 0, visit, context);
    }
    EACH_MUTATOR(each, m->heap) {
        for (int kind = 0; going && kind < OWNED_REGIONS; kind++) {
            going = walk_range(m->heap, each->young.regions[kind].span.base,
                               region_top(&each->young, kind), visit, context);
        }
    }
}
