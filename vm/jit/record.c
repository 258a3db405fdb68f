/* The course of a recording: where it starts, each step, and where it ends.
 *
 * A trace ends by going round to its own start, by linking to the code for some other instruction,
 * by returning from its head frame, or by handing an instruction to the driver. Whatever runs next
 * becomes a trace of its own once it is hot, so no instruction keeps its neighbours interpreted. */
#include "vm/jit/record.h"

#include "vm/coroutine.h"

#include <stdlib.h>

enum {
    LONG_TRACE = 1500, /* instructions of IR, after which it links */
    MAX_STEPS = 3000,
    MAX_REPLAYED_STEPS = 24,
    MAX_RECURSION = 5, /* frames of one function in a trace */
    MAX_TAIL_CALLS = 4,
    BUSHY_TREE = 30,         /* side traces, after which further ones stop where paths meet */
    BRANCHY_FUNCTION = 40,   /* side traces within it, after which it is called and not inlined */
    POLYMORPHIC_VARIANT = 4, /* failures at one instruction, after which it assumes little, */
    LAST_VARIANT = 9,        /* and after which it is left to the driver */
    PATIENT_ATTEMPTS = 4,
    MAX_LOOP_VERSIONS = 8,
    MAX_REPLACEMENTS = 3,
    USUAL_STREAK = 12, /* times running that an exit is taken, to show that it is the usual way */
};

enum {
    STOPPED = 1,
    ABORTED
};

Recorder *recorder_create(Jit *jit) {
    Recorder *recorder = calloc(1, sizeof *recorder);
    if (!recorder) {
        return NULL;
    }
    recorder->jit = jit;
    recorder->vm = jit->vm;
    Ir *ir = recorder->ir = &recorder->draft.ir;
    ir->code = malloc(MAX_INSTRUCTIONS * sizeof *ir->code);
    ir->snapshots = malloc(MAX_SNAPSHOTS * sizeof *ir->snapshots);
    ir->entries = malloc(MAX_ENTRIES * sizeof *ir->entries);
    ir->frames = malloc(MAX_INLINE_FRAMES * sizeof *ir->frames);
    ir->workspace = malloc(WORKSPACE_BYTES);
    neap_slots names = neap_slots_of(recorder->type_names, TYPE_COUNT + 2, NEAP_REPR_REF);
    if (!ir->code || !ir->snapshots || !ir->entries || !ir->frames || !ir->workspace ||
        neap_global_add(jit->vm->mutator, names) != NEAP_OK) {
        recorder_destroy(recorder);
        return NULL;
    }
    return recorder;
}

void recorder_destroy(Recorder *recorder) {
    if (recorder) {
        free(recorder->ir->code);
        free(recorder->ir->snapshots);
        free(recorder->ir->entries);
        free(recorder->ir->frames);
        free(recorder->ir->workspace);
        free(recorder);
    }
}

static bool is_back_edge(const Code *pc) {
    return pc->op == OP_LOOP || pc->op == OP_FOR_LOOP || pc->op == OP_ITERATE ||
           pc->op == OP_ITERATE_LOOP;
}

/* The last instruction that jumps back to `head`, or null. */
static const Code *find_loop_end(const Proto *proto, Code *head) {
    const Code *end = NULL;
    for (Code *pc = head; pc < proto->code + proto->code_length && pc < head + MAX_STEPS;
         pc += instruction_length(pc)) {
        end = is_back_edge(pc) && instruction_target(pc) == head ? pc : end;
    }
    return end;
}

static uint32_t real_depth(const Vm *vm) {
    return (uint32_t)(vm->mutator->frame - vm->coroutine->fiber->frames);
}

void record_watch(Recorder *recorder, Proto *proto) {
    proto->profile.jit = recorder->jit;
    survey_accumulators(proto);
}

static void start_root(Recorder *recorder, Proto *proto) {
    record_watch(recorder, proto);
    Anchor *anchor = anchor_find(recorder->jit, recorder->pc);
    recorder->ir->frames[recorder->ir->frame_count++] =
        (InlineFrame){.proto = proto, .words = proto->frame_words, .base = 1};
    recorder->frame = 0;
    recorder->may_loop = true;
    recorder->loop_end = find_loop_end(proto, recorder->pc);
    recorder->insists = anchor->heat.attempts > PATIENT_ATTEMPTS;
    anchor->heads_loop = recorder->loop_end != NULL;
}

