/* table.sort: quicksort on the median of three, which falls back on heapsort where partitions stay
 * lopsided. It only compares and swaps elements by index, so the algorithm is written once and
 * inlined for each kind of array, and the list stays a permutation of itself whatever is raised. */
#include "vm/lib/list.h"

#include <limits.h>

enum {
    LIST = 0, /* the arguments */
    COMPARATOR = 1,
    MAX_PENDING_RANGES = 32, /* each is at most half of the one before */
};

typedef enum Elements {
    ELEMENTS_INT32,
    ELEMENTS_INT64,
    ELEMENTS_FLOAT,
    ELEMENTS_STRING,
    ELEMENTS_ANY, /* read afresh each time, since a comparison may run Lua code */
} Elements;

/* Indices here count from 0. */
typedef struct Sorter {
    Vm *vm;
    Elements elements;
    bool has_comparator;
    void *array;
} Sorter;

typedef struct Range {
    int64_t low;
    int64_t high; /* inclusive */
    int splits_left;
} Range;

static __attribute__((noinline)) void push_element(Vm *vm, int64_t index) {
    const Value element = list_get(vm, LIST, index + 1);
    vm_push(vm, element);
}

/* Pushes the comparator, or nil, and then two elements. */
VM_INLINE void push_comparison(Vm *vm, int64_t left, int64_t right) {
    const Value *const args = vm_arguments(vm);
    const Table *const table = plain_list(args, LIST + 1, LIST, LIST_READ);
    Value *const top = vm->top;
    value_copy(&top[0], &args[COMPARATOR]);
    if (LIKELY(table && left < table->count && right < table->count)) {
        value_store(&top[1], table_element(table, (size_t)left));
        value_store(&top[2], table_element(table, (size_t)right));
        vm->top = top + 3;
    } else {
        vm->top = top + 1;
        push_element(vm, left);
        push_element(vm, right);
    }
}

VM_INLINE bool less_any(Vm *vm, bool has_comparator, int64_t left, int64_t right) {
    push_comparison(vm, left, right);
    if (has_comparator) {
        vm_call(vm, 2, 1);
        return value_is_truthy(vm_pop(vm));
    }
    vm->top -= 3;
    return vm_less(vm, vm->top[1], vm->top[2]);
}

static void swap_any(Vm *vm, int64_t left, int64_t right) {
    push_comparison(vm, left, right);
    list_set(vm, LIST, left + 1, vm_pop(vm));
    list_set(vm, LIST, right + 1, vm_pop(vm));
    vm->top--;
}

VM_INLINE bool less(Sorter sorter, int64_t left, int64_t right) {
    const int32_t *const int32s = sorter.array;
    const Payload *const words = sorter.array;
    const Value *const values = sorter.array;
    switch (sorter.elements) {
    case ELEMENTS_INT32:
        return int32s[left] < int32s[right];
    case ELEMENTS_INT64:
        return words[left].integer < words[right].integer;
    case ELEMENTS_FLOAT:
        return words[left].number < words[right].number;
    case ELEMENTS_STRING:
        return string_compare(sorter.vm, values[left].as.string, values[right].as.string) < 0;
    default:
        return less_any(sorter.vm, sorter.has_comparator, left, right);
    }
}

#define SWAP_AS(Element, array, left, right)                                                       \
    do {                                                                                           \
        __typeof__(Element) *const all = (array);                                                  \
        const Element held = all[left];                                                            \
        all[left] = all[right];                                                                    \
        all[right] = held;                                                                         \
    } while (false)

VM_INLINE void swap(Sorter sorter, int64_t left, int64_t right) {
    switch (sorter.elements) {
    case ELEMENTS_INT32:
        SWAP_AS(int32_t, sorter.array, left, right);
        break;
    case ELEMENTS_INT64:
    case ELEMENTS_FLOAT:
        SWAP_AS(Payload, sorter.array, left, right);
        break;
    case ELEMENTS_STRING:
        SWAP_AS(Value, sorter.array, left, right);
        break;
    default:
        swap_any(sorter.vm, left, right);
        break;
    }
}

VM_INLINE bool order_pair(Sorter sorter, int64_t low, int64_t high) {
    const bool reversed = less(sorter, high, low);
    if (reversed) {
        swap(sorter, low, high);
    }
    return reversed;
}

VM_INLINE void heap_sort(Sorter sorter, int64_t base, int64_t size) {
    for (int64_t unheaped = size / 2; size > 1;) {
        if (unheaped > 0) {
            unheaped--;
        } else {
            swap(sorter, base, base + --size);
        }
        for (int64_t parent = unheaped, child = 2 * parent + 1; child < size;
             parent = child, child = 2 * parent + 1) {
            child += child + 1 < size && less(sorter, base + child, base + child + 1);
            if (!order_pair(sorter, base + child, base + parent)) {
                break;
            }
        }
    }
}

