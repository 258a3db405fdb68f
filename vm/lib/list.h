/* Lists as the table library sees them: tables, or any values with the right metamethods.
 *
 * A list is named by the index of the running native's argument that holds it, so that it can be
 * found again after a metamethod has moved it. */
#ifndef VM_LIB_LIST_H
#define VM_LIB_LIST_H

#include "vm/lib/arguments.h"

/* Masks of events. */
enum {
    LIST_READ = 1U << EVENT_INDEX,
    LIST_WRITE = 1U << EVENT_NEWINDEX,
    LIST_LENGTH = 1U << EVENT_LEN,
    LIST_ALL = LIST_READ | LIST_WRITE | LIST_LENGTH,
};

/* The argument if it is a table whose metatable can play no part in `uses`, and otherwise null. */
VM_INLINE Table *plain_list(const Value *args, int count, int list, uint32_t uses) {
    const bool plain = arg_is(args, count, list, TAG_TABLE) &&
                       !metatable_may_have(args[list].as.table->metatable, uses);
    return LIKELY(plain) ? args[list].as.table : NULL;
}

/* Raises an error unless the argument is a table, or has a metamethod for each of `uses`. */
void arg_list(Vm *vm, const Value *args, int count, int list, uint32_t uses);

/* These three may collect. */
int64_t list_length(Vm *vm, int list);

VM_INLINE Value list_get(Vm *vm, int list, int64_t index) {
    const Value subject = value_load(&vm_arguments(vm)[list]);
    if (LIKELY(subject.tag == TAG_TABLE)) {
        const Value element = table_get_integer(subject.as.table, index);
        if (LIKELY(!value_is_nil(element)) || !subject.as.table->metatable) {
            return element;
        }
    }
    return vm_get(vm, subject, value_integer(index));
}

VM_INLINE void list_set(Vm *vm, int list, int64_t index, Value element) {
    const Value *const args = vm_arguments(vm);
    Table *const table = plain_list(args, list + 1, list, LIST_WRITE);
    if (LIKELY(table)) {
        table_set_integer(vm, table, index, element);
    } else {
        vm_set(vm, args[list], value_integer(index), element);
    }
}

#endif
