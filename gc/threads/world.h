/* The lock on a shared heap, and stopping all of its mutators. On any other heap these do nothing.
 *
 * The lock guards all that is not in a mutator. It may be taken again by its holder, and is never
 * held while the client runs, but for callbacks that may not call the library. A mutator's own
 * state is read or written by others only while it is stopped. */
#ifndef GC_THREADS_WORLD_H
#define GC_THREADS_WORLD_H

#include <neap/base.h>

#include <pthread.h>

struct mutator;

enum mutator_state {
    MUTATOR_RUNNING,
    MUTATOR_STOPPED, /* at a safepoint, or stepped out */
    MUTATOR_DETACHED,
};

struct world {
    bool shared;
    bool stop_wanted; /* read without the lock */
    bool stopped;
    uint32_t made; /* mutators, detached ones included: their regions outlast them */
    uint32_t lock_depth;
    uint32_t stop_depth;
    uint32_t waiting;     /* threads, for the present or the last stop to end */
    pthread_t lock_owner; /* read without the lock */
    /* Whose state the lock's holder may change, if anyone's. */
    struct mutator *acting;
    struct mutator *stopper;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
};

void world_start(struct world *world, bool shared);
void world_free(struct world *world);

/* `m` is the calling thread's mutator, or null if that is not known. */
void world_lock_slow(struct world *world, struct mutator *m);
void world_unlock_slow(struct world *world);

/* A safepoint, at which `handed` are roots. It returns with the lock, and every other mutator
 * stopped; another's collection may have come first. */
void world_stop_slow(struct mutator *m, neap_slots handed);
void world_resume_slow(struct mutator *m);
/* A safepoint that only lets another mutator's collection take place. */
void world_yield(struct mutator *m, neap_slots handed);

/* These two need the lock. The first stops or detaches the caller's mutator. */
void world_leave(struct mutator *m, enum mutator_state state, neap_slots handed);
void world_await_resumption(struct world *world);

static inline struct world *world_lock(struct world *world, struct mutator *m) {
    if (NEAP_UNLIKELY(world->shared)) {
        world_lock_slow(world, m);
        return world;
    }
    return NULL;
}

static inline void world_unlock(struct world *const *locked) {
    if (NEAP_UNLIKELY(*locked != NULL)) {
        world_unlock_slow(*locked);
    }
}

static inline void world_resume(struct mutator *const *stopper) {
    if (NEAP_UNLIKELY(*stopper != NULL)) {
        world_resume_slow(*stopper);
    }
}

/* Each of these lasts until the end of the block. */
#define LOCKED_AS(heap, m)                                                                         \
    __attribute__((cleanup(world_unlock), unused)) struct world *const locked_ =                   \
        world_lock(&(heap)->world, m)
#define LOCKED(m) LOCKED_AS((m)->heap, m)
#define STOPPED(m, handed)                                                                         \
    __attribute__((cleanup(world_resume), unused)) struct mutator *const stopper_ =                \
        (m)->heap->world.shared ? (world_stop_slow(m, handed), (m)) : NULL

#define EACH_MUTATOR(each, heap)                                                                   \
    for (struct mutator *each = (heap)->first; (each) != NULL; (each) = (each)->next)

/* For the few fields that are read without the lock. */
#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELAXED)

#endif
