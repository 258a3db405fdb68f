/* Turns a failing program into a small one, and that into C. */
#ifndef STRESS_SHRINK_H
#define STRESS_SHRINK_H

#include <stdio.h>

#include "transcript.h"
#include "trial.h"

/* Shrinks for at most `seconds`. Leaves in `recorded` the statements of a program that still fails,
 * and returns how. If the program does not fail again, it returns ENDED_WELL. */
verdict shrink(const program *failing, double seconds, double patience, transcript *recorded);

/* Writes a whole C program, and returns how many lines its `main` has. */
size_t reproducer_write(FILE *file, const transcript *statements, const verdict *failure,
                        uint64_t seed);

#endif
