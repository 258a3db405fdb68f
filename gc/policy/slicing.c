/* The start of a sliced cycle, and the spacing of its slices. */
#include "gc/policy/slicing.h"

enum {
    /* The program's share of the time, in percent. */
    PLANNED_SHARE = 80,
    LEAST_SHARE = 59,
    MOST_OWED = 5000000,
    LOOKS = 16, /* in the room that a plan gives */
    LEAST_SLICE_MARKING = 64 * KIB,
    TELLING_SLICES = 8, /* fewer say little of the rest */
    LEAST_SPACING = 16 * KIB,
};

/* The pace may rise at any time, so a cycle never starts with little room. */
void slicing_look(struct slicing *slicing, struct standing standing, uint64_t now) {
    const size_t growth = size_less(standing.goal, standing.live);
    const size_t last = standing.goal - growth / 8 * 3;
    const double pace = (double)size_less(standing.progress, slicing->looked) /
                        (double)(size_less(now, slicing->looked_at) + 1);
    const double lead =
        pace * (double)slicing->marking_time * PLANNED_SHARE / (100 - PLANNED_SHARE);
    slicing->looked = standing.progress;
    slicing->looked_at = now;
    if (lead < (double)size_less(standing.goal, standing.progress)) {
        slicing->next = size_min(standing.progress + growth / LOOKS, last);
    }
}

void slicing_begin(struct slicing *slicing, size_t expected_bytes) {
    *slicing =
        (struct slicing){.owed_until = slicing->owed_until, .expected_bytes = expected_bytes};
}

bool slicing_puts_off(struct slicing *slicing, size_t progress, size_t outside, uint64_t now) {
    if (now >= slicing->owed_until || progress + outside >= slicing->latest) {
        return false;
    }
    slicing->next = size_max(slicing->next, progress + LEAST_SPACING);
    return true;
}

void slicing_after_pause(struct slicing *slicing, struct interval pause) {
    const uint64_t owed = size_less(slicing->owed_until, pause.start) +
                          (pause.end - pause.start) * LEAST_SHARE / (100 - LEAST_SHARE);
    slicing->owed_until = pause.end + size_min(owed, MOST_OWED);
}

/* Once more than was expected has been marked, a good part of the rest may be alive too. */
static size_t slices_left(const struct slicing *slicing, size_t used, size_t marked) {
    const size_t unmarked = size_less(used, marked);
    const size_t likely = size_max(size_less(slicing->expected_bytes, marked), unmarked / 8);
    return size_min(likely, unmarked) /
               size_max(marked / size_max(slicing->slices, 1), LEAST_SLICE_MARKING) +
           TELLING_SLICES;
}

void slicing_after_slice(struct slicing *slicing, struct standing standing, uint64_t nanoseconds,
                         size_t marked_bytes) {
    const size_t room = size_less(standing.goal, standing.progress);
    const size_t most = size_less(standing.bound, standing.progress);
    if (standing.phase != PHASE_PREPARING && standing.phase != PHASE_MARKING) {
        /* The progress may still count the dead. */
        slicing->next =
            standing.progress + size_max(size_min(room / TELLING_SLICES, MIB), LEAST_SPACING);
        slicing->latest =
            standing.progress + size_max(size_less(standing.goal, standing.live) / LOOKS, 2 * MIB);
        return;
    }
    slicing->marking_time += nanoseconds;
    slicing->slices += marked_bytes >= LEAST_SLICE_MARKING;
    const size_t left = slices_left(slicing, standing.used, marked_bytes);
    slicing->next = standing.progress + size_max(room / left, LEAST_SPACING);
    slicing->latest =
        standing.progress + most / (slicing->slices >= TELLING_SLICES ? left : 2 * TELLING_SLICES);
}
