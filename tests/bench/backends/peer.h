// What the peers share: they need no roots, barrier, polls or frames. The file that includes this
// one defines Heap, and `allocate`, which returns an object whose references are null if `clear`.

#ifndef BENCH_BACKENDS_PEER_H
#define BENCH_BACKENDS_PEER_H

typedef struct Site Site;

#define PEER_TYPE(handle, type, is_leaf, tail_stride)                                              \
    typedef type handle##_c_type;                                                                  \
    enum {                                                                                         \
        handle##_is_leaf = (is_leaf),                                                              \
        handle##_stride = (tail_stride)                                                            \
    }
#define TYPE(handle, type, ...) PEER_TYPE(handle, type, false, 0)
#define LEAF_TYPE(handle, type) PEER_TYPE(handle, type, true, 0)
#define VECTOR_TYPE(handle, type, tail) PEER_TYPE(handle, type, false, sizeof(void *))
#define BYTES_TYPE(handle, type, tail) PEER_TYPE(handle, type, true, 1)

#define NEW(heap, handle, ...)                                                                     \
    ({                                                                                             \
        const handle##_c_type value_ = (__VA_ARGS__);                                              \
        handle##_c_type *const new_ = allocate(heap, sizeof value_, handle##_is_leaf, false);      \
        *new_ = value_;                                                                            \
        new_;                                                                                      \
    })
#define ALLOC_BYTES ALLOC
#define ALLOC(heap, handle, length)                                                                \
    ((handle##_c_type *)allocate(heap, sizeof(handle##_c_type) + handle##_stride * (length),       \
                                 handle##_is_leaf, !handle##_is_leaf))
#define STORE(heap, place, value) ((void)(heap), (place) = (value))

#define HOLD(heap, ...) (void)(heap)
#define ROOTS(heap, ...) (void)(heap)
#define safepoint(heap) (void)(heap)
#define reserve(heap, bytes) ((void)(heap), (void)(bytes))
#define site_new(heap, name, thin) ((void)(heap), (Site *)NULL)
#define frame_enter(heap, site) ((void)(heap), (void)(site))
#define frame_leave(heap) (void)(heap)
#define frame_loop(heap) (void)(heap)

INLINE void *required(void *object) {
    if (UNLIKELY(object == NULL)) {
        errx(EXIT_FAILURE, "out of memory");
    }
    return object;
}

#endif
