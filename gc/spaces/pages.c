/* Hands out pages, lowest first, and keeps the account of which are resident.
 *
 * Pages become resident and are given back in grains: as many as make one page of the system's. */
#include "gc/spaces/pages.h"

#include <string.h>

enum {
    HUGE_PAGES = HUGE_PAGE_BYTES / PAGE_BYTES,
    MOST_LAZY_RUNS = 64,
    MOST_CLOSED_RUNS = 64,
    QUARTER_PAGES = GROUP_PAGES / 4, /* they have room for any small object, however aligned */
};

static size_t grain(void) {
    return size_min(size_max(os_page_bytes() / PAGE_BYTES, 1), GROUP_PAGES);
}

static uint64_t resident_in(const struct page_group *group) {
    return group->sets[PAGES_BUSY] | group->sets[PAGES_IDLE];
}

/* The pages of a group that lie from `first` to before `end`. */
static uint64_t within(size_t group, size_t first, size_t end) {
    return bits_below(size_min(end - group * GROUP_PAGES, GROUP_PAGES)) &
           ~bits_below(size_less(first, group * GROUP_PAGES));
}

#define EACH_GROUP(group, first, end)                                                              \
    for (size_t group = (first) / GROUP_PAGES; group * GROUP_PAGES < (end); group++)

/* The bits that lie in aligned runs of `width` set ones. */
static uint64_t whole_runs(uint64_t bits, size_t width) {
    uint64_t whole = 0;
    for (uint64_t run = bits_below(width); run != 0 && width > 1; run = run << (width - 1) << 1) {
        whole |= (bits & run) == run ? run : 0;
    }
    return width > 1 ? whole : bits;
}

void pages_start(struct pages *pages, struct memory *memory) {
    *pages = (struct pages){
        .memory = memory, .span = {.base = memory->map.base, .reserved = memory->map.stable_bytes}};
}

size_t pages_find(const struct pages *pages, enum page_set set, size_t from, size_t end,
                  bool value) {
    for (; from < end; from = (from | (GROUP_PAGES - 1)) + 1) {
        const uint64_t word = LOAD(*page_set_word(pages, set, from));
        const uint64_t found = (value ? word : ~word) >> from % GROUP_PAGES;
        if (found != 0) {
            return size_min(from + (size_t)__builtin_ctzll(found), end);
        }
    }
    return end;
}

void pages_fill(const struct pages *pages, enum page_set set, size_t first, size_t count,
                bool value) {
    EACH_GROUP(group, first, first + count) {
        uint64_t *const word = &page_groups(pages)[group].sets[set];
        const uint64_t bits = within(group, first, first + count);
        STORE(*word, value ? *word | bits : *word & ~bits);
    }
}

static void take(struct pages *pages, struct page_batch batch) {
    uint64_t *const sets = page_groups(pages)[batch.group].sets;
    ASSERT((sets[PAGES_IDLE] & batch.pages) == batch.pages);
    sets[PAGES_IDLE] &= ~batch.pages;
    sets[PAGES_BUSY] |= batch.pages;
    pages->busy += bits_count(batch.pages);
}

/* Pages that lie between busy ones go first, which leaves long runs to large objects. */
struct page_batch pages_take_idle(struct pages *pages, size_t most) {
    struct page_batch batch = {0, 0};
    while (batch.pages == 0 && pages->busy != pages->resident) {
        const bool is_scattered = pages->next_scattered < pages->frontier;
        size_t *const next = is_scattered ? &pages->next_scattered : &pages->next_idle;
        ASSERT(*next < pages->frontier);
        const uint64_t idle = *page_set_word(pages, PAGES_IDLE, *next);
        batch = (struct page_batch){
            bits_lowest(is_scattered ? idle & ~whole_runs(idle, QUARTER_PAGES) : idle, most),
            *next / GROUP_PAGES};
        *next += batch.pages == 0 ? GROUP_PAGES : 0;
    }
    if (batch.pages != 0) {
        take(pages, batch);
        page_groups(pages)[batch.group].sets[PAGES_DIRTY] |= batch.pages;
    }
    return batch;
}

