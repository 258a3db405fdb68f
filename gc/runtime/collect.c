/* The order of the steps in a minor collection, and in a full one that is done in one pause.
 *
 * A full collection begins with a minor one if it can. Otherwise it marks through the young regions
 * in place, sweeps, and only then promotes. So it needs no free memory, and no log, to begin. */
#include "gc/runtime/lessons.h"

enum {
    FEW_WHOLES = 256 /* which an evacuation may read in spite of duplicates */
};

/* Whether it is allowed, and likely to find room. */
static bool can_promote(struct mutator *m, size_t bytes) {
    EACH_AWAKE_MUTATOR(each, m->heap) {
        if (each->holds != 0 && bytes != 0) {
            return false;
        }
    }
    const struct usage usage = usage_of(m);
    return bytes == 0 || bytes + PROMOTION_SLACK_BYTES / 2 <= pacer_room(&usage);
}

static size_t all_young_bytes(const neap_heap *heap) {
    size_t bytes = 0;
    EACH_AWAKE(each, &heap->spaces) {
        bytes += young_bytes(&each->young);
    }
    return bytes;
}

bool collect_minor_is_possible(struct mutator *m) {
    const size_t bytes = all_young_bytes(m->heap);
    EACH_AWAKE_MUTATOR(each, m->heap) {
        if (each->local.young.placement == PLACEMENT_FROZEN) {
            return false;
        }
    }
    /* Marking in place learns how little survives, and so needs less room. */
    return !m->heap->logs_are_stale && can_promote(m, 2 * bytes);
}

/* After promotion. It keeps the total of bytes ever allocated what it was before that. */
static void empty_regions(struct mutator *m, uint64_t allocated, bool has_strays) {
    neap_heap *const heap = m->heap;
    EACH_AWAKE_MUTATOR(each, heap) {
        each->local.young.has_strays = has_strays;
        const enum answer answer = OBSERVE(
            each, EVENT_VACATING,
            .vacated = {.cause = VACATED_BY_COLLECTION, .to = young_tops(&each->local.young)});
        young_empty(&each->local, !(answer & ANSWER_APART) && !has_strays);
    }
    /* A sliced cycle reads no frame again that does not run again. */
    if (heap->cycle.marker != NULL) {
        fibers_trace_ran(&heap->spaces, &heap->cycle.marker->tracer);
    }
    fibers_settle(&heap->spaces);
    m->local.stats.bytes_collected += size_less(allocated, bytes_allocated(m));
    if (has_strays) {
        heap_place(heap, false);
    }
}

static struct survival promote_by_logs(struct mutator *m) {
    neap_heap *const heap = m->heap;
    const uint64_t allocated = bytes_allocated(m);
    const size_t young = spaces_young_used(&heap->spaces);
    const struct promotion promotion =
        heap->uses_arenas ? promote_logged(&heap->roots, &m->local, heap->cycle.marker)
                          : (struct promotion){0};
    empty_regions(m, allocated, promotion.left_strays);
    return (struct survival){
        .young = young, .promoted = promotion.copied, .reread = promotion.reported};
}

static void count_collection(neap_heap *heap) {
    heap->collections++;
    functions_wake(heap);
}

static void judge(struct mutator *m, struct survival survival) {
    EACH_AWAKE(each, &m->heap->spaces) {
        survival.pins += each->young.pins.count;
    }
    const struct usage usage = usage_of(m);
    pacer_after_minor(&m->heap->pacer, &usage, survival);
}

void collect_minor(struct mutator *m) {
    m->local.stats.minor_collections += m->heap->uses_arenas;
    neap_frame *const filler = lesson_find_filler(m);
    const struct survival survival = promote_by_logs(m);
    if (filler != NULL && survival.promoted > survival.young / 2 &&
        !(filler->state & FRAME_OVERFLOWED)) {
        filler->state |= FRAME_OVERFLOWED | FRAME_PRUNE;
        m->local.young.overflow =
            (struct overflow){bytes_allocated(m), survival.young / m->heap->world.sharers, false};
    }
    judge(m, survival);
    count_collection(m->heap);
    if (!m->local.young.has_strays) {
        heap_choose_placement(m);
    }
}

/* It is an evacuation of all the regions, into one that is empty if there is one. The fibers that
 * have run stay listed, since their stacks still lead to young objects. */
