/* The string library's simple functions, and the metatable that strings share. */
#include "vm/function.h"
#include "vm/lib/arguments.h"

#include <ctype.h>

static int str_len(Vm *vm, Value *args, int count) {
    return vm_return(args, value_integer(arg_string(vm, args, count, 0)->length));
}

static int str_sub(Vm *vm, Value *args, int count) {
    const String *const text = arg_string(vm, args, count, 0);
    const size_t start = start_offset(arg_integer(vm, args, count, 1), text->length);
    const size_t end = end_offset(opt_integer(vm, args, count, 2, -1), text->length);
    if (start >= end) {
        return vm_return(args, value_string(vm->empty_string));
    }
    if (end - start == text->length) {
        return 1;
    }
    return vm_return(args, value_string(string_new(vm, text->bytes + start, end - start)));
}

static int str_byte(Vm *vm, Value *args, int count) {
    const String *const text = arg_string(vm, args, count, 0);
    const uint8_t *const bytes = (const uint8_t *)text->bytes;
    const int64_t first = opt_integer(vm, args, count, 1, 1);
    if (LIKELY(count < 3 && (uint64_t)first - 1 < text->length)) {
        return vm_return(args, value_integer(bytes[first - 1]));
    }
    const size_t start = start_offset(first, text->length);
    const size_t end = end_offset(opt_integer(vm, args, count, 2, first), text->length);
    if (start >= end) {
        return 0;
    }
    args = reserve_results(vm, args, end - start, "string slice too long");
    for (size_t i = start; i < end; i++) {
        value_store(&args[i - start], value_integer(bytes[i]));
    }
    return (int)(end - start);
}

VM_INLINE uint8_t arg_byte(Vm *vm, const Value *args, int count, int index) {
    const int64_t code = arg_integer(vm, args, count, index);
    arg_check(vm, (uint64_t)code <= UINT8_MAX, index, "value out of range");
    return (uint8_t)code;
}

static int str_char(Vm *vm, Value *args, int count) {
    if (count == 1) {
        return vm_return(args, value_string(vm->characters[arg_byte(vm, args, count, 0)]));
    }
    String *const result = string_allocate(vm, (size_t)count);
    for (int i = 0; i < count; i++) {
        result->bytes[i] = (char)arg_byte(vm, args, count, i);
    }
    return vm_return(args, value_string(result));
}

/* Flips the case of each byte of a word that is among the 26 letters from `first`. */
static uint64_t flip_ascii_case(uint64_t word, char first) {
    const uint64_t low = word & EACH_BYTE(0x7f);
    const uint64_t from_first = low + EACH_BYTE(0x80 - first);
    const uint64_t past_last = low + EACH_BYTE(0x80 - first - 26);
    return word ^ (from_first & ~past_last & ~word & EACH_BYTE(0x80)) >> 2;
}

static int change_case(Vm *vm, Value *args, int count, bool to_upper) {
    const String *const text = arg_string(vm, args, count, 0);
    const size_t length = text->length;
    String *const result = string_allocate(vm, length);
    if (library_of(vm)->locale_changed) {
        for (size_t i = 0; i < length; i++) {
            const unsigned char byte = (unsigned char)text->bytes[i];
            result->bytes[i] = (char)(to_upper ? toupper(byte) : tolower(byte));
        }
    } else {
        for (size_t i = 0; i < string_words(length); i++) {
            const uint64_t word = flip_ascii_case(string_as_words(text)[i], to_upper ? 'a' : 'A');
            memcpy(result->bytes + i * sizeof word, &word, sizeof word);
        }
    }
    return vm_return(args, value_string(result));
}

static int str_upper(Vm *vm, Value *args, int count) {
    return change_case(vm, args, count, true);
}

static int str_lower(Vm *vm, Value *args, int count) {
    return change_case(vm, args, count, false);
}

static int str_reverse(Vm *vm, Value *args, int count) {
    const String *const text = arg_string(vm, args, count, 0);
    size_t left = text->length;
    String *const result = string_allocate(vm, left);
    char *out = result->bytes;
    for (uint64_t word = 0; left >= sizeof word; out += sizeof word) {
        left -= sizeof word;
        memcpy(&word, text->bytes + left, sizeof word);
        word = __builtin_bswap64(word);
        memcpy(out, &word, sizeof word);
    }
    while (left > 0) {
        *out++ = text->bytes[--left];
    }
    return vm_return(args, value_string(result));
}

