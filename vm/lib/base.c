/* The basic functions, apart from those that load code or control the collector. */
#include "vm/coroutine.h"
#include "vm/debug.h"
#include "vm/lib/arguments.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>

enum {
    MAX_BASE = 36
};

void library_throw(Vm *vm, Value error, int64_t level) {
    if (error.tag == TAG_STRING && level > 0 && level <= INT_MAX) {
        const String *const where = debug_where(vm, (int)level);
        const Buffer message = buffer_open(vm);
        buffer_add_string(message, where);
        buffer_add_string(message, error.as.string);
        error = value_string(buffer_finish(message));
    }
    vm_throw(vm, error);
}

static int base_error(Vm *vm, Value *args, int count) {
    library_throw(vm, opt_value(args, count, 0), opt_integer(vm, args, count, 1, 1));
}

static int base_assert(Vm *vm, Value *args, int count) {
    if (LIKELY(value_is_truthy(arg_value(vm, args, count, 0)))) {
        return count;
    }
    library_throw(vm, count > 1 ? args[1] : value_text(vm, "assertion failed!"), 1);
}

static int base_getmetatable(Vm *vm, Value *args, int count) {
    const Table *const metatable = vm_metatable(vm, arg_value(vm, args, count, 0));
    if (!metatable) {
        return vm_return(args, value_nil());
    }
    const Value stand_in = metatable_event(vm, metatable, EVENT_METATABLE);
    return vm_return(args, value_is_nil(stand_in) ? value_table(metatable) : stand_in);
}

static int base_setmetatable(Vm *vm, Value *args, int count) {
    Table *const table = arg_table(vm, args, count, 0);
    Table *const metatable = arg_metatable(vm, args, count, 1);
    if (UNLIKELY(!value_is_nil(metatable_event(vm, table->metatable, EVENT_METATABLE)))) {
        vm_error(vm, "cannot change a protected metatable");
    }
    table_set_metatable(vm, table, metatable);
    return 1;
}

static int base_ipairs(Vm *vm, Value *args, int count) {
    value_store(&args[2], value_integer(0));
    return return_pair(args, vm->roots[ROOT_IPAIRS_STEP], arg_value(vm, args, count, 0)) + 1;
}

static int base_pairs(Vm *vm, Value *args, int count) {
    const Value subject = arg_value(vm, args, count, 0);
    const Value custom = vm_metamethod(vm, subject, EVENT_PAIRS);
    if (LIKELY(value_is_nil(custom))) {
        value_store(&args[2], value_nil());
        return return_pair(args, vm->roots[ROOT_NEXT], subject) + 1;
    }
    vm->top = args + return_pair(args, custom, subject);
    return vm_call_then(vm, 1);
}

static int base_pairs_called(UNUSED Vm *vm, Value *args, int count) {
    for (int i = count; i < 3; i++) {
        value_store(&args[i], value_nil());
    }
    return 3;
}

static int base_rawequal(Vm *vm, Value *args, int count) {
    const Value left = arg_value(vm, args, count, 0);
    return vm_return(args, value_boolean(value_raw_equal(left, arg_value(vm, args, count, 1))));
}

static int base_rawlen(Vm *vm, Value *args, int count) {
    if (arg_is(args, count, 0, TAG_TABLE)) {
        return vm_return(args, value_integer(table_length(args[0].as.table)));
    }
    if (!arg_is(args, count, 0, TAG_STRING)) {
        arg_type_error(vm, args, count, 0, "table or string");
    }
    return vm_return(args, value_integer(args[0].as.string->length));
}

static int base_rawget(Vm *vm, Value *args, int count) {
    const Table *const table = arg_table(vm, args, count, 0);
    return vm_return(args, table_get(vm, table, arg_value(vm, args, count, 1)));
}

static int base_rawset(Vm *vm, Value *args, int count) {
    Table *const table = arg_table(vm, args, count, 0);
    const Value key = arg_value(vm, args, count, 1);
    table_set(vm, table, key, arg_value(vm, args, count, 2));
    return 1;
}

static int base_select(Vm *vm, Value *args, int count) {
    if (arg_is(args, count, 0, TAG_STRING) && args[0].as.string->bytes[0] == '#') {
        return vm_return(args, value_integer(count - 1));
    }
    int64_t first = arg_integer(vm, args, count, 0);
    if (first < 0) {
        first += count;
    }
    arg_check(vm, first >= 1, 0, "index out of range");
    return first < count ? return_arguments(args, count, (int)first) : 0;
}

static const char *skip_spaces(const char *at) {
    while (isspace((unsigned char)*at)) {
        at++;
    }
    return at;
}

/* MAX_BASE for a character that is no digit. */
static unsigned digit_value(char character) {
    const unsigned letter = ((unsigned char)character | 0x20U) - 'a';
    if (letter < MAX_BASE - 10) {
        return letter + 10;
    }
    return character >= '0' && character <= '9' ? (unsigned)(character - '0') : MAX_BASE;
}

