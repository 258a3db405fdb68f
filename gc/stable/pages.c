/* Hands out the stable space's units and pages, and keeps the account of which are resident. */
#include "gc/heap/heap.h"

#include <string.h>

enum {
    HUGE_UNITS = HUGE_PAGE_BYTES / UNIT_BYTES,
    UNIT_MARK_WORDS = UNIT_WORDS / 64,
};

static bool unit_is_free(const struct space *space, size_t unit) {
    return (uint16_t)(space->used_pages[unit / 4] >> unit % 4 * UNIT_PAGES) == 0;
}

static bool unit_is_resident(const struct space *space, size_t unit) {
    return (space->units[unit].flags & UNIT_RESIDENT) != 0;
}

static void set_used(neap_heap *heap, size_t page, size_t count, bool used) {
    const struct space *const space = &heap->space;
    const size_t first = page / UNIT_PAGES;
    const size_t last = (page + count - 1) / UNIT_PAGES;
    for (size_t unit = first; unit <= last; unit++) {
        heap->stable.occupied_units -= !unit_is_free(space, unit);
    }
    bits_fill(space->used_pages, page, count, used);
    for (size_t unit = first; unit <= last; unit++) {
        heap->stable.occupied_units += !unit_is_free(space, unit);
    }
}

static void set_resident(neap_heap *heap, size_t unit) {
    heap->stable.resident_units += !unit_is_resident(&heap->space, unit);
    heap->space.units[unit].flags |= UNIT_RESIDENT;
    heap->stable.frontier = size_max(heap->stable.frontier, unit + 1);
}

/* Takes the huge page that starts at `unit`, if it is untouched and the heap is likely to fill it.
 * The units before `paid_end` are charged already. */
static void try_huge_page(neap_heap *heap, size_t unit, size_t paid_end) {
    const size_t end = unit + HUGE_UNITS;
    const size_t unpaid = size_less(end, paid_end) * UNIT_BYTES;
    if (unpaid != 0 &&
        heap->stable.resident_units < (heap->pacer.limit_was_given ? 1 : 4) * HUGE_UNITS) {
        return;
    }
    for (size_t other = unit; other < end; other++) {
        if (unit_is_resident(&heap->space, other)) {
            return;
        }
    }
    if (unpaid == 0 || footprint_charge(heap, with_marks(unpaid), URGENCY_SPARE)) {
        os_populate_huge(heap->space.base + unit * UNIT_BYTES, HUGE_PAGE_BYTES);
        for (size_t other = unit; other < end; other++) {
            set_resident(heap, other);
        }
        heap->stable.next_resident = size_min(heap->stable.next_resident, unit);
    }
}

static bool take_pages(neap_heap *heap, size_t page, size_t count, enum urgency urgency) {
    const size_t first = page / UNIT_PAGES;
    const size_t end = (page + count - 1) / UNIT_PAGES + 1;
    if (!span_open(heap, &heap->stable.span, round_up(end * UNIT_BYTES, HUGE_PAGE_BYTES))) {
        return false;
    }
    /* Once the pages are in use, making room for the absent ones cannot take the others away. */
    set_used(heap, page, count, true);
    size_t absent = 0;
    for (size_t unit = first; unit < end; unit++) {
        absent += !unit_is_resident(&heap->space, unit);
    }
    if (absent == 0) {
        return true;
    }
    if (!heap->pacer.limit_was_given) {
        pacer_trim_regions(heap->world.acting);
    }
    /* Until they are resident they must not count against the idle units that could make room. */
    heap->stable.occupied_units -= absent;
    const bool charged = footprint_charge(heap, with_marks(absent * UNIT_BYTES), urgency);
    heap->stable.occupied_units += absent;
    if (!charged) {
        set_used(heap, page, count, false);
        return false;
    }
    for (size_t unit = first; unit < end; unit++) {
        if (unit % HUGE_UNITS == 0 && may_use_huge_pages(heap)) {
            try_huge_page(heap, unit, end);
        }
        set_resident(heap, unit);
    }
    return true;
}

