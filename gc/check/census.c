/* Walks the stable space and the regions without trusting a header, and without sweeping. */
#include "gc/check/census.h"

#include "gc/runtime/heap.h"

#include <inttypes.h>
#include <string.h>

struct walk {
    struct census *census;
    struct fault *fault;
    uint64_t *free_runs;
    uint64_t *held;
    const neap_object *previous; /* the last object seen in this page or region */
    size_t bytes;                /* in objects */
    size_t aligned;              /* objects, each of which may be counted with a word of padding */
};

uint64_t *census_bitmap(struct census *census, struct fault *fault) {
    const size_t words = census->region_first[census->regions] / 64 + 1;
    uint64_t *const bits = os_reallocate(NULL, words * sizeof *bits);
    if (bits == NULL) {
        fault_no_memory(fault);
        return NULL;
    }
    census->work += words / 32;
    return memset(bits, 0, words * sizeof *bits);
}

static bool bad_header(struct walk *walk, const neap_word *header) {
    const neap_heap *const heap = walk->census->m->heap;
    walk->fault->holder = walk->previous;
    return fault_set(walk->fault, FAULT_CORRUPT_HEAP,
                     "the header at %p is damaged (%#" PRIx64 ")%s%s%s", (const void *)header,
                     *header, walk->previous != NULL ? ": something wrote past the end of " : "",
                     walk->previous != NULL ? name_object(heap, walk->previous).text : "",
                     walk->previous != NULL ? ", or through a stale pointer" : "");
}

/* The words of the object at `header`, or zero if that is no header of one that ends by `end`. */
static size_t checked_words(const neap_heap *heap, const neap_word *header, const neap_word *end) {
    if (*header & HEADER_FORWARDED || header_layout_id(*header) >= heap->layouts.count) {
        return 0;
    }
    const size_t words = object_words(&heap->layouts, *header);
    return words <= (size_t)(end - header) ? words : 0;
}

static bool count_object(struct walk *walk, const neap_word *header, size_t index, size_t words) {
    const neap_heap *const heap = walk->census->m->heap;
    walk->census->starts[index / 64] |= (uint64_t)1 << index % 64;
    walk->bytes += 8 * words;
    walk->previous = header + 1;
    if (!(heap->layouts.plans[header_layout_id(*header)].is_aligned)) {
        return true;
    }
    walk->aligned++;
    return (uintptr_t)(header + 1) % 16 == 0 ||
           fault_set(walk->fault, FAULT_CORRUPT_HEAP, "%s is not aligned to 16 bytes",
                     name_object(heap, header + 1).text);
}

static bool bad_page(struct walk *walk, size_t page, const char *what) {
    return fault_set(walk->fault, FAULT_CORRUPT_HEAP, "page %zu %s", page, what);
}

/* Counts the object or Free run at `header`, and returns its words, or zero at a fault. A Free run
 * that is marked is in quarantine. */
static size_t take_one(struct walk *walk, const neap_word *header, size_t index,
                       const neap_word *end) {
    const neap_heap *const heap = walk->census->m->heap;
    const size_t words = checked_words(heap, header, end);
    walk->census->work++;
    if (words == 0) {
        return bad_header(walk, header);
    }
    if (header_layout_id(*header) != NEAP_BUILTIN_FREE) {
        return count_object(walk, header, index, words) ? words : 0;
    }
    if (index < walk->census->stable_words && bits_test(heap->memory.map.swept_marks, index)) {
        walk->bytes += 8 * words;
        bits_set(walk->held, index);
    } else {
        bits_set(walk->free_runs, index);
    }
    return words;
}

static bool walk_words(struct walk *walk, const neap_word *header, const neap_word *end) {
    size_t index = census_index(walk->census, (uintptr_t)header);
    size_t words = 1;
    walk->previous = NULL;
    for (; header < end && words != 0; header += words, index += words) {
        words = take_one(walk, header, index, end);
    }
    return words != 0;
}

