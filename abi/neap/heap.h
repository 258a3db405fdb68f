/* Making a heap, and controlling it from the host: options, collection, statistics, walks. */
#ifndef NEAP_HEAP_H
#define NEAP_HEAP_H

#include <neap/base.h>

NEAP_BEGIN_DECLS

/* How much of the protocol the client follows. A program written for one step also runs at the
 * steps below it if it keeps its references rooted across allocations, as step 1 asks. */
typedef enum neap_step {
    NEAP_STEP_STABLE = 1, /* layouts and roots: nothing moves, and an allocation may collect */
    NEAP_STEP_YOUNG,      /* also the barrier and polls: an allocation never collects */
    NEAP_STEP_FRAMES,     /* also boundaries, which give memory back with no collection */
} neap_step;

/* A word is a reference when `(tested & mask) == value`, where `tested` is the word itself or, for
 * a paired value, the word after it. The address is the word with `strip` cleared. `strip`
 * defaults to `mask`, and to nothing for a paired value. A tagged word may strip its low three
 * bits only, and a NaN-boxed word its high sixteen. */
typedef struct neap_encoding {
    uint64_t mask;
    uint64_t value;
    uint64_t strip;
} neap_encoding;

typedef enum neap_log_level {
    NEAP_LOG_FAULT, /* the checking mode found a bug */
    NEAP_LOG_WARNING,
    NEAP_LOG_INFO, /* one line for each collection */
} neap_log_level;

/* Each hook is optional, may be called on any thread that uses the heap, and only `out_of_memory`
 * may call the library. */
typedef struct neap_hooks {
    void *context;
    /* The allocator for the library's own tables and stacks, with the meaning of realloc. A
     * `new_bytes` of zero frees. */
    void *(*reallocate)(void *context, void *block, size_t old_bytes, size_t new_bytes);
    /* Asked before the heap's footprint grows, for the `bytes` that it may then reach unasked.
     * Refusing acts as the limit does. */
    bool (*may_grow)(void *context, size_t bytes);
    void (*log)(void *context, neap_log_level level, const char *message);
    /* Called when a full collection has left no room for `bytes`. It may drop roots or raise the
     * limit, but not allocate or collect. The heap is whole, so it may longjmp. It returns true to
     * have the collection and the request tried again. */
    bool (*out_of_memory)(void *context, neap_mutator *mutator, size_t bytes);
} neap_hooks;

#define NEAP_NO_LIMIT SIZE_MAX

/* Zero selects the default of every field. */
typedef struct neap_options {
    neap_step step; /* default NEAP_STEP_STABLE */
    /* The most memory that the heap may hold, with its regions, stacks and tables. By default,
     * three quarters of the machine's memory, the container's limit or `ulimit -v`. */
    size_t limit;
    /* How far the heap grows past its live data between full collections, 4 MiB at least.
     * The default is 60, and more in a small heap; or, if a limit was given, 700 and at least
     * 32 MiB. */
    uint32_t growth_percent;
    size_t young_budget;      /* fixes what is otherwise a share of the heap */
    size_t address_space;     /* reserved at the start; bounds the heap for good */
    uint32_t max_frames;      /* for each fiber; default 2,000,000, at most 8,000,000 */
    uint32_t max_stack_words; /* for each fiber; default 64 Mi */
    uint32_t max_mutators;    /* default 1: see <neap/thread.h> */
    uint32_t markers; /* threads that mark, the collecting one included; default 1, at most 32 */
    /* At steps 2 and 3, mark in slices and keep each pause under this. By default a full collection
     * is one pause. */
    uint32_t pause_microseconds;
    /* The client reads every weak slot with neap_weak_load, so that slices can clear them too. */
    bool loads_weak_slots;
    neap_encoding tagged; /* default: a reference has its low three bits clear */
    neap_encoding nanbox; /* default: a reference has its top 14 bits set */
    neap_encoding paired; /* default: a reference has bit 0 of its tag set */
    neap_hooks hooks;
    /* Further options in the syntax of the NEAP_OPTIONS variable, which is applied after them. */
    const char *text;
} neap_options;

NEAP_API neap_heap *neap_heap_create_for_abi(uint32_t abi_version, const neap_options *options,
                                             neap_error *error);

/* Makes a heap with one mutator. `options` and `error` may be null. Returns null on failure, with
 * the cause in `error`. */
NEAP_INLINE neap_heap *neap_heap_create(const neap_options *options, neap_error *error) {
    return neap_heap_create_for_abi(NEAP_ABI_VERSION, options, error);
}

/* Runs every remaining drop, but no finalizer, and gives all memory back. No other thread may be
 * using a mutator. Accepts null. */
