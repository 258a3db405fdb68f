/* Statistics. Each mutator counts for itself, and a running one is known by its last report. */
#include "gc/runtime/heap.h"

uint64_t bytes_reset(const struct mutator *m) {
    return m->local.stats.bytes_reset +
           (uint64_t)(RESET_CREDIT - m->public.reset_credit - m->credit_withheld);
}

/* What the mutator adds to `stable.used`, modulo 2^64. */
static size_t own_bytes_in_use(const struct mutator *m) {
    return m->local.supply.taken - supply_left(&m->local.supply) + young_bytes(&m->local.young);
}

/* Whatever was allocated has been given back or is still there, so no fast path counts it. */
static uint64_t own_bytes_given_back(const struct mutator *m) {
    return bytes_reset(m) + m->local.stats.bytes_evacuated + m->local.stats.bytes_collected;
}

static void add_stats(neap_stats *sum, const neap_stats *more) {
    const uint64_t pause =
        size_max(sum->longest_pause_nanoseconds, more->longest_pause_nanoseconds);
    const uint64_t slice = size_max(sum->longest_slice_words, more->longest_slice_words);
    /* Every member is a 64-bit count. */
    for (size_t i = 0; i < sizeof *more / sizeof(neap_word); i++) {
        ((neap_word *)sum)[i] += ((const neap_word *)more)[i];
    }
    sum->longest_pause_nanoseconds = pause;
    sum->longest_slice_words = slice;
}

ALWAYS_INLINE void read_own_stats(neap_stats *stats, const struct mutator *m) {
    const size_t in_use = own_bytes_in_use(m);
    *stats = m->local.stats;
    stats->bytes_in_use += in_use;
    stats->bytes_allocated += own_bytes_given_back(m) + in_use;
    stats->bytes_reset = bytes_reset(m);
    stats->bytes_young += young_bytes(&m->local.young);
    stats->log_entries += m->local.young.log.count + m->local.young.weak.count;
}

void stats_report(struct mutator *m) {
    read_own_stats(&m->reported, m);
}

static bool can_read(const struct mutator *m, const struct mutator *other) {
    return other == m || LOAD(m->heap->memory.lock.stop) == STOP_REACHED;
}

size_t bytes_in_use(const struct mutator *m) {
    size_t bytes = m->heap->spaces.stable.used + m->heap->world.dormant_in_use;
    EACH_AWAKE_MUTATOR(each, m->heap) {
        bytes += can_read(m, each) ? own_bytes_in_use(each) : each->reported.bytes_in_use;
    }
    return bytes;
}

uint64_t bytes_allocated(const struct mutator *m) {
    uint64_t bytes = stable_of(m)->used + stable_of(m)->freed + m->heap->world.dormant_allocated;
    EACH_AWAKE_MUTATOR(each, m->heap) {
        bytes += can_read(m, each) ? own_bytes_given_back(each) + own_bytes_in_use(each)
                                   : each->reported.bytes_allocated;
    }
    return bytes;
}

neap_stats neap_heap_stats(neap_mutator *mutator) {
    struct mutator *const m = inner(mutator);
    LOCKED(m);
    const neap_heap *const heap = m->heap;
    neap_stats stats;
    read_own_stats(&stats, m);
    EACH_MUTATOR(each, heap) {
        if (each != m && can_read(m, each)) {
            neap_stats other;
            read_own_stats(&other, each);
            add_stats(&stats, &other);
        } else if (each != m) {
            add_stats(&stats, &each->reported);
        }
    }
    stats.bytes_allocated += heap->spaces.stable.used + heap->spaces.stable.freed;
    stats.bytes_collected += heap->spaces.stable.freed;
    stats.bytes_in_use += heap->spaces.stable.used;
    stats.bytes_live = heap->pacer.live;
    stats.bytes_external = pacer_outside(&heap->pacer);
    stats.footprint = heap->memory.footprint;
    stats.peak_footprint = heap->memory.peak;
    stats.limit = heap->memory.limit;
    return stats;
}
