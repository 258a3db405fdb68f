/* Parallel marking. Each marker has a stack of its own, and every few hundred objects, if another
 * is idle, gives the older half of it to a pool. The mutator that collects marks too and waits for
 * no helper to wake, so one that is slow to do so costs nothing. */
#include "gc/threads/crew.h"

#include "gc/trace/mark.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

enum {
    STEPS_BETWEEN_OFFERS = 256,
    SPINS_BEFORE_SLEEP = 2000
};

static bool has_time(const struct crew *crew) {
    return crew->deadline == 0 || os_nanoseconds() < crew->deadline;
}

static bool has_work(const struct crew *crew) {
    return crew->pooled != 0 && has_time(crew);
}

static void offer_work(struct crew *crew, struct marker *marker) {
    const size_t depth = (size_t)(marker->top - marker->base);
    if (depth < 2 || LOAD(crew->pooled) != 0 || LOAD(crew->busy) > LOAD(crew->count)) {
        return;
    }
    pthread_mutex_lock(&crew->mutex);
    /* Every other entry, since in a tree each is worth as much as all those above it. */
    const size_t count = size_min(depth / 2, CREW_POOL_ENTRIES - crew->pooled);
    for (size_t i = count; i-- > 0;) {
        crew->pool[crew->pooled + i] = marker->base[2 * i];
        marker->slices -= entry_is_slice(marker->base[2 * i]);
        marker->base[2 * i] = *--marker->top;
    }
    STORE(crew->pooled, crew->pooled + (uint32_t)count);
    pthread_cond_broadcast(&crew->changed);
    pthread_mutex_unlock(&crew->mutex);
}

/* Called with the mutex, which it gives up while it marks. */
static void work(struct crew *crew, struct marker *marker) {
    const uint32_t idle = crew->count + 1 - crew->busy;
    for (uint32_t share = (crew->pooled + idle - 1) / idle; share != 0; share--) {
        STORE(crew->pooled, crew->pooled - 1);
        *marker->top++ = crew->pool[crew->pooled];
        marker->slices += entry_is_slice(crew->pool[crew->pooled]);
    }
    STORE(crew->busy, crew->busy + 1);
    pthread_mutex_unlock(&crew->mutex);
    while (!marker_step(marker, STEPS_BETWEEN_OFFERS) && has_time(crew)) {
        offer_work(crew, marker);
    }
    pthread_mutex_lock(&crew->mutex);
    STORE(crew->busy, crew->busy - 1);
}

/* Work tends to come back sooner than a sleeping thread would. */
static void await_change(struct crew *crew) {
    pthread_mutex_unlock(&crew->mutex);
    for (int i = 0; i < SPINS_BEFORE_SLEEP && LOAD(crew->pooled) == 0 && LOAD(crew->busy) != 0;
         i++) {
        os_relax();
    }
    pthread_mutex_lock(&crew->mutex);
}

static void serve(neap_heap *heap, uint32_t seat) {
    struct crew *const crew = &heap->crew;
    bool has_spun = true;
    while (!crew->quitting) {
        struct marker *const leader = crew->leader;
        struct marker marker;
        if (has_work(crew) && marker_start_helper(&marker, leader, seat)) {
            work(crew, &marker);
            crew->left[seat] = (uint32_t)(marker.top - marker.base);
            marker_end_helper(&marker);
            has_spun = false;
            if (crew->busy == 0) {
                pthread_cond_broadcast(&crew->changed);
            }
        } else if (!has_spun) {
            await_change(crew);
            has_spun = true;
        } else {
            pthread_cond_wait(&crew->changed, &crew->mutex);
        }
    }
}

static void take_back(struct crew *crew, struct marker *leader) {
    const neap_heap *const heap = leader->tracer.mutator->heap;
    marker_adopt(leader, crew->pool, crew->pooled);
    STORE(crew->pooled, 0);
    for (uint32_t seat = 1; seat < MOST_MARKERS; seat++) {
        marker_adopt(leader, (const uint64_t *)heap->mark_stacks[seat].base, crew->left[seat]);
        crew->left[seat] = 0;
    }
}