static void start_side_trace(Recorder *recorder, Trace *parent, uint16_t exit) {
    const Snapshot *snapshot = &parent->ir.snapshots[exit];
    Trace *draft = &recorder->draft;
    draft->parent = parent;
    draft->root = parent->root;
    draft->parent_exit = exit;
    draft->allocates = parent->allocates;
    draft->sunk_bytes = parent->sunk_bytes;
    if (snapshot->kind == EXIT_PRECISE) {
        draft->variant = snapshot->cont_pc == parent->start ? parent->variant + 1 : 1;
    }
    snapshot_inherit(recorder, &parent->ir, snapshot);
    /* A loop that has declined on entry gets another version. */
    recorder->may_loop = snapshot->kind == EXIT_REPLAY && snapshot->count == 0 &&
                         snapshot->text == 0 && parent->root->versions < MAX_LOOP_VERSIONS;
    recorder->insists = true;
    if (recorder->may_loop) {
        parent->root->versions++;
        recorder->loop_end = find_loop_end(current_frame(recorder)->proto, recorder->pc);
    }
    uint16_t *side_traces = &current_frame(recorder)->proto->profile.side_traces;
    *side_traces += *side_traces < UINT16_MAX;
}

void record_start(Jit *jit, Trace *parent, uint16_t exit) {
    Recorder *recorder = jit->recorder;
    const neap_frame *frame = jit->vm->mutator->frame;
    ir_reset(recorder->ir);
    recorder->pc = recorder->next_pc = frame_pc(frame);
    recorder->draft = (Trace){.ir = recorder->draft.ir, .start = recorder->pc};
    recorder->loop_end = NULL;
    recorder->division = (Division){0};
    recorder->index.ref = recorder->ir->limit = 0;
    recorder->coroutine = jit->vm->coroutine;
    recorder->steps = recorder->tail_calls = recorder->twin_count = 0;
    recorder->top = recorder->in_window = recorder->replay = 0;
    recorder->finished = recorder->calls_native = false;
    recorder->arrival = BY_STEP;
    memset(recorder->unrolled, 0, sizeof recorder->unrolled);
    memset(recorder->slots, 0, sizeof recorder->slots);
    memset(recorder->window_tags, 0, sizeof recorder->window_tags);
    if (parent) {
        start_side_trace(recorder, parent, exit);
    } else {
        start_root(recorder, frame_proto(frame));
    }
    const InlineFrame *innermost = current_frame(recorder);
    recorder->head_depth = real_depth(jit->vm) - innermost->depth;
    recorder->assured = innermost->start + innermost->words / VALUE_WORDS;
    jit->recording = true;
}

void record_stop(Recorder *recorder, Abort reason) {
    recorder->reason = reason;
    _longjmp(recorder->stopped, STOPPED);
}

void record_abort(Recorder *recorder, Abort reason) {
    recorder->reason = reason;
    _longjmp(recorder->stopped, ABORTED);
}

void record_jump(Recorder *recorder, Code *target, Arrival arrival) {
    recorder->next_pc = target;
    recorder->arrival = arrival;
}

void record_branch(Recorder *recorder, bool jumps) {
    if (jumps) {
        record_jump(recorder, instruction_target(recorder->pc), BY_JOIN);
    }
}

static void end_with_link(Recorder *recorder) {
    write_back(recorder);
    ir_append(recorder->ir, (Instruction){.op = IR_LINK, .pointer = recorder->pc});
    recorder->finished = true;
}

/* Whether the driver can do it with no help from the interpreter's loop. */
static bool can_be_executed(Opcode op) {
    return (op >= OP_GET_FIELD && op <= OP_CONCAT_MANY && op != OP_NOT) ||
           (op >= OP_IF_EQ && op <= OP_IF_GE_I && op != OP_IF_EQ_I) || op == OP_FOR_PREPARE ||
           op == OP_ITERATE_PREPARE || (op >= OP_CALL && op != OP_VARARG);
}

static void end_before_instruction(Recorder *recorder) {
    write_back(recorder);
    Ref how =
        integer(recorder, can_be_executed(recorder->pc->op) ? DEPART_EXECUTE : DEPART_INTERPRET);
    ir_append(recorder->ir, (Instruction){.op = IR_LEAVE, .pointer = recorder->pc, .in = {how}});
    recorder->finished = true;
}

