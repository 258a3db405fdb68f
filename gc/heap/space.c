/* Divides the reservation. */
#include "gc/heap/space.h"

#include "gc/frames/young.h"

enum {
    SMALLEST_STABLE_BYTES = 4 * MIB
};

static bool try_reserve(struct space *space, size_t stable_bytes, size_t most) {
    /* Marks are 32-bit offsets in their regions. */
    const size_t region = size_min(round_up(stable_bytes / 16, HUGE_PAGE_BYTES), GIB);
    const size_t objects = stable_bytes + REGION_COUNT * region;
    const size_t marks_at = objects + 2 * region;
    const size_t units_at = marks_at + round_up(objects / 64, UNIT_BYTES);
    const size_t pages_at = units_at + round_up(objects / UNIT_BYTES * sizeof(struct unit), 8);
    const size_t total = round_up(pages_at + stable_bytes / PAGE_BYTES / 8, UNIT_BYTES);
    char *const base = total <= most ? os_reserve(total) : NULL;
    if (base == NULL) {
        return false;
    }
    if (!os_open(base + units_at, total - units_at)) {
        os_unreserve(base, total);
        return false;
    }
    *space = (struct space){
        .base = base,
        .stable_bytes = stable_bytes,
        .object_bytes = objects,
        .region_bytes = region,
        .total_bytes = total,
        .marks = (uint64_t *)(base + marks_at),
        .units = (struct unit *)(base + units_at),
        .used_pages = (uint64_t *)(base + pages_at),
        .log = base + objects,
        .mark_stack = base + objects + region,
    };
    return true;
}

bool space_reserve(struct space *space, size_t wanted, size_t most) {
    size_t stable = size_max(size_min(wanted, most), SMALLEST_STABLE_BYTES);
    for (; stable >= SMALLEST_STABLE_BYTES; stable -= stable / 4) {
        if (try_reserve(space, stable / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES, most)) {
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
    return space->stable_bytes - space->region_bytes;
}
