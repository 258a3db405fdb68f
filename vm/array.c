/* A table's array part: growing it, widening it, and choosing between it and the hash part.
 *
 * No integer from 1 to the capacity has a live entry in the hash part. Each function here allocates
 * before it changes anything, so a failure leaves the table whole. */
#include "vm/hash.h"

enum {
    FIRST_CAPACITY = 4,
    ALWAYS_DENSE = 64, /* an array up to this size grows however few elements it has left */
    MAX_CAPACITY_BITS = 30,
};

static size_t element_size(ArrayKind kind) {
    if (kind == ARRAY_VALUES) {
        return sizeof(Value);
    }
    if (kind == ARRAY_BOOL) {
        return sizeof(uint8_t);
    }
    return kind == ARRAY_INT32 ? sizeof(int32_t) : sizeof(Payload);
}

/* Elements from `filled` on are nil, if they can be. The caller writes the others. */
static void *allocate(Vm *vm, ArrayKind kind, uint32_t capacity, uint32_t filled) {
    if (kind == ARRAY_VALUES) {
        size_t bytes = capacity * sizeof(Value);
        if (bytes > NEAP_MAX_INLINE_BYTES) {
            return heap_allocate_zeroed(vm, LAYOUT_VALUES, capacity);
        }
        Value *values = heap_allocate_values(vm, capacity);
        for (uint32_t i = filled; i < capacity; i++) {
            value_store(&values[i], value_nil());
        }
        return values;
    }
    size_t size = element_size(kind);
    Layout layout = size == 8 ? LAYOUT_SCALARS64 : size == 4 ? LAYOUT_SCALARS32 : LAYOUT_SCALARS8;
    char *memory = heap_allocate(vm, layout, capacity, (capacity * size + 7) & ~(size_t)7);
    if (kind == ARRAY_BOOL) {
        memset(memory + filled, TAG_NIL, capacity - filled);
    }
    return memory;
}

void *array_allocate(Vm *vm, ArrayKind kind, uint32_t capacity) {
    return allocate(vm, kind, capacity, 0);
}

/* `kind` holds every element that there is. */
static void reallocate(Vm *vm, Table *table, ArrayKind kind, size_t capacity) {
    if (capacity > (size_t)1 << MAX_CAPACITY_BITS) {
        vm_out_of_memory(vm);
    }
    uint32_t count = table->count;
    void *memory = allocate(vm, kind, (uint32_t)capacity, count);
    if (kind == table->kind) {
        memcpy(memory, table->array.memory, count * element_size(kind));
    } else if (kind == ARRAY_VALUES) {
        for (uint32_t i = 0; i < count; i++) {
            value_store((Value *)memory + i, table_element(table, i));
        }
    } else {
        for (uint32_t i = 0; i < count; i++) {
            ((Payload *)memory)[i].integer = table->array.int32s[i];
        }
    }
    heap_outgrow(vm, table->array.memory, count * element_size(table->kind));
    table->kind = (uint8_t)kind;
    HEAP_STORE_POINTER(vm, table->array.memory, memory);
}

static ArrayKind present_kind(const Table *table) {
    return table->count == 0 ? ARRAY_NONE : table->kind;
}

static bool is_below(const Entry *entry, size_t capacity) {
    return entry_key(entry).tag == TAG_INTEGER && entry->key.bits - 1 < capacity &&
           !value_is_nil(entry->value);
}

