/* Finds things in all of a heap's spaces: a young object's owner, pages of a set, and objects. */
#include "gc/spaces/local.h"

struct local *young_owner(const struct spaces *spaces, const void *address) {
    struct local *owner = spaces->first_awake;
    while (region_of(&owner->young, address) == OWNED_REGIONS) {
        owner = owner->next_awake;
    }
    return owner;
}

size_t spaces_young_used(const struct spaces *spaces) {
    size_t used = 0;
    EACH_AWAKE(each, spaces) {
        used += young_used(&each->young);
    }
    return used;
}

size_t spaces_find_page(const struct spaces *spaces, enum page_set set, size_t from) {
    const struct pages *const pages = &spaces->stable.pages;
    size_t page = pages_find(pages, set, from, pages->frontier, true);
    if (page != pages->frontier) {
        return page;
    }
    page = NO_PAGE;
    EACH_AWAKE(each, spaces) {
        for (int kind = 0; kind < OWNED_REGIONS; kind++) {
            const struct word_range words = region_words(each, kind);
            const size_t end = size_min(words.end / PAGE_WORDS, page);
            const size_t found =
                pages_find(pages, set, size_max(words.first / PAGE_WORDS, from), end, true);
            page = found != end ? found : page;
        }
    }
    return page;
}

void spaces_seal(const struct spaces *spaces) {
    ASSERT(spaces->stable.sweep.state == SWEEP_DONE);
    EACH_LOCAL(each, spaces) {
        supply_seal(&each->supply);
        arena_seal(&each->young);
    }
}

/* The word of a page of cells from which on no cursor has been given any. */
static size_t untouched_from(const struct spaces *spaces, size_t page) {
    const size_t class = *page_kind(&spaces->stable.pages, page);
    EACH_LOCAL(each, spaces) {
        const struct cell_source *const source = &each->supply.sources[class];
        if (source->page == page && source->cells_left != 0) {
            return (PAGE_WORDS / class_words(class) - source->cells_left) * class_words(class);
        }
        if (source->claimed.group == page / GROUP_PAGES &&
            source->claimed.pages >> page % GROUP_PAGES & 1) {
            return 0;
        }
    }
    return page_is(&spaces->stable.pages, PAGES_WAITING, page) ? 0 : PAGE_WORDS;
}

struct page_bits spaces_objects_in(const struct spaces *spaces, size_t page) {
    const struct stable *const stable = &spaces->stable;
    const size_t untouched = untouched_from(spaces, page);
    struct page_bits starts =
        cells_free_in(stable, page, class_words(*page_kind(&stable->pages, page)));
    for (size_t i = 0; i < PAGE_MARK_WORDS; i++) {
        starts.words[i] &= bits_below(size_min(size_less(untouched, 64 * i), 64));
        starts.words[i] |= spaces_map(spaces)->swept_marks[page * PAGE_MARK_WORDS + i];
    }
    return starts;
}

/* Writes the Free layout between the objects of a page of cells. */
static void expose_free_cells(const struct spaces *spaces, size_t page) {
    neap_word *const start = (neap_word *)page_start(&spaces->stable.pages, page);
    const struct page_bits starts = spaces_objects_in(spaces, page);
    size_t free = 0;
    EACH_BIT(at, starts.words, 0, PAGE_WORDS) {
        write_free_run(start + free, 8 * (at - free));
        free = at + object_words(spaces->layouts, start[at]);
    }
    write_free_run(start + free, 8 * (PAGE_WORDS - free));
}

/* Visits what starts before `end`. Returns where the last of that ends, or null if told to stop. */
static char *walk_range(const struct spaces *spaces, char *start, const char *end,
                        neap_walk_function *visit, void *context) {
    while (start < end) {
        neap_word *const header = (neap_word *)start;
        start += 8 * object_words(spaces->layouts, *header);
        if (!visit(header + 1, context)) {
            return NULL;
        }
    }
    return start;
}

/* `from` is where something starts, if that is past the page's first word. */
static char *walk_page(const struct spaces *spaces, size_t page, char *from,
                       neap_walk_function *visit, void *context) {
    char *const start = page_start(&spaces->stable.pages, page);
    const uint8_t kind = *page_kind(&spaces->stable.pages, page);
    if (kind == PAGE_NONE) {
        return from;
    }
    if (kind == PAGE_LARGE) {
        return visit(large_header(&spaces->stable, page) + 1, context) ? from : NULL;
    }
    if (page_has_cells(kind)) {
        expose_free_cells(spaces, page);
    }
    return walk_range(spaces, from > start ? from : start, start + PAGE_BYTES, visit, context);
}

void spaces_walk(const struct spaces *spaces, neap_walk_function *visit, void *context) {
    spaces_seal(spaces);
    char *at = spaces_map(spaces)->base;
    for (size_t page = 0; at != NULL && page < spaces->stable.pages.frontier; page++) {
        at = walk_page(spaces, page, at, visit, context);
    }
    EACH_LOCAL(each, spaces) {
        for (int kind = 0; at != NULL && kind < OWNED_REGIONS; kind++) {
            char *const base = each->young.regions[kind].span.base;
            at = walk_range(spaces, base, base + region_extent(&each->young, kind), visit, context);
        }
    }
}

struct search {
    const struct layout_table *layouts;
    const char *address;
    neap_object *found;
};

static bool is_elsewhere(neap_object *object, void *context) {
    struct search *const search = context;
    const neap_word *const header = header_of(object);
    if ((uintptr_t)search->address - (uintptr_t)header >=
        8 * object_words(search->layouts, *header)) {
        return true;
    }
    search->found = neap_object_layout_id(object) != NEAP_BUILTIN_FREE ? object : NULL;
    return false;
}

/* The nearest place, at or before a word of a mixed page, where something is known to start. */
static char *mixed_start(const struct spaces *spaces, size_t word) {
    const struct pages *const pages = &spaces->stable.pages;
    for (size_t page = word / PAGE_WORDS;; page--) {
        const size_t first = bits_find(spaces_map(spaces)->swept_marks, page * PAGE_WORDS,
                                       size_min(word + 1, (page + 1) * PAGE_WORDS), true);
        if (first <= word && first / PAGE_WORDS == page) {
            return (char *)word_address(spaces_map(spaces), first);
        }
        if (page == 0 || page_is(pages, PAGES_TILED, page) ||
            *page_kind(pages, page - 1) != PAGE_MIXED) {
            return page_start(pages, page);
        }
    }
}

neap_object *spaces_object_around(const struct spaces *spaces, const void *address) {
    const struct pages *const pages = &spaces->stable.pages;
    const size_t offset = address_offset(spaces_map(spaces), address);
    size_t page = offset / PAGE_BYTES;
    if (page >= pages->frontier || !page_is(pages, PAGES_BUSY, page)) {
        return NULL;
    }
    struct search search = {spaces->layouts, address, NULL};
    if (*page_kind(pages, page) > PAGE_LARGE) {
        spaces_seal(spaces);
    }
    if (*page_kind(pages, page) == PAGE_MIXED) {
        walk_range(spaces, mixed_start(spaces, offset / 8), search.address + 1, is_elsewhere,
                   &search);
        return search.found;
    }
    while (page != 0 && *page_kind(pages, page) == PAGE_NONE) {
        page--;
    }
    if (*page_kind(pages, page) != PAGE_MIXED) {
        walk_page(spaces, page, page_start(pages, page), is_elsewhere, &search);
    }
    return search.found;
}
