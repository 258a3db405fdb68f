/* Tracing frames, and growing the stack. */
#include "vm/frame.h"

#include "vm/error.h"

enum {
    HANDLER_WORDS = 1 << 16 /* that a message handler may use beyond an overflow */
};

void frame_trace(const neap_frame *frame, neap_word *locals, uint32_t count, neap_tracer *tracer) {
    uint32_t live = frame_live_slots(frame);
    uint32_t own = count / VALUE_WORDS;
    neap_trace_slots(tracer, value_slots((Value *)locals, live < own ? live : own));
}

static bool try_growing(Vm *vm, size_t words) {
    neap_mutator *mutator = vm->mutator;
    uintptr_t old = (uintptr_t)mutator->stack;
    if (neap_stack_reserve(mutator, words) != NEAP_OK) {
        return false;
    }
    vm->top = (Value *)((uintptr_t)vm->top - old + (uintptr_t)mutator->stack);
    return true;
}

void stack_grow(Vm *vm, size_t words) {
    if (vm->overflow_word != 0 && words > vm->overflow_word + HANDLER_WORDS) {
        error_in_handler(vm);
    }
    if (vm->overflow_word == 0 && words > (size_t)MAX_STACK_SLOTS * VALUE_WORDS) {
        vm->overflow_word = vm->mutator->frame->bp + 1;
        error_runtime(vm, "stack overflow");
    }
    if (!try_growing(vm, words)) {
        vm_out_of_memory(vm);
    }
}

void frame_push_for_native(Vm *vm) {
    neap_mutator *mutator = vm->mutator;
    neap_frame *frame = mutator->frame + 1;
    const Code *call = frame_pc(frame - 1);
    uint32_t count = call->b == CODE_OPEN ? (uint32_t)vm->pending_count : call->b;
    uint32_t flags = call->c | FRAME_NATIVE;
    uint32_t word = stack_word(mutator, vm->frameless - 1);
    uint32_t words = (count + 1 + NATIVE_ROOM) * VALUE_WORDS;
    vm->frameless = NULL;
    if (LIKELY(frame < mutator->frame_limit)) {
        neap_frame_link(mutator, frame, vm->native_function, word, words);
    } else if (neap_frame_push(mutator, vm->native_function, word, words) != NEAP_OK) {
        vm_out_of_memory(vm);
    }
    mutator->frame->ip = flags;
    mutator->frame->client = (uint64_t)count << 32 | (count + 1);
}

void frame_unwind(Vm *vm, uint32_t depth, neap_slots error) {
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
    if (words > mutator->stack_words && !try_growing(vm, words)) {
        vm_out_of_memory(vm);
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
