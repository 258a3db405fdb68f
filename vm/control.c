/* The state machine behind calls, returns and coroutine switches, and recovery from errors. It
 * loops rather than recurses, so only vm_call uses the C stack. */
#include "vm/control.h"

#include "vm/switch.h"

#include "vm/coroutine.h"
#include "vm/error.h"
#include "vm/hook.h"
#include "vm/operations.h"

enum {
    MAX_CALL_METAMETHODS = 20000, /* in one chain */
    HANDLER_C_DEPTH = 20,         /* that message handlers may use beyond MAX_C_DEPTH */
};

typedef enum Step {
    STEP_CALL,          /* values: the callee; count: its arguments */
    STEP_START,         /* the same, for the body of a coroutine */
    STEP_CONTINUE,      /* the innermost native's continuation */
    STEP_NATIVE_RESULT, /* count: what it returned */
    STEP_RETURN,        /* values and count: the results */
    STEP_RUN,
    STEP_DONE,
} Step;

typedef struct Transfer {
    Step step;
    int count;
    Value *values;
} Transfer;

VM_INLINE Transfer transfer(Step step, const Value *values, int count) {
    return (Transfer){step, count, (Value *)values};
}

/* Puts each __call in its object's place, with the object as a first argument. */
VM_INLINE Value *resolve_callee(Vm *vm, Value *callee, int *count) {
    for (int links = 0; UNLIKELY(!value_is_function(*callee)); links++) {
        Value handler = vm_metamethod(vm, value_load(callee), EVENT_CALL);
        if (value_is_nil(handler)) {
            error_runtime(vm, "attempt to call a %s value%s", vm_type_name(vm, *callee),
                          debug_describe_callee(vm));
        }
        if (links == MAX_CALL_METAMETHODS) {
            error_runtime(vm, "'__call' chain too long; possible loop");
        }
        ++*count;
        callee = stack_make_room(vm, callee, (size_t)*count + 1, *count);
        for (int i = *count; i > 0; i--) {
            value_copy(&callee[i], &callee[i - 1]);
        }
        value_store(callee, vm_metamethod(vm, value_load(callee), EVENT_CALL));
    }
    return callee;
}

/* The slots that a vararg function's frame has below its closure. */
VM_INLINE uint32_t vararg_shift(const Proto *proto, int count) {
    if (!proto->is_vararg) {
        return 0;
    }
    return 1 +
           ((uint32_t)count > proto->parameter_count ? (uint32_t)count : proto->parameter_count);
}

VM_INLINE void adjust_arguments(const Proto *proto, Value *start, int count, uint32_t shift) {
    for (uint32_t i = (uint32_t)count; i < proto->parameter_count; i++) {
        value_store(&start[1 + i], value_nil());
    }
    if (shift == 0) {
        return;
    }
    value_copy(&start[shift], start);
    for (uint32_t i = 1; i <= proto->parameter_count; i++) {
        value_copy(&start[shift + i], &start[i]);
        start[i].tag = TAG_NIL;
    }
}

/* Whether a message handler, a finalizer or coroutine.close is running. The core calls those from
 * a hidden frame, as the host makes the outermost call. */
static bool is_cleaning_up(const Vm *vm) {
    for (const Catch *catcher = vm->catcher; catcher->outer; catcher = catcher->outer) {
        if (catcher->coroutine && catcher->frame_depth != 0 &&
            (catcher->coroutine->fiber->frames[catcher->frame_depth].client &
             (FRAME_HIDDEN | FRAME_OF_HOST)) == FRAME_HIDDEN) {
            return true;
        }
    }
    return false;
}

static VM_COLD void check_nesting(Vm *vm) {
    if (vm->nesting >= MAX_NESTING + HANDLER_C_DEPTH * FRAME_TO_NATIVE || !is_cleaning_up(vm)) {
        error_runtime(vm, "C stack overflow");
    }
}

VM_INLINE Transfer start_lua(Vm *vm) {
    if (UNLIKELY(vm->hooks.mask)) {
        hook_call(vm);
    }
    return transfer(STEP_RUN, NULL, 0);
}

