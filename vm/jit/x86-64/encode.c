/* Encoding x86-64 instructions. */
#include "vm/jit/x86-64/encode.h"

#include "vm/jit/target.h"

#include <string.h>

enum {
    LOOP_ALIGNMENT = 32
};

void put_byte(Assembler *assembler, uint8_t byte) {
    if (LIKELY(assembler->size < MAX_TRACE_BYTES)) {
        assembler->bytes[assembler->size] = byte;
    }
    assembler->size++;
}

static void put_number(Assembler *assembler, int64_t value, int bytes) {
    if (LIKELY(assembler->size + sizeof value <= MAX_TRACE_BYTES)) {
        memcpy(assembler->bytes + assembler->size, &value, sizeof value);
    }
    assembler->size += (uint32_t)bytes;
}

static unsigned high_bit(unsigned reg) {
    return reg >> 3 & 1;
}

static void put_operand(Assembler *assembler, unsigned reg, Rm rm, int immediate_bytes) {
    unsigned middle = (reg & 7) << 3;
    if (rm.reg != NO_REGISTER) {
        put_byte(assembler, (uint8_t)(0xC0 | middle | (rm.reg & 7)));
        return;
    }
    if (rm.absolute) {
        put_byte(assembler, (uint8_t)(middle | RBP));
        put_number(assembler,
                   (const uint8_t *)rm.absolute - (here(assembler) + 4 + immediate_bytes), 4);
        return;
    }
    int bytes = rm.offset == 0 && (rm.base & 7) != RBP ? 0 : rm.offset == (int8_t)rm.offset ? 1 : 4;
    unsigned mode = bytes == 4 ? 0x80 : (unsigned)bytes << 6;
    if (rm.index == NO_REGISTER && (rm.base & 7) != RSP) {
        put_byte(assembler, (uint8_t)(mode | middle | (rm.base & 7)));
    } else {
        unsigned index = rm.index == NO_REGISTER ? RSP : rm.index & 7U;
        put_byte(assembler, (uint8_t)(mode | middle | RSP));
        put_byte(assembler, (uint8_t)((unsigned)rm.shift << 6 | index << 3 | (rm.base & 7)));
    }
    put_number(assembler, rm.offset, bytes);
}

void put_with_immediate(Assembler *assembler, Encoding encoding, unsigned reg, Rm rm,
                        int32_t immediate, int bytes) {
    if (encoding & (PREFIX_66 | PREFIX_F2)) {
        put_byte(assembler, encoding & PREFIX_66 ? 0x66 : 0xF2);
    }
    unsigned rex = (encoding & WIDE ? 8 : 0) | high_bit(reg) << 2 | high_bit(rm.index) << 1 |
                   high_bit(rm.reg) | high_bit(rm.base);
    if (rex != 0 || (encoding & BYTE_REGISTER)) {
        put_byte(assembler, (uint8_t)(0x40 | rex));
    }
    for (int shift = encoding & 0xFF0000 ? 16 : encoding & 0xFF00 ? 8 : 0; shift >= 0; shift -= 8) {
        put_byte(assembler, (uint8_t)(encoding >> shift));
    }
    put_operand(assembler, reg, rm, bytes);
    put_number(assembler, immediate, bytes);
}

void put_three(Assembler *assembler, Encoding encoding, Register result, Register left, Rm right) {
    const unsigned extensions = high_bit(result) << 2 | high_bit(right.index) << 1 |
                                high_bit(right.reg) | high_bit(right.base);
    put_byte(assembler, 0xC4);
    put_byte(assembler, (uint8_t)(~extensions << 5 | 1));
    put_byte(assembler, (uint8_t)((~left & 15) << 3 | (encoding & PREFIX_F2 ? 3 : 0)));
    put_byte(assembler, (uint8_t)encoding);
    put_operand(assembler, result, right, 0);
}

void put(Assembler *assembler, Encoding encoding, unsigned reg, Rm rm) {
    put_with_immediate(assembler, encoding, reg, rm, 0, 0);
}

static const struct {
    Encoding size;
    int bytes;
} widths[] = {
    [WIDTH_WORD] = {WIDE, 4}, [WIDTH_U8] = {0, 1},  [WIDTH_U16] = {PREFIX_66, 2},
    [WIDTH_U32] = {0, 4},     [WIDTH_I32] = {0, 4}, [WIDTH_PAIR] = {WIDE, 4},
};