static void end_with_loop(Recorder *recorder) {
    if (ir_close_loop(recorder->ir, snapshot_take(recorder, EXIT_PRECISE))) {
        recorder->finished = true;
        for (uint32_t slot = 0; slot < 64; slot++) {
            recorder->draft.floats |= (uint64_t)(recorder->window_tags[slot] == TAG_FLOAT + 1)
                                      << slot;
        }
    } else if (recorder->insists) {
        end_with_link(recorder);
    } else {
        record_abort(recorder, ABORT_UNSTABLE);
    }
}

static bool should_be_called(const Recorder *recorder, const Anchor *anchor) {
    const InlineFrame *frame = current_frame(recorder);
    const Proto *proto = frame->proto;
    if (frame->depth + 2 > MAX_CHAIN ||
        (anchor && anchor->trace && proto->profile.side_traces > BRANCHY_FUNCTION)) {
        return true;
    }
    uint32_t frames = 1;
    while (frame->depth > 0) {
        frame = &recorder->ir->frames[frame->caller];
        frames += frame->proto == proto;
    }
    return frames > MAX_RECURSION;
}

/* A sum that starts as the integer 0 is a float only from the loop's second iteration, so the first
 * is better recorded here than declined there. */
static bool should_peel(const Recorder *recorder, const Trace *loop) {
    for (uint64_t rest = loop->floats; rest != 0; rest &= rest - 1) {
        const uint32_t slot = current_frame(recorder)->base - 1U + (uint32_t)__builtin_ctzll(rest);
        if (slot < MAX_WINDOW && recorder->slots[slot].tag != 0 &&
            ir_is(recorder->ir, recorder->slots[slot].tag, TAG_INTEGER)) {
            return recorder->arrival == BY_STEP;
        }
    }
    return false;
}

static bool should_link(Recorder *recorder, const Anchor *anchor) {
    const Ir *ir = recorder->ir;
    const Trace *root = recorder->draft.root;
    bool has_trace = anchor && anchor->trace;
    bool is_unrolled = recorder->unrolled[current_frame(recorder)->depth] == recorder->pc;
    if ((has_trace && anchor->heads_loop && !is_unrolled &&
         !should_peel(recorder, anchor->trace)) ||
        ir->count > LONG_TRACE || recorder->steps > MAX_STEPS ||
        ir->snapshot_count > MAX_SNAPSHOTS / 3 || ir->entry_count > MAX_ENTRIES / 3 ||
        ir->frame_count > MAX_INLINE_FRAMES - 4) {
        return true;
    }
    switch (recorder->arrival) {
    case BY_BACK_EDGE:
        return !is_unrolled;
    case BY_TAIL_CALL:
        return ++recorder->tail_calls > MAX_TAIL_CALLS || (root && root->start == recorder->pc) ||
               should_be_called(recorder, anchor);
    case BY_CALL:
        return should_be_called(recorder, anchor);
    case BY_JOIN:
        return root && root->side_traces > BUSHY_TREE;
    default:
        return false;
    }
}

/* Whether this side trace is the usual way round its loop, which the root has failed to record. */
static bool outdoes_root(const Recorder *recorder) {
    const Trace *draft = &recorder->draft;
    if (!draft->parent || draft->parent != draft->root || recorder->pc != draft->root->start) {
        return false;
    }
    const Snapshot *exit = &draft->root->ir.snapshots[draft->parent_exit];
    const Anchor *anchor = anchor_find(recorder->jit, recorder->pc);
    return recorder->jit->streak >= USUAL_STREAK && exit->kind == EXIT_PRECISE &&
           !ir_in_loop(&draft->root->ir, exit->position) && anchor->heads_loop &&
           anchor->heat.evictions < MAX_REPLACEMENTS;
}

/* Ends the trace before the instruction, if this is the place to. */
static void consider_ending(Recorder *recorder, const Anchor *anchor) {
    const Code *pc = recorder->pc;
    const Code *start = recorder->draft.start;
    bool in_head = current_frame(recorder)->depth == 0;
    bool polls =
        in_head && (recorder->arrival == BY_BACK_EDGE || recorder->arrival == BY_TAIL_CALL);
    if (polls) {
        ir_append(recorder->ir,
                  (Instruction){.op = IR_POLL, .snapshot = snapshot_take(recorder, EXIT_POLL)});
        recorder->replay = 0;
    }
    bool leaves_loop = pc < start || pc > recorder->loop_end ||
                       (pc->op >= OP_RETURN_NONE && pc->op <= OP_RETURN_OPEN);
    if (polls && recorder->may_loop && pc == start) {
        end_with_loop(recorder);
    } else if (polls && outdoes_root(recorder)) {
        trace_doom(recorder->jit, recorder->draft.root);
        record_abort(recorder, ABORT_REPLACED);
    } else if (in_head && recorder->loop_end && leaves_loop && !recorder->insists) {
        record_abort(recorder, ABORT_LEFT_LOOP);
    } else if (should_link(recorder, anchor)) {
        end_with_link(recorder);
    }
}

