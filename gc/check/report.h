/* Says what a check found, and what the history knows of the objects concerned. */
#ifndef GC_CHECK_REPORT_H
#define GC_CHECK_REPORT_H

#include "gc/check/fault.h"
#include "gc/check/history.h"

#include <sys/stat.h>

struct reporter {
    struct mutator *m;
    struct history *history;
    const void *trap_entry; /* while a trap is being reported */
    int file;               /* of the `report` option, or -1 */
    struct stat opened;     /* tells the file from one that has since been given its descriptor */
    bool has_announced;     /* a `heap` record of this process is this reporter's */
    bool is_inherited;      /* from the parent process, and not used since */
};

/* Takes charge of `file`, which may be -1. */
struct reporter report_start(struct mutator *m, int file);
void report_end(const struct reporter *reporter);
/* Writes the `heap` record. */
void report_announce(struct reporter *reporter);

/* The child of a fork announces a heap only if it uses it. */
static inline void report_adopt(struct reporter *reporter) {
    if (reporter->is_inherited) {
        report_announce(reporter);
    }
}

/* Appends a line to the file, if there is one. */
__attribute__((format(printf, 2, 3))) void report_note(const struct reporter *reporter,
                                                       const char *format, ...);

/* Tells standard error, the file and the log hook, and then aborts. The message of a stale use is
 * completed with what was used. `cause` is an earlier call that is to blame, or zero. */
__attribute__((noreturn)) void report_fault(struct reporter *reporter, const struct fault *fault,
                                            trace_id cause);

#endif