static void add_idle(struct pages *pages, struct page_batch batch) {
    page_groups(pages)[batch.group].sets[PAGES_IDLE] |= batch.pages;
    pages->next_idle = size_min(pages->next_idle, batch.group * GROUP_PAGES);
}

void pages_give(struct pages *pages, struct page_batch batch) {
    struct page_group *const group = &page_groups(pages)[batch.group];
    ASSERT((group->sets[PAGES_BUSY] & batch.pages) == batch.pages);
    group->sets[PAGES_BUSY] &= ~batch.pages;
    for (int set = PAGES_UNSWEPT; set <= PAGES_TILED; set++) {
        STORE(group->sets[set], group->sets[set] & ~batch.pages);
    }
    for (uint64_t left = batch.pages; left != 0; left &= left - 1) {
        group->kinds[__builtin_ctzll(left)] = PAGE_NONE;
    }
    pages->busy -= bits_count(batch.pages);
    pages->next_scattered = size_min(pages->next_scattered, batch.group * GROUP_PAGES);
    add_idle(pages, batch);
}

void pages_give_run(struct pages *pages, size_t first, size_t count) {
    EACH_GROUP(group, first, first + count) {
        pages_give(pages, (struct page_batch){within(group, first, first + count), group});
    }
}

void pages_restart_runs(struct pages *pages) {
    memset(pages->next_idle_run, 0, sizeof pages->next_idle_run);
    memset(pages->next_free_run, 0, sizeof pages->next_free_run);
}

static bool open_pages(struct pages *pages, size_t first, size_t end) {
    if (!span_open(pages->memory, &pages->span, end * PAGE_BYTES)) {
        return false;
    }
    first = first / HUGE_PAGES * HUGE_PAGES;
    for (; pages->closed != 0 && (first = pages_find(pages, PAGES_HOLLOW, first, end, true)) != end;
         first += HUGE_PAGES) {
        if (!os_open(page_start(pages, first), HUGE_PAGE_BYTES)) {
            return memory_deny(pages->memory, DENIED_BY_SYSTEM);
        }
        pages_fill(pages, PAGES_HOLLOW, first, HUGE_PAGES, false);
        pages->closed -= HUGE_PAGES;
    }
    return true;
}

/* Makes every page of a range resident. Nothing of it is charged unless all of it is. */
static bool bring_in(struct pages *pages, size_t first, size_t end, enum urgency urgency,
                     size_t most_resident) {
    size_t absent = end - first;
    size_t groups = round_up(end, GROUP_PAGES) / GROUP_PAGES - first / GROUP_PAGES;
    EACH_GROUP(group, first, size_min(end, pages->frontier)) {
        absent -= bits_count(within(group, first, end) & resident_in(&page_groups(pages)[group]));
        groups -= resident_in(&page_groups(pages)[group]) != 0;
    }
    if (pages->resident + absent > most_resident) {
        return false;
    }
    /* Making room for the absent ones must not take the others away. */
    pages->kept_first = first;
    pages->kept_end = end;
    const size_t bytes = absent * PAGE_BYTES + groups * GROUP_TABLE_BYTES;
    const bool charged = memory_charge(pages->memory, bytes, urgency);
    pages->kept_end = 0;
    if (!charged) {
        return false;
    }
    if (!open_pages(pages, first, end)) {
        memory_refund(pages->memory, bytes);
        return false;
    }
    EACH_GROUP(group, first, end) {
        add_idle(pages, (struct page_batch){within(group, first, end) &
                                                ~page_groups(pages)[group].sets[PAGES_BUSY],
                                            group});
    }
    pages->resident += absent;
    pages->resident_groups += groups;
    pages->frontier = size_max(pages->frontier, round_up(end, GROUP_PAGES));
    return true;
}

