/* The escape log, and the parts and summaries that say which frames its entries concern. */
#include "gc/heap/heap.h"

enum {
    LOG_STEP = 2048
};

struct part *part_make(struct mutator *m) {
    struct young *const young = &m->young;
    neap_frame *const lane = frame_lane(m->public.frame);
    if (!(lane->state & FRAME_HAS_PART)) {
        const struct marks tops = young_tops(young);
        if (!VECTOR_PUSH(
                m->heap, young->parts,
                (struct part){frame_depth(m, lane), tops, tops, CLEAN_SUMMARY, CLEAN_SUMMARY, 0})) {
            return NULL;
        }
        lane->state |= FRAME_HAS_PART;
    }
    return &young->parts.items[young->parts.count - 1];
}

static size_t whole_words(const struct mutator *m, const neap_word *header) {
    const struct layout_table *const table = &m->heap->layouts;
    const neap_operations *const operations =
        &object_layout(table, header + 1)->public.spec.operations;
    const bool owns_slots = operations->trace != NULL && operations->owned_bytes != NULL;
    return object_words(table, LOAD(*header)) +
           (owns_slots ? operations->owned_bytes(header + 1) / 8 : 0);
}

ALWAYS_INLINE void note(const struct mutator *m, struct summary *summary, uint64_t entry) {
    if (entry_kind(entry) == ENTRY_STACK) {
        if (stack_entry_fiber(entry) == m->fiber->id) {
            summary->lowest_stack =
                (uint32_t)size_min(summary->lowest_stack, stack_entry_index(entry));
        } else {
            summary->outside = true;
        }
        return;
    }
    const neap_word *const address = entry_address(entry);
    const enum region_kind kind = region_of(&m->young, address);
    if (kind == OWNED_REGIONS) {
        summary->outside = true;
    } else {
        const size_t offset = (size_t)((const char *)address - m->young.regions[kind].span.base);
        summary->lowest[kind] = (uint32_t)size_min(summary->lowest[kind], offset);
    }
    if (entry_kind(entry) == ENTRY_WHOLE) {
        summary->whole_words += whole_words(m, address);
    }
}

void log_note(const struct mutator *m, struct summary *summary, uint64_t entry) {
    note(m, summary, entry);
}

bool log_holder_is_above(const struct mutator *m, uint64_t entry, const struct marks *marks,
                         uint32_t bp) {
    if (entry_kind(entry) == ENTRY_STACK) {
        return stack_entry_fiber(entry) == m->fiber->id && stack_entry_index(entry) >= bp;
    }
    return young_is_above(&m->young, entry_address(entry), marks);
}

/* Blanks all but each slot's newest entry: an older one may lie in a part that is not read. */
static bool blank_duplicates(struct mutator *m) {
    struct log *const log = &m->young.log;
    struct map seen = {0};
    bool complete = true;
    for (size_t at = log->count; complete && at-- > 0;) {
        if (log->entries[at] == ENTRY_NONE) {
            continue;
        }
        struct map_entry *const found = map_insert(m->heap, &seen, log->entries[at]);
        complete = found != NULL;
        if (complete && found->value++ != 0) {
            log->entries[at] = ENTRY_NONE;
        }
    }
    map_free(m->heap, &seen);
    return complete;
}

struct compaction {
    uint64_t *entries;
    uint32_t read;
    uint32_t kept;
};

/* Closes up the blanks below `*mark`, and moves it to match. */
static void compact_to(struct compaction *compaction, uint32_t *mark) {
    for (; compaction->read < *mark; compaction->read++) {
        const uint64_t entry = compaction->entries[compaction->read];
        compaction->entries[compaction->kept] = entry;
        compaction->kept += entry != ENTRY_NONE;
    }
    *mark = compaction->kept;
}

static void squeeze(struct mutator *m) {
    struct young *const young = &m->young;
    struct log *const log = &young->log;
    m->stats.log_entries_read += log->count;
    m->stats.frames_scanned += young->parts.count;
    blank_duplicates(m);
    struct compaction compaction = {log->entries, 0, 0};
    compact_to(&compaction, &young->floor.log);
    for (size_t i = 0; i < young->parts.count; i++) {
        compact_to(&compaction, &young->parts.items[i].base.log);
        compact_to(&compaction, &young->parts.items[i].current.log);
    }
    compact_to(&compaction, &log->count);
    log->squeeze_at = (uint32_t)size_min(2 * (log->count + young->parts.count), UINT32_MAX);
}

