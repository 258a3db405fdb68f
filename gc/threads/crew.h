/* The threads that help to mark, started by the library or lent by the client. */
#ifndef GC_THREADS_CREW_H
#define GC_THREADS_CREW_H

#include <neap/base.h>

#include <pthread.h>
#include <sys/types.h>

struct marker;

enum {
    MOST_MARKERS = 32,
    CREW_POOL_ENTRIES = 256
};

struct crew {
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
    uint64_t pool[CREW_POOL_ENTRIES]; /* entries of mark stacks that anyone may take */
};

/* Starts `helpers` threads. */
bool crew_start(neap_heap *heap, uint32_t helpers);
void crew_free(neap_heap *heap);
/* Whether there is anyone to help. */
bool crew_is_ready(neap_heap *heap);
/* Empties the leader's stack with everyone's help. It may leave objects grey. If there is a
 * deadline and it passes, all that remains is on the leader's stack. */
void crew_drain(struct marker *leader, uint64_t deadline);

#endif
