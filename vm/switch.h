/* The quick way between two coroutines, for natives and for compiled code alike.
 *
 * Each side is a Lua frame in a call of resume or yield. The native gets no frame: its caller has
 * FRAME_WAITS instead. A switch puts one side to wait so, and completes the other's call. */
#ifndef VM_SWITCH_H
#define VM_SWITCH_H

#include "vm/control.h"
#include "vm/coroutine.h"
#include "vm/error.h"

/* For one that has a fiber, which is not the running one. */
VM_INLINE bool coroutine_is_waiting(const Coroutine *coroutine) {
    return (coroutine->fiber->frame->client & FRAME_WAITS) != 0;
}

/* Makes `coroutine` the running one, in all but its fiber. */
VM_INLINE void switch_in(Vm *vm, Coroutine *resumer, Coroutine *coroutine) {
    resumer->state = COROUTINE_NORMAL;
    coroutine->state = COROUTINE_RUNNING;
    coroutine->depth = resumer->depth + 1;
    uint32_t outer = vm->nesting;
    vm->nesting += coroutine->nesting;
    coroutine->nesting = outer;
    HEAP_STORE_POINTER(vm, coroutine->resumer, resumer);
}

/* The reverse. */
VM_INLINE void switch_out(Vm *vm, CoroutineState state) {
    Coroutine *coroutine = vm->coroutine;
    coroutine->state = state;
    coroutine->resumer = NULL;
    uint32_t outer = coroutine->nesting;
    coroutine->nesting = vm->nesting - outer;
    vm->nesting = outer;
}

/* The native may need its frame later, so there has to be room for that. */
VM_INLINE bool switch_can_wait(const Vm *vm, const Coroutine *other, int count) {
    return (vm->hooks.any | other->hook.mask) == 0 && count < NATIVE_ROOM / 2 &&
           vm->mutator->frame + 1 < vm->mutator->frame_limit;
}

VM_INLINE bool switch_can_resume(const Vm *vm, const Coroutine *coroutine, int count) {
    return coroutine->state == COROUTINE_SUSPENDED && coroutine_is_waiting(coroutine) &&
           vm->coroutine->depth < MAX_C_DEPTH && switch_can_wait(vm, coroutine, count);
}

/* The resumer itself may have a frame, or be waiting. */
VM_INLINE bool switch_can_yield(const Vm *vm, int count) {
    const Coroutine *coroutine = vm->coroutine;
    return coroutine->resumer && coroutine->c_calls == 0 && !coroutine->is_resumed_by_c &&
           !vm->catcher->resumption && switch_can_wait(vm, coroutine->resumer, count);
}

VM_INLINE void switch_begin_wait(Vm *vm, bool wants_status) {
    vm->mutator->frame->client |= FRAME_WAITS;
    vm->coroutine->wants_status = wants_status;
}

/* Where a switch has arrived. */
typedef struct Landing {
    Code *pc;
    Value *base;
} Landing;

VM_INLINE Landing switch_end_wait(Vm *vm, Coroutine *coroutine, const Value *values, int count) {
    neap_mutator *mutator = vm->mutator;
    neap_frame *frame = coroutine->fiber->frame;
    neap_fiber_switch(mutator, coroutine->fiber);
    vm->coroutine = coroutine;
    Code *call = frame_pc(frame);
    Value *base = frame_base(mutator, frame);
    Value *results = register_at(base, call->a);
    frame->client &= ~(uint64_t)FRAME_WAITS;
    frame->wide_ip = (uintptr_t)(call + 1);
    uint32_t wanted = call->c;
    if (coroutine->wants_status && wanted != 0) {
        value_store(results++, value_boolean(true));
        wanted -= wanted != CODE_OPEN;
    }
    if (UNLIKELY(wanted > 1)) {
        vm->top = results + control_place_results(results, wanted, values, count);
    } else if (wanted == 1) {
        value_store(results, count > 0 ? value_load(values) : value_nil());
    }
    return (Landing){call + 1, base};
}

/* `wants_status` is false for a function from coroutine.wrap. */
VM_INLINE Landing switch_resume(Vm *vm, Coroutine *coroutine, const Value *values, int count,
                                bool wants_status) {
    switch_begin_wait(vm, wants_status);
    switch_in(vm, vm->coroutine, coroutine);
    return switch_end_wait(vm, coroutine, values, count);
}

/* For a resumer that is waiting. */
VM_INLINE Landing switch_yield(Vm *vm, const Value *values, int count) {
    Coroutine *resumer = vm->coroutine->resumer;
    switch_begin_wait(vm, false);
    switch_out(vm, COROUTINE_SUSPENDED);
    resumer->state = COROUTINE_RUNNING;
    return switch_end_wait(vm, resumer, values, count);
}

#endif
