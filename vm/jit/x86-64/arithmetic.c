/* Machine code for arithmetic and for guards. */
#include "vm/jit/x86-64/generator.h"

enum {
    ROUND_DOWN = 9, /* roundsd's modes, with no exception for an inexact result */
    ROUND_UP = 10,
};

bool target_can_fuse(const Ir *ir, Ref ref, const Instruction *user) {
    const Instruction *load = &ir->code[ref];
    const Instruction *other = &ir->code[user->in[user->in[0] == ref]];
    bool is_word = load->width == WIDTH_WORD || load->width == WIDTH_PAIR;
    if (user->op != IR_GUARD) {
        return is_word && user->in[1] == ref &&
               (user->op <= IR_MUL || (user->op == IR_DIV && user->type == IR_FLOAT));
    }
    return is_word
               ? !(other->flags & IS_FUSED)
               : (user->k <= IF_NOT_EQUAL || (user->k >= IF_BELOW && load->width != WIDTH_I32)) &&
                     other->op == IR_CONSTANT && (uint64_t)other->k <= INT8_MAX;
}

static bool reads(Rm rm, Register reg) {
    return rm.reg == reg || rm.base == reg || rm.index == reg;
}

static Register home_of(const Generator *generator, Ref ref) {
    Location location = generator->ir->code[ref].at[generator->region];
    return location < FIRST_SPILL ? (Register)location : NO_REGISTER;
}

/* result = left, and then result `encoding`= right. */
static void two_address(Generator *generator, Encoding encoding, Ref left, Rm right,
                        Register scratch) {
    Register result = result_register(generator, scratch);
    if (reads(right, result) && home_of(generator, left) != result) {
        result = scratch;
    }
    copy_to(generator, result, left);
    put(&generator->assembler, encoding, result, right);
    set_result(generator, result);
}

static void with_immediate(Generator *generator, Encoding encoding, Ref left, int32_t immediate) {
    Assembler *assembler = &generator->assembler;
    Register result = result_register(generator, RCX);
    if (encoding == X_IMUL) {
        put_with_immediate(assembler, X_IMUL_BY, result, rm_of(generator, left), immediate, 4);
    } else if (encoding == X_ADD && home_of(generator, left) != result) {
        put(assembler, X_LEA, result, at_offset(register_of(generator, left, RCX), immediate));
    } else {
        copy_to(generator, result, left);
        put_arithmetic(assembler, encoding, WIDTH_WORD, in_register(result), immediate);
    }
    set_result(generator, result);
}

static void generate_shift(Generator *generator, const Instruction *shift) {
    Extension kind = shift->op == IR_SHL   ? EXTEND_SHL
                     : shift->op == IR_SHR ? EXTEND_SHR
                                           : EXTEND_SAR;
    Register result = result_register(generator, RAX);
    bool is_constant = ir_is_constant(generator->ir, shift->in[1]);
    if (!is_constant) {
        copy_to(generator, RCX, shift->in[1]);
    }
    copy_to(generator, result, shift->in[0]);
    put_with_immediate(&generator->assembler, is_constant ? X_SHIFT : X_SHIFT_CL, kind,
                       in_register(result), (int32_t)generator->ir->code[shift->in[1]].k & 63,
                       is_constant);
    set_result(generator, result);
}

/* Both use RDX. */
static void generate_wide(Generator *generator, const Instruction *instruction) {
    Assembler *assembler = &generator->assembler;
    uint32_t saved = registers_at_risk(generator, generator->ref + 1) & 1U << RDX;
    save_registers(generator, saved);
    copy_to(generator, RCX, instruction->in[1]);
    copy_to(generator, RAX, instruction->in[0]);
    if (instruction->op == IR_DIV) {
        put(assembler, X_XOR32, RDX, in_register(RDX));
    }
    put(assembler, X_UNARY, instruction->op == IR_DIV ? EXTEND_DIV : EXTEND_MUL, in_register(RCX));
    set_result(generator, instruction->op == IR_DIV ? RAX : RDX);
    restore_registers(generator, saved);
}

static void generate_integer(Generator *generator, const Instruction *instruction) {
    static const Encoding encodings[IR_OP_COUNT] = {
        [IR_ADD] = X_ADD, [IR_SUB] = X_SUB, [IR_MUL] = X_IMUL,
        [IR_AND] = X_AND, [IR_OR] = X_OR,   [IR_XOR] = X_XOR,
    };
    Assembler *assembler = &generator->assembler;
    IrOp op = instruction->op;
    Ref left = instruction->in[0];
    Ref right = instruction->in[1];
    Register result = result_register(generator, RCX);
    if (op >= IR_SHL && op <= IR_SAR) {
        generate_shift(generator, instruction);
    } else if (op == IR_DIV || op == IR_MUL_HIGH) {
        generate_wide(generator, instruction);
    } else if (op == IR_MIN || op == IR_MAX) {
        copy_to(generator, RAX, left);
        put(assembler, X_CMP, RAX, rm_of(generator, right));
        put(assembler, op == IR_MIN ? X_CMOVG : X_CMOVL, RAX, rm_of(generator, right));
        set_result(generator, RAX);
    } else if (is_immediate(generator, right)) {
        with_immediate(generator, encodings[op], left, (int32_t)generator->ir->code[right].k);
    } else if ((ir_traits[op] & TRAIT_COMMUTES) && home_of(generator, right) == result) {
        two_address(generator, encodings[op], right, rm_of(generator, left), RCX);
    } else {
        two_address(generator, encodings[op], left, rm_of(generator, right), RCX);
    }
}

