/* Parallel marking. Each marker has a stack of its own, and every few hundred objects, if another
 * is idle, gives the older half of it to a pool. The mutator that collects marks too and waits for
 * no helper to wake, so one that is slow to do so costs nothing. */
#include "gc/base/cpu.h"
#include "gc/trace/marker.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

enum {
    STEPS_BETWEEN_OFFERS = 256,
    SPINS_BEFORE_SLEEP = 2000,
    BRIEF_NANOSECONDS = 5000000,
    MARKINGS_BEFORE_TRIAL = 3,
    MARKINGS_PER_TRIAL = 16,
};

static bool has_time(const struct team *team) {
    return team->deadline == 0 || os_nanoseconds() < team->deadline;
}

static bool has_work(const struct team *team) {
    return team->pooled != 0 && has_time(team);
}

static void offer_work(struct team *team, struct marker *marker) {
    const size_t depth = (size_t)(marker->top - marker->base);
    if (depth < 2 || LOAD(team->pooled) != 0 || LOAD(team->busy) > LOAD(team->count)) {
        return;
    }
    pthread_mutex_lock(&team->mutex);
    /* Every other entry, since in a tree each is worth as much as all those above it. */
    const size_t count = size_min(depth / 2, TEAM_POOL_ENTRIES - team->pooled);
    for (size_t i = count; i-- > 0;) {
        team->pool[team->pooled + i] = marker->base[2 * i];
        marker->slices -= entry_is_slice(marker->base[2 * i]);
        marker->base[2 * i] = *--marker->top;
    }
    STORE(team->pooled, team->pooled + (uint32_t)count);
    pthread_cond_broadcast(&team->changed);
    pthread_mutex_unlock(&team->mutex);
}

/* Called with the mutex, which it gives up while it marks. */
static void work(struct team *team, struct marker *marker) {
    const uint32_t idle = team->count + 1 - team->busy;
    for (uint32_t share = (team->pooled + idle - 1) / idle; share != 0; share--) {
        STORE(team->pooled, team->pooled - 1);
        *marker->top++ = team->pool[team->pooled];
        marker->slices += entry_is_slice(team->pool[team->pooled]);
    }
    STORE(team->busy, team->busy + 1);
    pthread_mutex_unlock(&team->mutex);
    while (!marker_step(marker, STEPS_BETWEEN_OFFERS) && has_time(team)) {
        offer_work(team, marker);
    }
    pthread_mutex_lock(&team->mutex);
    STORE(team->busy, team->busy - 1);
}

/* Work tends to come back sooner than a sleeping thread would. */
static void await_change(struct team *team) {
    pthread_mutex_unlock(&team->mutex);
    for (int i = 0; i < SPINS_BEFORE_SLEEP && LOAD(team->pooled) == 0 && LOAD(team->busy) != 0;
         i++) {
        cpu_relax();
    }
    pthread_mutex_lock(&team->mutex);
}

static void serve(struct team *team, uint32_t number) {
    bool has_spun = true;
    while (!team->quitting) {
        struct marker *const leader = team->leader;
        struct marker marker;
        if (has_work(team) && marker_start_helper(&marker, leader, number)) {
            work(team, &marker);
            team->left[number] = (uint32_t)(marker.top - marker.base);
            marker_end_helper(&marker);
            has_spun = false;
            if (team->busy == 0) {
                pthread_cond_broadcast(&team->changed);
            }
        } else if (!has_spun) {
            await_change(team);
            has_spun = true;
        } else {
            pthread_cond_wait(&team->changed, &team->mutex);
        }
    }
}

static void take_back(struct team *team, struct marker *leader) {
    marker_adopt(leader, team->pool, team->pooled);
    STORE(team->pooled, 0);
    for (uint32_t number = 1; number < MOST_MARKERS; number++) {
        marker_adopt(leader, (const uint64_t *)team->stacks[number].base, team->left[number]);
        team->left[number] = 0;
    }
}

void team_drain(struct marker *leader, uint64_t deadline) {
    struct team *const team = leader->team;
    int cancellation = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    pthread_mutex_lock(&team->mutex);
    team->leader = leader;
    team->deadline = deadline;
    leader->mode = MARKER_SHARING;
    work(team, leader);
    for (bool has_spun = false; has_work(team) || team->busy != 0;) {
        if (has_work(team)) {
            work(team, leader);
            has_spun = false;
        } else if (!has_spun) {
            await_change(team);
            has_spun = true;
        } else {
            pthread_cond_wait(&team->changed, &team->mutex);
        }
    }
    leader->mode = MARKER_ALONE;
    take_back(team, leader);
    team->leader = NULL;
    pthread_mutex_unlock(&team->mutex);
    pthread_setcancelstate(cancellation, NULL);
}