void put_arithmetic(Assembler *assembler, Encoding encoding, Width width, Rm rm,
                    int32_t immediate) {
    bool is_short = immediate == (int8_t)immediate;
    unsigned opcode = width == WIDTH_U8 ? 0x80 : is_short ? 0x83 : 0x81;
    put_with_immediate(assembler, widths[width].size | opcode, encoding >> 3 & 7, rm, immediate,
                       is_short ? 1 : widths[width].bytes);
}

void put_store_immediate(Assembler *assembler, Width width, Rm rm, int32_t immediate) {
    put_with_immediate(assembler, widths[width].size | (width == WIDTH_U8 ? 0xC6 : 0xC7), 0, rm,
                       immediate, widths[width].bytes);
}

/* An instruction that has its register in its opcode. */
static void put_short(Assembler *assembler, unsigned opcode, Register reg, bool is_wide) {
    if (is_wide || high_bit(reg)) {
        put_byte(assembler, (uint8_t)(0x40 | (is_wide ? 8 : 0) | high_bit(reg)));
    }
    put_byte(assembler, (uint8_t)(opcode | (reg & 7)));
}

void put_constant(Assembler *assembler, Register reg, int64_t value) {
    if (value < 0 && fits_32_bits(value)) {
        put_store_immediate(assembler, WIDTH_WORD, in_register(reg), (int32_t)value);
        return;
    }
    bool is_wide = (uint64_t)value > UINT32_MAX;
    put_short(assembler, 0xB8, reg, is_wide);
    put_number(assembler, value, is_wide ? 8 : 4);
}

void put_move(Assembler *assembler, Rm to, Rm from) {
    if (to.reg == NO_REGISTER && from.reg == NO_REGISTER) {
        put(assembler, X_LOAD, RCX, from);
        from = in_register(RCX);
    }
    if (to.reg == from.reg) {
        return;
    }
    if (to.reg == NO_REGISTER) {
        put(assembler, from.reg >= XMM0 ? X_STORE_FLOAT : X_STORE, from.reg, to);
    } else if (from.reg == NO_REGISTER) {
        put(assembler, to.reg >= XMM0 ? X_LOAD_FLOAT : X_LOAD, to.reg, from);
    } else if (to.reg >= XMM0) {
        put(assembler, from.reg >= XMM0 ? X_MOVAPS : X_BITS_TO_FLOAT, to.reg, from);
    } else {
        put(assembler, from.reg >= XMM0 ? X_FLOAT_TO_BITS : X_STORE, from.reg, to);
    }
}

void put_call(Assembler *assembler, uintptr_t function) {
    const int64_t distance = (int64_t)(function - (uintptr_t)(here(assembler) + 5));
    if (fits_32_bits(distance)) {
        put_byte(assembler, 0xE8);
        put_number(assembler, distance, 4);
        return;
    }
    put_constant(assembler, RAX, (int64_t)function);
    put(assembler, X_BRANCH, EXTEND_CALL, in_register(RAX));
}

void put_push(Assembler *assembler, Register reg) {
    put_short(assembler, 0x50, reg, false);
}

void put_pop(Assembler *assembler, Register reg) {
    put_short(assembler, 0x58, reg, false);
}

/* A nop may have several prefixes. */
void put_alignment(Assembler *assembler) {
    while ((uintptr_t)here(assembler) % LOOP_ALIGNMENT != 0) {
        bool is_last = (uintptr_t)here(assembler) % 4 == 3;
        put_byte(assembler, is_last ? 0x90 : 0x66);
    }
}

void put_landing_pad(Assembler *assembler) {
    put_number(assembler, 0xFA1E0FF3, 4); /* endbr64 */
}

uint32_t put_jump(Assembler *assembler, Cc cc, const uint8_t *target) {
    if (cc != CC_ALWAYS) {
        put_byte(assembler, 0x0F);
    }
    put_byte(assembler, cc == CC_ALWAYS ? 0xE9 : (uint8_t)(0x80 | cc));
    put_number(assembler, target ? target - (here(assembler) + 4) : 0, 4);
    return assembler->size;
}

Cc take_back_jump(Assembler *assembler) {
    assembler->size -= 6;
    return assembler->size + 1 < MAX_TRACE_BYTES ? assembler->bytes[assembler->size + 1] & 15
                                                 : CC_EQUAL;
}

void put_target(Assembler *assembler, uint32_t jump) {
    if (assembler->size <= MAX_TRACE_BYTES) {
        target_aim_jump(assembler->bytes + jump, assembler->bytes + assembler->size);
    }
}
