/* Checks frames, their parts and summaries, and the invariant of the escape log. */
#ifndef GC_CHECK_ESCAPES_H
#define GC_CHECK_ESCAPES_H

#include "gc/check/census.h"

/* What one boundary would vacate, and from where it would read the logs. */
struct level {
    struct marks marks;
    const neap_frame *frame;
};

/* Each mutator's, in a list. */
struct escapes {
    struct escapes *next;
    const struct mutator *m;
    VECTOR(struct level) levels; /* innermost first */
    struct map newest;           /* from each entry of the log to its last index, plus one */
    struct map newest_weak;      /* the same for the slots in the weak log */
};

/* `escapes` starts as zero. Free it whether or not this succeeds. */
bool escapes_survey(struct escapes *escapes, const struct census *census, struct fault *fault);
void escapes_free(struct escapes *escapes);

/* Whether every boundary and minor collection that may move the edge's young target will find its
 * slot. The slot must be of a kind that is written through the barrier, or a frame's. */
bool escapes_cover(const struct escapes *escapes, const struct edge *edge);
/* The same for a slot that is written with no barrier, and the innermost frame's boundary. */
bool escapes_cover_root(const struct escapes *escapes, const struct edge *edge,
                        const struct mutator *m);

/* Whether the edge's young target is above the floor of a mutator other than `user`. */
bool escapes_is_private(const struct escapes *escapes, const struct edge *edge,
                        const struct mutator *user);

#endif
