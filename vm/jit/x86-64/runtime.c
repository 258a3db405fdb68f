/* Machine code for libneap's recipes (docs/compiled-code.md), and for the ends of traces.
 *
 * By a trace's end everything has been written back, so its last instructions use any register. */
#include "vm/jit/x86-64/generator.h"

#define OF_FRAME(reg, name) at_offset(reg, NEAP_ABI_FRAME_##name)

static void leave(Generator *generator, int64_t departure) {
    put_constant(&generator->assembler, RAX, departure);
    put_jump(&generator->assembler, CC_ALWAYS, generator->jit->stubs.leave);
}

void generate_allocation(Generator *generator) {
    Assembler *assembler = &generator->assembler;
    const Instruction *allocation = current(generator);
    int64_t bytes = generator->ir->code[allocation->in[0]].k;
    put(assembler, X_LOAD, RAX, OF_MUTATOR(TOP));
    put(assembler, X_LEA, RCX, at_offset(RAX, NEAP_ABI_HEADER_BYTES + bytes));
    put(assembler, X_CMP, RCX, OF_MUTATOR(LIMIT));
    slow_path_if(generator, CC_ABOVE, generator->ref + 1);
    put(assembler, X_STORE, RCX, OF_MUTATOR(TOP));
    generator->slow_paths[generator->slow_count - 1].taken = assembler->size;
    put_constant(assembler, RCX, allocation->k);
    put(assembler, X_STORE, RCX, at_offset(RAX, 0));
    Register object = result_register(generator, RAX);
    put(assembler, X_LEA, object, at_offset(RAX, NEAP_ABI_HEADER_BYTES));
    set_result(generator, object);
    generator->slow_paths[generator->slow_count - 1].back = assembler->size;
}

/* While objects are born stable, most come from a run of free cells. */
static void take_from_cursor(Generator *generator, const Detour *detour) {
    Assembler *assembler = &generator->assembler;
    const Instruction *allocation = current(generator);
    const int64_t bytes = NEAP_ABI_HEADER_BYTES + generator->ir->code[allocation->in[0]].k;
    if (bytes > NEAP_ABI_MAX_CELL_BYTES) {
        return;
    }
    const int64_t cursor =
        NEAP_ABI_MUTATOR_CURSORS + 8 * bytes + (allocation->k & NEAP_ABI_HEADER_LEAF);
    put(assembler, X_LOAD, RAX, at_offset(MUTATOR_REGISTER, cursor + NEAP_ABI_CURSOR_TOP));
    put(assembler, X_LEA, RCX, at_offset(RAX, bytes));
    put(assembler, X_CMP, RCX, at_offset(MUTATOR_REGISTER, cursor + NEAP_ABI_CURSOR_LIMIT));
    uint32_t used_up = put_jump(assembler, CC_ABOVE, NULL);
    put(assembler, X_STORE, RCX, at_offset(MUTATOR_REGISTER, cursor + NEAP_ABI_CURSOR_TOP));
    put_jump(assembler, CC_ALWAYS, assembler->origin + detour->taken);
    put_target(assembler, used_up);
}

static void allocate_out_of_line(Generator *generator, const Detour *detour) {
    Assembler *assembler = &generator->assembler;
    const Instruction *allocation = current(generator);
    take_from_cursor(generator, detour);
    save_registers(generator, detour->live);
    put_constant(assembler, RDI, (int64_t)(uintptr_t)generator->jit->vm);
    put_constant(assembler, RSI, allocation->k);
    copy_to(generator, RDX, allocation->in[0]);
    put_call(assembler, (uintptr_t)allocate_slowly);
    restore_registers(generator, detour->live);
    put(assembler, X_TEST, RAX, in_register(RAX));
    exit_if(generator, CC_EQUAL);
    set_result(generator, RAX);
}

/* It comes before the store, which a slow path that has stored merely repeats. */
void generate_barrier(Generator *generator) {
    Assembler *assembler = &generator->assembler;
    copy_to(generator, RCX, current(generator)->in[2]);
    put(assembler, X_SUB, RCX, OF_MUTATOR(YOUNG_BASE));
    put(assembler, X_CMP, RCX, OF_MUTATOR(YOUNG_SPAN));
    slow_path_if(generator, CC_NOT_ABOVE, generator->ref);
}

