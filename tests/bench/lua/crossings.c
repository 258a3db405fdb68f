/* The module that api.lua times. It is compiled once, and each interpreter loads it. */
#include <lauxlib.h>

static int add(lua_State *L) {
    lua_pushnumber(L, luaL_checknumber(L, 1) + (lua_Number)luaL_checkinteger(L, 2));
    return 1;
}

static int last_byte(lua_State *L) {
    size_t length = 0;
    const char *const text = luaL_checklstring(L, 1, &length);
    lua_pushinteger(L, text[length - 1]);
    return 1;
}

static int new_counter(lua_State *L) {
    *(lua_Integer *)lua_newuserdatauv(L, sizeof(lua_Integer), 0) = 0;
    luaL_setmetatable(L, "Counter");
    return 1;
}

static int step(lua_State *L) {
    lua_pushinteger(L, ++*(lua_Integer *)luaL_checkudata(L, 1, "Counter"));
    return 1;
}

static int call(lua_State *L) {
    for (lua_Integer i = luaL_checkinteger(L, 2); i > 0; i--) {
        lua_pushvalue(L, 1);
        lua_pushinteger(L, i);
        lua_call(L, 1, 1);
        lua_pop(L, 1);
    }
    return 0;
}

static int pcall(lua_State *L) {
    for (lua_Integer i = luaL_checkinteger(L, 2); i > 0; i--) {
        lua_pushvalue(L, 1);
        lua_pushinteger(L, i);
        lua_pcall(L, 1, 1, 0);
        lua_pop(L, 1);
    }
    return 0;
}

static int resume(lua_State *L) {
    lua_State *const thread = lua_tothread(L, 1);
    for (lua_Integer i = luaL_checkinteger(L, 2); i > 0; i--) {
        int count = 0;
        lua_pushinteger(thread, i);
        lua_resume(thread, L, 1, &count);
        lua_pop(thread, count);
    }
    return 0;
}

static int new_array(lua_State *L) {
    const int count = (int)luaL_checkinteger(L, 1);
    lua_createtable(L, count, 0);
    for (int i = 1; i <= count; i++) {
        lua_pushinteger(L, i);
        lua_rawseti(L, -2, i);
    }
    return 1;
}

static const char *const fields[] = {"left", "top", "width", "height"};

static int new_record(lua_State *L) {
    lua_createtable(L, 0, 4);
    for (int i = 0; i < 4; i++) {
        lua_pushinteger(L, i);
        lua_setfield(L, -2, fields[i]);
    }
    return 1;
}

static lua_Integer pop_integer(lua_State *L) {
    const lua_Integer integer = lua_tointeger(L, -1);
    lua_pop(L, 1);
    return integer;
}

static int sum_record(lua_State *L) {
    lua_Integer sum = 0;
    for (int i = 0; i < 4; i++) {
        lua_getfield(L, 1, fields[i]);
        sum += pop_integer(L);
    }
    lua_pushinteger(L, sum);
    return 1;
}

static int sum_array(lua_State *L) {
    lua_Integer sum = 0;
    for (lua_Integer i = luaL_len(L, 1); i > 0; i--) {
        lua_geti(L, 1, i);
        sum += pop_integer(L);
    }
    lua_pushinteger(L, sum);
    return 1;
}

static int sum_all(lua_State *L) {
    lua_Integer sum = 0;
    for (lua_pushnil(L); lua_next(L, 1);) {
        sum += pop_integer(L);
    }
    lua_pushinteger(L, sum);
    return 1;
}

static int constant_text(lua_State *L) {
    lua_pushliteral(L, "a constant");
    return 1;
}

static int fresh_text(lua_State *L) {
    const lua_Integer words[] = {luaL_checkinteger(L, 1), 0};
    lua_pushlstring(L, (const char *)words, sizeof words);
    return 1;
}

static int pieces(lua_State *L) {
    lua_Integer count = luaL_checkinteger(L, 1);
    luaL_Buffer buffer;
    for (luaL_buffinit(L, &buffer); count > 0; count--) {
        luaL_addstring(&buffer, "a piece");
        luaL_addchar(&buffer, ',');
    }
    luaL_pushresult(&buffer);
    return 1;
}

static int refer(lua_State *L) {
    const int reference = luaL_ref(L, LUA_REGISTRYINDEX);
    lua_rawgeti(L, LUA_REGISTRYINDEX, reference);
    luaL_unref(L, LUA_REGISTRYINDEX, reference);
    return 1;
}

LUAMOD_API int luaopen_crossings(lua_State *L);

int luaopen_crossings(lua_State *L) {
#define F(name)                                                                                    \
    { #name, name }
    static const luaL_Reg functions[] = {
        F(add),    F(last_byte), F(new_counter),   F(step),       F(call),      F(pcall),
        F(resume), F(new_array), F(new_record),    F(sum_record), F(sum_array), F(sum_all),
        F(pieces), F(refer),     F(constant_text), F(fresh_text), {NULL, NULL}};
    luaL_newmetatable(L, "Counter");
    luaL_newlib(L, functions);
    lua_pushvalue(L, -1);
    lua_setfield(L, -3, "__index");
    return 1;
}
