/* Opens and closes refused requests, and words their failures. */
#include "gc/runtime/heap.h"

#include <stdio.h>
#include <string.h>

static size_t find(const struct refusals *refusals, struct request request) {
    size_t at = 0;
    while (at < refusals->count && (refusals->open[at].request.layout != request.layout ||
                                    refusals->open[at].request.bytes != request.bytes)) {
        at++;
    }
    return at;
}

static void close_request(struct mutator *m, size_t at) {
    struct refusals *const refusals = &m->refusals;
    refusals->awaits_poll &= at != 0;
    memmove(&refusals->open[at], &refusals->open[at + 1],
            (--refusals->count - at) * sizeof *refusals->open);
    mutator_steer(m);
}

void refusals_grant(struct mutator *m, struct request request) {
    struct refusals *const refusals = &m->refusals;
    const size_t granted = find(refusals, request);
    for (size_t at = refusals->count; at-- > 0;) {
        refusals->open[at].patience = size_less(refusals->open[at].patience, request.bytes);
        if (at == granted || refusals->open[at].patience == 0) {
            close_request(m, at);
        }
    }
}

bool refusals_watch_objects(const struct refusals *refusals) {
    bool watches = false;
    for (size_t at = 0; at < refusals->count; at++) {
        const struct request *const request = &refusals->open[at].request;
        watches |= request->layout != NULL && request->bytes <= NEAP_MAX_INLINE_BYTES;
    }
    return watches;
}

struct cause denial_cause(const neap_heap *heap, enum denier by) {
    static const char *const others[] = {
        [DENIED_BY_HOOK] = "the hook 'may_grow' refused",
        [DENIED_BY_ALLOCATOR] = "the allocator for tables refused",
        [DENIED_BY_SYSTEM] = "the system refused",
        [DENIED_BY_ADDRESSES] = "the heap's address space has no gap that long",
    };
    struct cause cause;
    if (by == DENIED_BY_LIMIT) {
        snprintf(cause.text, sizeof cause.text, "the heap's limit is %zu bytes",
                 heap->memory.limit);
    } else {
        snprintf(cause.text, sizeof cause.text, "%s, when the heap held %zu bytes", others[by],
                 heap->memory.footprint);
    }
    return cause;
}

neap_status fail_out_of_memory(struct mutator *m, size_t bytes) {
    LOCKED(m);
    if (m->refusals.awaits_poll) {
        close_request(m, 0);
    }
    return fail(m, NEAP_OUT_OF_MEMORY,
                "out of memory: no room for %zu bytes after a full collection that left %zu live: "
                "%s",
                bytes, m->heap->pacer.live, denial_cause(m->heap, m->refusals.denial.by).text);
}

neap_status fail_no_room(struct mutator *m, struct request request, const char *what) {
    LOCKED(m);
    struct refusals *const refusals = &m->refusals;
    const uint64_t fulls = m->heap->full_collections;
    const size_t at = find(refusals, request);
    struct open_request opened = {request, 0, fulls, 2 * m->heap->memory.footprint};
    if (at < refusals->count) {
        const struct open_request *const last = &refusals->open[at];
        /* With nothing allocated since the client's own collection, no poll would do better. */
        const bool is_hopeless =
            at == 0 && refusals->awaits_poll && m->allocated_at_full == bytes_allocated(m);
        opened.tries = last->full_collections == fulls ? last->tries
                       : is_hopeless                   ? MOST_TRIES
                                                       : last->tries + 1;
    } else if (refusals->count < OPEN_REQUESTS) {
        refusals->count++;
    }
    memmove(&refusals->open[1], &refusals->open[0],
            size_min(at, OPEN_REQUESTS - 1) * sizeof opened);
    refusals->open[0] = opened;
    refusals->awaits_poll = true;
    if (opened.tries == MOST_TRIES) {
        return fail_out_of_memory(m, request.bytes);
    }
    mutator_steer(m);
    return fail(m, NEAP_RETRY,
                "no room for %.120s, of %zu bytes: %s. Call neap_poll_retry, and try again", what,
                request.bytes, denial_cause(m->heap, m->refusals.denial.by).text);
}

neap_status fail_no_table(struct mutator *m, const char *what) {
    LOCKED(m);
    m->refusals.denial = m->heap->memory.denial;
    /* A heap that is still being made has nothing to collect. */
    if (m->heap->pacer.options == NULL) {
        return fail(m, NEAP_OUT_OF_MEMORY, "out of memory for %s: %s", what,
                    denial_cause(m->heap, m->refusals.denial.by).text);
    }
    return fail_no_room(m, (struct request){NULL, m->refusals.denial.bytes}, what);
}

neap_status fail_uncharged(struct mutator *m, const char *what) {
    return fail(m, NEAP_OUT_OF_MEMORY, "out of memory for %s: the system refused", what);
}
