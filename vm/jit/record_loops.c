/* Recording the instructions of `for` loops. */
#include "vm/coroutine.h"
#include "vm/jit/record.h"

enum {
    INDEX, /* the registers of a numeric loop */
    LIMIT,
    STEP,
    VARIABLE
};

enum {
    ITERATOR, /* those of a generic one */
    STATE,
    CONTROL,
    CURSOR,
    FIRST_VARIABLE
};

enum {
    MAX_UNROLLED = 3, /* iterations */
    LEAST_SPANNED = 8,
};

static void jump_back(Recorder *recorder) {
    record_jump(recorder, instruction_target(recorder->pc), BY_BACK_EDGE);
}

/* A step of one either way is taken for a constant. */
static Ref step_of(Recorder *recorder, Operand step) {
    if (step.seen.as.integer != 1 && step.seen.as.integer != -1) {
        return step.bits;
    }
    guard(recorder, IF_EQUAL, step.bits, integer(recorder, step.seen.as.integer));
    return integer(recorder, step.seen.as.integer);
}

static void prepare_numeric(Recorder *recorder, uint32_t slot) {
    Operand first = typed(recorder, read_slot(recorder, slot + INDEX));
    Operand limit = typed(recorder, read_slot(recorder, slot + LIMIT));
    Operand step = typed(recorder, read_slot(recorder, slot + STEP));
    int64_t whole = 0;
    if (first.seen.tag != TAG_INTEGER || step.seen.tag != TAG_INTEGER ||
        step.seen.as.integer == 0 || !number_to_integer(limit.seen, &whole)) {
        record_stop(recorder, ABORT_LOOP_FORM);
    }
    limit = to_integer(recorder, limit);
    step.bits = step_of(recorder, step);
    Ref zero = integer(recorder, 0);
    bool rises = step.seen.as.integer > 0;
    guard(recorder, IF_LESS, rises ? zero : step.bits, rises ? step.bits : zero);
    Operand low = rises ? first : limit;
    Operand high = rises ? limit : first;
    if (guard_as(recorder, high.seen.as.integer < low.seen.as.integer, IF_LESS, high.bits,
                 low.bits)) {
        record_branch(recorder, true);
        return;
    }
    Ref stride = rises ? step.bits : binary(recorder, IR_SUB, zero, step.bits);
    if (!ir_is(recorder->ir, stride, 1)) {
        Ref steps = binary(recorder, IR_DIV, binary(recorder, IR_SUB, high.bits, low.bits), stride);
        limit.bits =
            binary(recorder, IR_ADD, first.bits, binary(recorder, IR_MUL, steps, step.bits));
    }
    bool is_short = high.seen.as.bits - low.seen.as.bits < MAX_UNROLLED;
    recorder->unrolled[current_frame(recorder)->depth] = is_short ? recorder->next_pc : NULL;
    write_slot(recorder, slot + LIMIT, limit);
    write_slot(recorder, slot + VARIABLE, first);
}

static void step_numeric(Recorder *recorder, uint32_t slot) {
    Operand step = typed(recorder, read_slot(recorder, slot + STEP));
    Operand index = read_assured(recorder, slot + INDEX);
    Operand limit = read_assured(recorder, slot + LIMIT);
    if (step.seen.tag == TAG_INTEGER) {
        if (guard_as(recorder, index.seen.as.bits == limit.seen.as.bits, IF_EQUAL, index.bits,
                     limit.bits)) {
            return;
        }
        index.bits = binary(recorder, IR_ADD, index.bits, step_of(recorder, step));
    } else {
        double next = index.seen.as.number + step.seen.as.number;
        index.bits = binary(recorder, IR_ADD, index.bits, step.bits);
        bool rises = guard_as(recorder, step.seen.as.number > 0, IF_LESS,
                              ir_constant(recorder->ir, IR_FLOAT, 0), step.bits);
        bool goes_on = rises ? next <= limit.seen.as.number : limit.seen.as.number <= next;
        if (!guard_as(recorder, goes_on, IF_AT_MOST, rises ? index.bits : limit.bits,
                      rises ? limit.bits : index.bits)) {
            return;
        }
    }
    write_slot(recorder, slot + INDEX, index);
    write_slot(recorder, slot + VARIABLE, index);
    jump_back(recorder);
}

