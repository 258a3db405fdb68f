/* A table's hash part, for table.c and array.c. Float keys arrive only if they are not whole. */
#ifndef VM_HASH_H
#define VM_HASH_H

#include "vm/table.h"

VM_INLINE Value entry_key(const Entry *entry) {
    return value_make(entry->link & 0xFF, entry->key.bits);
}

/* The key's entry, which may have been removed, or null. `hash` is not null. */
Entry *hash_find(Vm *vm, const Hash *hash, Value key);
Entry *hash_find_integer(const Hash *hash, int64_t key);
Entry *hash_find_string(const Hash *hash, String *key);

VM_INLINE void hash_assign(Vm *vm, Hash *hash, Entry *entry, Value value) {
    heap_store(vm, &entry->value, value);
    if (value_is_nil(value)) {
        hash->removed |= entry->link & TAG_REFERENCE_BIT;
    }
}

VM_INLINE bool hash_is_full(const Hash *hash) {
    return !hash || hash->used == hash->capacity;
}

/* Rebuilds the part without its removed entries, and with room for `extra` more. */
void hash_rebuild(Vm *vm, Table *table, size_t extra);

/* Adds a key that has no entry, rebuilding if need be. */
void hash_add(Vm *vm, Table *table, Value key, Value value);

/* Moves the array's elements to the hash part, and leaves the table no array. */
void array_dissolve(Vm *vm, Table *table);

void hash_trace(neap_object *object, neap_tracer *tracer);

#endif
