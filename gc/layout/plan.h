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
    /* A target is `(word & tested) - bias`, rotated so that a wrong low tag makes it huge. Of
     * a word that is no slot, no bit is tested. */
    uint64_t tested[WINDOW_WORDS];
    uint64_t bias[WINDOW_WORDS];
    const struct window *next;
    uint64_t paired; /* a bit for each word that counts only if the next one says so */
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
    PLAN_FOR_TRACER = PLAN_WIDE_FIXED | PLAN_WIDE_ELEMENTS | PLAN_BOX | PLAN_TRACE,
};

/* The windows start `first` words past the header. They cover `span` words of the fixed part, and
 * `scanned_stride` more for each element. */
struct plan {
    struct window window; /* a copy of the first */
    uint32_t words;       /* header and fixed part */
    uint32_t stride_bytes;
    uint8_t span;
    uint8_t traits;
    bool is_aligned;
    /* Whole words, which an instruction can take straight from memory. */
    size_t first;
    size_t scanned_stride;
    size_t alarm; /* `span`, but past WINDOW_WORDS with paired slots or work for a tracer */
} __attribute__((aligned(128)));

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

/* plans[header_layout_id(header)], in fewer instructions. */
ALWAYS_INLINE const struct plan *plan_of(const struct plan *plans, uint64_t header) {
    const uint32_t rotated = (uint32_t)header >> 5 | (uint32_t)header << 27;
    return (const struct plan *)((const char *)plans +
                                 (rotated & (NEAP_MAX_LAYOUTS - 1) * sizeof *plans));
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

ALWAYS_INLINE size_t window_target(const struct window *window, size_t at, neap_word word) {
    const uint64_t biased = (word & window->tested[at]) - window->bias[at];
    return TARGET_OF(biased);
}

/* Some words, and the window that they start with. */
struct stretch {
    neap_word *words;
    size_t count;
    const struct window *window;
};

/* The words that an object's windows cover. */
ALWAYS_INLINE struct stretch plan_stretch(const struct plan *plan, neap_word *header,
                                          uint64_t word) {
    return (struct stretch){header + plan->first,
                            plan->span + header_len(word) * plan->scanned_stride, &plan->window};
}

/* The last word, from its header, that the marker loads of an object. */
static inline size_t plan_reach(const struct plan *plan, uint64_t header) {
    const size_t count = plan->span + header_len(header) * plan->scanned_stride;
    return plan->first + (count > 1 ? round_up(count, WINDOW_WORDS) - 1 : 0);
}

/* Whether those are few, and all that there is to scan. */
ALWAYS_INLINE bool plan_is_short(const struct plan *plan, struct stretch stretch) {
    return stretch.count <= SHORT_WORDS && !(plan->traits & PLAN_FOR_TRACER);
}

/* What a scan does with each slot. Every scan is inlined, and this with it. */
typedef void slot_visitor(void *context, neap_word *slot, size_t target);

ALWAYS_INLINE void scan(struct stretch stretch, const struct decoding *pairs, slot_visitor *visit,
                        void *context) {
    for (; stretch.count != 0; stretch.window = stretch.window->next) {
        const struct window *const window = stretch.window;
        const uint64_t paired = window->paired;
        size_t at = 0;
        do {
            neap_word *const slot = stretch.words++;
            const size_t target = window_target(window, at, *slot);
            if (NEAP_LIKELY(paired == 0)) {
                visit(context, slot, target);
            } else {
                const bool is_scalar = paired >> at & 1 && (slot[1] & pairs->mask) != pairs->value;
                visit(context, slot, target | -(size_t)is_scalar);
            }
        } while (--stretch.count != 0 && ++at != WINDOW_WORDS);
    }
}

#endif
