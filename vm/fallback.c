/* What instructions do off their fast paths: metamethods, conversions, errors, and the rare ones.
 *
 * Each either completes, and moves the frame's saved instruction on, or starts a metamethod in a
 * frame of its own and is completed by instruction_finish. */
#include "vm/buffer.h"
#include "vm/control.h"
#include "vm/error.h"
#include "vm/instructions.h"

bool set_field(Vm *vm, const Value *object, Code *pc, Value value) {
    if (object->tag != TAG_TABLE) {
        return false;
    }
    Table *table = object->as.table;
    String *name = pc[1].constant.string;
    const Shape *cached = pc[2].shape;
    bool is_next = cached->parent == table->shape && cached->name == name && !table->hash;
    uint32_t field = is_next ? NO_FIELD : shape_find(table->shape, name);
    if ((field == NO_FIELD || value_is_nil(table->fields[field])) &&
        !value_is_nil(metatable_event(vm, table->metatable, EVENT_NEWINDEX))) {
        return false;
    }
    if (is_next) {
        table_add_field(vm, table, cached, value);
    } else if (field != NO_FIELD) {
        heap_store(vm, &table->fields[field], value);
        cache_field(pc, table->shape, field);
    } else {
        table_set_string(vm, table, name, value, NAME_CONSTANT);
        if (table->shape->name == name) {
            cache_field(pc, table->shape, table->shape->count - 1U);
        }
    }
    return true;
}

String *concat_many(Vm *vm, Value *base, const Code *pc) {
    size_t length = 0;
    bool has_numbers = false;
    for (uint32_t i = 0; i < pc->b; i++) {
        const Value *part = list_register(base, pc, i);
        if (LIKELY(part->tag == TAG_STRING)) {
            length += part->as.string->length;
        } else if (value_is_number(*part)) {
            has_numbers = true;
        } else {
            return NULL;
        }
    }
    if (has_numbers || string_is_worth_sharing(vm, length)) {
        Buffer buffer = buffer_open(vm);
        for (uint32_t i = 0; i < pc->b; i++) {
            buffer_add_value(buffer, value_load(list_register(base, pc, i)));
        }
        return buffer_finish(buffer);
    }
    String *string = string_allocate(vm, length);
    char *to = string->bytes;
    for (uint32_t i = 0; i < pc->b; i++) {
        const String *part = list_register(base, pc, i)->as.string;
        copy_bytes(to, part->bytes, part->length);
        to += part->length;
    }
    return string;
}

static bool go_to(Vm *vm, const Code *pc) {
    vm->mutator->frame->wide_ip = (uintptr_t)pc;
    return true;
}

static bool advance(Vm *vm, const Code *pc) {
    return go_to(vm, pc + instruction_length(pc));
}

void instruction_finish(Vm *vm, Value result) {
    const neap_frame *frame = vm->mutator->frame;
    go_to(vm, instruction_complete(frame_base(vm->mutator, frame), frame_pc(frame), result));
}

static bool conclude(Vm *vm, const Outcome *outcome) {
    if (outcome->count == 0) {
        instruction_finish(vm, value_load(&outcome->values[0]));
        return true;
    }
    Value *call = frame_free_slots(vm);
    for (int i = 0; i <= outcome->count; i++) {
        value_copy(&call[i], &outcome->values[i]);
    }
    return control_nested_call(vm, call, outcome->count, FRAME_TO_INSTRUCTION | 1);
}

static Value key_of(Value *base, const Code *pc) {
    switch (pc->op) {
    case OP_GET_INDEX:
    case OP_SET_INDEX:
    case OP_SET_INDEX_K:
        return value_load(register_at(base, pc->c));
    case OP_GET_ELEMENT:
    case OP_SET_ELEMENT:
        return value_integer(pc->c);
    default:
        return value_string(pc[1].constant.string);
    }
}

static void load(Vm *vm, Outcome *outcome, Value *base, const Code *pc) {
    Value object = value_load(pc->op == OP_GET_UP_FIELD ? &upvalue_at(base, pc->b)->value
                                                        : register_at(base, pc->b));
    if (pc->op == OP_GET_METHOD) {
        value_store(register_at(base, pc->a), object);
        value_store(register_at(base, pc->a) + 1, object);
    }
    outcome_of_get(vm, outcome, object, key_of(base, pc), pc->b);
}

static void store(Vm *vm, Outcome *outcome, Value *base, const Code *pc) {
    bool is_constant = pc->op == OP_SET_FIELD_K || pc->op == OP_SET_INDEX_K;
    Value value = is_constant ? value_make(pc->b, pc[instruction_length(pc) - 1].constant.bits)
                              : value_load(register_at(base, pc->b));
    outcome_of_set(vm, outcome, value_load(register_at(base, pc->a)), key_of(base, pc), value,
                   pc->a);
}

