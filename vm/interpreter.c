/* The interpreter's loop: the fast path of each instruction, and its own jump to the next.
 *
 * Its whole state is `pc` and `base`. Before anything that may allocate, raise an error or collect
 * it saves `pc` in the frame, and after anything that may collect or change frames it goes to
 * `resume`, which loads both again. What a fast path does not cover goes to `fallback`.
 */
#if defined __GNUC__ && !defined __clang__
/* These passes would merge the handlers' jumps, which the processor predicts better apart. */
#pragma GCC optimize("no-gcse", "no-crossjumping", "no-tree-tail-merge")
#endif

#include "vm/handlers.h"
#include "vm/hook.h"

void interpret_from(Vm *vm, Code *pc, Value *base) {
    static const void *const labels[] = {
#define X(name, words) &&op_##name,
        OPCODES(X)
#undef X
    };
    __extension__ static const void *const recording[] = {[0 ... OPCODE_COUNT - 1] = &&record};
    __extension__ static const void *const hooked[] = {[0 ... OPCODE_COUNT - 1] = &&hook};
    const void *const *handlers = labels;
    __asm__(""
            : "+r"(handlers)); /* so that it gets a register, and is not made anew at each jump */
    neap_mutator *const mutator = vm->mutator;
    const Value *source = NULL; /* these pass from a handler to the code that it shares */
    Value *callee = NULL;
    int count = 0;
    Value operands[3];
    value_store(&operands[2], value_nil());
    Event event = EVENT_COUNT;
    int16_t *heat = NULL;

    if (LIKELY(pc)) {
        DISPATCH();
    }
resume:
    HEED_HOOKS();
    base = frame_base(mutator, mutator->frame);
    GO(frame_pc(mutator->frame));

/* Calls and returns go through control.c meanwhile, which tells the hook of them. */
hook:
    if (!vm->hooks.any) {
        handlers = labels;
        DISPATCH();
    }
    SAVE();
    if (!hook_instruction(vm)) {
        TRANSFER(control_native_result(vm, NATIVE_YIELD));
    }
    if (opcode_transfers(pc->op) || pc->op == OP_PACK) {
        TRANSFER(pc->op == OP_PACK ? instruction_execute(vm) : instruction_transfer(vm));
    }
    base = frame_base(mutator, mutator->frame);
    goto *labels[pc->op];

hot : {
    if (handlers != labels) {
        ++*heat;
        DISPATCH();
    }
    SAVE();
    JitVerdict verdict = jit_hot(vm, heat);
    handlers = verdict == JIT_RECORD ? recording : labels;
    TRANSFER(verdict != JIT_FINISHED);
}
record:
    SAVE();
    handlers = jit_record(vm) ? recording : labels;
    goto *labels[pc->op];

op_MARK_CLOSE:
op_UNPACK:
fallback:
    SAVE();
    TRANSFER(instruction_execute(vm));

metamethod:
    if (operands[0].tag == TAG_TABLE && handlers != hooked) {
        Value handler = metatable_event(vm, operands[0].as.table->metatable, event);
        if (value_is_function(handler)) {
            SAVE();
            callee = base + frame_position(mutator->frame)->live;
            count = 2;
            value_store(callee, handler);
            value_copy(&callee[1], &operands[0]);
            value_copy(&callee[2], &operands[1]);
            if (event == EVENT_NEWINDEX) {
                value_copy(&callee[++count], &operands[2]);
            }
            const uint32_t flags = FRAME_TO_INSTRUCTION | 1;
            const Proto *proto = LIKELY(vm->nesting < MAX_NESTING)
                                     ? frame_try_enter(mutator, callee, count, flags)
                                     : NULL;
            if (LIKELY(proto)) {
                vm->nesting += FRAME_TO_INSTRUCTION;
                base = callee + 1;
                GO(proto->code);
            }
            TRANSFER(control_nested_call(vm, callee, count, flags));
        }
    }
    goto fallback;

op_LINE:
    NEXT(1);
op_MOVE:
    value_copy(A, B);
    NEXT(1);
op_MOVE_TWO : {
    Value *to = A;
    source = C;
    value_copy(to, B);
    value_copy(to + 1, source);
    NEXT(1);
}
op_LOAD:
    value_store(A, value_make(pc->b, pc[1].constant.bits));
    NEXT(2);
op_LOAD_NIL:
    fill_nil(A, 0, pc->b);
    NEXT(1);
op_NEW_CELL:
    SAVE();
    value_store(A, value_make(TAG_CELL, (uintptr_t)cell_new(vm, value_load(B))));
    NEXT(1);
op_GET_CELL:
    value_copy(A, &B->as.cell->value);
    NEXT(1);
op_SET_CELL:
    heap_store(vm, &A->as.cell->value, value_load(B));
    NEXT(1);
op_GET_UPVALUE:
    value_copy(A, &upvalue_at(base, pc->b)->value);
    NEXT(1);
op_SET_UPVALUE:
    heap_store(vm, &upvalue_at(base, pc->a)->value, value_load(B));
    NEXT(1);

op_GET_FIELD:
    GET_FIELD(B);
op_GET_UP_FIELD:
    GET_FIELD(&upvalue_at(base, pc->b)->value);
get_field_slowly : {
    Value value;
    if (UNLIKELY(!get_field(vm, source, pc, &value))) {
        METAMETHOD(EVENT_INDEX, value_load(source), value_string(pc[1].constant.string));
    }
    value_store(A, value);
    NEXT(3);
}
op_GET_METHOD : {
    Value method;
    source = B;
    if (UNLIKELY(!get_field(vm, source, pc, &method))) {
        goto fallback;
    }
    Value *to = A;
    value_copy(to + 1, source);
    value_store(to, method);
    NEXT(3);
}
op_GET_INDEX:
    GET_INDEX(value_load(C));
op_GET_ELEMENT:
    GET_INDEX(value_integer(pc->c));
op_SET_FIELD:
    SET_FIELD(value_load(B), 3);
op_SET_FIELD_K:
    SET_FIELD(value_make(pc->b, pc[3].constant.bits), 4);
op_SET_INDEX:
    SET_INDEX(value_load(C), value_load(B), 1);
op_SET_INDEX_K:
    SET_INDEX(value_load(C), value_make(pc->b, pc[1].constant.bits), 2);
op_SET_ELEMENT:
    SET_INDEX(value_integer(pc->c), value_load(B), 1);

op_NEW_EMPTY:
    SAVE();
    value_store(A, value_table(table_new(vm)));
    NEXT(1);
op_NEW_TABLE:
    SAVE();
    value_store(A, new_table(vm, base, pc));
    NEXT(2 + (pc->b + pc->c + 3) / 4);
op_SET_LIST:
    SAVE();
    set_list(vm, base, pc);
    NEXT(2);
op_CLOSURE:
    SAVE();
    value_store(A, new_closure(vm, base, pc[1].proto));
    NEXT(2);

    WITH_REGISTER(ADD);
    WITH_REGISTER(SUB);
    WITH_REGISTER(MUL);
    WITH_REGISTER(MOD);
    WITH_REGISTER(POW);
    WITH_REGISTER(DIV);
    WITH_REGISTER(IDIV);
    WITH_REGISTER(BAND);
    WITH_REGISTER(BOR);
    WITH_REGISTER(BXOR);
    WITH_REGISTER(SHL);
    WITH_REGISTER(SHR);
    ARITHMETIC(NEGATE, OPERATOR_NEGATE, B, 1);
    ARITHMETIC(BNOT, OPERATOR_BNOT, B, 1);
    WITH_CONSTANT(ADD, _I, TAG_INTEGER);
    WITH_CONSTANT(SUB, _I, TAG_INTEGER);
    WITH_CONSTANT(MUL, _I, TAG_INTEGER);
    WITH_CONSTANT(MOD, _I, TAG_INTEGER);
    WITH_CONSTANT(POW, _I, TAG_INTEGER);
    WITH_CONSTANT(DIV, _I, TAG_INTEGER);
    WITH_CONSTANT(IDIV, _I, TAG_INTEGER);
    WITH_CONSTANT(BAND, _I, TAG_INTEGER);
    WITH_CONSTANT(BOR, _I, TAG_INTEGER);
    WITH_CONSTANT(BXOR, _I, TAG_INTEGER);
    WITH_CONSTANT(SHL, _I, TAG_INTEGER);
    WITH_CONSTANT(SHR, _I, TAG_INTEGER);
    WITH_CONSTANT(ADD, _F, TAG_FLOAT);
    WITH_CONSTANT(SUB, _F, TAG_FLOAT);
    WITH_CONSTANT(MUL, _F, TAG_FLOAT);
    WITH_CONSTANT(DIV, _F, TAG_FLOAT);

op_NOT:
    A->tag = value_is_truthy(*B) ? TAG_FALSE : TAG_TRUE;
    NEXT(1);
op_LENGTH:
    source = B;
    if (LIKELY(source->tag == TAG_TABLE && !may_have_event(source->as.table, EVENT_LEN))) {
        value_store(A, value_integer(table_length(source->as.table)));
        NEXT(1);
    }
    if (source->tag != TAG_STRING) {
        goto fallback;
    }
    value_store(A, value_integer(source->as.string->length));
    NEXT(1);
op_CONCAT : {
    SAVE();
    const String *string = concat_pair(vm, value_load(B), value_load(C));
    if (UNLIKELY(!string)) {
        goto fallback;
    }
    value_store(A, value_string(string));
    NEXT(1);
}
op_CONCAT_MANY : {
    SAVE();
    const String *string = concat_many(vm, base, pc);
    if (UNLIKELY(!string)) {
        goto fallback;
    }
    value_store(A, value_string(string));
    JUMP();
}

op_JUMP:
    JUMP();
op_IF_TRUE:
    JUMP_IF(A->tag > TAG_FALSE, 2);
op_IF_FALSE:
    JUMP_IF(A->tag <= TAG_FALSE, 2);
op_IF_TAG:
    JUMP_IF((A->tag == pc->b) == pc->c, 2);
op_IF_EQ : {
    Value left = value_load(A);
    Value right = value_load(B);
    if (LIKELY(left.tag == TAG_INTEGER && right.tag == TAG_INTEGER)) {
        JUMP_IF((left.as.integer == right.as.integer) == pc->c, 2);
    }
    if (value_raw_equal(left, right)) {
        JUMP_IF(pc->c, 2);
    }
    if (left.tag == right.tag &&
        (left.tag == TAG_USERDATA ||
         (left.tag == TAG_TABLE &&
          (may_have_event(left.as.table, EVENT_EQ) || may_have_event(right.as.table, EVENT_EQ))))) {
        METAMETHOD(EVENT_EQ, left, right);
    }
    JUMP_IF(!pc->c, 2);
}
op_IF_EQ_S:
    JUMP_IF(equals_constant(A, pc[2].constant.string) == pc->c, 3);
    ORDER(IF_LT, <, EVENT_LT);
    ORDER(IF_LE, <=, EVENT_LE);
    WITH_IMMEDIATE(IF_EQ_I, ==);
    JUMP_IF(!pc->c, 2);
    WITH_IMMEDIATE(IF_LT_I, <);
    goto fallback;
    WITH_IMMEDIATE(IF_LE_I, <=);
    goto fallback;
    WITH_IMMEDIATE(IF_GT_I, >);
    goto fallback;
    WITH_IMMEDIATE(IF_GE_I, >=);
    goto fallback;

op_LOOP:
    POLL();
    JUMP_BACK();
op_FOR_PREPARE : {
    Value *state = A;
    if (UNLIKELY(state[0].tag != TAG_INTEGER || state[1].tag != TAG_INTEGER ||
                 state[2].tag != TAG_INTEGER || state[2].as.integer == 0)) {
        goto fallback;
    }
    JUMP_IF(!prepare_integer_loop(state, state[1].as.integer), 2);
}
op_FOR_LOOP : {
    POLL();
    Value *state = A;
    if (LIKELY(state[2].tag == TAG_INTEGER)) {
        if (UNLIKELY(state[0].as.bits == state[1].as.bits)) {
            NEXT(2);
        }
        state[0].as.bits += state[2].as.bits;
        value_store(&state[3], value_integer(state[0].as.integer));
        JUMP_BACK();
    }
    double index = state[0].as.number += state[2].as.number;
    value_store(&state[3], value_float(index));
    if (state[2].as.number > 0 ? index <= state[1].as.number : state[1].as.number <= index) {
        JUMP_BACK();
    }
    NEXT(2);
}
op_ITERATE_PREPARE:
    if (prepare_cursor(vm, A) || A[3].tag == TAG_NIL) {
        JUMP();
    }
    goto fallback;
op_ITERATE : {
    POLL();
    Value *state = A;
    if (state[3].tag == TAG_IPAIRS_CURSOR) {
        const Table *table = state[1].as.table;
        Value index = value_make(TAG_INTEGER, state[2].as.bits + 1);
        Value element = table_get_integer(table, index.as.integer);
        if (LIKELY(!value_is_nil(element))) {
            state[2].as = index.as;
            value_store(&state[4], index);
            value_store(&state[5], element);
            fill_nil(state + 4, 2, pc->b);
            JUMP_BACK();
        }
        if (LIKELY(!may_have_event(table, EVENT_INDEX))) {
            NEXT(5);
        }
    } else if (state[3].tag == TAG_PAIRS_CURSOR) {
        if (!table_advance(state[1].as.table, &state[3].as.bits, state + 4)) {
            NEXT(5);
        }
        fill_nil(state + 4, 2, pc->b);
        JUMP_BACK();
    }
    value_copy(&state[4], &state[0]);
    value_copy(&state[5], &state[1]);
    value_copy(&state[6], &state[2]);
    NEXT(2);
}
op_ITERATE_LOOP : {
    Value *state = A;
    if (state[4].tag == TAG_NIL) {
        NEXT(2);
    }
    value_copy(&state[2], &state[4]);
    JUMP_BACK();
}
op_CLOSE:
    ATTEMPT(!must_close(vm, A), 1);
op_PACK:
    if (must_close(vm, base)) {
        goto fallback;
    }
    goto op_RETURN_OPEN;

op_CALL_OPEN:
    callee = A;
    count = (int)(vm->top - callee - 1);
call_open:
    vm->pending_count = count;
    if (UNLIKELY(stack_word(mutator, callee + count + NATIVE_ROOM) >= mutator->stack_words)) {
        goto call_in_general;
    }
    goto call;
op_CALL:
    callee = A;
    count = pc->b;
call:
    if (LIKELY(callee->tag == TAG_CLOSURE)) {
        Proto *proto = callee->as.closure->proto;
        neap_frame *frame = mutator->frame + 1;
        size_t word = (size_t)((neap_word *)callee - mutator->stack);
        size_t words = proto->frame_words;
        if (UNLIKELY(frame >= mutator->frame_limit || word + words > mutator->stack_words)) {
            goto call_in_general;
        }
        if (UNLIKELY((uint32_t)count < proto->exact_count)) {
            if (proto->is_vararg) {
                goto call_in_general;
            }
            fill_nil(callee + 1, count, (int)proto->parameter_count);
        }
        frame[-1].wide_ip = (uintptr_t)pc;
        frame->client = pc->c;
        neap_frame_link(mutator, frame, proto->function, (uint32_t)word, (uint32_t)words);
        base = callee + 1;
        ENTER(proto);
    }
    if (LIKELY(callee->tag == TAG_NATIVE)) {
        SAVE();
        vm->frameless = callee + 1;
        vm->top = callee + 1 + count;
        count = callee->as.native->function(vm, callee + 1, count);
        if (UNLIKELY(!vm->frameless)) {
            TRANSFER(count == NATIVE_SWITCHED || control_native_result(vm, count));
        }
        vm->frameless = NULL;
        callee = A;
        if (LIKELY(pc->c <= 1 && count > 0)) {
            value_copy(callee, callee + 1);
            NEXT(1);
        }
        vm->top = callee + control_place_results(callee, pc->c, callee + 1, count);
        NEXT(1);
    }
call_in_general:
    SAVE();
    TRANSFER(control_call(vm, callee, count, pc->c));

op_TAIL_CALL : {
    callee = A;
    count = pc->b == CODE_OPEN ? (int)(vm->top - callee - 1) : pc->b;
    if (callee->tag == TAG_NATIVE) {
        goto call_open;
    }
    neap_frame *frame = mutator->frame;
    Value *start = frame_start(mutator, frame);
    Proto *proto = callee->tag == TAG_CLOSURE ? callee->as.closure->proto : NULL;
    if (UNLIKELY(!proto || (uint32_t)count < proto->exact_count ||
                 !frame_fits(mutator, start, proto))) {
        SAVE();
        TRANSFER(control_tail_call(vm, callee, count));
    }
    for (int i = 0; i <= count; i++) {
        value_copy(&start[i], &callee[i]);
    }
    frame_replace(frame, proto, proto->frame_words);
    base = start + 1;
    pc = proto->code;
    POLL();
    ENTER(proto);
}

op_RETURN_NONE:
    if (LIKELY((mutator->frame->client & ~(uint32_t)FRAME_TAIL_CALLED) <= 1) &&
        LIKELY(neap_frame_try_return(mutator, false))) {
        base[-1].tag = TAG_NIL;
        pc = frame_pc(mutator->frame);
        base = (Value *)((char *)(base - 1) - pc->a);
        NEXT(1);
    }
    source = base;
    count = 0;
    goto return_values;
op_RETURN_OPEN:
    source = A;
    count = (int)(vm->top - source);
    if (count == 1) {
        goto op_RETURN_ONE;
    }
    goto return_values;
op_RETURN_ONE : {
    source = A;
    Value result = value_load(source);
    if (LIKELY((mutator->frame->client & ~(uint32_t)FRAME_TAIL_CALLED) <= 1) &&
        LIKELY(neap_frame_try_return(mutator, holds_own(mutator, result)))) {
        value_store(base - 1, result);
        pc = frame_pc(mutator->frame);
        base = (Value *)((char *)(base - 1) - pc->a);
        NEXT(1);
    }
    uint32_t flags = frame_flags(mutator->frame) & ~(uint32_t)FRAME_TAIL_CALLED;
    if ((flags == (FRAME_TO_INSTRUCTION | 1) || flags == (FRAME_TO_C | 1)) &&
        neap_frame_try_return(mutator, holds_own(mutator, result))) {
        if (flags & FRAME_TO_C) {
            value_store(base - 1, result);
            vm->top = base;
            return;
        }
        vm->nesting -= FRAME_TO_INSTRUCTION;
        base = frame_base(mutator, mutator->frame);
        GO(instruction_complete(base, frame_pc(mutator->frame), result));
    }
    count = 1;
    goto return_values;
}
op_RETURN:
    source = A;
    count = pc->b;
return_values:
    SAVE();
return_from_any_frame : {
    uint32_t flags = frame_flags(mutator->frame);
    bool ends_pcall =
        (flags & FRAME_TO_NATIVE) &&
        (mutator->frame[-1].client & (FRAME_PROTECTED | FRAME_FAILED)) == FRAME_PROTECTED;
    if (UNLIKELY(((flags & FRAME_TO_OTHER) && !ends_pcall) || neap_poll_wanted(mutator))) {
        TRANSFER(control_return(vm, source, count));
    }
    Value *start = frame_start(mutator, mutator->frame);
    uint32_t word = mutator->frame->bp;
    count = control_place_results(start, flags, source, count);
    neap_frame_return(mutator, value_slots(start, (size_t)count));
    HEED_HOOKS();
    start = (Value *)(mutator->stack + word);
    if (ends_pcall) {
        vm->nesting -= FRAME_TO_NATIVE;
        start[-1].tag = TAG_TRUE;
        source = start - 1;
        count++;
        goto return_from_any_frame;
    }
    vm->top = start + count;
    pc = frame_pc(mutator->frame);
    base = (Value *)((char *)start - pc->a);
    NEXT(1);
}

op_VARARG : {
    count = (int)frame_vararg_count(mutator->frame);
    Value *first = A;
    if (pc->c == CODE_OPEN) {
        SAVE();
        first = stack_make_room(vm, first, (size_t)count, 0);
        base = (Value *)((char *)first - pc->a);
    }
    vm->top = first + control_place_results(first, pc->c, base - 1 - count, count);
    NEXT(1);
}
}