void crew_drain(struct marker *leader, uint64_t deadline) {
    struct crew *const crew = &leader->tracer.mutator->heap->crew;
    int cancellation = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    pthread_mutex_lock(&crew->mutex);
    crew->leader = leader;
    crew->deadline = deadline;
    leader->crew = crew;
    work(crew, leader);
    for (bool has_spun = false; has_work(crew) || crew->busy != 0;) {
        if (has_work(crew)) {
            work(crew, leader);
            has_spun = false;
        } else if (!has_spun || !has_time(crew)) {
            await_change(crew);
            has_spun = true;
        } else {
            pthread_cond_wait(&crew->changed, &crew->mutex);
        }
    }
    leader->crew = NULL;
    take_back(crew, leader);
    crew->leader = NULL;
    pthread_mutex_unlock(&crew->mutex);
    pthread_setcancelstate(cancellation, NULL);
}

static void reset(struct crew *crew) {
    memset(crew, 0, offsetof(struct crew, process));
    crew->mutex = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
    crew->changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    __atomic_store_n(&crew->process, getpid(), __ATOMIC_RELEASE);
}

/* In the child of a fork, the first thread to come by resets the crew while any other waits. */
static struct crew *this_process_crew(neap_heap *heap) {
    struct crew *const crew = &heap->crew;
    const pid_t self = getpid();
    for (pid_t seen; (seen = __atomic_load_n(&crew->process, __ATOMIC_ACQUIRE)) != self;) {
        if (seen != -self && __atomic_compare_exchange_n(&crew->process, &seen, -self, false,
                                                         __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
            reset(crew);
        }
    }
    return crew;
}

/* The calling thread is a helper until the crew quits. Returns false if there is no seat. */
static bool help(neap_heap *heap) {
    struct crew *const crew = this_process_crew(heap);
    int cancellation = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    pthread_mutex_lock(&crew->mutex);
    const bool seated = crew->count + 1 < MOST_MARKERS;
    if (seated && !crew->quitting) {
        STORE(crew->count, crew->count + 1);
        crew->present++;
        serve(heap, crew->count);
        crew->present--;
        pthread_cond_broadcast(&crew->changed);
    }
    pthread_mutex_unlock(&crew->mutex);
    pthread_setcancelstate(cancellation, NULL);
    return seated;
}

neap_status neap_heap_lend_marker(neap_heap *heap) {
    return help(heap) ? NEAP_OK : NEAP_BAD_ARGUMENT;
}

static void *run_helper(void *heap) {
    pthread_setname_np(pthread_self(), "neap-marker");
    help(heap);
    return NULL;
}

bool crew_start(neap_heap *heap, uint32_t helpers) {
    struct crew *const crew = &heap->crew;
    reset(crew);
    if (helpers == 0) {
        return true;
    }
    /* The host's signals are for the host's threads. */
    sigset_t all;
    sigset_t blocked;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &blocked);
    while (crew->started < helpers &&
           pthread_create(&crew->threads[crew->started], NULL, run_helper, heap) == 0) {
        crew->started++;
    }
    pthread_sigmask(SIG_SETMASK, &blocked, NULL);
    return crew->started == helpers;
}

bool crew_is_ready(neap_heap *heap) {
    return LOAD(this_process_crew(heap)->count) != 0;
}

void neap_heap_dismiss_markers(neap_heap *heap) {
    struct crew *const crew = this_process_crew(heap);
    int cancellation = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    pthread_mutex_lock(&crew->mutex);
    crew->quitting = true;
    pthread_cond_broadcast(&crew->changed);
    while (crew->present != 0) {
        pthread_cond_wait(&crew->changed, &crew->mutex);
    }
    STORE(crew->count, 0);
    const uint32_t started = crew->started;
    crew->started = 0;
    pthread_mutex_unlock(&crew->mutex);
    for (uint32_t i = 0; i < started; i++) {
        pthread_join(crew->threads[i], NULL);
    }
    pthread_setcancelstate(cancellation, NULL);
}

void crew_free(neap_heap *heap) {
    neap_heap_dismiss_markers(heap);
    pthread_cond_destroy(&heap->crew.changed);
    pthread_mutex_destroy(&heap->crew.mutex);
}