/* `nests` says whether `flags` has a bit of FRAME_NESTING, and is a constant. */
VM_INLINE Transfer call(Vm *vm, Value *callee, int count, uint32_t flags, bool nests) {
    uint32_t nesting = nests ? flags & FRAME_NESTING : 0;
    if (nests && UNLIKELY(vm->nesting >= MAX_NESTING)) {
        check_nesting(vm);
    }
    if (LIKELY(frame_try_enter(vm->mutator, callee, count, flags))) {
        vm->nesting += nesting;
        return start_lua(vm);
    }
    callee = resolve_callee(vm, callee, &count);
    if (callee->tag == TAG_NATIVE) {
        callee = frame_push_native(vm, callee, (uint32_t)count + 1, flags);
        vm->nesting += nesting;
        if (UNLIKELY(vm->hooks.mask)) {
            hook_call(vm);
            callee = vm_arguments(vm) - 1;
        }
        return transfer(STEP_NATIVE_RESULT, NULL,
                        callee->as.native->function(vm, callee + 1, count));
    }
    const Proto *proto = callee->as.closure->proto;
    uint32_t shift = vararg_shift(proto, count);
    callee =
        frame_push(vm, proto->function, callee, count + 1, proto->frame_words + shift * VALUE_WORDS,
                   flags | (shift != 0 ? FRAME_VARARG : 0), (uintptr_t)proto->code);
    vm->nesting += nesting;
    adjust_arguments(proto, callee, count, shift);
    return start_lua(vm);
}

/* Copies values from another fiber's stack to `gap` slots above vm->top. May collect. */
VM_INLINE Value *receive(Vm *vm, uint32_t gap, const Value *values, int count) {
    Room room = {.word = stack_word(vm->mutator, vm->top) + gap * VALUE_WORDS,
                 .words = (uint32_t)count * VALUE_WORDS};
    Value *first = NULL;
    if (UNLIKELY((size_t)room.word + room.words > vm->mutator->stack_words)) {
        first = stack_grow(vm, room, values, count);
    } else {
        first = vm->top + gap;
        for (int i = 0; i < count; i++) {
            value_copy(&first[i], &values[i]);
        }
    }
    vm->top = first + count;
    return first;
}

/* For a coroutine that has frames, and what it is resumed with at the top of its stack. */
VM_INLINE Transfer go_on(Vm *vm, bool is_fresh, int count) {
    if (is_fresh) {
        frame_keep_until(vm, vm->top - count - 1);
        return transfer(STEP_START, vm->top - count - 1, count);
    }
    const uint32_t flags = frame_flags(vm->mutator->frame);
    if (LIKELY(!(flags & (FRAME_CONTINUES | FRAME_OF_HOOK)))) {
        return transfer(STEP_RETURN, vm->top - count, count);
    }
    if (flags & FRAME_OF_HOOK) {
        hook_end(vm);
        return transfer(STEP_RUN, NULL, 0);
    }
    vm->pending_count = count;
    return transfer(STEP_CONTINUE, NULL, 0);
}

VM_INLINE Transfer resume(Vm *vm, int count) {
    Coroutine *coroutine = vm->resumed;
    const Value *values = vm->top -= count;
    bool is_fresh = coroutine->state == COROUTINE_FRESH;
    coroutine_enter(vm, coroutine);
    if (LIKELY(vm->mutator->frame != coroutine->fiber->frames)) {
        receive(vm, 0, values, count);
        return go_on(vm, is_fresh, count);
    }
    Value *body = receive(vm, 1, values, count) - 1;
    value_copy(body, &coroutine->value);
    heap_store(vm, &coroutine->value, value_nil());
    return transfer(STEP_START, body, count);
}

VM_INLINE Transfer suspend(Vm *vm, CoroutineState state, const Value *values, int count) {
    if (UNLIKELY(vm->coroutine->is_resumed_by_c)) {
        switch_out(vm, state);
        vm->pending_count = count;
        return transfer(STEP_DONE, NULL, 0);
    }
    coroutine_leave(vm, state);
    vm_push(vm, value_boolean(state != COROUTINE_FAILED));
    receive(vm, 0, values, count);
    return transfer(STEP_CONTINUE, NULL, 0);
}

