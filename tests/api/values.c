/* The stack, values, tables, userdata and the auxiliary library. */
#include "tests/api/support.h"

#include <errno.h>
#include <string.h>

SUITE(values);

Test(values, shuffling) {
    lua_State *const L = state;
    run(L, "return 1, 2, 3, 4, 5");
    lua_rotate(L, 2, 1);
    EXPECT_STACK(L, "1 5 2 3 4");
    lua_rotate(L, 1, -2);
    lua_remove(L, 2);
    lua_copy(L, 1, -1);
    lua_settop(L, 5);
    EXPECT_STACK(L, "2 4 1 2 nil");
    cr_assert_eq(lua_absindex(L, -2), 4);
    cr_assert_eq(lua_type(L, 6), LUA_TNONE);
    cr_assert(!lua_rawequal(L, 5, 6));
}

static int count_to(lua_State *L) {
    const int count = (int)luaL_checkinteger(L, 1);
    luaL_checkstack(L, count, "counting");
    for (int i = 1; i <= count; i++) {
        lua_pushinteger(L, i);
    }
    return count;
}

Test(values, a_stack_grows_to_its_limit) {
    REGISTER(count_to);
    EXPECT_RESULTS("return select('#', count_to(5000)), (select(-1, count_to(20)))", "5000 20");
    EXPECT_RESULTS("return pcall(count_to, 2e6)", "false stack overflow (counting)");
    cr_assert(!lua_checkstack(state, 1000001));
    cr_assert(lua_checkstack(state, 6000));
    lua_pushcfunction(state, count_to);
    lua_pushinteger(state, 4999);
    lua_call(state, 1, 5000);
    cr_assert_eq(lua_gettop(state), 5000);
    cr_assert_eq(lua_tointeger(state, -2), 4999);
    cr_assert(lua_isnil(state, -1));
}

Test(values, conversions) {
    lua_State *const L = state;
    int fits = 0;
    run(L, "return '0x10', 2.5, 3.0, 'x'");
    cr_assert_eq(lua_tointegerx(L, 1, &fits), 16);
    cr_assert_eq(lua_tointegerx(L, 2, &fits) + fits, 0);
    cr_assert_eq(lua_tointeger(L, 3), 3);
    cr_assert(!lua_isnumber(L, 4) && !lua_isinteger(L, 3));
    cr_assert_str_eq(lua_tostring(L, 3), "3.0");
    cr_assert_eq(lua_type(L, 3), LUA_TSTRING);
    cr_assert_eq(lua_stringtonumber(L, " 1e1 "), 6);
    cr_assert_eq(lua_stringtonumber(L, "1e"), 0);
    lua_pushfstring(L, "%s|%d|%I|%f|%c|%U|%%", "a", -1, (lua_Integer)1 << 40, 0.5, 'z', 0x20ACL);
    EXPECT_STACK(L, "0x10 2.5 3.0 x 10.0 a|-1|1099511627776|0.5|z|\xE2\x82\xAC|%");
}

Test(values, addresses_outlast_collections) {
    lua_State *const L = state;
    run(L, "kept = {('ab'):rep(3) .. #_VERSION} return kept[1]");
    const char *const text = lua_tostring(L, 1);
    char *const block = memcpy(lua_newuserdatauv(L, 5, 0), "data", 5);
    lua_remove(L, 1);
    run(L, "for i = 1, 300 do local t = {i .. 'x'} end collectgarbage() return kept[1]");
    cr_assert_eq(lua_tostring(L, 2), text);
    cr_assert_str_eq(text, "ababab7");
    cr_assert_eq(lua_touserdata(L, 1), block);
    cr_assert_eq(lua_topointer(L, 1), block);
    cr_assert_str_eq(block, "data");
}

Test(values, operators) {
    lua_State *const L = state;
    run(L, "local m = {__add = function() collectgarbage() return 'sum' end,"
           "__len = function() return 7 end, __lt = function() return 1 end,"
           "__concat = function(a, b) collectgarbage() return '<' .. b .. '>' end}"
           "return setmetatable({}, m), 7, 2");
    lua_arith(L, LUA_OPIDIV);
    lua_arith(L, LUA_OPUNM);
    cr_assert(lua_compare(L, 1, 2, LUA_OPLT) && !lua_compare(L, 1, 2, LUA_OPEQ));
    cr_assert_eq(luaL_len(L, 1), 7);
    lua_pushvalue(L, 1);
    lua_pushvalue(L, 2);
    lua_arith(L, LUA_OPADD);
    EXPECT_STACK(L, "table -3 sum");
    lua_pushnumber(L, 1.5);
    lua_pushliteral(L, "a");
    lua_insert(L, 1);
    lua_concat(L, 5);
    EXPECT_STACK(L, "a<-3sum1.5>");
}

