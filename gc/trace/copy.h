/* Moving young objects: out of a frame at a boundary, or out of the regions in a collection.
 *
 * `marker` is that of a sliced cycle, which must be shown what is promoted, or null. */
#ifndef GC_TRACE_COPY_H
#define GC_TRACE_COPY_H

#include "gc/trace/marker.h"

struct evacuation {
    struct marks from;            /* everything above these is vacated */
    enum region_kind destination; /* of survivors that may stay young */
    uint32_t yard_mark;           /* a back-edge keeps the yard's survivors young below this */
    uint32_t bp;                  /* logged stack slots from here on are the frame's own */
    bool reads_log;               /* false if no holder lies outside what is vacated */
    bool carries_frame;           /* the frame's locals and scopes are roots */
    neap_slots handed;
    /* For a minor collection that lets the arena's survivors age, whoever holds them; or null. */
    struct roots *roots;
};

/* Survivors that have been copied, while what they left is still there. */
struct evacuated {
    size_t mark;  /* in the destination, at which those that stay young will lie */
    char *copies; /* where they lie now */
    size_t bytes;
    size_t copied;   /* with those that were promoted */
    size_t reported; /* as for a promotion */
};

/* Reports what it keeps alive, but for the log. */
void evacuation_trace_roots(struct local *local, const struct evacuation *plan,
                            neap_tracer *tracer);
/* Whether it would copy no more than `most` bytes. It takes no longer than copying those would. */
bool evacuation_is_within(struct local *local, const struct evacuation *plan, size_t most);
/* The most that an evacuation can copy. */
size_t evacuation_worst_case(const struct young *young, const struct evacuation *plan);
/* The most memory that so many bytes can take. Promoted ones fill more than half of their pages,
 * but each class may begin one. The others may be staged, and their holders logged. */
static inline size_t evacuation_most_memory(size_t bytes) {
    return 3 * bytes + size_min(bytes / 8 + 1, NEAP_CELL_CLASSES) * PAGE_BYTES;
}

/* Copies the survivors, to lie from `mark` on, and leaves above `from` the entries whose slots
 * still hold young values. Returns false, with nothing changed, without room for the worst case. */
bool evacuation_copy(struct local *local, struct marker *marker, const struct evacuation *plan,
                     size_t mark, struct evacuated *evacuated);
/* Slides them into place, and lowers the regions. */
void evacuation_finish(struct local *local, const struct evacuation *plan,
                       const struct evacuated *evacuated);

struct promotion {
    size_t copied;
    size_t reported;  /* the bytes of slots that roots, stacks and whole holders are worth */
    bool left_strays; /* survivors for which there was no room, and which now have HEADER_PINNED */
};

/* These promote the survivors that are not pinned. The first finds its roots in the logs, and the
 * second in every stable object that has just been marked. */
struct promotion promote_logged(struct roots *roots, struct local *acting, struct marker *marker);
struct promotion promote_marked(struct roots *roots, struct local *acting);

#endif
