/* The heap's one reservation of address space, and the side tables that cover its objects:
 *
 *     | stable | each mutator's regions | logs | mark stacks | marks, twice | tables |
 *
 * Objects lie in the first two parts, so one comparison tells a reference from null and from any
 * pointer that leads outside the heap, and a second tells young from stable. An object is where its
 * header is: a reference to an empty payload points just past it. */
#ifndef GC_HEAP_SPACE_H
#define GC_HEAP_SPACE_H

#include "gc/os/os.h"
#include "gc/util/bits.h"

#include <neap/object.h>

enum {
    PAGE_BYTES = 4096,
    UNIT_PAGES = 16,
    UNIT_BYTES = UNIT_PAGES * PAGE_BYTES,
    UNIT_WORDS = UNIT_BYTES / 8,
};

enum unit_flag {
    UNIT_RESIDENT = 1,
    UNIT_DIRTY = 2,   /* may hold something other than zeros */
    UNIT_BLOCK = 4,   /* holds small objects and Free runs, end to end */
    UNIT_UNSWEPT = 8, /* a block whose unmarked words are free, but not yet Free runs */
    /* Notes that the marker leaves, in place of lists that could fail to grow. */
    UNIT_GREY = 16,
    UNIT_HOLDS_YOUNG = 32,
    UNIT_HOLDS_WEAK = 64,
    UNIT_HOLLOWED = 128, /* its free pages have been given back since the last marking */
};

/* 64 KiB of the space. In the stable part it is free, a block, or pages of large objects. */
struct unit {
    uint32_t next_grey;  /* the next grey unit's index, plus one */
    uint16_t first_grey; /* the offset of the lowest object that overflowed the mark stack */
    uint16_t starts;     /* the pages at which large objects start */
    uint8_t flags;
    uint8_t run_class;    /* of a block: the class that sweeps it first */
    uint8_t hollow_pages; /* of a block: those in its free runs that are not resident */
};

struct space {
    char *base;
    size_t stable_bytes;
    size_t object_bytes; /* stable and young */
    size_t region_bytes; /* of each region, and of the log */
    size_t total_bytes;
    uint32_t mutators;
    /* One bit a word, set for every word of a live object that a block can hold. While a sliced
     * cycle marks, the sweeper goes on reading the last cycle's marks, and otherwise `marks` are
     * those. */
    uint64_t *marks;
    uint64_t *swept_marks;
    uint64_t *bitmaps[2];
    struct unit *units;
    uint64_t *used_pages;
    char *layout_table;
    char *log;
    char *mark_stacks;
};

/* Reserves `wanted` bytes for the stable space and the rest in proportion, or the most that can be
 * had within `most` bytes in all. */
bool space_reserve(struct space *space, size_t wanted, size_t most, uint32_t mutators);
/* These two take the marks of a range of objects' memory, in both bitmaps. */
bool space_open_marks(const struct space *space, const char *start, size_t bytes);
void space_release_marks(const struct space *space, const char *start, size_t bytes);
size_t space_layout_table_bytes(const struct space *space);
void space_release(struct space *space);
/* The highest limit that leaves room to promote every young object, however badly they pack. */
size_t space_highest_limit(const struct space *space);

static inline neap_word *header_of(const neap_object *object) {
    return (neap_word *)object - 1;
}

static inline size_t space_offset(const struct space *space, const void *address) {
    return (uintptr_t)address - (uintptr_t)space->base;
}

/* The offset of the header, for any value of `reference`. */
static inline size_t space_object_offset(const struct space *space, uintptr_t reference) {
    return reference - NEAP_HEADER_BYTES - (uintptr_t)space->base;
}

static inline bool space_holds(const struct space *space, const void *address) {
    return space_offset(space, address) < space->object_bytes;
}

static inline bool space_is_stable(const struct space *space, uintptr_t reference) {
    return space_object_offset(space, reference) < space->stable_bytes;
}

static inline bool space_is_young(const struct space *space, uintptr_t reference) {
    return space_object_offset(space, reference) - space->stable_bytes <
           space->object_bytes - space->stable_bytes;
}

static inline char *space_marks_of(const struct space *space, const char *address) {
    return (char *)space->marks + space_offset(space, address) / 64;
}

static inline struct unit *space_unit(const struct space *space, const void *address) {
    return &space->units[space_offset(space, address) / UNIT_BYTES];
}

/* Another marker may be writing the same word. */
static inline bool marks_test(const uint64_t *marks, size_t offset) {
    return __atomic_load_n(&marks[offset / 512], __ATOMIC_RELAXED) >> offset / 8 % 64 & 1;
}

/* Whether the last marking spared what `reference` leads to, as it does all outside the heap. */
static inline bool space_is_live(const struct space *space, uintptr_t reference) {
    const size_t offset = space_object_offset(space, reference);
    return offset >= space->object_bytes || marks_test(space->marks, offset);
}

#endif