/* A trace that starts at an open instruction is for one number of values. */
static void find_top(Recorder *recorder) {
    size_t top = (size_t)(recorder->vm->top - recorder->window);
    if (top + NATIVE_ROOM > MAX_WINDOW) {
        record_stop(recorder, ABORT_TOO_WIDE);
    }
    guard(recorder, IF_EQUAL,
          load(recorder, MEMBER(address(recorder, recorder->vm), Vm, top, AREA_VOLATILE)),
          plus(recorder, window_address(recorder), (int64_t)(top * sizeof(Value))));
    for (uint32_t slot = recorder->in_window; slot != 0 && slot < top; slot++) {
        write_slot(recorder, slot,
                   load_untyped(recorder, window_slot(recorder, slot), value_nil()));
    }
    recorder->top = (uint16_t)top;
    recorder->snapshot = 0;
}

static void record_simple(Recorder *recorder, const Code *pc) {
    uint32_t a = slot_of(recorder, pc->a);
    uint32_t b = slot_of(recorder, pc->b);
    switch (pc->op) {
    case OP_LINE:
        break;
    case OP_MOVE:
        write_slot(recorder, a, read_slot(recorder, b));
        break;
    case OP_MOVE_TWO:
        write_slot(recorder, a, read_slot(recorder, b));
        write_slot(recorder, a + 1, read_slot(recorder, slot_of(recorder, pc->c)));
        break;
    case OP_LOAD:
        write_slot(recorder, a, constant_operand(recorder, value_make(pc->b, pc[1].constant.bits)));
        break;
    case OP_LOAD_NIL:
        for (uint32_t i = 0; i < pc->b; i++) {
            write_slot(recorder, a + i, constant_operand(recorder, value_nil()));
        }
        break;
    case OP_NOT: {
        bool truth = guard_truth(recorder, peek_slot(recorder, b));
        write_slot(recorder, a, constant_operand(recorder, value_boolean(!truth)));
        break;
    }
    case OP_JUMP:
        record_branch(recorder, true);
        break;
    case OP_IF_TRUE:
    case OP_IF_FALSE:
        record_branch(recorder,
                      guard_truth(recorder, peek_slot(recorder, a)) == (pc->op == OP_IF_TRUE));
        break;
    case OP_IF_TAG: {
        Operand value = peek_slot(recorder, a);
        record_branch(recorder, guard_as(recorder, value.seen.tag == pc->b, IF_EQUAL, value.tag,
                                         integer(recorder, pc->b)) == pc->c);
        break;
    }
    default:
        record_closing(recorder);
    }
}

typedef void RecordFunction(Recorder *recorder);

static RecordFunction *recorder_for(Opcode op) {
    static const struct {
        Opcode first;
        Opcode last;
        RecordFunction *function;
    } ranges[] = {
        {OP_NEW_CELL, OP_SET_UPVALUE, record_variable},
        {OP_GET_FIELD, OP_GET_ELEMENT, record_get},
        {OP_SET_FIELD, OP_SET_ELEMENT, record_set},
        {OP_NEW_EMPTY, OP_NEW_TABLE, record_new_table},
        {OP_SET_LIST, OP_SET_LIST, record_set_list},
        {OP_ADD, OP_DIV_F, record_arithmetic},
        {OP_LENGTH, OP_LENGTH, record_length},
        {OP_CONCAT, OP_CONCAT_MANY, record_join},
        {OP_IF_EQ, OP_IF_EQ_S, record_comparison},
        {OP_LOOP, OP_ITERATE_LOOP, record_loop},
        {OP_CALL, OP_TAIL_CALL, record_call},
        {OP_RETURN_NONE, OP_RETURN_OPEN, record_return},
        {OP_VARARG, OP_VARARG, record_vararg},
        {OP_CLOSURE, OP_CLOSURE, record_variable},
    };
    for (size_t i = 0; i < sizeof ranges / sizeof *ranges; i++) {
        if (op >= ranges[i].first && op <= ranges[i].last) {
            return ranges[i].function;
        }
    }
    return NULL;
}

