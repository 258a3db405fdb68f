/* Fibers: a value stack and its frames, with no C stack.
 *
 * A fiber is a stable heap object, so it is kept by an ordinary reference and collected when it is
 * abandoned. The mutator's first fiber and the running one are roots. */
#ifndef NEAP_FIBER_H
#define NEAP_FIBER_H

#include <neap/base.h>

NEAP_BEGIN_DECLS

/* Clients read these members. Beyond `owner`, they are current only while the fiber is suspended:
 * for the running one, see the mutator. */
struct neap_fiber {
    neap_object *owner; /* a strong reference that is the client's, written through the barrier */
    neap_word *stack;
    neap_frame *frames; /* its base frame; always current */
    neap_frame *frame;  /* its innermost frame */
};

/* A suspended fiber with only its base frame. Fails, and may collect, as an allocation does. */
NEAP_API neap_fiber *neap_fiber_new(neap_mutator *mutator);

NEAP_API neap_fiber *neap_fiber_current(const neap_mutator *mutator);

/* Suspends the running fiber and resumes `fiber`, in O(1). What the open frames of either have
 * allocated is left to the next minor collection, so values may be copied between the two stacks
 * with plain stores to the innermost frame of the one that is running. Never collects. */
NEAP_API void neap_fiber_switch(neap_mutator *mutator, neap_fiber *fiber);

/* The value stack of any fiber, running or not. */
NEAP_API neap_word *neap_fiber_stack(const neap_mutator *mutator, const neap_fiber *fiber);

NEAP_END_DECLS

#endif
