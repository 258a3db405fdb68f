/* neap-lua: runs what the command line asks for, in the order that `lua` does. */
#include "vm/api/api.h"
#include "vm/command/command.h"
#include "vm/include/lualib.h"
#include "vm/lib/arguments.h"

#include <stdlib.h>
#include <unistd.h>

static Options options;

static Table *globals_of(const Vm *vm) {
    return vm->roots[ROOT_GLOBALS].as.table;
}

static void print_version(void) {
    printf("Lua 5.4 on Neap %s\n", neap_version());
    fflush(stdout);
}

/* Each of the run_ functions reports its own failure, and then returns false. */

static bool run_text(Vm *vm, const char *text, const char *name) {
    Value loaded;
    const Status status =
        vm_load(vm, string_from_text(vm, text), 0, string_from_text(vm, name), "bt", &loaded);
    return command_accept(vm, options.argv[0], status, loaded) &&
           command_call(vm, options.argv[0], 0, 0);
}

/* Passes it the elements of `arguments`, unless that is null. */
static bool run_file(Vm *vm, const char *path, const Table *arguments) {
    Value loaded;
    vm_push(vm, arguments ? value_table(arguments) : value_nil());
    const Status status = library_load_file(vm, path, "bt", &loaded);
    arguments = vm_pop(vm).as.table;
    if (!command_accept(vm, options.argv[0], status, loaded)) {
        return false;
    }
    const int64_t count = arguments ? table_length(arguments) : 0;
    reserve_results_slow(vm, (uint64_t)count + NATIVE_ROOM, "too many arguments to script");
    for (int64_t i = 1; i <= count; i++) {
        vm_push(vm, table_get_integer(arguments, i));
    }
    return command_call(vm, options.argv[0], (int)count, 0);
}

static bool run_script(Vm *vm) {
    const Value arguments = table_get_named(vm, globals_of(vm), "arg");
    if (arguments.tag != TAG_TABLE) {
        vm_error(vm, "'arg' is not a table");
    }
    return run_file(vm, options.script_is_stdin ? NULL : options.argv[options.script],
                    arguments.as.table);
}

/* `request` is "module" or "global=module". */
static bool run_require(Vm *vm, const char *request) {
    const char *const equals = strchrnul(request, '=');
    vm_push(vm, table_get_named(vm, globals_of(vm), "require"));
    vm_push(vm, value_text(vm, *equals ? equals + 1 : request));
    if (!command_call(vm, options.argv[0], 1, 1)) {
        return false;
    }
    const String *const global = string_intern(vm, request, (size_t)(equals - request));
    vm_set(vm, vm->roots[ROOT_GLOBALS], value_string(global), vm_pop(vm));
    return true;
}

static bool run_action(Vm *vm, Action action) {
    if (action.letter == 'W') {
        library_of(vm)->warnings_on = true;
        return true;
    }
    return action.letter == 'e' ? run_text(vm, action.argument, "=(command line)")
                                : run_require(vm, action.argument);
}

static bool run_initializer(Vm *vm) {
    const char *const name = getenv("LUA_INIT_5_4") ? "=LUA_INIT_5_4" : "=LUA_INIT";
    const char *const setting = getenv(name + 1);
    if (!setting) {
        return true;
    }
    return setting[0] == '@' ? run_file(vm, setting + 1, NULL) : run_text(vm, setting, name);
}

static bool run_all(Vm *vm) {
    const bool has_script = options.script < options.argc;
    if (options.version) {
        print_version();
    }
    if (!options.ignore_environment && !run_initializer(vm)) {
        return false;
    }
    for (size_t i = 0; i < options.action_count; i++) {
        if (!run_action(vm, options.actions[i])) {
            return false;
        }
    }
    if (has_script && !run_script(vm)) {
        return false;
    }
    if (options.interactive) {
        prompt_run(vm);
    } else if (!has_script && !options.executes && !options.version) {
        if (!isatty(STDIN_FILENO)) {
            return run_file(vm, NULL, NULL);
        }
        print_version();
        prompt_run(vm);
    }
    return true;
}

/* The script has index 0 in `arg`, or the program if there is no script. */
static void publish_arguments(Vm *vm) {
    const int origin = options.script < options.argc ? options.script : 0;
    Table *const arguments = table_new(vm);
    for (int i = 0; i < options.argc; i++) {
        table_set_integer(vm, arguments, i - origin, value_text(vm, options.argv[i]));
    }
    table_set_named(vm, globals_of(vm), "arg", value_table(arguments));
}

static int protected_main(lua_State *L) {
    Vm *const vm = L->vm;
    if (options.ignore_environment) {
        lua_pushboolean(L, true);
        lua_setfield(L, LUA_REGISTRYINDEX, "LUA_NOENV");
    }
    luaL_openlibs(L);
    publish_arguments(vm);
    lua_pushboolean(L, run_all(vm));
    return 1;
}

static void print_statistics(Vm *vm) {
    if (options.gc_stats) {
        stats_report(vm, stderr);
    }
    if (options.jit_stats) {
        jit_report(vm, stderr);
    }
}

int main(int argc, char **argv) {
    options = options_parse(argc, argv);
    neap_error error;
    lua_State *const L = state_create(NULL, &options.jit, &error);
    if (!L) {
        fprintf(stderr, "%s: cannot create state: %s\n", argv[0], error.message);
        return EXIT_FAILURE;
    }
    Vm *const vm = L->vm;
    library_of(vm)->before_exit = print_statistics;
    lua_pushcfunction(L, protected_main);
    const Status status = vm_pcall(vm, 0, 1, value_nil()) ? STATUS_OK : STATUS_ERROR;
    const bool succeeded =
        command_accept(vm, argv[0], status, vm_pop(vm)) && value_is_truthy(vm_pop(vm));
    print_statistics(vm);
    lua_close(L);
    return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}
