/* While most young objects survive, allocation goes to the stable space for a stint, which is four
 * times longer after each further minor collection that fails to free half of them. */
#include "gc/heap/heap.h"

enum {
    MOST_FAILED_MINORS = 3
};

void stint_judge(struct mutator *m, struct survival survival) {
    const struct pacer *const pacer = &m->heap->pacer;
    struct stint *const stint = &m->heap->stint;
    /* What boundaries gave back meanwhile would have gone to the stable space too. */
    const size_t reset = pacer->resets - stint->resets_at_minor;
    stint->resets_at_minor = pacer->resets;
    if (survival.young < pacer->nursery / (stint->nearly_all_survived ? 8 : 2) ||
        survival.young < LEAST_NURSERY) {
        return;
    }
    stint->nearly_all_survived = survival.promoted > (survival.young + reset) / 8 * 7;
    if (survival.promoted <= (survival.young + reset) / 2) {
        stint->failed_minors = 0;
        return;
    }
    /* One such collection may be a program building what it will keep. */
    if (stint->failed_minors != 0) {
        stint->end = bytes_allocated(m) + (pacer->nursery << (2 * stint->failed_minors));
    }
    stint->failed_minors = (uint32_t)size_min(stint->failed_minors + 1, MOST_FAILED_MINORS);
}

bool stint_is_over(const struct mutator *m) {
    return m->heap->stint.end != 0 && bytes_allocated(m) >= m->heap->stint.end;
}

void stint_set_space(struct mutator *m, bool uses_regions) {
    m->heap->stint.uses_regions = uses_regions;
    EACH_MUTATOR(each, m->heap) {
        young_set_active(each, uses_regions);
    }
}

void stint_choose_space(struct mutator *m) {
    struct stint *const stint = &m->heap->stint;
    if (stint_is_over(m)) {
        stint->end = 0;
    }
    stint_set_space(m, stint->end == 0 && m->heap->pacer.nursery != 0);
}

void stint_start(struct mutator *m, size_t bytes) {
    struct stint *const stint = &m->heap->stint;
    stint->end = size_max(stint->end, bytes_allocated(m) + bytes);
    stint_choose_space(m);
}
