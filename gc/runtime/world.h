/* Stopping all of a shared heap's mutators. On any other heap there is nothing to stop.
 *
 * A mutator's own state is read or written by others only while it is stopped. */
#ifndef GC_RUNTIME_WORLD_H
#define GC_RUNTIME_WORLD_H

#include "gc/runtime/turns.h"

struct mutator;

enum mutator_state {
    MUTATOR_RUNNING,
    MUTATOR_STOPPED, /* at a safepoint, or stepped out */
    MUTATOR_DETACHED,
};

struct world {
    uint32_t stop_depth;
    uint32_t waiting; /* threads, for the present or the last stop to end */
    struct mutator *stopper;
    pthread_cond_t all_stopped;
    pthread_cond_t resumed;
    pthread_cond_t all_gone_on;
    uint64_t stops; /* that have ended */
    uint32_t
        sharers; /* of the nursery: the mutators that have run since the last collection but one */
    uint32_t running;
    struct turns turns;
    uint32_t held_up; /* by the last stop */
    /* What the dormant mutators add to the statistics. */
    size_t dormant_in_use;
    uint64_t dormant_allocated;
};

void world_start(neap_heap *heap, struct mutator *acting);
void world_free(neap_heap *heap);

/* With the threads that are about to go on. */
static inline uint32_t world_count_running(const struct world *world) {
    return world->running + world->waiting;
}

/* For a thread that was counted as waiting. */
void world_go_on(struct world *world);

/* What ends a stop. */
struct stop {
    struct mutator *m;
    neap_slots handed_before;
};

/* A safepoint, at which `handed` are roots until the stop ends. It returns with the lock, and every
 * other mutator stopped; another's collection may have come first. */
struct stop world_stop(struct mutator *m, neap_slots handed);
void world_resume(const struct stop *stop);
/* A safepoint that only lets another mutator collect, or have its turn. */
void world_yield(struct mutator *m, neap_slots handed);

/* For a mutator that has filled its share of the nursery: a safepoint that lets any others that are
 * waiting for a core fill theirs first. Returns whether one of them has collected. */
bool world_let_others_allocate(struct mutator *m, neap_slots handed);

/* A mutator that has not run for some collections becomes dormant, and minor ones pass over it. All
 * three need the lock, and the first needs the mutators stopped. */
void world_count_idle(neap_heap *heap);
void mutator_wake(struct mutator *m);
/* Makes a mutator that was stopped or detached a running one. */
void world_join(struct mutator *m);

/* These two need the lock. The first stops or detaches the caller's mutator. */
void world_leave(struct mutator *m, enum mutator_state state, neap_slots handed);
void world_await_resumption(neap_heap *heap);

/* Each of these lasts until the end of the block. */
#define LOCKED(m) WITH_LOCK(&(m)->heap->memory.lock, (neap_mutator *)&(m)->public)
#define STOPPED(m, handed)                                                                         \
    __attribute__((cleanup(world_resume), unused)) const struct stop stop_ = world_stop(m, handed)

#endif
