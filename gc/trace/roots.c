/* Globals, handles and root callbacks, and the walks over all the roots. */
#include "gc/trace/tracer.h"

#include <string.h>

static void forget_name(struct roots *roots, const void *first) {
    struct map_entry *const entry = map_find(&roots->names, (uintptr_t)first);
    if (entry != NULL) {
        os_reallocate((char *)entry->value, 0);
        map_remove(UNCHARGED, &roots->names, entry);
    }
}

neap_status neap_global_add(neap_mutator *mutator, neap_slots slots) {
    struct mutator *const m = inner(mutator);
    LOCKED(m);
    if (slots.words == NULL || map_find(&m->heap->roots.globals, (uintptr_t)slots.words) != NULL) {
        return fail(m, NEAP_BAD_ARGUMENT, "the global at %p is null, or was added already",
                    (void *)slots.words);
    }
    struct map_entry *const entry =
        map_insert(m->heap, &m->heap->roots.globals, (uintptr_t)slots.words);
    if (entry == NULL) {
        return fail_no_table(m, "a global");
    }
    entry->value = (uint64_t)slots.repr << 32 | slots.count;
    neap_store_run(mutator, slots, slots.words);
    return NEAP_OK;
}

neap_slots global_slots(const struct map_entry *entry) {
    return neap_slots_of((void *)entry->key, (uint32_t)entry->value,
                         (neap_repr)(entry->value >> 32));
}

neap_status neap_global_remove(neap_mutator *mutator, const void *first) {
    struct mutator *const m = inner(mutator);
    LOCKED(m);
    struct map_entry *const entry = map_find(&m->heap->roots.globals, (uintptr_t)first);
    if (entry == NULL) {
        return fail(m, NEAP_BAD_ARGUMENT, "no global starts at %p", first);
    }
    const neap_slots slots = global_slots(entry);
    neap_store_forget(mutator, first,
                      slots.count * neap_repr_stride(slots.repr) * sizeof(neap_word));
    map_remove(m->heap, &m->heap->roots.globals, entry);
    forget_name(&m->heap->roots, first);
    return NEAP_OK;
}

neap_handle *neap_handle_new(neap_mutator *mutator, neap_object *object) {
    struct mutator *const m = inner(mutator);
    LOCKED(m);
    neap_handle *const handle = pool_take(m->heap, &m->heap->roots.handles, sizeof *handle);
    if (handle == NULL) {
        fail_no_table(m, "a handle");
        return NULL;
    }
    neap_handle_set(mutator, handle, object);
    return handle;
}

void neap_handle_set(neap_mutator *mutator, neap_handle *handle, neap_object *object) {
    neap_store(mutator, (neap_word *)&handle->object, object);
}

void neap_handle_free(neap_mutator *mutator, neap_handle *handle) {
    LOCKED(inner(mutator));
    if (handle != NULL) {
        forget_name(&inner(mutator)->heap->roots, handle);
        pool_give(&inner(mutator)->heap->roots.handles, handle);
    }
}

bool roots_add(struct mutator *m, struct root_callback callback) {
    m->heap->has_weak_slots = true;
    return VECTOR_PUSH(m->heap, m->heap->roots.callbacks, callback);
}

neap_status neap_roots_add(neap_mutator *mutator, neap_root_function *trace, void *context) {
    struct mutator *const m = inner(mutator);
    LOCKED(m);
    return roots_add(m, (struct root_callback){.trace = trace, .context = context})
               ? NEAP_OK
               : fail_no_table(m, "a root callback");
}

bool roots_can_be_found(struct mutator *m) {
    const struct roots *const roots = &m->heap->roots;
    for (size_t i = 0; i < roots->callbacks.count; i++) {
        const struct root_callback *const callback = &roots->callbacks.items[i];
        if (callback->is_traceable != NULL && !callback->is_traceable(m, callback->context)) {
            return false;
        }
    }
    return true;
}

