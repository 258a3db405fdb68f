/* Puts a heap together with the observers that its options ask for, and takes it apart again. */
#include "config.h"

#include "gc/check/checker.h"
#include "gc/profile/profile.h"

#include <stdio.h>

const char *neap_version(void) {
    return PACKAGE_VERSION;
}

neap_heap *neap_heap_create_for_abi(uint32_t abi_version, const neap_options *options,
                                    neap_error *error) {
    neap_error ignored;
    error = error != NULL ? error : &ignored;
    *error = (neap_error){NEAP_OK, ""};
    if (abi_version != NEAP_ABI_VERSION) {
        error_set(error, NEAP_BAD_VERSION,
                  "this program was built for version %u of Neap's binary interface, but libneap "
                  "%s has version %d: rebuild it",
                  abi_version, PACKAGE_VERSION, NEAP_ABI_VERSION);
        return NULL;
    }
    neap_heap *const heap = heap_new(options, error);
    if (heap == NULL) {
        return NULL;
    }
    struct mutator *const m = first_mutator(heap);
    const bool is_observed = checker_start(m) == NEAP_OK && profile_start(m) == NEAP_OK;
    heap_begin(heap);
    if (!is_observed) {
        *error = m->error;
        neap_heap_destroy(heap);
        return NULL;
    }
    return heap;
}

void neap_heap_destroy(neap_heap *heap) {
    if (heap != NULL) {
        heap_stop(heap);
        profile_end(heap);
        heap_free(heap);
    }
}

neap_mutator *neap_mutator_attach(neap_heap *heap, const char *name, neap_error *error) {
    neap_error ignored;
    WITH_LOCK(&heap->memory.lock, NULL);
    world_await_resumption(heap);
    struct mutator *m = first_mutator(heap);
    while (m != NULL && m->state != MUTATOR_DETACHED) {
        m = next_mutator(m);
    }
    if (m == NULL) {
        m = mutator_new(heap, error != NULL ? error : &ignored);
        if (m == NULL) {
            return NULL;
        }
        checker_attach(m);
        profile_attach(m);
    }
    world_join(m);
    m->context = NULL;
    snprintf(m->name, sizeof m->name, "%s", name != NULL ? name : "(unnamed)");
    return &m->public;
}
