/* Recording a call of a native that is not recorded inline: any C function at all.
 *
 * The trace writes only the call's own slots, and goes on if the native returns without having
 * taken a frame. One that calls back, raises an error, collects or looks at the stack must take a
 * frame first, and that is when jit_materialise leaves the trace by the call's exit. */
#include "vm/jit/record.h"

static uint32_t argument_count(const Recorder *recorder, uint32_t slot) {
    return recorder->top != 0 ? recorder->top - slot - 1 : recorder->pc->b;
}

void record_native_call(Recorder *recorder) {
    const Anchor *anchor = anchor_find(recorder->jit, recorder->pc);
    const uint32_t slot = slot_of(recorder, recorder->pc->a);
    if (anchor && anchor->takes_frame) {
        record_stop(recorder, ABORT_FRAME);
    }
    need_room(recorder, slot + 1 + argument_count(recorder, slot) + NATIVE_ROOM);
    recorder->calls_native = true;
}

void record_native_return(Recorder *recorder) {
    Ir *ir = recorder->ir;
    const Code *pc = recorder->pc;
    const uint32_t slot = slot_of(recorder, pc->a);
    const uint32_t count = argument_count(recorder, slot);
    recorder->calls_native = false;
    if (current_frame(recorder)->depth > 0) {
        need_frames(recorder);
    }
    Ref callee = peek_slot(recorder, slot).bits;
    Access first = window_slot(recorder, slot);
    if (ir->overwritten_at == 0 || 2 * slot < ir->overwritten) {
        ir->overwritten = 2 * slot;
        ir->overwritten_at = ir->overwritten_at != 0 ? ir->overwritten_at : ir->count;
    }
    store(recorder, first, callee);
    first.offset += offsetof(Value, tag);
    store(recorder, first, integer(recorder, TAG_NATIVE));
    for (uint32_t at = slot + 1; at <= slot + count; at++) {
        if (recorder->slots[at].tag != 0) {
            write_window(recorder, at, recorder->slots[at]);
        }
    }
    recorder->top = 0;
    recorder->in_window = (uint16_t)slot;
    Instruction call = {.op = IR_CALL,
                        .k = HELPER_ANY_NATIVE,
                        .in = {integer(recorder, slot * (int64_t)sizeof(Value)),
                               address(recorder, pc), integer(recorder, count)}};
    call.snapshot = snapshot_take(recorder, EXIT_NATIVE);
    ir_append(ir, call);
    memset(&recorder->slots[slot], 0, (MAX_WINDOW - slot) * sizeof(Slot));
    if (pc->c == CODE_OPEN) {
        return;
    }
    recorder->in_window = 0;
    for (uint32_t at = slot; at < slot + pc->c; at++) {
        write_slot(recorder, at, load_untyped(recorder, window_slot(recorder, at), value_nil()));
    }
}
