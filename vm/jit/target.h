/* What the compiler asks of the machine that it compiles for. x86-64/ is the one answer. */
#ifndef VM_JIT_TARGET_H
#define VM_JIT_TARGET_H

#include "vm/jit/trace.h"

enum {
    TARGET_PAGE_BYTES = 4096,
    TARGET_JUMP_BYTES = 4, /* that target_aim_jump writes */
};

/* Sets of Locations. */
extern const uint32_t target_int_registers;
extern const uint32_t target_float_registers;
extern const uint32_t target_kept_by_calls;

bool target_is_usable(void);

/* Whether `user` can do the load `ref`, which is one of its operands, itself. */
bool target_can_fuse(const Ir *ir, Ref ref, const Instruction *user);

/* These two write to the draft, for the end of the code, and return the size. */
size_t target_generate_stubs(Jit *jit);
size_t target_generate(Jit *jit, Trace *trace, Ref (*ends)[2]);

void target_aim_jump(uint8_t *end, const void *target);

/* The DWARF call frame instructions that hold from Stubs.framed on. */
typedef struct FrameRules {
    uint8_t return_register;
    uint8_t count;
    uint8_t instructions[22];
} FrameRules;

extern const FrameRules target_frame_rules;

const char *target_register_name(Location reg);
void target_disassemble(FILE *stream, const uint8_t *code, size_t bytes, const void *origin);

#endif
