/* The regions' memory, the floor, and the switch between the arena and the stable space. */
#include "gc/heap/heap.h"

enum {
    ARENA_STEP = 64 * KIB
};

void young_start(struct mutator *m, uint32_t place) {
    struct young *const young = &m->young;
    const struct space *const space = &m->heap->space;
    for (int kind = 0; kind < REGION_COUNT; kind++) {
        char *const base = space->base + space->stable_bytes +
                           ((size_t)place * REGION_COUNT + kind) * space->region_bytes;
        young->regions[kind] =
            (struct region){.span = {.base = base, .reserved = space->region_bytes}, .top = base};
    }
    young->log.span = (struct span){.base = space->log + place * space->region_bytes,
                                    .reserved = space->region_bytes};
    young->log.entries = (uint64_t *)young->log.span.base;
    young->arena_top = &m->public.top;
    m->public.top = young->regions[REGION_ARENA].span.base;
    m->runs.cursors = m->runs.parked;
}

void young_free(struct mutator *m) {
    VECTOR_FREE(m->heap, m->young.weak);
    VECTOR_FREE(m->heap, m->young.parts);
    map_free(m->heap, &m->young.hashes);
    map_free(m->heap, &m->young.pins);
}

/* Only the innermost frame is told. Each return from a frame on the floor puts its caller there. */
void young_raise_floor(struct mutator *m) {
    neap_frame *const frame = m->public.frame;
    m->young.floor = young_tops(&m->young);
    m->young.parts.count = 0;
    if (m->young.floor_requested) {
        m->young.floor_requested = false;
        fiber_steer(m);
    }
    frame->arena_mark = *m->young.arena_top;
    frame->state = (frame->state & (FRAME_DEEP | FRAME_WATCHED)) | FRAME_ON_FLOOR;
}

void young_request_floor(struct mutator *m) {
    m->young.floor_requested = true;
    fiber_steer(m);
    STORE(m->public.interrupt, UINTPTR_MAX);
}

void neap_frame_raise_floor(neap_mutator *mutator) {
    young_request_floor(inner(mutator));
}

void young_set_active(struct mutator *m, bool active) {
    m->young.active = active;
    if (!active) {
        log_clear(m);
    }
    young_raise_floor(m);
    log_steer(m);
    pacer_steer(m);
    young_steer(m);
}

void young_freeze(struct mutator *m) {
    LOCKED(m);
    m->heap->logs_are_stale |= m->heap->world.shared;
    /* If the regions were only a small part of the room, the rest of it is used up first. */
    if (young_used(&m->young) * m->heap->world.made >= pacer_growth(&m->heap->pacer) / 4) {
        pacer_want_full(m);
    }
    young_set_active(m, false);
}

/* Puts the limit at the budget until a poll has been requested, and then at the cap. */
void young_steer(struct mutator *m) {
    struct young *const young = &m->young;
    if (young->active) {
        const struct span *const span = &young->regions[REGION_ARENA].span;
        const size_t cap = pacer_young_cap(m);
        young->budget = pacer_young_budget(m);
        const size_t allowed = m->work_wanted ? cap : size_min(young->budget, cap);
        const size_t end =
            region_height(young, REGION_ARENA) + size_less(allowed, young_used(young));
        young->arena_limit = span->base + size_min(end, span->charged);
    }
    mutator_steer(m);
}

bool young_extend(struct mutator *m, size_t bytes) {
    struct young *const young = &m->young;
    const size_t used = young_used(young) + bytes;
    const size_t cap = pacer_young_cap(m);
    if (used > cap) {
        return false;
    }
    if (used > pacer_young_budget(m)) {
        young->reset_at_overrun = bytes_reset(m);
        poll_request(m);
    }
    const size_t end = region_height(young, REGION_ARENA) + bytes;
    if (!span_charge(m->heap, &young->regions[REGION_ARENA].span, round_up(end, ARENA_STEP),
                     URGENCY_NEEDED)) {
        return false;
    }
    young_steer(m);
    return true;
}

