/* The driver: what is hot, entering compiled code, and acting on the way that it comes back. */
#include "vm/control.h"
#include "vm/jit/target.h"

#include <stdlib.h>
#include <string.h>

enum {
    WARM_ANCHOR = 60, /* arrivals before an instruction may be recorded from */
    WARM_EXIT = 20,
    KEPT_WAITING = 2000,
    COLD = INT16_MAX,
    CLOSE_CALLS = 16,    /* natives that take frames within so many calls of each other, */
    MAX_CLOSE_CALLS = 40 /* so many times running, are left to the driver */
};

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
    vm->jit = jit;
    jit->recorder = recorder_create(jit);
    jit->broken = !jit->recorder;
}

static void trace_texts(neap_tracer *tracer, void *context) {
    Machine *machine = context;
    for (int i = 0; i < ACCUMULATORS; i++) {
        neap_trace_ref(tracer, &machine->accumulators[i].text);
    }
}

/* Most short scripts never get here, and so pay for no mapping. */
static bool prepare(Jit *jit) {
    if (!jit->machine && !jit->broken) {
        jit->maps = neap_stack_maps_new(jit->vm->mutator, NEAP_WALK_FRAME_POINTER);
        jit->broken = !code_open(jit) || !jit->maps ||
                      neap_roots_add(jit->vm->mutator, trace_texts, jit->machine) != NEAP_OK;
    }
    return jit->machine && !jit->broken;
}

void jit_close(Jit *jit) {
    if (jit) {
        neap_stack_maps_free(jit->maps);
    }
}

