/* The write barrier, which steps 2 and 3 need for every store of what may be a reference:
 * in an object, a global or an outer frame's slot. New objects and a frame's own slots need none.
 *
 * The slot's memory must outlast the next collection, so it is never a C local. Every form performs
 * the store or comes before it, cannot fail, and never collects or moves. */
#ifndef NEAP_BARRIER_H
#define NEAP_BARRIER_H

#include <neap/frame.h>
#include <neap/macros.h>

NEAP_BEGIN_DECLS

/* Whether any store to `address` may skip the barrier: it lies in the arena of the innermost owning
 * frame, or the heap has no use for a barrier just now. */
NEAP_INLINE bool neap_barrier_is_local(const neap_mutator *mutator, const void *address) {
    return (uintptr_t)address - (uintptr_t)mutator->frame->arena_mark < mutator->lane_mask;
}

/* Whether storing `word` anywhere else takes the slow path. */
NEAP_INLINE bool neap_barrier_watches(const neap_mutator *mutator, neap_word word, neap_repr repr) {
    return neap_word_address(mutator, word, repr) - mutator->young_base <= mutator->young_span;
}

NEAP_API void neap_store_slow(neap_mutator *mutator, neap_word *slot, neap_word word,
                              neap_repr repr);

/* Stores a word of any representation. For a paired value, write the tag first. */
NEAP_INLINE void neap_store_word(neap_mutator *mutator, neap_word *slot, neap_word word,
                                 neap_repr repr) {
    if (NEAP_UNLIKELY(!neap_barrier_is_local(mutator, slot)) &&
        NEAP_UNLIKELY(neap_barrier_watches(mutator, word, repr))) {
        neap_store_slow(mutator, slot, word, repr);
    } else {
        *slot = word;
    }
}

NEAP_INLINE void neap_store(neap_mutator *mutator, neap_word *slot, const neap_object *value) {
    neap_store_word(mutator, slot, (neap_word)value, NEAP_REPR_REF);
}

NEAP_INLINE void neap_store_paired(neap_mutator *mutator, neap_word *slot, neap_word word,
                                   neap_word tag) {
    slot[1] = tag;
    neap_store_word(mutator, slot, word, NEAP_REPR_PAIRED);
}

/* `place = value`, with the barrier, for a place of pointer type. Anything that the assignment
 * would not take without a cast does not compile. */
#define NEAP_STORE(mutator, place, value)                                                          \
    __extension__({                                                                                \
        NEAP_ASSERT_(NEAP_IS_POINTER_(place), "the place of NEAP_STORE must be a pointer");        \
        NEAP_CHECK_STORED_(place, value);                                                          \
        NEAP_PLAIN_TYPE_(place) const neap_stored_ = (value);                                      \
        0 ? (void)((place) = neap_stored_) : (void)0;                                              \
        neap_store(mutator, (neap_word *)&(place), neap_stored_);                                  \
    })

NEAP_API void neap_store_whole_slow(neap_mutator *mutator, neap_object *holder);

/* Comes before any number of plain stores to what the holder's layout and trace function reach,
 * such as a malloc buffer. It covers them until the next frame entry, boundary, poll or fiber
 * switch, and costs as much as storing to every one of those slots. */
NEAP_INLINE void neap_store_whole(neap_mutator *mutator, neap_object *holder) {
    if (!neap_barrier_is_local(mutator, (const char *)holder - 1)) {
        neap_store_whole_slow(mutator, holder);
    }
}

/* memmove for a run of values: copies `to.count` of them from `from`. */
NEAP_API void neap_store_run(neap_mutator *mutator, neap_slots to, const neap_word *from);

/* Stores to word `index` of a fiber's value stack, from any frame or fiber: an open upvalue. For a
 * paired value, write the tag first. */
NEAP_API void neap_store_stack(neap_mutator *mutator, neap_fiber *fiber, uint32_t index,
                               neap_word word, neap_repr repr);

/* Comes before freeing, or reusing for scalars, memory whose slots were stored to through the
 * barrier. Its cost follows the stores since the last minor collection, and on a shared heap it
 * makes the next collection a full one. */
NEAP_API void neap_store_forget(neap_mutator *mutator, const void *start, size_t bytes);

NEAP_END_DECLS

#endif
