/* Walks the stable space and the regions without trusting a header, and without sweeping. */
#include "gc/check/census.h"

#include "gc/heap/survey.h"

#include <inttypes.h>
#include <string.h>

struct walk {
    struct census *census;
    struct fault *fault;
    uint64_t *free_runs;
    const neap_object *previous; /* the last object seen in this block or region */
    size_t bytes;                /* in objects */
    size_t aligned;              /* objects, each of which may be counted with a word of padding */
    size_t pages;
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
    if (!(heap->layouts.plans[header_layout_id(*header)].traits & PLAN_ALIGN16)) {
        return true;
    }
    walk->aligned++;
    return (uintptr_t)(header + 1) % 16 == 0 ||
           fault_set(walk->fault, FAULT_CORRUPT_HEAP, "%s is not aligned to 16 bytes",
                     name_object(heap, header + 1).text);
}

/* From `unswept` on, only what is marked is an object. */
static bool walk_words(struct walk *walk, const neap_word *header, const neap_word *unswept,
                       const neap_word *end) {
    const neap_heap *const heap = walk->census->m->heap;
    size_t index = census_index(walk->census, (uintptr_t)header);
    walk->previous = NULL;
    for (size_t words = 0; header < end; header += words, index += words) {
        words = checked_words(heap, header, end);
        if (words == 0) {
            return bad_header(walk, header);
        }
        walk->census->work++;
        const bool live = header < unswept || bits_test(heap->space.swept_marks, index);
        if (header >= unswept &&
            bits_find(heap->space.swept_marks, index, index + words, !live) != index + words) {
            return fault_set(walk->fault, FAULT_CORRUPT_HEAP, "%s is only partly marked",
                             name_object(heap, header + 1).text);
        }
        if (header_layout_id(*header) == NEAP_BUILTIN_FREE) {
            walk->free_runs[index / 64] |= (uint64_t)(header < unswept) << index % 64;
        } else if (live && !count_object(walk, header, index, words)) {
            return false;
        }
    }
    return true;
}

static bool walk_block(struct walk *walk, size_t unit) {
    const struct mutator *const m = walk->census->m;
    const neap_word *const base = (const neap_word *)m->heap->space.base;
    const size_t end = (unit + 1) * UNIT_WORDS;
    const size_t unswept = runs_unswept_from(m, unit);
    walk->pages += UNIT_PAGES;
    return walk_words(walk, base + unit * UNIT_WORDS, base + unswept, base + end);
}

static bool walk_large(struct walk *walk, size_t unit, int page) {
    const neap_heap *const heap = walk->census->m->heap;
    const neap_word *const base = (const neap_word *)heap->space.base;
    const neap_word *const header = large_header(&heap->space, unit, page);
    const size_t words = checked_words(heap, header, base + walk->census->stable_words);
    walk->previous = NULL;
    walk->census->work++;
    if (words == 0 || header_layout_id(*header) == NEAP_BUILTIN_FREE) {
        return bad_header(walk, header);
    }
    const size_t first = unit * UNIT_PAGES + (size_t)page;
    const size_t end = first + round_up(8 * (words + 1), PAGE_BYTES) / PAGE_BYTES;
    walk->pages += end - first;
    if (bits_find(heap->space.used_pages, first, end, false) != end) {
        return fault_set(walk->fault, FAULT_CORRUPT_HEAP, "%s lies in pages that are free",
                         name_object(heap, header + 1).text);
    }
    return count_object(walk, header, (size_t)(header - base), words);
}

static bool agrees(struct fault *fault, const char *what, size_t recorded, size_t found) {
    return recorded == found ||
           fault_set(fault, FAULT_CORRUPT_HEAP, "the heap counts %zu %s, but has %zu", recorded,
                     what, found);
}

static const char *unit_fault(const neap_heap *heap, const struct unit *unit, size_t index,
                              uint16_t pages) {
    if (pages != 0 && !(unit->flags & UNIT_RESIDENT)) {
        return "is in use but not resident";
    }
    if (unit->flags & UNIT_BLOCK && (pages != UINT16_MAX || unit->starts != 0)) {
        return "is a block, but not all of its pages are that block's";
    }
    if (unit->flags & UNIT_UNSWEPT &&
        (!(unit->flags & UNIT_BLOCK) ||
         (index < heap->stable.next_unswept && unit->hollow_pages == 0))) {
        return "waits for a sweep that will not come";
    }
    return unit->flags & UNIT_GREY && heap->cycle.marker == NULL ? "was left grey" : NULL;
}

