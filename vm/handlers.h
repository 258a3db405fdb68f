/* What the handlers of interpreter.c are made of. The macros use its variables and labels, so no
 * other file includes this. */
#ifndef VM_HANDLERS_H
#define VM_HANDLERS_H

#include "vm/control.h"
#include "vm/instructions.h"

#define A register_at(base, pc->a)
#define B register_at(base, pc->b)
#define C register_at(base, pc->c)
#define SAVE() (mutator->frame->wide_ip = (uintptr_t)pc)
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

#define HEED_HOOKS() (handlers = UNLIKELY(vm->hooks.any) ? hooked : handlers)

#define POLL()                                                                                     \
    do {                                                                                           \
        if (neap_frame_loop_wanted(mutator)) {                                                     \
            SAVE();                                                                                \
            control_back_edge(vm);                                                                 \
            HEED_HOOKS();                                                                          \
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
            !array_holds_nil(table->kind)) {                                                       \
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

VM_INLINE bool equals_constant(const Value *value, const String *interned) {
    const String *string = value->as.string;
    return value->tag == TAG_STRING &&
           (string == interned || (!string_is_interned(string) && string_equal(string, interned)));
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

#endif
