/* The debug library. A native's upvalues can be read but not written, so that no Lua code can
 * break what the native assumes of them. */
#include "vm/debug.h"

#include "vm/function.h"
#include "vm/lib/arguments.h"

#include <limits.h>
#include <stdio.h>

/* The coroutine that an optional first argument names, and the index of the argument after it. */
typedef struct Target {
    const Coroutine *coroutine;
    int next;
} Target;

static Target arg_target(const Vm *vm, const Value *args, int count) {
    return arg_is(args, count, 0, TAG_COROUTINE) ? (Target){args[0].as.coroutine, 1}
                                                 : (Target){vm->coroutine, 0};
}

/* A number too large for an int names nothing, and nor does the one that it saturates to. */
static int arg_int(Vm *vm, const Value *args, int count, int index) {
    const int64_t number = arg_integer(vm, args, count, index);
    if (number > INT_MAX) {
        return INT_MAX;
    }
    return number < -INT_MAX ? -INT_MAX : (int)number;
}

static int arg_level(Vm *vm, const Value *args, int count, Target target) {
    const int level = arg_int(vm, args, count, target.next);
    CallInfo call;
    arg_check(vm, level >= 0 && debug_call_info(vm, target.coroutine, level, &call), target.next,
              "level out of range");
    return level;
}

static const Proto *proto_of(Value function) {
    return function.tag == TAG_CLOSURE ? function.as.closure->proto : NULL;
}

static uint32_t upvalue_count(Value function) {
    const Proto *const proto = proto_of(function);
    return proto ? proto->upvalue_count : neap_object_len(function.as.native);
}

static void describe_source(Vm *vm, Table *info, const Proto *proto) {
    char source[SHORT_SOURCE_SIZE] = "[C]";
    const char *what = "C";
    if (proto) {
        debug_short_source(proto->source, source);
        what = proto->first_line == 0 ? "main" : "Lua";
    }
    table_set_named(vm, info, "source",
                    proto ? value_string(proto->source) : value_text(vm, "=[C]"));
    table_set_named(vm, info, "short_src", value_text(vm, source));
    table_set_named(vm, info, "linedefined", value_integer(proto ? proto->first_line : -1));
    table_set_named(vm, info, "lastlinedefined", value_integer(proto ? proto->last_line : -1));
    table_set_named(vm, info, "what", value_text(vm, what));
}

static Value active_lines(Vm *vm, const Proto *proto) {
    Table *const lines = table_new(vm);
    for (uint32_t i = 0; i < proto->code_length; i++) {
        table_set_integer(vm, lines, proto->positions[i].line, value_boolean(true));
    }
    return value_table(lines);
}

/* Returns false for an unknown option. */
static bool describe(Vm *vm, Table *info, const CallInfo *call, char option) {
    const Proto *const proto = proto_of(call->function);
    switch (option) {
    case 'S':
        describe_source(vm, info, proto);
        return true;
    case 'l':
        table_set_named(vm, info, "currentline", value_integer(call->line));
        return true;
    case 'u':
        table_set_named(vm, info, "nups", value_integer(upvalue_count(call->function)));
        table_set_named(vm, info, "nparams", value_integer(proto ? proto->parameter_count : 0));
        table_set_named(vm, info, "isvararg", value_boolean(!proto || proto->is_vararg));
        return true;
    case 'n':
        table_set_named(vm, info, "name", value_text(vm, call->name));
        table_set_named(vm, info, "namewhat", value_text(vm, call->name_kind));
        return true;
    case 'r':
        table_set_named(vm, info, "ftransfer", value_integer(0));
        table_set_named(vm, info, "ntransfer", value_integer(0));
        return true;
    case 't':
        table_set_named(vm, info, "istailcall", value_boolean(call->tail_called));
        return true;
    case 'L':
        table_set_named(vm, info, "activelines", proto ? active_lines(vm, proto) : value_nil());
        return true;
    case 'f':
        table_set_named(vm, info, "func", call->function);
        return true;
    default:
        return false;
    }
}