NEAP_API void neap_heap_destroy(neap_heap *heap);

/* The mutator that was made with the heap. */
NEAP_API neap_mutator *neap_heap_mutator(neap_heap *heap);

/* The step that the heap runs at. */
NEAP_API neap_step neap_heap_step(const neap_heap *heap);

/* Changes the limit, up to what the heap's address space allows, which neap_stats.limit then shows.
 * Returns NEAP_BAD_ARGUMENT if that is less than the heap holds, with room to promote its young
 * objects. Never collects. */
NEAP_API neap_status neap_heap_set_limit(neap_mutator *mutator, size_t limit);

/* Changes `neap_options.growth_percent` from the next collection on. Returns the old value. */
NEAP_API uint32_t neap_heap_set_growth(neap_mutator *mutator, uint32_t percent);

/* While paused, the heap collects in full only when asked to or at its limit. */
NEAP_API void neap_heap_pause(neap_mutator *mutator, bool paused);

typedef enum neap_collection {
    NEAP_COLLECT_MINOR,  /* empty the young regions */
    NEAP_COLLECT_FULL,   /* also free everything dead, run its drops and queue its finalizers */
    NEAP_COLLECT_SHRINK, /* also give every free page back to the system */
} neap_collection;

/* Collects now, and so may move objects. It needs no memory, and is refused only while a native
 * frame has no stack map. */
NEAP_API void neap_collect(neap_mutator *mutator, neap_collection collection);

/* Changes `neap_options.pause_microseconds`, and returns the old value. Never collects. */
NEAP_API uint32_t neap_heap_set_pause(neap_mutator *mutator, uint32_t microseconds);

/* Spends idle time on a full collection, which it begins if none is under way, for about
 * `nanoseconds` and at least one short slice. Returns true if the collection ended. At step 1 it
 * does the whole of one. It may move objects, and cannot fail. */
NEAP_API bool neap_collect_step(neap_mutator *mutator, uint64_t nanoseconds);

/* Tells the pacer that memory owned by heap objects, but outside the heap, grew or shrank. It
 * counts until it is released with a negative `bytes`. Never collects. */
NEAP_API void neap_external_charge(neap_mutator *mutator, ptrdiff_t bytes);
/* The same, for growth of what an object's `owned_bytes` operation reports. That needs no release,
 * since each full collection counts it again. */
NEAP_API void neap_external_owned(neap_mutator *mutator, size_t bytes);

/* Totals since the heap was made, and then the present state. Sizes include headers. */
typedef struct neap_stats {
    uint64_t bytes_allocated;
    uint64_t bytes_reset;     /* given back by resets */
    uint64_t bytes_evacuated; /* given back by evacuations, survivors not counted */
    uint64_t bytes_collected; /* given back by minor and full collections */
    uint64_t adoptions;
    uint64_t evacuations;
    uint64_t minor_collections;
    uint64_t full_collections;
    uint64_t slices; /* pauses that did part of a full collection */
    uint64_t collection_nanoseconds;
    uint64_t longest_pause_nanoseconds;

    /* Work counters: unlike times, they are the same in every run. */
    uint64_t bytes_copied;
    uint64_t bytes_promoted; /* the part of bytes_copied that went to the stable space */
    uint64_t slots_scanned;  /* by boundaries and minor collections */
    uint64_t frames_scanned;
    uint64_t log_entries_read;
    uint64_t objects_marked;
    uint64_t objects_marked_by_helpers; /* the part that other threads marked, which varies */
    uint64_t mark_steps; /* objects, slices and weak entries that full collections handled */
    uint64_t longest_slice_words;

    size_t bytes_in_use; /* in objects, live or not yet found dead */
    size_t bytes_live;   /* in objects, when the last full collection ended */
    size_t bytes_young;
    size_t bytes_external;
    size_t log_entries;
    size_t footprint; /* what the limit counts */
    size_t peak_footprint;
    size_t limit;
} neap_stats;

/* Other mutators' shares are as of their last collection or step out. */
NEAP_API neap_stats neap_heap_stats(neap_mutator *mutator);

/* Returns false to end the walk. It may read objects, but not allocate, store or collect. */
typedef bool neap_walk_function(neap_object *object, void *context);

/* Visits every object, dead ones that no collection has found yet included, and every Free run.
 * Never collects. */
NEAP_API void neap_heap_walk(neap_mutator *mutator, neap_walk_function *visit, void *context);

/* Checks every structure of the heap and everything reachable from the roots. Call it where a poll
 * would be legal. Returns NEAP_CORRUPT for the first fault. Never collects. */
NEAP_API neap_status neap_heap_verify(neap_mutator *mutator);

NEAP_END_DECLS

#endif
