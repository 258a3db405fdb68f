/* All the places where a heap keeps objects, and each mutator's own part of them. */
#ifndef GC_SPACES_LOCAL_H
#define GC_SPACES_LOCAL_H

#include "gc/spaces/fiber.h"
#include "gc/spaces/stable.h"
#include "gc/spaces/young.h"

struct spaces {
    struct memory *memory;
    const struct layout_table *layouts;
    struct stable stable;
    struct id_table fibers;
    struct pool small_stacks;
    neap_function *base_function; /* of each fiber's first frame */
    uint32_t max_frames;
    uint32_t local_count; /* those of detached mutators too, since their regions outlast them */
    struct local *first;
    struct local *first_awake; /* the others have nothing young, and no root that is */
};

/* Only its mutator's thread uses it, unless that is stopped. */
struct local {
    neap_mutator public;
    struct spaces *spaces;
    struct local *next;
    struct local *next_awake;
    struct young young;
    struct fiber *fiber;
    struct fiber *ran;                /* a list of those that have run since the last collection */
    neap_object *coroutine;           /* that is running, or null */
    VECTOR(neap_object *) coroutines; /* that were left since the last collection */
    size_t ran_count;                 /* of both kinds */
    neap_slots handed;                /* to the safepoint at which it stands */
    const struct pending_value *pending; /* for the allocation in which it stands, or null */
    uint32_t next_hash;
    neap_stats stats; /* its totals; neap_heap_stats works out the rest */
    struct supply supply;
    neap_word first_fiber_header;
    struct fiber first_fiber;
};

#define EACH_LOCAL(each, spaces)                                                                   \
    for (struct local *each = (spaces)->first; (each) != NULL; (each) = (each)->next)

#define EACH_AWAKE(each, spaces)                                                                   \
    for (struct local *each = (spaces)->first_awake; (each) != NULL; (each) = (each)->next_awake)

static inline struct local *local_of(const neap_mutator *mutator) {
    return (struct local *)mutator;
}

static inline struct address_map *spaces_map(const struct spaces *spaces) {
    return &spaces->memory->map;
}

static inline struct allocator *spaces_tables(const struct spaces *spaces) {
    return &spaces->memory->tables;
}

/* Words of the heap, counted from its base. */
struct word_range {
    size_t first;
    size_t end;
};

/* What is in use of a region, rounded up to whole pages. */
static inline struct word_range region_words(const struct local *local, enum region_kind kind) {
    const size_t first =
        address_offset(spaces_map(local->spaces), local->young.regions[kind].span.base) / 8;
    return (struct word_range){
        first, first + round_up(region_extent(&local->young, kind), PAGE_BYTES) / 8};
}

/* Whether the lock's holder may read and change it. */
static inline bool local_is_in_reach(const struct local *local) {
    const struct lock *const lock = &local->spaces->memory->lock;
    return lock->acting == &local->public || LOAD(lock->stop) == STOP_REACHED;
}

static inline uint32_t frame_depth(const struct local *local, const neap_frame *frame) {
    return (uint32_t)(frame - local->fiber->public.frames);
}

/* Ends the running fiber's innermost frame, which must not be its base, and no more. */
static inline void frame_pop(struct local *local) {
    const neap_frame *const frame = local->public.frame--;
    ASSERT(frame > local->fiber->public.frames);
    if (frame->state & FRAME_ON_FLOOR) {
        const struct young *const young = &local->young;
        neap_frame *const caller = local->public.frame;
        frame_put_on_floor(caller, young->regions[REGION_ARENA].span.base +
                                       young->floor.region[REGION_ARENA]);
        local->fiber->watermark =
            (uint32_t)size_min(local->fiber->watermark, frame_depth(local, caller));
    }
}

/* Comes first in every frame entry, boundary and poll that is out of line. */
static inline void young_settle_floor(struct local *local) {
    if (NEAP_UNLIKELY(local->young.floor_requested)) {
        young_raise_floor(local);
    }
}

/* The same for a boundary, which must also raise a floor that is owed. */
static inline void young_pay_floor(struct local *local) {
    young_settle_floor(local);
    if (NEAP_UNLIKELY(local->young.floor_is_owed) && local->public.frame->state & FRAME_ON_FLOOR) {
        young_raise_floor(local);
    }
}

/* The local in whose regions `address` lies. */
struct local *young_owner(const struct spaces *spaces, const void *address);
/* What every mutator's regions have gained since the last collection. */
size_t spaces_young_used(const struct spaces *spaces);
/* The first page from `from` on, stable or young, that is in a set, or NO_PAGE. */
size_t spaces_find_page(const struct spaces *spaces, enum page_set set, size_t from);

/* The clients' coroutines, in coroutine.c. */

/* Lists one that is being left, if any. Returns false without the memory. */
bool coroutine_note(struct local *local, neap_object *coroutine);
void coroutines_trace_ran(const struct local *local, neap_tracer *tracer);
void coroutines_forget(struct local *local);

/* Walks, in walk.c. They need the mutators stopped, and the sweep done. */

/* Makes the stable space walkable, until the next allocation. */
void spaces_seal(const struct spaces *spaces);
/* Where the objects of a page of cells start, dead ones that no sweep has found included. */
struct page_bits spaces_objects_in(const struct spaces *spaces, size_t page);
/* Visits every object and Free run. */
void spaces_walk(const struct spaces *spaces, neap_walk_function *visit, void *context);
/* The stable object whose header or payload holds `address`, or null. */
neap_object *spaces_object_around(const struct spaces *spaces, const void *address);

/* Identity hashes and stable copies, in hash.c. All but the first need the lock. */

uint32_t identity_hash(struct local *local, neap_object *object);

/* The bytes by which a young object's copy is longer. */
static inline size_t hash_growth(uint64_t header) {
    return header & HEADER_HASH_ASKED ? sizeof(neap_word) : 0;
}

/* Copies a young object of so many `words` that has no stable copy, with its hash. */
void young_copy(const struct spaces *spaces, neap_word *copy, const neap_word *header,
                size_t words);
/* Says where a young object is to move. Returns false without the memory. */
bool stable_copy_note(struct local *local, neap_object *object, const neap_object *copy);
/* That place, for an object or for an entry of `hashes`, or null. */
neap_object *stable_copy_of(const struct spaces *spaces, const neap_object *object);
neap_object *stable_copy_in(const struct map_entry *entry);
/* The same, for an object that is moving there, after which the table no longer keeps it alive. */
neap_object *stable_copy_claim(const struct spaces *spaces, const neap_object *object);
/* Lets go of the copies whose objects are known to have died or moved. */
void stable_copies_prune(struct local *local);

/* Raises the floor, and returns whether that had been requested, so that the fiber is to be steered
 * again. */
static inline bool local_take_floor(struct local *local) {
    const bool was_requested = local->young.floor_requested;
    local->young.floor = young_tops(&local->young);
    local->young.parts.count = 0;
    local->young.floor_is_owed = local->young.floor_requested = false;
    frame_put_on_floor(local->public.frame, *local->young.arena_top);
    return was_requested;
}

#endif
