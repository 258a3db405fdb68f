/* Lua's calls as libneap's frames, which are the only call stack that there is.
 *
 * A frame's locals start at the slot of the function that was called, where its results will go.
 * `ip` holds FrameFlags. `client` is the instruction in progress in a Lua frame, and the numbers of
 * live slots and of arguments in a native one. A Lua function's registers follow its closure; if it
 * takes varargs, both are a copy above the arguments. Either way they end the frame.
 *
 * Every slot below a frame's own is valid, since each call is made just above its caller's live
 * values. A native that the interpreter calls has no frame until it calls back, raises an error or
 * looks at the stack, which most never do.
 */
#ifndef VM_FRAME_H
#define VM_FRAME_H

#include "vm/function.h"

enum {
    VALUE_WORDS = sizeof(Value) / sizeof(neap_word)
};

typedef enum FrameFlag {
    FRAME_WANTED = CODE_OPEN, /* these bits: how many results, or CODE_OPEN */
    /* Who gets the results, if not a call instruction: */
    FRAME_TO_INSTRUCTION = 1 << 12, /* one that called a metamethod */
    FRAME_TO_NATIVE = 1 << 13,      /* a continuation */
    FRAME_TO_C = 1 << 14,           /* vm_call */
    FRAME_TO_RESUMER = 1 << 15,
    FRAME_TO_OTHER = FRAME_TO_INSTRUCTION | FRAME_TO_NATIVE | FRAME_TO_C | FRAME_TO_RESUMER,
    FRAME_VARARG = 1 << 16,
    FRAME_TAIL_CALLED = 1 << 17,
    FRAME_NATIVE = 1 << 18,
    FRAME_HIDDEN = 1 << 19,    /* a native frame that only holds values, and has no function */
    FRAME_PROTECTED = 1 << 20, /* of pcall; its first argument is the handler, or nil */
    FRAME_FAILED = 1 << 21,    /* of a pcall that has caught an error, its second argument */
} FrameFlag;

VM_INLINE Proto *frame_proto(const neap_frame *frame) {
    return frame->function->context;
}

VM_INLINE Code *frame_pc(const neap_frame *frame) {
    return (Code *)frame->client;
}

VM_INLINE const Position *frame_position(const neap_frame *frame) {
    const Proto *proto = frame_proto(frame);
    return &proto->positions[frame_pc(frame) - proto->code];
}

/* How many slots lie between a Lua frame's start and its first register. */
VM_INLINE uint32_t frame_base_offset(const neap_frame *frame) {
    if (LIKELY(!(frame->ip & FRAME_VARARG))) {
        return 1;
    }
    return (frame->local_count - frame_proto(frame)->frame_words) / VALUE_WORDS + 1;
}

VM_INLINE uint32_t frame_vararg_count(const neap_frame *frame) {
    return frame_base_offset(frame) - 2 - frame_proto(frame)->parameter_count;
}

/* These two are for the running fiber. */
VM_INLINE Value *frame_start(const neap_mutator *mutator, const neap_frame *frame) {
    return (Value *)(mutator->stack + frame->bp);
}

VM_INLINE Value *frame_base(const neap_mutator *mutator, const neap_frame *frame) {
    return frame_start(mutator, frame) + frame_base_offset(frame);
}

VM_INLINE uint32_t stack_word(const neap_mutator *mutator, const Value *slot) {
    return (uint32_t)((const neap_word *)slot - mutator->stack);
}

VM_INLINE Value *register_at(Value *base, uint32_t operand) {
    return (Value *)((char *)base + operand);
}

/* From the frame's start. While GET_METHOD is in progress, both its results hold the object. */
VM_INLINE uint32_t frame_live_slots(const neap_frame *frame) {
    if (frame->ip & FRAME_NATIVE) {
        return (uint32_t)frame->client;
    }
    const Code *pc = frame_pc(frame);
    uint32_t live = frame_position(frame)->live;
    return frame_base_offset(frame) + (pc->op == OP_GET_METHOD ? pc->a / REGISTER_SIZE + 2U : live);
}

VM_INLINE int frame_argument_count(const neap_frame *frame) {
    return (int)(frame->client >> 32);
}

