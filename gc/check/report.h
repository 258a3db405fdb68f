/* Says what a check found, and what the history knows of the objects concerned. */
#ifndef GC_CHECK_REPORT_H
#define GC_CHECK_REPORT_H

#include "gc/check/fault.h"
#include "gc/check/history.h"

struct reporter {
    struct mutator *m;
    struct history *history;
    const void *trap_entry; /* while a trap is being reported */
    int file;               /* of the `report` option, or -1 */
};

/* Appends a line to the file, if there is one. */
__attribute__((format(printf, 2, 3))) void report_note(const struct reporter *reporter,
                                                       const char *format, ...);

/* Tells standard error, the file and the log hook, and then aborts. The message of a stale use is
 * completed with what was used. `cause` is an earlier call that is to blame, or zero. */
__attribute__((noreturn)) void report_fault(const struct reporter *reporter,
                                            const struct fault *fault, trace_id cause);

#endif
