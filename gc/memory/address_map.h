/* The heap's one reservation of addresses, and the side tables that cover its objects:
 *
 *     | stable | each mutator's regions | logs | mark stacks | marks, twice | pages | layouts |
 *
 * Objects lie in the first two parts, so one comparison tells a reference from null and from any
 * pointer that leads outside the heap, and a second tells young from stable. An object is where its
 * header is: a reference to an empty payload points just past it. */
#ifndef GC_MEMORY_ADDRESS_MAP_H
#define GC_MEMORY_ADDRESS_MAP_H

#include "gc/base/bits.h"
#include "gc/base/os.h"

#include <neap/object.h>

enum {
    PAGE_BYTES = 4096, /* whatever the size of the system's pages */
    PAGE_WORDS = PAGE_BYTES / 8,
    PAGE_MARK_WORDS = PAGE_WORDS / 64,
    GROUP_PAGES = 64,
    GROUP_BYTES = GROUP_PAGES * PAGE_BYTES,
    REGIONS_EACH = 4,
    /* See `hints`. A longer object is read from start to end, which the processor foresees. */
    HINT_ANY = 2 * 6,
    MOST_HINTED_WORDS = 10,
    /* What the layers above keep in the tables that are reserved for them. */
    GROUP_ROW_BYTES = 160,
    LAYOUT_ROW_BYTES = 136,
    /* What the starter tables are enough for. */
    STARTER_STABLE_BYTES = 4 * MIB,
    STARTER_LAYOUTS = 256,
    STARTER_STACK_BYTES = 32 * KIB,
};

struct address_map {
    char *base;
    size_t stable_bytes;
    size_t object_bytes; /* stable and young */
    size_t region_bytes; /* of each region, and of each log */
    uint32_t mutators;
    struct reservation reservation;
    /* A small heap with no young objects has its side tables just below the base, where they cost
     * the process no further mappings. They move when it outgrows them. */
    bool has_starter_tables;
    size_t starter_opened; /* of the stable space, meanwhile */
    /* One bit a word, set at the header of each live object. While a sliced cycle marks, allocation
     * goes on reading the last cycle's marks, and otherwise `marks` are those. */
    uint64_t *marks;
    uint64_t *swept_marks;
    uint64_t *bitmaps[2];
    struct page_group *groups;
    /* For the marker, of each page: twice the likely plan_reach of the objects that start there,
     * plus one if none of them needs to be scanned. */
    uint8_t *hints;
    char *layout_table;
    char *starter_layouts;
    char *starter_stack;
    char *logs;
    char *mark_stacks;
};

/* Reserves or claims `wanted` bytes for the stable space and the rest in proportion, or the most
 * that can be had within `most` bytes in all. */
bool address_map_reserve(struct address_map *map, size_t wanted, size_t most, uint32_t mutators,
                         bool claims);
void address_map_release(struct address_map *map);
/* Moves the side tables to their own addresses, unless they are there. No marker may be at work. */
bool address_map_leave_starter(struct address_map *map);
/* These two take the side tables of a range of objects' memory. The first may move them. */
bool address_map_open_tables(struct address_map *map, size_t offset, size_t bytes);
void address_map_release_marks(const struct address_map *map, size_t offset, size_t bytes);
size_t address_map_layout_rows(const struct address_map *map);
/* The highest limit that leaves room to promote every young object, however badly they pack. */
size_t address_map_highest_limit(const struct address_map *map);

static inline uint64_t *address_map_other_marks(const struct address_map *map) {
    return map->bitmaps[map->swept_marks == map->bitmaps[0]];
}

static inline bool page_has_only_leaves(const struct address_map *map, size_t page) {
    return __atomic_load_n(&map->hints[page], __ATOMIC_RELAXED) & 1;
}

static inline neap_word *header_of(const neap_object *object) {
    return (neap_word *)object - 1;
}

static inline size_t address_offset(const struct address_map *map, const void *address) {
    return (uintptr_t)address - (uintptr_t)map->base;
}

/* The offset of the header, for any value of `reference`. */
static inline size_t reference_offset(const struct address_map *map, uintptr_t reference) {
    return reference - NEAP_HEADER_BYTES - (uintptr_t)map->base;
}

static inline size_t reference_page(const struct address_map *map, uintptr_t reference) {
    return reference_offset(map, reference) / PAGE_BYTES;
}

static inline neap_word *word_address(const struct address_map *map, size_t word) {
    return (neap_word *)map->base + word;
}

static inline bool address_is_in_heap(const struct address_map *map, const void *address) {
    return address_offset(map, address) < map->object_bytes;
}

static inline bool reference_is_stable(const struct address_map *map, uintptr_t reference) {
    return reference_offset(map, reference) < map->stable_bytes;
}

static inline bool reference_is_young(const struct address_map *map, uintptr_t reference) {
    return reference_offset(map, reference) - map->stable_bytes <
           map->object_bytes - map->stable_bytes;
}

/* Whether the last marking spared what `reference` leads to, as it does all outside the heap.
 * Another marker may be writing the same word. */
static inline bool reference_is_live(const struct address_map *map, uintptr_t reference) {
    const size_t offset = reference_offset(map, reference);
    return offset >= map->object_bytes ||
           __atomic_load_n(&map->marks[offset / 512], __ATOMIC_RELAXED) >> offset / 8 % 64 & 1;
}

#endif
