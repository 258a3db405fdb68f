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

static bool is_young_place(const struct local *local, const void *address) {
    return reference_is_young(spaces_map(local->spaces), (uintptr_t)address + NEAP_HEADER_BYTES);
}

static void settle_weak(const struct copier *copier, const struct local *local) {
    for (size_t i = 0; i < local->young.weak.count; i++) {
        const struct weak_entry *const entry = &local->young.weak.items[i];
        const uintptr_t target =
            entry->slot != NULL
                ? slot_target(local->spaces->layouts, entry->slot, entry->weakness->repr)
                : 0;
        if (copier_is_young(copier, target)) {
            copier_settle_weak(entry, target);
        }
    }
}

static size_t finish(struct copier *copier) {
    EACH_LOCAL(each, copier->local->spaces) {
        MAP_EACH(pin, &each->young.pins) {
            pin->value |= PIN_LEFT_BEHIND;
            trace_object(&copier->tracer, (neap_object *)pin->key);
        }
    }
    drain(copier);
    EACH_LOCAL(each, copier->local->spaces) {
        settle_weak(copier, each);
    }
    copier_count_work(copier);
    return copier->promoted;
}

/* Whether the scan of a stack has covered a logged slot, which may be dead by now. */
static bool stack_was_scanned(const struct local *local, uint64_t entry) {
    const struct fiber *const fiber = id_item(&local->spaces->fibers, stack_entry_fiber(entry));
    return fiber->ran &&
           stack_entry_index(entry) >= frame_base(&fiber->public.frames[fiber->watermark]);
}

/* Entries whose holders are young are no roots: such a holder is scanned if it survives. */
static void promote_from_log(struct copier *copier, struct local *local) {
    const uint64_t *const entries = local->young.log.entries;
    const size_t count = local->young.log.count;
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
        if (entry_kind(entry) == ENTRY_STACK ? stack_was_scanned(local, entry)
                                             : is_young_place(local, slot)) {
            continue;
        }
        if (entry_kind(entry) != ENTRY_REF) {
            trace_entry(&copier->tracer, entry);
        } else {
            copier_visit(copier, slot, TARGET_OF(*slot - copier->origin), false);
        }
        if (copier->unscanned != NULL) {
            drain(copier);
        }
    }
    local->stats.log_entries_read += count + local->young.weak.count;
}

size_t promote_logged(struct roots *roots, struct local *acting, struct marker *marker) {
    struct copier copier;
    copier_start(&copier, acting, marker, &promoting);
    EACH_LOCAL(each, roots->spaces) {
        for (size_t i = 0; i < each->young.weak.count; i++) {
            if (is_young_place(acting, weak_entry_place(&each->young.weak.items[i]))) {
                each->young.weak.items[i].slot = NULL;
            }
        }
    }
    roots_trace_unlogged(roots, &copier.tracer);
    fibers_trace_ran(roots->spaces, &copier.tracer);
    drain(&copier);
    EACH_LOCAL(each, roots->spaces) {
        promote_from_log(&copier, each);
    }
    return finish(&copier);
}

size_t promote_marked(struct roots *roots, struct local *acting) {
    const struct pages *const pages = &roots->spaces->stable.pages;
    struct copier copier;
    copier_start(&copier, acting, NULL, &promoting);
    roots_trace_all(roots, &copier.tracer);
    finalizers_trace(roots->attached, &copier.tracer);
    for (size_t page = 0; page < pages->frontier; page++) {
        if (*page_kind(pages, page) != PAGE_NONE && !spaces_map(roots->spaces)->leaf_pages[page]) {
            trace_marked_page(&copier.tracer, page, 0);
        }
    }
    return finish(&copier);
}
