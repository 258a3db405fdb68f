/* Lua's calls as libneap's frames, which are the only call stack that there is.
 *
 * A frame's locals start at the slot of the function that was called, where its results will go.
 * `client` holds FrameFlags. `wide_ip` is the instruction in progress in a Lua frame, and the
 * numbers of live slots and of arguments in a native one. A Lua function's registers follow its
 * closure; if it takes varargs, both are a copy above the arguments. Either way they end the frame.
 *
 * Every slot below a frame's own is valid, since each call is made just above its caller's live
 * values. A native that the interpreter calls has no frame until it calls back, raises an error or
 * looks at the stack, which most never do.
 */
#ifndef VM_FRAME_H
#define VM_FRAME_H

#include "vm/function.h"
#include "vm/retry.h"

enum {
    VALUE_WORDS = sizeof(Value) / sizeof(neap_word)
};

typedef enum FrameFlag {
    FRAME_WANTED = CODE_OPEN, /* these bits: how many results, or CODE_OPEN */
    /* Who gets the results, if not a call instruction: */
    FRAME_TO_INSTRUCTION = 1 << 12, /* one that called a metamethod */
    FRAME_TO_RESUMER = 1 << 13,
    FRAME_TO_C = 1 << 14,      /* vm_call */
    FRAME_TO_NATIVE = 1 << 15, /* a continuation */
    FRAME_TO_OTHER = FRAME_TO_INSTRUCTION | FRAME_TO_NATIVE | FRAME_TO_C | FRAME_TO_RESUMER,
    FRAME_VARARG = 1 << 16,
    FRAME_TAIL_CALLED = 1 << 17,
    FRAME_NATIVE = 1 << 18,
    FRAME_HIDDEN = 1 << 19,    /* a native frame that only holds values, and has no function */
    FRAME_PROTECTED = 1 << 20, /* of pcall; its first argument is the handler, or nil */
    FRAME_FAILED = 1 << 21,    /* of a pcall that has caught an error, its second argument */
    FRAME_COMMITTED = 1 << 22, /* of a native that may no longer be restarted */
    FRAME_HANDLING = 1 << 23, /* under a message handler; its argument count is its pcall's depth */
    FRAME_OF_HOST = 1 << 24,  /* a hidden one, which is the stack that C sees of an idle thread */
    FRAME_OF_HOOK = 1 << 25,  /* a hidden one, whose argument count is the values that it keeps */
    FRAME_OF_FINALIZERS = 1 << 26,
    FRAME_CONTINUES = 1 << 27, /* of a C function that has yielded, and has a Continuation */
    FRAME_UNSEEN = 1 << 28,    /* of the pcall that vm_pcall makes */
    FRAME_SHIELDS = 1 << 29,   /* of a C function whose Catch takes its callee's errors */
    FRAME_WAITS =
        1 << 30, /* in a call of resume or yield that has no frame, and keeps that native */
} FrameFlag;

/* Calls by pcall and its like, and metamethods, take no C stack. They have a limit all the same,
 * since a message or a key that grows at each level costs the square of the depth. vm->nesting is
 * the sum of these bits over the frames of the running coroutine and of those that wait for it, so
 * eight metamethods count as one pcall. */
enum {
    FRAME_NESTING = FRAME_TO_INSTRUCTION | FRAME_TO_NATIVE,
    MAX_NESTING = MAX_C_DEPTH * FRAME_TO_NATIVE,
};

VM_INLINE Proto *frame_proto(const neap_frame *frame) {
    return frame->function->context;
}

VM_INLINE uint32_t frame_flags(const neap_frame *frame) {
    return (uint32_t)frame->client;
}

VM_INLINE Code *frame_pc(const neap_frame *frame) {
    return (Code *)frame->wide_ip;
}

VM_INLINE const Position *frame_position(const neap_frame *frame) {
    const Proto *proto = frame_proto(frame);
    return &proto->positions[frame_pc(frame) - proto->code];
}

