/* The forms of the write barrier, out of line. */
#include "gc/heap/heap.h"

#include <string.h>

/* The inline test is loose about tags, and a paired value's tag is not written yet. */
ALWAYS_INLINE bool may_be_young(const struct mutator *m, neap_word word, neap_repr repr) {
    const uintptr_t address = neap_word_address(&m->public, word, repr);
    return m->young.active && space_is_young(&m->heap->space, address & ~(uintptr_t)7);
}

ALWAYS_INLINE bool is_local(const struct mutator *m, const void *address) {
    const char *const mark = m->public.frame->arena_mark;
    return (uintptr_t)address - (uintptr_t)mark < (uintptr_t)m->public.top - (uintptr_t)mark;
}

void neap_store_slow(neap_mutator *mutator, neap_word *slot, neap_word word, neap_repr repr) {
    struct mutator *const m = inner(mutator);
    *slot = word;
    if (NEAP_UNLIKELY(m->observers != NULL)) {
        neap_store_run(mutator, neap_slots_of(slot, 1, repr), slot);
    } else if (may_be_young(m, word, repr) && neap_repr_may_be_ref(repr) && !is_local(m, slot)) {
        log_add(m, slot_entry(slot, repr));
    }
}

void neap_store_whole_slow(neap_mutator *mutator, neap_object *holder) {
    struct mutator *const m = inner(mutator);
    OBSERVE(m, EVENT_STORED_WHOLE, .holder = holder);
    if (m->young.active && !is_local(m, header_of(holder))) {
        log_add(m, whole_entry(holder));
    }
}

void neap_store_run(neap_mutator *mutator, neap_slots to, const neap_word *from) {
    struct mutator *const m = inner(mutator);
    const size_t stride = neap_repr_stride(to.repr);
    if (to.count == 0) {
        return;
    }
    memmove(to.words, from, to.count * stride * sizeof *from);
    OBSERVE(m, EVENT_STORED, .slots = to);
    if (!m->young.active || !neap_repr_may_be_ref(to.repr) || is_local(m, to.words)) {
        return;
    }
    for (neap_word *slot = to.words; slot < to.words + to.count * stride; slot += stride) {
        if (may_be_young(m, *slot, to.repr)) {
            log_add(m, slot_entry(slot, to.repr));
        }
    }
}

void neap_store_stack(neap_mutator *mutator, neap_fiber *fiber, uint32_t index, neap_word word,
                      neap_repr repr) {
    struct mutator *const m = inner(mutator);
    const struct fiber *const target = (struct fiber *)fiber;
    fiber->stack[index] = word;
    if (may_be_young(m, word, repr) && neap_repr_may_be_ref(repr) &&
        (target != m->fiber || index < frame_base(mutator->frame))) {
        log_add(m, stack_entry(target->id, index, repr));
    }
}

void neap_store_weak(neap_mutator *mutator, neap_object *holder, neap_word *slot, neap_word word,
                     const neap_weakness *weakness) {
    struct mutator *const m = inner(mutator);
    struct young *const young = &m->young;
    *slot = word;
    OBSERVE(m, EVENT_STORED, .slots = neap_slots_of(slot, 1, weakness->repr));
    if (!may_be_young(m, word, weakness->repr) ||
        (holder != NULL && is_local(m, header_of(holder)))) {
        return;
    }
    /* The strong log drops its duplicates, so it takes over from a weak log that nothing reads. */
    const size_t bytes = young->weak.count * sizeof(struct weak_entry);
    if (bytes >= pacer_young_budget(m) / 2) {
        poll_request(m);
    }
    if (bytes >= pacer_young_budget(m) ||
        (m->heap->options.step == NEAP_STEP_FRAMES && part_make(m) == NULL) ||
        !VECTOR_PUSH(m->heap, young->weak, (struct weak_entry){holder, slot, weakness})) {
        log_add(m, slot_entry(slot, weakness->repr));
    }
}
