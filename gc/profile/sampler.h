/* Chooses the allocations that are sampled, and keeps all the others inline.
 *
 * Each word that is allocated is chosen with the same probability, whatever came before. So the
 * distance to the next one may be drawn afresh at any time, and apart for each place that
 * allocations are served from, with no bias. */
#ifndef GC_PROFILE_SAMPLER_H
#define GC_PROFILE_SAMPLER_H

#include "gc/runtime/heap.h"

/* Each distance is the bytes that come before the next chosen word. */
struct sampler {
    size_t interval; /* the mean, in bytes; zero while it is off */
    uint64_t dice;
    bool is_in_arena;
    size_t arena_distance; /* as of these two: */
    uint64_t arena_clock;
    uint64_t collections;
    size_t other_distance; /* for what no inline path could have served */
    /* For each class whose next cell is chosen once its cursor is empty: the distance, plus one. */
    uint16_t chosen[NEAP_CELL_CLASSES];
    /* Of the allocation under way. */
    enum source {
        SOURCE_OTHER,
        SOURCE_ARENA,
        SOURCE_CELL
    } source;
    size_t distance;
};

/* The mutator must be steered afterwards. */
void sampler_set(struct sampler *sampler, struct mutator *m, size_t interval);
/* For EVENT_STEER and EVENT_CREDIT_SPENT. */
void sampler_steer(struct sampler *sampler, struct mutator *m);
/* For EVENT_REFILLED. */
enum answer sampler_refilled(struct sampler *sampler, struct mutator *m, size_t class);
void sampler_allocating(struct sampler *sampler, struct mutator *m,
                        const struct allocation *allocation);
/* Returns the bytes that the allocation stands for, which are zero unless it is a sample. */
uint64_t sampler_allocated(struct sampler *sampler, struct mutator *m,
                           const struct allocation *allocation);

#endif
