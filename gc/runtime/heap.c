/* Making and freeing a heap and its mutators. */
#include "gc/runtime/heap.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define FIRST_BYTES (sizeof(neap_heap) + sizeof(struct mutator))

/* Gives a zeroed mutator its place in the heap. */
static bool mutator_start(struct mutator *m, neap_heap *heap) {
    struct spaces *const spaces = &heap->spaces;
    m->heap = heap;
    m->local.spaces = spaces;
    const neap_layout *const fiber_layout =
        layouts_describe((struct registrar){&heap->layouts, &m->error}, &fiber_descriptor);
    if (fiber_layout == NULL || !fiber_start(spaces, &m->local.first_fiber)) {
        return false;
    }
    /* Each mutator counts its hashes from a different start. */
    m->local.next_hash = spaces->local_count * 0x9e3779b9U;
    young_start(&m->local, spaces->local_count++);
    m->local.first_fiber_header = fiber_layout->header;
    m->public.nanbox_address_mask = heap->layouts.decodings[NEAP_REPR_NANBOX].keep;
    m->public.reset_credit = RESET_CREDIT;
    m->allocated_at_full = UINT64_MAX;
    fiber_resume(&m->local, &m->local.first_fiber);
    struct local **link = &spaces->first;
    while (*link != NULL) {
        link = &(*link)->next;
    }
    *link = &m->local;
    return true;
}

static neap_status start(neap_heap *heap, struct mutator *m) {
    const uint32_t helpers = (uint32_t)size_less(heap->options.markers, 1);
    struct memory *const memory = &heap->memory;
    memory_start(memory, &heap->options.hooks, heap_on_pressure);
    heap->spaces = (struct spaces){
        .memory = memory, .layouts = &heap->layouts, .max_frames = heap->options.max_frames};
    heap->roots.spaces = &heap->spaces;
    m->heap = heap;
    if (!team_start(&heap->team, helpers)) {
        return fail(m, NEAP_OUT_OF_MEMORY, "the system refused %u threads for marking", helpers);
    }
    if (!heap_reserve(heap)) {
        return fail(m, NEAP_OUT_OF_MEMORY, "there is not enough address space for a heap");
    }
    pages_start(&heap->spaces.stable.pages, memory);
    heap->spaces.stable.layouts = &heap->layouts;
    memory->table_bytes = FIRST_BYTES;
    neap_status status = NEAP_RETRY;
    if (memory_charge(memory, FIRST_BYTES, URGENCY_SPARE) &&
        team_reserve_stacks(&heap->team, memory)) {
        status =
            layouts_start((struct registrar){&heap->layouts, &m->error}, memory, &heap->options);
    }
    if (status == NEAP_OK) {
        heap->spaces.base_function = neap_function_named(&m->public, "(base)", NEAP_HINT_NONE);
        status =
            heap->spaces.base_function != NULL && mutator_start(m, heap) ? NEAP_OK : NEAP_RETRY;
    }
    strcpy(m->name, "first");
    return status == NEAP_RETRY ? fail_no_table(m, "an empty heap") : status;
}

neap_heap *heap_new(const neap_options *options, neap_error *error) {
    neap_options resolved = options != NULL ? *options : (neap_options){0};
    struct settings settings;
    if (options_resolve(&resolved, &settings, error) != NEAP_OK) {
        return NULL;
    }
    neap_heap *const heap = host_reallocate(&resolved.hooks, NULL, 0, FIRST_BYTES);
    if (heap == NULL) {
        error_set(error, NEAP_OUT_OF_MEMORY,
                  "out of memory for an empty heap: the allocator for tables refused");
        return NULL;
    }
    memset(heap, 0, FIRST_BYTES);
    struct mutator *const m = (struct mutator *)(heap + 1);
    heap->options = resolved;
    heap->settings = settings;
    if (start(heap, m) != NEAP_OK) {
        *error = m->error;
        team_free(&heap->team);
        heap_free(heap);
        return NULL;
    }
    return heap;
}