/* The lowest free unit that is resident or, failing that, the lowest of all. */
static size_t find_free_unit(neap_heap *heap) {
    struct stable *const stable = &heap->stable;
    for (; stable->next_resident < stable->frontier; stable->next_resident++) {
        if (unit_is_free(&heap->space, stable->next_resident) &&
            unit_is_resident(&heap->space, stable->next_resident)) {
            return stable->next_resident;
        }
    }
    while (stable->next_absent < stable->frontier &&
           !unit_is_free(&heap->space, stable->next_absent)) {
        stable->next_absent++;
    }
    return stable->next_absent;
}

char *pages_take_block(neap_heap *heap, size_t class, enum urgency urgency) {
    const size_t unit = find_free_unit(heap);
    if (!take_pages(heap, unit * UNIT_PAGES, UNIT_PAGES, urgency)) {
        return NULL;
    }
    heap->space.units[unit].flags |= UNIT_BLOCK | UNIT_DIRTY;
    heap->space.units[unit].run_class = (uint8_t) class;
    pacer_watch(heap->world.acting, UNIT_BYTES);
    return heap->space.base + unit * UNIT_BYTES;
}

bool pages_have_idle_block(const neap_heap *heap) {
    return heap->stable.resident_units > heap->stable.occupied_units;
}

/* The first run of `count` free pages from `page` on. Past the frontier all are free. */
static size_t find_pages(const neap_heap *heap, size_t page, size_t count) {
    const size_t end = heap->stable.frontier * UNIT_PAGES;
    page = size_min(page, end);
    for (;;) {
        page = bits_find(heap->space.used_pages, page, end, false);
        const size_t wanted_end = size_min(page + count, end);
        const size_t used = bits_find(heap->space.used_pages, page, wanted_end, true);
        if (used == wanted_end) {
            return page;
        }
        page = used;
    }
}

static size_t large_pages(size_t bytes) {
    return round_up(sizeof(neap_word) + bytes, PAGE_BYTES) / PAGE_BYTES;
}

bool pages_have_addresses(const neap_heap *heap, size_t bytes) {
    const size_t count = large_pages(bytes);
    const size_t end = heap->space.stable_bytes / PAGE_BYTES;
    return bytes <= NEAP_MAX_INLINE_BYTES || heap->stable.frontier * UNIT_PAGES + count <= end ||
           find_pages(heap, 0, count) + count <= end;
}

neap_word *pages_take_large(neap_heap *heap, size_t bytes, enum urgency urgency, bool zeroed) {
    const struct space *const space = &heap->space;
    const size_t count = large_pages(bytes);
    size_t *const cursor = &heap->stable.next_pages[size_class(count)];
    size_t page = find_pages(heap, *cursor, count);
    if (!take_pages(heap, page, count, URGENCY_NEEDED)) {
        /* The cursor may have passed a run that was too short only for others of the class. */
        page = find_pages(heap, 0, count);
        if (!take_pages(heap, page, count, urgency)) {
            return NULL;
        }
    }
    *cursor = page + count;
    space->units[page / UNIT_PAGES].starts |= 1U << page % UNIT_PAGES;
    const size_t end = page * PAGE_BYTES + sizeof(neap_word) + bytes;
    for (size_t at = page * PAGE_BYTES; at < end; at = round_up(at + 1, UNIT_BYTES)) {
        struct unit *const unit = &space->units[at / UNIT_BYTES];
        if (zeroed && unit->flags & UNIT_DIRTY) {
            memset(space->base + at, 0, size_min(round_up(at + 1, UNIT_BYTES), end) - at);
        }
        unit->flags |= UNIT_DIRTY;
    }
    heap->stable.used += bytes;
    if (heap->cycle.phase == PHASE_CLEARING) {
        bits_fill(space->marks, page * PAGE_BYTES / 8 + 1, 1, true);
    }
    return large_header(space, page / UNIT_PAGES, (int)(page % UNIT_PAGES));
}

