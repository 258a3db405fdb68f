/* The work of single instructions, for the interpreter and its fallback. `pc` is the instruction
 * and `base` its frame's registers. Those that allocate need the instruction saved first. */
#ifndef VM_INSTRUCTIONS_H
#define VM_INSTRUCTIONS_H

#include "vm/coroutine.h"
#include "vm/frame.h"
#include "vm/hash.h"
#include "vm/metamethods.h"

VM_INLINE Cell *upvalue_at(const Value *base, uint32_t index) {
    return base[-1].as.closure->cells[index];
}

/* In integers, because `fields` may be null until the shape has been checked. */
VM_INLINE Value *cached_field(const Table *table, const Code *pc) {
    return (Value *)((uintptr_t)table->fields + pc->c);
}

VM_INLINE void cache_field(Code *pc, const Shape *shape, uint32_t field) {
    pc->c = (uint16_t)(field * sizeof(Value));
    pc[2].shape = shape;
}

/* A table's own value for the instruction's name, or null if it has none. The cache remembers the
 * shape that had the name, so with the filter it serves any number of shapes that inherit it. */
VM_INLINE const Value *find_own_field(const Table *table, Code *pc) {
    const Shape *shape = table->shape;
    if (shape == pc[2].shape) {
        return cached_field(table, pc);
    }
    String *name = pc[1].constant.string;
    uint32_t field = shape->filter & name_bit(name) ? shape_find(shape, name) : NO_FIELD;
    if (field != NO_FIELD) {
        cache_field(pc, shape, field);
        return &table->fields[field];
    }
    return UNLIKELY(table->hash) ? hash_find_field(table->hash, name) : NULL;
}

/* Looks a name up through the tables that __index leads to from `metatable`, which may be null.
 * Returns false where it meets anything else. */
VM_INLINE bool find_inherited_field(const Table *metatable, Code *pc, Value *result) {
    for (int links = 0; links < MAX_INDEX_CHAIN; links++) {
        uint32_t field = metatable ? metatable->shape->index_field : NO_FIELD;
        if (field == NO_FIELD) {
            *result = value_nil();
            return !metatable || !metatable->hash;
        }
        const Value *parent = &metatable->fields[field];
        if (UNLIKELY(parent->tag != TAG_TABLE)) {
            return false;
        }
        const Value *slot = find_own_field(parent->as.table, pc);
        if (LIKELY(slot && slot->tag != TAG_NIL)) {
            *result = value_load(slot);
            return true;
        }
        metatable = parent->as.table->metatable;
    }
    return false;
}

/* object[name], or false if that needs a metamethod or is an error. */
VM_INLINE bool get_field(const Vm *vm, const Value *object, Code *pc, Value *result) {
    const Table *metatable = NULL;
    if (LIKELY(object->tag == TAG_TABLE)) {
        const Table *table = object->as.table;
        const Value *slot = find_own_field(table, pc);
        if (slot && LIKELY(slot->tag != TAG_NIL)) {
            *result = value_load(slot);
            return true;
        }
        metatable = table->metatable;
    } else {
        metatable = vm_metatable(vm, value_load(object));
        if (!metatable || metatable->shape->index_field == NO_FIELD) {
            return false;
        }
    }
    return find_inherited_field(metatable, pc, result);
}

VM_INLINE bool may_have_event(const Table *table, Event event) {
    return metatable_may_have(table->metatable, 1U << event);
}

/* object[name] = value, if the cache covers it: a field that is there, or the next of its shape. */
VM_INLINE bool set_cached_field(Vm *vm, const Value *object, const Code *pc, Value value) {
    if (UNLIKELY(object->tag != TAG_TABLE)) {
        return false;
    }
    Table *table = object->as.table;
    const Shape *cached = pc[2].shape;
    Value *slot = cached_field(table, pc);
    if (LIKELY(table->shape == cached)) {
        if (UNLIKELY(slot->tag == TAG_NIL) && may_have_event(table, EVENT_NEWINDEX)) {
            return false;
        }
    } else if (cached->parent == table->shape && cached->name == pc[1].constant.string &&
               cached->count <= table->field_capacity && !table->hash &&
               !may_have_event(table, EVENT_NEWINDEX)) {
        table->shape = cached;
    } else {
        return false;
    }
    heap_store(vm, slot, value);
    return true;
}

/* The same otherwise, and fills the cache. False if that may need a metamethod or is an error. */
bool set_field(Vm *vm, const Value *object, Code *pc, Value value);

VM_INLINE Value *list_register(Value *base, const Code *pc, uint32_t index) {
    return register_at(base, instruction_list(pc)[index]);
}

