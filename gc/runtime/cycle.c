/* The phases of a sliced cycle.
 *
 * Whenever the mark stack runs empty, a minor collection and a second look at the roots find what
 * the barrier does not see. If that too is marked within the slice, marking is over. */
#include "gc/runtime/heap.h"

enum {
    STEPS_BETWEEN_LOOKS = 512, /* at the clock */
    PAGES_BETWEEN_LOOKS = 4 * GROUP_PAGES,
    RELEASED_BETWEEN_LOOKS = 16 * GROUP_PAGES,
    LEAST_SLICE_NANOSECONDS = 100000,
    USUAL_OBJECT_BYTES = 32,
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

void cycle_clear_holder(struct mutator *m, neap_object *holder) {
    LOCKED(m);
    struct clearer clearer = clearer_for(&m->local);
    trace_object(&clearer.tracer, holder);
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

static void set_phase(neap_heap *heap, enum phase phase) {
    ASSERT(phase == PHASE_IDLE || phase > heap->cycle.phase);
    heap->cycle.phase = phase;
    EACH_AWAKE_MUTATOR(each, heap) {
        each->shades.count = 0;
        mutator_steer(each);
    }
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
        .marker = marker, .charged = bitmap_bytes, .end_page = pages->frontier};
    mark_clear_notes(&heap->spaces);
    map_of(m)->marks = address_map_other_marks(map_of(m));
    marker_start(marker, &heap->roots, &heap->team, &m->local);
    marker->map.object_bytes = marker->map.stable_bytes;
    roots_trace_all(&heap->roots, &marker->tracer);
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
static void mark_with_team(struct marker *marker, uint64_t deadline) {
    if (marker->keys == NULL && !marker->helper_met_waiter && marker->waiting == WAITING_IN_TABLE &&
        team_is_ready(marker->team) &&
        VECTOR_RESERVE(spaces_tables(marker->roots->spaces), marker->deep_stacks)) {
        team_drain(marker, deadline);
    }
}

static bool mark_until(struct marker *marker, struct allowance *allowance) {
    const size_t steps = steps_between_looks(allowance);
    while (!marker_advance(marker, steps)) {
        if (marker->top != marker->base &&
            (allowance->deadline != 0 || allowance->steps > SIZE_MAX / 2)) {
            mark_with_team(marker, allowance->deadline);
        }
        if (!may_go_on(allowance, steps)) {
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
    for (size_t page; (page = pages_find(pages, PAGES_WEAK, cycle->next_page, pages->frontier,
                                         true)) != pages->frontier;) {
        cycle->next_page = page + 1;
        page_put(pages, PAGES_WEAK, page, false);
        trace_marked_page(&cycle->marker->tracer, page, PLAN_TRACE);
        if (!mark_until(cycle->marker, allowance) ||
            !may_go_on(allowance, STEPS_BETWEEN_LOOKS / 16)) {
            return false;
        }
    }
    cycle->next_page = SIZE_MAX;
    return true;
}

static void trace_unwatched(struct mutator *m) {
    neap_tracer *const tracer = &m->heap->cycle.marker->tracer;
    collect_minor(m);
    tracer->skips_stacks = true;
    roots_trace_all(&m->heap->roots, tracer);
    tracer->skips_stacks = false;
    EACH_AWAKE(each, &m->heap->spaces) {
        MAP_EACH(pin, &each->young.pins) {
            trace_object(tracer, (neap_object *)pin->key);
        }
    }
}

void cycle_free(neap_heap *heap) {
    if (heap->cycle.marker != NULL) {
        marker_end(heap->cycle.marker);
        table_free(&heap->memory.tables, heap->cycle.marker, sizeof *heap->cycle.marker);
        heap->cycle.marker = NULL;
    }
}

static void start_sweeping(neap_heap *heap) {
    finalizers_queue_condemned(&heap->roots);
    sweep_advance(&heap->spaces.stable, 0);
    set_phase(heap, PHASE_SWEEPING);
}

/* Only pinned objects are young by now. Not every reference to them has been seen, so all live. */
static void finish_marking(struct mutator *m) {
    neap_heap *const heap = m->heap;
    struct sliced_cycle *const cycle = &heap->cycle;
    struct marker *const marker = cycle->marker;
    mark_clear_young(&heap->spaces);
    marker->map = *map_of(m);
    EACH_AWAKE(each, &heap->spaces) {
        MAP_EACH(pin, &each->young.pins) {
            marker_push(marker, pin->key);
        }
    }
    marker_drain(marker);
    /* Without the client's promise, a slot that was weak when scanned may be strong by now. */
    marker->waiting = heap->options.loads_weak_slots ? marker->waiting : WAITING_MISSED;
    /* Quarantine marks the dead that it holds, which later slices would take for living. */
    const struct usage usage = usage_of(m);
    const bool clears_later = heap->options.loads_weak_slots && heap->settings.quarantine == 0 &&
                              pacer_can_wait(&heap->pacer, &usage);
    cycle->marking = mark_finish(marker, clears_later);
    cycle_free(heap);
    map_of(m)->swept_marks = map_of(m)->marks;
    collect_dead(m);
    cycle->next_page = 0;
    cycle->end_page = size_max(cycle->end_page, stable_of(m)->pages.frontier);
    if (clears_later) {
        set_phase(heap, PHASE_CLEARING);
    } else {
        start_sweeping(heap);
    }
}

static bool clear_until(struct mutator *m, struct allowance *allowance) {
    struct sliced_cycle *const cycle = &m->heap->cycle;
    struct clearer clearer = clearer_for(&m->local);
    clearer.clearing = &cycle->clearing;
    while (cycle->phase == PHASE_CLEARING) {
        const size_t steps = steps_between_looks(allowance);
        const bool is_done = clear_slice(&clearer, steps);
        cycle->marking.found_dead |= clearer.cleared_any;
        if (is_done) {
            start_sweeping(m->heap);
        } else if (!may_go_on(allowance, steps)) {
            return false;
        }
    }
    return true;
}

/* Allocation may have finished the sweep already. The plan is made once. */
static bool sweep_until(struct mutator *m, struct allowance *allowance) {
    struct stable *const stable = stable_of(m);
    while (!sweep_advance(stable, PAGES_BETWEEN_LOOKS)) {
        if (!may_go_on(allowance, STEPS_BETWEEN_LOOKS)) {
            return false;
        }
    }
    if (m->heap->cycle.phase == PHASE_SWEEPING) {
        set_phase(m->heap, PHASE_TRIMMING);
        collect_end_full(m, m->heap->cycle.marking, stable->sweep.live);
    }
    return true;
}

void cycle_settle(struct mutator *m) {
    struct allowance allowance = {.steps = SIZE_MAX};
    clear_until(m, &allowance);
    sweep_advance(stable_of(m), SIZE_MAX);
}

/* Leaves the bitmap that is not in use zero, for the next cycle. */
static void release_other_marks(struct mutator *m, size_t first_page, size_t count) {
    os_release((char *)(address_map_other_marks(map_of(m)) + first_page * PAGE_MARK_WORDS),
               count * PAGE_BYTES / 64);
}

static bool trim_until(struct mutator *m, struct allowance *allowance) {
    struct sliced_cycle *const cycle = &m->heap->cycle;
    while (cycle->next_page < cycle->end_page) {
        release_other_marks(m, cycle->next_page, RELEASED_BETWEEN_LOOKS);
        cycle->next_page += RELEASED_BETWEEN_LOOKS;
        if (!may_go_on(allowance, STEPS_BETWEEN_LOOKS)) {
            return false;
        }
    }
    while (heap_trim_excess(m, 2 * HUGE_PAGE_BYTES)) {
        if (!may_go_on(allowance, STEPS_BETWEEN_LOOKS)) {
            return false;
        }
    }
    return true;
}

static void end_cycle(neap_heap *heap) {
    memory_refund(&heap->memory, heap->cycle.charged);
    heap->cycle.charged = 0;
    set_phase(heap, PHASE_IDLE);
}

bool cycle_advance(struct mutator *m, struct allowance allowance) {
    neap_heap *const heap = m->heap;
    struct marker *const marker = heap->cycle.marker;
    if (marker != NULL) {
        marker->tracer.mutator = &m->public;
        EACH_AWAKE_MUTATOR(each, heap) {
            flush_shades(each);
        }
        if (!mark_until(marker, &allowance) || !review_weak_until(m, &allowance) ||
            !has_time_to_finish(&allowance)) {
            return false;
        }
        trace_unwatched(m);
        if (!collect_minor_is_possible(m) || !mark_until(marker, &allowance)) {
            return false;
        }
        finish_marking(m);
    }
    if (!clear_until(m, &allowance) || !sweep_until(m, &allowance) || !trim_until(m, &allowance)) {
        return false;
    }
    end_cycle(heap);
    if (!heap->uses_arenas && collect_minor_is_possible(m)) {
        heap_choose_placement(m);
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
        marker->tracer.mutator = &m->public;
        marker_abandon(marker);
        cycle_free(heap);
        map_of(m)->marks = map_of(m)->swept_marks;
    }
    release_other_marks(m, 0,
                        round_up(size_max(heap->cycle.end_page, stable_of(m)->pages.frontier),
                                 RELEASED_BETWEEN_LOOKS));
    end_cycle(heap);
}
