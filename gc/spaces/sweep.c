/* Sorts the pages after marking, in the order of their addresses.
 *
 * A page of cells is judged by its marks alone. The other kinds also need their objects' headers.
 */
#include "gc/base/cpu.h"
#include "gc/spaces/stable.h"

#include <string.h>

enum {
    /* A shorter gap stays whole, since its like may be wanted again. */
    LEAST_DIVIDED_GAP = 64 * KIB
};

void stable_clear_marks(const struct stable *stable) {
    static const uint8_t none[4]; /* such pages have no marks */
    const struct pages *const pages = &stable->pages;
    uint64_t *const marks = stable_map(stable)->marks;
    ASSERT(stable->sweep.state == SWEEP_DONE);
    for (size_t first = 0; first < pages->frontier; first += sizeof none) {
        if (memcmp(page_kind(pages, first), none, sizeof none) != 0) {
            memset(marks + first * PAGE_MARK_WORDS, 0, sizeof none * PAGE_BYTES / 64);
        }
    }
}

void sweep_hold(struct stable *stable) {
    struct pages *const pages = &stable->pages;
    pages_end_lazy(pages);
    ASSERT(stable->sweep.state == SWEEP_DONE);
    for (size_t group = 0; group < pages->frontier / GROUP_PAGES; group++) {
        uint64_t *const sets = page_groups(pages)[group].sets;
        sets[PAGES_UNSWEPT] = sets[PAGES_BUSY];
        sets[PAGES_WAITING] = 0;
        sets[PAGES_TILED] = 0;
    }
    stable->sweep = (struct sweep){.state = SWEEP_HELD,
                                   .end = pages->frontier,
                                   .used_before = stable->used,
                                   .mixes = stable->lacked_gap};
    stable->lacked_gap = false;
    stable->filled_bins = 0;
    memset(stable->bins, 0, sizeof stable->bins);
    memset(stable->next_waiting, 0, sizeof stable->next_waiting);
    memset(stable->next_shared, 0, sizeof stable->next_shared);
}

/* Ends the gap that the last live object left, at word `end`. */
static void end_gap(struct stable *stable, size_t end) {
    const size_t first = stable->sweep.free_from;
    if (first >= end) {
        return;
    }
    const struct gap gap = {(char *)word_address(stable_map(stable), first),
                            (char *)word_address(stable_map(stable), end)};
    if (gap_bytes(gap) >= LEAST_DIVIDED_GAP || first % PAGE_WORDS == 0 || end % PAGE_WORDS == 0) {
        gaps_add_without_pages(stable, gap);
    } else {
        gaps_add(stable, gap);
    }
}

static size_t count_live(struct stable *stable, size_t word) {
    const size_t words =
        object_words(stable->layouts, LOAD(*word_address(stable_map(stable), word)));
    stable->sweep.live += 8 * words;
    stable->sweep.objects++;
    return words;
}

static void sweep_mixed(struct stable *stable, size_t page) {
    struct sweep *const sweep = &stable->sweep;
    if (sweep->mixed_end != page * PAGE_WORDS) {
        end_gap(stable, sweep->mixed_end);
        sweep->free_from = page * PAGE_WORDS;
    }
    sweep->mixed_end = (page + 1) * PAGE_WORDS;
    EACH_BIT(word, stable_map(stable)->marks, page * PAGE_WORDS, sweep->mixed_end) {
        ASSERT(word >= sweep->free_from);
        end_gap(stable, word);
        sweep->free_from = word + count_live(stable, word);
    }
}

static void sweep_large(struct stable *stable, size_t page) {
    const size_t word = page * PAGE_WORDS + 1;
    if (bits_test(stable_map(stable)->marks, word)) {
        count_live(stable, word);
    } else {
        const size_t words = object_words(stable->layouts, *large_header(stable, page));
        pages_give_run(&stable->pages, page, large_pages(8 * words));
    }
}

/* It is its class's own again once the last foreign object has died. */
static void sweep_foreign(struct stable *stable, size_t page, size_t class) {
    bool is_foreign = false;
    EACH_BIT(word, stable_map(stable)->marks, page * PAGE_WORDS, (page + 1) * PAGE_WORDS) {
        const bool is_leaf = LOAD(*word_address(stable_map(stable), word)) & HEADER_LEAF;
        is_foreign |= count_live(stable, word) != class_words(class) ||
                      (uint32_t)word % PAGE_WORDS % (uint32_t)class_words(class) != 0 ||
                      is_leaf < class % 2;
    }
    page_put(&stable->pages, PAGES_FOREIGN, page, is_foreign);
    stable_map(stable)->hints[page] = (uint8_t)(HINT_ANY + (!is_foreign && class % 2));
}

