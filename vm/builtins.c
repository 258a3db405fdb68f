/* The natives that the interpreter itself knows: pcall, xpcall, next and the iterator of ipairs. */
#include "vm/control.h"
#include "vm/coroutine.h"
#include "vm/debug.h"
#include "vm/operations.h"

static _Noreturn void bad_argument(Vm *vm, const Value *args, int count, int index,
                                   const char *expected) {
    CallInfo info;
    debug_call_info(vm, vm->coroutine, 0, &info);
    const char *name = info.name ? info.name : args[-1].as.native->spec->name;
    if (!expected) {
        vm_error(vm, "bad argument #%d to '%s' (value expected)", index + 1, name);
    }
    vm_error(vm, "bad argument #%d to '%s' (%s expected, got %s)", index + 1, name, expected,
             index < count ? vm_type_name(vm, args[index]) : "no value");
}

void closing_prepare_call(Vm *vm, const Closing *closing, Value *call, Value error) {
    value_store(&call[0], vm_metamethod(vm, value_load(&closing->value), EVENT_CLOSE));
    value_copy(&call[1], &closing->value);
    value_store(&call[2], error);
}

bool closing_push_next(Vm *vm, Coroutine *coroutine, uint32_t floor) {
    for (Closing *closing = coroutine->closing; closing && closing->slot >= floor;
         closing = coroutine->closing) {
        if (!value_is_nil(closing->value)) {
            closing_prepare_call(vm, closing, vm->top, vm->top[-1]);
            heap_store(vm, &closing->value, value_nil());
            closing->slot = stack_word(vm->mutator, vm->top - 1);
            closing->depth++;
            vm->top += 3;
            return true;
        }
        HEAP_STORE_POINTER(vm, coroutine->closing, closing->outer);
    }
    return false;
}

/* After an error, the variables that were to be closed are, each under the same protection. */
static int pcall_continue(Vm *vm, Value *args, int count) {
    const neap_frame *frame = vm->mutator->frame;
    if (!(frame->client & FRAME_FAILED)) {
        value_store(args, value_boolean(true));
        return count;
    }
    vm->top = args + 2;
    if (vm->coroutine->closing &&
        closing_push_next(vm, vm->coroutine, stack_word(vm->mutator, args))) {
        return vm_call_then(vm, 2);
    }
    value_store(args, value_boolean(false));
    return 2;
}

static int protect(Vm *vm, int count) {
    int request = vm_call_then(vm, count);
    vm->mutator->frame->client |= FRAME_PROTECTED;
    return request;
}

static int pcall(Vm *vm, Value *args, int count) {
    if (count == 0) {
        bad_argument(vm, args, count, 0, NULL);
    }
    for (int i = count; i > 0; i--) {
        value_copy(&args[i], &args[i - 1]);
    }
    value_store(args, value_nil());
    vm->top++;
    return protect(vm, count - 1);
}

static int xpcall(Vm *vm, Value *args, int count) {
    if (count < 2 || !value_is_function(args[1])) {
        bad_argument(vm, args, count, 1, "function");
    }
    Value callee = value_load(&args[0]);
    value_copy(&args[0], &args[1]);
    value_store(&args[1], callee);
    return protect(vm, count - 2);
}

static int next(Vm *vm, Value *args, int count) {
    if (count == 0 || args[0].tag != TAG_TABLE) {
        bad_argument(vm, args, count, 0, "table");
    }
    const Table *table = args[0].as.table;
    Cursor cursor = count > 1 ? table_cursor_after(vm, table, value_load(&args[1])) : 0;
    return table_advance(table, &cursor, args) ? 2 : vm_return(args, value_nil());
}

static int ipairs_step(Vm *vm, Value *args, int count) {
    int64_t previous = 0;
    if (count < 2 || !number_to_integer(value_to_number(args[1]), &previous)) {
        bad_argument(vm, args, count, 1, "number");
    }
    Value index = value_make(TAG_INTEGER, (uint64_t)previous + 1);
    Value element = vm_get(vm, value_load(&args[0]), index);
    args = vm_arguments(vm);
    value_store(&args[1], element);
    return value_is_nil(element) ? vm_return(args, element) : vm_return(args, index) + 1;
}

void builtins_create(Vm *vm) {
    static const NativeSpec specs[] = {
        {"pcall", pcall, pcall_continue, false, ROLE_NONE},
        {"xpcall", xpcall, pcall_continue, false, ROLE_NONE},
        {"next", next, NULL, false, ROLE_NONE},
        {"for iterator", ipairs_step, NULL, false, ROLE_NONE},
    };
    for (Root root = ROOT_PCALL; root <= ROOT_IPAIRS_STEP; root++) {
        heap_store(vm, &vm->roots[root],
                   value_native(native_new_stable(vm, &specs[root - ROOT_PCALL])));
    }
}
