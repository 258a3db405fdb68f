/* A trace's machine code, from its first instruction to its exits' stubs. */
#include "vm/jit/x86-64/generator.h"

#include <stdlib.h>

void exit_if(Generator *generator, Cc cc) {
    uint16_t *first = &generator->first_jumps[current(generator)->snapshot];
    uint32_t index = ++generator->jump_count;
    generator->jumps[index].jump = put_jump(&generator->assembler, cc, NULL);
    generator->jumps[index].next = *first;
    *first = (uint16_t)index;
}

void slow_path_if(Generator *generator, Cc cc, Ref needed_from) {
    uint32_t jump = put_jump(&generator->assembler, cc, NULL);
    generator->slow_paths[generator->slow_count++] =
        (Detour){jump, 0, jump, registers_at_risk(generator, needed_from), generator->ref};
}

static void note_owner(Generator *generator, Ref ref) {
    Location location = generator->ir->code[ref].at[generator->region];
    if (location < FIRST_SPILL) {
        generator->owners[location] = ref;
    }
}

static void generate_load(Generator *generator, const Instruction *load) {
    static const Encoding encodings[] = {X_LOAD,     X_LOAD_U8,  X_LOAD_U16,
                                         X_LOAD_U32, X_LOAD_I32, X_LOAD};
    bool is_float = load->type == IR_FLOAT;
    Register result = result_register(generator, is_float ? XMM15 : RAX);
    put(&generator->assembler, is_float ? X_LOAD_FLOAT : encodings[load->width], result,
        address_of(generator, load, true));
    set_result(generator, result);
}

static void generate_store(Generator *generator, const Instruction *store) {
    static const Encoding encodings[] = {X_STORE,   X_STORE8,  X_STORE16,
                                         X_STORE32, X_STORE32, X_STORE};
    const Ir *ir = generator->ir;
    if ((store->flags & (STORES_POINTER | STORES_PAYLOAD)) &&
        ir->code[store->in[0]].op != IR_ALLOCATE) {
        generate_barrier(generator);
    }
    Rm address = address_of(generator, store, false);
    if (is_immediate(generator, store->in[2])) {
        put_store_immediate(&generator->assembler, store->width, address,
                            (int32_t)ir->code[store->in[2]].k);
        return;
    }
    Register value = register_of(generator, store->in[2], RCX);
    put(&generator->assembler, value >= XMM0 ? X_STORE_FLOAT : encodings[store->width], value,
        address);
}

static void generate_call(Generator *generator, const Instruction *call) {
    static const Register parameters[] = {RDI, RSI, RDX, R10, R8, R9};
    Assembler *assembler = &generator->assembler;
    const HelperInfo *helper = &helpers[call->k];
    uint32_t saved = registers_at_risk(generator, generator->ref + 1);
    save_registers(generator, saved);
    Move moves[MAX_OPERANDS];
    uint32_t count = 0;
    uint32_t skipped = (helper->traits & HELPER_TAKES_JIT) != 0;
    for (; count < MAX_OPERANDS && call->in[count] != 0; count++) {
        Register to = call->type == IR_FLOAT ? XMM0 + count : parameters[skipped + count];
        moves[count] = move_of(generator, to, call->in[count]);
    }
    move_all(generator, moves, count);
    if (skipped + count > 3) { /* the moves needed RCX */
        put_move(assembler, in_register(RCX), in_register(R10));
    }
    if (skipped != 0) {
        put_constant(assembler, RDI, (int64_t)(uintptr_t)generator->jit);
    }
    put_call(assembler, (uintptr_t)helper->function);
    if (call->type != IR_VOID) {
        set_result(generator, call->type == IR_FLOAT ? XMM0 : RAX);
    }
    restore_registers(generator, saved);
    if (call->snapshot != 0) {
        put(assembler, X_TEST, RAX, in_register(RAX));
        exit_if(generator, CC_EQUAL);
    }
}

/* Its exit may be taken at any time during the call, so all that the exit needs is saved first. */
static void generate_native_call(Generator *generator, const Instruction *call) {
    Assembler *assembler = &generator->assembler;
    Jit *jit = generator->jit;
    const Instruction *code = generator->ir->code;
    save_registers(generator, registers_in_use(generator, generator->ref));
    put_constant(assembler, RDI, (int64_t)(uintptr_t)jit);
    put(assembler, X_LEA, RSI, at_offset(WINDOW_REGISTER, code[call->in[0]].k));
    copy_to(generator, RDX, call->in[1]);
    copy_to(generator, RCX, call->in[2]);
    put_constant(assembler, R8, EXIT_ID(generator->trace->number, call->snapshot));
    put(assembler, X_LEA, RAX, in_machine(here(assembler)));
    uint32_t address = assembler->size;
    put(assembler, X_STORE, RAX, in_machine(&jit->machine->after_call));
    put_jump(assembler, CC_ALWAYS, jit->stubs.call);
    put_target(assembler, address);
    put_landing_pad(assembler);
    restore_registers(generator, registers_at_risk(generator, generator->ref + 1));
}

typedef enum Crossing {
    FROM_PARENT,
    INTO_LOOP,
    ROUND_LOOP
} Crossing;

