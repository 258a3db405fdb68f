/* Descriptors and payload handles: layouts that are declared once, statically, from a C type.
 *
 *     struct node { struct node *left, *right; int64_t key; };
 *     NEAP_TYPE(node_type, struct node, left, right);
 *
 *     struct node *leaf = NEAP_NEW(mutator, node_type, (struct node){NULL, NULL, 7});
 *
 * A descriptor's address is its type's identity, and a heap registers it on first use. A handle
 * pairs a descriptor with its C type, so a wrong pairing or a wrong value does not compile.
 * Allocation fails, and may collect, as <neap/object.h> describes. */
#ifndef NEAP_PAYLOAD_H
#define NEAP_PAYLOAD_H

#include <neap/macros.h>
#include <neap/object.h>

NEAP_BEGIN_DECLS

/* A descriptor must outlive every heap that has used it. */
typedef struct __attribute__((aligned(256))) neap_descriptor {
    const char *name;
    uint32_t size;
    uint32_t align;
    /* Ends at a field with no name. A word that no field covers is a scalar. */
    const neap_field *fields;
    /* A flexible array member, if `tail_stride` is not zero. Its elements are scalars, values of
     * `tail_repr`, or structs with `tail_fields`. */
    uint32_t tail_offset;
    uint32_t tail_stride;
    neap_repr tail_repr;
    uint32_t flags; /* of neap_layout_flag */
    const neap_field *tail_fields;
    neap_operations operations;
    neap_builtin builtin; /* if not zero, the descriptor stands for this layout */
} neap_descriptor;

/* The descriptor's layout in this heap. Returns null with NEAP_BAD_LAYOUT, or for room.
 * Never collects. */
NEAP_API const neap_layout *neap_descriptor_layout(neap_mutator *mutator,
                                                   const neap_descriptor *descriptor);

/* Where a mutator would remember it. Most processors take one instruction for this. */
NEAP_INLINE size_t neap_descriptor_index(const neap_descriptor *descriptor) {
    return (uintptr_t)descriptor / sizeof(neap_descriptor) % NEAP_DESCRIPTOR_CACHE_SIZE;
}

/* Its neap_descriptor_place, or something larger if the mutator does not remember it. */
NEAP_INLINE uintptr_t neap_descriptor_find(const neap_mutator *mutator,
                                           const neap_descriptor *descriptor) {
    return mutator->descriptors[neap_descriptor_index(descriptor)] - (uintptr_t)descriptor;
}

/* That of the descriptor that it does remember there. */
NEAP_INLINE uint32_t neap_descriptor_header(const neap_mutator *mutator,
                                            const neap_descriptor *descriptor) {
    return mutator->descriptor_headers[neap_descriptor_index(descriptor)];
}

NEAP_API bool neap_object_is_slow(neap_mutator *mutator, const neap_object *object,
                                  const neap_descriptor *descriptor);

/* Whether `object`, which may be null, has the descriptor's layout. */
NEAP_INLINE bool neap_object_is(neap_mutator *mutator, const neap_object *object,
                                const neap_descriptor *descriptor) {
    if (NEAP_UNLIKELY(object == NULL ||
                      neap_descriptor_find(mutator, descriptor) > NEAP_PLACE_NONE)) {
        return neap_object_is_slow(mutator, object, descriptor);
    }
    return neap_object_layout_id(object) ==
           neap_descriptor_header(mutator, descriptor) >> NEAP_HEADER_LAYOUT_SHIFT;
}

/* The NEAP_HEADER_LEAF bit of a descriptor's header. For the usual ones it is found at compile
 * time, which gives their cursors a fixed address. */
