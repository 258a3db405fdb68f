/* The copy loop, which evacuation and promotion each specialise.
 *
 * A copied object's header becomes its forwarding address, and its first word links it into the
 * list of those whose copies are yet to be scanned. So copying needs no stack. */
#ifndef GC_TRACE_COPIER_H
#define GC_TRACE_COPIER_H

#include "gc/trace/copy.h"

#include <string.h>

struct copier {
    neap_tracer tracer;
    struct local *local;
    const struct plan *plans;
    neap_cursor *cursors;
    uintptr_t origin;       /* the reference whose target is zero */
    uintptr_t young_origin; /* the lowest reference that a young object can have */
    size_t young_bytes;
    neap_word *unscanned;
    struct marker *marker;
    size_t copied;
    size_t promoted;
    uint64_t slots;
    enum urgency urgency; /* of promotion, which stops asking for memory once it is refused */
    bool left_strays;     /* survivors that there was no room for */
    size_t first_stray;   /* no page below it has one that is yet to be scanned; or NO_PAGE */
    /* The rest is for a boundary alone. */
    uintptr_t from_origin[OWNED_REGIONS];
    size_t from_bytes[OWNED_REGIONS];
    uintptr_t oldest_kept; /* survivors from below this address stay young */
    struct region *into;
    bool holder_is_stable;
    bool ages;      /* what a stable holder reaches may stay young too */
    bool saw_young; /* the holder still refers to a young object */
};

void copier_start(struct copier *copier, struct local *local, struct marker *marker,
                  const struct tracer_class *class);
void copier_count_work(const struct copier *copier);

/* Copies any object, and returns the copy. With no room to promote it, a boundary keeps it young,
 * and a collection leaves it where it is, as a stray. */
uintptr_t copier_copy(struct copier *copier, neap_word *header, bool promotes);
/* The tracer's operation on weak slots: they wait in the weak log until copying is done. */
void copier_defer_weak(neap_tracer *tracer, neap_word *slot, const neap_weakness *weakness);
/* Updates or clears a weak slot whose target was vacated. */
void copier_settle_weak(const struct weak_entry *entry, uintptr_t target);

ALWAYS_INLINE bool copier_is_young(const struct copier *copier, uintptr_t reference) {
    return reference - copier->young_origin < copier->young_bytes;
}

ALWAYS_INLINE bool copier_vacates(const struct copier *copier, uintptr_t reference) {
    return reference - copier->from_origin[REGION_ARENA] < copier->from_bytes[REGION_ARENA] ||
           reference - copier->from_origin[REGION_HANDOFF] < copier->from_bytes[REGION_HANDOFF] ||
           reference - copier->from_origin[REGION_YARD] < copier->from_bytes[REGION_YARD];
}

/* Null unless there is room at hand. */
ALWAYS_INLINE neap_word *copier_take(struct copier *copier, uint64_t header, size_t bytes,
                                     bool promotes) {
    if (promotes) {
        return cursor_take(
            (neap_cursor *)((char *)copier->cursors + 8 * bytes + (header & HEADER_LEAF)), header,
            bytes);
    }
    struct region *const into = copier->into;
    return into->top + bytes <= into->span.base + into->span.charged
               ? take_aligned(&into->top, bytes, false)
               : NULL;
}

/* The same as copier_copy, but quick for a cell's worth with nothing special about it. */
ALWAYS_INLINE uintptr_t copier_copy_common(struct copier *copier, neap_word *header, uint64_t word,
                                           bool promotes) {
    const size_t bytes = 8 * plan_words(plan_of(copier->plans, word), word);
    const bool is_common = bytes - 16 <= NEAP_MAX_CELL_BYTES - 16 &&
                           !(word & (HEADER_HASH_ASKED | HEADER_HASH_WORD | HEADER_PINNED)) &&
                           !plan_of(copier->plans, word)->is_aligned;
    neap_word *const copy =
        NEAP_LIKELY(is_common) ? copier_take(copier, word, bytes, promotes) : NULL;
    if (NEAP_UNLIKELY(copy == NULL)) {
        return copier_copy(copier, header, promotes);
    }
    copy_short((char *)copy, (const char *)header, bytes);
    *(promotes ? &copier->promoted : &copier->copied) += bytes;
    neap_word *const unscanned = copier->unscanned;
    header[0] = (uintptr_t)(copy + 1) | HEADER_FORWARDED;
    header[1] = (uintptr_t)unscanned;
    copier->unscanned = word & HEADER_LEAF ? unscanned : header;
    if (NEAP_UNLIKELY(copier->marker != NULL)) {
        marker_push(copier->marker, (uintptr_t)(copy + 1));
    }
    return (uintptr_t)(copy + 1);
}

