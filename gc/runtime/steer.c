/* Tells the policy how the heap stands, and makes the heap and the inline paths follow it. */
#include "gc/runtime/heap.h"

enum {
    ARENA_STEP = 64 * KIB,
    WATCH_BYTES = 16 * KIB,
};

/* Every collection reads an object that was left behind, so only boundaries need its stores. */
static bool lane_ends_at_pin(const struct mutator *m) {
    return m->local.young.gap_end != NULL && m->heap->options.step == NEAP_STEP_FRAMES;
}

void mutator_steer(struct mutator *m) {
    neap_mutator *const public = &m->public;
    const struct address_map *const map = map_of(m);
    const bool active = young_is_active(&m->local.young);
    const bool is_inline = !refusals_watch_objects(&m->refusals);
    public->limit = active && is_inline ? m->local.young.arena_limit : NULL;
    /* A client at step 1 need never poll, so a collection that is due must stop its allocations. */
    supply_publish(&m->local.supply, public, !active && is_inline && LOAD(m->heap->trigger) != 0);
    public->weak_guard = phase_holds_sweep(m->heap->cycle.phase);
    /* From any mark, that many bytes stay within the arena, and short of what is pinned there. */
    const struct young *const young = &m->local.young;
    const struct span *const arena = &young->regions[REGION_ARENA].span;
    const size_t lane = lane_ends_at_pin(m) ? (size_t)(young->gap_end - young->arena_limit)
                                            : arena->reserved - arena->charged;
    public->lane_mask = active ? SIZE_MAX >> __builtin_clzll(lane | 1) >> 1
                        : m->heap->cycle.phase == PHASE_IDLE ? UINTPTR_MAX
                                                             : 0;
    /* With nothing to watch for, the barrier watches one address that no object has. */
    const size_t first = m->heap->cycle.phase == PHASE_MARKING ? 0
                         : active                              ? map->stable_bytes
                                                               : map->object_bytes + 8;
    public->young_base = (uintptr_t)map->base + first;
    public->young_span = size_less(map->object_bytes, first);
    OBSERVE(m, EVENT_STEER);
}

/* The other mutators' regions and logs. */
static size_t held_elsewhere(const struct mutator *m) {
    const neap_heap *const heap = m->heap;
    return heap_is_shared(heap)
               ? size_less(heap->memory.footprint, heap->memory.table_bytes + heap->cycle.charged +
                                                       pages_charged(&stable_of(m)->pages) +
                                                       with_marks(young_charged(&m->local.young) +
                                                                  heap->team.stacks[0].charged))
               : 0;
}

struct usage usage_of(const struct mutator *m) {
    const neap_heap *const heap = m->heap;
    const struct stable *const stable = stable_of(m);
    const struct young *const young = &m->local.young;
    const size_t others =
        heap->memory.table_bytes + heap->cycle.charged +
        with_marks(young->log.span.charged * heap->world.sharers + heap->team.stacks[0].charged);
    const size_t used = stable->used + m->local.supply.taken;
    return (struct usage){
        .capacity = size_less(heap->memory.limit, others + GROUP_TABLE_BYTES) /
                    (GROUP_BYTES / 256 + GROUP_TABLE_BYTES / 256 + 1) * (GROUP_BYTES / 256),
        .used = used,
        .occupied = stable->pages.busy * PAGE_BYTES,
        .resident = stable->pages.resident * PAGE_BYTES,
        .placed = used + stable->freed,
        .tables = heap->memory.table_bytes,
        .finalizers = heap->roots.finalizers.bytes,
        .young = young_used(young),
        .young_objects = young_bytes(young),
        .arena = young->regions[REGION_ARENA].span.charged,
        .elsewhere = held_elsewhere(m),
        .logs = young->log.count * sizeof(uint64_t) + young->weak.count * sizeof(struct weak_entry),
        .region_bytes = heap->memory.map.region_bytes,
        .mutators = heap->world.sharers,
        .stopped = heap->world.held_up + 1,
        .uses_arena = young_is_active(young),
        .is_frozen = young->placement == PLACEMENT_FROZEN,
        .has_mortals = heap->has_weak_slots || heap->roots.attached != NULL ||
                       heap->roots.droppable.count != 0 || young->pins.count != 0,
        .phase = heap->cycle.phase,
    };
}