static void barrier_out_of_line(Generator *generator, const Detour *detour) {
    Assembler *assembler = &generator->assembler;
    const Instruction *store = current(generator);
    put(assembler, X_LEA, RAX, address_of(generator, store, true));
    put(assembler, X_LOAD, RCX, OF_MUTATOR(FRAME));
    put(assembler, X_SUB, RAX, OF_FRAME(RCX, ARENA_MARK));
    put(assembler, X_CMP, RAX, OF_MUTATOR(LANE_MASK));
    put_jump(assembler, CC_BELOW, assembler->origin + detour->back);
    save_registers(generator, detour->live);
    put(assembler, X_LEA, RAX, address_of(generator, store, true));
    copy_to(generator, RDX, store->in[2]);
    put_move(assembler, in_register(RSI), in_register(RAX));
    put_move(assembler, in_register(RDI), in_register(MUTATOR_REGISTER));
    put_constant(assembler, RCX, store->flags & STORES_PAYLOAD ? NEAP_REPR_PAIRED : NEAP_REPR_REF);
    put_call(assembler, (uintptr_t)neap_store_slow);
    restore_registers(generator, detour->live);
}

void generate_slow_path(Generator *generator, const Detour *detour) {
    if (current(generator)->op == IR_ALLOCATE) {
        allocate_out_of_line(generator, detour);
    } else {
        barrier_out_of_line(generator, detour);
    }
    put_jump(&generator->assembler, CC_ALWAYS, generator->assembler.origin + detour->back);
}

/* Sunk objects count as allocated and reset, so that they too bring collections about. */
static bool charge_sunk_objects(Generator *generator) {
    uint32_t bytes = generator->trace->sunk_bytes;
    if (bytes != 0) {
        put_arithmetic(&generator->assembler, X_SUB, WIDTH_WORD, OF_MUTATOR(RESET_CREDIT),
                       (int32_t)bytes);
    }
    return bytes != 0;
}

/* Whether the poll ends a way round its tree's loop that allocates nothing. */
static bool is_idle_poll(const Generator *generator) {
    const Ir *ir = generator->ir;
    Ref next = generator->ref + 1;
    while (next < ir->count &&
           (!(ir->code[next].flags & IS_LIVE) ||
            (ir->code[next].op == IR_STORE && ir->code[ir->code[next].in[0]].op == IR_BASE))) {
        next++;
    }
    return !generator->trace->allocates &&
           (next == ir->count || ir->code[next].op == IR_LOOP ||
            (ir->code[next].op == IR_LINK &&
             ir->code[next].pointer == generator->trace->root->start));
}

static void generate_poll(Generator *generator) {
    Assembler *assembler = &generator->assembler;
    if (charge_sunk_objects(generator)) {
        exit_if(generator, CC_SIGN);
    }
    if (generator->ir->code[generator->ir->count - 1].op == IR_RETURN) {
        return; /* which does the same work */
    }
    if (is_idle_poll(generator)) {
        put_arithmetic(assembler, X_CMP, WIDTH_WORD, OF_MUTATOR(INTERRUPT), 0);
        exit_if(generator, CC_NOT_EQUAL);
        return;
    }
    put(assembler, X_LOAD, RCX, OF_MUTATOR(FRAME));
    put(assembler, X_LOAD, RAX, OF_MUTATOR(TOP));
    put(assembler, X_SUB, RAX, OF_FRAME(RCX, ARENA_MARK));
    put(assembler, X_OR, RAX, OF_MUTATOR(INTERRUPT));
    put(assembler, X_LOAD_I32, RCX, OF_FRAME(RCX, STATE));
    put(assembler, X_OR, RAX, in_register(RCX));
    put(assembler, X_LOAD, RCX, OF_MUTATOR(FRAME));
    put(assembler, X_LOAD, RCX, OF_FRAME(RCX, FUNCTION));
    put(assembler, X_CMP, RAX, at_offset(RCX, NEAP_ABI_FUNCTION_PATIENCE));
    exit_if(generator, CC_NOT_BELOW);
}

