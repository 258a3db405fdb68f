/* The order of a sliced cycle's phases, and those that come after marking. Each function that ends
 * in `_until` returns whether its phase is over, and does some work even if its time has run out.
 */
#include "gc/runtime/heap.h"

enum {
    PAGES_BETWEEN_LOOKS = 4 * GROUP_PAGES,
    RELEASED_BETWEEN_LOOKS = 16 * GROUP_PAGES,
};

void cycle_clear_holder(struct mutator *m, neap_object *holder) {
    LOCKED(m);
    struct clearer clearer = clearer_for(&m->local);
    trace_object(&clearer.tracer, holder);
}

void cycle_set_phase(neap_heap *heap, enum phase phase) {
    ASSERT(phase == PHASE_IDLE || phase > heap->cycle.phase);
    heap->cycle.phase = phase;
    EACH_AWAKE_MUTATOR(each, heap) {
        each->shades.count = 0;
        mutator_steer(each);
    }
}

void cycle_free(neap_heap *heap) {
    struct sliced_cycle *const cycle = &heap->cycle;
    struct marker *const marker = cycle->marker != NULL ? cycle->marker : cycle->shelved;
    if (marker != NULL) {
        marker_end(marker);
        table_free(&heap->memory.tables, marker, sizeof *marker);
        cycle->marker = cycle->shelved = NULL;
    }
}

/* Does some steps of a phase in which the sweep is held, and returns whether it is over. The
 * program cannot reach the dead, so marking them again needs no barrier. */
static bool see_to_dead(struct mutator *m, size_t steps) {
    struct sliced_cycle *const cycle = &m->heap->cycle;
    struct roots *const roots = &m->heap->roots;
    switch (cycle->phase) {
    case PHASE_CONDEMNING:
        cycle->unjudged = finalizers_condemn(roots, cycle->unjudged, steps);
        cycle->unresurrected = roots->condemned.first;
        return cycle->unjudged == NULL;
    case PHASE_RESURRECTING:
        cycle->shelved->tracer.mutator = &m->public;
        if (roots->condemned.first != NULL &&
            !mark_resurrect(cycle->shelved, &cycle->marking, &cycle->unresurrected, steps)) {
            return false;
        }
        cycle_free(m->heap);
        return true;
    case PHASE_CLEARING: {
        struct clearer clearer = clearer_for(&m->local);
        clearer.clearing = &cycle->clearing;
        const bool is_over = clear_slice(&clearer, steps);
        cycle->marking.found_dead |= clearer.cleared_any;
        if (is_over) {
            finalizers_queue_condemned(roots);
        }
        return is_over;
    }
    default:
        return collect_drop(m, &cycle->dropping, steps);
    }
}

static bool hold_until(struct mutator *m, struct allowance *allowance) {
    while (phase_holds_sweep(m->heap->cycle.phase)) {
        const size_t steps = allowance_piece(allowance);
        if (see_to_dead(m, steps)) {
            cycle_set_phase(m->heap, (enum phase)(m->heap->cycle.phase + 1));
        } else if (!allowance_spend(allowance, steps)) {
            return false;
        }
    }
    return true;
}

/* Allocation may have finished the sweep already. The plan is made once. */
static bool sweep_until(struct mutator *m, struct allowance *allowance) {
    struct stable *const stable = stable_of(m);
    while (!sweep_advance(stable, PAGES_BETWEEN_LOOKS)) {
        if (!allowance_spend(allowance, STEPS_BETWEEN_LOOKS)) {
            return false;
        }
    }
    if (m->heap->cycle.phase == PHASE_SWEEPING) {
        cycle_set_phase(m->heap, PHASE_TRIMMING);
        collect_end_full(m, m->heap->cycle.marking, stable->sweep.live);
    }
    return true;
}

void cycle_settle(struct mutator *m) {
    struct allowance allowance = {.steps = SIZE_MAX};
    hold_until(m, &allowance);
    if (stable_of(m)->sweep.state != SWEEP_DONE) {
        sweep_advance(stable_of(m), SIZE_MAX);
        m->heap->pacer.slicing.next = 0;
        heap_steer(m);
    }
}

/* Leaves the bitmap that is not in use zero, for the next cycle. */
static void release_other_marks(struct mutator *m, size_t first_page, size_t count) {
    os_release((char *)(address_map_other_marks(map_of(m)) + first_page * PAGE_MARK_WORDS),
               count * PAGE_BYTES / 64);
}

/* The logs must not lead to a cell that is freed, or to a fiber that gets another id. */
static bool shrink_tables_until(struct mutator *m, struct allowance *allowance) {
    neap_heap *const heap = m->heap;
    if (heap->cycle.released != 0) {
        return true;
    }
    bool has_entries = false;
    EACH_AWAKE(each, &heap->spaces) {
        has_entries |= each->young.log.count != 0;
    }
    if (has_entries) {
        collect_minor(m);
    }
    for (const size_t steps = allowance_piece(allowance);
         !fibers_shrink(&heap->spaces, &heap->cycle.renumbering, steps) ||
         !roots_shrink(&heap->roots, steps);) {
        if (!allowance_spend(allowance, steps)) {
            return false;
        }
    }
    return true;
}

static bool trim_until(struct mutator *m, struct allowance *allowance) {
    struct sliced_cycle *const cycle = &m->heap->cycle;
    while (cycle->released < cycle->end_page) {
        release_other_marks(m, cycle->released, RELEASED_BETWEEN_LOOKS);
        cycle->released += RELEASED_BETWEEN_LOOKS;
        if (!allowance_spend(allowance, STEPS_BETWEEN_LOOKS)) {
            return false;
        }
    }
    while (heap_trim_excess(m, 2 * HUGE_PAGE_BYTES)) {
        if (!allowance_spend(allowance, STEPS_BETWEEN_LOOKS)) {
            return false;
        }
    }
    return true;
}

static void end_cycle(neap_heap *heap) {
    memory_refund(&heap->memory, heap->cycle.charged);
    heap->cycle.charged = 0;
    cycle_set_phase(heap, PHASE_IDLE);
}

bool cycle_advance(struct mutator *m, struct allowance allowance) {
    neap_heap *const heap = m->heap;
    if ((heap->cycle.phase == PHASE_PREPARING && !cycle_prepare(m, &allowance)) ||
        (heap->cycle.phase == PHASE_MARKING && !cycle_mark(m, &allowance)) ||
        !hold_until(m, &allowance) || !sweep_until(m, &allowance) ||
        !shrink_tables_until(m, &allowance) || !trim_until(m, &allowance)) {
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
        map_of(m)->marks = map_of(m)->swept_marks;
    }
    cycle_free(heap);
    release_other_marks(m, 0,
                        round_up(size_max(heap->cycle.end_page, stable_of(m)->pages.frontier),
                                 RELEASED_BETWEEN_LOOKS));
    end_cycle(heap);
}