void log_steer(struct mutator *m) {
    struct log *const log = &m->young.log;
    log->limit = (uint32_t)size_min(log->span.charged / sizeof(uint64_t), log->count + LOG_STEP);
}

void log_clear(struct mutator *m) {
    struct young *const young = &m->young;
    young->log.count = 0;
    young->log.squeeze_at = 0;
    young->log.searched = 0;
    young->log.stores = 0;
    young->log.has_long_arrays = false;
    young->log.splitting = NULL;
    young->log.waits_until = 0;
    young->weak.count = 0;
    if (young->weak.capacity * sizeof(struct weak_entry) > m->heap->pacer.nursery) {
        VECTOR_FREE(m->heap, young->weak);
    }
    log_steer(m);
}

static OUT_OF_LINE bool make_room(struct mutator *m) {
    LOCKED(m);
    struct log *const log = &m->young.log;
    if (pacer_minor_is_due(m, 0)) {
        poll_request(m);
    }
    if (log->count >= size_max(log->squeeze_at, pacer_young_budget(m) / sizeof(uint64_t))) {
        squeeze(m);
    }
    const bool charged = span_charge(
        m->heap, &log->span, (log->count + (size_t)LOG_STEP) * sizeof(uint64_t), URGENCY_NEEDED);
    log_steer(m);
    return charged;
}

void log_add(struct mutator *m, uint64_t entry) {
    struct young *const young = &m->young;
    struct log *const log = &young->log;
    struct part *part = NULL;
    if (m->heap->options.step == NEAP_STEP_FRAMES) {
        const bool has_part = frame_lane(m->public.frame)->state & FRAME_HAS_PART;
        part = has_part ? &young->parts.items[young->parts.count - 1] : part_make(m);
        if (part == NULL) {
            young_freeze(m);
            return;
        }
    }
    if (NEAP_UNLIKELY(++log->stores % STORES_BETWEEN_LOOKS == 0) && log_is_busy(young)) {
        poll_request(m);
    }
    /* A repeat may be left out only if the first is in the part that the next boundary reads. */
    uint32_t *const recent = &log->recent[(entry >> 3 ^ entry >> 32) % RECENT_ENTRIES];
    const uint32_t first = part != NULL ? part->current.log : 0;
    if (*recent - first < log->count - first && log->entries[*recent] == entry) {
        return;
    }
    if (NEAP_UNLIKELY(log->count >= log->limit) && !make_room(m)) {
        young_freeze(m);
        return;
    }
    *recent = log->count;
    log->entries[log->count++] = entry;
    if (part != NULL) {
        note(m, &part->fresh, entry);
        /* Another thread may find the value there, and then no boundary may touch it. */
        if (NEAP_UNLIKELY(m->heap->world.shared) &&
            !log_holder_is_above(m, entry, &young->floor, 0)) {
            young_request_floor(m);
        }
    }
}

void neap_store_forget(neap_mutator *mutator, const void *start, size_t bytes) {
    struct mutator *const m = inner(mutator);
    struct young *const young = &m->young;
    LOCKED(m);
    /* The other mutators' logs cannot be reached, but no boundary reads such entries there. */
    m->heap->logs_are_stale |= m->heap->world.made > 1 && m->heap->stint.uses_regions;
    for (size_t i = 0; i < young->log.count; i++) {
        const uint64_t entry = young->log.entries[i];
        if (entry_kind(entry) < ENTRY_WHOLE &&
            (uintptr_t)entry_address(entry) - (uintptr_t)start < bytes) {
            young->log.entries[i] = ENTRY_NONE;
        }
    }
    for (size_t i = 0; i < young->weak.count; i++) {
        if ((uintptr_t)young->weak.items[i].slot - (uintptr_t)start < bytes) {
            young->weak.items[i].slot = NULL;
        }
    }
    /* Reading the log for each of many calls would be quadratic, so it is emptied instead. */
    m->stats.log_entries_read += young->log.count + young->weak.count;
    young->log.searched += young->log.count + young->weak.count;
    if (young->log.searched > 16 * MOST_SEARCHED) {
        young_freeze(m);
    } else if (young->log.searched > MOST_SEARCHED) {
        poll_request(m);
    }
}
