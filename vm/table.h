/* Tables. Nothing here looks at a metamethod, or collects.
 *
 * A table has three parts, and a key is in at most one of them:
 * - Fields, for names: `shape` says which there are, and `fields` holds their values, nil included.
 * - The array, for the integers from 1 to its capacity. Those above `count` are nil. It holds bare
 *   numbers while all its elements are of one kind and none is nil, or bare tags while all are
 *   booleans or nil, and widens when they are not.
 * - The hash part, for all other keys, in the order of their insertion.
 * A table with weak values has only a hash part.
 */
#ifndef VM_TABLE_H
#define VM_TABLE_H

#include "vm/shape.h"

typedef enum ArrayKind {
    ARRAY_VALUES,              /* elements from `count` to the capacity are nil in memory too */
    ARRAY_INT64 = TAG_INTEGER, /* these two equal their elements' tag */
    ARRAY_FLOAT = TAG_FLOAT,
    ARRAY_INT32,
    ARRAY_BOOL, /* of tags, and likewise nil from `count` on */
    ARRAY_NONE, /* `array` is null */
} ArrayKind;

typedef enum TableFlag {
    TABLE_WEAK_KEYS = 1,
    TABLE_WEAK_VALUES = 2,
    TABLE_WEAK = TABLE_WEAK_KEYS | TABLE_WEAK_VALUES,
    TABLE_METATABLE = 4, /* it has been some table's metatable */
} TableFlag;

/* A removed entry has a nil value and keeps its key, weakly, so that a traversal can go on. */
typedef struct Entry {
    Value value;
    Payload key;
    uint64_t link; /* bits 0-7: the key's tag; 8-31: its hash; 32-63: the next in its chain */
} Entry;

/* Entries are numbered from 1 in chains. The heads of the chains follow the entries. */
typedef struct Hash {
    uint32_t capacity; /* a power of two */
    uint32_t used;
    uint32_t first;    /* the entries before this one are known to have been removed */
    uint16_t weakness; /* of TableFlag */
    uint16_t removed;  /* not zero if an entry whose key is a reference may have been removed */
    Entry entries[];
} Hash;

struct Table {
    const Shape *shape;
    uint32_t count;
    uint8_t kind;  /* an ArrayKind */
    uint8_t flags; /* of TableFlag */
    uint16_t field_capacity;
    Value *fields;
    union {
        void *memory; /* its capacity is its neap_object_len */
        Value *values;
        Payload *words;
        int32_t *int32s;
        uint8_t *tags;
    } array;
    Table *metatable;
    Hash *hash;
};

VM_INLINE bool array_holds_nil(ArrayKind kind) {
    return kind == ARRAY_VALUES || kind == ARRAY_BOOL;
}

VM_INLINE Table *table_new(Vm *vm) {
    Table *table = heap_allocate(vm, LAYOUT_TABLE, 0, sizeof(Table));
    *table = (Table){.shape = vm->empty_shape, .kind = ARRAY_NONE};
    return table;
}

/* The value at the index one above `offset`, which is below `count`. */
VM_INLINE Value table_element(const Table *table, size_t offset) {
    if (LIKELY(table->kind == ARRAY_VALUES)) {
        return value_load(&table->array.values[offset]);
    }
    if (table->kind == ARRAY_INT32) {
        return value_integer(table->array.int32s[offset]);
    }
    if (table->kind == ARRAY_BOOL) {
        return value_make(table->array.tags[offset], 0);
    }
    return value_make(table->kind, table->array.words[offset].bits);
}

/* Stores at an offset below the capacity and leaves `count` alone, or returns false if the array's
 * kind cannot hold the value. */
VM_INLINE bool table_try_store_element(Vm *vm, Table *table, size_t offset, Value value) {
    if (LIKELY(table->kind == ARRAY_VALUES)) {
        heap_store(vm, &table->array.values[offset], value);
    } else if (table->kind == ARRAY_INT32) {
        if (value.tag != TAG_INTEGER || value.as.integer != (int32_t)value.as.integer) {
            return false;
        }
        table->array.int32s[offset] = (int32_t)value.as.integer;
    } else if (table->kind == ARRAY_BOOL) {
        if (value.tag > TAG_TRUE) {
            return false;
        }
        table->array.tags[offset] = (uint8_t)value.tag;
    } else if (table->kind == value.tag) {
        table->array.words[offset] = value.as;
    } else {
        return false;
    }
    return true;
}

VM_INLINE uint32_t table_capacity(const Table *table) {
    return table->array.memory ? neap_object_len(table->array.memory) : 0;
}

