/* What keeps objects alive from outside the heap, and the objects whose deaths matter. */
#ifndef GC_TRACE_ROOTS_H
#define GC_TRACE_ROOTS_H

#include "gc/util/containers.h"

#include <neap/finalizer.h>
#include <neap/roots.h>

struct mutator;

struct root_callback {
    neap_root_function *trace;
    void *context;
    char *name;                                             /* or null */
    bool (*is_traceable)(struct mutator *m, void *context); /* optional: sets the error if not */
};

struct finalizer {
    neap_object *object;
    struct finalizer *next;
    neap_finalizer *finalize;
    void *context;
};

struct roots {
    struct map globals; /* from the first slot to the count and the representation */
    struct map statics;
    struct map pins; /* of stable objects, with their counts */
    struct pool handles;
    VECTOR(struct root_callback) callbacks;
    /* For reports, and not charged: from a global's first slot, or a handle, to a string. */
    struct map names;
    const struct root_callback *running; /* or null */
    VECTOR(neap_object *) droppable;     /* those with a drop or owned_bytes */
    struct pool finalizers;
    struct finalizer *attached;  /* newest first */
    struct finalizer *condemned; /* found dead, in order, until weak slots are cleared */
    struct finalizer *queued;
    struct finalizer *last_queued;
    size_t queued_count;
};

static inline void *const *scope_addresses(const neap_scope *scope) {
    return scope->kind == NEAP_SCOPE_WITH_SITE ? (void *const *)(scope + 1) : scope->addresses;
}

/* A young pin's value is its count, and this once a collection has left the object in place. From
 * then on references to it are not all logged, so it stays until a full collection. */
#define PIN_LEFT_BEHIND ((uint64_t)1 << 63)

/* Needs the lock. */
bool roots_add(struct mutator *m, struct root_callback callback);
/* Returns false, with the error set, if a callback would miss some of its roots just now. */
bool roots_can_be_found(struct mutator *m);

/* Roots that are written with no barrier, but for the stacks: every collection reads them. */
void roots_trace_unlogged(struct mutator *m, neap_slots handed, neap_tracer *tracer);
/* Globals and handles, which are written through the barrier. */
void roots_trace_outside(const struct roots *roots, neap_tracer *tracer);
neap_slots global_slots(const struct map_entry *entry);
/* The name that was given to a global or a handle, or null. */
const char *root_name(const struct roots *roots, const void *first);
/* Every root, the running stack included. Objects that are pinned are reported, but as copies. */
void roots_trace_all(struct mutator *m, neap_slots handed, neap_tracer *tracer);
/* The innermost frame's locals and scopes. */
void roots_trace_frame(struct mutator *m, neap_tracer *tracer);
/* Runs the remaining drops, and frees every table. */
void roots_free(neap_heap *heap);

void finalizers_trace(struct finalizer *first, neap_tracer *tracer);
/* Sets aside the finalizers of the objects that marking did not reach. */
void finalizers_condemn(neap_heap *heap);
void finalizers_queue_condemned(struct roots *roots);
/* Drops the objects that marking did not reach, and counts what the others own. */
void drop_dead(neap_heap *heap);
/* Forgets the young pins that were released, before a full collection. */
void pins_forget_released(struct mutator *m);

#endif
