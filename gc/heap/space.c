/* Divides the reservation. */
#include "gc/heap/space.h"

#include "gc/frames/young.h"
#include "gc/layout/table.h"

enum {
    SMALLEST_STABLE_BYTES = 4 * MIB
};

size_t space_layout_table_bytes(const struct space *space) {
    return size_min(space->region_bytes, NEAP_MAX_LAYOUTS * LAYOUT_TABLE_ROW_BYTES);
}

static bool try_reserve(struct space *space, size_t stable_bytes, size_t most, uint32_t mutators) {
    /* Marks are 32-bit offsets in their regions. */
    const size_t region = size_min(round_up(stable_bytes / 16 / mutators, HUGE_PAGE_BYTES), GIB);
    const size_t objects = stable_bytes + (size_t)mutators * REGION_COUNT * region;
    const size_t stacks_at = objects + mutators * region;
    const size_t marks_at = stacks_at + region;
    const size_t marks_bytes = round_up(objects / 64, HUGE_PAGE_BYTES);
    const size_t units_at = marks_at + 2 * marks_bytes;
    const size_t pages_at = units_at + round_up(objects / UNIT_BYTES * sizeof(struct unit), 64);
    const size_t layouts_at = pages_at + round_up(stable_bytes / PAGE_BYTES / 8, 64);
    struct space reserved = {.stable_bytes = stable_bytes,
                             .object_bytes = objects,
                             .region_bytes = region,
                             .mutators = mutators};
    reserved.total_bytes = round_up(layouts_at + space_layout_table_bytes(&reserved), UNIT_BYTES);
    char *const base = reserved.total_bytes <= most && mutators * region <= stable_bytes / 2
                           ? os_reserve(reserved.total_bytes)
                           : NULL;
    if (base == NULL) {
        return false;
    }
    if (!os_open(base + units_at, reserved.total_bytes - units_at)) {
        os_unreserve(base, reserved.total_bytes);
        return false;
    }
    *space = reserved;
    space->base = base;
    space->bitmaps[0] = (uint64_t *)(base + marks_at);
    space->bitmaps[1] = (uint64_t *)(base + marks_at + marks_bytes);
    space->marks = space->bitmaps[0];
    space->swept_marks = space->bitmaps[0];
    space->units = (struct unit *)(base + units_at);
    space->used_pages = (uint64_t *)(base + pages_at);
    space->layout_table = base + layouts_at;
    space->log = base + objects;
    space->mark_stacks = base + stacks_at;
    return true;
}

bool space_reserve(struct space *space, size_t wanted, size_t most, uint32_t mutators) {
    size_t stable = size_max(size_min(wanted, most), SMALLEST_STABLE_BYTES);
    for (; stable >= SMALLEST_STABLE_BYTES; stable -= stable / 4) {
        if (try_reserve(space, stable / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES, most, mutators)) {
            return true;
        }
    }
    return false;
}

void space_release(struct space *space) {
    if (space->base != NULL) {
        os_unreserve(space->base, space->total_bytes);
    }
}

size_t space_highest_limit(const struct space *space) {
    return space->stable_bytes - space->mutators * space->region_bytes;
}

bool space_open_marks(const struct space *space, const char *start, size_t bytes) {
    const size_t first = space_offset(space, start) / 512;
    return os_open((char *)(space->bitmaps[0] + first), bytes / 64) &&
           os_open((char *)(space->bitmaps[1] + first), bytes / 64);
}

void space_release_marks(const struct space *space, const char *start, size_t bytes) {
    const size_t first = space_offset(space, start) / 512;
    os_release((char *)(space->swept_marks + first), bytes / 64);
    if (space->marks != space->swept_marks) {
        os_release((char *)(space->marks + first), bytes / 64);
    }
}
