/* Programs for several mutators on one heap.
 *
 * A mutator belongs to no thread, so one thread plays them all, in an order that the seed gives.
 * They interleave freely between safepoints. Around a call that may collect, the others step out,
 * which is where their own polls would have held them. */
#ifndef THREADS_TEAM_H
#define THREADS_TEAM_H

#include <stdint.h>
#include <stdio.h>

/* Returns if all held. Otherwise it ends the process, with the fault on standard error. Each step
 * is named on `listing`, unless that is null. */
void team_execute(uint64_t seed, FILE *listing);

#endif