/* Moves every value that arrives at once to where the code after expects it. */
static void cross(Generator *generator, Crossing crossing) {
    const Ir *ir = generator->ir;
    WORKSPACE(ir, Move[MAX_INSTRUCTIONS], all);
    Move *moves = *all;
    uint32_t count = 0;
    memset(generator->owners, 0, sizeof generator->owners);
    for (Ref ref = 1; ref < ir->count; ref++) {
        const Instruction *value = &ir->code[ref];
        if (crossing == FROM_PARENT && value->op == IR_INHERIT && (value->flags & IS_LIVE)) {
            moves[count++] = (Move){value->at[0], (Location)value->k, 0};
            note_owner(generator, ref);
        } else if (crossing != FROM_PARENT && (value->flags & IS_CARRIED)) {
            moves[count++] = crossing == INTO_LOOP ? (Move){value->at[1], value->at[0], 0}
                                                   : move_of(generator, value->at[1], value->next);
            note_owner(generator, ref);
        }
    }
    move_all(generator, moves, count);
}

static void generate_instruction(Generator *generator, const Instruction *instruction) {
    switch (instruction->op) {
    case IR_WINDOW:
    case IR_LOAD:
        generate_load(generator, instruction);
        break;
    case IR_STORE:
        generate_store(generator, instruction);
        break;
    case IR_ALLOCATE:
        generate_allocation(generator);
        break;
    case IR_CALL:
        (instruction->k == HELPER_ANY_NATIVE ? generate_native_call : generate_call)(generator,
                                                                                     instruction);
        break;
    case IR_GUARD:
        generate_guard(generator);
        break;
    default:
        (instruction->op <= IR_CAST ? generate_arithmetic : generate_control)(generator);
    }
}

static void generate_run(Generator *generator, Ref first, Ref end) {
    for (Ref ref = first; ref < end; ref++) {
        const Instruction *instruction = &generator->ir->code[ref];
        if ((instruction->flags & (IS_LIVE | IS_FUSED)) == IS_LIVE &&
            instruction->op != IR_INHERIT) {
            generator->ref = ref;
            generate_instruction(generator, instruction);
            note_owner(generator, ref);
        }
    }
}

/* An exit jumps through its cell, which at first leads to the next instruction. */
static void generate_exit(Generator *generator, uint16_t snapshot) {
    Assembler *assembler = &generator->assembler;
    Jit *jit = generator->jit;
    Exit *exit = &generator->trace->exits[snapshot];
    for (uint16_t at = generator->first_jumps[snapshot]; at != 0; at = generator->jumps[at].next) {
        put_target(assembler, generator->jumps[at].jump);
        memmove(exit->jumps + 1, exit->jumps, (MAX_SHORTCUTS - 1) * sizeof *exit->jumps);
        exit->jumps[0] = generator->jumps[at].jump;
        exit->jump_count += exit->jump_count < MAX_SHORTCUTS;
    }
    exit->cell = (const void **)&jit->machine->pool[jit->pool_used++];
    put(assembler, X_BRANCH, EXTEND_JUMP, in_machine(exit->cell));
    *exit->cell = here(assembler);
    exit->stub = assembler->size;
    put_landing_pad(assembler);
    put_constant(assembler, RAX, EXIT_ID(generator->trace->number, snapshot));
    put_jump(assembler, CC_ALWAYS, jit->stubs.exit);
}

/* If the body ends with a jump to an exit, one branch serves for that and for the way round. */
static void close_loop(Generator *generator, const uint8_t *top) {
    Assembler *assembler = &generator->assembler;
    uint32_t *last = &generator->jumps[generator->jump_count].jump;
    if (generator->jump_count == 0 || *last != assembler->size ||
        current(generator)->op != IR_POLL) {
        put_jump(assembler, CC_ALWAYS, top);
        return;
    }
    put_jump(assembler, take_back_jump(assembler) ^ 1, top);
    *last = put_jump(assembler, CC_ALWAYS, NULL);
}

size_t target_generate(Jit *jit, Trace *trace, Ref (*ends)[2]) {
    const Ir *ir = &trace->ir;
    Generator *generator = malloc(sizeof *generator);
    if (!generator) {
        return SIZE_MAX;
    }
    memset(generator, 0, offsetof(Generator, pooled) + ir->count * sizeof *generator->pooled);
    memset(generator->first_jumps, 0, ir->snapshot_count * sizeof *generator->first_jumps);
    Assembler *assembler = &generator->assembler;
    *assembler = (Assembler){jit->draft, trace->code, 0};
    generator->jit = jit;
    generator->trace = trace;
    generator->ir = ir;
    generator->ends = ends;
    put_landing_pad(assembler);
    cross(generator, FROM_PARENT);
    generate_run(generator, 1, ir->loop != 0 ? ir->loop : ir->count);
    if (ir->loop != 0) {
        generator->region = 1;
        cross(generator, INTO_LOOP);
        put_alignment(assembler);
        const uint8_t *top = here(assembler);
        generate_run(generator, ir->loop + 1, ir->count);
        cross(generator, ROUND_LOOP);
        close_loop(generator, top);
    }
    for (uint32_t i = 0; i < generator->slow_count; i++) {
        const Detour *detour = &generator->slow_paths[i];
        generator->ref = detour->ref;
        generator->region = ir_in_loop(ir, detour->ref);
        put_target(assembler, detour->jump);
        generate_slow_path(generator, detour);
    }
    for (uint16_t snapshot = 1; snapshot < ir->snapshot_count; snapshot++) {
        if (generator->first_jumps[snapshot] != 0) {
            generate_exit(generator, snapshot);
        }
    }
    size_t size = assembler->size;
    free(generator);
    return size;
}