/* Starts to fetch the headers that the sweep of a group will read. */
static void prefetch_headers(const struct stable *stable, size_t first, uint64_t pages) {
    for (; pages != 0; pages &= pages - 1) {
        const size_t page = first + (size_t)__builtin_ctzll(pages);
        EACH_BIT(word, stable_map(stable)->marks, page * PAGE_WORDS, (page + 1) * PAGE_WORDS) {
            __builtin_prefetch(word_address(stable_map(stable), word));
        }
    }
}

ALWAYS_INLINE size_t count_marks(const struct stable *stable, size_t page) {
    size_t count = 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < PAGE_MARK_WORDS; i++) {
        count += bits_count(stable_map(stable)->marks[page * PAGE_MARK_WORDS + i]);
    }
    return count;
}

/* Turns the idle pages and those of cells into mixed ones, unless they are half full. */
static void mix_group(struct stable *stable, size_t first) {
    struct pages *const pages = &stable->pages;
    for (size_t page = first; page < first + GROUP_PAGES; page++) {
        const uint8_t kind = *page_kind(pages, page);
        if (page_is(pages, PAGES_IDLE, page) ||
            (page_is(pages, PAGES_UNSWEPT, page) && page_has_cells(kind) &&
             count_marks(stable, page) * class_words(kind) < PAGE_WORDS / 2)) {
            page_make_mixed(stable, page);
            page_put(pages, PAGES_UNSWEPT, page, true);
        }
    }
}

ALWAYS_INLINE void sweep_group(struct stable *stable, size_t first) {
    struct page_group *const group = &stable_map(stable)->groups[first / GROUP_PAGES];
    uint64_t empty = 0;
    uint64_t waiting = 0;
    uint64_t others = 0;
    for (uint64_t left = group->sets[PAGES_UNSWEPT]; left != 0; left &= left - 1) {
        const size_t at = (size_t)__builtin_ctzll(left);
        const uint8_t kind = group->kinds[at];
        if (!page_has_cells(kind)) {
            others |= (uint64_t)(kind != PAGE_NONE) << at;
            continue;
        }
        const size_t count = count_marks(stable, first + at);
        const bool is_foreign = page_is(&stable->pages, PAGES_FOREIGN, first + at) && count != 0;
        empty |= (uint64_t)(count == 0) << at;
        waiting |= (uint64_t)(is_foreign || (count + 1) * class_words(kind) <= PAGE_WORDS) << at;
        others |= (uint64_t)is_foreign << at;
        stable->sweep.live += is_foreign ? 0 : 8 * count * class_words(kind);
        stable->sweep.objects += is_foreign ? 0 : count;
    }
    STORE(group->sets[PAGES_UNSWEPT], 0);
    group->sets[PAGES_WAITING] = waiting;
    if (empty != 0) {
        pages_give(&stable->pages, (struct page_batch){empty, first / GROUP_PAGES});
    }
    prefetch_headers(stable, first, others);
    for (; others != 0; others &= others - 1) {
        const size_t page = first + (size_t)__builtin_ctzll(others);
        const uint8_t kind = *page_kind(&stable->pages, page);
        if (kind == PAGE_MIXED) {
            sweep_mixed(stable, page);
        } else if (kind == PAGE_LARGE) {
            sweep_large(stable, page);
        } else {
            sweep_foreign(stable, page, kind);
        }
    }
}

ALWAYS_INLINE bool sweep_advance_body(enum instructions instructions, struct stable *stable,
                                      size_t count) {
    struct sweep *const sweep = &stable->sweep;
    (void)instructions;
    if (sweep->state == SWEEP_DONE) {
        return true;
    }
    sweep->state = SWEEP_RUNNING;
    for (; sweep->page < sweep->end && count != 0; sweep->page += GROUP_PAGES) {
        if (NEAP_UNLIKELY(sweep->mixes) && sweep->page < stable->pages.frontier) {
            mix_group(stable, sweep->page);
        }
        sweep_group(stable, sweep->page);
        count = size_less(count, GROUP_PAGES);
    }
    if (sweep->page == sweep->end) {
        end_gap(stable, sweep->mixed_end);
        stable->used += sweep->live - sweep->used_before;
        stable->freed += sweep->used_before - sweep->live;
        sweep->state = SWEEP_DONE;
    }
    pages_restart_runs(&stable->pages);
    return sweep->state == SWEEP_DONE;
}

CPU_TUNED(extern, bool, sweep_advance, (struct stable * stable, size_t count), (stable, count))
