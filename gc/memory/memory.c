/* Charges against the limit, tables from the host's allocator, and spans of reserved addresses. */
#include "gc/memory/memory.h"

enum {
    SPAN_GRAIN = 16 * KIB,
    WORTH_TRIMMING = 4 * MIB,
};

static bool fits(struct memory *memory, size_t bytes) {
    return bytes <= size_less(memory->limit, memory->footprint) &&
           (memory->hooks->may_grow == NULL ||
            memory->on_pressure(memory, PRESSURE_APPROVE, bytes));
}

bool memory_deny(struct memory *memory, enum denier by) {
    memory->denial = (struct denial){by, 0, memory->table_bytes};
    memory->hook_bound = by == DENIED_BY_HOOK ? memory->footprint : memory->hook_bound;
    return false;
}

bool memory_charge(struct memory *memory, size_t bytes, enum urgency urgency) {
    if (urgency == URGENCY_NEEDED && !memory->on_pressure(memory, PRESSURE_NEEDED, bytes)) {
        return memory_deny(memory, DENIED_BY_SYSTEM);
    }
    if (!fits(memory, bytes)) {
        if (urgency == URGENCY_SPARE || (bytes > memory->limit && urgency != URGENCY_FORCED)) {
            return urgency != URGENCY_SPARE && memory_deny(memory, DENIED_BY_LIMIT);
        }
        /* If it was the hook that refused, nothing says how much would satisfy it. */
        const size_t allowed = size_less(memory->limit, bytes);
        memory->on_pressure(memory, PRESSURE_TRIM, memory->footprint > allowed ? allowed : 0);
        if (urgency != URGENCY_FORCED && !fits(memory, bytes)) {
            return memory_deny(memory,
                               memory->footprint > allowed ? DENIED_BY_LIMIT : DENIED_BY_HOOK);
        }
    }
    memory->footprint += bytes;
    ASSERT(memory->footprint <= memory->limit);
    memory->peak = size_max(memory->peak, memory->footprint);
    return true;
}

void *host_reallocate(const neap_hooks *hooks, void *block, size_t old_bytes, size_t new_bytes) {
    if (hooks->reallocate != NULL) {
        return hooks->reallocate(hooks->context, block, old_bytes, new_bytes);
    }
    return os_reallocate_sized(block, old_bytes, new_bytes);
}

static void *resize_table(struct allocator *tables, void *block, size_t old_bytes,
                          size_t new_bytes) {
    struct memory *const memory = (struct memory *)tables;
    WITH_LOCK(&memory->lock, NULL);
    /* A table that grows may be copied, and so is in both places for a moment. */
    const size_t charge = new_bytes > old_bytes ? new_bytes : 0;
    if (charge != 0 && !memory_charge(memory, charge, URGENCY_NEEDED)) {
        memory->denial.bytes = new_bytes;
        return NULL;
    }
    void *const resized = host_reallocate(memory->hooks, block, old_bytes, new_bytes);
    memory_refund(memory, charge);
    if (resized == NULL && new_bytes != 0) {
        memory_deny(memory, DENIED_BY_ALLOCATOR);
        memory->denial.bytes = new_bytes;
        return NULL;
    }
    memory->footprint += new_bytes - old_bytes;
    memory->table_bytes += new_bytes - old_bytes;
    memory->most_table_bytes = size_max(memory->most_table_bytes, memory->table_bytes);
    if (charge != 0) {
        memory->on_pressure(memory, PRESSURE_TABLE, new_bytes);
    }
    return resized;
}

void memory_trim_tables(struct memory *memory) {
    if (memory->most_table_bytes > 2 * memory->table_bytes + WORTH_TRIMMING &&
        memory->hooks->reallocate == NULL) {
        memory->most_table_bytes = memory->table_bytes;
        os_allocator.trim(true);
    }
}

void memory_start(struct memory *memory, const neap_hooks *hooks,
                  bool (*on_pressure)(struct memory *, enum pressure, size_t)) {
    *memory =
        (struct memory){.tables.resize = resize_table, .hooks = hooks, .on_pressure = on_pressure};
}

static bool open_until(struct address_map *map, const struct span *span, size_t end) {
    char *const start = span->base + span->opened;
    return os_open(start, end - span->opened) &&
           (!address_is_in_heap(map, start) ||
            address_map_open_tables(map, address_offset(map, start), end - span->opened));
}

/* It opens more than it must, to save system calls, unless the system is short. */
bool span_open(struct memory *memory, struct span *span, size_t bytes) {
    if (bytes <= span->opened) {
        return true;
    }
    if (bytes > span->reserved) {
        return memory_deny(memory, DENIED_BY_ADDRESSES);
    }
    const size_t grain = bytes < HUGE_PAGE_BYTES / 2 ? GROUP_BYTES : HUGE_PAGE_BYTES;
    const size_t ample = size_min(round_up(bytes + bytes / 8, grain), span->reserved);
    const size_t least = size_min(round_up(bytes, grain), span->reserved);
    const size_t opened = open_until(&memory->map, span, ample)   ? ample
                          : open_until(&memory->map, span, least) ? least
                                                                  : 0;
    span->opened = size_max(span->opened, opened);
    return opened != 0 || memory_deny(memory, DENIED_BY_SYSTEM);
}

bool span_charge(struct memory *memory, struct span *span, size_t bytes, enum urgency urgency) {
    if (bytes > span->charged && !span_open(memory, span, bytes)) {
        return false;
    }
    while (span->charged < bytes) {
        const size_t old = span->charged;
        if (memory->uses_huge_pages && old >= HUGE_PAGE_BYTES && old % HUGE_PAGE_BYTES == 0 &&
            old + HUGE_PAGE_BYTES <= span->opened &&
            memory_charge(memory, with_marks(HUGE_PAGE_BYTES), URGENCY_SPARE)) {
            os_populate_huge(span->base + old, HUGE_PAGE_BYTES);
            span->charged += HUGE_PAGE_BYTES;
            continue;
        }
        const size_t end =
            size_min(round_up(bytes, SPAN_GRAIN), round_up(old + 1, HUGE_PAGE_BYTES));
        span->is_growing = true;
        const bool charged = memory_charge(memory, with_marks(end - old), urgency);
        span->is_growing = false;
        if (!charged) {
            return false;
        }
        span->charged = end;
    }
    return true;
}

void span_trim(struct memory *memory, struct span *span, size_t bytes) {
    const size_t kept = round_up(bytes, SPAN_GRAIN);
    if (kept < span->charged && !span->is_growing) {
        os_release(span->base + kept, span->charged - kept);
        memory_refund(memory, with_marks(span->charged - kept));
        span->charged = kept;
    }
}

void span_close(const struct memory *memory, struct span *span, size_t bytes) {
    const size_t kept = round_up(bytes + bytes / 2 + 1, HUGE_PAGE_BYTES);
    if (span->opened > kept + kept / 2 + WORTH_TRIMMING) {
        os_decommit(&memory->map.reservation, span->base + kept, span->opened - kept);
        span->opened = kept;
    }
}
