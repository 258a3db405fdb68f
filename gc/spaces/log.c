/* The escape log, and the parts and summaries that say which frames its entries concern. */
#include "gc/spaces/local.h"

enum {
    LOG_STEP = 2048
};

struct part *part_make(struct local *local) {
    struct young *const young = &local->young;
    neap_frame *const lane = frame_lane(local->public.frame);
    if (!(lane->state & FRAME_HAS_PART)) {
        const struct marks tops = young_tops(young);
        if (!VECTOR_PUSH(spaces_tables(local->spaces), young->parts,
                         (struct part){frame_depth(local, lane), tops, tops, CLEAN_SUMMARY,
                                       CLEAN_SUMMARY, 0, 0})) {
            return NULL;
        }
        lane->state |= FRAME_HAS_PART;
    }
    return &young->parts.items[young->parts.count - 1];
}

static size_t whole_words(const struct local *local, const neap_word *header) {
    const struct layout_table *const table = local->spaces->layouts;
    const neap_operations *const operations =
        &object_layout(table, header + 1)->public.spec.operations;
    const bool owns_slots = operations->trace != NULL && operations->owned_bytes != NULL;
    return object_words(table, LOAD(*header)) +
           (owns_slots ? operations->owned_bytes(header + 1) / 8 : 0);
}

void log_note(const struct local *local, struct summary *summary, uint64_t entry) {
    if (entry_kind(entry) == ENTRY_STACK) {
        if (stack_entry_fiber(entry) == local->fiber->id) {
            summary->lowest_stack =
                (uint32_t)size_min(summary->lowest_stack, stack_entry_index(entry));
        } else {
            summary->outside = true;
        }
        return;
    }
    const neap_word *const address = entry_address(entry);
    const enum region_kind kind = owned_region_of(&local->young, address);
    if (kind == OWNED_REGIONS) {
        summary->outside = true;
    } else {
        const size_t offset =
            (size_t)((const char *)address - local->young.regions[kind].span.base);
        summary->lowest[kind] = (uint32_t)size_min(summary->lowest[kind], offset);
    }
    if (entry_kind(entry) == ENTRY_WHOLE) {
        summary->whole_words += whole_words(local, address);
    }
}

bool log_holder_is_above(const struct local *local, uint64_t entry, const struct marks *marks,
                         uint32_t bp) {
    if (entry_kind(entry) == ENTRY_STACK) {
        return stack_entry_fiber(entry) == local->fiber->id && stack_entry_index(entry) >= bp;
    }
    return young_is_above(&local->young, entry_address(entry), marks);
}

/* Blanks all but each slot's newest entry: an older one may lie in a part that is not read. */
static bool blank_duplicates(struct local *local) {
    struct log *const log = &local->young.log;
    struct map seen = {0};
    bool complete = true;
    for (size_t at = log->count; complete && at-- > 0;) {
        if (log->entries[at] == ENTRY_NONE) {
            continue;
        }
        struct map_entry *const found =
            map_insert(spaces_tables(local->spaces), &seen, log->entries[at]);
        complete = found != NULL;
        if (complete && found->value++ != 0) {
            log->entries[at] = ENTRY_NONE;
        }
    }
    map_free(spaces_tables(local->spaces), &seen);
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

static void squeeze(struct local *local) {
    struct young *const young = &local->young;
    struct log *const log = &young->log;
    local->stats.log_entries_read += log->count;
    local->stats.frames_scanned += young->parts.count;
    blank_duplicates(local);
    struct compaction compaction = {log->entries, 0, 0};
    compact_to(&compaction, &young->floor.log);
    for (size_t i = 0; i < young->parts.count; i++) {
        compact_to(&compaction, &young->parts.items[i].base.log);
        compact_to(&compaction, &young->parts.items[i].current.log);
    }
    compact_to(&compaction, &log->count);
    log->squeeze_at = (uint32_t)size_min(2 * (log->count + young->parts.count), UINT32_MAX);
}

void log_steer(struct log *log) {
    log->limit = (uint32_t)size_min(log->span.charged / sizeof(uint64_t), log->count + LOG_STEP);
}

void log_clear(struct local *local) {
    struct young *const young = &local->young;
    young->log.count = 0;
    young->log.squeeze_at = 0;
    young->log.searched = 0;
    young->log.stores = 0;
    young->log.wholes = 0;
    young->log.has_long_arrays = false;
    young->log.splitting = NULL;
    young->log.waits_until = 0;
    young->weak.count = 0;
    if (young->weak.capacity * sizeof(struct weak_entry) > young->budget) {
        VECTOR_FREE(spaces_tables(local->spaces), young->weak);
    }
    log_steer(&young->log);
}

bool log_make_room(struct local *local, size_t most) {
    struct log *const log = &local->young.log;
    if (log->count >= size_max(log->squeeze_at, most)) {
        squeeze(local);
    }
    const bool charged =
        span_charge(local->spaces->memory, &log->span,
                    (log->count + (size_t)LOG_STEP) * sizeof(uint64_t), URGENCY_NEEDED);
    log_steer(log);
    return charged;
}

void log_forget(struct local *local, const void *start, size_t bytes) {
    struct young *const young = &local->young;
    for (size_t i = 0; i < young->log.count; i++) {
        const uint64_t entry = young->log.entries[i];
        if (entry_kind(entry) != ENTRY_STACK &&
            (uintptr_t)entry_address(entry) - (uintptr_t)start < bytes) {
            young->log.entries[i] = ENTRY_NONE;
        }
    }
    for (size_t i = 0; i < young->weak.count; i++) {
        if ((uintptr_t)young->weak.items[i].slot - (uintptr_t)start < bytes) {
            young->weak.items[i].slot = NULL;
        }
    }
    local->stats.log_entries_read += young->log.count + young->weak.count;
    young->log.searched += young->log.count + young->weak.count;
}
