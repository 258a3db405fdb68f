/* The auxiliary library, but for buffers and chunks. */
#include "vm/api/api.h"
#include "vm/debug.h"
#include "vm/lib/arguments.h"

#include <errno.h>

enum {
    FREE_REFERENCES = LUA_RIDX_LAST + 1 /* the key of the first, each of which holds the next */
};

/* Errors. */

int luaL_argerror(lua_State *L, int argument, const char *complaint) {
    arg_error(api_enter(L), argument - 1, "%s", complaint);
}

int luaL_typeerror(lua_State *L, int argument, const char *expected) {
    Vm *const vm = api_enter(L);
    const Value *const slot = api_slot(vm, argument);
    arg_error(vm, argument - 1, "%s expected, got %s", expected,
              arg_type_name(vm, slot != &api_none ? slot : NULL));
}

static void push_where(Vm *vm, void *level) {
    vm_push(vm, value_string(debug_where(vm, *(int *)level)));
}

void luaL_where(lua_State *L, int level) {
    retry_until_done(api_enter(L), push_where, &level);
}

int luaL_error(lua_State *L, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    lua_pushvfstring(L, format, arguments);
    va_end(arguments);
    luaL_where(L, 1);
    lua_insert(L, -2);
    lua_concat(L, 2);
    return lua_error(L);
}

typedef struct Traceback {
    const Coroutine *coroutine;
    const char *message;
    int level;
} Traceback;

static void push_traceback(Vm *vm, void *context) {
    const Traceback *const wanted = context;
    const String *const message = wanted->message ? string_from_text(vm, wanted->message) : NULL;
    vm_push(vm, value_string(library_traceback(vm, wanted->coroutine, message, wanted->level)));
}

void luaL_traceback(lua_State *L, lua_State *of, const char *message, int level) {
    retry_until_done(api_enter(L), push_traceback, &(Traceback){coroutine_of(of), message, level});
}

typedef struct Result {
    bool is_of_process;
    int status;
    const char *name;
    int cause;
    int count;
} Result;

static void push_result(Vm *vm, void *context) {
    Result *const result = context;
    errno = result->cause;
    result->count = result->is_of_process
                        ? return_process_result(vm, vm->top, result->status)
                        : return_system_result(vm, vm->top, result->status, result->name);
    vm->top += result->count;
}

int luaL_fileresult(lua_State *L, int succeeded, const char *name) {
    Result result = {.status = succeeded, .name = name, .cause = errno};
    retry_until_done(api_enter(L), push_result, &result);
    return result.count;
}

int luaL_execresult(lua_State *L, int status) {
    Result result = {.is_of_process = true, .status = status, .cause = errno};
    retry_until_done(api_enter(L), push_result, &result);
    return result.count;
}

/* Arguments. */

void luaL_checkany(lua_State *L, int argument) {
    luaL_argcheck(L, !lua_isnone(L, argument), argument, "value expected");
}

void luaL_checktype(lua_State *L, int argument, int type) {
    luaL_argexpected(L, lua_type(L, argument) == type, argument, lua_typename(L, type));
}

static __attribute__((noinline)) lua_Integer convert_to_integer(lua_State *L, int argument) {
    int is_integer = false;
    const lua_Integer integer = lua_tointegerx(L, argument, &is_integer);
    if (!is_integer) {
        luaL_argexpected(L, lua_isnumber(L, argument), argument, "number");
        luaL_argerror(L, argument, "number has no integer representation");
    }
    return integer;
}

lua_Integer luaL_checkinteger(lua_State *L, int argument) {
    const Value *const slot = api_slot(api_enter(L), argument);
    return LIKELY(slot->tag == TAG_INTEGER) ? slot->as.integer : convert_to_integer(L, argument);
}

lua_Number luaL_checknumber(lua_State *L, int argument) {
    const Value number = value_to_number(api_value(api_enter(L), argument));
    luaL_argexpected(L, !value_is_nil(number), argument, "number");
    return number_to_float(number);
}

const char *luaL_checklstring(lua_State *L, int argument, size_t *length) {
    const char *const text = lua_tolstring(L, argument, length);
    luaL_argexpected(L, text, argument, "string");
    return text;
}

VM_INLINE bool is_absent(lua_State *L, int argument) {
    return value_is_nil(api_value(api_enter(L), argument));
}

lua_Integer luaL_optinteger(lua_State *L, int argument, lua_Integer otherwise) {
    return is_absent(L, argument) ? otherwise : luaL_checkinteger(L, argument);
}

lua_Number luaL_optnumber(lua_State *L, int argument, lua_Number otherwise) {
    return is_absent(L, argument) ? otherwise : luaL_checknumber(L, argument);
}

const char *luaL_optlstring(lua_State *L, int argument, const char *otherwise, size_t *length) {
    if (!is_absent(L, argument)) {
        return luaL_checklstring(L, argument, length);
    }
    if (length) {
        *length = otherwise ? strlen(otherwise) : 0;
    }
    return otherwise;
}

int luaL_checkoption(lua_State *L, int argument, const char *otherwise,
                     const char *const choices[]) {
    const char *const given =
        otherwise ? luaL_optstring(L, argument, otherwise) : luaL_checkstring(L, argument);
    return arg_find_choice(L->vm, argument - 1, given, choices);
}

void luaL_checkstack(lua_State *L, int count, const char *detail) {
    if (!lua_checkstack(L, count)) {
        luaL_error(L, detail ? "stack overflow (%s)" : "stack overflow", detail);
    }
}

/* Metatables and other values. */

