/* Adding, naming and removing globals, handles and root callbacks. */
#include "gc/runtime/heap.h"

#include <string.h>

enum {
    FEW_CALLBACKS = 16 /* that are found by searching from the first */
};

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
        map_insert(tables_of(m), &m->heap->roots.globals, (uintptr_t)slots.words);
    if (entry == NULL) {
        return fail_no_table(m, "a global");
    }
    entry->value = (uint64_t)slots.repr << 32 | slots.count;
    neap_store_run(mutator, slots, slots.words);
    return NEAP_OK;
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
    map_remove(tables_of(m), &m->heap->roots.globals, entry);
    forget_name(&m->heap->roots, first);
    return NEAP_OK;
}

neap_handle *neap_handle_new(neap_mutator *mutator, neap_object *object) {
    struct mutator *const m = inner(mutator);
    LOCKED(m);
    neap_handle *const handle = pool_take(tables_of(m), &m->heap->roots.handles, sizeof *handle);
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

static uint64_t callback_key(neap_root_function *trace, const void *context) {
    return ((uintptr_t)trace * 0x9e3779b97f4a7c15 + (uintptr_t)context) | (uint64_t)1 << 63;
}

static void note_place(struct mutator *m, size_t place) {
    struct roots *const roots = &m->heap->roots;
    const struct root_callback *const callback = &roots->callbacks.items[place];
    struct map_entry *const entry = map_insert(tables_of(m), &roots->callback_places,
                                               callback_key(callback->trace, callback->context));
    if (entry != NULL) {
        entry->value = place;
    }
}

bool roots_add(struct mutator *m, struct root_callback callback) {
    m->heap->has_weak_slots = true;
    if (!VECTOR_PUSH(tables_of(m), m->heap->roots.callbacks, callback)) {
        return false;
    }
    if (m->heap->roots.callbacks.count > FEW_CALLBACKS) {
        note_place(m, m->heap->roots.callbacks.count - 1);
    }
    return true;
}

neap_status neap_roots_add(neap_mutator *mutator, neap_root_function *trace, void *context) {
    struct mutator *const m = inner(mutator);
    LOCKED(m);
    return roots_add(m, (struct root_callback){.trace = trace, .context = context})
               ? NEAP_OK
               : fail_no_table(m, "a root callback");
}

/* Fails with null. */
static struct root_callback *find_callback(struct mutator *m, neap_root_function *trace,
                                           const void *context) {
    const struct roots *const roots = &m->heap->roots;
    const size_t count = roots->callbacks.count;
    const struct map_entry *const place =
        map_find(&roots->callback_places, callback_key(trace, context));
    for (size_t i = 0; i < count; i++) {
        struct root_callback *const callback =
            &roots->callbacks.items[((place != NULL ? place->value : 0) + i) % count];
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
    struct map_entry *const place = map_find(&roots->callback_places, callback_key(trace, context));
    if (place != NULL) {
        map_remove(tables_of(inner(mutator)), &roots->callback_places, place);
    }
    *callback = roots->callbacks.items[--roots->callbacks.count];
    if (callback != &roots->callbacks.items[roots->callbacks.count]) {
        note_place(inner(mutator), (size_t)(callback - roots->callbacks.items));
    }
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
    return entry != NULL ? replace_name(m, (char **)&entry->value, name)
                         : fail_uncharged(m, "a root's name");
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
