/* Coroutines. Each is a libneap fiber, and none has a C stack: switching is a jump within the
 * interpreter. So a coroutine can yield across pcall, metamethods, iterators and vm_call_then, but
 * not across vm_call. */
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

/* Never moves. */
struct Coroutine {
    Value value;       /* the body while it is fresh, and the error once it has failed */
    neap_fiber *fiber; /* null while it is fresh, and once it is dead */
    Coroutine *resumer;
    Closing *closing; /* innermost first */
    CoroutineState state;
    uint32_t depth;   /* how many coroutines wait for it */
    uint32_t nesting; /* its own part of vm->nesting; while it has a resumer, the rest */
    uint32_t c_calls; /* vm_calls in progress in it; it can yield only if there are none */
};

Coroutine *coroutine_new(Vm *vm, Value body);

VM_INLINE bool coroutine_is_yieldable(const Vm *vm, const Coroutine *coroutine) {
    return coroutine->c_calls == 0 && coroutine != vm->roots[ROOT_MAIN_COROUTINE].as.coroutine;
}

/* `return coroutine_resume(vm, coroutine, count)` resumes it with the top `count` values, which it
 * pops. The native's continuation then runs with a boolean pushed in their place, and after that
 * what was yielded or returned, or the error. Not being resumable is such an error. May collect. */
int coroutine_resume(Vm *vm, Coroutine *coroutine, int count);

/* `return coroutine_yield(vm, count)` yields the top `count` values. What the next resume passes
 * becomes the native's results. Raises an error where it cannot yield. May collect. */
int coroutine_yield(Vm *vm, int count);

/* Closes the pending variables of one that is neither running nor normal, and leaves it dead.
 * Returns false, and pushes the error, if it had failed or a __close fails. May collect. */
bool coroutine_close(Vm *vm, Coroutine *coroutine);

#endif
