/* string.format. Strings, integers and most uses of %f are written here, and the rest by printf. */
#include "vm/lib/arguments.h"

#include <ctype.h>
#include <float.h>
#include <stdio.h>

enum {
    MAX_MODIFIERS = 20, /* characters between a '%' and its letter */
    MAX_FIELD_DIGITS = 2,
    MAX_FIELD = 99,
    FLOAT_TEXT_SIZE = DBL_MAX_10_EXP + MAX_FIELD + 16,
    DIGITS_SIZE = 128,
    MAX_EXACT_DECIMALS = 19,
    DEFAULT_DECIMALS = 6,
    NO_PRECISION = -1,
    MAX_SHORT_STRING = 40,
};

typedef enum Modifier {
    MODIFIER_LEFT = 1,
    MODIFIER_PLUS = 2,
    MODIFIER_SPACE = 4,
    MODIFIER_ALTERNATE = 8,
    MODIFIER_ZERO = 16,
    MODIFIER_PRECISION = 32,
    MODIFIER_MALFORMED = 64,
    MODIFIERS_OF_NUMBERS = MODIFIER_LEFT | MODIFIER_ZERO | MODIFIER_PRECISION,
    MODIFIERS_OF_SIGN = MODIFIER_PLUS | MODIFIER_SPACE,
} Modifier;

typedef struct Conversion {
    unsigned modifiers; /* of Modifier */
    int width;
    int precision;
    char letter;
    size_t length;                /* of the modifiers' text */
    char text[MAX_MODIFIERS + 3]; /* all of it, from the '%' */
} Conversion;

static unsigned flag_of(char character) {
    switch (character) {
    case '-':
        return MODIFIER_LEFT;
    case '+':
        return MODIFIER_PLUS;
    case ' ':
        return MODIFIER_SPACE;
    case '#':
        return MODIFIER_ALTERNATE;
    case '0':
        return MODIFIER_ZERO;
    default:
        return 0;
    }
}

static bool is_digit(char character) {
    return character >= '0' && character <= '9';
}

static int read_field(const char **at) {
    int value = 0;
    for (int i = 0; i < MAX_FIELD_DIGITS && is_digit(**at); i++) {
        value = value * 10 + (*(*at)++ - '0');
    }
    return value;
}

/* `start` is just after a '%'. */
static void read_conversion(Vm *vm, const char *start, Conversion *conversion) {
    const char *at = start;
    conversion->modifiers = 0;
    while (flag_of(*at)) {
        conversion->modifiers |= flag_of(*at++);
    }
    conversion->width = read_field(&at);
    conversion->precision = NO_PRECISION;
    if (*at == '.') {
        at++;
        conversion->modifiers |= MODIFIER_PRECISION;
        conversion->precision = read_field(&at);
    }
    for (; flag_of(*at) || is_digit(*at) || *at == '.'; at++) {
        conversion->modifiers |= MODIFIER_MALFORMED;
    }
    conversion->letter = *at;
    conversion->length = (size_t)(at - start);
    if (conversion->length > MAX_MODIFIERS) {
        vm_error(vm, "invalid format string to 'format': a conversion is too long");
    }
    copy_bytes(conversion->text, start - 1, conversion->length + 2);
    conversion->text[conversion->length + 2] = '\0';
}

static void allow(Vm *vm, const Conversion *conversion, unsigned modifiers) {
    if (UNLIKELY(conversion->modifiers & ~modifiers)) {
        vm_error(vm, "invalid conversion specification: '%s'", conversion->text);
    }
}

static char *fill(char *at, char byte, size_t count) {
    return count > 0 ? (char *)memset(at, byte, count) + count : at;
}

/* Adds a sign or other prefix and a body, padded to the conversion's width. */
static void add_field(Buffer out, const Conversion *conversion, const char *prefix,
                      const char *body, size_t length) {
    const size_t used = (prefix[0] ? strlen(prefix) : 0) + length;
    const size_t padding = (size_t)conversion->width > used ? (size_t)conversion->width - used : 0;
    const bool left = conversion->modifiers & MODIFIER_LEFT;
    const bool zeros = !left && (conversion->modifiers & MODIFIER_ZERO);
    char *at = fill(buffer_reserve(out, used + padding), ' ', left || zeros ? 0 : padding);
    while (*prefix) {
        *at++ = *prefix++;
    }
    at = fill(at, '0', zeros ? padding : 0);
    copy_bytes(at, body, length);
    fill(at + length, ' ', left ? padding : 0);
    buffer_commit(out, used + padding);
}

static const char *sign_of(const Conversion *conversion, bool negative) {
    if (negative) {
        return "-";
    }
    if (conversion->modifiers & MODIFIER_PLUS) {
        return "+";
    }
    return conversion->modifiers & MODIFIER_SPACE ? " " : "";
}

