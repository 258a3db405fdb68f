/* What the parts of one mutator's checker share. */
#ifndef GC_CHECK_STATE_H
#define GC_CHECK_STATE_H

#include "gc/base/guard.h"
#include "gc/check/quarantine.h"
#include "gc/check/report.h"
#include "gc/check/shadow.h"
#include "gc/check/verify.h"

#include <pthread.h>

/* Work is counted in words traced, which take a few nanoseconds each. */
enum {
    FIRST_CREDIT = 50000000,
    BURST_CREDIT = 1000000, /* that tracking waits for, so that it sees whole frames */
    WORK_PER_CHECK = 300,
    PAGES_PER_WORK = 2, /* of the stable space, in a full collection */
    WORK_PER_TRACE = 40,
    WORK_PER_SYSTEM_CALL = 400,
    COMPARING_PER_WORD = 8, /* what each word that is allocated earns, whatever the effort */
};

enum covering {
    COVERED_OR_NOT,
    COVERED_BY_VERIFY,
    COVERED_BY_AUDIT,
    COVERED_BY_ZEAL,
    COVERED_BY_SHADOW,
    COVERINGS,
};

/* How much has been checked in this process. */
struct coverage {
    bool now[COVERINGS]; /* at the present legal point */
    uint64_t points[COVERINGS];
    uint64_t objects;
    uint64_t quarantined;
};

struct checker {
    struct observer observer;
    struct trap_listener listener;
    const struct settings *settings;
    struct reporter reporter;
    struct history history;
    struct quarantine quarantine;
    struct shadow shadow;
    struct coverage coverage;
    struct checker *next; /* of those in the process that have given no verdict */
    pthread_t thread;     /* that last used the mutator */
    struct stack_bounds stack;
    struct map exempt_words; /* from the audit; the first mutator's serves them all */
    bool listens;
    bool needs_barrier;
    bool prints_verdict;
    bool watches_points;
    bool keeps_history;
    bool is_tracking;
    bool is_zealous;  /* the collection under way is zeal's */
    bool is_verified; /* nothing has changed since the heap was verified at this point */
    bool is_collecting;
    int64_t compared_credit; /* for comparing the whole shadow before a collection */
    /* What `effort` still allows to checks that trace, and to following objects. */
    int64_t credit;
    int64_t tracking_credit;
    uint64_t points;
    uint64_t allocations;
    uint64_t mappings;
    uint64_t work_counted;
    size_t promised; /* by neap_poll_room, and so not to be refused */
    /* An allocation that failed, if the program has not asked for room since. */
    const neap_layout *failed;
    trace_id failed_at;
};

static inline void checker_spend(const struct checker *checker, int64_t *credit, uint64_t work) {
    *credit -= checker->settings->effort != 0 ? (int64_t)work : 0;
}

/* Called for each allocation and each legal point. */
void checker_earn(struct checker *checker);
/* Reports the fault and aborts, if there is one. */
void checker_stop_on(struct checker *checker, const struct fault *fault);
void checker_on_trap(struct trap_listener *listener, const struct trap *trap);

void checker_before_boundary(struct checker *checker, struct mutator *m, const struct event *event);
void checker_at_point(struct checker *checker, struct mutator *m, neap_slots handed);
void checker_before_collection(struct checker *checker, struct mutator *m, neap_slots handed);
void checker_after_collection(struct checker *checker, struct mutator *m, neap_slots handed);

/* Has the verdict given when the process exits, unless verdict_give comes first. */
void verdict_await(struct checker *checker);
void verdict_give(struct checker *checker);

#endif
