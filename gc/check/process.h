/* What belongs to the process and not to a heap: how it was started, its exit and its forks. */
#ifndef GC_CHECK_PROCESS_H
#define GC_CHECK_PROCESS_H

#include "gc/check/text.h"

/* Writes the words that say how the process was started, as the `heap` record has them. */
void process_describe(FILE *to);

/* What a heap has yet to write, if the process exits before it is destroyed. */
struct duty {
    void *context;
    void (*at_exit)(void *context);
    void (*in_child)(void *context); /* of a fork; it may be null */
    struct duty *next;
};

void duty_add(struct duty *duty);
/* Returns false if it was never added, or the exit has seen to it. */
bool duty_remove(struct duty *duty);

/* How many times a path has been asked about, this time included. */
uint64_t process_count_path(const char *path);

#endif
