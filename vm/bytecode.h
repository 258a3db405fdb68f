/* The instruction set.
 *
 * Code is a run of 64-bit words. An instruction's first word holds its opcode and the operands a, b
 * and c; further words (w1, w2, ...) hold a constant, a jump or an inline cache. R[x] is a
 * register, written as its byte offset from the frame's base, and base[-1] is the running closure.
 * U[x] is the cell of upvalue x. Constants lie in the code itself: their strings never move.
 *
 * Invariants that the code generator keeps:
 * - Before each instruction, registers 0 to Position.live - 1 hold valid values and no other is
 *   read. That count is the frame's reference map, and a metamethod's frame is pushed just above.
 * - Only FOR_LOOP, ITERATE, ITERATE_LOOP and LOOP jump backwards. Their c is a counter for jit_hot.
 * - A local that a closure captures lives in a Cell from its declaration on, and its register holds
 *   the cell. Nothing points into a stack, so there are no open upvalues.
 * - An instruction marked "open" takes all values up to Vm.top, which the one before it has set.
 */
#ifndef VM_BYTECODE_H
#define VM_BYTECODE_H

#include "vm/number.h"

typedef union Code {
    struct {
        uint16_t op;
        uint16_t a;
        uint16_t b;
        uint16_t c;
    };
    struct {
        int32_t jump; /* in bytes, from the instruction's first word */
        int32_t immediate;
    };
    uint16_t list[4]; /* registers, for NEW_TABLE and CONCAT_MANY */
    Payload constant;
    const Shape *shape;
    Proto *proto;
} Code;

/* X(name, words). Lists of registers come on top of those words; see instruction_length. */
#define OPCODES(X)                                                                                 \
    X(LINE, 1)         /* nothing: a line with no other instruction has it, for hooks to see */    \
    X(MOVE, 1)         /* R[a] = R[b] */                                                           \
    X(MOVE_TWO, 1)     /* R[a] = R[b]; R[a+1] = R[c] */                                            \
    X(LOAD, 2)         /* R[a] = the constant with tag b and payload w1 */                         \
    X(LOAD_NIL, 1)     /* b registers from R[a] = nil */                                           \
    X(NEW_CELL, 1)     /* R[a] = a cell that holds R[b] */                                         \
    X(GET_CELL, 1)     /* R[a] = contents of R[b] */                                               \
    X(SET_CELL, 1)     /* contents of R[a] = R[b] */                                               \
    X(GET_UPVALUE, 1)  /* R[a] = U[b] */                                                           \
    X(SET_UPVALUE, 1)  /* U[a] = R[b] */                                                           \
    X(GET_FIELD, 3)    /* R[a] = R[b][w1]; shape w2 has that field at byte offset c */             \
    X(GET_UP_FIELD, 3) /* R[a] = U[b][w1]; cached likewise */                                      \
    X(GET_METHOD, 3)   /* R[a+1] = R[b]; R[a] = R[b][w1]; cached likewise */                       \
    X(GET_INDEX, 1)    /* R[a] = R[b][R[c]] */                                                     \
    X(GET_ELEMENT, 1)  /* R[a] = R[b][c] */                                                        \
    X(SET_FIELD, 3)    /* R[a][w1] = R[b]; w2 is the shape after the store, c the offset */        \
    X(SET_FIELD_K, 4)  /* the same, of the constant with tag b and payload w3 */                   \
    X(SET_INDEX, 1)    /* R[a][R[c]] = R[b] */                                                     \
    X(SET_INDEX_K, 2)  /* R[a][R[c]] = the constant with tag b and payload w1 */                   \
    X(SET_ELEMENT, 1)  /* R[a][c] = R[b] */                                                        \
    X(NEW_EMPTY, 1)    /* R[a] = {} */                                                             \
    X(NEW_TABLE, 2)    /* R[a] = table of shape w1; the list has b fields, then c elements */      \
    X(SET_LIST, 2)     /* R[a][w1.immediate + 1 ...] = c registers from R[b], or open */           \
    X(ADD, 1)          /* R[a] = R[b] + R[c], and so on, in the order of Operator */               \
    X(SUB, 1)                                                                                      \
    X(MUL, 1)                                                                                      \
    X(MOD, 1)                                                                                      \
    X(POW, 1)                                                                                      \
    X(DIV, 1)                                                                                      \
    X(IDIV, 1)                                                                                     \
    X(BAND, 1)                                                                                     \
    X(BOR, 1)                                                                                      \
    X(BXOR, 1)                                                                                     \
    X(SHL, 1)                                                                                      \
    X(SHR, 1)                                                                                      \
    X(NEGATE, 1) /* R[a] = -R[b] */                                                                \
    X(BNOT, 1)   /* R[a] = ~R[b] */                                                                \
    X(ADD_I, 2)  /* R[a] = R[b] + integer w1, and so on; c: the source had w1 first */             \
    X(SUB_I, 2)                                                                                    \
    X(MUL_I, 2)                                                                                    \
    X(MOD_I, 2) /* w1 > 0 */                                                                       \
    X(POW_I, 2)                                                                                    \
    X(DIV_I, 2)                                                                                    \
    X(IDIV_I, 2) /* w1 > 0 */                                                                      \
    X(BAND_I, 2)                                                                                   \
    X(BOR_I, 2)                                                                                    \
    X(BXOR_I, 2)                                                                                   \
    X(SHL_I, 2) /* 0 <= w1 < 64 */                                                                 \
    X(SHR_I, 2) /* 0 <= w1 < 64 */                                                                 \
    X(ADD_F, 2) /* R[a] = R[b] + float w1, and so on; c as for ADD_I */                            \
    X(SUB_F, 2)                                                                                    \
    X(MUL_F, 2)                                                                                    \
    X(DIV_F, 2)                                                                                    \
    X(NOT, 1)         /* R[a] = not R[b] */                                                        \
    X(LENGTH, 1)      /* R[a] = #R[b] */                                                           \
    X(CONCAT, 1)      /* R[a] = R[b] .. R[c] */                                                    \
    X(CONCAT_MANY, 2) /* if all b listed are text or numbers: R[a] = their join, and jump */       \
    X(JUMP, 2)        /* jump forwards by w1.jump, as all below do */                              \
    X(IF_TRUE, 2)     /* jump if R[a] is truthy */                                                 \
    X(IF_FALSE, 2)    /* jump unless R[a] is truthy */                                             \
    X(IF_TAG, 2)      /* jump if (R[a] has tag b) == c */                                          \
    X(IF_EQ, 2)       /* jump if (R[a] == R[b]) == c */                                            \
    X(IF_LT, 2)                                                                                    \
    X(IF_LE, 2)                                                                                    \
    X(IF_EQ_I, 2) /* jump if (R[a] == w1.immediate) == c; b: the constant's tag */                 \
    X(IF_LT_I, 2)                                                                                  \
    X(IF_LE_I, 2)                                                                                  \
    X(IF_GT_I, 2)                                                                                  \
    X(IF_GE_I, 2)                                                                                  \
    X(IF_EQ_S, 3)         /* jump if (R[a] == string w2) == c */                                   \
    X(LOOP, 2)            /* back-edge that carries the registers below R[a] */                    \
    X(FOR_PREPARE, 2)     /* R[a...] = index, limit, step; jump if the loop is empty */            \
    X(FOR_LOOP, 2)        /* step and jump back; an integer loop's limit is its last index */      \
    X(ITERATE_PREPARE, 2) /* R[a...] = iterator, state, control, closing value; jump to ITERATE */ \
    X(ITERATE, 2)         /* back-edge; with a cursor in R[a+3] sets b variables and jumps back or \
                             skips the next two instructions, else copies R[a...] for the CALL */  \
    X(ITERATE_LOOP, 2)    /* if R[a+4] is not nil: R[a+2] = R[a+4] and jump back */                \
    X(CALL, 1)            /* c results (or CODE_OPEN) from R[a] = R[a](b arguments) */             \
    X(CALL_OPEN, 1)       /* the same, open */                                                     \
    X(TAIL_CALL, 1) /* return R[a](b arguments, or open); RETURN_OPEN follows, for natives */      \
    X(RETURN_NONE, 1)                                                                              \
    X(RETURN_ONE, 1)  /* return R[a] */                                                            \
    X(RETURN, 1)      /* return b registers from R[a] */                                           \
    X(RETURN_OPEN, 1) /* return from R[a], open */                                                 \
    X(VARARG, 1)      /* c registers (or CODE_OPEN) from R[a] = ... */                             \
    X(CLOSURE, 2)     /* R[a] = a closure of prototype w1 */                                       \
    X(MARK_CLOSE, 1)  /* R[a] is to be closed */                                                   \
    X(CLOSE, 1)       /* close R[a] if it was marked */                                            \
    X(PACK, 1)        /* RETURN_OPEN if nothing is to be closed, else R[a] = the open values */    \
    X(UNPACK, 1)      /* the inverse */

