/* The conversions and complaints behind arguments.h. */
#include "vm/lib/arguments.h"

#include "vm/debug.h"

#include <errno.h>
#include <sys/wait.h>

void arg_error(Vm *vm, int index, const char *format, ...) {
    va_list details;
    va_start(details, format);
    const char *const complaint = string_format_list(vm, format, details)->bytes;
    va_end(details);
    CallInfo call;
    if (!debug_call_info(vm, vm->coroutine, 0, &call)) {
        vm_error(vm, "bad argument #%d (%s)", index + 1, complaint);
    }
    const bool is_method = strcmp(call.name_kind, "method") == 0;
    if (is_method && index == 0) {
        vm_error(vm, "calling '%s' on bad self (%s)", call.name, complaint);
    }
    if (!call.name) {
        const String *const known = library_function_name(vm, call.function);
        call.name = known ? known->bytes : "?";
    }
    vm_error(vm, "bad argument #%d to '%s' (%s)", index + !is_method, call.name, complaint);
}

const char *arg_type_name(const Vm *vm, const Value *argument) {
    return !argument                      ? "no value"
           : argument->tag == TAG_POINTER ? "light userdata"
                                          : vm_type_name(vm, *argument);
}

void arg_type_error(Vm *vm, const Value *args, int count, int index, const char *expected) {
    arg_error(vm, index, "%s expected, got %s", expected,
              arg_type_name(vm, index < count ? &args[index] : NULL));
}

Value arg_number_slow(Vm *vm, const Value *args, int count, int index) {
    const Value number = value_to_number(opt_value(args, count, index));
    if (value_is_nil(number)) {
        arg_type_error(vm, args, count, index, "number");
    }
    return number;
}

int64_t arg_integer_slow(Vm *vm, const Value *args, int count, int index) {
    int64_t integer = 0;
    arg_check(vm, number_to_integer(arg_number(vm, args, count, index), &integer), index,
              "number has no integer representation");
    return integer;
}

String *arg_string_slow(Vm *vm, Value *args, int count, int index) {
    if (!value_is_number(opt_value(args, count, index))) {
        arg_type_error(vm, args, count, index, "string");
    }
    String *const text = string_from_number(vm, args[index]);
    value_store(&args[index], value_string(text));
    return text;
}

int arg_choice(Vm *vm, Value *args, int count, int index, const char *otherwise,
               const char *const *choices) {
    const char *const given = otherwise ? opt_text(vm, args, count, index, otherwise)
                                        : arg_string(vm, args, count, index)->bytes;
    return arg_find_choice(vm, index, given, choices);
}

int arg_find_choice(Vm *vm, int index, const char *given, const char *const *choices) {
    for (int choice = 0; choices[choice]; choice++) {
        if (strcmp(given, choices[choice]) == 0) {
            return choice;
        }
    }
    arg_error(vm, index, "invalid option '%s'", given);
}

Value *reserve_results_slow(Vm *vm, uint64_t results, const char *complaint) {
    if (results > MAX_STACK_SLOTS || !vm_reserve(vm, results)) {
        vm_error(vm, "%s", complaint);
    }
    return vm_arguments(vm);
}

int return_system_result(Vm *vm, Value *args, bool succeeded, const char *name) {
    if (succeeded) {
        return vm_return(args, value_boolean(true));
    }
    const int code = errno;
    const String *const message =
        string_format(vm, "%s%s%s", name ? name : "", name ? ": " : "", strerror(code));
    value_store(&args[2], value_integer(code));
    return return_pair(args, value_nil(), value_string(message)) + 1;
}

int return_process_result(Vm *vm, Value *args, int status) {
    if (status == -1) {
        return return_system_result(vm, args, false, NULL);
    }
    const bool killed = WIFSIGNALED(status);
    const Value how = value_text(vm, killed ? "signal" : "exit");
    value_store(&args[2], value_integer(killed ? WTERMSIG(status) : WEXITSTATUS(status)));
    return return_pair(args, status == 0 ? value_boolean(true) : value_nil(), how) + 1;
}
