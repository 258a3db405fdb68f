/* The regions' memory, the floor, and the switch between the arena and the stable space. */
#include "gc/spaces/local.h"

#include <string.h>

enum {
    TRIM_GRAIN = 64 * KIB /* no less than a page of any system */
};

void young_start(struct local *local, uint32_t place) {
    struct young *const young = &local->young;
    const struct address_map *const map = spaces_map(local->spaces);
    for (int kind = 0; kind < REGION_COUNT; kind++) {
        char *const base = map->base + map->stable_bytes +
                           ((size_t)place * REGION_COUNT + kind) * map->region_bytes;
        young->regions[kind] =
            (struct region){.span = {.base = base, .reserved = map->region_bytes}, .top = base};
    }
    young->log.span =
        (struct span){.base = map->logs + place * map->region_bytes, .reserved = map->region_bytes};
    young->log.entries = (uint64_t *)young->log.span.base;
    young->arena_top = &local->public.top;
    local->public.top = young->regions[REGION_ARENA].span.base;
    local->supply.cursors = local->supply.parked;
}

void young_free(struct local *local) {
    VECTOR_FREE(spaces_tables(local->spaces), local->young.weak);
    VECTOR_FREE(spaces_tables(local->spaces), local->young.parts);
    map_free(spaces_tables(local->spaces), &local->young.hashes);
    map_free(spaces_tables(local->spaces), &local->young.pins);
}

/* Only the innermost frame is told. Each return from a frame on the floor puts its caller there. */
void young_raise_floor(struct local *local) {
    neap_frame *const frame = local->public.frame;
    local->young.floor = young_tops(&local->young);
    local->young.parts.count = 0;
    if (local->young.floor_requested) {
        local->young.floor_requested = false;
        fiber_steer(local);
    }
    frame->arena_mark = *local->young.arena_top;
    frame->state = (frame->state & (FRAME_DEEP | FRAME_WATCHED)) | FRAME_ON_FLOOR;
}

void young_request_floor(struct local *local) {
    local->young.floor_requested = true;
    fiber_steer(local);
    STORE(local->public.interrupt, UINTPTR_MAX);
}

void young_place(struct local *local, bool uses_arena) {
    struct young *const young = &local->young;
    young->placement = uses_arena                ? PLACEMENT_ARENA
                       : young_bytes(young) != 0 ? PLACEMENT_FROZEN
                                                 : PLACEMENT_STABLE;
    if (!uses_arena) {
        log_clear(local);
    }
    young_raise_floor(local);
    log_steer(&young->log);
}

size_t young_charged(const struct young *young) {
    size_t charged = young->log.span.charged;
    for (int kind = 0; kind < REGION_COUNT; kind++) {
        charged += young->regions[kind].span.charged - young->regions[kind].hollow;
    }
    return charged;
}

static size_t trim_above(struct local *local, struct span *span, size_t kept, size_t bytes) {
    const size_t before = span->charged;
    span_trim(local->spaces->memory, span,
              size_max(kept, size_less(before, round_up(bytes, TRIM_GRAIN))));
    return size_less(bytes, before - span->charged);
}

void young_trim(struct local *local, size_t bytes, size_t budget) {
    struct young *const young = &local->young;
    struct span *const arena = &young->regions[REGION_ARENA].span;
    const size_t height = region_height(young, REGION_ARENA);
    bytes = trim_above(local, arena, size_max(height, young->emptied.region[REGION_ARENA] + budget),
                       bytes);
    for (int kind = REGION_COUNT - 1; kind > REGION_ARENA; kind--) {
        bytes = trim_above(local, &young->regions[kind].span, region_height(young, kind), bytes);
    }
    bytes = trim_above(local, &young->log.span, young->log.count * sizeof(uint64_t), bytes);
    trim_above(local, arena, height, bytes);
    log_steer(&young->log);
    if (young->arena_limit > arena->base + arena->charged) {
        young->arena_limit = arena->base + arena->charged;
    }
}

static void leave_gap(struct region *region, char *start, const char *end) {
    const size_t bytes = (size_t)(end - start);
    write_free_run(start, bytes);
    region->gaps += bytes;
    const uintptr_t first = round_up((uintptr_t)start + sizeof(neap_word), TRIM_GRAIN);
    const size_t idle = size_less((uintptr_t)end / TRIM_GRAIN * TRIM_GRAIN, first);
    os_release((char *)first, idle);
    region->hollow += idle;
}

/* Lowers a region to its highest pinned object, and frees what lies between them. The marks, which
 * nothing else needs just now, put the pinned objects in order. */
static char *lower_around_pins(struct local *local, enum region_kind kind) {
    const struct address_map *const map = spaces_map(local->spaces);
    struct region *const region = &local->young.regions[kind];
    const struct word_range words = region_words(local, kind);
    char *top = region->span.base;
    if (local->young.pins.count == 0) {
        return top;
    }
    memset(map->marks + words.first / 64, 0, (words.end - words.first) / 8);
    MAP_EACH(pin, &local->young.pins) {
        const neap_word *const header = header_of((neap_object *)pin->key);
        if (region_of(&local->young, header) == kind) {
            bits_set(map->marks, address_offset(map, header) / 8);
        }
    }
    EACH_BIT(at, map->marks, words.first, words.end) {
        char *const start = map->base + 8 * at;
        leave_gap(region, top, start);
        top = start + 8 * object_words(local->spaces->layouts, *(neap_word *)start);
    }
    return top;
}

void young_empty(struct local *local) {
    struct young *const young = &local->young;
    struct memory *const memory = local->spaces->memory;
    for (int kind = 0; kind < OWNED_REGIONS; kind++) {
        struct region *const region = &young->regions[kind];
        const size_t was_hollow = region->hollow;
        region->gaps = 0;
        region->hollow = 0;
        char *const top = lower_around_pins(local, kind);
        *(kind == REGION_ARENA ? young->arena_top : &region->top) = top;
        memory->footprint += with_marks(was_hollow);
        memory_refund(memory, with_marks(region->hollow));
        if (was_hollow > region->hollow) {
            span_trim(memory, &region->span, region_height(young, kind));
        }
    }
    log_clear(local);
    young->emptied = young_tops(young);
    if (young->pins.count == 0) {
        young->growth = 0;
        map_free(&memory->tables, &young->hashes);
    }
}
