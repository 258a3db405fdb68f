/* Recording functions: calls, returns, varargs, closures and the variables that they capture.
 *
 * A call is always entered as an InlineFrame, with a guard on the callee's prototype. One that is
 * not to be inlined ends the trace at its first instruction, which makes the frames real. */
#include "vm/jit/record.h"

enum {
    MAX_CALLEES = 7 /* at one place, after which the driver makes the call */
};

static Ref head_frame(Recorder *recorder) {
    return load(recorder, MEMBER(mutator_address(recorder), neap_mutator, frame, AREA_FIXED));
}

#define HEAD_FRAME(recorder, member) MEMBER(head_frame(recorder), neap_frame, member, AREA_VOLATILE)

static void push_frame(Recorder *recorder, InlineFrame frame) {
    Ir *ir = recorder->ir;
    ir->frames[ir->frame_count] = frame;
    recorder->frame = (uint16_t)ir->frame_count++;
}

/* A frame for the innermost one to call. */
static InlineFrame callee_frame(const Recorder *recorder, uint32_t start, uint32_t flags) {
    return (InlineFrame){.caller_place = (uintptr_t)recorder->pc,
                         .flags = flags,
                         .caller = recorder->frame,
                         .depth = current_frame(recorder)->depth + 1,
                         .start = (uint16_t)start};
}

/* Whether it is a metamethod or a method, which is seldom a closure of each object's own. */
static bool is_from_metatable(const Ir *ir, Ref closure) {
    for (Ref ref = closure; ir->code[ref].op == IR_LOAD; ref = ir->code[ref].in[0]) {
        Area area = place_area(ir->code[ref].place);
        if (area != AREA_FIELD && area != AREA_SHAPE) {
            return area == AREA_METATABLE;
        }
    }
    return false;
}

/* Whether the closure is the only one of its function, and may be taken for a constant. While that
 * function runs, the closure is alive, and so is what its unassigned upvalues hold. */
static bool is_sole(const Recorder *recorder, const Closure *closure) {
    Profile *profile = &closure->proto->profile;
    bool is_sole = profile->closures == 1 && !recorder->jit->cells_set;
    profile->is_folded |= is_sole;
    return is_sole;
}

/* Completes `frame` for a closure and `count` arguments. All of a call's guards are here. */
static void guard_callee(Recorder *recorder, InlineFrame *frame, Operand *closure, uint32_t count) {
    Proto *proto = closure->seen.as.closure->proto;
    if (recorder->variant >= MAX_CALLEES) {
        record_stop(recorder, ABORT_POLYMORPHIC);
    }
    uint32_t arguments = count > proto->parameter_count ? count : proto->parameter_count;
    uint32_t shift = proto->is_vararg ? 1 + arguments : 0;
    frame->proto = proto;
    frame->base = (uint16_t)(frame->start + shift + 1);
    frame->words = proto->frame_words + shift * VALUE_WORDS;
    frame->flags = (frame->flags & ~(uint32_t)FRAME_VARARG) | (shift != 0 ? FRAME_VARARG : 0);
    uint32_t slots = frame->words / VALUE_WORDS;
    need_room(recorder, frame->start + (slots > count ? slots : count + 1));
    record_watch(recorder, proto);
    const bool is_constant = is_sole(recorder, closure->seen.as.closure);
    if (proto->upvalue_count > 0 && !is_constant) {
        closure->bits = guard_twin(recorder, closure->bits, closure->seen.as.closure);
        Instruction *source = &recorder->ir->code[closure->bits];
        source->flags |= is_from_metatable(recorder->ir, closure->bits) ? IS_STEADY : 0;
    }
    guard_callee_has(recorder, MEMBER(closure->bits, Closure, proto, AREA_FIXED), proto);
    if (is_constant) {
        *closure = constant_operand(recorder, closure->seen);
    }
}

static void enter(Recorder *recorder, InlineFrame frame, const Operand *values, uint32_t count,
                  Arrival arrival) {
    Operand nil = constant_operand(recorder, value_nil());
    uint32_t parameters = frame.proto->parameter_count;
    for (uint32_t i = 0; i <= count || i <= parameters; i++) {
        bool is_moved = frame.proto->is_vararg && i >= 1 && i <= parameters;
        write_slot(recorder, frame.start + i, i <= count && !is_moved ? values[i] : nil);
        if (i <= parameters) {
            write_slot(recorder, frame.base - 1 + i, i <= count ? values[i] : nil);
        }
    }
    push_frame(recorder, frame);
    record_jump(recorder, frame.proto->code, arrival);
}

