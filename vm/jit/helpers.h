/* The C functions that traces call.
 *
 * None collects, runs Lua code or raises an error. One that fails has changed nothing and returns
 * zero; the trace then exits, and the interpreter does the operation again. A Value is two
 * operands, its payload first. ANY_NATIVE is the exception; see record_natives.c. */
#ifndef VM_JIT_HELPERS_H
#define VM_JIT_HELPERS_H

#include "vm/jit/ir.h"

#include <string.h>

typedef enum HelperTrait {
    HELPER_PURE = 1,
    HELPER_EFFECT = 2, /* it is called even if its result is not used */
    HELPER_MAY_FAIL = 4,
    HELPER_ALLOCATES = 8,
    HELPER_TAKES_JIT = 16, /* before its operands */
    HELPER_MAKES = HELPER_MAY_FAIL | HELPER_ALLOCATES | HELPER_TAKES_JIT,
    HELPER_CHANGES = HELPER_MAKES | HELPER_EFFECT,
} HelperTrait;

enum {
    WRITES_ELEMENTS = 1 << AREA_ARRAY | 1 << AREA_ELEMENT | 1 << AREA_HASH,
    WRITES_FIELDS = 1 << AREA_SHAPE | 1 << AREA_FIELD | 1 << AREA_HASH,
    WRITES_ALL = WRITES_ELEMENTS | WRITES_FIELDS | 1 << AREA_METATABLE | 1 << AREA_CELL,
};

/* X(name, function, type of result, traits, areas written). */
#define HELPERS(X)                                                                                 \
    X(FLOAT_MODULO, float_modulo, IR_FLOAT, HELPER_PURE, 0)                                        \
    X(POWER, power, IR_FLOAT, HELPER_PURE, 0)                                                      \
    X(SIN, sin, IR_FLOAT, HELPER_PURE, 0)                                                          \
    X(COS, cos, IR_FLOAT, HELPER_PURE, 0)                                                          \
    X(EXP, exp, IR_FLOAT, HELPER_PURE, 0)                                                          \
    X(LOG, log, IR_FLOAT, HELPER_PURE, 0)                                                          \
    X(TEXT_EQUAL, text_equal, IR_INT, HELPER_PURE, 0)                                              \
    X(TO_NUMBER, to_number, IR_VOID, HELPER_TAKES_JIT | HELPER_EFFECT, 0)                          \
    X(TEXT_ORDER, text_order, IR_INT, HELPER_TAKES_JIT, 0)                                         \
    X(PIN_TEXT, pin_text, IR_INT, HELPER_PURE | HELPER_TAKES_JIT, 0)                               \
    X(SUBSTRING, substring, IR_INT, HELPER_MAKES, 0)                                               \
    X(JOIN, join, IR_INT, HELPER_MAKES, 0)                                                         \
    X(APPEND, append, IR_INT, HELPER_CHANGES, 0)                                                   \
    X(TRUNCATE, text_truncate, IR_VOID, HELPER_EFFECT, 0)                                          \
    X(LENGTH, length_of, IR_INT, 0, 0)                                                             \
    X(FIND_STRING, find_string, IR_INT, 0, 0)                                                      \
    X(FIND_INTEGER, find_integer, IR_INT, HELPER_TAKES_JIT, 0)                                     \
    X(FIND, find, IR_INT, HELPER_TAKES_JIT, 0)                                                     \
    X(FIND_FIELD, find_field, IR_INT, HELPER_TAKES_JIT | HELPER_MAY_FAIL, 0)                       \
    X(ADVANCE, advance, IR_INT, HELPER_TAKES_JIT | HELPER_EFFECT, 0)                               \
    X(STORE_INTEGER, store_integer, IR_INT, HELPER_CHANGES, WRITES_ELEMENTS)                       \
    X(STORE_STRING, store_string, IR_INT, HELPER_CHANGES, WRITES_FIELDS)                           \
    X(STORE, store, IR_INT, HELPER_CHANGES, WRITES_ELEMENTS)                                       \
    X(STORE_FIELD, store_field, IR_INT, HELPER_CHANGES, WRITES_FIELDS)                             \
    X(STORE_LIST, store_list, IR_INT, HELPER_CHANGES, WRITES_ELEMENTS)                             \
    X(NATIVE, call_native, IR_INT, HELPER_CHANGES, 0)                                              \
    X(ANY_NATIVE, call_from_trace, IR_VOID, HELPER_EFFECT | HELPER_ALLOCATES, WRITES_ALL)

typedef enum Helper {
#define X(name, function, type, traits, writes) HELPER_##name,
    HELPERS(X)
#undef X
    HELPER_COUNT
} Helper;

typedef struct HelperInfo {
    const char *name;
    void (*function)(void);
    IrType type;
    uint32_t traits;
    uint32_t writes; /* a bit for each Area */
} HelperInfo;

extern const HelperInfo helpers[HELPER_COUNT];

/* Whether it can be pinned as a text whose bytes are its characters. */
int64_t pin_text(const Jit *jit, String *text);

/* Takes an accumulator back to an earlier length. */
void text_truncate(String *text, uint32_t length);

/* RETURN's slow path, which alone here may collect. Returns where the results now are. */
Value *return_slowly(neap_mutator *mutator, uint32_t count);

/* ALLOCATE's slow path: a dirty payload, or null. */
void *allocate_slowly(Vm *vm, uint64_t header, size_t bytes);

#endif
