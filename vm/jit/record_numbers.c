/* Recording arithmetic and comparisons. Integers wrap, so no operation on them can overflow. */
#include "vm/jit/record.h"

Ref to_float(Recorder *recorder, Operand number) {
    return number.seen.tag == TAG_FLOAT ? number.bits
                                        : ir_unary(recorder->ir, IR_CONVERT, IR_FLOAT, number.bits);
}

Operand to_integer(Recorder *recorder, Operand number) {
    int64_t whole = 0;
    number = typed(recorder, number);
    if (number.seen.tag == TAG_INTEGER) {
        return number;
    }
    if (!number_to_integer(number.seen, &whole)) {
        record_stop(recorder, ABORT_ERROR);
    }
    Ref bits = ir_unary(recorder->ir, IR_CONVERT, IR_INT, number.bits);
    guard(recorder, IF_EQUAL, ir_unary(recorder->ir, IR_CONVERT, IR_FLOAT, bits), number.bits);
    return operand_of_tag(recorder, bits, value_integer(whole));
}

/* Of a dividend below 2^63. A constant divisor becomes a multiplication by its rounded-up inverse,
 * whose error is too small to show in 63 bits. */
static Ref unsigned_quotient(Recorder *recorder, Ref dividend, Ref divisor) {
    uint64_t constant = (uint64_t)recorder->ir->code[divisor].k;
    if (!ir_is_constant(recorder->ir, divisor)) {
        return binary(recorder, IR_DIV, dividend, divisor);
    }
    int shift = 63 - __builtin_clzll(constant);
    __extension__ uint64_t inverse =
        (uint64_t)(((unsigned __int128)1 << (64 + shift)) / constant) + 1;
    Ref high = binary(recorder, IR_MUL_HIGH, dividend, integer(recorder, (int64_t)inverse));
    return binary(recorder, IR_SHR, high, integer(recorder, shift));
}

/* With a positive divisor, floor(x / d) is ~(~x / d) for a negative x. */
static Ref divide(Recorder *recorder, Operator operation, Operand left, Operand divisor) {
    const Ref dividend = left.bits;
    int64_t seen = divisor.seen.as.integer;
    if (seen <= 0) {
        record_stop(recorder, ABORT_ERROR);
    }
    guard(recorder, IF_LESS, integer(recorder, 0), divisor.bits);
    if (ir_is_constant(recorder->ir, divisor.bits) && (seen & (seen - 1)) == 0) {
        return operation == OPERATOR_MOD
                   ? binary(recorder, IR_AND, dividend, integer(recorder, seen - 1))
                   : binary(recorder, IR_SAR, dividend,
                            integer(recorder, __builtin_ctzll((uint64_t)seen)));
    }
    /* One that uses all its bits is likely to be a hash, whose sign cannot be predicted. */
    Ref sign = integer(recorder, 0);
    if (left.seen.as.bits >> 53 == 0 && recorder->variant == 0) {
        guard(recorder, IF_NOT_LESS, dividend, sign);
    } else {
        sign = binary(recorder, IR_SAR, dividend, integer(recorder, 63));
    }
    Ref magnitude = binary(recorder, IR_XOR, dividend, sign);
    Ref quotient =
        binary(recorder, IR_XOR, unsigned_quotient(recorder, magnitude, divisor.bits), sign);
    return operation == OPERATOR_IDIV ? quotient
                                      : binary(recorder, IR_SUB, dividend,
                                               binary(recorder, IR_MUL, quotient, divisor.bits));
}

static Ref shift(Recorder *recorder, bool leftwards, Ref value, Operand count) {
    Ref width = integer(recorder, 64);
    if (guard_as(recorder, count.seen.as.bits < 64, IF_BELOW, count.bits, width)) {
        return binary(recorder, leftwards ? IR_SHL : IR_SHR, value, count.bits);
    }
    Ref negated = binary(recorder, IR_SUB, integer(recorder, 0), count.bits);
    if (guard_as(recorder, 0 - count.seen.as.bits < 64, IF_BELOW, negated, width)) {
        return binary(recorder, leftwards ? IR_SHR : IR_SHL, value, negated);
    }
    return integer(recorder, 0);
}