VM_INLINE Transfer native_result(Vm *vm, int result) {
    int count = vm->pending_count;
    if (result >= 0) {
        return transfer(STEP_RETURN, frame_start(vm->mutator, vm->mutator->frame) + 1, result);
    }
    if (result == NATIVE_RESUME) {
        return resume(vm, count);
    }
    if (result == NATIVE_YIELD) {
        frame_keep_until(vm, vm->top - count);
        return suspend(vm, COROUTINE_SUSPENDED, vm->top - count, count);
    }
    frame_keep_until(vm, vm->top - count - 1);
    return transfer(STEP_CALL, vm->top - count - 1, count);
}

/* The innermost frame is native, and gets back its room above vm->top. May collect. */
VM_INLINE void restore_room(Vm *vm) {
    neap_frame *frame = vm->mutator->frame;
    uint32_t end = stack_word(vm->mutator, vm->top + NATIVE_ROOM);
    if (UNLIKELY(end > vm->mutator->stack_words)) {
        Value *results = frame_free_slots(vm);
        uint32_t word = stack_word(vm->mutator, results);
        stack_grow(vm, (Room){NULL, word, end - word}, NULL, (int)(vm->top - results));
        frame = vm->mutator->frame;
    }
    if (end - frame->bp > frame->local_count) {
        frame->local_count = end - frame->bp;
    }
}

VM_INLINE Transfer finish_frame(Vm *vm, const Value *results, int count) {
    neap_mutator *mutator = vm->mutator;
    if (UNLIKELY(vm->hooks.mask)) {
        results = hook_return(vm, results, count);
    }
    uint32_t flags = frame_flags(mutator->frame);
    uint32_t word = mutator->frame->bp;
    count = control_place_results((Value *)(mutator->stack + word), flags, results, count);
    vm->nesting -= flags & FRAME_NESTING;
    bool may_collect = neap_poll_wanted(mutator);
    neap_frame_return(mutator, value_slots((Value *)(mutator->stack + word), (size_t)count));
    Value *values = (Value *)(mutator->stack + word);
    if (UNLIKELY(may_collect)) {
        values = finalizers_run(vm, values, count);
    }
    vm->top = values + count;
    if (flags & FRAME_TO_NATIVE) {
        return transfer(STEP_CONTINUE, NULL, 0);
    }
    if (flags & FRAME_TO_C) {
        return transfer(STEP_DONE, NULL, 0);
    }
    if (flags & FRAME_TO_RESUMER) {
        Coroutine *finished = vm->coroutine;
        const bool is_empty = mutator->frame == finished->fiber->frames;
        Transfer next = suspend(vm, COROUTINE_DEAD, values, count);
        if (is_empty && next.step != STEP_DONE) {
            coroutine_release_fiber(vm, finished);
        }
        return next;
    }
    if (flags & FRAME_TO_INSTRUCTION) {
        instruction_finish(vm, value_load(values));
    } else {
        mutator->frame->wide_ip += sizeof(Code);
    }
    return transfer(STEP_RUN, NULL, 0);
}

VM_INLINE Transfer continue_native(Vm *vm) {
    Value *args = vm_arguments(vm);
    int count = args[-1].as.native->spec->continuation(vm, args, (int)(vm->top - args));
    return transfer(STEP_NATIVE_RESULT, NULL, count);
}

static bool drive(Vm *vm, Transfer next) {
    for (;;) {
        if (next.step == STEP_CONTINUE) {
            restore_room(vm);
            next = continue_native(vm);
        }
        if (next.step == STEP_NATIVE_RESULT) {
            next = native_result(vm, next.count);
        }
        if (next.step == STEP_CALL) {
            next = call(vm, next.values, next.count, FRAME_TO_NATIVE | CODE_OPEN, true);
        }
        if (next.step == STEP_START) {
            next = call(vm, next.values, next.count, FRAME_TO_RESUMER | CODE_OPEN, false);
        }
        if (next.step == STEP_RETURN) {
            next = finish_frame(vm, next.values, next.count);
        }
        if (next.step >= STEP_RUN) {
            return next.step == STEP_RUN;
        }
    }
}

bool control_call(Vm *vm, Value *callee, int count, uint32_t flags) {
    Transfer next = call(vm, callee, count, flags, false);
    return next.step == STEP_RUN || drive(vm, next);
}

bool control_nested_call(Vm *vm, Value *callee, int count, uint32_t flags) {
    Transfer next = call(vm, callee, count, flags, true);
    return next.step == STEP_RUN || drive(vm, next);
}