static void binary(Vm *vm, Outcome *outcome, Value *base, const Code *pc) {
    Event event = pc->op == OP_CONCAT ? EVENT_CONCAT : (Event)opcode_operator(pc->op);
    Value values[2];
    int operands[2] = {pc->b, pc->op == OP_NEGATE || pc->op == OP_BNOT ? pc->b : pc->c};
    if (pc->op >= OP_ADD_I && pc->op <= OP_DIV_F) {
        int constant = pc->c ? 0 : 1;
        operands[constant] = NO_OPERAND;
        operands[!constant] = pc->b;
        value_store(&values[constant],
                    value_make(pc->op >= OP_ADD_F ? TAG_FLOAT : TAG_INTEGER, pc[1].constant.bits));
        value_copy(&values[!constant], register_at(base, pc->b));
    } else {
        value_copy(&values[0], register_at(base, (uint32_t)operands[0]));
        value_copy(&values[1], register_at(base, (uint32_t)operands[1]));
    }
    outcome_of_binary(vm, outcome, event, values, operands);
}

static void compare(Vm *vm, Outcome *outcome, Value *base, const Code *pc) {
    Value left = value_load(register_at(base, pc->a));
    Value right =
        pc->b == TAG_FLOAT ? value_float(pc[1].immediate) : value_integer(pc[1].immediate);
    if (pc->op <= OP_IF_LE) {
        right = value_load(register_at(base, pc->b));
    }
    bool is_strict = pc->op == OP_IF_LT || pc->op == OP_IF_LT_I || pc->op == OP_IF_GT_I;
    Event event = is_strict ? EVENT_LT : EVENT_LE;
    if (pc->op == OP_IF_EQ) {
        outcome_of_equal(vm, outcome, left, right);
    } else if (pc->op >= OP_IF_GT_I) {
        outcome_of_order(vm, outcome, event, right, left);
    } else {
        outcome_of_order(vm, outcome, event, left, right);
    }
}

static Value loop_number(Vm *vm, Value value, const char *what) {
    Value number = value_to_number(value);
    if (value_is_nil(number)) {
        error_runtime(vm, "bad 'for' %s (number expected, got %s)", what, vm_type_name(vm, value));
    }
    return number;
}

/* Returns false if the loop is empty. */
static bool prepare_loop(Vm *vm, Value *state) {
    bool is_integer = state[0].tag == TAG_INTEGER && state[2].tag == TAG_INTEGER;
    if (is_integer && state[2].as.integer == 0) {
        error_runtime(vm, "'for' step is zero");
    }
    Value limit = loop_number(vm, state[1], "limit");
    double step = number_to_float(loop_number(vm, state[2], "step"));
    double first = number_to_float(loop_number(vm, state[0], "initial value"));
    if (step == 0) {
        error_runtime(vm, "'for' step is zero");
    }
    double end = number_to_float(limit);
    if (!is_integer) {
        state[0] = state[3] = value_float(first);
        state[1] = value_float(end);
        state[2] = value_float(step);
        return !(step > 0 ? end < first : first < end);
    }
    int64_t last = limit.as.integer;
    if (limit.tag == TAG_FLOAT && !float_to_integer(step > 0 ? floor(end) : ceil(end), &last)) {
        if (isnan(end) || (end > 0) != (step > 0)) {
            return false;
        }
        last = end > 0 ? INT64_MAX : INT64_MIN;
    }
    return prepare_integer_loop(state, last);
}

void closing_mark(Vm *vm, const Value *slot, int operand) {
    Value value = value_load(slot->tag == TAG_CELL ? &slot->as.cell->value : slot);
    if (!value_is_truthy(value)) {
        return;
    }
    if (value_is_nil(vm_metamethod(vm, value, EVENT_CLOSE))) {
        error_runtime(vm, "variable '%s' got a non-closable value",
                      debug_operand_name(vm, operand));
    }
    uint32_t depth = vm->coroutine->closing ? vm->coroutine->closing->depth : 0;
    if (depth >= MAX_C_DEPTH) {
        error_runtime(vm, "C stack overflow");
    }
    Closing *closing = heap_allocate(vm, LAYOUT_CLOSING, 0, sizeof(Closing));
    value_store(&closing->value, value);
    closing->outer = vm->coroutine->closing;
    closing->slot = stack_word(vm->mutator, slot);
    closing->depth = depth;
    HEAP_STORE_POINTER(vm, vm->coroutine->closing, closing);
}

