/* Number conversions and arithmetic. */
#include "vm/number.h"

#include <ctype.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_NUMERAL = 200
};

static bool is_space(char c) {
    return c == ' ' || (c >= '\t' && c <= '\r');
}

/* Decimal integers that overflow are floats; hexadecimal ones wrap. */
static Value parse_integer(const char *at, const char *end) {
    bool negative = *at == '-';
    at += negative || *at == '+';
    bool hexadecimal = end - at > 2 && at[0] == '0' && (at[1] | 0x20) == 'x';
    at += hexadecimal ? 2 : 0;
    if (at == end) {
        return value_nil();
    }
    uint64_t magnitude = 0;
    for (; at < end; at++) {
        unsigned digit = (unsigned)(*at - '0');
        if (hexadecimal && isxdigit((unsigned char)*at)) {
            magnitude = magnitude * 16 + (digit < 10 ? digit : (unsigned)((*at | 0x20) - 'a' + 10));
        } else if (digit < 10 && magnitude <= INT64_MAX / 10 &&
                   magnitude * 10 + digit <= (uint64_t)INT64_MAX + negative) {
            magnitude = magnitude * 10 + digit;
        } else {
            return value_nil();
        }
    }
    return value_integer((int64_t)(negative ? 0 - magnitude : magnitude));
}

/* Digits and a point, few enough that both terms of the division are exact. */
static Value parse_short_decimal(const char *at, const char *end) {
    bool negative = *at == '-';
    at += negative;
    if (end - at < 2 || end - at > 16) {
        return value_nil();
    }
    int64_t digits = 0;
    int64_t scale = 0;
    for (; at < end; at++) {
        if (*at >= '0' && *at <= '9') {
            digits = digits * 10 + (*at - '0');
            scale *= 10;
        } else if (*at == '.' && scale == 0) {
            scale = 1;
        } else {
            return value_nil();
        }
    }
    if (scale == 0) {
        return value_nil();
    }
    double number = (double)digits / (double)scale;
    return value_float(negative ? -number : number);
}

static Value parse_float(const char *text, size_t length) {
    char small[MAX_NUMERAL + 1];
    char *copy = length <= MAX_NUMERAL ? small : malloc(length + 1);
    if (!copy) {
        return value_nil();
    }
    memcpy(copy, text, length);
    copy[length] = '\0';
    char *point = strchr(copy, '.');
    if (point) {
        *point = localeconv()->decimal_point[0];
    }
    char *end = copy;
    /* strtod would take "inf" and "nan". */
    double number = strpbrk(copy, "nN") ? 0 : strtod(copy, &end);
    bool whole = end == copy + length;
    if (copy != small) {
        free(copy);
    }
    return whole ? value_float(number) : value_nil();
}

Value number_parse(const char *text, size_t length) {
    const char *end = text + length;
    while (text < end && is_space(*text)) {
        text++;
    }
    while (text < end && is_space(end[-1])) {
        end--;
    }
    if (text == end || (*text > '9')) {
        return value_nil();
    }
    Value number = parse_integer(text, end);
    if (value_is_nil(number)) {
        number = parse_short_decimal(text, end);
    }
    return value_is_nil(number) ? parse_float(text, (size_t)(end - text)) : number;
}

/* Writes `magnitude`, with a point before its last `decimals` digits if that is not zero. */
static size_t format_digits(uint64_t magnitude, bool negative, int decimals, char *text) {
    char digits[NUMBER_TEXT_SIZE];
    char *end = digits + NUMBER_TEXT_SIZE / 2;
    char *at = end;
    if (decimals > 0) {
        for (; decimals > 0; decimals--) {
            *--at = (char)('0' + magnitude % 10);
            magnitude /= 10;
        }
        *--at = localeconv()->decimal_point[0];
    }
    do {
        *--at = (char)('0' + magnitude % 10);
        magnitude /= 10;
    } while (magnitude != 0);
    if (negative) {
        *--at = '-';
    }
    size_t length = (size_t)(end - at);
    memcpy(text, at, NUMBER_TEXT_SIZE / 2);
    text[length] = '\0';
    return length;
}

size_t number_format(Value number, char text[NUMBER_TEXT_SIZE]) {
    if (number.tag == TAG_INTEGER) {
        bool negative = number.as.integer < 0;
        return format_digits(negative ? 0 - number.as.bits : number.as.bits, negative, 0, text);
    }
    /* A float that is the nearest to a decimal of at most 14 digits prints as that decimal. */
    double magnitude = fabs(number.as.number);
    if (magnitude >= 1e-4 && magnitude < 1e9) {
        uint64_t scaled = (uint64_t)(magnitude * 1e5 + 0.5);
        if ((double)scaled / 1e5 == magnitude) {
            int decimals = 5;
            for (; decimals > 1 && scaled % 10 == 0; decimals--) {
                scaled /= 10;
            }
            return format_digits(scaled, number.as.number < 0, decimals, text);
        }
    }
    size_t length = (size_t)snprintf(text, NUMBER_TEXT_SIZE, "%.14g", number.as.number);
    if (text[strspn(text, "-0123456789")] == '\0') {
        text[length++] = localeconv()->decimal_point[0];
        text[length++] = '0';
        text[length] = '\0';
    }
    return length;
}

double float_modulo(double dividend, double divisor) {
    int64_t whole_dividend = 0;
    int64_t whole_divisor = 0;
    if (dividend > 0 && divisor > 0 && float_to_integer(dividend, &whole_dividend) &&
        float_to_integer(divisor, &whole_divisor)) {
        return (double)(whole_dividend % whole_divisor);
    }
    double rest = fmod(dividend, divisor);
    return (rest > 0 && divisor < 0) || (rest < 0 && divisor > 0) ? rest + divisor : rest;
}

Value number_arithmetic(Operator operation, Value left, Value right) {
    if (operator_is_bitwise(operation)) {
        int64_t a = 0;
        int64_t b = 0;
        bool whole = number_to_integer(left, &a) && number_to_integer(right, &b);
        return whole ? integer_arithmetic(operation, a, b) : value_nil();
    }
    if (!value_is_number(left) || !value_is_number(right)) {
        return value_nil();
    }
    if (left.tag == TAG_INTEGER && right.tag == TAG_INTEGER && operation != OPERATOR_POW &&
        operation != OPERATOR_DIV) {
        return integer_arithmetic(operation, left.as.integer, right.as.integer);
    }
    return value_float(float_arithmetic(operation, number_to_float(left), number_to_float(right)));
}

/* Negative, zero or positive as `left` is below, at or above `right`; NaN if they have no order. */
static double compare(Value left, Value right) {
    double a = number_to_float(left);
    double b = number_to_float(right);
    if (a != b) {
        return a - b;
    }
    /* Equal once rounded, so an operand that is no integer in range is at least 2^63 in size. */
    int64_t whole_left = 0;
    int64_t whole_right = 0;
    bool left_fits = number_to_integer(left, &whole_left);
    bool right_fits = number_to_integer(right, &whole_right);
    if (left_fits && right_fits) {
        return (whole_left > whole_right) - (whole_left < whole_right);
    }
    return (int)right_fits - (int)left_fits;
}

bool number_less(Value left, Value right) {
    return compare(left, right) < 0;
}

bool number_less_equal(Value left, Value right) {
    return compare(left, right) <= 0;
}
