/* A whole holder costs a minor collection its length, which a pause target may not allow. Once a
 * poll has been reached every further store to it has the barrier, so it can be read a piece at a
 * time, and its young slots logged one by one. */
#include "gc/runtime/heap.h"

enum {
    LONG_ARRAY_WORDS = 65536
};

static bool is_long_array(const struct mutator *m, const neap_object *holder) {
    const struct plan *const plan = &m->heap->layouts.plans[neap_object_layout_id(holder)];
    return (plan->traits & (PLAN_ELEMENTS | PLAN_TRACE)) == PLAN_ELEMENTS &&
           plan_words(plan, neap_object_header(holder)) > LONG_ARRAY_WORDS;
}

void log_add_whole(struct mutator *m, const neap_object *holder) {
    struct log *const log = &m->local.young.log;
    if (LOAD(m->heap->options.pause_microseconds) != 0 && is_long_array(m, holder)) {
        log->has_long_arrays = true;
        log->splitting = log->splitting != holder ? log->splitting : NULL;
        poll_request(m);
    }
    log->wholes++;
    log_add(m, whole_entry(holder));
}

static void log_young_slots(neap_tracer *tracer, neap_slots slots) {
    struct mutator *const m = inner(tracer->mutator);
    for (size_t i = 0; i < slots.count && young_is_active(&m->local.young); i++) {
        const neap_word *const slot = slots.words + i * neap_repr_stride(slots.repr);
        if (*slot != 0 &&
            reference_is_young(map_of(m), slot_target(&m->heap->layouts, slot, slots.repr))) {
            log_add(m, slot_entry(slot, slots.repr));
        }
    }
}

static bool find_long_array(struct mutator *m) {
    struct log *const log = &m->local.young.log;
    for (size_t i = 0; log->splitting == NULL && i < log->count; i++) {
        const uint64_t entry = log->entries[i];
        if (entry_kind(entry) == ENTRY_WHOLE && is_long_array(m, entry_address(entry) + 1)) {
            log->splitting = entry_address(entry) + 1;
            log->split_elements = 0;
        }
    }
    log->has_long_arrays = log->splitting != NULL;
    log->waits_until = log->has_long_arrays ? log->waits_until : 0;
    return log->has_long_arrays;
}

bool log_split_arrays(struct mutator *m, size_t words) {
    static const struct tracer_class logging = {.slots = log_young_slots};
    struct log *const log = &m->local.young.log;
    if (!log->has_long_arrays || !find_long_array(m)) {
        return false;
    }
    neap_object *const array = (neap_object *)log->splitting;
    const struct layout *const layout = object_layout(&m->heap->layouts, array);
    const size_t first = log->split_elements;
    const size_t end = size_min(first + words / layout->element.words + 1, neap_object_len(array));
    neap_tracer tracer = tracer_for(&m->local, &logging);
    trace_words(&tracer, &layout->public, array, layout->fixed.words);
    trace_elements(&tracer, array, first, end);
    m->local.stats.slots_scanned += (end - first) * layout->element.words;
    log->split_elements = end;
    if (end == neap_object_len(array)) {
        for (size_t i = 0; i < log->count; i++) {
            log->entries[i] = log->entries[i] != whole_entry(array) ? log->entries[i] : ENTRY_NONE;
        }
        log->splitting = NULL;
    }
    return log->has_long_arrays;
}
