// The floor: no collector. Allocation bumps a pointer, with no header and no test for room, and the
// end of a frame resets it, whatever escaped. The time left is the workload's own.

#ifndef BENCH_BACKENDS_FLOOR_H
#define BENCH_BACKENDS_FLOOR_H

#include "tests/bench/backends/peer.h"
#include "tests/bench/backends/region.h"

#define FREES_BY_HAND 0
#define WORKLOADS FLOOR_WORKLOADS

typedef struct Heap {
    char *top;
    char *mark; // frames do not nest
} Heap;

static inline Heap *heap_open(size_t limit, unsigned settings) {
    (void)limit;
    static Heap heap;
    heap.top = region_reserve((settings & SETTING_HUGE_PAGES) != 0).top;
    return &heap;
}

static inline Account heap_account(const Heap *heap) {
    (void)heap;
    return (Account){0};
}

INLINE void *allocate(Heap *heap, size_t bytes, bool is_leaf, bool clear) {
    (void)is_leaf;
    char *object = heap->top;
    heap->top += (bytes + 7) / 8 * 8;
    return clear ? memset(object, 0, bytes) : object;
}

INLINE void release(const void *object) {
    (void)object;
}

#undef frame_enter
#undef frame_leave
#define frame_enter(heap, site) ((void)(site), (heap)->mark = (heap)->top)
#define frame_leave(heap) ((heap)->top = (heap)->mark)

#endif
