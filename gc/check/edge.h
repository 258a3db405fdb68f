/* The slots of objects and roots, one at a time, and the words in which reports name them. */
#ifndef GC_CHECK_EDGE_H
#define GC_CHECK_EDGE_H

#include "gc/check/text.h"
#include "gc/runtime/heap.h"

enum strength {
    STRENGTH_STRONG,
    STRENGTH_KEY, /* this and the next are an ephemeron's: strong until a full collection decides */
    STRENGTH_VALUE,
    STRENGTH_WEAK,
};

/* A slot that a tracer was told of. */
struct edge {
    const neap_object *holder; /* null for a root */
    const neap_word *slot;
    neap_repr repr;
    enum strength strength;
    uintptr_t target;
    uintptr_t key; /* what the key holds, if this is an ephemeron's value */
};

/* A tracer that tells `visit` of each edge, until that returns false. */
struct walker {
    neap_tracer tracer;
    bool (*visit)(struct walker *walker, const struct edge *edge);
    bool visits_empty; /* slots too, whose target is zero */
    bool is_done;
    uint64_t work; /* slots that were read */
};

struct walker walker_for(struct mutator *m, bool (*visit)(struct walker *, const struct edge *));
/* The `slots` of a walker's class. */
void walk_strong(neap_tracer *tracer, neap_slots slots);

static inline const neap_layout *layout_of(const struct mutator *m, const neap_object *object) {
    return &object_layout(&m->heap->layouts, object)->public;
}

/* With its header. */
static inline size_t words_of(const struct mutator *m, const neap_object *object) {
    return object_words(&m->heap->layouts, neap_object_header(object));
}

static inline bool leads_into_heap(const struct mutator *m, uintptr_t reference) {
    return reference_offset(map_of(m), reference) < map_of(m)->object_bytes;
}

/* Which word from `first` on `slot` is. It is huge for a slot that lies below. */
static inline size_t word_index(const void *first, const neap_word *slot) {
    return ((uintptr_t)slot - (uintptr_t)first) / sizeof *slot;
}

/* "'Pair' at 0x..." */
struct phrase name_object(const struct mutator *m, const neap_object *object);
/* The dotted path to word `index` among some fields. It is empty if none covers that word. */
struct phrase name_field(const neap_layout_spec *spec, size_t index);
/* "field 'left'", "element 3" or "word 2", for a word of a payload. */
struct phrase name_word(const neap_layout *layout, size_t index);
/* A field and its object, a local and its function, or the kind of root. With `describes`, the
 * function goes by what the client says of the frame. */
struct phrase name_slot(struct mutator *m, const struct edge *edge, neap_slots handed,
                        bool describes);

/* What the client says of one of a fiber's frames. */
neap_frame_place frame_place(const struct fiber *fiber, const neap_frame *frame);
/* "name (source:line)", without the parts that are null or zero. */
struct phrase name_place(const char *name, const char *source, uint32_t line);

/* The fiber that `object` is, or null. */
const struct fiber *as_fiber(const struct mutator *m, const neap_object *object);

/* The fiber among whose frames the edge's slot lies, or null. */
static inline const struct fiber *edge_stack(const struct mutator *m, const struct edge *edge) {
    const struct fiber *const fiber = as_fiber(m, edge->holder);
    return fiber != NULL && edge->slot != (const neap_word *)&fiber->public.owner ? fiber : NULL;
}

/* Whether word `index` of a fiber's stack is of a frame that has run since a minor collection. */
static inline bool stack_word_ran(const struct fiber *fiber, size_t index) {
    return fiber->ran && index >= frame_base(&fiber->public.frames[fiber->watermark]);
}

static inline bool slots_hold(neap_slots slots, const neap_word *slot) {
    return word_index(slots.words, slot) < slots.count * neap_repr_stride(slots.repr);
}

#endif
