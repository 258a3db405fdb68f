/* The C API: calls, errors, and coroutines with their continuations. */
#include "vm/api/api.h"
#include "vm/error.h"

/* Only a C function's own frame can go on in a continuation. */
static bool may_continue(Vm *vm, lua_KFunction continuation) {
    if (LIKELY(!continuation) || !vm->coroutine->resumer || vm->coroutine->c_calls != 0 ||
        vm->home) {
        return false;
    }
    frame_materialise_or_collect(vm);
    return !(vm->mutator->frame->client & FRAME_HIDDEN) && vm_arguments(vm)[-1].as.native->foreign;
}

/* A frame cannot ask for as many results as C may, so such a call takes all and adjusts them. */
static void adjust_results(Vm *vm, const Resumption *resumption) {
    if (UNLIKELY(resumption->wanted >= CODE_OPEN)) {
        const Value *const first = (Value *)(vm->mutator->stack + resumption->first);
        lua_settop(&vm->coroutine->handle, (int)(first - vm_arguments(vm)) + resumption->wanted);
    }
}

static __attribute__((noinline)) void call_generally(Vm *vm, int arguments, Resumption resumption) {
    const bool continues = may_continue(vm, resumption.function);
    resumption.first = stack_word(vm->mutator, vm->top - arguments - 1);
    control_call_from_c(vm, arguments,
                        resumption.wanted < CODE_OPEN ? resumption.wanted : ALL_RESULTS,
                        continues ? &resumption : NULL);
    adjust_results(vm, &resumption);
}

void lua_callk(lua_State *L, int arguments, int results, lua_KContext context,
               lua_KFunction continuation) {
    Vm *const vm = api_enter(L);
    if (LIKELY(!continuation && results < CODE_OPEN)) {
        control_call_from_c(vm, arguments, results, NULL);
    } else {
        call_generally(vm, arguments,
                       (Resumption){continuation, context, results, 0, AWAITED_CALL, STATUS_OK});
    }
}

static int failure_code(Status status) {
    return status == STATUS_MEMORY || status == STATUS_HANDLER ? api_status(status) : LUA_ERRRUN;
}

static int end_pcall(Vm *vm, const Resumption *resumption, int success) {
    return control_end_pcall(vm, resumption->first, resumption->wanted)
               ? success
               : failure_code(resumption->failure != STATUS_OK ? resumption->failure : vm->status);
}

static __attribute__((noinline)) int pcall_generally(Vm *vm, int arguments, int handler,
                                                     Resumption resumption) {
    const bool continues = may_continue(vm, resumption.function);
    resumption.first = stack_word(vm->mutator, vm->top - arguments - 1);
    control_pcall_from_c(vm, arguments, handler != 0 ? api_value(vm, handler) : value_nil(),
                         continues ? &resumption : NULL);
    /* Where a yield would have gone to the continuation, so does an error. */
    if (continues && !value_is_truthy(*(Value *)(vm->mutator->stack + resumption.first))) {
        resumption.failure = vm->status;
        coroutine_note_resumption(vm, neap_frame_depth(vm->mutator), resumption);
        vm_throw_status(vm, STATUS_CONTINUE, value_nil());
    }
    return end_pcall(vm, &resumption, LUA_OK);
}

int lua_pcallk(lua_State *L, int arguments, int results, int handler, lua_KContext context,
               lua_KFunction continuation) {
    Vm *const vm = api_enter(L);
    if (UNLIKELY(continuation || results >= CODE_OPEN || handler <= LUA_REGISTRYINDEX)) {
        return pcall_generally(
            vm, arguments, handler,
            (Resumption){continuation, context, results, 0, AWAITED_PCALL, STATUS_OK});
    }
    const uint32_t word = handler != 0 ? stack_word(vm->mutator, api_slot(vm, handler)) : 0;
    const Status status = control_shielded_call(vm, arguments, results, word);
    return LIKELY(status == STATUS_OK) ? LUA_OK : failure_code(status);
}

int api_continue(Vm *vm, Value *args, int count) {
    (void)args;
    (void)count;
    const Resumption resumption = coroutine_take_resumption(vm);
    if (resumption.awaited == AWAITED_CLOSE) {
        vm->top = (Value *)(vm->mutator->stack + resumption.first);
        return api_return(vm, resumption.wanted);
    }
    if (!resumption.function) {
        return api_return(vm, vm->pending_count);
    }
    int status = LUA_YIELD;
    if (resumption.awaited == AWAITED_PCALL) {
        status = end_pcall(vm, &resumption, LUA_YIELD);
    } else {
        adjust_results(vm, &resumption);
    }
    return api_return(vm, resumption.function(&vm->coroutine->handle, status, resumption.context));
}

int lua_error(lua_State *L) {
    Vm *const vm = api_enter(L);
    const Value error = vm_pop(vm);
    if (error.tag == TAG_STRING && error.as.bits == vm->roots[ROOT_MEMORY_MESSAGE].as.bits) {
        vm_out_of_memory(vm);
    }
    vm_throw(vm, error);
}

/* A hook goes on, and yields when it returns. */
int lua_yieldk(lua_State *L, int results, lua_KContext context, lua_KFunction continuation) {
    Vm *const vm = api_enter(L);
    Hook *const hook = &vm->coroutine->hook;
    coroutine_prepare_yield(vm, results);
    if (vm->mutator->frame->client & FRAME_OF_HOOK) {
        if (!hook->may_yield) {
            error_runtime(vm, "attempt to yield across a C-call boundary");
        }
        hook->has_yielded = true;
        return 0;
    }
    const Resumption own = {.function = continuation, .context = context};
    control_yield_from_c(vm, continuation || vm->coroutine->closing ? &own : NULL);
}

int lua_resume(lua_State *L, lua_State *from, int arguments, int *results) {
    (void)from;
    Vm *const vm = api_enter(L);
    *results = arguments;
    const Status status = coroutine_resume_here(vm, results);
    return status == STATUS_OK && vm->coroutine->state == COROUTINE_SUSPENDED ? LUA_YIELD
                                                                              : api_status(status);
}

int lua_status(lua_State *L) {
    const Coroutine *const coroutine = coroutine_of(L);
    return coroutine->state == COROUTINE_SUSPENDED ? LUA_YIELD
           : coroutine->state == COROUTINE_FAILED  ? api_status(coroutine->failure)
                                                   : LUA_OK;
}

int lua_isyieldable(lua_State *L) {
    return coroutine_is_yieldable(L->vm, coroutine_of(L));
}

int lua_closethread(lua_State *L, lua_State *from) {
    (void)from;
    return api_status(coroutine_close_here(api_enter(L)));
}

int lua_resetthread(lua_State *L) {
    return lua_closethread(L, NULL);
}