/* Puts the limit at the budget until a poll has been requested, and then at the cap. */
static void steer_arena(struct mutator *m, const struct usage *usage) {
    struct young *const young = &m->local.young;
    if (usage->uses_arena) {
        const size_t cap = pacer_young_cap(usage);
        young->budget = pacer_young_budget(&m->heap->pacer, usage);
        const size_t allowed = m->work_wanted ? cap : size_min(young->budget, cap);
        size_t bytes = (size_t)(arena_reach(&m->local) - m->public.top);
        if (lane_ends_at_pin(m)) {
            /* The lane gets the other half. */
            bytes = size_min(
                bytes, size_max((size_t)(young->gap_end - m->public.top) / 16 * 8, ARENA_STEP));
        }
        young->arena_limit = m->public.top + size_min(bytes, size_less(allowed, usage->young));
    }
    mutator_steer(m);
}

void heap_steer(struct mutator *m) {
    neap_heap *const heap = m->heap;
    const struct usage usage = usage_of(m);
    const bool is_due = heap->options.step == NEAP_STEP_STABLE && m->work_wanted &&
                        pacer_full_is_due(&heap->pacer, &usage, 0);
    STORE(heap->trigger, is_due ? 0 : pacer_trigger(&heap->pacer, &usage));
    heap->spaces.stable.pages.budget = pacer_page_budget(&heap->pacer, &usage) / PAGE_BYTES;
    heap->memory.uses_huge_pages = heap->options.pause_microseconds == 0;
    steer_arena(m, &usage);
}

void heap_look(struct mutator *m) {
    const struct usage usage = usage_of(m);
    m->heap->unwatched = 0;
    if (pacer_full_is_due(&m->heap->pacer, &usage, 0)) {
        poll_request(m);
    }
    heap_steer(m);
}

void heap_watch(struct mutator *m, size_t bytes) {
    m->heap->unwatched += size_min(bytes, WATCH_BYTES);
    if (m->heap->unwatched >= WATCH_BYTES) {
        heap_look(m);
    }
}

void heap_want_full(struct mutator *m) {
    m->heap->pacer.full_wanted = true;
    poll_request(m);
}

bool minor_is_due(const struct mutator *m, const struct usage *usage, size_t bytes) {
    return pacer_minor_is_due(&m->heap->pacer, usage, bytes) ||
           (usage->uses_arena && log_is_busy(&m->local.young)) || too_many_fibers_ran(m);
}

static void trim_regions(struct mutator *m, size_t bytes) {
    if (bytes != 0) {
        young_trim(&m->local, bytes, m->heap->pacer.nursery / m->heap->world.sharers);
        m->public.limit = m->public.limit > m->local.young.arena_limit ? m->local.young.arena_limit
                                                                       : m->public.limit;
    }
}

void heap_place(neap_heap *heap, bool uses_arenas) {
    heap->uses_arenas = uses_arenas;
    world_count_idle(heap);
    EACH_AWAKE_MUTATOR(each, heap) {
        young_place(&each->local, uses_arenas);
        if (heap_is_shared(heap)) {
            const struct usage usage = usage_of(each);
            trim_regions(each, pacer_regions_in_the_way(&heap->pacer, &usage, each->idle <= 1));
        }
    }
    EACH_AWAKE_MUTATOR(each, heap) {
        heap_steer(each);
    }
}

void heap_choose_placement(struct mutator *m) {
    const struct usage usage = usage_of(m);
    heap_place(m->heap, pacer_choose_arenas(&m->heap->pacer, &usage) &&
                            !(m->heap->is_crowded && map_of(m)->has_starter_tables));
}

void arena_freeze(struct mutator *m) {
    LOCKED(m);
    neap_heap *const heap = m->heap;
    heap->logs_are_stale |= heap_is_shared(heap);
    /* If the regions were only a small part of the room, the rest of it is used up first. */
    if (young_used(&m->local.young) * heap->world.sharers >= pacer_growth(&heap->pacer) / 4) {
        heap_want_full(m);
    }
    young_place(&m->local, false);
    heap_steer(m);
}