bool control_return(Vm *vm, const Value *results, int count) {
    Transfer next = finish_frame(vm, results, count);
    return next.step == STEP_RUN || (next.step != STEP_DONE && drive(vm, next));
}

bool control_native_result(Vm *vm, int result) {
    if (result <= NATIVE_SWITCHED) {
        return result == NATIVE_SWITCHED || drive(vm, transfer(STEP_CONTINUE, NULL, 0));
    }
    Transfer next = native_result(vm, result);
    if (next.step == STEP_CALL) {
        next = call(vm, next.values, next.count, FRAME_TO_NATIVE | CODE_OPEN, true);
    }
    return next.step == STEP_RUN || drive(vm, next);
}

void control_back_edge(Vm *vm) {
    frame_settle(vm);
    neap_frame_loop_slow(vm->mutator, NEAP_NO_SLOTS);
    finalizers_run(vm, frame_free_slots(vm), 0);
}

bool control_tail_call(Vm *vm, Value *callee, int count) {
    callee = resolve_callee(vm, callee, &count);
    if (callee->tag == TAG_NATIVE) {
        return control_call(vm, callee, count, CODE_OPEN);
    }
    neap_mutator *mutator = vm->mutator;
    const Proto *proto = callee->as.closure->proto;
    uint32_t shift = vararg_shift(proto, count);
    uint32_t words = proto->frame_words + shift * VALUE_WORDS;
    ptrdiff_t distance = callee - frame_start(mutator, mutator->frame);
    if (words / VALUE_WORDS > distance) {
        callee = stack_make_room(vm, callee, (size_t)(words / VALUE_WORDS - distance), count + 1);
    }
    Value *start = callee - distance;
    for (int i = 0; i <= count; i++) {
        value_copy(&start[i], &start[distance + i]);
    }
    adjust_arguments(proto, start, count, shift);
    frame_replace(mutator->frame, proto, words);
    mutator->frame->client |= shift != 0 ? FRAME_VARARG : 0;
    mutator->frame->wide_ip = (uintptr_t)proto->code;
    if (neap_frame_loop_wanted(mutator)) {
        control_back_edge(vm);
    }
    start_lua(vm);
    return true;
}

int vm_call_then(Vm *vm, int count) {
    frame_materialise_or_collect(vm);
    vm->pending_count = count;
    return NATIVE_CALL;
}

void vm_forbid_restart(Vm *vm) {
    frame_materialise(vm);
    vm->mutator->frame->client |= FRAME_COMMITTED;
}

static bool is_restartable(const Vm *vm) {
    const neap_frame *frame = vm->mutator->frame;
    if (frame == vm->coroutine->fiber->frames ||
        (frame->client & (FRAME_HIDDEN | FRAME_COMMITTED))) {
        return false;
    }
    if (frame->client & FRAME_NATIVE) {
        return frame_start(vm->mutator, frame)->as.native->spec->restartable;
    }
    return instruction_is_restartable(frame_pc(frame));
}

/* Collects to make room for the operation that failed, and runs it again. */
static bool retry(Vm *vm, Attempts *attempts) {
    const neap_frame *frame = vm->mutator->frame;
    bool is_native = (frame->client & FRAME_NATIVE) != 0;
    int count = frame_argument_count(frame);
    if (is_native) {
        frame_keep_until(vm, vm_arguments(vm) + count);
    }
    Value *above = frame_free_slots(vm);
    int open = !is_native && instruction_is_open(frame_pc(frame)) ? (int)(vm->top - above) : 0;
    Room room = {NULL, stack_word(vm->mutator, above), (uint32_t)open * VALUE_WORDS};
    vm->top = retry_for_room(vm, attempts, vm->wanted_bytes, room, above, open) + open;
    if (!is_native) {
        bool running = instruction_execute(vm);
        *attempts = (Attempts){0};
        return running;
    }
    Value *args = vm_arguments(vm);
    int result = args[-1].as.native->function(vm, args, count);
    *attempts = (Attempts){0};
    return control_native_result(vm, result);
}