static void generate_float(Generator *generator, const Instruction *instruction) {
    static const Encoding encodings[IR_OP_COUNT] = {
        [IR_ADD] = X_ADDSD, [IR_SUB] = X_SUBSD, [IR_MUL] = X_MULSD, [IR_DIV] = X_DIVSD,
        [IR_AND] = X_ANDPS, [IR_XOR] = X_XORPS, [IR_MIN] = X_MINSD, [IR_MAX] = X_MAXSD,
    };
    /* In memory, a bitwise operand would have to be 16 bytes. */
    bool is_bitwise = instruction->op == IR_AND || instruction->op == IR_XOR;
    Rm right = is_bitwise ? in_register(register_of(generator, instruction->in[1], XMM14))
                          : rm_of(generator, instruction->in[1]);
    if (!__builtin_cpu_supports("avx")) {
        two_address(generator, encodings[instruction->op], instruction->in[0], right, XMM15);
        return;
    }
    Register result = result_register(generator, XMM15);
    put_three(&generator->assembler, encodings[instruction->op], result,
              register_of(generator, instruction->in[0], XMM15), right);
    set_result(generator, result);
}

/* An SSE result is written whole first, so that it does not wait for its register's old value. */
static void generate_unary(Generator *generator, const Instruction *instruction) {
    Assembler *assembler = &generator->assembler;
    Ref operand = instruction->in[0];
    Register result = result_register(generator, instruction->type == IR_FLOAT ? XMM15 : RAX);
    if (instruction->op == IR_NARROW) {
        put(assembler, X_LOAD_I32, result, rm_of(generator, operand));
    } else if (instruction->op != IR_CONVERT) {
        copy_to(generator, result, operand);
    } else if (instruction->type == IR_INT) {
        put(assembler, X_CVTTSD2SI, result, rm_of(generator, operand));
    } else {
        put(assembler, X_XORPS, result, in_register(result));
        put(assembler, X_CVTSI2SD, result, rm_of(generator, operand));
    }
    if (instruction->op == IR_SQRT) {
        put(assembler, X_SQRTSD, result, in_register(result));
    } else if (instruction->op == IR_FLOOR || instruction->op == IR_CEIL) {
        put_with_immediate(assembler, X_ROUNDSD, result, in_register(result),
                           instruction->op == IR_FLOOR ? ROUND_DOWN : ROUND_UP, 1);
    }
    set_result(generator, result);
}

void generate_arithmetic(Generator *generator) {
    const Instruction *instruction = current(generator);
    if (instruction->op > IR_MAX) {
        generate_unary(generator, instruction);
    } else if (instruction->type == IR_FLOAT) {
        generate_float(generator, instruction);
    } else {
        generate_integer(generator, instruction);
    }
}

/* An unordered comparison sets the flags for equal, below and parity. */
static void guard_floats(Generator *generator, const Instruction *guard) {
    Assembler *assembler = &generator->assembler;
    Register right = register_of(generator, guard->in[1], XMM15);
    put(assembler, X_UCOMISD, right, rm_of(generator, guard->in[0]));
    if (guard->k == IF_EQUAL) {
        exit_if(generator, CC_NOT_EQUAL);
        exit_if(generator, CC_PARITY);
    } else if (guard->k == IF_NOT_EQUAL) {
        uint32_t unordered = put_jump(assembler, CC_PARITY, NULL);
        exit_if(generator, CC_EQUAL);
        put_target(assembler, unordered);
    } else {
        Cc fails = guard->k <= IF_NOT_LESS ? CC_NOT_ABOVE : CC_BELOW;
        exit_if(generator, fails ^ (guard->k & 1));
    }
}

static void guard_integers(Generator *generator, const Instruction *guard) {
    static const Cc holds[2][4] = {{CC_EQUAL, CC_LESS, CC_NOT_GREATER, CC_BELOW},
                                   {CC_EQUAL, CC_GREATER, CC_NOT_LESS, CC_ABOVE}};
    Assembler *assembler = &generator->assembler;
    const Ir *ir = generator->ir;
    bool is_swapped = ir_is_constant(ir, guard->in[0]);
    Ref left = guard->in[is_swapped];
    Ref right = guard->in[!is_swapped];
    Rm rm = rm_of(generator, left);
    if (rm.reg != NO_REGISTER && ir_is(ir, right, 0)) {
        put(assembler, X_TEST, rm.reg, rm);
    } else if (is_immediate(generator, right)) {
        Width width = ir->code[left].flags & IS_FUSED ? ir->code[left].width : WIDTH_WORD;
        put_arithmetic(assembler, X_CMP, width, rm, (int32_t)ir->code[right].k);
    } else if (rm.reg != NO_REGISTER) {
        put(assembler, X_CMP, rm.reg, rm_of(generator, right));
    } else {
        put(assembler, X_CMP_TO, register_of(generator, right, RCX), rm);
    }
    exit_if(generator, holds[is_swapped][guard->k / 2] ^ !(guard->k & 1));
}

void generate_guard(Generator *generator) {
    const Instruction *guard = current(generator);
    if (generator->jit->options.forced_exits != 0) {
        put_arithmetic(&generator->assembler, X_SUB, WIDTH_WORD,
                       in_machine(&generator->jit->machine->guards_to_pass), 1);
        exit_if(generator, CC_SIGN);
    }
    if (generator->ir->code[guard->in[0]].type == IR_FLOAT) {
        guard_floats(generator, guard);
    } else {
        guard_integers(generator, guard);
    }
}
