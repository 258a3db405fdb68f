/* Each full collection sets a goal from the live size, and divides the room below it.
 *
 * The regions hold less than half of what the limit leaves, so their survivors always have
 * somewhere to go. As the heap fills, their share shrinks to nothing and the whole limit is left to
 * the stable space. The split is kept from one minor collection to the next, because moving memory
 * between the two sides costs page faults. */
#include "gc/heap/heap.h"

enum {
    DEFAULT_GROWTH_PERCENT = 60,
    DEFAULT_LEAST_GROWTH = MIB,
    CHOSEN_LEAST_GROWTH = 4 * MIB,
    /* A heap that was given a limit spends it, within reason. */
    LIMITED_GROWTH_PERCENT = 700,
    LIMITED_LEAST_GROWTH = 32 * MIB,
    FRAMES_LEAST_NURSERY = 32 * MIB,
    LEAST_NURSERY = 64 * KIB,
    PROMOTED_PER_MICROSECOND = 512, /* bytes, by a slow minor collection in which all survive */
    LEAST_SLICE_SPACING = 16 * KIB,
    WATCH_BYTES = 16 * KIB,
    MOST_DOUBLINGS = 24,
    MOST_FAILED_MINORS = 3,
};

/* What the limit leaves for objects. */
static size_t capacity(const struct mutator *m) {
    const neap_heap *const heap = m->heap;
    const size_t others =
        heap->footprint.tables + heap->cycle.charged +
        with_marks(m->young.log.span.charged * heap->world.made + heap->mark_stacks[0].charged);
    return size_less(heap->footprint.limit, others) / 65 * 64;
}

/* Kept in whole units, for large objects and for what is allocated until a poll is reached. */
static size_t headroom(size_t room) {
    return size_min(size_max(room / 8, 512 * KIB), room / 2);
}

/* The dead keep their memory while weak slots are being cleared. */
size_t pacer_room(const struct mutator *m) {
    const size_t room = size_less(capacity(m), stable_used(m));
    return m->heap->cycle.phase == PHASE_CLEARING ? size_min(room, pacer_spare(m)) : room;
}

size_t pacer_young_cap(const struct mutator *m) {
    const neap_heap *const heap = m->heap;
    /* Free runs can take survivors, but only whole units can become part of a region. */
    const size_t unoccupied = pacer_spare(m);
    const size_t reserved = size_less(pacer_room(m), PROMOTION_SLACK_BYTES) / 5 * 2;
    return size_min(size_min(reserved, unoccupied) / heap->world.made,
                    heap->space.region_bytes / 2);
}

size_t pacer_young_budget(const struct mutator *m) {
    const neap_heap *const heap = m->heap;
    const size_t nursery = heap->pacer.nursery;
    const size_t reserve = heap->options.young_budget != 0
                               ? nursery
                               : size_less(heap->pacer.goal, nursery + heap->stable.used);
    const size_t share = size_max(size_min(nursery, reserve), nursery / 4) / heap->world.made;
    return size_min(share, pacer_young_cap(m) / 4 * 3);
}

/* The stable space's use by which a full collection should be over. */
static size_t stable_goal(const struct mutator *m) {
    const struct pacer *const pacer = &m->heap->pacer;
    const size_t young =
        m->young.active ? pacer->nursery + pacer->nursery / 4 : young_used(&m->young);
    return size_max(size_less(pacer->goal, young), pacer->live + (pacer->goal - pacer->live) / 4);
}

static bool is_sliced(const neap_heap *heap) {
    return heap->options.pause_microseconds != 0 && heap->options.step != NEAP_STEP_STABLE;
}

static size_t full_trigger(const struct mutator *m) {
    const neap_heap *const heap = m->heap;
    const struct pacer *const pacer = &heap->pacer;
    if (pacer->paused) {
        return SIZE_MAX;
    }
    if (!is_sliced(heap) || young_is_frozen(&m->young)) {
        return stable_goal(m);
    }
    return heap->cycle.phase != PHASE_IDLE ? pacer->next_slice
                                           : pacer->live + (stable_goal(m) - pacer->live) / 8 * 5;
}

size_t pacer_spare(const struct mutator *m) {
    return size_less(capacity(m), pages_occupied(&m->heap->stable));
}

static bool lacks_headroom(const struct mutator *m) {
    const struct pacer *const pacer = &m->heap->pacer;
    return pacer_spare(m) <
           headroom(size_less(capacity(m), pacer->live)) + (m->young.active ? pacer->nursery : 0);
}

