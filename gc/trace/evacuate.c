/* Copies a frame's survivors out of what it owns.
 *
 * Objects only move forward: from the arena to the handoff or the yard, and from there to the
 * stable space, as does anything that a stable holder reaches. When the destination is itself being
 * lowered, survivors go to the staging region and then slide to its mark. No address there is one
 * that they slide to, so a slot that is listed twice is fixed only once. */
#include "gc/trace/copier.h"

static void evacuate_slots(neap_tracer *tracer, neap_slots slots) {
    tracer_count(tracer, slots.count);
    copier_visit_slots((struct copier *)tracer, slots, true);
}

static const struct tracer_class evacuating = {
    .slots = evacuate_slots, .weak = copier_defer_weak, .moves = true};

struct slider {
    neap_tracer tracer;
    uintptr_t origin;
    size_t bytes;
    uintptr_t distance;
};

static void slide_slots(neap_tracer *tracer, neap_slots slots) {
    const struct slider *const slider = (struct slider *)tracer;
    for (size_t i = 0; i < slots.count; i++) {
        neap_word *const slot = slots.words + i * neap_repr_stride(slots.repr);
        if (slot_target(tracer->layouts, slot, slots.repr) - slider->origin < slider->bytes) {
            *slot -= slider->distance;
        }
    }
}

static const struct tracer_class sliding = {.slots = slide_slots, .moves = true};

void evacuation_trace_roots(struct local *local, const struct evacuation *plan,
                            neap_tracer *tracer) {
    neap_trace_slots(tracer, plan->handed);
    if (plan->carries_frame) {
        roots_trace_frame(local, tracer);
    }
    if (plan->roots != NULL) {
        roots_trace_unlogged(plan->roots, tracer);
        fibers_trace_ran(local->spaces, tracer);
    }
}

static void read_log(struct copier *copier, const struct evacuation *plan) {
    struct local *const local = copier->local;
    struct log *const log = &local->young.log;
    uint32_t kept = plan->from.log;
    for (uint32_t at = kept; plan->reads_log && at < log->count; at++) {
        const uint64_t entry = log->entries[at];
        local->stats.log_entries_read++;
        if (plan->roots != NULL && entry_kind(entry) == ENTRY_STACK
                ? stack_was_scanned(local, entry)
                : log_holder_is_above(local, entry, &plan->from, plan->bp)) {
            continue;
        }
        copier->holder_is_stable = entry_kind(entry) != ENTRY_STACK &&
                                   region_of(&local->young, entry_address(entry)) == OWNED_REGIONS;
        copier->saw_young = false;
        trace_entry(&copier->tracer, entry);
        log->entries[kept] = entry;
        kept += copier->saw_young;
    }
    log->count = kept;
}

static void drain(struct copier *copier) {
    struct local *const local = copier->local;
    struct log *const log = &local->young.log;
    while (copier->unscanned != NULL) {
        const neap_word *const object = copier_scan_next(copier, true);
        if (copier->holder_is_stable && copier->saw_young) {
            span_charge(local->spaces->memory, &log->span,
                        (log->count + (size_t)1) * sizeof(uint64_t), URGENCY_FORCED);
            log->entries[log->count++] = whole_entry(object);
        }
    }
}

/* The entries from `stored` on were added by this evacuation, and do not outlast it. */
static void settle_weak(struct copier *copier, const struct evacuation *plan, size_t stored) {
    struct local *const local = copier->local;
    const struct layout_table *const table = local->spaces->layouts;
    size_t kept = plan->from.weak;
    for (size_t at = kept; at < local->young.weak.count; at++) {
        const struct weak_entry entry = local->young.weak.items[at];
        local->stats.log_entries_read++;
        const char *const place = entry.slot != NULL ? weak_entry_place(&entry) : NULL;
        if (place == NULL || copier_vacates(copier, (uintptr_t)place + NEAP_HEADER_BYTES)) {
            continue;
        }
        const uintptr_t target = slot_target(table, entry.slot, entry.weakness->repr);
        if (copier_vacates(copier, target)) {
            copier_settle_weak(&entry, target);
        }
        if (at < stored &&
            copier_is_young(copier, slot_target(table, entry.slot, entry.weakness->repr))) {
            local->young.weak.items[kept++] = entry;
        }
    }
    local->young.weak.count = kept;
}

