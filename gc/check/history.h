/* Where objects were allocated, and where they were moved or freed.
 *
 * It follows only the objects that it is told of, and forgets what it has no memory for. */
#ifndef GC_CHECK_HISTORY_H
#define GC_CHECK_HISTORY_H

#include "gc/check/edge.h"

/* A backtrace that is stored once, however often it is seen. Zero is none. */
typedef uint32_t trace_id;

struct life {
    neap_word *header;
    size_t bytes;
    trace_id allocated;
    trace_id moved; /* the last time */
    size_t slack;   /* pages after its own that the quarantine keeps empty */
};

/* Where an object once lay. */
struct grave {
    struct life life;
    uint32_t layout;
    uint32_t fn_id; /* of the boundary's frame */
    trace_id ended;
    bool was_moved;     /* and not freed */
    bool by_collection; /* and not by a boundary */
};

enum {
    LIVES_STABLE = OWNED_REGIONS
};

struct history {
    const struct mutator *m;
    struct names traces; /* arrays of return addresses, whose ids are their numbers plus one */
    /* For each region, with what a boundary may vacate at the end, and for the stable space. */
    VECTOR(struct life) lives[LIVES_STABLE + 1];
    VECTOR(struct grave) graves; /* a ring, once it is full */
    uint64_t burials;
};

/* Is told of each place that an object leaves, after the history has read it. */
typedef void burial_function(void *context, const struct life *life);

/* Where the copy to which a vacated object forwards will lie, once it has slid into place. */
static inline neap_word *final_header(const struct mutator *m, const struct vacated *vacated,
                                      const neap_word *header) {
    const bool staged = region_of(&m->local.young, header) == OWNED_REGIONS &&
                        reference_is_young(map_of(m), (uintptr_t)(header + 1));
    return (neap_word *)((uintptr_t)header - (staged ? vacated->slide : 0));
}

/* The backtrace of the client's present call. */
trace_id history_trace(struct history *history);

void history_follow(struct history *history, struct life life);
/* Both return the number of objects that they looked at. The first needs no `bury`. */
size_t history_vacate(struct history *history, const struct vacated *vacated, burial_function *bury,
                      void *context);
size_t history_sweep(struct history *history, burial_function *bury, void *context);

/* These search linearly, for a report. They return null if nothing is known. */
const struct life *history_life(const struct history *history, const neap_object *object);
/* The latest grave whose header or payload held `address`. */
const struct grave *history_grave(const struct history *history, uintptr_t address);

void history_free(struct history *history);

#endif
