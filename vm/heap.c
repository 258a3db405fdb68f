/* The layouts of Lua's objects, and allocation's slow path. */
#include "vm/coroutine.h"
#include "vm/error.h"
#include "vm/function.h"
#include "vm/hash.h"

#define REFERENCE(type, member) NEAP_REF_FIELD(type, member)
#define VALUE(type, member)                                                                        \
    { #member, offsetof(type, member), NEAP_REPR_PAIRED, NULL }
#define FIELDS(list) .fields = (list), .field_count = sizeof(list) / sizeof *(list)
#define RECORD(text, type)                                                                         \
    .name = (text), .shape = NEAP_SHAPE_RECORD, .word_count = sizeof(type) / 8

bool heap_register_layouts(Vm *vm) {
    static const neap_field table[] = {REFERENCE(Table, fields), REFERENCE(Table, array.memory),
                                       REFERENCE(Table, metatable), REFERENCE(Table, hash)};
    static const neap_field cell[] = {VALUE(Cell, value)};
    static const neap_field closure[] = {REFERENCE(Closure, proto)};
    static const neap_field userdata[] = {REFERENCE(Userdata, metatable),
                                          REFERENCE(Userdata, values)};
    static const neap_field proto[] = {REFERENCE(Proto, strings), REFERENCE(Proto, source),
                                       REFERENCE(Proto, children), REFERENCE(Proto, sibling),
                                       REFERENCE(Proto, text)};
    static const neap_field coroutine[] = {
        VALUE(Coroutine, value), REFERENCE(Coroutine, fiber), REFERENCE(Coroutine, resumer),
        REFERENCE(Coroutine, closing), REFERENCE(Coroutine, continuations)};
    static const neap_field continuation[] = {REFERENCE(Continuation, outer)};
    static const neap_field closing[] = {VALUE(Closing, value), REFERENCE(Closing, outer)};
    const neap_layout *value = neap_layout_at(vm->mutator, NEAP_BUILTIN_PAIRED);
    const neap_layout *reference = neap_layout_at(vm->mutator, NEAP_BUILTIN_REF);
    const neap_layout *scalar = neap_layout_at(vm->mutator, NEAP_BUILTIN_INT);
    const neap_layout_spec specs[LAYOUT_COUNT] = {
        [LAYOUT_STRING] = {RECORD("lua.String", String), .packed_bytes = 1,
                           .flags = NEAP_LAYOUT_LARGE_YOUNG},
        [LAYOUT_TABLE] = {RECORD("lua.Table", Table), FIELDS(table)},
        [LAYOUT_VALUES] = {.name = "lua.Values", .shape = NEAP_SHAPE_ELEMENTS, .element = value},
        [LAYOUT_SCALARS8] = {.name = "lua.Booleans", .shape = NEAP_SHAPE_PACKED8},
        [LAYOUT_SCALARS32] = {.name = "lua.SmallIntegers", .shape = NEAP_SHAPE_PACKED32},
        /* Its unused elements are dirty, and may hold what were once references. */
        [LAYOUT_SCALARS64] = {.name = "lua.Numbers",
                              .shape = NEAP_SHAPE_ELEMENTS,
                              .element = scalar,
                              .flags = NEAP_LAYOUT_UNAUDITED},
        [LAYOUT_HASH] = {RECORD("lua.Hash", Hash), .packed_bytes = 4,
                         .operations = {.trace = hash_trace}},
        [LAYOUT_CELL] = {RECORD("lua.Cell", Cell), FIELDS(cell)},
        [LAYOUT_CLOSURE] = {RECORD("lua.Closure", Closure), FIELDS(closure), .element = reference},
        [LAYOUT_NATIVE] = {RECORD("lua.Native", Native), .element = value},
        [LAYOUT_USERDATA] = {RECORD("lua.Userdata", Userdata), FIELDS(userdata), .packed_bytes = 1,
                             .flags = NEAP_LAYOUT_BORN_STABLE},
        [LAYOUT_PROTO] = {RECORD("lua.Proto", Proto), FIELDS(proto),
                          .operations = {.drop = proto_drop, .owned_bytes = proto_owned_bytes}},
        [LAYOUT_COROUTINE] = {RECORD("lua.Coroutine", Coroutine), FIELDS(coroutine),
                              .flags = NEAP_LAYOUT_BORN_STABLE | NEAP_LAYOUT_UNAUDITED},
        [LAYOUT_CLOSING] = {RECORD("lua.Closing", Closing), FIELDS(closing)},
        [LAYOUT_CONTINUATION] = {RECORD("lua.Continuation", Continuation), FIELDS(continuation),
                                 .flags = NEAP_LAYOUT_UNAUDITED},
        [LAYOUT_INTERNED] = {RECORD("lua.Interned", uint64_t), .packed_bytes = 1,
                             .operations = {.trace = interned_trace}},
    };
    for (int layout = 0; layout < LAYOUT_COUNT; layout++) {
        vm->layouts[layout] = neap_layout_register(vm->mutator, &specs[layout]);
        if (!vm->layouts[layout]) {
            return false;
        }
        vm->headers[layout] = vm->layouts[layout]->header;
    }
    return true;
}

static void *checked(Vm *vm, void *object, Layout layout, size_t len) {
    if (!object) {
        error_allocation(vm, len * vm->layouts[layout]->stride_bytes);
    }
    return object;
}

void *heap_allocate_zeroed(Vm *vm, Layout layout, size_t len) {
    return checked(vm, neap_alloc(vm->mutator, vm->layouts[layout], len), layout, len);
}

void *heap_allocate_leaf(Vm *vm, Layout layout, size_t len) {
    return checked(vm, neap_alloc_leaf(vm->mutator, vm->layouts[layout], len), layout, len);
}

void *heap_allocate_stable(Vm *vm, Layout layout, size_t len) {
    return checked(vm, neap_alloc_stable(vm->mutator, vm->layouts[layout], len), layout, len);
}

static Native *of_spec(Native *native, const NativeSpec *spec) {
    native->function = spec->function;
    native->spec = spec;
    return native;
}

Native *native_new(Vm *vm, const NativeSpec *spec, uint32_t upvalue_count) {
    return of_spec(heap_allocate_zeroed(vm, LAYOUT_NATIVE, upvalue_count), spec);
}

Native *native_new_stable(Vm *vm, const NativeSpec *spec) {
    return of_spec(heap_allocate_stable(vm, LAYOUT_NATIVE, 0), spec);
}

Userdata *userdata_new(Vm *vm, size_t bytes, uint16_t value_count) {
    Userdata *userdata = heap_allocate_stable(vm, LAYOUT_USERDATA, bytes);
    *userdata = (Userdata){.size = bytes, .value_count = value_count};
    return userdata;
}

bool userdata_get(const Userdata *userdata, int64_t number, Value *value) {
    const bool exists = number >= 1 && number <= userdata->value_count;
    *value = exists && userdata->values ? userdata->values[number - 1] : value_nil();
    return exists;
}

bool userdata_set(Vm *vm, Userdata *userdata, int64_t number, Value value) {
    if (number < 1 || number > userdata->value_count) {
        return false;
    }
    if (!userdata->values) {
        HEAP_STORE_POINTER(vm, userdata->values,
                           heap_allocate_zeroed(vm, LAYOUT_VALUES, userdata->value_count));
    }
    heap_store(vm, &userdata->values[number - 1], value);
    return true;
}
