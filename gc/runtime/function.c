/* The table of functions, and steering their frames by what has been learnt of them. */
#include "gc/runtime/heap.h"

#include <string.h>

#define NEVER ((size_t)INT64_MAX)

enum {
    WOKEN_AT_ONCE = 512
};

static size_t function_bytes(const char *name) {
    return sizeof(struct tracked_function) + strlen(name) + 1;
}

neap_function *neap_function_register(neap_mutator *mutator, const neap_function_spec *spec) {
    struct mutator *const m = inner(mutator);
    LOCKED(m);
    const char *const name = spec->name != NULL ? spec->name : "(unnamed)";
    const char *fault = NULL;
    if ((unsigned)spec->hint > NEAP_HINT_PARENT_THIN) {
        fault = "an unknown hint";
    } else if (spec->locals != NULL && spec->trace != NULL) {
        fault = "both a layout of locals and a tracer";
    } else if (spec->locals == NULL && spec->liveness != NULL) {
        fault = "liveness but no layout of locals";
    }
    if (fault != NULL) {
        fail(m, NEAP_BAD_ARGUMENT, "function '%.120s' has %s", name, fault);
        return NULL;
    }
    const uint32_t unmet = NEAP_LAYOUT_ALIGN16 | NEAP_LAYOUT_BORN_STABLE;
    fault = spec->locals != NULL
                ? layout_payload_fault(&inner(mutator)->heap->layouts, spec->locals, unmet)
                : NULL;
    if (fault != NULL) {
        fail(m, NEAP_BAD_ARGUMENT, "function '%.120s' cannot have locals of '%.120s', which %s",
             name, spec->locals->spec.name, fault);
        return NULL;
    }
    struct tracked_function *const made = table_new(tables_of(m), function_bytes(name));
    if (made == NULL ||
        !id_take(tables_of(m), &m->heap->functions, made, &made->function.public.fn_id)) {
        table_free(tables_of(m), made, function_bytes(name));
        fail_no_table(m, "a function");
        return NULL;
    }
    made->heap = m->heap;
    made->function.public.context = spec->context;
    made->function.spec = *spec;
    made->function.spec.name = memcpy(made + 1, name, strlen(name) + 1);
    function_learn(made, feedback_start(spec->hint, m->heap->collections));
    return &made->function.public;
}

neap_function *neap_function_named(neap_mutator *mutator, const char *name, neap_frame_hint hint) {
    return neap_function_register(mutator, &(neap_function_spec){.name = name, .hint = hint});
}

void neap_function_release(neap_function *function) {
    if (function != NULL) {
        struct tracked_function *const released = (struct tracked_function *)function;
        neap_heap *const heap = released->heap;
        WITH_LOCK(&heap->memory.lock, NULL);
        id_give(&heap->functions, function->fn_id);
        table_free(&heap->memory.tables, released, function_bytes(released->function.spec.name));
    }
}

void function_learn(struct tracked_function *function, struct feedback feedback) {
    const bool parent_thin = feedback.standing == FUNCTION_PARENT_THIN ||
                             function->heap->options.step != NEAP_STEP_FRAMES;
    function->feedback = feedback;
    STORE(function->return_patience, feedback.return_patience);
    STORE(function->loop_patience, feedback.loop_patience);
    STORE(function->function.public.parent_thin, parent_thin);
    STORE(function->function.public.entry_state,
          feedback.standing == FUNCTION_ON_TRIAL ? FRAME_ON_TRIAL : 0);
    STORE(function->function.public.patience, parent_thin ? NEVER : feedback.loop_patience);
}

void functions_wake(neap_heap *heap) {
    const size_t count = heap->functions.items.count;
    /* Zeal must see the boundaries of clients that leave unwanted frames out. */
    const uint64_t now = heap->settings.zeal_evacuate != 0 ? UINT64_MAX : heap->collections;
    for (size_t i = 0; i < size_min(count, WOKEN_AT_ONCE); i++) {
        struct tracked_function *const function =
            id_item(&heap->functions, heap->next_to_wake++ % count);
        if (function != NULL && function->feedback.wakes_at != 0) {
            function_learn(function, feedback_collected(function->feedback, now));
        }
    }
}
