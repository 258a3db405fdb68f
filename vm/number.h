/* Lua's numbers: conversions, and the arithmetic whose rules differ from C's. Nothing here
 * allocates, raises an error or looks at a metatable. */
#ifndef VM_NUMBER_H
#define VM_NUMBER_H

#include "vm/value.h"

#include <math.h>

/* In the order of their opcodes and events. */
typedef enum Operator {
    OPERATOR_ADD,
    OPERATOR_SUB,
    OPERATOR_MUL,
    OPERATOR_MOD,
    OPERATOR_POW,
    OPERATOR_DIV,
    OPERATOR_IDIV,
    OPERATOR_BAND,
    OPERATOR_BOR,
    OPERATOR_BXOR,
    OPERATOR_SHL,
    OPERATOR_SHR,
    OPERATOR_NEGATE,
    OPERATOR_BNOT,
} Operator;

enum {
    NUMBER_TEXT_SIZE = 48
};

/* Reads a numeral with optional sign and surrounding space, as `tonumber` does. Nil unless all
 * `length` bytes are used. */
Value number_parse(const char *text, size_t length);

/* Writes a number as `tostring` does, with a terminator, and returns the length. */
size_t number_format(Value number, char text[NUMBER_TEXT_SIZE]);

/* The result, or nil for an operand that is no number, an integer division by zero, or a bitwise
 * operand with no integer value. A unary operator takes its operand twice. */
Value number_arithmetic(Operator operation, Value left, Value right);

/* Exact comparisons of two numbers of either kind. */
bool number_less(Value left, Value right);
bool number_less_equal(Value left, Value right);

VM_INLINE bool operator_is_bitwise(Operator operation) {
    return operation >= OPERATOR_BAND && operation != OPERATOR_NEGATE;
}

/* False unless `number` is a whole number in range. */
VM_INLINE bool float_to_integer(double number, int64_t *integer) {
    if (!(number >= -0x1p63 && number < 0x1p63)) {
        return false;
    }
    *integer = (int64_t)number;
    return (double)*integer == number;
}

/* These two take numbers only; value_to_number converts strings as well. */
VM_INLINE bool number_to_integer(Value value, int64_t *integer) {
    if (LIKELY(value.tag == TAG_INTEGER)) {
        *integer = value.as.integer;
        return true;
    }
    return value.tag == TAG_FLOAT && float_to_integer(value.as.number, integer);
}

VM_INLINE double number_to_float(Value number) {
    return number.tag == TAG_FLOAT ? number.as.number : (double)number.as.integer;
}

/* `divisor` is not zero in these two. */
VM_INLINE int64_t integer_modulo(int64_t dividend, int64_t divisor) {
    if (UNLIKELY(divisor == -1)) {
        return 0;
    }
    int64_t rest = dividend % divisor;
    return rest != 0 && (rest ^ divisor) < 0 ? rest + divisor : rest;
}

VM_INLINE int64_t integer_floor_divide(int64_t dividend, int64_t divisor) {
    if (UNLIKELY(divisor == -1)) {
        return (int64_t)(0 - (uint64_t)dividend);
    }
    return dividend / divisor - ((dividend ^ divisor) < 0 && dividend % divisor != 0);
}

/* A negative count shifts right. */
VM_INLINE int64_t integer_shift_left(int64_t integer, int64_t count) {
    if (count <= -64 || count >= 64) {
        return 0;
    }
    return (int64_t)(count < 0 ? (uint64_t)integer >> -count : (uint64_t)integer << count);
}

VM_INLINE int64_t integer_shift_right(int64_t integer, int64_t count) {
    return integer_shift_left(integer, (int64_t)(0 - (uint64_t)count));
}

double float_modulo(double dividend, double divisor);

VM_INLINE double float_power(double base, double exponent) {
    return exponent == 2 ? base * base : pow(base, exponent);
}

/* These two are number_arithmetic for operands of one kind. */
VM_INLINE Value integer_arithmetic(Operator operation, int64_t left, int64_t right) {
    uint64_t a = (uint64_t)left;
    uint64_t b = (uint64_t)right;
    switch (operation) {
    case OPERATOR_ADD:
        return value_make(TAG_INTEGER, a + b);
    case OPERATOR_SUB:
        return value_make(TAG_INTEGER, a - b);
    case OPERATOR_MUL:
        return value_make(TAG_INTEGER, a * b);
    case OPERATOR_MOD:
        return right == 0 ? value_nil() : value_integer(integer_modulo(left, right));
    case OPERATOR_IDIV:
        return right == 0 ? value_nil() : value_integer(integer_floor_divide(left, right));
    case OPERATOR_BAND:
        return value_make(TAG_INTEGER, a & b);
    case OPERATOR_BOR:
        return value_make(TAG_INTEGER, a | b);
    case OPERATOR_BXOR:
        return value_make(TAG_INTEGER, a ^ b);
    case OPERATOR_SHL:
        return value_integer(integer_shift_left(left, right));
    case OPERATOR_SHR:
        return value_integer(integer_shift_right(left, right));
    case OPERATOR_NEGATE:
        return value_make(TAG_INTEGER, 0 - a);
    default:
        return value_make(TAG_INTEGER, ~a);
    }
}

VM_INLINE double float_arithmetic(Operator operation, double left, double right) {
    switch (operation) {
    case OPERATOR_ADD:
        return left + right;
    case OPERATOR_SUB:
        return left - right;
    case OPERATOR_MUL:
        return left * right;
    case OPERATOR_MOD:
        return float_modulo(left, right);
    case OPERATOR_POW:
        return float_power(left, right);
    case OPERATOR_DIV:
        return left / right;
    case OPERATOR_IDIV:
        return floor(left / right);
    default:
        return -left;
    }
}

#endif