static const IrOp plain_ops[OPERATOR_BNOT + 1] = {
    [OPERATOR_ADD] = IR_ADD,  [OPERATOR_SUB] = IR_SUB,  [OPERATOR_MUL] = IR_MUL,
    [OPERATOR_DIV] = IR_DIV,  [OPERATOR_BAND] = IR_AND, [OPERATOR_BOR] = IR_OR,
    [OPERATOR_BXOR] = IR_XOR,
};

static Ref on_integers(Recorder *recorder, Operator operation, Operand first, Operand right) {
    const Ref left = first.bits;
    switch (operation) {
    case OPERATOR_MOD:
    case OPERATOR_IDIV:
        return divide(recorder, operation, first, right);
    case OPERATOR_SHL:
    case OPERATOR_SHR:
        return shift(recorder, operation == OPERATOR_SHL, left, right);
    case OPERATOR_NEGATE:
        return binary(recorder, IR_SUB, integer(recorder, 0), left);
    case OPERATOR_BNOT:
        return binary(recorder, IR_XOR, left, integer(recorder, -1));
    default:
        return binary(recorder, plain_ops[operation], left, right.bits);
    }
}

/* With a whole divisor, and both below 2^52, the quotient cannot be rounded across a whole number
 * and its product is exact. What is left out is a zero's sign, and a quotient that underflows. */
static Ref float_remainder(Recorder *recorder, Ref left, Ref right, double dividend,
                           double divisor) {
    Ir *ir = recorder->ir;
    const double most = 0x1p52;
    bool is_negative = signbit(dividend);
    if (!(fabs(dividend) < most && divisor >= 1 && divisor < most && floor(divisor) == divisor) ||
        (is_negative && !(float_modulo(dividend, divisor) > 0)) || recorder->variant > 2) {
        return CALL(recorder, FLOAT_MODULO, left, right);
    }
    const int64_t one = value_float(1).as.integer;
    const int64_t end = value_float(most).as.integer;
    guard(recorder, IF_BELOW, plus(recorder, ir_as(ir, IR_INT, right), -one),
          integer(recorder, end - one));
    guard(recorder, IF_EQUAL, ir_unary(ir, IR_FLOOR, IR_FLOAT, right), right);
    guard(recorder, IF_BELOW, plus(recorder, ir_as(ir, IR_INT, left), is_negative ? INT64_MIN : 0),
          integer(recorder, end));
    Ref quotient = ir_unary(ir, IR_FLOOR, IR_FLOAT, binary(recorder, IR_DIV, left, right));
    Ref product = binary(recorder, IR_MUL, quotient, right);
    Ref rest = binary(recorder, IR_SUB, left, product);
    recorder->division = (Division){left, right, quotient, product, rest};
    if (is_negative) {
        guard(recorder, IF_LESS, ir_constant(ir, IR_FLOAT, 0), rest);
    }
    return rest;
}

static Ref on_floats(Recorder *recorder, Operator operation, Operand first, Operand second) {
    Ir *ir = recorder->ir;
    Ref left = to_float(recorder, first);
    Ref right = to_float(recorder, second);
    /* (x - x % y) / y is how floor division was long written. */
    const Division *known = &recorder->division;
    if (operation == OPERATOR_SUB && left == known->dividend && right == known->rest) {
        return known->product;
    }
    if (operation == OPERATOR_DIV && left == known->product && right == known->divisor) {
        return known->quotient;
    }
    switch (operation) {
    case OPERATOR_MOD:
        return float_remainder(recorder, left, right, number_to_float(first.seen),
                               number_to_float(second.seen));
    case OPERATOR_POW:
        return ir_is(ir, right, value_float(2).as.integer) ? binary(recorder, IR_MUL, left, left)
                                                           : CALL(recorder, POWER, left, right);
    case OPERATOR_IDIV:
        return ir_unary(ir, IR_FLOOR, IR_FLOAT, binary(recorder, IR_DIV, left, right));
    case OPERATOR_NEGATE:
        return binary(recorder, IR_XOR, left, ir_constant(ir, IR_FLOAT, INT64_MIN));
    default:
        return binary(recorder, plain_ops[operation], left, right);
    }
}

