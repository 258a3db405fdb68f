/* Keeps the memory that objects have left out of use for a while, and makes using it fault.
 *
 * Whatever dies together is given pages of its own, which are then closed: what a frame allocates,
 * what a boundary copies, and each object that is born stable. What shares a page with the living
 * is only poisoned. The collector sees nothing but Free runs and pages in use. */
#ifndef GC_CHECK_QUARANTINE_H
#define GC_CHECK_QUARANTINE_H

#include "gc/check/fault.h"
#include "gc/check/history.h"

/* A poisoned word holds its own address under these bits, and so cannot be followed. */
#define POISON_BITS ((uint64_t)0xdead << 48)

/* A Free run that keeps a region's top above memory that was vacated. */
struct pad {
    uint32_t offset;
    uint32_t bytes;
};

/* A region is used as a ring. From the higher of its top and `fence` to `open_end`, it is clean. */
struct ring {
    size_t fence;
    size_t open_end;
    VECTOR(struct pad) pads;
};

/* A dead stable object. */
struct held {
    struct life life;
    uint64_t since; /* the count of full collections */
};

struct quarantine {
    struct mutator *m;
    size_t size; /* zero while it is off */
    size_t page; /* the system's, which is the least that can be closed */
    struct ring rings[OWNED_REGIONS];
    enum region_kind destination; /* of the evacuation under way */
    size_t destination_pad;       /* which came after the boundary had counted */
    size_t buried;                /* objects, since a region was last vacated */
    size_t pads_vacated;          /* bytes that the last boundary counted, but nobody allocated */
    uint64_t evacuations;
    VECTOR(struct held) held; /* oldest first */
    size_t held_bytes;
    size_t held_pages;
    size_t apart_bytes; /* in the pages of small objects that are alive */
    size_t request;     /* the largest that the present allocation or poll may make */
    uint64_t system_calls;
};

/* The address from which a word was read, if it is poison, and otherwise zero. */
static inline uintptr_t poison_source(uint64_t word) {
    return word >> 48 == POISON_BITS >> 48 ? word - POISON_BITS : 0;
}

/* Each must be told of every event of its kind. Unless it `guards`, it spends no pages. */
enum answer quarantine_allocating(struct quarantine *quarantine,
                                  const struct allocation *allocation, bool guards);
void quarantine_evacuating(struct quarantine *quarantine, enum region_kind destination,
                           bool guards);
/* These two return the number of objects that they looked at. */
size_t quarantine_vacating(struct quarantine *quarantine, struct history *history,
                           const struct vacated *vacated);
size_t quarantine_marked(struct quarantine *quarantine, struct history *history,
                         struct fault *fault);
void quarantine_polled(struct quarantine *quarantine);
/* Notes a stable object that was given pages of its own, and sets its slack. */
void quarantine_allocated(struct quarantine *quarantine, struct life *life);

/* It and quarantine_marked set `fault` if poison was overwritten. */
void quarantine_free(struct quarantine *quarantine, struct fault *fault);

#endif
