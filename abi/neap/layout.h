/* Layouts: the description of one family of values, and the heap's table of them.
 *
 * A value has a static width or it lives in the heap. So a layout's `words` are what a value takes
 * in a frame or inside another payload, and that is one reference for every heap family. */
#ifndef NEAP_LAYOUT_H
#define NEAP_LAYOUT_H

#include <neap/base.h>

NEAP_BEGIN_DECLS

typedef enum neap_shape {
    NEAP_SHAPE_FREE,     /* no value: `len` reclaimed words */
    NEAP_SHAPE_WORD,     /* inline, one word */
    NEAP_SHAPE_STRUCT,   /* inline, its fields */
    NEAP_SHAPE_ENUM,     /* inline, a case index and then the fields of that case */
    NEAP_SHAPE_STR,      /* `len` bytes of text */
    NEAP_SHAPE_PACKED8,  /* `len` scalars of 1, */
    NEAP_SHAPE_PACKED16, /* 2 */
    NEAP_SHAPE_PACKED32, /* or 4 bytes */
    NEAP_SHAPE_ELEMENTS, /* a sequence of `len` elements */
    NEAP_SHAPE_MEMBERS,  /* a set of `len` elements */
    NEAP_SHAPE_ENTRIES,  /* a map of `len` pairs: an element, then a value */
    NEAP_SHAPE_RECORD,   /* fields, then `len` elements if it has an element */
    NEAP_SHAPE_BOXED,    /* a layout id, then the `len` words of a value of that layout */
} neap_shape;

/* A layout that holds an inline value takes on its ALIGN16 and BORN_STABLE. */
typedef enum neap_layout_flag {
    NEAP_LAYOUT_OPAQUE = 1,       /* rendered by name only */
    NEAP_LAYOUT_ALIGN16 = 2,      /* the payload is 16-byte aligned */
    NEAP_LAYOUT_BORN_STABLE = 4,  /* its objects never move */
    NEAP_LAYOUT_UNAUDITED = 8,    /* the checks accept foreign pointers in its references, and heap
                                     addresses in its scalars */
    NEAP_LAYOUT_LARGE_YOUNG = 16, /* even its large objects may be born young, and so move */
} neap_layout_flag;

/* Holds a value of `layout` or, if that is null, one value of `repr`. */
typedef struct neap_field {
    const char *name;
    uint32_t offset; /* in bytes, and a whole number of words */
    neap_repr repr;
    const neap_layout *layout;
} neap_field;

/* Offsets count from the start of the enum's value, whose first word is the case index. No word
 * may be a reference in one case and something else in another, and constructors zero the words
 * that their case does not use. So tracing never reads the index. */
typedef struct neap_case {
    const char *name;
    const neap_field *fields;
    uint32_t field_count;
} neap_case;

/* Each operation is optional, and none may allocate, store through the barrier or collect. For an
 * inline value, `object` is the address of its words. A Word, Struct or Enum with a trace, a drop
 * or owned_bytes is refused as a field, an element, a map's value, a boxed value and a frame's
 * locals. */
typedef struct neap_operations {
    /* Reports the references that the layout's words do not describe: see <neap/trace.h>. It must
     * accept a payload that is all zero. */
    void (*trace)(neap_object *object, neap_tracer *tracer);
    /* Releases what a dead object owns outside the heap. It may read no other object. */
    void (*drop)(neap_object *object);
    /* How much the object owns outside the heap, for the pacer. */
    size_t (*owned_bytes)(const neap_object *object);
    /* Writes as snprintf does, and returns the length of the whole text. */
    size_t (*format)(const neap_object *object, char *text, size_t capacity);
    bool (*equals)(const neap_object *left, const neap_object *right);
    uint64_t (*hash)(const neap_object *object);
    int (*compare)(const neap_object *left, const neap_object *right);
    /* A drop that is also given the `context` of the heap's hooks, such as the runtime's state. */
    void (*drop_with)(neap_object *object, void *context);
} neap_operations;

/* What a client asks to have registered. Registration copies everything that it points to. */
typedef struct neap_layout_spec {
    const char *name; /* qualified, as in "m.geometry.Point" */
    neap_shape shape;
    uint32_t flags; /* of neap_layout_flag */
    neap_repr repr; /* of a Word */
    /* The flattened words of a Struct, an Enum or a Record's fixed part. If `words` is null they
     * follow from the fields, padded with scalars to `word_count`. */
    uint32_t word_count;
    const neap_repr *words;
    const neap_field *fields;
    const neap_case *cases;
    uint32_t field_count;
    uint32_t case_count;
    const neap_layout *element;
    const neap_layout *value;   /* of Entries */
    uint32_t packed_bytes;      /* for a Record whose elements are scalars of 1, 2 or 4 bytes */
    neap_operations operations; /* a drop or owned_bytes implies NEAP_LAYOUT_BORN_STABLE */
} neap_layout_spec;