static int db_getinfo(Vm *vm, Value *args, int count) {
    const Target target = arg_target(vm, args, count);
    const char *const options = opt_text(vm, args, count, target.next + 1, "flnSrtu");
    CallInfo call = {.function = opt_value(args, count, target.next), .line = -1, .name_kind = ""};
    if (!value_is_function(call.function)) {
        const int level = arg_int(vm, args, count, target.next);
        if (level < 0 || !debug_call_info(vm, target.coroutine, level, &call)) {
            return vm_return(args, value_nil());
        }
    }
    Table *const info = table_new(vm);
    for (const char *option = options; *option; option++) {
        if (!describe(vm, info, &call, *option)) {
            arg_error(vm, target.next + 1, "invalid option '%c'", *option);
        }
    }
    return vm_return(args, value_table(info));
}

static int db_getlocal(Vm *vm, Value *args, int count) {
    const Target target = arg_target(vm, args, count);
    const int number = arg_int(vm, args, count, target.next + 1);
    if (value_is_function(args[target.next])) {
        const Proto *const proto = proto_of(args[target.next]);
        const bool exists = proto && number >= 1 && (uint32_t)number <= proto->parameter_count;
        return vm_return(args, exists ? value_string(proto->locals[number - 1].name) : value_nil());
    }
    jit_before_inspecting(vm);
    Value value;
    const char *const name =
        debug_get_local(vm, target.coroutine, arg_level(vm, args, count, target), number, &value);
    return name ? return_pair(args, value_text(vm, name), value) : vm_return(args, value_nil());
}

static int db_setlocal(Vm *vm, Value *args, int count) {
    const Target target = arg_target(vm, args, count);
    const int level = arg_level(vm, args, count, target);
    const int number = arg_int(vm, args, count, target.next + 1);
    const Value value = arg_value(vm, args, count, target.next + 2);
    return vm_return(args,
                     value_text(vm, debug_set_local(vm, target.coroutine, level, number, value)));
}

/* The offset of the upvalue that a function argument and the number after it name, or -1. */
static int arg_upvalue(Vm *vm, const Value *args, int count, int index) {
    const int number = arg_int(vm, args, count, index + 1);
    const Value function = arg_function(vm, args, count, index);
    return number >= 1 && (uint32_t)number <= upvalue_count(function) ? number - 1 : -1;
}

static int db_getupvalue(Vm *vm, Value *args, int count) {
    const int offset = arg_upvalue(vm, args, count, 0);
    if (offset < 0) {
        return 0;
    }
    if (args[0].tag == TAG_NATIVE) {
        return return_pair(args, value_string(vm->empty_string),
                           args[0].as.native->upvalues[offset]);
    }
    const Closure *const closure = args[0].as.closure;
    return return_pair(args, value_string(closure->proto->upvalues[offset].name),
                       closure->cells[offset]->value);
}

static int db_setupvalue(Vm *vm, Value *args, int count) {
    const Value value = arg_value(vm, args, count, 2);
    const int offset = arg_upvalue(vm, args, count, 0);
    if (offset < 0 || args[0].tag == TAG_NATIVE) {
        return 0;
    }
    const Closure *const closure = args[0].as.closure;
    heap_store(vm, &closure->cells[offset]->value, value);
    return vm_return(args, value_string(closure->proto->upvalues[offset].name));
}

static int db_upvalueid(Vm *vm, Value *args, int count) {
    const int offset = arg_upvalue(vm, args, count, 0);
    if (offset < 0) {
        return vm_return(args, value_nil());
    }
    const uintptr_t identity =
        args[0].tag == TAG_NATIVE
            ? vm_identity(vm, args[0]) ^ (uintptr_t)(offset + 1) << 48
            : vm_identity(vm, value_make(TAG_CELL, (uintptr_t)args[0].as.closure->cells[offset]));
    return vm_return(args, value_pointer((void *)identity));
}

static Cell **arg_cell(Vm *vm, const Value *args, int count, int index) {
    const int offset = arg_upvalue(vm, args, count, index);
    arg_check(vm, offset >= 0, index + 1, "invalid upvalue index");
    arg_check(vm, args[index].tag == TAG_CLOSURE, index, "Lua function expected");
    return &args[index].as.closure->cells[offset];
}

static int db_upvaluejoin(Vm *vm, Value *args, int count) {
    Cell **const joining = arg_cell(vm, args, count, 0);
    jit_before_joining(vm);
    HEAP_STORE_POINTER(vm, *joining, *arg_cell(vm, args, count, 2));
    return 0;
}

