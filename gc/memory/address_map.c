/* Divides the reservation. */
#include "gc/memory/address_map.h"

#include <string.h>

enum {
    SMALLEST_STABLE_BYTES = 4 * MIB,
    TABLE_ALIGNMENT = 64 * KIB,
    /* The starter tables, by their distances below the base. */
    STARTER_MARKS = STARTER_STABLE_BYTES / 64,
    STARTER_STACK = STARTER_MARKS + STARTER_STACK_BYTES,
    STARTER_GROUPS = STARTER_STACK + STARTER_STABLE_BYTES / GROUP_BYTES * GROUP_ROW_BYTES,
    STARTER_HINTS = STARTER_GROUPS + STARTER_STABLE_BYTES / PAGE_BYTES,
    STARTER_ROWS = STARTER_HINTS + STARTER_LAYOUTS * LAYOUT_ROW_BYTES,
    STARTER_BYTES = 3 * TABLE_ALIGNMENT,
};

_Static_assert(STARTER_ROWS <= STARTER_BYTES && STARTER_ROWS % 128 == 0, "plans are aligned");

/* Offsets from the base. */
struct places {
    size_t stacks;
    size_t marks;
    size_t marks_bytes;
    size_t groups;
    size_t hints;
    size_t layouts;
    size_t end;
};

size_t address_map_layout_rows(const struct address_map *map) {
    return size_min(map->region_bytes / LAYOUT_ROW_BYTES, NEAP_MAX_LAYOUTS);
}

static struct places places_in(const struct address_map *map) {
    struct places at = {.stacks = map->object_bytes + map->mutators * map->region_bytes,
                        .marks_bytes = round_up(map->object_bytes / 64, HUGE_PAGE_BYTES)};
    at.marks = at.stacks + map->region_bytes;
    at.groups = at.marks + 2 * at.marks_bytes;
    at.hints =
        at.groups + round_up(map->object_bytes / GROUP_BYTES * GROUP_ROW_BYTES, TABLE_ALIGNMENT);
    at.layouts = at.hints + round_up(map->object_bytes / PAGE_BYTES, TABLE_ALIGNMENT);
    at.end =
        at.layouts + round_up(address_map_layout_rows(map) * LAYOUT_ROW_BYTES, TABLE_ALIGNMENT);
    return at;
}

static bool try_reserve(struct address_map *map, size_t stable_bytes, size_t most,
                        uint32_t mutators, bool claims) {
    /* A frame's marks are 32-bit offsets in their regions. */
    const size_t region = size_min(round_up(stable_bytes / 16 / mutators, HUGE_PAGE_BYTES), GIB);
    *map = (struct address_map){.stable_bytes = stable_bytes,
                                .object_bytes =
                                    stable_bytes + (size_t)mutators * REGIONS_EACH * region,
                                .region_bytes = region,
                                .mutators = mutators,
                                .has_starter_tables = true};
    const struct places at = places_in(map);
    if (STARTER_BYTES + at.end > most || mutators * region > stable_bytes / 2) {
        return false;
    }
    map->reservation = (claims ? os_claim : os_reserve)(at.end, STARTER_BYTES);
    if (map->reservation.start == NULL) {
        return false;
    }
    char *const base = map->base = map->reservation.start + STARTER_BYTES;
    map->bitmaps[0] = map->marks = map->swept_marks = (uint64_t *)(base - STARTER_MARKS);
    map->groups = (struct page_group *)(base - STARTER_GROUPS);
    map->hints = (uint8_t *)base - STARTER_HINTS;
    map->starter_stack = base - STARTER_STACK;
    map->starter_layouts = base - STARTER_ROWS;
    map->layout_table = base + at.layouts;
    map->logs = base + map->object_bytes;
    map->mark_stacks = base + at.stacks;
    return true;
}

bool address_map_reserve(struct address_map *map, size_t wanted, size_t most, uint32_t mutators,
                         bool claims) {
    size_t stable = size_max(size_min(wanted, most), SMALLEST_STABLE_BYTES);
    for (; stable >= SMALLEST_STABLE_BYTES; stable -= stable / 4) {
        if (try_reserve(map, stable / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES, most, mutators, claims)) {
            return os_open(map->reservation.start, STARTER_BYTES);
        }
    }
    return false;
}

void address_map_release(struct address_map *map) {
    if (map->reservation.start != NULL) {
        os_unreserve(map->reservation);
        map->reservation.start = NULL;
    }
}

bool address_map_leave_starter(struct address_map *map) {
    if (!map->has_starter_tables) {
        return true;
    }
    const struct places at = places_in(map);
    struct address_map moved = *map;
    moved.has_starter_tables = false;
    moved.bitmaps[0] = moved.marks = moved.swept_marks = (uint64_t *)(map->base + at.marks);
    moved.bitmaps[1] = (uint64_t *)(map->base + at.marks + at.marks_bytes);
    moved.groups = (struct page_group *)(map->base + at.groups);
    moved.hints = (uint8_t *)map->base + at.hints;
    if (!address_map_open_tables(&moved, 0, STARTER_STABLE_BYTES)) {
        return false;
    }
    const size_t bytes = map->starter_opened;
    memcpy(moved.marks, map->marks, bytes / 64);
    memcpy(moved.groups, map->groups, bytes / GROUP_BYTES * GROUP_ROW_BYTES);
    memcpy(moved.hints, map->hints, bytes / PAGE_BYTES);
    os_release((char *)map->marks, bytes / 64);
    *map = moved;
    return true;
}

size_t address_map_highest_limit(const struct address_map *map) {
    return map->stable_bytes - map->mutators * map->region_bytes;
}

bool address_map_open_tables(struct address_map *map, size_t offset, size_t bytes) {
    if (map->has_starter_tables && offset + bytes <= STARTER_STABLE_BYTES) {
        map->starter_opened = size_max(map->starter_opened, offset + bytes);
        return true;
    }
    return address_map_leave_starter(map) &&
           os_open((char *)map->bitmaps[0] + offset / 64, bytes / 64) &&
           os_open((char *)map->bitmaps[1] + offset / 64, bytes / 64) &&
           os_open((char *)map->groups + offset / GROUP_BYTES * GROUP_ROW_BYTES,
                   bytes / GROUP_BYTES * GROUP_ROW_BYTES) &&
           os_open((char *)map->hints + offset / PAGE_BYTES, bytes / PAGE_BYTES);
}

void address_map_release_marks(const struct address_map *map, size_t offset, size_t bytes) {
    os_release((char *)map->swept_marks + offset / 64, bytes / 64);
    if (map->marks != map->swept_marks) {
        os_release((char *)map->marks + offset / 64, bytes / 64);
    }
}
