/* Scan plans: each layout compiled for the marker and the copier, so that neither reads a shape.
 *
 * A scan turns every slot into a target: the index of the word at which its object starts, counted
 * from the heap's base. A slot that holds no reference into the heap gives a target past the heap's
 * end, whatever its representation, so one comparison and no branch tells them apart. */
#ifndef GC_LAYOUT_PLAN_H
#define GC_LAYOUT_PLAN_H

#include "gc/base/cpu.h"
#include "gc/layout/header.h"

enum {
    WINDOW_WORDS = 4,
    SHORT_WORDS = 32, /* the longest fixed part, or element, that has windows */
};

/* How to read four words in a row. The windows over an array form a ring. */
struct window {
    /* A target is `(word & tested) - bias`, rotated so that a wrong low tag makes it huge. */
    uint64_t tested[WINDOW_WORDS];
    uint64_t bias[WINDOW_WORDS];
    const struct window *next;
    uint32_t slots;  /* a bit for each word that may be a reference */
    uint32_t paired; /* those of them that count only if the next word says so */
};

#define TAG_BITS (~(uint64_t)0 << 48 | 7)
#define TARGET_OF(biased) ((biased) >> 3 | (biased) << 61)

enum plan_trait {
    PLAN_ELEMENTS = 1, /* they have slots */
    /* These are left to a tracer. */
    PLAN_WIDE_FIXED = 2,
    PLAN_WIDE_ELEMENTS = 4,
    PLAN_BOX = 8,
    PLAN_TRACE = 16, /* a trace function may run: the layout's own, or that of a boxed value */
};

/* The windows start at word `first` of the payload. They cover `span` words of the fixed part, and
 * `scanned_stride` more for each element. */
struct plan {
    const struct window *windows;
    uint32_t words; /* header and fixed part */
    uint32_t stride_bytes;
    uint32_t first;
    uint32_t scanned_stride;
    uint32_t alarm; /* `span`, but past SHORT_WORDS if anything is left to a tracer */
    uint8_t span;
    uint8_t traits;
    bool is_aligned;
} __attribute__((aligned(32)));

/* A neap_encoding with its defaults filled in, for any representation. */
struct decoding {
    uint64_t mask;
    uint64_t value;
    uint64_t keep;
};

/* A window can test only the bits of a tag that no address has. */
static inline bool decoding_fits_window(const struct decoding *decodings, neap_repr repr) {
    return repr == NEAP_REPR_PAIRED || (decodings[repr].mask & ~TAG_BITS) == 0;
}

/* The header and payload. */
ALWAYS_INLINE size_t plan_words(const struct plan *plan, uint64_t header) {
    return plan->words + neap_run_words(plan->stride_bytes, header_len(header));
}

static inline neap_word *plan_elements(const struct plan *plan, neap_object *object) {
    return (neap_word *)object + plan->words - 1;
}

/* The address that a slot holds, or zero if it holds none. */
ALWAYS_INLINE uintptr_t slot_decode(struct decoding decoding, const neap_word *slot,
                                    neap_repr repr) {
    const neap_word tested = slot[repr == NEAP_REPR_PAIRED];
    return (tested & decoding.mask) == decoding.value ? *slot & decoding.keep : 0;
}

/* Some words, and the window that they start with. */
struct stretch {
    neap_word *words;
    size_t count;
    const struct window *window;
};

/* What a scan does with each slot. Every scan is inlined, and this with it. */
typedef void slot_visitor(void *context, neap_word *slot, size_t target);

ALWAYS_INLINE void scan(struct stretch stretch, const struct decoding *pairs, slot_visitor *visit,
                        void *context) {
    for (;; stretch.words += WINDOW_WORDS, stretch.count -= WINDOW_WORDS) {
        const struct window *const window = stretch.window;
        uint32_t slots = window->slots & ((1U << size_min(stretch.count, WINDOW_WORDS)) - 1);
        for (; slots != 0; slots &= slots - 1) {
            const unsigned at = (unsigned)__builtin_ctz(slots);
            neap_word *const slot = stretch.words + at;
            const uint64_t biased = (*slot & window->tested[at]) - window->bias[at];
            if (NEAP_LIKELY(!(window->paired & slots & -slots))) {
                visit(context, slot, TARGET_OF(biased));
            } else {
                visit(context, slot,
                      TARGET_OF(biased) | -(size_t)((slot[1] & pairs->mask) != pairs->value));
            }
        }
        if (stretch.count <= WINDOW_WORDS) {
            return;
        }
        stretch.window = window->next;
    }
}

#endif