static void generate_stack_room(Generator *generator) {
    Assembler *assembler = &generator->assembler;
    put(assembler, X_LOAD, RAX, OF_MUTATOR(STACK));
    put(assembler, X_LOAD, RCX, OF_MUTATOR(STACK_WORDS));
    put(assembler, X_LEA, RAX,
        at_index(RAX, RCX, 3, -(int32_t)(generator->ir->room * sizeof(Value))));
    put(assembler, X_CMP, WINDOW_REGISTER, in_register(RAX));
    exit_if(generator, CC_ABOVE);
}

static void generate_frame_room(Generator *generator) {
    Assembler *assembler = &generator->assembler;
    put(assembler, X_LOAD, RAX, OF_MUTATOR(FRAME));
    put_arithmetic(assembler, X_ADD, WIDTH_WORD, in_register(RAX),
                   (int32_t)current(generator)->k * NEAP_ABI_FRAME_BYTES);
    put(assembler, X_CMP, RAX, OF_MUTATOR(FRAME_LIMIT));
    exit_if(generator, CC_NOT_BELOW);
}

static void store_place(Assembler *assembler, uint64_t place) {
    put_constant(assembler, RAX, (int64_t)place);
    put(assembler, X_STORE, RAX, OF_FRAME(RDX, IP));
}

/* Sets RSI and RDI, the caller's mark and state, to those of a frame of R8's function. */
static void choose_lane(Assembler *assembler, const neap_inlined_frame *frame) {
    put_arithmetic(assembler, X_CMP, WIDTH_U8, at_offset(R8, NEAP_ABI_FUNCTION_PARENT_THIN), 0);
    uint32_t shares_lane = put_jump(assembler, CC_NOT_EQUAL, NULL);
    put(assembler, X_LOAD, RSI, OF_MUTATOR(TOP));
    put(assembler, X_LOAD_U8, RDI, at_offset(R8, NEAP_ABI_FUNCTION_ENTRY_STATE));
    put_store_immediate(assembler, WIDTH_U32, OF_FRAME(RDX, OWNER_ID),
                        (int32_t)frame->function->fn_id);
    put_target(assembler, shares_lane);
}

/* RDX is the head frame, RSI its mark and RDI its state, and they become the last one's. RCX is the
 * window's index in the stack. */
static void push_frames(Assembler *assembler, const neap_inlined_frame *chain, uint32_t depth,
                        bool are_thin) {
    for (const neap_inlined_frame *frame = chain; frame < chain + depth; frame++) {
        if (frame == chain || frame->function != frame[-1].function) {
            put_constant(assembler, R8, (int64_t)(uintptr_t)frame->function);
        }
        if (frame == chain || !are_thin) {
            put_arithmetic(assembler, X_AND, WIDTH_U32, in_register(RDI), NEAP_ABI_FRAME_LANE_BITS);
        }
        put_arithmetic(assembler, X_ADD, WIDTH_U32, in_register(RDI), NEAP_ABI_FRAME_LANE_ONE);
        put_arithmetic(assembler, X_ADD, WIDTH_WORD, in_register(RDX), NEAP_ABI_FRAME_BYTES);
        if (!are_thin) {
            choose_lane(assembler, frame);
        }
        put(assembler, X_STORE, RSI, OF_FRAME(RDX, ARENA_MARK));
        put(assembler, X_STORE, R8, OF_FRAME(RDX, FUNCTION));
        put(assembler, X_STORE32, RDI, OF_FRAME(RDX, STATE));
        put_store_immediate(assembler, WIDTH_WORD, OF_FRAME(RDX, CLIENT), (int32_t)frame->client);
        put_constant(assembler, RAX, (int64_t)((uint64_t)frame->local_count << 32 | frame->base));
        put(assembler, X_ADD, RAX, in_register(RCX));
        put(assembler, X_STORE, RAX, OF_FRAME(RDX, BP));
        store_place(assembler, frame->ip);
    }
}

_Static_assert(NEAP_ABI_FRAME_LOCAL_COUNT == NEAP_ABI_FRAME_BP + 4, "one store writes both");

