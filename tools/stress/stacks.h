/* The model of the running fiber's frames, as entries and boundaries share it. */
#ifndef STRESS_STACKS_H
#define STRESS_STACKS_H

#include "places.h"

static inline activation *innermost(void) {
    return &world.stack->frames[world.stack->depth];
}

/* The function at an index, which is registered on first use. Null if the library had no room. */
const routine *routine_at(uint32_t index);
uint32_t any_local_count(const routine *called);
/* Values for the first locals, in `scratch` or on the stack. */
node *stage_arguments(const routine *called, uint32_t local_count);
/* What the status in `answer` means for an entry. */
outcome entry_outcome(void);

/* These change the model alone. */
void frame_begin(uint32_t function, uint32_t bp, uint32_t local_count);
void frame_replace(uint32_t function, uint32_t local_count);
void frame_receive(const node *arguments);
void frame_end(void);

#endif
