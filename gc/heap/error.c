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
