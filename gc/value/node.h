/* How every walk reads a value: as a tree whose nodes have a head and then children.
 *
 * This is the one place that tells inline words from addresses, so that equality, order, hashes
 * and text cannot disagree about what a value holds. */
#ifndef GC_VALUE_NODE_H
#define GC_VALUE_NODE_H

#include "gc/runtime/heap.h"

#include <string.h>

/* Where a value lies: an inline one of `layout` or, if that is null, one of `repr`. */
struct place {
    const neap_word *words;
    const neap_layout *layout;
    neap_repr repr;
    uint32_t tail_bytes; /* at the end of a scalar's word, which belong to the tail instead */
};

/* The words of an inline value or of an object, and how far a walk has gone through them. */
struct node {
    const neap_layout *layout;
    const neap_word *words;
    uint32_t at;    /* the next word */
    uint32_t field; /* the next field, if they are in the order of their words; or 1 after a key */
    bool is_object;
    bool is_buffer;
};

/* In the order in which they sort. */
enum head_kind {
    HEAD_SCALAR, /* a word of `repr`: a number, null, or an address outside the heap */
    HEAD_NODE,
};

struct head {
    enum head_kind kind;
    neap_repr repr;
    neap_word tag;  /* of a paired value, or the tag bits of a reference */
    neap_word bits; /* of a scalar */
};

/* The scalars of 1, 2 or 4 bytes that end a node. */
struct packed {
    const uint8_t *bytes;
    size_t count;
    uint32_t stride;
};

enum {
    /* A subtree that took fewer steps than this is walked again rather than remembered. */
    WORTH_REMEMBERING = 64,
    /* A path this short is not searched for a cycle. */
    SHALLOW = 16,
};

#define SIGN_BIT ((uint64_t)1 << 63)

/* A stack that starts in its owner's frame. */
struct stack {
    char *items;
    size_t count;
    size_t capacity;
    char *first; /* the owner's array */
};

#define STACK_IN(array)                                                                            \
    ((struct stack){(char *)(array), 0, sizeof(array) / sizeof *(array), (char *)(array)})

bool stack_grow(struct mutator *m, struct stack *stack, size_t item_bytes);

/* A new item, or null without the memory for it. The others may move. */
ALWAYS_INLINE void *stack_push(struct mutator *m, struct stack *stack, size_t item_bytes) {
    if (stack->count == stack->capacity && !stack_grow(m, stack, item_bytes)) {
        return NULL;
    }
    return stack->items + stack->count++ * item_bytes;
}

static inline void stack_free(const struct mutator *m, const struct stack *stack,
                              size_t item_bytes) {
    if (stack->items != stack->first) {
        table_free(tables_of(m), stack->items, stack->capacity * item_bytes);
    }
}

/* Finds the place of the value that a client gave, or fails with NEAP_BAD_ARGUMENT. */
neap_status place_given(struct mutator *m, const neap_layout *layout, const void *words,
                        struct place *place);
neap_status fail_no_walk(struct mutator *m);
/* Fails if the node is an enum or a box that names no case or layout. */
neap_status check_choice(struct mutator *m, const struct node *node);
/* Fails for an inline value that only a trace function knows all of. */
neap_status fail_no_identity(struct mutator *m, const struct node *node);
bool is_static_object(struct mutator *m, uintptr_t address);
struct packed node_packed(const struct node *node);
/* Elements of 4 bytes are signed, as a pin reads them, and the smaller ones are not. */
int64_t packed_at(struct packed packed, size_t index);
/* The field that starts at the node's next word, or null. */
const neap_field *find_field(struct node *node);
uint64_t float_key(neap_word bits, bool nans_are_equal);

/* The scalars of a C struct's tail may lie across word boundaries. */
ALWAYS_INLINE uint64_t word_at(const void *words, size_t index) {
    uint64_t word;
    memcpy(&word, (const char *)words + index * sizeof word, sizeof word);
    return word;
}

/* Equal for equal scalars of one representation, and ordered as they are. A NaN-boxed word's NaNs
 * are its other values, and stay distinct. */
ALWAYS_INLINE uint64_t scalar_key(neap_word bits, neap_repr repr) {
    switch (repr) {
    case NEAP_REPR_FLOAT:
    case NEAP_REPR_NANBOX:
        return float_key(bits, repr == NEAP_REPR_FLOAT);
    case NEAP_REPR_INT:
    case NEAP_REPR_TAGGED:
    case NEAP_REPR_PAIRED:
        return bits ^ SIGN_BIT;
    case NEAP_REPR_BOOL:
        return bits != 0;
    default:
        return bits;
    }
}

/* The case of an enum or the layout in a box, which is a part of the head; otherwise zero. */
ALWAYS_INLINE neap_word node_choice(const struct node *node) {
    const neap_shape shape = node->layout->spec.shape;
    return shape == NEAP_SHAPE_ENUM || shape == NEAP_SHAPE_BOXED ? node->words[0] : 0;
}

/* Whether the layout's operations decide equality, in place of its words. */
ALWAYS_INLINE bool has_own_equality(const neap_layout *layout) {
    return layout->spec.operations.equals != NULL || layout->spec.operations.compare != NULL;
}

/* Whether a value is equal only to itself, since its layout does not say all that it holds. */
ALWAYS_INLINE bool has_identity(const struct node *node) {
    return node->layout->spec.operations.trace != NULL;
}

