/* What both halves of neap-stress ask of the system. Each failure ends the tool with a message. */
#ifndef TOOLS_SYSTEM_H
#define TOOLS_SYSTEM_H

#include <stdbool.h>
#include <stddef.h>
#include <time.h>

typedef enum exit_status {
    EXIT_HELD,    /* nothing was found */
    EXIT_FAULT,   /* a fault was found */
    EXIT_TROUBLE, /* the tool could not do what it was asked */
} exit_status;

double clock_seconds(clockid_t clock);

static inline double seconds_now(void) {
    return clock_seconds(CLOCK_MONOTONIC);
}

static inline double seconds_used(void) {
    return clock_seconds(CLOCK_PROCESS_CPUTIME_ID);
}

/* Zeroed memory. */
void *must_allocate(size_t bytes);
/* Makes room for one more in an array of `count` items that nothing else has allocated. */
void *must_extend(void *items, size_t count, size_t item_bytes);
/* Formats into new memory. */
__attribute__((format(printf, 1, 2))) char *must_format(const char *format, ...);
/* Zeroed memory that is shared with child processes and never freed. */
void *must_share(size_t bytes);

/* An empty file with no name, closed on exec. */
int scratch_file(void);
/* A whole file from its start, with a zero byte after it. Free it. */
char *file_contents(int descriptor);

/* Replaces the line of progress on standard error, if that is a terminal. */
__attribute__((format(printf, 1, 2))) void progress_show(const char *format, ...);
void progress_clear(void);

#endif
