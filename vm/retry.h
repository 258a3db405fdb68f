/* Collecting for an operation that was refused memory, so that it can be tried again.
 *
 * An allocation cannot collect, so it raises STATUS_RETRY, and control.c comes here before it runs
 * the instruction or the native again. What may collect where it stands, as a call may, comes here
 * directly. Either way an operation gets a bounded number of attempts.
 */
#ifndef VM_RETRY_H
#define VM_RETRY_H

#include "vm/vm.h"

/* In place of a number of bytes: it was malloc that failed, and not libneap. */
#define WANTED_FROM_MALLOC SIZE_MAX

/* What has been done for one operation. It starts as zeros. */
typedef struct Attempts {
    size_t granted_bytes;
    bool has_shrunk;
} Attempts;

/* Reports vm->held, and the coroutines that C frames stand in. The context is the state. */
neap_root_function retry_trace;

/* Makes room for what libneap last refused and for `wanted` bytes of objects, or returns false if
 * the operation should give up. A native with a frame is running, and its values below vm->top
 * survive. May collect. */
bool retry_collect(Vm *vm, Attempts *attempts, size_t wanted);

/* The same after libneap has refused a call of the native's own, but raises an error to give up. */
void retry_or_fail(Vm *vm, Attempts *attempts, size_t wanted);

/* Runs `body` for a native that cannot be restarted, and collects and runs it again while memory is
 * refused. So it must read what it needs from the stack, and change nothing before its last
 * allocation. May collect. */
void retry_until_done(Vm *vm, void (*body)(Vm *vm, void *context), void *context);

/* Whether libneap's last failure is one that a collection may cure. */
VM_INLINE bool retry_is_advised(const Vm *vm) {
    return neap_last_error(vm->mutator)->status == NEAP_RETRY;
}

/* A part of the running fiber's stack, which is to be a new frame unless `function` is null. */
typedef struct Room {
    neap_function *function;
    uint32_t word;
    uint32_t words;
} Room;

/* Collects likewise, under any frame, until it has the room, or raises an error. The `count`
 * values, which no frame keeps, then start the room, and that is returned. vm->top moves with the
 * stack. */
Value *retry_for_room(Vm *vm, Attempts *attempts, size_t wanted, Room room, const Value *values,
                      int count);

/* Takes the room at once if it can, and otherwise as above. `values` is null if they already lie at
 * its start. May collect. */
Value *room_take(Vm *vm, Room room, const Value *values, int count);

/* Returns false if libneap refuses. Moves no object, and vm->top moves with the stack. */
bool room_try(Vm *vm, Room room);

#endif