static Operand typed_register(Recorder *recorder, uint32_t operand) {
    return typed(recorder, read_slot(recorder, slot_of(recorder, operand)));
}

static Operand as_number(Recorder *recorder, Operand operand) {
    if (operand.seen.tag != TAG_STRING) {
        return operand;
    }
    CALL(recorder, TO_NUMBER, operand.bits);
    return typed(recorder,
                 load_untyped(recorder, staged(recorder, 0), value_to_number(operand.seen)));
}

/* Whether the metamethod is the string library's, and the operands are numerals or numbers. */
static bool guard_coercion(Recorder *recorder, Operator operation, Operand left, Operand right) {
    if (value_is_nil(value_to_number(left.seen)) || value_is_nil(value_to_number(right.seen))) {
        return false;
    }
    Operand handler = binary_metamethod(recorder, (Event)operation, left, right);
    if (handler.seen.tag != TAG_NATIVE || handler.seen.as.native->spec->role != ROLE_COERCE ||
        handler.seen.as.native->upvalues[0].as.integer != operation) {
        return false;
    }
    guard_native(recorder, handler);
    guard(recorder, IF_EQUAL,
          load(recorder, MEMBER(handler.bits, Native, upvalues[0].as, AREA_FIXED)),
          integer(recorder, operation));
    return true;
}

void record_arithmetic(Recorder *recorder) {
    const Code *pc = recorder->pc;
    Operator operation = opcode_operator(pc->op);
    Operand left = typed_register(recorder, pc->b);
    Operand right = left;
    bool is_swapped = pc->op >= OP_ADD_I && pc->c;
    if (pc->op >= OP_ADD_I) {
        Tag tag = pc->op >= OP_ADD_F ? TAG_FLOAT : TAG_INTEGER;
        right = constant_operand(recorder, value_make(tag, pc[1].constant.bits));
    } else if (operation < OPERATOR_NEGATE) {
        right = typed_register(recorder, pc->c);
    }
    if (!value_is_number(left.seen) || !value_is_number(right.seen)) {
        const Operand first = is_swapped ? right : left;
        const Operand second = is_swapped ? left : right;
        if (!guard_coercion(recorder, operation, first, second)) {
            record_binary_event(recorder, (Event)operation, first, second);
            return;
        }
        left = as_number(recorder, left);
        right = as_number(recorder, right);
    }
    if (operator_is_bitwise(operation)) {
        left = to_integer(recorder, left);
        right = to_integer(recorder, right);
    }
    bool is_whole = left.seen.tag == TAG_INTEGER && right.seen.tag == TAG_INTEGER &&
                    operation != OPERATOR_DIV && operation != OPERATOR_POW;
    Ref bits = is_whole ? on_integers(recorder, operation, left, right)
                        : on_floats(recorder, operation, left, right);
    write_slot(recorder, slot_of(recorder, pc->a),
               operand_of_tag(recorder, bits, value_make(is_whole ? TAG_INTEGER : TAG_FLOAT, 0)));
}

/* A number as a float, with a guard that it converts exactly. */
static Ref exact_float(Recorder *recorder, Operand number) {
    const int64_t most = (int64_t)1 << 53;
    if (number.seen.tag == TAG_INTEGER) {
        if (number.seen.as.bits + (uint64_t)most >= 2 * (uint64_t)most) {
            record_stop(recorder, ABORT_ERROR);
        }
        guard(recorder, IF_BELOW, plus(recorder, number.bits, most), integer(recorder, 2 * most));
    }
    return to_float(recorder, number);
}