/* How many slots lie between a Lua frame's start and its first register. */
VM_INLINE uint32_t frame_base_offset(const neap_frame *frame) {
    if (LIKELY(!(frame->client & FRAME_VARARG))) {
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
    if (frame->client & FRAME_NATIVE) {
        return (uint32_t)frame->wide_ip;
    }
    const Code *pc = frame_pc(frame);
    uint32_t live = frame_position(frame)->live + ((frame->client & FRAME_WAITS) != 0);
    return frame_base_offset(frame) + (pc->op == OP_GET_METHOD ? pc->a / REGISTER_SIZE + 2U : live);
}

VM_INLINE int frame_argument_count(const neap_frame *frame) {
    return (int)(frame->wide_ip >> 32);
}

/* Makes the slots below `end` the live ones of the innermost frame, which is native. */
VM_INLINE void frame_keep_until(const Vm *vm, const Value *end) {
    neap_frame *frame = vm->mutator->frame;
    uint64_t live = (uint64_t)(end - frame_start(vm->mutator, frame));
    frame->wide_ip = (frame->wide_ip >> 32 << 32) | live;
}

neap_frame_tracer frame_trace;

/* As room_take, but raises an error past the stack's limit. */
Value *stack_grow(Vm *vm, Room room, const Value *values, int count);

/* Makes room for `count` slots from `slot`, which is just above the live ones, and returns where
 * that now is. The first `kept` of them survive. May collect. */
VM_INLINE Value *stack_make_room(Vm *vm, Value *slot, size_t count, int kept) {
    uint32_t word = stack_word(vm->mutator, slot);
    if (UNLIKELY(word + count * VALUE_WORDS > vm->mutator->stack_words)) {
        return stack_grow(vm, (Room){NULL, word, (uint32_t)count * VALUE_WORDS}, NULL, kept);
    }
    return slot;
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
    frame->client = flags;
    frame->wide_ip = (uintptr_t)proto->code;
    return proto;
}

/* Pushes a frame at `start`, whose first `kept` slots survive, and returns where that now is. May
 * collect. */
VM_INLINE Value *frame_push(Vm *vm, neap_function *function, Value *start, int kept, uint32_t words,
                            uint32_t flags, uint64_t place) {
    neap_mutator *mutator = vm->mutator;
    neap_frame *frame = mutator->frame + 1;
    uint32_t word = stack_word(mutator, start);
    if (LIKELY(frame < mutator->frame_limit && (size_t)word + words <= mutator->stack_words)) {
        neap_frame_link(mutator, frame, function, word, words);
    } else {
        start = stack_grow(vm, (Room){function, word, words}, NULL, kept);
    }
    mutator->frame->client = flags;
    mutator->frame->wide_ip = place;
    return start;
}

/* The same for a native frame whose first `live` slots are, and sets vm->top after them. */
VM_INLINE Value *frame_push_native(Vm *vm, Value *start, uint32_t live, uint32_t flags) {
    uint64_t place = (uint64_t)(live - 1) << 32 | live;
    uint32_t words = (live + NATIVE_ROOM) * VALUE_WORDS;
    start =
        frame_push(vm, vm->native_function, start, (int)live, words, flags | FRAME_NATIVE, place);
    vm->top = start + live;
    return start;
}

/* Pushes a FRAME_OF_HOST, whose arguments are the top `count` values. May collect. */
void frame_push_for_host(Vm *vm, int count);

/* Makes every live slot of the innermost frame valid, before its saved instruction has begun. */
void frame_settle(const Vm *vm);

/* Ends every frame of the running fiber above the first `depth`. May collect. */
void frame_unwind(Vm *vm, uint32_t depth, neap_slots error);

void frame_push_for_native(Vm *vm, bool may_collect);

/* Gives the running native its frame, if it has none yet. The stack stays where it is. */
VM_INLINE void frame_materialise(Vm *vm) {
    if (vm->frameless) {
        frame_push_for_native(vm, false);
    }
}

/* The same, for a native whose values below vm->top are all that it holds. May collect. */
VM_INLINE void frame_materialise_or_collect(Vm *vm) {
    if (vm->frameless) {
        frame_push_for_native(vm, true);
    }
}

/* Turns a Lua frame into that of the function that it tail-calls. */
VM_INLINE void frame_replace(neap_frame *frame, const Proto *proto, uint32_t words) {
    frame->function = proto->function;
    frame->local_count = words;
    frame->client = (frame->client & ~(uint32_t)FRAME_VARARG) | FRAME_TAIL_CALLED;
}

/* The first slot above the innermost frame's live ones. */
VM_INLINE Value *frame_free_slots(const Vm *vm) {
    const neap_frame *frame = vm->mutator->frame;
    return frame_start(vm->mutator, frame) + frame_live_slots(frame);
}

#endif
