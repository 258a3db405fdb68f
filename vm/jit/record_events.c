/* Recording the operations that may go through metatables. */
#include "vm/jit/record.h"

enum {
    MAX_LINKS = 12 /* of __index or __newindex tables */
};

static Operand nil(Recorder *recorder) {
    return constant_operand(recorder, value_nil());
}

Operand metatable_of(Recorder *recorder, Operand object) {
    Vm *vm = recorder->vm;
    Table *seen = vm_metatable(vm, object.seen);
    if (object.seen.tag != TAG_TABLE && object.seen.tag != TAG_USERDATA) {
        const Value *root = &vm->roots[ROOT_METATABLES + value_type(object.seen)];
        Access access = {.base = address(recorder, root), .place = place_of(AREA_METATABLE, 1)};
        return typed(recorder, load_value(recorder, access, *root));
    }
    Ref metatable = load(recorder, object.seen.tag == TAG_TABLE
                                       ? MEMBER(object.bits, Table, metatable, AREA_METATABLE)
                                       : MEMBER(object.bits, Userdata, metatable, AREA_METATABLE));
    metatable = seen ? guard_twin(recorder, metatable, seen) : metatable;
    return guard_as(recorder, !seen, IF_EQUAL, metatable, integer(recorder, 0))
               ? nil(recorder)
               : operand_of_tag(recorder, metatable, value_table(seen));
}

Operand metamethod(Recorder *recorder, Operand object, Event event) {
    Operand metatable = metatable_of(recorder, object);
    if (value_is_nil(metatable.seen)) {
        return metatable;
    }
    Operand name = constant_operand(recorder, value_string(recorder->vm->events[event]));
    return typed(recorder, raw_get(recorder, metatable, name));
}

Operand binary_metamethod(Recorder *recorder, Event event, Operand left, Operand right) {
    Operand handler = metamethod(recorder, left, event);
    return value_is_nil(handler.seen) ? metamethod(recorder, right, event) : handler;
}

void record_binary_event(Recorder *recorder, Event event, Operand left, Operand right) {
    Operand call[] = {binary_metamethod(recorder, event, left, right), left, right};
    enter_metamethod(recorder, call, 2);
}

static Operand key_of(Recorder *recorder) {
    const Code *pc = recorder->pc;
    switch (pc->op) {
    case OP_GET_INDEX:
    case OP_SET_INDEX:
    case OP_SET_INDEX_K:
        return typed(recorder, read_slot(recorder, slot_of(recorder, pc->c)));
    case OP_GET_ELEMENT:
    case OP_SET_ELEMENT:
        return constant_operand(recorder, value_integer(pc->c));
    default:
        return constant_operand(recorder, value_string(pc[1].constant.string));
    }
}

/* Returns false if it has entered a metamethod instead. */
static bool try_get(Recorder *recorder, Operand object, Operand *result) {
    Code *pc = recorder->pc;
    Value seen;
    if (recorder->polymorphic && pc->op <= OP_GET_METHOD &&
        get_field(recorder->vm, &object.seen, pc, &seen)) {
        CALL(recorder, FIND_FIELD, object.bits, object.tag, address(recorder, pc));
        *result = load_untyped(recorder, staged(recorder, 0), seen);
        return true;
    }
    Operand key = key_of(recorder);
    for (int links = 0; links < MAX_LINKS; links++) {
        bool is_table = object.seen.tag == TAG_TABLE;
        if (is_table) {
            *result = raw_get(recorder, object, key);
            /* An untyped value need not be told from nil if there is no metatable to ask. */
            bool may_ask =
                object.seen.as.table->metatable || recorder->ir->code[result->tag].op != IR_LOAD;
            if (may_ask && !guard_nil(recorder, *result)) {
                return true;
            }
        }
        Operand handler = metamethod(recorder, object, EVENT_INDEX);
        if (value_is_nil(handler.seen) && is_table) {
            return true;
        }
        if (value_is_nil(handler.seen) || value_is_function(handler.seen)) {
            enter_metamethod(recorder, (Operand[]){handler, object, key}, 2);
            return false;
        }
        object = handler;
    }
    record_stop(recorder, ABORT_METAMETHOD);
}

