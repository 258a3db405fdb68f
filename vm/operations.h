/* Lua's operations on any values, with their metamethods, for natives. Those that may call a
 * metamethod may collect (see vm.h): their arguments are consumed, and their result is fresh. */
#ifndef VM_OPERATIONS_H
#define VM_OPERATIONS_H

#include "vm/number.h"
#include "vm/table.h"

VM_INLINE bool value_raw_equal(Value left, Value right) {
    if (left.tag != right.tag) {
        int64_t a = 0;
        int64_t b = 0;
        return number_to_integer(left, &a) && number_to_integer(right, &b) && a == b;
    }
    if (left.tag == TAG_STRING) {
        return string_equal(left.as.string, right.as.string);
    }
    if (left.tag == TAG_FLOAT) {
        return left.as.number == right.as.number;
    }
    return left.tag <= TAG_TRUE || left.as.bits == right.as.bits;
}

/* A number as it is, the number that a string spells, or else nil. */
VM_INLINE Value value_to_number(Value value) {
    if (value.tag == TAG_STRING) {
        return number_parse(value.as.string->bytes, value.as.string->length);
    }
    return value_is_number(value) ? value : value_nil();
}

/* Null if it has none. */
VM_INLINE Table *vm_metatable(const Vm *vm, Value value) {
    if (value.tag == TAG_TABLE) {
        return value.as.table->metatable;
    }
    if (value.tag == TAG_USERDATA) {
        return value.as.userdata->metatable;
    }
    Value shared = vm->roots[ROOT_METATABLES + value_type(value)];
    return shared.tag == TAG_TABLE ? shared.as.table : NULL;
}

/* False only if `metatable`, which may be null, certainly has none of a mask of events. */
VM_INLINE bool metatable_may_have(const Table *metatable, uint32_t events) {
    return metatable && ((metatable->shape->events & events) != 0 || metatable->hash);
}

/* These two give nil if there is none. */
VM_INLINE Value metatable_event(const Vm *vm, const Table *metatable, Event event) {
    if (!metatable) {
        return value_nil();
    }
    if (metatable->shape->events & 1U << event) {
        return value_load(&metatable->fields[shape_find(metatable->shape, vm->events[event])]);
    }
    return metatable->hash ? table_get_string(metatable, vm->events[event]) : value_nil();
}

VM_INLINE Value vm_metamethod(const Vm *vm, Value value, Event event) {
    return metatable_event(vm, vm_metatable(vm, value), event);
}

/* Sets or clears the metatable of any value, and acts on __gc and __mode. Never collects. */
void vm_set_metatable(Vm *vm, Value value, Table *metatable);

/* The same for a table, inline where there is nothing to act on. */
VM_INLINE void table_set_metatable(Vm *vm, Table *table, Table *metatable) {
    if (UNLIKELY(!metatable || metatable_may_have(metatable, 1U << EVENT_GC | 1U << EVENT_MODE) ||
                 (table->flags & TABLE_WEAK))) {
        vm_set_metatable(vm, value_table(table), metatable);
        return;
    }
    metatable->flags |= TABLE_METATABLE;
    HEAP_STORE_POINTER(vm, table->metatable, metatable);
}

/* The __name in a table's or userdata's metatable if that is a string, or else the type's name. */
const char *vm_type_name(const Vm *vm, Value value);

/* A number that stays with an object as long as it lives, for `%p` and `tostring`; addresses do
 * not. Zero for nil, booleans and numbers. */
uintptr_t vm_identity(Vm *vm, Value value);

/* object[key], object[key] = value, #object, ==, < and <=. May collect. */
Value vm_get(Vm *vm, Value object, Value key);
void vm_set(Vm *vm, Value object, Value key, Value value);
Value vm_length(Vm *vm, Value object);
bool vm_equal(Vm *vm, Value left, Value right);
bool vm_less(Vm *vm, Value left, Value right);
bool vm_less_equal(Vm *vm, Value left, Value right);

#endif
