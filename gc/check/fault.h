/* What a check has found, and the words in which it names objects and slots. */
#ifndef GC_CHECK_FAULT_H
#define GC_CHECK_FAULT_H

#include "gc/runtime/heap.h"

enum fault_kind {
    FAULT_NONE,
    FAULT_NO_MEMORY, /* for the check itself, which then says nothing about the heap */
    FAULT_CORRUPT_HEAP,
    FAULT_BAD_REFERENCE,
    FAULT_STALE_REFERENCE,
    FAULT_STALE_USE,
    FAULT_MISSING_BARRIER,
    FAULT_NOT_HANDED,
    FAULT_UNDECLARED_REFERENCE,
    FAULT_UNBALANCED_FRAME,
    FAULT_UNBALANCED_SCOPE,
    FAULT_IGNORED_FAILURE,
    FAULT_DEAD_SLOT,
    FAULT_NOT_PUBLISHED,
    FAULT_BLOCKED_MUTATOR,
    FAULT_MISSING_STACK_MAP,
};

/* Returned by value, so that it can be an argument of a message. */
struct phrase {
    char text[200];
};

struct fault {
    enum fault_kind kind;
    const neap_object *holder; /* the object at fault, if there is one */
    uintptr_t target;          /* the address that it holds or that was used, if there is one */
    struct phrase slot;        /* that holds it */
    char message[NEAP_MESSAGE_BYTES];
};

/* Keeps the first fault. Returns false, which is what a check that fails returns. */
__attribute__((format(printf, 3, 4), cold)) bool
fault_set(struct fault *fault, enum fault_kind kind, const char *format, ...);

static inline bool fault_no_memory(struct fault *fault) {
    return fault_set(fault, FAULT_NO_MEMORY, "out of memory for the verifier");
}

enum strength {
    STRENGTH_STRONG,
    STRENGTH_EPHEMERON, /* its key or its value: strong until a full collection decides */
    STRENGTH_WEAK,
};

/* A slot that a tracer was told of. */
struct edge {
    const neap_object *holder; /* null for a root */
    const neap_word *slot;
    neap_repr repr;
    enum strength strength;
    uintptr_t target;
};

/* "'Pair' at 0x..." */
struct phrase name_object(const neap_heap *heap, const neap_object *object);
/* The dotted path to word `index` among some fields. It is empty if none covers that word. */
struct phrase name_field(const neap_layout_spec *spec, size_t index);
/* "field 'left'", "element 3" or "word 2", for a word of a payload. */
struct phrase name_word(const neap_layout *layout, size_t index);
/* The frame whose local or client word `slot` is, or null. */
const neap_frame *frame_holding(const struct mutator *m, const struct fiber *fiber,
                                const neap_word *slot);
struct phrase name_local(const struct fiber *fiber, const neap_frame *frame, const neap_word *slot,
                         const char *function);
/* A field and its object, a local and its function, or the kind of root. */
struct phrase name_slot(struct mutator *m, const struct edge *edge, neap_slots handed);

/* `is_object` is false if the edge's target has died or moved since. */
void fault_missing_barrier(struct fault *fault, struct mutator *m, const struct edge *edge,
                           bool is_object);

/* The fiber that `object` is, or null. */
const struct fiber *as_fiber(const struct mutator *m, const neap_object *object);

/* The fiber among whose frames the edge's slot lies, or null. */
static inline const struct fiber *edge_stack(const struct mutator *m, const struct edge *edge) {
    const struct fiber *const fiber = as_fiber(m, edge->holder);
    return fiber != NULL && edge->slot != (const neap_word *)&fiber->public.owner ? fiber : NULL;
}

/* Whether word `index` of a fiber's stack is of a frame that has run since a minor collection. */
static inline bool stack_word_ran(const struct fiber *fiber, size_t index) {
    return fiber->ran && index >= frame_base(&fiber->public.frames[fiber->watermark]);
}

static inline bool slots_hold(neap_slots slots, const neap_word *slot) {
    return (uintptr_t)slot - (uintptr_t)slots.words <
           slots.count * neap_repr_stride(slots.repr) * sizeof *slot;
}

#endif
