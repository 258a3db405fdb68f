/* Decides where a mutator's next cells, or its next gap, come from.
 *
 * A class that is in demand gets pages of its own, and more of them at a time as it keeps coming
 * back. That is only a preference. A class in little demand takes a few cells from a gap, and when
 * pages are scarce one takes over the waiting pages of another, and fills in between its objects.
 */
#include "gc/spaces/stable.h"

#include <string.h>

enum {
    LITTLE_DEMAND = 4,
    PIECE_BYTES = 512, /* that a class takes from a gap each time, until then */
    MOST_CLAIMED = 16,
    CACHED_PAGES = 16 * MIB / PAGE_BYTES,
    SWEPT_ON_DEMAND = 1024, /* pages */
};

/* What is claimed is out of everyone else's reach, which a small heap cannot afford, nor a copy
 * that counts on the room. */
static size_t claim_size(const struct stable *stable, uint16_t demand, enum urgency urgency) {
    return urgency == URGENCY_FORCED
               ? 1
               : 1 + size_min(size_min(demand / 4, stable->pages.budget / 128), MOST_CLAIMED - 1);
}

/* The next waiting pages of a group, from `*next` on, or none. The sweep may add to those ahead. */
static struct page_batch next_waiting(const struct stable *stable, uint32_t *next) {
    const size_t end = stable->sweep.state == SWEEP_DONE
                           ? stable->pages.frontier
                           : size_min(stable->sweep.page, stable->pages.frontier);
    const size_t page = pages_find(&stable->pages, PAGES_WAITING, *next, end, true);
    *next = (uint32_t)size_max(*next, page);
    if (page == end) {
        return (struct page_batch){0, 0};
    }
    return (struct page_batch){*page_set_word(&stable->pages, PAGES_WAITING, page) &
                                   ~bits_below(page % GROUP_PAGES),
                               page / GROUP_PAGES};
}

static struct page_batch claim_own(struct stable *stable, size_t class, size_t most) {
    uint32_t *const next = &stable->next_waiting[class];
    for (struct page_batch found; (found = next_waiting(stable, next)).pages != 0;) {
        struct page_group *const group = &stable_map(stable)->groups[found.group];
        uint64_t own = 0;
        uint64_t left = memchr(group->kinds, (int)class, GROUP_PAGES) != NULL ? found.pages : 0;
        for (; left != 0 && most != 0; left &= left - 1) {
            const bool is_own = group->kinds[__builtin_ctzll(left)] == class;
            own |= is_own ? left & -left : 0;
            most -= is_own;
        }
        *next = (uint32_t)(found.group * GROUP_PAGES) +
                (left != 0 ? __builtin_ctzll(left) : GROUP_PAGES);
        if (own != 0) {
            group->sets[PAGES_WAITING] &= ~own;
            for (struct page_batch each = {own, found.group}; each.pages != 0;) {
                __builtin_prefetch(stable_map(stable)->swept_marks +
                                   batch_take_page(&each) * PAGE_MARK_WORDS);
            }
            return (struct page_batch){own, found.group};
        }
    }
    return (struct page_batch){0, 0};
}

/* Loads a cursor from pages that have just been claimed, if any were. */
static bool start_pages(struct stable *stable, struct supply *supply, size_t class,
                        struct page_batch claimed, bool is_fresh) {
    supply->sources[class].claimed = claimed;
    supply->sources[class].is_fresh = is_fresh;
    supply->sources[class].looks_ahead = stable->pages.resident > CACHED_PAGES;
    return supply_advance(stable, supply, class);
}

static bool start_idle(struct stable *stable, struct supply *supply, size_t class, size_t most) {
    const struct page_batch batch = pages_take_idle(&stable->pages, most);
    for (struct page_batch left = batch; left.pages != 0;) {
        const size_t page = batch_take_page(&left);
        *page_kind(&stable->pages, page) = (uint8_t) class;
        stable_map(stable)->hints[page] = supply->sources[class].hint;
    }
    return start_pages(stable, supply, class, batch, true);
}

