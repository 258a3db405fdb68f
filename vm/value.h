/* Lua values.
 *
 * A value is two words: a payload, then a tag. Integers keep all 64 bits and nothing is boxed.
 * Tags with TAG_REFERENCE_BIT have a heap reference as their payload, which is how libneap tells
 * them apart. The payload of nil and of the booleans means nothing. Zeroed memory reads as nil.
 *
 * Values are passed and returned by value, in two registers. In memory they are read and written a
 * word at a time (value_load, value_store), since a 16-byte load of what was just stored as two
 * words stalls the processor.
 */
#ifndef VM_VALUE_H
#define VM_VALUE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Unoptimized, each inlined call keeps its own stack slots: MAX_C_DEPTH interpreters overflow. */
#ifdef __OPTIMIZE__
#define VM_INLINE static inline __attribute__((always_inline))
#else
#define VM_INLINE static inline
#endif
#define VM_COLD __attribute__((cold, noinline))
#define VM_PRINTF(string, first) __attribute__((format(printf, string, first)))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

typedef struct Cell Cell;
typedef struct Closure Closure;
typedef struct Coroutine Coroutine;
typedef struct Native Native;
typedef struct Proto Proto;
typedef struct Shape Shape;
typedef struct String String;
typedef struct Table Table;
typedef struct Userdata Userdata;
typedef struct Vm Vm;

typedef enum Tag {
    TAG_NIL,
    TAG_FALSE,
    TAG_TRUE,
    TAG_INTEGER,
    TAG_FLOAT,
    TAG_POINTER,       /* light userdata */
    TAG_PAIRS_CURSOR,  /* registers only: the position of a `for` over `next` */
    TAG_IPAIRS_CURSOR, /* registers only: marks a `for` over `ipairs` */
    TAG_STRING,
    TAG_TABLE,
    TAG_CLOSURE,
    TAG_NATIVE,
    TAG_USERDATA,
    TAG_COROUTINE,
    TAG_CELL,   /* registers only: a local variable that a closure captures */
    TAG_VALUES, /* registers only: results set aside while variables are closed */
    TAG_COUNT
} Tag;

enum {
    TAG_REFERENCE_BIT = 8
};

/* What `type` tells apart. */
typedef enum Type {
    TYPE_NIL,
    TYPE_BOOLEAN,
    TYPE_NUMBER,
    TYPE_STRING,
    TYPE_TABLE,
    TYPE_FUNCTION,
    TYPE_USERDATA,
    TYPE_THREAD,
    TYPE_COUNT
} Type;

typedef union Payload {
    uint64_t bits;
    int64_t integer;
    double number;
    void *pointer;
    String *string;
    Table *table;
    Closure *closure;
    Native *native;
    Userdata *userdata;
    Coroutine *coroutine;
    Cell *cell;
    struct Value *values;
} Payload;

typedef struct Value {
    Payload as;
    uint64_t tag;
} Value;

VM_INLINE Value value_make(uint64_t tag, uint64_t bits) {
    return (Value){.as.bits = bits, .tag = tag};
}

VM_INLINE Value value_load(const Value *slot) {
    return value_make(slot->tag, slot->as.bits);
}

/* For stack slots and fresh objects. Any other store into the heap goes through heap_store. */
VM_INLINE void value_store(Value *slot, Value value) {
    slot->as.bits = value.as.bits;
    slot->tag = value.tag;
}

VM_INLINE void value_copy(Value *to, const Value *from) {
    value_store(to, value_load(from));
}

VM_INLINE Value value_nil(void) {
    return value_make(TAG_NIL, 0);
}

VM_INLINE Value value_boolean(bool truth) {
    return value_make(TAG_FALSE + (uint64_t)truth, 0);
}

VM_INLINE Value value_integer(int64_t integer) {
    return value_make(TAG_INTEGER, (uint64_t)integer);
}

VM_INLINE Value value_float(double number) {
    return (Value){.as.number = number, .tag = TAG_FLOAT};
}

VM_INLINE Value value_pointer(void *pointer) {
    return value_make(TAG_POINTER, (uintptr_t)pointer);
}

VM_INLINE Value value_string(const String *string) {
    return value_make(TAG_STRING, (uintptr_t)string);
}

VM_INLINE Value value_table(const Table *table) {
    return value_make(TAG_TABLE, (uintptr_t)table);
}

VM_INLINE Value value_closure(const Closure *closure) {
    return value_make(TAG_CLOSURE, (uintptr_t)closure);
}

VM_INLINE Value value_native(const Native *native) {
    return value_make(TAG_NATIVE, (uintptr_t)native);
}

VM_INLINE Value value_userdata(const Userdata *userdata) {
    return value_make(TAG_USERDATA, (uintptr_t)userdata);
}

VM_INLINE Value value_coroutine(const Coroutine *coroutine) {
    return value_make(TAG_COROUTINE, (uintptr_t)coroutine);
}

VM_INLINE bool value_is_nil(Value value) {
    return value.tag == TAG_NIL;
}

VM_INLINE bool value_is_truthy(Value value) {
    return value.tag > TAG_FALSE;
}

VM_INLINE bool value_is_boolean(Value value) {
    return value.tag - TAG_FALSE <= TAG_TRUE - TAG_FALSE;
}

VM_INLINE bool value_is_number(Value value) {
    return value.tag - TAG_INTEGER <= TAG_FLOAT - TAG_INTEGER;
}

VM_INLINE bool value_is_function(Value value) {
    return value.tag - TAG_CLOSURE <= TAG_NATIVE - TAG_CLOSURE;
}

VM_INLINE bool value_is_reference(Value value) {
    return (value.tag & TAG_REFERENCE_BIT) != 0;
}

VM_INLINE Type value_type(Value value) {
    static const uint8_t types[TAG_COUNT] = {
        [TAG_FALSE] = TYPE_BOOLEAN,     [TAG_TRUE] = TYPE_BOOLEAN,     [TAG_INTEGER] = TYPE_NUMBER,
        [TAG_FLOAT] = TYPE_NUMBER,      [TAG_POINTER] = TYPE_USERDATA, [TAG_STRING] = TYPE_STRING,
        [TAG_TABLE] = TYPE_TABLE,       [TAG_CLOSURE] = TYPE_FUNCTION, [TAG_NATIVE] = TYPE_FUNCTION,
        [TAG_USERDATA] = TYPE_USERDATA, [TAG_COROUTINE] = TYPE_THREAD,
    };
    return (Type)types[value.tag];
}

/* "nil", "boolean", and so on. */
const char *type_name(Type type);

#endif
