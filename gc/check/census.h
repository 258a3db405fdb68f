/* Finds every object by its header, and checks the structures that hold them on the way. */
#ifndef GC_CHECK_CENSUS_H
#define GC_CHECK_CENSUS_H

#include "gc/check/fault.h"

#define CENSUS_NOWHERE SIZE_MAX

/* Numbers the words in use, the stable space's first, so that bitmaps over them are dense. */
struct census {
    struct mutator *m;
    size_t stable_words;
    size_t regions;       /* of all the mutators, in the order of their addresses */
    size_t *region_first; /* and then the number of all the words */
    uint64_t *starts;     /* the headers of objects that are not known to be dead */
    uint64_t work;        /* objects and runs walked, and bitmap words cleared */
};

/* `held_pages` are in use, but by no object. Free the census whether or not this succeeds. */
bool census_take(struct census *census, struct mutator *m, size_t held_pages, struct fault *fault);
void census_free(struct census *census);

/* A clear bitmap with a bit for each word, or null. Free it with os_reallocate. */
uint64_t *census_bitmap(struct census *census, struct fault *fault);

/* The object whose header or payload holds `address`, or null. */
const neap_object *census_enclosing(const struct census *census, uintptr_t address);

static inline size_t census_index(const struct census *census, uintptr_t address) {
    const size_t word = address_offset(map_of(census->m), (const void *)address) / 8;
    if (word < census->stable_words) {
        return word;
    }
    const struct address_map *const map = map_of(census->m);
    const size_t offset = address_offset(map, (const void *)address) - map->stable_bytes;
    const size_t region = offset / map->region_bytes;
    if (region >= census->regions) {
        return CENSUS_NOWHERE;
    }
    const size_t index = census->region_first[region] + offset % map->region_bytes / 8;
    return index < census->region_first[region + 1] ? index : CENSUS_NOWHERE;
}

/* The index of the header of the object that `reference` is, if it is one. */
static inline size_t census_object(const struct census *census, uintptr_t reference) {
    const size_t index = census_index(census, reference - NEAP_HEADER_BYTES);
    return index != CENSUS_NOWHERE && reference % 8 == 0 && bits_test(census->starts, index)
               ? index
               : CENSUS_NOWHERE;
}

#endif
