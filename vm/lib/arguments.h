/* Reading a native's arguments, and returning its results.
 *
 * `index` counts from 0, as in args[index]; messages count from 1. The arg_ functions raise an
 * error for a value of the wrong type, and the opt_ ones also accept nil or none. None collects. */
#ifndef VM_LIB_ARGUMENTS_H
#define VM_LIB_ARGUMENTS_H

#include "vm/buffer.h"
#include "vm/lib/library.h"
#include "vm/operations.h"

/* For a native that has no use for some of its parameters. */
#define UNUSED __attribute__((unused))

/* For handling text a word at a time. */
#define EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))

VM_COLD _Noreturn void arg_error(Vm *vm, int index, const char *format, ...) VM_PRINTF(3, 4);
VM_COLD _Noreturn void arg_type_error(Vm *vm, const Value *args, int count, int index,
                                      const char *expected);

/* What that says it got. `argument` is null if there is none. */
const char *arg_type_name(const Vm *vm, const Value *argument);

VM_INLINE void arg_check(Vm *vm, bool acceptable, int index, const char *complaint) {
    if (UNLIKELY(!acceptable)) {
        arg_error(vm, index, "%s", complaint);
    }
}

VM_INLINE bool arg_is(const Value *args, int count, int index, Tag tag) {
    return index < count && args[index].tag == tag;
}

VM_INLINE Value opt_value(const Value *args, int count, int index) {
    return index < count ? value_load(&args[index]) : value_nil();
}

VM_INLINE bool arg_is_absent(const Value *args, int count, int index) {
    return index >= count || value_is_nil(args[index]);
}

VM_INLINE Value arg_value(Vm *vm, const Value *args, int count, int index) {
    arg_check(vm, index < count, index, "value expected");
    return value_load(&args[index]);
}

VM_INLINE Table *arg_table(Vm *vm, const Value *args, int count, int index) {
    if (UNLIKELY(!arg_is(args, count, index, TAG_TABLE))) {
        arg_type_error(vm, args, count, index, "table");
    }
    return args[index].as.table;
}

VM_INLINE Value arg_function(Vm *vm, const Value *args, int count, int index) {
    if (UNLIKELY(index >= count || !value_is_function(args[index]))) {
        arg_type_error(vm, args, count, index, "function");
    }
    return value_load(&args[index]);
}

/* A table, or null for nil. */
VM_INLINE Table *arg_metatable(Vm *vm, const Value *args, int count, int index) {
    if (LIKELY(arg_is(args, count, index, TAG_TABLE))) {
        return args[index].as.table;
    }
    if (!arg_is(args, count, index, TAG_NIL)) {
        arg_type_error(vm, args, count, index, "nil or table");
    }
    return NULL;
}

Value arg_number_slow(Vm *vm, const Value *args, int count, int index);
int64_t arg_integer_slow(Vm *vm, const Value *args, int count, int index);
String *arg_string_slow(Vm *vm, Value *args, int count, int index);

/* An integer or a float. */
VM_INLINE Value arg_number(Vm *vm, const Value *args, int count, int index) {
    return LIKELY(index < count && value_is_number(args[index]))
               ? value_load(&args[index])
               : arg_number_slow(vm, args, count, index);
}

VM_INLINE double arg_float(Vm *vm, const Value *args, int count, int index) {
    return number_to_float(arg_number(vm, args, count, index));
}

VM_INLINE int64_t arg_integer(Vm *vm, const Value *args, int count, int index) {
    return LIKELY(arg_is(args, count, index, TAG_INTEGER))
               ? args[index].as.integer
               : arg_integer_slow(vm, args, count, index);
}

VM_INLINE int64_t opt_integer(Vm *vm, const Value *args, int count, int index, int64_t otherwise) {
    return arg_is_absent(args, count, index) ? otherwise : arg_integer(vm, args, count, index);
}

/* A number is replaced by its text, in args[index]. A restartable native may do that. */
VM_INLINE String *arg_string(Vm *vm, Value *args, int count, int index) {
    return LIKELY(arg_is(args, count, index, TAG_STRING)) ? args[index].as.string
                                                          : arg_string_slow(vm, args, count, index);
}

VM_INLINE const char *opt_text(Vm *vm, Value *args, int count, int index, const char *otherwise) {
    return arg_is_absent(args, count, index) ? otherwise
                                             : arg_string(vm, args, count, index)->bytes;
}

/* The place of a string argument in `choices`, which ends with null. Without `otherwise`, the
 * argument is required. */
int arg_choice(Vm *vm, Value *args, int count, int index, const char *otherwise,
               const char *const *choices);
int arg_find_choice(Vm *vm, int index, const char *given, const char *const *choices);

/* A position in a string, where a negative one counts from the end, as the offset of a range's
 * first byte, which may pass `length`, and as the offset just after its last, which may not. */
VM_INLINE size_t start_offset(int64_t position, size_t length) {
    if (position > 0) {
        return (size_t)position - 1;
    }
    return position == 0 || position < -(int64_t)length ? 0 : length + (size_t)position;
}

VM_INLINE size_t end_offset(int64_t position, size_t length) {
    if (position >= 0) {
        return (size_t)position < length ? (size_t)position : length;
    }
    return position < -(int64_t)length ? 0 : length + (size_t)position + 1;
}

Value *reserve_results_slow(Vm *vm, uint64_t results, const char *complaint);

/* Makes room for that many results, and returns where the arguments now are. */
VM_INLINE Value *reserve_results(Vm *vm, Value *args, uint64_t results, const char *complaint) {
    return LIKELY(results <= NATIVE_ROOM) ? args : reserve_results_slow(vm, results, complaint);
}

VM_INLINE int return_pair(Value *args, Value first, Value second) {
    value_store(&args[0], first);
    value_store(&args[1], second);
    return 2;
}

/* Returns the arguments from `first` on. */
VM_INLINE int return_arguments(Value *args, int count, int first) {
    for (int i = first; i < count; i++) {
        value_copy(&args[i - first], &args[i]);
    }
    return count - first;
}

VM_INLINE Value value_text(Vm *vm, const char *text) {
    return text ? value_string(string_from_text(vm, text)) : value_nil();
}

/* An interned string, which is quicker to compare with a constant. */
VM_INLINE Value value_name(Vm *vm, const char *name) {
    return value_string(string_intern(vm, name, strlen(name)));
}

/* Sees that a native which cannot be restarted will find room for a string. May collect. */
VM_INLINE void expect_string(Vm *vm, size_t length) {
    enum {
        SMALL_STRING = 4096
    };
    if (UNLIKELY(length > SMALL_STRING)) {
        vm_make_room(vm, length);
    }
}

/* Finishes a buffer for such a native. May collect. */
VM_INLINE Value buffer_value(Buffer buffer) {
    expect_string(buffer.vm, buffer_length(buffer));
    return value_string(buffer_finish(buffer));
}

/* True; or nil, a message from errno that starts with `name` unless that is null, and errno. */
int return_system_result(Vm *vm, Value *args, bool succeeded, const char *name);
/* What `os.execute` returns for a status from `system` or `pclose`. */
int return_process_result(Vm *vm, Value *args, int status);

#endif
