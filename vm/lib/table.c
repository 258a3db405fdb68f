/* The table library, apart from sort. */
#include "vm/lib/list.h"

void arg_list(Vm *vm, const Value *args, int count, int list, uint32_t uses) {
    if (arg_is(args, count, list, TAG_TABLE)) {
        return;
    }
    for (; uses != 0; uses &= uses - 1) {
        const Event event = (Event)__builtin_ctz(uses);
        if (list >= count || value_is_nil(vm_metamethod(vm, args[list], event))) {
            arg_type_error(vm, args, count, list, "table");
        }
    }
}

int64_t list_length(Vm *vm, int list) {
    const Value *const args = vm_arguments(vm);
    const Table *const table = plain_list(args, list + 1, list, LIST_LENGTH);
    if (table) {
        return table_length(table);
    }
    int64_t length = 0;
    if (!number_to_integer(value_to_number(vm_length(vm, args[list])), &length)) {
        vm_error(vm, "object length is not an integer");
    }
    return length;
}

static int64_t successor(int64_t index) {
    return (int64_t)((uint64_t)index + 1);
}

/* Whether the `count` indices from `first` all lie in the table's array. */
static bool in_array(const Table *table, int64_t first, uint64_t count) {
    return first >= 1 && count <= table->count && (uint64_t)first - 1 <= table->count - count;
}

/* Copies `count` elements, whose indices do not overflow. Where they overlap, each is read before
 * it is overwritten. May collect. */
static void move_run(Vm *vm, int source, int64_t from, int target, int64_t to, uint64_t count) {
    const Value *const args = vm_arguments(vm);
    const Table *const plain_source = plain_list(args, source + 1, source, LIST_READ);
    Table *const plain_target = plain_list(args, target + 1, target, LIST_WRITE);
    if (count > 0 && plain_source && plain_target && in_array(plain_source, from, count)) {
        if (plain_source == plain_target && in_array(plain_target, to, count)) {
            table_move_elements(vm, plain_target, (size_t)to - 1, (size_t)from - 1, count);
            return;
        }
        if (plain_source != plain_target && plain_source->kind == ARRAY_VALUES &&
            in_array(plain_target, to, 0)) {
            table_set_list(vm, plain_target, (size_t)to - 1, plain_source->array.values + from - 1,
                           count, (size_t)to - 1 + count);
            return;
        }
    }
    const bool backwards = to > from && (uint64_t)to - (uint64_t)from < count &&
                           (source == target || vm_equal(vm, args[source], args[target]));
    for (uint64_t done = 0; done < count; done++) {
        const int64_t offset = (int64_t)(backwards ? count - 1 - done : done);
        list_set(vm, target, to + offset, list_get(vm, source, from + offset));
    }
}

static __attribute__((noinline)) int insert_anywhere(Vm *vm, Value *args, int count) {
    arg_list(vm, args, count, 0, LIST_ALL);
    const int64_t end = successor(list_length(vm, 0));
    int64_t position = end;
    if (count == 3) {
        position = arg_integer(vm, vm_arguments(vm), count, 1);
        arg_check(vm, (uint64_t)position - 1 < (uint64_t)end, 1, "position out of bounds");
    } else if (count != 2) {
        vm_error(vm, "wrong number of arguments to 'insert'");
    }
    if (position < end) {
        /* The array grows and widens before anything moves, so a restart finds it unchanged. */
        if (plain_list(vm_arguments(vm), count, 0, LIST_WRITE)) {
            list_set(vm, 0, end, vm_arguments(vm)[count - 1]);
        }
        /* The last element goes first, so that the rest move within the array. */
        list_set(vm, 0, end, list_get(vm, 0, end - 1));
        move_run(vm, 0, position, 0, position + 1, (uint64_t)(end - 1) - (uint64_t)position);
    }
    list_set(vm, 0, position, vm_arguments(vm)[count - 1]);
    return 0;
}

static int list_insert(Vm *vm, Value *args, int count) {
    Table *const table = plain_list(args, count, 0, LIST_WRITE | LIST_LENGTH);
    if (UNLIKELY(!table || count != 2)) {
        return insert_anywhere(vm, args, count);
    }
    table_set_integer(vm, table, successor(table_length(table)), value_load(&args[1]));
    return 0;
}

static __attribute__((noinline)) int remove_anywhere(Vm *vm, Value *args, int count) {
    arg_list(vm, args, count, 0, LIST_ALL);
    const int64_t length = list_length(vm, 0);
    const int64_t position = opt_integer(vm, vm_arguments(vm), count, 1, length);
    arg_check(vm, position == length || (uint64_t)position - 1 <= (uint64_t)length, 1,
              "position out of bounds");
    const Value removed = list_get(vm, 0, position);
    vm_push(vm, removed);
    if (position < length) {
        move_run(vm, 0, position + 1, 0, position, (uint64_t)length - (uint64_t)position);
    }
    list_set(vm, 0, position < length ? length : position, value_nil());
    return vm_return_top(vm, 1);
}

static int list_remove(Vm *vm, Value *args, int count) {
    Table *const table = plain_list(args, count, 0, LIST_ALL);
    if (UNLIKELY(!table || count != 1)) {
        return remove_anywhere(vm, args, count);
    }
    const int64_t length = table_length(table);
    const Value last = table_get_integer(table, length);
    table_set_integer(vm, table, length, value_nil());
    return vm_return(args, last);
}