/* Ends the frames above a native one, and leaves the error at `word` as the top of its stack. */
static void unwind_to(Vm *vm, neap_frame *frame, uint32_t word) {
    neap_mutator *mutator = vm->mutator;
    frame->wide_ip = (frame->wide_ip >> 32 << 32) | (word - frame->bp) / VALUE_WORDS;
    bool ends_overflow = frame->bp < vm->overflow_word;
    bool lacked_memory = vm->status == STATUS_MEMORY;
    Value error = vm->error;
    frame_unwind(vm, (uint32_t)(frame - vm->coroutine->fiber->frames), value_slots(&error, 1));
    vm->top = (Value *)(mutator->stack + word);
    vm_push(vm, error);
    if (ends_overflow) {
        vm->overflow_word = 0;
    }
    /* An overflow is noticed only as the stack grows, so what a handler added is given back. So is
     * what filled the heap, since not every allocation can wait for a collection. */
    bool has_grown = mutator->stack_words > (size_t)MAX_STACK_SLOTS * VALUE_WORDS * 3 / 2;
    if ((ends_overflow && has_grown) || lacked_memory) {
        vm_collect(vm, NEAP_COLLECT_FULL);
    }
}

VM_INLINE void leave_interpreter(Vm *vm, const Catch *catcher) {
    vm->catcher = catcher->outer;
    vm->c_depth = catcher->c_depth - 1;
    catcher->coroutine->c_calls -= !catcher->resumption;
    catcher->coroutine->state = catcher->state;
    vm->home = catcher->home;
}

/* No pcall further down will end the frames of a call that C made on a stack which was idle. */
static void abandon_frames(Vm *vm, const Catch *catcher) {
    Value error = vm->error;
    const Status status = vm->status;
    frame_unwind(vm, catcher->frame_depth, value_slots(&error, 1));
    vm->top = frame_free_slots(vm);
    vm_push(vm, error);
    closing_run_all(vm, vm->coroutine, stack_word(vm->mutator, vm->top - 1));
    vm->error = vm_pop(vm);
    vm->status = status;
    vm->overflow_word = 0;
}

static bool recover(Vm *vm, Catch *catcher) {
    vm->c_depth = catcher->c_depth;
    vm->scratch.length = catcher->scratch_length;
    coroutine_go_home(vm);
    frame_materialise_or_collect(vm);
    if (vm->status == STATUS_YIELD) {
        return control_native_result(vm, NATIVE_YIELD);
    }
    if (vm->status == STATUS_CONTINUE) {
        return drive(vm, transfer(STEP_CONTINUE, NULL, 0));
    }
    hook_recover(vm);
    Coroutine *coroutine = vm->coroutine;
    bool is_own = coroutine == catcher->coroutine && catcher->frame_depth != 0;
    uint32_t floor = is_own ? catcher->frame_depth : 0;
    if (vm->status == STATUS_RETRY && neap_frame_depth(vm->mutator) > floor && is_restartable(vm)) {
        return retry(vm, &catcher->attempts);
    }
    vm->status = vm->status == STATUS_RETRY ? STATUS_MEMORY : vm->status;
    catcher->attempts = (Attempts){0};
    neap_frame *pcall = error_find_pcall(vm, floor);
    if (pcall) {
        pcall->client |= FRAME_FAILED;
        pcall->wide_ip = 0;
        unwind_to(vm, pcall, pcall->bp + 2 * VALUE_WORDS);
        /* It makes do with the room that it has, since the stack may be full. */
        return drive(vm, continue_native(vm));
    }
    if (is_own && catcher->shield.callee != 0) {
        catcher->status = vm->status;
        unwind_to(vm, coroutine->fiber->frames + floor, catcher->shield.callee);
        /* An error in one of these comes back here, and replaces the first. */
        while (closing_push_next(vm, coroutine, catcher->shield.callee)) {
            vm_call(vm, 2, 0);
        }
        return false;
    }
    if (is_own) {
        if (catcher->home || !catcher->outer || !catcher->outer->coroutine) {
            abandon_frames(vm, catcher);
        }
        leave_interpreter(vm, catcher);
        error_rethrow(vm);
    }
    if (vm->mutator->frame > coroutine->fiber->frames &&
        (vm->mutator->frame->client & FRAME_NATIVE)) {
        vm->mutator->frame->wide_ip =
            (vm->mutator->frame->client & (FRAME_HIDDEN | FRAME_OF_HOST)) != FRAME_HIDDEN;
    }
    vm->overflow_word = 0;
    heap_store(vm, &coroutine->value, vm->error);
    coroutine->failure = vm->status;
    Transfer next = suspend(vm, COROUTINE_FAILED, &coroutine->value, 1);
    if (next.step == STEP_DONE) {
        return false;
    }
    if ((vm->mutator->frame->client & FRAME_HIDDEN) ||
        !vm_arguments(vm)[-1].as.native->spec->continuation) {
        error_rethrow(vm); /* it was being closed */
    }
    return drive(vm, next);
}