static bool is_untouched(const struct pages *pages, size_t first, size_t end) {
    end = size_min(end, pages->frontier);
    return pages_find(pages, PAGES_BUSY, first, end, true) == end &&
           pages_find(pages, PAGES_IDLE, first, end, true) == end;
}

/* The same, with huge pages where they are whole. The last is completed unless the heap is small,
 * or that would pass its budget. */
static bool bring_in_huge(struct pages *pages, size_t first, size_t end, enum urgency urgency) {
    first = first / grain() * grain();
    end = round_up(end, grain());
    const size_t most = urgency == URGENCY_SPARE ? pages->budget : SIZE_MAX;
    if (end - first >= LAZY_PAGES) {
        return bring_in(pages, first, end, urgency, most);
    }
    size_t huge = round_up(first, HUGE_PAGES);
    while (huge < end && !is_untouched(pages, huge, huge + HUGE_PAGES)) {
        huge += HUGE_PAGES;
    }
    size_t huge_end = huge;
    while (pages->memory->uses_huge_pages && huge_end < end &&
           is_untouched(pages, huge_end, huge_end + HUGE_PAGES)) {
        huge_end += HUGE_PAGES;
    }
    if (huge_end > end && huge_end != huge &&
        (pages->resident < HUGE_PAGES / 2 ||
         !bring_in(pages, first, huge_end, URGENCY_SPARE, pages->budget))) {
        huge_end -= HUGE_PAGES;
    }
    if ((huge_end <= end || huge_end == huge) && !bring_in(pages, first, end, urgency, most)) {
        return false;
    }
    if (huge_end != huge) {
        os_populate_huge(page_start(pages, huge), (huge_end - huge) * PAGE_BYTES);
        pages_fill(pages, PAGES_HUGE, huge, huge_end - huge, true);
    }
    return true;
}

/* The huge pages at its two ends are flagged too, so that they are not merged. */
void pages_make_lazy(struct pages *pages, size_t first, size_t count, bool is_zeroed) {
    const size_t start = round_up(first + 1, HUGE_PAGES);
    const size_t whole = (first + count) / HUGE_PAGES * HUGE_PAGES - start;
    if (is_zeroed && pages_find(pages, PAGES_DIRTY, first, first + count, true) != first + count) {
        const size_t clean = round_up(first, grain());
        const size_t end = (first + count) / grain() * grain();
        os_release(page_start(pages, clean), (end - clean) * PAGE_BYTES);
        pages_fill(pages, PAGES_DIRTY, clean, end - clean, false);
    }
    if (pages->memory->uses_huge_pages && pages->lazy_runs < MOST_LAZY_RUNS) {
        pages->lazy_runs++;
        os_allow_huge(page_start(pages, start), whole * PAGE_BYTES, true);
    }
    pages_fill(pages, PAGES_HUGE, start - HUGE_PAGES,
               round_up(first + count, HUGE_PAGES) - start + HUGE_PAGES, true);
}

void pages_end_lazy(struct pages *pages) {
    if (pages->lazy_runs != 0) {
        pages->lazy_runs = 0;
        os_allow_huge(pages->span.base, pages->span.opened, false);
    }
}

/* Only long stretches are closed, since each costs the process two mappings. */
void pages_close(struct pages *pages) {
    const size_t least = size_max(pages->frontier / MOST_CLOSED_RUNS, LAZY_PAGES);
    for (size_t first = 0, end = 0; first < pages->frontier; first = end += HUGE_PAGES) {
        while (end + HUGE_PAGES < pages->frontier && is_untouched(pages, end, end + HUGE_PAGES)) {
            end += HUGE_PAGES;
        }
        if (end - first >= least && pages_find(pages, PAGES_HOLLOW, first, end, false) != end) {
            for (size_t page = first; page < end; page += HUGE_PAGES) {
                pages->closed += page_is(pages, PAGES_HOLLOW, page) ? 0 : HUGE_PAGES;
            }
            pages_fill(pages, PAGES_HOLLOW, first, end - first, true);
            os_decommit(&pages->memory->map.reservation, page_start(pages, first),
                        (end - first) * PAGE_BYTES);
        }
    }
    span_close(pages->memory, &pages->span, pages->frontier * PAGE_BYTES);
}

