/* What is recorded while a heap runs. Writing a report of one reads nothing of the heap, and
 * returns false without the memory for it. */
#ifndef GC_PROFILE_RECORDINGS_H
#define GC_PROFILE_RECORDINGS_H

#include "gc/check/edge.h"

/* The sampled allocations, summed by their stacks, in stacks.c. */

struct stacks {
    struct names texts;
    struct names lists; /* of frames, each starting with the innermost */
    struct names sums;  /* each is a stack, and its value is the bytes */
};

/* Without the memory for it, a sample is lost. */
void stacks_add(struct stacks *stacks, const struct mutator *m, const neap_layout *layout,
                uint64_t bytes);
bool stacks_write(struct stacks *stacks, FILE *file);
void stacks_free(struct stacks *stacks);

/* What each function's boundaries did, and what kept them from resetting, in ledger.c, advice.c and
 * escape.c. */

enum {
    MOST_ESCAPES = 8 /* for each function */
};

struct escape {
    uint32_t text;
    uint64_t boundaries; /* an estimate, for a store */
};

/* Functions that are described alike share a row. */
struct row {
    uint32_t name;
    neap_frame_hint hint;
    bool is_base;
    uint64_t returns;
    uint64_t passed;         /* the returns that were no boundary */
    uint64_t as_parent_thin; /* some of those */
    uint64_t back_edges;     /* that were boundaries, and so are in one of the next three */
    uint64_t resets;
    uint64_t adoptions;
    uint64_t evacuations;
    uint64_t held_by_result;
    uint64_t held_by_store;
    uint64_t stored_out; /* an estimate of those at which what was stored was the frame's own */
    /* Bytes. */
    uint64_t freed;
    uint64_t evacuated;
    uint64_t promoted;
    uint64_t left; /* to collections */
    struct escape escapes[MOST_ESCAPES];
    uint64_t next_look; /* the value of `held_by_store` at which a store is traced again */
    uint64_t last_look;
};

struct ledger {
    struct names names; /* a function's has the index of its row, plus one */
    VECTOR(struct row) rows;
    uint64_t dice;
    bool has_boundaries;
    uint64_t young_collected; /* the bytes that collections found in the regions */
    uint64_t young_survived;
    uint64_t under_floor; /* the part of the first that no frame owned any more */
};

/* A mutator's boundary or collection that is under way. */
struct open_entry {
    uint32_t row; /* plus one */
    uint64_t adoptions;
    uint64_t evacuations;
    uint64_t freed;
    uint64_t copied;
    uint64_t promoted;
};

void ledger_note(struct ledger *ledger, struct open_entry *open, struct mutator *m,
                 const struct event *event);
bool ledger_write(const struct ledger *ledger, FILE *file);
void ledger_free(struct ledger *ledger);

/* These say what a boundary must keep, as in "'Pair' in field 'left' of 'Tree'", and are empty if
 * there is nothing. The second looks from a place in the log that `dice` picks, and adds to `work`.
 */
struct phrase escape_as_result(struct mutator *m, const struct evacuation *plan);
struct phrase escape_by_store(struct mutator *m, const struct evacuation *plan, uint64_t dice,
                              uint64_t *work);

/* The pauses and the heap's size over time, in timeline.c. */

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
bool timeline_write(const struct timeline *timeline, FILE *file);
void timeline_free(struct timeline *timeline);

#endif
