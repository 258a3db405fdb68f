/* Raising and catching errors, within the core. */
#ifndef VM_ERROR_H
#define VM_ERROR_H

#include "vm/coroutine.h"
#include "vm/retry.h"

#include <setjmp.h>

/* gcc's own pair stores three words and calls nothing. Sanitizers follow only the C library's. */
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_ADDRESS__) &&                \
    !defined(__SANITIZE_THREAD__)
typedef void *CatchTarget[5];
#define CATCH_SET(target) __builtin_setjmp(target)
#define CATCH_JUMP(target) __builtin_longjmp(target, 1)
#else
typedef jmp_buf CatchTarget;
#define CATCH_SET(target) _setjmp(target)
#define CATCH_JUMP(target) _longjmp(target, 1)
#endif

/* A protected call that no yield can cross needs no frame of pcall. Its caller's has FRAME_SHIELDS
 * instead. These are words in the stack. */
typedef struct Shield {
    uint32_t callee;  /* or zero if the call is not such a one */
    uint32_t handler; /* or zero */
} Shield;

/* Each entry to the interpreter has one. It catches every error first, and passes on those that no
 * pcall or coroutine begun within it takes. */
struct Catch {
    CatchTarget target;
    Catch *outer;
    Coroutine *coroutine;
    uint32_t frame_depth; /* of `coroutine` on entry, or zero if that is being resumed by C */
    uint32_t c_depth;
    size_t scratch_length;
    Attempts attempts;            /* of the operation that is being run again */
    const Resumption *resumption; /* if a yield may leave the C function that is waiting */
    Shield shield;
    Coroutine *home; /* these two are restored afterwards */
    CoroutineState state;
    Status status; /* of the error that its shield took */
};

enum {
    NO_OPERAND = -1
};

/* Runs `body`, which pushes no frame but through vm_call, and returns the status of its error,
 * which is vm->error. */
Status error_try(Vm *vm, void (*body)(Vm *vm, void *context), void *context);

/* Sends vm->error, with vm->status, to the innermost Catch. */
_Noreturn void error_rethrow(Vm *vm);

/* The innermost pcall or shield of the running coroutine that is deeper than `floor`, or null. */
neap_frame *error_find_pcall(const Vm *vm, uint32_t floor);

/* A message that starts with the place of the running instruction, if Lua code is running. */
_Noreturn void error_runtime(Vm *vm, const char *format, ...) VM_PRINTF(2, 3);

/* "attempt to ACTION a TYPE value", and what the running instruction's `operand` is called. */
_Noreturn void error_type(Vm *vm, const char *action, Value value, int operand);

_Noreturn void error_in_handler(Vm *vm);

/* After libneap has refused an allocation of about `bytes`, or with 0 any call that needs memory.
 */
_Noreturn void error_allocation(Vm *vm, size_t bytes);

/* " (local 'x')" and the like, or "". */
const char *debug_describe_operand(Vm *vm, int operand);
/* The same for the value that the running instruction is calling, at `operand` or as a metamethod.
 */
const char *debug_describe_callee(Vm *vm);
/* The bare name, or "?". */
const char *debug_operand_name(const Vm *vm, int operand);

#endif