NEAP_INLINE uint64_t neap_descriptor_leaf_bit(const neap_descriptor *descriptor, uint64_t header) {
    const neap_field *const fields = descriptor->fields;
    const bool has_fields = fields != NULL && fields->name != NULL;
    const bool has_tail_ref =
        descriptor->tail_stride != 0 && neap_repr_may_be_ref(descriptor->tail_repr);
    const bool has_ref =
        has_tail_ref || (has_fields && descriptor->builtin == NEAP_BUILTIN_FREE &&
                         fields->layout == NULL && neap_repr_may_be_ref(fields->repr));
    const bool has_none = !has_fields && !has_tail_ref && descriptor->tail_fields == NULL &&
                          descriptor->operations.trace == NULL &&
                          descriptor->builtin <= NEAP_BUILTIN_BOOL;
    return __builtin_constant_p(has_ref) && has_ref     ? 0
           : __builtin_constant_p(has_none) && has_none ? (uint64_t)NEAP_HEADER_LEAF
                                                        : header & NEAP_HEADER_LEAF;
}

/* A dirty payload of `words` words, or null with no status. */
NEAP_INLINE neap_object *neap_payload_try(neap_mutator *mutator, const neap_descriptor *descriptor,
                                          uint32_t len, size_t words) {
    /* Finding the entry again is cheaper than the registers that would keep it across calls. */
    const neap_descriptor *key = descriptor;
    __asm__ volatile("" : "+r"(key));
    const uintptr_t place = neap_descriptor_find(mutator, key);
    const size_t bytes = NEAP_HEADER_BYTES + 8 * words;
    const uint64_t header = neap_descriptor_header(mutator, key) | (uint64_t)len
                                                                       << NEAP_HEADER_LEN_SHIFT;
    if (NEAP_ODDS_OF_YOUNG(place == NEAP_PLACE_ARENA)) {
        return NEAP_LIKELY(bytes <= NEAP_MAX_INLINE_BYTES) ? neap_arena_take(mutator, header, bytes)
                                                           : NULL;
    }
    return NEAP_LIKELY(place == NEAP_PLACE_CELLS)
               ? neap_cell_take(mutator, header, neap_descriptor_leaf_bit(descriptor, header),
                                bytes)
               : NULL;
}

/* An object with a tail of `len` zero elements, whose fixed part is a copy of `value` or, if that
 * is null, zero. If it collects, the references in `value` are kept alive. */
NEAP_API neap_object *neap_payload_new(neap_mutator *mutator, const neap_descriptor *descriptor,
                                       size_t len, const void *value);

NEAP_INLINE size_t neap_payload_words(const neap_descriptor *descriptor, size_t len) {
    return neap_run_words(1, descriptor->size) +
           neap_run_words(descriptor->tail_stride, (uint32_t)len);
}

/* An object that is all zero, with a tail of `len` elements. */
NEAP_INLINE neap_object *neap_payload_alloc(neap_mutator *mutator,
                                            const neap_descriptor *descriptor, size_t len) {
    const size_t words = neap_payload_words(descriptor, len);
    neap_object *const object = len <= NEAP_MAX_INLINE_BYTES
                                    ? neap_payload_try(mutator, descriptor, (uint32_t)len, words)
                                    : NULL;
    if (NEAP_UNLIKELY(object == NULL)) {
        return neap_payload_new(mutator, descriptor, len, NULL);
    }
    return __builtin_memset(object, 0, 8 * words);
}

NEAP_API neap_object *neap_payload_leaf_slow(neap_mutator *mutator,
                                             const neap_descriptor *descriptor, size_t len);

/* The same for a type that holds no references, but the elements of its tail are not zeroed. */
NEAP_INLINE neap_object *neap_payload_leaf(neap_mutator *mutator, const neap_descriptor *descriptor,
                                           size_t len) {
    const size_t words = neap_payload_words(descriptor, len);
    neap_object *object = len <= NEAP_MAX_INLINE_BYTES &&
                                  neap_descriptor_header(mutator, descriptor) & NEAP_HEADER_LEAF
                              ? neap_payload_try(mutator, descriptor, (uint32_t)len, words)
                              : NULL;
    if (NEAP_UNLIKELY(object == NULL) &&
        (object = neap_payload_leaf_slow(mutator, descriptor, len)) == NULL) {
        return NULL;
    }
    /* A tail that starts in the struct's padding ends as far short of the payload's end. */
    const size_t fixed = 8 * neap_payload_words(descriptor, 0);
    if (descriptor->tail_stride != 0) {
        __builtin_memset((char *)object + descriptor->tail_offset + len * descriptor->tail_stride,
                         0, fixed - descriptor->tail_offset);
    }
    return __builtin_memset(neap_alloc_pad(object, 8 * words), 0, fixed);
}

