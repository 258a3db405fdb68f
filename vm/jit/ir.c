/* Emitting instructions: folding them, and finding those that have been computed already. */
#include "vm/jit/helpers.h"

const uint8_t ir_traits[IR_OP_COUNT] = {
#define X(name, traits) traits,
    IR_OPS(X)
#undef X
};

void ir_reset(Ir *ir) {
    *ir = (Ir){ir->code,      ir->snapshots, ir->entries,        ir->frames,
               ir->workspace, .count = 1,    .snapshot_count = 1};
    ir->code[0] = (Instruction){.op = IR_OP_COUNT};
}

static uint32_t bucket_of(const Instruction *instruction) {
    uint64_t key = (uint64_t)instruction->k + ((uint64_t)instruction->op << 8) +
                   ((uint64_t)instruction->in[0] << 16) + ((uint64_t)instruction->in[1] << 32);
    return (uint32_t)(key * 0x9E3779B97F4A7C15U >> 48) % LIKE_BUCKETS;
}

Ref ir_append(Ir *ir, Instruction instruction) {
    if (ir->count == MAX_INSTRUCTIONS) {
        ir->impossible = true;
        return MAX_INSTRUCTIONS - 1;
    }
    Ref ref = ir->count++;
    bool is_pure = ir_traits[instruction.op] & TRAIT_PURE;
    Ref *chain = is_pure ? &ir->likes[bucket_of(&instruction)] : &ir->last[instruction.op];
    instruction.previous = *chain;
    instruction.known = 0;
    instruction.next = ref;
    *chain = ref;
    ir->code[ref] = instruction;
    return ref;
}

/* Nothing that uses an operand comes before it, which ends the search. */
static Ref find_like(const Ir *ir, const Instruction *wanted) {
    Ref oldest = wanted->in[0] > wanted->in[1] ? wanted->in[0] : wanted->in[1];
    Ref newest = wanted->op == IR_CALL ? ir->last[IR_CALL] : ir->likes[bucket_of(wanted)];
    for (Ref ref = newest; ref > oldest; ref = ir->code[ref].previous) {
        const Instruction *other = &ir->code[ref];
        if (other->k == wanted->k && other->op == wanted->op && other->type == wanted->type &&
            memcmp(other->in, wanted->in, sizeof other->in) == 0) {
            return other->known ? other->known : ref;
        }
    }
    return 0;
}

static Ref share(Ir *ir, Instruction instruction) {
    Ref like = find_like(ir, &instruction);
    return like ? like : ir_append(ir, instruction);
}

Ref ir_constant(Ir *ir, IrType type, int64_t bits) {
    return share(ir, (Instruction){.op = IR_CONSTANT, .type = type, .k = bits});
}

static Ref float_constant(Ir *ir, double number) {
    return ir_constant(ir, IR_FLOAT, value_float(number).as.integer);
}

Ref ir_binary(Ir *ir, IrOp op, Ref left, Ref right) {
    return ir_emit(ir, (Instruction){.op = op, .type = ir->code[left].type, .in = {left, right}});
}

Ref ir_unary(Ir *ir, IrOp op, IrType type, Ref operand) {
    return ir_emit(ir, (Instruction){.op = op, .type = type, .in = {operand}});
}

Ref ir_as(Ir *ir, IrType type, Ref value) {
    return ir->code[value].type == type ? value : ir_unary(ir, IR_CAST, type, value);
}

static bool fold_constants(IrOp op, uint64_t a, uint64_t b, uint64_t *result) {
    static const Operator operators[IR_OP_COUNT] = {
        [IR_SUB] = OPERATOR_SUB, [IR_MUL] = OPERATOR_MUL,  [IR_AND] = OPERATOR_BAND,
        [IR_OR] = OPERATOR_BOR,  [IR_XOR] = OPERATOR_BXOR, [IR_SHL] = OPERATOR_SHL,
        [IR_SHR] = OPERATOR_SHR,
    };
    if (op == IR_SAR) {
        *result = (uint64_t)((int64_t)a >> (b & 63));
    } else if (op == IR_MIN || op == IR_MAX) {
        *result = ((int64_t)a < (int64_t)b) == (op == IR_MIN) ? a : b;
    } else {
        *result = integer_arithmetic(operators[op], (int64_t)a, (int64_t)b).as.bits;
    }
    return op != IR_DIV && op != IR_MUL_HIGH;
}