static void restart_searches_from(struct stable *stable, size_t unit) {
    stable->next_resident = size_min(stable->next_resident, unit);
    stable->next_absent = size_min(stable->next_absent, unit);
}

static void restart_searches(struct stable *stable) {
    restart_searches_from(stable, 0);
    memset(stable->next_pages, 0, sizeof stable->next_pages);
}

static void free_large(neap_heap *heap, const neap_word *header, size_t bytes) {
    const size_t page = space_offset(&heap->space, header) / PAGE_BYTES;
    heap->space.units[page / UNIT_PAGES].starts &= ~(1U << page % UNIT_PAGES);
    set_used(heap, page, large_pages(bytes), false);
}

void pages_give_large(neap_heap *heap, const neap_word *header, size_t bytes) {
    free_large(heap, header, bytes);
    bits_fill(heap->space.marks, space_offset(&heap->space, header) / 8, 1, false);
    heap->stable.used -= bytes;
    restart_searches(&heap->stable);
}

/* A block is more than half full before it is left for the next, since no small object is larger
 * than that, give or take its hash and alignment. */
bool pages_promise(neap_heap *heap, size_t bytes) {
    const size_t worst = heap->stable.occupied_units * UNIT_BYTES + 2 * bytes + bytes / 64;
    return span_open(heap, &heap->stable.span, round_up(worst + 2 * UNIT_BYTES, HUGE_PAGE_BYTES));
}

void pages_clear_marks(neap_heap *heap) {
    const struct space *const space = &heap->space;
    for (size_t index = 0; index < heap->stable.frontier; index++) {
        if (!unit_is_free(space, index)) {
            memset(space->marks + index * UNIT_MARK_WORDS, 0, UNIT_MARK_WORDS * sizeof(uint64_t));
        }
        space->units[index].flags &= ~UNIT_UNSWEPT;
    }
}

void pages_clear_notes(neap_heap *heap) {
    for (size_t index = 0; index < heap->stable.frontier; index++) {
        heap->space.units[index].flags &= ~(UNIT_HOLDS_YOUNG | UNIT_HOLDS_WEAK);
    }
}

static void set_hollow(neap_heap *heap, struct unit *unit, size_t pages) {
    heap->stable.hollow_pages += pages - unit->hollow_pages;
    unit->hollow_pages = (uint8_t)pages;
}

static void release_units(neap_heap *heap, size_t first, size_t count) {
    struct stable *const stable = &heap->stable;
    char *const start = heap->space.base + first * UNIT_BYTES;
    for (size_t index = first; index < first + count; index++) {
        struct unit *const unit = &heap->space.units[index];
        footprint_refund(heap, with_marks(UNIT_BYTES) - unit->hollow_pages * (size_t)PAGE_BYTES);
        set_hollow(heap, unit, 0);
        unit->flags = 0;
    }
    os_release(start, count * UNIT_BYTES);
    space_release_marks(&heap->space, start, count * UNIT_BYTES);
    stable->resident_units -= count;
    stable->next_absent = size_min(stable->next_absent, first);
    stable->frontier = stable->frontier == first + count ? first : stable->frontier;
}

void pages_sort_block(neap_heap *heap, size_t index) {
    if (!(heap->space.units[index].flags & UNIT_UNSWEPT)) {
        return;
    }
    const uint64_t *const marks = heap->space.marks + index * UNIT_MARK_WORDS;
    uint64_t any = 0;
    uint64_t all = ~(uint64_t)0;
    for (size_t i = 0; i < UNIT_MARK_WORDS; i++) {
        any |= marks[i];
        all &= marks[i];
    }
    if (any == 0) {
        heap->space.units[index].flags &= ~(UNIT_BLOCK | UNIT_UNSWEPT);
        restart_searches_from(&heap->stable, index);
        set_used(heap, index * UNIT_PAGES, UNIT_PAGES, false);
        if (heap->space.units[index].hollow_pages != 0) {
            release_units(heap, index, 1);
        }
    } else if (~all == 0) {
        heap->space.units[index].flags &= ~UNIT_UNSWEPT;
    }
}

