/* Weak slots are cleared in the pause that ends marking or, if the client loads them as it should,
 * in slices after it. The sweep is held until the last of those. */
#include "gc/trace/mark.h"

bool weak_is_dead(const struct spaces *spaces, const neap_word *slot,
                  const neap_weakness *weakness) {
    const struct address_map *const map = spaces_map(spaces);
    const uintptr_t target = neap_repr_may_be_ref(weakness->repr)
                                 ? slot_target(spaces->layouts, slot, weakness->repr)
                                 : 0;
    if (spaces->stable.sweep.state == SWEEP_HELD && !weakness->after_finalizers &&
        reference_is_stable(map, target) &&
        page_is(&spaces->stable.pages, PAGES_SAVED, reference_page(map, target))) {
        return page_is(&spaces->stable.pages, PAGES_UNSWEPT, reference_page(map, target)) &&
               !bits_test(address_map_other_marks(map), reference_offset(map, target) / 8);
    }
    return stable_found_dead(&spaces->stable, target);
}

static void skip_slots(neap_tracer *tracer, neap_slots slots) {
    (void)tracer;
    (void)slots;
}

static void clear_ephemeron(neap_tracer *tracer, neap_word *key, const neap_weakness *weakness,
                            neap_slots value) {
    struct clearer *const clearer = (struct clearer *)tracer;
    if ((clearer->before_finalizers && weakness->after_finalizers) ||
        !weak_is_dead(local_of(tracer->mutator)->spaces, key, weakness)) {
        return;
    }
    *key = 0;
    if (value.count != 0) {
        *value.words = 0;
    }
    clearer->cleared_any = true;
    if (weakness->cleared != NULL) {
        weakness->cleared(tracer->holder, key);
    }
}

static void clear_weak(neap_tracer *tracer, neap_word *slot, const neap_weakness *weakness) {
    clear_ephemeron(tracer, slot, weakness, NEAP_NO_SLOTS);
}

static neap_range next_range(neap_tracer *tracer, size_t count) {
    struct clearing *const clearing = ((struct clearer *)tracer)->clearing;
    if (clearing == NULL) {
        return (neap_range){0, count};
    }
    const neap_range range = {size_min(clearing->entry, count),
                              size_min(clearing->entry + SLICE_WORDS, count)};
    clearing->entry = range.end < count ? range.end : 0;
    return range;
}

struct clearer clearer_for(struct local *acting) {
    static const struct tracer_class clearing = {
        .slots = skip_slots, .weak = clear_weak, .ephemeron = clear_ephemeron, .range = next_range};
    return (struct clearer){.tracer = tracer_for(acting, &clearing)};
}

bool clear_slice(struct clearer *clearer, size_t steps) {
    struct local *const local = local_of(clearer->tracer.mutator);
    const struct address_map *const map = spaces_map(local->spaces);
    const struct pages *const pages = &local->spaces->stable.pages;
    struct clearing *const clearing = clearer->clearing;
    while (steps != 0) {
        const size_t page =
            pages_find(pages, PAGES_WEAK, clearing->word / PAGE_WORDS, pages->frontier, true);
        if (page == pages->frontier) {
            return true;
        }
        const size_t end = (page + 1) * PAGE_WORDS;
        clearing->word =
            bits_find(map->marks, size_max(clearing->word, end - PAGE_WORDS), end, true);
        if (clearing->word == end) {
            continue;
        }
        neap_object *const holder = word_address(map, clearing->word) + 1;
        const size_t entry = clearing->entry;
        if (object_plan(local->spaces->layouts, holder)->traits & PLAN_TRACE) {
            trace_object(&clearer->tracer, holder);
        }
        /* A table that has shrunk since the last slice may no longer ask for a range. */
        clearing->entry = clearing->entry != entry ? clearing->entry : 0;
        clearing->word += clearing->entry == 0;
        local->stats.mark_steps++;
        steps = size_less(steps, clearing->entry != 0 ? SLICE_WORDS / 4 : 1);
    }
    return false;
}