/* Writes at least `least` digits that end at `end`, and returns where they start. */
VM_INLINE char *write_digits(char *end, uint64_t number, unsigned base, int least, bool capitals) {
    const char *const alphabet = capitals ? "0123456789ABCDEF" : "0123456789abcdef";
    for (; number != 0 || least > 0; number /= base, least--) {
        *--end = alphabet[number % base];
    }
    return end;
}

static void add_integer(Buffer out, Conversion *conversion, int64_t integer) {
    char digits[DIGITS_SIZE];
    char *const end = digits + sizeof digits;
    const uint64_t bits = (uint64_t)integer;
    const bool alternate = conversion->modifiers & MODIFIER_ALTERNATE;
    const char *prefix = "";
    char *start = NULL;
    int least = 1;
    if (conversion->precision != NO_PRECISION) {
        least = conversion->precision;
        conversion->modifiers &= ~(unsigned)MODIFIER_ZERO;
    }
    switch (conversion->letter) {
    case 'x':
    case 'X':
        allow(out.vm, conversion, MODIFIERS_OF_NUMBERS | MODIFIER_ALTERNATE);
        start = write_digits(end, bits, 16, least, conversion->letter == 'X');
        if (alternate && bits != 0) {
            prefix = conversion->letter == 'X' ? "0X" : "0x";
        }
        break;
    case 'o':
        allow(out.vm, conversion, MODIFIERS_OF_NUMBERS | MODIFIER_ALTERNATE);
        start = write_digits(end, bits, 8, least, false);
        prefix = alternate && (start == end || *start != '0') ? "0" : "";
        break;
    case 'u':
        allow(out.vm, conversion, MODIFIERS_OF_NUMBERS);
        start = write_digits(end, bits, 10, least, false);
        break;
    default:
        allow(out.vm, conversion, MODIFIERS_OF_NUMBERS | MODIFIERS_OF_SIGN);
        start = write_digits(end, integer < 0 ? 0 - bits : bits, 10, least, false);
        prefix = sign_of(conversion, integer < 0);
        break;
    }
    add_field(out, conversion, prefix, start, (size_t)(end - start));
}

/* %f in exact integer arithmetic, with ties to even as in printf. Returns false, and adds nothing,
 * for a number whose digits do not fit in a word. */
static bool add_fixed_point(Buffer out, const Conversion *conversion, double number) {
    __extension__ typedef unsigned __int128 Wide;
    const int decimals =
        conversion->precision == NO_PRECISION ? DEFAULT_DECIMALS : conversion->precision;
    int exponent = 0;
    const double fraction = frexp(fabs(number), &exponent);
    const int shift = DBL_MANT_DIG - exponent;
    if (!isfinite(number) || decimals > MAX_EXACT_DECIMALS || shift < 1 || shift > 127) {
        return false;
    }
    uint64_t scale = 1;
    for (int i = 0; i < decimals; i++) {
        scale *= 10;
    }
    const Wide product = (Wide)(uint64_t)(fraction * 0x1p53) * scale;
    const Wide rounded = (product + ((Wide)1 << (shift - 1)) - 1 + (product >> shift & 1)) >> shift;
    if (rounded > UINT64_MAX) {
        return false;
    }
    char digits[DIGITS_SIZE];
    char *const end = digits + sizeof digits;
    char *start = write_digits(end, (uint64_t)rounded % scale, 10, decimals, false);
    if (decimals > 0 || (conversion->modifiers & MODIFIER_ALTERNATE)) {
        *--start = '.';
    }
    start = write_digits(start, (uint64_t)rounded / scale, 10, 1, false);
    add_field(out, conversion, sign_of(conversion, signbit(number)), start, (size_t)(end - start));
    return true;
}

static void add_float(Buffer out, const Conversion *conversion, double number) {
    allow(out.vm, conversion, MODIFIERS_OF_NUMBERS | MODIFIERS_OF_SIGN | MODIFIER_ALTERNATE);
    if (conversion->letter == 'f' && !library_of(out.vm)->locale_changed &&
        add_fixed_point(out, conversion, number)) {
        return;
    }
    char *const room = buffer_reserve(out, FLOAT_TEXT_SIZE);
    buffer_commit(out, (size_t)snprintf(room, FLOAT_TEXT_SIZE, conversion->text, number));
}

static void add_quoted(Buffer out, const String *text) {
    buffer_add_byte(out, '"');
    size_t plain_from = 0;
    for (size_t i = 0; i < text->length; i++) {
        const unsigned char byte = (unsigned char)text->bytes[i];
        const bool stays = byte == '"' || byte == '\\' || byte == '\n';
        if (!stays && ((byte >= ' ' && byte <= '~') || !iscntrl(byte))) {
            continue;
        }
        buffer_add(out, text->bytes + plain_from, i - plain_from);
        buffer_add_byte(out, '\\');
        plain_from = i + !stays;
        if (!stays) {
            char digits[3];
            char *const end = digits + sizeof digits;
            const char *const start =
                write_digits(end, byte, 10, is_digit(text->bytes[i + 1]) ? 3 : 1, false);
            buffer_add(out, start, (size_t)(end - start));
        }
    }
    buffer_add(out, text->bytes + plain_from, text->length - plain_from);
    buffer_add_byte(out, '"');
}

