/* More threads than cores take turns.
 *
 * A collection must wait until every running thread has had a core, so it is cheaper to keep the
 * surplus stopped. Each thread that starts a turn gets the next ticket, and the holders of the last
 * few, one for each core, go straight on after a collection. The others queue. The first of those
 * starts its turn when cores fall free, or else after a few milliseconds.
 *
 * Everything here needs the heap's lock. */
#ifndef GC_RUNTIME_TURNS_H
#define GC_RUNTIME_TURNS_H

#include "gc/base/lock.h"

struct world;
struct queuer;

struct turns {
    uint32_t cores;
    uint64_t tickets;
    struct queuer *first;
    struct queuer *last;
};

static inline bool turns_ticket_is_current(const struct turns *turns, uint64_t ticket) {
    return ticket != 0 && turns->tickets - ticket < turns->cores;
}

/* Queues, and returns with a new ticket, at a time when the mutators are not stopped. */
uint64_t turns_await(struct world *world, struct lock *lock);
/* After a stop has ended, or a mutator has ceased to run. */
void turns_fill_cores(struct world *world);

#endif
