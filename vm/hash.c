/* The hash part: entries in order of insertion, chained from an index that follows them.
 *
 * An entry keeps 24 bits of its key's hash beside the tag. So a search compares one word before it
 * looks at a key, and a rebuild touches no key at all until the part has 2^24 chains. */
#include "vm/hash.h"

enum {
    KEPT_HASH_MASK = 0xFFFFFF,
    MAX_CAPACITY = 1 << 28
};

static uint32_t hash_of(Vm *vm, Value key) {
    if (key.tag == TAG_STRING) {
        return string_hash(key.as.string);
    }
    if (key.tag == TAG_INTEGER) {
        return hash_of_integer(key.as.bits);
    }
    if (value_is_reference(key)) {
        return neap_identity_hash(vm->mutator, key.as.pointer);
    }
    return (uint32_t)(((key.as.bits ^ key.as.bits >> 32) * golden_ratio) >> 32);
}

static Value canonical(Value key) {
    return value_is_boolean(key) ? value_make(key.tag, 0) : key;
}

Entry *hash_find(Vm *vm, const Hash *hash, Value key) {
    key = canonical(key);
    return hash_search(hash, key, hash_of(vm, key));
}

const Value *hash_find_field(const Hash *hash, String *name) {
    const Entry *entry = hash_find_string(hash, name);
    return entry ? &entry->value : NULL;
}

const Entry *hash_find_cleared(const Hash *hash, String *key) {
    return hash_search(hash, value_nil(), string_hash(key));
}

Value hash_get_integer(const Hash *hash, int64_t key) {
    const Entry *entry = hash_find_integer(hash, key);
    return entry ? value_load(&entry->value) : value_nil();
}

static Hash *hash_allocate(Vm *vm, size_t least) {
    if (least > MAX_CAPACITY) {
        vm_out_of_memory(vm);
    }
    uint32_t capacity = 2;
    while (capacity < least) {
        capacity *= 2;
    }
    size_t bytes = capacity * (sizeof(Entry) + CHAINS_PER_ENTRY * sizeof(uint32_t));
    Hash *hash = heap_allocate(vm, LAYOUT_HASH, (uint32_t)(bytes / 4), sizeof(Hash) + bytes);
    *hash = (Hash){.capacity = capacity};
    memset(hash_chain(hash, 0), 0, sizeof(uint32_t) * CHAINS_PER_ENTRY * capacity);
    return hash;
}

void hash_rebuild(Vm *vm, Table *table, size_t extra) {
    const Hash *old = table->hash;
    uint32_t used = old ? old->used : 0;
    size_t live = 0;
    for (uint32_t i = 0; i < used; i++) {
        live += !value_is_nil(old->entries[i].value);
    }
    /* After removals it needs slack, or a steady turnover would rebuild it at every insertion. */
    Hash *hash = hash_allocate(vm, live + extra + (live < used ? live / 2 + 1 : 0));
    hash->weakness = table->flags & TABLE_WEAK;
    for (uint32_t i = 0; i < used; i++) {
        const Entry *from = &old->entries[i];
        if (value_is_nil(from->value)) {
            continue;
        }
        Value key = entry_key(from);
        bool kept = CHAINS_PER_ENTRY * hash->capacity - 1 <= KEPT_HASH_MASK;
        Entry *to = hash_append(hash, key.tag, kept ? (uint32_t)from->link >> 8 : hash_of(vm, key));
        to->key = key.as;
        value_copy(&to->value, &from->value);
    }
    heap_outgrow(vm, table->hash, used * sizeof(Entry));
    HEAP_STORE_POINTER(vm, table->hash, hash);
}

void hash_add(Vm *vm, Table *table, Value key, Value value) {
    if (hash_is_full(table->hash)) {
        hash_rebuild(vm, table, 1);
    }
    key = canonical(key);
    Entry *entry = hash_append(table->hash, key.tag, hash_of(vm, key));
    neap_store_word(vm->mutator, (neap_word *)&entry->key, key.as.bits, NEAP_REPR_PAIRED);
    heap_store(vm, &entry->value, value);
}

void table_set_hashed(Vm *vm, Table *table, Value key, Value value) {
    Entry *entry = table->hash ? hash_find(vm, table->hash, key) : NULL;
    if (entry) {
        hash_assign(vm, table->hash, entry, value);
    } else if (!value_is_nil(value)) {
        hash_add(vm, table, key, value);
    }
}

/* The entry stays in its chain, with a key of nil that nothing matches. */
static void key_cleared(neap_object *holder, neap_word *slot) {
    (void)holder;
    Entry *entry = (Entry *)((char *)slot - offsetof(Entry, key));
    entry->link &= ~(uint64_t)0xFF;
    entry->key.bits = 0;
    value_store(&entry->value, value_nil());
}

static void value_cleared(neap_object *holder, neap_word *slot) {
    (void)holder;
    value_store((Value *)slot, value_nil());
}

static void named_value_cleared(neap_object *holder, neap_word *slot) {
    key_cleared(holder, (neap_word *)&((Entry *)slot)->key);
}

/* Strings are values, not objects: no weak table lets go of one. */
static bool is_object(Value value) {
    return value_is_reference(value) && value.tag != TAG_STRING;
}

static void trace_entry(Entry *entry, uint32_t weakness, neap_tracer *tracer) {
    static const neap_weakness weak_key = {NEAP_REPR_PAIRED, true, key_cleared};
    static const neap_weakness weak_value = {NEAP_REPR_PAIRED, false, value_cleared};
    static const neap_weakness named_value = {NEAP_REPR_PAIRED, false, named_value_cleared};
    neap_word *key = (neap_word *)&entry->key;
    neap_word *value = (neap_word *)&entry->value;
    if (value_is_nil(entry->value)) {
        if (value_is_reference(entry_key(entry))) {
            neap_trace_weak(tracer, key, &weak_key);
        }
        return;
    }
    bool key_is_weak = (weakness & TABLE_WEAK_KEYS) && is_object(entry_key(entry));
    bool value_is_weak = (weakness & TABLE_WEAK_VALUES) && is_object(entry->value);
    if (key_is_weak && !value_is_weak) {
        neap_trace_ephemeron(tracer, key, &weak_key, value, NEAP_REPR_PAIRED);
    } else if (!value_is_weak) {
        neap_trace_slots(tracer, value_slots(&entry->value, 2));
    } else if (entry_key(entry).tag == TAG_STRING) {
        /* The string goes in the same collection as the value that it named. */
        neap_trace_ephemeron(tracer, value, &named_value, key, NEAP_REPR_PAIRED);
    } else {
        neap_trace_weak(tracer, value, &weak_value);
        if (key_is_weak) {
            neap_trace_weak(tracer, key, &weak_key);
        } else {
            neap_trace_slots(tracer, neap_slots_of(key, 1, NEAP_REPR_PAIRED));
        }
    }
}

/* An entry reads as two values, since a key's tag is the low byte of the word after it. */
void hash_trace(neap_object *object, neap_tracer *tracer) {
    Hash *hash = object;
    neap_range range = neap_trace_range(tracer, hash->capacity);
    size_t end = range.end < hash->used ? range.end : hash->used;
    if (range.first >= end) {
        return;
    }
    if ((hash->weakness | hash->removed) == 0 || neap_tracer_is_moving(tracer)) {
        Value *first = &hash->entries[range.first].value;
        neap_trace_slots(tracer, value_slots(first, 2 * (end - range.first)));
        return;
    }
    for (size_t i = range.first; i < end; i++) {
        trace_entry(&hash->entries[i], hash->weakness, tracer);
    }
}
