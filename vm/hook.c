/* Calling hooks. */
#include "vm/hook.h"

#include "vm/error.h"
#include "vm/frame.h"

void hook_set(Coroutine *coroutine, lua_Hook function, int mask, int period) {
    Vm *const vm = coroutine->handle.vm;
    Hook *const hook = &coroutine->hook;
    mask &= LUA_MASKCALL | LUA_MASKRET | LUA_MASKLINE | LUA_MASKCOUNT;
    hook->function = mask != 0 ? function : NULL;
    hook->period = hook->left = period;
    hook->mask = function ? (uint8_t)mask : 0;
    coroutine_apply_hook(vm);
    neap_poll_interrupt(vm->mutator);
}

void hook_interrupt(Vm *vm) {
    vm->hooks.interrupted = true;
    neap_poll_interrupt(vm->mutator);
}

uint8_t hook_suspend(Vm *vm) {
    const uint8_t before = vm->coroutine->hook.suspended_at;
    hook_resume(vm, before != 0 ? before : (uint8_t)(vm->c_depth + 1));
    return before;
}

void hook_resume(Vm *vm, uint8_t before) {
    vm->coroutine->hook.suspended_at = before;
    coroutine_apply_hook(vm);
}

void hook_recover(Vm *vm) {
    if (vm->coroutine->hook.suspended_at > vm->c_depth) {
        hook_resume(vm, 0);
    }
}

void hook_end(Vm *vm) {
    neap_mutator *const mutator = vm->mutator;
    const uint32_t word = mutator->frame->bp;
    const int kept = frame_argument_count(mutator->frame);
    neap_frame_return(mutator, value_slots(frame_start(mutator, mutator->frame), (size_t)kept));
    vm->top = (Value *)(mutator->stack + word) + kept;
}

/* The innermost frame's values from `first` to `end` are being passed, or are merely in flight if
 * `first` is null. */
static void begin(Vm *vm, const Value *first, const Value *end) {
    const neap_frame *const frame = vm->mutator->frame;
    const Value *const base =
        frame->client & FRAME_NATIVE ? vm_arguments(vm) : frame_base(vm->mutator, frame);
    Value *start = frame_free_slots(vm);
    const uint32_t kept = end > start ? (uint32_t)(end - start) : 0;
    const Value passed = value_make(
        TAG_INTEGER, first ? (uint64_t)(end - first) << 32 | (uint32_t)(first - base + 1) : 0);
    frame_push_native(vm, start, kept, FRAME_HIDDEN | FRAME_OF_HOOK);
    vm->mutator->frame->wide_ip = (uint64_t)kept << 32 | (kept + 1);
    vm_push(vm, passed);
}

static void tell(Vm *vm, int event, int line) {
    Coroutine *const coroutine = vm->coroutine;
    const lua_Hook function = coroutine->hook.function;
    const uint32_t top = stack_word(vm->mutator, vm->top);
    lua_Debug record = {
        .event = event, .currentline = line, .neap_depth = neap_frame_depth(vm->mutator) - 1};
    if (function) {
        const uint8_t before = hook_suspend(vm);
        coroutine->hook.may_yield = event == LUA_HOOKLINE || event == LUA_HOOKCOUNT;
        function(&coroutine->handle, &record);
        coroutine_go_home(vm);
        hook_resume(vm, before);
        vm->top = (Value *)(vm->mutator->stack + top);
    }
}

/* The end of the registers that an instruction is about to read. A frame counts those of a call,
 * and a value on its way to where two branches meet, as free. */
static const Value *end_of_operands(const Vm *vm, Value *base, Code *pc) {
    const Proto *const proto = frame_proto(vm->mutator->frame);
    if (pc->op == OP_JUMP) {
        pc = instruction_target(pc);
    }
    if (instruction_is_open(pc)) {
        return vm->top;
    }
    switch (pc->op) {
    case OP_CALL:
    case OP_TAIL_CALL:
        return register_at(base, pc->a) + 1 + pc->b;
    case OP_IF_TRUE:
    case OP_IF_FALSE:
    case OP_RETURN_ONE:
        return register_at(base, pc->a) + 1;
    default:
        return base + proto->positions[pc - proto->code].live;
    }
}

/* A new line begins, or a jump has gone back. */
static bool starts_line(const Vm *vm, const Proto *proto, const Code *pc) {
    const size_t last = ((uintptr_t)vm->hooked_pc - (uintptr_t)proto->code) / sizeof(Code);
    const size_t next = (size_t)(pc - proto->code);
    return last >= next || proto->positions[last].line != proto->positions[next].line;
}

bool hook_instruction(Vm *vm) {
    const neap_frame *const frame = vm->mutator->frame;
    Hook *const hook = &vm->coroutine->hook;
    Code *const pc = frame_pc(frame);
    if (vm->hooks.interrupted) {
        vm->hooks.interrupted = false;
        frame_settle(vm);
        error_runtime(vm, "interrupted!");
    }
    if (hook->has_yielded || instruction_is_preamble(frame_proto(frame), pc)) {
        vm->hooked_pc = hook->has_yielded ? pc : NULL;
        hook->has_yielded = false;
        return true;
    }
    const bool counts = (vm->hooks.mask & LUA_MASKCOUNT) && --hook->left == 0;
    const bool has_line =
        (vm->hooks.mask & LUA_MASKLINE) && starts_line(vm, frame_proto(frame), pc);
    const int line = frame_position(frame)->line;
    vm->hooked_pc = pc;
    if (!counts && !has_line) {
        return true;
    }
    frame_settle(vm);
    begin(vm, NULL, end_of_operands(vm, frame_base(vm->mutator, frame), pc));
    if (counts) {
        hook->left = hook->period;
        tell(vm, LUA_HOOKCOUNT, -1);
    }
    if (has_line) {
        tell(vm, LUA_HOOKLINE, line);
    }
    vm->hooked_pc = pc;
    vm->pending_count = 0;
    if (hook->has_yielded) {
        return false;
    }
    hook_end(vm);
    return true;
}

void hook_call(Vm *vm) {
    const neap_frame *const frame = vm->mutator->frame;
    if (vm->hooks.mask & LUA_MASKCALL) {
        const bool is_native = frame->client & FRAME_NATIVE;
        const int event = frame->client & FRAME_TAIL_CALLED ? LUA_HOOKTAILCALL : LUA_HOOKCALL;
        const Value *const first = is_native ? vm_arguments(vm) : frame_base(vm->mutator, frame);
        if (!is_native) {
            frame_settle(vm);
        }
        begin(vm, first, is_native ? vm->top : first + frame_proto(frame)->parameter_count);
        tell(vm, event, -1);
        hook_end(vm);
    }
    vm->hooked_pc = NULL;
}

const Value *hook_return(Vm *vm, const Value *results, int count) {
    neap_mutator *const mutator = vm->mutator;
    const uint32_t word = stack_word(mutator, results);
    if ((vm->hooks.mask & LUA_MASKRET) &&
        !(mutator->frame->client & (FRAME_UNSEEN | FRAME_HIDDEN))) {
        if (mutator->frame->client & FRAME_NATIVE) {
            frame_keep_until(vm, results + count);
        }
        begin(vm, count > 0 ? results : NULL, count > 0 ? results + count : frame_free_slots(vm));
        tell(vm, LUA_HOOKRET, -1);
        hook_end(vm);
    }
    const neap_frame *const caller = mutator->frame - 1;
    vm->hooked_pc =
        mutator->frame->client & (FRAME_TO_OTHER & ~FRAME_TO_INSTRUCTION) ? NULL : frame_pc(caller);
    return (const Value *)(mutator->stack + word);
}
