/* The queue of threads that wait for a turn. Only the first keeps the time. */
#include "gc/runtime/turns.h"

#include "gc/base/os.h"
#include "gc/runtime/world.h"

enum {
    TURN_NANOSECONDS = 4000000 /* about what the system gives a thread at a time */
};

struct queuer {
    struct queuer *next;
    pthread_cond_t called;
    enum {
        QUEUER_WAITING,
        QUEUER_OVERDUE, /* it goes on as soon as the mutators do, with a core or without */
        QUEUER_ADMITTED,
    } state;
};

void turns_fill_cores(struct world *world) {
    struct turns *const turns = &world->turns;
    const struct queuer *const first = turns->first;
    while (turns->first != NULL && world->stopper == NULL &&
           (turns->first->state == QUEUER_OVERDUE || world_count_running(world) < turns->cores)) {
        turns->first->state = QUEUER_ADMITTED;
        pthread_cond_signal(&turns->first->called);
        turns->first = turns->first->next;
        world->waiting++;
    }
    if (turns->first != first && turns->first != NULL) {
        pthread_cond_signal(&turns->first->called);
    }
}

/* Threads that block without stepping out leave cores idle, and then nobody should wait. */
static void wait_as_first(struct world *world, struct lock *lock, struct queuer *queuer) {
    const uint64_t start = os_nanoseconds();
    const uint64_t used = os_processor_nanoseconds();
    const uint64_t stops = world->stops;
    while (queuer->state == QUEUER_WAITING &&
           lock_wait(lock, &queuer->called, start + TURN_NANOSECONDS)) {
    }
    if (queuer->state != QUEUER_WAITING) {
        return;
    }
    const bool is_idle =
        world->stops == stops && world->stopper == NULL &&
        (os_processor_nanoseconds() - used) / world->turns.cores < (os_nanoseconds() - start) / 3;
    for (struct queuer *each = queuer; each != NULL; each = is_idle ? each->next : NULL) {
        each->state = QUEUER_OVERDUE;
    }
    turns_fill_cores(world);
}

uint64_t turns_await(struct world *world, struct lock *lock) {
    struct turns *const turns = &world->turns;
    struct queuer queuer = {.called = PTHREAD_COND_INITIALIZER};
    *(turns->first != NULL ? &turns->last->next : &turns->first) = &queuer;
    turns->last = &queuer;
    turns_fill_cores(world);
    while (queuer.state != QUEUER_ADMITTED) {
        if (turns->first == &queuer && queuer.state == QUEUER_WAITING) {
            wait_as_first(world, lock, &queuer);
        } else {
            lock_wait(lock, &queuer.called, NO_DEADLINE);
        }
    }
    turns->last = turns->first != NULL ? turns->last : NULL;
    pthread_cond_destroy(&queuer.called);
    world_go_on(world);
    return ++turns->tickets;
}
