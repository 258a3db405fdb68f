/* Calling Lua code for the command, and telling the user when it fails. */
#include "vm/command/command.h"
#include "vm/hook.h"
#include "vm/lib/arguments.h"

#include <signal.h>

static Vm *interruptible;

static void report(const char *program, Value error) {
    fflush(stdout);
    fprintf(stderr, "%s%s%s\n", program ? program : "", program ? ": " : "",
            error.tag == TAG_STRING ? error.as.string->bytes : "(error object is not a string)");
}

/* The message handler. An object that describes itself gets no traceback. */
static int explain(Vm *vm, Value *args, int count) {
    const Value error = opt_value(args, count, 0);
    const String *message = NULL;
    if (error.tag == TAG_STRING || value_is_number(error)) {
        message = arg_string(vm, args, count, 0);
    } else if (!value_is_nil(vm_metamethod(vm, error, EVENT_TOSTRING))) {
        message = library_to_string(vm, error);
        return vm_return(vm_arguments(vm), value_string(message));
    } else {
        message = string_format(vm, "(error object is a %s value)", type_name(value_type(error)));
    }
    return vm_return(args, value_string(library_traceback(vm, vm->coroutine, message, 1)));
}

bool command_accept(Vm *vm, const char *program, Status status, Value loaded) {
    if (status == STATUS_OK) {
        vm_push(vm, loaded);
    } else {
        report(program, loaded);
    }
    return status == STATUS_OK;
}

static void interrupt(UNUSED int number) {
    hook_interrupt(interruptible);
}

/* A second Ctrl-C ends the process, in case C code does not return. */
static bool call_interruptibly(Vm *vm, int count, int wanted, Value handler) {
    struct sigaction before;
    interruptible = vm;
    sigaction(SIGINT, &(struct sigaction){.sa_handler = interrupt, .sa_flags = SA_RESETHAND},
              &before);
    const bool succeeded = vm_pcall(vm, count, wanted, handler);
    sigaction(SIGINT, &before, NULL);
    vm->hooks.interrupted = false;
    return succeeded;
}

bool command_call(Vm *vm, const char *program, int count, int wanted) {
    static const NativeSpec handler = {.name = "message handler", .function = explain};
    if (call_interruptibly(vm, count, wanted, value_native(native_new(vm, &handler, 0)))) {
        return true;
    }
    report(program, vm_pop(vm));
    return false;
}
