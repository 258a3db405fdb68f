/* Empties the young regions into the stable space. */
#include "gc/trace/copier.h"
#include "gc/trace/mark.h"

/* How many entries ahead a logged slot is prefetched, and then the object that it leads to. */
enum {
    SLOT_LEAD = 24,
    OBJECT_LEAD = 8,
    BATCH_SLOTS = 48,
};

static void promote_slots(neap_tracer *tracer, neap_slots slots) {
    tracer_count(tracer, slots.count);
    copier_visit_slots((struct copier *)tracer, slots, false);
}

static const struct tracer_class promoting = {
    .slots = promote_slots, .weak = copier_defer_weak, .moves = true};

/* Slots that hold young references. */
struct found {
    neap_word *slot;
    size_t target;
};

struct finder {
    struct found *next;
    size_t first; /* of the young targets */
    size_t count;
};

ALWAYS_INLINE void find_young(void *context, neap_word *slot, size_t target) {
    struct finder *const finder = context;
    *finder->next = (struct found){slot, target};
    finder->next += target - finder->first < finder->count;
}

/* Each round finds the young references in some copies, and then forwards those. As in the marker,
 * the turns of either loop do not wait for each other. */
static void drain(struct copier *copier) {
    const struct decoding *const pairs = &copier->tracer.layouts->decodings[NEAP_REPR_PAIRED];
    const struct plan *const plans = copier->plans;
    const uintptr_t origin = copier->origin;
    const uint64_t reported = copier->tracer.reported;
    struct found batch[BATCH_SLOTS + SHORT_WORDS];
    while (copier->unscanned != NULL) {
        struct finder finder = {batch, (copier->young_origin - origin) / 8,
                                copier->young_bytes / 8};
        const neap_word *original = copier->unscanned;
        size_t slots = 0;
        for (; original != NULL && finder.next < batch + BATCH_SLOTS;
             original = (neap_word *)original[1]) {
            neap_word *const header = header_of((neap_object *)(original[0] - HEADER_FORWARDED));
            const struct plan *const plan = plan_of(plans, *header);
            const struct stretch stretch = plan_stretch(plan, header, *header);
            if (NEAP_UNLIKELY(!plan_is_short(plan, stretch))) {
                break;
            }
            slots += stretch.count;
            scan(stretch, pairs, find_young, &finder);
        }
        copier->unscanned = (neap_word *)original;
        copier->slots += slots;
        if (finder.next == batch && original != NULL) {
            copier_scan_next(copier, false);
        }
        for (const struct found *at = batch; at != finder.next; at++) {
            __builtin_prefetch((const void *)(origin + 8 * at->target - NEAP_HEADER_BYTES), 1);
        }
        for (const struct found *at = batch; at != finder.next; at++) {
            copier_forward(copier, at->slot, origin + 8 * at->target, false);
        }
    }
    /* No later promotion reads a copy. */
    copier->tracer.reported = reported;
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

static void scan_strays(struct copier *copier) {
    const struct spaces *const spaces = copier->local->spaces;
    const uint64_t *const marks = spaces_map(spaces)->marks;
    for (size_t page; copier->first_stray != NO_PAGE &&
                      (page = copier->first_stray =
                           spaces_find_page(spaces, PAGES_GREY, copier->first_stray)) != NO_PAGE;) {
        page_put(&spaces->stable.pages, PAGES_GREY, page, false);
        EACH_BIT(word, marks, page * PAGE_WORDS, (page + 1) * PAGE_WORDS) {
            neap_word *const header = word_address(spaces_map(spaces), word);
            if (*header & HEADER_GREY) {
                *header -= HEADER_GREY;
                trace_object(&copier->tracer, header + 1);
            }
        }
        drain(copier);
    }
}

static struct promotion finish(struct copier *copier) {
    EACH_AWAKE(each, copier->local->spaces) {
        MAP_EACH(pin, &each->young.pins) {
            pin->value |= PIN_LEFT_BEHIND;
            tracer_count(&copier->tracer, PIN_WORDS);
            trace_object(&copier->tracer, (neap_object *)pin->key);
        }
    }
    drain(copier);
    scan_strays(copier);
    EACH_AWAKE(each, copier->local->spaces) {
        settle_weak(copier, each);
    }
    copier_count_work(copier);
    return (struct promotion){copier->promoted, 8 * copier->tracer.reported, copier->left_strays};
}

/* A holder may be logged whole again and again, so a large one is flagged. Returns whether it is.
 */
static bool promote_from_whole(struct copier *copier, uint64_t entry) {
    neap_word *const header = entry_address(entry);
    const uint64_t before = copier->slots;
    if (!(*header & HEADER_VISITED)) {
        trace_entry(&copier->tracer, entry);
        *header |= copier->slots - before > SHORT_WORDS ? HEADER_VISITED : 0;
    }
    return *header & HEADER_VISITED;
}

static void forget_visits(const struct local *local) {
    for (size_t i = 0; i < local->young.log.count; i++) {
        neap_word *const header = entry_address(local->young.log.entries[i]);
        if (entry_kind(local->young.log.entries[i]) == ENTRY_WHOLE &&
            !is_young_place(local, header)) {
            *header &= ~(uint64_t)HEADER_VISITED;
        }
    }
}

/* Entries whose holders are young are no roots: such a holder is scanned if it survives. */
static void promote_from_log(struct copier *copier, struct local *local) {
    const uint64_t *const entries = local->young.log.entries;
    const size_t count = local->young.log.count;
    bool has_flagged = false;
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
        if (entry_kind(entry) == ENTRY_WHOLE) {
            has_flagged |= promote_from_whole(copier, entry);
        } else if (entry_kind(entry) != ENTRY_REF) {
            trace_entry(&copier->tracer, entry);
        } else {
            copier_visit(copier, slot, TARGET_OF(*slot - copier->origin), false);
        }
        if (i % BATCH_SLOTS == 0) {
            drain(copier);
        }
    }
    if (has_flagged) {
        forget_visits(local);
    }
    local->stats.log_entries_read += count + local->young.weak.count;
}

struct promotion promote_logged(struct roots *roots, struct local *acting, struct marker *marker) {
    struct copier copier;
    copier_start(&copier, acting, marker, &promoting);
    EACH_AWAKE(each, roots->spaces) {
        for (size_t i = 0; i < each->young.weak.count; i++) {
            if (is_young_place(acting, weak_entry_place(&each->young.weak.items[i]))) {
                each->young.weak.items[i].slot = NULL;
            }
        }
    }
    roots_trace_unlogged(roots, &copier.tracer);
    fibers_trace_ran(roots->spaces, &copier.tracer);
    drain(&copier);
    EACH_AWAKE(each, roots->spaces) {
        promote_from_log(&copier, each);
    }
    return finish(&copier);
}

struct promotion promote_marked(struct roots *roots, struct local *acting) {
    const struct pages *const pages = &roots->spaces->stable.pages;
    struct copier copier;
    copier_start(&copier, acting, NULL, &promoting);
    roots_trace_all(roots, &copier.tracer);
    finalizers_trace(roots->attached, &copier.tracer);
    for (size_t page = 0; page < pages->frontier; page++) {
        if (*page_kind(pages, page) != PAGE_NONE &&
            !page_has_only_leaves(spaces_map(roots->spaces), page)) {
            trace_marked_page(&copier.tracer, page, 0);
        }
    }
    return finish(&copier);
}
