/* The generator's command: programs from one seed after another, until one fails. */
#ifndef STRESS_CAMPAIGN_H
#define STRESS_CAMPAIGN_H

#include <stdint.h>

#include "../common/system.h"

typedef struct campaign {
    uint64_t seed;
    uint64_t programs; /* it stops after this many, or after `seconds` */
    double seconds;
    double shrink_seconds;
    const char *output; /* for the reproducer, or null for a name made from the seed */
    bool prints_program;
    bool has_threads; /* the programs are those of tools/threads/ */
} campaign;

exit_status campaign_run(const campaign *wanted);

#endif
