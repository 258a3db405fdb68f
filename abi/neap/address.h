/* Identity and addresses: hashes that survive moves, pins, interior pointers, objects that never
 * die, and changing a layout in place. No call here collects. */
#ifndef NEAP_ADDRESS_H
#define NEAP_ADDRESS_H

#include <neap/object.h>

NEAP_BEGIN_DECLS

NEAP_API uint32_t neap_identity_hash_slow(neap_mutator *mutator, neap_object *object);

/* A well-spread hash that stays the same for as long as the object lives. It cannot fail. */
NEAP_INLINE uint32_t neap_identity_hash(neap_mutator *mutator, neap_object *object) {
    if (NEAP_LIKELY(neap_object_header(object) & NEAP_HEADER_HASHED)) {
        return neap_object_len(object);
    }
    return neap_identity_hash_slow(mutator, object);
}

/* Whether the object is in a young region, and so may still move. */
NEAP_API bool neap_object_is_young(const neap_mutator *mutator, const neap_object *object);

/* Keeps the object alive and where it is, for a foreign call. Pins nest. May fail for room. */
NEAP_API neap_status neap_pin(neap_mutator *mutator, neap_object *object);
/* Returns NEAP_BAD_ARGUMENT if the object is not pinned. */
NEAP_API neap_status neap_unpin(neap_mutator *mutator, neap_object *object);

/* For giving foreign code the bytes of a string for as long as that lives. Returns the object if it
 * is stable, and otherwise a copy that is: the object will move into that copy, so it must never be
 * written again. It must have a length and no references. Returns null with NEAP_BAD_ARGUMENT, or
 * for room. */
NEAP_API neap_object *neap_object_stable_copy(neap_mutator *mutator, neap_object *object);

/* Pins everything at once, for C code that calls back into the program with references that are
 * rooted but cannot be updated. Until as many calls of neap_heap_let_move, nothing that exists now
 * moves: collections mark and sweep in place. */
NEAP_API void neap_heap_hold_still(neap_mutator *mutator);
NEAP_API void neap_heap_let_move(neap_mutator *mutator);

/* The stable object whose header or payload holds `address`, or null if there is none. */
NEAP_API neap_object *neap_object_base(neap_mutator *mutator, const void *address);

/* For a large object that is about to become garbage, such as an array that has been outgrown:
 * gives its pages back now. Any word of its payload may become zero. Never collects. */
NEAP_API void neap_object_discard(neap_mutator *mutator, neap_object *object);

/* Keeps the object alive until the heap is destroyed. May fail for room. */
NEAP_API neap_status neap_object_make_immortal(neap_mutator *mutator, neap_object *object);

/* Makes an object of the client's own memory, which must outlive the heap: `storage` is a word for
 * the header and then the initialised payload. The object is a root, is written through the
 * barrier, and is never dropped. Returns null with NEAP_TOO_LARGE, for room, or with
 * NEAP_BAD_ARGUMENT if the layout is of another heap or the storage is misaligned for it. */
NEAP_API neap_object *neap_object_make_static(neap_mutator *mutator, neap_word *storage,
                                              const neap_layout *layout, size_t len);

/* Gives the object another layout, under which it has the same size, and zeroes each word that
 * becomes a reference or changes its kind of reference. Returns NEAP_BAD_ARGUMENT if the size,
 * the meaning of `len`, the alignment or the drop would differ, if a young object would have to
 * be stable, or if the layout is of another heap. */
NEAP_API neap_status neap_object_set_layout(neap_mutator *mutator, neap_object *object,
                                            const neap_layout *layout);

NEAP_END_DECLS

#endif