/* To see how one iteration's elements are related to another's, the trace has to know that the
 * variable starts as the index. */
void record_loop_head(Recorder *recorder) {
    const Code *end = recorder->loop_end;
    Code *pc = recorder->pc;
    while (pc < end && pc->op != OP_SET_INDEX && pc->op != OP_GET_INDEX) {
        pc += instruction_length(pc);
    }
    if (end->op != OP_FOR_LOOP || pc >= end) {
        return;
    }
    const uint32_t slot = slot_of(recorder, end->a);
    const Value *seen = &recorder->window[slot];
    if (seen[STEP].tag != TAG_INTEGER || seen[VARIABLE].tag != TAG_INTEGER ||
        seen[VARIABLE].as.bits != seen[INDEX].as.bits) {
        return;
    }
    typed(recorder, peek_slot(recorder, slot + STEP));
    Operand variable = typed(recorder, peek_slot(recorder, slot + VARIABLE));
    Operand index = read_assured(recorder, slot + INDEX);
    guard_pin(recorder, IF_EQUAL, index.bits, variable.bits);
    write_slot(recorder, slot + VARIABLE, index);
    if (seen[LIMIT].as.bits - seen[INDEX].as.bits + LEAST_SPANNED > 2 * LEAST_SPANNED &&
        !recorder->draft.parent) {
        recorder->index.ref = index.bits;
        recorder->index.last = seen[LIMIT].as.integer;
        recorder->ir->limit = read_assured(recorder, slot + LIMIT).bits;
    }
}

/* An offset that follows the index is within bounds throughout if it is at both ends. */
void guard_bounds(Recorder *recorder, Ref offset, Ref count, uint32_t seen) {
    Ir *ir = recorder->ir;
    const Sum sum = ir_sum(ir, offset);
    const bool spans = sum.variable != 0 && sum.variable == recorder->index.ref &&
                       sum.constant + INT32_MAX < UINT32_MAX &&
                       (uint64_t)recorder->index.last + sum.constant < seen;
    if (spans) {
        guard_pin(recorder, IF_BELOW, plus(recorder, ir->limit, (int64_t)sum.constant), count);
    }
    const Ref next = ir->count;
    guard_pin(recorder, IF_BELOW, offset, count);
    if (spans && ir->count == next + 1 && ir->code[next].op == IR_GUARD &&
        ir->code[next].in[1] == count) {
        ir->code[next].flags |= IS_SPANNED;
    }
}

static void prepare_generic(Recorder *recorder, uint32_t slot) {
    Value state[FIRST_VARIABLE];
    Operand operands[FIRST_VARIABLE];
    for (uint32_t i = 0; i < FIRST_VARIABLE; i++) {
        operands[i] = typed(recorder, read_slot(recorder, slot + i));
        state[i] = operands[i].seen;
    }
    if (!value_is_nil(state[CURSOR])) {
        record_stop(recorder, ABORT_CLOSE);
    }
    if (state[ITERATOR].tag == TAG_NATIVE) {
        guard_native(recorder, operands[ITERATOR]);
    }
    if (prepare_cursor(recorder->vm, state)) {
        write_slot(recorder, slot + CURSOR, constant_operand(recorder, state[CURSOR]));
    }
    record_jump(recorder, instruction_target(recorder->pc), BY_STEP);
}

static void set_variables(Recorder *recorder, uint32_t slot, Operand key, Operand value) {
    write_slot(recorder, slot + FIRST_VARIABLE, key);
    write_slot(recorder, slot + FIRST_VARIABLE + 1, value);
    for (uint32_t i = 2; i < recorder->pc->b; i++) {
        write_slot(recorder, slot + FIRST_VARIABLE + i, constant_operand(recorder, value_nil()));
    }
    jump_back(recorder);
}