Test(values, tables) {
    lua_State *const L = state;
    lua_createtable(L, 10, 10);
    for (int i = 1; i <= 100; i++) {
        i <= 50 ? lua_pushinteger(L, i) : lua_pushnumber(L, i);
        lua_seti(L, 1, i);
        const char *const name = lua_pushfstring(L, "key%d", i);
        lua_pushinteger(L, i);
        lua_setfield(L, 1, name);
        lua_pop(L, 1);
    }
    lua_pushinteger(L, 1);
    lua_rawsetp(L, 1, &state);
    cr_assert_eq(lua_rawlen(L, 1), 100);
    cr_assert_eq(lua_rawgetp(L, 1, &state), LUA_TNUMBER);
    cr_assert_eq(lua_getfield(L, 1, "key77"), LUA_TNUMBER);
    cr_assert_eq(lua_geti(L, 1, 101), LUA_TNIL);
    EXPECT_STACK(L, "table 1 77 nil");
    lua_Integer sum = 0;
    while (lua_next(L, 1)) {
        sum += lua_tointeger(L, -1);
        lua_copy(L, -2, -1);
        lua_pushnil(L);
        lua_rawset(L, 1);
    }
    cr_assert_eq(sum, 10101);
    lua_pushnil(L);
    cr_assert(!lua_next(L, 1));
}

Test(values, metamethods_of_fields) {
    lua_State *const L = state;
    run(L, "log = '' return setmetatable({}, {"
           "__index = function(_, k) collectgarbage() return k .. '!' end,"
           "__newindex = function(_, k, v) collectgarbage() log = log .. k .. v end})");
    lua_getfield(L, 1, "a");
    lua_setfield(L, 1, "b");
    lua_geti(L, 1, 1);
    lua_seti(L, 1, 2);
    lua_pushliteral(L, "c");
    lua_pushliteral(L, "d");
    lua_gettable(L, 1);
    lua_settable(L, 1);
    lua_getglobal(L, "log");
    lua_rawgeti(L, 1, 2);
    EXPECT_STACK(L, "table ba!21!cd! nil");
}

static int finalized;

static int finalize(lua_State *L) {
    finalized += *(int *)luaL_checkudata(L, 1, "Thing");
    return 0;
}

Test(values, userdata) {
    lua_State *const L = state;
    cr_assert(luaL_newmetatable(L, "Thing"));
    lua_pushcfunction(L, finalize);
    lua_setfield(L, -2, "__gc");
    *(int *)lua_newuserdatauv(L, sizeof(int), 2) = 42;
    luaL_setmetatable(L, "Thing");
    lua_pushfstring(L, "value%d", 2);
    cr_assert(lua_setiuservalue(L, 2, 2));
    lua_pushnil(L);
    cr_assert(!lua_setiuservalue(L, 2, 3));
    lua_gc(L, LUA_GCCOLLECT);
    cr_assert_eq(lua_getiuservalue(L, 2, 1), LUA_TNIL);
    cr_assert_eq(lua_getiuservalue(L, 2, 2), LUA_TSTRING);
    cr_assert_eq(lua_getiuservalue(L, 2, 3), LUA_TNONE);
    cr_assert_null(luaL_testudata(L, 2, LUA_FILEHANDLE));
    EXPECT_STACK(L, "table userdata nil value2 nil");
    lua_settop(L, 0);
    cr_assert_eq(finalized, 0);
    lua_gc(L, LUA_GCCOLLECT);
    cr_assert_eq(finalized, 42);
    REGISTER(finalize);
    EXPECT_RESULTS("return pcall(finalize, io.stdin)",
                   "false bad argument #1 to 'finalize' (Thing expected, got FILE*)");
}

static int append(lua_State *L) {
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_insert(L, 1);
    lua_concat(L, 2);
    lua_copy(L, 1, lua_upvalueindex(1));
    lua_pushboolean(L, lua_isnone(L, lua_upvalueindex(2)));
    return 2;
}

