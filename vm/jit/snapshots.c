/* The interpreter's state, as a trace knows it: taking snapshots of it, taking it over from a
 * parent's exit, and writing it back at a trace's end. */
#include "vm/jit/record.h"

/* How many slots of the window are live before the instruction. The Position of a jump, or of a
 * return that was one, leaves out the value that it carries. */
static uint32_t live_extent(const Recorder *recorder) {
    const Code *pc = recorder->pc->op == OP_JUMP ? instruction_target(recorder->pc) : recorder->pc;
    const Proto *proto = current_frame(recorder)->proto;
    if (recorder->top != 0 || recorder->in_window != 0) {
        return recorder->top != 0 ? recorder->top : recorder->in_window;
    }
    if ((pc->op == OP_CALL || pc->op == OP_TAIL_CALL) && pc->b != CODE_OPEN) {
        return slot_of(recorder, pc->a) + 1 + pc->b;
    }
    uint32_t live = current_frame(recorder)->base + proto->positions[pc - proto->code].live;
    uint32_t returned = pc->op == OP_RETURN_ONE ? slot_of(recorder, pc->a) + 1 : 0;
    return live > returned ? live : returned;
}

uint16_t snapshot_take(Recorder *recorder, ExitKind kind) {
    Ir *ir = recorder->ir;
    if (ir->snapshot_count == MAX_SNAPSHOTS || ir->entry_count + MAX_WINDOW > MAX_ENTRIES) {
        record_abort(recorder, ABORT_TOO_LONG);
    }
    Snapshot *snapshot = &ir->snapshots[ir->snapshot_count];
    *snapshot = (Snapshot){.cont_pc = recorder->pc,
                           .first = ir->entry_count,
                           .extent = (uint16_t)live_extent(recorder),
                           .top = recorder->top,
                           .frame = recorder->frame,
                           .position = ir->count,
                           .kind = kind};
    for (uint16_t slot = 0; slot < snapshot->extent; slot++) {
        if (recorder->slots[slot].tag != 0) {
            ir->entries[ir->entry_count++] =
                (SnapshotEntry){.value = recorder->slots[slot], .slot = (uint8_t)slot};
        }
    }
    snapshot->count = (uint16_t)(ir->entry_count - snapshot->first);
    return ir->snapshot_count++;
}

uint16_t snapshot_for_guard(Recorder *recorder) {
    if (recorder->snapshot == 0) {
        recorder->snapshot = snapshot_take(recorder, EXIT_PRECISE);
    }
    return recorder->snapshot;
}

static bool is_window_word(const Ir *ir, Ref ref, uint32_t word) {
    return ir->code[ref].op == IR_WINDOW && ir->code[ref].k == word &&
           ir_is_intact(ir, word, ir->count);
}

static bool has_payload(const Ir *ir, Slot value) {
    return !ir_is_constant(ir, value.tag) || ir->code[value.tag].k > TAG_TRUE;
}

typedef struct Heir {
    Ir *ir;
    const Ir *parent;
    Ref position;
    Ref objects[MAX_INSTRUCTIONS]; /* by the parent's ALLOCATE */
} Heir;

static Ref inherit(Heir *heir, Ref ref) {
    const Ir *parent = heir->parent;
    const Instruction *old = &parent->code[ref];
    bool in_loop = ir_in_loop(parent, heir->position);
    if (ref == 0) {
        return 0;
    }
    if (old->op == IR_CONSTANT || ir_is_in_window(parent, ref, heir->position)) {
        return ir_emit(heir->ir, (Instruction){.op = old->op, .type = old->type, .k = old->k});
    }
    if (!ir_is_sunk(parent, ref)) {
        return ir_emit(heir->ir,
                       (Instruction){.op = IR_INHERIT, .type = old->type, .k = old->at[in_loop]});
    }
    if (heir->objects[ref] != 0) {
        return heir->objects[ref];
    }
    Ref bytes = inherit(heir, old->in[0]);
    heir->objects[ref] = ir_append(
        heir->ir, (Instruction){.op = IR_ALLOCATE, .type = IR_INT, .k = old->k, .in = {bytes}});
    for (Ref at = old->previous; at && at < heir->position; at = parent->code[at].previous) {
        Instruction store = parent->code[at];
        for (int i = 0; i < 3; i++) {
            store.in[i] = inherit(heir, store.in[i]);
        }
        ir_store(heir->ir, store);
    }
    return heir->objects[ref];
}

static uint16_t inherit_frames(Ir *ir, const Ir *parent, uint16_t index) {
    InlineFrame frame = parent->frames[index];
    frame.caller = frame.depth == 0 ? 0 : inherit_frames(ir, parent, frame.caller);
    ir->frames[ir->frame_count] = frame;
    return (uint16_t)ir->frame_count++;
}