typedef enum Opcode {
#define X(name, words) OP_##name,
    OPCODES(X)
#undef X
    OPCODE_COUNT
} Opcode;

enum {
    CODE_OPEN = 0xFFF, /* as a count: however many there are */
    MAX_REGISTERS = 1000,
    REGISTER_SIZE = sizeof(Value),
};

/* In words. */
static inline uint32_t instruction_length(const Code *instruction) {
    static const uint8_t lengths[] = {
#define X(name, words) words,
        OPCODES(X)
#undef X
    };
    uint32_t listed = 0;
    if (instruction->op == OP_NEW_TABLE || instruction->op == OP_CONCAT_MANY) {
        listed = (uint32_t)instruction->b + instruction->c;
    }
    return lengths[instruction->op] + (listed + 3) / 4;
}

/* Whether it takes the values that the one before has left, up to vm->top. */
static inline bool instruction_is_open(const Code *pc) {
    return pc->op == OP_CALL_OPEN || pc->op == OP_RETURN_OPEN || pc->op == OP_PACK ||
           (pc->op == OP_TAIL_CALL && pc->b == CODE_OPEN) ||
           (pc->op == OP_SET_LIST && pc->c == CODE_OPEN);
}

static inline bool opcode_transfers(Opcode op) {
    return op >= OP_CALL && op <= OP_RETURN_OPEN;
}

/* Of an instruction from ADD to DIV_F. */
static inline Operator opcode_operator(Opcode op) {
    if (op >= OP_ADD_F) {
        return op == OP_DIV_F ? OPERATOR_DIV : (Operator)(op - OP_ADD_F);
    }
    return (Operator)(op - (op >= OP_ADD_I ? OP_ADD_I : OP_ADD));
}

/* The registers that NEW_TABLE or CONCAT_MANY lists. */
VM_INLINE const uint16_t *instruction_list(const Code *instruction) {
    return (const uint16_t *)(instruction + 2);
}

VM_INLINE Code *instruction_target(Code *instruction) {
    return (Code *)((char *)instruction + instruction[1].jump);
}

#endif
