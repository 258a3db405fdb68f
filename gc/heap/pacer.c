/* Each full collection sets a goal from the live size, and divides the room below it:
 *
 *     | live | growth of the stable space | nursery |  ...  | headroom | tables, log, stacks |
 *                                                   ^ goal             ^ capacity      limit ^
 *
 * The regions hold less than half of what the limit leaves, so their survivors always have
 * somewhere to go. As the heap fills, their share shrinks to nothing and the whole limit is left to
 * the stable space. The split is kept from one minor collection to the next, because moving memory
 * between the two sides costs page faults.
 *
 * Each part of this file uses only those above it: the room that there is, the plan for it, what
 * is due under the plan, and the events that ask. */
#include "gc/heap/heap.h"

enum {
    DEFAULT_GROWTH_PERCENT = 60,
    DEFAULT_LEAST_GROWTH = MIB,
    CHOSEN_LEAST_GROWTH = 4 * MIB,
    /* A heap that was given a limit spends it, within reason. */
    LIMITED_GROWTH_PERCENT = 700,
    LIMITED_LEAST_GROWTH = 32 * MIB,
    FRAMES_LEAST_NURSERY = 32 * MIB,
    LEAST_HEADROOM = 512 * KIB,
    PROMOTED_PER_MICROSECOND = 512, /* bytes, by a slow minor collection in which all survive */
    LEAST_SLICE_MARKING = 64 * KIB, /* a slice that marked less says nothing of the rest */
    SPARE_SLICES = 8,
    LEAST_SLICE_SPACING = 16 * KIB,
    LEAST_RESETS_BETWEEN_FULLS = 8 * MIB,
    MOST_DOUBLINGS = 24,
    WATCH_BYTES = 16 * KIB,
};

/* The room that there is. */

/* What the limit leaves for objects. */
static size_t capacity(const struct mutator *m) {
    const neap_heap *const heap = m->heap;
    const size_t others =
        heap->footprint.tables + heap->cycle.charged +
        with_marks(m->young.log.span.charged * heap->world.made + heap->mark_stacks[0].charged);
    return size_less(heap->footprint.limit, others) / 65 * 64;
}

static size_t above_live(const struct mutator *m) {
    return size_less(capacity(m), m->heap->pacer.live);
}

/* Kept in whole units, for large objects and for what is allocated until a poll is reached. */
static size_t headroom(const struct mutator *m) {
    const size_t room = above_live(m);
    return size_min(size_max(room / 8, LEAST_HEADROOM), room / 2);
}

size_t pacer_spare(const struct mutator *m) {
    return size_less(capacity(m), pages_occupied(&m->heap->stable));
}

/* The dead keep their memory while weak slots are being cleared. */
size_t pacer_room(const struct mutator *m) {
    const size_t room = size_less(capacity(m), stable_used(m));
    return m->heap->cycle.phase == PHASE_CLEARING ? size_min(room, pacer_spare(m)) : room;
}

/* Free runs can take survivors, but only whole units can become part of a region. */
size_t pacer_young_cap(const struct mutator *m) {
    const neap_heap *const heap = m->heap;
    const size_t promotable = size_less(pacer_room(m), PROMOTION_SLACK_BYTES) / 5 * 2;
    return size_min(size_min(promotable, pacer_spare(m)) / heap->world.made,
                    heap->space.region_bytes / 2);
}

/* The rest of the cap is for what is allocated until a poll is reached. */
static size_t highest_young_budget(const struct mutator *m) {
    return pacer_young_cap(m) / 4 * 3;
}

/* The plan. */

static bool is_sliced(const neap_heap *heap) {
    return heap->options.pause_microseconds != 0 && heap->options.step != NEAP_STEP_STABLE;
}

static size_t grown_by(size_t bytes, size_t percent, size_t least) {
    return size_max(size_min(bytes / 100, MOST_COUNTED_BYTES / percent) * percent, least);
}

static size_t allowed_growth(const struct pacer *pacer, size_t bytes, bool is_limited) {
    if (pacer->growth_percent != 0) {
        return grown_by(bytes, pacer->growth_percent, CHOSEN_LEAST_GROWTH);
    }
    return is_limited ? grown_by(bytes, LIMITED_GROWTH_PERCENT, LIMITED_LEAST_GROWTH)
                      : grown_by(bytes, DEFAULT_GROWTH_PERCENT, DEFAULT_LEAST_GROWTH);
}

/* What frames add to the nursery's third of the growth. One may build something large that dies
 * with it, and an arena that resets stays small. */
static size_t frames_bonus(const neap_heap *heap, size_t growth) {
    const struct pacer *const pacer = &heap->pacer;
    if (heap->options.step != NEAP_STEP_FRAMES || heap->options.young_budget != 0) {
        return 0;
    }
    if (pacer->limit_was_given && pacer->growth_percent == 0) {
        return size_less(FRAMES_LEAST_NURSERY, growth / 3);
    }
    return pacer->mostly_resets ? growth + growth / 4 - growth / 3 : 0;
}

