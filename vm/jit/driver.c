/* The driver: what is hot, entering compiled code, and acting on the way that it comes back. */
#include "vm/control.h"
#include "vm/jit/target.h"

#include <stdlib.h>

enum {
    HOT_ANCHOR = 60, /* arrivals before an instruction is recorded from */
    HOT_EXIT = 20,
    MAX_ATTEMPTS = 8,      /* at recording from one place, before it is blacklisted */
    TRACES_PER_STEP = 100, /* so many traces add those two again: large programs are merely warm */
    COLD = INT16_MAX,
};

/* An exit that cannot make its sunk objects cannot collect and try again either, so a heap that is
 * likely to meet its limit has none. */
static const size_t least_limit_for_sinking = (size_t)1 << 30;

/* These profiles read the frames, which traces do not keep. */
static bool profiles_frames(const Vm *vm) {
    return neap_profile_is_recording(vm->mutator, NEAP_REPORT_ALLOCATIONS) ||
           neap_profile_is_recording(vm->mutator, NEAP_REPORT_FRAMES);
}

void jit_create(Vm *vm, const JitOptions *options) {
    bool is_wanted = !options->disabled && target_is_usable() && !profiles_frames(vm);
    Jit *jit = is_wanted ? calloc(1, sizeof *jit) : NULL;
    if (!jit) {
        return;
    }
    jit->vm = vm;
    jit->options = *options;
    jit->seed = options->forced_exits;
    jit->sinks = neap_heap_stats(vm->mutator).limit >= least_limit_for_sinking;
    vm->jit = jit;
    jit->broken = true;
    jit->recorder = recorder_create(jit);
}

/* Most short scripts never get here, and so pay for no mapping. */
static bool prepare(Jit *jit) {
    if (jit->machine || !jit->recorder) {
        return !jit->broken;
    }
    jit->broken = !code_open(jit);
    for (int i = 0; i < ACCUMULATORS && !jit->broken; i++) {
        neap_slots root = neap_slots_of(&jit->machine->accumulators[i].text, 1, NEAP_REPR_REF);
        jit->broken = neap_global_add(jit->vm->mutator, root) != NEAP_OK;
    }
    return !jit->broken;
}

void jit_destroy(Jit *jit) {
    if (!jit) {
        return;
    }
    if (jit->stub_bytes != 0) {
        traces_flush(jit);
    }
    code_close(jit);
    recorder_destroy(jit->recorder);
    if (jit->perf_map) {
        fclose(jit->perf_map);
    }
    free(jit);
}

void jit_learn_module(Vm *vm, const char *name, const Table *module) {
    if (vm->jit && vm->jit->recorder) {
        intrinsics_find(vm->jit->recorder, name, module);
    }
}

void jit_forget(const Profile *profile) {
    if (profile->jit) {
        profile->jit->stale = true;
    }
}

void jit_before_inspecting(Vm *vm) {
    if (vm->jit && vm->jit->machine) {
        jit_release_texts(vm->jit);
    }
}

void jit_before_joining(Vm *vm) {
    if (vm->jit && !vm->jit->cells_joined) {
        vm->jit->cells_joined = vm->jit->stale = true;
    }
}

/* Counts an arrival, and says whether it is time to record. Each failure doubles the wait. */
static bool is_due(Jit *jit, uint16_t *heat, uint8_t *attempts, uint32_t threshold) {
    threshold += threshold * jit->trace_count / TRACES_PER_STEP;
    if (*attempts > MAX_ATTEMPTS ||
        (!jit->options.eager && ++*heat < threshold + (1U << *attempts))) {
        return false;
    }
    *heat = 0;
    if (++*attempts > MAX_ATTEMPTS) {
        jit->statistics.blacklisted++;
        return false;
    }
    return true;
}

/* The code for the saved instruction, or null. */
VM_INLINE const void *code_for(Jit *jit) {
    if (UNLIKELY(jit->stale)) {
        jit->statistics.flushes++;
        traces_flush(jit);
    }
    const Code *pc = frame_pc(jit->vm->mutator->frame);
    Dispatch *dispatch = dispatch_of(jit->machine, pc);
    if (UNLIKELY(dispatch->pc != pc)) {
        const Anchor *anchor = anchor_find(jit, pc);
        if (!anchor || !anchor->trace) {
            return NULL;
        }
        *dispatch = (Dispatch){pc, anchor->trace->code};
    }
    return dispatch->code;
}

static JitVerdict arrive_without_code(Jit *jit, uint32_t threshold) {
    const neap_frame *frame = jit->vm->mutator->frame;
    Anchor *anchor = jit->broken ? NULL : anchor_make(jit, frame_pc(frame), frame_proto(frame));
    if (!anchor || !is_due(jit, &anchor->heat, &anchor->attempts, threshold)) {
        return JIT_INTERPRET;
    }
    record_start(jit, NULL, 0);
    return JIT_RECORD;
}

static bool call_native(Vm *vm, Value *callee, const Code *pc) {
    int count = pc->b;
    vm->frameless = callee + 1;
    vm->top = callee + 1 + count;
    count = callee->as.native->function(vm, callee + 1, count);
    if (UNLIKELY(!vm->frameless)) {
        return control_native_result(vm, count);
    }
    vm->frameless = NULL;
    vm->top = callee + control_place_results(callee, pc->c, callee + 1, count);
    vm->mutator->frame->client += sizeof(Code);
    return true;
}

