/* The marking of a sliced cycle.
 *
 * Whenever the mark stack runs empty, a minor collection and a second look at the roots find what
 * the barrier does not see. If that too is marked within the slice, marking is over. */
#include "gc/runtime/heap.h"

enum {
    LEAST_SLICE_NANOSECONDS = 100000,
    MOST_LATE_SLICES = 8,
    USUAL_OBJECT_BYTES = 32,
    POPULATED_BETWEEN_LOOKS = 8 * GROUP_PAGES,
};

static void flush_shades(struct mutator *m) {
    for (; m->shades.count != 0; m->shades.count--) {
        marker_push(m->heap->cycle.marker, m->shades.targets[m->shades.count - 1]);
    }
}

void cycle_shade(struct mutator *m, uintptr_t target) {
    if (!reference_is_stable(map_of(m), target)) {
        return;
    }
    m->shades.targets[m->shades.count++] = target;
    if (m->shades.count == SHADES) {
        LOCKED(m);
        flush_shades(m);
    }
}

void cycle_rescan(struct mutator *m, const neap_object *holder) {
    if (reference_is_stable(map_of(m), (uintptr_t)holder)) {
        LOCKED(m);
        if (reference_is_live(map_of(m), (uintptr_t)holder)) {
            marker_rescan(m->heap->cycle.marker, holder);
        }
    }
}

/* The marker does not look at sizes, so this goes by those that the last sweep found. */
size_t cycle_marked_bytes(const neap_heap *heap) {
    const struct marker *const marker = heap->cycle.marker;
    const struct sweep *const sweep = &heap->spaces.stable.sweep;
    if (marker == NULL) {
        return 0;
    }
    const size_t each =
        sweep->objects != 0 ? size_min(sweep->live / sweep->objects, 4 * KIB) : USUAL_OBJECT_BYTES;
    return size_max((marker->tally.objects + marker->helped.objects) * each,
                    8 * (marker->tally.slice_words + marker->helped.slice_words));
}

bool cycle_start(struct mutator *m) {
    neap_heap *const heap = m->heap;
    const struct pages *const pages = &stable_of(m)->pages;
    const size_t bitmap_bytes = pages->resident_groups * GROUP_BYTES / 64;
    struct marker *const marker =
        address_map_leave_starter(map_of(m)) ? table_new(tables_of(m), sizeof *marker) : NULL;
    if (marker == NULL || !memory_charge(&heap->memory, bitmap_bytes, URGENCY_NEEDED)) {
        table_free(tables_of(m), marker, sizeof *marker);
        return false;
    }
    heap->cycle = (struct sliced_cycle){
        .shelved = marker, .charged = bitmap_bytes, .end_page = pages->frontier};
    marker_start(marker, &heap->roots, &heap->team, &m->local);
    cycle_set_phase(heap, PHASE_PREPARING);
    pacer_begin_cycle(&heap->pacer);
    return true;
}

/* The barrier and the marker would fault each page of marks in twice: to read it, and to write it.
 */
static bool populate_until(const struct mutator *m, struct allowance *allowance) {
    struct sliced_cycle *const cycle = &m->heap->cycle;
    while (allowance->deadline != 0 && cycle->populated < cycle->end_page) {
        pages_populate_other_marks(&stable_of(m)->pages, cycle->populated, POPULATED_BETWEEN_LOOKS);
        cycle->populated += POPULATED_BETWEEN_LOOKS;
        if (!allowance_spend(allowance, 0)) {
            return false;
        }
    }
    return true;
}

bool cycle_prepare(struct mutator *m, struct allowance *allowance) {
    neap_heap *const heap = m->heap;
    struct marker *const marker = heap->cycle.shelved;
    if (!populate_until(m, allowance)) {
        return false;
    }
    heap->cycle.marker = marker;
    heap->cycle.shelved = NULL;
    mark_clear_notes(&heap->spaces);
    map_of(m)->marks = address_map_other_marks(map_of(m));
    marker->map = *map_of(m);
    marker->map.object_bytes = marker->map.stable_bytes;
    marker->tracer.mutator = &m->public;
    roots_trace_unwatched(&heap->roots, &marker->tracer);
    roots_start_walk(&heap->roots);
    cycle_set_phase(heap, PHASE_MARKING);
    return true;
}

/* The end of marking cannot be divided, so it waits for a slice that has most of its time. There
 * may be none, if each starts with a long minor collection. */
static bool should_finish(struct sliced_cycle *cycle, const struct allowance *allowance) {
    return allowance->deadline == 0 ||
           os_nanoseconds() - allowance->start <=
               size_max((allowance->deadline - allowance->start) / 4, LEAST_SLICE_NANOSECONDS) ||
           ++cycle->late_slices % MOST_LATE_SLICES == 0;
}

/* Only the leader can keep ephemerons waiting, so it goes on alone once there are any. */
static void mark_with_team(struct marker *marker, uint64_t deadline) {
    if (marker->keys == NULL && !marker->helper_met_waiter && marker->waiting == WAITING_IN_TABLE &&
        team_is_ready(marker->team) &&
        VECTOR_RESERVE(spaces_tables(marker->roots->spaces), marker->deep_stacks)) {
        team_drain(marker, deadline);
    }
}

