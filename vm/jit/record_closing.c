/* Recording variables that are to be closed. The trace keeps the coroutine's own list of them, so
 * an exit or an error finds it as the interpreter would have left it. */
#include "vm/coroutine.h"
#include "vm/jit/record.h"

/* The list seldom changes, and any native may change it, so it is treated as a metatable is. */
#define CLOSING(closing, member) MEMBER(closing, Closing, member, AREA_METATABLE)

static Access list_of(Recorder *recorder) {
    Ref coroutine =
        load(recorder, MEMBER(address(recorder, recorder->vm), Vm, coroutine, AREA_METATABLE));
    return MEMBER(coroutine, Coroutine, closing, AREA_METATABLE);
}

/* As stack_word. */
static Ref word_of(Recorder *recorder, uint32_t slot) {
    Ref stack = load(recorder, MEMBER(mutator_address(recorder), neap_mutator, stack, AREA_FIXED));
    Ref bytes = binary(recorder, IR_SUB, window_address(recorder), stack);
    return plus(recorder, binary(recorder, IR_SHR, bytes, integer(recorder, 3)),
                (int64_t)slot * VALUE_WORDS);
}

/* Returns the list's first entry, or none. */
static Ref guard_first(Recorder *recorder) {
    Ref first = load(recorder, list_of(recorder));
    return guard_as(recorder, !recorder->coroutine->closing, IF_EQUAL, first, integer(recorder, 0))
               ? 0
               : first;
}

/* As must_close, but returns the entry or none. */
static Ref guard_due(Recorder *recorder, uint32_t slot) {
    Ref first = guard_first(recorder);
    return first != 0 && guard_as(recorder, must_close(recorder->vm, &recorder->window[slot]),
                                  IF_NOT_BELOW, load(recorder, CLOSING(first, slot)),
                                  word_of(recorder, slot))
               ? first
               : 0;
}

static void mark(Recorder *recorder, uint32_t slot) {
    Operand value = typed(recorder, read_slot(recorder, slot));
    const Closing *seen = recorder->coroutine->closing;
    if (!value_is_truthy(value.seen)) {
        return;
    }
    if (value.seen.tag == TAG_CELL || (seen && seen->depth != 0) ||
        value_is_nil(metamethod(recorder, value, EVENT_CLOSE).seen)) {
        record_stop(recorder, ABORT_CLOSE);
    }
    Ref zero = integer(recorder, 0);
    Ref outer = guard_first(recorder);
    if (outer != 0) {
        guard(recorder, IF_EQUAL, load(recorder, CLOSING(outer, depth)), zero);
    }
    Ref word = word_of(recorder, slot);
    Ref closing = allocate(recorder, LAYOUT_CLOSING, 0, sizeof(Closing));
    store_value(recorder, CLOSING(closing, value), value);
    store_pointer(recorder, CLOSING(closing, outer), outer != 0 ? outer : zero);
    store(recorder, CLOSING(closing, slot), word);
    store(recorder, CLOSING(closing, depth), zero);
    store_pointer(recorder, list_of(recorder), closing);
}

static void close_variable(Recorder *recorder, uint32_t slot) {
    Ref closing = guard_due(recorder, slot);
    if (closing == 0) {
        return;
    }
    Operand value = typed(recorder, load_value(recorder, CLOSING(closing, value),
                                               value_load(&recorder->coroutine->closing->value)));
    Operand call[] = {metamethod(recorder, value, EVENT_CLOSE), value,
                      constant_operand(recorder, value_nil())};
    enter_metamethod(recorder, call, 2);
    store_pointer(recorder, list_of(recorder), load(recorder, CLOSING(closing, outer)));
}

static Access packed(Ref values, uint32_t index) {
    return (Access){.base = values,
                    .offset = (int32_t)(index * sizeof(Value)),
                    .place = place_of(AREA_FIXED, 0)};
}

static void pack(Recorder *recorder, uint32_t slot) {
    const uint32_t count = recorder->top - slot;
    if (guard_due(recorder, current_frame(recorder)->start) == 0 || count >= MAX_STAGED) {
        record_stop(recorder, ABORT_CLOSE);
    }
    Ref values = allocate(recorder, LAYOUT_VALUES, count, count * sizeof(Value));
    for (uint32_t i = 0; i < count; i++) {
        store_value(recorder, packed(values, i), read_slot(recorder, slot + i));
    }
    write_slot(recorder, slot, operand_of_tag(recorder, values, value_make(TAG_VALUES, 0)));
}

static void unpack(Recorder *recorder, uint32_t slot) {
    const Operand values = read_assured(recorder, slot);
    const uint32_t count = neap_object_len(values.seen.as.values);
    if (count >= MAX_STAGED) {
        record_stop(recorder, ABORT_TOO_WIDE);
    }
    need_room(recorder, slot + count);
    guard(recorder, IF_EQUAL, object_length(recorder, values.bits), integer(recorder, count));
    for (uint32_t i = 0; i < count; i++) {
        write_slot(
            recorder, slot + i,
            load_untyped(recorder, packed(values.bits, i), value_load(&values.seen.as.values[i])));
    }
    recorder->top = (uint16_t)(slot + count);
}

void record_closing(Recorder *recorder) {
    const Opcode op = recorder->pc->op;
    const uint32_t slot = slot_of(recorder, recorder->pc->a);
    (op == OP_MARK_CLOSE ? mark
     : op == OP_CLOSE    ? close_variable
     : op == OP_PACK     ? pack
                         : unpack)(recorder, slot);
}