/* The quick cases of table_set_integer: overwriting an element, and appending one that fits. */
VM_INLINE bool table_try_set_integer(Vm *vm, Table *table, int64_t index, Value value) {
    uint64_t offset = (uint64_t)index - 1;
    if (UNLIKELY(value_is_nil(value))) {
        return false;
    }
    if (LIKELY(offset < table->count)) {
        return table_try_store_element(vm, table, offset, value);
    }
    if (offset == table->count && offset < table_capacity(table) &&
        table_try_store_element(vm, table, offset, value)) {
        table->count++;
        return true;
    }
    return false;
}

/* These give nil for a key that is absent. */
Value table_get(Vm *vm, const Table *table, Value key);
Value table_get_string(const Table *table, String *key);
Value hash_get_integer(const Hash *hash, int64_t key);

VM_INLINE Value table_get_integer(const Table *table, int64_t index) {
    if (LIKELY((uint64_t)index - 1 < table->count)) {
        return table_element(table, (size_t)index - 1);
    }
    return table->hash ? hash_get_integer(table->hash, index) : value_nil();
}

/* Raises an error for a key of nil or NaN. */
void table_set(Vm *vm, Table *table, Value key, Value value);
void table_set_string(Vm *vm, Table *table, String *key, Value value, NameOrigin origin);
void table_set_integer_slow(Vm *vm, Table *table, int64_t index, Value value);

VM_INLINE void table_set_integer(Vm *vm, Table *table, int64_t index, Value value) {
    if (!table_try_set_integer(vm, table, index, value)) {
        table_set_integer_slow(vm, table, index, value);
    }
}

/* For C strings, which they intern. */
Value table_get_named(Vm *vm, const Table *table, const char *name);
void table_set_named(Vm *vm, Table *table, const char *name, Value value);

/* Sets the indices from `offset` + 1 to `count` values, nils included, which must not lie in the
 * table. If the array has to grow, it grows to at least `capacity`. */
void table_set_list(Vm *vm, Table *table, size_t offset, const Value *values, size_t count,
                    size_t capacity);

/* Moves `count` elements within the array, as memmove would. Both runs end at or below `count`. */
void table_move_elements(Vm *vm, Table *table, size_t to_offset, size_t from_offset, size_t count);

int64_t table_find_border(const Table *table);

/* A border, as `#` gives. */
VM_INLINE int64_t table_length(const Table *table) {
    uint32_t count = table->count;
    bool ends_in_nil = count > 0 && value_is_nil(table_element(table, count - 1));
    return LIKELY(!table->hash && !ends_in_nil) ? count : table_find_border(table);
}

/* A position in a traversal, which starts at zero: the part in the high half, an offset below. */
typedef uint64_t Cursor;

/* Writes the next key and value to pair[0] and pair[1] and advances, or returns false at the end.
 */
bool table_advance(const Table *table, Cursor *cursor, Value *pair);

/* The position just after `key`, or the start for nil. Raises an error if it is not a key. */
Cursor table_cursor_after(Vm *vm, const Table *table, Value key);

/* The rest is for the core. */

/* Stores a key that is no field or element straight into the hash part. */
void table_set_hashed(Vm *vm, Table *table, Value key, Value value);
/* Gives the table `shape`, a child of its own, with `value` as the new field. */
void table_add_field(Vm *vm, Table *table, const Shape *shape, Value value);
void table_set_weakness(Vm *vm, Table *table, uint32_t weakness);
/* An array of `capacity` elements, which are nil if it can hold nil and otherwise dirty. */
void *array_allocate(Vm *vm, ArrayKind kind, uint32_t capacity);

/* The narrowest kind that holds a value, and the narrowest that holds two kinds. */
VM_INLINE ArrayKind array_kind_of(Value value) {
    if (value.tag == TAG_INTEGER) {
        return value.as.integer == (int32_t)value.as.integer ? ARRAY_INT32 : ARRAY_INT64;
    }
    if (value.tag == TAG_FLOAT) {
        return ARRAY_FLOAT;
    }
    return value_is_boolean(value) ? ARRAY_BOOL : ARRAY_VALUES;
}

VM_INLINE ArrayKind array_kind_join(ArrayKind left, ArrayKind right) {
    if (left == right || left == ARRAY_NONE) {
        return right;
    }
    bool integers = (1U << left | 1U << right) == (1U << ARRAY_INT32 | 1U << ARRAY_INT64);
    return integers ? ARRAY_INT64 : ARRAY_VALUES;
}

#endif
