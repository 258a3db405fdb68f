/* Tables: finding the part that a key belongs to, fields, traversal and weakness. */
#include "vm/error.h"
#include "vm/hash.h"
#include "vm/number.h"

enum {
    EXACT_FIELDS = 8 /* up to this many, a table gets just the room that it is expected to use */
};

typedef enum Part {
    PART_ARRAY,
    PART_FIELDS,
    PART_HASH
} Part;

static Value entry_value(const Entry *entry) {
    return entry ? value_load(&entry->value) : value_nil();
}

VM_INLINE uint32_t find_field(const Table *table, String *key) {
    return table->shape->count == 0 ? NO_FIELD : shape_find_text(table->shape, key);
}

/* A float with an integer's value is that integer as a key. */
VM_INLINE Value normalise(Value key) {
    int64_t integer = 0;
    return number_to_integer(key, &integer) ? value_integer(integer) : key;
}

Value table_get_string(const Table *table, String *key) {
    const Value *slot = table_find_string(table, key);
    return slot ? value_load(slot) : value_nil();
}

Value table_get(Vm *vm, const Table *table, Value key) {
    if (key.tag == TAG_STRING) {
        return table_get_string(table, key.as.string);
    }
    key = normalise(key);
    if (key.tag == TAG_INTEGER) {
        return table_get_integer(table, key.as.integer);
    }
    bool possible = table->hash && !value_is_nil(key);
    return possible ? entry_value(hash_find(vm, table->hash, key)) : value_nil();
}

void table_add_field(Vm *vm, Table *table, const Shape *shape, Value value) {
    uint32_t last = shape->count - 1U;
    if (last < table->field_capacity) {
        heap_store(vm, &table->fields[last], value);
        table->shape = shape;
        return;
    }
    uint32_t capacity = shape_forecast(shape);
    if (last >= EXACT_FIELDS && capacity < last + last / 2) {
        capacity = last + last / 2;
    }
    Value *fields = heap_allocate_values(vm, capacity);
    for (uint32_t i = 0; i < last; i++) {
        value_copy(&fields[i], &table->fields[i]);
    }
    value_store(&fields[last], value);
    for (uint32_t i = last + 1; i < capacity; i++) {
        value_store(&fields[i], value_nil());
    }
    HEAP_STORE_POINTER(vm, table->fields, fields);
    table->field_capacity = (uint16_t)capacity;
    table->shape = shape;
}

/* The table's shape with `key` added, or null. A computed key becomes a field only if the program
 * also spells it out somewhere, and the table is not already serving as a dictionary. */
static const Shape *extended_shape(Vm *vm, const Table *table, String *key, NameOrigin origin) {
    if (origin == NAME_COMPUTED && table->hash) {
        return NULL;
    }
    String *name = string_is_interned(key) ? key : string_find_interned(vm, key);
    return name ? shape_extend(vm, table->shape, name, origin) : NULL;
}

void table_set_string(Vm *vm, Table *table, String *key, Value value, NameOrigin origin) {
    uint32_t field = find_field(table, key);
    if (field != NO_FIELD) {
        heap_store(vm, &table->fields[field], value);
        return;
    }
    if ((table->flags & TABLE_METATABLE) && string_equal(key, vm->events[EVENT_MODE])) {
        vm->modes_changed = true;
    }
    Entry *entry = table->hash ? hash_find_string(table->hash, key) : NULL;
    if (entry) {
        hash_assign(vm, table->hash, entry, value);
        return;
    }
    /* `object.name = nil` still takes a field, so that objects built alike keep one shape. */
    bool wanted = origin == NAME_CONSTANT || !value_is_nil(value);
    const Shape *shape = wanted ? extended_shape(vm, table, key, origin) : NULL;
    if (shape) {
        table_add_field(vm, table, shape, value);
    } else if (!value_is_nil(value)) {
        hash_add(vm, table, value_string(key), value);
    }
}

void table_set(Vm *vm, Table *table, Value key, Value value) {
    if (key.tag == TAG_STRING) {
        table_set_string(vm, table, key.as.string, value, NAME_COMPUTED);
        return;
    }
    key = normalise(key);
    if (key.tag == TAG_INTEGER) {
        table_set_integer(vm, table, key.as.integer, value);
    } else if (value_is_nil(key) || (key.tag == TAG_FLOAT && isnan(key.as.number))) {
        error_runtime(vm, "table index is %s", value_is_nil(key) ? "nil" : "NaN");
    } else {
        table_set_hashed(vm, table, key, value);
    }
}

