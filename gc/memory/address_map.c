/* Divides the reservation. */
#include "gc/memory/address_map.h"

enum {
    SMALLEST_STABLE_BYTES = 4 * MIB,
    TABLE_ALIGNMENT = 64 * KIB,
};

size_t address_map_layout_rows(const struct address_map *map) {
    return size_min(map->region_bytes / LAYOUT_ROW_BYTES, NEAP_MAX_LAYOUTS);
}

static bool try_reserve(struct address_map *map, size_t stable_bytes, size_t most,
                        uint32_t mutators) {
    /* A frame's marks are 32-bit offsets in their regions. */
    const size_t region = size_min(round_up(stable_bytes / 16 / mutators, HUGE_PAGE_BYTES), GIB);
    const size_t objects = stable_bytes + (size_t)mutators * REGIONS_EACH * region;
    const size_t stacks_at = objects + mutators * region;
    const size_t marks_at = stacks_at + region;
    const size_t marks_bytes = round_up(objects / 64, HUGE_PAGE_BYTES);
    const size_t groups_at = marks_at + 2 * marks_bytes;
    const size_t hints_at =
        groups_at + round_up(objects / GROUP_BYTES * GROUP_ROW_BYTES, TABLE_ALIGNMENT);
    const size_t layouts_at = hints_at + round_up(objects / PAGE_BYTES, TABLE_ALIGNMENT);
    struct address_map made = {.stable_bytes = stable_bytes,
                               .object_bytes = objects,
                               .region_bytes = region,
                               .mutators = mutators};
    made.total_bytes = layouts_at + address_map_layout_rows(&made) * LAYOUT_ROW_BYTES;
    char *const base = made.total_bytes <= most && mutators * region <= stable_bytes / 2
                           ? os_reserve(made.total_bytes)
                           : NULL;
    if (base == NULL) {
        return false;
    }
    *map = made;
    map->base = base;
    map->bitmaps[0] = map->marks = map->swept_marks = (uint64_t *)(base + marks_at);
    map->bitmaps[1] = (uint64_t *)(base + marks_at + marks_bytes);
    map->groups = (struct page_group *)(base + groups_at);
    map->hints = (uint8_t *)base + hints_at;
    map->layout_table = base + layouts_at;
    map->logs = base + objects;
    map->mark_stacks = base + stacks_at;
    return true;
}

bool address_map_reserve(struct address_map *map, size_t wanted, size_t most, uint32_t mutators) {
    size_t stable = size_max(size_min(wanted, most), SMALLEST_STABLE_BYTES);
    for (; stable >= SMALLEST_STABLE_BYTES; stable -= stable / 4) {
        if (try_reserve(map, stable / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES, most, mutators)) {
            return true;
        }
    }
    return false;
}

void address_map_release(struct address_map *map) {
    if (map->base != NULL) {
        os_unreserve(map->base, map->total_bytes);
    }
}

size_t address_map_highest_limit(const struct address_map *map) {
    return map->stable_bytes - map->mutators * map->region_bytes;
}

bool address_map_open_tables(const struct address_map *map, size_t offset, size_t bytes) {
    return os_open((char *)map->bitmaps[0] + offset / 64, bytes / 64) &&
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