static int db_getmetatable(Vm *vm, Value *args, int count) {
    const Table *const metatable = vm_metatable(vm, arg_value(vm, args, count, 0));
    return vm_return(args, metatable ? value_table(metatable) : value_nil());
}

static int db_setmetatable(Vm *vm, Value *args, int count) {
    Table *const metatable = arg_metatable(vm, args, count, 1);
    vm_set_metatable(vm, args[0], metatable);
    return 1;
}

static int db_getregistry(Vm *vm, Value *args, UNUSED int count) {
    return vm_return(args, vm->roots[ROOT_REGISTRY]);
}

static int db_getuservalue(Vm *vm, Value *args, int count) {
    if (opt_integer(vm, args, count, 1, 1) != 1 || !arg_is(args, count, 0, TAG_USERDATA)) {
        return vm_return(args, value_nil());
    }
    return return_pair(args, args[0].as.userdata->user_value, value_boolean(true));
}

static int db_setuservalue(Vm *vm, Value *args, int count) {
    const int64_t number = opt_integer(vm, args, count, 2, 1);
    if (!arg_is(args, count, 0, TAG_USERDATA)) {
        arg_type_error(vm, args, count, 0, "userdata");
    }
    const Value value = arg_value(vm, args, count, 1);
    if (number != 1) {
        return vm_return(args, value_nil());
    }
    heap_store(vm, &args[0].as.userdata->user_value, value);
    return 1;
}

static int db_gethook(UNUSED Vm *vm, Value *args, UNUSED int count) {
    return vm_return(args, value_nil());
}

/* Turning the hook off is harmless, and programs do it to be sure. */
static int db_sethook(Vm *vm, Value *args, int count) {
    if (!arg_is_absent(args, count, arg_target(vm, args, count).next)) {
        vm_error(vm, "debug hooks are not supported");
    }
    return 0;
}

static int db_traceback(Vm *vm, Value *args, int count) {
    const Target target = arg_target(vm, args, count);
    const String *message = NULL;
    if (!arg_is_absent(args, count, target.next)) {
        if (args[target.next].tag != TAG_STRING && !value_is_number(args[target.next])) {
            return vm_return(args, args[target.next]);
        }
        message = arg_string(vm, args, count, target.next);
    }
    const int64_t level =
        opt_integer(vm, args, count, target.next + 1, target.coroutine == vm->coroutine);
    return vm_return(args, value_string(library_traceback(vm, target.coroutine, message, level)));
}

static int db_debug(Vm *vm, UNUSED Value *args, UNUSED int count) {
    Library *const library = library_of(vm);
    for (;;) {
        fputs("lua_debug> ", stderr);
        const ssize_t length = getline(&library->line.bytes, &library->line.capacity, stdin);
        if (length < 0 || strcmp(library->line.bytes, "cont\n") == 0) {
            return 0;
        }
        Value loaded;
        const Status status = vm_load(vm, string_new(vm, library->line.bytes, (size_t)length), 0,
                                      string_from_text(vm, "=(debug command)"), &loaded);
        vm_push(vm, loaded);
        if (status != STATUS_OK || !vm_pcall(vm, 0, 0, value_nil())) {
            fprintf(stderr, "%s\n", library_to_string(vm, vm_pop(vm))->bytes);
        }
    }
}

void debug_open(Vm *vm, Table *module) {
    static const NativeSpec functions[] = {
        {.name = "debug", .function = db_debug},
        {.name = "gethook", .function = db_gethook},
        {.name = "getinfo", .function = db_getinfo, .restartable = true},
        {.name = "getlocal", .function = db_getlocal, .restartable = true},
        {.name = "getmetatable", .function = db_getmetatable},
        {.name = "getregistry", .function = db_getregistry},
        {.name = "getupvalue", .function = db_getupvalue},
        {.name = "getuservalue", .function = db_getuservalue},
        {.name = "sethook", .function = db_sethook},
        {.name = "setlocal", .function = db_setlocal},
        {.name = "setmetatable", .function = db_setmetatable, .restartable = true},
        {.name = "setupvalue", .function = db_setupvalue},
        {.name = "setuservalue", .function = db_setuservalue},
        {.name = "traceback", .function = db_traceback, .restartable = true},
        {.name = "upvalueid", .function = db_upvalueid},
        {.name = "upvaluejoin", .function = db_upvaluejoin},
        {0},
    };
    module_add(vm, module, functions);
}
