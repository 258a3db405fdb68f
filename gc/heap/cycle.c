/* The phases of a sliced cycle.
 *
 * Whenever the mark stack runs empty, a minor collection and a second look at the roots find what
 * the barrier does not see. If that too is marked within the slice, marking is over. */
#include "gc/heap/collect.h"
#include "gc/heap/survey.h"
#include "gc/trace/clear.h"

enum {
    STEPS_BETWEEN_LOOKS = 512, /* at the clock */
    UNITS_BETWEEN_LOOKS = 64,
    LEAST_SLICE_NANOSECONDS = 100000,
};

static void flush_shades(struct mutator *m) {
    for (; m->shades.count != 0; m->shades.count--) {
        marker_push(m->heap->cycle.marker, m->shades.targets[m->shades.count - 1]);
    }
}

void cycle_shade(struct mutator *m, uintptr_t target) {
    if (!space_is_stable(&m->heap->space, target)) {
        return;
    }
    m->shades.targets[m->shades.count++] = target;
    if (m->shades.count == SHADES) {
        LOCKED(m);
        flush_shades(m);
    }
}

void cycle_rescan(struct mutator *m, const neap_object *holder) {
    const struct space *const space = &m->heap->space;
    if (space_is_stable(space, (uintptr_t)holder) && space_is_live(space, (uintptr_t)holder)) {
        LOCKED(m);
        marker_rescan(m->heap->cycle.marker, holder);
    }
}

void cycle_clear_holder(struct mutator *m, neap_object *holder) {
    LOCKED(m);
    struct clearer clearer = clearer_for(m);
    trace_object(&clearer.tracer, holder);
}

size_t cycle_marked_bytes(const neap_heap *heap) {
    const struct marker *const marker = heap->cycle.marker;
    return marker != NULL ? 8 * (marker->tally.words + marker->helped.words) : 0;
}

static uint64_t *other_bitmap(const struct space *space) {
    return space->bitmaps[space->swept_marks == space->bitmaps[0]];
}

static void set_phase(neap_heap *heap, enum phase phase) {
    heap->cycle.phase = phase;
    EACH_MUTATOR(each, heap) {
        each->shades.count = 0;
        mutator_steer(each);
    }
}

bool cycle_start(struct mutator *m, neap_slots handed) {
    neap_heap *const heap = m->heap;
    struct sliced_cycle *const cycle = &heap->cycle;
    const size_t bitmap_bytes = heap->stable.resident_units * UNIT_BYTES / 64;
    struct marker *const marker = table_new(heap, sizeof *marker);
    if (marker == NULL || !footprint_charge(heap, bitmap_bytes, URGENCY_NEEDED)) {
        table_free(heap, marker, sizeof *marker);
        return false;
    }
    cycle->marker = marker;
    cycle->charged = bitmap_bytes;
    cycle->next_unit = 0;
    cycle->end_unit = heap->stable.frontier;
    pages_clear_notes(heap);
    heap->space.marks = other_bitmap(&heap->space);
    marker_start(marker, m);
    marker->space.object_bytes = marker->space.stable_bytes;
    roots_trace_all(m, handed, &marker->tracer);
    set_phase(heap, PHASE_MARKING);
    return true;
}

static size_t steps_between_looks(const struct allowance *allowance) {
    return allowance->deadline != 0 ? STEPS_BETWEEN_LOOKS
                                    : size_min(size_max(allowance->steps, 1), STEPS_BETWEEN_LOOKS);
}

static bool may_go_on(struct allowance *allowance, size_t steps) {
    allowance->steps = size_less(allowance->steps, steps);
    return allowance->deadline != 0 ? os_nanoseconds() < allowance->deadline
                                    : allowance->steps != 0;
}

/* The end of marking cannot be divided, so it waits for a slice that has most of its time. */
static bool has_time_to_finish(const struct allowance *allowance) {
    return allowance->deadline == 0 ||
           os_nanoseconds() - allowance->start <=
               size_max((allowance->deadline - allowance->start) / 4, LEAST_SLICE_NANOSECONDS);
}