Test(values, functions) {
    lua_State *const L = state;
    lua_pushcfunction(L, append);
    lua_pushcfunction(L, append);
    cr_assert(lua_rawequal(L, 1, 2));
    lua_getglobal(L, "select");
    lua_pushcfunction(L, lua_tocfunction(L, -1));
    cr_assert(lua_rawequal(L, 3, 4));
    lua_pushliteral(L, "a");
    lua_pushcclosure(L, append, 1);
    cr_assert_eq(lua_tocfunction(L, -1), append);
    cr_assert_str_eq(lua_getupvalue(L, -1, 1), "");
    lua_pop(L, 1);
    lua_setglobal(L, "append");
    EXPECT_RESULTS("append(1) collectgarbage() return append('c')", "a1c true");
}

Test(values, buffers) {
    lua_State *const L = state;
    luaL_Buffer buffer;
    luaL_buffinit(L, &buffer);
    for (int i = 0; i < 1000; i++) {
        luaL_addchar(&buffer, '<');
        lua_pushinteger(L, i % 10);
        luaL_addvalue(&buffer);
        luaL_addgsub(&buffer, "a.", ".", "bc");
    }
    luaL_buffsub(&buffer, 1);
    luaL_pushresult(&buffer);
    cr_assert_eq(lua_gettop(L), 1);
    lua_setglobal(L, "text");
    EXPECT_RESULTS("return #text, text:sub(1, 7), text:sub(-6)", "4999 <0abc<1 bc<9ab");
}

Test(values, references) {
    lua_State *const L = state;
    int references[20];
    lua_newtable(L);
    for (int i = 0; i < 20; i++) {
        lua_pushinteger(L, i);
        references[i] = luaL_ref(L, -2);
    }
    luaL_unref(L, 1, references[7]);
    lua_pushinteger(L, 7);
    cr_assert_eq(luaL_ref(L, 1), references[7]);
    for (int i = 0; i < 20; i++) {
        lua_rawgeti(L, 1, references[i]);
        cr_assert_eq(lua_tointeger(L, -1), i);
        lua_pop(L, 1);
    }
    lua_pushnil(L);
    cr_assert_eq(luaL_ref(L, 1), LUA_REFNIL);
}

static int choose(lua_State *L) {
    lua_pushinteger(L, luaL_checkoption(L, 1, "b", (const char *const[]){"a", "b", NULL}) +
                           luaL_optinteger(L, 2, 10));
    return 1;
}

Test(values, complaints) {
    REGISTER(choose);
    EXPECT_RESULTS("return choose(), choose('a', '5')", "11 5");
    EXPECT_RESULTS("return pcall(function() choose('c') end)",
                   "false test:1: bad argument #1 to 'choose' (invalid option 'c')");
    EXPECT_RESULTS("return pcall(choose, 'a', 0.5)",
                   "false bad argument #2 to 'choose' (number has no integer representation)");
    errno = ENOENT;
    cr_assert_eq(luaL_fileresult(state, 0, "f"), 3);
    EXPECT_STACK(state, "nil f: No such file or directory 2");
}

static const char *read_a_byte(lua_State *L, void *cursor, size_t *size) {
    const char **const at = cursor;
    lua_gc(L, LUA_GCSTEP, 0);
    if (**at == '!') {
        luaL_error(L, "unreadable");
    }
    *size = **at != '\0';
    return (*at)++;
}

static int write_to_global(lua_State *L, const void *bytes, size_t size, void *name) {
    lua_getglobal(L, name);
    lua_pushlstring(L, bytes, size);
    lua_concat(L, 2);
    lua_setglobal(L, name);
    return 0;
}

Test(values, chunks) {
    lua_State *const L = state;
    run(L, "dumped = ''");
    cr_assert_eq(lua_load(L, read_a_byte, &(const char *){"return 6 * 7"}, "=a", "t"), LUA_OK);
    cr_assert_eq(lua_dump(L, write_to_global, (char[]){"dumped"}, 1), 0);
    cr_assert_eq(lua_load(L, read_a_byte, &(const char *){"x !"}, "=a", NULL), LUA_ERRRUN);
    cr_assert_eq(lua_load(L, read_a_byte, &(const char *){"x ="}, "=a", NULL), LUA_ERRSYNTAX);
    EXPECT_STACK(L, "function unreadable a:1: unexpected symbol near <eof>");
    cr_assert_eq(luaL_loadfile(L, "/no/such/file"), LUA_ERRFILE);
    cr_assert_eq(luaL_loadbufferx(L, "", 0, "=a", "b"), LUA_ERRSYNTAX);
    EXPECT_RESULTS("return load(dumped)()", "42");
}
