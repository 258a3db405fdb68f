/* Weak slots are cleared in the pause that ends marking or, if the client loads them as it should,
 * in slices after it. Until the last of those no dead object's memory is used again: allocation
 * takes only empty blocks and pages, so a target is dead if it is unmarked and not in those. */
#include "gc/trace/clear.h"

#include "gc/trace/mark.h"

static bool is_dead(const neap_heap *heap, const neap_word *slot, const neap_weakness *weakness) {
    const struct space *const space = &heap->space;
    const uintptr_t target = reported_target(heap, slot, weakness->repr);
    if (heap->cycle.phase != PHASE_CLEARING) {
        return !space_is_live(space, target);
    }
    if (!space_is_stable(space, target) ||
        (space_unit(space, header_of((neap_object *)target))->flags &
         (UNIT_BLOCK | UNIT_UNSWEPT)) == UNIT_BLOCK) {
        return false;
    }
    return !space_is_live(space, target) ||
           (!weakness->after_finalizers &&
            neap_object_header((neap_object *)target) & HEADER_RESURRECTED);
}

neap_word neap_weak_load_slow(neap_mutator *mutator, const neap_word *slot,
                              const neap_weakness *weakness) {
    struct mutator *const m = inner(mutator);
    LOCKED(m);
    return m->heap->cycle.phase == PHASE_CLEARING && is_dead(m->heap, slot, weakness) ? 0 : *slot;
}

static void skip_slots(neap_tracer *tracer, neap_slots slots) {
    (void)tracer;
    (void)slots;
}

static void clear_ephemeron(neap_tracer *tracer, neap_word *key, const neap_weakness *weakness,
                            neap_slots value) {
    struct clearer *const clearer = (struct clearer *)tracer;
    if ((clearer->before_finalizers && weakness->after_finalizers) ||
        !is_dead(tracer->mutator->heap, key, weakness)) {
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

struct clearer clearer_for(struct mutator *m) {
    static const struct tracer_class clearing = {
        .slots = skip_slots, .weak = clear_weak, .ephemeron = clear_ephemeron, .range = next_range};
    return (struct clearer){.tracer = {.class = &clearing, .mutator = m}};
}

bool clear_slice(struct mutator *m, size_t steps) {
    neap_heap *const heap = m->heap;
    const struct space *const space = &heap->space;
    struct clearing *const clearing = &heap->cycle.clearing;
    struct clearer clearer = clearer_for(m);
    clearer.clearing = clearing;
    while (steps != 0 && clearing->word / UNIT_WORDS < heap->stable.frontier) {
        neap_word *const header = space->units[clearing->word / UNIT_WORDS].flags & UNIT_HOLDS_WEAK
                                      ? next_marked(heap, clearing->word)
                                      : NULL;
        if (header == NULL) {
            clearing->word = round_up(clearing->word + 1, UNIT_WORDS);
            steps--;
            continue;
        }
        const size_t entry = clearing->entry;
        if (heap->layouts.plans[header_layout_id(*header)].traits & PLAN_TRACE) {
            trace_object(&clearer.tracer, header + 1);
        }
        /* A table that has shrunk since the last slice may no longer ask for a range. */
        clearing->entry = clearing->entry != entry ? clearing->entry : 0;
        clearing->word =
            clearing->entry != 0 ? space_offset(space, header) / 8 : word_after(heap, header);
        m->stats.mark_steps++;
        steps = size_less(steps, clearing->entry != 0 ? SLICE_WORDS / 4 : 1);
    }
    heap->pacer.idle_fulls = clearer.cleared_any ? 0 : heap->pacer.idle_fulls;
    return clearing->word / UNIT_WORDS >= heap->stable.frontier;
}
