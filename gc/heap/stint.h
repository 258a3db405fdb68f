/* Decides whether allocation goes to the arenas or to the stable space. All of it needs the lock,
 * and what changes that needs the mutators stopped. */
#ifndef GC_HEAP_STINT_H
#define GC_HEAP_STINT_H

#include <neap/base.h>

struct mutator;

struct stint {
    bool uses_regions; /* allocation is in the arenas, but for a mutator that has frozen its own */
    uint64_t end;      /* in bytes ever allocated, or zero outside a stint */
    uint32_t failed_minors;
    bool nearly_all_survived; /* then a small nursery is enough to see whether that has changed */
    uint64_t resets_at_minor;
};

/* What a collection found in the regions. */
struct survival {
    size_t young;
    size_t promoted;
};

/* Decides on a stint, which stint_choose_space then begins. */
void stint_judge(struct mutator *m, struct survival survival);
/* Allocates the next `bytes` in the stable space. The regions must be empty. */
void stint_start(struct mutator *m, size_t bytes);
bool stint_is_over(const struct mutator *m);
/* Sends allocation to the arena or the stable space, after a collection or when a stint ends. */
void stint_choose_space(struct mutator *m);
void stint_set_space(struct mutator *m, bool uses_regions);

#endif
