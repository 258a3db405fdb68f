/* Making and destroying a heap. */
#include "config.h"

#include "gc/check/checker.h"
#include "gc/heap/heap.h"
#include "gc/profile/profile.h"
#include "gc/trace/marker.h"

#include <stdio.h>
#include <string.h>

/* Enough that a small limit can be raised later. */
#define LEAST_ADDRESS_SPACE (4 * GIB)
#define MOST_ADDRESS_SPACE (512 * GIB) /* twice this must fit in an entry of the mark stack */

const char *neap_version(void) {
    return PACKAGE_VERSION;
}

static neap_status reserve_space(struct mutator *m) {
    neap_heap *const heap = m->heap;
    neap_options *const options = &heap->options;
    const size_t memory =
        options->limit == 0 || options->limit == NEAP_NO_LIMIT ? os_memory_size() : 0;
    const size_t limit = options->limit != 0 ? options->limit : memory / 4 * 3;
    const size_t expected = size_min(memory != 0 ? memory : limit, MOST_ADDRESS_SPACE);
    const size_t wanted =
        size_max(2 * expected, LEAST_ADDRESS_SPACE + (options->max_mutators - 1) * (64 * MIB));
    /* Under a limit on address space, the host gets the other half. */
    const size_t most =
        options->address_space != 0 ? options->address_space : os_address_space_limit() / 2;
    if (!space_reserve(&heap->space, wanted, most, options->max_mutators)) {
        return fail(m, NEAP_OUT_OF_MEMORY, "there is not enough address space for a heap");
    }
    heap->footprint.limit = size_min(limit, space_highest_limit(&heap->space));
    heap->stable.span =
        (struct span){.base = heap->space.base, .reserved = heap->space.stable_bytes};
    return NEAP_OK;
}

static neap_status start_heap(struct mutator *m) {
    neap_heap *const heap = m->heap;
    const uint32_t helpers = (uint32_t)size_less(heap->options.markers, 1);
    if (!crew_start(heap, helpers)) {
        return fail(m, NEAP_OUT_OF_MEMORY, "the system refused %u threads for marking", helpers);
    }
    neap_status status = reserve_space(m);
    if (status != NEAP_OK) {
        return status;
    }
    heap->footprint.tables = sizeof *heap + sizeof *m;
    if (!footprint_charge(heap, heap->footprint.tables, URGENCY_SPARE) || !marker_reserve(heap)) {
        return fail_no_table(m, "an empty heap");
    }
    status = layouts_start(&m->public, &heap->options);
    if (status != NEAP_OK) {
        return status;
    }
    heap->base_function = neap_function_named(&m->public, "(base)", NEAP_HINT_NONE);
    if (heap->base_function == NULL || mutator_start(m, heap) != NEAP_OK) {
        return fail_no_table(m, "an empty heap");
    }
    heap->has_weak_slots = false;
    heap->world.acting = m;
    strcpy(m->name, "first");
    status = checker_start(m);
    status = status == NEAP_OK ? profile_start(m) : status;
    pacer_start(m, &heap->options);
    world_start(&heap->world, heap->options.max_mutators > 1);
    return status;
}

static void release_heap(neap_heap *heap, struct mutator *m) {
    const neap_hooks hooks = heap->options.hooks;
    crew_free(heap);
    world_free(&heap->world);
    heap->world.acting = NULL;
    EACH_MUTATOR(each, heap) {
        OBSERVE(each, EVENT_DESTROYING);
        each->public.scopes = NULL;
    }
    profile_end(heap);
    cycle_free(heap);
    roots_free(heap);
    while (m->next != NULL) {
        struct mutator *const other = m->next;
        m->next = other->next;
        mutator_free(other);
        table_free(heap, other, sizeof *other);
    }
    mutator_free(m);
    VECTOR_FREE(heap, heap->fibers.items);
    functions_free(heap);
    layouts_free(heap);
    space_release(&heap->space);
    host_reallocate(&hooks, heap, sizeof *heap + sizeof *m, 0);
}

neap_heap *neap_heap_create_for_abi(uint32_t abi_version, const neap_options *options,
                                    neap_error *error) {
    neap_error ignored;
    error = error != NULL ? error : &ignored;
    *error = (neap_error){NEAP_OK, ""};
    if (abi_version != NEAP_ABI_VERSION) {
        error->status = NEAP_BAD_VERSION;
        snprintf(error->message, sizeof error->message,
                 "this program was built for version %u of Neap's binary interface, but libneap %s "
                 "has version %d: rebuild it",
                 abi_version, PACKAGE_VERSION, NEAP_ABI_VERSION);
        return NULL;
    }
    neap_options resolved = options != NULL ? *options : (neap_options){0};
    struct settings settings;
    if (options_resolve(&resolved, &settings, error) != NEAP_OK) {
        return NULL;
    }
    const size_t bytes = sizeof(neap_heap) + sizeof(struct mutator);
    neap_heap *const heap = host_reallocate(&resolved.hooks, NULL, 0, bytes);
    if (heap == NULL) {
        *error = (neap_error){NEAP_OUT_OF_MEMORY, "out of memory for an empty heap"};
        return NULL;
    }
    memset(heap, 0, bytes);
    struct mutator *const m = (struct mutator *)(heap + 1);
    heap->options = resolved;
    heap->settings = settings;
    m->heap = heap;
    if (start_heap(m) != NEAP_OK) {
        *error = m->error;
        release_heap(heap, m);
        return NULL;
    }
    return heap;
}

void neap_heap_destroy(neap_heap *heap) {
    if (heap != NULL) {
        release_heap(heap, heap->first);
    }
}

neap_mutator *neap_heap_mutator(neap_heap *heap) {
    return &heap->first->public;
}

neap_step neap_heap_step(const neap_heap *heap) {
    return heap->options.step;
}
