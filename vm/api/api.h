/* What the parts of the C API share.
 *
 * A C function is a native, and its stack is that native's arguments up to vm->top. It can hold no
 * reference but there, so any function of the API may collect, and none can be restarted: where one
 * allocates, it collects and tries again by itself. The only addresses that it gives away are those
 * of objects that never move: userdata, coroutines, and strings that are stable or have a stable
 * copy. */
#ifndef VM_API_API_H
#define VM_API_API_H

#include "vm/control.h"
#include "vm/include/lauxlib.h"
#include "vm/operations.h"

VM_COLD Vm *api_visit(lua_State *L);

/* Every function starts with this. May collect. */
VM_INLINE Vm *api_enter(lua_State *L) {
    return LIKELY(L->vm->coroutine == coroutine_of(L)) ? L->vm : api_visit(L);
}

/* The nil at an index that is acceptable but not valid. */
extern const Value api_none __attribute__((visibility("hidden")));

VM_INLINE Value *api_pseudo_slot(Vm *vm, int index) {
    const Value *const function = vm_arguments(vm) - 1;
    const uint32_t offset = (uint32_t)(LUA_REGISTRYINDEX - index - 1);
    return function->tag == TAG_NATIVE && function->as.native->foreign &&
                   offset < neap_object_len(function->as.native)
               ? &function->as.native->upvalues[offset]
               : (Value *)&api_none;
}

VM_INLINE Value *api_slot(Vm *vm, int index) {
    if (index > 0) {
        Value *const slot = vm_arguments(vm) + (index - 1);
        return LIKELY(slot < vm->top) ? slot : (Value *)&api_none;
    }
    if (LIKELY(index > LUA_REGISTRYINDEX)) {
        return vm->top + index;
    }
    return index == LUA_REGISTRYINDEX ? &vm->roots[ROOT_REGISTRY] : api_pseudo_slot(vm, index);
}

VM_INLINE Value api_value(Vm *vm, int index) {
    return value_load(api_slot(vm, index));
}

VM_INLINE void api_store(Vm *vm, int index, Value value) {
    Value *const slot = api_slot(vm, index);
    if (LIKELY(index > LUA_REGISTRYINDEX) && LIKELY(slot != &api_none)) {
        value_store(slot, value);
    } else if (index < LUA_REGISTRYINDEX && slot != &api_none) {
        heap_store(vm, slot, value);
    }
}

VM_INLINE int api_type(Value value) {
    static const int8_t types[TAG_COUNT] = {
        [TAG_FALSE] = LUA_TBOOLEAN,         [TAG_TRUE] = LUA_TBOOLEAN,
        [TAG_INTEGER] = LUA_TNUMBER,        [TAG_FLOAT] = LUA_TNUMBER,
        [TAG_POINTER] = LUA_TLIGHTUSERDATA, [TAG_STRING] = LUA_TSTRING,
        [TAG_TABLE] = LUA_TTABLE,           [TAG_CLOSURE] = LUA_TFUNCTION,
        [TAG_NATIVE] = LUA_TFUNCTION,       [TAG_USERDATA] = LUA_TUSERDATA,
        [TAG_COROUTINE] = LUA_TTHREAD,
    };
    return types[value.tag];
}

/* Returns its type. */
VM_INLINE int api_push(Vm *vm, Value value) {
    vm_push(vm, value);
    return api_type(value);
}

VM_INLINE int api_status(Status status) {
    return status == STATUS_OK ? LUA_OK : LUA_ERRRUN + (int)(status - STATUS_ERROR);
}

/* Follows each allocation, since a C function has no other safepoints. */
VM_INLINE void api_poll(Vm *vm) {
    if (neap_poll_wanted(vm->mutator)) {
        vm_poll(vm);
    }
}

/* A string of zeros that never moves, which is no root yet. May collect. */
String *api_new_string(Vm *vm, size_t length);

/* The place for a C string in vm->names or vm->texts. */
VM_INLINE String **api_cached(String **cache, const char *text) {
    return &cache[((uintptr_t)text ^ (uintptr_t)text >> 7) % CACHED_NAMES];
}

String *api_intern(Vm *vm, const char *text);

/* An interned string, which lasts until the next. May collect. */
VM_INLINE String *api_name(Vm *vm, const char *text) {
    String *const known = *api_cached(vm->names, text);
    return LIKELY(known && strcmp(known->bytes, text) == 0) ? known : api_intern(vm, text);
}

/* table_get_string, for an interned name. */
VM_INLINE Value api_field(const Table *table, String *name) {
    const uint32_t field = shape_find(table->shape, name);
    return LIKELY(field != NO_FIELD) ? value_load(&table->fields[field])
                                     : table_get_string(table, name);
}

/* The one value of a C function that has no upvalues. */
Value api_function(Vm *vm, lua_CFunction function);
/* Runs a C function as the running native, and returns as that should. May collect. */
int api_call_here(Vm *vm, lua_CFunction function);
/* The same once it has returned `count`. */
int api_return(Vm *vm, int count);
/* The continuation of every native that is a C function. */
NativeFunction api_continue;

/* As luaL_newstate, with options for the collector and the compiler. */
lua_State *state_create(const char *options, const JitOptions *jit, neap_error *error);

#endif
