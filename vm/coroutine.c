/* Making, switching and closing coroutines. control.c passes their values to and fro. */
#include "vm/coroutine.h"

#include "vm/control.h"
#include "vm/error.h"
#include "vm/string.h"
#include "vm/switch.h"

Coroutine *coroutine_new(Vm *vm, Value body) {
    Coroutine *coroutine = heap_allocate_stable(vm, LAYOUT_COROUTINE, 0);
    const Hook *hook = &vm->coroutine->hook;
    heap_store(vm, &coroutine->value, body);
    coroutine->state = value_is_nil(body) ? COROUTINE_DEAD : COROUTINE_FRESH;
    coroutine->hook = (Hook){.function = hook->function,
                             .period = hook->period,
                             .left = hook->period,
                             .mask = hook->mask};
    coroutine->extra = vm->roots[ROOT_MAIN_COROUTINE].as.coroutine->extra;
    coroutine->handle.vm = vm;
    return coroutine;
}

/* May collect. */
static void acquire_fiber(Vm *vm, Coroutine *coroutine) {
    neap_fiber *fiber = vm->spare_fiber;
    vm->spare_fiber = NULL;
    for (Attempts attempts = {0}; !fiber && !(fiber = neap_fiber_new(vm->mutator));) {
        retry_or_fail(vm, &attempts, 0);
    }
    HEAP_STORE_POINTER(vm, coroutine->fiber, fiber);
    HEAP_STORE_POINTER(vm, fiber->owner, coroutine);
}

void coroutine_release_fiber(Vm *vm, Coroutine *coroutine) {
    coroutine->fiber->owner = NULL;
    HEAP_STORE_POINTER(vm, vm->spare_fiber, coroutine->fiber);
    coroutine->fiber = NULL;
}

/* Its fiber is the running one, and made sure of the room before it began to wait. */
static void push_waiting_native(Vm *vm, const Coroutine *coroutine) {
    neap_mutator *mutator = vm->mutator;
    Value *callee = register_at(frame_base(mutator, mutator->frame), frame_pc(mutator->frame)->a);
    const uint32_t flags = frame_pc(mutator->frame)->c;
    mutator->frame->client &= ~(uint64_t)FRAME_WAITS;
    value_store(callee + 1, value_nil()); /* in place of the argument that resume keeps */
    frame_push_native(vm, callee, 1U + coroutine->wants_status, flags);
}

void coroutine_materialise(Vm *vm, const Coroutine *coroutine) {
    if (coroutine_is_waiting(coroutine)) {
        const uint32_t top = stack_word(vm->mutator, vm->top);
        neap_fiber_switch(vm->mutator, coroutine->fiber);
        push_waiting_native(vm, coroutine);
        neap_fiber_switch(vm->mutator, vm->coroutine->fiber);
        vm->top = (Value *)(vm->mutator->stack + top);
    }
}

static void switch_to(Vm *vm, Coroutine *coroutine) {
    neap_mutator *mutator = vm->mutator;
    neap_fiber_switch(mutator, coroutine->fiber);
    if (mutator->frame->client & FRAME_WAITS) {
        push_waiting_native(vm, coroutine);
    }
    vm->coroutine = coroutine;
    coroutine_apply_hook(vm);
    const neap_frame *frame = mutator->frame;
    bool is_empty = frame == coroutine->fiber->frames;
    vm->top =
        is_empty ? (Value *)mutator->stack : frame_start(mutator, frame) + frame_live_slots(frame);
}

void coroutine_enter(Vm *vm, Coroutine *coroutine) {
    frame_keep_until(vm, vm->top);
    switch_in(vm, vm->coroutine, coroutine);
    switch_to(vm, coroutine);
}

void coroutine_leave(Vm *vm, CoroutineState state) {
    Coroutine *resumer = vm->coroutine->resumer;
    switch_out(vm, state);
    resumer->state = COROUTINE_RUNNING;
    switch_to(vm, resumer);
}

static bool is_idle(const Coroutine *coroutine) {
    return coroutine->state == COROUTINE_FRESH || coroutine->state == COROUTINE_DEAD;
}

static bool has_frame_of_host(const Vm *vm) {
    const neap_frame *frame = vm->mutator->frame;
    return frame != vm->coroutine->fiber->frames && (frame->client & FRAME_OF_HOST);
}

/* One that runs nothing can be resumed whenever its stack holds something to call. */
static void end_visit(Vm *vm) {
    if (is_idle(vm->coroutine)) {
        vm->coroutine->state = vm->top > vm_arguments(vm) ? COROUTINE_FRESH : COROUTINE_DEAD;
    }
}