/* Finding the free cells reads the headers of the marked objects, so those come first. */
static bool walk_cells(struct walk *walk, size_t page) {
    const neap_heap *const heap = walk->census->m->heap;
    const struct pages *const pages = &heap->spaces.stable.pages;
    const neap_word *const start = (const neap_word *)page_start(pages, page);
    const bool is_foreign = page_is(pages, PAGES_FOREIGN, page);
    const size_t cell = class_words(*page_kind(pages, page));
    walk->previous = NULL;
    EACH_BIT(at, heap->memory.map.swept_marks + page * PAGE_MARK_WORDS, 0,
             is_foreign * (size_t)PAGE_WORDS) {
        if (checked_words(heap, start + at, start + PAGE_WORDS) == 0) {
            return bad_header(walk, start + at);
        }
    }
    const struct page_bits starts = spaces_objects_in(&heap->spaces, page);
    size_t end = 0;
    EACH_BIT(at, starts.words, 0, PAGE_WORDS) {
        if (at < end || (!is_foreign && at % cell != 0)) {
            return bad_page(walk, page, "has a mark where no object starts");
        }
        const size_t words = checked_words(heap, start + at, start + PAGE_WORDS);
        const bool is_free = header_layout_id(start[at]) == NEAP_BUILTIN_FREE;
        if ((!is_foreign && !is_free && words != cell) ||
            (page_has_only_leaves(&heap->memory.map, page) && !is_free &&
             !(start[at] & HEADER_LEAF))) {
            return bad_header(walk, start + at);
        }
        if (take_one(walk, start + at, page * PAGE_WORDS + at, start + PAGE_WORDS) == 0) {
            return false;
        }
        end = at + 1 + (is_free ? 0 : words - 1);
    }
    return true;
}

/* Walks what starts in a page, and returns the pages that it takes up, or zero at a fault. */
static size_t walk_pages(struct walk *walk, size_t page) {
    const struct stable *const stable = stable_of(walk->census->m);
    const struct pages *const pages = &stable->pages;
    const uint8_t kind = *page_kind(pages, page);
    if (page_has_cells(kind)) {
        return walk_cells(walk, page);
    }
    size_t end = page + 1;
    if (kind == PAGE_MIXED) {
        while (end < pages->frontier && *page_kind(pages, end) == PAGE_MIXED) {
            end++;
        }
        return walk_words(walk, (neap_word *)page_start(pages, page),
                          (neap_word *)page_start(pages, end))
                   ? end - page
                   : 0;
    }
    const neap_word *const header = large_header(stable, page);
    walk->previous = NULL;
    const size_t words = header_layout_id(*header) != NEAP_BUILTIN_FREE
                             ? take_one(walk, header, page * PAGE_WORDS + 1,
                                        (neap_word *)page_start(pages, pages->frontier))
                             : bad_header(walk, header);
    while (end < page + large_pages(8 * words) && *page_kind(pages, end) == PAGE_NONE) {
        end++;
    }
    if (words != 0 && end != page + large_pages(8 * words)) {
        return bad_header(walk, header);
    }
    return words != 0 ? end - page : 0;
}

static bool agrees(struct fault *fault, const char *what, size_t recorded, size_t found) {
    return recorded == found ||
           fault_set(fault, FAULT_CORRUPT_HEAP, "the heap counts %zu %s, but has %zu", recorded,
                     what, found);
}

/* Allocation believes the marks, so each must be at the start of something. */
static const char *group_fault(const struct walk *walk, size_t index) {
    const neap_heap *const heap = walk->census->m->heap;
    const uint64_t *const sets = heap->memory.map.groups[index].sets;
    const size_t first = index * GROUP_PAGES * PAGE_MARK_WORDS;
    uint64_t stray = 0;
    for (size_t at = first; sets[PAGES_BUSY] != 0 && at < first + GROUP_PAGES * PAGE_MARK_WORDS;
         at++) {
        stray |= heap->memory.map.swept_marks[at] & ~(walk->census->starts[at] | walk->held[at]);
    }
    return stray != 0                            ? "has a mark where no object starts"
           : sets[PAGES_BUSY] & sets[PAGES_IDLE] ? "has a page that is both busy and idle"
           : sets[PAGES_UNSWEPT] != 0            ? "waits for a sweep that will not come"
           : (sets[PAGES_WAITING] | sets[PAGES_FOREIGN]) & ~sets[PAGES_BUSY]
               ? "offers cells in a page that is free"
           : sets[PAGES_GREY] != 0 && heap->cycle.marker == NULL ? "was left grey"
                                                                 : NULL;
}

