/* Register allocation, by linear scan.
 *
 * The code before LOOP and the code after it are allocated apart. Within either, a value has one
 * location for its whole life, so an exit needs no record of its own. A location is free again at
 * the instruction that last reads it. Under pressure, the value with the fewest uses for the time
 * that it has left goes to memory; uses by exits count for nothing. */
#include "vm/jit/target.h"

#include <string.h>

typedef struct Life {
    uint16_t uses;
    uint16_t calls_before; /* indexed by position, not by value */
    Ref user;              /* the last */
    Ref predecessor;       /* the carried value that this one replaces at the back-edge */
    bool kept;             /* by an exit or the back-edge */
} Life;

typedef struct Allocator {
    Ir *ir;
    Ref (*ends)[2];
    int region;
    Ref position;
    Location spills;
    uint32_t reserved; /* registers of carried values whose successors are yet to come */
    Ref owners[FIRST_SPILL];
    Life lives[MAX_INSTRUCTIONS + 1];
} Allocator;

static Ref end_of(const Allocator *allocator, Ref ref) {
    return allocator->ends[ref][allocator->region];
}

static void extend(Allocator *allocator, Ref ref, Ref position) {
    if (end_of(allocator, ref) < position) {
        allocator->ends[ref][allocator->region] = position;
    }
}

static void keep(void *context, Ref ref) {
    Allocator *allocator = context;
    allocator->lives[ref].kept = true;
    extend(allocator, ref, allocator->position);
}

static bool is_live(const Ir *ir, Ref ref) {
    return ir->code[ref].flags & IS_LIVE;
}

static void measure(Allocator *allocator, Ref first, Ref end) {
    const Ir *ir = allocator->ir;
    uint16_t calls = 0;
    for (Ref ref = first; ref < end; ref++) {
        const Instruction *instruction = &ir->code[ref];
        allocator->lives[ref].calls_before = calls;
        if (!is_live(ir, ref)) {
            continue;
        }
        calls += instruction->op == IR_CALL;
        for (int i = 0; i < MAX_OPERANDS; i++) {
            allocator->lives[instruction->in[i]].uses++;
            allocator->lives[instruction->in[i]].user = ref;
            extend(allocator, instruction->in[i], ref);
        }
        if (instruction->snapshot != 0) {
            /* An instruction with a result may exit after it has called out. */
            allocator->position = ref + (instruction->type != IR_VOID);
            ir_visit_exit(ir, &ir->snapshots[instruction->snapshot], keep, allocator);
        }
    }
    allocator->lives[end].calls_before = calls;
    allocator->position = end;
    for (Ref ref = 1; ref < ir->loop; ref++) {
        const Instruction *carried = &ir->code[ref];
        if (carried->flags & IS_CARRIED) {
            Ref kept = allocator->region == 0 ? ref : carried->next;
            keep(allocator, kept);
            if (kept > ir->loop) {
                allocator->lives[kept].predecessor = ref;
                allocator->lives[kept].uses += 2;
            }
        }
    }
}

/* Lets a guard compare straight from memory, and arithmetic take its right operand there. */
static bool try_fusing(Allocator *allocator, Ref ref) {
    Ir *ir = allocator->ir;
    Instruction *load = &ir->code[ref];
    const Life *life = &allocator->lives[ref];
    if ((load->op != IR_LOAD && load->op != IR_WINDOW) || life->uses != 1 || life->kept ||
        (load->op == IR_WINDOW && !ir_is_intact(ir, load->k, life->user)) ||
        !target_can_fuse(ir, ref, &ir->code[life->user])) {
        return false;
    }
    for (Ref between = ref + 1; load->op == IR_LOAD && between < life->user; between++) {
        if (is_live(ir, between)) {
            return false;
        }
    }
    load->flags |= IS_FUSED;
    extend(allocator, load->in[0], life->user);
    extend(allocator, load->in[1], life->user);
    return true;
}

static uint32_t bit_of(Location location) {
    return location < FIRST_SPILL ? 1U << location : 0;
}

static uint32_t narrowed(uint32_t choices, uint32_t preferred) {
    return (choices & preferred) != 0 ? choices & preferred : choices;
}

/* The registers that would save a move. */
static uint32_t hinted(const Allocator *allocator, Ref ref, uint32_t free) {
    const Instruction *code = allocator->ir->code;
    const Instruction *instruction = &code[ref];
    int region = allocator->region;
    if (region == 1 && ref < allocator->ir->loop) {
        return bit_of(instruction->at[0]);
    }
    if (instruction->op == IR_INHERIT) {
        return bit_of((Location)instruction->k);
    }
    Ref predecessor = allocator->lives[ref].predecessor;
    if (predecessor != 0 && (bit_of(code[predecessor].at[1]) & free)) {
        return bit_of(code[predecessor].at[1]);
    }
    bool is_arithmetic = instruction->op >= IR_ADD && instruction->op <= IR_CAST;
    return is_arithmetic ? bit_of(code[instruction->in[0]].at[region]) : 0;
}

