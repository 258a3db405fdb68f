/* The regions' tops are lowered as ever, and raised again only when something is to be placed. */
#include "gc/check/quarantine.h"

#include "gc/base/guard.h"

enum {
    OPENING_STEP = 64 * KIB,
    MOST_COLLECTIONS_HELD = 1024, /* each one has to mark what is held again */
};

/* The first page of each huge page is written when a region is given memory. */
static bool spans_huge_start(const struct quarantine *quarantine, const char *start, size_t bytes) {
    return (uintptr_t)start % HUGE_PAGE_BYTES < quarantine->page ||
           (uintptr_t)start % HUGE_PAGE_BYTES + bytes > HUGE_PAGE_BYTES;
}

static void poison(const struct life *life) {
    for (size_t i = 1; i < life->bytes / 8; i++) {
        life->header[i] = POISON_BITS | (uintptr_t)&life->header[i];
    }
}

static void close_young(struct quarantine *quarantine, char *start, const char *end) {
    while (start < end) {
        start += spans_huge_start(quarantine, start, 0)
                     ? quarantine->page - (uintptr_t)start % quarantine->page
                     : 0;
        const size_t bytes = size_min(size_less((uintptr_t)end, (uintptr_t)start),
                                      HUGE_PAGE_BYTES - (uintptr_t)start % HUGE_PAGE_BYTES);
        os_close(start, bytes);
        quarantine->system_calls++;
        start += bytes;
    }
}

static void reopen(struct quarantine *quarantine, char *start, size_t bytes) {
    os_open(start, bytes);
    os_unpoison(start, bytes);
    quarantine->system_calls++;
}

/* The caller has reserved room in the list. */
static void add_pad(struct quarantine *quarantine, enum region_kind kind, size_t from, size_t to) {
    struct region *const region = &quarantine->m->local.young.regions[kind];
    struct ring *const ring = &quarantine->rings[kind];
    write_free_run(region->span.base + from, to - from);
    region->gaps += to - from;
    ring->pads.items[ring->pads.count++] = (struct pad){(uint32_t)from, (uint32_t)(to - from)};
}

static bool raise_top(struct quarantine *quarantine, enum region_kind kind, size_t to) {
    struct mutator *const m = quarantine->m;
    struct young *const young = &m->local.young;
    const size_t top = region_height(young, kind);
    /* Under a tight limit, pads must not take the room that a poll has promised. */
    const struct usage usage = usage_of(m);
    const size_t allowed =
        size_min(size_min(quarantine->size, pacer_young_budget(&m->heap->pacer, &usage)),
                 size_less(pacer_spare(&usage), quarantine->request) / 4);
    if (young_used(young) + (to - top) > allowed ||
        !VECTOR_RESERVE(UNCHARGED, quarantine->rings[kind].pads) ||
        !span_charge(&m->heap->memory, &young->regions[kind].span, to, URGENCY_SPARE)) {
        return false;
    }
    struct marks tops = young_tops(young);
    tops.region[kind] = (uint32_t)to;
    young_lower(young, &tops);
    return true;
}

/* Makes the next `bytes` of a region clean, and if it can, new since the ring last turned. */
static void prepare(struct quarantine *quarantine, enum region_kind kind, size_t bytes,
                    bool wants_page, bool guards) {
    const struct young *const young = &quarantine->m->local.young;
    const struct span *const span = &young->regions[kind].span;
    struct ring *const ring = &quarantine->rings[kind];
    const size_t top = region_height(young, kind);
    size_t start = ring->fence;
    if (start <= top || !guards || !raise_top(quarantine, kind, start)) {
        ring->open_end = ring->fence > top ? top : ring->open_end;
        ring->fence = 0;
        const size_t page = round_up(top + NEAP_HEADER_BYTES, quarantine->page);
        start = wants_page && guards && raise_top(quarantine, kind, page) ? page : top;
    }
    const size_t end = size_min(round_up(start + bytes + 16, OPENING_STEP), span->reserved);
    if (end > ring->open_end) {
        reopen(quarantine, span->base + ring->open_end, end - ring->open_end);
        ring->open_end = end;
    }
    if (start != top) {
        add_pad(quarantine, kind, top, start);
    }
}

/* What may be spent on the stable space, with `occupied` in use there. */
static size_t stable_allowance(const struct quarantine *quarantine, size_t occupied) {
    const struct memory *const memory = &quarantine->m->heap->memory;
    const size_t half = (memory->hook_bound != 0 ? memory->hook_bound : memory->limit) / 2;
    return size_min(quarantine->size,
                    size_less(size_less(half, occupied), quarantine->request) / 4);
}

