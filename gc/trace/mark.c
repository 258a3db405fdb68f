/* A whole marking in one pause, and walks over what has been marked. */
#include "gc/trace/mark.h"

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
                            8 * marker->resurrected_words, found_dead};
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

neap_word *next_marked(const neap_heap *heap, size_t word) {
    const struct space *const space = &heap->space;
    const size_t index = word / UNIT_WORDS;
    const struct unit *const unit = &space->units[index];
    if (unit->flags & UNIT_BLOCK) {
        const size_t end = (index + 1) * UNIT_WORDS;
        word = bits_find(space->marks, word, end, true);
        return word < end ? (neap_word *)space->base + word : NULL;
    }
    for (unsigned starts = unit->starts; starts != 0; starts &= starts - 1) {
        neap_word *const header = large_header(space, index, __builtin_ctz(starts));
        if (header >= (neap_word *)space->base + word &&
            space_is_live(space, (uintptr_t)(header + 1))) {
            return header;
        }
    }
    return NULL;
}

size_t word_after(const neap_heap *heap, const neap_word *header) {
    return space_offset(&heap->space, header) / 8 + object_words(&heap->layouts, *header);
}

/* Only a trace function reports weak slots. */
void trace_marked_unit(neap_tracer *tracer, size_t index, enum unit_flag flag) {
    const neap_heap *const heap = tracer->mutator->heap;
    for (size_t word = index * UNIT_WORDS; word / UNIT_WORDS == index;) {
        neap_word *const header = next_marked(heap, word);
        if (header == NULL) {
            return;
        }
        word = word_after(heap, header);
        if (flag != UNIT_HOLDS_WEAK ||
            heap->layouts.plans[header_layout_id(*header)].traits & PLAN_TRACE) {
            trace_object(tracer, header + 1);
        }
    }
}

void trace_marked_units(neap_tracer *tracer, enum unit_flag flag) {
    const neap_heap *const heap = tracer->mutator->heap;
    for (size_t index = 0; index < heap->stable.frontier; index++) {
        if (heap->space.units[index].flags & flag) {
            trace_marked_unit(tracer, index, flag);
        }
    }
}

void trace_marked_young(neap_tracer *tracer) {
    const neap_heap *const heap = tracer->mutator->heap;
    EACH_MUTATOR(each, heap) {
        for (int kind = 0; kind < OWNED_REGIONS; kind++) {
            size_t word = space_offset(&heap->space, each->young.regions[kind].span.base) / 8;
            const size_t end = word + region_height(&each->young, kind) / 8;
            while ((word = bits_find(heap->space.marks, word, end, true)) < end) {
                neap_word *const header = (neap_word *)heap->space.base + word;
                word = word_after(heap, header);
                trace_object(tracer, header + 1);
            }
        }
    }
}
