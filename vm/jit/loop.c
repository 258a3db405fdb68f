/* Loop-invariant hoisting. The recorded iteration is emitted a second time, as if it followed the
 * first. Whatever is invariant is then found to have been computed already, and drops out. */
#include "vm/jit/ir.h"

#include <string.h>

typedef struct Copy {
    Ir *ir;
    Slot carried[MAX_WINDOW]; /* at the end of the first iteration */
    Ref positions[MAX_INSTRUCTIONS];
    uint16_t snapshots[MAX_SNAPSHOTS];
} Copy;

static Ref successor(const Copy *copy, Ref ref) {
    return copy->ir->code[ref].next;
}

static uint16_t copy_snapshot(Copy *copy, uint16_t index) {
    Ir *ir = copy->ir;
    if (index == 0 || copy->snapshots[index] != 0) {
        return copy->snapshots[index];
    }
    if (ir->snapshot_count == MAX_SNAPSHOTS || ir->entry_count + MAX_WINDOW > MAX_ENTRIES) {
        ir->impossible = true;
        return index;
    }
    Snapshot snapshot = ir->snapshots[index];
    const SnapshotEntry *own = &ir->entries[snapshot.first];
    const SnapshotEntry *end = own + snapshot.count;
    snapshot.first = ir->entry_count;
    for (uint16_t slot = 0; slot < snapshot.extent; slot++) {
        Slot value = copy->carried[slot];
        if (own < end && own->slot == slot) {
            value = (Slot){successor(copy, own->value.tag), successor(copy, own->value.bits)};
            own++;
        }
        if (value.tag != 0) {
            ir->entries[ir->entry_count++] = (SnapshotEntry){.value = value, .slot = (uint8_t)slot};
        }
    }
    snapshot.count = (uint16_t)(ir->entry_count - snapshot.first);
    snapshot.position = copy->positions[snapshot.position];
    snapshot.text = successor(copy, snapshot.text);
    snapshot.text_length = successor(copy, snapshot.text_length);
    ir->snapshots[ir->snapshot_count] = snapshot;
    return copy->snapshots[index] = ir->snapshot_count++;
}

static Ref copy_instruction(Copy *copy, Ref ref) {
    Ir *ir = copy->ir;
    Instruction instruction = ir->code[ref];
    if (instruction.op == IR_WINDOW) {
        Slot value = copy->carried[instruction.k / 2];
        Ref word = instruction.k % 2 == 0 ? value.bits : value.tag;
        return word ? ir_as(ir, instruction.type, word) : ref;
    }
    if (instruction.op < IR_WINDOW || instruction.op == IR_STACK_ROOM ||
        instruction.op == IR_FRAME_ROOM) {
        return ref;
    }
    if ((instruction.flags & IS_SPANNED) && successor(copy, ir->limit) == ir->limit &&
        successor(copy, instruction.in[1]) == instruction.in[1]) {
        return ref;
    }
    for (int i = 0; i < MAX_OPERANDS; i++) {
        instruction.in[i] = successor(copy, instruction.in[i]);
    }
    if (instruction.op == IR_GUARD && ir_proves(ir, &instruction)) {
        return ref;
    }
    instruction.snapshot = copy_snapshot(copy, instruction.snapshot);
    return ir_emit(ir, instruction);
}

/* The first guard on a steady object becomes one that it is the same as before. What follows from
 * the object is then invariant. */
static void hold_steady(Copy *copy, Ref guard) {
    Ir *ir = copy->ir;
    Ref object = ir->code[guard].in[0];
    if (ir->code[object].op == IR_LOAD && !(ir->code[object].flags & IS_STEADY)) {
        object = ir->code[object].in[0];
    }
    Ref next = successor(copy, object);
    if ((ir->code[object].flags & IS_STEADY) && next > ir->loop && ir->code[next].op == IR_LOAD) {
        ir_emit(ir, (Instruction){.op = IR_GUARD,
                                  .k = IF_EQUAL,
                                  .in = {next, object},
                                  .snapshot = copy_snapshot(copy, ir->code[guard].snapshot)});
        ir->code[object].next = object;
    }
}

bool ir_close_loop(Ir *ir, uint16_t end) {
    WORKSPACE(ir, Copy, copy);
    copy->ir = ir;
    memset(copy->carried, 0, sizeof copy->carried);
    memset(copy->snapshots, 0, ir->snapshot_count * sizeof *copy->snapshots);
    const Snapshot *last = &ir->snapshots[end];
    for (uint32_t i = last->first; i < last->first + last->count; i++) {
        copy->carried[ir->entries[i].slot] = ir->entries[i].value;
    }
    const Ir before = *ir;
    ir->loop = ir_append(ir, (Instruction){.op = IR_LOOP});
    for (Ref ref = 1; ref < ir->loop && !ir->impossible; ref++) {
        copy->positions[ref] = ir->count;
        if (ir->code[ref].op == IR_GUARD) {
            hold_steady(copy, ref);
        }
        Ref next = copy_instruction(copy, ref);
        ir->code[ref].next = next;
    }
    if (!ir->impossible) {
        return true;
    }
    *ir = before;
    for (Ref ref = 1; ref < ir->count; ref++) {
        ir->code[ref].known = 0;
        ir->code[ref].next = ref;
    }
    return false;
}
