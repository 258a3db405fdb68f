/* Encoding x86-64 instructions. Registers are numbered as the processor does, and the SSE ones
 * from XMM0 on, so that a register is also a Location. */
#ifndef VM_JIT_X86_64_ENCODE_H
#define VM_JIT_X86_64_ENCODE_H

#include "vm/jit/trace.h"

/* RAX, RCX, XMM14 and XMM15 hold nothing from one IR instruction to the next. */
typedef enum Register {
    RAX,
    RCX,
    RDX,
    RBX,
    RSP,
    RBP,
    RSI,
    RDI,
    R8,
    R9,
    R10,
    R11,
    R12,
    R13,
    R14,
    R15,
    XMM0,
    XMM14 = XMM0 + 14,
    XMM15,
    NO_REGISTER,
    WINDOW_REGISTER = RBX,
    MUTATOR_REGISTER = R15,
} Register;

/* A register, memory at base + (index << shift) + offset, or memory within the Machine. */
typedef struct Rm {
    const void *absolute;
    int32_t offset;
    uint8_t reg;
    uint8_t base;
    uint8_t index;
    uint8_t shift;
} Rm;

/* Up to three opcode bytes, a prefix above them, and the flags below. */
typedef enum Encoding {
    WIDE = 1 << 28,
    BYTE_REGISTER = 1 << 29,
    PREFIX_66 = 1 << 24,
    PREFIX_F2 = 2 << 24,
    X_ADD = WIDE | 0x03,
    X_OR = WIDE | 0x0B,
    X_OR32 = 0x0B,
    X_AND = WIDE | 0x23,
    X_SUB = WIDE | 0x2B,
    X_XOR = WIDE | 0x33,
    X_XOR32 = 0x33,
    X_CMP = WIDE | 0x3B,
    X_CMP_TO = WIDE | 0x39, /* the Rm is the left operand */
    X_TEST = WIDE | 0x85,
    X_IMUL = WIDE | 0x0FAF,
    X_LEA = WIDE | 0x8D,
    X_LOAD = WIDE | 0x8B,
    X_LOAD_U8 = 0x0FB6,
    X_LOAD_U16 = 0x0FB7,
    X_LOAD_U32 = 0x8B,
    X_LOAD_I32 = WIDE | 0x63,
    X_STORE = WIDE | 0x89,
    X_STORE8 = BYTE_REGISTER | 0x88,
    X_STORE16 = PREFIX_66 | 0x89,
    X_STORE32 = 0x89,
    X_CMOVL = WIDE | 0x0F4C,
    X_CMOVG = WIDE | 0x0F4F,
    X_UNARY = WIDE | 0xF7, /* these three take an Extension for a register */
    X_SHIFT_CL = WIDE | 0xD3,
    X_BRANCH = 0xFF,
    X_MOVAPS = 0x0F28,
    X_LOAD_FLOAT = PREFIX_F2 | 0x0F10,
    X_STORE_FLOAT = PREFIX_F2 | 0x0F11,
    X_BITS_TO_FLOAT = WIDE | PREFIX_66 | 0x0F6E,
    X_FLOAT_TO_BITS = WIDE | PREFIX_66 | 0x0F7E, /* the Rm is the destination */
    X_CVTSI2SD = WIDE | PREFIX_F2 | 0x0F2A,
    X_CVTTSD2SI = WIDE | PREFIX_F2 | 0x0F2C,
    X_UCOMISD = PREFIX_66 | 0x0F2E,
    X_SQRTSD = PREFIX_F2 | 0x0F51,
    X_ANDPS = 0x0F54,
    X_XORPS = 0x0F57,
    X_ADDSD = PREFIX_F2 | 0x0F58,
    X_MULSD = PREFIX_F2 | 0x0F59,
    X_SUBSD = PREFIX_F2 | 0x0F5C,
    X_MINSD = PREFIX_F2 | 0x0F5D,
    X_DIVSD = PREFIX_F2 | 0x0F5E,
    X_MAXSD = PREFIX_F2 | 0x0F5F,
    X_ROUNDSD = PREFIX_66 | 0x0F3A0B, /* these take an immediate */
    X_SHIFT = WIDE | 0xC1,
    X_IMUL_BY = WIDE | 0x69,
    X_TEST32 = 0xF7,
} Encoding;

