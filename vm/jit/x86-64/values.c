/* Finding and moving the values of a trace. */
#include "vm/jit/x86-64/generator.h"

Rm rm_at(const Generator *generator, Location location) {
    return location < FIRST_SPILL ? in_register((Register)location)
                                  : in_machine(&generator->jit->machine->words[location]);
}

static Location location_of(const Generator *generator, Ref ref) {
    const Instruction *instruction = &generator->ir->code[ref];
    if (instruction->op == IR_BASE || instruction->op == IR_MUTATOR) {
        return instruction->op == IR_BASE ? WINDOW_REGISTER : MUTATOR_REGISTER;
    }
    return instruction->at[generator->region];
}

Rm rm_of(Generator *generator, Ref ref) {
    const Instruction *instruction = &generator->ir->code[ref];
    if (instruction->flags & IS_FUSED) {
        return address_of(generator, instruction, false);
    }
    if (instruction->op != IR_CONSTANT) {
        return rm_at(generator, location_of(generator, ref));
    }
    if (!generator->pooled[ref]) {
        uint64_t *word = &generator->jit->machine->pool[generator->jit->pool_used++];
        *word = (uint64_t)instruction->k;
        generator->pooled[ref] = word;
    }
    return in_machine(generator->pooled[ref]);
}

Rm address_of(Generator *generator, const Instruction *access, bool may_take_rcx) {
    static const uint8_t shifts[] = {3, 0, 1, 2, 2, 3};
    const Ir *ir = generator->ir;
    Assembler *assembler = &generator->assembler;
    if (access->op == IR_WINDOW) {
        return at_offset(WINDOW_REGISTER, access->k * (int64_t)sizeof(neap_word));
    }
    const Instruction *base = &ir->code[access->in[0]];
    Ref index = access->in[1];
    if (index == 0 && base->op == IR_CONSTANT &&
        (uintptr_t)base->k - (uintptr_t)generator->jit->machine < sizeof(Machine)) {
        return in_machine((const char *)base->pointer + access->k);
    }
    Register object = register_of(generator, access->in[0], RAX);
    if (index == 0 || (ir_is_constant(ir, index) && (uint64_t)ir->code[index].k < 1 << 24)) {
        return at_offset(object, (int64_t)access_offset(ir, access));
    }
    Register scaled = register_of(generator, index, RCX);
    if (access->width == WIDTH_PAIR) {
        Register doubled = object == RAX ? RCX : RAX;
        put(assembler, X_LEA, doubled, at_index(scaled, scaled, 0, 0));
        scaled = doubled;
    }
    Rm address = at_index(object, scaled, shifts[access->width], (int32_t)access->k);
    if (scaled == RCX && !may_take_rcx) {
        put(assembler, X_LEA, RAX, address);
        return at_offset(RAX, 0);
    }
    return address;
}

bool is_immediate(const Generator *generator, Ref ref) {
    return ir_is_constant(generator->ir, ref) && fits_32_bits(generator->ir->code[ref].k);
}

void copy_to(Generator *generator, Register reg, Ref ref) {
    if (reg < XMM0 && ir_is_constant(generator->ir, ref)) {
        put_constant(&generator->assembler, reg, generator->ir->code[ref].k);
    } else {
        put_move(&generator->assembler, in_register(reg), rm_of(generator, ref));
    }
}

Register register_of(Generator *generator, Ref ref, Register scratch) {
    Location location = location_of(generator, ref);
    if (location < FIRST_SPILL) {
        return (Register)location;
    }
    copy_to(generator, scratch, ref);
    return scratch;
}

Register result_register(const Generator *generator, Register scratch) {
    Location location = location_of(generator, generator->ref);
    return location < FIRST_SPILL ? (Register)location : scratch;
}

void set_result(Generator *generator, Register reg) {
    put_move(&generator->assembler, rm_at(generator, location_of(generator, generator->ref)),
             in_register(reg));
}

Move move_of(const Generator *generator, Location to, Ref ref) {
    return (Move){to, location_of(generator, ref), ir_is_constant(generator->ir, ref) ? ref : 0};
}

static bool is_read(const Move *moves, uint32_t count, Location location) {
    for (uint32_t i = 0; i < count; i++) {
        if (moves[i].from == location && moves[i].to != location) {
            return true;
        }
    }
    return false;
}

static void move_one(Generator *generator, Move move) {
    if (move.constant != 0 && move.to < FIRST_SPILL) {
        copy_to(generator, (Register)move.to, move.constant);
    } else if (move.to != move.from) {
        put_move(&generator->assembler, rm_at(generator, move.to),
                 move.constant != 0 ? rm_of(generator, move.constant)
                                    : rm_at(generator, move.from));
    }
}

void move_all(Generator *generator, Move *moves, uint32_t count) {
    while (count > 0) {
        uint32_t before = count;
        for (uint32_t i = count; i-- > 0;) {
            if (moves[i].to == moves[i].from || !is_read(moves, count, moves[i].to)) {
                move_one(generator, moves[i]);
                moves[i] = moves[--count];
            }
        }
        if (count < before) {
            continue;
        }
        /* Only cycles are left, and RAX opens one. */
        Location parked = moves[0].from;
        move_one(generator, (Move){RAX, parked, 0});
        for (uint32_t i = 0; i < count; i++) {
            moves[i].from = moves[i].from == parked ? RAX : moves[i].from;
        }
    }
}

uint32_t registers_in_use(const Generator *generator, Ref position) {
    uint32_t registers = 0;
    for (int reg = 0; reg < FIRST_SPILL; reg++) {
        Ref owner = generator->owners[reg];
        registers |= (uint32_t)(owner != 0 && generator->ends[owner][generator->region] >= position)
                     << reg;
    }
    return registers;
}

uint32_t registers_at_risk(const Generator *generator, Ref position) {
    return registers_in_use(generator, position) & ~target_kept_by_calls;
}

void save_registers(Generator *generator, uint32_t registers) {
    for (; registers != 0; registers &= registers - 1) {
        Register reg = (Register)__builtin_ctz(registers);
        put_move(&generator->assembler, in_machine(&generator->jit->machine->words[reg]),
                 in_register(reg));
    }
}

void restore_registers(Generator *generator, uint32_t registers) {
    for (; registers != 0; registers &= registers - 1) {
        Register reg = (Register)__builtin_ctz(registers);
        put_move(&generator->assembler, in_register(reg),
                 in_machine(&generator->jit->machine->words[reg]));
    }
}
