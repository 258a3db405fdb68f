// Every object freed by hand, as soon as it is dead: with mimalloc, or else by the census, which
// measures the live data. Only what is still live when a workload ends is never freed.

#ifndef BENCH_BACKENDS_BY_HAND_H
#define BENCH_BACKENDS_BY_HAND_H

#include "tests/bench/backends/peer.h"

#define FREES_BY_HAND 1
#define WORKLOADS ALLOCATION_WORKLOADS
#define collect(heap) (void)(heap)

#ifdef BENCH_MIMALLOC

#include <mimalloc.h>

typedef mi_heap_t Heap;

static inline Heap *heap_open(size_t limit, unsigned settings) {
    (void)limit;
    (void)settings; // taken from the environment, since mimalloc starts before main
    return mi_heap_get_default();
}

static inline Account heap_account(const Heap *heap) {
    (void)heap;
    return (Account){0};
}

INLINE void *allocate(Heap *heap, size_t bytes, bool is_leaf, bool clear) {
    (void)is_leaf;
    if (clear) {
        return required(mi_heap_zalloc(heap, bytes));
    }
    return required(bytes <= MI_SMALL_SIZE_MAX ? mi_heap_malloc_small(heap, bytes)
                                               : mi_heap_malloc(heap, bytes));
}

INLINE void release(void *object) {
    mi_free(object);
}

#else

#define BENCH_CENSUS

typedef struct Heap {
    size_t live;
    size_t peak;
} Heap;

extern Heap the_heap;

static inline Heap *heap_open(size_t limit, unsigned settings) {
    (void)limit;
    (void)settings;
    return &the_heap;
}

static inline Account heap_account(const Heap *heap) {
    return (Account){.peak_live = heap->peak};
}

// The header word holds the object's footprint.
static inline void *allocate(Heap *heap, size_t bytes, bool is_leaf, bool clear) {
    (void)is_leaf;
    size_t *header = required(clear ? calloc(1, FOOTPRINT(bytes)) : malloc(FOOTPRINT(bytes)));
    *header = FOOTPRINT(bytes);
    heap->live += *header;
    heap->peak = heap->live > heap->peak ? heap->live : heap->peak;
    return header + 1;
}

static inline void release(void *object) {
    if (object != NULL) {
        size_t *header = (size_t *)object - 1;
        the_heap.live -= *header;
        free(header);
    }
}

#endif

#endif
