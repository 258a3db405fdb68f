// libgc at its best: inline free lists, no interior pointers, no header word, and leaves that are
// neither cleared nor scanned.

#ifndef BENCH_BACKENDS_LIBGC_H
#define BENCH_BACKENDS_LIBGC_H

#include "tests/bench/backends/peer.h"
#include "tests/bench/backends/region.h"

#define GC_THREADS
#include <gc/gc.h>
#include <gc/gc_inline.h>
#include <gc/gc_mark.h>

// In static data, where libgc finds the lists.
typedef struct Heap {
    void *free_lists[2][GC_TINY_FREELISTS]; // by kind, then by granules
    size_t limit;
    Account account;
    uint64_t collection_start;
} Heap;

extern Heap the_heap;
extern Region huge_region; // what libgc has yet to take of it: see libgc.c

#define FREES_BY_HAND 0
#define WORKLOADS ALL_WORKLOADS

// The links of a list of leaves are not traced, so no such list may outlive a collection.
static inline void GC_CALLBACK drop_leaf_lists(void) {
    memset(the_heap.free_lists[GC_I_PTRFREE], 0, sizeof the_heap.free_lists[GC_I_PTRFREE]);
}

// Fragmentation can fill libgc's heap. It is then given more, so that the row still has a time.
static inline void raise_limit(Heap *heap) {
    if (heap->limit == 0 || heap->limit > SIZE_MAX / 2) {
        errx(EXIT_FAILURE, "out of memory");
    }
    heap->limit += heap->limit / 16;
    heap->account.over_limit = true;
    GC_set_max_heap_size(heap->limit);
}

static inline void GC_CALLBACK time_collection(GC_EventType event) {
    if (event == GC_EVENT_START) {
        the_heap.collection_start = now();
    } else if (event == GC_EVENT_END) {
        the_heap.account.collecting += now() - the_heap.collection_start;
    }
}

static inline void start_libgc(bool huge_pages) {
    if (huge_pages) {
        huge_region = region_reserve(true);
    }
    const char *const first = huge_region.top;
    GC_INIT();
    if (huge_pages && huge_region.top == first) {
        warnx("this libgc does not take its heap from mmap, so it has no huge pages");
    }
}

static inline Heap *heap_open_with(size_t limit, unsigned settings, unsigned markers) {
    if ((settings & SETTING_PREGROW) != 0) {
        setenv("GC_UNMAP_THRESHOLD", "0", true);
    }
    GC_set_all_interior_pointers(false);
    GC_set_finalize_on_demand(true);
    GC_set_markers_count(markers);
    start_libgc((settings & SETTING_HUGE_PAGES) != 0);
    GC_set_warn_proc(GC_ignore_warn_proc);
    GC_set_start_callback(drop_leaf_lists);
    GC_set_on_collection_event(time_collection);
    if (markers > 1) {
        GC_start_mark_threads();
    }
    if (limit != 0) {
        the_heap.limit = limit;
        GC_set_max_heap_size(limit);
        GC_set_max_retries(2);
        GC_set_free_space_divisor(1); // grow rather than collect
    }
    size_t page = 4096;
    if ((settings & SETTING_PREGROW) != 0 &&
        !GC_expand_hp((limit - GC_get_heap_size()) / page * page)) {
        errx(EXIT_FAILURE, "libgc could not grow to its limit");
    }
    return &the_heap;
}

static inline Heap *heap_open(size_t limit, unsigned settings) {
    return heap_open_with(limit, settings, (settings & SETTING_TWO_MARKERS) != 0 ? 2 : 1);
}

static inline Account heap_account(const Heap *heap) {
    return heap->account;
}

__attribute__((noinline, unused)) static void *allocate_large(Heap *heap, size_t bytes, int kind) {
    for (;;) {
        // Up to 2 KiB, objects share blocks and have a quicker path.
        void *object = bytes <= 2048 ? GC_malloc_kind(bytes, kind)
                                     : GC_generic_malloc_ignore_off_page(bytes, kind);
        if (object != NULL) {
            return object;
        }
        raise_limit(heap);
    }
}

__attribute__((noinline, unused)) static void refill(Heap *heap, void **list, size_t granules,
                                                     int kind) {
    GC_generic_malloc_many(granules * GC_GRANULE_BYTES, kind, list);
    while (*list == NULL) {
        raise_limit(heap);
        GC_generic_malloc_many(granules * GC_GRANULE_BYTES, kind, list);
    }
}

// GC_FAST_MALLOC_GRANS does the same, but with a call for incremental mode on every allocation.
INLINE void *allocate(Heap *heap, size_t bytes, bool is_leaf, bool clear) {
    int kind = is_leaf ? GC_I_PTRFREE : GC_I_NORMAL;
    size_t granules = (bytes + GC_GRANULE_BYTES - 1) / GC_GRANULE_BYTES;
    if (UNLIKELY(granules >= GC_TINY_FREELISTS)) {
        return allocate_large(heap, bytes, kind);
    }
    void **list = &heap->free_lists[kind][granules];
    if (UNLIKELY(*list == NULL)) {
        refill(heap, list, granules, kind);
    }
    void *object = *list;
    memcpy(list, object, sizeof(void *));
    GC_PREFETCH_FOR_WRITE(*list);
    if (clear) {
        memset(object, 0, sizeof(void *));
    }
    return object;
}

INLINE void release(const void *object) {
    (void)object;
}

// What the feature workloads need as well.

typedef struct Weak {
    void *target;
} Weak;
LEAF_TYPE(weak_type, Weak);

INLINE Weak *weak_new(Heap *heap, void *target) {
    Weak *weak = NEW(heap, weak_type, (Weak){target});
    if (GC_general_register_disappearing_link(&weak->target, target) == GC_NO_MEMORY) {
        errx(EXIT_FAILURE, "out of memory");
    }
    return weak;
}

static inline void GC_CALLBACK count_finalized(void *object, void *count) {
    (void)object;
    ++*(size_t *)count;
}

INLINE void finalizer_attach(Heap *heap, void *object, size_t *count) {
    (void)heap;
    GC_register_finalizer_no_order(object, count_finalized, count, NULL, NULL);
}

INLINE void finalizers_run(Heap *heap) {
    (void)heap;
    GC_invoke_finalizers();
}

INLINE void collect(Heap *heap) {
    (void)heap;
    GC_gcollect();
}

#endif
