/* Raising errors. control.c recovers from them. */
#include "vm/error.h"

#include "vm/control.h"
#include "vm/debug.h"
#include "vm/frame.h"
#include "vm/operations.h"

#include <stdlib.h>

Status error_try(Vm *vm, void (*body)(Vm *vm, void *context), void *context) {
    Catch catcher;
    catcher.outer = vm->catcher;
    catcher.coroutine = NULL;
    catcher.resumption = NULL;
    vm->catcher = &catcher;
    if (CATCH_SET(catcher.target) != 0) {
        vm->catcher = catcher.outer;
        return vm->status;
    }
    body(vm, context);
    vm->catcher = catcher.outer;
    return STATUS_OK;
}

void error_rethrow(Vm *vm) {
    if (!vm->catcher) {
        vm_push(vm, vm->error);
        closing_run_all(vm, vm->coroutine, 0);
        if (vm->panic) {
            vm->panic(&vm->coroutine->handle);
        }
        abort();
    }
    CATCH_JUMP(vm->catcher->target);
}

void vm_throw_status(Vm *vm, Status status, Value error) {
    vm->status = status;
    vm->error = error;
    error_rethrow(vm);
}

neap_frame *error_find_pcall(const Vm *vm, uint32_t floor) {
    const neap_frame *end = vm->coroutine->fiber->frames + floor;
    for (neap_frame *frame = vm->mutator->frame; frame > end; frame--) {
        if (frame->client & (FRAME_PROTECTED | FRAME_HANDLING | FRAME_SHIELDS)) {
            if (frame->client & FRAME_HANDLING) {
                frame = vm->coroutine->fiber->frames + frame_argument_count(frame);
            }
            return frame > end ? frame : NULL;
        }
    }
    return NULL;
}

static Value handler_of(const Vm *vm, const neap_frame *pcall) {
    if (!(pcall->client & FRAME_SHIELDS)) {
        return frame_start(vm->mutator, pcall)[1];
    }
    const Catch *catcher = vm->catcher;
    while (catcher->coroutine != vm->coroutine || catcher->shield.callee == 0) {
        catcher = catcher->outer;
    }
    const uint32_t word = catcher->shield.handler;
    return word != 0 ? *(Value *)(vm->mutator->stack + word) : value_nil();
}

/* A message handler runs here, on top of the frames that it may want to describe. */
void vm_throw(Vm *vm, Value error) {
    coroutine_go_home(vm);
    frame_materialise(vm);
    const neap_frame *pcall = error_find_pcall(vm, 0);
    Value handler = pcall ? handler_of(vm, pcall) : value_nil();
    if (!value_is_nil(handler)) {
        neap_frame *frame = vm->mutator->frame;
        if ((frame->client & FRAME_NATIVE) && frame != pcall && !(frame->client & FRAME_HIDDEN)) {
            vm_forbid_restart(vm);
            frame_keep_until(vm, vm_arguments(vm));
        }
        Value *call = frame_free_slots(vm);
        value_store(&call[0], handler);
        value_store(&call[1], error);
        uint64_t depth = (uint64_t)(pcall - vm->coroutine->fiber->frames);
        frame_push_native(vm, call, 2, FRAME_HIDDEN | FRAME_HANDLING);
        vm->mutator->frame->wide_ip = depth << 32;
        vm_call(vm, 1, 1);
        error = vm_pop(vm);
    }
    vm_throw_status(vm, STATUS_ERROR, error);
}

static _Noreturn void throw_at(Vm *vm, int level, const String *message) {
    const String *where = debug_where(vm, level);
    String *whole = string_allocate(vm, (size_t)where->length + message->length);
    copy_bytes(whole->bytes, where->bytes, where->length);
    copy_bytes(whole->bytes + where->length, message->bytes, message->length);
    vm_throw(vm, value_string(whole));
}

void vm_error(Vm *vm, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const String *message = string_format_list(vm, format, arguments);
    va_end(arguments);
    throw_at(vm, 1, message);
}

void error_runtime(Vm *vm, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const String *message = string_format_list(vm, format, arguments);
    va_end(arguments);
    throw_at(vm, 0, message);
}

void error_type(Vm *vm, const char *action, Value value, int operand) {
    error_runtime(vm, "attempt to %s a %s value%s", action, vm_type_name(vm, value),
                  debug_describe_operand(vm, operand));
}

void error_in_handler(Vm *vm) {
    vm_throw_status(vm, STATUS_HANDLER,
                    value_string(string_from_text(vm, "error in error handling")));
}

void vm_out_of_memory(Vm *vm) {
    vm_throw_status(vm, STATUS_MEMORY, vm->roots[ROOT_MEMORY_MESSAGE]);
}

static _Noreturn void ask_for_retry(Vm *vm, size_t wanted) {
    vm->wanted_bytes = wanted;
    vm_throw_status(vm, STATUS_RETRY, vm->roots[ROOT_MEMORY_MESSAGE]);
}

void vm_malloc_failed(Vm *vm) {
    ask_for_retry(vm, WANTED_FROM_MALLOC);
}

void error_allocation(Vm *vm, size_t bytes) {
    if (!retry_is_advised(vm)) {
        vm_out_of_memory(vm);
    }
    ask_for_retry(vm, bytes);
}
