/* Dead code, and allocation sinking.
 *
 * A store to a new object is needed only if the object is. An object that nothing needs but exits
 * is sunk: those exits keep the values that were stored to it, and make it themselves. */
#include "vm/jit/helpers.h"

#include <string.h>

typedef struct Marker {
    Ir *ir;
    bool in_loop;
    bool made_real; /* an object has turned out to be needed */
    uint32_t pending_count;
    Ref pending[MAX_INSTRUCTIONS];
} Marker;

static void push(Marker *marker, Ref ref, bool in_loop) {
    Ir *ir = marker->ir;
    while (ref != 0 && ir->code[ref].op >= IR_WINDOW) {
        Instruction *instruction = &ir->code[ref];
        if (!(instruction->flags & IS_LIVE)) {
            instruction->flags |= IS_LIVE;
            marker->pending[marker->pending_count++] = ref;
        }
        if (!in_loop || ref > ir->loop || (instruction->flags & IS_CARRIED)) {
            return;
        }
        instruction->flags |= IS_CARRIED;
        ref = instruction->next;
    }
}

/* Marks a value that is used before LOOP or after it, and all that it takes. */
static void need(Marker *marker, Ref ref, bool in_loop) {
    const Ir *ir = marker->ir;
    push(marker, ref, in_loop);
    while (marker->pending_count > 0) {
        ref = marker->pending[--marker->pending_count];
        const Instruction *instruction = &ir->code[ref];
        for (int i = 0; i < MAX_OPERANDS; i++) {
            push(marker, instruction->in[i], ir_in_loop(ir, ref));
        }
        if (instruction->op == IR_ALLOCATE) {
            marker->made_real = true;
            for (Ref store = instruction->previous; store; store = ir->code[store].previous) {
                push(marker, store, false);
            }
        }
    }
}

typedef struct Walk {
    const Ir *ir;
    const Snapshot *snapshot;
    RefVisitor *visit;
    void *context;
    uint64_t seen[MAX_INSTRUCTIONS / 64 + 1];
} Walk;

static void walk_value(Walk *walk, Ref ref) {
    const Ir *ir = walk->ir;
    const Instruction *instruction = &ir->code[ref];
    const Ref position = walk->snapshot->position;
    if (ref == 0 || instruction->op == IR_CONSTANT || ir_is_in_window(ir, ref, position)) {
        return;
    }
    /* An exit within a native could not collect to make an object. One that comes round the loop is
     * sunk only along with its successor. */
    if (!ir_is_rebuilt(ir, walk->snapshot, ref) || walk->snapshot->kind == EXIT_NATIVE ||
        (ir_in_loop(ir, position) && !ir_is_sunk(ir, instruction->next))) {
        walk->visit(walk->context, ref);
        return;
    }
    if (walk->seen[ref / 64] >> ref % 64 & 1) {
        return;
    }
    walk->seen[ref / 64] |= 1ULL << ref % 64;
    for (Ref store = instruction->previous; store && store < position;
         store = ir->code[store].previous) {
        walk_value(walk, ir->code[store].in[2]);
    }
}

void ir_visit_exit(const Ir *ir, const Snapshot *snapshot, RefVisitor *visit, void *context) {
    Walk walk;
    walk.ir = ir;
    walk.snapshot = snapshot;
    walk.visit = visit;
    walk.context = context;
    memset(walk.seen, 0, (ir->count / 64 + 1) * sizeof *walk.seen);
    for (uint32_t i = snapshot->first; i < snapshot->first + snapshot->count; i++) {
        walk_value(&walk, ir->entries[i].value.tag);
        walk_value(&walk, ir->entries[i].value.bits);
    }
    walk_value(&walk, snapshot->text);
    walk_value(&walk, snapshot->text_length);
}

static void need_for_exit(void *context, Ref ref) {
    Marker *marker = context;
    need(marker, ref, marker->in_loop);
}

/* An exit can repeat a store only if it knows where that goes. */
static bool is_sinkable_store(const Ir *ir, const Instruction *store) {
    return ir->code[store->in[0]].op == IR_ALLOCATE &&
           (store->in[1] == 0 || ir_is_constant(ir, store->in[1]));
}

static bool is_root(const Ir *ir, const Instruction *instruction) {
    switch (instruction->op) {
    case IR_STORE:
        return !is_sinkable_store(ir, instruction);
    case IR_ALLOCATE:
        return instruction->flags & IS_UNREAD;
    case IR_CALL:
        return instruction->snapshot != 0 || (helpers[instruction->k].traits & HELPER_EFFECT);
    default:
        return ir_traits[instruction->op] & TRAIT_NEEDED;
    }
}

/* Makes each ALLOCATE the head of a list of the stores to it, oldest first. */
static void chain_stores(Ir *ir) {
    for (Ref ref = ir->last[IR_ALLOCATE], earlier = 0; ref != 0; ref = earlier) {
        earlier = ir->code[ref].previous;
        ir->code[ref].previous = 0;
    }
    for (Ref ref = ir->last[IR_STORE], earlier = 0; ref != 0; ref = earlier) {
        Instruction *store = &ir->code[ref];
        earlier = store->previous;
        if (is_sinkable_store(ir, store)) {
            store->previous = ir->code[store->in[0]].previous;
            ir->code[store->in[0]].previous = ref;
        }
    }
}

void ir_mark_live(Ir *ir) {
    WORKSPACE(ir, Marker, marker);
    marker->ir = ir;
    marker->pending_count = 0;
    chain_stores(ir);
    for (Ref ref = 1; ref < ir->count; ref++) {
        if (is_root(ir, &ir->code[ref])) {
            need(marker, ref, false);
        }
    }
    do {
        marker->made_real = false;
        uint16_t done = 0;
        for (Ref ref = 1; ref < ir->count; ref++) {
            const Instruction *instruction = &ir->code[ref];
            if ((instruction->flags & IS_LIVE) && instruction->snapshot != 0 &&
                instruction->snapshot != done) {
                done = instruction->snapshot;
                marker->in_loop = ir_in_loop(ir, ref);
                ir_visit_exit(ir, &ir->snapshots[done], need_for_exit, marker);
            }
        }
    } while (marker->made_real);
}
