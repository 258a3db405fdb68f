/* What a check has found. */
#ifndef GC_CHECK_FAULT_H
#define GC_CHECK_FAULT_H

#include "gc/check/edge.h"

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

/* Notes whom a fault concerns, and returns the name of the slot. */
const char *fault_blame(struct fault *fault, struct mutator *m, const struct edge *edge,
                        neap_slots handed);
/* `is_object` is false if the edge's target has died or moved since. Returns false. */
bool fault_missing_barrier(struct fault *fault, struct mutator *m, const struct edge *edge,
                           bool is_object);

#endif
