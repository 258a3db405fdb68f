/* The debug library. */
#include "vm/debug.h"

#include "vm/frame.h"
#include "vm/hook.h"
#include "vm/lib/arguments.h"

#include <limits.h>
#include <stdio.h>

/* The coroutine that an optional first argument names, and the index of the argument after it. */
typedef struct Target {
    Coroutine *coroutine;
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

/* Returns the depth of its frame. */
static uint32_t arg_level(Vm *vm, const Value *args, int count, Target target) {
    const uint32_t depth =
        debug_find_level(vm, target.coroutine, arg_int(vm, args, count, target.next));
    arg_check(vm, depth != 0, target.next, "level out of range");
    return depth;
}

static void describe(Vm *vm, Table *info, Value function, const lua_Debug *record, char option) {
    switch (option) {
    case 'S':
        table_set_named(vm, info, "source",
                        function.tag == TAG_CLOSURE
                            ? value_string(function.as.closure->proto->source)
                            : value_text(vm, record->source));
        table_set_named(vm, info, "short_src", value_text(vm, record->short_src));
        table_set_named(vm, info, "linedefined", value_integer(record->linedefined));
        table_set_named(vm, info, "lastlinedefined", value_integer(record->lastlinedefined));
        table_set_named(vm, info, "what", value_text(vm, record->what));
        break;
    case 'l':
        table_set_named(vm, info, "currentline", value_integer(record->currentline));
        break;
    case 'u':
        table_set_named(vm, info, "nups", value_integer(record->nups));
        table_set_named(vm, info, "nparams", value_integer(record->nparams));
        table_set_named(vm, info, "isvararg", value_boolean(record->isvararg));
        break;
    case 'n':
        table_set_named(vm, info, "name", value_text(vm, record->name));
        table_set_named(vm, info, "namewhat", value_text(vm, record->namewhat));
        break;
    case 'r':
        table_set_named(vm, info, "ftransfer", value_integer(record->ftransfer));
        table_set_named(vm, info, "ntransfer", value_integer(record->ntransfer));
        break;
    case 't':
        table_set_named(vm, info, "istailcall", value_boolean(record->istailcall));
        break;
    case 'L':
        table_set_named(vm, info, "activelines", debug_active_lines(vm, function));
        break;
    default:
        table_set_named(vm, info, "func", function);
    }
}

static int db_getinfo(Vm *vm, Value *args, int count) {
    const Target target = arg_target(vm, args, count);
    const char *const options = opt_text(vm, args, count, target.next + 1, "flnSrtu");
    CallInfo call = debug_no_call(opt_value(args, count, target.next));
    if (!value_is_function(call.function) &&
        !debug_call_info(vm, target.coroutine, arg_int(vm, args, count, target.next), &call)) {
        return vm_return(args, value_nil());
    }
    lua_Debug record = {0};
    const char unknown = debug_describe(&call, options, &record);
    if (unknown) {
        arg_error(vm, target.next + 1, "invalid option '%c'", unknown);
    }
    Table *const info = table_new(vm);
    for (const char *option = options; *option; option++) {
        describe(vm, info, call.function, &record, *option);
    }
    return vm_return(args, value_table(info));
}

static int db_getlocal(Vm *vm, Value *args, int count) {
    const Target target = arg_target(vm, args, count);
    const int number = arg_int(vm, args, count, target.next + 1);
    if (value_is_function(args[target.next])) {
        return vm_return(args, value_text(vm, debug_parameter_name(args[target.next], number)));
    }
    Value value;
    const char *const name =
        debug_get_local(vm, target.coroutine, arg_level(vm, args, count, target), number, &value);
    return name ? return_pair(args, value_text(vm, name), value) : vm_return(args, value_nil());
}

static int db_setlocal(Vm *vm, Value *args, int count) {
    const Target target = arg_target(vm, args, count);
    const uint32_t depth = arg_level(vm, args, count, target);
    const int number = arg_int(vm, args, count, target.next + 1);
    const Value value = arg_value(vm, args, count, target.next + 2);
    return vm_return(args,
                     value_text(vm, debug_set_local(vm, target.coroutine, depth, number, value)));
}

/* The number of an upvalue, which follows the function at `index`. */
static int arg_upvalue(Vm *vm, const Value *args, int count, int index) {
    const int number = arg_int(vm, args, count, index + 1);
    arg_function(vm, args, count, index);
    return number;
}

static int db_getupvalue(Vm *vm, Value *args, int count) {
    Value value;
    const int number = arg_upvalue(vm, args, count, 0);
    const char *const name = debug_get_upvalue(args[0], number, &value);
    return name ? return_pair(args, value_text(vm, name), value) : 0;
}

static int db_setupvalue(Vm *vm, Value *args, int count) {
    const Value value = arg_value(vm, args, count, 2);
    const char *const name = debug_set_upvalue(vm, args[0], arg_upvalue(vm, args, count, 0), value);
    return name ? vm_return(args, value_text(vm, name)) : 0;
}

static int db_upvalueid(Vm *vm, Value *args, int count) {
    const int number = arg_upvalue(vm, args, count, 0);
    void *const id = debug_upvalue_id(vm, args[0], number);
    return vm_return(args, id ? value_pointer(id) : value_nil());
}

static int arg_cell(Vm *vm, const Value *args, int count, int index) {
    Value value;
    const int number = arg_upvalue(vm, args, count, index);
    arg_check(vm, debug_get_upvalue(args[index], number, &value), index + 1,
              "invalid upvalue index");
    arg_check(vm, args[index].tag == TAG_CLOSURE, index, "Lua function expected");
    return number;
}

static int db_upvaluejoin(Vm *vm, Value *args, int count) {
    const int number = arg_cell(vm, args, count, 0);
    const int other = arg_cell(vm, args, count, 2);
    debug_join_upvalues(vm, args[0].as.closure, number, args[2].as.closure, other);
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
    const int64_t number = opt_integer(vm, args, count, 1, 1);
    Value value;
    if (!arg_is(args, count, 0, TAG_USERDATA) ||
        !userdata_get(args[0].as.userdata, number, &value)) {
        return vm_return(args, value_nil());
    }
    return return_pair(args, value, value_boolean(true));
}

static int db_setuservalue(Vm *vm, Value *args, int count) {
    const int64_t number = opt_integer(vm, args, count, 2, 1);
    if (!arg_is(args, count, 0, TAG_USERDATA)) {
        arg_type_error(vm, args, count, 0, "userdata");
    }
    const bool exists =
        userdata_set(vm, args[0].as.userdata, number, arg_value(vm, args, count, 1));
    return exists ? 1 : vm_return(args, value_nil());
}

/* The letters of a mask, in the order of its bits. */
static const char mask_letters[] = "crl";

static Value hook_function(Vm *vm, const Coroutine *coroutine) {
    const Value hooks = library_of(vm)->roots[LIBRARY_HOOKS];
    return value_is_nil(hooks) ? hooks : table_get(vm, hooks.as.table, value_coroutine(coroutine));
}

static void call_hook_function(lua_State *L, lua_Debug *record) {
    static const char *const events[] = {"call", "return", "line", "count", "tail call"};
    Vm *const vm = L->vm;
    const Value function = hook_function(vm, vm->coroutine);
    if (value_is_function(function)) {
        vm_push(vm, function);
        vm_push(vm, value_name(vm, events[record->event]));
        vm_push(vm, record->currentline >= 0 ? value_integer(record->currentline) : value_nil());
        vm_call(vm, 2, 0);
    }
}

static int db_gethook(Vm *vm, Value *args, int count) {
    const Coroutine *const coroutine = arg_target(vm, args, count).coroutine;
    const Hook *const hook = &coroutine->hook;
    if (!hook->function) {
        return vm_return(args, value_nil());
    }
    const Buffer letters = buffer_open(vm);
    for (size_t bit = 0; mask_letters[bit]; bit++) {
        buffer_add(letters, &mask_letters[bit], hook->mask >> bit & 1);
    }
    const Value mask = value_string(buffer_finish(letters));
    return_pair(args,
                hook->function == call_hook_function ? hook_function(vm, coroutine)
                                                     : value_text(vm, "external hook"),
                mask);
    value_store(&args[2], value_integer(hook->period));
    return 3;
}

/* Each coroutine's function is in a table with weak keys. */
static Table *hook_functions(Vm *vm) {
    Value *const root = &library_of(vm)->roots[LIBRARY_HOOKS];
    if (value_is_nil(*root)) {
        Table *const hooks = table_new(vm);
        Table *const metatable = table_new(vm);
        table_set_named(vm, metatable, "__mode", value_text(vm, "k"));
        vm_set_metatable(vm, value_table(hooks), metatable);
        table_set_named(vm, vm->roots[ROOT_REGISTRY].as.table, "_HOOKKEY", value_table(hooks));
        heap_store(vm, root, value_table(hooks));
    }
    return root->as.table;
}

static int db_sethook(Vm *vm, Value *args, int count) {
    const Target target = arg_target(vm, args, count);
    int mask = 0;
    int period = 0;
    if (!arg_is_absent(args, count, target.next)) {
        const char *const letters = arg_string(vm, args, count, target.next + 1)->bytes;
        arg_function(vm, args, count, target.next);
        period = arg_is_absent(args, count, target.next + 2)
                     ? 0
                     : arg_int(vm, args, count, target.next + 2);
        mask = period > 0 ? LUA_MASKCOUNT : 0;
        for (size_t bit = 0; mask_letters[bit]; bit++) {
            mask |= (strchr(letters, mask_letters[bit]) != NULL) << bit;
        }
    }
    table_set(vm, hook_functions(vm), value_coroutine(target.coroutine),
              opt_value(args, count, target.next));
    frame_materialise(vm); /* so that its return is seen */
    hook_set(target.coroutine, call_hook_function, mask, period);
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
                                      string_from_text(vm, "=(debug command)"), "t", &loaded);
        vm_push(vm, loaded);
        if (status != STATUS_OK || !vm_pcall(vm, 0, 0, value_nil())) {
            fprintf(stderr, "%s\n", library_to_string(vm, vm_pop(vm))->bytes);
        }
    }
}

void debug_open(Vm *vm, Table *module) {
    static const NativeSpec functions[] = {
        {.name = "debug", .function = db_debug},
        {.name = "gethook", .function = db_gethook, .restartable = true},
        {.name = "getinfo", .function = db_getinfo, .restartable = true},
        {.name = "getlocal", .function = db_getlocal, .restartable = true},
        {.name = "getmetatable", .function = db_getmetatable},
        {.name = "getregistry", .function = db_getregistry},
        {.name = "getupvalue", .function = db_getupvalue, .restartable = true},
        {.name = "getuservalue", .function = db_getuservalue},
        {.name = "sethook", .function = db_sethook, .restartable = true},
        {.name = "setlocal", .function = db_setlocal},
        {.name = "setmetatable", .function = db_setmetatable, .restartable = true},
        {.name = "setupvalue", .function = db_setupvalue},
        {.name = "setuservalue", .function = db_setuservalue, .restartable = true},
        {.name = "traceback", .function = db_traceback, .restartable = true},
        {.name = "upvalueid", .function = db_upvalueid},
        {.name = "upvaluejoin", .function = db_upvaluejoin},
        {0},
    };
    module_add(vm, module, functions);
}