static VM_COLD void check_c_depth(Vm *vm) {
    if (vm->c_depth == MAX_C_DEPTH) {
        error_runtime(vm, "C stack overflow");
    }
    if (vm->c_depth >= MAX_C_DEPTH + HANDLER_C_DEPTH) {
        error_in_handler(vm);
    }
}

/* With FRAME_PROTECTED, the callee is pcall itself, and its arguments start with a handler. */
static __attribute__((noinline)) bool start_any_call(Vm *vm, Value *callee, int count,
                                                     uint32_t flags) {
    if (UNLIKELY(vm->c_depth >= MAX_C_DEPTH)) {
        check_c_depth(vm);
    }
    if (!(flags & FRAME_PROTECTED)) {
        return control_call(vm, callee, count, flags);
    }
    callee = frame_push_native(vm, callee, (uint32_t)count + 1, flags) + 2;
    frame_keep_until(vm, callee);
    return control_nested_call(vm, callee, count - 2, FRAME_TO_NATIVE | CODE_OPEN);
}

VM_INLINE void open_catch(Vm *vm, Catch *catcher, uint32_t depth, const Resumption *resumption) {
    catcher->outer = vm->catcher;
    catcher->coroutine = vm->coroutine;
    catcher->frame_depth = depth;
    catcher->c_depth = ++vm->c_depth;
    catcher->scratch_length = vm->scratch.length;
    catcher->attempts = (Attempts){0};
    catcher->resumption = resumption;
    catcher->shield = (Shield){0};
    vm->catcher = catcher;
}

/* A function that sets a target keeps nothing in registers, so this one does no more. `code` is
 * the callee's if its frame has been entered, and otherwise null. */
static __attribute__((noinline)) void run_caught(Vm *vm, Code *code, Value *callee, int count,
                                                 uint32_t flags) {
    Catch *const catcher = vm->catcher;
    if (CATCH_SET(catcher->target) == 0) {
        if (LIKELY(code) || start_any_call(vm, callee, count, flags)) {
            interpret_from(vm, code, callee + 1);
        }
    } else if (recover(vm, catcher)) {
        interpret(vm);
    }
}

VM_INLINE Status call_from_c(Vm *vm, int count, uint32_t flags, const Resumption *resumption,
                             Shield shield) {
    Value *callee = vm->top - count - 1;
    Coroutine *coroutine = vm->coroutine;
    frame_keep_until(vm, callee);
    Catch catcher;
    open_catch(vm, &catcher, (uint32_t)(vm->mutator->frame - coroutine->fiber->frames), resumption);
    catcher.shield = shield;
    catcher.status = STATUS_OK;
    catcher.home = vm->home;
    catcher.state = coroutine->state;
    vm->home = NULL;
    coroutine->state = COROUTINE_RUNNING;
    coroutine->c_calls += !resumption;
    const Proto *const entered =
        LIKELY(!vm->hooks.any && vm->c_depth < MAX_C_DEPTH)
            ? frame_try_enter(vm->mutator, callee, count, FRAME_TO_C | flags)
            : NULL;
    run_caught(vm, entered ? entered->code : NULL, callee, count, FRAME_TO_C | flags);
    leave_interpreter(vm, &catcher);
    if (shield.callee != 0) {
        vm->mutator->frame->client &= ~(uint32_t)FRAME_SHIELDS;
    }
    /* A call that leaves no more than it took has used none of its caller's room. */
    if ((flags & FRAME_WANTED) > (uint32_t)count + 1) {
        restore_room(vm);
    }
    return catcher.status;
}

