/* Walks the stable space and the regions without trusting a header, and without sweeping. */
#include "gc/check/checker.h"
#include "gc/check/verify.h"

#include <inttypes.h>

static bool bad_header(struct verifier *verifier, const neap_word *header) {
    const neap_object *const previous = verifier->previous;
    verifier->fault.holder = previous;
    return corrupt(
        verifier, "the header at %p is damaged (%#" PRIx64 ")%s", (const void *)header, *header,
        previous != NULL ? say(": something wrote past the end of %s, or through a stale pointer",
                               name_object(verifier->m, previous).text)
                               .text
                         : "");
}

/* The words of the object at `header`, or zero if that is no header of one that ends by `end`. */
static size_t checked_words(const neap_heap *heap, const neap_word *header, const neap_word *end) {
    if (*header & HEADER_FORWARDED || header_layout_id(*header) >= heap->layouts.count) {
        return 0;
    }
    const size_t words = object_words(&heap->layouts, *header);
    return words <= (size_t)(end - header) ? words : 0;
}

/* Counts the object or Free run at `header`, and returns its words, or zero at a fault. A Free run
 * that is marked is in quarantine. */
static size_t take_one(struct verifier *verifier, const neap_word *header, size_t index,
                       const neap_word *end) {
    const neap_heap *const heap = verifier->m->heap;
    const size_t words = checked_words(heap, header, end);
    verifier->work++;
    if (words == 0) {
        return bad_header(verifier, header);
    }
    if (header_layout_id(*header) == NEAP_BUILTIN_FREE) {
        bits_set(verifier->seen, index);
        if (index < verifier->stable_words && bits_test(heap->memory.map.swept_marks, index)) {
            verifier->bytes += 8 * words;
        }
        return words;
    }
    const bool is_aligned = object_plan(&heap->layouts, header + 1)->is_aligned;
    if (is_aligned && (uintptr_t)(header + 1) % 16 != 0) {
        return corrupt(verifier, "%s is not aligned to 16 bytes",
                       name_object(verifier->m, header + 1).text);
    }
    bits_set(verifier->starts, index);
    verifier->bytes += 8 * words;
    verifier->aligned += is_aligned;
    verifier->previous = header + 1;
    return words;
}

static bool walk_words(struct verifier *verifier, const void *start, const void *end) {
    const neap_word *header = start;
    size_t index = census_index(verifier, (uintptr_t)header);
    size_t words = 1;
    verifier->previous = NULL;
    for (; header < (const neap_word *)end && words != 0; header += words, index += words) {
        words = take_one(verifier, header, index, end);
    }
    return words != 0;
}

/* Finding the free cells reads the headers of the marked objects, so those come first. */
static bool walk_cells(struct verifier *verifier, size_t page) {
    const neap_heap *const heap = verifier->m->heap;
    const struct pages *const pages = &heap->spaces.stable.pages;
    const neap_word *const start = (const neap_word *)page_start(pages, page);
    const bool is_foreign = page_is(pages, PAGES_FOREIGN, page);
    const size_t cell = class_words(*page_kind(pages, page));
    EACH_BIT(at, heap->memory.map.swept_marks + page * PAGE_MARK_WORDS, 0,
             is_foreign * (size_t)PAGE_WORDS) {
        if (checked_words(heap, start + at, start + PAGE_WORDS) == 0) {
            return bad_header(verifier, start + at);
        }
    }
    const struct page_bits starts = spaces_objects_in(&heap->spaces, page);
    size_t end = 0;
    EACH_BIT(at, starts.words, 0, PAGE_WORDS) {
        if (at < end || (!is_foreign && at % cell != 0)) {
            return corrupt(verifier, "page %zu has a mark where no object starts", page);
        }
        const size_t words = checked_words(heap, start + at, start + PAGE_WORDS);
        const bool is_free = header_layout_id(start[at]) == NEAP_BUILTIN_FREE;
        if ((!is_foreign && !is_free && words != cell) ||
            (page_has_only_leaves(&heap->memory.map, page) && !is_free &&
             !(start[at] & HEADER_LEAF))) {
            return bad_header(verifier, start + at);
        }
        if (take_one(verifier, start + at, page * PAGE_WORDS + at, start + PAGE_WORDS) == 0) {
            return false;
        }
        end = at + 1 + (is_free ? 0 : words - 1);
    }
    return true;
}

