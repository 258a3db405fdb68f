/* Objects and their allocation by layout.
 *
 * An object is one header word and then its payload, to which references point:
 *
 *     63        32 31        12 11       8 7        0
 *     |   len    | layout id  |  client  |  library |
 *
 * At step 1 an allocation may collect. At steps 2 and 3 it never collects or moves anything.
 * Each returns null on failure, with NEAP_TOO_LARGE, NEAP_OUT_OF_MEMORY or, at steps 2 and 3,
 * NEAP_RETRY in neap_last_error.
 *
 * A new object may be filled in with plain stores until the next frame entry (even one that fails),
 * boundary, poll or fiber switch. After that its references are written through the barrier. */
#ifndef NEAP_OBJECT_H
#define NEAP_OBJECT_H

#include <neap/layout.h>
#include <neap/mutator.h>

NEAP_BEGIN_DECLS

enum {
    NEAP_HEADER_BYTES = 8,
    NEAP_HEADER_HASHED = 2, /* a fixed-size object keeps its identity hash in `len` */
    NEAP_HEADER_CLIENT_SHIFT = 8,
    NEAP_HEADER_CLIENT_MASK = 15,
    NEAP_HEADER_LAYOUT_SHIFT = 12,
    NEAP_HEADER_LEN_SHIFT = 32,
    NEAP_MAX_INLINE_BYTES = 32768, /* a larger one is large: see NEAP_LAYOUT_LARGE_YOUNG */
};

NEAP_INLINE uint64_t neap_object_header(const neap_object *object) {
    return __atomic_load_n((const neap_word *)object - 1, __ATOMIC_RELAXED);
}

NEAP_INLINE uint32_t neap_object_layout_id(const neap_object *object) {
    return (uint32_t)neap_object_header(object) >> NEAP_HEADER_LAYOUT_SHIFT;
}

/* The length that the object was allocated with. It means nothing for a layout of fixed size. */
NEAP_INLINE uint32_t neap_object_len(const neap_object *object) {
    return (uint32_t)(neap_object_header(object) >> NEAP_HEADER_LEN_SHIFT);
}

/* Four bits of the header are the client's. They start as zero and move with the object. */
NEAP_INLINE uint32_t neap_object_bits(const neap_object *object) {
    return (uint32_t)neap_object_header(object) >> NEAP_HEADER_CLIENT_SHIFT &
           NEAP_HEADER_CLIENT_MASK;
}

NEAP_INLINE void neap_object_set_bits(neap_object *object, uint32_t bits) {
    const uint64_t changed = (neap_object_bits(object) ^ bits) & NEAP_HEADER_CLIENT_MASK;
    if (changed != 0) {
        __atomic_fetch_xor((neap_word *)object - 1, changed << NEAP_HEADER_CLIENT_SHIFT,
                           __ATOMIC_RELAXED);
    }
}

NEAP_API const neap_layout *neap_object_layout(const neap_mutator *mutator,
                                               const neap_object *object);

/* The next four are steps of the other inline paths. Each gives a dirty object, or null. */

NEAP_INLINE neap_object *neap_object_begin(char *start, uint64_t header) {
    *(uint64_t *)(void *)start = header;
    char *const object = start + NEAP_HEADER_BYTES;
    if (object == NULL) {
        __builtin_unreachable();
    }
    return object;
}

NEAP_INLINE neap_object *neap_arena_take(neap_mutator *mutator, uint64_t header, size_t bytes) {
    char *const start = mutator->top;
    if (NEAP_UNLIKELY((uintptr_t)start + bytes > (uintptr_t)mutator->limit)) {
        return NULL;
    }
    mutator->top = start + bytes;
    return neap_object_begin(start, header);
}

NEAP_INLINE neap_object *neap_cursor_take(neap_cursor *cursor, uint64_t header, size_t bytes) {
    char *start = cursor->top;
    if (NEAP_LIKELY((uintptr_t)start + bytes <= (uintptr_t)cursor->limit)) {
        cursor->top = start + bytes;
    } else {
        const uint64_t free = cursor->free;
        if (NEAP_UNLIKELY(free == 0)) {
            return NULL;
        }
        cursor->free = free & (free - 1);
        start = cursor->base + (size_t)((unsigned)__builtin_ctzll(free) * (unsigned)bytes);
    }
    return neap_object_begin(start, header);
}

/* From cursors[neap_cell_class(header, bytes)]. `leaf` is the header's NEAP_HEADER_LEAF bit. */
NEAP_INLINE neap_object *neap_cell_take(neap_mutator *mutator, uint64_t header, uint64_t leaf,
                                        size_t bytes) {
    return bytes <= NEAP_MAX_CELL_BYTES
               ? neap_cursor_take(
                     (neap_cursor *)(void *)((char *)mutator->cursors + 8 * bytes + leaf), header,
                     bytes)
               : NULL;
}

