/* Transfers of control in their general form: calls, returns, continuations and coroutine switches.
 *
 * The interpreter has inline versions of the commonest, and comes here for the rest, with its
 * instruction saved in its frame. Each function carries on, through any number of natives, until a
 * Lua frame is ready to run at its saved instruction (true) or the callee of the innermost vm_call
 * has returned (false). All of them may collect.
 */
#ifndef VM_CONTROL_H
#define VM_CONTROL_H

#include "vm/coroutine.h"
#include "vm/frame.h"

/* What a native returns in place of a count. vm->pending_count values go along. */
typedef enum NativeRequest {
    NATIVE_CALL = -1,
    NATIVE_RESUME = -2,
    NATIVE_YIELD = -3,
    NATIVE_SWITCHED = -4, /* it has switched, to a Lua frame that is ready to run */
    NATIVE_CONTINUE = -5, /* the same, to a native whose continuation is */
} NativeRequest;

/* `flags` are the new frame's. The arguments follow `callee`, just above the live values. */
bool control_call(Vm *vm, Value *callee, int count, uint32_t flags);
/* The same for flags with a bit of FRAME_NESTING. */
bool control_nested_call(Vm *vm, Value *callee, int count, uint32_t flags);
bool control_tail_call(Vm *vm, Value *callee, int count);

/* Ends the innermost frame. */
bool control_return(Vm *vm, const Value *results, int count);

/* Acts on what the running native has returned. */
bool control_native_result(Vm *vm, int result);

/* Runs vm->coroutine, which has just been made to, until it stops. Its top `count` values are what
 * it is resumed with. vm->pending_count then says how many it has left there. */
void control_resume(Vm *vm, bool is_fresh, int count);

/* Yields the top vm->pending_count values of the innermost frame, from under C frames. `own` is
 * how that one goes on, or null if it returns what it is resumed with. */
_Noreturn void control_yield_from_c(Vm *vm, const Resumption *own);

/* As vm_call and vm_pcall, but with a `resumption` that is not null the callee may yield, and then
 * neither returns. The second leaves its status below the results, for control_end_pcall. */
void control_call_from_c(Vm *vm, int count, int wanted, const Resumption *resumption);
void control_pcall_from_c(Vm *vm, int count, Value handler, const Resumption *resumption);
/* `first` is the word at which the callee was. Returns that status. */
bool control_end_pcall(Vm *vm, uint32_t first, int wanted);

/* A quicker vm_pcall, for fewer than CODE_OPEN results. `handler` is a word in the stack, or zero.
 */
Status control_shielded_call(Vm *vm, int count, int wanted, uint32_t handler);

/* The slow half of a back-edge. The frame then goes on at its saved instruction. */
void control_back_edge(Vm *vm);

/* Moves results to the start of the innermost frame, as many as its caller wants, and returns that
 * number. The caller's frame has room for those that it names. */
VM_INLINE int control_place_results(Value *start, uint32_t flags, const Value *results, int count) {
    int wanted = (flags & FRAME_WANTED) == CODE_OPEN ? count : (int)(flags & FRAME_WANTED);
    const Value *end = start + (count < wanted ? count : wanted);
    for (; start < end; start++, results++) {
        value_copy(start, results);
    }
    for (; count < wanted; count++, start++) {
        start->tag = TAG_NIL;
    }
    return wanted;
}

/* interpreter.c: runs the innermost frame, whose registers start at `base`, from `pc` until the
 * same point as above. */
void interpret_from(Vm *vm, Code *pc, Value *base);

/* The same from the place that the innermost frame has saved. Only this way heeds a hook. */
VM_INLINE void interpret(Vm *vm) {
    interpret_from(vm, NULL, NULL);
}

/* fallback.c: executes the saved instruction in full generality. */
bool instruction_execute(Vm *vm);
/* The same for a call or a return. */
bool instruction_transfer(Vm *vm);
/* Completes the saved instruction with the result of the metamethod that it called. */
void instruction_finish(Vm *vm, Value result);
/* Whether the saved instruction can be executed again after an allocation in it has failed. */
bool instruction_is_restartable(const Code *pc);

/* builtins.c */
void builtins_create(Vm *vm);
/* Has the value in a slot closed, unless it is nil or false. `operand` names it in an error. */
void closing_mark(Vm *vm, const Value *slot, int operand);
/* Writes a variable's __close and the two arguments of that from `call`. */
void closing_prepare_call(Vm *vm, const Closing *closing, Value *call, Value error);
/* Pushes the call that closes the next variable at or above word `floor`, after the error at the
 * top of the stack. Returns false if none is left. */
bool closing_push_next(Vm *vm, Coroutine *coroutine, uint32_t floor);

/* coroutine.c: the switches themselves. vm->top then ends the live values of the innermost frame.
 */
void coroutine_enter(Vm *vm, Coroutine *coroutine);
void coroutine_leave(Vm *vm, CoroutineState state);
/* Keeps a dead coroutine's fiber, which has no frames, for the next that starts. */
void coroutine_release_fiber(Vm *vm, Coroutine *coroutine);
/* Closes its variables from word `floor` up, passing on the error at the top of the stack. One that
 * fails replaces that error, and its status is returned. */
Status closing_run_all(Vm *vm, Coroutine *coroutine, uint32_t floor);

/* finalizers.c: runs those that are due, and keeps the `count` values that lie just above the
 * innermost frame's live ones, from `values`. Returns where those now are. */
Value *finalizers_run(Vm *vm, Value *values, int count);

#endif
