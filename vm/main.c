/* neap-lua: runs what the command line asks for, in the order that `lua` does. */
#include "vm/command/command.h"
#include "vm/lib/arguments.h"

#include <stdlib.h>
#include <unistd.h>

typedef struct Session {
    Options options;
    Library library;
} Session;

static const Options *options_of(const Vm *vm) {
    return &((const Session *)vm->host)->options;
}

static const char *program_of(const Vm *vm) {
    return options_of(vm)->argv[0];
}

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
        vm_load(vm, string_from_text(vm, text), 0, string_from_text(vm, name), &loaded);
    return command_accept(vm, program_of(vm), status, loaded) &&
           command_call(vm, program_of(vm), 0, 0);
}

/* Passes it the elements of `arguments`, unless that is null. */
static bool run_file(Vm *vm, const char *path, const Table *arguments) {
    Value loaded;
    vm_push(vm, arguments ? value_table(arguments) : value_nil());
    const Status status = library_load_file(vm, path, "bt", &loaded);
    arguments = vm_pop(vm).as.table;
    if (!command_accept(vm, program_of(vm), status, loaded)) {
        return false;
    }
    const int64_t count = arguments ? table_length(arguments) : 0;
    reserve_results_slow(vm, (uint64_t)count + NATIVE_ROOM, "too many arguments to script");
    for (int64_t i = 1; i <= count; i++) {
        vm_push(vm, table_get_integer(arguments, i));
    }
    return command_call(vm, program_of(vm), (int)count, 0);
}

static bool run_script(Vm *vm) {
    const Options *const options = options_of(vm);
    const Value arguments = table_get_named(vm, globals_of(vm), "arg");
    if (arguments.tag != TAG_TABLE) {
        vm_error(vm, "'arg' is not a table");
    }
    return run_file(vm, options->script_is_stdin ? NULL : options->argv[options->script],
                    arguments.as.table);
}

/* `request` is "module" or "global=module". */
static bool run_require(Vm *vm, const char *request) {
    const char *const equals = strchrnul(request, '=');
    vm_push(vm, table_get_named(vm, globals_of(vm), "require"));
    vm_push(vm, value_text(vm, *equals ? equals + 1 : request));
    if (!command_call(vm, program_of(vm), 1, 1)) {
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

static bool run_all(Vm *vm, const Options *options) {
    const bool has_script = options->script < options->argc;
    if (options->version) {
        print_version();
    }
    if (!options->ignore_environment && !run_initializer(vm)) {
        return false;
    }
    for (size_t i = 0; i < options->action_count; i++) {
        if (!run_action(vm, options->actions[i])) {
            return false;
        }
    }
    if (has_script && !run_script(vm)) {
        return false;
    }
    if (options->interactive) {
        prompt_run(vm);
    } else if (!has_script && !options->executes && !options->version) {
        if (!isatty(STDIN_FILENO)) {
            return run_file(vm, NULL, NULL);
        }
        print_version();
        prompt_run(vm);
    }
    return true;
}

/* The script has index 0 in `arg`, or the program if there is no script. */
static void publish_arguments(Vm *vm, const Options *options) {
    const int origin = options->script < options->argc ? options->script : 0;
    Table *const arguments = table_new(vm);
    for (int i = 0; i < options->argc; i++) {
        table_set_integer(vm, arguments, i - origin, value_text(vm, options->argv[i]));
    }
    table_set_named(vm, globals_of(vm), "arg", value_table(arguments));
}

static int protected_main(Vm *vm, UNUSED Value *args, UNUSED int count) {
    Session *const session = vm->host;
    library_open(vm, &session->library);
    jit_create(vm, &session->options.jit);
    publish_arguments(vm, &session->options);
    const bool succeeded = run_all(vm, &session->options);
    return vm_return(vm_arguments(vm), value_boolean(succeeded));
}

static _Noreturn void finish(Vm *vm, int status, bool close) {
    Session *const session = vm->host;
    if (session->options.gc_stats) {
        stats_report(vm, stderr);
    }
    if (session->options.jit_stats) {
        jit_report(vm, stderr);
    }
    if (close && !vm->closing) {
        vm_destroy(vm);
        library_close(&session->library);
        free(session->options.actions);
    }
    exit(status);
}

int main(int argc, char **argv) {
    static const NativeSpec entry = {.name = "main", .function = protected_main};
    Session session = {.options = options_parse(argc, argv), .library = {.exit = finish}};
    session.library.ignore_environment = session.options.ignore_environment;
    neap_error error;
    Vm *const vm = vm_create(NULL, &error);
    if (!vm) {
        fprintf(stderr, "%s: cannot create state: %s\n", argv[0], error.message);
        free(session.options.actions);
        return EXIT_FAILURE;
    }
    vm->host = &session;
    vm_push(vm, value_native(native_new(vm, &entry, 0)));
    const Status status = vm_pcall(vm, 0, 1, value_nil()) ? STATUS_OK : STATUS_ERROR;
    const bool succeeded =
        command_accept(vm, argv[0], status, vm_pop(vm)) && value_is_truthy(vm_pop(vm));
    finish(vm, succeeded ? EXIT_SUCCESS : EXIT_FAILURE, true);
}