static bool check_groups(const struct walk *walk) {
    const struct pages *const pages = &stable_of(walk->census->m)->pages;
    size_t busy = 0;
    size_t resident = 0;
    size_t groups = 0;
    for (size_t index = 0; index < pages->frontier / GROUP_PAGES; index++) {
        const uint64_t *const sets = pages->groups[index].sets;
        const char *const wrong = group_fault(walk, index);
        if (wrong != NULL) {
            return fault_set(walk->fault, FAULT_CORRUPT_HEAP, "the group of pages from %zu %s",
                             index * GROUP_PAGES, wrong);
        }
        busy += bits_count(sets[PAGES_BUSY]);
        resident += bits_count(sets[PAGES_BUSY] | sets[PAGES_IDLE]);
        groups += (sets[PAGES_BUSY] | sets[PAGES_IDLE]) != 0;
    }
    return agrees(walk->fault, "busy pages", pages->busy, busy) &&
           agrees(walk->fault, "resident pages", pages->resident, resident) &&
           agrees(walk->fault, "resident groups", pages->resident_groups, groups);
}

static bool walk_stable(struct walk *walk, size_t held_pages) {
    const struct mutator *const m = walk->census->m;
    const struct pages *const pages = &stable_of(m)->pages;
    size_t walked = 0;
    for (size_t page = 0, count = 0; page < pages->frontier; page += count) {
        const bool is_empty = *page_kind(pages, page) == PAGE_NONE;
        if (!is_empty && !page_is(pages, PAGES_BUSY, page)) {
            return bad_page(walk, page, "holds objects, but is free");
        }
        count = is_empty ? 1 : walk_pages(walk, page);
        walked += is_empty ? 0 : count;
        if (count == 0 || (!is_empty && pages_find(pages, PAGES_BUSY, page, page + count, false) !=
                                            page + count)) {
            return bad_page(walk, page, "starts an object that lies in free pages");
        }
    }
    size_t used = stable_of(m)->used;
    EACH_LOCAL(each, &m->heap->spaces) {
        used += each->supply.taken - supply_left(&each->supply);
    }
    return check_groups(walk) &&
           agrees(walk->fault, "pages in use", pages->busy, walked + held_pages) &&
           (used - walk->bytes <= 8 * walk->aligned ||
            agrees(walk->fault, "bytes of stable objects", used, walk->bytes));
}

static bool is_in_use(const struct spaces *spaces, const neap_word *run) {
    bool in_use = false;
    EACH_LOCAL(each, spaces) {
        in_use |= each->supply.gap.top == (const char *)run && gap_bytes(each->supply.gap) != 0;
    }
    return in_use;
}

/* Each run is crossed off as it is met, so a cycle or a run in two bins is a fault too. */
static bool check_bins(struct walk *walk) {
    const struct mutator *const m = walk->census->m;
    const struct stable *const stable = stable_of(m);
    for (size_t bin = 0; bin < SIZE_CLASSES; bin++) {
        if ((stable->bins[bin] != NULL) != (stable->filled_bins >> bin & 1)) {
            return fault_set(walk->fault, FAULT_CORRUPT_HEAP, "bin %zu is wrongly flagged", bin);
        }
        for (const neap_word *run = stable->bins[bin]; run != NULL; run = (neap_word *)run[1]) {
            const size_t index = address_offset(map_of(m), run) / 8;
            if (index >= walk->census->stable_words || !bits_test(walk->free_runs, index) ||
                size_class(header_len(*run) + (size_t)1) < bin ||
                is_in_use(&m->heap->spaces, run)) {
                return fault_set(walk->fault, FAULT_CORRUPT_HEAP,
                                 "bin %zu holds %p, which is no Free run of its size: something "
                                 "wrote to freed memory",
                                 bin, (const void *)run);
            }
            bits_fill(walk->free_runs, index, 1, false);
        }
    }
    return true;
}

