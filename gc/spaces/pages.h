/* The stable space's pages: which are in use, which are resident, and what each holds. */
#ifndef GC_SPACES_PAGES_H
#define GC_SPACES_PAGES_H

#include "gc/memory/memory.h"

#define NO_PAGE SIZE_MAX

/* Sets of pages. The last four also take in the pages of the young regions. */
enum page_set {
    PAGES_BUSY,    /* in use, and so resident */
    PAGES_IDLE,    /* free and resident */
    PAGES_DIRTY,   /* may hold something other than zeros */
    PAGES_HUGE,    /* the system has been asked to put them in a huge page */
    PAGES_UNSWEPT, /* were busy when marking ended, and the sweep has not come to them */
    PAGES_WAITING, /* have free cells, and no mutator has claimed them since the sweep */
    PAGES_FOREIGN, /* have cells, but may also hold objects of another size or kind */
    PAGES_TILED,   /* are mixed, and something is known to start at their first word */
    PAGES_GREY,    /* hold an object with HEADER_GREY */
    PAGES_WEAK,    /* hold a marked object with a weak slot that may have to be cleared */
    PAGES_SAVED,   /* have their marks from before resurrection in the other bitmap */
    PAGES_HOLLOW,  /* are given back, and lie between pinned young objects or are closed */
    PAGE_SETS,
};

/* What a page holds. The values in between are cell classes, as neap_cell_class gives them. */
enum page_kind {
    PAGE_NONE,                      /* nothing, or the rest of a large object */
    PAGE_LARGE,                     /* one object, which starts at its second word */
    PAGE_MIXED = NEAP_CELL_CLASSES, /* objects and Free runs of any sizes, which may cross pages */
};

struct page_group {
    uint64_t sets[PAGE_SETS];
    uint8_t kinds[GROUP_PAGES];
};

_Static_assert(sizeof(struct page_group) == GROUP_ROW_BYTES, "the address map reserves these");

enum {
    SIZE_CLASSES = 64,
    /* A run of this many is not made resident until it is written. */
    LAZY_PAGES = 2 * HUGE_PAGE_BYTES / PAGE_BYTES,
    /* Each group in which a page is resident is charged this for its marks and its rows. */
    GROUP_TABLE_BYTES = GROUP_BYTES / 64 + GROUP_ROW_BYTES + GROUP_PAGES,
};

/* Some pages of one group. */
struct page_batch {
    uint64_t pages;
    size_t group;
};

/* Takes the lowest out of a batch. */
static inline size_t batch_take_page(struct page_batch *batch) {
    const size_t page = batch->group * GROUP_PAGES + (size_t)__builtin_ctzll(batch->pages);
    batch->pages &= batch->pages - 1;
    return page;
}

struct pages {
    struct memory *memory;
    struct span span; /* it is opened as a span, but charged page by page */
    size_t frontier;  /* no page from here on is resident; a whole number of groups */
    size_t busy;
    size_t resident;
    size_t resident_groups;
    size_t budget;     /* the pages that may be resident before memory counts as scarce */
    size_t closed;     /* below the frontier */
    size_t lazy_runs;  /* that have been allowed huge pages, each as a mapping of its own */
    size_t kept_first; /* the range that is being charged for, which a trim must leave alone */
    size_t kept_end;
    /* Where each search goes on from. They only advance, until pages are freed. */
    size_t next_scattered;
    size_t next_idle;
    size_t next_absent;
    uint32_t next_idle_run[SIZE_CLASSES];
    uint32_t next_free_run[SIZE_CLASSES];
};

/* They may move when the space grows. */
static inline struct page_group *page_groups(const struct pages *pages) {
    return pages->memory->map.groups;
}

/* Exact below 32, and then four classes to each doubling. */
static inline size_t size_class(size_t count) {
    if (count < 32) {
        return count;
    }
    const int scale = 63 - __builtin_clzll(count);
    return size_min(32 + 4 * (size_t)(scale - 5) + (count >> (scale - 2) & 3), SIZE_CLASSES - 1);
}

static inline uint64_t *page_set_word(const struct pages *pages, enum page_set set, size_t page) {
    return &page_groups(pages)[page / GROUP_PAGES].sets[set];
}

/* Another thread may be writing the same word. */
static inline bool page_is(const struct pages *pages, enum page_set set, size_t page) {
    return LOAD(*page_set_word(pages, set, page)) >> page % GROUP_PAGES & 1;
}

static inline void page_put(const struct pages *pages, enum page_set set, size_t page, bool value) {
    const uint64_t bit = (uint64_t)1 << page % GROUP_PAGES;
    if (page_is(pages, set, page) != value) {
        value ? __atomic_fetch_or(page_set_word(pages, set, page), bit, __ATOMIC_RELAXED)
              : __atomic_fetch_and(page_set_word(pages, set, page), ~bit, __ATOMIC_RELAXED);
    }
}

static inline uint8_t *page_kind(const struct pages *pages, size_t page) {
    return &page_groups(pages)[page / GROUP_PAGES].kinds[page % GROUP_PAGES];
}

static inline char *page_start(const struct pages *pages, size_t page) {
    return pages->span.base + page * PAGE_BYTES;
}

void pages_start(struct pages *pages, struct memory *memory);

/* The first page from `from` on whose membership of a set is `value`, or else `end`. */
size_t pages_find(const struct pages *pages, enum page_set set, size_t from, size_t end,
                  bool value);
void pages_fill(const struct pages *pages, enum page_set set, size_t first, size_t count,
                bool value);

/* Up to `most` idle pages, which become busy, or none. */
struct page_batch pages_take_idle(struct pages *pages, size_t most);
/* Makes some more pages idle. If they would only be nice to have, it keeps within the budget. */
bool pages_grow(struct pages *pages, enum urgency urgency);
/* Brings in the idle bitmap for the groups in use, among `count` pages from a group's first. */
void pages_populate_other_marks(const struct pages *pages, size_t first, size_t count);
/* The first of `count` pages in a row, which become busy, or NO_PAGE. Their DIRTY bits are the
 * caller's to set. It grows as pages_grow does. */
size_t pages_take_run(struct pages *pages, size_t count, enum urgency urgency);
/* Takes the idle pages that start at `page`, up to `most`, and returns how many there were. */
size_t pages_take_following(struct pages *pages, size_t page, size_t most);
/* Makes busy pages idle. */
void pages_give(struct pages *pages, struct page_batch batch);
void pages_give_run(struct pages *pages, size_t first, size_t count);
/* Has the searches for runs look again at the pages that were freed. */
void pages_restart_runs(struct pages *pages);

/* Whether the reservation has `count` free pages in a row. */
bool pages_have_run(const struct pages *pages, size_t count);
/* Whether the system will let `bytes` more be resident. */
bool pages_promise(struct pages *pages, size_t bytes);
/* Gives the system at least `bytes` of idle pages, if there are that many. */
void pages_trim(struct pages *pages, size_t bytes);

/* Has a long run get huge pages as it is written. One that is to be zero is given back till then.
 */
void pages_make_lazy(struct pages *pages, size_t first, size_t count, bool is_zeroed);
/* Before any is freed: ends their claim to huge pages. */
void pages_end_lazy(struct pages *pages);
/* Closes long stretches of pages that are not resident. */
void pages_close(struct pages *pages);

/* Asks for a huge page wherever all the pages of one have become resident piecemeal. */
void pages_merge(const struct pages *pages);

static inline size_t pages_charged(const struct pages *pages) {
    return pages->resident * PAGE_BYTES + pages->resident_groups * GROUP_TABLE_BYTES;
}

#endif
