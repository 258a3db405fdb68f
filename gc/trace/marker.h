/* A marker: a stack of objects that are marked but not yet scanned, and the loop that empties it.
 */
#ifndef GC_TRACE_MARKER_H
#define GC_TRACE_MARKER_H

#include "gc/trace/roots.h"
#include "gc/trace/team.h"

/* An ephemeron's value, waiting for its key to be scanned. */
struct waiter {
    uintptr_t value;
    size_t next; /* of the same key, plus one */
};

struct mark_tally {
    uint64_t objects;
    uint64_t scanned; /* those that had to be read */
    uint64_t steps;   /* slices, frames and weak slots */
    uint64_t slice_words;
    uint64_t reported; /* a helper's, from its tracer */
    size_t longest_slice;
};

/* The frames of a fiber below `end`, which a sliced cycle is yet to scan. */
struct deep_stack {
    struct fiber *fiber;
    uint32_t end;
};

/* Part of an array or a table, in units of about SLICE_WORDS. */
struct pieces {
    size_t first;
    size_t count;
};

enum marker_mode {
    MARKER_ALONE,
    MARKER_SHARING,      /* others are setting marks too */
    MARKER_RESURRECTING, /* what only finalizers keep: it counts the bytes, and may save marks */
};

/* What becomes of an ephemeron whose key is not marked yet. */
enum waiting {
    WAITING_IN_TABLE,
    WAITING_DEFERRED, /* helpers may join in, and could not share the table: it is missed */
    WAITING_MISSED,   /* one was, so the holders of weak slots are to be traced again */
    WAITING_KEPT,     /* there is no memory for a table, so its value is marked anyway */
};

enum {
    /* So that no table of keys is large enough for its growth to be a long pause. */
    KEY_TABLES = 256,
    /* Room on a stack above its limit, for what one round of the loop finds. */
    BATCH_OBJECTS = 64,
    STACK_MARGIN = BATCH_OBJECTS * SHORT_WORDS + 2 * WINDOW_WORDS,
};

struct marker {
    neap_tracer tracer;
    struct roots *roots;
    struct team *team;
    struct address_map map; /* in a sliced cycle, it ends where the young regions begin */
    enum marker_mode mode;
    struct span *stack;
    uint64_t *base; /* each entry is an object's target, or a slice of an array */
    uint64_t *top;
    uint64_t *limit;
    bool cannot_grow;
    size_t slices;
    struct pieces pieces; /* of the holder's table that are to be scanned, or none for all */
    uint64_t *found;      /* the end of the targets that are gathered, and yet to be marked */
    struct mark_tally tally;
    struct marker *leader; /* itself, unless it is a helper. The rest is the leader's alone. */
    struct mark_tally helped;
    size_t resurrected_bytes;
    bool saves_marks;  /* from before resurrection, for the slices that will clear weak slots */
    size_t first_grey; /* no page below it is grey; or NO_PAGE */
    VECTOR(struct deep_stack) deep_stacks;
    struct map *keys; /* KEY_TABLES or none: from each unmarked key to its last waiter, plus one */
    VECTOR(struct waiter) waiters;
    enum waiting waiting;
    bool helper_met_waiter; /* and left its holder grey, for the leader */
    bool roots_hold_weak;
    bool met_late_slot; /* one with `after_finalizers`, whose target was not marked */
    uint64_t gathered[STACK_MARGIN];
};

void marker_start(struct marker *marker, struct roots *roots, struct team *team,
                  struct local *acting);
/* Counts its work, and frees its tables. */
void marker_end(struct marker *marker);
/* Before that, for a marking that will not be finished: takes its flags out of headers. */
void marker_abandon(struct marker *marker);
/* Both need the team's mutex. */
bool marker_start_helper(struct marker *marker, struct marker *leader, uint32_t number);
void marker_end_helper(struct marker *marker);

/* Gathers the object that `reference` leads to, if any. */
void marker_push(struct marker *marker, uintptr_t reference);
/* Takes over entries of another stack. */
void marker_adopt(struct marker *marker, const uint64_t *entries, size_t count);
/* Has a marked object scanned again. */
void marker_rescan(struct marker *marker, const neap_object *object);

/* Takes about `steps` entries off the stack, and returns whether it is empty. */
bool marker_step(struct marker *marker, size_t steps);
/* The same for a leader, which also sees to grey objects and deep stacks. */
bool marker_advance(struct marker *marker, size_t steps);
void marker_drain(struct marker *marker);

/* Between the two halves of the marker. */
void marker_make_room(struct marker *marker);
void marker_scan_slots(neap_tracer *tracer, neap_slots slots);
neap_range marker_split_table(neap_tracer *tracer, size_t count);
void weak_visit(neap_tracer *tracer, neap_word *slot, const neap_weakness *weakness);
void weak_visit_ephemeron(neap_tracer *tracer, neap_word *key, const neap_weakness *weakness,
                          neap_slots value);
/* Pushes the values that waited for a key. */
void weak_release_waiters(struct marker *marker, neap_object *key);

enum {
    /* A slice is | 1 | 2 * first + count: 25 | its array's target: 38 |, in pieces. `count` is a
     * power of two that divides `first`, so the sum gives both. */
    SLICE_RANGE_SHIFT = 38,
};

static inline bool entry_is_slice(uint64_t entry) {
    return (int64_t)entry < 0;
}

static inline neap_object *entry_object(const struct marker *marker, uint64_t entry) {
    return word_address(&marker->map, entry & bits_below(SLICE_RANGE_SHIFT)) + 1;
}

/* Slices stay when a full stack is emptied, so they may take no more than a quarter of it. */
static inline bool marker_has_room_for_slice(const struct marker *marker) {
    return marker->slices < (size_t)(marker->limit - marker->base) / 4;
}

static inline void marker_keep_room(struct marker *marker) {
    if (NEAP_UNLIKELY(marker->top >= marker->limit)) {
        marker_make_room(marker);
    }
}

static inline struct pages *marker_pages(const struct marker *marker) {
    return &marker->roots->spaces->stable.pages;
}

#endif
