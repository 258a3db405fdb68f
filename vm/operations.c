/* Operations on any values: their outcomes, and the forms of them that natives call. */
#include "vm/error.h"
#include "vm/metamethods.h"

#include <neap/address.h>

enum {
    MAX_SHORT_STRING = 40 /* Lua programs expect equal strings up to here to be one object */
};

const char *type_name(Type type) {
    static const char *const names[TYPE_COUNT] = {"nil",   "boolean",  "number",   "string",
                                                  "table", "function", "userdata", "thread"};
    return names[type];
}

const char *vm_type_name(const Vm *vm, Value value) {
    if (value.tag == TAG_TABLE || value.tag == TAG_USERDATA) {
        Value name = vm_metamethod(vm, value, EVENT_NAME);
        if (name.tag == TAG_STRING) {
            return name.as.string->bytes;
        }
    }
    return type_name(value_type(value));
}

uintptr_t vm_identity(Vm *vm, Value value) {
    if (!value_is_reference(value)) {
        return value.tag == TAG_POINTER ? value.as.bits : 0;
    }
    if (value.tag == TAG_USERDATA || value.tag == TAG_COROUTINE) {
        return value.tag == TAG_USERDATA ? (uintptr_t)value.as.userdata->data
                                         : (uintptr_t)&value.as.coroutine->handle;
    }
    if (value.tag == TAG_STRING && value.as.string->length <= MAX_SHORT_STRING) {
        return (uintptr_t)value.as.string->length << 36 | string_hash(value.as.string);
    }
    return value.tag << 44 | (uintptr_t)neap_identity_hash(vm->mutator, value.as.pointer) << 4;
}

static void decide(Outcome *outcome, Value result) {
    outcome->count = 0;
    value_store(&outcome->values[0], result);
}

static void defer(Outcome *outcome, Value handler, Value first, Value second) {
    outcome->count = 2;
    value_store(&outcome->values[0], handler);
    value_store(&outcome->values[1], first);
    value_store(&outcome->values[2], second);
}

/* The handler that takes over an access that found nothing. Nil only for a table. */
static Value access_handler(Vm *vm, Value object, Event event, int links, int operand) {
    if (links == MAX_INDEX_CHAIN) {
        error_runtime(vm, "'%s' chain too long; possible loop", vm->events[event]->bytes);
    }
    Value handler = vm_metamethod(vm, object, event);
    if (value_is_nil(handler) && object.tag != TAG_TABLE) {
        error_type(vm, "index", object, links == 0 ? operand : NO_OPERAND);
    }
    return handler;
}

static Value raw_get(Vm *vm, Value object, Value key) {
    return object.tag == TAG_TABLE ? table_get(vm, object.as.table, key) : value_nil();
}

void outcome_of_get(Vm *vm, Outcome *outcome, Value object, Value key, int operand) {
    for (int links = 0;; links++) {
        Value found = raw_get(vm, object, key);
        Value handler = value_nil();
        if (value_is_nil(found)) {
            handler = access_handler(vm, object, EVENT_INDEX, links, operand);
        }
        if (value_is_nil(handler)) {
            decide(outcome, found);
            return;
        }
        if (value_is_function(handler)) {
            defer(outcome, handler, object, key);
            return;
        }
        object = handler;
    }
}

void outcome_of_set(Vm *vm, Outcome *outcome, Value object, Value key, Value value, int operand) {
    for (int links = 0;; links++) {
        Value handler = access_handler(vm, object, EVENT_NEWINDEX, links, operand);
        if (value_is_nil(handler) || !value_is_nil(raw_get(vm, object, key))) {
            table_set(vm, object.as.table, key, value);
            decide(outcome, value_nil());
            return;
        }
        if (value_is_function(handler)) {
            defer(outcome, handler, object, key);
            value_store(&outcome->values[++outcome->count], value);
            return;
        }
        object = handler;
    }
}

void outcome_of_length(Vm *vm, Outcome *outcome, Value object, int operand) {
    if (object.tag == TAG_STRING) {
        decide(outcome, value_integer(object.as.string->length));
        return;
    }
    Value handler = vm_metamethod(vm, object, EVENT_LEN);
    if (!value_is_nil(handler)) {
        defer(outcome, handler, object, object);
    } else if (object.tag == TAG_TABLE) {
        decide(outcome, value_integer(table_length(object.as.table)));
    } else {
        error_type(vm, "get length of", object, operand);
    }
}

static bool defer_to_either(Vm *vm, Outcome *outcome, Event event, Value left, Value right) {
    Value handler = vm_metamethod(vm, left, event);
    if (value_is_nil(handler)) {
        handler = vm_metamethod(vm, right, event);
    }
    defer(outcome, handler, left, right);
    return !value_is_nil(handler);
}

void outcome_of_equal(Vm *vm, Outcome *outcome, Value left, Value right) {
    bool equal = value_raw_equal(left, right);
    if (equal || left.tag != right.tag || (left.tag != TAG_TABLE && left.tag != TAG_USERDATA) ||
        !defer_to_either(vm, outcome, EVENT_EQ, left, right)) {
        decide(outcome, value_boolean(equal));
    }
}