static bool walk_regions(struct walk *walk, const struct young *young) {
    for (int kind = 0; kind < OWNED_REGIONS; kind++) {
        const struct region *const region = &young->regions[kind];
        const neap_word *const top = (const neap_word *)region_top(young, kind);
        const size_t height = region_height(young, kind);
        if (height > region->span.charged || young->floor.region[kind] > height) {
            return fault_set(walk->fault, FAULT_CORRUPT_HEAP,
                             "the top of region %d is below its floor or past its memory", kind);
        }
        walk->bytes = 0;
        if (!walk_words(walk, (const neap_word *)region->span.base, top)) {
            return false;
        }
        if (walk->bytes + region->gaps > height) {
            return agrees(walk->fault, "young bytes", height - region->gaps, walk->bytes);
        }
    }
    return agrees(walk->fault, "bytes in staging", 0, region_height(young, REGION_STAGING));
}

static bool check_footprint(const neap_heap *heap, struct fault *fault) {
    size_t mapped = 0;
    for (size_t number = 0; number < MOST_MARKERS; number++) {
        mapped += heap->team.stacks[number].charged;
    }
    EACH_LOCAL(each, &heap->spaces) {
        mapped += young_charged(&each->young);
    }
    return agrees(fault, "bytes of footprint", heap->memory.footprint,
                  heap->memory.table_bytes + with_marks(mapped) + heap->cycle.charged +
                      pages_charged(&heap->spaces.stable.pages));
}

bool census_take(struct census *census, struct mutator *m, size_t held_pages, struct fault *fault) {
    const neap_heap *const heap = m->heap;
    *census =
        (struct census){.m = m, .stable_words = heap->spaces.stable.pages.frontier * PAGE_WORDS};
    size_t *const first =
        os_reallocate(NULL, (heap->spaces.local_count * REGION_COUNT + 1) * sizeof *first);
    if (first == NULL) {
        return fault_no_memory(fault);
    }
    census->region_first = first;
    first[0] = census->stable_words;
    EACH_MUTATOR(each, heap) {
        for (int kind = 0; kind < REGION_COUNT; kind++, census->regions++) {
            first[census->regions + 1] =
                first[census->regions] + region_height(&each->local.young, kind) / 8;
        }
    }
    census->starts = census_bitmap(census, fault);
    struct walk walk = {.census = census,
                        .fault = fault,
                        .free_runs = census_bitmap(census, fault),
                        .held = census_bitmap(census, fault)};
    spaces_seal(&heap->spaces);
    bool sound = fault->kind == FAULT_NONE && walk_stable(&walk, held_pages) && check_bins(&walk);
    EACH_LOCAL(each, &heap->spaces) {
        sound = sound && walk_regions(&walk, &each->young);
    }
    os_reallocate(walk.free_runs, 0);
    os_reallocate(walk.held, 0);
    return sound && check_footprint(heap, fault);
}

void census_free(struct census *census) {
    os_reallocate(census->starts, 0);
    os_reallocate(census->region_first, 0);
}

const neap_object *census_enclosing(const struct census *census, uintptr_t address) {
    const size_t index = census_index(census, address);
    if (index == CENSUS_NOWHERE) {
        return NULL;
    }
    size_t back = 0;
    while (back < index && !bits_test(census->starts, index - back)) {
        back++;
    }
    const neap_word *const header = (const neap_word *)(address & ~(uintptr_t)7) - back;
    const bool found = census_object(census, (uintptr_t)(header + 1)) == index - back &&
                       back < object_words(&census->m->heap->layouts, *header);
    return found ? header + 1 : NULL;
}
