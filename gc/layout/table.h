/* The heap's table of layouts, each compiled into a plan so that no hot loop reads a shape. */
#ifndef GC_LAYOUT_TABLE_H
#define GC_LAYOUT_TABLE_H

#include "gc/layout/plan.h"
#include "gc/memory/memory.h"

#include <neap/payload.h>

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
    const struct window *element_windows; /* a ring that starts at any element */
    size_t bytes; /* of this and all that it points to, which is one block */
    /* The byte at which the elements start. A C struct's may start before its fixed words end. */
    uint32_t tail_offset;
    bool is_bare; /* to a walk, a value is nothing but one of the representation `words[0]` */
};

struct layout_table {
    struct memory *memory;
    /* These two move once, from the starter rows. On a shared heap that is before it has any, so
     * they can be read with no lock. */
    struct plan *plans;
    struct layout **layouts;
    uint32_t count;
    uint32_t capacity;
    struct map by_descriptor; /* its layout, or zero for one that failed to be registered */
    struct decoding decodings[NEAP_REPR_PAIRED + 1];
    struct window runs[NEAP_REPR_PAIRED - NEAP_REPR_REF + 1]; /* each a ring of one */
};

_Static_assert(sizeof(struct plan) + sizeof(struct layout *) <= LAYOUT_ROW_BYTES,
               "the address map reserves these");

/* A table, and where to say why it refused something. NEAP_RETRY, for want of memory, is left for
 * the caller to put into words. */
struct registrar {
    struct layout_table *table;
    neap_error *error;
};

/* Checks the encodings and registers the built-in layouts. */
neap_status layouts_start(struct registrar registrar, struct memory *memory,
                          const neap_options *options);
void layouts_free(struct layout_table *table);
/* These two need the lock, and fail with null. The second registers a descriptor only once. */
const neap_layout *layouts_add(struct registrar registrar, const neap_layout_spec *spec);
const neap_layout *layouts_describe(struct registrar registrar, const neap_descriptor *descriptor);

static inline const neap_layout *layout_at(const struct layout_table *table, uint32_t id) {
    return id < __atomic_load_n(&table->count, __ATOMIC_ACQUIRE) ? &table->layouts[id]->public
                                                                 : NULL;
}

/* The representation of payload word `index`, as far as the layout alone decides it. */
neap_repr layout_repr_at(const neap_layout *layout, size_t index);

/* Null if the layout is of this heap and has values. Otherwise the words that follow its name in a
 * refusal. */
const char *layout_value_fault(const struct layout_table *table, const neap_layout *layout);

/* The same for a layout whose payload is to lie where there is no header, and so no operation of
 * the collector's is run. `unmet` are the flags that the place cannot honour. */
const char *layout_payload_fault(const struct layout_table *table, const neap_layout *layout,
                                 uint32_t unmet);

/* The same for a value that is to lie in another object: its payload if it is inline. */
const char *layout_part_fault(const struct layout_table *table, const neap_layout *layout,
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

/* All that the object takes up. */
static inline size_t object_words(const struct layout_table *table, uint64_t header) {
    return plan_words(&table->plans[header_layout_id(header)], header) +
           ((header & HEADER_HASH_WORD) != 0);
}

static inline const struct layout *object_layout(const struct layout_table *table,
                                                 const neap_object *object) {
    return table->layouts[neap_object_layout_id(object)];
}

static inline const struct plan *object_plan(const struct layout_table *table,
                                             const neap_object *object) {
    return &table->plans[neap_object_layout_id(object)];
}

static inline const neap_operations *object_operations(const struct layout_table *table,
                                                       const neap_object *object) {
    return &object_layout(table, object)->public.spec.operations;
}

static inline bool operations_drop(const neap_operations *operations) {
    return operations->drop != NULL || operations->drop_with != NULL;
}

/* Whether the heap must list the objects that have them. */
static inline bool operations_own(const neap_operations *operations) {
    return operations_drop(operations) || operations->owned_bytes != NULL;
}

static inline uintptr_t slot_target(const struct layout_table *table, const neap_word *slot,
                                    neap_repr repr) {
    return slot_decode(table->decodings[repr], slot, repr);
}

static inline bool layout_may_be_young(const neap_layout *layout, uint32_t len) {
    const size_t bytes = NEAP_HEADER_BYTES + 8 * (size_t)neap_layout_payload_words(layout, len);
    return !(layout->spec.flags & NEAP_LAYOUT_BORN_STABLE) &&
           (bytes <= NEAP_MAX_INLINE_BYTES || layout->spec.flags & NEAP_LAYOUT_LARGE_YOUNG);
}

#endif
