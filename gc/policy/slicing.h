/* Decides when a sliced cycle starts, and when each of its slices comes.
 *
 * Slices are spread evenly over the room below the goal, which gives the program the largest share
 * of the time that it can have throughout. A cycle starts early enough for that share to be a
 * generous one. Each pause also earns the program some time, which a slice waits for unless memory
 * would run out first.
 *
 * Progress is the stable space's use plus the tables' growth. Times are in nanoseconds. */
#ifndef GC_POLICY_SLICING_H
#define GC_POLICY_SLICING_H

#include "gc/policy/usage.h"

struct slicing {
    size_t next;         /* the progress at which a slice, or a look at the pace, is due */
    size_t latest;       /* and at which a slice no longer waits */
    uint64_t owed_until; /* when the program will have had its share */
    size_t looked;       /* between cycles: the progress and the time of the last look */
    uint64_t looked_at;
    /* Of the marking in hand, or else the last. */
    uint64_t marking_time;
    size_t slices; /* that have marked */
    size_t expected_bytes;
};

struct interval {
    uint64_t start;
    uint64_t end;
};

/* How things stand. */
struct standing {
    size_t progress;
    size_t live;
    size_t goal;
    size_t bound; /* the progress at which memory runs out */
    size_t used;
    enum phase phase;
};

/* Between cycles: looks at the pace of allocation, and puts `next` off if the cycle can wait. */
void slicing_look(struct slicing *slicing, struct standing standing, uint64_t now);
/* Starts a cycle, which is likely to mark `expected_bytes`. */
void slicing_begin(struct slicing *slicing, size_t expected_bytes);
/* Whether a slice should wait, when `outside` memory has been taken since the last. If so, it comes
 * due again a little later. */
bool slicing_puts_off(struct slicing *slicing, size_t progress, size_t outside, uint64_t now);
void slicing_after_pause(struct slicing *slicing, struct interval pause);
/* `marked_bytes` are those of the whole cycle so far. */
void slicing_after_slice(struct slicing *slicing, struct standing standing, uint64_t nanoseconds,
                         size_t marked_bytes);

#endif