/* Fails with null. */
static struct root_callback *find_callback(struct mutator *m, neap_root_function *trace,
                                           const void *context) {
    const struct roots *const roots = &m->heap->roots;
    for (size_t i = roots->callbacks.count; i-- > 0;) {
        struct root_callback *const callback = &roots->callbacks.items[i];
        if (callback->trace == trace && callback->context == context) {
            return callback;
        }
    }
    fail(m, NEAP_BAD_ARGUMENT, "that root callback was never added");
    return NULL;
}

neap_status neap_roots_remove(neap_mutator *mutator, neap_root_function *trace, void *context) {
    LOCKED(inner(mutator));
    struct roots *const roots = &inner(mutator)->heap->roots;
    struct root_callback *const callback = find_callback(inner(mutator), trace, context);
    if (callback == NULL) {
        return NEAP_BAD_ARGUMENT;
    }
    os_reallocate(callback->name, 0);
    *callback = roots->callbacks.items[--roots->callbacks.count];
    return NEAP_OK;
}

static neap_status replace_name(struct mutator *m, char **kept, const char *name) {
    if (name == NULL) {
        return fail(m, NEAP_BAD_ARGUMENT, "the name for a root is null");
    }
    const size_t bytes = strlen(name) + 1;
    char *const copy = os_reallocate(*kept, bytes);
    if (copy == NULL) {
        return fail_uncharged(m, "a root's name");
    }
    *kept = memcpy(copy, name, bytes);
    return NEAP_OK;
}

static neap_status name_slots(struct mutator *m, const void *first, const char *name) {
    struct map_entry *const entry = map_insert(UNCHARGED, &m->heap->roots.names, (uintptr_t)first);
    if (entry == NULL) {
        return fail_uncharged(m, "a root's name");
    }
    char *kept = (char *)entry->value;
    const neap_status status = replace_name(m, &kept, name);
    entry->value = (uintptr_t)kept;
    return status;
}

neap_status neap_global_set_name(neap_mutator *mutator, const void *first, const char *name) {
    struct mutator *const m = inner(mutator);
    LOCKED(m);
    return map_find(&m->heap->roots.globals, (uintptr_t)first) != NULL
               ? name_slots(m, first, name)
               : fail(m, NEAP_BAD_ARGUMENT, "no global starts at %p", first);
}

neap_status neap_handle_set_name(neap_mutator *mutator, const neap_handle *handle,
                                 const char *name) {
    struct mutator *const m = inner(mutator);
    LOCKED(m);
    return handle != NULL ? name_slots(m, handle, name)
                          : fail(m, NEAP_BAD_ARGUMENT, "the handle to be named is null");
}

neap_status neap_roots_set_name(neap_mutator *mutator, neap_root_function *trace,
                                const void *context, const char *name) {
    struct mutator *const m = inner(mutator);
    LOCKED(m);
    struct root_callback *const callback = find_callback(m, trace, context);
    return callback != NULL ? replace_name(m, &callback->name, name) : NEAP_BAD_ARGUMENT;
}

const char *root_name(const struct roots *roots, const void *first) {
    const struct map_entry *const entry = map_find(&roots->names, (uintptr_t)first);
    return entry != NULL ? (const char *)entry->value : NULL;
}

static void trace_scope(const neap_scope *scope, neap_tracer *tracer) {
    for (uint32_t i = 0; i < scope->count; i++) {
        neap_trace_slots(tracer, neap_slots_of(scope_addresses(scope)[i], 1, scope->repr));
    }
}

void roots_trace_frame(struct mutator *m, neap_tracer *tracer) {
    for (const neap_scope *scope = m->public.scopes;
         scope != NULL && scope->frame == m->public.frame; scope = scope->outer) {
        trace_scope(scope, tracer);
    }
    m->fiber->public.frame = m->public.frame;
    fiber_trace(m->fiber, fiber_depth(m->fiber), fiber_depth(m->fiber) + 1, tracer);
}

