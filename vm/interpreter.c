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

#include "vm/control.h"
#include "vm/instructions.h"

#define A register_at(base, pc->a)
#define B register_at(base, pc->b)
#define C register_at(base, pc->c)
#define SAVE() (mutator->frame->client = (uintptr_t)pc)
#define DISPATCH() goto *handlers[pc->op] /* NOLINT(bugprone-macro-parentheses) */

#define GO(target)                                                                                 \
    do {                                                                                           \
        pc = (target);                                                                             \
        DISPATCH();                                                                                \
    } while (0)
#define NEXT(words) GO(pc + (words))
#define JUMP() GO(instruction_target(pc))

#define JUMP_IF(condition, words)                                                                  \
    do {                                                                                           \
        if (condition) {                                                                           \
            JUMP();                                                                                \
        }                                                                                          \
        NEXT(words);                                                                               \
    } while (0)

/* Goes on if the fast path has done the work. */
#define ATTEMPT(done, words)                                                                       \
    do {                                                                                           \
        if (LIKELY(done)) {                                                                        \
            NEXT(words);                                                                           \
        }                                                                                          \
        goto fallback;                                                                             \
    } while (0)

/* The fast path has failed, and the first of the operands may have a metamethod for it. */
#define METAMETHOD(which, first, second)                                                           \
    do {                                                                                           \
        event = (which);                                                                           \
        value_store(&operands[0], first);                                                          \
        value_store(&operands[1], second);                                                         \
        goto metamethod;                                                                           \
    } while (0)

/* Hands over to control.c. */
#define TRANSFER(call)                                                                             \
    do {                                                                                           \
        if (call) {                                                                                \
            goto resume;                                                                           \
        }                                                                                          \
        return;                                                                                    \
    } while (0)

#define POLL()                                                                                     \
    do {                                                                                           \
        if (neap_frame_loop_wanted(mutator)) {                                                     \
            SAVE();                                                                                \
            control_back_edge(vm);                                                                 \
            base = frame_base(mutator, mutator->frame);                                            \
        }                                                                                          \
    } while (0)

/* Goes to a loop's head or a function's entry, and to the JIT once `counter` has run out. */
#define ARRIVE(target, counter)                                                                    \
    do {                                                                                           \
        heat = (int16_t *)&(counter);                                                              \
        pc = (target);                                                                             \
        if (JIT_BUILT && UNLIKELY(--*heat <= 0)) {                                                 \
            goto hot;                                                                              \
        }                                                                                          \
        DISPATCH();                                                                                \
    } while (0)
#define JUMP_BACK() ARRIVE(instruction_target(pc), pc->c)
#define ENTER(proto) ARRIVE((proto)->code, (proto)->profile.heat)

#define ARITHMETIC(name, operation, right, words)                                                  \
    op_##name : {                                                                                  \
        const Value *left_ = B;                                                                    \
        const Value *right_ = (right);                                                             \
        if (is_integer_operation(operation, left_, right_)) {                                      \
            value_store(A, integer_arithmetic(operation, left_->as.integer, right_->as.integer));  \
            NEXT(words);                                                                           \
        }                                                                                          \
        if (LIKELY(try_float_operation(operation, A, left_, right_))) {                            \
            NEXT(words);                                                                           \
        }                                                                                          \
        if ((words) == 2 && pc->c) {                                                               \
            goto fallback;                                                                         \
        }                                                                                          \
        METAMETHOD((Event)(operation), value_load(left_), value_load(right_));                     \
    }