static float worth(const Allocator *allocator, Ref ref) {
    float left = (float)(end_of(allocator, ref) - allocator->position) + 1;
    return (float)allocator->lives[ref].uses / left;
}

static void spill(Allocator *allocator, Ref ref) {
    Instruction *instruction = &allocator->ir->code[ref];
    bool has_slot = instruction->at[0] >= FIRST_SPILL && instruction->at[0] != NOWHERE;
    instruction->at[allocator->region] = has_slot ? instruction->at[0] : allocator->spills++;
}

static void assign(Allocator *allocator, Ref ref) {
    Instruction *instruction = &allocator->ir->code[ref];
    uint32_t usable = instruction->type == IR_FLOAT ? target_float_registers : target_int_registers;
    extend(allocator, ref, allocator->position + 1);
    uint32_t free = 0;
    for (uint32_t rest = usable; rest != 0; rest &= rest - 1) {
        int reg = __builtin_ctz(rest);
        free |= (uint32_t)(end_of(allocator, allocator->owners[reg]) <= allocator->position ||
                           allocator->owners[reg] == 0)
                << reg;
    }
    const Life *lives = allocator->lives;
    const int calls =
        lives[end_of(allocator, ref)].calls_before - lives[allocator->position + 1].calls_before;
    /* Each call would store it and load it again. */
    if (calls > 0 && (free & target_kept_by_calls) == 0 && lives[ref].uses <= 2 * calls + 2) {
        spill(allocator, ref);
        return;
    }
    if (free == 0) {
        Ref victim = ref;
        for (uint32_t rest = usable; rest != 0; rest &= rest - 1) {
            Ref owner = allocator->owners[__builtin_ctz(rest)];
            victim = worth(allocator, owner) < worth(allocator, victim) ? owner : victim;
        }
        free = victim == ref ? 0 : bit_of(allocator->ir->code[victim].at[allocator->region]);
        spill(allocator, victim);
        if (victim == ref) {
            return;
        }
    }
    free = narrowed(free, hinted(allocator, ref, free));
    free = narrowed(free, ~allocator->reserved);
    free = narrowed(free, calls > 0 ? target_kept_by_calls : ~target_kept_by_calls);
    Location reg = (Location)__builtin_ctz(free);
    instruction->at[allocator->region] = reg;
    allocator->owners[reg] = ref;
    if (allocator->region == 1 && ir_varies(allocator->ir, ref)) {
        allocator->reserved |= bit_of(reg);
    }
}

static void allocate_region(Allocator *allocator, int region, Ref first, Ref end) {
    Ir *ir = allocator->ir;
    allocator->region = region;
    memset(allocator->owners, 0, sizeof allocator->owners);
    memset(allocator->lives, 0, (ir->count + 1) * sizeof(Life));
    measure(allocator, first, end);
    /* What arrives from the parent trace or from before the loop does so all at once. */
    allocator->position = first - 1;
    Ref arrivals_end = region == 0 ? end : first;
    for (Ref ref = 1; ref < arrivals_end; ref++) {
        const Instruction *instruction = &ir->code[ref];
        if (region == 0 ? instruction->op == IR_INHERIT && is_live(ir, ref)
                        : instruction->flags & IS_CARRIED) {
            assign(allocator, ref);
        }
    }
    for (Ref ref = first; ref < end; ref++) {
        const Instruction *instruction = &ir->code[ref];
        allocator->position = ref;
        if (is_live(ir, ref) && instruction->type != IR_VOID && instruction->op != IR_INHERIT &&
            !try_fusing(allocator, ref)) {
            assign(allocator, ref);
        }
    }
}

void ir_allocate_registers(Ir *ir, Ref (*ends)[2]) {
    WORKSPACE(ir, Allocator, allocator);
    allocator->ir = ir;
    allocator->ends = ends;
    allocator->spills = FIRST_SPILL;
    allocator->reserved = 0;
    memset(ends, 0, ir->count * sizeof *ends);
    for (Ref ref = 0; ref < ir->count; ref++) {
        ir->code[ref].at[0] = ir->code[ref].at[1] = NOWHERE;
    }
    allocate_region(allocator, 0, 1, ir->loop != 0 ? ir->loop : ir->count);
    if (ir->loop != 0) {
        allocate_region(allocator, 1, ir->loop + 1, ir->count);
    }
}