static void step(Recorder *recorder) {
    if (recorder->calls_native) {
        record_native_return(recorder);
    }
    Code *pc = recorder->pc = recorder->next_pc;
    Anchor *anchor = anchor_find(recorder->jit, pc);
    if (recorder->steps == 0 && recorder->assured > MAX_WINDOW) {
        record_abort(recorder, ABORT_TOO_WIDE);
    }
    recorder->snapshot = 0;
    recorder->top = instruction_is_open(pc) ? recorder->top : 0;
    if (recorder->steps > 0) {
        consider_ending(recorder, anchor);
    } else if (recorder->loop_end) {
        recorder->replay = snapshot_take(recorder, EXIT_REPLAY);
        record_loop_head(recorder);
    }
    if (recorder->finished) {
        return;
    }
    recorder->variant = recorder->steps == 0 ? recorder->draft.variant : 0;
    if (recorder->variant >= LAST_VARIANT) {
        record_stop(recorder, ABORT_POLYMORPHIC);
    }
    if (recorder->variant >= POLYMORPHIC_VARIANT &&
        (anchor = anchor_make(recorder->jit, pc, current_frame(recorder)->proto))) {
        anchor->polymorphic = true;
    }
    recorder->polymorphic = anchor && anchor->polymorphic;
    recorder->replay = ++recorder->steps > MAX_REPLAYED_STEPS ? 0 : recorder->replay;
    if (instruction_is_open(pc) && recorder->top == 0) {
        find_top(recorder);
    }
    recorder->in_window = 0;
    record_jump(recorder, pc + instruction_length(pc), BY_STEP);
    RecordFunction *function = recorder_for(pc->op);
    if (function) {
        function(recorder);
    } else {
        record_simple(recorder, pc);
    }
}

static bool is_on_course(const Recorder *recorder) {
    const Vm *vm = recorder->vm;
    return !(recorder->calls_native && vm->traced_call == 0) &&
           vm->coroutine == recorder->coroutine &&
           frame_pc(vm->mutator->frame) == recorder->next_pc &&
           real_depth(vm) == recorder->head_depth + current_frame(recorder)->depth;
}

/* Ends the trace before the call, whose native has turned out to need a frame. */
static void stop_before_native(Recorder *recorder) {
    record_stop(recorder, ABORT_FRAME);
}

/* Returns false if the recording has been given up. */
static bool try_step(Recorder *recorder, RecordFunction *function) {
    switch (_setjmp(recorder->stopped)) {
    case ABORTED:
        return false;
    case STOPPED:
        if (recorder->reason == ABORT_NATIVE) {
            record_native_call(recorder);
            break;
        }
        report_abort(recorder->jit, recorder->reason, current_frame(recorder)->proto, recorder->pc);
        end_before_instruction(recorder);
        break;
    default:
        function(recorder);
    }
    recorder->reason = ABORT_TOO_LONG;
    return !recorder->ir->impossible;
}

static void advance(Jit *jit, RecordFunction *function) {
    Recorder *recorder = jit->recorder;
    bool goes_on = try_step(recorder, function);
    jit->vm->traced_call =
        goes_on && !recorder->finished && recorder->calls_native ? RECORDED_CALL : 0;
    jit->recording = goes_on && !recorder->finished;
    if (jit->recording) {
        return;
    }
    heat_charge(jit, recorder->ir->count);
    if (goes_on) {
        trace_install(jit, &recorder->draft);
    } else {
        report_abort(jit, recorder->reason, current_frame(recorder)->proto, recorder->pc);
    }
}

void record_interrupt(Jit *jit) {
    if (jit->recorder->calls_native) {
        advance(jit, stop_before_native);
    } else {
        report_abort(jit, ABORT_INTERRUPTED, NULL, NULL);
        jit->recording = false;
    }
}

bool jit_record(Vm *vm) {
    Jit *jit = vm->jit;
    Recorder *recorder = jit->recorder;
    if (!jit->recording) {
        return false;
    }
    if (!is_on_course(recorder)) {
        record_interrupt(jit);
        return false;
    }
    recorder->window = frame_base(vm->mutator, vm->mutator->frame) - current_frame(recorder)->base;
    advance(jit, step);
    return jit->recording;
}
