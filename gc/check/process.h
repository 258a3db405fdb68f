/* What the checks need to know of the process. */
#ifndef GC_CHECK_PROCESS_H
#define GC_CHECK_PROCESS_H

#include <stdbool.h>
#include <stdio.h>

/* Writes the words that say how the process was started, as the `heap` record has them. */
void process_describe(FILE *to);

/* Whether `address` is in the static storage of the program or of a library that is loaded. */
bool process_has_static(const void *address);

#endif