void outcome_of_order(Vm *vm, Outcome *outcome, Event event, Value left, Value right) {
    if (value_is_number(left) && value_is_number(right)) {
        bool holds = event == EVENT_LT ? number_less(left, right) : number_less_equal(left, right);
        decide(outcome, value_boolean(holds));
    } else if (left.tag == TAG_STRING && right.tag == TAG_STRING) {
        int order = string_compare(vm, left.as.string, right.as.string);
        decide(outcome, value_boolean(order < (event == EVENT_LE)));
    } else if (!defer_to_either(vm, outcome, event, left, right)) {
        const char *first = vm_type_name(vm, left);
        const char *second = vm_type_name(vm, right);
        if (strcmp(first, second) == 0) {
            error_runtime(vm, "attempt to compare two %s values", first);
        }
        error_runtime(vm, "attempt to compare %s with %s", first, second);
    }
}

static bool is_text(Value value) {
    return value.tag == TAG_STRING || value_is_number(value);
}

/* Returns the length, and points `bytes` at the string's own or at `digits`. */
VM_INLINE size_t text_of(Value value, const char **bytes, char digits[NUMBER_TEXT_SIZE]) {
    if (LIKELY(value.tag == TAG_STRING)) {
        *bytes = value.as.string->bytes;
        return value.as.string->length;
    }
    *bytes = digits;
    return number_format(value, digits);
}

String *concat_pair(Vm *vm, Value left, Value right) {
    if (!is_text(left) || !is_text(right)) {
        return NULL;
    }
    char digits[2][NUMBER_TEXT_SIZE];
    const char *bytes[2];
    size_t first = text_of(left, &bytes[0], digits[0]);
    size_t second = text_of(right, &bytes[1], digits[1]);
    if (UNLIKELY(first == 0 && right.tag == TAG_STRING)) {
        return right.as.string;
    }
    if (UNLIKELY(second == 0 && left.tag == TAG_STRING)) {
        return left.as.string;
    }
    if (string_is_worth_sharing(vm, first + second)) {
        char text[MAX_SHARED_LENGTH];
        copy_bytes(text, bytes[0], first);
        copy_bytes(text + first, bytes[1], second);
        return string_shared(vm, text, first + second);
    }
    String *string = string_allocate(vm, first + second);
    copy_bytes(string->bytes, bytes[0], first);
    copy_bytes(string->bytes + first, bytes[1], second);
    return string;
}

static _Noreturn void fail_binary(Vm *vm, Event event, const Value values[2],
                                  const int operands[2]) {
    if (event == EVENT_CONCAT) {
        int culprit = is_text(values[0]);
        error_type(vm, "concatenate", values[culprit], operands[culprit]);
    }
    bool is_bitwise = operator_is_bitwise((Operator)event);
    int culprit = value_is_number(values[0]);
    if (!value_is_number(values[culprit])) {
        error_type(vm, is_bitwise ? "perform bitwise operation on" : "perform arithmetic on",
                   values[culprit], operands[culprit]);
    }
    int64_t integer = 0;
    error_runtime(vm, "number%s has no integer representation",
                  debug_describe_operand(vm, operands[number_to_integer(values[0], &integer)]));
}

void outcome_of_binary(Vm *vm, Outcome *outcome, Event event, const Value values[2],
                       const int operands[2]) {
    Value result = value_nil();
    if (event == EVENT_CONCAT) {
        const String *string = concat_pair(vm, values[0], values[1]);
        result = string ? value_string(string) : result;
    } else if (value_is_number(values[0]) && value_is_number(values[1])) {
        result = number_arithmetic((Operator)event, values[0], values[1]);
        if (value_is_nil(result) && (event == EVENT_MOD || event == EVENT_IDIV)) {
            error_runtime(vm, "attempt to %s",
                          event == EVENT_MOD ? "perform 'n%0'" : "divide by zero");
        }
    }
    if (!value_is_nil(result)) {
        decide(outcome, result);
    } else if (!defer_to_either(vm, outcome, event, values[0], values[1])) {
        fail_binary(vm, event, values, operands);
    }
}

Value outcome_complete(Vm *vm, const Outcome *outcome) {
    if (outcome->count == 0) {
        return value_load(&outcome->values[0]);
    }
    vm_reserve(vm, (size_t)outcome->count + 1);
    for (int i = 0; i <= outcome->count; i++) {
        vm_push(vm, outcome->values[i]);
    }
    vm_call(vm, outcome->count, 1);
    return vm_pop(vm);
}

Value vm_get(Vm *vm, Value object, Value key) {
    Outcome outcome;
    outcome_of_get(vm, &outcome, object, key, NO_OPERAND);
    return outcome_complete(vm, &outcome);
}

void vm_set(Vm *vm, Value object, Value key, Value value) {
    Outcome outcome;
    outcome_of_set(vm, &outcome, object, key, value, NO_OPERAND);
    outcome_complete(vm, &outcome);
}

Value vm_length(Vm *vm, Value object) {
    Outcome outcome;
    outcome_of_length(vm, &outcome, object, NO_OPERAND);
    return outcome_complete(vm, &outcome);
}

bool vm_equal(Vm *vm, Value left, Value right) {
    Outcome outcome;
    outcome_of_equal(vm, &outcome, left, right);
    return value_is_truthy(outcome_complete(vm, &outcome));
}

bool vm_less(Vm *vm, Value left, Value right) {
    Outcome outcome;
    outcome_of_order(vm, &outcome, EVENT_LT, left, right);
    return value_is_truthy(outcome_complete(vm, &outcome));
}

bool vm_less_equal(Vm *vm, Value left, Value right) {
    Outcome outcome;
    outcome_of_order(vm, &outcome, EVENT_LE, left, right);
    return value_is_truthy(outcome_complete(vm, &outcome));
}