#define WITH_REGISTER(name) ARITHMETIC(name, OPERATOR_##name, C, 1)
#define WITH_CONSTANT(name, suffix, tag)                                                           \
    ARITHMETIC(name##suffix, OPERATOR_##name, (&(Value){pc[1].constant, tag}), 2)

#define ORDER(name, test, which)                                                                   \
    op_##name : {                                                                                  \
        const Value *left = A;                                                                     \
        const Value *right = B;                                                                    \
        if (LIKELY(left->tag == TAG_INTEGER && right->tag == TAG_INTEGER)) {                       \
            JUMP_IF((left->as.integer test right->as.integer) == pc->c, 2);                        \
        }                                                                                          \
        if (LIKELY(left->tag == TAG_FLOAT && right->tag == TAG_FLOAT)) {                           \
            JUMP_IF((left->as.number test right->as.number) == pc->c, 2);                          \
        }                                                                                          \
        if (is_exact_float(left) && is_exact_float(right)) {                                       \
            JUMP_IF((number_to_float(*left) test number_to_float(*right)) == pc->c, 2);            \
        }                                                                                          \
        if (left->tag == TAG_STRING && right->tag == TAG_STRING) {                                 \
            JUMP_IF((string_compare(vm, left->as.string, right->as.string) test 0) == pc->c, 2);   \
        }                                                                                          \
        METAMETHOD(which, value_load(left), value_load(right));                                    \
    }

#define WITH_IMMEDIATE(name, test)                                                                 \
    op_##name : if (LIKELY(A->tag == TAG_INTEGER)) {                                               \
        JUMP_IF((A->as.integer test pc[1].immediate) == pc->c, 2);                                 \
    }                                                                                              \
    if (A->tag == TAG_FLOAT) {                                                                     \
        JUMP_IF((A->as.number test(double) pc[1].immediate) == pc->c, 2);                          \
    }

#define GET_FIELD(object)                                                                          \
    do {                                                                                           \
        source = (object);                                                                         \
        if (LIKELY(source->tag == TAG_TABLE && source->as.table->shape == pc[2].shape)) {          \
            const Value *field = cached_field(source->as.table, pc);                               \
            if (LIKELY(field->tag != TAG_NIL)) {                                                   \
                value_copy(A, field);                                                              \
                NEXT(3);                                                                           \
            }                                                                                      \
        }                                                                                          \
        goto get_field_slowly;                                                                     \
    } while (0)

#define SET_FIELD(value, words)                                                                    \
    do {                                                                                           \
        if (LIKELY(set_cached_field(vm, A, pc, value))) {                                          \
            NEXT(words);                                                                           \
        }                                                                                          \
        SAVE();                                                                                    \
        ATTEMPT(set_field(vm, A, pc, value), words);                                               \
    } while (0)

#define SET_INDEX(key, value, words)                                                               \
    do {                                                                                           \
        if (UNLIKELY(A->tag != TAG_TABLE)) {                                                       \
            goto fallback;                                                                         \
        }                                                                                          \
        Table *table = A->as.table;                                                                \
        if (UNLIKELY(table->metatable) && may_have_event(table, EVENT_NEWINDEX) &&                 \
            value_is_nil(get_index(vm, table, key))) {                                             \
            value_store(&operands[2], value);                                                      \
            METAMETHOD(EVENT_NEWINDEX, value_table(table), key);                                   \
        }                                                                                          \
        if (LIKELY((key).tag == TAG_INTEGER) &&                                                    \
            LIKELY(table_try_set_integer(vm, table, (key).as.integer, value))) {                   \
            NEXT(words);                                                                           \
        }                                                                                          \
        SAVE();                                                                                    \
        set_index(vm, table, key, value);                                                          \
        NEXT(words);                                                                               \
    } while (0)

#define GET_INDEX(key)                                                                             \
    do {                                                                                           \
        if (UNLIKELY(B->tag != TAG_TABLE)) {                                                       \
            goto fallback;                                                                         \
        }                                                                                          \
        const Table *table = B->as.table;                                                          \
        if ((key).tag == TAG_INTEGER && (key).as.bits - 1 < table->count &&                        \
            table->kind != ARRAY_VALUES) {                                                         \
            value_store(A, table_element(table, (key).as.bits - 1));                               \
            NEXT(1);                                                                               \
        }                                                                                          \
        Value value = get_index(vm, table, key);                                                   \
        if (UNLIKELY(value_is_nil(value)) && may_have_event(table, EVENT_INDEX)) {                 \
            METAMETHOD(EVENT_INDEX, value_table(table), key);                                      \
        }                                                                                          \
        value_store(A, value);                                                                     \
        NEXT(1);                                                                                   \
    } while (0)