static int list_move(Vm *vm, Value *args, int count) {
    const int64_t first = arg_integer(vm, args, count, 1);
    const int64_t last = arg_integer(vm, args, count, 2);
    const int64_t to = arg_integer(vm, args, count, 3);
    const int target = arg_is_absent(args, count, 4) ? 0 : 4;
    arg_list(vm, args, count, 0, LIST_READ);
    arg_list(vm, args, count, target, LIST_WRITE);
    if (first <= last) {
        const uint64_t span = (uint64_t)last - (uint64_t)first;
        arg_check(vm, span < INT64_MAX, 2, "too many elements to move");
        arg_check(vm, to <= INT64_MAX - (int64_t)span, 3, "destination wrap around");
        move_run(vm, 0, first, target, to, span + 1);
    }
    args = vm_arguments(vm);
    return vm_return(args, args[target]);
}

/* Joins one or more strings with no buffer. Returns nil if any element is not a string. */
static Value join_strings(Vm *vm, const Value *elements, size_t count, const String *separator) {
    size_t length = (count - 1) * separator->length;
    for (size_t i = 0; i < count; i++) {
        if (elements[i].tag != TAG_STRING) {
            return value_nil();
        }
        length += elements[i].as.string->length;
    }
    String *const result = string_allocate(vm, length);
    char *out = result->bytes;
    for (size_t i = 0;; out += separator->length) {
        const String *const piece = elements[i].as.string;
        copy_bytes(out, piece->bytes, piece->length);
        out += piece->length;
        if (++i == count) {
            return value_string(result);
        }
        copy_bytes(out, separator->bytes, separator->length);
    }
}

/* It changes nothing itself, so a restart repeats no more than reads. */
static int list_concat(Vm *vm, Value *args, int count) {
    arg_list(vm, args, count, 0, LIST_READ | LIST_LENGTH);
    int64_t last = list_length(vm, 0);
    args = vm_arguments(vm);
    const bool separated = !arg_is_absent(args, count, 1);
    const String *const separator = separated ? arg_string(vm, args, count, 1) : vm->empty_string;
    const int64_t first = opt_integer(vm, args, count, 2, 1);
    last = opt_integer(vm, args, count, 3, last);
    if (first > last) {
        return vm_return(args, value_string(vm->empty_string));
    }
    if (args[0].tag == TAG_TABLE && args[0].as.table->kind == ARRAY_VALUES && first >= 1 &&
        last <= args[0].as.table->count) {
        const Value joined = join_strings(vm, args[0].as.table->array.values + first - 1,
                                          (size_t)(last - first + 1), separator);
        if (!value_is_nil(joined)) {
            return vm_return(args, joined);
        }
    }
    const Buffer out = buffer_open(vm);
    for (int64_t index = first;; index++) {
        const Value element = list_get(vm, 0, index);
        if (!buffer_add_value(out, element)) {
            vm_error(vm, "invalid value (%s) at index %" PRId64 " in table for 'concat'",
                     type_name(value_type(element)), index);
        }
        args = vm_arguments(vm);
        if (index == last) {
            return vm_return(args, value_string(buffer_finish(out)));
        }
        if (separated) {
            buffer_add_string(out, args[1].as.string);
        }
    }
}

static int list_pack(Vm *vm, Value *args, int count) {
    Table *const table = table_new(vm);
    if (count > 0) {
        table_set_list(vm, table, 0, args, (size_t)count, (size_t)count);
    }
    table_set_string(vm, table, vm->characters['n'], value_integer(count), NAME_CONSTANT);
    return vm_return(args, value_table(table));
}

static int list_unpack(Vm *vm, Value *args, int count) {
    if (count == 0) {
        arg_type_error(vm, args, count, 0, "table");
    }
    const int64_t first = opt_integer(vm, args, count, 1, 1);
    const int64_t last =
        arg_is_absent(args, count, 2) ? list_length(vm, 0) : arg_integer(vm, args, count, 2);
    if (first > last) {
        return 0;
    }
    const uint64_t span = (uint64_t)last - (uint64_t)first;
    const uint64_t results = span < MAX_STACK_SLOTS ? span + 1 : span;
    args = reserve_results(vm, vm_arguments(vm), results, "too many results to unpack");
    const Table *const table = plain_list(args, count, 0, LIST_READ);
    if (table) {
        for (uint64_t i = 0; i < results; i++) {
            value_store(&args[i], table_get_integer(table, first + (int64_t)i));
        }
        return (int)results;
    }
    for (uint64_t i = 0; i < results; i++) {
        const Value element = list_get(vm, 0, first + (int64_t)i);
        /* A collection may have shrunk the stack. */
        reserve_results_slow(vm, NATIVE_ROOM, "too many results to unpack");
        vm_push(vm, element);
    }
    return vm_return_top(vm, (int)results);
}

void table_open(Vm *vm, Table *module) {
    static const NativeSpec functions[] = {
        {.name = "concat", .function = list_concat, .restartable = true},
        {.name = "insert", .function = list_insert, .restartable = true},
        {.name = "move", .function = list_move},
        {.name = "pack", .function = list_pack, .restartable = true},
        {.name = "remove", .function = list_remove},
        {.name = "unpack", .function = list_unpack, .restartable = true},
        {0},
    };
    module_add(vm, module, functions);
}
