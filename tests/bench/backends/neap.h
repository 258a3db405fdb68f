// Neap at step BENCH_STEP, through its public headers. Each step pays only for what it needs:
// step 1 roots across allocations, step 2 has the barrier and polls, and step 3 adds frames.

#ifndef BENCH_BACKENDS_NEAP_H
#define BENCH_BACKENDS_NEAP_H

// With BENCH_TWINS and -fno-inline, every inline path is a call to its exported twin, as it is for
// a language that cannot read the headers.
#ifdef BENCH_TWINS
#define NEAP_INLINE NEAP_API extern inline __attribute__((gnu_inline))
#endif

#if BENCH_STEP > 1
#define NEAP_EXPECT_YOUNG
#endif

#include <neap/neap.h>

typedef neap_mutator Heap;
typedef neap_function Site;

#define FREES_BY_HAND 0
#define WORKLOADS ALL_WORKLOADS

static inline Heap *heap_open_with(neap_options options) {
    neap_error error;
    neap_heap *heap = neap_heap_create(&options, &error);
    if (heap == NULL) {
        errx(EXIT_FAILURE, "%s", error.message);
    }
    return neap_heap_mutator(heap);
}

static inline Heap *heap_open(size_t limit, unsigned settings) {
    uint32_t markers = (settings & SETTING_TWO_MARKERS) != 0 ? 2 : 1;
    return heap_open_with((neap_options){.step = BENCH_STEP, .limit = limit, .markers = markers});
}

static inline Account heap_account(Heap *heap) {
    return (Account){.collecting = neap_heap_stats(heap).collection_nanoseconds};
}

INLINE void require(Heap *heap, bool success) {
    if (UNLIKELY(!success)) {
        errx(EXIT_FAILURE, "%s", neap_last_error(heap)->message);
    }
}

INLINE void *required(Heap *heap, void *object) {
    require(heap, object != NULL);
    return object;
}

#define TYPE NEAP_TYPE
#define LEAF_TYPE NEAP_TYPE
#define VECTOR_TYPE(handle, type, tail) NEAP_TYPE_WITH_TAIL(handle, type, tail, NEAP_REPR_REF)
#define BYTES_TYPE(handle, type, tail) NEAP_TYPE_WITH_TAIL(handle, type, tail, NEAP_REPR_BITS)
#define ROOTS NEAP_ROOTS

#ifdef BENCH_TWINS
// Such a language looks a layout up once, and allocates by it. A runner makes only one heap.
#define LAYOUT(heap, handle)                                                                       \
    ({                                                                                             \
        static const neap_layout *layout_;                                                         \
        if (UNLIKELY(layout_ == NULL)) {                                                           \
            layout_ = neap_descriptor_layout(heap, (handle).descriptor);                           \
            require(heap, layout_ != NULL);                                                        \
        }                                                                                          \
        layout_;                                                                                   \
    })
#define NEW(heap, handle, ...)                                                                     \
    ({                                                                                             \
        const NEAP_C_TYPE(handle) value_ = (__VA_ARGS__);                                          \
        (NEAP_C_TYPE(handle) *)required(heap,                                                      \
                                        neap_alloc_copy(heap, LAYOUT(heap, handle), 0, &value_));  \
    })
#define ALLOC(heap, handle, length)                                                                \
    ((NEAP_C_TYPE(handle) *)required(heap, neap_alloc(heap, LAYOUT(heap, handle), length)))
#define ALLOC_BYTES(heap, handle, length)                                                          \
    ((NEAP_C_TYPE(handle) *)required(heap, neap_alloc_leaf(heap, LAYOUT(heap, handle), length)))
#else
#define NEW(heap, handle, ...)                                                                     \
    ((NEAP_C_TYPE(handle) *)required(heap, NEAP_NEW(heap, handle, __VA_ARGS__)))
#define ALLOC(heap, handle, length)                                                                \
    ((NEAP_C_TYPE(handle) *)required(heap, NEAP_ALLOC(heap, handle, length)))
#define ALLOC_BYTES(heap, handle, length)                                                          \
    ((NEAP_C_TYPE(handle) *)required(heap, NEAP_ALLOC_LEAF(heap, handle, length)))
#endif

#if BENCH_STEP == 1
#define HOLD NEAP_ROOTS
#define STORE(heap, place, value) ((void)(heap), (place) = (value))
#else
#define HOLD(heap, ...) (void)(heap)
#define STORE NEAP_STORE
#endif

INLINE void release(const void *object) {
    (void)object;
}

INLINE void safepoint(Heap *heap) {
    if (BENCH_STEP >= 2) {
        neap_poll(heap);
    }
}

INLINE void reserve(Heap *heap, size_t bytes) {
    if (BENCH_STEP >= 2) {
        require(heap, neap_poll_room(heap, bytes) == NEAP_OK);
    }
}

INLINE Site *site_new(Heap *heap, const char *name, bool thin) {
    if (BENCH_STEP < 3) {
        return NULL;
    }
    return required(heap, neap_function_named(heap, name, thin ? NEAP_HINT_THIN : NEAP_HINT_NONE));
}

INLINE void frame_enter(Heap *heap, Site *site) {
    if (BENCH_STEP == 3) {
        require(heap, neap_frame_enter(heap, site) == NEAP_OK);
    }
}

INLINE void frame_leave(Heap *heap) {
    if (BENCH_STEP == 3) {
        neap_frame_leave(heap);
    } else {
        safepoint(heap);
    }
}

// Carries the ROOTS that were opened in the frame.
INLINE void frame_loop(Heap *heap) {
    if (BENCH_STEP == 3) {
        neap_frame_loop(heap, NEAP_NO_SLOTS);
    } else {
        safepoint(heap);
    }
}

// What the feature workloads need as well.

typedef neap_weak Weak;

INLINE Weak *weak_new(Heap *heap, void *target) {
    return required(heap, neap_weak_new(heap, target));
}

// Counts itself in `*count` when it runs.
static inline void count_finalized(Heap *heap, void *object, void *count) {
    (void)heap;
    (void)object;
    ++*(size_t *)count;
}

INLINE void finalizer_attach(Heap *heap, void *object, size_t *count) {
    require(heap, neap_finalizer_attach(heap, object, count_finalized, count) == NEAP_OK);
}

INLINE void finalizers_run(Heap *heap) {
    neap_finalizers_run(heap, SIZE_MAX);
}

INLINE void collect(Heap *heap) {
    neap_collect(heap, NEAP_COLLECT_FULL);
}

#endif