VM_INLINE Value get_index(Vm *vm, const Table *table, Value key) {
    if (LIKELY(key.tag == TAG_INTEGER)) {
        return table_get_integer(table, key.as.integer);
    }
    return key.tag == TAG_STRING ? table_get_string(table, key.as.string)
                                 : table_get(vm, table, key);
}

VM_INLINE void set_index(Vm *vm, Table *table, Value key, Value value) {
    if (key.tag == TAG_STRING) {
        table_set_string(vm, table, key.as.string, value, NAME_COMPUTED);
    } else if (key.tag == TAG_INTEGER) {
        table_set_integer_slow(vm, table, key.as.integer, value);
    } else {
        table_set(vm, table, key, value);
    }
}

VM_INLINE bool is_integer_operation(Operator operation, const Value *left, const Value *right) {
    if (operation == OPERATOR_DIV || operation == OPERATOR_POW) {
        return false;
    }
    bool divides = operation == OPERATOR_MOD || operation == OPERATOR_IDIV;
    return LIKELY(left->tag == TAG_INTEGER) && LIKELY(right->tag == TAG_INTEGER) &&
           (!divides || LIKELY(right->as.integer > 0));
}

VM_INLINE bool try_float_operation(Operator operation, Value *result, const Value *left,
                                   const Value *right) {
    if (operator_is_bitwise(operation)) {
        int64_t bits[2];
        if (!number_to_integer(*left, &bits[0]) || !number_to_integer(*right, &bits[1])) {
            return false;
        }
        value_store(result, integer_arithmetic(operation, bits[0], bits[1]));
        return true;
    }
    double a = left->as.number;
    double b = right->as.number;
    if (UNLIKELY(left->tag != TAG_FLOAT)) {
        bool is_whole = operation != OPERATOR_DIV && operation != OPERATOR_POW;
        if (left->tag != TAG_INTEGER || (is_whole && right->tag == TAG_INTEGER)) {
            return false;
        }
        a = (double)left->as.integer;
    }
    if (UNLIKELY(right->tag != TAG_FLOAT)) {
        if (right->tag != TAG_INTEGER) {
            return false;
        }
        b = (double)right->as.integer;
    }
    result->as.number = float_arithmetic(operation, a, b);
    result->tag = TAG_FLOAT;
    return true;
}

VM_INLINE bool is_exact_float(const Value *value) {
    return value->tag == TAG_FLOAT ||
           (value->tag == TAG_INTEGER && value->as.bits + (1ULL << 53) <= 1ULL << 54);
}

VM_INLINE void fill_nil(Value *slots, int from, int count) {
    for (int i = from; i < count; i++) {
        slots[i].tag = TAG_NIL;
    }
}

VM_INLINE bool holds_own(const neap_mutator *mutator, Value value) {
    return value_is_reference(value) &&
           neap_frame_may_own(mutator, value.as.bits, NEAP_REPR_PAIRED);
}