void pages_merge(const struct pages *pages) {
    size_t whole = 0;
    while (whole * GROUP_PAGES < pages->frontier && resident_in(&page_groups(pages)[whole]) != 0) {
        whole++;
    }
    os_merge_huge((char *)pages->memory->map.marks,
                  whole * GROUP_BYTES / 64 / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES);
    for (size_t first = 0; first + HUGE_PAGES <= pages->frontier; first += HUGE_PAGES) {
        uint64_t resident = UINT64_MAX;
        uint64_t huge = UINT64_MAX;
        EACH_GROUP(group, first, first + HUGE_PAGES) {
            resident &= resident_in(&page_groups(pages)[group]);
            huge &= page_groups(pages)[group].sets[PAGES_HUGE];
        }
        if (resident == UINT64_MAX && huge != UINT64_MAX) {
            os_merge_huge(page_start(pages, first), HUGE_PAGE_BYTES);
            pages_fill(pages, PAGES_HUGE, first, HUGE_PAGES, true);
        }
    }
}

bool pages_grow(struct pages *pages, enum urgency urgency) {
    while (pages->next_absent < pages->frontier &&
           ~resident_in(&page_groups(pages)[pages->next_absent / GROUP_PAGES]) == 0) {
        pages->next_absent += GROUP_PAGES;
    }
    size_t first = pages->next_absent;
    if (first < pages->frontier) {
        first += (size_t)__builtin_ctzll(~resident_in(&page_groups(pages)[first / GROUP_PAGES]));
    }
    return bring_in_huge(pages, first, round_up(first + 1, QUARTER_PAGES), URGENCY_SPARE) ||
           bring_in_huge(pages, first, first + 1, urgency);
}

void pages_populate_other_marks(const struct pages *pages, size_t first, size_t count) {
    const size_t end = size_min(first + count, pages->frontier);
    for (size_t page = first; first < end; first = page += GROUP_PAGES) {
        while (page < end && *page_set_word(pages, PAGES_BUSY, page) != 0) {
            page += GROUP_PAGES;
        }
        os_populate(
            (char *)(address_map_other_marks(&pages->memory->map) + first * PAGE_MARK_WORDS),
            (page - first) * PAGE_BYTES / 64);
    }
}

/* The first run of `count` pages from `page` on whose membership of a set is `value`, if all those
 * past the frontier are taken to qualify. */
static size_t find_run(const struct pages *pages, enum page_set set, bool value, size_t page,
                       size_t count) {
    for (page = size_min(page, pages->frontier);;) {
        page = pages_find(pages, set, page, pages->frontier, value);
        const size_t end = size_min(page + count, pages->frontier);
        const size_t stop = pages_find(pages, set, page, end, !value);
        if (stop == end) {
            return page;
        }
        page = stop;
    }
}

size_t pages_take_following(struct pages *pages, size_t page, size_t most) {
    const size_t end =
        pages_find(pages, PAGES_IDLE, page, size_min(page + most, pages->frontier), false);
    EACH_GROUP(group, page, end) {
        take(pages, (struct page_batch){within(group, page, end), group});
    }
    return end - page;
}

size_t pages_take_run(struct pages *pages, size_t count, enum urgency urgency) {
    uint32_t *next = &pages->next_idle_run[size_class(count)];
    size_t page = find_run(pages, PAGES_IDLE, true, *next, count);
    *next = (uint32_t)page;
    if (page + count > pages->frontier) {
        /* A search may have passed a run that was too short only for others of its class. */
        next = &pages->next_free_run[size_class(count)];
        page = find_run(pages, PAGES_BUSY, false, *next, count);
        if (!bring_in_huge(pages, page, page + count, urgency)) {
            const size_t lowest =
                urgency != URGENCY_SPARE ? find_run(pages, PAGES_BUSY, false, 0, count) : page;
            if (lowest == page || !bring_in_huge(pages, lowest, lowest + count, urgency)) {
                return NO_PAGE;
            }
            page = lowest;
        }
        *next = (uint32_t)page;
    }
    pages_take_following(pages, page, count);
    return page;
}