enum answer quarantine_allocating(struct quarantine *quarantine,
                                  const struct allocation *allocation, bool guards) {
    const struct mutator *const m = quarantine->m;
    if (quarantine->size == 0) {
        return ANSWER_NONE;
    }
    if (young_is_active(&m->local.young) && !(allocation->flags & NEAP_LAYOUT_BORN_STABLE)) {
        prepare(quarantine, REGION_ARENA, allocation->bytes,
                m->public.top == m->public.frame->arena_mark, guards);
        return ANSWER_NONE;
    }
    const size_t allowed = stable_allowance(quarantine, stable_of(m)->pages.busy * PAGE_BYTES);
    return guards && allocation->bytes <= NEAP_MAX_INLINE_BYTES &&
                   quarantine->apart_bytes + allocation->bytes < allowed
               ? ANSWER_APART
               : ANSWER_NONE;
}

static struct pages *pages_of(const struct quarantine *quarantine) {
    return &stable_of(quarantine->m)->pages;
}

static size_t page_of(const struct quarantine *quarantine, const struct life *life) {
    return address_offset(map_of(quarantine->m), life->header) / PAGE_BYTES;
}

/* Zero for an object that shares its pages. */
static size_t own_pages(const struct quarantine *quarantine, const struct life *life) {
    const bool owns = reference_is_stable(map_of(quarantine->m), (uintptr_t)(life->header + 1)) &&
                      *page_kind(pages_of(quarantine), page_of(quarantine, life)) <= PAGE_LARGE;
    return owns ? large_pages(life->bytes) : 0;
}

static size_t own_bytes(const struct quarantine *quarantine, const struct life *life) {
    return (own_pages(quarantine, life) + life->slack) * PAGE_BYTES;
}

static size_t apart_bytes(const struct quarantine *quarantine, const struct life *life) {
    return life->bytes <= NEAP_MAX_INLINE_BYTES ? own_bytes(quarantine, life) : 0;
}

/* The system's pages may be larger than the stable space's. The rest of the object's last one is
 * then kept empty, so that it can be closed and the next object starts another. */
void quarantine_allocated(struct quarantine *quarantine, struct life *life) {
    if (own_pages(quarantine, life) != 0) {
        const size_t first = page_of(quarantine, life) + large_pages(life->bytes);
        const size_t end = round_up(first, quarantine->page / PAGE_BYTES);
        life->slack = pages_take_following(pages_of(quarantine), first, end - first);
        quarantine->held_pages += life->slack;
    }
    quarantine->apart_bytes += apart_bytes(quarantine, life);
}

static void give_slack(struct quarantine *quarantine, const struct life *life) {
    if (life->slack != 0) {
        pages_give_run(pages_of(quarantine), page_of(quarantine, life) + large_pages(life->bytes),
                       life->slack);
    }
    quarantine->held_pages -= life->slack;
}

void quarantine_evacuating(struct quarantine *quarantine, enum region_kind destination,
                           bool guards) {
    const struct young *const young = &quarantine->m->local.young;
    quarantine->destination = destination;
    const size_t top = region_height(young, destination);
    prepare(quarantine, destination, young_bytes(young) + young->growth, true, guards);
    quarantine->destination_pad = region_height(young, destination) - top;
}

static void bury_young(void *context, const struct life *life) {
    struct quarantine *const quarantine = context;
    quarantine->buried++;
    poison(life);
    if (!spans_huge_start(quarantine, (const char *)life->header, life->bytes)) {
        os_poison(life->header + 1, life->bytes - NEAP_HEADER_BYTES);
    }
}

/* Returns their size. */
static size_t drop_pads(struct quarantine *quarantine, enum region_kind kind, size_t from) {
    struct ring *const ring = &quarantine->rings[kind];
    size_t bytes = 0;
    while (ring->pads.count != 0 && ring->pads.items[ring->pads.count - 1].offset >= from) {
        bytes += ring->pads.items[--ring->pads.count].bytes;
    }
    quarantine->m->local.young.regions[kind].gaps -= bytes;
    return bytes;
}

static void vacate_region(struct quarantine *quarantine, enum region_kind kind,
                          const struct vacated *vacated) {
    struct young *const young = &quarantine->m->local.young;
    struct ring *const ring = &quarantine->rings[kind];
    char *const base = young->regions[kind].span.base;
    const size_t from = vacated->from.region[kind];
    const size_t to = vacated->to.region[kind];
    const size_t pads = drop_pads(quarantine, kind, from);
    const bool collects = vacated->cause == VACATED_BY_COLLECTION;
    quarantine->pads_vacated += collects ? 0 : pads;
    size_t end = to;
    if (vacated->cause == VACATED_BY_EVACUATION && kind == quarantine->destination) {
        quarantine->pads_vacated -= quarantine->destination_pad;
        /* Its copies lie above. Without memory for the list, the run counts as an object. */
        write_free_run(base + from, to - from);
        if (VECTOR_RESERVE(UNCHARGED, ring->pads)) {
            add_pad(quarantine, kind, from, to);
        }
    } else if (quarantine->buried != 0 || pads != 0 || collects) {
        end = round_up(to, quarantine->page);
        ring->fence = size_max(ring->fence, end);
    }
    /* The word at the mark stays open, for the header of a pad. */
    if (quarantine->buried != 0 && to - from > pads &&
        !(collects && (young->pins.count != 0 || young->has_strays))) {
        close_young(quarantine, base + from + NEAP_HEADER_BYTES, base + end);
    }
}

