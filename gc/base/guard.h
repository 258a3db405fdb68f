/* Makes memory unusable for a client's AddressSanitizer, and learns when such memory, or a page
 * that is closed, is used all the same. */
#ifndef GC_BASE_GUARD_H
#define GC_BASE_GUARD_H

#include "gc/base/os.h"

/* These do nothing unless the process has AddressSanitizer. */
void os_poison(const void *start, size_t bytes);
void os_unpoison(const void *start, size_t bytes);

struct trap {
    uintptr_t address; /* zero too if the processor does not say, as for one that cannot exist */
    const uintptr_t *registers;
    size_t register_count;
    const void *entry; /* in a backtrace, the frame that precedes the faulting instruction's */
};

struct trap_listener {
    /* Runs in a signal handler or a sanitizer's report. If it returns, the fault takes the course
     * that it would have taken without it. */
    void (*notify)(struct trap_listener *listener, const struct trap *trap);
    struct trap_listener *next;
};

/* The first call installs handlers for SIGSEGV and SIGBUS, which then stay. */
void os_listen(struct trap_listener *listener);
void os_stop_listening(struct trap_listener *listener);

/* A thread's C stack. */
struct stack_bounds {
    const char *end; /* its lowest address, or null if that is not known */
    size_t bytes;
};

struct stack_bounds os_stack_bounds(void);

#endif