void heap_begin(neap_heap *heap) {
    struct mutator *const m = first_mutator(heap);
    heap->spaces.first_awake = &m->local;
    heap->world.running = heap->world.sharers = 1;
    const struct usage usage = usage_of(m);
    pacer_start(&heap->pacer, &usage, &heap->options);
    heap_choose_placement(m);
    world_start(heap, m);
}

void heap_stop(neap_heap *heap) {
    team_free(&heap->team);
    world_free(heap);
    EACH_MUTATOR(each, heap) {
        OBSERVE(each, EVENT_DESTROYING);
        each->public.scopes = NULL;
    }
}

void heap_free(neap_heap *heap) {
    const neap_hooks hooks = heap->options.hooks;
    struct allocator *const tables = &heap->memory.tables;
    cycle_free(heap);
    roots_free(&heap->roots);
    for (struct local *local; (local = heap->spaces.first) != NULL;) {
        heap->spaces.first = local->next;
        fiber_release(&local->first_fiber);
        young_free(local);
        table_free(tables, local != (struct local *)(heap + 1) ? local : NULL,
                   sizeof(struct mutator));
    }
    VECTOR_FREE(tables, heap->spaces.fibers.items);
    pool_free(tables, &heap->spaces.small_stacks);
    for (size_t id = 0; id < heap->functions.items.count; id++) {
        neap_function_release(id_item(&heap->functions, id));
    }
    VECTOR_FREE(tables, heap->functions.items);
    layouts_free(&heap->layouts);
    address_map_release(&heap->memory.map);
    host_reallocate(&hooks, heap, FIRST_BYTES, 0);
}

struct mutator *mutator_new(neap_heap *heap, neap_error *error) {
    const uint32_t count = heap->spaces.local_count;
    if (count == heap->options.max_mutators) {
        error_set(error, NEAP_BAD_ARGUMENT,
                  "the heap already has the %u mutator%s that its option 'max_mutators' allows",
                  count, count == 1 ? "" : "s");
        return NULL;
    }
    struct mutator *const m = table_new(&heap->memory.tables, sizeof *m);
    if (m != NULL && mutator_start(m, heap)) {
        m->is_dormant = true;
        m->idle = UINT32_MAX;
        m->state = MUTATOR_DETACHED;
        return m;
    }
    table_free(&heap->memory.tables, m, sizeof *m);
    /* There is no mutator to poll with, so another is asked to collect. */
    heap->pacer.full_wanted = true;
    error_set(error, NEAP_OUT_OF_MEMORY, "out of memory for a mutator: %s",
              denial_cause(heap, heap->memory.denial.by).text);
    return NULL;
}

/* Its regions and its log stay as they are, for the next collection or the next thread. */
void neap_mutator_detach(neap_mutator *mutator) {
    struct mutator *const m = inner(mutator);
    struct fiber *const first_fiber = &m->local.first_fiber;
    LOCKED(m);
    mutator_wake(m);
    mutator->scopes = NULL;
    m->finalizing = false;
    m->holds = 0;
    m->refusals = (struct refusals){0};
    m->local.pending = NULL;
    neap_coroutine_switch(mutator, NULL);
    neap_fiber_switch(mutator, &first_fiber->public);
    first_fiber->public.owner = NULL;
    first_fiber->watermark = 0;
    mutator->frame = first_fiber->public.frames;
    young_raise_floor(&m->local);
    mutator_steer(m);
    world_leave(m, MUTATOR_DETACHED, NEAP_NO_SLOTS);
}

neap_mutator *neap_heap_mutator(neap_heap *heap) {
    return &first_mutator(heap)->public;
}

neap_step neap_heap_step(const neap_heap *heap) {
    return heap->options.step;
}

neap_heap *neap_mutator_heap(const neap_mutator *mutator) {
    return inner(mutator)->heap;
}

void neap_mutator_set_context(neap_mutator *mutator, void *context) {
    inner(mutator)->context = context;
}

void *neap_mutator_context(const neap_mutator *mutator) {
    return inner(mutator)->context;
}

const neap_error *neap_last_error(const neap_mutator *mutator) {
    return &inner(mutator)->error;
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