size_t quarantine_vacating(struct quarantine *quarantine, struct history *history,
                           const struct vacated *vacated) {
    if (quarantine->size == 0) {
        return history_vacate(history, vacated, NULL, NULL);
    }
    quarantine->buried = 0;
    if (vacated->cause != VACATED_BY_COLLECTION) {
        quarantine->evacuations = quarantine->m->local.stats.evacuations;
    }
    const size_t seen = history_vacate(history, vacated, bury_young, quarantine);
    for (int kind = 0; kind < OWNED_REGIONS; kind++) {
        if (vacated->to.region[kind] != vacated->from.region[kind]) {
            vacate_region(quarantine, kind, vacated);
        }
    }
    return seen;
}

void quarantine_polled(struct quarantine *quarantine) {
    neap_stats *const stats = &quarantine->m->local.stats;
    const bool copied = stats->evacuations != quarantine->evacuations;
    *(copied ? &stats->bytes_evacuated : &stats->bytes_reset) -= quarantine->pads_vacated;
    quarantine->pads_vacated = 0;
}

/* An object with pages of its own is hidden from walks and from the sweep by their kind. */
static void bury_stable(void *context, const struct life *life) {
    struct quarantine *const quarantine = context;
    const struct held held = {*life, quarantine->m->local.stats.full_collections};
    const size_t closed = own_bytes(quarantine, life);
    const size_t pages = own_pages(quarantine, life);
    quarantine->apart_bytes -= apart_bytes(quarantine, life);
    if (life->bytes > quarantine->size || !VECTOR_PUSH(UNCHARGED, quarantine->held, held)) {
        give_slack(quarantine, life);
        return;
    }
    quarantine->held_bytes += size_max(life->bytes, closed);
    quarantine->held_pages += pages;
    char *const start = (char *)(life->header - 1);
    if (pages == 0) {
        write_free_run((char *)life->header, life->bytes);
    }
    if (pages == 0 || ((uintptr_t)start | closed) % quarantine->page != 0) {
        poison(life);
    }
    os_poison(life->header + 1, life->bytes - NEAP_HEADER_BYTES);
    if (pages != 0) {
        *page_kind(pages_of(quarantine), page_of(quarantine, life)) = PAGE_NONE;
        os_close(start, closed);
        quarantine->system_calls++;
    }
}

static void release(struct quarantine *quarantine, const struct life *life, struct fault *fault) {
    const size_t closed = own_bytes(quarantine, life);
    const size_t pages = own_pages(quarantine, life);
    quarantine->held_bytes -= size_max(life->bytes, closed);
    quarantine->held_pages -= pages;
    if (pages != 0) {
        reopen(quarantine, (char *)(life->header - 1), closed);
        give_slack(quarantine, life);
        *page_kind(pages_of(quarantine), page_of(quarantine, life)) = PAGE_LARGE;
        return;
    }
    os_unpoison(life->header, life->bytes);
    for (const neap_word *word = life->header + 1; word < life->header + life->bytes / 8; word++) {
        if (poison_source(*word) != (uintptr_t)word && fault->kind == FAULT_NONE) {
            fault->target = (uintptr_t)word;
            fault_set(fault, FAULT_STALE_USE, "the program has written to");
        }
    }
}

size_t quarantine_marked(struct quarantine *quarantine, struct history *history,
                         struct fault *fault) {
    const struct mutator *const m = quarantine->m;
    const struct address_map *const map = map_of(m);
    const size_t seen = history_sweep(history, bury_stable, quarantine);
    const size_t allowed = stable_allowance(quarantine, m->heap->pacer.occupied);
    const size_t count = quarantine->held.count;
    quarantine->held.count = 0;
    for (size_t at = 0; at < count; at++) {
        const struct held held = quarantine->held.items[at];
        if (quarantine->held_bytes > allowed ||
            held.since + MOST_COLLECTIONS_HELD < m->local.stats.full_collections) {
            release(quarantine, &held.life, fault);
            continue;
        }
        quarantine->held.items[quarantine->held.count++] = held;
        if (own_pages(quarantine, &held.life) == 0) {
            bits_set(map->marks, address_offset(map, held.life.header) / 8);
        }
    }
    return seen + count;
}

void quarantine_free(struct quarantine *quarantine, struct fault *fault) {
    for (size_t at = 0; at < quarantine->held.count; at++) {
        release(quarantine, &quarantine->held.items[at].life, fault);
    }
    VECTOR_FREE(UNCHARGED, quarantine->held);
    for (int kind = 0; kind < OWNED_REGIONS; kind++) {
        const struct span *const span = &quarantine->m->local.young.regions[kind].span;
        os_unpoison(span->base, span->opened);
        VECTOR_FREE(UNCHARGED, quarantine->rings[kind].pads);
    }
}
