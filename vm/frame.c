/* Tracing frames, and growing the stack. */
#include "vm/frame.h"

#include "vm/coroutine.h"
#include "vm/error.h"

#include <string.h>

enum {
    HANDLER_WORDS = 1 << 16 /* that a message handler may use beyond an overflow */
};

void frame_trace(const neap_frame *frame, neap_word *locals, uint32_t count, neap_tracer *tracer) {
    uint32_t live = frame_live_slots(frame);
    uint32_t own = count / VALUE_WORDS;
    neap_trace_slots(tracer, value_slots((Value *)locals, live < own ? live : own));
}

static void check_overflow(Vm *vm, size_t words) {
    if (words <= vm->mutator->stack_words) {
        return;
    }
    if (vm->overflow_word != 0 && words > vm->overflow_word + HANDLER_WORDS) {
        error_in_handler(vm);
    }
    if (vm->overflow_word == 0 && words > (size_t)MAX_STACK_SLOTS * VALUE_WORDS) {
        vm->overflow_word = vm->mutator->frame->bp + 1;
        error_runtime(vm, "stack overflow");
    }
}

Value *stack_grow(Vm *vm, Room room, const Value *values, int count) {
    check_overflow(vm, (size_t)room.word + room.words);
    return room_take(vm, room, values, count);
}

/* A refusal that is raised leaves the native with no frame, and the core then comes back here. */
static VM_COLD void push_slowly(Vm *vm, Room room, int count, bool may_collect) {
    Value *args = vm->frameless;
    if (may_collect) {
        int pushed = (int)(vm->top - args);
        vm->frameless = NULL;
        room_take(vm, room, NULL, 1 + (pushed > count ? pushed : count));
    } else if (!room_try(vm, room)) {
        error_allocation(vm, 0);
    }
}

void frame_push_for_native(Vm *vm, bool may_collect) {
    if (vm->traced_call != 0) {
        jit_materialise(vm);
    }
    neap_mutator *mutator = vm->mutator;
    neap_frame *frame = mutator->frame + 1;
    const Code *call = frame_pc(frame - 1);
    uint32_t count = call->b == CODE_OPEN ? (uint32_t)vm->pending_count : call->b;
    uint32_t flags = call->c | FRAME_NATIVE;
    uint32_t word = stack_word(mutator, vm->frameless - 1);
    uint32_t words = (count + 1 + NATIVE_ROOM) * VALUE_WORDS;
    if (LIKELY(frame < mutator->frame_limit)) {
        neap_frame_link(mutator, frame, vm->native_function, word, words);
    } else {
        push_slowly(vm, (Room){vm->native_function, word, words}, (int)count, may_collect);
    }
    vm->frameless = NULL;
    mutator->frame->client = flags;
    mutator->frame->wide_ip = (uint64_t)count << 32 | (count + 1);
}

void frame_push_for_host(Vm *vm, int count) {
    const uint32_t words = ((uint32_t)count + 1 + NATIVE_ROOM) * VALUE_WORDS;
    Value *const first = count == 0 ? vm->top : vm->top - count; /* a new stack is null */
    Value *const start =
        frame_push(vm, vm->native_function, first, count, words,
                   FRAME_NATIVE | FRAME_HIDDEN | FRAME_OF_HOST, (uint32_t)count + 1);
    memmove(start + 1, start, (size_t)count * sizeof(Value));
    value_store(start, value_nil()); /* where a native's function would be */
    vm->top = start + 1 + count;
}

/* A GET_METHOD that has not begun counts its results as live all the same. */
void frame_settle(const Vm *vm) {
    const Code *pc = frame_pc(vm->mutator->frame);
    if (pc->op == OP_GET_METHOD) {
        Value *base = frame_base(vm->mutator, vm->mutator->frame);
        value_copy(register_at(base, pc->a), register_at(base, pc->b));
        value_copy(register_at(base, pc->a) + 1, register_at(base, pc->b));
    }
}

void frame_unwind(Vm *vm, uint32_t depth, neap_slots error) {
    const neap_frame *kept = vm->coroutine->fiber->frames + depth;
    for (const neap_frame *frame = vm->mutator->frame; frame > kept; frame--) {
        vm->nesting -= frame->client & FRAME_NESTING;
    }
    neap_checkpoint checkpoint = neap_frame_checkpoint(vm->mutator);
    checkpoint.depth = depth;
    neap_frame_unwind(vm->mutator, checkpoint, error);
}

bool vm_reserve(Vm *vm, size_t slots) {
    neap_mutator *mutator = vm->mutator;
    if (slots > MAX_STACK_SLOTS) {
        return false;
    }
    if (vm->frameless && vm->top + slots <= vm->frameless + NATIVE_ROOM) {
        return true;
    }
    frame_materialise(vm);
    size_t words = stack_word(mutator, vm->top) + (slots + NATIVE_ROOM) * VALUE_WORDS;
    size_t most = vm->overflow_word != 0 ? vm->overflow_word + HANDLER_WORDS
                                         : (size_t)MAX_STACK_SLOTS * VALUE_WORDS;
    if (words > most && slots > NATIVE_ROOM) {
        return false;
    }
    check_overflow(vm, words);
    if (words > mutator->stack_words && !room_try(vm, (Room){.words = (uint32_t)words})) {
        error_allocation(vm, 0);
    }
    neap_frame *frame = mutator->frame;
    if (words - frame->bp > frame->local_count) {
        frame->local_count = (uint32_t)(words - frame->bp);
    }
    return true;
}

int vm_return_top(Vm *vm, int count) {
    Value *args = vm_arguments(vm);
    const Value *first = vm->top - count;
    for (int i = 0; i < count; i++) {
        value_copy(&args[i], &first[i]);
    }
    return count;
}