/* Only the leader can keep ephemerons waiting, so it goes on alone once there are any. */
static void mark_with_crew(struct marker *marker, uint64_t deadline) {
    neap_heap *const heap = marker->tracer.mutator->heap;
    if (marker->keys != NULL || marker->met_waiters || marker->missed_waiters ||
        !crew_is_ready(heap) || !VECTOR_RESERVE(heap, marker->deep_stacks)) {
        return;
    }
    crew_drain(marker, deadline);
}

static bool mark_until(struct marker *marker, struct allowance *allowance) {
    const size_t steps = steps_between_looks(allowance);
    heap_seal(marker->tracer.mutator->heap);
    while (!marker_advance(marker, steps)) {
        if (marker->top != marker->base &&
            (allowance->deadline != 0 || allowance->steps > SIZE_MAX / 2)) {
            mark_with_crew(marker, allowance->deadline);
        }
        if (!may_go_on(allowance, steps)) {
            return false;
        }
    }
    return true;
}

/* Most weak targets that were unmarked when their holders were scanned are marked by now. Looking
 * again leaves flagged only the holders that the end of marking has work for. */
static bool review_weak_until(struct marker *marker, struct allowance *allowance) {
    neap_heap *const heap = marker->tracer.mutator->heap;
    while (heap->cycle.next_unit < heap->stable.frontier) {
        const size_t index = heap->cycle.next_unit++;
        if (heap->space.units[index].flags & UNIT_HOLDS_WEAK) {
            heap->space.units[index].flags &= ~UNIT_HOLDS_WEAK;
            trace_marked_unit(&marker->tracer, index, UNIT_HOLDS_WEAK);
            if (!mark_until(marker, allowance) || !may_go_on(allowance, STEPS_BETWEEN_LOOKS)) {
                return false;
            }
        }
    }
    return true;
}

static void trace_unwatched(struct marker *marker, neap_slots handed) {
    struct mutator *const m = marker->tracer.mutator;
    collect_minor(m, handed);
    marker->tracer.skips_stacks = true;
    roots_trace_all(m, handed, &marker->tracer);
    marker->tracer.skips_stacks = false;
    EACH_MUTATOR(each, m->heap) {
        MAP_EACH(pin, &each->young.pins) {
            trace_object(&marker->tracer, (neap_object *)pin->key);
        }
    }
}

static void release_marker(neap_heap *heap) {
    table_free(heap, heap->cycle.marker, sizeof *heap->cycle.marker);
    heap->cycle.marker = NULL;
}

static void start_sweeping(neap_heap *heap) {
    pages_free_large(heap);
    finalizers_queue_condemned(&heap->roots);
    set_phase(heap, PHASE_SWEEPING);
}

static bool clear_until(struct mutator *m, struct allowance *allowance) {
    while (m->heap->cycle.phase == PHASE_CLEARING) {
        const size_t steps = steps_between_looks(allowance);
        if (clear_slice(m, steps)) {
            start_sweeping(m->heap);
        } else if (!may_go_on(allowance, steps)) {
            return false;
        }
    }
    return true;
}

void cycle_settle(struct mutator *m) {
    clear_until(m, &(struct allowance){.steps = SIZE_MAX});
}

