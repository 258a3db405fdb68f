/* A whole marking in one pause, and walks over what has been marked. */
#include "gc/trace/mark.h"

#include "gc/heap/survey.h"

#include <string.h>

/* Helpers take longer to wake than a small heap takes to mark. */
enum {
    STEPS_ALONE = 8192
};

void mark_clear_young(neap_heap *heap) {
    EACH_MUTATOR(each, heap) {
        for (int kind = 0; kind < OWNED_REGIONS; kind++) {
            memset(space_marks_of(&heap->space, each->young.regions[kind].span.base), 0,
                   round_up(region_height(&each->young, kind), 512) / 64);
        }
    }
}

struct marking mark_finish(struct marker *marker, neap_slots handed, bool leaves_stable) {
    const bool found_dead = weak_finish(marker, handed, leaves_stable);
    marker_end(marker);
    const struct mark_tally *const tally = &marker->tally;
    return (struct marking){8 * tally->stable_words, 8 * (tally->words - tally->stable_words),
                            found_dead};
}

struct marking mark_heap(struct mutator *m, neap_slots handed) {
    neap_heap *const heap = m->heap;
    pages_clear_marks(heap);
    pages_clear_notes(heap);
    mark_clear_young(heap);
    struct marker marker;
    marker_start(&marker, m);
    marker.defers_waiters = crew_is_ready(heap);
    roots_trace_all(m, handed, &marker.tracer);
    if (marker.defers_waiters && !marker_step(&marker, STEPS_ALONE)) {
        crew_drain(&marker, 0);
    }
    marker.defers_waiters = false;
    marker_drain(&marker);
    return mark_finish(&marker, handed, false);
}

static bool trace_if_marked(neap_object *object, void *context) {
    neap_tracer *const tracer = context;
    if (space_is_live(&tracer->mutator->heap->space, (uintptr_t)object)) {
        trace_object(tracer, object);
    }
    return true;
}

static void trace_marked_range(neap_tracer *tracer, const char *start, size_t bytes) {
    const neap_heap *const heap = tracer->mutator->heap;
    size_t at = space_offset(&heap->space, start) / 8;
    const size_t end = at + bytes / 8;
    while ((at = bits_find(heap->space.marks, at, end, true)) < end) {
        neap_word *const header = (neap_word *)heap->space.base + at;
        at += object_words(&heap->layouts, *header);
        trace_object(tracer, header + 1);
    }
}

void trace_marked_young(neap_tracer *tracer) {
    EACH_MUTATOR(each, tracer->mutator->heap) {
        for (int kind = 0; kind < OWNED_REGIONS; kind++) {
            trace_marked_range(tracer, each->young.regions[kind].span.base,
                               region_height(&each->young, kind));
        }
    }
}

static void trace_marked_unit(neap_tracer *tracer, size_t index) {
    const neap_heap *const heap = tracer->mutator->heap;
    if (heap->space.units[index].flags & UNIT_BLOCK) {
        trace_marked_range(tracer, heap->space.base + index * UNIT_BYTES, UNIT_BYTES);
    } else {
        walk_unit(heap, index, 0, trace_if_marked, tracer);
    }
}

void trace_marked_units(neap_tracer *tracer, enum unit_flag flag) {
    const neap_heap *const heap = tracer->mutator->heap;
    for (size_t index = 0; index < heap->stable.frontier; index++) {
        if (heap->space.units[index].flags & flag) {
            trace_marked_unit(tracer, index);
        }
    }
}