void enter_metamethod(Recorder *recorder, Operand *values, uint32_t count) {
    const Code *pc = recorder->pc;
    const InlineFrame *caller = current_frame(recorder);
    if (values[0].seen.tag != TAG_CLOSURE) {
        record_stop(recorder, value_is_nil(values[0].seen) ? ABORT_ERROR : ABORT_METAMETHOD);
    }
    uint32_t start = pc->op == OP_GET_METHOD
                         ? slot_of(recorder, pc->a) + 2
                         : caller->base + caller->proto->positions[pc - caller->proto->code].live;
    InlineFrame frame = callee_frame(recorder, start, FRAME_TO_INSTRUCTION | 1);
    guard_callee(recorder, &frame, &values[0], count);
    enter(recorder, frame, values, count, BY_CALL);
}

static void tail_call(Recorder *recorder, Operand *values, uint32_t count) {
    InlineFrame frame = *current_frame(recorder);
    if (frame.depth == 0 &&
        (frame.proto->is_vararg || values[0].seen.as.closure->proto->is_vararg)) {
        record_stop(recorder, ABORT_VARARG);
    }
    const Proto *caller = frame.proto;
    frame.flags |= FRAME_TAIL_CALLED;
    guard_callee(recorder, &frame, &values[0], count);
    if (frame.depth == 0) {
        Ref flags = binary(recorder, IR_OR, load(recorder, HEAD_FRAME(recorder, client)),
                           integer(recorder, FRAME_TAIL_CALLED));
        store(recorder, HEAD_FRAME(recorder, client), flags);
    }
    if (frame.depth == 0 && frame.proto != caller) {
        store(recorder, HEAD_FRAME(recorder, function), address(recorder, frame.proto->function));
        store(recorder, HEAD_FRAME(recorder, local_count), integer(recorder, frame.words));
        store(recorder, HEAD_FRAME(recorder, wide_ip), address(recorder, frame.proto->code));
    }
    enter(recorder, frame, values, count, BY_TAIL_CALL);
}

static void place_results(Recorder *recorder, uint32_t slot, uint32_t wanted,
                          const Operand *results, uint32_t count) {
    if (wanted == CODE_OPEN) {
        wanted = count;
        recorder->top = (uint16_t)(slot + count);
    }
    for (uint32_t i = 0; i < wanted; i++) {
        write_slot(recorder, slot + i,
                   i < count ? results[i] : constant_operand(recorder, value_nil()));
    }
}

/* pcall's frame holds pcall and a nil handler, and its callee's follows. */
static void enter_pcall(Recorder *recorder, uint32_t slot, Operand *values, uint32_t count) {
    if (count == 0 || values[1].seen.tag != TAG_CLOSURE) {
        record_stop(recorder, ABORT_FRAME);
    }
    guard_native(recorder, values[0]);
    values[1] = typed(recorder, values[1]);
    InlineFrame protector =
        callee_frame(recorder, slot, recorder->pc->c | FRAME_NATIVE | FRAME_PROTECTED);
    protector.words = (count + 1 + NATIVE_ROOM) * VALUE_WORDS;
    need_room(recorder, slot + protector.words / VALUE_WORDS);
    InlineFrame frame = callee_frame(recorder, slot + 2, FRAME_TO_NATIVE | CODE_OPEN);
    guard_callee(recorder, &frame, &values[1], count - 1);
    write_slot(recorder, slot + 1, constant_operand(recorder, value_nil()));
    push_frame(recorder, protector);
    frame.caller_place = (uint64_t)count << 32 | 2;
    frame.caller = recorder->frame;
    frame.depth++;
    enter(recorder, frame, values + 1, count - 1, BY_CALL);
}

static void end_with_switch(Recorder *recorder, Operand native, uint32_t count) {
    guard_native(recorder, native);
    need_room(recorder, slot_of(recorder, recorder->pc->a) + 1 + count + NATIVE_ROOM);
    write_back(recorder);
    ir_append(recorder->ir,
              (Instruction){.op = IR_SWITCH,
                            .pointer = recorder->pc,
                            .in = {integer(recorder, native.seen.as.native->spec->role),
                                   integer(recorder, count)}});
    recorder->finished = true;
}