/* Walks what starts in a page, and returns the pages that it takes up, or zero at a fault. */
static size_t walk_pages(struct verifier *verifier, size_t page) {
    const struct stable *const stable = stable_of(verifier->m);
    const struct pages *const pages = &stable->pages;
    const uint8_t kind = *page_kind(pages, page);
    verifier->previous = NULL;
    if (page_has_cells(kind)) {
        return walk_cells(verifier, page);
    }
    size_t end = page + 1;
    if (kind == PAGE_MIXED) {
        while (end < pages->frontier && *page_kind(pages, end) == PAGE_MIXED) {
            end++;
        }
        return walk_words(verifier, page_start(pages, page), page_start(pages, end)) ? end - page
                                                                                     : 0;
    }
    const neap_word *const header = large_header(stable, page);
    if (header_layout_id(*header) == NEAP_BUILTIN_FREE) {
        return bad_header(verifier, header);
    }
    const size_t words = take_one(verifier, header, page * PAGE_WORDS + 1,
                                  (neap_word *)page_start(pages, pages->frontier));
    for (; words != 0 && end < page + large_pages(8 * words); end++) {
        if (*page_kind(pages, end) != PAGE_NONE) {
            return bad_header(verifier, header);
        }
    }
    return words != 0 ? end - page : 0;
}

static bool agrees(struct verifier *verifier, const char *what, size_t recorded, size_t found) {
    return recorded == found ||
           corrupt(verifier, "the heap counts %zu %s, but has %zu", recorded, what, found);
}

/* Allocation believes the marks, so each must be at the start of something. */
static const char *group_fault(const struct verifier *verifier, size_t index) {
    const neap_heap *const heap = verifier->m->heap;
    const uint64_t *const sets = heap->memory.map.groups[index].sets;
    const size_t first = index * GROUP_PAGES * PAGE_MARK_WORDS;
    uint64_t stray = 0;
    for (size_t at = first; sets[PAGES_BUSY] != 0 && at < first + GROUP_PAGES * PAGE_MARK_WORDS;
         at++) {
        stray |= heap->memory.map.swept_marks[at] & ~(verifier->starts[at] | verifier->seen[at]);
    }
    return stray != 0                            ? "has a mark where no object starts"
           : sets[PAGES_BUSY] & sets[PAGES_IDLE] ? "has a page that is both busy and idle"
           : sets[PAGES_UNSWEPT] != 0            ? "waits for a sweep that will not come"
           : (sets[PAGES_WAITING] | sets[PAGES_FOREIGN]) & ~sets[PAGES_BUSY]
               ? "offers cells in a page that is free"
           : sets[PAGES_GREY] != 0 && heap->cycle.marker == NULL ? "was left grey"
                                                                 : NULL;
}

static bool check_groups(struct verifier *verifier) {
    const struct pages *const pages = &stable_of(verifier->m)->pages;
    size_t busy = 0;
    size_t resident = 0;
    size_t groups = 0;
    for (size_t index = 0; index < pages->frontier / GROUP_PAGES; index++) {
        const uint64_t *const sets = page_groups(pages)[index].sets;
        const char *const wrong = group_fault(verifier, index);
        if (wrong != NULL) {
            return corrupt(verifier, "the group of pages from %zu %s", index * GROUP_PAGES, wrong);
        }
        busy += bits_count(sets[PAGES_BUSY]);
        resident += bits_count(sets[PAGES_BUSY] | sets[PAGES_IDLE]);
        groups += (sets[PAGES_BUSY] | sets[PAGES_IDLE]) != 0;
    }
    return agrees(verifier, "busy pages", pages->busy, busy) &&
           agrees(verifier, "resident pages", pages->resident, resident) &&
           agrees(verifier, "resident groups", pages->resident_groups, groups);
}

static bool walk_stable(struct verifier *verifier) {
    const struct mutator *const m = verifier->m;
    const struct pages *const pages = &stable_of(m)->pages;
    size_t walked = 0;
    for (size_t page = 0, count = 0; page < pages->frontier; page += count) {
        const bool is_empty = *page_kind(pages, page) == PAGE_NONE;
        if (!is_empty && !page_is(pages, PAGES_BUSY, page)) {
            return corrupt(verifier, "page %zu holds objects, but is free", page);
        }
        count = is_empty ? 1 : walk_pages(verifier, page);
        walked += is_empty ? 0 : count;
        if (count == 0 || (!is_empty && pages_find(pages, PAGES_BUSY, page, page + count, false) !=
                                            page + count)) {
            return corrupt(verifier, "page %zu starts an object that lies in free pages", page);
        }
    }
    size_t used = stable_of(m)->used;
    EACH_LOCAL(each, &m->heap->spaces) {
        used += each->supply.taken - supply_left(&each->supply);
    }
    return check_groups(verifier) &&
           agrees(verifier, "pages in use", pages->busy, walked + checker_held_pages(m)) &&
           (used - verifier->bytes <= 8 * verifier->aligned ||
            agrees(verifier, "bytes of stable objects", used, verifier->bytes));
}

static bool is_in_use(const struct spaces *spaces, const neap_word *run) {
    bool in_use = false;
    EACH_LOCAL(each, spaces) {
        in_use |= each->supply.gap.top == (const char *)run && gap_bytes(each->supply.gap) != 0;
    }
    return in_use;
}

