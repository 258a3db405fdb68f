/* Cooperative safepoints. No signal is sent, so no system call is ever interrupted. */
#include "gc/heap/heap.h"

#include <errno.h>
#include <time.h>

enum {
    FIRST_COMPLAINT_SECONDS = 1
};

void world_start(struct world *world, bool shared) {
    world->shared = shared;
    if (!shared) {
        return;
    }
    /* The lock is held briefly, so a waiter does better to spin for a moment than to sleep. */
    world->mutex = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
    world->changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
}

void world_free(struct world *world) {
    if (world->shared) {
        pthread_cond_destroy(&world->changed);
        pthread_mutex_destroy(&world->mutex);
        world->shared = false;
    }
}

void world_lock_slow(struct world *world, struct mutator *m) {
    const pthread_t self = pthread_self();
    if (!pthread_equal(LOAD(world->lock_owner), self)) {
        pthread_mutex_lock(&world->mutex);
        STORE(world->lock_owner, self);
        world->acting = m;
    }
    world->lock_depth++;
}

void world_unlock_slow(struct world *world) {
    if (--world->lock_depth == 0) {
        STORE(world->lock_owner, (pthread_t)0);
        pthread_mutex_unlock(&world->mutex);
    }
}

/* Gives up the lock until something changes. Returns false if `deadline`, if any, comes first. A
 * thread that was cancelled here would leave the heap locked for good. */
static bool await_change(struct world *world, const struct timespec *deadline) {
    const uint32_t depth = world->lock_depth;
    struct mutator *const acting = world->acting;
    int cancellation = 0;
    world->lock_depth = 0;
    STORE(world->lock_owner, (pthread_t)0);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    const int result = deadline != NULL ? pthread_cond_clockwait(&world->changed, &world->mutex,
                                                                 CLOCK_MONOTONIC, deadline)
                                        : pthread_cond_wait(&world->changed, &world->mutex);
    pthread_setcancelstate(cancellation, NULL);
    STORE(world->lock_owner, pthread_self());
    world->lock_depth = depth;
    world->acting = acting;
    return result != ETIMEDOUT;
}

void world_leave(struct mutator *m, enum mutator_state state, neap_slots handed) {
    young_settle_floor(m);
    m->fiber->public.frame = m->public.frame;
    m->handed = handed;
    m->state = state;
    runs_account(m);
    stats_report(m);
    if (m->heap->world.stopper != NULL) {
        pthread_cond_broadcast(&m->heap->world.changed);
    }
}

void world_await_resumption(struct world *world) {
    if (world->stopper == NULL) {
        return;
    }
    world->waiting++;
    while (world->stopper != NULL) {
        await_change(world, NULL);
    }
    if (--world->waiting == 0) {
        pthread_cond_broadcast(&world->changed);
    }
}

static void rejoin(struct mutator *m) {
    world_await_resumption(&m->heap->world);
    m->state = MUTATOR_RUNNING;
    m->handed = NEAP_NO_SLOTS;
}

void world_yield(struct mutator *m, neap_slots handed) {
    LOCKED(m);
    const struct mutator *const stopper = m->heap->world.stopper;
    if (stopper != NULL && stopper != m) {
        world_leave(m, MUTATOR_STOPPED, handed);
        rejoin(m);
    }
}

static struct mutator *find_running(const struct mutator *m) {
    EACH_MUTATOR(other, m->heap) {
        if (other != m && other->state == MUTATOR_RUNNING) {
            return other;
        }
    }
    return NULL;
}

static void await_others(struct mutator *m) {
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    long waited = FIRST_COMPLAINT_SECONDS;
    deadline.tv_sec += waited;
    while (find_running(m) != NULL) {
        if (!await_change(&m->heap->world, &deadline) && find_running(m) != NULL) {
            OBSERVE(m, EVENT_HELD_UP, .held_up = {find_running(m), waited});
            heap_log(m->heap, NEAP_LOG_WARNING,
                     "a collection has waited %ld s for mutator '%s', which neither polls nor has "
                     "stepped out",
                     waited, find_running(m)->name);
            deadline.tv_sec += waited;
            waited *= 2;
        }
    }
}

void world_stop_slow(struct mutator *m, neap_slots handed) {
    struct world *const world = &m->heap->world;
    world_lock_slow(world, m);
    /* All that the last stop held up go first, or a thread that keeps collecting starves them. */
    for (world_yield(m, handed); world->stopper != m && world->waiting != 0;
         world_yield(m, handed)) {
        await_change(world, NULL);
    }
    if (world->stop_depth++ != 0) {
        return;
    }
    world->stopper = m;
    __atomic_store_n(&world->stop_wanted, true, __ATOMIC_SEQ_CST);
    EACH_MUTATOR(other, m->heap) {
        if (other != m && other->state == MUTATOR_RUNNING) {
            __atomic_store_n(&other->public.interrupt, UINTPTR_MAX, __ATOMIC_SEQ_CST);
        }
    }
    await_others(m);
    world->stopped = true;
}

void world_resume_slow(struct mutator *m) {
    struct world *const world = &m->heap->world;
    if (--world->stop_depth == 0) {
        EACH_MUTATOR(each, m->heap) {
            stats_report(each);
        }
        world->stopped = false;
        world->stopper = NULL;
        __atomic_store_n(&world->stop_wanted, false, __ATOMIC_SEQ_CST);
        pthread_cond_broadcast(&world->changed);
    }
    world_unlock_slow(world);
}

void neap_mutator_step_out(neap_mutator *mutator) {
    struct mutator *const m = inner(mutator);
    LOCKED(m);
    world_leave(m, MUTATOR_STOPPED, NEAP_NO_SLOTS);
}

void neap_mutator_step_in(neap_mutator *mutator) {
    struct mutator *const m = inner(mutator);
    /* The caller's next look is likely to be at what its blocking call left there. */
    const int blocking_error = errno;
    {
        LOCKED(m);
        rejoin(m);
    }
    errno = blocking_error;
}

void neap_fork_prepare(neap_mutator *mutator) {
    if (inner(mutator)->heap->world.shared) {
        world_stop_slow(inner(mutator), NEAP_NO_SLOTS);
    }
}

void neap_fork_parent(neap_mutator *mutator) {
    if (inner(mutator)->heap->world.shared) {
        world_resume_slow(inner(mutator));
    }
}

/* The lock and the condition may remember threads that the child does not have. */
void neap_fork_child(neap_mutator *mutator) {
    struct mutator *const m = inner(mutator);
    struct world *const world = &m->heap->world;
    *world = (struct world){.shared = world->shared, .made = world->made, .acting = m};
    world_start(world, world->shared);
    EACH_MUTATOR(other, m->heap) {
        if (other != m && other->state != MUTATOR_DETACHED) {
            neap_mutator_detach(&other->public);
        }
    }
}
