/* The coroutine library. */
#include "vm/coroutine.h"

#include "vm/lib/arguments.h"

static Coroutine *arg_coroutine(Vm *vm, const Value *args, int count) {
    if (UNLIKELY(!arg_is(args, count, 0, TAG_COROUTINE))) {
        arg_type_error(vm, args, count, 0, "thread");
    }
    return args[0].as.coroutine;
}

static const char *status_name(const Vm *vm, const Coroutine *coroutine) {
    static const char *const names[] = {
        [COROUTINE_FRESH] = "suspended", [COROUTINE_SUSPENDED] = "suspended",
        [COROUTINE_RUNNING] = "running", [COROUTINE_NORMAL] = "normal",
        [COROUTINE_FAILED] = "dead",     [COROUTINE_DEAD] = "dead",
    };
    /* C code may have made a call on another's stack. */
    const bool waits = coroutine->state == COROUTINE_RUNNING && coroutine != vm->coroutine;
    return names[waits ? COROUTINE_NORMAL : coroutine->state];
}

static int co_create(Vm *vm, Value *args, int count) {
    return vm_return(args, value_coroutine(coroutine_new(vm, arg_function(vm, args, count, 0))));
}

static int co_resume(Vm *vm, Value *args, int count) {
    return coroutine_resume(vm, arg_coroutine(vm, args, count), count - 1);
}

static int co_resumed(UNUSED Vm *vm, Value *args, int count) {
    return return_arguments(args, count, 1);
}

static int co_suspend(Vm *vm, UNUSED Value *args, int count) {
    return coroutine_yield(vm, count);
}

/* Its upvalue is the coroutine. */
static int wrapper_resume(Vm *vm, Value *args, int count) {
    return coroutine_resume(vm, args[-1].as.native->upvalues[0].as.coroutine, count);
}

static int wrapper_resumed(Vm *vm, Value *args, int count) {
    if (LIKELY(value_is_truthy(args[0]))) {
        return return_arguments(args, count, 1);
    }
    Coroutine *const coroutine = args[-1].as.native->upvalues[0].as.coroutine;
    if (coroutine->state == COROUTINE_FAILED) {
        coroutine_close(vm, coroutine);
    }
    const Value error = vm_pop(vm);
    const bool out_of_memory = error.as.bits == vm->roots[ROOT_MEMORY_MESSAGE].as.bits;
    library_throw(vm, error, out_of_memory ? 0 : 1);
}

static int co_wrap(Vm *vm, Value *args, int count) {
    static const NativeSpec spec = {.name = "wrap",
                                    .function = wrapper_resume,
                                    .continuation = wrapper_resumed,
                                    .role = ROLE_WRAP};
    const Coroutine *const coroutine = coroutine_new(vm, arg_function(vm, args, count, 0));
    Native *const wrapper = native_new(vm, &spec, 1);
    value_store(&wrapper->upvalues[0], value_coroutine(coroutine));
    return vm_return(args, value_native(wrapper));
}

static int co_status(Vm *vm, Value *args, int count) {
    return vm_return(args, value_text(vm, status_name(vm, arg_coroutine(vm, args, count))));
}

static int co_running(Vm *vm, Value *args, UNUSED int count) {
    const bool is_main = vm->coroutine == vm->roots[ROOT_MAIN_COROUTINE].as.coroutine;
    return return_pair(args, value_coroutine(vm->coroutine), value_boolean(is_main));
}

static int co_isyieldable(Vm *vm, Value *args, int count) {
    const Coroutine *const coroutine = count > 0 ? arg_coroutine(vm, args, count) : vm->coroutine;
    return vm_return(args, value_boolean(coroutine_is_yieldable(vm, coroutine)));
}

static int co_close(Vm *vm, Value *args, int count) {
    Coroutine *const coroutine = arg_coroutine(vm, args, count);
    if (coroutine->state == COROUTINE_RUNNING || coroutine->state == COROUTINE_NORMAL) {
        vm_error(vm, "cannot close a %s coroutine", status_name(vm, coroutine));
    }
    if (coroutine_close(vm, coroutine)) {
        return vm_return(vm_arguments(vm), value_boolean(true));
    }
    return return_pair(vm_arguments(vm), value_boolean(false), vm_pop(vm));
}

void coroutine_open(Vm *vm, Table *module) {
    static const NativeSpec functions[] = {
        {.name = "close", .function = co_close},
        {.name = "create", .function = co_create, .restartable = true},
        {.name = "isyieldable", .function = co_isyieldable},
        {.name = "resume", .function = co_resume, .continuation = co_resumed, .role = ROLE_RESUME},
        {.name = "running", .function = co_running},
        {.name = "status", .function = co_status, .restartable = true},
        {.name = "wrap", .function = co_wrap, .restartable = true},
        {.name = "yield", .function = co_suspend, .role = ROLE_YIELD},
        {0},
    };
    module_add(vm, module, functions);
}