bool pages_have_run(const struct pages *pages, size_t count) {
    const size_t end = pages->span.reserved / PAGE_BYTES;
    return pages->frontier + count <= end ||
           find_run(pages, PAGES_BUSY, false, 0, count) + count <= end;
}

/* Free quarters below the frontier are counted only if there is too little above it. */
bool pages_promise(struct pages *pages, size_t bytes) {
    size_t wanted = bytes + bytes / 16 + NEAP_CELL_CLASSES * PAGE_BYTES + GROUP_BYTES;
    if (span_open(pages->memory, &pages->span, pages->frontier * PAGE_BYTES + wanted)) {
        return true;
    }
    EACH_GROUP(group, 0, pages->frontier) {
        const uint64_t *const sets = page_groups(pages)[group].sets;
        const uint64_t free = whole_runs(~(sets[PAGES_BUSY] | sets[PAGES_HOLLOW]), QUARTER_PAGES);
        wanted = size_less(wanted, bits_count(free) * PAGE_BYTES);
    }
    return span_open(pages->memory, &pages->span, pages->frontier * PAGE_BYTES + wanted);
}

/* Neighbouring pages go back in one system call. */
static void release(struct pages *pages, size_t first, size_t end) {
    if (first == end) {
        return;
    }
    os_release(page_start(pages, first), (end - first) * PAGE_BYTES);
    const size_t charged = pages_charged(pages);
    size_t lowest = SIZE_MAX;
    size_t emptied = 0;
    pages_fill(pages, PAGES_IDLE, first, end - first, false);
    pages_fill(pages, PAGES_DIRTY, first, end - first, false);
    pages_fill(pages, PAGES_HUGE, first, end - first, false);
    EACH_GROUP(group, first, end) {
        if (resident_in(&page_groups(pages)[group]) == 0) {
            lowest = size_min(lowest, group);
            emptied++;
        }
    }
    if (emptied != 0) {
        address_map_release_marks(&pages->memory->map, lowest * GROUP_BYTES, emptied * GROUP_BYTES);
    }
    pages->resident -= end - first;
    pages->resident_groups -= emptied;
    pages->next_absent = size_min(pages->next_absent, first / GROUP_PAGES * GROUP_PAGES);
    memory_refund(pages->memory, charged - pages_charged(pages));
}

void pages_trim(struct pages *pages, size_t bytes) {
    size_t wanted =
        size_min(bytes / PAGE_BYTES + (bytes % PAGE_BYTES != 0), pages->resident - pages->busy);
    size_t first = 0;
    size_t end = 0;
    for (size_t group = pages->frontier / GROUP_PAGES; wanted != 0 && group-- > 0;) {
        const bool is_kept =
            group >= pages->kept_first / GROUP_PAGES && group * GROUP_PAGES < pages->kept_end;
        uint64_t idle =
            is_kept ? 0 : whole_runs(page_groups(pages)[group].sets[PAGES_IDLE], grain());
        while (wanted != 0 && idle != 0) {
            const size_t top = GROUP_PAGES - (size_t)__builtin_clzll(idle);
            if (group * GROUP_PAGES + top != first) {
                release(pages, first, end);
                end = group * GROUP_PAGES + top;
            }
            first = group * GROUP_PAGES + top - grain();
            idle &= bits_below(top - grain());
            wanted = size_less(wanted, grain());
        }
    }
    release(pages, first, end);
    while (pages->frontier != 0 &&
           resident_in(&page_groups(pages)[pages->frontier / GROUP_PAGES - 1]) == 0) {
        pages->frontier -= GROUP_PAGES;
    }
}