bool arena_extend(struct mutator *m, size_t bytes) {
    struct young *const young = &m->local.young;
    struct usage usage = usage_of(m);
    if (usage.young + bytes > pacer_young_cap(&usage)) {
        return false;
    }
    if (usage.young + bytes > pacer_young_budget(&m->heap->pacer, &usage)) {
        young->reset_at_overrun = bytes_reset(m);
        poll_request(m);
    }
    const bool has_room = arena_make_room(&m->local, bytes, ARENA_STEP);
    usage = usage_of(m);
    steer_arena(m, &usage);
    return has_room;
}

void heap_trim_regions(struct mutator *m) {
    const size_t charged = young_charged(&m->local.young);
    if (charged > MIB) {
        const struct usage usage = usage_of(m);
        trim_regions(m, pacer_excess_regions(&m->heap->pacer, &usage, charged));
    }
}

void heap_trim(neap_heap *heap, size_t bytes) {
    struct stable *const stable = &heap->spaces.stable;
    pages_trim(&stable->pages, size_less(heap->memory.footprint, bytes));
    EACH_AWAKE_MUTATOR(each, heap) {
        if (local_is_in_reach(&each->local)) {
            trim_regions(each, size_less(heap->memory.footprint, bytes));
        }
    }
    /* The last resort is the free pages between the objects of mixed ones. */
    if (heap->memory.footprint > bytes) {
        while (gaps_dissolve_one(stable)) {
        }
        pages_trim(&stable->pages, size_less(heap->memory.footprint, bytes));
    }
}

void heap_close_unused(neap_heap *heap) {
    pages_close(&heap->spaces.stable.pages);
    EACH_AWAKE(each, &heap->spaces) {
        for (int kind = 0; kind < REGION_COUNT; kind++) {
            span_close(&heap->memory, &each->young.regions[kind].span,
                       each->young.regions[kind].span.charged);
        }
        span_close(&heap->memory, &each->young.log.span, each->young.log.span.charged);
    }
    for (size_t number = 0; number < MOST_MARKERS; number++) {
        span_close(&heap->memory, &heap->team.stacks[number], heap->team.stacks[number].charged);
    }
}

bool heap_trim_excess(struct mutator *m, size_t most) {
    struct pages *const pages = &stable_of(m)->pages;
    const struct usage usage = usage_of(m);
    const size_t excess = pacer_excess_pages(&m->heap->pacer, &usage);
    pages_trim(pages, size_min(excess, most));
    EACH_AWAKE_MUTATOR(each, m->heap) {
        heap_trim_regions(each);
    }
    if (excess > most && pages->resident * PAGE_BYTES != usage.resident) {
        return true;
    }
    if (excess != 0) {
        heap_close_unused(m->heap);
    }
    /* That walks all of the host's malloc memory, which cannot be done in slices. */
    if (m->heap->cycle.phase == PHASE_IDLE || !pacer_slices(&m->heap->pacer)) {
        memory_trim_tables(&m->heap->memory);
    }
    return false;
}

void heap_count_resets(struct mutator *m, size_t bytes) {
    struct pacer *const pacer = &m->heap->pacer;
    struct young *const young = &m->local.young;
    const bool is_time_to_look =
        pacer->resets % RESETS_BETWEEN_LOOKS + bytes >= RESETS_BETWEEN_LOOKS;
    pacer_after_resets(pacer, bytes);
    if (!is_time_to_look) {
        return;
    }
    const struct usage usage = usage_of(m);
    if ((usage.phase != PHASE_IDLE && pacer_slices(pacer)) || pacer_full_is_due(pacer, &usage, 0) ||
        pacer_probe_steps(pacer, &usage) != 0) {
        poll_request(m);
    }
    const uint64_t reset = bytes_reset(m);
    if (reset - young->reset_at_overrun > 4 * young->regions[REGION_ARENA].span.charged) {
        young->reset_at_overrun = reset;
        heap_trim_regions(m);
    }
}

