/* The regions' memory round the pinned objects that a collection has left behind.
 *
 * Free runs fill the gaps between them. The arena's top goes back to its lowest gap, and steps over
 * them as it rises. A page in a gap may be given back, and is then hollow. */
#include "gc/spaces/local.h"

#include <string.h>

static struct pages *pages_of(const struct local *local) {
    return &local->spaces->stable.pages;
}

static size_t page_at(const struct local *local, const char *address) {
    return address_offset(spaces_map(local->spaces), address) / PAGE_BYTES;
}

static char *round_to_page(const char *address, bool upwards) {
    const size_t page = size_max(os_page_bytes(), PAGE_BYTES);
    return (char *)(((uintptr_t)address + (upwards ? page - 1 : 0)) / page * page);
}

/* Returns the bytes given back. The Free run's header stays. */
static size_t hollow_out(struct local *local, struct region *region, const char *start,
                         const char *limit) {
    const struct pages *const pages = pages_of(local);
    const size_t end = page_at(local, round_to_page(limit, false));
    size_t bytes = 0;
    for (size_t first = page_at(local, round_to_page(start + NEAP_HEADER_BYTES, true));
         (first = pages_find(pages, PAGES_HOLLOW, first, end, false)) != end;) {
        const size_t count = pages_find(pages, PAGES_HOLLOW, first, end, true) - first;
        os_release(page_start(pages, first), count * PAGE_BYTES);
        pages_fill(pages, PAGES_HOLLOW, first, count, true);
        bytes += count * PAGE_BYTES;
    }
    region->hollow += bytes;
    memory_refund(local->spaces->memory, with_marks(bytes));
    return bytes;
}

static size_t hollow_bytes(const struct local *local, size_t first, size_t end) {
    size_t count = 0;
    while ((first = pages_find(pages_of(local), PAGES_HOLLOW, first, end, true)) != end) {
        const size_t solid = pages_find(pages_of(local), PAGES_HOLLOW, first, end, false);
        count += solid - first;
        first = solid;
    }
    return count * PAGE_BYTES;
}

/* Nothing is hollow above a region's last object, so its span goes down to there. */
static void trim_hollow_end(struct local *local, enum region_kind kind) {
    struct region *const region = &local->young.regions[kind];
    const size_t first = page_at(local, region_top(&local->young, kind));
    const size_t end = page_at(local, region->span.base + region->span.charged);
    const size_t bytes = region->hollow != 0 ? hollow_bytes(local, first, end) : 0;
    if (bytes != 0) {
        pages_fill(pages_of(local), PAGES_HOLLOW, first, end - first, false);
        region->hollow -= bytes;
        local->spaces->memory->footprint += with_marks(bytes);
        span_trim(local->spaces->memory, &region->span, region_height(&local->young, kind));
    }
}

/* Goes from the end of an object to the next gap, or to the ceiling. */
static char *next_gap(const struct local *local, char *at) {
    while (at != local->young.ceiling && header_layout_id(*(neap_word *)at) != NEAP_BUILTIN_FREE) {
        at += 8 * object_words(local->spaces->layouts, *(neap_word *)at);
    }
    return at;
}

static char *end_of_gap(char *start) {
    return start + 8 * (1 + (size_t)header_len(*(neap_word *)start));
}

/* Puts the top at the first gap from `at` on, or at the ceiling. */
static void enter_gap(struct local *local, char *at) {
    struct young *const young = &local->young;
    at = *young->arena_top = next_gap(local, at);
    if (at == young->ceiling) {
        young->gap_end = young->ceiling = NULL;
    } else {
        young->gap_end = end_of_gap(at);
        young->regions[REGION_ARENA].gaps -= (size_t)(young->gap_end - at);
    }
}

/* The marks, which nothing else needs just now, put the pinned objects in order. Strays are marked
 * already. */