NEAP_END_DECLS

#define NEAP_MEMBER_(type, member) (((type *)0)->member)
#define NEAP_PRAGMA_(text) _Pragma(#text)
#define NEAP_IGNORE_(warning) NEAP_PRAGMA_(GCC diagnostic ignored warning)
/* clang-format off */
#define NEAP_QUIET_(...)                                                                           \
    NEAP_PRAGMA_(GCC diagnostic push)                                                              \
    NEAP_IGNORE_("-Wpragmas") NEAP_IGNORE_("-Wunknown-warning-option") NEAP_IGNORE_("-Wpedantic")  \
    NEAP_IGNORE_("-Wc++20-extensions") NEAP_IGNORE_("-Wmissing-field-initializers")                \
    __VA_ARGS__                                                                                    \
    NEAP_PRAGMA_(GCC diagnostic pop)
/* clang-format on */

#define NEAP_FIELD_(type, member, repr, rule, condition)                                           \
    { #member, offsetof(type, member) + NEAP_OBEYS_(rule, condition), repr, NULL }

/* Initialisers of a neap_field. A member that is not one word, or the two of a paired value, does
 * not compile, nor does a reference that is not a pointer. */
#define NEAP_FIELD(type, member, repr)                                                             \
    NEAP_FIELD_(type, member, repr, WORD,                                                          \
                NEAP_CHOOSE_(sizeof NEAP_MEMBER_(type, member) == 16, (repr) == NEAP_REPR_PAIRED,  \
                             sizeof NEAP_MEMBER_(type, member) == 8))
#define NEAP_REF_FIELD(type, member)                                                               \
    NEAP_FIELD_(type, member, NEAP_REPR_REF, REFERENCE,                                            \
                NEAP_IS_POINTER_(NEAP_MEMBER_(type, member)))
#define NEAP_END_FIELDS                                                                            \
    { NULL, 0, NEAP_REPR_BITS, NULL }

/* Initialisers for the `tail_` members of a descriptor. */
#define NEAP_TAIL(type, member, repr)                                                              \
    .tail_offset =                                                                                 \
        offsetof(type, member) + NEAP_OBEYS_(TAIL, !NEAP_IS_POINTER_(NEAP_MEMBER_(type, member))), \
    .tail_stride = sizeof NEAP_MEMBER_(type, member)[0], .tail_repr = repr

/* Defines a descriptor for this file alone. Further members follow as designated initialisers. */
#define NEAP_DESCRIPTOR(descriptor, type, text, ...)                                               \
    typedef type descriptor##_c_type;                                                              \
    NEAP_DEFINE_(static, descriptor, text, __VA_ARGS__)

/* For a descriptor that several files use: declare it in a header, and define it once. */
#define NEAP_DESCRIPTOR_DECLARE(descriptor, type)                                                  \
    typedef type descriptor##_c_type;                                                              \
    extern const neap_descriptor descriptor
#define NEAP_DESCRIPTOR_DEFINE(descriptor, text, ...) NEAP_DEFINE_(, descriptor, text, __VA_ARGS__)
/* C++ has designated initialisers as an extension. The assertion takes the client's semicolon. */
#define NEAP_DEFINE_(storage, descriptor, text, ...)                                               \
    NEAP_QUIET_(                                                                                   \
        storage const neap_descriptor descriptor = {.name = text,                                  \
                                                    .size = sizeof(descriptor##_c_type),           \
                                                    .align = __alignof__(descriptor##_c_type),     \
                                                    __VA_ARGS__};)                                 \
    NEAP_ASSERT_(1, "")

/* Defines the handle that pairs a descriptor with its C type. */
#define NEAP_PAYLOAD(handle, type, of)                                                             \
    NEAP_ASSERT_(NEAP_SAME_TYPE_(type, of##_c_type), #type " is not the C type of " #of);          \
    __attribute__((unused)) static const struct {                                                  \
        const neap_descriptor *descriptor;                                                         \
        type *c_type;                                                                              \
    } handle = {&of, NULL}

/* Defines a descriptor and its handle from a struct and up to twelve reference members:
 * NEAP_TYPE(handle, type, members...). */
#define NEAP_TYPE(handle, ...)                                                                     \
    NEAP_TYPE_(handle, NEAP_FIRST_(__VA_ARGS__, ), (.tail_offset = 0), NEAP_REFS_(__VA_ARGS__))

/* The same for a struct that ends in the flexible array `tail`, whose elements are `repr`:
 * NEAP_TYPE_WITH_TAIL(handle, type, tail, repr, members...). */
#define NEAP_TYPE_WITH_TAIL(handle, type, tail, ...)                                               \
    NEAP_TYPE_(handle, type, (NEAP_TAIL(type, tail, NEAP_FIRST_(__VA_ARGS__, ))),                  \
               NEAP_REFS_AFTER_(type, __VA_ARGS__))

/* A new object that holds the value, or null. An integer is widened to the handle's type. */
#define NEAP_NEW(mutator, handle, ...)                                                             \
    __extension__({                                                                                \
        NEAP_CHECK_VALUE_(NEAP_C_TYPE(handle), __VA_ARGS__);                                       \
        NEAP_C_TYPE(handle) const neap_value_ = (__VA_ARGS__);                                     \
        neap_mutator *const neap_owner_ = (mutator);                                               \
        const size_t neap_words_ = (sizeof neap_value_ + 7) / 8;                                   \
        neap_object *neap_new_ =                                                                   \
            neap_payload_try(neap_owner_, (handle).descriptor, 0, neap_words_);                    \
        if (NEAP_LIKELY(neap_new_ != NULL)) {                                                      \
            if (sizeof neap_value_ % 8 != 0) {                                                     \
                ((neap_word *)neap_new_)[neap_words_ - 1] = 0;                                     \
            }                                                                                      \
            *(NEAP_C_TYPE(handle) *)neap_new_ = neap_value_;                                       \
        } else {                                                                                   \
            NEAP_C_TYPE(handle) const neap_spilled_ = neap_value_;                                 \
            neap_new_ = neap_payload_new(neap_owner_, (handle).descriptor, 0, &neap_spilled_);     \
        }                                                                                          \
        (NEAP_C_TYPE(handle) *)neap_new_;                                                          \
    })

/* A new object that is all zero, with a tail of `len` elements, or null. */
#define NEAP_ALLOC(mutator, handle, len)                                                           \
    ((NEAP_C_TYPE(handle) *)neap_payload_alloc(mutator, (handle).descriptor, len))

/* The same for a type with no references, such as a string, whose tail the caller must write. */
#define NEAP_ALLOC_LEAF(mutator, handle, len)                                                      \
    ((NEAP_C_TYPE(handle) *)neap_payload_leaf(mutator, (handle).descriptor, len))

/* Reads a payload at exactly the handle's width. It does not check the object's layout. */
#define NEAP_READ(handle, payload)                                                                 \
    (*((void)NEAP_CHECK_OBJECT_(NEAP_C_TYPE(handle), payload),                                     \
       (NEAP_C_TYPE(handle) const *)(const neap_object *)(payload)))

/* The object as the handle's type, or null if it has another layout. */
#define NEAP_AS(mutator, handle, object)                                                           \
    __extension__({                                                                                \
        NEAP_CHECK_OBJECT_(NEAP_C_TYPE(handle), object);                                           \
        neap_object *const neap_seen_ = (object);                                                  \
        (NEAP_C_TYPE(handle) *)(neap_object_is(mutator, neap_seen_, (handle).descriptor)           \
                                    ? neap_seen_                                                   \
                                    : NULL);                                                       \
    })

#define NEAP_C_TYPE(handle) __typeof__(*(handle).c_type)

#define NEAP_UNWRAP_(...) __VA_ARGS__
#define NEAP_TYPE_(handle, type, tail, ...)                                                        \
    static const neap_field handle##_fields[] = {__VA_ARGS__ NEAP_END_FIELDS};                     \
    NEAP_ASSERT_(NEAP_IS_PLAIN_(type), NEAP_RULE_PLAIN_);                                          \
    NEAP_DESCRIPTOR(handle##_descriptor, type, NEAP_TEXT_(type), .fields = handle##_fields,        \
                    NEAP_UNWRAP_ tail);                                                            \
    NEAP_PAYLOAD(handle, type, handle##_descriptor)
#define NEAP_FIRST_(first, ...) first
#define NEAP_TEXT_(...) #__VA_ARGS__
/* The fields of the members that follow a first argument. */
#define NEAP_REFS_(...) NEAP_REFS_AFTER_(NEAP_FIRST_(__VA_ARGS__, ), __VA_ARGS__)
#define NEAP_PICK_(t, a, b, c, d, e, f, g, h, i, j, k, l, chosen, ...) chosen
#define NEAP_REFS_AFTER_(type, ...)                                                                \
    NEAP_PICK_(__VA_ARGS__, NEAP_R12_, NEAP_R11_, NEAP_R10_, NEAP_R9_, NEAP_R8_, NEAP_R7_,         \
               NEAP_R6_, NEAP_R5_, NEAP_R4_, NEAP_R3_, NEAP_R2_, NEAP_R1_, NEAP_R0_, )             \
    (type, __VA_ARGS__, )
#define NEAP_R0_(...)
#define NEAP_R1_(type, done, member, ...)                                                          \
    NEAP_REF_FIELD(type, member), NEAP_R0_(type, member, __VA_ARGS__)
#define NEAP_R2_(type, done, member, ...)                                                          \
    NEAP_REF_FIELD(type, member), NEAP_R1_(type, member, __VA_ARGS__)
#define NEAP_R3_(type, done, member, ...)                                                          \
    NEAP_REF_FIELD(type, member), NEAP_R2_(type, member, __VA_ARGS__)
#define NEAP_R4_(type, done, member, ...)                                                          \
    NEAP_REF_FIELD(type, member), NEAP_R3_(type, member, __VA_ARGS__)
#define NEAP_R5_(type, done, member, ...)                                                          \
    NEAP_REF_FIELD(type, member), NEAP_R4_(type, member, __VA_ARGS__)
#define NEAP_R6_(type, done, member, ...)                                                          \
    NEAP_REF_FIELD(type, member), NEAP_R5_(type, member, __VA_ARGS__)
#define NEAP_R7_(type, done, member, ...)                                                          \
    NEAP_REF_FIELD(type, member), NEAP_R6_(type, member, __VA_ARGS__)
#define NEAP_R8_(type, done, member, ...)                                                          \
    NEAP_REF_FIELD(type, member), NEAP_R7_(type, member, __VA_ARGS__)
#define NEAP_R9_(type, done, member, ...)                                                          \
    NEAP_REF_FIELD(type, member), NEAP_R8_(type, member, __VA_ARGS__)
#define NEAP_R10_(type, done, member, ...)                                                         \
    NEAP_REF_FIELD(type, member), NEAP_R9_(type, member, __VA_ARGS__)
#define NEAP_R11_(type, done, member, ...)                                                         \
    NEAP_REF_FIELD(type, member), NEAP_R10_(type, member, __VA_ARGS__)
#define NEAP_R12_(type, done, member, ...)                                                         \
    NEAP_REF_FIELD(type, member), NEAP_R11_(type, member, __VA_ARGS__)

/* Handles for the boxed scalars. They name the same layouts in every file. */
#define NEAP_SCALAR_(handle, type, text, id)                                                       \
    NEAP_DESCRIPTOR(handle##_descriptor, type, text, .builtin = id);                               \
    NEAP_PAYLOAD(handle, type, handle##_descriptor)
NEAP_SCALAR_(neap_int, int64_t, "Int", NEAP_BUILTIN_INT);
NEAP_SCALAR_(neap_float, double, "Float", NEAP_BUILTIN_FLOAT);
NEAP_SCALAR_(neap_bool, bool, "Bool", NEAP_BUILTIN_BOOL);

#endif