/* The nursery nearest to `share` that the options and the room allow. */
static size_t fit_nursery(const struct mutator *m, size_t share) {
    const neap_options *const options = &m->heap->options;
    const size_t affordable = highest_young_budget(m) * m->heap->world.made;
    if (options->step == NEAP_STEP_STABLE || affordable < LEAST_NURSERY) {
        return 0;
    }
    if (options->young_budget != 0) {
        share = options->young_budget;
    } else if (is_sliced(m->heap)) {
        const size_t quick = options->pause_microseconds * (size_t)PROMOTED_PER_MICROSECOND;
        share = size_min(share, size_max(quick, LEAST_NURSERY));
    }
    return size_min(share, affordable);
}

void pacer_divide_room(struct mutator *m) {
    neap_heap *const heap = m->heap;
    struct pacer *const pacer = &heap->pacer;
    /* Deep stacks and big tables take as long to scan as objects do. */
    const size_t lasting = size_less(pacer->live + heap->footprint.tables,
                                     pacer->resurrected + heap->roots.finalizers.bytes);
    const size_t growth =
        allowed_growth(pacer, lasting, pacer->limit_was_given) + 2 * heap->options.young_budget;
    const size_t bonus = frames_bonus(heap, growth);
    const size_t most = above_live(m) - headroom(m);
    pacer->goal = pacer->live + size_min(growth + bonus + bonus / 4, most);
    pacer->nursery = fit_nursery(m, size_min(growth / 3 + bonus, most / 3));
}

void pacer_plan(struct mutator *m) {
    neap_heap *const heap = m->heap;
    struct pacer *const pacer = &heap->pacer;
    const size_t resets = size_max(4 * pacer->live, LEAST_RESETS_BETWEEN_FULLS);
    pacer_divide_room(m);
    pacer->tables = heap->footprint.tables;
    pacer->occupied = pages_occupied(&heap->stable);
    pacer->external_kept = pacer_outside(pacer);
    pacer->external_growth = 0;
    pacer->reset_trigger = pacer->resets + (resets << pacer->idle_fulls);
}

/* As the stable space nears the goal the budget shrinks, unless an option fixes it. */
size_t pacer_young_budget(const struct mutator *m) {
    const neap_heap *const heap = m->heap;
    size_t share = heap->pacer.nursery;
    if (heap->options.young_budget == 0) {
        const size_t left = heap->stint.nearly_all_survived
                                ? 0
                                : size_less(heap->pacer.goal, share + heap->stable.used);
        share = size_max(size_min(share, left), share / 4);
    }
    return size_min(share / heap->world.made, highest_young_budget(m));
}

