/* Moving young objects: out of a frame at a boundary, or out of the regions in a collection. */
#ifndef GC_TRACE_COPY_H
#define GC_TRACE_COPY_H

#include "gc/heap/heap.h"

struct evacuation {
    struct marks from;            /* everything above these is vacated */
    enum region_kind destination; /* of survivors that may stay young */
    uint32_t yard_mark;           /* a back-edge keeps the yard's survivors young below this */
    uint32_t bp;                  /* logged stack slots from here on are the frame's own */
    bool reads_log;               /* false if no holder lies outside what is vacated */
    bool carries_frame;           /* the frame's locals and scopes are roots */
    neap_slots handed;
};

/* Copies the survivors, lowers the regions, and leaves above `from` the entries whose slots still
 * hold young values. Returns false, with nothing changed, without room for the worst case. */
bool evacuate(struct mutator *m, const struct evacuation *plan, size_t *copied);

/* These promote every survivor but the pinned ones, for which pages_promise must have found room,
 * and return the bytes copied. The first finds its roots in the log, and the second in the units
 * that marking flagged. */
size_t promote_logged(struct mutator *m, neap_slots handed);
size_t promote_marked(struct mutator *m, neap_slots handed);

#endif