/* Whether enough has been allocated since the last full collection to be worth another. */
static bool has_garbage(const struct mutator *m) {
    const struct pacer *const pacer = &m->heap->pacer;
    return stable_used(m) > pacer->live + (pacer->goal - pacer->live) / 2;
}

bool pacer_units_are_scarce(const struct mutator *m) {
    const neap_heap *const heap = m->heap;
    return lacks_headroom(m) ||
           (!pages_have_idle_block(heap) && pages_occupied(&heap->stable) > heap->pacer.goal);
}

static size_t units_taken(const neap_heap *heap) {
    return size_less(pages_occupied(&heap->stable) + heap->footprint.tables,
                     heap->pacer.occupied + heap->pacer.tables);
}

bool pacer_can_wait(const struct mutator *m) {
    return pacer_spare(m) >
           headroom(size_less(capacity(m), m->heap->pacer.live)) / 2 + m->heap->pacer.nursery;
}

bool pacer_is_out_of_room(const struct mutator *m) {
    const size_t spare = pacer_spare(m);
    return units_taken(m->heap) != 0 &&
           spare < headroom(size_less(capacity(m), m->heap->pacer.live)) / 4;
}

/* Free runs that suit no request do not count as used, so units can run out before the goal. */
static bool is_crowded(const struct mutator *m) {
    if (m->heap->cycle.phase != PHASE_IDLE && is_sliced(m->heap)) {
        return pacer_is_out_of_room(m);
    }
    const size_t taken = units_taken(m->heap);
    return taken != 0 && lacks_headroom(m) && (has_garbage(m) || pacer_spare(m) < taken);
}

bool pacer_full_is_due(const struct mutator *m, size_t bytes) {
    const neap_heap *const heap = m->heap;
    const struct pacer *const pacer = &heap->pacer;
    const size_t tables = size_less(heap->footprint.tables, pacer->tables);
    return is_crowded(m) ||
           (!pacer->paused &&
            (pacer->full_wanted || pacer_outside(pacer) > pacer->external_trigger)) ||
           stable_used(m) + tables + bytes > full_trigger(m);
}

bool pacer_minor_is_due(const struct mutator *m, size_t bytes) {
    const struct young *const young = &m->young;
    const size_t budget = pacer_young_budget(m);
    const size_t logs =
        young->log.count * sizeof(uint64_t) + young->weak.count * sizeof(struct weak_entry);
    return young->active &&
           (young_used(young) + bytes >= budget || logs >= budget / 2 || log_is_busy(young));
}

void pacer_steer(struct mutator *m) {
    struct pacer *const pacer = &m->heap->pacer;
    size_t used = size_min(full_trigger(m), SIZE_MAX / 2);
    if (pacer->stint_end != 0) {
        used = size_min(used, stable_used(m) + size_less(pacer->stint_end, bytes_allocated(m)));
    }
    if (young_bytes(&m->young) != 0 || m->young.active) {
        /* Past this, the allocator must see that the young objects keep their reserve. */
        const size_t young = m->young.active ? pacer_young_cap(m) : young_bytes(&m->young);
        used = size_min(used, size_less(capacity(m), 2 * young * m->heap->world.made +
                                                         PROMOTION_SLACK_BYTES + UNIT_BYTES));
    }
    pacer->trigger = used + runs_left(&m->runs) + 1;
}

static size_t allowance(const struct pacer *pacer, size_t live, bool generous) {
    if (pacer->growth_percent != 0) {
        const size_t hundredth = size_min(live / 100, MOST_COUNTED_BYTES / pacer->growth_percent);
        return size_max(hundredth * pacer->growth_percent, CHOSEN_LEAST_GROWTH);
    }
    return generous ? size_max(live / 100 * LIMITED_GROWTH_PERCENT, LIMITED_LEAST_GROWTH)
                    : size_max(live / 100 * DEFAULT_GROWTH_PERCENT, DEFAULT_LEAST_GROWTH);
}