void interpret(Vm *vm) {
    static const void *const labels[] = {
#define X(name, words) &&op_##name,
        OPCODES(X)
#undef X
    };
    __extension__ static const void *const recording[] = {[0 ... OPCODE_COUNT - 1] = &&record};
    const void *const *handlers = labels;
    __asm__(""
            : "+r"(handlers)); /* so that it gets a register, and is not made anew at each jump */
    neap_mutator *const mutator = vm->mutator;
    Code *pc = NULL;
    Value *base = NULL;
    const Value *source = NULL; /* these pass from a handler to the code that it shares */
    Value *callee = NULL;
    int count = 0;
    Value operands[3];
    Event event = EVENT_COUNT;
    int16_t *heat = NULL;

resume:
    base = frame_base(mutator, mutator->frame);
    GO(frame_pc(mutator->frame));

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

op_SET_LIST:
op_MARK_CLOSE:
op_PACK:
op_UNPACK:
fallback:
    SAVE();
    TRANSFER(instruction_execute(vm));

metamethod:
    if (operands[0].tag == TAG_TABLE) {
        Value handler = metatable_event(vm, operands[0].as.table->metatable, event);
        if (value_is_function(handler)) {
            SAVE();
            callee = base + frame_position(mutator->frame)->live;
            count = event == EVENT_NEWINDEX ? 3 : 2;
            value_store(callee, handler);
            value_copy(&callee[1], &operands[0]);
            value_copy(&callee[2], &operands[1]);
            value_copy(&callee[3], &operands[count - 1]);
            const Proto *proto = frame_try_enter(mutator, callee, count, FRAME_TO_INSTRUCTION | 1);
            if (LIKELY(proto)) {
                base = callee + 1;
                GO(proto->code);
            }
            TRANSFER(control_call(vm, callee, count, FRAME_TO_INSTRUCTION | 1));
        }
    }
    goto fallback;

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
    source = A;
    JUMP_IF((source->tag == TAG_STRING && string_equal(source->as.string, pc[2].constant.string)) ==
                pc->c,
            3);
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
    ATTEMPT(!vm->coroutine->closing, 1);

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
        if (UNLIKELY(frame >= mutator->frame_limit || !frame_fits(mutator, callee, proto))) {
            goto call_in_general;
        }
        if (UNLIKELY((uint32_t)count < proto->exact_count)) {
            if (proto->is_vararg) {
                goto call_in_general;
            }
            fill_nil(callee + 1, count, (int)proto->parameter_count);
        }
        frame[-1].client = (uintptr_t)pc;
        frame->ip = pc->c;
        neap_frame_link(mutator, frame, proto->function, stack_word(mutator, callee),
                        proto->frame_words);
        base = callee + 1;
        ENTER(proto);
    }
    if (LIKELY(callee->tag == TAG_NATIVE)) {
        SAVE();
        vm->frameless = callee + 1;
        vm->top = callee + 1 + count;
        count = callee->as.native->function(vm, callee + 1, count);
        if (UNLIKELY(!vm->frameless)) {
            TRANSFER(control_native_result(vm, count));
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
    if (LIKELY((mutator->frame->ip & ~(uint32_t)FRAME_TAIL_CALLED) <= 1) &&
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
    if (LIKELY((mutator->frame->ip & ~(uint32_t)FRAME_TAIL_CALLED) <= 1) &&
        LIKELY(neap_frame_try_return(mutator, holds_own(mutator, result)))) {
        value_store(base - 1, result);
        pc = frame_pc(mutator->frame);
        base = (Value *)((char *)(base - 1) - pc->a);
        NEXT(1);
    }
    uint32_t flags = mutator->frame->ip & ~(uint32_t)FRAME_TAIL_CALLED;
    if ((flags == (FRAME_TO_INSTRUCTION | 1) || flags == (FRAME_TO_C | 1)) &&
        neap_frame_try_return(mutator, holds_own(mutator, result))) {
        if (flags & FRAME_TO_C) {
            value_store(base - 1, result);
            vm->top = base;
            return;
        }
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
    uint32_t flags = mutator->frame->ip;
    bool ends_pcall = (flags & FRAME_TO_NATIVE) &&
                      (mutator->frame[-1].ip & (FRAME_PROTECTED | FRAME_FAILED)) == FRAME_PROTECTED;
    if (UNLIKELY(((flags & FRAME_TO_OTHER) && !ends_pcall) || neap_poll_wanted(mutator))) {
        TRANSFER(control_return(vm, source, count));
    }
    Value *start = frame_start(mutator, mutator->frame);
    uint32_t word = mutator->frame->bp;
    count = control_place_results(start, flags, source, count);
    neap_frame_return(mutator, value_slots(start, (size_t)count));
    start = (Value *)(mutator->stack + word);
    if (ends_pcall) {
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
        first = stack_make_room(vm, first, (size_t)count);
        base = (Value *)((char *)first - pc->a);
    }
    vm->top = first + control_place_results(first, pc->c, base - 1 - count, count);
    NEXT(1);
}
}