int luaL_newmetatable(lua_State *L, const char *name) {
    if (luaL_getmetatable(L, name) != LUA_TNIL) {
        return false;
    }
    lua_pop(L, 1);
    lua_newtable(L);
    lua_pushstring(L, name);
    lua_setfield(L, -2, "__name");
    lua_pushvalue(L, -1);
    lua_setfield(L, LUA_REGISTRYINDEX, name);
    return true;
}

void luaL_setmetatable(lua_State *L, const char *name) {
    luaL_getmetatable(L, name);
    lua_setmetatable(L, -2);
}

void *luaL_testudata(lua_State *L, int argument, const char *name) {
    Vm *const vm = api_enter(L);
    String *const key = api_name(vm, name);
    const Value value = api_value(vm, argument);
    const Value wanted = api_field(vm->roots[ROOT_REGISTRY].as.table, key);
    if (value_type(value) != TYPE_USERDATA || wanted.tag != TAG_TABLE ||
        vm_metatable(vm, value) != wanted.as.table) {
        return NULL;
    }
    return value.tag == TAG_USERDATA ? value.as.userdata->data : value.as.pointer;
}

void *luaL_checkudata(lua_State *L, int argument, const char *name) {
    void *const data = luaL_testudata(L, argument, name);
    luaL_argexpected(L, data, argument, name);
    return data;
}

int luaL_getmetafield(lua_State *L, int index, const char *name) {
    Vm *const vm = api_enter(L);
    String *const key = api_name(vm, name);
    const Table *const metatable = vm_metatable(vm, api_value(vm, index));
    const Value field = metatable ? table_get_string(metatable, key) : value_nil();
    return value_is_nil(field) ? LUA_TNIL : api_push(vm, field);
}

int luaL_callmeta(lua_State *L, int index, const char *name) {
    index = lua_absindex(L, index);
    if (luaL_getmetafield(L, index, name) == LUA_TNIL) {
        return false;
    }
    lua_pushvalue(L, index);
    lua_call(L, 1, 1);
    return true;
}

lua_Integer luaL_len(lua_State *L, int index) {
    int is_integer = false;
    lua_len(L, index);
    const lua_Integer length = lua_tointegerx(L, -1, &is_integer);
    if (!is_integer) {
        luaL_error(L, "object length is not an integer");
    }
    L->vm->top--;
    return length;
}

const char *luaL_tolstring(lua_State *L, int index, size_t *length) {
    Vm *const vm = api_enter(L);
    const String *const text = library_to_string(vm, api_value(vm, index));
    vm_push(vm, value_string(text));
    return lua_tolstring(L, -1, length);
}

static int64_t reference_after(Vm *vm, int table, int64_t reference) {
    const Value next = table_get_integer(api_slot(vm, table)->as.table, reference);
    return next.tag == TAG_INTEGER ? next.as.integer : 0;
}

static void set_reference_after(lua_State *L, int table, int64_t reference, int64_t next) {
    lua_pushinteger(L, next);
    lua_rawseti(L, table, reference);
}

int luaL_ref(lua_State *L, int table) {
    Vm *const vm = api_enter(L);
    if (value_is_nil(vm->top[-1])) {
        vm->top--;
        return LUA_REFNIL;
    }
    table = lua_absindex(L, table);
    int64_t reference = reference_after(vm, table, FREE_REFERENCES);
    set_reference_after(L, table, FREE_REFERENCES,
                        reference != 0 ? reference_after(vm, table, reference) : 0);
    reference = reference != 0 ? reference : (int64_t)lua_rawlen(L, table) + 1;
    lua_rawseti(L, table, reference);
    return (int)reference;
}

void luaL_unref(lua_State *L, int table, int reference) {
    if (reference >= 0) {
        table = lua_absindex(L, table);
        set_reference_after(L, table, reference,
                            reference_after(api_enter(L), table, FREE_REFERENCES));
        set_reference_after(L, table, FREE_REFERENCES, reference);
    }
}

/* Modules. */

void luaL_checkversion_(lua_State *L, lua_Number version, size_t sizes) {
    if (sizes != LUAL_NUMSIZES) {
        luaL_error(L, "the module was compiled for other sizes of integers or floats");
    }
    if (version != LUA_VERSION_NUM) {
        luaL_error(L, "version mismatch: the module needs Lua %f, and this is %d", version,
                   LUA_VERSION_NUM);
    }
}

void luaL_setfuncs(lua_State *L, const luaL_Reg *functions, int upvalues) {
    luaL_checkstack(L, upvalues, "too many upvalues");
    const int table = lua_absindex(L, -upvalues - 1);
    for (const luaL_Reg *each = functions; each->name; each++) {
        for (int i = 1; i <= upvalues && each->func; i++) {
            lua_pushvalue(L, table + i);
        }
        each->func ? lua_pushcclosure(L, each->func, upvalues) : lua_pushboolean(L, false);
        lua_setfield(L, table, each->name);
    }
    lua_settop(L, table);
}

int luaL_getsubtable(lua_State *L, int index, const char *name) {
    index = lua_absindex(L, index);
    if (lua_getfield(L, index, name) == LUA_TTABLE) {
        return true;
    }
    lua_pop(L, 1);
    lua_newtable(L);
    lua_pushvalue(L, -1);
    lua_setfield(L, index, name);
    return false;
}

void luaL_requiref(lua_State *L, const char *name, lua_CFunction open, int is_global) {
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
    const int loaded = lua_gettop(L);
    lua_getfield(L, loaded, name);
    if (!lua_toboolean(L, -1)) {
        lua_pushcfunction(L, open);
        lua_pushstring(L, name);
        lua_call(L, 1, 1);
        lua_pushvalue(L, -1);
        lua_setfield(L, loaded, name);
    }
    lua_copy(L, -1, loaded);
    lua_settop(L, loaded);
    if (is_global) {
        lua_pushvalue(L, loaded);
        lua_setglobal(L, name);
    }
}