void snapshot_inherit(Recorder *recorder, const Ir *parent, const Snapshot *snapshot) {
    WORKSPACE(parent, Heir, heir);
    heir->ir = recorder->ir;
    heir->parent = parent;
    heir->position = snapshot->position;
    memset(heir->objects, 0, parent->count * sizeof(Ref));
    for (uint32_t i = snapshot->first; i < snapshot->first + snapshot->count; i++) {
        SnapshotEntry entry = parent->entries[i];
        entry.value = (Slot){inherit(heir, entry.value.tag), inherit(heir, entry.value.bits)};
        recorder->slots[entry.slot] = entry.value;
        if (is_window_word(heir->ir, entry.value.bits, 2U * entry.slot) &&
            ir_is_constant(heir->ir, entry.value.tag) && has_payload(heir->ir, entry.value)) {
            recorder->window_tags[entry.slot] = (uint8_t)(heir->ir->code[entry.value.tag].k + 1);
        }
    }
    recorder->frame = inherit_frames(heir->ir, parent, snapshot->frame);
    recorder->top = snapshot->top;
    recorder->in_window = instruction_is_open(snapshot->cont_pc) ? snapshot->extent : 0;
    Ref text = inherit(heir, snapshot->text);
    Ref text_length = inherit(heir, snapshot->text_length);
    Ir *ir = heir->ir;
    if (ir->last[IR_ALLOCATE] != 0) {
        uint16_t exit = snapshot_take(recorder, EXIT_MEMORY);
        ir->snapshots[exit].text = text;
        ir->snapshots[exit].text_length = text_length;
        for (Ref ref = ir->last[IR_ALLOCATE]; ref != 0; ref = ir->code[ref].previous) {
            ir->code[ref].snapshot = exit;
        }
    }
    if (text != 0) {
        CALL(recorder, TRUNCATE, text, text_length);
    }
}

void need_room(Recorder *recorder, uint32_t slots) {
    Ir *ir = recorder->ir;
    if (slots > MAX_WINDOW) {
        record_stop(recorder, ABORT_TOO_WIDE);
    }
    if (slots <= recorder->assured) {
        return;
    }
    if (ir->room == 0) {
        ir_append(
            ir, (Instruction){.op = IR_STACK_ROOM, .snapshot = snapshot_take(recorder, EXIT_ROOM)});
    }
    ir->room = recorder->assured = slots;
}

Ref window_address(Recorder *recorder) {
    return ir_emit(recorder->ir, (Instruction){.op = IR_BASE, .type = IR_INT});
}

Ref mutator_address(Recorder *recorder) {
    return ir_emit(recorder->ir, (Instruction){.op = IR_MUTATOR, .type = IR_INT});
}

Access window_slot(Recorder *recorder, uint32_t slot) {
    return (Access){.base = window_address(recorder),
                    .offset = (int32_t)(slot * sizeof(Value)),
                    .place = place_of(AREA_VOLATILE, 0)};
}

void write_window(Recorder *recorder, uint32_t slot, Slot value) {
    const Ir *ir = recorder->ir;
    Access access = window_slot(recorder, slot);
    if (has_payload(ir, value) && !is_window_word(ir, value.bits, 2 * slot)) {
        store(recorder, access, value.bits);
    }
    bool is_there = ir_is_intact(ir, 2 * (int64_t)slot, ir->count) &&
                    ir_is(ir, value.tag, recorder->window_tags[slot] - 1);
    if (!is_there && !is_window_word(ir, value.tag, 2 * slot + 1)) {
        access.offset += offsetof(Value, tag);
        store(recorder, access, value.tag);
    }
}

void write_top(Recorder *recorder, uint32_t slot) {
    store(recorder, MEMBER(address(recorder, recorder->vm), Vm, top, AREA_VOLATILE),
          plus(recorder, window_address(recorder), slot * (int64_t)sizeof(Value)));
}

/* Inlined calls count towards vm->nesting only once they get frames. Past the limit the trace is
 * left, and the interpreter raises the error. */
static void count_nesting(Recorder *recorder, uint16_t exit) {
    uint32_t added = exit_nesting(recorder->ir, recorder->frame);
    if (added == 0) {
        return;
    }
    Access nesting = MEMBER(address(recorder, recorder->vm), Vm, nesting, AREA_VOLATILE);
    Ref before = load(recorder, nesting);
    recorder->snapshot = exit;
    guard(recorder, IF_BELOW, before, integer(recorder, MAX_NESTING));
    store(recorder, nesting, plus(recorder, before, added));
}

uint16_t need_frames(Recorder *recorder) {
    uint16_t exit = snapshot_take(recorder, EXIT_ROOM);
    ir_emit(
        recorder->ir,
        (Instruction){.op = IR_FRAME_ROOM, .k = current_frame(recorder)->depth, .snapshot = exit});
    return exit;
}

void write_back(Recorder *recorder) {
    uint16_t depth = current_frame(recorder)->depth;
    if (depth > 0) {
        count_nesting(recorder, need_frames(recorder));
    }
    uint32_t extent = live_extent(recorder);
    for (uint32_t slot = 0; slot < extent; slot++) {
        if (recorder->slots[slot].tag != 0) {
            write_window(recorder, slot, recorder->slots[slot]);
        }
    }
    if (recorder->top != 0) {
        write_top(recorder, recorder->top);
    }
    if (depth > 0) {
        ir_append(recorder->ir, (Instruction){.op = IR_PUSH, .k = recorder->frame});
    }
}