static void read_run(Recorder *recorder, Operand *values, uint32_t first, uint32_t count) {
    if (count >= MAX_STAGED) {
        record_stop(recorder, ABORT_TOO_WIDE);
    }
    for (uint32_t i = 0; i < count; i++) {
        values[i] = read_slot(recorder, first + i);
    }
}

void record_call(Recorder *recorder) {
    const Code *pc = recorder->pc;
    uint32_t slot = slot_of(recorder, pc->a);
    uint32_t count = recorder->top != 0 ? recorder->top - slot - 1 : pc->b;
    Operand room[MAX_STAGED + 2] = {0};
    Operand *values = room + 1;
    read_run(recorder, values, slot, count + 1);
    values[0] = typed(recorder, values[0]);
    if (values[0].seen.tag == TAG_NATIVE) {
        if (values[0].seen.as.native == recorder->vm->roots[ROOT_PCALL].as.native) {
            enter_pcall(recorder, slot, values, count);
            return;
        }
        const NativeRole role = values[0].seen.as.native->spec->role;
        if (role != ROLE_NONE && role <= ROLE_YIELD && !instruction_is_open(pc)) {
            end_with_switch(recorder, values[0], count);
            return;
        }
        if (pc->c == CODE_OPEN) {
            need_room(recorder, slot + (count > NATIVE_ROOM ? count : NATIVE_ROOM));
        }
        count = record_native(recorder, values[0], values + 1, count);
        place_results(recorder, slot, pc->c, values + 1, count);
        return;
    }
    if (values[0].seen.tag != TAG_CLOSURE) {
        room[0] = metamethod(recorder, values[0], EVENT_CALL);
        if (room[0].seen.tag != TAG_CLOSURE) {
            record_stop(recorder, ABORT_METAMETHOD);
        }
        values = room;
        count++;
    }
    if (pc->op == OP_TAIL_CALL) {
        tail_call(recorder, values, count);
        return;
    }
    InlineFrame frame = callee_frame(recorder, slot, pc->c);
    guard_callee(recorder, &frame, &values[0], count);
    enter(recorder, frame, values, count, BY_CALL);
}

static void return_from_head(Recorder *recorder, const Operand *results, uint32_t count) {
    uint32_t seen = frame_flags(recorder->vm->mutator->frame) & ~(uint32_t)FRAME_TAIL_CALLED;
    if (seen & FRAME_VARARG) {
        record_stop(recorder, ABORT_VARARG);
    }
    Ref flags = binary(recorder, IR_AND, load(recorder, HEAD_FRAME(recorder, client)),
                       integer(recorder, ~(int64_t)FRAME_TAIL_CALLED));
    if (seen & FRAME_TO_OTHER) {
        guard(recorder, IF_NOT_BELOW, flags, integer(recorder, FRAME_WANTED + 1));
        record_stop(recorder, ABORT_RETURN);
    }
    uint32_t wanted = seen == CODE_OPEN ? count : seen;
    if (wanted >= MAX_STAGED) {
        record_stop(recorder, ABORT_TOO_WIDE);
    }
    if (seen <= 1) { /* a caller that wants none has room for one */
        guard(recorder, IF_BELOW, flags, integer(recorder, 2));
        wanted = 1;
    } else {
        guard(recorder, IF_EQUAL, flags, integer(recorder, seen));
    }
    const neap_frame *caller = recorder->vm->mutator->frame - 1;
    recorder->draft.caller = frame_proto(caller);
    record_watch(recorder, recorder->draft.caller);
    uint64_t references = 0;
    for (uint32_t i = 0; i < wanted; i++) {
        Operand result = i < count ? results[i] : constant_operand(recorder, value_nil());
        write_window(recorder, i, (Slot){result.tag, result.bits});
        references |=
            (uint64_t)(!ir_is_constant(recorder->ir, result.tag) || value_is_reference(result.seen))
            << i;
    }
    if (seen == CODE_OPEN) {
        write_top(recorder, count);
    }
    ir_append(recorder->ir, (Instruction){.op = IR_RETURN,
                                          .k = (int64_t)references,
                                          .in = {integer(recorder, wanted),
                                                 address(recorder, frame_pc(caller))}});
    recorder->finished = true;
}