void pacer_divide_room(struct mutator *m) {
    neap_heap *const heap = m->heap;
    struct pacer *const pacer = &heap->pacer;
    const size_t fixed = heap->options.young_budget;
    /* Deep stacks and big tables take as long to scan as objects do. */
    const size_t lasting = size_less(pacer->live + heap->footprint.tables,
                                     pacer->resurrected + heap->roots.finalizers.bytes);
    const size_t room = allowance(pacer, lasting, pacer->limit_was_given) + 2 * fixed;
    const size_t left = size_less(capacity(m), pacer->live);
    /* A frame may build something large that dies with it, and an arena that resets stays small. */
    const bool has_frames = heap->options.step == NEAP_STEP_FRAMES && fixed == 0;
    const bool spends_limit = pacer->limit_was_given && pacer->growth_percent == 0;
    const size_t least = spends_limit           ? FRAMES_LEAST_NURSERY
                         : pacer->mostly_resets ? room + room / 4
                                                : 0;
    const size_t extra = has_frames ? size_less(least, room / 3) : 0;
    pacer->goal = pacer->live + size_min(room + extra + extra / 4, left - headroom(left));
    const size_t quick =
        is_sliced(heap)
            ? size_max(heap->options.pause_microseconds * (size_t)PROMOTED_PER_MICROSECOND,
                       LEAST_NURSERY)
            : SIZE_MAX;
    const size_t share =
        fixed != 0 ? fixed
                   : size_min(size_min(room / 3 + extra, (left - headroom(left)) / 3), quick);
    const size_t affordable = pacer_young_cap(m) / 4 * 3 * heap->world.made;
    const bool wanted = heap->options.step != NEAP_STEP_STABLE && affordable >= LEAST_NURSERY;
    pacer->nursery = wanted ? size_min(share, affordable) : 0;
}

void pacer_plan(struct mutator *m) {
    neap_heap *const heap = m->heap;
    struct pacer *const pacer = &heap->pacer;
    const size_t outside = pacer_outside(pacer);
    pacer_divide_room(m);
    pacer->tables = heap->footprint.tables;
    pacer->occupied = pages_occupied(&heap->stable);
    pacer->external_trigger =
        outside + size_max(allowance(pacer, pacer->live + outside, false), CHOSEN_LEAST_GROWTH);
    pacer->reset_trigger =
        pacer->resets + (size_max(4 * pacer->live, 8 * MIB) << pacer->idle_fulls);
}

void pacer_start(struct mutator *m, const neap_options *options) {
    struct pacer *const pacer = &m->heap->pacer;
    pacer->limit_was_given = options->limit != 0 && options->limit != NEAP_NO_LIMIT;
    pacer->growth_percent = options->growth_percent;
    pacer_plan(m);
    pacer_choose_space(m);
}

void pacer_trim_regions(struct mutator *m) {
    const size_t nursery = m->heap->pacer.nursery / m->heap->world.made;
    size_t charged = m->young.log.span.charged;
    for (int kind = 0; kind < REGION_COUNT; kind++) {
        charged += m->young.regions[kind].span.charged - m->young.regions[kind].hollow;
    }
    if (charged > 2 * nursery + 2 * HUGE_PAGE_BYTES) {
        young_trim(m, charged - nursery);
    }
}

void pacer_after_full(struct mutator *m, size_t resurrected, bool found_dead) {
    neap_heap *const heap = m->heap;
    struct pacer *const pacer = &heap->pacer;
    const bool was_for_resets = pacer->resets >= pacer->reset_trigger;
    pacer->idle_fulls =
        found_dead ? 0 : (uint32_t)size_min(pacer->idle_fulls + was_for_resets, MOST_DOUBLINGS);
    pacer->live = bytes_in_use(m);
    pacer->resurrected = resurrected;
    const uint64_t allocated = bytes_allocated(m);
    pacer->mostly_resets =
        pacer->resets - pacer->resets_at_full > (allocated - pacer->allocated_at_full) / 2;
    pacer->resets_at_full = pacer->resets;
    pacer->allocated_at_full = allocated;
    pacer->full_wanted = false;
    pacer_plan(m);
}

bool pacer_trim(struct mutator *m, size_t most) {
    neap_heap *const heap = m->heap;
    const size_t goal = heap->pacer.goal;
    const size_t resident = heap->stable.resident_units * UNIT_BYTES;
    const size_t excess = size_less(resident, goal + goal / 4 + HUGE_PAGE_BYTES);
    pages_trim(heap, size_min(excess, most));
    EACH_MUTATOR(each, heap) {
        pacer_trim_regions(each);
    }
    return excess > most && pages_have_idle_block(heap);
}

