/* The recorder's vocabulary: constants, slots, guards, memory and calls. */
#include "vm/jit/record.h"

Ref integer(Recorder *recorder, int64_t value) {
    return ir_constant(recorder->ir, IR_INT, value);
}

Ref address(Recorder *recorder, const void *pointer) {
    return integer(recorder, (int64_t)(uintptr_t)pointer);
}

Ref binary(Recorder *recorder, IrOp op, Ref left, Ref right) {
    return ir_binary(recorder->ir, op, left, right);
}

Ref plus(Recorder *recorder, Ref value, int64_t constant) {
    return binary(recorder, IR_ADD, value, integer(recorder, constant));
}

static IrType type_of_tag(uint64_t tag) {
    return tag == TAG_FLOAT ? IR_FLOAT : IR_INT;
}

Operand operand_of_tag(Recorder *recorder, Ref bits, Value seen) {
    return (Operand){integer(recorder, (int64_t)seen.tag), bits, seen};
}

Operand constant_operand(Recorder *recorder, Value value) {
    int64_t bits = value.tag <= TAG_TRUE ? 0 : value.as.integer;
    return operand_of_tag(recorder, ir_constant(recorder->ir, type_of_tag(value.tag), bits), value);
}

/* Whether the trace knows the tag without a test. A collection or a finalizer may since have
 * changed what the recorder sees. The guard then cannot hold, which ends the recording. */
static bool is_foreseen(Recorder *recorder, Ref tag, Value seen) {
    const bool is_constant = ir_is_constant(recorder->ir, tag);
    if (is_constant) {
        guard(recorder, IF_EQUAL, tag, integer(recorder, (int64_t)seen.tag));
    }
    return is_constant;
}

Operand typed(Recorder *recorder, Operand operand) {
    Ir *ir = recorder->ir;
    if (is_foreseen(recorder, operand.tag, operand.seen)) {
        operand.bits = ir_as(ir, type_of_tag(operand.seen.tag), operand.bits);
        return operand;
    }
    Operand known = operand_of_tag(recorder, 0, operand.seen);
    (ir->code[operand.tag].op == IR_WINDOW ? guard_pin : guard)(recorder, IF_EQUAL, operand.tag,
                                                                known.tag);
    known.bits = ir_as(ir, type_of_tag(operand.seen.tag), operand.bits);
    const Instruction *tag = &ir->code[operand.tag];
    if (tag->op == IR_WINDOW && ir_is_intact(ir, tag->k, ir->count)) {
        recorder->window_tags[tag->k / 2] = (uint8_t)(operand.seen.tag + 1);
        if (recorder->slots[tag->k / 2].tag == 0) {
            recorder->slots[tag->k / 2] = (Slot){operand.tag, operand.bits};
        }
    }
    const InlineFrame *frame = current_frame(recorder);
    uint32_t end = frame->start + frame->words / VALUE_WORDS;
    for (uint32_t slot = 0; slot < end && slot < MAX_WINDOW; slot++) {
        if (recorder->slots[slot].tag == operand.tag) {
            recorder->slots[slot] = (Slot){known.tag, known.bits};
        }
    }
    return known;
}

static Ref window_word(Recorder *recorder, IrType type, uint32_t word) {
    return ir_emit(recorder->ir, (Instruction){.op = IR_WINDOW, .type = type, .k = word});
}

Operand peek_slot(Recorder *recorder, uint32_t slot) {
    Slot value = recorder->slots[slot];
    if (value.tag == 0) {
        value.tag = window_word(recorder, IR_INT, 2 * slot + 1);
        value.bits = window_word(recorder, IR_INT, 2 * slot);
    }
    return (Operand){value.tag, value.bits, value_load(&recorder->window[slot])};
}

Operand read_slot(Recorder *recorder, uint32_t slot) {
    const InlineFrame *frame = current_frame(recorder);
    uint32_t index = slot - frame->base;
    if (index < 64 && (frame->proto->profile.accumulators >> index & 1)) {
        Ref accumulator =
            address(recorder, &recorder->jit->machine->accumulators[index % ACCUMULATORS]);
        store(recorder, MEMBER(accumulator, neap_text_pin, is_claimed, AREA_VOLATILE),
              integer(recorder, 0));
    }
    return peek_slot(recorder, slot);
}

