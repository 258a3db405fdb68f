/* Recording operations on strings: their bytes, their equality, and joining them. */
#include "vm/jit/record.h"

enum {
    MAX_COMPARED_WORDS = 3
};

Ref text_length(Recorder *recorder, Ref text) {
    return load(recorder, MEMBER(text, String, length, AREA_FIXED));
}

Ref text_byte(Recorder *recorder, Ref text, Ref offset) {
    note_pin(recorder, NEAP_PIN_TEXT_BYTES);
    return load(recorder,
                (Access){text, offset, offsetof(String, bytes), WIDTH_U8, place_of(AREA_FIXED, 0)});
}

static Ref text_word(Recorder *recorder, Ref text, size_t index) {
    return load(recorder, (Access){.base = text,
                                   .offset = (int32_t)(offsetof(String, bytes) + 8 * index),
                                   .place = place_of(AREA_FIXED, 0)});
}

/* Strings are padded with zeros, and most that differ do so in their first word. */
bool guard_texts_equal(Recorder *recorder, Operand left, Operand right) {
    const String *a = left.seen.as.string;
    const String *b = right.seen.as.string;
    bool equal = string_equal(a, b);
    if (!guard_as(recorder, string_as_words(a)[0] == string_as_words(b)[0], IF_EQUAL,
                  text_word(recorder, left.bits, 0), text_word(recorder, right.bits, 0))) {
        return false;
    }
    size_t words = (b->length + 7) / 8;
    if (!equal || !ir_is_constant(recorder->ir, right.bits) || words > MAX_COMPARED_WORDS) {
        return guard_as(recorder, equal, IF_NOT_EQUAL,
                        CALL(recorder, TEXT_EQUAL, left.bits, right.bits), integer(recorder, 0));
    }
    guard(recorder, IF_EQUAL, text_length(recorder, left.bits), text_length(recorder, right.bits));
    for (size_t i = 1; i < words; i++) {
        guard(recorder, IF_EQUAL, text_word(recorder, left.bits, i),
              text_word(recorder, right.bits, i));
    }
    return true;
}

/* Whether the instruction joins something to a register's own value. */
static bool is_append(const Code *pc) {
    return (pc->op == OP_CONCAT && pc->a == pc->b) ||
           (pc->op == OP_CONCAT_MANY && pc->a == instruction_list(pc)[0]);
}

void survey_accumulators(Proto *proto) {
    if (proto->profile.is_surveyed) {
        return;
    }
    proto->profile.is_surveyed = true;
    for (uint32_t at = 0; at < proto->code_length; at += instruction_length(&proto->code[at])) {
        const Code *pc = &proto->code[at];
        uint32_t index = pc->a / REGISTER_SIZE;
        if (is_append(pc) && index < 64 && variable_name(proto, pc, index)) {
            proto->profile.accumulators |= 1ULL << index;
        }
    }
}

/* The append can be undone by cutting the text back, so a replay may still follow one. */
static Ref append(Recorder *recorder, Ref text, uint32_t count, uint32_t index) {
    Ir *ir = recorder->ir;
    uint16_t replay = recorder->replay;
    bool replays = replay != 0 && ir->snapshots[replay].text == 0 && ir->code[text].op == IR_WINDOW;
    Ref length = replays ? text_length(recorder, text) : 0;
    Ref accumulator =
        address(recorder, &recorder->jit->machine->accumulators[index % ACCUMULATORS]);
    Ref result = CALL(recorder, APPEND, integer(recorder, count), accumulator);
    if (replays) {
        recorder->replay = ir->snapshot_count++;
        ir->snapshots[recorder->replay] = ir->snapshots[replay];
        ir->snapshots[recorder->replay].text = text;
        ir->snapshots[recorder->replay].text_length = length;
    }
    note_pin(recorder, NEAP_PIN_TEXT_MUT);
    return result;
}

void record_join(Recorder *recorder) {
    Code *pc = recorder->pc;
    const uint16_t pair[] = {pc->b, pc->c};
    const uint16_t *registers = pc->op == OP_CONCAT ? pair : instruction_list(pc);
    uint32_t count = pc->op == OP_CONCAT ? 2 : pc->b;
    uint32_t index = pc->a / REGISTER_SIZE;
    if (count > MAX_STAGED) {
        record_stop(recorder, ABORT_TOO_WIDE);
    }
    bool appends = registers[0] == pc->a && index < 64 &&
                   (current_frame(recorder)->proto->profile.accumulators >> index & 1) &&
                   recorder->window[slot_of(recorder, pc->a)].tag == TAG_STRING;
    Operand pieces[MAX_STAGED] = {0};
    bool are_texts = true;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t slot = slot_of(recorder, registers[i]);
        pieces[i] = typed(recorder, (appends && i == 0 ? peek_slot : read_slot)(recorder, slot));
        are_texts &= pieces[i].seen.tag == TAG_STRING || value_is_number(pieces[i].seen);
    }
    if (!are_texts) {
        if (pc->op == OP_CONCAT) {
            read_slot(recorder, slot_of(recorder, pc->b));
            record_binary_event(recorder, EVENT_CONCAT, pieces[0], pieces[1]);
        }
        return;
    }
    for (uint32_t i = 0; i < count; i++) {
        store_value(recorder, staged(recorder, i), pieces[i]);
    }
    Ref whole = appends ? append(recorder, pieces[0].bits, count, index)
                        : CALL(recorder, JOIN, integer(recorder, count));
    write_slot(recorder, slot_of(recorder, pc->a),
               operand_of_tag(recorder, whole, value_string(NULL)));
    if (pc->op == OP_CONCAT_MANY) {
        record_jump(recorder, instruction_target(pc), BY_STEP);
    }
}