static void slide(struct local *local, const struct evacuation *plan, char *copies, size_t bytes,
                  char *destination) {
    struct young *const young = &local->young;
    struct slider slider = {
        .tracer = tracer_for(local, &sliding),
        .origin = (uintptr_t)copies + NEAP_HEADER_BYTES,
        .bytes = bytes,
        .distance = (uintptr_t)copies - (uintptr_t)destination,
    };
    evacuation_trace_roots(local, plan, &slider.tracer);
    for (uint32_t at = plan->from.log; at < young->log.count; at++) {
        trace_entry(&slider.tracer, young->log.entries[at]);
    }
    for (size_t at = plan->from.weak; at < young->weak.count; at++) {
        neap_trace_weak(&slider.tracer, young->weak.items[at].slot, young->weak.items[at].weakness);
    }
    memcpy(destination, copies, bytes);
    for (neap_word *header = (neap_word *)destination; (char *)header < destination + bytes;
         header += object_words(local->spaces->layouts, *header)) {
        trace_object(&slider.tracer, header + 1);
    }
}

size_t evacuation_worst_case(const struct young *young, const struct evacuation *plan) {
    const size_t vacated = young_bytes_above(young, &plan->from);
    return vacated + size_min(young->growth, 2 * vacated) + 16;
}

bool evacuation_copy(struct local *local, struct marker *marker, const struct evacuation *plan,
                     size_t mark, struct evacuated *evacuated) {
    struct young *const young = &local->young;
    struct region *const destination = &young->regions[plan->destination];
    const size_t worst = evacuation_worst_case(young, plan);
    const bool staged = region_height(young, plan->destination) != mark;
    struct region *const into = staged ? &young->regions[REGION_STAGING] : destination;
    if (!span_open(local->spaces->memory, &destination->span, mark + worst) ||
        (staged && !span_open(local->spaces->memory, &into->span, worst)) ||
        !span_open(local->spaces->memory, &young->log.span,
                   young->log.count * sizeof(uint64_t) + worst)) {
        return false;
    }
    struct copier copier;
    copier_start(&copier, local, marker, &evacuating);
    for (int kind = 0; kind < OWNED_REGIONS; kind++) {
        const size_t from = plan->from.region[kind];
        copier.from_origin[kind] =
            (uintptr_t)young->regions[kind].span.base + from + NEAP_HEADER_BYTES;
        copier.from_bytes[kind] = region_height(young, kind) - from;
    }
    /* The regions lie in the order of their ages. */
    copier.ages = plan->roots != NULL;
    copier.oldest_kept = plan->destination == REGION_YARD && !copier.ages
                             ? (uintptr_t)destination->span.base + plan->yard_mark
                             : (uintptr_t)young->regions[REGION_HANDOFF].span.base;
    copier.into = into;
    copier.urgency = URGENCY_FORCED;
    into->top += staged ? mark % 16 : 0;
    char *const copies = into->top;
    const size_t weak_stores = young->weak.count;

    /* Stable holders go first, since what they reach had better be promoted at once. */
    read_log(&copier, plan);
    copier.holder_is_stable = false;
    evacuation_trace_roots(local, plan, &copier.tracer);
    const size_t reported = 8 * copier.tracer.reported;
    drain(&copier);
    settle_weak(&copier, plan, weak_stores);
    copier_count_work(&copier);
    *evacuated = (struct evacuated){mark, copies, (size_t)(into->top - copies),
                                    copier.copied + copier.promoted, reported};
    return true;
}

void evacuation_finish(struct local *local, const struct evacuation *plan,
                       const struct evacuated *evacuated) {
    struct young *const young = &local->young;
    struct span *const destination = &young->regions[plan->destination].span;
    const size_t end = evacuated->mark + evacuated->bytes;
    if (evacuated->copies != destination->base + evacuated->mark && evacuated->bytes != 0) {
        span_charge(local->spaces->memory, destination, end, URGENCY_FORCED);
        slide(local, plan, evacuated->copies, evacuated->bytes,
              destination->base + evacuated->mark);
    }
    young->regions[REGION_STAGING].top = young->regions[REGION_STAGING].span.base;
    struct marks lowered = plan->from;
    lowered.region[plan->destination] = (uint32_t)end;
    lowered.log = young->log.count;
    lowered.weak = (uint32_t)young->weak.count;
    young_lower(young, &lowered);
}
