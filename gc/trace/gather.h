/* Copies the targets of some slots into a buffer, with no branch on what a slot holds.
 *
 * With quads that takes two passes, since a processor overlaps more turns of two short loops than
 * of one long one: the first copies every word's target, and the second sifts out those that lead
 * nowhere. Either may write up to a window's worth past what it keeps. */
#ifndef GC_TRACE_GATHER_H
#define GC_TRACE_GATHER_H

#include "gc/layout/plan.h"

struct gathering {
    uint64_t *next;
    size_t end; /* of the targets that count */
    const struct decoding *pairs;
    quad last; /* what the window before held */
};

ALWAYS_INLINE void gather_one(void *context, neap_word *slot, size_t target) {
    struct gathering *const gathering = context;
    (void)slot;
    *gathering->next = target;
    gathering->next += target < gathering->end;
}

#ifdef CPU_HAS_QUADS
/* The first `count` words of a stretch. Neighbours often have the same class, owner or shape, so a
 * word that repeats itself is made to lead nowhere. */
QUAD_INLINE void gather_quad(struct gathering *gathering, struct stretch stretch, size_t count,
                             uint64_t paired) {
    const struct window *const window = stretch.window;
    quad biased =
        (quad_load(stretch.words, count) & quad_of(window->tested)) - quad_of(window->bias);
    if (NEAP_UNLIKELY(paired != 0)) {
        const quad tags = quad_load(stretch.words + 1, count - (count == stretch.count));
        biased |=
            (quad)((tags & gathering->pairs->mask) != gathering->pairs->value) & quad_mask(paired);
    }
    const quad targets = TARGET_OF(biased) | (quad)(biased == gathering->last);
    gathering->last = biased;
    __builtin_memcpy(gathering->next, &targets, sizeof targets);
    gathering->next += count;
}

QUAD_INLINE void gather_quads(struct gathering *gathering, struct stretch stretch) {
    for (; stretch.count > WINDOW_WORDS; stretch.count -= WINDOW_WORDS) {
        gather_quad(gathering, stretch, WINDOW_WORDS, stretch.window->paired);
        stretch.words += WINDOW_WORDS;
        stretch.window = stretch.window->next;
    }
    gather_quad(gathering, stretch, stretch.count, stretch.window->paired);
}

QUAD_INLINE uint64_t *sift_quads(uint64_t *first, uint64_t *last, size_t end) {
    uint64_t *kept = first;
    __builtin_memset(last, 0xff, sizeof(quad));
    for (; first < last; first += WINDOW_WORDS) {
        const quad targets = quad_of(first);
        kept = quad_store(kept, targets, quad_negative((targets - end) & ~targets));
    }
    return kept;
}
#endif

ALWAYS_INLINE void gather(enum instructions instructions, struct gathering *gathering,
                          struct stretch stretch) {
#ifdef CPU_HAS_QUADS
    if (instructions == INSTRUCTIONS_AVX2) {
        gather_quads(gathering, stretch);
        return;
    }
#endif
    (void)instructions;
    scan(stretch, gathering->pairs, gather_one, gathering);
}

/* The same for an object, whose first window is what the next object's is likely to repeat. */
ALWAYS_INLINE void gather_object(enum instructions instructions, struct gathering *gathering,
                                 struct stretch stretch) {
#ifdef CPU_HAS_QUADS
    if (instructions == INSTRUCTIONS_AVX2 && stretch.count > WINDOW_WORDS) {
        gather_quad(gathering, stretch, WINDOW_WORDS, stretch.window->paired);
        const quad first = gathering->last;
        gather_quads(gathering,
                     (struct stretch){stretch.words + WINDOW_WORDS, stretch.count - WINDOW_WORDS,
                                      stretch.window->next});
        gathering->last = first;
        return;
    }
#endif
    gather(instructions, gathering, stretch);
}

/* The same for one window, with no paired slot. A quad would wait for a line that a lone slot does
 * not need. */
ALWAYS_INLINE void gather_window(enum instructions instructions, struct gathering *gathering,
                                 struct stretch stretch) {
#ifdef CPU_HAS_QUADS
    if (instructions == INSTRUCTIONS_AVX2 && NEAP_LIKELY(stretch.count != 1)) {
        gather_quad(gathering, stretch, stretch.count, 0);
        return;
    }
#endif
    (void)instructions;
#pragma GCC unroll 4
    for (size_t at = 0; at < WINDOW_WORDS; at++) {
        if (at == stretch.count) {
            return;
        }
        gather_one(gathering, NULL, window_target(stretch.window, at, stretch.words[at]));
    }
}

/* Leaves only the targets that count, of those from `first` on, and returns their end. */
ALWAYS_INLINE uint64_t *sift(enum instructions instructions, uint64_t *first,
                             const struct gathering *gathering) {
#ifdef CPU_HAS_QUADS
    if (instructions == INSTRUCTIONS_AVX2) {
        return sift_quads(first, gathering->next, gathering->end);
    }
#endif
    (void)instructions;
    (void)first;
    return gathering->next;
}

#endif