Operand read_assured(Recorder *recorder, uint32_t slot) {
    Operand operand = peek_slot(recorder, slot);
    if (recorder->slots[slot].tag == 0) {
        recorder->window_tags[slot] = (uint8_t)(operand.seen.tag + 1);
    }
    Ref bits = ir_as(recorder->ir, type_of_tag(operand.seen.tag), operand.bits);
    operand = operand_of_tag(recorder, bits, operand.seen);
    write_slot(recorder, slot, operand);
    return operand;
}

void write_slot(Recorder *recorder, uint32_t slot, Operand value) {
    recorder->slots[slot] = (Slot){value.tag, value.bits};
}

static void guard_with(Recorder *recorder, Condition condition, Ref left, Ref right,
                       uint16_t snapshot) {
    Instruction check = {.op = IR_GUARD, .k = condition, .in = {left, right}};
    if (!ir_proves(recorder->ir, &check)) {
        check.snapshot = snapshot != 0 ? snapshot : snapshot_for_guard(recorder);
        ir_emit(recorder->ir, check);
    }
}

void guard(Recorder *recorder, Condition condition, Ref left, Ref right) {
    guard_with(recorder, condition, left, right, 0);
}

void guard_pin(Recorder *recorder, Condition condition, Ref left, Ref right) {
    guard_with(recorder, condition, left, right, recorder->replay);
}

bool guard_as(Recorder *recorder, bool holds, Condition condition, Ref left, Ref right) {
    guard(recorder, holds ? condition : condition ^ 1, left, right);
    return holds;
}

bool guard_truth(Recorder *recorder, Operand operand) {
    return guard_as(recorder, value_is_truthy(operand.seen), IF_NOT_BELOW, operand.tag,
                    integer(recorder, TAG_TRUE));
}

bool guard_nil(Recorder *recorder, Operand operand) {
    return guard_as(recorder, value_is_nil(operand.seen), IF_EQUAL, operand.tag,
                    integer(recorder, TAG_NIL));
}

Ref guard_twin(Recorder *recorder, Ref object, const void *seen) {
    Ir *ir = recorder->ir;
    if (recorder->variant > 0 || recorder->polymorphic || ir->code[object].op == IR_ALLOCATE) {
        return object;
    }
    for (uint32_t i = 0; i < recorder->twin_count; i++) {
        Ref twin = recorder->twins[i].ref;
        if (recorder->twins[i].seen == seen) {
            guard(recorder, IF_EQUAL, object, twin);
            ir->code[twin].flags |= twin != object && ir->code[twin].op == IR_LOAD ? IS_STEADY : 0;
            return twin;
        }
    }
    if (recorder->twin_count < MAX_TWINS) {
        recorder->twins[recorder->twin_count].seen = seen;
        recorder->twins[recorder->twin_count++].ref = object;
    }
    return object;
}

/* A function that a loop is given is likely to be the same throughout, so each gets a version. */
void guard_callee_has(Recorder *recorder, Access member, const void *expected) {
    (recorder->ir->code[member.base].op == IR_WINDOW ? guard_pin : guard)(
        recorder, IF_EQUAL, load(recorder, member), address(recorder, expected));
}

void guard_native(Recorder *recorder, Operand native) {
    guard_callee_has(recorder, MEMBER(native.bits, Native, spec, AREA_FIXED),
                     native.seen.as.native->spec);
}

void note_pin(Recorder *recorder, neap_pin_elem elem) {
    recorder->draft.pins[elem]++;
}

static Instruction instruction_for(IrOp op, Access access) {
    return (Instruction){.op = op,
                         .k = access.offset,
                         .width = access.width,
                         .place = access.place,
                         .in = {access.base, access.index}};
}

Ref load_as(Recorder *recorder, IrType type, Access access) {
    Instruction instruction = instruction_for(IR_LOAD, access);
    instruction.type = type;
    return ir_load(recorder->ir, instruction);
}

Ref load(Recorder *recorder, Access access) {
    return load_as(recorder, IR_INT, access);
}