/* As instruction_finish, once the metamethod's frame has gone. */
static void return_to_instruction(Recorder *recorder, const InlineFrame *frame, Operand result) {
    Code *pc = (Code *)frame->caller_place;
    bool is_comparison = opcode_is_comparison(pc->op);
    bool jumps = is_comparison && guard_truth(recorder, result) == pc->c;
    recorder->frame = frame->caller;
    if (!is_comparison && !opcode_is_store(pc->op) && pc->op != OP_CLOSE) {
        write_slot(recorder, slot_of(recorder, pc->a), result);
    }
    record_jump(recorder, jumps ? instruction_target(pc) : pc + instruction_length(pc), BY_JOIN);
}

void record_return(Recorder *recorder) {
    const Code *pc = recorder->pc;
    uint32_t first = slot_of(recorder, pc->a);
    uint32_t count = pc->op == OP_RETURN_OPEN ? recorder->top - first
                     : pc->op == OP_RETURN    ? pc->b
                                              : pc->op == OP_RETURN_ONE;
    Operand room[MAX_STAGED + 1];
    Operand *results = room + 1;
    results[0] = constant_operand(recorder, value_nil());
    read_run(recorder, results, first, count);
    const InlineFrame *frame = current_frame(recorder);
    if (frame->depth == 0) {
        return_from_head(recorder, results, count);
        return;
    }
    if (frame->flags & FRAME_TO_INSTRUCTION) {
        return_to_instruction(recorder, frame, results[0]);
        return;
    }
    if (frame->flags & FRAME_TO_NATIVE) {
        *--results = constant_operand(recorder, value_boolean(true));
        count++;
        frame = &recorder->ir->frames[frame->caller];
    }
    place_results(recorder, frame->start, frame->flags & FRAME_WANTED, results, count);
    recorder->frame = frame->caller;
    record_jump(recorder, (Code *)frame->caller_place + 1, BY_JOIN);
}

/* The head frame's varargs lie below the window, and never change. */
void record_vararg(Recorder *recorder) {
    const Code *pc = recorder->pc;
    const InlineFrame *frame = current_frame(recorder);
    const neap_frame *real = recorder->vm->mutator->frame;
    uint32_t count = frame_vararg_count(real);
    uint32_t slot = slot_of(recorder, pc->a);
    uint32_t used = count < pc->c ? count : pc->c;
    Operand values[MAX_STAGED];
    if (count >= MAX_STAGED) {
        record_stop(recorder, ABORT_TOO_WIDE);
    }
    need_room(recorder, slot + used);
    if (frame->depth > 0) {
        read_run(recorder, values, frame->base - 1 - count, used);
    } else {
        Access words = MEMBER(head_frame(recorder), neap_frame, local_count, AREA_FIXED);
        guard(recorder, IF_EQUAL, load(recorder, words), integer(recorder, real->local_count));
        Ref base = window_address(recorder);
        for (uint32_t i = 0; i < used; i++) {
            int32_t at = (int32_t)i - (int32_t)count;
            Access access = {base, 0, at * (int32_t)sizeof(Value), WIDTH_WORD,
                             place_of(AREA_FIXED, 0)};
            values[i] = load_untyped(recorder, access, recorder->window[at]);
        }
    }
    place_results(recorder, slot, pc->c, values, used);
}

static Access closure_cell(Ref closure, uint32_t index) {
    return (Access){closure, 0, (int32_t)(offsetof(Closure, cells) + index * sizeof(Cell *)),
                    WIDTH_WORD, place_of(AREA_FIXED, FIXED_MOVABLE)};
}

static const Closure *seen_closure(const Recorder *recorder) {
    return recorder->window[current_frame(recorder)->base - 1].as.closure;
}

static bool may_move(const Recorder *recorder, const void *object) {
    return neap_object_is_young(recorder->vm->mutator, object);
}

static Ref upvalue_cell(Recorder *recorder, uint32_t index) {
    const Closure *seen = seen_closure(recorder);
    if (!is_sole(recorder, seen)) {
        Ref closure = read_assured(recorder, current_frame(recorder)->base - 1U).bits;
        return load(recorder, closure_cell(closure, index));
    }
    return may_move(recorder, seen->cells[index])
               ? load(recorder, closure_cell(address(recorder, seen), index))
               : address(recorder, seen->cells[index]);
}

