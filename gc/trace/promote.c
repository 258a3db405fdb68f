/* Empties the young regions into the stable space. */
#include "gc/trace/copier.h"
#include "gc/trace/mark.h"

/* How many entries ahead a logged slot is prefetched, and then the object that it leads to. */
enum {
    SLOT_LEAD = 24,
    OBJECT_LEAD = 8
};

static void promote_slots(neap_tracer *tracer, neap_slots slots) {
    copier_visit_slots((struct copier *)tracer, slots, false);
}

static const struct tracer_class promoting = {
    .slots = promote_slots, .weak = copier_defer_weak, .moves = true};

static void drain(struct copier *copier) {
    while (copier->unscanned != NULL) {
        copier_scan_next(copier, false);
    }
}

static bool is_young_place(const struct mutator *m, const void *address) {
    return space_is_young(&m->heap->space, (uintptr_t)address + NEAP_HEADER_BYTES);
}

static void settle_weak(const struct copier *copier, const struct mutator *m) {
    for (size_t i = 0; i < m->young.weak.count; i++) {
        const struct weak_entry *const entry = &m->young.weak.items[i];
        const uintptr_t target =
            entry->slot != NULL ? slot_target(&m->heap->layouts, entry->slot, entry->weakness->repr)
                                : 0;
        if (copier_is_young(copier, target)) {
            copier_settle_weak(entry, target);
        }
    }
}

static size_t finish(struct copier *copier) {
    neap_heap *const heap = copier->tracer.mutator->heap;
    EACH_MUTATOR(each, heap) {
        MAP_EACH(pin, &each->young.pins) {
            pin->value |= PIN_LEFT_BEHIND;
            trace_object(&copier->tracer, (neap_object *)pin->key);
        }
    }
    drain(copier);
    EACH_MUTATOR(each, heap) {
        settle_weak(copier, each);
    }
    copier_count_work(copier);
    return copier->promoted;
}

/* Whether the scan of a stack has covered a logged slot, which may be dead by now. */
static bool stack_was_scanned(const struct mutator *m, uint64_t entry) {
    const struct fiber *const fiber = id_item(&m->heap->fibers, stack_entry_fiber(entry));
    return fiber->ran &&
           stack_entry_index(entry) >= frame_base(&fiber->public.frames[fiber->watermark]);
}

/* Entries whose holders are young are no roots: such a holder is scanned if it survives. */
static void promote_from_log(struct copier *copier, struct mutator *m) {
    const uint64_t *const entries = m->young.log.entries;
    const size_t count = m->young.log.count;
    for (size_t i = 0; i < count; i++) {
        if (i + SLOT_LEAD < count) {
            __builtin_prefetch((const void *)entries[i + SLOT_LEAD], 1);
            const uint64_t ahead = entries[i + OBJECT_LEAD];
            if (entry_kind(ahead) == ENTRY_REF || entry_kind(ahead) == ENTRY_PAIRED) {
                __builtin_prefetch((const void *)(*entry_address(ahead) - NEAP_HEADER_BYTES), 1);
            }
        }
        const uint64_t entry = entries[i];
        neap_word *const slot = entry_address(entry);
        if (entry_kind(entry) == ENTRY_STACK ? stack_was_scanned(m, entry)
                                             : is_young_place(m, slot)) {
            continue;
        }
        if (entry_kind(entry) != ENTRY_REF) {
            trace_entry(&copier->tracer, entry);
        } else {
            copier_visit_ref(copier, slot, false);
        }
        if (copier->unscanned != NULL) {
            drain(copier);
        }
    }
    m->stats.log_entries_read += count + m->young.weak.count;
}

size_t promote_logged(struct mutator *m, neap_slots handed) {
    struct copier copier;
    copier_start(&copier, m, &promoting);
    EACH_MUTATOR(each, m->heap) {
        for (size_t i = 0; i < each->young.weak.count; i++) {
            if (is_young_place(m, weak_entry_place(&each->young.weak.items[i]))) {
                each->young.weak.items[i].slot = NULL;
            }
        }
    }
    roots_trace_unlogged(m, handed, &copier.tracer);
    fibers_trace_ran(m->heap, &copier.tracer);
    drain(&copier);
    EACH_MUTATOR(each, m->heap) {
        promote_from_log(&copier, each);
    }
    return finish(&copier);
}

size_t promote_marked(struct mutator *m, neap_slots handed) {
    struct copier copier;
    copier_start(&copier, m, &promoting);
    roots_trace_all(m, handed, &copier.tracer);
    finalizers_trace(m->heap->roots.attached, &copier.tracer);
    drain(&copier);
    trace_marked_units(&copier.tracer, UNIT_HOLDS_YOUNG);
    return finish(&copier);
}
