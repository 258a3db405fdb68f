/* Hooks, and interrupts. While vm->hooks says so, the interpreter comes here before each
 * instruction, control.c at each call and return, and no compiled code runs.
 *
 * A hook runs in a hidden frame above the one that it is told of, which keeps the values that are
 * in flight. All that may run one may collect. */
#ifndef VM_HOOK_H
#define VM_HOOK_H

#include "vm/coroutine.h"

/* As lua_sethook. A signal handler may call either of these. */
void hook_set(Coroutine *coroutine, lua_Hook function, int mask, int period);
/* Raises "interrupted!" in whatever Lua code runs next. */
void hook_interrupt(Vm *vm);

/* Before the saved instruction. Returns false if the hook has asked to yield, and its frame is
 * then still there, for hook_end. */
bool hook_instruction(Vm *vm);
void hook_end(Vm *vm);
/* After the innermost frame has been entered. */
void hook_call(Vm *vm);
/* Before it ends. Returns where its results now are. */
const Value *hook_return(Vm *vm, const Value *results, int count);

/* Round code that the hook is not told of. The second is given what the first returned. */
uint8_t hook_suspend(Vm *vm);
void hook_resume(Vm *vm, uint8_t before);
/* After an error, which may have left such code. */
void hook_recover(Vm *vm);

#endif