void region_lower_to_pins(struct local *local, enum region_kind kind, bool reuses_gaps) {
    struct young *const young = &local->young;
    const struct address_map *const map = spaces_map(local->spaces);
    struct region *const region = &young->regions[kind];
    const struct word_range words = young->pins.count != 0 || young->has_strays
                                        ? region_words(local, kind)
                                        : (struct word_range){0, 0};
    if (!young->has_strays) {
        memset(map->marks + words.first / 64, 0, (words.end - words.first) / 8);
    }
    MAP_EACH(pin, &young->pins) {
        const neap_word *const header = header_of((neap_object *)pin->key);
        if (region_of(young, header) == kind) {
            bits_set(map->marks, address_offset(map, header) / 8);
        }
    }
    char *top = region->span.base;
    region->gaps = 0;
    EACH_BIT(at, map->marks, words.first, words.end) {
        char *const start = map->base + 8 * at;
        if (young->has_strays &&
            map_find(&young->pins, (uintptr_t)start + NEAP_HEADER_BYTES) == NULL) {
            *(neap_word *)start &= ~(uint64_t)HEADER_PINNED;
        }
        write_free_run(top, (size_t)(start - top));
        region->gaps += (size_t)(start - top);
        if (!reuses_gaps) {
            hollow_out(local, region, top, start);
        }
        top = start + 8 * object_words(local->spaces->layouts, *(neap_word *)start);
    }
    *(kind == REGION_ARENA ? young->arena_top : &region->top) = top;
    trim_hollow_end(local, kind);
    if (kind == REGION_ARENA) {
        young->ceiling = top;
        enter_gap(local, reuses_gaps ? region->span.base : top);
    }
}

void arena_seal(const struct young *young) {
    if (young->gap_end != NULL) {
        write_free_run(*young->arena_top, (size_t)(young->gap_end - *young->arena_top));
    }
}

/* What the top passes over is no frame's, and no part of the budget. */
static void step_over(struct local *local) {
    struct young *const young = &local->young;
    const char *const top = *young->arena_top;
    arena_seal(young);
    young->regions[REGION_ARENA].gaps += (size_t)(young->gap_end - top);
    enter_gap(local, young->gap_end);
    young->emptied.region[REGION_ARENA] += (uint32_t)(*young->arena_top - top);
    young_request_floor(local);
}

bool arena_make_room(struct local *local, size_t bytes, size_t step) {
    struct young *const young = &local->young;
    struct region *const arena = &young->regions[REGION_ARENA];
    while (young->gap_end != NULL && *young->arena_top + bytes > young->gap_end) {
        step_over(local);
    }
    const size_t height = round_up(region_height(young, REGION_ARENA) + bytes, step);
    if (young->gap_end == NULL) {
        return span_charge(local->spaces->memory, &arena->span, height, URGENCY_NEEDED);
    }
    const size_t first = page_at(local, *young->arena_top);
    const size_t end = size_min(page_at(local, arena->span.base + height),
                                page_at(local, round_to_page(young->gap_end, true)));
    const size_t hollow = hollow_bytes(local, first, end);
    arena->span.is_growing = true;
    const bool charged =
        hollow == 0 || memory_charge(local->spaces->memory, with_marks(hollow), URGENCY_NEEDED);
    arena->span.is_growing = false;
    if (charged) {
        pages_fill(pages_of(local), PAGES_HOLLOW, first, end - first, false);
        arena->hollow -= hollow;
    }
    return charged;
}

char *arena_reach(const struct local *local) {
    const struct young *const young = &local->young;
    const struct region *const arena = &young->regions[REGION_ARENA];
    if (young->gap_end == NULL) {
        return arena->span.base + arena->span.charged;
    }
    const size_t end = page_at(local, young->gap_end);
    const size_t hollow =
        pages_find(pages_of(local), PAGES_HOLLOW, page_at(local, *young->arena_top), end, true);
    return hollow != end ? page_start(pages_of(local), hollow) : young->gap_end;
}

size_t arena_trim_gaps(struct local *local, size_t bytes, size_t kept) {
    struct young *const young = &local->young;
    struct region *const arena = &young->regions[REGION_ARENA];
    /* Once released pins are forgotten, the objects between the gaps may be on the move. */
    if (arena->span.is_growing || !young->left_only_pins) {
        return bytes;
    }
    char *start = *young->arena_top;
    for (char *end = young->gap_end; end != NULL && bytes != 0;) {
        const size_t spared = size_min(kept, (size_t)(end - start));
        kept -= spared;
        bytes = size_less(bytes, hollow_out(local, arena, start + spared, end));
        start = next_gap(local, end);
        end = start != young->ceiling ? end_of_gap(start) : NULL;
    }
    return bytes;
}
