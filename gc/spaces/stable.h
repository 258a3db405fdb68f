/* The stable space: objects that never move. gc/spaces/README.md describes its three kinds of page.
 *
 * All that is in `struct stable` needs the lock. A supply is one mutator's own. */
#ifndef GC_SPACES_STABLE_H
#define GC_SPACES_STABLE_H

#include "gc/layout/table.h"
#include "gc/spaces/pages.h"

/* A cell class is twice the words in a cell, plus one if its objects are leaves. */
enum {
    FIRST_CLASS = 2 /* no cell is of zero words */
};

static inline size_t class_words(size_t class) {
    return class / 2;
}

static inline bool page_has_cells(uint8_t kind) {
    return kind > PAGE_LARGE && kind < PAGE_MIXED;
}

/* Free words of mixed pages. */
struct gap {
    char *top;
    char *limit;
};

static inline size_t gap_bytes(struct gap gap) {
    return (uintptr_t)gap.limit - (uintptr_t)gap.top;
}

enum sweep_state {
    SWEEP_DONE,
    SWEEP_HELD, /* marking has ended, but the dead are still in use */
    SWEEP_RUNNING,
};

struct sweep {
    enum sweep_state state;
    bool mixes;  /* sparse pages, so that their free words join into long gaps */
    size_t page; /* the next; the first of a group */
    size_t end;
    size_t used_before; /* when marking ended */
    size_t live;
    uint64_t objects;
    /* Word indices: what is free at the end of the last mixed page. */
    size_t free_from;
    size_t mixed_end;
};

struct stable {
    struct pages pages;
    const struct layout_table *layouts;
    /* Bytes in objects, and in what supplies hold. It falls only when a sweep ends. */
    size_t used;
    uint64_t freed; /* by all sweeps */
    struct sweep sweep;
    bool lacked_gap; /* since the last sweep, though pages of cells had room */
    /* For each class, and then for mixed pages, the pages from which it looks for its own that are
     * waiting, and for others' to share. */
    uint32_t next_waiting[PAGE_MIXED + 1];
    uint32_t next_shared[PAGE_MIXED + 1];
    uint64_t filled_bins;
    neap_word *bins[SIZE_CLASSES]; /* of gaps, each a Free run that is linked by its second word */
};

/* Where the cells of one class come from, once those in its cursor are gone. */
struct cell_source {
    neap_cursor withheld; /* from the cursor by an observer, and the next to be loaded */
    struct page_batch claimed;
    uint32_t page;
    uint16_t cells_left; /* in that page, beyond the cursor's */
    bool is_fresh;       /* the claimed pages are empty */
    bool looks_ahead;    /* the heap is so large that they are unlikely to be in a cache */
    uint8_t hint;        /* for the marker, on the pages that it begins */
    uint16_t demand;     /* the times that it has come for more since the last marking */
};

/* A mutator's share of the free space. */
struct supply {
    neap_cursor *cursors; /* the mutator's public ones, or `parked` while inline paths are off */
    size_t taken;         /* what `stable.used` has yet to be told, modulo 2^64 */
    struct gap gap;
    uint64_t demanded; /* bit i: class i + FIRST_CLASS has come for cells */
    uint16_t gap_demand;
    struct cell_source sources[NEAP_CELL_CLASSES];
    neap_cursor parked[NEAP_CELL_CLASSES];
};

static inline const struct address_map *stable_map(const struct stable *stable) {
    return &stable->pages.memory->map;
}

/* Whether the marking that has just ended left out what `reference` leads to. While the sweep is
 * held, new objects lie only in pages that were free, and are not dead. */
static inline bool stable_found_dead(const struct stable *stable, uintptr_t reference) {
    const struct address_map *const map = stable_map(stable);
    return !reference_is_live(map, reference) &&
           (stable->sweep.state != SWEEP_HELD ||
            (reference_is_stable(map, reference) &&
             page_is(&stable->pages, PAGES_UNSWEPT, reference_page(map, reference))));
}

/* Allocation, in supply.c. Memory that would only be nice to have keeps within the budget of pages,
 * and shares none between classes. Each returns null or false if there is no room. */

/* Loads a class's cursor from the pages that the supply has claimed. It needs no lock. */
bool supply_advance(const struct stable *stable, struct supply *supply, size_t class);
/* Loads it from pages of its own, or idle ones. `header` is that of the object that is waiting. */
bool supply_claim(struct stable *stable, struct supply *supply, size_t class, uint64_t header,
                  enum urgency urgency);
/* Loads it from anywhere. */
bool supply_refill(struct stable *stable, struct supply *supply, size_t class, uint64_t header,
                   enum urgency urgency);
/* Makes the supply's gap at least `bytes` long. */
bool supply_widen(struct stable *stable, struct supply *supply, size_t bytes, enum urgency urgency);
/* Room for an object of up to NEAP_MAX_INLINE_BYTES, and a word. */
neap_word *supply_place(struct stable *stable, struct supply *supply, uint64_t header, size_t bytes,
                        bool is_aligned, enum urgency urgency);
