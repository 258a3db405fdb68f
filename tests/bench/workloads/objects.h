// Objects as the runtimes of dynamic languages lay them out: a word of the runtime's own, a pointer
// to a class, and fields that each hold a number or an object.
//
// The peers get what a runtime on libgc would choose. Their NaN-boxes keep a pointer as a plain
// address and offset the doubles instead, and their buffers are objects in the heap.
//
// The functions here fold to one layout's code when `layout` is a constant.

#ifndef BENCH_WORKLOADS_OBJECTS_H
#define BENCH_WORKLOADS_OBJECTS_H

#include "tests/bench/bench.h"

typedef enum Layout {
    PLAIN,    // three references, which are null in place of a number
    TAGGED,   // three words, of which the odd ones are integers
    NANBOXED, // three doubles, some of whose NaNs stand for objects
    TAILED,   // NaN-boxed, with as many fields as its class says
    PAIRED,   // three words, each followed by its tag
    TRACED,   // as TAILED, but the fields lie in a malloc buffer, which a trace function reports
} Layout;

// X(name, layout)
#define LAYOUTS(X)                                                                                 \
    X(plain, PLAIN)                                                                                \
    X(tagged, TAGGED)                                                                              \
    X(nanboxed, NANBOXED)                                                                          \
    X(tailed, TAILED)                                                                              \
    X(paired, PAIRED)                                                                              \
    X(traced, TRACED)

enum {
    FIXED_FIELDS = 3
};

typedef uint64_t __attribute__((may_alias)) Word;

typedef struct Class {
    struct Class *parent;
    size_t field_count; // where the layout leaves a choice
} Class;
TYPE(class_type, Class, parent);

typedef struct Object {
    uint64_t serial;
    Class *class;
} Object;

typedef struct Fixed {
    Object head;
    Word fields[FIXED_FIELDS];
} Fixed;

typedef struct Tailed {
    Object head;
    Word fields[];
} Tailed;

typedef struct Paired {
    Object head;
    Word fields[2 * FIXED_FIELDS];
} Paired;

typedef struct Traced {
    Object head;
    Word *fields;
    size_t count;
} Traced;

#if defined(BENCH_STEP)

static const uint64_t box_bits = (uint64_t)0xfffc << 48;
static const uint64_t double_offset = 0;

INLINE bool box_is_object(Word word) {
    return word >= box_bits;
}

static inline void traced_trace(neap_object *object, neap_tracer *tracer) {
    const Traced *traced = object;
    neap_trace_slots(tracer,
                     neap_slots_of(traced->fields, (uint32_t)traced->count, NEAP_REPR_NANBOX));
}

static inline void traced_drop(neap_object *object) {
    free(((Traced *)object)->fields);
}

static inline size_t traced_owned_bytes(const neap_object *object) {
    return ((const Traced *)object)->count * sizeof(Word);
}

