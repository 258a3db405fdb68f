/* The meaning of each operation, up to the call of a metamethod.
 *
 * The interpreter makes that call as a new frame, so that it can yield, and natives make it through
 * vm_call. Both get here an Outcome: a result, or what to call for it. The `operand` parameters say
 * where a value is in the running instruction, for error messages, or are NO_OPERAND. */
#ifndef VM_METAMETHODS_H
#define VM_METAMETHODS_H

#include "vm/operations.h"

typedef struct Outcome {
    int count;       /* of arguments, or zero if values[0] is already the result */
    Value values[4]; /* the metamethod and its arguments */
} Outcome;

enum {
    MAX_INDEX_CHAIN = 2000
};

void outcome_of_get(Vm *vm, Outcome *outcome, Value object, Value key, int operand);
void outcome_of_set(Vm *vm, Outcome *outcome, Value object, Value key, Value value, int operand);
void outcome_of_length(Vm *vm, Outcome *outcome, Value object, int operand);
void outcome_of_equal(Vm *vm, Outcome *outcome, Value left, Value right);
/* `event` is EVENT_LT or EVENT_LE. */
void outcome_of_order(Vm *vm, Outcome *outcome, Event event, Value left, Value right);
/* `event` is EVENT_CONCAT or that of an Operator. */
void outcome_of_binary(Vm *vm, Outcome *outcome, Event event, const Value values[2],
                       const int operands[2]);

/* Calls its metamethod from a native, if it has one, and returns the result. May collect. */
Value outcome_complete(Vm *vm, const Outcome *outcome);

/* The join of two strings or numbers, or null if either is neither. */
String *concat_pair(Vm *vm, Value left, Value right);

#endif
