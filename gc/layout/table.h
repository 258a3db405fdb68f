/* The heap's table of layouts, each compiled into a plan so that no hot loop reads a shape. */
#ifndef GC_LAYOUT_TABLE_H
#define GC_LAYOUT_TABLE_H

#include "gc/util/bits.h"
#include "gc/util/containers.h"

#include <neap/heap.h>
#include <neap/payload.h>

/* The library's bits of a header. */
enum header_flag {
    HEADER_FORWARDED = 1, /* the rest of the word is the copy's address */
    HEADER_HASHED = NEAP_HEADER_HASHED,
    HEADER_HASH_ASKED = 4, /* young, with its `len` in use: its hash is in a table until it moves */
    HEADER_HASH_WORD = 8,  /* its hash follows its payload */
    HEADER_PINNED = 16,    /* young, and must stay where it is */
    HEADER_GREY = 32,      /* reached when the mark stack was full */
    HEADER_KEY = 64,       /* unmarked, and ephemerons wait for it */
    HEADER_RESURRECTED = 128, /* the last marking reached it only for a finalizer's sake */
};

/* `count` values of one representation, from word `offset` on. */
struct run {
    uint32_t offset;
    uint32_t count;
    neap_repr repr;
};

/* The words of a fixed part, or of one element, that may be references. */
struct ref_map {
    const struct run *runs;
    uint32_t run_count;
    uint32_t words;
};

struct layout {
    neap_layout public;
    struct ref_map fixed;
    struct ref_map element;
    size_t bytes; /* of this and all that it points to, which is one block */
    /* The byte at which the elements start. A C struct's may start before its fixed words end. */
    uint32_t tail_offset;
    bool is_bare; /* to a walk, a value is nothing but one of the representation `words[0]` */
};

enum plan_trait {
    PLAN_FIXED = 1,    /* the fixed part has references that neither set of bits covers */
    PLAN_ELEMENTS = 2, /* the elements may hold references */
    PLAN_BOX = 4,
    PLAN_TRACE = 8, /* a trace function may run: the layout's own, or that of a boxed value */
    PLAN_ALIGN16 = 16,
    PLAN_CODED = 32,
    PLAN_MORE_REFS = PLAN_FIXED | PLAN_ELEMENTS | PLAN_BOX | PLAN_TRACE,
};

struct plan {
    uint32_t words; /* header and fixed part */
    uint32_t stride_bytes;
    uint32_t ref_bits; /* plain references among the first 32 words, unless PLAN_FIXED */
    uint32_t traits;
    uint32_t coded_bits; /* references among those words that are all of one other representation */
    neap_repr coded_repr;
} __attribute__((aligned(32)));

/* A neap_encoding with its defaults filled in, for any representation. */
struct decoding {
    uint64_t mask;
    uint64_t value;
    uint64_t keep;
};

#define LAYOUT_TABLE_ROW_BYTES (sizeof(struct plan) + sizeof(struct layout *))

struct layout_table {
    /* These two lie in reserved addresses and never move, so they can be read with no lock. */
    struct plan *plans;
    struct layout **layouts;
    uint32_t count;
    uint32_t capacity;
    struct map by_descriptor;
    struct decoding decodings[NEAP_REPR_PAIRED + 1];
};

/* Checks the encodings and registers the built-in layouts. */
neap_status layouts_start(neap_mutator *mutator, const neap_options *options);
void layouts_free(neap_heap *heap);

/* The descriptor's layout, from the mutator's cache if it is there. */
static inline const neap_layout *descriptor_layout(const struct layout_table *table,
                                                   neap_mutator *mutator,
                                                   const neap_descriptor *descriptor) {
    const neap_descriptor_entry *const entry = neap_descriptor_cached(mutator, descriptor);
    if (entry->descriptor == descriptor) {
        return &table->layouts[entry->header >> NEAP_HEADER_LAYOUT_SHIFT]->public;
    }
    return neap_descriptor_layout(mutator, descriptor);
}

/* The representation of payload word `index`, as far as the layout alone decides it. */
neap_repr layout_repr_at(const neap_layout *layout, size_t index);

/* Null if the layout is of this heap and has values. Otherwise the words that follow its name in a
 * refusal. */
const char *layout_value_fault(const neap_mutator *mutator, const neap_layout *layout);