/* Most functions stay thin, and a chain of those has a way of its own with no branches. */
static void push_chain(Assembler *assembler, const neap_inlined_frame *chain, uint32_t depth) {
    bool are_thin = depth > 1;
    for (uint32_t i = 0; i < depth; i++) {
        are_thin &= !neap_frame_wanted(chain[i].function);
    }
    if (!are_thin) {
        push_frames(assembler, chain, depth, false);
        return;
    }
    uint32_t changed[MAX_CHAIN];
    uint32_t count = 0;
    for (uint32_t i = 0; i < depth; i++) {
        if (i == 0 || chain[i].function != chain[i - 1].function) {
            put_constant(assembler, R8, (int64_t)(uintptr_t)chain[i].function);
            put_arithmetic(assembler, X_CMP, WIDTH_U8, at_offset(R8, NEAP_ABI_FUNCTION_PARENT_THIN),
                           0);
            changed[count++] = put_jump(assembler, CC_EQUAL, NULL);
        }
    }
    push_frames(assembler, chain, depth, true);
    uint32_t done = put_jump(assembler, CC_ALWAYS, NULL);
    while (count > 0) {
        put_target(assembler, changed[--count]);
    }
    push_frames(assembler, chain, depth, false);
    put_target(assembler, done);
}

static void generate_push(Generator *generator) {
    Assembler *assembler = &generator->assembler;
    const Ir *ir = generator->ir;
    uint16_t innermost = (uint16_t)current(generator)->k;
    neap_inlined_frame chain[MAX_CHAIN];
    Code *head_resume_pc = NULL;
    uint32_t depth = exit_chain(ir, innermost, ir->code[ir->count - 1].pointer, generator->jit->vm,
                                chain, &head_resume_pc);
    put(assembler, X_LOAD, RDX, OF_MUTATOR(FRAME));
    store_place(assembler, (uintptr_t)head_resume_pc);
    put_move(assembler, in_register(RCX), in_register(WINDOW_REGISTER));
    put(assembler, X_SUB, RCX, OF_MUTATOR(STACK));
    put_with_immediate(assembler, X_SHIFT, EXTEND_SHR, in_register(RCX), 3, 1);
    put(assembler, X_LOAD, RSI, OF_FRAME(RDX, ARENA_MARK));
    put(assembler, X_LOAD_U32, RDI, OF_FRAME(RDX, STATE));
    push_chain(assembler, chain, depth);
    put(assembler, X_STORE, RDX, OF_MUTATOR(FRAME));
    put_arithmetic(assembler, X_ADD, WIDTH_WORD, in_register(WINDOW_REGISTER),
                   (ir->frames[innermost].base - 1) * (int32_t)sizeof(Value));
}

/* RAX is the instruction. */
static void leave_at(Generator *generator, int64_t departure) {
    put(&generator->assembler, X_LOAD, RDX, OF_MUTATOR(FRAME));
    put(&generator->assembler, X_STORE, RAX, OF_FRAME(RDX, IP));
    leave(generator, departure);
}

/* RAX is the instruction, and the other two are its entry's members. */
static void dispatch(Generator *generator, Rm pc, Rm code) {
    Assembler *assembler = &generator->assembler;
    put(assembler, X_CMP, RAX, pc);
    uint32_t missing = put_jump(assembler, CC_NOT_EQUAL, NULL);
    put(assembler, X_BRANCH, EXTEND_JUMP, code);
    put_target(assembler, missing);
    leave_at(generator, DEPART_UNLINKED);
}

static void link_to(Generator *generator, const Code *pc) {
    const Anchor *anchor = anchor_find(generator->jit, pc);
    Trace *trace = generator->trace;
    if (pc == trace->root->start) {
        put_jump(&generator->assembler, CC_ALWAYS, trace->root->code);
        return;
    }
    /* Once that is evicted, the jump is aimed at what follows it. */
    if (anchor && anchor->trace) {
        trace->target = anchor->trace;
        trace->link = put_jump(&generator->assembler, CC_ALWAYS, anchor->trace->code);
    }
    const Dispatch *entry = dispatch_of(generator->jit->machine, pc);
    put_constant(&generator->assembler, RAX, (int64_t)(uintptr_t)pc);
    dispatch(generator, in_machine(&entry->pc), in_machine(&entry->code));
}

