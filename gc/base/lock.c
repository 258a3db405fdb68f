/* A mutex that its holder may take again, and that can wait at any depth. */
#include "gc/base/lock.h"

#include <errno.h>
#include <time.h>

void lock_start(struct lock *lock, bool is_shared, neap_mutator *acting) {
    /* It is held briefly, so a waiter does better to spin for a moment than to sleep. */
    *lock = (struct lock){
        .is_shared = is_shared, .acting = acting, .mutex = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP};
}

void lock_free(struct lock *lock) {
    pthread_mutex_destroy(&lock->mutex);
    *lock = (struct lock){0};
}

void lock_take_shared(struct lock *lock, neap_mutator *acting) {
    const pthread_t self = pthread_self();
    if (!pthread_equal(LOAD(lock->owner), self)) {
        pthread_mutex_lock(&lock->mutex);
        STORE(lock->owner, self);
        lock->acting = acting;
    }
    lock->depth++;
}

void lock_release_shared(struct lock *lock) {
    if (--lock->depth == 0) {
        STORE(lock->owner, (pthread_t)0);
        pthread_mutex_unlock(&lock->mutex);
    }
}

/* A thread that was cancelled here would leave the heap locked for good. */
bool lock_wait(struct lock *lock, pthread_cond_t *changed, uint64_t deadline) {
    const struct timespec time = {(time_t)(deadline / 1000000000), (long)(deadline % 1000000000)};
    const uint32_t depth = lock->depth;
    neap_mutator *const acting = lock->acting;
    int cancellation = 0;
    lock->depth = 0;
    STORE(lock->owner, (pthread_t)0);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    const int result = deadline != NO_DEADLINE
                           ? pthread_cond_clockwait(changed, &lock->mutex, CLOCK_MONOTONIC, &time)
                           : pthread_cond_wait(changed, &lock->mutex);
    pthread_setcancelstate(cancellation, NULL);
    STORE(lock->owner, pthread_self());
    lock->depth = depth;
    lock->acting = acting;
    return result != ETIMEDOUT;
}
