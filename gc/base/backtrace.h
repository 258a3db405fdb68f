/* Backtraces of the C stack. A build without libunwind captures none. */
#ifndef GC_BASE_BACKTRACE_H
#define GC_BASE_BACKTRACE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    BACKTRACE_MOST_FRAMES = 64
};

/* Where a return address lies. */
struct code_place {
    char function[128];  /* empty if the module has no symbol for it */
    const char *module;  /* its path, or null */
    uintptr_t in_module; /* an address within the call, as addr2line wants it */
};

/* Writes up to `most` return addresses, innermost first, and returns how many. They start with the
 * shared library's caller. It may be called from a signal handler. */
size_t backtrace_capture(void **frames, size_t most);

/* The stack pointer of the shared library's caller, or failing that, one below it. It is slow. */
uintptr_t backtrace_caller_stack(void);

/* Reads the module's symbol table, so it is slow. */
struct code_place backtrace_locate(const void *frame);

#endif
