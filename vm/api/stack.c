/* The C API: moving values about the stack, and slots that are to be closed. */
#include "vm/api/api.h"
#include "vm/error.h"
#include "vm/instructions.h"

const Value api_none;

Vm *api_visit(lua_State *L) {
    coroutine_visit(L->vm, coroutine_of(L));
    return L->vm;
}

int lua_gettop(lua_State *L) {
    const Vm *const vm = api_enter(L);
    return (int)(vm->top - vm_arguments(vm));
}

int lua_absindex(lua_State *L, int index) {
    return index > 0 || index <= LUA_REGISTRYINDEX ? index : lua_gettop(L) + 1 + index;
}

typedef struct Reservation {
    size_t slots;
    bool is_granted;
} Reservation;

static void try_to_reserve(Vm *vm, void *context) {
    Reservation *const reservation = context;
    reservation->is_granted = vm_reserve(vm, reservation->slots);
}

static void reserve(Vm *vm, void *context) {
    retry_until_done(vm, try_to_reserve, context);
}

int lua_checkstack(lua_State *L, int count) {
    Vm *const vm = api_enter(L);
    const neap_frame *const frame = vm->mutator->frame;
    const Value *const end =
        vm->frameless ? vm->frameless + NATIVE_ROOM
                      : frame_start(vm->mutator, frame) + frame->local_count / VALUE_WORDS;
    if (LIKELY(count <= end - vm->top - (NATIVE_ROOM - LUA_MINSTACK))) {
        return true;
    }
    /* A short reservation would raise an error at the stack's limit. */
    Reservation reservation = {count > NATIVE_ROOM ? (size_t)count : NATIVE_ROOM + 1, false};
    error_try(vm, reserve, &reservation);
    return reservation.is_granted;
}

static void push_closing_call(Vm *vm) {
    const Closing *const closing = vm->coroutine->closing;
    closing_prepare_call(vm, closing, vm->top, value_nil());
    HEAP_STORE_POINTER(vm, vm->coroutine->closing, closing->outer);
    vm->top += 3;
}

/* Closes the slots from `word` up. */
static VM_COLD void close_from(Vm *vm, uint32_t word) {
    Coroutine *const coroutine = vm->coroutine;
    while (coroutine->closing && coroutine->closing->slot >= word) {
        push_closing_call(vm);
        vm_call(vm, 2, 0);
    }
}

static VM_COLD void close_and_drop(Vm *vm, uint32_t word) {
    close_from(vm, word);
    vm->top = (Value *)(vm->mutator->stack + word);
}

void lua_settop(lua_State *L, int index) {
    Vm *const vm = api_enter(L);
    Value *top = vm->top + index + 1;
    if (index >= 0) {
        top = vm_arguments(vm) + index;
        while (vm->top < top) {
            vm_push(vm, value_nil());
        }
    }
    /* Those of a coroutine that has failed lie below its stack as C sees it. */
    if (UNLIKELY(must_close(vm, top))) {
        close_and_drop(vm, stack_word(vm->mutator, top));
    } else {
        vm->top = top;
    }
}

int api_return(Vm *vm, int count) {
    coroutine_go_home(vm);
    /* The interpreter looks for a new hook only after a native that has a frame. */
    if (UNLIKELY(vm->hooks.any)) {
        frame_materialise_or_collect(vm);
    }
    if (UNLIKELY(vm->coroutine->closing) && must_close(vm, vm_arguments(vm))) {
        if (!lua_checkstack(&vm->coroutine->handle, 3)) {
            error_runtime(vm, "stack overflow");
        }
        /* Only a C function's own frame has the continuation that lets a __close yield. */
        if (vm_arguments(vm)[-1].as.native->foreign) {
            frame_materialise_or_collect(vm);
            const Resumption resumption = {.awaited = AWAITED_CLOSE,
                                           .wanted = count,
                                           .first = stack_word(vm->mutator, vm->top)};
            coroutine_note_resumption(vm, neap_frame_depth(vm->mutator), resumption);
            push_closing_call(vm);
            return vm_call_then(vm, 2);
        }
        close_from(vm, stack_word(vm->mutator, vm_arguments(vm)));
    }
    return vm_return_top(vm, count);
}

static void mark_to_close(Vm *vm, void *index) {
    closing_mark(vm, api_slot(vm, *(int *)index), NO_OPERAND);
}

void lua_toclose(lua_State *L, int index) {
    retry_until_done(api_enter(L), mark_to_close, &index);
}

void lua_closeslot(lua_State *L, int index) {
    Vm *const vm = api_enter(L);
    close_from(vm, stack_word(vm->mutator, api_slot(vm, index)));
    api_store(vm, index, value_nil());
}

void lua_pushvalue(lua_State *L, int index) {
    Vm *const vm = api_enter(L);
    vm_push(vm, api_value(vm, index));
}

void lua_copy(lua_State *L, int from, int to) {
    Vm *const vm = api_enter(L);
    api_store(vm, to, api_value(vm, from));
}

static void reverse(Value *first, Value *end) {
    for (; first < --end; first++) {
        const Value kept = value_load(first);
        value_copy(first, end);
        value_store(end, kept);
    }
}

void lua_rotate(lua_State *L, int index, int steps) {
    Vm *const vm = api_enter(L);
    Value *const first = api_slot(vm, index);
    if (first != &api_none) {
        Value *const cut = steps >= 0 ? vm->top - steps : first - steps;
        reverse(first, cut);
        reverse(cut, vm->top);
        reverse(first, vm->top);
    }
}

void lua_xmove(lua_State *from, lua_State *to, int count) {
    if (from == to || count == 0) {
        return;
    }
    /* Once both have been visited, going between them cannot collect. */
    if (!coroutine_of(to)->fiber || coroutine_of(to)->state >= COROUTINE_FAILED ||
        coroutine_of(to)->state == COROUTINE_FRESH) {
        api_enter(to);
    }
    Vm *const vm = api_enter(from);
    frame_materialise_or_collect(vm);
    const Value *const values = vm->top -= count;
    api_enter(to);
    for (int i = 0; i < count; i++) {
        vm_push(vm, value_load(&values[i]));
    }
}
