/* The pauses and the heap's size over time. */
#ifndef GC_PROFILE_TIMELINE_H
#define GC_PROFILE_TIMELINE_H

#include "gc/profile/text.h"
#include "gc/runtime/heap.h"

struct instant {
    uint64_t time;
    size_t in_use;
    size_t footprint;
};

/* A pause or, if it has no kind, a note of the size alone. */
struct period {
    const char *kind;
    uint32_t mutator; /* its name */
    struct instant start;
    struct instant end;
    size_t live;
    uint64_t promoted;
};

struct timeline {
    struct names mutators;
    VECTOR(struct period) periods; /* a ring, once it is full */
    uint64_t count;
    struct instant last;
    bool is_paused;
    neap_stats before; /* of the mutator whose pause it is */
};

/* For EVENT_STEER, EVENT_COLLECTING and EVENT_COLLECTED. It needs the heap's lock. */
void timeline_note(struct timeline *timeline, const struct mutator *m, enum event_kind kind);
/* It reads nothing of the heap. */
void timeline_write(const struct timeline *timeline, FILE *file);
void timeline_free(struct timeline *timeline);

#endif