void coroutine_visit(Vm *vm, Coroutine *coroutine) {
    frame_materialise_or_collect(vm);
    if (!coroutine->fiber) {
        acquire_fiber(vm, coroutine);
    }
    frame_keep_until(vm, vm->top);
    end_visit(vm);
    Coroutine *home = vm->home ? vm->home : vm->coroutine;
    vm->home = home != coroutine ? home : NULL;
    switch_to(vm, coroutine);
    if ((!is_idle(coroutine) && coroutine->state != COROUTINE_FAILED) || has_frame_of_host(vm)) {
        return;
    }
    frame_push_for_host(vm, 0);
    if (coroutine->state != COROUTINE_DEAD) {
        vm_push(vm, coroutine->value);
    }
    if (coroutine->state == COROUTINE_FRESH) {
        heap_store(vm, &coroutine->value, value_nil());
    }
}

static const char *refusal(const Vm *vm, const Coroutine *coroutine) {
    if (coroutine->state >= COROUTINE_FAILED) {
        return "cannot resume dead coroutine";
    }
    if (coroutine->state > COROUTINE_SUSPENDED) {
        return "cannot resume non-suspended coroutine";
    }
    return (vm->home ? vm->home : vm->coroutine)->depth >= MAX_C_DEPTH ? "C stack overflow" : NULL;
}