/* Most functions only ever have one closure. It never moves, so that traces can name it. */
Closure *new_early_closure(Vm *vm, const Value *base, Proto *proto) {
    Closure *closure = (proto->profile.closures == 0 ? heap_allocate_stable : heap_allocate_zeroed)(
        vm, LAYOUT_CLOSURE, proto->upvalue_count);
    HEAP_STORE_POINTER(vm, closure->proto, proto);
    for (uint32_t i = 0; i < proto->upvalue_count; i++) {
        HEAP_STORE_POINTER(vm, closure->cells[i], captured_cell(base, &proto->upvalues[i]));
    }
    if (++proto->profile.closures == 2) {
        jit_unfold(proto);
    }
    return closure;
}

static bool close_variable(Vm *vm) {
    const Closing *closing = vm->coroutine->closing;
    Value *call = frame_free_slots(vm);
    closing_prepare_call(vm, closing, call, value_nil());
    HEAP_STORE_POINTER(vm, vm->coroutine->closing, closing->outer);
    return control_nested_call(vm, call, 2, FRAME_TO_INSTRUCTION | 1);
}

static bool pack(Vm *vm, Value *first, const Code *pc) {
    uint32_t count = (uint32_t)(vm->top - first);
    if (!must_close(vm, frame_start(vm->mutator, vm->mutator->frame))) {
        return control_return(vm, first, (int)count);
    }
    Value *values = heap_allocate_values(vm, count);
    memcpy(values, first, count * sizeof(Value));
    value_store(first, value_make(TAG_VALUES, (uintptr_t)values));
    return advance(vm, pc);
}

static void unpack(Vm *vm, Value *first) {
    uint32_t count = neap_object_len(first->as.values);
    first = stack_make_room(vm, first, count, 1);
    memcpy(first, first->as.values, count * sizeof(Value));
    vm->top = first + count;
}

bool instruction_is_restartable(const Code *pc) {
    bool is_call = pc->op >= OP_CALL && pc->op <= OP_VARARG;
    return !is_call && pc->op != OP_CLOSE && pc->op != OP_UNPACK;
}

static bool execute_rare(Vm *vm, Value *base, Code *pc) {
    Value *a = register_at(base, pc->a);
    switch (pc->op) {
    case OP_NEW_CELL:
        *a = value_make(TAG_CELL, (uintptr_t)cell_new(vm, *register_at(base, pc->b)));
        break;
    case OP_NEW_EMPTY:
        *a = value_table(table_new(vm));
        break;
    case OP_NEW_TABLE:
        *a = new_table(vm, base, pc);
        break;
    case OP_CLOSURE:
        *a = new_closure(vm, base, pc[1].proto);
        break;
    case OP_SET_LIST:
        set_list(vm, base, pc);
        break;
    case OP_FOR_PREPARE:
        return prepare_loop(vm, a) ? advance(vm, pc) : go_to(vm, instruction_target(pc));
    case OP_ITERATE_PREPARE:
        closing_mark(vm, a + 3, pc->a + 3 * REGISTER_SIZE);
        return go_to(vm, instruction_target(pc));
    case OP_MARK_CLOSE:
        closing_mark(vm, a, pc->a);
        break;
    case OP_CLOSE:
        return must_close(vm, a) ? close_variable(vm) : advance(vm, pc);
    case OP_PACK:
        return pack(vm, a, pc);
    case OP_UNPACK:
        unpack(vm, a);
        break;
    default: /* CONCAT_MANY, after a failed allocation: its pairs follow */
        break;
    }
    return advance(vm, pc);
}

bool instruction_transfer(Vm *vm) {
    const Code *pc = frame_pc(vm->mutator->frame);
    Value *first = register_at(frame_base(vm->mutator, vm->mutator->frame), pc->a);
    const int open = (int)(vm->top - first);
    if (pc->op > OP_TAIL_CALL) {
        return control_return(vm, first, pc->op == OP_RETURN_OPEN ? open : pc->b);
    }
    const int count = instruction_is_open(pc) ? open - 1 : pc->b;
    return pc->op == OP_TAIL_CALL ? control_tail_call(vm, first, count)
                                  : control_call(vm, first, count, pc->c);
}

bool instruction_execute(Vm *vm) {
    const neap_frame *frame = vm->mutator->frame;
    Value *base = frame_base(vm->mutator, frame);
    Code *pc = frame_pc(frame);
    Opcode op = pc->op;
    Outcome outcome;
    if (op >= OP_GET_FIELD && op <= OP_GET_ELEMENT) {
        load(vm, &outcome, base, pc);
    } else if (opcode_is_store(op)) {
        store(vm, &outcome, base, pc);
    } else if ((op >= OP_ADD && op <= OP_DIV_F) || op == OP_CONCAT) {
        binary(vm, &outcome, base, pc);
    } else if (opcode_is_comparison(op)) {
        compare(vm, &outcome, base, pc);
    } else if (op == OP_LENGTH) {
        outcome_of_length(vm, &outcome, value_load(register_at(base, pc->b)), pc->b);
    } else {
        return execute_rare(vm, base, pc);
    }
    return conclude(vm, &outcome);
}
