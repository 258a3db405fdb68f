/* Puts runs into words. What a program wrote, or was started with, stays text. */
#ifndef RUN_SHOW_H
#define RUN_SHOW_H

#include <stdio.h>

#include "launch.h"

/* "exited with status 1", and the like. Free it. */
char *ending_text(const observation *seen);
void show_difference(FILE *to, const capture *plain, const capture *checked);
void show_last_errors(FILE *to, const capture *errors);

/* These write one line that a shell can run: the user's whole command, or one of its processes. */
void show_command(FILE *to, const launcher *from, const char *neap_options);
void show_process(FILE *to, const process *shown);

/* "verified at 10 of 20 legal points", for any count of what a check covered. */
void show_coverage(FILE *to, const uint64_t counts[COUNT_KINDS], count_kind kind);
/* The count of which that one is a part. */
count_kind whole_of(count_kind kind);

#endif