#define OBJECT_TYPE(handle, type, ...)                                                             \
    NEAP_DESCRIPTOR(handle##_descriptor, type, #handle, __VA_ARGS__);                              \
    NEAP_PAYLOAD(handle, type, handle##_descriptor)
#define CLASS_AND(type, ...)                                                                       \
    .fields = ((const neap_field[]){NEAP_REF_FIELD(type, head.class), __VA_ARGS__})
#define FIXED_TYPE(handle, type, stride, repr)                                                     \
    OBJECT_TYPE(handle, type,                                                                      \
                CLASS_AND(type, NEAP_FIELD(type, fields[0], repr),                                 \
                          NEAP_FIELD(type, fields[stride], repr),                                  \
                          NEAP_FIELD(type, fields[2 * stride], repr), NEAP_END_FIELDS))

FIXED_TYPE(plain_type, Fixed, 1, NEAP_REPR_REF);
FIXED_TYPE(tagged_type, Fixed, 1, NEAP_REPR_TAGGED);
FIXED_TYPE(nanboxed_type, Fixed, 1, NEAP_REPR_NANBOX);
FIXED_TYPE(paired_type, Paired, 2, NEAP_REPR_PAIRED);
OBJECT_TYPE(tailed_type, Tailed, CLASS_AND(Tailed, NEAP_END_FIELDS),
            NEAP_TAIL(Tailed, fields, NEAP_REPR_NANBOX));
OBJECT_TYPE(traced_type, Traced, CLASS_AND(Traced, NEAP_END_FIELDS),
            .operations = {
                .trace = traced_trace, .drop = traced_drop, .owned_bytes = traced_owned_bytes});

// It never collects.
INLINE Word *buffer_new(Heap *heap, size_t count) {
    Word *buffer = malloc(count * sizeof(Word));
    if (buffer == NULL) {
        errx(EXIT_FAILURE, "out of memory");
    }
    neap_external_owned(heap, count * sizeof(Word));
    for (size_t i = 0; i < count; i++) {
        buffer[i] = 1; // a number; with zero, the compiler would call the slower calloc
    }
    return buffer;
}

INLINE void store_field(Heap *heap, Layout layout, Object *holder, Word *field, Word word) {
    static const neap_repr reprs[] = {[PLAIN] = NEAP_REPR_REF,
                                      [TAGGED] = NEAP_REPR_TAGGED,
                                      [NANBOXED] = NEAP_REPR_NANBOX,
                                      [TAILED] = NEAP_REPR_NANBOX,
                                      [PAIRED] = NEAP_REPR_PAIRED};
    if (BENCH_STEP == 1) {
        *field = word;
    } else if (layout == TRACED) {
        neap_store_whole(heap, holder);
        *field = word;
    } else {
        neap_store_word(heap, field, word, reprs[layout]);
    }
}

#else

static const uint64_t box_bits = 0;
static const uint64_t double_offset = (uint64_t)1 << 49;

INLINE bool box_is_object(Word word) {
    return word < double_offset;
}

TYPE(plain_type, Fixed, fields);
TYPE(tagged_type, Fixed, fields);
TYPE(nanboxed_type, Fixed, fields);
TYPE(paired_type, Paired, fields);
VECTOR_TYPE(tailed_type, Tailed, fields);
TYPE(traced_type, Traced, fields);

INLINE Word *buffer_new(Heap *heap, size_t count) {
    return allocate(heap, count * sizeof(Word), false, true);
}

#define store_field(heap, layout, holder, field, word) STORE(heap, *(field), word)

#endif

INLINE bool is_nanboxed(Layout layout) {
    return layout == NANBOXED || layout == TAILED || layout == TRACED;
}

INLINE Word box_number(uint32_t number) {
    const double real = number;
    uint64_t bits;
    memcpy(&bits, &real, sizeof bits);
    return bits + double_offset;
}

INLINE Word box_object(const Object *object) {
    return (uintptr_t)object | box_bits;
}

// Null for a number.
INLINE Object *unbox_object(Word word) {
    return box_is_object(word) ? (Object *)(word & ~box_bits) : NULL;
}

INLINE uint32_t unbox_number(Word word) {
    const uint64_t bits = word - double_offset;
    double real;
    memcpy(&real, &bits, sizeof real);
    return (uint32_t)real;
}

INLINE size_t field_count(Layout layout, const Class *class) {
    return layout == TAILED || layout == TRACED ? class->field_count : FIXED_FIELDS;
}

INLINE Word *field_at(Layout layout, Object *object, size_t index) {
    switch (layout) {
    case TAILED:
        return &((Tailed *)object)->fields[index];
    case PAIRED:
        return &((Paired *)object)->fields[2 * index];
    case TRACED:
        return &((Traced *)object)->fields[index];
    default:
        return &((Fixed *)object)->fields[index];
    }
}

INLINE Object *traced_new(Heap *heap, size_t count) {
    Traced *traced = ALLOC(heap, traced_type, 0);
    traced->fields = buffer_new(heap, count);
    traced->count = count;
    return &traced->head;
}

// Each field must be set before it is read. The class must be rooted.
INLINE Object *object_new(Heap *heap, Layout layout, Class *class, uint64_t serial) {
    Object *object = layout == PLAIN      ? &ALLOC(heap, plain_type, 0)->head
                     : layout == TAGGED   ? &ALLOC(heap, tagged_type, 0)->head
                     : layout == NANBOXED ? &ALLOC(heap, nanboxed_type, 0)->head
                     : layout == TAILED   ? &ALLOC(heap, tailed_type, class->field_count)->head
                     : layout == PAIRED   ? &ALLOC(heap, paired_type, 0)->head
                                          : traced_new(heap, class->field_count);
    *object = (Object){serial, class};
    return object;
}

INLINE void object_release(Layout layout, Object *object) {
    if (layout == TRACED) {
        release(((Traced *)object)->fields);
    }
    release(object);
}

INLINE void set_object(Heap *heap, Layout layout, Object *holder, size_t index, Object *object) {
    Word *field = field_at(layout, holder, index);
    if (layout == PAIRED) {
        field[1] = 1;
    }
    store_field(heap, layout, holder, field,
                is_nanboxed(layout) ? box_object(object) : (uintptr_t)object);
}

INLINE void set_number(Layout layout, Object *holder, size_t index, uint32_t number) {
    Word *field = field_at(layout, holder, index);
    if (layout == PAIRED) {
        field[0] = number;
        field[1] = 0;
    } else if (layout == TAGGED) {
        *field = (Word)number << 1 | 1;
    } else {
        *field = layout == PLAIN ? 0 : box_number(number);
    }
}

// Null for a number.
INLINE Object *get_object(Layout layout, Object *holder, size_t index) {
    const Word *field = field_at(layout, holder, index);
    if (is_nanboxed(layout)) {
        return unbox_object(*field);
    }
    bool is_number = layout == PAIRED ? field[1] == 0 : layout == TAGGED && (*field & 1) != 0;
    return is_number ? NULL : (Object *)*field;
}

INLINE uint32_t get_number(Layout layout, Object *holder, size_t index) {
    const Word word = *field_at(layout, holder, index);
    return is_nanboxed(layout) ? unbox_number(word) : (uint32_t)(word >> (layout == TAGGED));
}

#endif