static int str_rep(Vm *vm, Value *args, int count) {
    const String *const text = arg_string(vm, args, count, 0);
    const int64_t times = arg_integer(vm, args, count, 1);
    const String *const separator =
        arg_is_absent(args, count, 2) ? vm->empty_string : arg_string(vm, args, count, 2);
    const size_t period = (size_t)text->length + separator->length;
    int64_t all_periods = 0;
    if (times <= 0) {
        return vm_return(args, value_string(vm->empty_string));
    }
    if (__builtin_mul_overflow(times, period, &all_periods) ||
        (size_t)all_periods - separator->length > STRING_MAX_LENGTH) {
        vm_error(vm, "resulting string too large");
    }
    if (times == 1) {
        return 1;
    }
    const size_t length = (size_t)all_periods - separator->length;
    String *const result = string_allocate(vm, length);
    copy_bytes(result->bytes, text->bytes, text->length);
    copy_bytes(result->bytes + text->length, separator->bytes, separator->length);
    for (size_t done = period; done < length; done *= 2) {
        copy_bytes(result->bytes + done, result->bytes,
                   done < length - done ? done : length - done);
    }
    return vm_return(args, value_string(result));
}

static int str_dump(Vm *vm, Value *args, int count) {
    const Value function = arg_function(vm, args, count, 0);
    if (function.tag != TAG_CLOSURE) {
        vm_error(vm, "unable to dump given function");
    }
    const bool strips = value_is_truthy(opt_value(args, count, 1));
    return vm_return(args, value_string(vm_dump(vm, function.as.closure->proto, strips)));
}

/* The metamethod of the Operator in its upvalue. It converts numerals, and otherwise leaves the
 * operation to the second operand. */
static int str_arithmetic(Vm *vm, Value *args, int count) {
    const Operator operation = (Operator)args[-1].as.native->upvalues[0].as.integer;
    const Value left = opt_value(args, count, 0);
    const Value right = count > 1 ? args[1] : left;
    const Value left_number = value_to_number(left);
    const Value right_number = value_to_number(right);
    if (!value_is_nil(left_number) && !value_is_nil(right_number)) {
        const Value result = number_arithmetic(operation, left_number, right_number);
        if (value_is_nil(result)) {
            vm_throw(vm, value_text(vm, operation == OPERATOR_MOD ? "attempt to perform 'n%0'"
                                                                  : "attempt to divide by zero"));
        }
        return vm_return(args, result);
    }
    const Value other = vm_metamethod(vm, right, (Event)operation);
    if (right.tag == TAG_STRING || value_is_nil(other)) {
        vm_error(vm, "attempt to %s a '%s' with a '%s'",
                 vm->events[operation]->bytes + strlen("__"), type_name(value_type(left)),
                 type_name(value_type(right)));
    }
    vm_push(vm, other);
    vm_push(vm, left);
    vm_push(vm, right);
    return vm_return_top(vm, vm_call(vm, 2, 1));
}

void string_open(Vm *vm, Table *module) {
    static const NativeSpec functions[] = {
        {.name = "byte", .function = str_byte, .restartable = true},
        {.name = "char", .function = str_char, .restartable = true},
        {.name = "dump", .function = str_dump, .restartable = true},
        {.name = "len", .function = str_len},
        {.name = "lower", .function = str_lower, .restartable = true},
        {.name = "rep", .function = str_rep, .restartable = true},
        {.name = "reverse", .function = str_reverse, .restartable = true},
        {.name = "sub", .function = str_sub, .restartable = true},
        {.name = "upper", .function = str_upper, .restartable = true},
        {0},
    };
    static const NativeSpec arithmetic = {
        .name = "arithmetic", .function = str_arithmetic, .role = ROLE_COERCE};
    module_add(vm, module, functions);
    Table *const metatable = table_new(vm);
    table_set_named(vm, metatable, "__index", value_table(module));
    for (Operator operation = OPERATOR_ADD; operation <= OPERATOR_NEGATE; operation++) {
        if (!operator_is_bitwise(operation)) {
            Native *const metamethod = native_new(vm, &arithmetic, 1);
            value_store(&metamethod->upvalues[0], value_integer(operation));
            table_set_named(vm, metatable, vm->events[operation]->bytes, value_native(metamethod));
        }
    }
    vm_set_metatable(vm, value_string(vm->empty_string), metatable);
}
