/* The part of a mutator that inline paths and compiled code read, and the safepoint poll.
 *
 * Every inline path is steered by these fields, so the library can send any of them out of line
 * while the program runs. Clients read `frame` and `stack`; only inline paths write here. */
#ifndef NEAP_MUTATOR_H
#define NEAP_MUTATOR_H

#include <neap/base.h>

NEAP_BEGIN_DECLS

enum {
    NEAP_DESCRIPTOR_CACHE_SIZE = 256
};

/* A mutator remembers a descriptor as its address plus one of these, which says where an inline
 * path may put its objects. */
typedef enum neap_descriptor_place {
    NEAP_PLACE_ARENA,
    NEAP_PLACE_CELLS,
    NEAP_PLACE_NONE,
} neap_descriptor_place;

/* Where new objects come from: the memory from `top` to `limit` or, after that, up to 64 scattered
 * cells of one size. Cell i lies i sizes past `base`, and is free if bit i of `free` is set. */
typedef struct neap_cursor {
    char *top;
    char *limit;
    uint64_t free;
    char *base;
} neap_cursor;

enum {
    NEAP_MAX_CELL_BYTES = 256,
    NEAP_CELL_CLASSES = NEAP_MAX_CELL_BYTES / 4 + 2,
    NEAP_HEADER_LEAF = 32, /* set in the header of a layout that can hold no reference */
};

struct neap_mutator {
    /* The arena's free memory. */
    char *top;
    char *limit;
    /* The innermost frame, never null, and the first frame that entry may not take inline. */
    neap_frame *frame;
    neap_frame *frame_limit;
    /* Stores to this many bytes, from `frame->arena_mark` on, may skip the barrier. */
    uintptr_t lane_mask;
    /* All ones while the library wants the next poll or boundary, and otherwise zero. */
    uintptr_t interrupt;
    /* A store of `address` needs a closer look if `address - young_base <= young_span`. */
    uintptr_t young_base;
    uintptr_t young_span;
    /* Bytes that may be reset inline before the library is told. */
    intptr_t reset_credit;
    /* The running fiber's value stack. It moves when it grows or shrinks, so hold indices. */
    neap_word *stack;
    size_t stack_words;
    struct neap_scope *scopes;
    neap_word nanbox_address_mask;
    /* Not zero while weak slots may still hold objects that a collection has found dead. */
    uintptr_t weak_guard;
    neap_cursor cursors[NEAP_CELL_CLASSES]; /* of the stable space; empty while the arena is used */
    /* The descriptors that were used lately, and their layouts' headers. */
    uintptr_t descriptors[NEAP_DESCRIPTOR_CACHE_SIZE];
    uint32_t descriptor_headers[NEAP_DESCRIPTOR_CACHE_SIZE];
};

/* Whether the next poll has work to do. Lets a client skip spilling its registers. */
NEAP_INLINE bool neap_poll_wanted(const neap_mutator *mutator) {
    return NEAP_UNLIKELY(__atomic_load_n(&mutator->interrupt, __ATOMIC_RELAXED) != 0);
}

/* Sends the next poll or boundary out of line, where a runtime can look for work of its own. A
 * signal handler or another thread may call it. */
NEAP_API void neap_poll_interrupt(neap_mutator *mutator);

NEAP_API void neap_poll_slow(neap_mutator *mutator);

/* A safepoint: may collect and move objects. Every live reference must be in a root. */
NEAP_INLINE void neap_poll(neap_mutator *mutator) {
    if (neap_poll_wanted(mutator)) {
        neap_poll_slow(mutator);
    }
}

/* A safepoint that also makes room for `bytes` of objects, headers included, to be allocated with
 * no further poll. After NEAP_RETRY it always makes room for the request that failed. Returns
 * NEAP_OUT_OF_MEMORY if a full collection leaves too little. May collect and move objects. */
NEAP_API neap_status neap_poll_room(neap_mutator *mutator, size_t bytes);

/* After a call has failed: if that was with NEAP_RETRY, makes room as neap_poll_room does. Returns
 * whether to try the call again, which for one request it does at most eight times. */
NEAP_API bool neap_poll_retry(neap_mutator *mutator);

/* A word of the client's own, for finding its state from a callback. */
NEAP_API void neap_mutator_set_context(neap_mutator *mutator, void *context);
NEAP_API void *neap_mutator_context(const neap_mutator *mutator);

NEAP_API neap_heap *neap_mutator_heap(const neap_mutator *mutator);

/* The size of the arena that the innermost owning frame owns. */
NEAP_INLINE uintptr_t neap_lane_bytes(const neap_mutator *mutator, const char *arena_mark) {
    return (uintptr_t)mutator->top - (uintptr_t)arena_mark;
}

/* Which of `cursors` serves an object of up to NEAP_MAX_CELL_BYTES, header included. Leaves have
 * their own, so that a collection need not look at them. */
NEAP_INLINE size_t neap_cell_class(uint64_t header, size_t bytes) {
    return bytes / 4 + (header & NEAP_HEADER_LEAF) / NEAP_HEADER_LEAF;
}

/* The address that `word` holds if it is a reference, give or take a low tag. */
NEAP_INLINE uintptr_t neap_word_address(const neap_mutator *mutator, neap_word word,
                                        neap_repr repr) {
    return repr == NEAP_REPR_NANBOX ? word & mutator->nanbox_address_mask : word;
}

NEAP_END_DECLS

#endif
