/* The lock on a heap that several threads share. On any other heap it does nothing.
 *
 * It guards all that is not in a mutator. Its holder may take it again, and never holds it while
 * the client runs, but for callbacks that may not call the library. */
#ifndef GC_BASE_LOCK_H
#define GC_BASE_LOCK_H

#include <neap/base.h>

#include <pthread.h>

/* Whether its holder has the other mutators stopped. */
enum stop_state {
    STOP_NONE,
    STOP_WANTED, /* each is to stop at its next safepoint */
    STOP_REACHED,
};

struct lock {
    bool is_shared;
    enum stop_state stop; /* read without the lock */
    uint32_t depth;
    pthread_t owner;      /* read without the lock */
    neap_mutator *acting; /* whose state the holder may change, if anyone's */
    pthread_mutex_t mutex;
};

void lock_start(struct lock *lock, bool is_shared, neap_mutator *acting);
void lock_free(struct lock *lock);

/* `acting` is the calling thread's mutator, or null if that is not known. */
void lock_take_shared(struct lock *lock, neap_mutator *acting);
void lock_release_shared(struct lock *lock);
#define NO_DEADLINE UINT64_MAX

/* Gives up the lock until `changed` is signalled. Returns false if the deadline comes first, by the
 * clock of os_nanoseconds. */
bool lock_wait(struct lock *lock, pthread_cond_t *changed, uint64_t deadline);

static inline struct lock *lock_take(struct lock *lock, neap_mutator *acting) {
    if (NEAP_UNLIKELY(lock->is_shared)) {
        lock_take_shared(lock, acting);
        return lock;
    }
    return NULL;
}

static inline void lock_release(struct lock *const *taken) {
    if (NEAP_UNLIKELY(*taken != NULL)) {
        lock_release_shared(*taken);
    }
}

/* Holds the lock until the end of the block. */
#define WITH_LOCK(which, acting)                                                                   \
    __attribute__((cleanup(lock_release), unused)) struct lock *const locked_ =                    \
        lock_take(which, acting)

/* For the few fields that are read without the lock. */
#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELAXED)

#endif