/* Grows the array to at least `kind`, and takes over the hash part's keys that now belong in it. */
static void grow(Vm *vm, Table *table, ArrayKind kind, size_t capacity) {
    Hash *hash = table->hash;
    size_t arriving = 0;
    size_t end = 0;
    bool others = false;
    for (uint32_t i = 0; hash && i < hash->used; i++) {
        const Entry *entry = &hash->entries[i];
        if (is_below(entry, capacity)) {
            arriving++;
            end = entry->key.bits > end ? entry->key.bits : end;
            kind = array_kind_join(kind, array_kind_of(entry->value));
        } else {
            others |= !value_is_nil(entry->value);
        }
    }
    if (arriving == 0) {
        reallocate(vm, table, kind, capacity);
        return;
    }
    reallocate(vm, table,
               table->count + arriving == end || array_holds_nil(kind) ? kind : ARRAY_VALUES,
               capacity);
    for (uint32_t i = 0; i < hash->used; i++) {
        Entry *entry = &hash->entries[i];
        if (is_below(entry, capacity)) {
            table_try_store_element(vm, table, entry->key.bits - 1, entry->value);
            hash_assign(vm, hash, entry, value_nil());
        }
    }
    table->count = (uint32_t)end;
    if (!others) {
        heap_outgrow(vm, hash, hash->used * sizeof(Entry));
        HEAP_STORE_POINTER(vm, table->hash, NULL);
    }
}

static uint32_t count_present(const Table *table) {
    uint32_t present = table->count;
    for (uint32_t i = 0; array_holds_nil(table->kind) && i < table->count; i++) {
        present -= value_is_nil(table_element(table, i));
    }
    return present;
}

void array_dissolve(Vm *vm, Table *table) {
    hash_rebuild(vm, table, count_present(table) + 1);
    for (uint32_t i = 0; i < table->count; i++) {
        table_set_hashed(vm, table, value_integer(i + 1), table_element(table, i));
    }
    table->count = 0;
    table->kind = ARRAY_NONE;
    HEAP_STORE_POINTER(vm, table->array.memory, NULL);
}

static void set_within(Vm *vm, Table *table, uint32_t offset, Value value) {
    if (value_is_nil(value) && offset + 1 >= table->count) {
        if (offset + 1 == table->count) {
            table_try_store_element(vm, table, offset, value);
            table->count--;
        }
        return;
    }
    bool leaves_gap = offset > table->count && !array_holds_nil(table->kind);
    if (leaves_gap || !table_try_store_element(vm, table, offset, value)) {
        ArrayKind kind = array_kind_join(table->kind, array_kind_of(value));
        reallocate(vm, table, leaves_gap ? ARRAY_VALUES : kind, table_capacity(table));
        table_try_store_element(vm, table, offset, value);
    }
    table->count = offset >= table->count ? offset + 1 : table->count;
}

static uint32_t bit_length(uint64_t offset) {
    return offset == 0 ? 0 : 64 - (uint32_t)__builtin_clzll(offset);
}

/* The largest power of two that the array's elements, the hash part's integers and a new one at
 * `offset` would fill by more than half, if that is above the capacity; else zero. */
static size_t denser_capacity(const Table *table, uint64_t offset, uint32_t present) {
    uint32_t by_length[65] = {0};
    by_length[bit_length(offset)]++;
    const Hash *hash = table->hash;
    for (uint32_t i = 0; hash && i < hash->used; i++) {
        if (is_below(&hash->entries[i], (size_t)1 << MAX_CAPACITY_BITS)) {
            by_length[bit_length(hash->entries[i].key.bits - 1)]++;
        }
    }
    size_t best = 0;
    size_t total = present;
    size_t most = total + 1 + (hash ? hash->used : 0);
    for (uint32_t bits = 0; bits <= MAX_CAPACITY_BITS && (size_t)1 << bits < 2 * most; bits++) {
        total += by_length[bits];
        if (total > present && 2 * total > (size_t)1 << bits) {
            best = (size_t)1 << bits;
        }
    }
    return best > offset ? best : 0;
}

/* Grows the array to take in a new key if that pays. */
static void consider_growing(Vm *vm, Table *table, uint64_t offset, Value value) {
    size_t capacity = table_capacity(table);
    ArrayKind kind = array_kind_join(present_kind(table), array_kind_of(value));
    if (offset == capacity) {
        if (capacity <= ALWAYS_DENSE || count_present(table) >= capacity / 4) {
            grow(vm, table, kind, capacity < FIRST_CAPACITY ? FIRST_CAPACITY : 2 * capacity);
        } else {
            array_dissolve(vm, table);
        }
    } else if (hash_is_full(table->hash) && offset < (size_t)1 << MAX_CAPACITY_BITS &&
               denser_capacity(table, offset, table->count) != 0) {
        capacity = denser_capacity(table, offset, count_present(table));
        if (capacity != 0) {
            grow(vm, table, kind, capacity);
        }
    }
}

