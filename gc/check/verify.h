/* The verifier: a census, the log's invariant, and a trace that shares no state with the marker.
 *
 * It changes nothing that the collector reads, and its memory is not charged to the heap. */
#ifndef GC_CHECK_VERIFY_H
#define GC_CHECK_VERIFY_H

#include "gc/check/fault.h"

/* Where the client stands. */
enum moment {
    MOMENT_POLL,
    MOMENT_RETURN, /* before it: the innermost frame's locals and scopes are dead */
    MOMENT_LOOP,
};

/* One verification. Its caller fills in the fields from `m` to `audits`. */
struct verifier {
    struct walker walker;
    struct mutator *m;
    enum moment moment;
    neap_slots handed;
    const neap_scope *carried; /* at a back-edge, the innermost scope */
    bool audits;               /* looks for addresses in words that are not declared references */
    /* The results. */
    struct fault fault;
    uint64_t work;
    /* The words in use are numbered, the stable ones first, so that their bitmaps are dense. */
    size_t stable_words;
    size_t regions;       /* of all the mutators, in the order of their addresses */
    size_t *region_first; /* and then the number of all the words */
    uint64_t *starts;     /* the headers of objects that are not known to be dead */
    /* Three kinds of word that cannot coincide: the headers of Free runs, the headers of objects
     * that the trace has reached and, for an audit, the words that were reported as slots. */
    uint64_t *seen;
    uint64_t *shaded; /* while a sliced cycle marks, the objects that it has yet to scan */
    /* While the census is taken. */
    const neap_object *previous; /* the last object seen in this page or region */
    size_t bytes;                /* in objects */
    size_t aligned;              /* objects, each of which may be counted with a word of padding */
    /* During the trace. */
    struct escapes *escapes;    /* one for each mutator */
    const struct mutator *user; /* whose scopes are being checked */
    VECTOR(neap_object *) unscanned;
};

/* Returns whether the heap is sound. Every other mutator must be stopped. */
bool verify_heap(struct verifier *verifier);

/* Checks up to `most` of the innermost root scopes. `stack_end` is the lowest address of the C
 * stack, or null if that is not known. */
bool scopes_are_open(const struct mutator *m, size_t most, const void *stack_end,
                     struct fault *fault);

/* Records that the heap is damaged, and returns false. */
#define corrupt(verifier, ...) fault_set(&(verifier)->fault, FAULT_CORRUPT_HEAP, __VA_ARGS__)

static inline bool verifier_lacks_memory(struct verifier *verifier) {
    return fault_set(&verifier->fault, FAULT_NO_MEMORY, "out of memory for the verifier");
}

/* The census, in census.c. */

#define CENSUS_NOWHERE SIZE_MAX

/* Finds every object by its header, and checks the structures that hold them on the way. */
bool census_take(struct verifier *verifier);

/* The object whose header or payload holds `address`, or null. */
const neap_object *census_enclosing(const struct verifier *verifier, uintptr_t address);

static inline size_t census_index(const struct verifier *verifier, uintptr_t address) {
    const struct address_map *const map = map_of(verifier->m);
    const size_t word = address_offset(map, (const void *)address) / 8;
    if (word < verifier->stable_words) {
        return word;
    }
    const size_t offset = 8 * word - map->stable_bytes;
    const size_t region = offset / map->region_bytes;
    if (region >= verifier->regions) {
        return CENSUS_NOWHERE;
    }
    const size_t index = verifier->region_first[region] + offset % map->region_bytes / 8;
    return index < verifier->region_first[region + 1] ? index : CENSUS_NOWHERE;
}

/* The index of the header of the object that `reference` is, if it is one. */
static inline size_t census_object(const struct verifier *verifier, uintptr_t reference) {
    const size_t index = census_index(verifier, reference - NEAP_HEADER_BYTES);
    return index != CENSUS_NOWHERE && reference % 8 == 0 && bits_test(verifier->starts, index)
               ? index
               : CENSUS_NOWHERE;
}

/* Frames and the escape log, in escapes.c. */

/* Checks frames, their parts and their summaries. Free the survey whether or not it succeeds. */
bool escapes_survey(struct verifier *verifier);
void escapes_free(struct verifier *verifier);

/* Whether every boundary and minor collection that may move the edge's young target will find its
 * slot. The slot must be of a kind that is written through the barrier, or a frame's. */
bool escapes_cover(const struct verifier *verifier, const struct edge *edge);
/* The same for a slot that is written with no barrier, and the innermost frame's boundary. */
bool escapes_cover_root(const struct verifier *verifier, const struct edge *edge);

/* Whether the edge's young target is above the floor of a mutator other than `user`. */
bool escapes_is_private(const struct verifier *verifier, const struct edge *edge);
/* Whether some boundary could free the target. */
bool escapes_is_owned(const struct verifier *verifier, const struct edge *edge);

#endif