typedef enum Extension {
    EXTEND_CALL = 2,
    EXTEND_JUMP = 4,
    EXTEND_NEG = 3,
    EXTEND_MUL = 4,
    EXTEND_DIV = 6,
    EXTEND_SHL = 4,
    EXTEND_SHR = 5,
    EXTEND_SAR = 7,
} Extension;

/* Each is next to its negation. */
typedef enum Cc {
    CC_BELOW = 2,
    CC_NOT_BELOW,
    CC_EQUAL,
    CC_NOT_EQUAL,
    CC_NOT_ABOVE,
    CC_ABOVE,
    CC_SIGN,
    CC_PARITY = 10,
    CC_LESS = 12,
    CC_NOT_LESS,
    CC_NOT_GREATER,
    CC_GREATER,
    CC_ALWAYS,
} Cc;

/* Past MAX_TRACE_BYTES it goes on counting, and writes nothing. */
typedef struct Assembler {
    uint8_t *bytes;
    const uint8_t *origin; /* where they will run */
    uint32_t size;
} Assembler;

VM_INLINE Rm in_register(Register reg) {
    return (Rm){.reg = reg, .base = NO_REGISTER, .index = NO_REGISTER};
}

VM_INLINE Rm at_offset(Register base, int64_t offset) {
    return (Rm){.offset = (int32_t)offset, .reg = NO_REGISTER, .base = base, .index = NO_REGISTER};
}

VM_INLINE Rm at_index(Register base, Register index, uint8_t shift, int32_t offset) {
    return (Rm){.offset = offset, .reg = NO_REGISTER, .base = base, .index = index, .shift = shift};
}

VM_INLINE Rm in_machine(const void *address) {
    return (Rm){.absolute = address, .reg = NO_REGISTER, .base = NO_REGISTER, .index = NO_REGISTER};
}

VM_INLINE bool fits_32_bits(int64_t value) {
    return value == (int32_t)value;
}

void put_byte(Assembler *assembler, uint8_t byte);
void put(Assembler *assembler, Encoding encoding, unsigned reg, Rm rm);
/* The AVX form of a float operation, which leaves its left operand as it is. */
void put_three(Assembler *assembler, Encoding encoding, Register result, Register left, Rm right);
void put_with_immediate(Assembler *assembler, Encoding encoding, unsigned reg, Rm rm,
                        int32_t immediate, int bytes);
/* One of X_ADD to X_CMP, with an immediate for its right operand. */
void put_arithmetic(Assembler *assembler, Encoding encoding, Width width, Rm rm, int32_t immediate);
void put_store_immediate(Assembler *assembler, Width width, Rm rm, int32_t immediate);
/* These two leave the flags alone. A move from memory to memory goes through RCX. */
void put_constant(Assembler *assembler, Register reg, int64_t value);
void put_move(Assembler *assembler, Rm to, Rm from);
void put_call(Assembler *assembler, uintptr_t function); /* through RAX */
void put_push(Assembler *assembler, Register reg);
void put_pop(Assembler *assembler, Register reg);
void put_alignment(Assembler *assembler);
/* Comes first wherever an indirect jump or call arrives. Where branches are not tracked it is a
 * nop. */
void put_landing_pad(Assembler *assembler);

/* Returns the jump's end, which put_target takes if the target is not yet known. */
uint32_t put_jump(Assembler *assembler, Cc cc, const uint8_t *target);
/* Aims an earlier jump at the next instruction. */
/* Removes the last instruction, a conditional jump, and returns its condition. */
Cc take_back_jump(Assembler *assembler);
void put_target(Assembler *assembler, uint32_t jump);

VM_INLINE const uint8_t *here(const Assembler *assembler) {
    return assembler->origin + assembler->size;
}

#endif