/* Past the call of the iterator, and the jump that follows that. */
static void end_generic(Recorder *recorder) {
    Code *call = recorder->next_pc;
    Code *jump = call + instruction_length(call);
    record_jump(recorder, jump + instruction_length(jump), BY_JOIN);
}

/* Returns false if the iterator has to be called after all. */
static bool step_ipairs(Recorder *recorder, uint32_t slot) {
    Operand table = read_assured(recorder, slot + STATE);
    Operand index = read_assured(recorder, slot + CONTROL);
    index.bits = plus(recorder, index.bits, 1);
    index.seen.as.bits++;
    Operand element = raw_get(recorder, table, index);
    if (!guard_nil(recorder, element)) {
        write_slot(recorder, slot + CONTROL, index);
        set_variables(recorder, slot, index, element);
        return true;
    }
    const Table *seen = table.seen.as.table;
    if (value_is_nil(metamethod(recorder, table, EVENT_INDEX).seen) &&
        !may_have_event(seen, EVENT_INDEX)) {
        end_generic(recorder);
        return true;
    }
    return false;
}

static void step_pairs(Recorder *recorder, uint32_t slot, Operand cursor) {
    Operand table = read_assured(recorder, slot + STATE);
    const Table *seen = table.seen.as.table;
    Cursor at = cursor.seen.as.bits;
    Value pair[2];
    Operand key;
    Operand value;
    if (at < seen->count && !value_is_nil(table_element(seen, at)) && recorder->variant < 2) {
        value = element_at(recorder, table, cursor.bits, at);
        guard_nil(recorder, value);
        cursor.bits = plus(recorder, cursor.bits, 1);
        key = operand_of_tag(recorder, cursor.bits, value_integer(0));
    } else {
        cursor.bits = CALL(recorder, ADVANCE, table.bits, cursor.bits);
        if (guard_as(recorder, !table_advance(seen, &at, pair), IF_EQUAL, cursor.bits,
                     integer(recorder, 0))) {
            end_generic(recorder);
            return;
        }
        note_pin(recorder, NEAP_PIN_MAP);
        key = load_untyped(recorder, staged(recorder, 0), pair[0]);
        value = load_untyped(recorder, staged(recorder, 1), pair[1]);
    }
    write_slot(recorder, slot + CURSOR, cursor);
    set_variables(recorder, slot, key, value);
}

static void step_generic(Recorder *recorder, uint32_t slot) {
    Operand cursor = typed(recorder, read_slot(recorder, slot + CURSOR));
    if (cursor.seen.tag == TAG_PAIRS_CURSOR) {
        step_pairs(recorder, slot, cursor);
    } else if (cursor.seen.tag != TAG_IPAIRS_CURSOR || !step_ipairs(recorder, slot)) {
        for (uint32_t i = ITERATOR; i <= CONTROL; i++) {
            write_slot(recorder, slot + FIRST_VARIABLE + i, read_slot(recorder, slot + i));
        }
    }
}

void record_loop(Recorder *recorder) {
    uint32_t slot = slot_of(recorder, recorder->pc->a);
    switch (recorder->pc->op) {
    case OP_FOR_PREPARE:
        prepare_numeric(recorder, slot);
        break;
    case OP_FOR_LOOP:
        step_numeric(recorder, slot);
        break;
    case OP_ITERATE_PREPARE:
        prepare_generic(recorder, slot);
        break;
    case OP_ITERATE:
        step_generic(recorder, slot);
        break;
    case OP_ITERATE_LOOP: {
        Operand first = read_slot(recorder, slot + FIRST_VARIABLE);
        if (!guard_nil(recorder, first)) {
            write_slot(recorder, slot + CONTROL, first);
            jump_back(recorder);
        }
        break;
    }
    default:
        jump_back(recorder);
    }
}
