/* Making, switching and closing coroutines. control.c passes their values to and fro. */
#include "vm/coroutine.h"

#include "vm/control.h"
#include "vm/error.h"
#include "vm/string.h"

Coroutine *coroutine_new(Vm *vm, Value body) {
    Coroutine *coroutine = heap_allocate_stable(vm, LAYOUT_COROUTINE, 0);
    heap_store(vm, &coroutine->value, body);
    return coroutine;
}

/* May collect. */
static void acquire_fiber(Vm *vm, Coroutine *coroutine) {
    neap_fiber *fiber = vm->spare_fiber;
    vm->spare_fiber = NULL;
    for (Attempts attempts = {0}; !fiber && !(fiber = neap_fiber_new(vm->mutator));) {
        if (!retry_is_advised(vm) || !retry_collect(vm, &attempts, 0)) {
            vm_out_of_memory(vm);
        }
    }
    HEAP_STORE_POINTER(vm, coroutine->fiber, fiber);
    HEAP_STORE_POINTER(vm, fiber->owner, coroutine);
}

void coroutine_release_fiber(Vm *vm, Coroutine *coroutine) {
    coroutine->fiber->owner = NULL;
    HEAP_STORE_POINTER(vm, vm->spare_fiber, coroutine->fiber);
    coroutine->fiber = NULL;
}

static void switch_to(Vm *vm, Coroutine *coroutine) {
    neap_mutator *mutator = vm->mutator;
    neap_fiber_switch(mutator, coroutine->fiber);
    vm->coroutine = coroutine;
    coroutine->state = COROUTINE_RUNNING;
    const neap_frame *frame = mutator->frame;
    bool is_empty = frame == coroutine->fiber->frames;
    vm->top =
        is_empty ? (Value *)mutator->stack : frame_start(mutator, frame) + frame_live_slots(frame);
}

void coroutine_enter(Vm *vm, Coroutine *coroutine) {
    frame_keep_until(vm, vm->top);
    vm->coroutine->state = COROUTINE_NORMAL;
    coroutine->depth = vm->coroutine->depth + 1;
    uint32_t outer = vm->nesting;
    vm->nesting += coroutine->nesting;
    coroutine->nesting = outer;
    HEAP_STORE_POINTER(vm, coroutine->resumer, vm->coroutine);
    switch_to(vm, coroutine);
}

void coroutine_leave(Vm *vm, CoroutineState state) {
    Coroutine *coroutine = vm->coroutine;
    Coroutine *resumer = coroutine->resumer;
    coroutine->state = state;
    coroutine->resumer = NULL;
    uint32_t outer = coroutine->nesting;
    coroutine->nesting = vm->nesting - outer;
    vm->nesting = outer;
    switch_to(vm, resumer);
}

static const char *refusal(const Vm *vm, const Coroutine *coroutine) {
    if (coroutine->state >= COROUTINE_FAILED) {
        return "cannot resume dead coroutine";
    }
    if (coroutine->state > COROUTINE_SUSPENDED) {
        return "cannot resume non-suspended coroutine";
    }
    return vm->coroutine->depth >= MAX_C_DEPTH ? "C stack overflow" : NULL;
}

int coroutine_resume(Vm *vm, Coroutine *coroutine, int count) {
    const char *message = refusal(vm, coroutine);
    if (message) {
        vm->top -= count;
        vm_push(vm, value_boolean(false));
        vm_push(vm, value_string(string_from_text(vm, message)));
        Value *args = vm_arguments(vm);
        return args[-1].as.native->spec->continuation(vm, args, (int)(vm->top - args));
    }
    frame_materialise_or_collect(vm);
    if (!coroutine->fiber) {
        acquire_fiber(vm, coroutine);
    }
    vm->resumed = coroutine;
    vm->pending_count = count;
    return NATIVE_RESUME;
}

int coroutine_yield(Vm *vm, int count) {
    if (!coroutine_is_yieldable(vm, vm->coroutine)) {
        error_runtime(vm, "attempt to yield %s",
                      vm->coroutine->resumer ? "across a C-call boundary"
                                             : "from outside a coroutine");
    }
    frame_materialise_or_collect(vm);
    vm->pending_count = count;
    return NATIVE_YIELD;
}

bool closing_run_all(Vm *vm, Coroutine *coroutine) {
    bool clean = true;
    while (closing_push_next(vm, coroutine, 0)) {
        if (!vm_pcall(vm, 2, 0, value_nil())) {
            Value error = vm_pop(vm);
            vm->top[-1] = error;
            clean = false;
        }
    }
    return clean;
}

bool coroutine_close(Vm *vm, Coroutine *coroutine) {
    bool clean = coroutine->state != COROUTINE_FAILED;
    if (clean) {
        heap_store(vm, &coroutine->value, value_nil());
    }
    if (!coroutine->fiber) {
        coroutine->state = COROUTINE_DEAD;
        return true;
    }
    frame_materialise_or_collect(vm);
    coroutine_enter(vm, coroutine);
    frame_unwind(vm, 0, NEAP_NO_SLOTS);
    if (coroutine->closing) {
        frame_push_native(vm, (Value *)vm->mutator->stack, 0, FRAME_HIDDEN);
        vm_push(vm, coroutine->value);
        clean &= closing_run_all(vm, coroutine);
        heap_store(vm, &coroutine->value, vm_pop(vm));
        neap_frame_leave(vm->mutator);
    }
    coroutine_leave(vm, COROUTINE_DEAD);
    coroutine_release_fiber(vm, coroutine);
    if (!clean) {
        vm_push(vm, coroutine->value);
    }
    heap_store(vm, &coroutine->value, value_nil());
    return clean;
}