Value table_get_named(Vm *vm, const Table *table, const char *name) {
    return table_get_string(table, string_intern(vm, name, strlen(name)));
}

void table_set_named(Vm *vm, Table *table, const char *name, Value value) {
    table_set_string(vm, table, string_intern(vm, name, strlen(name)), value, NAME_CONSTANT);
}

static Cursor cursor_at(Part part, size_t offset) {
    return (Cursor)part << 32 | offset;
}

VM_INLINE bool yield_pair(Cursor *cursor, Part part, uint32_t offset, Value *pair, Value key,
                          Value value) {
    if (value_is_nil(value)) {
        return false;
    }
    *cursor = cursor_at(part, offset + 1);
    value_store(&pair[0], key);
    value_store(&pair[1], value);
    return true;
}

bool table_advance(const Table *table, Cursor *cursor, Value *pair) {
    Part part = (Part)(*cursor >> 32);
    uint32_t at = (uint32_t)*cursor;
    if (part == PART_ARRAY) {
        for (; at < table->count; at++) {
            if (yield_pair(cursor, part, at, pair, value_integer(at + 1),
                           table_element(table, at))) {
                return true;
            }
        }
        part = PART_FIELDS;
        at = 0;
    }
    if (part == PART_FIELDS) {
        for (const Shape *shape = table->shape; at < shape->count; at++) {
            Value name = value_string(shape->names->in_order[at]);
            if (yield_pair(cursor, part, at, pair, name, value_load(&table->fields[at]))) {
                return true;
            }
        }
        at = 0;
    }
    Hash *const hash = table->hash;
    /* A loop that empties a table by asking for its first key would otherwise be quadratic. */
    if (hash && at == 0) {
        for (at = hash->first; at < hash->used && value_is_nil(hash->entries[at].value); at++) {
        }
        hash->first = at;
    }
    for (; hash && at < hash->used; at++) {
        const Entry *entry = &hash->entries[at];
        if (yield_pair(cursor, PART_HASH, at, pair, entry_key(entry), value_load(&entry->value))) {
            return true;
        }
    }
    return false;
}

Cursor table_cursor_after(Vm *vm, const Table *table, Value key) {
    if (value_is_nil(key)) {
        return 0;
    }
    key = normalise(key);
    if (key.tag == TAG_INTEGER && key.as.bits - 1 < table_capacity(table)) {
        return cursor_at(PART_ARRAY, key.as.bits);
    }
    uint32_t field = key.tag == TAG_STRING ? find_field(table, key.as.string) : NO_FIELD;
    if (field != NO_FIELD) {
        return cursor_at(PART_FIELDS, field + 1);
    }
    const Entry *entry = table->hash ? hash_find(vm, table->hash, key) : NULL;
    if (!entry && key.tag == TAG_STRING && table->hash) {
        entry = hash_find_cleared(table->hash, key.as.string);
    }
    if (!entry) {
        error_runtime(vm, "invalid key to 'next'");
    }
    return cursor_at(PART_HASH, (size_t)(entry - table->hash->entries) + 1);
}

/* Only the hash part can be weak. Weak keys leave the other two alone: theirs are not objects. */
void table_set_weakness(Vm *vm, Table *table, uint32_t weakness) {
    if ((weakness & TABLE_WEAK_VALUES) && !(table->flags & TABLE_WEAK_VALUES)) {
        if (table->array.memory) {
            array_dissolve(vm, table);
        }
        const Shape *shape = table->shape;
        if (shape->count > 0) {
            hash_rebuild(vm, table, shape->count);
        }
        for (uint32_t i = 0; i < shape->count; i++) {
            table_set_hashed(vm, table, value_string(shape->names->in_order[i]), table->fields[i]);
        }
        table->shape = shape_sealed(vm);
        table->field_capacity = 0;
        HEAP_STORE_POINTER(vm, table->fields, NULL);
    }
    table->flags = (uint8_t)((table->flags & ~TABLE_WEAK) | weakness);
    if (table->hash && table->hash->weakness != weakness) {
        neap_store_whole(vm->mutator, table->hash);
        table->hash->weakness = (uint16_t)weakness;
    }
}