/* RAX is any instruction. */
static void link_anywhere(Generator *generator) {
    Assembler *assembler = &generator->assembler;
    put(assembler, X_LOAD_U32, RCX, in_register(RAX));
    put_arithmetic(assembler, X_AND, WIDTH_U32, in_register(RCX),
                   (DISPATCH_SIZE - 1) * sizeof(Code));
    put(assembler, X_LEA, RSI, in_machine(generator->jit->machine->dispatch));
    dispatch(generator, at_index(RSI, RCX, 1, offsetof(Dispatch, pc)),
             at_index(RSI, RCX, 1, offsetof(Dispatch, code)));
}

static void generate_switch(Generator *generator) {
    Assembler *assembler = &generator->assembler;
    const Instruction *instruction = current(generator);
    const Instruction *code = generator->ir->code;
    const Code *pc = instruction->pointer;
    put(assembler, X_LOAD, RDX, OF_MUTATOR(FRAME));
    store_place(assembler, (uintptr_t)pc);
    put_constant(assembler, RDI, (int64_t)(uintptr_t)generator->jit->vm);
    put(assembler, X_LEA, RSI, at_offset(WINDOW_REGISTER, pc->a + (int32_t)sizeof(Value)));
    put_constant(assembler, RDX, code[instruction->in[1]].k);
    put_call(assembler, (uintptr_t)switches[code[instruction->in[0]].k]);
    put(assembler, X_TEST, RAX, in_register(RAX));
    uint32_t declined = put_jump(assembler, CC_EQUAL, NULL);
    put(assembler, X_LEA, WINDOW_REGISTER, at_offset(RDX, -(int32_t)sizeof(Value)));
    link_anywhere(generator);
    put_target(assembler, declined);
    leave(generator, DEPART_EXECUTE);
}

/* Goes on after the call instruction of the frame in RDX. */
static void resume_caller(Generator *generator) {
    Assembler *assembler = &generator->assembler;
    put(assembler, X_LOAD, RAX, OF_FRAME(RDX, IP));
    const Code *likely = generator->ir->code[current(generator)->in[1]].pointer;
    put(assembler, X_CMP, RAX, rm_of(generator, current(generator)->in[1]));
    uint32_t elsewhere = put_jump(assembler, CC_NOT_EQUAL, NULL);
    put_arithmetic(assembler, X_SUB, WIDTH_WORD, in_register(WINDOW_REGISTER),
                   likely->a + (int32_t)sizeof(Value));
    link_to(generator, likely + 1);
    put_target(assembler, elsewhere);
    put(assembler, X_LOAD_U16, RCX, at_offset(RAX, offsetof(Code, a)));
    put_arithmetic(assembler, X_SUB, WIDTH_WORD, in_register(WINDOW_REGISTER), sizeof(Value));
    put(assembler, X_SUB, WINDOW_REGISTER, in_register(RCX));
    put_arithmetic(assembler, X_ADD, WIDTH_WORD, in_register(RAX), sizeof(Code));
    link_anywhere(generator);
}

/* A collection that is already wanted may leave finalizers to run, so the driver takes that. */
static void generate_slow_return(Generator *generator, int64_t count, const uint8_t *popped) {
    Assembler *assembler = &generator->assembler;
    put_arithmetic(assembler, X_CMP, WIDTH_WORD, OF_MUTATOR(INTERRUPT), 0);
    uint32_t wanted = put_jump(assembler, CC_NOT_EQUAL, NULL);
    put_move(assembler, in_register(RDI), in_register(MUTATOR_REGISTER));
    put_constant(assembler, RSI, count);
    put_call(assembler, (uintptr_t)return_slowly);
    put_move(assembler, in_register(WINDOW_REGISTER), in_register(RAX));
    put(assembler, X_LEA, RCX, at_offset(RAX, count * (int64_t)sizeof(Value)));
    put_constant(assembler, RAX, (int64_t)(uintptr_t)&generator->jit->vm->top);
    put(assembler, X_STORE, RCX, at_offset(RAX, 0));
    put(assembler, X_LOAD, RDX, OF_MUTATOR(FRAME));
    put_jump(assembler, CC_ALWAYS, popped);
    put_target(assembler, wanted);
    leave(generator, DEPART_RETURN + count);
}

