/* Growable buffers that lie in the heap, so that a frame's reset frees them with no drop.
 *
 * A buffer is an ordinary object that refers to its storage, and either may move at a poll or a
 * boundary. Growth replaces the storage, so read `storage` again after any of those.
 *
 * A call that grows the buffer fails, and may collect, as an allocation does. The buffer and the
 * references among the new values survive that collection, but another object that the values lie
 * in must be rooted. A failure changes nothing. */
#ifndef NEAP_BUFFER_H
#define NEAP_BUFFER_H

#include <neap/barrier.h>
#include <neap/object.h>

NEAP_BEGIN_DECLS

/* Clients read these members. Elements are written through the barrier, like any other slots. */
typedef struct neap_buffer {
    neap_object *storage;      /* `capacity` elements, which are zero from `length` on; or null */
    const neap_layout *layout; /* of the storage */
    uint32_t length;
    uint32_t capacity;
    neap_repr repr; /* of an element's first word, with NEAP_REPR_BITS for any scalar */
    bool is_fitted; /* the storage is from neap_buffer_fit, and may be longer than `capacity` */
} neap_buffer;

/* An empty buffer with room for `capacity` elements. `layout` is a bare run: Str, Packed or
 * Elements, with no operations. Returns null with NEAP_BAD_ARGUMENT, or as an allocation does. */
NEAP_API neap_buffer *neap_buffer_new(neap_mutator *mutator, const neap_layout *layout,
                                      size_t capacity);

/* The object as a buffer, or null if it is null or something else. */
NEAP_API neap_buffer *neap_buffer_from(const neap_mutator *mutator, const neap_object *object);

/* Where element `index` lies, or null if that is not below the length. */
NEAP_INLINE void *neap_buffer_at(const neap_buffer *buffer, size_t index) {
    return index < buffer->length ? (char *)buffer->storage + index * buffer->layout->stride_bytes
                                  : NULL;
}

/* Makes room for `more` elements past the length. Capacity at least doubles when it grows. */
NEAP_API neap_status neap_buffer_reserve(neap_mutator *mutator, neap_buffer *buffer, size_t more);

/* Appends `count` elements from `values`, which may lie in the buffer, or zeros if that is null. */
NEAP_API neap_status neap_buffer_append(neap_mutator *mutator, neap_buffer *buffer,
                                        const void *values, size_t count);

NEAP_API neap_status neap_buffer_push_slow(neap_mutator *mutator, neap_buffer *buffer,
                                           neap_word word, neap_repr repr, uint32_t bytes);

/* Appends to a buffer whose elements are single words of `repr`. Returns NEAP_BAD_ARGUMENT if they
 * have another size or representation. All scalar representations count as one. */
NEAP_INLINE neap_status neap_buffer_push_word(neap_mutator *mutator, neap_buffer *buffer,
                                              neap_word word, neap_repr repr) {
    const neap_repr traced = neap_repr_may_be_ref(repr) ? repr : NEAP_REPR_BITS;
    if (NEAP_UNLIKELY(buffer->length == buffer->capacity || buffer->layout->stride_bytes != 8 ||
                      buffer->repr != traced)) {
        return neap_buffer_push_slow(mutator, buffer, word, traced, 8);
    }
    neap_word *const slot = (neap_word *)buffer->storage + buffer->length++;
    if (neap_repr_may_be_ref(repr)) {
        neap_store_word(mutator, slot, word, repr);
    } else {
        *slot = word;
    }
    return NEAP_OK;
}

/* The same for a buffer of bytes. */
NEAP_INLINE neap_status neap_buffer_push_byte(neap_mutator *mutator, neap_buffer *buffer,
                                              uint8_t byte) {
    if (NEAP_UNLIKELY(buffer->length == buffer->capacity || buffer->layout->stride_bytes != 1)) {
        return neap_buffer_push_slow(mutator, buffer, byte, NEAP_REPR_BITS, 1);
    }
    ((uint8_t *)buffer->storage)[buffer->length++] = byte;
    return NEAP_OK;
}

/* Drops the elements from `length` on, if there are any, and keeps the capacity. Never collects.
 * Fitted storage is left as it is, so the capacity shrinks too, and what was dropped stays alive
 * until the buffer is emptied, grows or is fitted again. */
NEAP_API void neap_buffer_truncate(neap_mutator *mutator, neap_buffer *buffer, size_t length);

/* Gives up the capacity beyond the length. Afterwards `storage` is an object of exactly the
 * elements, never null, which the client may keep: no call of this header writes to it again. */
NEAP_API neap_status neap_buffer_fit(neap_mutator *mutator, neap_buffer *buffer);

NEAP_END_DECLS

#endif