/* Gives a new table the `count` elements whose registers are listed from `first`. */
VM_INLINE void fill_array(Vm *vm, Table *table, Value *base, const Code *pc, uint32_t first,
                          uint32_t count) {
    ArrayKind kind = array_kind_of(value_load(list_register(base, pc, first)));
    for (uint32_t i = 1; i < count && kind != ARRAY_VALUES; i++) {
        kind = array_kind_join(kind, array_kind_of(value_load(list_register(base, pc, first + i))));
    }
    table->kind = (uint8_t)kind;
    table->count = count;
    if (kind == ARRAY_VALUES) {
        Value *values = heap_allocate_values(vm, count);
        for (uint32_t i = 0; i < count; i++) {
            value_copy(&values[i], list_register(base, pc, first + i));
        }
        table->array.values = values;
        return;
    }
    table->array.memory = array_allocate(vm, kind, count);
    for (uint32_t i = 0; i < count; i++) {
        table_try_store_element(vm, table, i, value_load(list_register(base, pc, first + i)));
    }
}

VM_INLINE Value new_table(Vm *vm, Value *base, const Code *pc) {
    uint32_t field_count = pc->b;
    Table *table = table_new(vm);
    if (field_count > 0) {
        Value *fields = heap_allocate_values(vm, field_count);
        for (uint32_t i = 0; i < field_count; i++) {
            value_copy(&fields[i], list_register(base, pc, i));
        }
        table->shape = pc[1].shape;
        table->field_capacity = (uint16_t)field_count;
        table->fields = fields;
    }
    if (pc->c > 0) {
        fill_array(vm, table, base, pc, field_count, pc->c);
    }
    return value_table(table);
}

VM_INLINE void set_list(Vm *vm, Value *base, const Code *pc) {
    const Value *first = register_at(base, pc->b);
    size_t count = pc->c == CODE_OPEN ? (size_t)(vm->top - first) : pc->c;
    table_set_list(vm, register_at(base, pc->a)->as.table, (size_t)pc[1].immediate, first, count,
                   (size_t)pc[1].jump);
}

/* Whether a variable at or above `slot` is to be closed. */
VM_INLINE bool must_close(const Vm *vm, const Value *slot) {
    const Closing *closing = vm->coroutine->closing;
    return closing && closing->slot >= stack_word(vm->mutator, slot);
}

VM_INLINE Cell *captured_cell(const Value *base, const UpvalueInfo *upvalue) {
    return upvalue->in_register ? base[upvalue->source].as.cell : upvalue_at(base, upvalue->source);
}

/* The first or the second of its function. */
Closure *new_early_closure(Vm *vm, const Value *base, Proto *proto);

VM_INLINE Value new_closure(Vm *vm, const Value *base, Proto *proto) {
    if (UNLIKELY(proto->profile.closures < 2)) {
        return value_closure(new_early_closure(vm, base, proto));
    }
    Closure *closure = closure_allocate(vm, proto);
    for (uint32_t i = 0; i < proto->upvalue_count; i++) {
        closure->cells[i] = captured_cell(base, &proto->upvalues[i]);
    }
    return value_closure(closure);
}

VM_INLINE bool opcode_is_store(Opcode op) {
    return op >= OP_SET_FIELD && op <= OP_SET_ELEMENT;
}

VM_INLINE bool opcode_is_comparison(Opcode op) {
    return op >= OP_IF_EQ && op <= OP_IF_GE_I;
}

/* Does what is left of an instruction once its metamethod has returned, and gives the next. */
VM_INLINE Code *instruction_complete(Value *base, Code *pc, Value result) {
    if (opcode_is_comparison(pc->op)) {
        return value_is_truthy(result) == pc->c ? instruction_target(pc) : pc + 2;
    }
    if (!opcode_is_store(pc->op) && pc->op != OP_CLOSE) {
        value_store(register_at(base, pc->a), result);
    }
    return pc + instruction_length(pc);
}

/* The join of CONCAT_MANY's operands, or null unless all are strings or numbers. */
String *concat_many(Vm *vm, Value *base, const Code *pc);

/* Sets up an integer loop whose step is not zero, or returns false if it is empty. */
VM_INLINE bool prepare_integer_loop(Value *state, int64_t limit) {
    int64_t first = state[0].as.integer;
    int64_t step = state[2].as.integer;
    if (step > 0 ? first > limit : first < limit) {
        return false;
    }
    uint64_t last = (uint64_t)limit;
    if (step > 1) {
        last -= (last - (uint64_t)first) % (uint64_t)step;
    } else if (step < -1) {
        last += ((uint64_t)first - last) % (0 - (uint64_t)step);
    }
    value_store(&state[1], value_make(TAG_INTEGER, last));
    value_store(&state[3], value_integer(first));
    return true;
}

/* Gives a generic `for` over next or ipairs its cursor, or returns false if it is no such loop. */
VM_INLINE bool prepare_cursor(const Vm *vm, Value *state) {
    if (state[0].tag != TAG_NATIVE || state[1].tag != TAG_TABLE || state[3].tag != TAG_NIL) {
        return false;
    }
    if (state[0].as.native == vm->roots[ROOT_NEXT].as.native && state[2].tag == TAG_NIL) {
        value_store(&state[3], value_make(TAG_PAIRS_CURSOR, 0));
        return true;
    }
    if (state[0].as.native == vm->roots[ROOT_IPAIRS_STEP].as.native &&
        state[2].tag == TAG_INTEGER) {
        value_store(&state[3], value_make(TAG_IPAIRS_CURSOR, 0));
        return true;
    }
    return false;
}

#endif
