/* The stable space: objects that never move, in blocks or, if large, in pages of their own.
 *
 * A block is always a sequence of objects and Free runs, but for the part of a mutator's current
 * runs that it has not used yet: runs_seal mends that. Sweeping reads the marks alone. */
#ifndef GC_STABLE_STABLE_H
#define GC_STABLE_STABLE_H

#include "gc/heap/footprint.h"
#include "gc/heap/space.h"

struct mutator;

enum {
    SIZE_CLASSES = 64
};

struct stable {
    struct span span; /* nothing of it is charged as a span: units are, one by one */
    size_t used;      /* bytes in objects, and in mutators' current runs */
    size_t frontier;  /* no unit from here on is in use or resident */
    size_t occupied_units;
    size_t resident_units;
    size_t hollow_pages;
    /* Where each search goes on from. They only advance, until something is freed. */
    size_t next_unswept; /* for a block of any class */
    size_t next_resident;
    size_t next_absent;
    size_t next_pages[SIZE_CLASSES];
};

/* The sweep of the blocks of one run class. */
struct stream {
    size_t at; /* word indices in the space, of the block being swept */
    size_t end;
    size_t next_unit;
    size_t borrowed; /* bytes taken from class 0 since the last marking */
};

/* The word of a class's runs, present or to come, whose allocation a sampler wants to see. */
struct aim {
    size_t beyond;     /* bytes between the cursor's limit and that word */
    neap_run withheld; /* a Free run from that word on, if it was cut from the cursor's */
};

/* A mutator's supply of free words. */
struct runs {
    neap_run *cursors; /* the public ones, or `parked` while inline paths may not use them */
    neap_run parked[NEAP_RUN_CLASSES];
    struct stream streams[NEAP_RUN_CLASSES];
    size_t taken; /* what `stable.used` has yet to be told, modulo 2^64 */
    uint64_t filled_bins;
    neap_word *bins[SIZE_CLASSES]; /* runs that no cursor has, linked by word 1 */
    bool is_aimed;
    struct aim aims[NEAP_RUN_CLASSES];
};

/* Exact below 32, and then four classes to each doubling. */
static inline size_t size_class(size_t count) {
    if (count < 32) {
        return count;
    }
    const int scale = 63 - __builtin_clzll(count);
    return size_min(32 + 4 * (size_t)(scale - 5) + (count >> (scale - 2) & 3), SIZE_CLASSES - 1);
}

/* An empty block, or null. */
char *pages_take_block(neap_heap *heap, size_t class, enum urgency urgency);
/* Whether an empty block is to be had without growing the footprint. */
bool pages_have_idle_block(const neap_heap *heap);
/* Room for one large object, whose payload is 16-byte aligned, or null. */
neap_word *pages_take_large(neap_heap *heap, size_t bytes, enum urgency urgency, bool zeroed);
/* Whether the reservation has a range for one object of `bytes`, should that be large. */
bool pages_have_addresses(const neap_heap *heap, size_t bytes);
void pages_give_large(neap_heap *heap, const neap_word *header, size_t bytes);
/* Sees to it that `bytes` of young objects can be placed by force. */
bool pages_promise(neap_heap *heap, size_t bytes);
/* Before marking in one pause, which ends the sweep. */
void pages_clear_marks(neap_heap *heap);
/* Before any marking. */
void pages_clear_notes(neap_heap *heap);
/* After marking: leaves every block to be swept. */
void pages_sweep(neap_heap *heap, size_t live_bytes);
/* Frees the large objects that are not marked. */
void pages_free_large(neap_heap *heap);
/* Frees a block that awaits sweeping if it is empty, and spares the sweeper one that is full. */
void pages_sort_block(neap_heap *heap, size_t index);
/* Gives back at least `bytes` of free units, if there are that many. */
void pages_trim(neap_heap *heap, size_t bytes);
/* The last resort: gives back `bytes` of the free pages inside blocks that await sweeping. */
void pages_hollow(neap_heap *heap, size_t bytes);
/* Takes such a block's pages back, before its runs are used. */
bool pages_fill_hollow(neap_heap *heap, struct unit *unit);

static inline size_t pages_occupied(const struct stable *stable) {
    return stable->occupied_units * UNIT_BYTES - stable->hollow_pages * PAGE_BYTES;
}

/* A large object's header is one word into its first page. */
static inline neap_word *large_header(const struct space *space, size_t unit, int page) {
    return (neap_word *)(space->base + unit * UNIT_BYTES + (size_t)page * PAGE_BYTES) + 1;
}

/* Replaces a class's run by one of at least `bytes`. Returns it, or null and leaves it empty. */
neap_run *runs_refill(struct mutator *m, size_t class, size_t bytes, enum urgency urgency);
/* The same if the block in hand has such a run, which needs no lock and no pacing. */
neap_run *runs_next(struct mutator *m, size_t class);
/* The same while the runs are aimed. It also fails if the run in hand, or the next, is cut. */
neap_run *runs_next_aimed(struct mutator *m, size_t class);
/* Lets a class serve no more than `bytes` inline. runs_forget drops every aim. */
void runs_aim(struct mutator *m, size_t class, size_t bytes);
/* Undoes that, and returns how many of the bytes were left. */
size_t runs_take_aim(struct mutator *m, size_t class);
/* Brings `stable.used` up to date. */
void runs_account(struct mutator *m);
/* Hands the current runs to the inline paths, or takes them back. This moves the cursors. */
void runs_publish(struct mutator *m, bool published);
/* Makes the current runs' blocks walkable, until the next allocation. */
void runs_seal(struct mutator *m);
/* Drops the current runs and all others, before marking. */
void runs_forget(struct mutator *m);
/* The word index from which a block is yet to be swept, or that of its end. */
size_t runs_unswept_from(const struct mutator *m, size_t unit);
/* Writes the Free layout over what is dead in a block, ahead of the sweep. */
void runs_expose(const struct mutator *m, size_t unit);

static inline size_t run_left(const neap_run *run) {
    return (uintptr_t)run->limit - (uintptr_t)run->top;
}

static inline size_t runs_left(const struct runs *runs) {
    size_t left = 0;
    for (size_t class = 0; class < NEAP_RUN_CLASSES; class ++) {
        left += run_left(&runs->cursors[class]);
    }
    return left;
}

#endif
