/* Cooperative safepoints. No signal is sent, so no system call is ever interrupted. */
#include "gc/runtime/heap.h"

#include <errno.h>
#include <time.h>

enum {
    FIRST_COMPLAINT_SECONDS = 1
};

void world_start(neap_heap *heap, struct mutator *acting) {
    lock_start(&heap->memory.lock, heap->options.max_mutators > 1, &acting->public);
    heap->world = (struct world){.changed = PTHREAD_COND_INITIALIZER};
}

void world_free(neap_heap *heap) {
    pthread_cond_destroy(&heap->world.changed);
    lock_free(&heap->memory.lock);
}

static bool await_change(neap_heap *heap, const struct timespec *deadline) {
    return lock_wait(&heap->memory.lock, &heap->world.changed, deadline);
}

void world_leave(struct mutator *m, enum mutator_state state, neap_slots handed) {
    young_settle_floor(&m->local);
    m->local.fiber->public.frame = m->public.frame;
    m->local.handed = handed;
    m->state = state;
    supply_account(stable_of(m), &m->local.supply);
    stats_report(m);
    if (m->heap->world.stopper != NULL) {
        pthread_cond_broadcast(&m->heap->world.changed);
    }
}

void world_await_resumption(neap_heap *heap) {
    struct world *const world = &heap->world;
    if (world->stopper == NULL) {
        return;
    }
    world->waiting++;
    while (world->stopper != NULL) {
        await_change(heap, NULL);
    }
    if (--world->waiting == 0) {
        pthread_cond_broadcast(&world->changed);
    }
}

static void rejoin(struct mutator *m) {
    world_await_resumption(m->heap);
    m->state = MUTATOR_RUNNING;
    m->local.handed = NEAP_NO_SLOTS;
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
        if (!await_change(m->heap, &deadline) && find_running(m) != NULL) {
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

static void stop_others(struct mutator *m, neap_slots handed) {
    struct world *const world = &m->heap->world;
    struct lock *const lock = &m->heap->memory.lock;
    lock_take_shared(lock, &m->public);
    /* All that the last stop held up go first, or a thread that keeps collecting starves them. */
    for (world_yield(m, handed); world->stopper != m && world->waiting != 0;
         world_yield(m, handed)) {
        await_change(m->heap, NULL);
    }
    if (world->stop_depth++ != 0) {
        return;
    }
    world->stopper = m;
    __atomic_store_n(&lock->stop, STOP_WANTED, __ATOMIC_SEQ_CST);
    EACH_MUTATOR(other, m->heap) {
        if (other != m && other->state == MUTATOR_RUNNING) {
            __atomic_store_n(&other->public.interrupt, UINTPTR_MAX, __ATOMIC_SEQ_CST);
        }
    }
    await_others(m);
    STORE(lock->stop, STOP_REACHED);
}

struct stop world_stop(struct mutator *m, neap_slots handed) {
    const struct stop stop = {m, m->local.handed};
    if (heap_is_shared(m->heap)) {
        stop_others(m, handed);
    }
    m->local.handed = handed;
    return stop;
}

void world_resume(const struct stop *stop) {
    neap_heap *const heap = stop->m->heap;
    stop->m->local.handed = stop->handed_before;
    if (!heap_is_shared(heap)) {
        return;
    }
    if (--heap->world.stop_depth == 0) {
        EACH_MUTATOR(each, heap) {
            stats_report(each);
        }
        heap->world.stopper = NULL;
        __atomic_store_n(&heap->memory.lock.stop, STOP_NONE, __ATOMIC_SEQ_CST);
        pthread_cond_broadcast(&heap->world.changed);
    }
    lock_release_shared(&heap->memory.lock);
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
    world_stop(inner(mutator), NEAP_NO_SLOTS);
}

void neap_fork_parent(neap_mutator *mutator) {
    world_resume(&(struct stop){inner(mutator), NEAP_NO_SLOTS});
}

/* The lock and the condition may remember threads that the child does not have. */
void neap_fork_child(neap_mutator *mutator) {
    struct mutator *const m = inner(mutator);
    world_start(m->heap, m);
    EACH_MUTATOR(other, m->heap) {
        if (other != m && other->state != MUTATOR_DETACHED) {
            neap_mutator_detach(&other->public);
        }
    }
}

neap_status neap_heap_lend_marker(neap_heap *heap) {
    return team_help(&heap->team) ? NEAP_OK : NEAP_BAD_ARGUMENT;
}

void neap_heap_dismiss_markers(neap_heap *heap) {
    team_dismiss(&heap->team);
}