void jit_destroy(Jit *jit) {
    if (!jit) {
        return;
    }
    traces_doom_all(jit);
    traces_evict(jit);
    free(jit->anchors);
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

static void jit_release_texts(Jit *jit) {
    memset(jit->machine->accumulators, 0, sizeof jit->machine->accumulators);
}

void jit_before_inspecting(Vm *vm) {
    if (vm->jit && vm->jit->machine) {
        jit_release_texts(vm->jit);
    }
}

void jit_before_setting(Vm *vm) {
    if (vm->jit && !vm->jit->cells_set) {
        frame_materialise(vm);
        vm->jit->cells_set = true;
        traces_doom_all(vm->jit);
    }
}

/* A trace takes a closure's cells for fixed, so one that has called this cannot go on. */
void jit_before_joining(Vm *vm) {
    frame_materialise(vm);
    if (vm->jit && !vm->jit->cells_joined) {
        vm->jit->cells_joined = vm->jit->cells_set = true;
        traces_doom_all(vm->jit);
    }
}

/* The code for the saved instruction, or null. */
VM_INLINE const void *code_for(Jit *jit) {
    if (UNLIKELY(jit->has_doomed)) {
        traces_evict(jit);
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

static JitVerdict arrive_without_code(Jit *jit, Anchor *anchor, uint32_t arrivals) {
    if (!anchor || !heat_is_due(jit, &anchor->heat, arrivals, WARM_ANCHOR)) {
        return JIT_INTERPRET;
    }
    record_start(jit, NULL, 0);
    return JIT_RECORD;
}

static Anchor *anchor_here(Jit *jit) {
    const neap_frame *frame = jit->vm->mutator->frame;
    return anchor_make(jit, frame_pc(frame), frame_proto(frame));
}

/* The arrivals that the interpreter counts before it asks for code, at first and again. Asking is
 * slow beside a short loop's iteration, so a place that would be kept waiting seldom does. */
static int16_t first_wait(const Jit *jit) {
    return jit->is_overdrawn ? KEPT_WAITING : WARM_ANCHOR;
}

static int16_t next_wait(const Anchor *anchor) {
    return anchor->heat.arrivals < 2 * WARM_ANCHOR ? WARM_ANCHOR : KEPT_WAITING;
}

/* Returns whether it has done without a frame, and so has left its results in place. */
VM_INLINE bool call_frameless(Vm *vm, Value *callee, const Code *pc, int *count) {
    vm->frameless = callee + 1;
    vm->top = callee + 1 + *count;
    *count = callee->as.native->function(vm, callee + 1, *count);
    if (UNLIKELY(!vm->frameless)) {
        return false;
    }
    vm->frameless = NULL;
    if (LIKELY(pc->c <= 1 && *count > 0)) {
        value_copy(callee, callee + 1);
    } else {
        vm->top = callee + control_place_results(callee, pc->c, callee + 1, *count);
    }
    return true;
}

uint32_t call_from_trace(Jit *jit, Value *callee, const Code *pc, int count, uint32_t exit_id) {
    Vm *vm = jit->vm;
    jit->statistics.native_calls++;
    vm->traced_call = exit_id;
    vm->pending_count = count;
    if (LIKELY(call_frameless(vm, callee, pc, &count))) {
        vm->traced_call = 0;
        return 0;
    }
    jit->native_result = count;
    return DEPART_NATIVE;
}

void jit_materialise(Vm *vm) {
    Jit *jit = vm->jit;
    const uint32_t id = vm->traced_call;
    vm->traced_call = 0;
    if (id == RECORDED_CALL) {
        return;
    }
    Trace *trace = jit->traces[id >> 16];
    const Snapshot *snapshot = &trace->ir.snapshots[(uint16_t)id];
    jit->statistics.exits[EXIT_NATIVE]++;
    exit_restore(jit, trace, snapshot);
    uint32_t *streak = &trace->exits[(uint16_t)id].heat.arrivals;
    *streak = jit->statistics.native_calls - jit->last_materialised < CLOSE_CALLS ? *streak + 1 : 0;
    jit->last_materialised = jit->statistics.native_calls;
    Anchor *anchor = *streak < MAX_CLOSE_CALLS
                         ? NULL
                         : anchor_make(jit, snapshot->cont_pc, frame_proto(vm->mutator->frame));
    if (anchor) {
        anchor->takes_frame = true;
        trace_doom(jit, trace);
    }
}

static Landing resume_from_trace(Vm *vm, Value *callee, int count) {
    if (count == 0 || callee[1].tag != TAG_COROUTINE ||
        !switch_can_resume(vm, callee[1].as.coroutine, count - 1)) {
        return (Landing){0};
    }
    jit_release_texts(vm->jit);
    return switch_resume(vm, callee[1].as.coroutine, callee + 2, count - 1, true);
}

static Landing wrap_from_trace(Vm *vm, Value *callee, int count) {
    Coroutine *coroutine = callee->as.native->upvalues[0].as.coroutine;
    if (!switch_can_resume(vm, coroutine, count)) {
        return (Landing){0};
    }
    jit_release_texts(vm->jit);
    return switch_resume(vm, coroutine, callee + 1, count, false);
}

static Landing yield_from_trace(Vm *vm, Value *callee, int count) {
    if (!switch_can_yield(vm, count) || !coroutine_is_waiting(vm->coroutine->resumer)) {
        return (Landing){0};
    }
    jit_release_texts(vm->jit);
    return switch_yield(vm, callee + 1, count);
}

Switch *const switches[] = {
    [ROLE_RESUME] = resume_from_trace,
    [ROLE_WRAP] = wrap_from_trace,
    [ROLE_YIELD] = yield_from_trace,
};

static bool call_native(Vm *vm, Value *callee, const Code *pc) {
    int count = pc->b;
    if (!call_frameless(vm, callee, pc, &count)) {
        return count == NATIVE_SWITCHED || control_native_result(vm, count);
    }
    vm->mutator->frame->wide_ip += sizeof(Code);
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
    jit->streak = id == jit->last_exit ? jit->streak + 1 : 0;
    jit->last_exit = id;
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
    } else if (snapshot->kind != EXIT_MEMORY && heat_is_due(jit, &exit->heat, 1, WARM_EXIT)) {
        record_start(jit, trace, index);
        *verdict = JIT_RECORD;
    }
    return false;
}

/* Acts on a Departure, and returns as control.c's functions do. */
static bool finish(Jit *jit, uint32_t departure) {
    switch (departure) {
    case DEPART_UNLINKED:
        return true;
    case DEPART_EXECUTE:
        return execute(jit);
    case DEPART_NATIVE:
        return control_native_result(jit->vm, jit->native_result);
    default:
        return finish_return(jit->vm, departure - DEPART_RETURN);
    }
}

/* For a place whose counter has run out: winds that up again, and returns the code, or else null
 * with the verdict set. A counter that has never been wound up is negative by now. */
static const void *code_when_hot(Jit *jit, int16_t *heat, JitVerdict *verdict) {
    const void *const code = code_for(jit);
    *verdict = JIT_INTERPRET;
    if (code || (*heat < 0 && !jit->options.eager)) {
        *heat = code ? 1 : first_wait(jit);
        return code;
    }
    Anchor *anchor = anchor_here(jit);
    *verdict = arrive_without_code(jit, anchor, anchor ? next_wait(anchor) : 0);
    anchor = anchor_find(jit, frame_pc(jit->vm->mutator->frame));
    *heat = (int16_t)(!anchor || heat_is_blacklisted(&anchor->heat)      ? COLD
                      : *verdict == JIT_INTERPRET && !jit->options.eager ? next_wait(anchor)
                                                                         : 1);
    return NULL;
}

/* The same for wherever compiled code has left off. A function's entry has a counter, which spares
 * the search for its anchor. */
static const void *code_to_go_on(Jit *jit, JitVerdict *verdict) {
    const neap_frame *const frame = jit->vm->mutator->frame;
    const Code *const pc = frame_pc(frame);
    if (dispatch_of(jit->machine, pc)->pc != pc && pc == frame_proto(frame)->code) {
        int16_t *const heat = &frame_proto(frame)->profile.heat;
        *verdict = JIT_INTERPRET;
        return --*heat > 0 ? NULL : code_when_hot(jit, heat, verdict);
    }
    const void *const code = code_for(jit);
    *verdict = code ? JIT_INTERPRET : arrive_without_code(jit, anchor_here(jit), 1);
    return code;
}

static JitVerdict run(Jit *jit, const void *code) {
    Vm *vm = jit->vm;
    neap_mutator *mutator = vm->mutator;
    JitVerdict verdict = JIT_INTERPRET;
    for (; code; code = code_to_go_on(jit, &verdict)) {
        const Coroutine *coroutine = vm->coroutine;
        uint32_t result = jit->stubs.enter(code, frame_base(mutator, mutator->frame) - 1);
        if (result == DEPART_INTERPRET ||
            (result >= EXIT_ID(1, 0) && !take_exit(jit, result, &verdict))) {
            return verdict;
        }
        if (result < EXIT_ID(1, 0) && !finish(jit, result)) {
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
    return verdict;
}

JitVerdict jit_hot(Vm *vm, int16_t *heat) {
    Jit *jit = vm->jit;
    if (jit && ((*heat < 0 && !jit->options.eager) || vm->nesting >= MAX_NESTING)) {
        *heat = first_wait(jit);
        return JIT_INTERPRET;
    }
    if (!jit || !prepare(jit)) {
        *heat = COLD;
        return JIT_INTERPRET;
    }
    if (UNLIKELY(jit->recording)) {
        record_interrupt(jit);
    }
    JitVerdict verdict;
    const void *const code = code_when_hot(jit, heat, &verdict);
    if (!code) {
        return verdict;
    }
    jit_release_texts(jit);
    verdict = run(jit, code);
    jit_release_texts(jit);
    return verdict;
}