static bool guard_numbers(Recorder *recorder, bool holds, Condition condition, Operand left,
                          Operand right) {
    if (left.seen.tag != right.seen.tag) {
        left.bits = exact_float(recorder, left);
        right.bits = exact_float(recorder, right);
    }
    return guard_as(recorder, holds, condition, left.bits, right.bits);
}

bool guard_raw_equal(Recorder *recorder, Operand left, Operand right) {
    bool equal = value_raw_equal(left.seen, right.seen);
    if (value_is_number(left.seen) && value_is_number(right.seen)) {
        return guard_numbers(recorder, equal, IF_EQUAL, left, right);
    }
    if (left.seen.tag != right.seen.tag || left.seen.tag <= TAG_TRUE) {
        return equal;
    }
    return left.seen.tag == TAG_STRING ? guard_texts_equal(recorder, left, right)
                                       : guard_as(recorder, equal, IF_EQUAL, left.bits, right.bits);
}

static void record_equality(Recorder *recorder, Operand left, Operand right) {
    bool equal = guard_raw_equal(recorder, left, right);
    bool asks = !equal && left.seen.tag == right.seen.tag &&
                (left.seen.tag == TAG_TABLE || left.seen.tag == TAG_USERDATA);
    if (asks && (!value_is_nil(metamethod(recorder, left, EVENT_EQ).seen) ||
                 !value_is_nil(metamethod(recorder, right, EVENT_EQ).seen))) {
        record_binary_event(recorder, EVENT_EQ, left, right);
    } else {
        record_branch(recorder, equal == recorder->pc->c);
    }
}

static void record_order(Recorder *recorder, bool is_strict, Operand left, Operand right) {
    Condition condition = is_strict ? IF_LESS : IF_AT_MOST;
    bool holds = false;
    if (value_is_number(left.seen) && value_is_number(right.seen)) {
        holds = (is_strict ? number_less : number_less_equal)(left.seen, right.seen);
        guard_numbers(recorder, holds, condition, left, right);
    } else if (left.seen.tag == TAG_STRING && right.seen.tag == TAG_STRING) {
        holds =
            string_compare(recorder->vm, left.seen.as.string, right.seen.as.string) < !is_strict;
        guard_as(recorder, holds, condition, CALL(recorder, TEXT_ORDER, left.bits, right.bits),
                 integer(recorder, 0));
    } else {
        record_binary_event(recorder, is_strict ? EVENT_LT : EVENT_LE, left, right);
        return;
    }
    record_branch(recorder, holds == recorder->pc->c);
}

/* An integer is compared with the immediate as an integer, whatever the source had. */
static Operand immediate_for(Recorder *recorder, Operand other) {
    const Code *pc = recorder->pc;
    uint64_t tag = value_is_number(other.seen) ? other.seen.tag : pc->b;
    return constant_operand(recorder, tag == TAG_FLOAT ? value_float(pc[1].immediate)
                                                       : value_integer(pc[1].immediate));
}

void record_comparison(Recorder *recorder) {
    const Code *pc = recorder->pc;
    Operand left = read_slot(recorder, slot_of(recorder, pc->a));
    if (pc->op == OP_IF_EQ_S) {
        Operand text = constant_operand(recorder, value_string(pc[2].constant.string));
        bool equal =
            guard_as(recorder, left.seen.tag == TAG_STRING, IF_EQUAL, left.tag, text.tag) &&
            guard_texts_equal(recorder, typed(recorder, left), text);
        record_branch(recorder, equal == pc->c);
        return;
    }
    left = typed(recorder, left);
    Operand right =
        pc->op <= OP_IF_LE ? typed_register(recorder, pc->b) : immediate_for(recorder, left);
    if (pc->op == OP_IF_EQ || pc->op == OP_IF_EQ_I) {
        record_equality(recorder, left, right);
    } else if (pc->op >= OP_IF_GT_I) {
        record_order(recorder, pc->op == OP_IF_GT_I, right, left);
    } else {
        record_order(recorder, pc->op == OP_IF_LT || pc->op == OP_IF_LT_I, left, right);
    }
}
