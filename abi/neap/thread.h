/* Several mutators on one heap, and threads that help to mark.
 *
 * A heap made with `max_mutators` above one is shared. A mutator is used by one thread at a time,
 * and a collection waits until every other mutator is at a safepoint or has stepped out. On a
 * shared heap neap_heap_walk, neap_heap_verify, neap_object_base and neap_finalizers_queue_all are
 * safepoints too.
 *
 * The memory model is C11's. A reference passes between threads as any other data does: under a
 * lock, or through the atomic operations below. It must pass through a slot that is written with
 * the barrier, since that is how a frame learns that its objects are no longer its own. */
#ifndef NEAP_THREAD_H
#define NEAP_THREAD_H

#include <neap/barrier.h>

NEAP_BEGIN_DECLS

/* Another mutator, which is running. `name` is copied, and names it if it holds up a collection.
 * Waits for any collection to end, so a thread that has a mutator steps out first. Returns null
 * with the cause in `error`, which may be null. */
NEAP_API neap_mutator *neap_mutator_attach(neap_heap *heap, const char *name, neap_error *error);

/* Ends the mutator's frames and scopes, and frees its place. What it allocated lives on. */
NEAP_API void neap_mutator_detach(neap_mutator *mutator);

/* A safepoint that lasts until neap_mutator_step_in, for a call that may block. In between, the
 * thread may touch only the scalars of objects that are pinned, or stable and rooted. */
NEAP_API void neap_mutator_step_out(neap_mutator *mutator);
/* Waits for any collection to end. */
NEAP_API void neap_mutator_step_in(neap_mutator *mutator);

/* Sequentially consistent operations on a slot of any one-word representation, with the barrier.
 * None of them collects. */
NEAP_INLINE neap_word neap_atomic_load(const neap_word *slot) {
    return __atomic_load_n(slot, __ATOMIC_SEQ_CST);
}

/* Returns the old word. */
NEAP_API neap_word neap_atomic_exchange(neap_mutator *mutator, neap_word *slot, neap_word word,
                                        neap_repr repr);

NEAP_INLINE void neap_atomic_store(neap_mutator *mutator, neap_word *slot, neap_word word,
                                   neap_repr repr) {
    neap_atomic_exchange(mutator, slot, word, repr);
}

/* Stores `word` if the slot holds `*expected`. Otherwise returns false, with its word there. */
NEAP_API bool neap_atomic_compare_exchange(neap_mutator *mutator, neap_word *slot,
                                           neap_word *expected, neap_word word, neap_repr repr);

/* Lends the calling thread, which must not have a running mutator, to the heap's marking until it
 * is dismissed. Returns NEAP_BAD_ARGUMENT at once if the heap has all the markers it can. */
NEAP_API neap_status neap_heap_lend_marker(neap_heap *heap);

/* Ends parallel marking for good: every lent thread returns, as does any that comes later. Call it,
 * and join those threads, before destroying a heap that one of them may not have reached yet. */
NEAP_API void neap_heap_dismiss_markers(neap_heap *heap);

/* For a shared heap, these come before and after fork. The first is a safepoint that holds every
 * other mutator still. In the child they are all detached. */
NEAP_API void neap_fork_prepare(neap_mutator *mutator);
NEAP_API void neap_fork_parent(neap_mutator *mutator);
NEAP_API void neap_fork_child(neap_mutator *mutator);

NEAP_END_DECLS

#endif