/* The next waiting page that `kind` has not tried to share, or NO_PAGE. */
static size_t next_to_share(struct stable *stable, size_t kind) {
    uint32_t *const next = &stable->next_shared[kind];
    return next_waiting(stable, next).pages != 0 ? (*next)++ : NO_PAGE;
}

static struct page_batch claim_shared(struct stable *stable, size_t class) {
    for (size_t page; (page = next_to_share(stable, class)) != NO_PAGE;) {
        const struct page_bits free = cells_free_in(stable, page, class_words(class));
        if (bits_find(free.words, 0, PAGE_WORDS, true) != PAGE_WORDS) {
            page_put(&stable->pages, PAGES_WAITING, page, false);
            page_put(&stable->pages, PAGES_FOREIGN, page, true);
            *page_kind(&stable->pages, page) = (uint8_t) class;
            stable_map(stable)->hints[page] &= (uint8_t)(class | ~1U);
            return (struct page_batch){(uint64_t)1 << page % GROUP_PAGES, page / GROUP_PAGES};
        }
    }
    return (struct page_batch){0, 0};
}

static void retire_gap(struct stable *stable, struct supply *supply) {
    gaps_add(stable, supply->gap);
    supply->taken -= gap_bytes(supply->gap);
    supply->gap = (struct gap){0};
}

/* Takes the pages that follow too, if they are idle and gaps are in demand. */
static struct gap gap_from_pages(struct stable *stable, size_t bytes, size_t most,
                                 enum urgency urgency) {
    struct pages *const pages = &stable->pages;
    size_t count = round_up(bytes, PAGE_BYTES) / PAGE_BYTES;
    const size_t first = pages_take_run(pages, count, urgency);
    if (first == NO_PAGE) {
        return (struct gap){0};
    }
    count += pages_take_following(pages, first + count, count * (most - 1));
    for (size_t page = first; page < first + count; page++) {
        page_make_mixed(stable, page);
    }
    page_put(pages, PAGES_TILED, first, true);
    return (struct gap){page_start(pages, first), page_start(pages, first + count)};
}

static struct gap gap_from_cells(struct stable *stable, size_t bytes) {
    const size_t free = size_less(stable->pages.busy * PAGE_BYTES, stable->used);
    stable->lacked_gap |= free > stable->pages.busy * PAGE_BYTES / 4;
    for (size_t page;
         bytes <= PAGE_BYTES / 2 && (page = next_to_share(stable, PAGE_MIXED)) != NO_PAGE;) {
        if (gaps_from_cells(stable, page, bytes)) {
            return gaps_take(stable, bytes);
        }
    }
    return (struct gap){0};
}

/* The last group is left to a slice, since the end of the sweep calls for a new plan. */
static void sweep_on_demand(struct stable *stable) {
    const size_t left = size_less(stable->sweep.end - stable->sweep.page, GROUP_PAGES);
    if (stable->sweep.state == SWEEP_RUNNING && left != 0) {
        sweep_advance(stable, size_min(left, SWEPT_ON_DEMAND));
    }
}

static bool start_gap(struct stable *stable, struct supply *supply, struct gap gap) {
    supply->gap = gap;
    supply->taken += gap_bytes(gap);
    supply_account(stable, supply);
    return gap.top != NULL;
}

bool supply_widen(struct stable *stable, struct supply *supply, size_t bytes,
                  enum urgency urgency) {
    if (gap_bytes(supply->gap) >= bytes) {
        return true;
    }
    retire_gap(stable, supply);
    sweep_on_demand(stable);
    struct gap gap = gaps_take(stable, bytes);
    if (gap.top == NULL) {
        supply->gap_demand += supply->gap_demand < UINT16_MAX;
        gap = gap_from_pages(stable, bytes, claim_size(stable, supply->gap_demand, urgency),
                             URGENCY_SPARE);
    }
    if (gap.top == NULL && urgency != URGENCY_SPARE) {
        gap = gap_from_cells(stable, bytes);
        gap = gap.top != NULL ? gap : gap_from_pages(stable, bytes, 1, urgency);
    }
    return start_gap(stable, supply, gap);
}