void pacer_after_slice(struct mutator *m, size_t marked_bytes) {
    neap_heap *const heap = m->heap;
    struct pacer *const pacer = &heap->pacer;
    const size_t used = stable_used(m) + size_less(heap->footprint.tables, pacer->tables);
    /* Everything that is in use may be live. A slice that marked little says nothing of the rest.
     */
    const size_t unmarked = heap->cycle.phase == PHASE_MARKING
                                ? size_less(stable_used(m), cycle_marked_bytes(heap))
                                : 0;
    const size_t slices = unmarked / size_max(marked_bytes, 64 * KIB) + 8;
    const size_t spacing = size_min(size_less(stable_goal(m), used) / slices,
                                    heap->cycle.phase == PHASE_MARKING ? SIZE_MAX : MIB);
    pacer->next_slice = used + size_max(spacing, LEAST_SLICE_SPACING);
    pacer->full_wanted = false;
    if (heap->cycle.phase != PHASE_IDLE) {
        pacer->external_trigger = pacer_outside(pacer) + size_max(spacing, MIB);
    }
    pacer_steer(m);
    young_steer(m);
}

void pacer_after_minor(struct mutator *m, struct survival survival) {
    struct pacer *const pacer = &m->heap->pacer;
    /* What boundaries gave back meanwhile would have gone to the stable space too. */
    const size_t reset = pacer->resets - pacer->resets_at_minor;
    pacer->resets_at_minor = pacer->resets;
    if (survival.young < pacer->nursery / 2 || survival.young < LEAST_NURSERY) {
        return;
    }
    if (survival.promoted <= (survival.young + reset) / 2) {
        pacer->failed_minors = 0;
        return;
    }
    /* One such collection may be a program building what it will keep. */
    if (pacer->failed_minors != 0) {
        pacer->stint_end = bytes_allocated(m) + (survival.young << (2 * pacer->failed_minors));
    }
    pacer->failed_minors = (uint32_t)size_min(pacer->failed_minors + 1, MOST_FAILED_MINORS);
}

bool pacer_stint_is_over(const struct mutator *m) {
    return m->heap->pacer.stint_end != 0 && bytes_allocated(m) >= m->heap->pacer.stint_end;
}

void pacer_set_space(struct mutator *m, bool uses_regions) {
    m->heap->pacer.uses_regions = uses_regions;
    EACH_MUTATOR(each, m->heap) {
        young_set_active(each, uses_regions);
    }
}

void pacer_choose_space(struct mutator *m) {
    struct pacer *const pacer = &m->heap->pacer;
    if (pacer_stint_is_over(m)) {
        pacer->stint_end = 0;
    }
    pacer_set_space(m, pacer->stint_end == 0 && pacer->nursery != 0);
}

void pacer_start_stint(struct mutator *m, size_t bytes) {
    struct pacer *const pacer = &m->heap->pacer;
    pacer->stint_end = size_max(pacer->stint_end, bytes_allocated(m) + bytes);
    pacer_choose_space(m);
}

void pacer_want_full(struct mutator *m) {
    m->heap->pacer.full_wanted = true;
    poll_request(m);
}

void pacer_after_resets(struct mutator *m, size_t bytes) {
    neap_heap *const heap = m->heap;
    struct pacer *const pacer = &heap->pacer;
    const uint64_t reset = bytes_reset(m);
    const bool could_find_dead =
        heap->has_weak_slots || heap->roots.attached != NULL || heap->roots.droppable.count != 0;
    const bool is_time_to_look = pacer->resets % RESET_CREDIT + bytes >= RESET_CREDIT;
    pacer->resets += bytes;
    if (!is_time_to_look) {
        return;
    }
    if (heap->cycle.phase != PHASE_IDLE && is_sliced(heap)) {
        poll_request(m);
    } else if (could_find_dead && pacer->resets >= pacer->reset_trigger) {
        pacer_want_full(m);
    }
    if (reset - m->young.reset_at_overrun > 4 * m->young.regions[REGION_ARENA].span.charged) {
        m->young.reset_at_overrun = reset;
        pacer_trim_regions(m);
    }
}

void pacer_watch(struct mutator *m, size_t bytes) {
    struct pacer *const pacer = &m->heap->pacer;
    pacer->unwatched += size_min(bytes, WATCH_BYTES);
    if (pacer->unwatched < WATCH_BYTES) {
        return;
    }
    pacer->unwatched = 0;
    young_steer(m);
    if (!pacer_full_is_due(m, 0)) {
        return;
    }
    poll_request(m);
    if (m->heap->options.step == NEAP_STEP_STABLE) {
        m->heap->pacer.trigger = 0;
        mutator_steer(m);
    }
}
