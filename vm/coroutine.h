/* Coroutines. Each is a libneap fiber, and none has a C stack: switching is a jump within the
 * interpreter. So a coroutine can yield across pcall, metamethods, iterators and vm_call_then, but
 * not across vm_call, unless its caller is a C function that has given a continuation.
 *
 * Where it can, a switch gives its native no frame (switch.h). Anything but another such switch
 * gives the native its frame first.
 *
 * C code may use the stack of any coroutine. It then *visits* that one, which becomes vm->coroutine
 * without running, while vm->home is the one that runs. */
#ifndef VM_COROUTINE_H
#define VM_COROUTINE_H

#include "vm/vm.h"

typedef enum CoroutineState {
    COROUTINE_FRESH,
    COROUTINE_SUSPENDED,
    COROUTINE_RUNNING,
    COROUTINE_NORMAL,
    COROUTINE_FAILED, /* dead, with its frames and its error kept until it is closed */
    COROUTINE_DEAD,
} CoroutineState;

/* A variable that is to be closed. While its __close runs after an error, it stays in the list with
 * nil for a value and a slot just below that call. So the call cannot take the outer variables,
 * whose frames are gone, for its own. */
typedef struct Closing {
    Value value;
    struct Closing *outer;
    uint32_t slot;  /* its word in the stack */
    uint32_t depth; /* how many such calls it is within */
} Closing;

/* What a C function is waiting for. */
typedef enum Awaited {
    AWAITED_RESUME,
    AWAITED_CALL,
    AWAITED_PCALL,
    AWAITED_CLOSE, /* of one of its slots, as it returns `wanted` values that end at `first` */
} Awaited;

/* How a C function goes on once a yield has left its C frame. */
typedef struct Resumption {
    lua_KFunction function;
    lua_KContext context;
    int wanted;     /* of the results of its call, */
    uint32_t first; /* and the word in the stack at which those start */
    Awaited awaited;
    Status failure; /* of a protected call, if that is known already */
} Resumption;

/* Only the newest for a frame with FRAME_CONTINUES means anything. */
typedef struct Continuation {
    struct Continuation *outer;
    uint64_t depth;
    Resumption resumption;
} Continuation;

typedef struct Hook {
    lua_Hook function;
    int period; /* of count events, in instructions */
    int left;
    uint8_t mask;
    uint8_t suspended_at; /* one more than the C depth at which it or a finalizer began, or zero */
    bool may_yield;       /* for the event that it is being told of */
    bool has_yielded;     /* before the instruction that is next, which it has seen */
} Hook;

struct lua_State {
    Vm *vm;
};

/* Never moves. */
struct Coroutine {
    Value value;       /* the body while it is fresh, and the error once it has failed */
    neap_fiber *fiber; /* null while it is fresh and once it is dead, unless C has visited it */
    Coroutine *resumer;
    Closing *closing;            /* innermost first */
    Continuation *continuations; /* likewise */
    CoroutineState state : 8;
    Status failure : 8;
    bool is_resumed_by_c; /* so it stays vm->coroutine when it yields or ends */
    bool wants_status;    /* with FRAME_WAITS: its results start with `true` */
    uint32_t depth;       /* how many coroutines wait for it */
    uint32_t nesting;     /* its own part of vm->nesting; while it has a resumer, the rest */
    uint32_t c_calls;     /* vm_calls in progress in it that no yield can cross */
    Hook hook;
    void *extra; /* lua_getextraspace finds it just before the handle */
    lua_State handle;
};

/* With nil for a body, it is dead until C gives it one. */
Coroutine *coroutine_new(Vm *vm, Value body);

VM_INLINE Coroutine *coroutine_of(const lua_State *handle) {
    return (Coroutine *)((uintptr_t)handle - offsetof(Coroutine, handle));
}

VM_INLINE bool coroutine_is_yieldable(const Vm *vm, const Coroutine *coroutine) {
    return coroutine->c_calls == 0 &&
           (coroutine->resumer || coroutine != vm->roots[ROOT_MAIN_COROUTINE].as.coroutine);
}

/* Has the interpreter follow the hook of vm->coroutine. */
VM_INLINE void coroutine_apply_hook(Vm *vm) {
    const Hook *hook = &vm->coroutine->hook;
    vm->hooks.mask = hook->suspended_at == 0 ? hook->mask : 0;
}

/* Makes another one vm->coroutine, with a native frame on top. May collect, unless it is home. */
void coroutine_visit(Vm *vm, Coroutine *coroutine);

/* Gives the native that another one is waiting in its frame, if it has none. Moves nothing. */
void coroutine_materialise(Vm *vm, const Coroutine *coroutine);

VM_INLINE void coroutine_go_home(Vm *vm) {
    if (UNLIKELY(vm->home)) {
        coroutine_visit(vm, vm->home);
    }
}

/* `return coroutine_resume(vm, coroutine, count)` resumes it with the top `count` values, which it
 * pops. The native's continuation then runs with a boolean pushed in their place, and after that
 * what was yielded or returned, or the error. Not being resumable is such an error. If all
 * goes well the continuation may be left out, so it must return the values, after `true` if the
 * native keeps an argument below them. May collect. */
int coroutine_resume(Vm *vm, Coroutine *coroutine, int count);

/* `return coroutine_yield(vm, count)` yields the top `count` values. What the next resume passes
 * becomes the native's results. Raises an error where it cannot yield. May collect. */
int coroutine_yield(Vm *vm, int count);
/* Its first half, for control_yield_from_c. */
void coroutine_prepare_yield(Vm *vm, int count);

/* Gives the frame at `depth` of vm->coroutine FRAME_CONTINUES. May collect. */
void coroutine_note_resumption(Vm *vm, uint32_t depth, Resumption resumption);
/* Takes that back from the innermost frame. */
Resumption coroutine_take_resumption(Vm *vm);

/* These two act on vm->coroutine for C, and leave what they have to say at the top of its stack.
 * The first resumes it with its top `*count` values, and sets that to how many it left. The second
 * closes it. Both return the status of its error, if it has one. May collect. */
Status coroutine_resume_here(Vm *vm, int *count);
Status coroutine_close_here(Vm *vm);

/* Closes the pending variables of one that is neither running nor normal, and leaves it dead.
 * Returns false, and pushes the error, if it had failed or a __close fails. May collect. */
bool coroutine_close(Vm *vm, Coroutine *coroutine);

#endif
