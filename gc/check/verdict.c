/* The end of a checker's work, when its heap is destroyed or the process exits: the last comparison
 * of the barrier check, and the account of how much was checked.
 *
 * Exits and forks belong to the process, so the checkers of all its heaps are in one list. */
#include "gc/check/state.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

static pthread_mutex_t unconcluded_lock = PTHREAD_MUTEX_INITIALIZER;
static struct checker *unconcluded;

static void print_verdict(const struct checker *checker) {
    const struct coverage *const covered = &checker->coverage;
    char barrier[160] = "";
    if (checker->needs_barrier) {
        snprintf(barrier, sizeof barrier,
                 " Stores were watched at %" PRIu64 " points; %" PRIu64
                 " holders could not be compared as they ended.",
                 covered->points[COVERED_BY_SHADOW], checker->shadow.unseen);
    }
    fprintf(stderr,
            "neap: no fault was found. Of %" PRIu64 " legal points, %" PRIu64
            " were verified, %" PRIu64 " audited and %" PRIu64 " had zeal. The quarantine followed "
            "%" PRIu64 " of %" PRIu64 " objects.%s\n",
            covered->points[COVERED_OR_NOT], covered->points[COVERED_BY_VERIFY],
            covered->points[COVERED_BY_AUDIT], covered->points[COVERED_BY_ZEAL],
            covered->quarantined, covered->objects, barrier);
}

static void conclude(struct checker *checker, bool may_read_heap) {
    const struct coverage *const covered = &checker->coverage;
    struct fault fault = {0};
    if (checker->reporter.is_inherited) {
        return; /* this process has not used the heap */
    }
    if (checker->shadow.is_on && may_read_heap) {
        shadow_ending(&checker->shadow, &fault);
        checker_stop_on(checker, &fault);
    } else if (checker->shadow.is_on) {
        checker->shadow.unseen += shadow_count_objects(&checker->shadow);
    }
    report_note(&checker->reporter,
                "end points=%" PRIu64 " allocations=%" PRIu64 " mappings=%" PRIu64
                " process=%d heaps=%d verified=%" PRIu64 " audited=%" PRIu64 " zealous=%" PRIu64
                " objects=%" PRIu64 " quarantined=%" PRIu64 " barrier_points=%" PRIu64
                " watched=%" PRIu64 " unseen=%" PRIu64,
                covered->points[COVERED_OR_NOT], checker->allocations, checker->mappings, getpid(),
                checker->reporter.has_announced, covered->points[COVERED_BY_VERIFY],
                covered->points[COVERED_BY_AUDIT], covered->points[COVERED_BY_ZEAL],
                covered->objects, covered->quarantined,
                checker->needs_barrier ? covered->points[COVERED_OR_NOT] : 0,
                covered->points[COVERED_BY_SHADOW], checker->shadow.unseen);
    if (checker->prints_verdict) {
        print_verdict(checker);
    }
}

static void lock_list(void) {
    pthread_mutex_lock(&unconcluded_lock);
}

static void unlock_list(void) {
    pthread_mutex_unlock(&unconcluded_lock);
}

/* What the parent has checked is the parent's to report. */
static void start_child(void) {
    for (struct checker *each = unconcluded; each != NULL; each = each->next) {
        each->coverage = (struct coverage){0};
        each->shadow.unseen = 0;
        each->reporter.is_inherited = true;
        each->reporter.has_announced = false;
    }
    unlock_list();
}

static void watch_forks(void) {
    pthread_atfork(lock_list, unlock_list, start_child);
}

void verdict_await(struct checker *checker) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    lock_list();
    checker->next = unconcluded;
    unconcluded = checker;
    unlock_list();
}

void verdict_give(struct checker *checker) {
    lock_list();
    struct checker **link = &unconcluded;
    while (*link != NULL && *link != checker) {
        link = &(*link)->next;
    }
    const bool is_awaited = *link != NULL;
    *link = is_awaited ? checker->next : NULL;
    unlock_list();
    if (is_awaited) {
        conclude(checker, true);
    }
}

/* It comes after the program's atexit handlers, which may destroy heaps. Another thread may still
 * be using one, and a callback may have exited in the middle of a collection. */
__attribute__((destructor)) static void conclude_at_exit(void) {
    lock_list();
    for (; unconcluded != NULL; unconcluded = unconcluded->next) {
        conclude(unconcluded,
                 pthread_equal(unconcluded->thread, pthread_self()) && !unconcluded->is_collecting);
    }
    unlock_list();
}
