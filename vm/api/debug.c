/* The C API's debug interface. */
#include "vm/debug.h"

#include "vm/api/api.h"
#include "vm/hook.h"

int lua_getstack(lua_State *L, int level, lua_Debug *record) {
    record->neap_depth = debug_find_level(L->vm, coroutine_of(L), level);
    return record->neap_depth != 0;
}

static void push_active_lines(Vm *vm, void *context) {
    (void)context;
    vm_push(vm, debug_active_lines(vm, vm->top[-1]));
}

int lua_getinfo(lua_State *L, const char *what, lua_Debug *record) {
    Vm *const vm = L->vm;
    if (strpbrk(what, ">fL")) {
        api_enter(L);
    }
    const bool is_given = what[0] == '>';
    const CallInfo call = is_given
                              ? debug_no_call(vm_pop(vm))
                              : debug_call_at(vm, coroutine_of(L), (uint32_t)record->neap_depth);
    const bool is_understood = debug_describe(&call, what + is_given, record) == 0;
    if (strpbrk(what, "fL")) {
        vm_push(vm, call.function);
    }
    if (strchr(what, 'L')) {
        retry_until_done(vm, push_active_lines, NULL);
        if (!strchr(what, 'f')) {
            lua_replace(L, -2);
        }
    }
    return is_understood;
}

const char *lua_getlocal(lua_State *L, const lua_Debug *record, int number) {
    Vm *const vm = api_enter(L);
    if (!record) {
        return debug_parameter_name(vm->top[-1], number);
    }
    Value value;
    const char *const name =
        debug_get_local(vm, vm->coroutine, (uint32_t)record->neap_depth, number, &value);
    if (name) {
        vm_push(vm, value);
    }
    return name;
}

const char *lua_setlocal(lua_State *L, const lua_Debug *record, int number) {
    Vm *const vm = api_enter(L);
    const char *const name =
        debug_set_local(vm, vm->coroutine, (uint32_t)record->neap_depth, number, vm->top[-1]);
    vm->top -= name != NULL;
    return name;
}

const char *lua_getupvalue(lua_State *L, int index, int number) {
    Vm *const vm = api_enter(L);
    Value value;
    const char *const name = debug_get_upvalue(api_value(vm, index), number, &value);
    if (name) {
        vm_push(vm, value);
    }
    return name;
}

const char *lua_setupvalue(lua_State *L, int index, int number) {
    Vm *const vm = api_enter(L);
    const char *const name = debug_set_upvalue(vm, api_value(vm, index), number, vm->top[-1]);
    vm->top -= name != NULL;
    return name;
}

void *lua_upvalueid(lua_State *L, int index, int number) {
    Vm *const vm = api_enter(L);
    return debug_upvalue_id(vm, api_value(vm, index), number);
}

void lua_upvaluejoin(lua_State *L, int index, int number, int other, int other_number) {
    Vm *const vm = api_enter(L);
    debug_join_upvalues(vm, api_slot(vm, index)->as.closure, number,
                        api_slot(vm, other)->as.closure, other_number);
}

void lua_sethook(lua_State *L, lua_Hook hook, int mask, int count) {
    hook_set(coroutine_of(L), hook, mask, count);
}

lua_Hook lua_gethook(lua_State *L) {
    return coroutine_of(L)->hook.function;
}

int lua_gethookmask(lua_State *L) {
    return coroutine_of(L)->hook.mask;
}

int lua_gethookcount(lua_State *L) {
    return coroutine_of(L)->hook.period;
}