static void add_float_literal(Buffer out, double number) {
    if (isnan(number)) {
        buffer_add_format(out, "(0/0)");
    } else if (isinf(number)) {
        buffer_add_format(out, "%s1e9999", number < 0 ? "-" : "");
    } else {
        const size_t start = buffer_length(out);
        buffer_add_format(out, "%a", number);
        char *const comma = memchr(buffer_bytes(out) + start, ',', buffer_length(out) - start);
        if (comma) {
            *comma = '.'; /* source text has the same decimal point in every locale */
        }
    }
}

/* %q: text that reads back as the same value. */
static void add_literal(Buffer out, Value value, int index) {
    switch (value.tag) {
    case TAG_STRING:
        add_quoted(out, value.as.string);
        break;
    case TAG_INTEGER:
        if (value.as.integer == INT64_MIN) {
            buffer_add_format(out, "0x%" PRIx64, value.as.bits);
        } else {
            buffer_add_value(out, value);
        }
        break;
    case TAG_FLOAT:
        add_float_literal(out, value.as.number);
        break;
    case TAG_NIL:
    case TAG_FALSE:
    case TAG_TRUE:
        buffer_add_string(out, library_to_string(out.vm, value));
        break;
    default:
        arg_error(out.vm, index, "value has no literal form");
    }
}

static void add_text(Buffer out, const Conversion *conversion, Value value, int index) {
    const String *const text = library_to_string(out.vm, value);
    size_t length = text->length;
    if (conversion->length > 0) {
        arg_check(out.vm, strlen(text->bytes) == length, index, "string contains zeros");
        allow(out.vm, conversion, MODIFIER_LEFT | MODIFIER_PRECISION);
        if (conversion->precision != NO_PRECISION && (size_t)conversion->precision < length) {
            length = (size_t)conversion->precision;
        }
    }
    add_field(out, conversion, "", text->bytes, length);
}

/* Programs expect equal short strings to be one object, so those are known by their hash. */
static void add_identity(Buffer out, const Conversion *conversion, Value value) {
    const bool is_short = value.tag == TAG_STRING && value.as.string->length <= MAX_SHORT_STRING;
    const uintptr_t identity =
        is_short ? (uintptr_t)string_hash(value.as.string) + 1 : vm_identity(out.vm, value);
    char text[DIGITS_SIZE] = "(null)";
    if (identity != 0) {
        snprintf(text, sizeof text, IDENTITY_FORMAT, identity);
    }
    allow(out.vm, conversion, MODIFIER_LEFT);
    add_field(out, conversion, "", text, strlen(text));
}

/* May collect. */
static void add_argument(Buffer out, Conversion *conversion, const Value *args, int count,
                         int index) {
    Vm *const vm = out.vm;
    switch (conversion->letter) {
    case 'd':
    case 'i':
    case 'u':
    case 'o':
    case 'x':
    case 'X':
        add_integer(out, conversion, arg_integer(vm, args, count, index));
        break;
    case 'a':
    case 'A':
    case 'e':
    case 'E':
    case 'f':
    case 'g':
    case 'G':
        add_float(out, conversion, arg_float(vm, args, count, index));
        break;
    case 's':
        add_text(out, conversion, args[index], index);
        break;
    case 'c': {
        allow(vm, conversion, MODIFIER_LEFT);
        const char byte = (char)arg_integer(vm, args, count, index);
        add_field(out, conversion, "", &byte, 1);
        break;
    }
    case 'p':
        add_identity(out, conversion, args[index]);
        break;
    case 'q':
        if (conversion->length > 0) {
            vm_error(vm, "specifier '%%q' cannot have modifiers");
        }
        add_literal(out, args[index], index);
        break;
    default:
        vm_error(vm, "invalid conversion '%s' to 'format'", conversion->text);
    }
}

static int str_format(Vm *vm, Value *args, int count) {
    const size_t length = arg_string(vm, args, count, 0)->length;
    const Buffer out = buffer_open(vm);
    int index = 0;
    for (size_t at = 0; at < length;) {
        const char *const format = args[0].as.string->bytes;
        const size_t start = at;
        while (at < length && format[at] != '%') {
            at++;
        }
        buffer_add(out, format + start, at - start);
        if (at++ == length) {
            break;
        }
        if (format[at] == '%') {
            buffer_add_byte(out, format[at++]);
            continue;
        }
        index++;
        arg_check(vm, index < count, index, "no value");
        Conversion conversion;
        read_conversion(vm, format + at, &conversion);
        at += conversion.length + 1;
        add_argument(out, &conversion, args, count, index);
        args = vm_arguments(vm);
    }
    const Value result = buffer_value(out);
    return vm_return(vm_arguments(vm), result);
}

void format_open(Vm *vm, Table *module) {
    static const NativeSpec functions[] = {
        {.name = "format", .function = str_format, .restartable = true},
        {0},
    };
    module_add(vm, module, functions);
}
