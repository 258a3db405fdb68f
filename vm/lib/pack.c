/* string.pack, unpack and packsize. */
#include "vm/lib/arguments.h"

#include <limits.h>
#include <stdalign.h>

enum {
    MAX_INTEGER_BYTES = 16,
    WORD_BYTES = sizeof(uint64_t),
    NATIVE_IS_LITTLE = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
};

/* Those up to ITEM_TERMINATED stand for a value. */
typedef enum ItemKind {
    ITEM_SIGNED,
    ITEM_UNSIGNED,
    ITEM_FLOAT,
    ITEM_FIXED,      /* a string of `size` bytes */
    ITEM_COUNTED,    /* a string after its length, which takes `size` bytes */
    ITEM_TERMINATED, /* a string and a zero */
    ITEM_FILLER,
    ITEM_ALIGNMENT,
    ITEM_NOTHING,
} ItemKind;

typedef struct Item {
    ItemKind kind;
    uint32_t size;
    uint32_t padding; /* before it */
} Item;

typedef struct Format {
    Vm *vm;
    const char *at;
    bool little_endian;
    uint32_t max_alignment;
} Format;

static Format arg_format(Vm *vm, Value *args, int count) {
    return (Format){vm, arg_string(vm, args, count, 0)->bytes, NATIVE_IS_LITTLE, 1};
}

static bool at_digit(const Format *format) {
    return *format->at >= '0' && *format->at <= '9';
}

/* Stops before a digit that could overflow, which is then read as an invalid option. */
static uint32_t read_size(Format *format) {
    uint32_t size = 0;
    while (at_digit(format) && size <= (INT_MAX - 9) / 10) {
        size = size * 10 + (uint32_t)(*format->at++ - '0');
    }
    return size;
}

static uint32_t read_integer_size(Format *format, uint32_t otherwise) {
    const uint32_t size = at_digit(format) ? read_size(format) : otherwise;
    if (size < 1 || size > MAX_INTEGER_BYTES) {
        vm_error(format->vm, "integral size (%u) out of limits [1,%d]", size, MAX_INTEGER_BYTES);
    }
    return size;
}

static Item read_option(Format *format) {
    const char option = *format->at++;
    const ItemKind integer = option >= 'a' ? ITEM_SIGNED : ITEM_UNSIGNED;
    switch (option) {
    case 'b':
    case 'B':
        return (Item){integer, sizeof(char), 0};
    case 'h':
    case 'H':
        return (Item){integer, sizeof(short), 0};
    case 'i':
    case 'I':
        return (Item){integer, read_integer_size(format, sizeof(int)), 0};
    case 'l':
    case 'L':
    case 'j':
    case 'J':
    case 'T':
        return (Item){integer, WORD_BYTES, 0};
    case 'f':
        return (Item){ITEM_FLOAT, sizeof(float), 0};
    case 'd':
    case 'n':
        return (Item){ITEM_FLOAT, sizeof(double), 0};
    case 'c':
        if (!at_digit(format)) {
            vm_error(format->vm, "missing size for format option 'c'");
        }
        return (Item){ITEM_FIXED, read_size(format), 0};
    case 's':
        return (Item){ITEM_COUNTED, read_integer_size(format, sizeof(size_t)), 0};
    case 'z':
        return (Item){ITEM_TERMINATED, 0, 0};
    case 'x':
        return (Item){ITEM_FILLER, 1, 0};
    case 'X':
        return (Item){ITEM_ALIGNMENT, 0, 0};
    case '<':
    case '>':
    case '=':
        format->little_endian = option == '=' ? NATIVE_IS_LITTLE : option == '<';
        break;
    case '!':
        format->max_alignment = read_integer_size(format, alignof(Payload));
        break;
    case ' ':
        break;
    default:
        vm_error(format->vm, "invalid format option '%c'", option);
    }
    return (Item){ITEM_NOTHING, 0, 0};
}

