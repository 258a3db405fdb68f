/* The poll that makes room. What it promises holds for objects of any sizes, so it counts on whole
 * units of memory and not on free runs, unless it has found a run that is long enough. */
#include "gc/heap/collect.h"

enum {
    /* For the rounding of the arena and of large objects, and for a block that is only begun. */
    SLACK_BYTES = 3 * UNIT_BYTES,
    SMALL_OBJECT_BYTES = 256,
};

struct wants {
    size_t bytes;
    size_t object; /* these two were refused with NEAP_RETRY */
    size_t table;
};

static bool has_units(const struct mutator *m, size_t bytes) {
    const size_t spare =
        size_less(pacer_spare(m), (young_used(&m->young) + SLACK_BYTES) * m->heap->world.made);
    const neap_hooks *const hooks = &m->heap->options.hooks;
    return bytes <= spare - spare / 8 && pages_have_addresses(m->heap, bytes) &&
           (hooks->may_grow == NULL ||
            hooks->may_grow(hooks->context, m->heap->footprint.bytes + bytes + SLACK_BYTES));
}

/* Whether `bytes` can be allocated as things stand. */
static bool has_room(struct mutator *m, size_t bytes) {
    LOCKED(m);
    const size_t used = young_used(&m->young);
    if (!has_units(m, bytes)) {
        return bytes == 0;
    }
    if (!m->young.active) {
        return bytes <= size_less(pacer_room(m), young_reserve(m, used));
    }
    /* A minor collection may have to read all of it, which a pause target does not allow. */
    const bool is_brief = m->heap->options.pause_microseconds == 0 ||
                          bytes <= size_max(m->young.budget, NEAP_MAX_INLINE_BYTES);
    return is_brief && bytes <= size_less(pacer_young_cap(m), used);
}

/* Near the limit, only really taking the memory shows that it is there. */
static bool take_room(struct mutator *m, size_t bytes) {
    if (bytes > m->heap->footprint.limit) {
        return false;
    }
    if (m->heap->stint.uses_regions && all_young_used(m->heap) == 0) {
        stint_start(m, bytes);
    }
    return !m->young.active && (has_room(m, bytes) || stable_can_place(m, bytes));
}

static bool collect_and_grant(struct mutator *m, neap_collection collection, struct wants wants) {
    STOPPED(m, NEAP_NO_SLOTS);
    if (collection != NEAP_COLLECT_MINOR || all_young_used(m->heap) != 0) {
        collect(m, collection, NEAP_NO_SLOTS);
    }
    /* A call that is repeated may make a small object first, and that may take a block. */
    const bool has_second_part = wants.table != 0 || wants.object > SMALL_OBJECT_BYTES;
    const size_t held = wants.table + (has_second_part ? with_marks(UNIT_BYTES) : 0);
    if (held != 0 && !footprint_charge(m->heap, held, URGENCY_NEEDED)) {
        return false;
    }
    /* A request for a table is repeated with the small object that it belongs to. */
    const size_t bytes =
        size_max(size_max(wants.bytes, wants.object), wants.table != 0 ? SMALL_OBJECT_BYTES : 0);
    const bool granted = has_room(m, bytes) || take_room(m, round_up(bytes, 8));
    footprint_refund(m->heap, held);
    return granted;
}

neap_status neap_poll_room(neap_mutator *mutator, size_t bytes) {
    struct mutator *const m = inner(mutator);
    const struct wants wants = {size_min(bytes, SIZE_MAX / 2), m->refusal.object, m->refusal.table};
    m->refusal.object = 0;
    m->refusal.table = 0;
    OBSERVE(m, EVENT_ROOM_ASKED, .bytes = wants.bytes);
    if (wants.object == 0 && wants.table == 0) {
        if (!neap_poll_wanted(mutator) && bytes <= NEAP_MAX_INLINE_BYTES &&
            bytes <= size_less((uintptr_t)mutator->limit, (uintptr_t)mutator->top)) {
            return NEAP_OK;
        }
        safepoint(m, NEAP_NO_SLOTS);
        if (has_room(m, wants.bytes) || collect_and_grant(m, NEAP_COLLECT_MINOR, wants)) {
            return NEAP_OK;
        }
    }
    const size_t most = size_max(bytes, wants.object + wants.table);
    do {
        if (collect_and_grant(m, NEAP_COLLECT_FULL, wants)) {
            return NEAP_OK;
        }
    } while (host_wants_retry(m, most));
    return fail_out_of_memory(m, most);
}

bool neap_poll_retry(neap_mutator *mutator) {
    return neap_last_error(mutator)->status == NEAP_RETRY && neap_poll_room(mutator, 0) == NEAP_OK;
}