static size_t trim_above(struct mutator *m, struct span *span, size_t kept, size_t bytes) {
    const size_t before = span->charged;
    span_trim(m->heap, span, size_max(kept, size_less(before, round_up(bytes, UNIT_BYTES))));
    return size_less(bytes, before - span->charged);
}

void young_trim(struct mutator *m, size_t bytes) {
    struct young *const young = &m->young;
    if (bytes == 0) {
        return;
    }
    /* What the next minor cycle will use again goes last. */
    struct span *const arena = &young->regions[REGION_ARENA].span;
    const size_t height = region_height(young, REGION_ARENA);
    const size_t budget =
        young->emptied.region[REGION_ARENA] + m->heap->pacer.nursery / m->heap->world.made;
    bytes = trim_above(m, arena, size_max(height, budget), bytes);
    for (int kind = REGION_COUNT - 1; kind > REGION_ARENA; kind--) {
        bytes = trim_above(m, &young->regions[kind].span, region_height(young, kind), bytes);
    }
    bytes = trim_above(m, &young->log.span, young->log.count * sizeof(uint64_t), bytes);
    trim_above(m, arena, height, bytes);
    log_steer(m);
    if (young->arena_limit > arena->base + arena->charged) {
        young->arena_limit = arena->base + arena->charged;
        mutator_steer(m);
    }
}

static void leave_gap(struct region *region, char *start, const char *end) {
    const size_t bytes = (size_t)(end - start);
    write_free_run(start, bytes);
    region->gaps += bytes;
    const uintptr_t first = round_up((uintptr_t)start + sizeof(neap_word), UNIT_BYTES);
    const size_t idle = size_less((uintptr_t)end / UNIT_BYTES * UNIT_BYTES, first);
    os_release((char *)first, idle);
    region->hollow += idle;
}

/* Lowers a region to its highest pinned object, and frees what lies between them. The marks, which
 * nothing else needs just now, put the pinned objects in order. */
static char *lower_around_pins(struct mutator *m, enum region_kind kind) {
    const struct space *const space = &m->heap->space;
    struct region *const region = &m->young.regions[kind];
    const size_t first = space_offset(space, region->span.base) / 8;
    const size_t end = first + region_height(&m->young, kind) / 8;
    char *top = region->span.base;
    if (m->young.pins.count == 0 || first == end) {
        return top;
    }
    bits_fill(space->marks, first, end - first, false);
    MAP_EACH(pin, &m->young.pins) {
        const neap_word *const header = header_of((neap_object *)pin->key);
        if (region_of(&m->young, header) == kind) {
            bits_fill(space->marks, space_offset(space, header) / 8, 1, true);
        }
    }
    for (size_t at = first; (at = bits_find(space->marks, at, end, true)) < end; at++) {
        char *const start = space->base + 8 * at;
        leave_gap(region, top, start);
        top = start + 8 * object_words(&m->heap->layouts, *(neap_word *)start);
    }
    return top;
}

void young_empty(struct mutator *m) {
    struct young *const young = &m->young;
    neap_heap *const heap = m->heap;
    OBSERVE(m, EVENT_VACATING,
            .vacated = {.cause = VACATED_BY_COLLECTION, .to = young_tops(young)});
    for (int kind = 0; kind < OWNED_REGIONS; kind++) {
        struct region *const region = &young->regions[kind];
        const size_t was_hollow = region->hollow;
        region->gaps = 0;
        region->hollow = 0;
        char *const top = lower_around_pins(m, kind);
        *(kind == REGION_ARENA ? young->arena_top : &region->top) = top;
        heap->footprint.bytes += with_marks(was_hollow);
        footprint_refund(heap, with_marks(region->hollow));
        if (was_hollow > region->hollow) {
            span_trim(heap, &region->span, region_height(young, kind));
        }
    }
    log_clear(m);
    young->emptied = young_tops(young);
    if (young->pins.count == 0) {
        young->growth = 0;
        map_free(heap, &young->hashes);
    }
}