/* Only pinned objects are young by now. Not every reference to them has been seen, so all live. */
static void finish_marking(struct marker *marker, neap_slots handed) {
    struct mutator *const m = marker->tracer.mutator;
    neap_heap *const heap = m->heap;
    const uint64_t allocated = bytes_allocated(m);
    mark_clear_young(heap);
    marker->space = heap->space;
    EACH_MUTATOR(each, heap) {
        runs_forget(each);
        MAP_EACH(pin, &each->young.pins) {
            marker_push(marker, pin->key);
        }
    }
    marker_drain(marker);
    /* Without the client's promise, a slot that was weak when scanned may be strong by now. */
    marker->missed_waiters |= !heap->options.loads_weak_slots;
    /* Quarantine marks the dead that it holds, which later slices would take for living. */
    const bool clears_later =
        heap->options.loads_weak_slots && heap->settings.quarantine == 0 && pacer_can_wait(m);
    const struct marking marking = mark_finish(marker, handed, clears_later);
    release_marker(heap);
    heap->space.swept_marks = heap->space.marks;
    collect_sweep(m, marking);
    if (clears_later) {
        heap->cycle.clearing = (struct clearing){0};
        set_phase(heap, PHASE_CLEARING);
    } else {
        start_sweeping(heap);
    }
    heap->cycle.next_unit = 0;
    heap->cycle.end_unit = size_max(heap->cycle.end_unit, heap->stable.frontier);
    collect_end_full(m, handed, marking, allocated);
}

/* Leaves the bitmap that is not in use zero, for the next cycle. */
static void release_other_marks(neap_heap *heap, size_t first_unit, size_t units) {
    const size_t unit_bytes = UNIT_BYTES / 64;
    os_release((char *)other_bitmap(&heap->space) + first_unit * unit_bytes, units * unit_bytes);
}

static void end_cycle(neap_heap *heap) {
    footprint_refund(heap, heap->cycle.charged);
    heap->cycle.charged = 0;
    set_phase(heap, PHASE_IDLE);
}

static bool sweep_until(struct mutator *m, struct allowance *allowance) {
    neap_heap *const heap = m->heap;
    struct sliced_cycle *const cycle = &heap->cycle;
    while (cycle->next_unit < cycle->end_unit) {
        release_other_marks(heap, cycle->next_unit, UNITS_BETWEEN_LOOKS);
        for (const size_t end = cycle->next_unit + UNITS_BETWEEN_LOOKS; cycle->next_unit < end;
             cycle->next_unit++) {
            pages_sort_block(heap, cycle->next_unit);
        }
        if (!may_go_on(allowance, STEPS_BETWEEN_LOOKS)) {
            return false;
        }
    }
    while (pacer_trim(m, 2 * HUGE_PAGE_BYTES)) {
        if (!may_go_on(allowance, STEPS_BETWEEN_LOOKS)) {
            return false;
        }
    }
    return true;
}

bool cycle_advance(struct mutator *m, neap_slots handed, struct allowance allowance) {
    neap_heap *const heap = m->heap;
    struct marker *const marker = heap->cycle.marker;
    if (marker != NULL) {
        marker->tracer.mutator = m;
        EACH_MUTATOR(each, heap) {
            flush_shades(each);
        }
        if (!mark_until(marker, &allowance) || !review_weak_until(marker, &allowance) ||
            !has_time_to_finish(&allowance)) {
            return false;
        }
        trace_unwatched(marker, handed);
        if (!mark_until(marker, &allowance)) {
            return false;
        }
        finish_marking(marker, handed);
    }
    if (!clear_until(m, &allowance) || !sweep_until(m, &allowance)) {
        return false;
    }
    end_cycle(heap);
    pacer_plan(m);
    if (!heap->stint.uses_regions) {
        stint_choose_space(m);
    }
    return true;
}

void cycle_abandon(struct mutator *m) {
    neap_heap *const heap = m->heap;
    struct marker *const marker = heap->cycle.marker;
    if (heap->cycle.phase == PHASE_IDLE) {
        return;
    }
    cycle_settle(m);
    if (marker != NULL) {
        marker->tracer.mutator = m;
        heap_seal(heap);
        marker_abandon(marker);
        marker_end(marker);
        release_marker(heap);
        heap->space.marks = heap->space.swept_marks;
    }
    release_other_marks(
        heap, 0,
        round_up(size_max(heap->cycle.end_unit, heap->stable.frontier), UNITS_BETWEEN_LOOKS));
    end_cycle(heap);
}

void cycle_free(neap_heap *heap) {
    if (heap->cycle.marker != NULL) {
        marker_end(heap->cycle.marker);
        release_marker(heap);
    }
}
