/* The forms of the write barrier, out of line. A young value is logged, and while a sliced cycle
 * marks, a stable one is shaded. */
#include "gc/runtime/lessons.h"

#include <string.h>

enum {
    MOST_UNCHARGED_STORES = 1024
};

ALWAYS_INLINE bool is_local(const struct mutator *m, const void *address) {
    const char *const mark = m->public.frame->arena_mark;
    return (uintptr_t)address - (uintptr_t)mark < (uintptr_t)m->public.top - (uintptr_t)mark;
}

static OUT_OF_LINE bool make_room_in_log(struct mutator *m) {
    LOCKED(m);
    const struct usage usage = usage_of(m);
    if (minor_is_due(m, &usage, 0)) {
        poll_request(m);
    }
    return log_make_room(&m->local, pacer_young_budget(&m->heap->pacer, &usage) / sizeof(uint64_t));
}

void log_add(struct mutator *m, uint64_t entry) {
    struct young *const young = &m->local.young;
    struct log *const log = &young->log;
    struct part *part = NULL;
    if (m->heap->options.step == NEAP_STEP_FRAMES) {
        const bool has_part = frame_lane(m->public.frame)->state & FRAME_HAS_PART;
        part = has_part ? &young->parts.items[young->parts.count - 1] : part_make(&m->local);
        if (part == NULL) {
            arena_freeze(m);
            return;
        }
        part->young_stores += reference_is_young(map_of(m), entry);
        if (NEAP_UNLIKELY(part->young_stores == MOST_UNCHARGED_STORES)) {
            lesson_charge_stores(m, part);
        }
    }
    if (NEAP_UNLIKELY(++log->stores % STORES_BETWEEN_LOOKS == 0) && log_is_busy(young)) {
        poll_request(m);
    }
    /* A repeat may be left out only if the first is in the part that the next boundary reads. */
    /* An address's high bits are left out: they differ from run to run, even under a debugger. */
    const uint64_t index = entry_kind(entry) == ENTRY_STACK ? stack_entry_index(entry) : 0;
    uint32_t *const recent = &log->recent[(entry >> 3 ^ index) % RECENT_ENTRIES];
    const uint32_t first = part != NULL ? part->current.log : 0;
    if (*recent - first < log->count - first && log->entries[*recent] == entry) {
        return;
    }
    if (NEAP_UNLIKELY(log->count >= log->limit) && !make_room_in_log(m)) {
        arena_freeze(m);
        return;
    }
    *recent = log->count;
    log->entries[log->count++] = entry;
    if (part != NULL) {
        if (entry_kind(entry) < ENTRY_WHOLE && !reference_is_young(map_of(m), entry)) {
            part->fresh.outside = true;
        } else {
            log_note(&m->local, &part->fresh, entry);
        }
        /* Another thread may find the value there, and then no boundary may touch it. */
        if (NEAP_UNLIKELY(heap_is_shared(m->heap)) &&
            !log_holder_is_above(&m->local, entry, &young->floor, 0)) {
            young_request_floor(&m->local);
        }
    }
}

/* Returns whether the value at `slot` needs a log entry. That may be one too many, since a scalar
 * can look young, but only a real reference may be shaded. */
ALWAYS_INLINE bool notice(struct mutator *m, const neap_word *slot, neap_repr repr) {
    const uintptr_t address = neap_word_address(&m->public, *slot, repr) & ~(uintptr_t)7;
    if (reference_is_young(map_of(m), address)) {
        return young_is_active(&m->local.young) && neap_repr_may_be_ref(repr);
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
    } else if (!is_local(m, slot) && notice(m, slot, repr)) {
        log_add(m, slot_entry(slot, repr));
    }
}

void neap_store_whole_slow(neap_mutator *mutator, neap_object *holder) {
    struct mutator *const m = inner(mutator);
    OBSERVE(m, EVENT_STORED_WHOLE, .holder = holder);
    if (m->heap->cycle.phase == PHASE_MARKING) {
        cycle_rescan(m, holder);
    } else if (phase_holds_sweep(m->heap->cycle.phase)) {
        cycle_clear_holder(m, holder);
    }
    if (young_is_active(&m->local.young) && !is_local(m, header_of(holder))) {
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
    if ((!young_is_active(&m->local.young) && m->heap->cycle.phase != PHASE_MARKING) ||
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
    if ((target != m->local.fiber || index < frame_base(mutator->frame)) &&
        notice(m, &fiber->stack[index], repr)) {
        log_add(m, stack_entry(target->id, index, repr));
    }
}

void neap_store_weak(neap_mutator *mutator, neap_object *holder, neap_word *slot, neap_word word,
                     const neap_weakness *weakness) {
    struct mutator *const m = inner(mutator);
    struct young *const young = &m->local.young;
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
        (m->heap->options.step == NEAP_STEP_FRAMES && part_make(&m->local) == NULL) ||
        !VECTOR_PUSH(tables_of(m), young->weak, (struct weak_entry){holder, slot, weakness})) {
        log_add(m, slot_entry(slot, weakness->repr));
    } else if (heap_is_shared(m->heap) &&
               (holder == NULL || !young_is_above(young, header_of(holder), &young->floor))) {
        young_request_floor(&m->local);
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

void neap_store_forget(neap_mutator *mutator, const void *start, size_t bytes) {
    struct mutator *const m = inner(mutator);
    struct young *const young = &m->local.young;
    LOCKED(m);
    /* The other mutators' logs cannot be reached, but no boundary reads such entries there. */
    m->heap->logs_are_stale |= m->heap->spaces.local_count > 1 && m->heap->uses_arenas;
    log_forget(&m->local, start, bytes);
    /* Reading the log for each of many calls would be quadratic, so it is emptied instead. */
    if (young->log.searched > 16 * MOST_SEARCHED) {
        arena_freeze(m);
    } else if (young->log.searched > MOST_SEARCHED) {
        poll_request(m);
    }
}