/* The greatest that an integer can be, as an unsigned number. */
static uint64_t bound_of(const Ir *ir, Ref ref) {
    static const uint64_t by_width[] = {UINT64_MAX, UINT8_MAX,  UINT16_MAX,
                                        UINT32_MAX, UINT64_MAX, UINT64_MAX};
    const Instruction *value = &ir->code[ref];
    if (value->op == IR_CONSTANT) {
        return (uint64_t)value->k;
    }
    if (value->op == IR_LOAD) {
        return by_width[value->width];
    }
    if (!ir_is_constant(ir, value->in[1])) {
        return UINT64_MAX;
    }
    uint64_t constant = (uint64_t)ir->code[value->in[1]].k;
    if (value->op == IR_SHR) {
        return UINT64_MAX >> (constant & 63);
    }
    return value->op == IR_AND ? constant : UINT64_MAX;
}

/* These give none if there is nothing simpler. */
static Ref fold_with_constant(Ir *ir, IrOp op, Ref left, uint64_t right) {
    const Instruction *inner = &ir->code[left];
    uint64_t result = 0;
    if (inner->op == IR_CONSTANT) {
        bool folds = fold_constants(op, (uint64_t)inner->k, right, &result);
        return folds ? ir_constant(ir, IR_INT, (int64_t)result) : 0;
    }
    bool is_shift = op >= IR_SHL && op <= IR_SAR;
    if (right == 0 && (op == IR_ADD || op == IR_OR || op == IR_XOR || is_shift)) {
        return left;
    }
    if (op == IR_SUB) {
        return ir_binary(ir, IR_ADD, left, ir_constant(ir, IR_INT, (int64_t)(0 - right)));
    }
    /* Looking through LOOP would carry a counter twice. */
    if (op == IR_ADD && inner->op == IR_ADD && left > ir->loop &&
        ir_is_constant(ir, inner->in[1])) {
        right += (uint64_t)ir->code[inner->in[1]].k;
        return ir_binary(ir, IR_ADD, inner->in[0], ir_constant(ir, IR_INT, (int64_t)right));
    }
    if ((op == IR_MUL || op == IR_DIV) && __builtin_popcountll(right) == 1) {
        return ir_binary(ir, op == IR_MUL ? IR_SHL : IR_SHR, left,
                         ir_constant(ir, IR_INT, __builtin_ctzll(right)));
    }
    if (op == IR_SAR && right == 63 && bound_of(ir, left) <= INT64_MAX) {
        return ir_constant(ir, IR_INT, 0);
    }
    return 0;
}

static Ref fold_floats(Ir *ir, IrOp op, Ref left, Ref right) {
    if (!ir_is_constant(ir, right) || op > IR_DIV) {
        return 0;
    }
    double constant = ir->code[right].number;
    if (ir_is_constant(ir, left)) {
        Operator operation = op == IR_DIV ? OPERATOR_DIV : (Operator)(op - IR_ADD);
        return float_constant(ir, float_arithmetic(operation, ir->code[left].number, constant));
    }
    int exponent = 0;
    if (op == IR_DIV && frexp(constant, &exponent) == 0.5 && isnormal(1 / constant)) {
        return ir_binary(ir, IR_MUL, left, float_constant(ir, 1 / constant));
    }
    return 0;
}

static Ref fold_unary(Ir *ir, const Instruction *instruction) {
    Ref operand = instruction->in[0];
    Instruction inner = ir->code[operand];
    bool can_reread = inner.op == IR_CONSTANT || (inner.op == IR_WINDOW && ir->loop == 0 &&
                                                  ir_is_intact(ir, inner.k, ir->count));
    if (instruction->op == IR_CAST && can_reread) {
        return share(ir, (Instruction){.op = inner.op, .type = instruction->type, .k = inner.k});
    }
    if (instruction->op == IR_CAST && inner.op == IR_CAST) {
        return inner.in[0];
    }
    if (instruction->op == IR_CONVERT && inner.op == IR_CONSTANT && inner.type == IR_INT) {
        return float_constant(ir, (double)inner.k);
    }
    if (instruction->op != IR_NARROW) {
        return 0;
    }
    if (inner.op == IR_CONSTANT) {
        return ir_constant(ir, IR_INT, (int32_t)inner.k);
    }
    bool fits = inner.op == IR_NARROW || (inner.op == IR_LOAD && inner.width == WIDTH_I32) ||
                bound_of(ir, operand) <= INT32_MAX;
    return fits ? operand : 0;
}

