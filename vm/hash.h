/* A table's hash part, for table.c and array.c. Float keys arrive only if they are not whole. */
#ifndef VM_HASH_H
#define VM_HASH_H

#include "vm/table.h"

enum {
    CHAINS_PER_ENTRY = 2
};

VM_INLINE Value entry_key(const Entry *entry) {
    return value_make(entry->link & 0xFF, entry->key.bits);
}

static const uint64_t golden_ratio = 0x9E3779B97F4A7C15U;

/* Neighbouring integers get neighbouring chains, which spares the cache. */
VM_INLINE uint32_t hash_of_integer(uint64_t bits) {
    return (uint32_t)bits + (uint32_t)(((bits >> 6) * golden_ratio) >> 32);
}

VM_INLINE uint32_t *hash_chain(const Hash *hash, uint32_t code) {
    return (uint32_t *)(hash->entries + hash->capacity) +
           (code & (CHAINS_PER_ENTRY * hash->capacity - 1));
}

VM_INLINE Entry *hash_search(const Hash *hash, Value key, uint32_t code) {
    uint32_t mark = code << 8 | (uint32_t)key.tag;
    for (uint64_t number = *hash_chain(hash, code); number != 0;) {
        Entry *entry = (Entry *)&hash->entries[number - 1];
        if ((uint32_t)entry->link == mark &&
            (key.tag == TAG_STRING ? string_equal(entry->key.string, key.as.string)
                                   : entry->key.bits == key.as.bits)) {
            return entry;
        }
        number = entry->link >> 32;
    }
    return NULL;
}

/* The key's entry, which may have been removed, or null. `hash` is not null. */
Entry *hash_find(Vm *vm, const Hash *hash, Value key);

VM_INLINE Entry *hash_find_integer(const Hash *hash, int64_t key) {
    return hash_search(hash, value_integer(key), hash_of_integer((uint64_t)key));
}

VM_INLINE Entry *hash_find_string(const Hash *hash, String *key) {
    return hash_search(hash, value_string(key), string_hash(key));
}

/* The same out of line, for code that seldom needs it. */
const Value *hash_find_field(const Hash *hash, String *name);

/* Where a table has a string key, or null. The larger part is the likelier, and is asked first. */
VM_INLINE const Value *table_find_string(const Table *table, String *key) {
    const uint32_t fields = table->shape->count;
    const Hash *hash = table->hash;
    const bool is_dictionary = hash && hash->used >= fields;
    const Entry *entry = is_dictionary ? hash_find_string(hash, key) : NULL;
    if (entry) {
        return &entry->value;
    }
    const uint32_t field = fields == 0 ? NO_FIELD : shape_find_text(table->shape, key);
    if (field != NO_FIELD) {
        return &table->fields[field];
    }
    return hash && !is_dictionary ? hash_find_field(hash, key) : NULL;
}

/* Where a string key was before a collection cleared its weak value, or null. */
const Entry *hash_find_cleared(const Hash *hash, String *key);

VM_INLINE void hash_assign(Vm *vm, Hash *hash, Entry *entry, Value value) {
    heap_store(vm, &entry->value, value);
    if (value_is_nil(value)) {
        hash->removed |= entry->link & TAG_REFERENCE_BIT;
    } else {
        hash->first = 0;
    }
}

VM_INLINE bool hash_is_full(const Hash *hash) {
    return !hash || hash->used == hash->capacity;
}

/* Links the next entry, whose key and value are the caller's to write. */
VM_INLINE Entry *hash_append(Hash *hash, uint64_t tag, uint32_t code) {
    uint32_t *head = hash_chain(hash, code);
    Entry *entry = &hash->entries[hash->used];
    entry->link = (uint64_t)*head << 32 | (uint32_t)(code << 8) | tag;
    *head = ++hash->used;
    return entry;
}

/* Rebuilds the part without its removed entries, and with room for `extra` more. */
void hash_rebuild(Vm *vm, Table *table, size_t extra);

/* Adds a key that has no entry, rebuilding if need be. */
void hash_add(Vm *vm, Table *table, Value key, Value value);

/* The quick cases of table_set_integer_slow for a table with a hash part, which allocate nothing.
 */
VM_INLINE bool table_try_set_hashed(Vm *vm, Table *table, int64_t index, Value value) {
    const uint64_t offset = (uint64_t)index - 1;
    if (offset <= table_capacity(table)) {
        return false;
    }
    Entry *entry = hash_find_integer(table->hash, index);
    if (entry) {
        hash_assign(vm, table->hash, entry, value);
    } else if (!value_is_nil(value)) {
        if (hash_is_full(table->hash)) {
            return false;
        }
        entry = hash_append(table->hash, TAG_INTEGER, hash_of_integer((uint64_t)index));
        entry->key.integer = index;
        heap_store(vm, &entry->value, value);
    }
    return true;
}

/* Moves the array's elements to the hash part, and leaves the table no array. */
void array_dissolve(Vm *vm, Table *table);

void hash_trace(neap_object *object, neap_tracer *tracer);

#endif