void record_get(Recorder *recorder) {
    const Code *pc = recorder->pc;
    uint32_t slot = slot_of(recorder, pc->a);
    Operand object =
        typed(recorder, pc->op == OP_GET_UP_FIELD ? read_upvalue(recorder, pc->b)
                                                  : read_slot(recorder, slot_of(recorder, pc->b)));
    Operand result = object;
    if (try_get(recorder, object, &result)) {
        write_slot(recorder, slot, result);
    } else if (pc->op == OP_GET_METHOD) {
        write_slot(recorder, slot, object);
    }
    if (pc->op == OP_GET_METHOD) {
        write_slot(recorder, slot + 1, object);
    }
}

/* The __newindex that a store would meet, or nil. */
static Operand store_handler(Recorder *recorder, Operand object, Operand key) {
    if (object.seen.tag != TAG_TABLE) {
        Operand handler = metamethod(recorder, object, EVENT_NEWINDEX);
        if (value_is_nil(handler.seen)) {
            record_stop(recorder, ABORT_ERROR);
        }
        return handler;
    }
    /* That a field is there is cheaper to check than that a metatable lacks something. */
    Vm *vm = recorder->vm;
    const Table *table = object.seen.as.table;
    bool is_field = key.seen.tag == TAG_STRING && ir_is_constant(recorder->ir, key.bits);
    bool is_asked = !value_is_nil(metatable_event(vm, table->metatable, EVENT_NEWINDEX));
    bool is_there = !value_is_nil(table_get(vm, table, key.seen));
    if (is_asked || (is_field && is_there && recorder->variant == 0)) {
        if (!guard_nil(recorder, raw_get(recorder, object, key))) {
            return nil(recorder);
        }
    }
    return metamethod(recorder, object, EVENT_NEWINDEX);
}

void record_set(Recorder *recorder) {
    Code *pc = recorder->pc;
    bool is_constant = pc->op == OP_SET_FIELD_K || pc->op == OP_SET_INDEX_K;
    NameOrigin origin = pc->op <= OP_SET_FIELD_K ? NAME_CONSTANT : NAME_COMPUTED;
    Operand object = typed(recorder, read_slot(recorder, slot_of(recorder, pc->a)));
    Operand key = key_of(recorder);
    Operand value =
        is_constant ? constant_operand(
                          recorder, value_make(pc->b, pc[instruction_length(pc) - 1].constant.bits))
                    : read_slot(recorder, slot_of(recorder, pc->b));
    if (recorder->polymorphic && origin == NAME_CONSTANT && object.seen.tag == TAG_TABLE &&
        value_is_nil(vm_metamethod(recorder->vm, object.seen, EVENT_NEWINDEX))) {
        CALL(recorder, STORE_FIELD, object.bits, address(recorder, pc), value.bits, value.tag);
        return;
    }
    Operand handler = store_handler(recorder, object, key);
    if (value_is_nil(handler.seen)) {
        if (recorder->polymorphic && origin == NAME_CONSTANT) {
            record_stop(recorder, ABORT_METAMETHOD);
        }
        raw_set(recorder, object, key, value, origin);
    } else {
        enter_metamethod(recorder, (Operand[]){handler, object, key, value}, 3);
    }
}

void record_length(Recorder *recorder) {
    uint32_t slot = slot_of(recorder, recorder->pc->a);
    Operand object = typed(recorder, peek_slot(recorder, slot_of(recorder, recorder->pc->b)));
    if (object.seen.tag == TAG_STRING) {
        write_slot(recorder, slot,
                   operand_of_tag(recorder, text_length(recorder, object.bits), value_integer(0)));
        return;
    }
    Operand handler = metamethod(recorder, object, EVENT_LEN);
    if (value_is_nil(handler.seen) && object.seen.tag == TAG_TABLE) {
        write_slot(recorder, slot, raw_length(recorder, object));
    } else {
        enter_metamethod(recorder, (Operand[]){handler, object, object}, 2);
    }
}