/* Wraps around where strtoull would saturate, and takes no "0x". */
static Value parse_in_base(const String *text, unsigned base) {
    const char *at = skip_spaces(text->bytes);
    const bool negative = *at == '-';
    at += negative || *at == '+';
    const char *const first_digit = at;
    uint64_t magnitude = 0;
    for (; digit_value(*at) < base; at++) {
        magnitude = magnitude * base + digit_value(*at);
    }
    if (at == first_digit || skip_spaces(at) != text->bytes + text->length) {
        return value_nil();
    }
    return value_integer((int64_t)(negative ? 0 - magnitude : magnitude));
}

static int base_tonumber(Vm *vm, Value *args, int count) {
    if (arg_is_absent(args, count, 1)) {
        return vm_return(args, value_to_number(arg_value(vm, args, count, 0)));
    }
    const int64_t base = arg_integer(vm, args, count, 1);
    if (args[0].tag != TAG_STRING) {
        arg_type_error(vm, args, count, 0, "string");
    }
    arg_check(vm, base >= 2 && base <= MAX_BASE, 1, "base out of range");
    return vm_return(args, parse_in_base(args[0].as.string, (unsigned)base));
}

String *library_to_string(Vm *vm, Value value) {
    const Value custom = vm_metamethod(vm, value, EVENT_TOSTRING);
    if (!value_is_nil(custom)) {
        vm_push(vm, custom);
        vm_push(vm, value);
        vm_call(vm, 1, 1);
        vm_forbid_restart(vm);
        value = vm_pop(vm);
        if (value.tag != TAG_STRING && !value_is_number(value)) {
            vm_error(vm, "'__tostring' must return a string");
        }
    }
    switch (value_type(value)) {
    case TYPE_STRING:
        return value.as.string;
    case TYPE_NUMBER:
        return string_from_number(vm, value);
    case TYPE_NIL:
        return string_from_text(vm, "nil");
    case TYPE_BOOLEAN:
        return string_from_text(vm, value.tag == TAG_TRUE ? "true" : "false");
    default:
        return string_format(vm, "%s: " IDENTITY_FORMAT, vm_type_name(vm, value),
                             vm_identity(vm, value));
    }
}

static int base_tostring(Vm *vm, Value *args, int count) {
    const String *const text = library_to_string(vm, arg_value(vm, args, count, 0));
    return vm_return(vm_arguments(vm), value_string(text));
}

/* Its upvalues are the names, by Type. */
static int base_type(Vm *vm, Value *args, int count) {
    const Type type = value_type(arg_value(vm, args, count, 0));
    return vm_return(args, value_load(&args[-1].as.native->upvalues[type]));
}

static int base_print(Vm *vm, UNUSED Value *args, int count) {
    for (int i = 0; i < count; i++) {
        const String *const text = library_to_string(vm, vm_arguments(vm)[i]);
        if (i > 0) {
            putc_unlocked('\t', stdout);
        }
        fwrite_unlocked(text->bytes, 1, text->length, stdout);
    }
    putc_unlocked('\n', stdout);
    fflush_unlocked(stdout);
    return 0;
}

static int base_warn(Vm *vm, Value *args, int count) {
    for (int i = 0; i < count || i == 0; i++) {
        arg_string(vm, args, count, i);
    }
    for (int i = 0; i < count; i++) {
        lua_warning(&vm->coroutine->handle, lua_tostring(&vm->coroutine->handle, i + 1),
                    i + 1 < count);
    }
    return 0;
}

void base_open(Vm *vm, Table *globals) {
    static const NativeSpec functions[] = {
        {.name = "assert", .function = base_assert, .restartable = true},
        {.name = "error", .function = base_error, .restartable = true},
        {.name = "getmetatable", .function = base_getmetatable},
        {.name = "ipairs", .function = base_ipairs},
        {.name = "pairs", .function = base_pairs, .continuation = base_pairs_called},
        {.name = "print", .function = base_print},
        {.name = "rawequal", .function = base_rawequal},
        {.name = "rawget", .function = base_rawget},
        {.name = "rawlen", .function = base_rawlen},
        {.name = "rawset", .function = base_rawset, .restartable = true},
        {.name = "select", .function = base_select},
        {.name = "setmetatable", .function = base_setmetatable, .restartable = true},
        {.name = "tonumber", .function = base_tonumber},
        {.name = "tostring", .function = base_tostring, .restartable = true},
        {.name = "warn", .function = base_warn},
        {0},
    };
    static const NativeSpec type_spec = {.name = "type", .function = base_type};
    module_add(vm, globals, functions);
    Native *const type = native_new(vm, &type_spec, TYPE_COUNT);
    for (Type each = 0; each < TYPE_COUNT; each++) {
        heap_store(vm, &type->upvalues[each], value_name(vm, type_name(each)));
    }
    table_set_named(vm, globals, "type", value_native(type));
    table_set_named(vm, globals, "next", vm->roots[ROOT_NEXT]);
    table_set_named(vm, globals, "pcall", vm->roots[ROOT_PCALL]);
    table_set_named(vm, globals, "xpcall", vm->roots[ROOT_XPCALL]);
    table_set_named(vm, globals, "_G", value_table(globals));
    table_set_named(vm, globals, "_VERSION", value_text(vm, LUA_VERSION));
}
