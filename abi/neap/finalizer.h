/* Finalizers: queued by a full collection, and run only where the client drains the queue.
 *
 * A collection finds every finalizable object that is dead, whether or not another reaches it,
 * keeps all that they reach, and queues them newest attachment first, behind those of earlier
 * collections. Each attachment runs once. */
#ifndef NEAP_FINALIZER_H
#define NEAP_FINALIZER_H

#include <neap/base.h>

NEAP_BEGIN_DECLS

/* May allocate, collect, keep the object or attach again. `object` is not rooted for it. */
typedef void neap_finalizer(neap_mutator *mutator, neap_object *object, void *context);

/* Counts as an escape from every frame. May fail for room. Never collects. */
NEAP_API neap_status neap_finalizer_attach(neap_mutator *mutator, neap_object *object,
                                           neap_finalizer *finalize, void *context);

/* How many are queued. */
NEAP_API size_t neap_finalizers_pending(const neap_mutator *mutator);

/* Runs up to `most` of them, and returns how many it ran: none when called from a finalizer. */
NEAP_API size_t neap_finalizers_run(neap_mutator *mutator, size_t most);

/* Queues every attached finalizer, of live objects too, for a runtime that is shutting down. */
NEAP_API void neap_finalizers_queue_all(neap_mutator *mutator);

NEAP_END_DECLS

#endif
