/* The rare paths of the copy loop. */
#include "gc/trace/copier.h"

#include "gc/trace/mark.h"

void copier_start(struct copier *copier, struct local *local, struct marker *marker,
                  const struct tracer_class *class) {
    const struct address_map *const map = spaces_map(local->spaces);
    *copier = (struct copier){
        .tracer = tracer_for(local, class),
        .local = local,
        .plans = local->spaces->layouts->plans,
        .cursors = local->supply.cursors,
        .marker = marker,
        .urgency = URGENCY_NEEDED,
        .first_stray = NO_PAGE,
        .origin = (uintptr_t)map->base + NEAP_HEADER_BYTES,
        .young_origin = (uintptr_t)map->base + map->stable_bytes + NEAP_HEADER_BYTES,
        .young_bytes = map->object_bytes - map->stable_bytes,
    };
}

void copier_count_work(const struct copier *copier) {
    neap_stats *const stats = &copier->local->stats;
    stats->bytes_copied += copier->copied + copier->promoted;
    stats->bytes_promoted += copier->promoted;
    stats->slots_scanned += copier->slots;
    stats->frames_scanned += copier->tracer.frames;
}

static neap_word *place_stable(struct copier *copier, uint64_t header, size_t bytes,
                               bool is_aligned) {
    struct local *const local = copier->local;
    struct stable *const stable = &local->spaces->stable;
    neap_word *const copy =
        bytes > NEAP_MAX_INLINE_BYTES + sizeof(neap_word)
            ? large_take(stable, bytes, copier->urgency, false)
            : supply_place(stable, &local->supply, header, bytes, is_aligned, copier->urgency);
    copier->urgency = copy != NULL ? copier->urgency : URGENCY_SPARE;
    return copy;
}

static neap_word *place_young(struct copier *copier, size_t bytes, bool is_aligned) {
    struct region *const into = copier->into;
    span_charge(copier->local->spaces->memory, &into->span,
                (size_t)(into->top - into->span.base) + bytes + 8 * is_aligned, URGENCY_FORCED);
    return take_aligned(&into->top, bytes, is_aligned);
}

/* It waits to be scanned as a grey object does in the marker. */
static void leave_stray(struct copier *copier, neap_word *header) {
    const struct spaces *const spaces = copier->local->spaces;
    const size_t word = address_offset(spaces_map(spaces), header) / 8;
    if (!copier->left_strays) {
        mark_clear_young(spaces);
    }
    copier->left_strays = true;
    *header |= HEADER_PINNED | HEADER_GREY;
    bits_set(spaces_map(spaces)->marks, word);
    page_put(&spaces->stable.pages, PAGES_GREY, word / PAGE_WORDS, true);
    copier->first_stray = size_min(copier->first_stray, word / PAGE_WORDS);
}

static uintptr_t forward_to(const struct copier *copier, neap_word *header,
                            const neap_object *copy) {
    *header = (uintptr_t)copy | HEADER_FORWARDED;
    if (copier->marker != NULL) {
        marker_push(copier->marker, (uintptr_t)copy);
    }
    return (uintptr_t)copy;
}

uintptr_t copier_copy(struct copier *copier, neap_word *header, bool promotes) {
    struct local *const local = copier->local;
    const uint64_t word = *header;
    if (word & HEADER_PINNED) {
        return (uintptr_t)(header + 1);
    }
    const neap_object *const ready = stable_copy_claim(local->spaces, header + 1);
    if (ready != NULL) {
        return forward_to(copier, header, ready);
    }
    const struct plan *const plan = &copier->plans[header_layout_id(word)];
    const size_t words = object_words(local->spaces->layouts, word);
    const size_t bytes = 8 * words + hash_growth(word);
    neap_word *copy = promotes ? place_stable(copier, word, bytes, plan->is_aligned) : NULL;
    if (copy == NULL && copier->into == NULL) {
        leave_stray(copier, header);
        return (uintptr_t)(header + 1);
    }
    *(copy != NULL ? &copier->promoted : &copier->copied) += bytes;
    copy = copy != NULL ? copy : place_young(copier, bytes, plan->is_aligned);
    young_copy(local->spaces, copy, header, words);
    if (plan_words(plan, word) > 1 && !(word & HEADER_LEAF)) {
        header[1] = (uintptr_t)copier->unscanned;
        copier->unscanned = header;
    }
    return forward_to(copier, header, copy + 1);
}

void copier_defer_weak(neap_tracer *tracer, neap_word *slot, const neap_weakness *weakness) {
    struct copier *const copier = (struct copier *)tracer;
    struct local *const local = copier->local;
    copier->slots++;
    tracer_count(tracer, 1);
    if (!copier_is_young(copier, slot_target(local->spaces->layouts, slot, weakness->repr))) {
        return;
    }
    /* The slot may lie in a buffer that will be freed, so it is the holder that stays logged. */
    copier->saw_young = true;
    if (!VECTOR_PUSH(spaces_tables(local->spaces), local->young.weak,
                     (struct weak_entry){tracer->holder, slot, weakness})) {
        neap_trace_slots(tracer, neap_slots_of(slot, 1, weakness->repr));
    }
}

void copier_settle_weak(const struct weak_entry *entry, uintptr_t target) {
    const uint64_t word = *header_of((neap_object *)target);
    if (word & HEADER_FORWARDED) {
        *entry->slot += word - HEADER_FORWARDED - target;
    } else if (!(word & HEADER_PINNED)) {
        *entry->slot = 0;
        if (entry->weakness->cleared != NULL) {
            entry->weakness->cleared(entry->holder, entry->slot);
        }
    }
}

void trace_entry(neap_tracer *tracer, uint64_t entry) {
    const uint64_t reported = tracer->reported;
    switch (entry_kind(entry)) {
    case ENTRY_NONE:
        break;
    case ENTRY_WHOLE:
        /* A fiber's stack has entries of its own, and a watermark. */
        tracer->skips_stacks = true;
        trace_object(tracer, entry_address(entry) + 1);
        tracer->skips_stacks = false;
        return;
    case ENTRY_STACK: {
        const struct fiber *const fiber =
            id_item(&local_of(tracer->mutator)->spaces->fibers, stack_entry_fiber(entry));
        tracer->class->slots(tracer, neap_slots_of(fiber->public.stack + stack_entry_index(entry),
                                                   1, stack_entry_repr(entry)));
        break;
    }
    default:
        tracer->class->slots(
            tracer, neap_slots_of(entry_address(entry), 1, repr_of_kind(entry_kind(entry))));
    }
    tracer->reported = reported;
}