void control_resume(Vm *vm, bool is_fresh, int count) {
    Catch catcher;
    open_catch(vm, &catcher, 0, NULL);
    if (CATCH_SET(catcher.target) == 0) {
        if (drive(vm, go_on(vm, is_fresh, count))) {
            interpret(vm);
        }
    } else if (recover(vm, &catcher)) {
        interpret(vm);
    }
    vm->catcher = catcher.outer;
    vm->c_depth = catcher.c_depth - 1;
}

/* Each call that C is waiting for becomes one that a continuation is. The list of those is kept
 * outermost last, so they are noted on the way back from the outermost. */
static Catch *give_up_calls(Vm *vm, Catch *catcher) {
    if (!catcher->resumption || catcher->coroutine != vm->coroutine) {
        return catcher;
    }
    Catch *const outermost = give_up_calls(vm, catcher->outer);
    coroutine_note_resumption(vm, catcher->frame_depth, *catcher->resumption);
    return outermost;
}

void control_yield_from_c(Vm *vm, const Resumption *own) {
    Catch *const target = give_up_calls(vm, vm->catcher);
    vm->mutator->frame->client &= ~(uint32_t)FRAME_CONTINUES;
    if (own) {
        coroutine_note_resumption(vm, neap_frame_depth(vm->mutator), *own);
    }
    for (; vm->catcher != target; vm->catcher = vm->catcher->outer) {
        vm->coroutine->fiber->frames[vm->catcher->frame_depth + 1].client ^=
            FRAME_TO_C | FRAME_TO_NATIVE;
        vm->nesting += FRAME_TO_NATIVE;
    }
    vm_throw_status(vm, STATUS_YIELD, value_nil());
}

void control_call_from_c(Vm *vm, int count, int wanted, const Resumption *resumption) {
    frame_materialise_or_collect(vm);
    call_from_c(vm, count, (uint32_t)wanted & CODE_OPEN, resumption, (Shield){0});
}

Status control_shielded_call(Vm *vm, int count, int wanted, uint32_t handler) {
    frame_materialise_or_collect(vm);
    const uint32_t callee = stack_word(vm->mutator, vm->top - count - 1);
    vm->mutator->frame->client |= FRAME_SHIELDS;
    return call_from_c(vm, count, (uint32_t)wanted & CODE_OPEN, NULL, (Shield){callee, handler});
}

int vm_call(Vm *vm, int count, int wanted) {
    const uint32_t word = stack_word(vm->mutator, vm->top - count - 1);
    control_call_from_c(vm, count, wanted, NULL);
    return (int)((stack_word(vm->mutator, vm->top) - word) / VALUE_WORDS);
}

void control_pcall_from_c(Vm *vm, int count, Value handler, const Resumption *resumption) {
    Value *callee = vm->top - count - 1;
    if (vm->c_depth + 1 >= MAX_C_DEPTH && vm->c_depth < MAX_C_DEPTH) {
        vm->top = callee;
        vm_push(vm, value_boolean(false));
        vm_push(vm, value_string(string_from_text(vm, "C stack overflow")));
        vm->status = STATUS_ERROR;
        return;
    }
    for (int i = count; i >= 0; i--) {
        value_copy(&callee[i + 2], &callee[i]);
    }
    value_copy(&callee[0], &vm->roots[ROOT_PCALL]);
    value_store(&callee[1], handler);
    vm->top += 2;
    frame_materialise_or_collect(vm);
    call_from_c(vm, count + 2, FRAME_PROTECTED | FRAME_UNSEEN | CODE_OPEN, resumption, (Shield){0});
}

bool control_end_pcall(Vm *vm, uint32_t first, int wanted) {
    Value *start = (Value *)(vm->mutator->stack + first);
    const bool succeeded = value_is_truthy(*start);
    const int count = (int)(vm->top - start - 1);
    wanted = succeeded && wanted != ALL_RESULTS ? wanted : count;
    for (int i = 0; i < wanted; i++) {
        value_store(&start[i], i < count ? value_load(&start[i + 1]) : value_nil());
    }
    vm->top = start + wanted;
    return succeeded;
}

bool vm_pcall(Vm *vm, int count, int wanted, Value handler) {
    const uint32_t first = stack_word(vm->mutator, vm->top - count - 1);
    control_pcall_from_c(vm, count, handler, NULL);
    return control_end_pcall(vm, first, wanted);
}
