/* The regions' memory, the floor, and the switch between the arena and the stable space. */
#include "gc/spaces/local.h"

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
    VECTOR_FREE(spaces_tables(local->spaces), local->coroutines);
}

/* Only the innermost frame is told. Each return from a frame on the floor puts its caller there. */
void young_raise_floor(struct local *local) {
    if (local_take_floor(local)) {
        fiber_steer(local);
    }
}

void young_request_floor(struct local *local) {
    local->young.floor_requested = true;
    fiber_steer(local);
    STORE(local->public.interrupt, UINTPTR_MAX);
}

void young_place(struct local *local, bool uses_arena) {
    struct young *const young = &local->young;
    const bool needs_log = !young_holds_only_pins(young);
    young->placement = uses_arena  ? PLACEMENT_ARENA
                       : needs_log ? PLACEMENT_FROZEN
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
    const size_t height = region_extent(young, REGION_ARENA);
    bytes = trim_above(local, arena, size_max(height, young->emptied.region[REGION_ARENA] + budget),
                       bytes);
    bytes = arena_trim_gaps(local, bytes, budget);
    for (int kind = REGION_COUNT - 1; kind > REGION_ARENA; kind--) {
        bytes = trim_above(local, &young->regions[kind].span, region_height(young, kind), bytes);
    }
    bytes = trim_above(local, &young->log.span, young->log.count * sizeof(uint64_t), bytes);
    arena_trim_gaps(local, trim_above(local, arena, height, bytes), 0);
    log_steer(&young->log);
    if (young->arena_limit > arena_reach(local)) {
        young->arena_limit = arena_reach(local);
    }
}

void young_empty(struct local *local, bool reuses_gaps) {
    struct young *const young = &local->young;
    struct memory *const memory = local->spaces->memory;
    for (int kind = 0; kind < OWNED_REGIONS; kind++) {
        region_lower_to_pins(local, kind, reuses_gaps && kind == REGION_ARENA);
    }
    log_clear(local);
    young->emptied = young_tops(young);
    young->left_only_pins = !young->has_strays;
    if (young->pins.count == 0 && !young->has_strays) {
        young->growth = 0;
        map_free(&memory->tables, &young->hashes);
    }
}
