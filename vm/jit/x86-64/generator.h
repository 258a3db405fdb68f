/* Turning a trace's IR into machine code, in one pass.
 *
 * Every trace runs in the one native frame that Stubs.enter makes, and never moves the stack
 * pointer, so traces jump into each other freely and a shadow stack stays in step. An instruction's
 * result may have been given the register of any operand that it is the last to use. */
#ifndef VM_JIT_X86_64_GENERATOR_H
#define VM_JIT_X86_64_GENERATOR_H

#include "vm/jit/helpers.h"
#include "vm/jit/target.h"
#include "vm/jit/x86-64/encode.h"

/* A jump to an instruction's slow path, which comes after the trace. */
typedef struct Detour {
    uint32_t jump;
    uint32_t taken; /* of an allocation: where it goes on with its memory in RAX */
    uint32_t back;
    uint32_t live; /* registers */
    Ref ref;
} Detour;

enum {
    MAX_EXIT_JUMPS = 3 * MAX_INSTRUCTIONS
};

typedef struct Generator {
    Assembler assembler;
    Jit *jit;
    Trace *trace;
    const Ir *ir;
    Ref (*ends)[2];
    Ref ref; /* being generated */
    int region;
    uint32_t slow_count;
    uint32_t jump_count;
    Ref owners[FIRST_SPILL];
    const uint64_t *pooled[MAX_INSTRUCTIONS]; /* constants */
    uint16_t first_jumps[MAX_SNAPSHOTS];
    Detour slow_paths[MAX_INSTRUCTIONS];
    struct {
        uint32_t jump;
        uint16_t next;
    } jumps[MAX_EXIT_JUMPS + 1];
} Generator;

#define OF_MUTATOR(name) at_offset(MUTATOR_REGISTER, NEAP_ABI_MUTATOR_##name)

VM_INLINE const Instruction *current(const Generator *generator) {
    return &generator->ir->code[generator->ref];
}

/* values.c */
Rm rm_at(const Generator *generator, Location location);
/* Where a value can be read. A fused load's address may take RAX. */
Rm rm_of(Generator *generator, Ref ref);
/* A load's or a store's address, which may take RAX and, if `may_take_rcx`, RCX. */
Rm address_of(Generator *generator, const Instruction *access, bool may_take_rcx);
bool is_immediate(const Generator *generator, Ref ref);
void copy_to(Generator *generator, Register reg, Ref ref);
/* The value's register, or `scratch` once it has been put there. */
Register register_of(Generator *generator, Ref ref, Register scratch);
Register result_register(const Generator *generator, Register scratch);
void set_result(Generator *generator, Register reg);

/* One of several moves that happen at once. It is from `constant`, unless that is none. */
typedef struct Move {
    Location to;
    Location from;
    Ref constant;
} Move;

Move move_of(const Generator *generator, Location to, Ref ref);
void move_all(Generator *generator, Move *moves, uint32_t count);
/* The registers whose values are needed at or after `position`, and those that a call would lose.
 */
uint32_t registers_in_use(const Generator *generator, Ref position);
uint32_t registers_at_risk(const Generator *generator, Ref position);
void save_registers(Generator *generator, uint32_t registers);
void restore_registers(Generator *generator, uint32_t registers);

/* generate.c */
void exit_if(Generator *generator, Cc cc);
void slow_path_if(Generator *generator, Cc cc, Ref needed_from);

/* arithmetic.c */
void generate_arithmetic(Generator *generator);
void generate_guard(Generator *generator);

/* runtime.c: libneap's recipes, and the ends of traces. */
void generate_allocation(Generator *generator);
void generate_barrier(Generator *generator);
void generate_slow_path(Generator *generator, const Detour *detour);
void generate_control(Generator *generator);

#endif