/* Resets the lane that the frame in RDX owns, or takes one of the jumps that it adds to `slow`. */
static uint32_t reset_lane(Generator *generator, uint32_t *slow) {
    Assembler *assembler = &generator->assembler;
    uint32_t count = 0;
    put(assembler, X_LOAD, RSI, OF_FRAME(RDX, ARENA_MARK));
    put(assembler, X_LOAD, RDI, OF_MUTATOR(TOP));
    put(assembler, X_SUB, RDI, in_register(RSI));
    for (uint64_t rest = (uint64_t)current(generator)->k; rest != 0; rest &= rest - 1) {
        put(assembler, X_LOAD, RAX,
            at_offset(WINDOW_REGISTER, __builtin_ctzll(rest) * (int64_t)sizeof(Value)));
        put(assembler, X_SUB, RAX, in_register(RSI));
        put(assembler, X_CMP, RAX, in_register(RDI));
        slow[count++] = put_jump(assembler, CC_NOT_ABOVE, NULL);
    }
    put(assembler, X_LOAD, RAX, OF_MUTATOR(RESET_CREDIT));
    put(assembler, X_SUB, RAX, in_register(RDI));
    slow[count++] = put_jump(assembler, CC_SIGN, NULL);
    put(assembler, X_STORE, RAX, OF_MUTATOR(RESET_CREDIT));
    put(assembler, X_STORE, RSI, OF_MUTATOR(TOP));
    return count;
}

/* The way of a thin frame is the straight one. */
static void generate_return(Generator *generator) {
    Assembler *assembler = &generator->assembler;
    uint32_t slow[MAX_STAGED + 2];
    put(assembler, X_LOAD, RDX, OF_MUTATOR(FRAME));
    put(assembler, X_LOAD_U32, RAX, OF_FRAME(RDX, STATE));
    put(assembler, X_OR32, RAX, OF_MUTATOR(INTERRUPT));
    uint32_t owns_lane = put_jump(assembler, CC_EQUAL, NULL);
    put_with_immediate(assembler, X_TEST32, 0, in_register(RAX), ~NEAP_ABI_FRAME_LANE_BITS, 4);
    slow[0] = put_jump(assembler, CC_NOT_EQUAL, NULL);
    const uint8_t *pop = here(assembler);
    put_arithmetic(assembler, X_SUB, WIDTH_WORD, in_register(RDX), NEAP_ABI_FRAME_BYTES);
    put(assembler, X_STORE, RDX, OF_MUTATOR(FRAME));
    const uint8_t *popped = here(assembler);
    resume_caller(generator);
    put_target(assembler, owns_lane);
    uint32_t slow_count = 1 + reset_lane(generator, slow + 1);
    put_jump(assembler, CC_ALWAYS, pop);
    while (slow_count > 0) {
        put_target(assembler, slow[--slow_count]);
    }
    generate_slow_return(generator, generator->ir->code[current(generator)->in[0]].k, popped);
}

void generate_control(Generator *generator) {
    const Instruction *instruction = current(generator);
    if (instruction->op >= IR_LINK && generator->ir->last[IR_POLL] == 0) {
        charge_sunk_objects(generator);
    }
    switch (instruction->op) {
    case IR_STACK_ROOM:
        generate_stack_room(generator);
        break;
    case IR_FRAME_ROOM:
        generate_frame_room(generator);
        break;
    case IR_POLL:
        generate_poll(generator);
        break;
    case IR_PUSH:
        generate_push(generator);
        break;
    case IR_LINK:
        link_to(generator, instruction->pointer);
        break;
    case IR_LEAVE:
        put_constant(&generator->assembler, RAX, instruction->k);
        leave_at(generator, generator->ir->code[instruction->in[0]].k);
        break;
    case IR_SWITCH:
        generate_switch(generator);
        break;
    default:
        generate_return(generator);
    }
}