/* Does the saved instruction, and returns as control.c's functions do. */
static bool execute(Jit *jit) {
    Vm *vm = jit->vm;
    const Code *pc = frame_pc(vm->mutator->frame);
    Value *first = register_at(frame_base(vm->mutator, vm->mutator->frame), pc->a);
    if (pc->op < OP_CALL || pc->op > OP_TAIL_CALL) {
        jit_release_texts(jit);
    } else if (first->tag == TAG_NATIVE && !instruction_is_open(pc)) {
        return call_native(vm, first, pc);
    }
    return opcode_transfers(pc->op) ? instruction_transfer(vm) : instruction_execute(vm);
}

static bool finish_return(Vm *vm, uint32_t count) {
    neap_frame *frame = vm->mutator->frame;
    frame_abandon(frame, count);
    return control_return(vm, frame_start(vm->mutator, frame), (int)count);
}

/* If there is none, the interpreter collects for it or raises the error when it gets that far. */
static void make_room(Vm *vm, uint32_t head_word, uint32_t slots) {
    Room room = {.word = head_word, .words = slots * VALUE_WORDS};
    if (room.word + room.words <= MAX_STACK_SLOTS * VALUE_WORDS) {
        room_try(vm, room);
    }
}

/* Returns whether compiled code may go on. Every other exit hands its instruction to the
 * interpreter, which is how each makes progress. */
static bool take_exit(Jit *jit, uint32_t id, JitVerdict *verdict) {
    Vm *vm = jit->vm;
    neap_mutator *mutator = vm->mutator;
    Trace *trace = jit->traces[id >> 16];
    uint16_t index = (uint16_t)id;
    const Snapshot *snapshot = &trace->ir.snapshots[index];
    uint32_t head_word = stack_word(mutator, frame_base(mutator, mutator->frame));
    jit->statistics.exits[snapshot->kind]++;
    if (jit->options.forced_exits != 0 && jit->machine->guards_to_pass < 0) {
        jit->machine->guards_to_pass =
            rand_r(&jit->seed) % (2 * (int64_t)jit->options.forced_exits);
    }
    exit_restore(jit, trace, snapshot);
    if (snapshot->kind == EXIT_POLL) {
        if (mutator->reset_credit < 0) {
            neap_frame_count_resets(mutator);
        }
        control_back_edge(vm);
        return true;
    }
    Exit *exit = &trace->exits[index];
    *verdict = JIT_INTERPRET;
    if (snapshot->kind == EXIT_ROOM) {
        make_room(vm, head_word, trace->ir.room);
    } else if (is_due(jit, &exit->heat, &exit->attempts, HOT_EXIT)) {
        record_start(jit, trace, index);
        *verdict = JIT_RECORD;
    }
    return false;
}

static JitVerdict run(Jit *jit, const void *code) {
    Vm *vm = jit->vm;
    neap_mutator *mutator = vm->mutator;
    JitVerdict verdict = JIT_INTERPRET;
    for (; code; code = code_for(jit)) {
        const Coroutine *coroutine = vm->coroutine;
        uint32_t result = jit->stubs.enter(code, frame_base(mutator, mutator->frame) - 1);
        if (UNLIKELY(result == DEPART_FAILED)) {
            exit_fail(vm);
        }
        if (result == DEPART_INTERPRET ||
            (result >= EXIT_ID(1, 0) && !take_exit(jit, result, &verdict))) {
            return verdict;
        }
        if (result != DEPART_UNLINKED && result < EXIT_ID(1, 0) &&
            !(result == DEPART_EXECUTE ? execute(jit)
                                       : finish_return(vm, result - DEPART_RETURN))) {
            return JIT_FINISHED;
        }
        if (UNLIKELY(vm->coroutine != coroutine)) {
            jit_release_texts(jit);
        }
        jit->recording = false;
        if (UNLIKELY(vm->hooks.any)) {
            return JIT_INTERPRET;
        }
    }
    return arrive_without_code(jit, HOT_ANCHOR);
}

JitVerdict jit_hot(Vm *vm, int16_t *heat) {
    Jit *jit = vm->jit;
    if (jit && ((*heat < 0 && !jit->options.eager) || vm->nesting >= MAX_NESTING)) {
        *heat = HOT_ANCHOR;
        return JIT_INTERPRET;
    }
    if (!jit || !prepare(jit)) {
        *heat = COLD;
        return JIT_INTERPRET;
    }
    if (UNLIKELY(jit->recording)) {
        report_abort(jit, ABORT_INTERRUPTED, NULL, NULL);
        jit->recording = false;
    }
    const void *code = code_for(jit);
    *heat = 1;
    if (!code) {
        JitVerdict verdict = arrive_without_code(jit, 0);
        const Anchor *anchor = anchor_find(jit, frame_pc(vm->mutator->frame));
        *heat = !anchor || anchor->attempts > MAX_ATTEMPTS ? COLD : 1;
        return verdict;
    }
    jit_release_texts(jit);
    JitVerdict verdict = run(jit, code);
    jit_release_texts(jit);
    return verdict;
}
