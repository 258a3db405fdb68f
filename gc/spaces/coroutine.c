/* The clients' coroutines that have run since the last collection. */
#include "gc/layout/tracer.h"
#include "gc/spaces/local.h"

bool coroutine_note(struct local *local, neap_object *coroutine) {
    if (coroutine == NULL || neap_object_header(coroutine) & HEADER_RAN) {
        return true;
    }
    if (!VECTOR_PUSH(spaces_tables(local->spaces), local->coroutines, coroutine)) {
        return false;
    }
    __atomic_fetch_or(header_of(coroutine), HEADER_RAN, __ATOMIC_RELAXED);
    local->ran_count++;
    return true;
}

void coroutines_trace_ran(const struct local *local, neap_tracer *tracer) {
    for (size_t i = 0; i < local->coroutines.count; i++) {
        if (local->coroutines.items[i] != local->coroutine) {
            trace_object(tracer, local->coroutines.items[i]);
        }
    }
}

void coroutines_forget(struct local *local) {
    for (size_t i = 0; i < local->coroutines.count; i++) {
        *header_of(local->coroutines.items[i]) &= ~(uint64_t)HEADER_RAN;
    }
    VECTOR_SHRINK(spaces_tables(local->spaces), local->coroutines);
    local->coroutines.count = 0;
}
