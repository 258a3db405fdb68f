/* Shapes: the ordered set of field names that a table has, shared by all tables built alike.
 *
 * Shapes form a tree in which each adds one name to its parent. Their names never change and they
 * live as long as the state, so code caches their addresses freely. Their total size is bounded:
 * once that is spent, or a table has MAX_FIELDS, further names go to its hash part.
 */
#ifndef VM_SHAPE_H
#define VM_SHAPE_H

#include "vm/string.h"

enum {
    MAX_FIELDS = 512,
    NO_FIELD = UINT16_MAX
};

typedef struct NameBucket {
    String *name;
    uint32_t hash;
    uint32_t index;
} NameBucket;

/* The names along one path of the tree. Each shape on it sees its own prefix. */
typedef struct Names {
    NameBucket *buckets; /* linear probing, at most half full */
    uint32_t mask;
    uint32_t count;
    String **in_order;
    struct Names *next;
} Names;

struct Shape {
    uint64_t filter; /* has name_bit of each name */
    const Shape *parent;
    Names *names;
    uint32_t events;      /* bit e: it has the name of Event e */
    uint16_t count;       /* of fields */
    uint16_t index_field; /* that of __index, or NO_FIELD */
    uint16_t expected;    /* the count that tables of this shape go on to reach */
    uint16_t growths;     /* of fields, by tables as they took this shape; wraps */
    String *name;         /* the last */
    Shape *next_in_bucket;
};

/* What an empty cache holds. No table has it. */
extern const Shape shape_none;

/* `name` has been hashed. */
VM_INLINE uint64_t name_bit(const String *name) {
    return (uint64_t)1 << (name->hash >> 26);
}

/* The field with an interned name, or NO_FIELD. */
VM_INLINE uint32_t shape_find(const Shape *shape, const String *name) {
    const Names *names = shape->names;
    for (uint32_t at = name->hash >> 1;; at++) {
        const NameBucket *bucket = &names->buckets[at & names->mask];
        if (LIKELY(bucket->name == name)) {
            return bucket->index < shape->count ? bucket->index : NO_FIELD;
        }
        if (!bucket->name) {
            return NO_FIELD;
        }
    }
}

/* The same for any string. */
VM_INLINE uint32_t shape_find_text(const Shape *shape, String *text) {
    uint32_t hash = string_hash(text);
    if (!(shape->filter & name_bit(text))) {
        return NO_FIELD;
    }
    const Names *names = shape->names;
    for (uint32_t at = hash;; at++) {
        const NameBucket *bucket = &names->buckets[at & names->mask];
        if (!bucket->name) {
            return NO_FIELD;
        }
        if (bucket->hash == hash && string_equal(bucket->name, text)) {
            return bucket->index < shape->count ? bucket->index : NO_FIELD;
        }
    }
}

/* Where a field's name came from. Computed keys may be endless, so they get fewer new shapes. */
typedef enum NameOrigin {
    NAME_CONSTANT,
    NAME_COMPUTED
} NameOrigin;

/* `shape` and then an interned name that it lacks, or null if the name must go to the hash part. */
const Shape *shape_extend(Vm *vm, const Shape *shape, String *name, NameOrigin origin);

/* How many fields to make room for, in a table that is full as it takes this shape. */
uint32_t shape_forecast(const Shape *grown);

/* The shape of tables that keep everything in their hash part. It cannot be extended. */
const Shape *shape_sealed(const Vm *vm);

void shapes_create(Vm *vm);
void shapes_destroy(Vm *vm);

#endif
