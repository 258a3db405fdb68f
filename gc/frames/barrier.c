/* The forms of the write barrier, out of line. A young value is logged, and while a sliced cycle
 * marks, a stable one is shaded. */
#include "gc/heap/heap.h"

#include <string.h>

ALWAYS_INLINE bool is_local(const struct mutator *m, const void *address) {
    const char *const mark = m->public.frame->arena_mark;
    return (uintptr_t)address - (uintptr_t)mark < (uintptr_t)m->public.top - (uintptr_t)mark;
}

/* Returns whether the value at `slot` needs a log entry. That may be one too many, since a scalar
 * can look young, but only a real reference may be shaded. */
ALWAYS_INLINE bool notice(struct mutator *m, const neap_word *slot, neap_repr repr) {
    const uintptr_t address = neap_word_address(&m->public, *slot, repr) & ~(uintptr_t)7;
    if (space_is_young(&m->heap->space, address)) {
        return m->young.active && neap_repr_may_be_ref(repr);
    }
    if (NEAP_UNLIKELY(m->heap->cycle.phase == PHASE_MARKING)) {
        cycle_shade(m, slot_target(&m->heap->layouts, slot, repr));
    }
    return false;
}

void neap_store_slow(neap_mutator *mutator, neap_word *slot, neap_word word, neap_repr repr) {
    struct mutator *const m = inner(mutator);
    *slot = word;
    if (IS_OBSERVED(m, EVENT_STORED)) {
        neap_store_run(mutator, neap_slots_of(slot, 1, repr), slot);
    } else if (notice(m, slot, repr)) {
        log_add(m, slot_entry(slot, repr));
    }
}

void neap_store_whole_slow(neap_mutator *mutator, neap_object *holder) {
    struct mutator *const m = inner(mutator);
    OBSERVE(m, EVENT_STORED_WHOLE, .holder = holder);
    if (m->heap->cycle.phase == PHASE_MARKING) {
        cycle_rescan(m, holder);
    } else if (m->heap->cycle.phase == PHASE_CLEARING) {
        cycle_clear_holder(m, holder);
    }
    if (m->young.active && !is_local(m, header_of(holder))) {
        log_add_whole(m, holder);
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
    if ((!m->young.active && m->heap->cycle.phase != PHASE_MARKING) ||
        !neap_repr_may_be_ref(to.repr) || is_local(m, to.words)) {
        return;
    }
    for (neap_word *slot = to.words; slot < to.words + to.count * stride; slot += stride) {
        if (notice(m, slot, to.repr)) {
            log_add(m, slot_entry(slot, to.repr));
        }
    }
}

void neap_store_stack(neap_mutator *mutator, neap_fiber *fiber, uint32_t index, neap_word word,
                      neap_repr repr) {
    struct mutator *const m = inner(mutator);
    const struct fiber *const target = (struct fiber *)fiber;
    fiber->stack[index] = word;
    if ((target != m->fiber || index < frame_base(mutator->frame)) &&
        notice(m, &fiber->stack[index], repr)) {
        log_add(m, stack_entry(target->id, index, repr));
    }
}

void neap_store_weak(neap_mutator *mutator, neap_object *holder, neap_word *slot, neap_word word,
                     const neap_weakness *weakness) {
    struct mutator *const m = inner(mutator);
    struct young *const young = &m->young;
    *slot = word;
    OBSERVE(m, EVENT_STORED, .slots = neap_slots_of(slot, 1, weakness->repr));
    if ((holder != NULL && is_local(m, header_of(holder))) || !notice(m, slot, weakness->repr)) {
        return;
    }
    /* The strong log drops its duplicates, so it takes over from a weak log that nothing reads. */
    const size_t bytes = young->weak.count * sizeof(struct weak_entry);
    if (bytes >= young->budget / 2) {
        poll_request(m);
    }
    if (bytes >= young->budget ||
        (m->heap->options.step == NEAP_STEP_FRAMES && part_make(m) == NULL) ||
        !VECTOR_PUSH(m->heap, young->weak, (struct weak_entry){holder, slot, weakness})) {
        log_add(m, slot_entry(slot, weakness->repr));
    } else if (m->heap->world.shared &&
               (holder == NULL || !young_is_above(young, header_of(holder), &young->floor))) {
        young_request_floor(m);
    }
}

/* The slot is not read again, since another thread may be writing it. */
static void after_atomic_store(struct mutator *m, neap_word *slot, neap_word word, neap_repr repr) {
    const neap_word value[2] = {word, 0};
    OBSERVE(m, EVENT_STORED, .slots = neap_slots_of(slot, 1, repr));
    if (!is_local(m, slot) && notice(m, value, repr)) {
        log_add(m, slot_entry(slot, repr));
    }
}

neap_word neap_atomic_exchange(neap_mutator *mutator, neap_word *slot, neap_word word,
                               neap_repr repr) {
    const neap_word old = __atomic_exchange_n(slot, word, __ATOMIC_SEQ_CST);
    after_atomic_store(inner(mutator), slot, word, repr);
    return old;
}

bool neap_atomic_compare_exchange(neap_mutator *mutator, neap_word *slot, neap_word *expected,
                                  neap_word word, neap_repr repr) {
    const bool stored = __atomic_compare_exchange_n(slot, expected, word, false, __ATOMIC_SEQ_CST,
                                                    __ATOMIC_SEQ_CST);
    if (stored) {
        after_atomic_store(inner(mutator), slot, word, repr);
    }
    return stored;
}
