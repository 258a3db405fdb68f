/* What keeps objects alive from outside the heap, and the objects whose deaths matter. */
#ifndef GC_TRACE_ROOTS_H
#define GC_TRACE_ROOTS_H

#include "gc/layout/tracer.h"
#include "gc/spaces/local.h"

#include <neap/finalizer.h>
#include <neap/roots.h>

struct root_callback {
    neap_root_function *trace;
    void *context;
    char *name; /* or null */
    bool (*is_traceable)(void *context,
                         neap_error *error); /* optional: whether it could just now */
};

struct finalizer {
    neap_object *object;
    struct finalizer *next;
    neap_finalizer *finalize;
    void *context;
};

/* Finalizers in the order in which they are to run. */
struct finalizer_queue {
    struct finalizer *first;
    struct finalizer *last;
    size_t count;
};

/* How far a sliced cycle has read the roots that have the barrier. */
struct roots_walk {
    struct pool_chunk *chunk; /* of handles */
    size_t word;              /* of that, and then of the global with `global` as its key */
    uint64_t global;
    struct map_walk globals;
    struct map_walk pins;
    struct finalizer *finalizer; /* the last queued one that was read, or null */
    bool is_over;
};

struct roots {
    struct spaces *spaces;
    struct map globals; /* from the first slot to the count and the representation */
    struct map statics;
    struct map pins; /* of stable objects, with their counts */
    struct pool handles;
    VECTOR(struct root_callback) callbacks;
    struct map callback_places; /* from a hash of one to where a search for it had best start */
    /* For reports, and not charged: from a global's first slot, or a handle, to a string. */
    struct map names;
    const struct root_callback *running; /* or null */
    VECTOR(neap_object *) droppable;     /* with a drop or owned_bytes; null where drop_dead is */
    struct pool finalizers;
    struct finalizer *attached;       /* newest first */
    struct finalizer_queue condemned; /* found dead, until weak slots are cleared */
    struct finalizer_queue queued;
    struct roots_walk walk;
};

/* A value on its way into an object, which is a root while its allocation collects. Nothing moves
 * at step 1, where that happens. */
struct pending_value {
    const neap_layout *layout; /* null while the descriptor is yet to be registered */
    size_t len;
    const neap_word *words;
    size_t bytes;
    const neap_layout *boxed; /* of the value, if the object is a box */
    const neap_descriptor *descriptor;
    neap_word *stand_in; /* the header of a copy that a trace function can be given, or null */
};

/* A young pin's value is its count, and this once a collection has left the object in place. From
 * then on references to it are not all logged, so it stays until a full collection. */
#define PIN_LEFT_BEHIND ((uint64_t)1 << 63)

enum {
    PIN_WORDS = 256 /* that take as long to scan as such an object costs each minor collection */
};

static inline neap_tracer tracer_for(struct local *local, const struct tracer_class *class) {
    return (neap_tracer){
        .class = class, .layouts = local->spaces->layouts, .mutator = &local->public};
}

static inline void *const *scope_addresses(const neap_scope *scope) {
    return scope->kind == NEAP_SCOPE_WITH_SITE ? (void *const *)(scope + 1) : scope->addresses;
}

static inline neap_slots global_slots(const struct map_entry *entry) {
    return neap_slots_of((void *)entry->key, (uint32_t)entry->value,
                         (neap_repr)(entry->value >> 32));
}

/* Returns false, with `error` set, if a callback would miss some of its roots just now. */
bool roots_can_be_found(const struct roots *roots, neap_error *error);
/* Roots that are written with no barrier, but for the stacks: every collection reads them. */
void roots_trace_unlogged(struct roots *roots, neap_tracer *tracer);
/* Globals and handles, which are written through the barrier. */
void roots_trace_outside(const struct roots *roots, neap_tracer *tracer);
/* The roots whose changes a sliced cycle is not shown, the running stacks included. */
void roots_trace_unwatched(struct roots *roots, neap_tracer *tracer);
/* A walk of the others. Each call reports a few hundred more, or returns false if none is left. */
void roots_start_walk(struct roots *roots);
bool roots_walk_on(struct roots *roots, neap_tracer *tracer);
/* Every root. Objects that are pinned are reported, but as copies. */
void roots_trace_all(struct roots *roots, neap_tracer *tracer);
/* The innermost frame's locals and scopes. */
void roots_trace_frame(struct local *local, neap_tracer *tracer);
/* Gives back what its tables no longer need, as pool_shrink does. The logs must be empty. */
bool roots_shrink(struct roots *roots, size_t cells);
/* Runs the remaining drops, and frees every table. */
void roots_free(struct roots *roots);

/* The table that holds an object's pin, if it has one. */
struct map *pins_of(struct roots *roots, const neap_object *object);
void pin_forget(struct roots *roots, struct map_entry *pin);
/* Forgets the young pins that were released, before a full collection, and counts them. */
size_t pins_forget_released(struct roots *roots, struct local *local);

void finalizers_trace(struct finalizer *first, neap_tracer *tracer);
/* Sets aside those whose objects were found dead, among `count` attached ones from `link` on.
 * Returns where to go on, or null at the end. */
struct finalizer **finalizers_condemn(struct roots *roots, struct finalizer **link, size_t count);
void finalizers_queue_condemned(struct roots *roots);
void finalizers_queue_all(struct roots *roots);
/* Takes the first out of the queue, if there is one. */
bool finalizers_dequeue(struct roots *roots, struct finalizer *finalizer);

/* Runs the object's drop, and returns whether it has one. */
bool drop_object(const struct roots *roots, neap_object *object);

/* How far drop_dead has got. It starts as zero. */
struct dropping {
    size_t next;
    size_t kept;
    size_t owned; /* bytes, by those that were kept */
};

/* Goes on dropping the objects that were found dead, and returns whether all are done. */
bool drop_dead(struct roots *roots, struct dropping *dropping, size_t steps);

#endif
