/* The poll that makes room. What it promises holds for objects of any sizes, so it counts on whole
 * units of memory and not on free runs, unless it has found a run that is long enough. */
#include "gc/heap/heap.h"

/* For the rounding of the arena and of large objects, and for a block that is only begun. */
enum {
    SLACK_BYTES = 3 * UNIT_BYTES
};

struct wants {
    size_t bytes;
    size_t object; /* these two were refused with NEAP_RETRY */
    size_t table;
};

static bool has_units(const struct mutator *m, size_t bytes) {
    const size_t spare = size_less(pacer_spare(m), young_used(&m->young) + SLACK_BYTES);
    const neap_hooks *const hooks = &m->heap->options.hooks;
    return bytes <= spare - spare / 8 &&
           (hooks->may_grow == NULL ||
            hooks->may_grow(hooks->context, m->heap->footprint.bytes + bytes + SLACK_BYTES));
}

/* Sees to it that `bytes` can be allocated, if that needs no collection. */
static bool make_room(struct mutator *m, size_t bytes) {
    const size_t used = young_used(&m->young);
    if (!has_units(m, bytes)) {
        return bytes == 0;
    }
    if (m->young.active && bytes <= size_less(pacer_young_cap(m), used)) {
        return true;
    }
    if ((m->young.active && used != 0) || bytes > size_less(pacer_room(m), 2 * used)) {
        return false;
    }
    if (m->young.active) {
        pacer_start_stint(m, bytes);
    }
    return true;
}

/* Near the limit, only really taking the memory shows that it is there. */
static bool take_room(struct mutator *m, size_t bytes) {
    if (bytes > m->heap->footprint.limit || (m->young.active && young_used(&m->young) != 0)) {
        return false;
    }
    if (m->young.active) {
        pacer_start_stint(m, bytes);
    }
    return stable_can_place(m, bytes);
}

static bool grant(struct mutator *m, struct wants wants) {
    if (wants.table != 0 && !footprint_charge(m->heap, wants.table, URGENCY_NEEDED)) {
        return false;
    }
    /* A request for a table is repeated with the small object that it belongs to. */
    const size_t bytes = size_max(size_max(wants.bytes, wants.object), wants.table != 0 ? 256 : 0);
    const bool granted = make_room(m, bytes) || take_room(m, round_up(bytes, 8));
    footprint_refund(m->heap, wants.table);
    return granted;
}

neap_status neap_poll_room(neap_mutator *mutator, size_t bytes) {
    struct mutator *const m = inner(mutator);
    const struct wants wants = {size_min(bytes, SIZE_MAX / 2), m->wanted_object, m->wanted_table};
    m->wanted_object = 0;
    m->wanted_table = 0;
    OBSERVE(m, EVENT_ROOM_ASKED, .bytes = wants.bytes);
    if (wants.object == 0 && wants.table == 0) {
        if (!neap_poll_wanted(mutator) && bytes <= NEAP_MAX_INLINE_BYTES &&
            bytes <= size_less((uintptr_t)mutator->limit, (uintptr_t)mutator->top)) {
            return NEAP_OK;
        }
        safepoint(m, NEAP_NO_SLOTS);
        if (make_room(m, wants.bytes)) {
            return NEAP_OK;
        }
        if (m->young.active && young_used(&m->young) != 0) {
            collect(m, NEAP_COLLECT_MINOR, NEAP_NO_SLOTS);
        }
        if (grant(m, wants)) {
            return NEAP_OK;
        }
    }
    const size_t most = size_max(bytes, wants.object + wants.table);
    do {
        collect(m, NEAP_COLLECT_FULL, NEAP_NO_SLOTS);
        if (grant(m, wants)) {
            return NEAP_OK;
        }
    } while (host_wants_retry(m, most));
    m->heap->allocated_at_full = bytes_allocated(m);
    return fail_no_room(m, most);
}
