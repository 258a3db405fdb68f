/* A heap's mutators: attaching and detaching them, and steering their inline paths. */
#include "gc/check/checker.h"
#include "gc/heap/heap.h"
#include "gc/profile/profile.h"

#include <stdio.h>

void mutator_steer(struct mutator *m) {
    neap_mutator *const public = &m->public;
    const struct space *const space = &m->heap->space;
    const bool active = m->young.active;
    const bool is_inline = !refusals_watch_objects(&m->refusals);
    public->limit = active && is_inline ? m->young.arena_limit : NULL;
    /* A client at step 1 need never poll, so a collection that is due must stop its allocations. */
    runs_publish(m, !active && is_inline && m->heap->pacer.trigger != 0);
    public->weak_guard = m->heap->cycle.phase == PHASE_CLEARING;
    public->lane_mask = active ? UINTPTR_MAX : 0;
    /* With nothing to watch for, the barrier watches one address that no object has. */
    const size_t first = m->heap->cycle.phase == PHASE_MARKING ? 0
                         : active                              ? space->stable_bytes
                                                               : space->object_bytes + 8;
    public->young_base = (uintptr_t)space->base + first;
    public->young_span = size_less(space->object_bytes, first);
    OBSERVE(m, EVENT_STEER);
}

neap_status mutator_start(struct mutator *m, neap_heap *heap) {
    m->heap = heap;
    const neap_layout *const fiber_layout = neap_descriptor_layout(&m->public, &fiber_descriptor);
    if (fiber_layout == NULL || !fiber_start(heap, &m->first_fiber)) {
        return NEAP_OUT_OF_MEMORY;
    }
    /* Each mutator counts its hashes from a different start. */
    m->next_hash = (uint64_t)heap->world.made << 48;
    young_start(m, heap->world.made++);
    m->first_fiber_header = fiber_layout->header;
    m->public.nanbox_address_mask = heap->layouts.decodings[NEAP_REPR_NANBOX].keep;
    m->public.reset_credit = RESET_CREDIT;
    m->allocated_at_full = UINT64_MAX;
    fiber_resume(m, &m->first_fiber);
    struct mutator **link = &heap->first;
    while (*link != NULL) {
        link = &(*link)->next;
    }
    *link = m;
    return NEAP_OK;
}

void mutator_free(struct mutator *m) {
    fiber_release(&m->first_fiber);
    young_free(m);
}

struct mutator *young_owner(const neap_heap *heap, const void *address) {
    struct mutator *owner = heap->first;
    while (owner->next != NULL &&
           (const char *)address >= owner->next->young.regions[0].span.base) {
        owner = owner->next;
    }
    return owner;
}

static struct mutator *find_place(neap_heap *heap, neap_error *error) {
    EACH_MUTATOR(each, heap) {
        if (each->state == MUTATOR_DETACHED) {
            return each;
        }
    }
    if (heap->world.made == heap->options.max_mutators) {
        error->status = NEAP_BAD_ARGUMENT;
        snprintf(error->message, sizeof error->message,
                 "the heap already has the %u mutator%s that its option 'max_mutators' allows",
                 heap->world.made, heap->world.made == 1 ? "" : "s");
        return NULL;
    }
    struct mutator *const m = table_new(heap, sizeof *m);
    if (m == NULL || mutator_start(m, heap) != NEAP_OK) {
        table_free(heap, m, sizeof *m);
        *error = (neap_error){NEAP_OUT_OF_MEMORY, "out of memory for a mutator"};
        return NULL;
    }
    checker_attach(m);
    profile_attach(m);
    young_set_active(m, heap->stint.uses_regions);
    return m;
}

neap_mutator *neap_mutator_attach(neap_heap *heap, const char *name, neap_error *error) {
    neap_error ignored;
    LOCKED_AS(heap, NULL);
    world_await_resumption(&heap->world);
    struct mutator *const m = find_place(heap, error != NULL ? error : &ignored);
    if (m == NULL) {
        return NULL;
    }
    m->state = MUTATOR_RUNNING;
    m->context = NULL;
    snprintf(m->name, sizeof m->name, "%s", name != NULL ? name : "(unnamed)");
    return &m->public;
}

/* Its regions and its log stay as they are, for the next collection or the next thread. */
void neap_mutator_detach(neap_mutator *mutator) {
    struct mutator *const m = inner(mutator);
    LOCKED(m);
    mutator->scopes = NULL;
    m->finalizing = false;
    m->holds = 0;
    m->refusals = (struct refusals){0};
    pending_release(m);
    neap_fiber_switch(mutator, &m->first_fiber.public);
    m->first_fiber.public.owner = NULL;
    m->first_fiber.watermark = 0;
    mutator->frame = m->first_fiber.public.frames;
    young_raise_floor(m);
    world_leave(m, MUTATOR_DETACHED, NEAP_NO_SLOTS);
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
