/* What each function's boundaries did, and what kept them from resetting. */
#ifndef GC_PROFILE_LEDGER_H
#define GC_PROFILE_LEDGER_H

#include "gc/profile/text.h"
#include "gc/runtime/heap.h"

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
/* Returns false without the memory. It reads nothing of the heap. */
bool ledger_write(const struct ledger *ledger, FILE *file);
void ledger_free(struct ledger *ledger);

/* These say what a boundary must keep, as in "'Pair' in field 'left' of 'Tree'", and are empty if
 * there is nothing. The second looks from a place in the log that `dice` picks, and adds to `work`.
 */
struct label escape_as_result(const struct mutator *m, const struct evacuation *plan);
struct label escape_by_store(struct mutator *m, const struct evacuation *plan, uint64_t dice,
                             uint64_t *work);

#endif