/* Hands the cursors to the inline paths, or takes them back. */
void supply_publish(struct supply *supply, neap_mutator *mutator, bool is_inline);
/* The bytes that it has taken and not used. */
size_t supply_left(const struct supply *supply);
/* Whether it has taken nothing since it was last forgotten. */
bool supply_is_unused(const struct supply *supply);
/* Brings `stable.used` up to date. */
void supply_account(struct stable *stable, struct supply *supply);
/* Makes what it has not used Free runs, until the next allocation. */
void supply_seal(struct supply *supply);
/* Drops all that it holds, before a sweep. */
void supply_forget(struct stable *stable, struct supply *supply);

ALWAYS_INLINE bool cursor_is_empty(const neap_cursor *cursor) {
    return cursor->top == cursor->limit && cursor->free == 0;
}

/* Writes the header too. Returns null if the cursor is empty. */
ALWAYS_INLINE neap_word *cursor_take(neap_cursor *cursor, uint64_t header, size_t bytes) {
    const neap_object *const object = neap_cursor_take(cursor, header, bytes);
    return object != NULL ? header_of(object) : NULL;
}

/* Starts to fetch part of the next page that a class will use. */
ALWAYS_INLINE void supply_look_ahead(const struct stable *stable, const struct cell_source *source,
                                     size_t offset, size_t bytes) {
    struct page_batch claimed = source->claimed;
    if (source->looks_ahead && claimed.pages != 0) {
        const char *const start = page_start(&stable->pages, batch_take_page(&claimed)) + offset;
        for (size_t at = 0; at < bytes; at += 64) {
            __builtin_prefetch(start + at, 1);
        }
    }
}

/* Loads a cursor with the next of the empty pages that its supply has claimed, if there is one. It
 * is inline since each nested call spoils the processor's guesses at a deep recursion's returns. */
ALWAYS_INLINE bool supply_turn_page(const struct stable *stable, struct supply *supply,
                                    size_t class) {
    struct cell_source *const source = &supply->sources[class];
    if (!source->is_fresh || source->claimed.pages == 0 || !cursor_is_empty(&source->withheld)) {
        return false;
    }
    char *const start = page_start(&stable->pages, batch_take_page(&source->claimed));
    const size_t bytes = PAGE_BYTES - PAGE_BYTES % (8 * (uint32_t)class_words(class));
    supply_look_ahead(stable, source, 0, PAGE_BYTES);
    supply->cursors[class].top = start;
    supply->cursors[class].limit = start + bytes;
    supply->taken += bytes;
    return true;
}

/* Leaves a class's cursor only its first `count` cells, or gives it all back. Returns whether any
 * are withheld. */
bool supply_withhold(struct supply *supply, size_t class, size_t count);

/* Pages of cells, in cells.c. */

/* One bit for each word of a page. */
struct page_bits {
    uint64_t words[PAGE_MARK_WORDS];
};

/* The words at which the cells that were free after the sweep start, if they were `words` long. */
struct page_bits cells_free_in(const struct stable *stable, size_t page, size_t words);
/* Has the marker scan the objects of a page, which may be about to need that. */
void cells_admit_references(const struct stable *stable, size_t page);

/* Mixed pages and large objects, in gaps.c. */

void gaps_add(struct stable *stable, struct gap gap);
/* The same, but it first frees the whole pages that lie in the gap. */
void gaps_add_without_pages(struct stable *stable, struct gap gap);
/* A short gap of at least `bytes`, or a null one. */
struct gap gaps_take(struct stable *stable, size_t bytes);
/* Frees the pages that lie in one gap. Returns false if none is sure to have any. */
bool gaps_dissolve_one(struct stable *stable);
/* Makes an idle page, or one of cells, mixed. */
void page_make_mixed(struct stable *stable, size_t page);
/* Does so to a waiting page, if that gives a gap of `bytes`. */
bool gaps_from_cells(struct stable *stable, size_t page, size_t bytes);

/* Room for an object in pages of its own, whose payload is 16-byte aligned, or null. */
neap_word *large_take(struct stable *stable, size_t bytes, enum urgency urgency, bool is_zeroed);
/* Gives back one that was never used. */
void large_give(struct stable *stable, const neap_word *header, size_t bytes);

static inline size_t large_pages(size_t bytes) {
    return round_up(sizeof(neap_word) + bytes, PAGE_BYTES) / PAGE_BYTES;
}

static inline neap_word *large_header(const struct stable *stable, size_t page) {
    return (neap_word *)page_start(&stable->pages, page) + 1;
}

/* The sweep, in sweep.c. It finds what is free, and leaves allocation to find it again. */

/* Before marking in one pause. */
void stable_clear_marks(const struct stable *stable);
/* When marking has ended, and every supply has been forgotten. */
void sweep_hold(struct stable *stable);
/* Sweeps about `count` pages, and returns whether it is done. */
bool sweep_advance(struct stable *stable, size_t count);

#endif
