/* Leaving a trace at a guard: the window is written back, sunk objects are made, and the frames of
 * the inlined calls are pushed, in that order. */
#include "vm/frame.h"
#include "vm/jit/helpers.h"
#include "vm/jit/trace.h"

typedef struct Restorer {
    Jit *jit;
    const Ir *ir;
    const Snapshot *snapshot;
    const uint64_t *window;
    bool in_loop;
    bool failed;
    uint32_t made_count;
    struct {
        Ref ref;
        char *object;
    } made[MAX_INSTRUCTIONS / 2];
} Restorer;

static uint64_t value_of(Restorer *restorer, Ref ref);

static char *rebuild(Restorer *restorer, Ref ref) {
    const Ir *ir = restorer->ir;
    for (uint32_t i = 0; i < restorer->made_count; i++) {
        if (restorer->made[i].ref == ref) {
            return restorer->made[i].object;
        }
    }
    size_t bytes = (size_t)ir->code[ir->code[ref].in[0]].k;
    char *object = allocate_slowly(restorer->jit->vm, (uint64_t)ir->code[ref].k, bytes);
    if (!object) {
        restorer->failed = true;
        return NULL;
    }
    restorer->jit->statistics.rebuilt++;
    restorer->made[restorer->made_count].ref = ref;
    restorer->made[restorer->made_count++].object = object;
    for (Ref at = ir->code[ref].previous; at && at < restorer->snapshot->position;
         at = ir->code[at].previous) {
        static const uint8_t sizes[] = {8, 1, 2, 4, 4, 8};
        const Instruction *store = &ir->code[at];
        uint64_t word = value_of(restorer, store->in[2]);
        memcpy(object + access_offset(ir, store), &word, sizes[store->width]);
    }
    return object;
}

static uint64_t value_of(Restorer *restorer, Ref ref) {
    const Instruction *instruction = &restorer->ir->code[ref];
    if (instruction->op == IR_CONSTANT) {
        return (uint64_t)instruction->k;
    }
    if (ir_is_in_window(restorer->ir, ref, restorer->in_loop)) {
        return restorer->window[instruction->k];
    }
    if (ir_is_sunk(restorer->ir, ref)) {
        return (uintptr_t)rebuild(restorer, ref);
    }
    return restorer->jit->machine->words[instruction->at[restorer->in_loop]];
}

uint32_t exit_chain(const Ir *ir, uint16_t frame, Code *pc, const Vm *vm, neap_inlined_frame *chain,
                    Code **head_resume_pc) {
    uint64_t client = (uintptr_t)pc;
    const InlineFrame *inlined = &ir->frames[frame];
    uint32_t depth = inlined->depth;
    for (; inlined->depth > 0; inlined = &ir->frames[inlined->caller]) {
        chain[inlined->depth - 1] = (neap_inlined_frame){
            .function = inlined->proto ? inlined->proto->function : vm->native_function,
            .ip = inlined->flags,
            .base = inlined->start * VALUE_WORDS,
            .local_count = inlined->words,
            .client = client,
        };
        client = inlined->caller_client;
    }
    *head_resume_pc = (Code *)client;
    return depth;
}

uint32_t exit_nesting(const Ir *ir, uint16_t frame) {
    uint32_t nesting = 0;
    for (; ir->frames[frame].depth > 0; frame = ir->frames[frame].caller) {
        nesting += ir->frames[frame].flags & FRAME_NESTING;
    }
    return nesting;
}

static bool push_frames(Jit *jit, const Ir *ir, const Snapshot *snapshot, const Value *window) {
    neap_mutator *mutator = jit->vm->mutator;
    neap_inlined_frame chain[MAX_CHAIN];
    Code *head_resume_pc = NULL;
    uint32_t depth =
        exit_chain(ir, snapshot->frame, snapshot->cont_pc, jit->vm, chain, &head_resume_pc);
    mutator->frame->client = (uintptr_t)head_resume_pc;
    if (depth == 0) {
        return true;
    }
    jit->statistics.inline_exits++;
    for (uint32_t i = 0; i < depth; i++) {
        chain[i].base += stack_word(mutator, window) - mutator->frame->bp;
    }
    if (neap_frames_materialize(mutator, mutator->frame->ip, chain, depth) != NEAP_OK) {
        return false;
    }
    jit->vm->nesting += exit_nesting(ir, snapshot->frame);
    return true;
}

void exit_fail(Vm *vm) {
    frame_abandon(vm->mutator->frame, 0);
    vm_out_of_memory(vm);
}

void exit_restore(Jit *jit, const Trace *trace, const Snapshot *snapshot) {
    Vm *vm = jit->vm;
    const Ir *ir = &trace->ir;
    Value *window = frame_base(vm->mutator, vm->mutator->frame) - 1;
    WORKSPACE(ir, Restorer, restorer);
    restorer->jit = jit;
    restorer->ir = ir;
    restorer->snapshot = snapshot;
    restorer->window = (const uint64_t *)window;
    restorer->in_loop = ir_in_loop(ir, snapshot->position);
    restorer->failed = false;
    restorer->made_count = 0;
    if (snapshot->text != 0) {
        text_truncate((String *)value_of(restorer, snapshot->text),
                      (uint32_t)value_of(restorer, snapshot->text_length));
    }
    /* Some values come from the window, so all are read before any is written. */
    const SnapshotEntry *entries = &ir->entries[snapshot->first];
    Value values[MAX_WINDOW];
    for (uint32_t i = 0; i < snapshot->count; i++) {
        value_store(&values[i], value_make(value_of(restorer, entries[i].value.tag),
                                           value_of(restorer, entries[i].value.bits)));
    }
    for (uint32_t i = 0; i < snapshot->count; i++) {
        value_store(&window[entries[i].slot],
                    restorer->failed ? value_nil() : value_load(&values[i]));
    }
    vm->top = snapshot->top != 0 ? window + snapshot->top : vm->top;
    if (restorer->failed || !push_frames(jit, ir, snapshot, window)) {
        exit_fail(vm);
    }
}