/* The hook is also asked for what the regions' survivors may need, since that cannot be refused. */
static bool host_approves(const neap_heap *heap, size_t bytes) {
    size_t reserve = 0;
    EACH_AWAKE_MUTATOR(each, heap) {
        const size_t arena = each->local.young.regions[REGION_ARENA].span.charged;
        reserve += arena != 0 ? with_marks(arena + size_min(bytes, HUGE_PAGE_BYTES)) +
                                    PROMOTION_SLACK_BYTES
                              : 0;
    }
    const neap_hooks *const hooks = &heap->options.hooks;
    return hooks->may_grow(hooks->context, heap->memory.footprint + bytes + reserve);
}

bool heap_on_pressure(struct memory *memory, enum pressure pressure, size_t bytes) {
    neap_heap *const heap = (neap_heap *)memory;
    struct mutator *const m = inner(memory->lock.acting);
    switch (pressure) {
    case PRESSURE_NEEDED:
        return m == NULL || !(OBSERVE(m, EVENT_GROWING, .bytes = bytes) & ANSWER_REFUSE);
    case PRESSURE_APPROVE:
        return host_approves(heap, bytes);
    case PRESSURE_TRIM:
        heap_trim(heap, bytes);
        break;
    case PRESSURE_TABLE:
        if (m != NULL) {
            refusals_grant(m, (struct request){NULL, bytes});
            heap_watch(m, bytes);
        }
        break;
    }
    return true;
}

void neap_external_charge(neap_mutator *mutator, ptrdiff_t bytes) {
    LOCKED(inner(mutator));
    pacer_charge(&inner(mutator)->heap->pacer, bytes);
    heap_watch(inner(mutator), bytes > 0 ? (size_t)bytes : 0);
}

void neap_external_owned(neap_mutator *mutator, size_t bytes) {
    LOCKED(inner(mutator));
    struct pacer *const pacer = &inner(mutator)->heap->pacer;
    pacer->external_owned = outside_sum(pacer->external_owned, bytes);
    heap_watch(inner(mutator), bytes);
}

static void replan(struct mutator *m) {
    const struct usage usage = usage_of(m);
    pacer_divide_room(&m->heap->pacer, &usage);
    heap_steer(m);
}

neap_status neap_heap_set_limit(neap_mutator *mutator, size_t limit) {
    struct mutator *const m = inner(mutator);
    LOCKED(m);
    neap_heap *const heap = m->heap;
    const size_t allowed = size_min(limit, address_map_highest_limit(map_of(m)));
    /* Promotion cannot be refused, so a lower limit must leave room for it. */
    const size_t young = young_bytes(&m->local.young) * heap->world.sharers;
    const size_t reserve =
        young + (young != 0 && allowed < heap->memory.limit ? PROMOTION_SLACK_BYTES : 0);
    heap_trim(heap, size_less(allowed, reserve));
    if (heap->memory.footprint + reserve > allowed) {
        return fail(m, NEAP_BAD_ARGUMENT,
                    "a limit of %zu is below the %zu bytes that the heap needs", limit,
                    heap->memory.footprint + reserve);
    }
    heap->memory.limit = allowed;
    heap->pacer.limit_was_given = limit != NEAP_NO_LIMIT;
    m->allocated_at_full = UINT64_MAX;
    replan(m);
    return NEAP_OK;
}

uint32_t neap_heap_set_growth(neap_mutator *mutator, uint32_t percent) {
    LOCKED(inner(mutator));
    neap_options *const options = &inner(mutator)->heap->options;
    const uint32_t old = options->growth_percent;
    options->growth_percent = percent;
    return old;
}

void neap_heap_pause(neap_mutator *mutator, bool paused) {
    LOCKED(inner(mutator));
    inner(mutator)->heap->pacer.paused = paused;
    heap_look(inner(mutator));
}

uint32_t neap_heap_set_pause(neap_mutator *mutator, uint32_t microseconds) {
    struct mutator *const m = inner(mutator);
    LOCKED(m);
    const uint32_t old = m->heap->options.pause_microseconds;
    STORE(m->heap->options.pause_microseconds, microseconds);
    replan(m);
    return old;
}