static bool take_piece(struct supply *supply, size_t class, size_t most_bytes) {
    const size_t bytes = 8 * class_words(class);
    char *const limit =
        supply->gap.top + size_min(gap_bytes(supply->gap), most_bytes) / bytes * bytes;
    supply->cursors[class] = (neap_cursor){.top = supply->gap.top, .limit = limit};
    supply->gap.top = limit;
    return true;
}

/* Once the pages within the budget are gone. */
static bool refill_when_scarce(struct stable *stable, struct supply *supply, size_t class,
                               enum urgency urgency) {
    const size_t bytes = 8 * class_words(class);
    if (stable->pages.busy == stable->pages.resident) {
        gaps_dissolve_one(stable);
    }
    if (start_idle(stable, supply, class, 1) ||
        start_pages(stable, supply, class, claim_shared(stable, class), false)) {
        return true;
    }
    if (gap_bytes(supply->gap) < bytes) {
        retire_gap(stable, supply);
        start_gap(stable, supply, gaps_take(stable, bytes));
    }
    if (gap_bytes(supply->gap) >= bytes) {
        return take_piece(supply, class, PAGE_BYTES);
    }
    return pages_grow(&stable->pages, urgency) && start_idle(stable, supply, class, 1);
}

static bool has_little_demand(const struct cell_source *source) {
    return source->demand < LITTLE_DEMAND;
}

static void note_demand(struct supply *supply, size_t class) {
    _Static_assert(NEAP_CELL_CLASSES - FIRST_CLASS <= 64, "a word has a bit for each");
    supply->sources[class].demand += supply->sources[class].demand < UINT16_MAX;
    supply->demanded |= (uint64_t)1 << (class - FIRST_CLASS);
}

bool supply_claim(struct stable *stable, struct supply *supply, size_t class, uint64_t header,
                  enum urgency urgency) {
    struct cell_source *const source = &supply->sources[class];
    const size_t reach = plan_reach(plan_of(stable->layouts->plans, header), header);
    source->hint = (uint8_t)(2 * size_min(reach, MOST_HINTED_WORDS) + class % 2);
    const size_t most = claim_size(stable, source->demand, urgency);
    bool is_loaded = false;
    sweep_on_demand(stable);
    for (struct page_batch own; !is_loaded && (own = claim_own(stable, class, most)).pages != 0;) {
        is_loaded = start_pages(stable, supply, class, own, false);
    }
    is_loaded =
        is_loaded || (!has_little_demand(source) && start_idle(stable, supply, class, most));
    if (is_loaded) {
        note_demand(supply, class);
    }
    supply_account(stable, supply);
    return is_loaded;
}

static bool refill(struct stable *stable, struct supply *supply, size_t class, uint64_t header,
                   enum urgency urgency) {
    if (has_little_demand(&supply->sources[class])) {
        note_demand(supply, class);
        if (supply_widen(stable, supply, 8 * class_words(class),
                         urgency == URGENCY_FORCED ? URGENCY_NEEDED : urgency)) {
            return take_piece(supply, class, PIECE_BYTES);
        }
    } else if (pages_grow(&stable->pages, URGENCY_SPARE)) {
        return supply_claim(stable, supply, class, header, urgency);
    }
    return urgency != URGENCY_SPARE && refill_when_scarce(stable, supply, class, urgency);
}

bool supply_refill(struct stable *stable, struct supply *supply, size_t class, uint64_t header,
                   enum urgency urgency) {
    ASSERT(cursor_is_empty(&supply->cursors[class]));
    const bool is_loaded = supply_advance(stable, supply, class) ||
                           supply_claim(stable, supply, class, header, urgency) ||
                           refill(stable, supply, class, header, urgency);
    supply_account(stable, supply);
    return is_loaded;
}