static void reset(struct team *team) {
    memset(team, 0, offsetof(struct team, process));
    team->mutex = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
    team->changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    __atomic_store_n(&team->process, getpid(), __ATOMIC_RELEASE);
}

/* In the child of a fork, the first thread to come by resets the team while any other waits. */
static void claim_for_process(struct team *team) {
    const pid_t self = getpid();
    for (pid_t seen; (seen = __atomic_load_n(&team->process, __ATOMIC_ACQUIRE)) != self;) {
        if (seen != -self && __atomic_compare_exchange_n(&team->process, &seen, -self, false,
                                                         __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
            reset(team);
        }
    }
}

bool team_help(struct team *team) {
    claim_for_process(team);
    int cancellation = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    pthread_mutex_lock(&team->mutex);
    const bool has_place = team->count + 1 < MOST_MARKERS;
    if (has_place && !team->quitting) {
        STORE(team->count, team->count + 1);
        team->present++;
        serve(team, team->count);
        team->present--;
        pthread_cond_broadcast(&team->changed);
    }
    pthread_mutex_unlock(&team->mutex);
    pthread_setcancelstate(cancellation, NULL);
    return has_place;
}

static void *run_helper(void *team) {
    pthread_setname_np(pthread_self(), "neap-marker");
    team_help(team);
    return NULL;
}

bool team_reserve_stacks(struct team *team, struct memory *memory) {
    const size_t half = memory->map.region_bytes / 2;
    char *base = memory->map.mark_stacks;
    for (size_t number = 0; number < MOST_MARKERS; number++) {
        team->stacks[number] =
            (struct span){.base = base, .reserved = number == 0 ? half : half / MOST_MARKERS};
        base += team->stacks[number].reserved;
    }
    team->stacks[0].base = memory->map.starter_stack;
    team->stacks[0].opened = STARTER_STACK_BYTES;
    return span_charge(memory, team->stacks, LEAST_MARK_STACK_BYTES, URGENCY_SPARE);
}

bool team_start(struct team *team, uint32_t helpers) {
    reset(team);
    if (helpers == 0) {
        return true;
    }
    /* The host's signals are for the host's threads. */
    sigset_t all;
    sigset_t blocked;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &blocked);
    while (team->started < helpers &&
           pthread_create(&team->threads[team->started], NULL, run_helper, team) == 0) {
        team->started++;
    }
    pthread_sigmask(SIG_SETMASK, &blocked, NULL);
    return team->started == helpers;
}

bool team_is_ready(struct team *team) {
    if (LOAD(team->count) != 0) {
        claim_for_process(team);
    }
    return LOAD(team->count) != 0;
}

/* Helpers can make a small heap slower to mark, by drawing it into their own caches. So a brief
 * marking goes the way that was quicker, and now and then the other. */
bool team_pays(const struct team *team) {
    const bool is_trial = team->markings % MARKINGS_PER_TRIAL == MARKINGS_BEFORE_TRIAL;
    return team->markings < MARKINGS_BEFORE_TRIAL || team->nanoseconds >= BRIEF_NANOSECONDS ||
           (team->pace[true] <= team->pace[false]) != (is_trial && team->pace[false] != 0);
}

void team_note_time(struct team *team, bool had_helpers, uint64_t nanoseconds, size_t work) {
    team->markings++;
    team->nanoseconds = nanoseconds;
    team->pace[had_helpers] = (double)nanoseconds / (double)(work + 1);
}

void team_dismiss(struct team *team) {
    claim_for_process(team);
    int cancellation = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    pthread_mutex_lock(&team->mutex);
    team->quitting = true;
    pthread_cond_broadcast(&team->changed);
    while (team->present != 0) {
        pthread_cond_wait(&team->changed, &team->mutex);
    }
    STORE(team->count, 0);
    const uint32_t started = team->started;
    team->started = 0;
    pthread_mutex_unlock(&team->mutex);
    for (uint32_t i = 0; i < started; i++) {
        pthread_join(team->threads[i], NULL);
    }
    pthread_setcancelstate(cancellation, NULL);
}

void team_free(struct team *team) {
    team_dismiss(team);
    pthread_cond_destroy(&team->changed);
    pthread_mutex_destroy(&team->mutex);
}
