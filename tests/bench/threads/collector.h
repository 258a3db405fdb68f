// What the threaded workloads need of a collector, beyond tests/bench/bench.h.

#ifndef BENCH_THREADS_COLLECTOR_H
#define BENCH_THREADS_COLLECTOR_H

#if !defined(BENCH_LIBGC)
#define BENCH_STEP 3
#endif

#include "tests/bench/bench.h"

enum {
    MOST_MUTATORS = 64
};

typedef struct Setup {
    size_t limit;
    uint32_t mutators;
    uint32_t markers;
    uint32_t pause_microseconds; // zero for collections in one pause
} Setup;

#if defined(BENCH_STEP)

static inline Heap *collector_open(Setup setup) {
    return heap_open_with((neap_options){.step = BENCH_STEP,
                                         .limit = setup.limit,
                                         .max_mutators = setup.mutators,
                                         .markers = setup.markers,
                                         .pause_microseconds = setup.pause_microseconds});
}

static inline Heap *mutator_open(Heap *first) {
    neap_error error;
    Heap *heap = neap_mutator_attach(neap_mutator_heap(first), "worker", &error);
    if (heap == NULL) {
        errx(EXIT_FAILURE, "%s", error.message);
    }
    return heap;
}

#define mutator_close neap_mutator_detach
#define step_out neap_mutator_step_out
#define step_in neap_mutator_step_in
#define frame_return neap_frame_return_ref

INLINE void *exchange(Heap *heap, void **slot, void *value) {
    return (void *)neap_atomic_exchange(heap, (neap_word *)slot, (neap_word)value, NEAP_REPR_REF);
}

static inline uint64_t full_collections(Heap *heap) {
    return neap_heap_stats(heap).full_collections;
}

#else

// Incremental marking by page protection runs out of mappings on a large heap, so libgc is told of
// stores, in a build of its own.
#if defined(BENCH_BARRIER)
INLINE void *dirtied(void *object) {
    GC_end_stubborn_change(object);
    return object;
}
#undef STORE
#define STORE(heap, place, value) ((void)(heap), GC_ptr_store_and_dirty(&(place), value))
#undef NEW
#define NEW(heap, handle, ...)                                                                     \
    ({                                                                                             \
        const handle##_c_type value_ = (__VA_ARGS__);                                              \
        void *const new_ = allocate(heap, sizeof value_, handle##_is_leaf, false);                 \
        *(handle##_c_type *)new_ = value_;                                                         \
        handle##_is_leaf ? new_ : dirtied(new_);                                                   \
    })
#endif

static Heap workers[MOST_MUTATORS];
static size_t worker_count;

static inline void keep_leaves(const Heap *heap) {
    for (size_t granules = 0; granules < GC_TINY_FREELISTS; granules++) {
        for (void **leaf = heap->free_lists[GC_I_PTRFREE][granules]; leaf != NULL; leaf = *leaf) {
            GC_set_mark_bit(leaf);
        }
    }
}

// A list that another thread is using cannot be dropped, so its leaves are marked.
static inline void GC_CALLBACK keep_leaf_lists(GC_EventType event) {
    if (event == GC_EVENT_POST_STOP_WORLD) {
        keep_leaves(&the_heap);
        for (size_t i = 0; i < MOST_MUTATORS; i++) {
            keep_leaves(&workers[i]);
        }
    }
}

static inline Heap *collector_open(Setup setup) {
#if defined(BENCH_BARRIER)
    GC_set_manual_vdb_allowed(true);
#endif
    // A fault on a huge page is a pause, so with a target libgc does without them, as Neap does.
    unsigned pages = setup.pause_microseconds == 0 ? SETTING_HUGE_PAGES : 0;
    Heap *heap = heap_open_with(setup.limit, (setup.limit != 0 ? SETTING_PREGROW : 0) | pages,
                                setup.markers);
    GC_set_start_callback(NULL);
    GC_set_on_collection_event(keep_leaf_lists);
    if (setup.pause_microseconds != 0) {
        GC_enable_incremental();
        GC_set_time_limit_tv((struct GC_timeval_s){setup.pause_microseconds / 1000,
                                                   setup.pause_microseconds % 1000 * 1000UL});
        if (!GC_is_incremental_mode()) {
            errx(EXIT_FAILURE, "libgc has no incremental mode on this system");
        }
    }
    return heap;
}

static inline Heap *mutator_open(Heap *first) {
    Heap *heap = &workers[__atomic_fetch_add(&worker_count, 1, __ATOMIC_RELAXED)];
    heap->limit = first->limit;
    return heap;
}

#define mutator_close(heap) (void)(heap)
#define step_out(heap) (void)(heap)
#define step_in(heap) (void)(heap)
#define frame_return(heap, result) (result)

INLINE void *exchange(Heap *heap, void **slot, void *value) {
    (void)heap;
    return __atomic_exchange_n(slot, value, __ATOMIC_SEQ_CST);
}

static inline uint64_t full_collections(Heap *heap) {
    (void)heap;
    return GC_get_gc_no();
}

#endif

#endif