/* Each run is crossed off as it is met, so a cycle or a run in two bins is a fault too. */
static bool check_bins(struct verifier *verifier) {
    const struct mutator *const m = verifier->m;
    const struct stable *const stable = stable_of(m);
    for (size_t bin = 0; bin < SIZE_CLASSES; bin++) {
        if ((stable->bins[bin] != NULL) != (stable->filled_bins >> bin & 1)) {
            return corrupt(verifier, "bin %zu is wrongly flagged", bin);
        }
        for (const neap_word *run = stable->bins[bin]; run != NULL; run = (neap_word *)run[1]) {
            const size_t index = address_offset(map_of(m), run) / 8;
            if (index >= verifier->stable_words || !bits_test(verifier->seen, index) ||
                bits_test(map_of(m)->swept_marks, index) ||
                size_class(header_len(*run) + (size_t)1) < bin ||
                is_in_use(&m->heap->spaces, run)) {
                return corrupt(verifier,
                               "bin %zu holds %p, which is no Free run of its size: something "
                               "wrote to freed memory",
                               bin, (const void *)run);
            }
            verifier->seen[index / 64] ^= (uint64_t)1 << index % 64;
        }
    }
    return true;
}

static bool walk_regions(struct verifier *verifier, const struct young *young) {
    for (int kind = 0; kind < OWNED_REGIONS; kind++) {
        const struct region *const region = &young->regions[kind];
        const size_t height = region_extent(young, kind);
        if (height > region->span.charged || young->floor.region[kind] > height) {
            return corrupt(verifier, "the top of region %d is below its floor or past its memory",
                           kind);
        }
        verifier->bytes = 0;
        if (!walk_words(verifier, region->span.base, region->span.base + height)) {
            return false;
        }
        if (verifier->bytes + region->gaps > height) {
            return agrees(verifier, "young bytes", height - region->gaps, verifier->bytes);
        }
    }
    return agrees(verifier, "bytes in staging", 0, region_height(young, REGION_STAGING));
}

static bool check_footprint(struct verifier *verifier) {
    const neap_heap *const heap = verifier->m->heap;
    size_t mapped = 0;
    for (size_t number = 0; number < MOST_MARKERS; number++) {
        mapped += heap->team.stacks[number].charged;
    }
    EACH_LOCAL(each, &heap->spaces) {
        mapped += young_charged(&each->young);
    }
    return agrees(verifier, "bytes of footprint", heap->memory.footprint,
                  heap->memory.table_bytes + with_marks(mapped) + heap->cycle.charged +
                      pages_charged(&heap->spaces.stable.pages));
}

/* Numbers the words in use, and makes the bitmaps, which are one block. */
static bool number_words(struct verifier *verifier) {
    const neap_heap *const heap = verifier->m->heap;
    size_t *const first =
        table_new(UNCHARGED, (heap->spaces.local_count * REGION_COUNT + 1) * sizeof *first);
    if (first == NULL) {
        return verifier_lacks_memory(verifier);
    }
    verifier->region_first = first;
    first[0] = verifier->stable_words = heap->spaces.stable.pages.frontier * PAGE_WORDS;
    EACH_LOCAL(each, &heap->spaces) {
        for (int kind = 0; kind < REGION_COUNT; kind++, verifier->regions++) {
            first[verifier->regions + 1] =
                first[verifier->regions] + region_extent(&each->young, kind) / 8;
        }
    }
    const size_t words = first[verifier->regions] / 64 + 1;
    const size_t bitmaps = heap->cycle.marker != NULL ? 3 : 2;
    verifier->starts = table_new(UNCHARGED, bitmaps * words * sizeof(uint64_t));
    if (verifier->starts == NULL) {
        return verifier_lacks_memory(verifier);
    }
    verifier->seen = verifier->starts + words;
    verifier->shaded = heap->cycle.marker != NULL ? verifier->seen + words : NULL;
    verifier->work += words / 8;
    return true;
}

bool census_take(struct verifier *verifier) {
    const struct spaces *const spaces = &verifier->m->heap->spaces;
    spaces_seal(spaces);
    bool sound = number_words(verifier) && walk_stable(verifier) && check_bins(verifier);
    EACH_LOCAL(each, spaces) {
        sound = sound && walk_regions(verifier, &each->young);
    }
    return sound && check_footprint(verifier);
}

const neap_object *census_enclosing(const struct verifier *verifier, uintptr_t address) {
    const size_t index = census_index(verifier, address);
    if (index == CENSUS_NOWHERE) {
        return NULL;
    }
    size_t back = 0;
    while (back < index && !bits_test(verifier->starts, index - back)) {
        back++;
    }
    const neap_word *const header = (const neap_word *)(address & ~(uintptr_t)7) - back;
    const bool found = census_object(verifier, (uintptr_t)(header + 1)) == index - back &&
                       back < words_of(verifier->m, header + 1);
    return found ? header + 1 : NULL;
}
