/* Copies the targets of some slots into a buffer, and leaves out the slots that have none. It takes
 * no branch on what a slot holds, and writes up to a window's worth past those that it keeps. */
#ifndef GC_TRACE_GATHER_H
#define GC_TRACE_GATHER_H

#include "gc/layout/plan.h"

struct gathering {
    uint64_t *next;
    size_t end; /* of the targets that count */
    const struct decoding *pairs;
    uint64_t last[WINDOW_WORDS]; /* the targets of the window before */
};

ALWAYS_INLINE void gather_one(void *context, neap_word *slot, size_t target) {
    struct gathering *const gathering = context;
    (void)slot;
    *gathering->next = target;
    gathering->next += target < gathering->end;
}

#ifdef CPU_HAS_QUADS
/* Neighbours often have the same class, owner or shape, so a word that repeats itself is left out.
 */
QUAD_INLINE void gather_quads(struct gathering *gathering, struct stretch stretch) {
    for (;; stretch.words += WINDOW_WORDS, stretch.count -= WINDOW_WORDS) {
        const struct window *const window = stretch.window;
        const size_t slots = quad_below(window->slots, stretch.count);
        const quad biased =
            (quad_load(stretch.words, slots) & quad_of(window->tested)) - quad_of(window->bias);
        quad targets = TARGET_OF(biased);
        if (NEAP_UNLIKELY(window->paired != 0)) {
            const quad tags = quad_load(stretch.words + 1, slots & window->paired);
            targets |= (quad)((tags & gathering->pairs->mask) != gathering->pairs->value) &
                       quad_mask(window->paired);
        }
        const size_t kept = quad_negative((targets - gathering->end) &
                                          ~(targets | (quad)(targets == quad_of(gathering->last))));
        __builtin_memcpy(gathering->last, &targets, sizeof targets);
        gathering->next = quad_store(gathering->next, targets, kept);
        if (NEAP_LIKELY(stretch.count <= WINDOW_WORDS)) {
            return;
        }
        stretch.window = window->next;
    }
}
#endif

/* The stretch has fewer than 256 words. A quad would fetch a line that a lone slot does not need.
 */
ALWAYS_INLINE void gather(enum instructions instructions, struct gathering *gathering,
                          struct stretch stretch) {
#ifdef CPU_HAS_QUADS
    if (instructions == INSTRUCTIONS_AVX2 && stretch.count > 1) {
        gather_quads(gathering, stretch);
        return;
    }
#endif
    (void)instructions;
    scan(stretch, gathering->pairs, gather_one, gathering);
}

#endif