/* Splits a range whose ends are on the right sides of the pivot, which is next to last. Returns
 * where the pivot goes. Under a true order neither scan can leave the range. */
VM_INLINE int64_t partition(Sorter sorter, Range range) {
    const int64_t pivot = range.high - 1;
    int64_t up = range.low;
    int64_t down = pivot;
    for (;;) {
        bool overran = false;
        while (!overran && less(sorter, ++up, pivot)) {
            overran = up == pivot;
        }
        while (!overran && less(sorter, pivot, --down)) {
            overran = down < up;
        }
        if (UNLIKELY(overran)) {
            vm_error(sorter.vm, "invalid order function for sorting");
        }
        if (down < up) {
            swap(sorter, pivot, up);
            return up;
        }
        swap(sorter, up, down);
    }
}

/* Sorts a range that is short or out of splits, and returns -1; or splits it at the index that it
 * returns. */
VM_INLINE int64_t sort_or_split(Sorter sorter, Range range) {
    const int64_t size = range.high - range.low + 1;
    const int64_t middle = (range.low + range.high) / 2;
    if (range.splits_left == 0) {
        heap_sort(sorter, range.low, size);
        return -1;
    }
    if (size >= 2) {
        order_pair(sorter, range.low, range.high);
    }
    if (size >= 3 && !order_pair(sorter, range.low, middle)) {
        order_pair(sorter, middle, range.high);
    }
    if (size <= 3) {
        return -1;
    }
    swap(sorter, middle, range.high - 1);
    return partition(sorter, range);
}

VM_INLINE void sort(Sorter sorter, int64_t length) {
    Range pending[MAX_PENDING_RANGES];
    size_t pending_count = 0;
    Range range = {0, length - 1, 3 * (64 - __builtin_clzll((uint64_t)length))};
    for (;;) {
        const int64_t split = sort_or_split(sorter, range);
        if (split >= 0) {
            const Range below = {range.low, split - 1, range.splits_left - 1};
            const Range above = {split + 1, range.high, range.splits_left - 1};
            const bool below_first = split - range.low < range.high - split;
            pending[pending_count++] = below_first ? above : below;
            range = below_first ? below : above;
        } else if (pending_count > 0) {
            range = pending[--pending_count];
        } else {
            return;
        }
    }
}

static bool holds_only_strings(const Table *table) {
    for (size_t i = 0; i < table->count; i++) {
        if (table->array.values[i].tag != TAG_STRING) {
            return false;
        }
    }
    return true;
}

/* Sorts a whole array in its natural order, if its elements are of a kind that needs no Lua. */
static bool sort_array(Vm *vm, Table *table) {
    void *const array = table->array.memory;
    if (table->kind == ARRAY_INT32) {
        sort((Sorter){vm, ELEMENTS_INT32, false, array}, table->count);
    } else if (table->kind == ARRAY_INT64) {
        sort((Sorter){vm, ELEMENTS_INT64, false, array}, table->count);
    } else if (table->kind == ARRAY_FLOAT) {
        sort((Sorter){vm, ELEMENTS_FLOAT, false, array}, table->count);
    } else if (table->kind == ARRAY_VALUES && holds_only_strings(table)) {
        neap_store_whole(vm->mutator, array);
        sort((Sorter){vm, ELEMENTS_STRING, false, array}, table->count);
    } else {
        return false;
    }
    return true;
}

static int list_sort(Vm *vm, Value *args, int count) {
    arg_list(vm, args, count, LIST, LIST_ALL);
    const int64_t length = list_length(vm, LIST);
    if (length <= 1) {
        return 0;
    }
    args = vm_arguments(vm);
    arg_check(vm, length < INT_MAX, LIST, "array too big");
    const bool has_comparator = !arg_is_absent(args, count, COMPARATOR);
    if (has_comparator) {
        arg_function(vm, args, count, COMPARATOR);
    } else if (args[LIST].tag == TAG_TABLE && length == args[LIST].as.table->count &&
               sort_array(vm, args[LIST].as.table)) {
        return 0;
    }
    if (count == COMPARATOR) {
        vm_push(vm, value_nil());
    }
    sort((Sorter){vm, ELEMENTS_ANY, has_comparator, NULL}, length);
    return 0;
}

void sort_open(Vm *vm, Table *module) {
    static const NativeSpec functions[] = {
        {.name = "sort", .function = list_sort},
        {0},
    };
    module_add(vm, module, functions);
}