void table_set_integer_slow(Vm *vm, Table *table, int64_t index, Value value) {
    uint64_t offset = (uint64_t)index - 1;
    if (table->hash && table_try_set_hashed(vm, table, index, value)) {
        return;
    }
    if (offset >= table_capacity(table)) {
        /* Assigning to a key that is there must move nothing, since a traversal may be under way.
         */
        Entry *entry = table->hash ? hash_find_integer(table->hash, index) : NULL;
        if (entry) {
            hash_assign(vm, table->hash, entry, value);
            return;
        }
        if (value_is_nil(value)) {
            return;
        }
        if (!(table->flags & TABLE_WEAK_VALUES)) {
            consider_growing(vm, table, offset, value);
        }
        if (offset >= table_capacity(table)) {
            hash_add(vm, table, value_integer(index), value);
            return;
        }
    }
    set_within(vm, table, (uint32_t)offset, value);
}

void table_set_list(Vm *vm, Table *table, size_t offset, const Value *values, size_t count,
                    size_t capacity) {
    if (table->flags & TABLE_WEAK_VALUES) {
        for (size_t i = 0; i < count; i++) {
            table_set_integer(vm, table, (int64_t)(offset + i + 1), values[i]);
        }
        return;
    }
    if (count == 0) {
        return;
    }
    ArrayKind kind = offset > table->count ? ARRAY_VALUES : present_kind(table);
    for (size_t i = 0; i < count && kind != ARRAY_VALUES; i++) {
        kind = array_kind_join(kind, array_kind_of(values[i]));
    }
    size_t end = offset + count;
    if (end > table_capacity(table)) {
        grow(vm, table, kind, end > capacity ? end : capacity);
    } else if (array_kind_join(table->kind, kind) != table->kind) {
        reallocate(vm, table, array_kind_join(table->kind, kind), table_capacity(table));
    }
    for (size_t i = 0; i < count; i++) {
        table_try_store_element(vm, table, offset + i, value_load(&values[i]));
    }
    table->count = end > table->count ? (uint32_t)end : table->count;
}

void table_move_elements(Vm *vm, Table *table, size_t to_offset, size_t from_offset, size_t count) {
    if (count == 0) {
        return;
    }
    if (table->kind == ARRAY_VALUES) {
        neap_store_run(vm->mutator, value_slots(table->array.values + to_offset, count),
                       (const neap_word *)(table->array.values + from_offset));
        return;
    }
    size_t size = element_size(table->kind);
    char *bytes = table->array.memory;
    memmove(bytes + to_offset * size, bytes + from_offset * size, count * size);
}

/* `present` is zero or a key, and `absent` is not. */
static int64_t bisect(const Table *table, uint64_t present, uint64_t absent) {
    while (absent - present > 1) {
        uint64_t middle = present + (absent - present) / 2;
        if (value_is_nil(table_get_integer(table, (int64_t)middle))) {
            absent = middle;
        } else {
            present = middle;
        }
    }
    return (int64_t)present;
}

int64_t table_find_border(const Table *table) {
    uint64_t present = table->count;
    if (present > 0 && value_is_nil(table_element(table, present - 1))) {
        bool ends_in_one_nil = present > 1 && !value_is_nil(table_element(table, present - 2));
        return bisect(table, ends_in_one_nil ? present - 1 : 0, present);
    }
    if (present < table_capacity(table)) {
        return (int64_t)present;
    }
    uint64_t probe = present + 1;
    while (!value_is_nil(table_get_integer(table, (int64_t)probe))) {
        if (probe == INT64_MAX) {
            return INT64_MAX;
        }
        present = probe;
        probe = probe > INT64_MAX / 2 ? INT64_MAX : probe * 2;
    }
    return bisect(table, present, probe);
}
