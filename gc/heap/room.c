/* The poll that makes room. What it promises holds for objects of any sizes, so it counts on whole
 * units of memory and not on free runs, unless it has found a run that is long enough. */
#include "gc/heap/collect.h"

enum {
    /* For the rounding of the arena and of large objects, and for a block that is only begun. */
    SLACK_BYTES = 3 * UNIT_BYTES,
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
    if (!has_units(m, bytes) || !pages_promise(m->heap, bytes / 2)) {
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

/* Only really taking a table shows that the allocator has it. */
static bool grant(struct mutator *m, struct wants wants) {
    m->heap->footprint.denial = (struct denial){.by = DENIED_BY_LIMIT};
    /* A call that is repeated may make a small object before its table, and take a block. */
    const size_t held = wants.table != 0 ? wants.table + with_marks(UNIT_BYTES) : 0;
    void *const table = held != 0 ? table_resize(m->heap, NULL, 0, held) : NULL;
    const size_t bytes = size_max(wants.bytes, wants.object);
    const bool granted = (table != NULL || wants.table == 0) &&
                         (has_room(m, bytes) || take_room(m, round_up(bytes, 8)));
    table_free(m->heap, table, held);
    if (!granted) {
        m->refusals.denial = m->heap->footprint.denial;
    }
    return granted;
}

/* Returns NEAP_RETRY if the collection has left too little. */
static neap_status collect_and_grant(struct mutator *m, neap_collection collection,
                                     struct wants wants) {
    STOPPED(m, NEAP_NO_SLOTS);
    /* The tables that are taken here are not the requests that wait. */
    const size_t open = m->refusals.count;
    m->refusals.count = 0;
    const bool collected = (collection == NEAP_COLLECT_MINOR && all_young_used(m->heap) == 0) ||
                           collect(m, collection, NEAP_NO_SLOTS);
    const neap_status status = !collected        ? m->error.status
                               : grant(m, wants) ? NEAP_OK
                                                 : NEAP_RETRY;
    m->refusals.count = open;
    mutator_steer(m);
    return status;
}

/* The call that failed has freed its other tables, and will need them again. */
static struct wants wants_of(struct mutator *m, size_t bytes) {
    LOCKED(m);
    const struct refusals *const refusals = &m->refusals;
    const struct request *const request = &refusals->open[0].request;
    struct wants wants = {.bytes = size_min(bytes, SIZE_MAX / 2)};
    if (refusals->awaits_poll) {
        wants.object = request->layout != NULL ? request->bytes : 0;
        wants.table = refusals->denial.bytes == 0
                          ? 0
                          : refusals->denial.bytes +
                                size_less(refusals->denial.tables_held, m->heap->footprint.tables);
    }
    return wants;
}

neap_status neap_poll_room(neap_mutator *mutator, size_t bytes) {
    struct mutator *const m = inner(mutator);
    struct refusals *const refusals = &m->refusals;
    OBSERVE(m, EVENT_ROOM_ASKED, .bytes = size_min(bytes, SIZE_MAX / 2));
    if (!refusals->awaits_poll && !neap_poll_wanted(mutator) && bytes <= NEAP_MAX_INLINE_BYTES &&
        bytes <= size_less((uintptr_t)mutator->limit, (uintptr_t)mutator->top)) {
        return NEAP_OK;
    }
    const struct wants wants = wants_of(m, bytes);
    const size_t most = size_max(bytes, wants.object + wants.table);
    neap_status status = NEAP_RETRY;
    if (!refusals->awaits_poll) {
        safepoint(m, NEAP_NO_SLOTS);
        status =
            has_room(m, wants.bytes) ? NEAP_OK : collect_and_grant(m, NEAP_COLLECT_MINOR, wants);
    }
    if (status == NEAP_RETRY) {
        status = collect_and_grant(m, NEAP_COLLECT_FULL, wants);
    }
    /* The hook may jump away, so the request is over unless it asks for another try. */
    while (status == NEAP_RETRY) {
        const neap_status failed = fail_out_of_memory(m, most);
        status =
            host_wants_retry(m, most) ? collect_and_grant(m, NEAP_COLLECT_FULL, wants) : failed;
    }
    refusals->awaits_poll = false;
    return status;
}

bool neap_poll_retry(neap_mutator *mutator) {
    return neap_last_error(mutator)->status == NEAP_RETRY && neap_poll_room(mutator, 0) == NEAP_OK;
}