static bool is_staging(const Recorder *recorder, Ref base) {
    return ir_is(recorder->ir, base, (int64_t)(uintptr_t)recorder->jit->machine->staged);
}

static void store_with(Recorder *recorder, Access access, Ref value, IrFlag flags) {
    Instruction instruction = instruction_for(IR_STORE, access);
    instruction.in[2] = value;
    instruction.flags = flags;
    ir_store(recorder->ir, instruction);
    if (recorder->ir->code[access.base].op != IR_ALLOCATE && !is_staging(recorder, access.base)) {
        recorder->replay = 0;
    }
}

void store(Recorder *recorder, Access access, Ref value) {
    store_with(recorder, access, value, 0);
}

void store_pointer(Recorder *recorder, Access access, Ref object) {
    store_with(recorder, access, object, STORES_POINTER);
}

static Access tag_of(Access access) {
    access.offset += offsetof(Value, tag);
    return access;
}

Operand load_untyped(Recorder *recorder, Access access, Value seen) {
    Ref tag = load(recorder, tag_of(access));
    const bool is_typed = is_foreseen(recorder, tag, seen);
    IrType type = is_typed ? type_of_tag(seen.tag) : IR_INT;
    bool has_payload = !is_typed || seen.tag > TAG_TRUE;
    return (Operand){tag, has_payload ? load_as(recorder, type, access) : integer(recorder, 0),
                     seen};
}

Operand load_value(Recorder *recorder, Access access, Value seen) {
    if (recorder->variant >= 2 || recorder->polymorphic) {
        return load_untyped(recorder, access, seen);
    }
    guard(recorder, IF_EQUAL, load(recorder, tag_of(access)), integer(recorder, (int64_t)seen.tag));
    if (seen.tag <= TAG_TRUE) {
        return constant_operand(recorder, seen);
    }
    return operand_of_tag(recorder, load_as(recorder, type_of_tag(seen.tag), access), seen);
}

void store_value(Recorder *recorder, Access access, Operand value) {
    bool is_typed = ir_is_constant(recorder->ir, value.tag);
    store(recorder, tag_of(access), value.tag);
    if (is_typed && value.seen.tag <= TAG_TRUE) {
        return;
    }
    bool is_watched =
        (!is_typed || value_is_reference(value.seen)) && !is_staging(recorder, access.base);
    store_with(recorder, access, value.bits, is_watched ? STORES_PAYLOAD : 0);
}

Access staged(Recorder *recorder, uint32_t index) {
    return (Access){.base = address(recorder, recorder->jit->machine->staged),
                    .offset = (int32_t)(index * sizeof(Value)),
                    .place = place_of(AREA_VOLATILE, 0)};
}

Ref object_length(Recorder *recorder, Ref object) {
    return load(recorder, (Access){object, 0, -4, WIDTH_U32, place_of(AREA_FIXED, 0)});
}

Ref allocate(Recorder *recorder, Layout layout, uint32_t len, size_t bytes) {
    uint64_t header = recorder->vm->headers[layout] | (uint64_t)len << NEAP_HEADER_LEN_SHIFT;
    return ir_append(recorder->ir, (Instruction){.op = IR_ALLOCATE,
                                                 .type = IR_INT,
                                                 .k = (int64_t)header,
                                                 .in = {integer(recorder, (int64_t)bytes)},
                                                 .snapshot = snapshot_for_guard(recorder)});
}

Ref call_with(Recorder *recorder, Helper helper, const Ref operands[MAX_OPERANDS]) {
    const HelperInfo *info = &helpers[helper];
    Instruction call = {.op = IR_CALL, .type = info->type, .k = helper};
    for (int i = 0; i < MAX_OPERANDS && operands[i] != 0; i++) {
        call.in[i] = ir_as(recorder->ir, info->type == IR_FLOAT ? IR_FLOAT : IR_INT, operands[i]);
    }
    call.snapshot = info->traits & HELPER_MAY_FAIL ? snapshot_for_guard(recorder) : 0;
    if (info->traits & HELPER_EFFECT) {
        recorder->replay = 0;
    }
    return ir_emit(recorder->ir, call);
}