static bool mark_until(struct marker *marker, struct allowance *allowance) {
    const size_t steps = allowance_piece(allowance);
    while (!marker_advance(marker, steps)) {
        if (marker->top != marker->base &&
            (allowance->deadline != 0 || allowance->steps > SIZE_MAX / 2)) {
            mark_with_team(marker, allowance->deadline);
        }
        if (!allowance_spend(allowance, steps)) {
            return false;
        }
    }
    return true;
}

/* Most weak targets that were unmarked when their holders were scanned are marked by now. Looking
 * again leaves flagged only the holders that the end of marking has work for. */
static bool review_weak_until(struct mutator *m, struct allowance *allowance) {
    struct sliced_cycle *const cycle = &m->heap->cycle;
    const struct pages *const pages = &stable_of(m)->pages;
    cycle->marker->met_late_slot &= cycle->reviewed != 0;
    for (size_t page; (page = pages_find(pages, PAGES_WEAK, cycle->reviewed, pages->frontier,
                                         true)) != pages->frontier;) {
        cycle->reviewed = page + 1;
        page_put(pages, PAGES_WEAK, page, false);
        trace_marked_page(&cycle->marker->tracer, page, PLAN_TRACE);
        if (!mark_until(cycle->marker, allowance) ||
            !allowance_spend(allowance, STEPS_BETWEEN_LOOKS / 16)) {
            return false;
        }
    }
    cycle->reviewed = SIZE_MAX;
    return true;
}

static void trace_unwatched(struct mutator *m) {
    neap_tracer *const tracer = &m->heap->cycle.marker->tracer;
    collect_minor(m);
    tracer->skips_stacks = true;
    roots_trace_unwatched(&m->heap->roots, tracer);
    tracer->skips_stacks = false;
    EACH_AWAKE(each, &m->heap->spaces) {
        MAP_EACH(pin, &each->young.pins) {
            trace_object(tracer, (neap_object *)pin->key);
        }
    }
}

/* Only pinned objects are young by now. Not every reference to them has been seen, so all live. */
static void mark_pinned(const struct mutator *m, struct marker *marker) {
    mark_clear_young(&m->heap->spaces);
    marker->map = *map_of(m);
    EACH_AWAKE(each, &m->heap->spaces) {
        MAP_EACH(pin, &each->young.pins) {
            marker_push(marker, pin->key);
        }
    }
    marker_drain(marker);
}

/* What is left waits for later slices if free pages can serve meanwhile. Resurrection can only wait
 * if no slot that the program may read depends on it. */
static void finish_marking(struct mutator *m) {
    neap_heap *const heap = m->heap;
    struct sliced_cycle *const cycle = &heap->cycle;
    struct marker *const marker = cycle->marker;
    const struct pages *const pages = &stable_of(m)->pages;
    mark_pinned(m, marker);
    /* Without the client's promise, a slot that was weak when scanned may be strong by now. */
    marker->waiting = heap->options.loads_weak_slots ? marker->waiting : WAITING_MISSED;
    cycle->marking = mark_sum_up(marker);
    /* Quarantine marks the dead that it holds, which later slices would take for living. */
    const struct usage usage = usage_of(m);
    const bool waits = heap->settings.quarantine == 0 && pacer_can_wait(&heap->pacer, &usage);
    const bool leaves_stable = waits && heap->options.loads_weak_slots;
    if (waits && !marker->met_late_slot) {
        mark_clear_weak(marker, &cycle->marking, false, leaves_stable);
        marker->map.object_bytes = marker->map.stable_bytes;
        marker->saves_marks = true;
        cycle->shelved = marker;
        cycle->marker = NULL;
        cycle->unjudged = &heap->roots.attached;
    } else {
        mark_finish(marker, &cycle->marking, leaves_stable);
        cycle_free(heap);
    }
    if (!leaves_stable) {
        pages_fill(pages, PAGES_WEAK, 0, pages->frontier, false);
    }
    map_of(m)->swept_marks = map_of(m)->marks;
    cycle->end_page = size_max(cycle->end_page, pages->frontier);
    if (waits) {
        collect_forget_supplies(m);
        sweep_hold(stable_of(m));
    } else {
        finalizers_queue_condemned(&heap->roots);
        collect_dead(m);
    }
    cycle_set_phase(heap, cycle->shelved != NULL ? PHASE_CONDEMNING
                          : waits                ? PHASE_CLEARING
                                                 : PHASE_SWEEPING);
}

static bool mark_roots_until(struct marker *marker, struct allowance *allowance) {
    for (;;) {
        if (!mark_until(marker, allowance)) {
            return false;
        }
        if (!roots_walk_on(marker->roots, &marker->tracer)) {
            return true;
        }
        if (!allowance_spend(allowance, SLICE_WORDS / 8)) {
            return false;
        }
    }
}

bool cycle_mark(struct mutator *m, struct allowance *allowance) {
    struct marker *const marker = m->heap->cycle.marker;
    marker->tracer.mutator = &m->public;
    EACH_AWAKE_MUTATOR(each, m->heap) {
        flush_shades(each);
    }
    if (!mark_roots_until(marker, allowance) || !review_weak_until(m, allowance) ||
        !should_finish(&m->heap->cycle, allowance)) {
        return false;
    }
    trace_unwatched(m);
    if (!collect_minor_is_possible(m) || !mark_until(marker, allowance)) {
        return false;
    }
    finish_marking(m);
    return true;
}
