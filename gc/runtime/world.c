/* Cooperative safepoints. No signal is sent, so no system call is ever interrupted. */
#include "gc/runtime/heap.h"

#include <errno.h>
#include <time.h>

enum {
    FIRST_COMPLAINT_SECONDS = 1,
    IDLE_UNTIL_DORMANT = 8,
    NANOSECONDS_PER_SHARE = 200000,
    TURN_NANOSECONDS = 4000000, /* about what a thread gets of a core at a time */
};

void world_start(neap_heap *heap, struct mutator *acting) {
    lock_start(&heap->memory.lock, heap->options.max_mutators > 1, &acting->public);
    struct world *const world = &heap->world;
    world->all_stopped = world->resumed = world->all_gone_on =
        (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    world->stop_depth = world->waiting = world->yielding = 0;
    world->stopper = NULL;
    world->cores = heap->options.max_mutators > 1 ? os_cores() : 1;
}

void world_free(neap_heap *heap) {
    pthread_cond_destroy(&heap->world.all_stopped);
    pthread_cond_destroy(&heap->world.resumed);
    pthread_cond_destroy(&heap->world.all_gone_on);
    lock_free(&heap->memory.lock);
}

static struct mutator *find_running(const struct mutator *m) {
    EACH_AWAKE_MUTATOR(other, m->heap) {
        if (other != m && other->state == MUTATOR_RUNNING) {
            return other;
        }
    }
    return NULL;
}

void world_leave(struct mutator *m, enum mutator_state state, neap_slots handed) {
    young_settle_floor(&m->local);
    m->local.fiber->public.frame = m->public.frame;
    m->local.handed = handed;
    m->heap->world.running -= m->state == MUTATOR_RUNNING;
    m->state = state;
    supply_account(stable_of(m), &m->local.supply);
    stats_report(m);
    if (m->heap->world.stopper != NULL &&
        m->heap->world.running == (m->heap->world.stopper->state == MUTATOR_RUNNING)) {
        pthread_cond_signal(&m->heap->world.all_stopped);
    }
}

static void go_on(struct world *world) {
    if (--world->waiting == 0) {
        pthread_cond_broadcast(&world->all_gone_on);
    }
}

void world_await_resumption(neap_heap *heap) {
    struct world *const world = &heap->world;
    if (world->stopper == NULL) {
        return;
    }
    world->waiting++;
    while (world->stopper != NULL) {
        lock_wait(&heap->memory.lock, &world->resumed, NULL);
    }
    go_on(world);
}

static bool may_sleep(const struct mutator *m) {
    const struct local *const local = &m->local;
    return m->idle >= IDLE_UNTIL_DORMANT && young_bytes(&local->young) == 0 &&
           local->young.log.count + local->young.weak.count + m->shades.count + m->holds == 0 &&
           local->ran == local->fiber && local->fiber->next_ran == NULL;
}

void world_count_idle(neap_heap *heap) {
    struct world *const world = &heap->world;
    world->sharers = 0;
    for (struct local **link = &heap->spaces.first_awake; *link != NULL;) {
        struct mutator *const m = (struct mutator *)*link;
        m->idle += m->state != MUTATOR_RUNNING && m->idle < IDLE_UNTIL_DORMANT;
        m->idle += m->state == MUTATOR_DETACHED && m->idle == 1;
        world->sharers += m->idle <= 1;
        if (!may_sleep(m)) {
            link = &m->local.next_awake;
            continue;
        }
        *link = m->local.next_awake;
        young_trim(&m->local, SIZE_MAX / 2, 0);
        supply_account(stable_of(m), &m->local.supply);
        stats_report(m);
        m->is_dormant = true;
        m->holds_supply = !supply_is_unused(&m->local.supply);
        world->dormant_in_use += m->reported.bytes_in_use;
        world->dormant_allocated += m->reported.bytes_allocated;
    }
    world->sharers += world->sharers == 0;
}

void mutator_wake(struct mutator *m) {
    neap_heap *const heap = m->heap;
    if (m->is_dormant) {
        m->is_dormant = false;
        m->local.next_awake = heap->spaces.first_awake;
        heap->spaces.first_awake = &m->local;
        heap->world.dormant_in_use -= m->reported.bytes_in_use;
        heap->world.dormant_allocated -= m->reported.bytes_allocated;
        young_place(&m->local, heap->uses_arenas);
        heap_steer(m);
    }
}

void world_join(struct mutator *m) {
    m->heap->world.sharers += m->idle > 1;
    m->idle = 0;
    m->heap->world.running += m->state != MUTATOR_RUNNING;
    m->state = MUTATOR_RUNNING;
    mutator_wake(m);
}

static void rejoin(struct mutator *m) {
    world_await_resumption(m->heap);
    world_join(m);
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

static struct timespec time_after(uint64_t nanoseconds) {
    const uint64_t time = os_nanoseconds() + nanoseconds;
    return (struct timespec){(time_t)(time / 1000000000), (long)(time % 1000000000)};
}

/* With those that are about to go on. */
static uint32_t count_running(const neap_heap *heap) {
    return heap->world.running + heap->world.waiting;
}

/* To stop a thread that has no core takes as long as to let it fill its share. Those that are left
 * when the count stops falling are not allocating. */
bool world_let_others_allocate(struct mutator *m, neap_slots handed) {
    neap_heap *const heap = m->heap;
    const uint64_t collections = heap->collections;
    if (!heap_is_shared(heap) || heap->world.stopper == m ||
        heap->options.pause_microseconds != 0 || count_running(heap) <= heap->world.cores) {
        return false;
    }
    world_leave(m, MUTATOR_STOPPED, handed);
    struct world *const world = &heap->world;
    const uint64_t stops = world->stops;
    world->yielding++;
    for (uint32_t before = UINT32_MAX;
         world->stops == stops && (world->stopper != NULL || count_running(heap) < before);) {
        const struct timespec deadline =
            time_after(TURN_NANOSECONDS + NANOSECONDS_PER_SHARE * (uint64_t)count_running(heap));
        before = count_running(heap);
        lock_wait(&heap->memory.lock, &world->resumed, &deadline);
    }
    if (world->stops == stops) {
        world->yielding--;
    } else {
        go_on(world);
    }
    rejoin(m);
    return heap->collections != collections;
}

static void await_others(struct mutator *m) {
    struct timespec deadline = time_after(0);
    long waited = FIRST_COMPLAINT_SECONDS;
    deadline.tv_sec += waited;
    while (find_running(m) != NULL) {
        if (!lock_wait(&m->heap->memory.lock, &m->heap->world.all_stopped, &deadline) &&
            find_running(m) != NULL) {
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
        lock_wait(lock, &world->all_gone_on, NULL);
    }
    if (world->stop_depth++ != 0) {
        return;
    }
    world->stopper = m;
    world->held_up = count_running(m->heap) - 1 + world->yielding;
    __atomic_store_n(&lock->stop, STOP_WANTED, __ATOMIC_SEQ_CST);
    EACH_AWAKE_MUTATOR(other, m->heap) {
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
        EACH_AWAKE_MUTATOR(each, heap) {
            stats_report(each);
        }
        heap->world.stopper = NULL;
        heap->world.waiting += heap->world.yielding;
        heap->world.yielding = 0;
        heap->world.stops++;
        __atomic_store_n(&heap->memory.lock.stop, STOP_NONE, __ATOMIC_SEQ_CST);
        pthread_cond_broadcast(&heap->world.resumed);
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