/* Reads the head of a value and, unless that is a scalar, starts `node` on it. */
ALWAYS_INLINE neap_status head_at(struct mutator *m, struct place place, struct head *head,
                                  struct node *node) {
    *head = (struct head){.kind = HEAD_NODE};
    if (place.layout != NULL) {
        *node = (struct node){.layout = place.layout, .words = place.words};
    } else {
        const neap_repr repr = place.repr;
        const uintptr_t target =
            neap_repr_may_be_ref(repr) ? slot_target(&m->heap->layouts, place.words, repr) : 0;
        head->tag = repr == NEAP_REPR_PAIRED ? place.words[1] : 0;
        if (target == 0 || (!address_is_in_heap(map_of(m), header_of((void *)target)) &&
                            !is_static_object(m, target))) {
            head->kind = HEAD_SCALAR;
            head->repr = repr;
            head->bits = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
                             ? word_at(place.words, 0) & UINT64_MAX >> 8 * place.tail_bytes
                             : word_at(place.words, 0) >> 8 * place.tail_bytes;
            return NEAP_OK;
        }
        head->tag |= place.words[0] - target;
        *node = (struct node){
            .layout = &object_layout(&m->heap->layouts, (void *)target)->public,
            .words = (const neap_word *)target,
            .is_object = true,
        };
        node->is_buffer =
            node->layout->descriptor != NULL && neap_buffer_from(&m->public, (void *)target);
    }
    const neap_shape shape = node->layout->spec.shape;
    return shape == NEAP_SHAPE_ENUM || shape == NEAP_SHAPE_BOXED ? check_choice(m, node) : NEAP_OK;
}

/* The layout that says what the node's run holds. */
ALWAYS_INLINE const neap_layout *node_run_layout(const struct node *node) {
    return node->is_buffer ? ((const neap_buffer *)node->words)->layout : node->layout;
}

/* An address, or a Word with no operations, needs no node of its own. */
ALWAYS_INLINE struct place place_of(const neap_word *words, const neap_layout *layout,
                                    neap_repr repr) {
    if (layout != NULL && layout_inner(layout)->is_bare) {
        return (struct place){words, NULL, layout->words[0], 0};
    }
    return (struct place){words, layout, repr, 0};
}

ALWAYS_INLINE uint32_t place_width(struct place place) {
    return place.layout != NULL ? place.layout->width : (uint32_t)neap_repr_stride(place.repr);
}

/* How many words start before the elements do. */
ALWAYS_INLINE uint32_t leading_words(const neap_layout *layout) {
    return (layout_inner(layout)->tail_offset + 7) / 8;
}

/* How many bytes of the last of those the elements take. */
ALWAYS_INLINE uint32_t shared_bytes(const neap_layout *layout) {
    return -layout_inner(layout)->tail_offset % 8;
}

/* Where the words that `at` counts start and end, for a node with elements. */
ALWAYS_INLINE const neap_word *node_run_base(const struct node *node) {
    return node->is_buffer ? ((const neap_buffer *)node->words)->storage
                           : (const void *)((const char *)node->words - shared_bytes(node->layout));
}

ALWAYS_INLINE uint32_t node_run_end(const struct node *node) {
    const neap_layout *const layout = node_run_layout(node);
    const uint32_t length =
        node->is_buffer ? ((const neap_buffer *)node->words)->length : neap_object_len(node->words);
    return leading_words(layout) + layout->stride_bytes / 8 * length;
}

/* Whether all that is left of a node is a run of single words that are never references. */
ALWAYS_INLINE bool rest_is_scalars(const struct node *node) {
    const neap_layout *const layout = node_run_layout(node);
    const neap_layout *const element = layout->spec.element;
    return element != NULL && layout->stride_bytes == 8 && node->at >= leading_words(layout) &&
           layout_inner(element)->is_bare && !neap_repr_may_be_ref(element->words[0]);
}

/* Takes the node's next child, with the field that names it or null. Returns false at the end. */
ALWAYS_INLINE bool node_next(const struct mutator *m, struct node *node, struct place *child,
                             const neap_field **named) {
    const neap_layout *const layout = node_run_layout(node);
    const neap_layout_spec *const spec = &layout->spec;
    *named = NULL;
    if (spec->shape == NEAP_SHAPE_ENUM) {
        const neap_case *const chosen = &spec->cases[node->words[0]];
        if (node->field == chosen->field_count) {
            return false;
        }
        *named = &chosen->fields[node->field++];
    } else if (spec->shape == NEAP_SHAPE_BOXED) {
        *child = place_of(node->words + 1, neap_layout_at(&m->public, (uint32_t)node->words[0]), 0);
        return node->at++ == 0;
    } else if (node->at < leading_words(layout)) {
        *named = spec->field_count != 0 ? find_field(node) : NULL;
        *child = (struct place){node->words + node->at, NULL, spec->words[node->at],
                                node->at + 1 == leading_words(layout) ? shared_bytes(layout) : 0};
    } else {
        /* Either half of an entry may have no width, so `at` cannot say which is next. */
        const bool is_second = spec->value != NULL && node->field != 0;
        if (spec->element == NULL || (!is_second && node->at == node_run_end(node))) {
            return false;
        }
        node->field = !is_second;
        *child =
            place_of(node_run_base(node) + node->at, is_second ? spec->value : spec->element, 0);
    }
    if (*named != NULL) {
        *child = place_of(node->words + (*named)->offset / 8, (*named)->layout, (*named)->repr);
    }
    node->at += place_width(*child);
    return true;
}

#endif