static Ref fold(Ir *ir, Instruction *instruction) {
    IrOp op = instruction->op;
    Ref *in = instruction->in;
    if (op > IR_MAX) {
        return op <= IR_CAST ? fold_unary(ir, instruction) : 0;
    }
    if (op < IR_ADD) {
        return 0;
    }
    if (instruction->type == IR_FLOAT) {
        return fold_floats(ir, op, in[0], in[1]);
    }
    if ((ir_traits[op] & TRAIT_COMMUTES) && ir_is_constant(ir, in[0])) {
        Ref constant = in[0];
        in[0] = in[1];
        in[1] = constant;
    }
    bool has_constant = ir_is_constant(ir, in[1]);
    return has_constant ? fold_with_constant(ir, op, in[0], (uint64_t)ir->code[in[1]].k) : 0;
}

static Ref best_known(const Ir *ir, Ref ref) {
    return ir->code[ref].known ? ir->code[ref].known : ref;
}

/* Whether the condition of which `condition` may be the negation is settled, and if so how. */
static bool decide(const Ir *ir, Condition condition, Ref left, Ref right, bool *holds) {
    const Instruction *a = &ir->code[left];
    const Instruction *b = &ir->code[right];
    Condition positive = condition & ~1U;
    if (a->type == IR_FLOAT) {
        return false;
    }
    if (left == right || (a->op == IR_CONSTANT && b->op == IR_CONSTANT)) {
        bool is_less = positive == IF_BELOW ? (uint64_t)a->k < (uint64_t)b->k : a->k < b->k;
        *holds = left == right ? positive == IF_EQUAL || positive == IF_AT_MOST
                               : positive != IF_EQUAL && is_less;
        return true;
    }
    *holds = positive == IF_BELOW;
    if (positive == IF_BELOW) {
        return b->op == IR_CONSTANT && bound_of(ir, left) < (uint64_t)b->k;
    }
    return positive == IF_EQUAL && ir_are_distinct(ir, left, right);
}

bool ir_proves(Ir *ir, Instruction *guard) {
    Ref *in = guard->in;
    in[0] = best_known(ir, in[0]);
    in[1] = best_known(ir, in[1]);
    bool holds = false;
    if (decide(ir, (Condition)guard->k, in[0], in[1], &holds)) {
        ir->impossible |= holds == (guard->k & 1);
        return true;
    }
    return find_like(ir, guard) != 0;
}

static Ref emit_guard(Ir *ir, Instruction guard) {
    if (ir_proves(ir, &guard)) {
        return 0;
    }
    if (guard.k == IF_EQUAL && ir_is_constant(ir, guard.in[1]) &&
        ir->code[guard.in[1]].type == IR_INT) {
        ir->code[guard.in[0]].known = guard.in[1];
    }
    return ir_append(ir, guard);
}

Ref ir_emit(Ir *ir, Instruction instruction) {
    switch (instruction.op) {
    case IR_GUARD:
        return emit_guard(ir, instruction);
    case IR_LOAD:
        return ir_load(ir, instruction);
    case IR_STORE:
        ir_store(ir, instruction);
        return 0;
    case IR_CALL:
        return helpers[instruction.k].traits & HELPER_PURE ? share(ir, instruction)
                                                           : ir_append(ir, instruction);
    default:
        break;
    }
    if (!(ir_traits[instruction.op] & TRAIT_PURE)) {
        return ir_append(ir, instruction);
    }
    instruction.in[0] = best_known(ir, instruction.in[0]);
    instruction.in[1] = best_known(ir, instruction.in[1]);
    Ref simpler = fold(ir, &instruction);
    return simpler ? simpler : share(ir, instruction);
}