neap_word *supply_place(struct stable *stable, struct supply *supply, uint64_t header, size_t bytes,
                        bool is_aligned, enum urgency urgency) {
    if (bytes <= NEAP_MAX_CELL_BYTES && !is_aligned) {
        const size_t class = neap_cell_class(header, bytes);
        return !cursor_is_empty(&supply->cursors[class]) ||
                       supply_refill(stable, supply, class, header, urgency)
                   ? cursor_take(&supply->cursors[class], header, bytes)
                   : NULL;
    }
    return supply_widen(stable, supply, bytes + 8 * is_aligned, urgency)
               ? take_aligned(&supply->gap.top, bytes, is_aligned)
               : NULL;
}

void supply_publish(struct supply *supply, neap_mutator *mutator, bool is_inline) {
    neap_cursor *const cursors = is_inline ? mutator->cursors : supply->parked;
    if (cursors != supply->cursors) {
        memcpy(cursors, supply->cursors, sizeof supply->parked);
        memset(supply->cursors, 0, sizeof supply->parked);
        memset(mutator->descriptors, 0, sizeof mutator->descriptors);
        supply->cursors = cursors;
    }
}

bool supply_withhold(struct supply *supply, size_t class, size_t count) {
    neap_cursor *const cursor = &supply->cursors[class];
    neap_cursor *const withheld = &supply->sources[class].withheld;
    char *const limit = withheld->top != withheld->limit ? withheld->limit : cursor->limit;
    const uint64_t free = cursor->free | withheld->free;
    const size_t bytes = 8 * class_words(class);
    const size_t left = (uintptr_t)limit - (uintptr_t)cursor->top;
    cursor->limit = left != 0 && count < left / bytes ? cursor->top + count * bytes : limit;
    cursor->free = bits_lowest(free, count);
    *withheld = (neap_cursor){cursor->limit, limit, free ^ cursor->free, cursor->base};
    return !cursor_is_empty(withheld);
}

static size_t cursor_bytes(const neap_cursor *cursor, size_t class) {
    const size_t bytes = 8 * class_words(class);
    return (uintptr_t)cursor->limit - (uintptr_t)cursor->top +
           (cursor->free != 0 ? bits_count(cursor->free) * bytes : 0);
}

size_t supply_left(const struct supply *supply) {
    size_t left = gap_bytes(supply->gap);
    for (uint64_t rest = supply->demanded; rest != 0; rest &= rest - 1) {
        const size_t class = FIRST_CLASS + (size_t)__builtin_ctzll(rest);
        left += cursor_bytes(&supply->cursors[class], class) +
                cursor_bytes(&supply->sources[class].withheld, class);
    }
    return left;
}

bool supply_is_unused(const struct supply *supply) {
    return supply->demanded == 0 && supply->gap.top == NULL;
}

void supply_account(struct stable *stable, struct supply *supply) {
    stable->used += supply->taken;
    supply->taken = 0;
}

static void seal_cells(neap_cursor cells, size_t bytes) {
    while (!cursor_is_empty(&cells)) {
        cursor_take(&cells, header_with_len(0, bytes / 8 - 1), bytes);
    }
}

void supply_seal(struct supply *supply) {
    write_free_run(supply->gap.top, gap_bytes(supply->gap));
    for (size_t class = 0; class < NEAP_CELL_CLASSES; class ++) {
        seal_cells(supply->cursors[class], 8 * class_words(class));
        seal_cells(supply->sources[class].withheld, 8 * class_words(class));
    }
}

void supply_forget(struct stable *stable, struct supply *supply) {
    supply->taken -= supply_left(supply);
    supply_account(stable, supply);
    memset(supply->cursors, 0, sizeof supply->parked);
    memset(supply->sources, 0, sizeof supply->sources);
    supply->gap = (struct gap){0};
    supply->demanded = supply->gap_demand = 0;
}
