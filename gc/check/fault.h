/* What a check has found, and the words in which it names objects and slots. */
#ifndef GC_CHECK_FAULT_H
#define GC_CHECK_FAULT_H

#include "gc/heap/heap.h"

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

/* A slot that a tracer was told of. */
struct edge {
    const neap_object *holder; /* null for a root */
    const neap_word *slot;
    neap_repr repr;
    bool weak;
    uintptr_t target;
};

/* "'Pair' at 0x..." */
struct phrase name_object(const neap_heap *heap, const neap_object *object);
/* "field 'left'", "element 3" or "word 2", for a word of a payload. */
struct phrase name_word(const neap_layout *layout, size_t index);
/* A field and its object, a local and its function, or the kind of root. */
struct phrase name_slot(struct mutator *m, const struct edge *edge, neap_slots handed);

/* The fiber that `object` is, or null. */
const struct fiber *as_fiber(const struct mutator *m, const neap_object *object);

static inline bool slots_hold(neap_slots slots, const neap_word *slot) {
    return (uintptr_t)slot - (uintptr_t)slots.words <
           slots.count * neap_repr_stride(slots.repr) * sizeof *slot;
}

#endif