/* Points a slot, which holds the young `reference`, at the object's copy. */
ALWAYS_INLINE void copier_forward(struct copier *copier, neap_word *slot, uintptr_t reference,
                                  bool at_boundary) {
    if (at_boundary && !copier_vacates(copier, reference)) {
        copier->saw_young = true;
        return;
    }
    neap_word *const header = header_of((neap_object *)reference);
    const uint64_t word = *header;
    uintptr_t moved = word - HEADER_FORWARDED;
    if (NEAP_LIKELY(!(word & HEADER_FORWARDED))) {
        const bool promotes = !at_boundary || copier->holder_is_stable > copier->ages ||
                              reference > copier->oldest_kept;
        moved = promotes ? copier_copy_common(copier, header, word, true)
                         : copier_copy_common(copier, header, word, false);
    }
    *slot += moved - reference;
    if (at_boundary) {
        copier->saw_young |= copier_is_young(copier, moved);
    }
}

ALWAYS_INLINE void copier_visit(struct copier *copier, neap_word *slot, size_t target,
                                bool at_boundary) {
    copier->slots++;
    if (target - (copier->young_origin - copier->origin) / 8 < copier->young_bytes / 8) {
        copier_forward(copier, slot, copier->origin + 8 * target, at_boundary);
    }
}

ALWAYS_INLINE void copier_visit_at_boundary(void *copier, neap_word *slot, size_t target) {
    copier_visit(copier, slot, target, true);
}

ALWAYS_INLINE void copier_visit_in_collection(void *copier, neap_word *slot, size_t target) {
    copier_visit(copier, slot, target, false);
}

ALWAYS_INLINE void copier_scan(struct copier *copier, struct stretch stretch, bool at_boundary) {
    scan(stretch, &copier->tracer.layouts->decodings[NEAP_REPR_PAIRED],
         at_boundary ? copier_visit_at_boundary : copier_visit_in_collection, copier);
}

ALWAYS_INLINE void copier_visit_slots(struct copier *copier, neap_slots slots, bool at_boundary) {
    if (slots.count == 0) {
        return;
    }
    const struct decoding decoding = copier->tracer.layouts->decodings[slots.repr];
    const uintptr_t first = copier->young_origin;
    const neap_word *const end = slots.words + slots.count * neap_repr_stride(slots.repr);
    const size_t bytes = copier->young_bytes;
    copier->slots += slots.count;
#pragma GCC unroll 4
    for (neap_word *slot = slots.words; slot != end; slot += neap_repr_stride(slots.repr)) {
        /* Most slots of a long run hold nothing young, whatever their tags say. */
        if (NEAP_UNLIKELY((*slot & decoding.keep) - first < bytes)) {
            const uintptr_t reference = slot_decode(decoding, slot, slots.repr);
            if (reference != 0 && reference % 8 == 0) {
                copier_forward(copier, slot, reference, at_boundary);
            }
        }
    }
}

/* Scans the next copy, and returns it. */
ALWAYS_INLINE neap_word *copier_scan_next(struct copier *copier, bool at_boundary) {
    const neap_word *const original = copier->unscanned;
    neap_word *const object = (neap_word *)(original[0] - HEADER_FORWARDED);
    const struct plan *const plan = &copier->plans[neap_object_layout_id(object)];
    copier->unscanned = (neap_word *)original[1];
    if (at_boundary) {
        copier->holder_is_stable = !copier_is_young(copier, (uintptr_t)object);
        copier->saw_young = false;
    }
    copier_scan(copier, plan_stretch(plan, object - 1, object[-1]), at_boundary);
    if (plan->traits & PLAN_FOR_TRACER) {
        copier->tracer.holder = object;
        if (plan->traits & PLAN_WIDE_ELEMENTS) {
            trace_elements(&copier->tracer, object, 0, neap_object_len(object));
        }
        trace_beyond_plan(&copier->tracer, object, plan);
        copier->tracer.holder = NULL;
    }
    return object;
}

/* Reports the slot, or all the slots, that a log entry stands for. A single one is not counted in
 * `reported`, since no later collection reads it again. */
void trace_entry(neap_tracer *tracer, uint64_t entry);

/* Whether a collection's scan of a stack has covered a logged slot, which may be dead by now. */
static inline bool stack_was_scanned(const struct local *local, uint64_t entry) {
    const struct fiber *const fiber = id_item(&local->spaces->fibers, stack_entry_fiber(entry));
    return fiber->ran &&
           stack_entry_index(entry) >= frame_base(&fiber->public.frames[fiber->watermark]);
}

/* What decides whether a weak entry's slot is vacated along with its holder. */
static inline const void *weak_entry_place(const struct weak_entry *entry) {
    return entry->holder != NULL ? (const void *)header_of(entry->holder) : entry->slot;
}

#endif
