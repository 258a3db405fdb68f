/* Cooperative safepoints. No signal is sent, so no system call is ever interrupted. */
#include "gc/runtime/heap.h"

#include <errno.h>

enum {
    FIRST_COMPLAINT_SECONDS = 1,
    IDLE_UNTIL_DORMANT = 8,
};

void world_start(neap_heap *heap, struct mutator *acting) {
    lock_start(&heap->memory.lock, heap->options.max_mutators > 1, &acting->public);
    struct world *const world = &heap->world;
    world->all_stopped = world->resumed = world->all_gone_on =
        (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    world->stop_depth = world->waiting = 0;
    world->stopper = NULL;
    world->turns = (struct turns){.cores = heap->options.max_mutators > 1 ? os_cores() : 1};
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
    /* Most steps out are brief, and to fill each would soon have every thread running. */
    if (state == MUTATOR_DETACHED ||
        2 * world_count_running(&m->heap->world) < m->heap->world.turns.cores) {
        turns_fill_cores(&m->heap->world);
    }
}

void world_go_on(struct world *world) {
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
        lock_wait(&heap->memory.lock, &world->resumed, NO_DEADLINE);
    }
    world_go_on(world);
}

static bool may_sleep(const struct mutator *m) {
    const struct local *const local = &m->local;
    return m->idle >= IDLE_UNTIL_DORMANT && young_bytes(&local->young) == 0 &&
           local->young.log.count + local->young.weak.count + m->shades.count + m->holds == 0 &&
           local->coroutines.count == 0 && local->ran == local->fiber &&
           local->fiber->next_ran == NULL;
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

static void rejoin(struct mutator *m, bool is_queuing) {
    if (is_queuing) {
        m->ticket = turns_await(&m->heap->world, &m->heap->memory.lock);
    }
    world_await_resumption(m->heap);
    world_join(m);
    m->local.handed = NEAP_NO_SLOTS;
}

/* Whether it is to queue, in place of going on when the others do. */
static bool turn_is_over(const struct mutator *m) {
    const struct world *const world = &m->heap->world;
    return (world->stopper != NULL || world->turns.first != NULL) &&
           !turns_ticket_is_current(&world->turns, m->ticket);
}

void world_yield(struct mutator *m, neap_slots handed) {
    LOCKED(m);
    const struct mutator *const stopper = m->heap->world.stopper;
    const bool is_queuing = turn_is_over(m);
    if (stopper != m && (stopper != NULL || is_queuing)) {
        world_leave(m, MUTATOR_STOPPED, handed);
        rejoin(m, is_queuing);
    }
}

/* To stop a thread that has no core takes as long as to let it fill its share. */
bool world_let_others_allocate(struct mutator *m, neap_slots handed) {
    neap_heap *const heap = m->heap;
    const uint64_t collections = heap->collections;
    if (heap_is_shared(heap) && heap->world.stopper != m &&
        world_count_running(&heap->world) > heap->world.turns.cores + 1) {
        world_leave(m, MUTATOR_STOPPED, handed);
        rejoin(m, true);
    }
    return heap->collections != collections;
}

static void await_others(struct mutator *m) {
    const uint64_t start = os_nanoseconds();
    long waited = FIRST_COMPLAINT_SECONDS;
    while (find_running(m) != NULL) {
        if (!lock_wait(&m->heap->memory.lock, &m->heap->world.all_stopped,
                       start + (uint64_t)waited * 1000000000) &&
            find_running(m) != NULL) {
            OBSERVE(m, EVENT_HELD_UP, .held_up = {find_running(m), waited});
            heap_log(m->heap, NEAP_LOG_WARNING,
                     "a collection has waited %ld s for mutator '%s', which neither polls nor has "
                     "stepped out",
                     waited, find_running(m)->name);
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
        lock_wait(lock, &world->all_gone_on, NO_DEADLINE);
    }
    if (world->stop_depth++ != 0) {
        return;
    }
    world->stopper = m;
    world->held_up = world_count_running(world) - 1;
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
        heap->world.stops++;
        __atomic_store_n(&heap->memory.lock.stop, STOP_NONE, __ATOMIC_SEQ_CST);
        pthread_cond_broadcast(&heap->world.resumed);
        turns_fill_cores(&heap->world);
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
        rejoin(m, false);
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
