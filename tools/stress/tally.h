/* What the programs have done so far, in memory that outlives the process that runs them. */
#ifndef STRESS_TALLY_H
#define STRESS_TALLY_H

#include <stdint.h>

enum {
    COUNTER_COUNT = 1024
};

/* Both strings are static, so they mean the same on either side of a fork. */
typedef struct counter {
    const char *group;
    const char *name;
    uint64_t count;
} counter;

typedef struct tally {
    uint64_t seed; /* of the program that is running */
    uint64_t programs;
    uint64_t steps;
    uint64_t verifications;
    uint32_t position;      /* how many of its steps the program has begun */
    double running_seconds; /* of processor time */
    double verifying_seconds;
    counter counters[COUNTER_COUNT];
} tally;

extern tally *totals;

/* Adds to a counter of the coverage report. */
void cover(const char *group, const char *name, uint64_t count);

void tally_report(void);

#endif
