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
    const neap_layout *layout; /* of a buffer, its storage's */
    const neap_word *words;
    uint32_t length; /* of its run */
    uint32_t at;     /* the next word */
    uint32_t field;  /* the next field, if they are in the order of their words; or 1 after a key */
    bool is_object;
    bool is_buffer;
};

struct head {
    bool is_node; /* or else a word of `repr`: a number, null, or an address outside the heap */
    neap_repr repr;
    neap_word tag;  /* of a paired value, or the tag bits of a reference */
    neap_word bits; /* of a scalar */
};

enum {
    /* A subtree that took fewer steps than this is walked again rather than remembered. */
    WORTH_REMEMBERING = 64,
    /* A path this short is not searched for a cycle. */
    SHALLOW = 16,
};

#define SIGN_BIT ((uint64_t)1 << 63)

/* What every walk keeps. Whatever fails sets `status` and the mutator's error. */
struct walk {
    struct mutator *m;
    neap_status status;
    struct map notes; /* on objects, by their addresses */
    /* A stack of levels, whose type is the walk's own. It lies in `first` until it outgrows that.
     */
    void *levels;
    size_t depth;
    size_t bytes;
    neap_word first[288];
};

static inline void walk_start(struct walk *walk, neap_mutator *mutator) {
    memset(walk, 0, offsetof(struct walk, first));
    walk->m = inner(mutator);
    walk->levels = walk->first;
    walk->bytes = sizeof walk->first;
}

/* Finds the place of the value that a client gave, or fails with false and NEAP_BAD_ARGUMENT. */
bool place_given(struct walk *walk, const neap_layout *layout, const void *words,
                 struct place *place);
bool walk_grow(struct walk *walk);
/* The note under `key`, which is zero if it is new. Fails with null. */
struct map_entry *walk_note(struct walk *walk, uint64_t key);

/* A new level. The others may move. Fails with null. */
ALWAYS_INLINE void *walk_push(struct walk *walk, size_t level_bytes) {
    if ((walk->depth + 1) * level_bytes > walk->bytes && !walk_grow(walk)) {
        return NULL;
    }
    return (char *)walk->levels + walk->depth++ * level_bytes;
}

/* Returns its status. */
static inline neap_status walk_end(struct walk *walk) {
    if (walk->levels != walk->first) {
        table_free(tables_of(walk->m), walk->levels, walk->bytes);
    }
    if (walk->notes.capacity != 0) {
        map_free(tables_of(walk->m), &walk->notes);
    }
    return walk->status;
}

/* Fails if the node, an enum or a box, names no case or layout. */
bool check_choice(struct walk *walk, const struct node *node);
/* The hash of a node that has identity. An inline value has none, and fails. */
uint32_t node_identity(struct walk *walk, const struct node *node);
bool is_static_object(struct mutator *m, uintptr_t address);
/* Elements of 4 bytes are signed, as a pin reads them, and the smaller ones are not. */
int64_t packed_at(const struct node *node, size_t index);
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

/* Reads the head of a value and, unless that is a scalar, starts `node` on it. Fails with false. */
ALWAYS_INLINE bool head_at(struct walk *walk, struct place place, struct head *head,
                           struct node *node) {
    struct mutator *const m = walk->m;
    *head = (struct head){.is_node = true};
    if (place.layout != NULL) {
        *node = (struct node){.layout = place.layout, .words = place.words};
    } else {
        const neap_repr repr = place.repr;
        const uintptr_t target =
            neap_repr_may_be_ref(repr) ? slot_target(&m->heap->layouts, place.words, repr) : 0;
        head->tag = repr == NEAP_REPR_PAIRED ? place.words[1] : 0;
        if (target == 0 || (!address_is_in_heap(map_of(m), header_of((void *)target)) &&
                            !is_static_object(m, target))) {
            head->is_node = false;
            head->repr = repr;
            head->bits = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
                             ? word_at(place.words, 0) & UINT64_MAX >> 8 * place.tail_bytes
                             : word_at(place.words, 0) >> 8 * place.tail_bytes;
            return true;
        }
        head->tag |= place.words[0] - target;
        const neap_word *const words = (const neap_word *)target;
        const neap_layout *const layout = &object_layout(&m->heap->layouts, words)->public;
        const neap_buffer *const buffer =
            layout->descriptor != NULL ? neap_buffer_from(&m->public, words) : NULL;
        *node = (struct node){
            .layout = buffer != NULL ? buffer->layout : layout,
            .words = words,
            .length = buffer != NULL ? buffer->length : neap_object_len(words),
            .is_object = true,
            .is_buffer = buffer != NULL,
        };
    }
    const neap_shape shape = node->layout->spec.shape;
    return (shape != NEAP_SHAPE_ENUM && shape != NEAP_SHAPE_BOXED) || check_choice(walk, node);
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
    return leading_words(node->layout) + node->layout->stride_bytes / 8 * node->length;
}

/* Whether the node ends in scalars of 1, 2 or 4 bytes, which are not among its children. */
ALWAYS_INLINE bool is_packed(const struct node *node) {
    return node->layout->stride_bytes % 8 != 0;
}

ALWAYS_INLINE const uint8_t *packed_bytes(const struct node *node) {
    return node->is_buffer ? ((const neap_buffer *)node->words)->storage
                           : (const uint8_t *)node->words + layout_inner(node->layout)->tail_offset;
}

/* Whether all that is left of a node is a run of single words that are never references. */
ALWAYS_INLINE bool rest_is_scalars(const struct node *node) {
    const neap_layout *const layout = node->layout;
    const neap_layout *const element = layout->spec.element;
    return element != NULL && layout->stride_bytes == 8 && node->at >= leading_words(layout) &&
           layout_inner(element)->is_bare && !neap_repr_may_be_ref(element->words[0]);
}

/* Takes the node's next child, with the field that names it or null. Returns false at the end. */
ALWAYS_INLINE bool node_next(const struct mutator *m, struct node *node, struct place *child,
                             const neap_field **named) {
    const neap_layout *const layout = node->layout;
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