static __attribute__((noinline)) int resume_in_frame(Vm *vm, Coroutine *coroutine, int count) {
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

/* Whether the running native was called by an instruction, and has no frame. */
static bool may_wait(const Vm *vm) {
    return vm->frameless && vm->traced_call == 0;
}

int coroutine_resume(Vm *vm, Coroutine *coroutine, int count) {
    if (UNLIKELY(!may_wait(vm) || !switch_can_resume(vm, coroutine, count))) {
        return resume_in_frame(vm, coroutine, count);
    }
    const bool wants_status = vm->top - count != vm->frameless;
    vm->frameless = NULL;
    switch_resume(vm, coroutine, vm->top - count, count, wants_status);
    return NATIVE_SWITCHED;
}

/* The main coroutine may be resumed by the host too, and is then its own resumer. */
typedef struct Takeover {
    Coroutine *home;
    CoroutineState state;
} Takeover;

static Takeover take_over(Vm *vm) {
    Coroutine *resumer = vm->home ? vm->home : vm->coroutine;
    const Takeover takeover = {vm->home, resumer->state};
    switch_in(vm, resumer, vm->coroutine);
    vm->home = NULL;
    return takeover;
}

static void hand_back(Vm *vm, Takeover takeover) {
    vm->home = takeover.home;
    if (takeover.home) {
        takeover.home->state = takeover.state;
    }
}

Status coroutine_resume_here(Vm *vm, int *count) {
    Coroutine *coroutine = vm->coroutine;
    if (is_idle(coroutine) || (has_frame_of_host(vm) && neap_frame_depth(vm->mutator) == 1 &&
                               coroutine->state == COROUTINE_RUNNING)) {
        coroutine->state = vm->top - *count > vm_arguments(vm) ? COROUTINE_FRESH : COROUTINE_DEAD;
    }
    const char *message =
        vm->c_depth + 1 >= MAX_C_DEPTH ? "C stack overflow" : refusal(vm, coroutine);
    if (message) {
        vm->top -= *count;
        vm_push(vm, value_string(string_from_text(vm, message)));
        *count = 1;
        return STATUS_ERROR;
    }
    const bool is_fresh = coroutine->state == COROUTINE_FRESH;
    const Takeover takeover = take_over(vm);
    coroutine->is_resumed_by_c = true;
    control_resume(vm, is_fresh, *count);
    coroutine->is_resumed_by_c = false;
    hand_back(vm, takeover);
    *count = vm->pending_count;
    if (coroutine->state == COROUTINE_FAILED) {
        vm->top = frame_free_slots(vm);
        frame_push_for_host(vm, 0);
        vm_push(vm, coroutine->value);
        return coroutine->failure;
    }
    if (coroutine->state == COROUTINE_DEAD && !has_frame_of_host(vm)) {
        frame_push_for_host(vm, *count);
    }
    return STATUS_OK;
}

static Continuation *continuation_below(const Coroutine *coroutine, uint32_t depth) {
    Continuation *continuation = coroutine->continuations;
    while (continuation && continuation->depth >= depth) {
        continuation = continuation->outer;
    }
    return continuation;
}

static void add_continuation(Vm *vm, void *model) {
    Coroutine *coroutine = vm->coroutine;
    Continuation *made = heap_allocate(vm, LAYOUT_CONTINUATION, 0, sizeof *made);
    *made = *(const Continuation *)model;
    made->outer = continuation_below(coroutine, (uint32_t)made->depth);
    HEAP_STORE_POINTER(vm, coroutine->continuations, made);
}

void coroutine_note_resumption(Vm *vm, uint32_t depth, Resumption resumption) {
    retry_until_done(vm, add_continuation, &(Continuation){NULL, depth, resumption});
    vm->coroutine->fiber->frames[depth].client |= FRAME_CONTINUES;
}

Resumption coroutine_take_resumption(Vm *vm) {
    Coroutine *coroutine = vm->coroutine;
    const Continuation *own = continuation_below(coroutine, neap_frame_depth(vm->mutator) + 1);
    HEAP_STORE_POINTER(vm, coroutine->continuations, own->outer);
    vm->mutator->frame->client &= ~(uint32_t)FRAME_CONTINUES;
    return own->resumption;
}

void coroutine_prepare_yield(Vm *vm, int count) {
    if (!vm->coroutine->resumer || vm->coroutine->c_calls != 0) {
        error_runtime(vm, "attempt to yield %s",
                      vm->coroutine->resumer ? "across a C-call boundary"
                                             : "from outside a coroutine");
    }
    frame_materialise_or_collect(vm);
    vm->pending_count = count;
}

static __attribute__((noinline)) int yield_in_frame(Vm *vm, int count) {
    coroutine_prepare_yield(vm, count);
    if (UNLIKELY(vm->catcher->resumption) && vm->catcher->coroutine == vm->coroutine) {
        control_yield_from_c(vm, NULL);
    }
    return NATIVE_YIELD;
}

/* For a resumer that has a frame, which has room for so few values. */
static __attribute__((noinline)) int yield_to_frame(Vm *vm, int count) {
    const Value *values = vm->top - count;
    switch_begin_wait(vm, false);
    coroutine_leave(vm, COROUTINE_SUSPENDED);
    vm_push(vm, value_boolean(true));
    vm->top += control_place_results(vm->top, CODE_OPEN, values, count);
    return NATIVE_CONTINUE;
}

int coroutine_yield(Vm *vm, int count) {
    if (UNLIKELY(!may_wait(vm) || !switch_can_yield(vm, count))) {
        return yield_in_frame(vm, count);
    }
    vm->frameless = NULL;
    if (UNLIKELY(!coroutine_is_waiting(vm->coroutine->resumer))) {
        return yield_to_frame(vm, count);
    }
    switch_yield(vm, vm->top - count, count);
    return NATIVE_SWITCHED;
}

Status closing_run_all(Vm *vm, Coroutine *coroutine, uint32_t floor) {
    Status status = STATUS_OK;
    while (closing_push_next(vm, coroutine, floor)) {
        if (!vm_pcall(vm, 2, 0, value_nil())) {
            Value error = vm_pop(vm);
            vm->top[-1] = error;
            status = vm->status;
        }
    }
    return status;
}

/* Ends all the frames of vm->coroutine, and closes its variables. Its `value` is the error. */
static Status empty(Vm *vm, Status status) {
    Coroutine *coroutine = vm->coroutine;
    frame_unwind(vm, 0, NEAP_NO_SLOTS);
    coroutine->continuations = NULL;
    coroutine->hook.has_yielded = false;
    vm->top = (Value *)vm->mutator->stack;
    if (status == STATUS_OK) {
        heap_store(vm, &coroutine->value, value_nil());
    }
    if (coroutine->closing) {
        frame_push_native(vm, vm->top, 0, FRAME_HIDDEN);
        vm_push(vm, coroutine->value);
        const Status later = closing_run_all(vm, coroutine, 0);
        status = later != STATUS_OK ? later : status;
        heap_store(vm, &coroutine->value, vm_pop(vm));
        neap_frame_leave(vm->mutator);
        vm->top = (Value *)vm->mutator->stack;
    }
    return status;
}

static Status failure_of(const Coroutine *coroutine) {
    return coroutine->state == COROUTINE_FAILED ? coroutine->failure : STATUS_OK;
}

static Status push_error(Vm *vm, Coroutine *coroutine, Status status) {
    if (status != STATUS_OK) {
        vm_push(vm, coroutine->value);
    }
    heap_store(vm, &coroutine->value, value_nil());
    return status;
}

Status coroutine_close_here(Vm *vm) {
    Status status = failure_of(vm->coroutine);
    const Takeover takeover = take_over(vm);
    status = empty(vm, status);
    switch_out(vm, COROUTINE_DEAD);
    hand_back(vm, takeover);
    frame_push_for_host(vm, 0);
    return push_error(vm, vm->coroutine, status);
}

bool coroutine_close(Vm *vm, Coroutine *coroutine) {
    Status status = failure_of(coroutine);
    if (coroutine->fiber) {
        frame_materialise_or_collect(vm);
        coroutine_enter(vm, coroutine);
        status = empty(vm, status);
        coroutine_leave(vm, COROUTINE_DEAD);
        coroutine_release_fiber(vm, coroutine);
    }
    coroutine->state = COROUTINE_DEAD;
    return push_error(vm, coroutine, status) == STATUS_OK;
}
