/* Runs generated programs in a child process, so that a crash or a hang is a result. */
#ifndef STRESS_TRIAL_H
#define STRESS_TRIAL_H

#include "program.h"

typedef enum ending {
    ENDED_WELL,
    ENDED_IN_FAULT,
    ENDED_IN_CRASH,
    ENDED_IN_HANG,
} ending;

typedef struct verdict {
    ending ending;
    char message[4096]; /* what went wrong, with whatever the child wrote to standard error */
} verdict;

typedef struct trial {
    void (*work)(const void *context);
    const void *context;
    double patience; /* seconds of processor time after which one step counts as hung */
    void (*tick)(const void *context); /* optional, called several times a second */
} trial;

verdict trial_run(const trial *wanted);

/* A trial of one program. */
verdict trial_of(const program *subject, double patience);

#endif