/* The next item, to be placed at or after `offset`. */
VM_INLINE Item read_item(Format *format, size_t offset) {
    Item item = read_option(format);
    uint32_t alignment = item.kind == ITEM_FIXED ? 1 : item.size;
    if (item.kind == ITEM_ALIGNMENT) {
        const Item model = *format->at ? read_option(format) : item;
        arg_check(format->vm, model.kind != ITEM_FIXED && model.size > 0, 0,
                  "invalid next option for option 'X'");
        alignment = model.size;
    }
    alignment = alignment < format->max_alignment ? alignment : format->max_alignment;
    if (alignment > 1) {
        arg_check(format->vm, (alignment & (alignment - 1)) == 0, 0,
                  "format asks for alignment not power of 2");
        item.padding = (uint32_t)(0 - offset) & (alignment - 1);
    }
    return item;
}

/* Where the byte of significance `index` lies among `size`. */
static size_t byte_place(const Format *format, size_t index, size_t size) {
    return format->little_endian ? index : size - 1 - index;
}

static void add_zeros(Buffer out, size_t count) {
    if (count > 0) {
        memset(buffer_reserve(out, count), 0, count);
        buffer_commit(out, count);
    }
}

static void add_integer(Buffer out, const Format *format, uint64_t bits, size_t size,
                        bool negative) {
    char *const bytes = buffer_reserve(out, size);
    const uint64_t extension = negative ? UINT64_C(0xff) << 56 : 0;
    for (size_t i = 0; i < size; i++, bits = bits >> 8 | extension) {
        bytes[byte_place(format, i, size)] = (char)bits;
    }
    buffer_commit(out, size);
}

static bool fits_unsigned(uint64_t bits, size_t size) {
    return size >= WORD_BYTES || bits >> (8 * size) == 0;
}

/* The value of the low `size` bytes in two's complement. */
static int64_t sign_extend(uint64_t bits, size_t size) {
    const size_t unused = size > 0 && size < WORD_BYTES ? 8 * (WORD_BYTES - size) : 0;
    return (int64_t)(bits << unused) >> unused;
}

typedef union Single {
    float number;
    uint32_t bits;
} Single;

static void pack_number(Buffer out, const Format *format, Item item, const Value *args, int count,
                        int index) {
    Vm *const vm = out.vm;
    Payload payload;
    if (item.kind == ITEM_FLOAT) {
        payload.number = arg_float(vm, args, count, index);
        if (item.size == sizeof(float)) {
            payload.bits = (Single){.number = (float)payload.number}.bits;
        }
    } else {
        payload.integer = arg_integer(vm, args, count, index);
        if (item.kind == ITEM_SIGNED) {
            arg_check(vm, sign_extend(payload.bits, item.size) == payload.integer, index,
                      "integer overflow");
        } else {
            arg_check(vm, fits_unsigned(payload.bits, item.size), index, "unsigned overflow");
        }
    }
    add_integer(out, format, payload.bits, item.size,
                item.kind == ITEM_SIGNED && payload.integer < 0);
}

static void pack_string(Buffer out, const Format *format, Item item, const String *text,
                        int index) {
    size_t zeros = 0;
    if (item.kind == ITEM_FIXED) {
        arg_check(out.vm, text->length <= item.size, index, "string longer than given size");
        zeros = item.size - text->length;
    } else if (item.kind == ITEM_COUNTED) {
        arg_check(out.vm, fits_unsigned(text->length, item.size), index,
                  "string length does not fit in given size");
        add_integer(out, format, text->length, item.size, false);
    } else {
        arg_check(out.vm, strlen(text->bytes) == text->length, index, "string contains zeros");
        zeros = 1;
    }
    buffer_add_string(out, text);
    add_zeros(out, zeros);
}

static int str_pack(Vm *vm, Value *args, int count) {
    Format format = arg_format(vm, args, count);
    const Buffer out = buffer_open(vm);
    int index = 0;
    while (*format.at) {
        const Item item = read_item(&format, buffer_length(out));
        add_zeros(out, item.padding + (item.kind == ITEM_FILLER));
        if (item.kind <= ITEM_FLOAT) {
            pack_number(out, &format, item, args, count, ++index);
        } else if (item.kind <= ITEM_TERMINATED) {
            index++;
            pack_string(out, &format, item, arg_string(vm, args, count, index), index);
        }
    }
    return vm_return(args, value_string(buffer_finish(out)));
}

