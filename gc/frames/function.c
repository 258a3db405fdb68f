/* The table of functions, and the feedback that decides how eagerly their frames evacuate.
 *
 * A boundary that copies much of what it vacates makes its function wait for more bytes next time,
 * and returns that keep adopting make it parent_thin. Neither state sees anything more, so a
 * collection, a sign that garbage is piling up, has the function try again, ever more rarely. */
#include "gc/heap/heap.h"

#include <string.h>

#define NEVER ((size_t)INT64_MAX)

enum {
    STRIKES_ALLOWED = 128,
    CONSTRUCTOR_STRIKES = 8, /* for a return whose result was the frame's own */
    MOST_FAILURES = 10,
    WOKEN_AT_ONCE = 512,
};

bool id_take(neap_heap *heap, struct id_table *table, void *item, uint32_t *id) {
    if (table->first_free == 0) {
        *id = (uint32_t)table->items.count;
        return VECTOR_PUSH(heap, table->items, (uintptr_t)item);
    }
    *id = (uint32_t)table->first_free - 1;
    table->first_free = table->items.items[*id] >> 1;
    table->items.items[*id] = (uintptr_t)item;
    return true;
}

void id_give(struct id_table *table, uint32_t id) {
    table->items.items[id] = table->first_free << 1 | 1;
    table->first_free = (size_t)id + 1;
}

static size_t function_bytes(const char *name) {
    return sizeof(struct function) + strlen(name) + 1;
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
    fault = spec->locals != NULL ? layout_payload_fault(mutator, spec->locals, unmet) : NULL;
    if (fault != NULL) {
        fail(m, NEAP_BAD_ARGUMENT, "function '%.120s' cannot have locals of '%.120s', which %s",
             name, spec->locals->spec.name, fault);
        return NULL;
    }
    struct function *const function = table_new(m->heap, function_bytes(name));
    if (function == NULL ||
        !id_take(m->heap, &m->heap->functions, function, &function->public.fn_id)) {
        table_free(m->heap, function, function_bytes(name));
        fail_no_table(m, "a function");
        return NULL;
    }
    function->public.context = spec->context;
    function->heap = m->heap;
    function->spec = *spec;
    function->spec.name = memcpy(function + 1, name, strlen(name) + 1);
    feedback_start(function);
    return &function->public;
}

neap_function *neap_function_named(neap_mutator *mutator, const char *name, neap_frame_hint hint) {
    return neap_function_register(mutator, &(neap_function_spec){.name = name, .hint = hint});
}

void neap_function_release(neap_function *function) {
    if (function != NULL) {
        struct function *const released = (struct function *)function;
        LOCKED_AS(released->heap, NULL);
        id_give(&released->heap->functions, function->fn_id);
        table_free(released->heap, released, function_bytes(released->spec.name));
    }
}

void functions_free(neap_heap *heap) {
    for (size_t id = 0; id < heap->functions.items.count; id++) {
        neap_function_release(id_item(&heap->functions, id));
    }
    VECTOR_FREE(heap, heap->functions.items);
}

static void set_parent_thin(struct function *function, bool parent_thin) {
    STORE(function->public.parent_thin, parent_thin);
    STORE(function->public.patience, parent_thin ? NEVER : function->loop_patience);
}

static void back_off(struct function *function) {
    if (function->wakes_at == 0) {
        function->wakes_at = function->heap->collections + ((uint64_t)2 << function->failures);
        function->failures = (uint32_t)size_min(function->failures + 1, MOST_FAILURES);
    }
}

static void forget(struct function *function) {
    STORE(function->return_patience, FIRST_RETURN_PATIENCE);
    STORE(function->loop_patience, FIRST_LOOP_PATIENCE);
    function->strikes = 0;
    function->wakes_at = 0;
    set_parent_thin(function, function->heap->options.step != NEAP_STEP_FRAMES);
}

void feedback_start(struct function *function) {
    forget(function);
    if (function->spec.hint == NEAP_HINT_PARENT_THIN) {
        function->failures = 2;
        set_parent_thin(function, true);
        back_off(function);
    }
}

void feedback_adopted(struct mutator *m, struct function *function, bool result_was_owned) {
    LOCKED(m);
    if (function->strikes == 0) {
        function->reset_at_first_strike = bytes_reset(m);
    }
    function->strikes += result_was_owned ? CONSTRUCTOR_STRIKES : 1;
    if (function->strikes < STRIKES_ALLOWED) {
        return;
    }
    function->strikes = 0;
    /* Inline resets go unseen, so a thin function is believed while plenty are happening. */
    if (function->spec.hint != NEAP_HINT_THIN ||
        bytes_reset(m) - function->reset_at_first_strike < STRIKES_ALLOWED * 64) {
        set_parent_thin(function, true);
        back_off(function);
    }
}

void feedback_returned(struct function *function, size_t vacated, size_t copied) {
    LOCKED_AS(function->heap, NULL);
    if (copied > vacated / 4) {
        STORE(function->return_patience, 4 * vacated);
        back_off(function);
    } else {
        function->strikes = 0;
        STORE(function->return_patience,
              size_max(function->return_patience / 2, FIRST_RETURN_PATIENCE));
    }
}

/* Objects get longer to die as patience grows, so it settles where few enough survive. */
void feedback_looped(struct function *function, size_t vacated, size_t copied, size_t work) {
    LOCKED_AS(function->heap, NULL);
    const size_t cost = size_max(copied, 8 * work);
    if (cost > vacated / 16) {
        STORE(function->loop_patience,
              size_min(2 * size_max(function->loop_patience, vacated), GIB));
        back_off(function);
    } else {
        function->strikes = 0;
        if (cost < vacated / 64) {
            STORE(function->loop_patience,
                  size_max(function->loop_patience - function->loop_patience / 8,
                           FIRST_LOOP_PATIENCE));
        }
    }
    set_parent_thin(function, false);
}

void feedback_force(struct function *function) {
    STORE(function->return_patience, 0);
    STORE(function->loop_patience, 0);
    set_parent_thin(function, false);
}

void feedback_wake(neap_heap *heap) {
    const size_t count = heap->functions.items.count;
    for (size_t i = 0; i < size_min(count, WOKEN_AT_ONCE); i++) {
        struct function *const function = id_item(&heap->functions, heap->next_to_wake++ % count);
        if (function != NULL && function->wakes_at != 0 &&
            function->wakes_at <= heap->collections) {
            forget(function);
        }
    }
}