static bool walk_stable(struct walk *walk, size_t held_pages) {
    const struct mutator *const m = walk->census->m;
    const struct space *const space = &m->heap->space;
    const struct stable *const stable = &m->heap->stable;
    size_t resident = 0;
    size_t occupied = 0;
    size_t used_pages = 0;
    size_t hollow_pages = 0;
    for (size_t index = 0; index < stable->frontier; index++) {
        const struct unit *const unit = &space->units[index];
        const uint16_t pages = (uint16_t)(space->used_pages[index / 4] >> index % 4 * UNIT_PAGES);
        const char *const wrong = unit_fault(m->heap, unit, index, pages);
        if (wrong != NULL) {
            return fault_set(walk->fault, FAULT_CORRUPT_HEAP, "unit %zu %s", index, wrong);
        }
        resident += (unit->flags & UNIT_RESIDENT) != 0;
        occupied += pages != 0;
        hollow_pages += unit->hollow_pages;
        used_pages += (size_t)__builtin_popcount(pages);
        bool sound = !(unit->flags & UNIT_BLOCK) || walk_block(walk, index);
        for (unsigned starts = unit->starts; sound && starts != 0; starts &= starts - 1) {
            sound = walk_large(walk, index, __builtin_ctz(starts));
        }
        if (!sound) {
            return false;
        }
    }
    size_t used = stable->used;
    EACH_MUTATOR(each, m->heap) {
        used += each->runs.taken - runs_left(&each->runs);
    }
    return agrees(walk->fault, "resident units", stable->resident_units, resident) &&
           agrees(walk->fault, "occupied units", stable->occupied_units, occupied) &&
           agrees(walk->fault, "hollow pages", stable->hollow_pages, hollow_pages) &&
           agrees(walk->fault, "pages in use", used_pages, walk->pages + held_pages) &&
           (used - walk->bytes <= 8 * walk->aligned ||
            agrees(walk->fault, "bytes of stable objects", used, walk->bytes));
}

static bool is_in_use(const struct runs *runs, const neap_word *run) {
    bool in_use = false;
    for (size_t class = 0; class < NEAP_RUN_CLASSES; class ++) {
        in_use |=
            runs->cursors[class].top == (const char *)run && run_left(&runs->cursors[class]) != 0;
    }
    return in_use;
}

/* Each run is crossed off as it is met, so a cycle or a run in two bins is a fault too. */
static bool check_bins(struct walk *walk, const struct mutator *m) {
    for (size_t bin = 0; bin < SIZE_CLASSES; bin++) {
        if ((m->runs.bins[bin] != NULL) != (m->runs.filled_bins >> bin & 1)) {
            return fault_set(walk->fault, FAULT_CORRUPT_HEAP, "bin %zu is wrongly flagged", bin);
        }
        for (const neap_word *run = m->runs.bins[bin]; run != NULL; run = (neap_word *)run[1]) {
            const size_t index = space_offset(&m->heap->space, run) / 8;
            if (index >= walk->census->stable_words || !bits_test(walk->free_runs, index) ||
                size_class(header_len(*run) + (size_t)1) != bin || is_in_use(&m->runs, run)) {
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
        if (!walk_words(walk, (const neap_word *)region->span.base, top, top)) {
            return false;
        }
        if (walk->bytes + region->gaps > height) {
            return agrees(walk->fault, "young bytes", height - region->gaps, walk->bytes);
        }
    }
    return agrees(walk->fault, "bytes in staging", 0, region_height(young, REGION_STAGING));
}

static bool check_footprint(const neap_heap *heap, struct fault *fault) {
    size_t mapped = heap->stable.resident_units * UNIT_BYTES + mark_stacks_charged(heap);
    EACH_MUTATOR(each, heap) {
        mapped += each->young.log.span.charged;
        for (int kind = 0; kind < REGION_COUNT; kind++) {
            mapped += each->young.regions[kind].span.charged - each->young.regions[kind].hollow;
        }
    }
    return agrees(fault, "bytes of footprint", heap->footprint.bytes,
                  heap->footprint.tables + with_marks(mapped) + heap->cycle.charged -
                      heap->stable.hollow_pages * PAGE_BYTES);
}

bool census_take(struct census *census, struct mutator *m, size_t held_pages, struct fault *fault) {
    const neap_heap *const heap = m->heap;
    *census = (struct census){.m = m, .stable_words = heap->stable.frontier * UNIT_WORDS};
    size_t *const first =
        os_reallocate(NULL, (heap->world.made * REGION_COUNT + 1) * sizeof *first);
    if (first == NULL) {
        return fault_no_memory(fault);
    }
    census->region_first = first;
    first[0] = census->stable_words;
    EACH_MUTATOR(each, heap) {
        for (int kind = 0; kind < REGION_COUNT; kind++, census->regions++) {
            first[census->regions + 1] =
                first[census->regions] + region_height(&each->young, kind) / 8;
        }
    }
    census->starts = census_bitmap(census, fault);
    struct walk walk = {
        .census = census, .fault = fault, .free_runs = census_bitmap(census, fault)};
    heap_seal(heap);
    bool sound = census->starts != NULL && walk.free_runs != NULL && walk_stable(&walk, held_pages);
    EACH_MUTATOR(each, heap) {
        sound = sound && check_bins(&walk, each) && walk_regions(&walk, &each->young);
    }
    os_reallocate(walk.free_runs, 0);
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