static int str_packsize(Vm *vm, Value *args, int count) {
    Format format = arg_format(vm, args, count);
    size_t total = 0;
    while (*format.at) {
        const Item item = read_item(&format, total);
        arg_check(vm, item.kind != ITEM_COUNTED && item.kind != ITEM_TERMINATED, 0,
                  "variable-length format");
        total += (size_t)item.padding + item.size;
        arg_check(vm, total <= INT_MAX, 0, "format result too large");
    }
    return vm_return(args, value_integer((int64_t)total));
}

static uint64_t read_integer(const Format *format, Item item, const char *data) {
    const uint8_t *const bytes = (const uint8_t *)data;
    uint64_t bits = 0;
    for (size_t i = 0; i < item.size && i < WORD_BYTES; i++) {
        bits |= (uint64_t)bytes[byte_place(format, i, item.size)] << (8 * i);
    }
    if (item.kind == ITEM_SIGNED) {
        bits = (uint64_t)sign_extend(bits, item.size);
    }
    const uint8_t extension = item.kind == ITEM_SIGNED && (int64_t)bits < 0 ? UINT8_MAX : 0;
    for (size_t i = WORD_BYTES; i < item.size; i++) {
        if (bytes[byte_place(format, i, item.size)] != extension) {
            vm_error(format->vm, "%u-byte integer does not fit into Lua Integer", item.size);
        }
    }
    return bits;
}

/* Reads the item at `*offset`, whose first `size` bytes are there, and moves past any more. */
static Value unpack_value(const Format *format, Item item, const String *data, size_t *offset) {
    Vm *const vm = format->vm;
    const char *const bytes = data->bytes + *offset;
    const size_t spare = data->length - *offset - item.size;
    if (item.kind == ITEM_FIXED) {
        return value_string(string_new(vm, bytes, item.size));
    }
    if (item.kind == ITEM_TERMINATED) {
        const size_t length = strlen(bytes);
        arg_check(vm, length < spare, 1, "unfinished string for format 'z'");
        *offset += length + 1;
        return value_string(string_new(vm, bytes, length));
    }
    const uint64_t bits = read_integer(format, item, bytes);
    if (item.kind == ITEM_COUNTED) {
        arg_check(vm, bits <= spare, 1, "data string too short");
        *offset += bits;
        return value_string(string_new(vm, bytes + item.size, bits));
    }
    if (item.kind == ITEM_FLOAT && item.size == sizeof(float)) {
        return value_float((Single){.bits = (uint32_t)bits}.number);
    }
    return value_make(item.kind == ITEM_FLOAT ? TAG_FLOAT : TAG_INTEGER, bits);
}

static int str_unpack(Vm *vm, Value *args, int count) {
    Format format = arg_format(vm, args, count);
    const String *const data = arg_string(vm, args, count, 1);
    size_t offset = start_offset(opt_integer(vm, args, count, 2, 1), data->length);
    arg_check(vm, offset <= data->length, 2, "initial position out of string");
    int results = 0;
    while (*format.at) {
        const Item item = read_item(&format, offset);
        arg_check(vm, (size_t)item.padding + item.size <= data->length - offset, 1,
                  "data string too short");
        offset += item.padding;
        if (item.kind <= ITEM_TERMINATED) {
            reserve_results(vm, NULL, (uint64_t)results + 2, "stack overflow (too many results)");
            value_store(&vm->top[results++], unpack_value(&format, item, data, &offset));
        }
        offset += item.size;
    }
    vm->top += results;
    vm_push(vm, value_integer((int64_t)offset + 1));
    return vm_return_top(vm, results + 1);
}

void pack_open(Vm *vm, Table *module) {
    static const NativeSpec functions[] = {
        {.name = "pack", .function = str_pack, .restartable = true},
        {.name = "packsize", .function = str_packsize},
        {.name = "unpack", .function = str_unpack, .restartable = true},
        {0},
    };
    module_add(vm, module, functions);
}
