/* The poll that makes room. What it promises holds for objects of any sizes, so it counts on whole
 * pages and not on free cells, unless it has found a gap that is long enough. */
#include "gc/runtime/heap.h"

enum {
    /* For the rounding of the arena and of large objects, and for pages that are only begun. */
    SLACK_BYTES = 192 * KIB,
};

struct wants {
    size_t bytes;
    struct request object; /* these two were refused with NEAP_RETRY */
    size_t table;
};

static bool has_pages(const struct mutator *m, const struct usage *usage, size_t bytes) {
    struct pages *const pages = &stable_of(m)->pages;
    const size_t others = size_max(usage->young * (usage->mutators - 1), usage->elsewhere);
    const size_t spare =
        size_less(pacer_spare(usage), usage->young + others + SLACK_BYTES * usage->mutators);
    const neap_hooks *const hooks = &m->heap->options.hooks;
    return bytes <= spare - spare / 8 && pages_have_run(pages, large_pages(bytes)) &&
           (hooks->may_grow == NULL ||
            hooks->may_grow(hooks->context, m->heap->memory.footprint + bytes + SLACK_BYTES)) &&
           pages_promise(pages, bytes);
}

/* Whether `bytes` can be allocated as things stand. */
static bool has_room(struct mutator *m, size_t bytes) {
    LOCKED(m);
    const struct usage usage = usage_of(m);
    if (bytes == 0 || !has_pages(m, &usage, bytes)) {
        return bytes == 0;
    }
    if (!usage.uses_arena) {
        return bytes <= size_less(pacer_room(&usage), pacer_young_reserve(&usage, usage.young));
    }
    /* A minor collection may have to read all of it, which a pause target does not allow. */
    const bool is_brief = m->heap->options.pause_microseconds == 0 ||
                          bytes <= size_max(m->local.young.budget, NEAP_MAX_INLINE_BYTES);
    return is_brief && bytes <= size_less(pacer_young_cap(&usage), usage.young);
}

/* Near the limit, only really taking the memory shows that it is there. */
static bool take_room(struct mutator *m, struct wants wants, size_t bytes) {
    if (bytes > m->heap->memory.limit) {
        return false;
    }
    const struct pretenuring before = m->heap->pacer.pretenuring;
    if (m->heap->uses_arenas && spaces_young_used(&m->heap->spaces) == 0) {
        const struct usage usage = usage_of(m);
        pacer_pretenure(&m->heap->pacer, &usage, bytes);
        heap_choose_placement(m);
    }
    if (!young_is_active(&m->local.young) &&
        (has_room(m, bytes) ||
         stable_can_place(m, bytes == wants.object.bytes ? wants.object.layout : NULL, bytes))) {
        return true;
    }
    /* After a full collection the arena may have room. */
    m->heap->pacer.pretenuring = before;
    return false;
}

/* Only really taking a table shows that the allocator has it. */
static bool grant(struct mutator *m, struct wants wants) {
    m->heap->memory.denial = (struct denial){.by = DENIED_BY_LIMIT};
    /* A call that is repeated may make a small object before its table, and take a page. */
    const size_t held = wants.table != 0 ? wants.table + 2 * PAGE_BYTES + GROUP_TABLE_BYTES : 0;
    void *const table = held != 0 ? table_resize(tables_of(m), NULL, 0, held) : NULL;
    const size_t bytes = size_max(wants.bytes, wants.object.bytes);
    const bool granted = (table != NULL || wants.table == 0) &&
                         (has_room(m, bytes) || take_room(m, wants, round_up(bytes, 8)));
    table_free(tables_of(m), table, held);
    if (!granted) {
        m->refusals.denial = m->heap->memory.denial;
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
    const bool collected =
        (collection == NEAP_COLLECT_MINOR && spaces_young_used(&m->heap->spaces) == 0) ||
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
        wants.object = request->layout != NULL ? *request : wants.object;
        wants.table = refusals->denial.bytes == 0
                          ? 0
                          : refusals->denial.bytes + size_less(refusals->denial.tables_held,
                                                               m->heap->memory.table_bytes);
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
    const size_t most = size_max(bytes, wants.object.bytes + wants.table);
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