bool collect_aging(struct mutator *m) {
    neap_heap *const heap = m->heap;
    struct young *const young = &m->local.young;
    if (heap_is_shared(heap) || heap->settings.quarantine != 0 || young->pins.count != 0 ||
        young->log.wholes > FEW_WHOLES || log_is_busy(young) || too_many_fibers_ran(m) ||
        !young_is_active(young)) {
        return false;
    }
    const size_t fresh = region_height(young, REGION_ARENA);
    const size_t before = young_bytes(young);
    const struct evacuation plan = {
        .destination = region_height(young, REGION_HANDOFF) == 0 ? REGION_HANDOFF : REGION_YARD,
        .reads_log = true,
        .roots = &heap->roots};
    struct evacuated evacuated;
    if (!evacuate(m, &plan, &evacuated)) {
        return false;
    }
    young_raise_floor(&m->local);
    young->log.wholes = young->log.stores = 0;
    m->local.stats.minor_collections++;
    m->local.stats.bytes_collected += size_less(before, evacuated.copied);
    judge(m, (struct survival){.young = before,
                               .promoted = evacuated.copied - evacuated.bytes,
                               .reread = evacuated.reported,
                               .aged = before - fresh,
                               .kept = evacuated.bytes});
    count_collection(heap);
    heap_steer(m);
    return true;
}

void collect_forget_supplies(struct mutator *m) {
    EACH_MUTATOR(each, m->heap) {
        if (!each->is_dormant || each->holds_supply) {
            mutator_wake(each);
            supply_forget(stable_of(m), &each->local.supply);
        }
    }
}

bool collect_drop(struct mutator *m, struct dropping *dropping, size_t steps) {
    if (dropping->next == 0) {
        OBSERVE(m, EVENT_DROPPING);
    }
    if (!drop_dead(&m->heap->roots, dropping, steps)) {
        return false;
    }
    m->heap->pacer.external_owned = outside_sum(0, dropping->owned);
    OBSERVE(m, EVENT_MARKED);
    return true;
}

void collect_dead(struct mutator *m) {
    collect_forget_supplies(m);
    collect_drop(m, &(struct dropping){0}, SIZE_MAX);
    sweep_hold(stable_of(m));
}

void collect_end_full(struct mutator *m, struct marking marking, size_t live) {
    neap_heap *const heap = m->heap;
    const struct usage usage = usage_of(m);
    count_collection(heap);
    heap->full_collections++;
    m->local.stats.full_collections++;
    pacer_after_full(&heap->pacer, &usage,
                     (struct outcome){live, marking.work, marking.reported_bytes,
                                      marking.resurrected_bytes, marking.found_dead});
}

/* Returns whether the regions could be emptied. */
static bool promote_by_marks(struct mutator *m, struct survival *survival) {
    neap_heap *const heap = m->heap;
    const uint64_t allocated = bytes_allocated(m);
    const size_t bytes = marked_young_bytes(&heap->spaces);
    if (!can_promote(m, bytes)) {
        return false;
    }
    survival->young += spaces_young_used(&heap->spaces);
    const struct promotion promotion =
        bytes != 0 ? promote_marked(&heap->roots, &m->local) : (struct promotion){0};
    survival->promoted += promotion.copied;
    empty_regions(m, allocated, promotion.left_strays);
    return !promotion.left_strays;
}

void collect_full(struct mutator *m) {
    neap_heap *const heap = m->heap;
    cycle_abandon(m);
    struct survival survival = {0};
    if (spaces_young_used(&heap->spaces) != 0 && collect_minor_is_possible(m)) {
        survival = promote_by_logs(m);
    }
    fibers_settle(&heap->spaces);
    size_t released = 0;
    EACH_AWAKE(each, &heap->spaces) {
        log_clear(each);
        stable_copies_prune(each);
        released += pins_forget_released(&heap->roots, each);
    }
    struct marking marking = mark_heap(&heap->roots, &heap->team, &m->local);
    heap->pacer.slicing.marking_time = heap->settings.slice == 0 ? marking.nanoseconds : 0;
    marking.found_dead |= 8 * PIN_WORDS * released > heap->pacer.nursery / 4;
    collect_dead(m);
    fibers_shrink(&heap->spaces, &(struct renumbering){0}, SIZE_MAX);
    roots_shrink(&heap->roots, SIZE_MAX);
    sweep_advance(stable_of(m), SIZE_MAX);
    const bool is_emptied = all_young_bytes(heap) == 0 || promote_by_marks(m, &survival);
    heap->logs_are_stale = false;
    collect_end_full(m, marking, bytes_in_use(m));
    m->allocated_at_full = bytes_allocated(m);
    heap_trim_excess(m, SIZE_MAX);
    if (heap->memory.uses_huge_pages) {
        pages_merge(&stable_of(m)->pages);
    }
    judge(m, survival);
    if (is_emptied) {
        heap_choose_placement(m);
    } else {
        heap_place(heap, false);
    }
}