void pages_sweep(neap_heap *heap, size_t live_bytes) {
    const struct space *const space = &heap->space;
    for (size_t index = 0; index < heap->stable.frontier; index++) {
        if (space->units[index].flags & UNIT_BLOCK) {
            space->units[index].flags = (space->units[index].flags & ~UNIT_HOLLOWED) | UNIT_UNSWEPT;
        }
    }
    heap->stable.used = live_bytes;
    heap->stable.next_unswept = 0;
}

void pages_free_large(neap_heap *heap) {
    const struct space *const space = &heap->space;
    for (size_t index = 0; index < heap->stable.frontier; index++) {
        for (unsigned starts = space->units[index].starts; starts != 0; starts &= starts - 1) {
            const neap_word *const header = large_header(space, index, __builtin_ctz(starts));
            if (!space_is_live(space, (uintptr_t)(header + 1))) {
                free_large(heap, header, 8 * object_words(&heap->layouts, *header));
            }
        }
    }
    restart_searches(&heap->stable);
}

void pages_trim(neap_heap *heap, size_t bytes) {
    const struct space *const space = &heap->space;
    struct stable *const stable = &heap->stable;
    size_t wanted = size_min(bytes / UNIT_BYTES + (bytes % UNIT_BYTES != 0),
                             size_less(stable->resident_units, stable->occupied_units));
    for (size_t end = stable->frontier; wanted != 0 && end != 0;) {
        size_t first = end;
        while (first != 0 && end - first < wanted && unit_is_free(space, first - 1) &&
               unit_is_resident(space, first - 1)) {
            first--;
        }
        if (first == end) {
            end--;
            continue;
        }
        release_units(heap, first, end - first);
        wanted -= end - first;
        end = first;
    }
}

/* A run keeps its first two words, for its header and its link in a bin. */
static size_t hollow_block(neap_heap *heap, size_t index) {
    const struct space *const space = &heap->space;
    const size_t end = (index + 1) * UNIT_WORDS;
    size_t pages = 0;
    for (size_t at = index * UNIT_WORDS;
         (at = bits_find(space->swept_marks, at, end, false)) < end;) {
        const size_t first = at;
        at = bits_find(space->swept_marks, first, end, true);
        const size_t page = round_up(8 * (first + 2), PAGE_BYTES) / PAGE_BYTES;
        const size_t count = size_less(8 * at / PAGE_BYTES, page);
        if (count != 0) {
            write_free_run(space->base + 8 * first, 8 * (at - first));
            pages += os_release(space->base + page * PAGE_BYTES, count * PAGE_BYTES) / PAGE_BYTES;
        }
    }
    return pages;
}

void pages_hollow(neap_heap *heap, size_t bytes) {
    for (size_t index = heap->stable.frontier; bytes != 0 && index-- > heap->stable.next_unswept;) {
        struct unit *const unit = &heap->space.units[index];
        if ((unit->flags & (UNIT_UNSWEPT | UNIT_HOLLOWED)) == UNIT_UNSWEPT) {
            const size_t pages = hollow_block(heap, index);
            const size_t released = (pages - unit->hollow_pages) * PAGE_BYTES;
            unit->flags |= UNIT_HOLLOWED;
            set_hollow(heap, unit, pages);
            footprint_refund(heap, released);
            bytes = size_less(bytes, released);
        }
    }
}

bool pages_fill_hollow(neap_heap *heap, struct unit *unit) {
    /* Making room must not hollow more of this block than is being paid for. */
    unit->flags |= UNIT_HOLLOWED;
    if (!footprint_charge(heap, unit->hollow_pages * (size_t)PAGE_BYTES, URGENCY_NEEDED)) {
        return false;
    }
    set_hollow(heap, unit, 0);
    return true;
}