/* Takes `bytes`, header included, from what the mutator has in hand, or returns null with no status
 * if they are not there. The payload is dirty. For a client that knows its sizes: pass a layout's
 * `header` with `len` added, never that of an aligned or born-stable layout, write every word that
 * may be a reference before anything may collect, and call neap_alloc when it returns null. */
NEAP_INLINE neap_object *neap_alloc_bump(neap_mutator *mutator, uint64_t header, size_t bytes) {
    if (NEAP_UNLIKELY(bytes > NEAP_MAX_INLINE_BYTES)) {
        return NULL;
    }
    neap_object *const object = neap_arena_take(mutator, header, bytes);
    return object != NULL ? object
                          : neap_cell_take(mutator, header, header & NEAP_HEADER_LEAF, bytes);
}

/* The inline half of neap_alloc: a dirty payload of `*bytes`, or null with no status. */
NEAP_INLINE neap_object *neap_alloc_try(neap_mutator *mutator, const neap_layout *layout,
                                        size_t len, size_t *bytes) {
    if (NEAP_UNLIKELY(len > NEAP_MAX_INLINE_BYTES)) {
        return NULL;
    }
    const size_t size =
        layout->inline_bytes + 8 * neap_run_words(layout->stride_bytes, (uint32_t)len);
    *bytes = size - NEAP_HEADER_BYTES;
    return neap_alloc_bump(mutator, layout->header | (uint64_t)len << NEAP_HEADER_LEN_SHIFT, size);
}

/* Zeroes the last word alone: the caller writes no padding, and values are compared by words. */
NEAP_INLINE neap_object *neap_alloc_pad(neap_object *object, size_t bytes) {
    if (bytes != 0) {
        ((neap_word *)object)[bytes / 8 - 1] = 0;
    }
    return object;
}

/* Copies `value_bytes` from `value` to the start of the payload, and zeroes the rest. */
NEAP_API neap_object *neap_alloc_slow(neap_mutator *mutator, const neap_layout *layout, size_t len,
                                      const void *value, size_t value_bytes);

/* An object whose payload is zero. */
NEAP_INLINE neap_object *neap_alloc(neap_mutator *mutator, const neap_layout *layout, size_t len) {
    size_t bytes = 0;
    neap_object *const object = neap_alloc_try(mutator, layout, len, &bytes);
    if (NEAP_UNLIKELY(object == NULL)) {
        return neap_alloc_slow(mutator, layout, len, NULL, 0);
    }
    return __builtin_memset(object, 0, bytes);
}

/* An object whose payload is a copy of `value`: the fixed words, then `len` elements or bytes. If
 * it collects, the references in `value` are kept alive, but an object that `value` lies in must be
 * rooted. */
NEAP_INLINE neap_object *neap_alloc_copy(neap_mutator *mutator, const neap_layout *layout,
                                         size_t len, const void *value) {
    const size_t value_bytes = 8 * (size_t)layout->fixed_words + len * layout->stride_bytes;
    size_t bytes = 0;
    neap_object *const object = neap_alloc_try(mutator, layout, len, &bytes);
    if (NEAP_UNLIKELY(object == NULL)) {
        return neap_alloc_slow(mutator, layout, len, value, value_bytes);
    }
    return bytes != 0 ? __builtin_memcpy(neap_alloc_pad(object, bytes), value, value_bytes)
                      : object;
}

NEAP_API neap_object *neap_alloc_leaf_slow(neap_mutator *mutator, const neap_layout *layout,
                                           size_t len);

/* An object of a layout that holds no references, whose payload is not zeroed: the caller must
 * write it. Also fails with NEAP_BAD_ARGUMENT. */
NEAP_INLINE neap_object *neap_alloc_leaf(neap_mutator *mutator, const neap_layout *layout,
                                         size_t len) {
    size_t bytes = 0;
    neap_object *const object =
        layout->header & NEAP_HEADER_LEAF ? neap_alloc_try(mutator, layout, len, &bytes) : NULL;
    return NEAP_LIKELY(object != NULL) ? neap_alloc_pad(object, bytes)
                                       : neap_alloc_leaf_slow(mutator, layout, len);
}

/* A zeroed object that will never move, whatever its layout. */
NEAP_API neap_object *neap_alloc_stable(neap_mutator *mutator, const neap_layout *layout,
                                        size_t len);

/* A NEAP_BUILTIN_BOX that holds the layout's id and a copy of the value at `words`. */
NEAP_API neap_object *neap_alloc_box(neap_mutator *mutator, const neap_layout *layout,
                                     const neap_word *words);

NEAP_END_DECLS

#endif