/* Makes the slots below `end` the live ones of the innermost frame, which is native. */
VM_INLINE void frame_keep_until(const Vm *vm, const Value *end) {
    neap_frame *frame = vm->mutator->frame;
    uint64_t live = (uint64_t)(end - frame_start(vm->mutator, frame));
    frame->client = (frame->client >> 32 << 32) | live;
}

neap_frame_tracer frame_trace;

/* Makes the stack `words` long, or raises an error. It may move, and takes vm->top along. */
void stack_grow(Vm *vm, size_t words);

/* Makes room for `count` slots from `slot`, and returns where that now is. */
VM_INLINE Value *stack_make_room(Vm *vm, Value *slot, size_t count) {
    uint32_t word = stack_word(vm->mutator, slot);
    if (UNLIKELY(word + count * VALUE_WORDS > vm->mutator->stack_words)) {
        stack_grow(vm, word + count * VALUE_WORDS);
    }
    return (Value *)(vm->mutator->stack + word);
}

VM_INLINE bool frame_fits(const neap_mutator *mutator, const Value *start, const Proto *proto) {
    return (size_t)stack_word(mutator, start) + proto->frame_words <= mutator->stack_words;
}

/* Enters a closure whose arguments need no adjusting, if that takes only a few stores. Returns its
 * prototype, or null with nothing done. */
VM_INLINE const Proto *frame_try_enter(neap_mutator *mutator, const Value *callee, int count,
                                       uint32_t flags) {
    if (UNLIKELY(callee->tag != TAG_CLOSURE)) {
        return NULL;
    }
    const Proto *proto = callee->as.closure->proto;
    neap_frame *frame = mutator->frame + 1;
    if (UNLIKELY((uint32_t)count < proto->exact_count || frame >= mutator->frame_limit ||
                 !frame_fits(mutator, callee, proto))) {
        return NULL;
    }
    neap_frame_link(mutator, frame, proto->function, stack_word(mutator, callee),
                    proto->frame_words);
    frame->ip = flags;
    frame->client = (uintptr_t)proto->code;
    return proto;
}

/* Pushes a frame at `start`, and returns where that now is. */
VM_INLINE Value *frame_push(Vm *vm, neap_function *function, Value *start, uint32_t words,
                            uint32_t flags, uint64_t client) {
    start = stack_make_room(vm, start, words / VALUE_WORDS);
    neap_mutator *mutator = vm->mutator;
    if (neap_frame_push(mutator, function, stack_word(mutator, start), words) != NEAP_OK) {
        vm_out_of_memory(vm);
    }
    mutator->frame->ip = flags;
    mutator->frame->client = client;
    return start;
}

/* The same for a native frame whose first `live` slots are, and sets vm->top after them. */
VM_INLINE Value *frame_push_native(Vm *vm, Value *start, uint32_t live, uint32_t flags) {
    uint64_t client = (uint64_t)(live - 1) << 32 | live;
    uint32_t words = (live + NATIVE_ROOM) * VALUE_WORDS;
    start = frame_push(vm, vm->native_function, start, words, flags | FRAME_NATIVE, client);
    vm->top = start + live;
    return start;
}

/* Ends every frame of the running fiber above the first `depth`. May collect. */
void frame_unwind(Vm *vm, uint32_t depth, neap_slots error);

/* Gives the running native its frame, if it has none yet. The stack stays where it is. */
void frame_push_for_native(Vm *vm);

VM_INLINE void frame_materialise(Vm *vm) {
    if (vm->frameless) {
        frame_push_for_native(vm);
    }
}

/* Turns a Lua frame into that of the function that it tail-calls. */
VM_INLINE void frame_replace(neap_frame *frame, const Proto *proto, uint32_t words) {
    frame->function = proto->function;
    frame->local_count = words;
    frame->ip = (frame->ip & ~(uint32_t)FRAME_VARARG) | FRAME_TAIL_CALLED;
}

/* The first slot above the innermost frame's live ones. */
VM_INLINE Value *frame_free_slots(const Vm *vm) {
    const neap_frame *frame = vm->mutator->frame;
    return frame_start(vm->mutator, frame) + frame_live_slots(frame);
}

#endif
