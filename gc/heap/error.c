/* Failures and log messages. */
#include "gc/heap/heap.h"

#include <stdarg.h>
#include <stdio.h>

const neap_error *neap_last_error(const neap_mutator *mutator) {
    return &inner(mutator)->error;
}

neap_status fail(struct mutator *m, neap_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(m->error.message, sizeof m->error.message, format, arguments);
    va_end(arguments);
    m->error.status = status;
    return status;
}

neap_status fail_no_table(struct mutator *m, const char *what) {
    LOCKED(m);
    const struct footprint *const footprint = &m->heap->footprint;
    return fail(m, NEAP_OUT_OF_MEMORY, "out of memory for %s: the heap holds %zu bytes of %zu",
                what, footprint->bytes, footprint->limit);
}

neap_status fail_out_of_memory(struct mutator *m, size_t bytes) {
    LOCKED(m);
    m->refusal = (struct refusal){0};
    return fail(m, NEAP_OUT_OF_MEMORY,
                "out of memory: no room for %zu bytes, with %zu live under the heap's limit of %zu",
                bytes, m->heap->pacer.live, m->heap->footprint.limit);
}

/* A collection that came before the first attempt proves nothing: roots may have gone since. */
neap_status fail_no_room(struct mutator *m, size_t bytes) {
    LOCKED(m);
    const uint64_t allocated = bytes_allocated(m);
    if (m->refusal.is_open && m->refusal.allocated == allocated &&
        m->allocated_at_full == allocated) {
        return fail_out_of_memory(m, bytes);
    }
    m->refusal.is_open = true;
    m->refusal.allocated = allocated;
    m->allocated_at_full = UINT64_MAX;
    return fail(m, NEAP_RETRY,
                "no room for %zu bytes under the heap's limit of %zu: call neap_poll_room, "
                "and try again",
                bytes, m->heap->footprint.limit);
}

void heap_log(const neap_heap *heap, neap_log_level level, const char *format, ...) {
    const neap_hooks *const hooks = &heap->options.hooks;
    if (hooks->log == NULL) {
        return;
    }
    char message[NEAP_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    hooks->log(hooks->context, level, message);
}