/* A registered layout. It lives, unchanged and at the same address, as long as its heap. */
struct neap_layout {
    uint64_t header;       /* of an object whose `len` is zero */
    uint64_t inline_bytes; /* header and fixed part, or a size that never fits inline */
    uint32_t stride_bytes; /* that each unit of `len` adds */
    uint32_t fixed_words;
    uint32_t id;
    uint32_t width;
    const neap_repr *words;                   /* `width` of them */
    const struct neap_descriptor *descriptor; /* that it was made from, or null */
    /* `spec.words` are the `fixed_words` words that start a payload, and are never null. */
    neap_layout_spec spec;
};

/* Layouts that every heap has. Each one's value here is also its id. */
typedef enum neap_builtin {
    NEAP_BUILTIN_FREE,
    NEAP_BUILTIN_INT,
    NEAP_BUILTIN_FLOAT,
    NEAP_BUILTIN_BOOL,
    NEAP_BUILTIN_REF, /* a Word of each representation that may hold a reference */
    NEAP_BUILTIN_FOREIGN,
    NEAP_BUILTIN_TAGGED,
    NEAP_BUILTIN_NANBOX,
    NEAP_BUILTIN_PAIRED, /* a Struct of the word and its tag */
    NEAP_BUILTIN_STR,
    NEAP_BUILTIN_BYTES, /* packed, one byte each */
    NEAP_BUILTIN_REFS,  /* Elements of NEAP_BUILTIN_REF */
    NEAP_BUILTIN_BOX,
    NEAP_BUILTIN_COUNT,
} neap_builtin;

enum {
    NEAP_MAX_LAYOUTS = 1 << 20,
    NEAP_MAX_LAYOUT_WORDS = 1 << 20, /* in a fixed part or one element */
};

/* The layout that the sweeper writes into a reclaimed run of words. */
NEAP_API neap_layout_spec neap_layout_free(void);
/* A one-word family. */
NEAP_API neap_layout_spec neap_layout_word(const char *name, neap_repr repr);
/* A family that lives in the heap, so that a value of it is one reference. */
NEAP_API neap_layout_spec neap_layout_object(const char *name, neap_shape shape);
/* An inline family whose words the caller has flattened. */
NEAP_API neap_layout_spec neap_layout_inline(const char *name, neap_shape shape,
                                             const neap_repr *words, uint32_t word_count);

/* Adds a layout to the table, at any time. Returns null with NEAP_BAD_LAYOUT, naming the layout and
 * the field, or for room. Never collects. */
NEAP_API const neap_layout *neap_layout_register(neap_mutator *mutator,
                                                 const neap_layout_spec *spec);

/* The layout with an id or a neap_builtin, or null if there is none. */
NEAP_API const neap_layout *neap_layout_at(const neap_mutator *mutator, uint32_t id);

/* How many words a value takes. */
NEAP_API uint32_t neap_layout_width(const neap_layout *layout);

/* Whether a value is the address of an object rather than inline words. The shape decides: a
 * Struct that is one reference wide is still inline, since that word is its field. */
NEAP_API bool neap_layout_is_one_address(const neap_layout *layout);

/* The payload of an object whose header says `len`, for a `len` that is known to be sound. */
NEAP_API uint32_t neap_layout_payload_words(const neap_layout *layout, uint32_t len);
/* The same for a length that a program chose. Returns false if no object can be that long. */
NEAP_API bool neap_layout_try_payload_words(const neap_layout *layout, size_t len, uint32_t *words);
/* The same where the layout alone decides. Returns false if `len` does. */
NEAP_API bool neap_layout_fixed_payload_words(const neap_layout *layout, uint32_t *words);

/* Whether an object of this layout can hold a reference at all. */
NEAP_API bool neap_layout_may_hold_refs(const neap_layout *layout);
/* The field of a Struct or Record with this name, or null. */
NEAP_API const neap_field *neap_layout_field(const neap_layout *layout, const char *name);
/* Finds the index of an Enum's case. Returns false if there is none of that name. */
NEAP_API bool neap_layout_case(const neap_layout *layout, const char *name, uint32_t *index);
NEAP_API bool neap_layout_is_opaque(const neap_layout *layout);
NEAP_API const char *neap_layout_name(const neap_layout *layout);
/* The name without its qualifiers: "Point" for "m.geometry.Point". */
NEAP_API const char *neap_layout_short_name(const neap_layout *layout);

/* The size rule, which every other computation of a size calls. It cannot overflow. */
NEAP_INLINE uint64_t neap_run_words(uint32_t stride_bytes, uint32_t len) {
    return ((uint64_t)stride_bytes * len + 7) / 8;
}

NEAP_END_DECLS

#endif