/* Cells of differently named variables are different cells. */
static Access cell_access(const Recorder *recorder, Ref cell, const String *name) {
    uint32_t part = recorder->jit->cells_joined ? 0 : name->hash >> 1;
    return (Access){.base = cell, .place = place_of(AREA_CELL, part)};
}

static Access upvalue_access(Recorder *recorder, uint32_t index) {
    return cell_access(recorder, upvalue_cell(recorder, index),
                       current_frame(recorder)->proto->upvalues[index].name);
}

/* A constant string has to be an interned one. */
Operand read_upvalue(Recorder *recorder, uint32_t index) {
    const Closure *closure = seen_closure(recorder);
    const Value seen = closure->cells[index]->value;
    const bool stays = !value_is_reference(seen) ||
                       (seen.tag != TAG_STRING && !may_move(recorder, seen.as.pointer));
    if (stays && !closure->proto->upvalues[index].assigned && is_sole(recorder, closure)) {
        return constant_operand(recorder, seen);
    }
    return load_value(recorder, upvalue_access(recorder, index), seen);
}

const String *variable_name(const Proto *proto, const Code *pc, uint32_t index) {
    uint32_t position = (uint32_t)(pc - proto->code);
    for (uint32_t i = 0; i < proto->local_count && proto->locals[i].start <= position; i++) {
        if (position < proto->locals[i].end && index-- == 0) {
            return proto->locals[i].name;
        }
    }
    return NULL;
}

static Access local_access(Recorder *recorder, Ref cell, uint32_t operand) {
    const String *name =
        variable_name(current_frame(recorder)->proto, recorder->pc, operand / REGISTER_SIZE);
    if (!name) {
        record_abort(recorder, ABORT_ERROR);
    }
    return cell_access(recorder, cell, name);
}

static Ref new_closure_of(Recorder *recorder, Proto *proto) {
    jit_unfold(proto);
    if (!recorder->jit->recording) {
        record_abort(recorder, ABORT_INTERRUPTED);
    }
    uint32_t count = proto->upvalue_count;
    Ref closure =
        allocate(recorder, LAYOUT_CLOSURE, count, sizeof(Closure) + count * sizeof(Cell *));
    store_pointer(recorder, MEMBER(closure, Closure, proto, AREA_FIXED), address(recorder, proto));
    for (uint32_t i = 0; i < count; i++) {
        const UpvalueInfo *upvalue = &proto->upvalues[i];
        store_pointer(
            recorder, closure_cell(closure, i),
            upvalue->in_register
                ? read_assured(recorder, current_frame(recorder)->base + upvalue->source).bits
                : upvalue_cell(recorder, upvalue->source));
    }
    return closure;
}

void record_variable(Recorder *recorder) {
    const Code *pc = recorder->pc;
    uint32_t a = slot_of(recorder, pc->a);
    uint32_t b = slot_of(recorder, pc->b);
    switch (pc->op) {
    case OP_NEW_CELL: {
        Operand value = read_slot(recorder, b);
        Ref cell = allocate(recorder, LAYOUT_CELL, 0, sizeof(Cell));
        store_value(recorder, local_access(recorder, cell, pc->a), value);
        write_slot(recorder, a, operand_of_tag(recorder, cell, value_make(TAG_CELL, 0)));
        break;
    }
    case OP_GET_CELL: {
        Operand cell = read_assured(recorder, b);
        write_slot(recorder, a,
                   load_value(recorder, local_access(recorder, cell.bits, pc->b),
                              cell.seen.as.cell->value));
        break;
    }
    case OP_SET_CELL:
        store_value(recorder, local_access(recorder, read_assured(recorder, a).bits, pc->a),
                    read_slot(recorder, b));
        break;
    case OP_GET_UPVALUE:
        write_slot(recorder, a, read_upvalue(recorder, pc->b));
        break;
    case OP_SET_UPVALUE:
        store_value(recorder, upvalue_access(recorder, pc->a), read_slot(recorder, b));
        break;
    default:
        write_slot(
            recorder, a,
            operand_of_tag(recorder, new_closure_of(recorder, pc[1].proto), value_closure(NULL)));
    }
}
