/* The collection between two attempts, and room on the stack, which may need one. */
#include "vm/retry.h"

#include "vm/error.h"
#include "vm/frame.h"

#include <stdlib.h>

enum {
    RETRY_SLACK = 64 * 1024,
    FEW_VALUES = 64, /* are held with no malloc, which may be failing too */
    LONG_STACK_HALVINGS = 7,
};

_Static_assert((MAX_STACK_SLOTS * VALUE_WORDS) % (1 << LONG_STACK_HALVINGS) == 0, "they are exact");

void retry_trace(neap_tracer *tracer, void *context) {
    const Vm *vm = context;
    if (vm->held.count > 0) {
        neap_trace_slots(tracer, vm->held);
    }
    /* C may have let go of a coroutine that it is waiting for. */
    for (Catch *catcher = vm->catcher; catcher; catcher = catcher->outer) {
        neap_trace_ref(tracer, &catcher->coroutine);
    }
}

/* An operation that fails once more has asked for something else, and gets room for that too, until
 * there is none to be had. For malloc, one collection does all that can be done. */
static bool collect(Vm *vm, Attempts *attempts, size_t wanted, Value *held, int count) {
    bool may_succeed = false;
    vm->held = value_slots(held, (size_t)count);
    if (wanted != WANTED_FROM_MALLOC) {
        attempts->granted_bytes += wanted + RETRY_SLACK + attempts->granted_bytes / 2;
        may_succeed = neap_poll_room(vm->mutator, attempts->granted_bytes) == NEAP_OK;
    } else if (!attempts->has_shrunk) {
        neap_collect(vm->mutator, NEAP_COLLECT_SHRINK);
        may_succeed = attempts->has_shrunk = true;
    }
    vm->held = NEAP_NO_SLOTS;
    return may_succeed;
}

bool retry_collect(Vm *vm, Attempts *attempts, size_t wanted) {
    frame_keep_until(vm, vm->top);
    bool may_succeed = collect(vm, attempts, wanted, NULL, 0);
    vm->top = frame_free_slots(vm);
    return may_succeed;
}

static void collect_or_fail(Vm *vm, Attempts *attempts, size_t wanted) {
    frame_materialise_or_collect(vm);
    if (!retry_collect(vm, attempts, wanted)) {
        vm_out_of_memory(vm);
    }
}

void retry_or_fail(Vm *vm, Attempts *attempts, size_t wanted) {
    if (!retry_is_advised(vm)) {
        vm_out_of_memory(vm);
    }
    collect_or_fail(vm, attempts, wanted);
}

void retry_until_done(Vm *vm, void (*body)(Vm *vm, void *context), void *context) {
    const size_t scratch_length = vm->scratch.length;
    Attempts attempts = {0};
    for (Status status; UNLIKELY((status = error_try(vm, body, context)) != STATUS_OK);) {
        if (status != STATUS_RETRY) {
            error_rethrow(vm);
        }
        vm->scratch.length = scratch_length;
        collect_or_fail(vm, &attempts, vm->wanted_bytes);
    }
}

static Value *slot_at(const Vm *vm, uint32_t word) {
    return (Value *)((uintptr_t)vm->mutator->stack + word * sizeof(neap_word));
}

static void copy_values(Value *to, const Value *from, int count) {
    for (int i = 0; i < count; i++) {
        value_copy(&to[i], &from[i]);
    }
}

/* An overflow is noticed only as the stack grows, and libneap at least doubles it. So a long stack
 * is given a length from which doubling leads exactly to the limit. */
static size_t length_for(size_t words, size_t now) {
    const size_t most = (size_t)MAX_STACK_SLOTS * VALUE_WORDS;
    size_t length = most >> LONG_STACK_HALVINGS;
    if (words <= now || words < length || words > most) {
        return words;
    }
    while (length < most && (length < words || length < 2 * now)) {
        length *= 2;
    }
    return length;
}

bool room_try(Vm *vm, Room room) {
    neap_mutator *mutator = vm->mutator;
    uint32_t top = stack_word(mutator, vm->top);
    size_t words = length_for((size_t)room.word + room.words, mutator->stack_words);
    neap_status status = neap_stack_reserve(mutator, words);
    if (status == NEAP_OK && room.function) {
        status = neap_frame_push(mutator, room.function, room.word, room.words);
    }
    vm->top = slot_at(vm, top);
    return status == NEAP_OK;
}

/* The values wait in a copy, since a collection gives back the stack above the innermost frame. */
Value *retry_for_room(Vm *vm, Attempts *attempts, size_t wanted, Room room, const Value *values,
                      int count) {
    int most = (int)(room.words / VALUE_WORDS);
    count = count < most ? count : most; /* a call may have more arguments than its frame holds */
    Value few[FEW_VALUES];
    Value *held = count <= FEW_VALUES ? few : malloc((size_t)count * sizeof(Value));
    if (!held) {
        vm_out_of_memory(vm);
    }
    copy_values(held, values, count);
    uint32_t top = stack_word(vm->mutator, vm->top);
    bool has_room = false;
    while (collect(vm, attempts, wanted, held, count)) {
        has_room = room_try(vm, room);
        if (has_room || !retry_is_advised(vm)) {
            break;
        }
        wanted = 0;
    }
    vm->top = slot_at(vm, top);
    copy_values(slot_at(vm, room.word), held, has_room ? count : 0);
    if (held != few) {
        free(held);
    }
    if (!has_room) {
        vm_out_of_memory(vm);
    }
    return slot_at(vm, room.word);
}

Value *room_take(Vm *vm, Room room, const Value *values, int count) {
    if (room_try(vm, room)) {
        copy_values(slot_at(vm, room.word), values, values ? count : 0);
        return slot_at(vm, room.word);
    }
    if (!retry_is_advised(vm)) {
        vm_out_of_memory(vm);
    }
    return retry_for_room(vm, &(Attempts){0}, 0, room, values ? values : slot_at(vm, room.word),
                          count);
}