/* The same for a layout whose payload is to lie where there is no header, and so no operation of
 * the collector's is run. `unmet` are the flags that the place cannot honour. */
const char *layout_payload_fault(const neap_mutator *mutator, const neap_layout *layout,
                                 uint32_t unmet);

/* The same for a value that is to lie in another object: its payload if it is inline. */
const char *layout_part_fault(const neap_mutator *mutator, const neap_layout *layout,
                              uint32_t unmet);

/* Whether a value has the words of a payload. A Word of REF does, though it is one address. */
static inline bool layout_is_inline(const neap_layout *layout) {
    return layout->spec.shape < NEAP_SHAPE_STR;
}

static inline bool has_operations(const neap_operations *operations) {
    static const neap_operations none;
    return __builtin_memcmp(operations, &none, sizeof none) != 0;
}

/* The flags that an object takes on by holding a value of `part`, which may be null. */
static inline uint32_t layout_part_flags(const neap_layout *part) {
    return part != NULL && layout_is_inline(part)
               ? part->spec.flags & (NEAP_LAYOUT_ALIGN16 | NEAP_LAYOUT_BORN_STABLE)
               : 0;
}

static inline const struct layout *layout_inner(const neap_layout *layout) {
    return (const struct layout *)layout;
}

static inline uint32_t header_layout_id(uint64_t header) {
    return (uint32_t)header >> NEAP_HEADER_LAYOUT_SHIFT;
}

static inline uint32_t header_len(uint64_t header) {
    return (uint32_t)(header >> NEAP_HEADER_LEN_SHIFT);
}

static inline uint64_t header_with_len(uint64_t header, size_t len) {
    return header | (uint64_t)len << NEAP_HEADER_LEN_SHIFT;
}

/* Runs `statement` for each slot in one of a plan's sets of bits. The leading ones come from a
 * predicted loop, so that loading them does not wait for the header and the plan. */
#define EACH_SLOT(slot, bits, payload, statement)                                                  \
    do {                                                                                           \
        uint32_t refs_ = (bits);                                                                   \
        neap_word *next_ = (neap_word *)(payload);                                                 \
        for (; refs_ & 1; refs_ >>= 1, next_++) {                                                  \
            neap_word *const slot = next_;                                                         \
            statement;                                                                             \
        }                                                                                          \
        for (; refs_ != 0; refs_ &= refs_ - 1) {                                                   \
            neap_word *const slot = next_ + (size_t)__builtin_ctz(refs_);                          \
            statement;                                                                             \
        }                                                                                          \
    } while (0)

/* The header and payload. */
ALWAYS_INLINE size_t plan_words(const struct plan *plan, uint64_t header) {
    return plan->words + neap_run_words(plan->stride_bytes, header_len(header));
}

/* All that the object takes up. */
static inline size_t object_words(const struct layout_table *table, uint64_t header) {
    return plan_words(&table->plans[header_layout_id(header)], header) +
           ((header & HEADER_HASH_WORD) != 0);
}

static inline const struct layout *object_layout(const struct layout_table *table,
                                                 const neap_object *object) {
    return table->layouts[neap_object_layout_id(object)];
}

/* Makes `bytes`, if there are any, one object of the Free layout. */
static inline void write_free_run(char *start, size_t bytes) {
    if (bytes != 0) {
        *(neap_word *)start = header_with_len(0, bytes / 8 - 1);
    }
}

/* Takes `bytes` from `*top`, after a Free word if that is what aligns the payload to 16. */
static inline neap_word *take_aligned(char **top, size_t bytes, bool aligned) {
    const size_t padding = aligned && (uintptr_t)*top % 16 == 0 ? 8 : 0;
    write_free_run(*top, padding);
    *top += padding + bytes;
    return (neap_word *)(*top - bytes);
}

/* The address that a slot holds, or zero if it holds none. */
ALWAYS_INLINE uintptr_t slot_decode(struct decoding decoding, const neap_word *slot,
                                    neap_repr repr) {
    const neap_word tested = slot[repr == NEAP_REPR_PAIRED];
    return (tested & decoding.mask) == decoding.value ? *slot & decoding.keep : 0;
}

static inline uintptr_t slot_target(const struct layout_table *table, const neap_word *slot,
                                    neap_repr repr) {
    return slot_decode(table->decodings[repr], slot, repr);
}

#endif
