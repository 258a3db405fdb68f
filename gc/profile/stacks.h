/* The sampled allocations, summed by their stacks. */
#ifndef GC_PROFILE_STACKS_H
#define GC_PROFILE_STACKS_H

#include "gc/profile/text.h"
#include "gc/runtime/heap.h"

struct stacks {
    struct names texts;
    struct names sums; /* each is a packed stack, and its value is the bytes */
};

/* Without the memory for it, a sample is lost. */
void stacks_add(struct stacks *stacks, const struct mutator *m, const neap_layout *layout,
                uint64_t bytes);
/* Returns false without the memory. It reads nothing of the heap. */
bool stacks_write(struct stacks *stacks, FILE *file);
void stacks_free(struct stacks *stacks);

#endif
