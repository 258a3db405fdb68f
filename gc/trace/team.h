/* A heap's markers: their stacks, and the threads that help, its own or lent by the client. */
#ifndef GC_TRACE_TEAM_H
#define GC_TRACE_TEAM_H

#include "gc/memory/memory.h"

#include <pthread.h>
#include <sys/types.h>

struct marker;

enum {
    MOST_MARKERS = 32,
    TEAM_POOL_ENTRIES = 256,
    LEAST_MARK_STACK_BYTES = STARTER_STACK_BYTES,
};

struct team {
    pthread_mutex_t mutex; /* while they mark, it also guards what the heap's lock usually does */
    pthread_cond_t changed;
    uint32_t count; /* of helpers, read without the mutex */
    uint32_t started;
    uint32_t present;
    uint32_t busy;
    uint32_t pooled; /* read without the mutex */
    bool quitting;
    uint64_t deadline;           /* of the marking in hand, or zero */
    uint32_t left[MOST_MARKERS]; /* on each helper's stack, when that passed */
    struct marker *leader;       /* while there is marking to do */
    pid_t process; /* that all the above belongs to, or its negative while that is being reset */
    pthread_t threads[MOST_MARKERS];
    uint64_t pool[TEAM_POOL_ENTRIES]; /* entries of mark stacks that anyone may take */
    uint32_t markings;                /* whole ones, so far */
    uint64_t nanoseconds;             /* that the last one took */
    double pace[2]; /* the time for a unit of work, in the last without helpers and with them */
    struct span stacks[MOST_MARKERS]; /* the first is that of the mutator that collects */
};

/* Starts `helpers` threads. */
bool team_start(struct team *team, uint32_t helpers);
/* Divides the mark stacks, and sets the least one aside so that marking never needs memory. */
bool team_reserve_stacks(struct team *team, struct memory *memory);
/* The calling thread is a helper until they are dismissed. Returns false if it has no place. */
bool team_help(struct team *team);
void team_dismiss(struct team *team);
void team_free(struct team *team);
/* Whether there is anyone to help. */
bool team_is_ready(struct team *team);
/* Whether the next whole marking should have their help, and how the last one went. */
bool team_pays(const struct team *team);
void team_note_time(struct team *team, bool had_helpers, uint64_t nanoseconds, size_t work);
/* Empties the leader's stack with everyone's help. It may leave objects grey. If there is a
 * deadline and it passes, all that remains is on the leader's stack. */
void team_drain(struct marker *leader, uint64_t deadline);

#endif