/* The stable space's use by which a full collection should be over. */
static size_t stable_goal(const struct mutator *m) {
    const struct pacer *const pacer = &m->heap->pacer;
    const size_t young =
        m->young.active ? pacer->nursery + pacer->nursery / 4 : young_used(&m->young);
    return size_max(size_less(pacer->goal, young), pacer->live + pacer_growth(pacer) / 4);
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

/* What is due. */

static bool is_between_slices(const neap_heap *heap) {
    return heap->cycle.phase != PHASE_IDLE && is_sliced(heap);
}

/* The stable space's use, and the tables' growth since the plan. */
static size_t progress(const struct mutator *m) {
    return stable_used(m) + size_less(m->heap->footprint.tables, m->heap->pacer.tables);
}

/* The progress at which a full collection, or the next slice of one, is due. */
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

/* The bytes of whole units and of tables that have been taken since the plan. */
static size_t units_taken(const neap_heap *heap) {
    return size_less(pages_occupied(&heap->stable) + heap->footprint.tables,
                     heap->pacer.occupied + heap->pacer.tables);
}

static bool lacks_headroom(const struct mutator *m) {
    return pacer_spare(m) < headroom(m) + (m->young.active ? m->heap->pacer.nursery : 0);
}

bool pacer_units_are_scarce(const struct mutator *m) {
    const neap_heap *const heap = m->heap;
    return lacks_headroom(m) ||
           (!pages_have_idle_block(heap) && pages_occupied(&heap->stable) > heap->pacer.goal);
}

bool pacer_can_wait(const struct mutator *m) {
    return pacer_spare(m) > headroom(m) / 2 + m->heap->pacer.nursery;
}

bool pacer_is_out_of_room(const struct mutator *m) {
    return units_taken(m->heap) != 0 && pacer_spare(m) < headroom(m) / 4;
}

/* Free runs that suit no request do not count as used, so units can run out before the goal. A
 * collection is worth it then once half of the planned growth, or of the units, has gone. */
static bool is_crowded(const struct mutator *m) {
    const struct pacer *const pacer = &m->heap->pacer;
    if (is_between_slices(m->heap)) {
        return pacer_is_out_of_room(m);
    }
    const size_t taken = units_taken(m->heap);
    return taken != 0 && lacks_headroom(m) &&
           (stable_used(m) > pacer->live + pacer_growth(pacer) / 2 || pacer_spare(m) < taken);
}

/* Objects that await their finalizers may own any part of what was kept until a later collection,
 * and growth in full proportion to that would feed on itself. */
static size_t external_trigger(const struct pacer *pacer) {
    const size_t kept = pacer->external_kept;
    const size_t growth = pacer->resurrected == 0
                              ? allowed_growth(pacer, pacer->live + kept, false)
                              : allowed_growth(pacer, pacer->live, false) + kept / 4;
    return kept + (pacer->external_growth != 0 ? pacer->external_growth
                                               : size_max(growth, CHOSEN_LEAST_GROWTH));
}

bool pacer_full_is_due(const struct mutator *m, size_t bytes) {
    const struct pacer *const pacer = &m->heap->pacer;
    const bool is_wanted = pacer->full_wanted || pacer_outside(pacer) > external_trigger(pacer);
    return is_crowded(m) || (is_wanted && !pacer->paused) || progress(m) + bytes > full_trigger(m);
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
    if (m->heap->stint.end != 0) {
        used = size_min(used, stable_used(m) + size_less(m->heap->stint.end, bytes_allocated(m)));
    }
    if (young_bytes(&m->young) != 0 || m->young.active) {
        /* Past this, the allocator must see that the young objects keep their reserve. */
        const size_t young = m->young.active ? pacer_young_cap(m) : young_bytes(&m->young);
        used = size_min(used, size_less(capacity(m), young_reserve(m, young) + UNIT_BYTES));
    }
    pacer->trigger = used + runs_left(&m->runs) + 1;
}

/* The events. */

void pacer_start(struct mutator *m, const neap_options *options) {
    struct pacer *const pacer = &m->heap->pacer;
    pacer->limit_was_given = options->limit != 0 && options->limit != NEAP_NO_LIMIT;
    pacer->growth_percent = options->growth_percent;
    pacer_plan(m);
    stint_choose_space(m);
}

void pacer_after_full(struct mutator *m, size_t resurrected, bool found_dead) {
    struct pacer *const pacer = &m->heap->pacer;
    const uint64_t allocated = bytes_allocated(m);
    const bool was_for_resets = pacer->resets >= pacer->reset_trigger;
    pacer->idle_fulls =
        found_dead ? 0 : (uint32_t)size_min(pacer->idle_fulls + was_for_resets, MOST_DOUBLINGS);
    pacer->mostly_resets =
        pacer->resets - pacer->resets_at_full > (allocated - pacer->allocated_at_full) / 2;
    pacer->resets_at_full = pacer->resets;
    pacer->allocated_at_full = allocated;
    pacer->live = bytes_in_use(m);
    pacer->resurrected = resurrected;
    pacer->full_wanted = false;
    pacer_plan(m);
}

void pacer_after_slice(struct mutator *m, size_t marked_bytes) {
    neap_heap *const heap = m->heap;
    struct pacer *const pacer = &heap->pacer;
    const bool is_marking = heap->cycle.phase == PHASE_MARKING;
    /* Everything that is in use may be live. */
    const size_t unmarked = is_marking ? size_less(stable_used(m), cycle_marked_bytes(heap)) : 0;
    const size_t slices = unmarked / size_max(marked_bytes, LEAST_SLICE_MARKING) + SPARE_SLICES;
    const size_t spacing =
        size_min(size_less(stable_goal(m), progress(m)) / slices, is_marking ? SIZE_MAX : MIB);
    pacer->next_slice = progress(m) + size_max(spacing, LEAST_SLICE_SPACING);
    pacer->full_wanted = false;
    if (heap->cycle.phase != PHASE_IDLE) {
        pacer->external_kept = pacer_outside(pacer);
        pacer->external_growth = size_max(spacing, MIB);
    }
    pacer_steer(m);
    young_steer(m);
}

void pacer_want_full(struct mutator *m) {
    m->heap->pacer.full_wanted = true;
    poll_request(m);
}

static bool could_find_dead(const neap_heap *heap) {
    return heap->has_weak_slots || heap->roots.attached != NULL || heap->roots.droppable.count != 0;
}

void pacer_after_resets(struct mutator *m, size_t bytes) {
    struct pacer *const pacer = &m->heap->pacer;
    const bool is_time_to_look = pacer->resets % RESET_CREDIT + bytes >= RESET_CREDIT;
    pacer->resets += bytes;
    if (!is_time_to_look) {
        return;
    }
    if (is_between_slices(m->heap)) {
        poll_request(m);
    } else if (could_find_dead(m->heap) && pacer->resets >= pacer->reset_trigger) {
        pacer_want_full(m);
    }
    const uint64_t reset = bytes_reset(m);
    if (reset - m->young.reset_at_overrun > 4 * m->young.regions[REGION_ARENA].span.charged) {
        m->young.reset_at_overrun = reset;
        pacer_trim_regions(m);
    }
}

void pacer_look(struct mutator *m) {
    m->heap->pacer.unwatched = 0;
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

void pacer_watch(struct mutator *m, size_t bytes) {
    struct pacer *const pacer = &m->heap->pacer;
    pacer->unwatched += size_min(bytes, WATCH_BYTES);
    if (pacer->unwatched >= WATCH_BYTES) {
        pacer_look(m);
    }
}
