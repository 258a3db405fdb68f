/* The `run` command: a user's program under one checking mode after another. */
#ifndef RUN_DIAGNOSE_H
#define RUN_DIAGNOSE_H

#include <stdint.h>

#include "../common/system.h"

typedef struct examination {
    char *const *command;
    double timeout; /* for each run, or zero to choose it from the plain run */
    uint64_t seed;
} examination;

exit_status diagnose(const examination *wanted);

#endif
