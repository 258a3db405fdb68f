/* The C API: C functions as natives, and natives as C functions. */
#include "vm/api/api.h"

int api_call_here(Vm *vm, lua_CFunction function) {
    return api_return(vm, function(&vm->coroutine->handle));
}

static int call_foreign(Vm *vm, Value *args, int count) {
    Coroutine *const coroutine = vm->coroutine;
    count = args[-1].as.native->foreign(&coroutine->handle);
    /* With no frame, it has visited no other stack, and nothing has moved. */
    if (LIKELY(vm->frameless && !coroutine->closing && !vm->hooks.any && count <= 1)) {
        value_copy(args, vm->top - 1);
        return count;
    }
    return api_return(vm, count);
}

static Native *foreign_new(Vm *vm, lua_CFunction function, uint32_t upvalue_count) {
    static const NativeSpec spec = {
        .name = "C function", .function = call_foreign, .continuation = api_continue};
    Native *const native = native_new(vm, &spec, upvalue_count);
    native->foreign = function;
    return native;
}

static Table *known_functions(const Vm *vm) {
    return vm->roots[ROOT_C_FUNCTIONS].as.table;
}

static Value key_of(lua_CFunction function) {
    return value_make(TAG_POINTER, (uintptr_t)function);
}

Value api_function(Vm *vm, lua_CFunction function) {
    Value known = table_get(vm, known_functions(vm), key_of(function));
    if (value_is_nil(known)) {
        known = value_native(foreign_new(vm, function, 0));
        table_set(vm, known_functions(vm), key_of(function), known);
    }
    return known;
}

typedef struct Recipe {
    lua_CFunction function;
    int upvalues;
} Recipe;

static void push_function(Vm *vm, void *context) {
    const Recipe *const recipe = context;
    if (recipe->upvalues == 0) {
        vm_push(vm, api_function(vm, recipe->function));
        return;
    }
    Native *const native = foreign_new(vm, recipe->function, (uint32_t)recipe->upvalues);
    vm->top -= recipe->upvalues;
    for (int i = 0; i < recipe->upvalues; i++) {
        value_copy(&native->upvalues[i], &vm->top[i]);
    }
    vm_push(vm, value_native(native));
}

void lua_pushcclosure(lua_State *L, lua_CFunction function, int upvalues) {
    Vm *const vm = api_enter(L);
    retry_until_done(vm, push_function, &(Recipe){function, upvalues});
    if (upvalues != 0) {
        api_poll(vm);
    }
}

/* A native of the library's has no C function, so the first to be asked for theirs each get a
 * stand-in, which finds its native by its number. */

static int call_numbered(lua_State *L, int number) {
    Vm *const vm = api_enter(L);
    vm_push(vm, table_get_integer(known_functions(vm), number + 1));
    lua_insert(L, 1);
    lua_call(L, lua_gettop(L) - 1, LUA_MULTRET);
    return lua_gettop(L);
}

#define FOUR(X, high) X(high##0) X(high##1) X(high##2) X(high##3)
#define SIXTEEN(X, high) FOUR(X, high##0) FOUR(X, high##1) FOUR(X, high##2) FOUR(X, high##3)
#define SIXTY_FOUR(X, high)                                                                        \
    SIXTEEN(X, high##0) SIXTEEN(X, high##1) SIXTEEN(X, high##2) SIXTEEN(X, high##3)
/* Their numbers are spelt in base four. */
#define STAND_INS(X) SIXTY_FOUR(X, 10) SIXTY_FOUR(X, 11) SIXTY_FOUR(X, 12)

#define X(digits)                                                                                  \
    static int stand_in_##digits(lua_State *L) {                                                   \
        return call_numbered(L, (digits) / 1000 % 10 * 64 + (digits) / 100 % 10 * 16 +             \
                                    (digits) / 10 % 10 * 4 + (digits) % 10);                       \
    }
STAND_INS(X)
#undef X

static const lua_CFunction stand_ins[] = {
#define X(digits) stand_in_##digits,
    STAND_INS(X)
#undef X
};

typedef struct Naming {
    int index;
    lua_CFunction function;
} Naming;

static void find_stand_in(Vm *vm, void *context) {
    Naming *const naming = context;
    const Value native = api_value(vm, naming->index);
    for (size_t i = 0; i < sizeof stand_ins / sizeof *stand_ins && !naming->function; i++) {
        const Value taken = table_get_integer(known_functions(vm), (int64_t)i + 1);
        if (value_is_nil(taken) || taken.as.native == native.as.native) {
            table_set(vm, known_functions(vm), key_of(stand_ins[i]), native);
            table_set_integer(vm, known_functions(vm), (int64_t)i + 1, native);
            naming->function = stand_ins[i];
        }
    }
}

lua_CFunction lua_tocfunction(lua_State *L, int index) {
    Vm *const vm = api_enter(L);
    const Value value = api_value(vm, index);
    Naming naming = {index, value.tag == TAG_NATIVE ? value.as.native->foreign : NULL};
    if (value.tag == TAG_NATIVE && !naming.function) {
        retry_until_done(vm, find_stand_in, &naming);
    }
    return naming.function;
}
