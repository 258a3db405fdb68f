/* Charges against the limit, tables from the C allocator, and spans of reserved addresses. */
#include "gc/heap/heap.h"

#include <string.h>

enum {
    SPAN_GRAIN = 16 * KIB
};

/* The hook is also asked for what the regions' survivors may need, since that cannot be refused. */
static bool fits(const neap_heap *heap, size_t bytes) {
    const neap_hooks *const hooks = &heap->options.hooks;
    const bool is_within_limit = bytes <= size_less(heap->footprint.limit, heap->footprint.bytes);
    if (!is_within_limit || hooks->may_grow == NULL) {
        return is_within_limit;
    }
    size_t reserve = 0;
    EACH_MUTATOR(each, heap) {
        const size_t arena = each->young.regions[REGION_ARENA].span.charged;
        reserve += arena != 0 ? with_marks(arena + size_min(bytes, HUGE_PAGE_BYTES)) +
                                    PROMOTION_SLACK_BYTES
                              : 0;
    }
    return hooks->may_grow(hooks->context, heap->footprint.bytes + bytes + reserve);
}

static bool deny(neap_heap *heap, enum denier by) {
    heap->footprint.denial = (struct denial){by, 0, heap->footprint.tables};
    return false;
}

bool footprint_charge(neap_heap *heap, size_t bytes, enum urgency urgency) {
    struct footprint *const footprint = &heap->footprint;
    if (urgency == URGENCY_NEEDED && heap->world.acting != NULL &&
        OBSERVE(heap->world.acting, EVENT_GROWING, .bytes = bytes) & ANSWER_REFUSE) {
        return deny(heap, DENIED_BY_SYSTEM);
    }
    if (!fits(heap, bytes)) {
        if (urgency == URGENCY_SPARE || (bytes > footprint->limit && urgency != URGENCY_FORCED)) {
            return urgency != URGENCY_SPARE && deny(heap, DENIED_BY_LIMIT);
        }
        /* If it was the hook that refused, nothing says how much would satisfy it. */
        const size_t allowed = size_less(footprint->limit, bytes);
        footprint_trim(heap, footprint->bytes > allowed ? allowed : 0);
        if (urgency != URGENCY_FORCED && !fits(heap, bytes)) {
            return deny(heap, footprint->bytes > allowed ? DENIED_BY_LIMIT : DENIED_BY_HOOK);
        }
    }
    footprint->bytes += bytes;
    footprint->peak = size_max(footprint->peak, footprint->bytes);
    return true;
}

void footprint_refund(neap_heap *heap, size_t bytes) {
    heap->footprint.bytes -= bytes;
}

void footprint_trim(neap_heap *heap, size_t bytes) {
    pages_trim(heap, size_less(heap->footprint.bytes, bytes));
    EACH_MUTATOR(each, heap) {
        if (each == heap->world.acting || heap->world.stopped) {
            young_trim(each, size_less(heap->footprint.bytes, bytes));
        }
    }
    pages_hollow(heap, size_less(heap->footprint.bytes, bytes));
}

void *host_reallocate(const neap_hooks *hooks, void *block, size_t old_bytes, size_t new_bytes) {
    if (hooks->reallocate != NULL) {
        return hooks->reallocate(hooks->context, block, old_bytes, new_bytes);
    }
    return os_reallocate_sized(block, old_bytes, new_bytes);
}

void *table_resize(neap_heap *heap, void *block, size_t old_bytes, size_t new_bytes) {
    if (heap == UNCHARGED) {
        return os_reallocate(block, new_bytes);
    }
    LOCKED_AS(heap, NULL);
    /* A table that grows may be copied, and so is in both places for a moment. */
    const size_t charge = new_bytes > old_bytes ? new_bytes : 0;
    if (charge != 0 &&
        !footprint_charge(heap, charge,
                          heap->footprint.forces_tables ? URGENCY_FORCED : URGENCY_NEEDED)) {
        heap->footprint.denial.bytes = new_bytes;
        return NULL;
    }
    void *const resized = host_reallocate(&heap->options.hooks, block, old_bytes, new_bytes);
    footprint_refund(heap, charge);
    if (resized == NULL) {
        deny(heap, DENIED_BY_ALLOCATOR);
        heap->footprint.denial.bytes = new_bytes;
        return NULL;
    }
    heap->footprint.bytes += new_bytes - old_bytes;
    heap->footprint.tables += new_bytes - old_bytes;

    if (heap->world.acting != NULL && charge != 0) {
        refusals_grant(heap->world.acting, (struct request){NULL, new_bytes});
        pacer_watch(heap->world.acting, new_bytes - old_bytes);
    }
    return resized;
}

void *table_new(neap_heap *heap, size_t bytes) {
    void *const block = table_resize(heap, NULL, 0, bytes);
    return block == NULL ? NULL : memset(block, 0, bytes);
}

void table_free(neap_heap *heap, void *block, size_t bytes) {
    if (block == NULL || heap == UNCHARGED) {
        os_reallocate(block, 0);
        return;
    }
    LOCKED_AS(heap, NULL);
    host_reallocate(&heap->options.hooks, block, bytes, 0);
    footprint_refund(heap, bytes);
    heap->footprint.tables -= bytes;
}

bool span_open(neap_heap *heap, struct span *span, size_t bytes) {
    if (bytes <= span->opened) {
        return true;
    }
    if (bytes > span->reserved) {
        return deny(heap, DENIED_BY_ADDRESSES);
    }
    const size_t opened =
        size_min(round_up(bytes + bytes / 2, 2 * HUGE_PAGE_BYTES), span->reserved);
    if (!os_open(span->base + span->opened, opened - span->opened) ||
        (space_holds(&heap->space, span->base) &&
         !space_open_marks(&heap->space, span->base, opened))) {
        return deny(heap, DENIED_BY_SYSTEM);
    }
    span->opened = opened;
    return true;
}

bool span_charge(neap_heap *heap, struct span *span, size_t bytes, enum urgency urgency) {
    if (bytes <= span->charged) {
        return true;
    }
    if (!span_open(heap, span, bytes)) {
        return false;
    }
    while (span->charged < bytes) {
        const size_t old = span->charged;
        if (may_use_huge_pages(heap) && old >= HUGE_PAGE_BYTES && old % HUGE_PAGE_BYTES == 0 &&
            old + HUGE_PAGE_BYTES <= span->opened &&
            footprint_charge(heap, with_marks(HUGE_PAGE_BYTES), URGENCY_SPARE)) {
            os_populate_huge(span->base + old, HUGE_PAGE_BYTES);
            span->charged += HUGE_PAGE_BYTES;
            continue;
        }
        const size_t end =
            size_min(round_up(bytes, SPAN_GRAIN), round_up(old + 1, HUGE_PAGE_BYTES));

        span->is_growing = true;
        const bool charged = footprint_charge(heap, with_marks(end - old), urgency);
        span->is_growing = false;
        span->charged = charged ? end : old;
        if (!charged) {
            return false;
        }
    }
    return true;
}

void span_trim(neap_heap *heap, struct span *span, size_t bytes) {
    const size_t kept = round_up(bytes, SPAN_GRAIN);
    if (kept < span->charged && !span->is_growing) {
        os_release(span->base + kept, span->charged - kept);
        footprint_refund(heap, with_marks(span->charged - kept));
        span->charged = kept;
    }
}