void roots_trace_unlogged(struct mutator *m, neap_slots handed, neap_tracer *tracer) {
    struct roots *const roots = &m->heap->roots;
    EACH_MUTATOR(each, m->heap) {
        neap_trace_slots(tracer, each == m ? handed : each->handed);
        for (const neap_scope *scope = each->public.scopes; scope != NULL; scope = scope->outer) {
            trace_scope(scope, tracer);
        }
    }
    for (size_t i = 0; i < roots->callbacks.count; i++) {
        roots->running = &roots->callbacks.items[i];
        roots->running->trace(tracer, roots->running->context);
    }
    roots->running = NULL;
}

void roots_trace_outside(const struct roots *roots, neap_tracer *tracer) {
    MAP_EACH(global, &roots->globals) {
        neap_trace_slots(tracer, global_slots(global));
    }
    for (struct pool_chunk *chunk = roots->handles.chunks; chunk != NULL; chunk = chunk->next) {
        neap_trace_slots(tracer, neap_slots_of(chunk->words, POOL_CHUNK_WORDS, NEAP_REPR_FOREIGN));
    }
}

/* Nothing is written to these, since they do not move. */
static void trace_fixed(neap_tracer *tracer, uintptr_t object) {
    neap_word slot = object;
    neap_trace_ref(tracer, &slot);
}

struct relay {
    neap_tracer tracer;
    neap_tracer *onward;
};

static void relay_slots(neap_tracer *tracer, neap_slots slots) {
    neap_trace_slots(((struct relay *)tracer)->onward, slots);
}

/* Nothing moves at step 1, so a stand-in serves. It has no weak slots, since it is not kept. */
static void trace_pending(struct mutator *m, neap_tracer *tracer) {
    static const struct tracer_class relaying = {.slots = relay_slots};
    struct relay relay = {{.class = &relaying, .mutator = tracer->mutator}, tracer};
    trace_object(&relay.tracer, m->pending + 1);
}

static void trace_mutator(struct mutator *m, neap_tracer *tracer) {
    if (m->pending != NULL) {
        trace_pending(m, tracer);
    }
    MAP_EACH(pin, &m->young.pins) {
        if (pin->value != PIN_LEFT_BEHIND) {
            trace_fixed(tracer, pin->key);
        }
    }
    m->fiber->public.frame = m->public.frame;
    trace_object(tracer, &m->first_fiber);
    if (m->fiber != &m->first_fiber) {
        trace_fixed(tracer, (uintptr_t)m->fiber);
    }
}

void roots_trace_all(struct mutator *m, neap_slots handed, neap_tracer *tracer) {
    const struct roots *const roots = &m->heap->roots;
    roots_trace_unlogged(m, handed, tracer);
    roots_trace_outside(roots, tracer);
    MAP_EACH(pin, &roots->pins) {
        trace_fixed(tracer, pin->key);
    }
    finalizers_trace(roots->condemned, tracer);
    finalizers_trace(roots->queued, tracer);
    MAP_EACH(object, &roots->statics) {
        trace_object(tracer, (neap_object *)object->key);
    }
    EACH_MUTATOR(each, m->heap) {
        trace_mutator(each, tracer);
    }
}

void roots_free(neap_heap *heap) {
    struct roots *const roots = &heap->roots;
    for (size_t i = roots->droppable.count; i-- > 0;) {
        neap_object *const object = roots->droppable.items[i];
        const neap_operations *const operations =
            &object_layout(&heap->layouts, object)->public.spec.operations;
        if (operations->drop != NULL) {
            operations->drop(object);
        }
    }
    VECTOR_FREE(heap, roots->droppable);
    for (size_t i = 0; i < roots->callbacks.count; i++) {
        os_reallocate(roots->callbacks.items[i].name, 0);
    }
    VECTOR_FREE(heap, roots->callbacks);
    MAP_EACH(name, &roots->names) {
        os_reallocate((char *)name->value, 0);
    }
    map_free(UNCHARGED, &roots->names);
    map_free(heap, &roots->globals);
    map_free(heap, &roots->statics);
    map_free(heap, &roots->pins);
    pool_free(heap, &roots->handles);
    pool_free(heap, &roots->finalizers);
}
