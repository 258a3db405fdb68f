/* The objects that have no cells: those that lie in the gaps of mixed pages, and large ones.
 *
 * Gaps wait in bins by size, and a request takes the shortest that it can find in a few steps. */
#include "gc/spaces/stable.h"

#include <string.h>

enum {
    TRIED_IN_BIN = 4, /* of those whose sizes are too close to the request's to be sure */
};

static void link_gap(struct stable *stable, size_t bin, neap_word *run) {
    run[1] = (neap_word)stable->bins[bin];
    stable->bins[bin] = run;
    stable->filled_bins |= (uint64_t)1 << bin;
}

void gaps_add(struct stable *stable, struct gap gap) {
    write_free_run(gap.top, gap_bytes(gap));
    if (gap_bytes(gap) >= 2 * sizeof(neap_word)) {
        link_gap(stable, size_class(gap_bytes(gap) / 8), (neap_word *)gap.top);
    }
}

void gaps_add_without_pages(struct stable *stable, struct gap gap) {
    struct pages *const pages = &stable->pages;
    const size_t first =
        round_up(address_offset(stable_map(stable), gap.top), PAGE_BYTES) / PAGE_BYTES;
    const size_t end = address_offset(stable_map(stable), gap.limit) / PAGE_BYTES;
    if (first < end) {
        pages_give_run(pages, first, end - first);
        gaps_add(stable, (struct gap){page_start(pages, end), gap.limit});
        gap.limit = page_start(pages, first);
    }
    gaps_add(stable, gap);
}

static struct gap unlink_gap(struct stable *stable, size_t bin, neap_word **link) {
    neap_word *const run = *link;
    *link = (neap_word *)run[1];
    stable->filled_bins &= ~((uint64_t)(stable->bins[bin] == NULL) << bin);
    __builtin_prefetch(*link, 1);
    return (struct gap){(char *)run, (char *)(run + 1 + header_len(run[0]))};
}

struct gap gaps_take(struct stable *stable, size_t bytes) {
    const size_t close = size_class(bytes / 8);
    neap_word **link = &stable->bins[close];
    for (int tried = 0; *link != NULL && tried < TRIED_IN_BIN; tried++) {
        if (8 * (1 + (size_t)header_len(**link)) >= bytes) {
            return unlink_gap(stable, close, link);
        }
        link = (neap_word **)*link + 1;
    }
    const uint64_t longer = stable->filled_bins & ~(uint64_t)1 << close;
    if (longer != 0) {
        const size_t bin = (size_t)__builtin_ctzll(longer);
        return unlink_gap(stable, bin, &stable->bins[bin]);
    }
    /* Those that are too short move down a bin, so that no search reads them twice. */
    while (stable->bins[close] != NULL) {
        const struct gap gap = unlink_gap(stable, close, &stable->bins[close]);
        if (gap_bytes(gap) >= bytes) {
            return gap;
        }
        link_gap(stable, close - 1, (neap_word *)gap.top);
    }
    return (struct gap){0};
}

bool gaps_dissolve_one(struct stable *stable) {
    if (stable->filled_bins >> size_class(2 * PAGE_WORDS) == 0) {
        return false;
    }
    const size_t bin = 63 - (size_t)__builtin_clzll(stable->filled_bins);
    gaps_add_without_pages(stable, unlink_gap(stable, bin, &stable->bins[bin]));
    pages_restart_runs(&stable->pages);
    return true;
}

void page_make_mixed(struct stable *stable, size_t page) {
    pages_take_following(&stable->pages, page, 1);
    page_put(&stable->pages, PAGES_DIRTY, page, true);
    page_put(&stable->pages, PAGES_WAITING, page, false);
    page_put(&stable->pages, PAGES_FOREIGN, page, false);
    *page_kind(&stable->pages, page) = PAGE_MIXED;
    stable_map(stable)->hints[page] = HINT_ANY;
}

/* The first pass only looks for a gap that is long enough. */
bool gaps_from_cells(struct stable *stable, size_t page, size_t bytes) {
    const uint64_t *const marks = stable_map(stable)->swept_marks + page * PAGE_MARK_WORDS;
    neap_word *const start = (neap_word *)page_start(&stable->pages, page);
    bool fits = false;
    for (int pass = 0; pass <= fits; pass++) {
        for (size_t at = 0; at < PAGE_WORDS;) {
            const size_t end = bits_find(marks, at, PAGE_WORDS, true);
            fits |= 8 * (end - at) >= bytes;
            if (pass != 0) {
                gaps_add(stable, (struct gap){(char *)(start + at), (char *)(start + end)});
            }
            at = end + (end < PAGE_WORDS ? object_words(stable->layouts, LOAD(start[end])) : 0);
        }
    }
    if (fits) {
        page_make_mixed(stable, page);
        page_put(&stable->pages, PAGES_TILED, page, true);
    }
    return fits;
}

static void zero_dirty_pages(const struct pages *pages, size_t first, size_t end) {
    while ((first = pages_find(pages, PAGES_DIRTY, first, end, true)) != end) {
        const size_t clean = pages_find(pages, PAGES_DIRTY, first, end, false);
        memset(page_start(pages, first), 0, (clean - first) * PAGE_BYTES);
        first = clean;
    }
}

neap_word *large_take(struct stable *stable, size_t bytes, enum urgency urgency, bool is_zeroed) {
    struct pages *const pages = &stable->pages;
    const size_t count = large_pages(bytes);
    const size_t first = pages_take_run(pages, count, urgency);
    if (first == NO_PAGE) {
        return NULL;
    }
    neap_word *const header = large_header(stable, first);
    if (count >= LAZY_PAGES) {
        pages_make_lazy(pages, first, count, is_zeroed);
    }
    if (is_zeroed) {
        zero_dirty_pages(pages, first, first + count);
    }
    pages_fill(pages, PAGES_DIRTY, first, count, true);
    *page_kind(pages, first) = PAGE_LARGE;
    stable_map(stable)->hints[first] = HINT_ANY;
    stable->used += bytes;
    return header;
}

void large_give(struct stable *stable, const neap_word *header, size_t bytes) {
    pages_give_run(&stable->pages, address_offset(stable_map(stable), header) / PAGE_BYTES,
                   large_pages(bytes));
    pages_restart_runs(&stable->pages);
    stable->used -= bytes;
}
