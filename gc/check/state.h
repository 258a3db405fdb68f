/* What the parts of one mutator's checker share. */
#ifndef GC_CHECK_STATE_H
#define GC_CHECK_STATE_H

#include "gc/base/guard.h"
#include "gc/check/process.h"
#include "gc/check/quarantine.h"
#include "gc/check/shadow.h"
#include "gc/check/verify.h"

#include <sys/stat.h>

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
    struct mutator *m;
    struct fault fault; /* that a check has found, until it is reported */
    struct history history;
    struct quarantine quarantine;
    struct shadow shadow;
    struct coverage coverage;
    pthread_t thread; /* that last used the mutator */
    struct stack_bounds stack;
    struct map exempt_words; /* from the audit; the first mutator's serves them all */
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
    struct duty duty;
    int file;           /* of the `report` option, or -1 */
    struct stat opened; /* tells the file from one that has since been given its descriptor */
    bool has_announced; /* a `heap` record of this process is this checker's */
    bool is_inherited;  /* from the parent process, and not used since */
};

static inline void checker_spend(const struct checker *checker, int64_t *credit, uint64_t work) {
    *credit -= checker->settings->effort != 0 ? (int64_t)work : 0;
}

/* Null if the mutator has none. */
struct checker *checker_of(const struct mutator *m);

/* Legal points, in points.c. */

/* Called for each allocation and each legal point. */
void checker_earn(struct checker *checker);
void checker_before_boundary(struct checker *checker, struct mutator *m, const struct event *event);
void checker_at_point(struct checker *checker, struct mutator *m, neap_slots handed);
void checker_before_collection(struct checker *checker, struct mutator *m, neap_slots handed);
void checker_after_collection(struct checker *checker, struct mutator *m, neap_slots handed);

/* Faults, in fault.c. */

/* Reports the checker's fault, if it has one: to standard error, the file and the log hook. Then it
 * aborts. The message of a stale use is completed with what was used. */
void checker_stop_at_fault(struct checker *checker);
void checker_on_trap(struct trap_listener *listener, const struct trap *trap);

/* The report file and the verdict, in record.c. */

/* The verdict is given by record_end or when the process exits, whichever is first. */
void record_start(struct checker *checker);
void record_end(struct checker *checker);
/* The file's descriptor, or -1. */
int record_file(const struct checker *checker);
void record_heap(struct checker *checker);
void record_note(const struct checker *checker, const char *kind, const char *text);

/* The child of a fork announces a heap only if it uses it. */
static inline void record_adopt(struct checker *checker) {
    if (checker->is_inherited) {
        record_heap(checker);
    }
}

#endif
