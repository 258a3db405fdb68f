/* Calls, errors, threads, continuations and slots that are to be closed. */
#include "tests/api/support.h"

#include <setjmp.h>
#include <stdio.h>
#include <string.h>

SUITE(control);

static int report(lua_State *L, int status, lua_KContext context) {
    lua_pushinteger(L, status);
    lua_pushinteger(L, context);
    return lua_gettop(L);
}

static int callk(lua_State *L) {
    lua_callk(L, lua_gettop(L) - 1, 2, 7, report);
    return report(L, LUA_OK, 0);
}

static int pcallk(lua_State *L) {
    return report(L, lua_pcallk(L, lua_gettop(L) - 1, LUA_MULTRET, 0, 8, report), 0);
}

static int yieldk(lua_State *L) {
    return lua_yieldk(L, 1, 9, report);
}

static int yield(lua_State *L) {
    return lua_yield(L, lua_gettop(L));
}

static int call(lua_State *L) {
    lua_call(L, lua_gettop(L) - 1, LUA_MULTRET);
    return lua_gettop(L);
}

static void register_all(void) {
    REGISTER(callk);
    REGISTER(pcallk);
    REGISTER(yieldk);
    REGISTER(yield);
    REGISTER(call);
    run(state, "function finish(f, ...) local co = coroutine.create(f)"
               "  local function step(ok, ...) collectgarbage()"
               "    if coroutine.status(co) == 'dead' then return ... end"
               "    return step(coroutine.resume(co, 'r')) end"
               "  return step(coroutine.resume(co, ...)) end "
               "log = '' function closer(name) return setmetatable({}, {__close = function(_, e)"
               "  collectgarbage() log = log .. name .. (e or '') end}) end");
}

Test(control, continuations) {
    register_all();
    EXPECT_RESULTS("return finish(yieldk, 'a', 'b')", "a r 1 9");
    EXPECT_RESULTS("return finish(function() local a = yield(1, 2) return a end)", "r");
    EXPECT_RESULTS("return finish(callk, coroutine.yield)", "r nil 1 7");
    EXPECT_RESULTS("return finish(callk, math.abs, -1)", "1 nil 0 0");
    EXPECT_RESULTS("return finish(pcallk, callk, pcallk, yieldk, 1)", "r 1 1 7 1 8");
    EXPECT_RESULTS("return finish(pcallk, function() yield() yield() error('e', 0) end)", "e 2 8");
    EXPECT_RESULTS("return finish(callk, pcall, callk, function() yield() error('e', 0) end)",
                   "false e 1 7");
    EXPECT_RESULTS("return finish(callk, function() return finish(callk, yield) end)", "r nil 0 0");
    EXPECT_RESULTS("return finish(call, yield)", "attempt to yield across a C-call boundary");
    EXPECT_RESULTS("return pcallk(yield)", "attempt to yield from outside a coroutine 2 0");
    EXPECT_RESULTS("return finish(function() local n = 0 for i = 1, 300 do "
                   "n = n + select(3, callk(yield)) end return n end)",
                   "300");
    EXPECT_RESULTS("return finish(function() return setmetatable({}, {__index = yield}).x end)",
                   "r");
}

Test(control, errors_and_handlers) {
    lua_State *const L = state;
    register_all();
    run(L, "return function(e) collectgarbage() return e .. '!' end, error, 'e'");
    cr_assert_eq(lua_pcall(L, 1, 3, 1), LUA_ERRRUN);
    EXPECT_STACK(L, "function e!");
    run(L, "return function(e) error(e) end, error");
    cr_assert_neq(lua_pcall(L, 0, 0, -2), LUA_OK);
    cr_assert_eq(lua_gettop(L), 4);
    EXPECT_RESULTS("local function f() call(f) end return select(2, pcall(f)):match('C stack.*')",
                   "C stack overflow");
    EXPECT_RESULTS("local function f() return 1 + f() end "
                   "return select(2, pcallk(f)) > 1, call(math.abs, -2)",
                   "true 2");
}

Test(control, a_handler_sees_each_error_of_its_own_call) {
    lua_State *const L = state;
    register_all();
    run(L, "return function(e) return e .. '!' end, function() local a <close> = closer 'a'"
           "local b <close> = setmetatable({}, {__close = function(_, e) error(e .. 'b', 0) end})"
           "log = pcallk(error, 'inner') error('e', 0) end");
    cr_assert_eq(lua_pcall(L, 0, 0, 1), LUA_ERRRUN);
    lua_getglobal(L, "log");
    lua_pushinteger(L, 1);
    cr_assert_eq(lua_pcall(L, 0, 1, 1), LUA_ERRRUN);
    EXPECT_STACK(L, "function e!b! innerae!b! attempt to call a number value!");
}

Test(control, resuming) {
    register_all();
    lua_State *const thread = lua_newthread(state);
    int count = 0;
    for (int round = 0; round < 2; round++) {
        run(thread, "return function(a) local b = coroutine.yield(a .. 1, 2) return b .. 3 end");
        lua_pushliteral(thread, "a");
        cr_assert_eq(lua_resume(thread, state, 1, &count), LUA_YIELD);
        lua_gc(state, LUA_GCCOLLECT);
        cr_assert_eq(lua_status(thread), LUA_YIELD);
        lua_xmove(thread, state, count);
        lua_concat(state, count);
        lua_xmove(state, thread, 1);
        cr_assert_eq(lua_resume(thread, NULL, 1, &count), LUA_OK);
        EXPECT_STACK(thread, "a123");
        lua_pop(thread, count);
    }
    cr_assert_eq(lua_resume(thread, state, 0, &count), LUA_ERRRUN);
    EXPECT_STACK(thread, "cannot resume dead coroutine");
    EXPECT_STACK(state, "thread");
}

Test(control, a_failed_thread_is_described_and_used_again) {
    register_all();
    lua_State *const thread = lua_newthread(state);
    int count = 0;
    run(thread, "return function() local c <close> = closer('c')\nerror('e', 0) end");
    cr_assert_eq(lua_resume(thread, state, 0, &count), LUA_ERRRUN);
    cr_assert_eq(lua_status(thread), LUA_ERRRUN);
    luaL_traceback(state, thread, lua_tostring(thread, -1), 0);
    EXPECT_STACK(state, "thread e\nstack traceback:\n\t[C]: in function 'error'\n"
                        "\ttest:2: in function <test:1>");
    cr_assert_eq(lua_resetthread(thread), LUA_ERRRUN);
    EXPECT_STACK(thread, "e");
    run(thread, "return function() return log end");
    cr_assert_eq(lua_resume(thread, state, 0, &count), LUA_OK);
    EXPECT_STACK(thread, "e ce");
}

static int resume(lua_State *L) {
    lua_State *const thread = lua_tothread(L, 1);
    int count = lua_gettop(L) - 1;
    lua_xmove(L, thread, count);
    const int status = lua_resume(thread, L, count, &count);
    lua_pushinteger(L, status);
    lua_xmove(thread, L, status > LUA_YIELD ? 1 : count);
    return lua_gettop(L) - 1;
}

static int create(lua_State *L) {
    lua_State *const thread = lua_newthread(L);
    lua_pushvalue(L, 1);
    lua_xmove(L, thread, 1);
    return 1;
}

Test(control, c_and_lua_share_coroutines) {
    register_all();
    REGISTER(resume);
    REGISTER(create);
    run(state, "function body(a) return a .. coroutine.yield(1) .. yield(2) .. yield(3) end");
    EXPECT_RESULTS("local co = coroutine.create(body) resume(co, 'a') coroutine.resume(co, 'b')"
                   "resume(co, 'c') return coroutine.resume(co, 'd')",
                   "true abcd");
    EXPECT_RESULTS("local co = create(body) coroutine.resume(co, 'a') resume(co, 'b')"
                   "coroutine.resume(co, 'c') local s, v = resume(co, 'd')"
                   "return s, v, coroutine.status(co), resume(co)",
                   "0 abcd dead 2 cannot resume dead coroutine");
    EXPECT_RESULTS("return finish(function() return resume(coroutine.running(), 1) end)",
                   "cannot resume non-suspended coroutine 2");
    EXPECT_RESULTS("local me = coroutine.running() "
                   "return resume(create(function() return coroutine.status(me) end))",
                   "0 normal");
    EXPECT_RESULTS("local function f() return select(2, resume(create(f))) end "
                   "return f():match('C stack overflow')",
                   "C stack overflow");
    EXPECT_RESULTS("return resume(create(pcallk), error, 'e')", "0 e 2 8");
}

/* As an event loop does, which calls back on the main thread whichever one is running. */
static int call_on_main(lua_State *L) {
    lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD);
    lua_State *const main = lua_tothread(L, -1);
    lua_pop(L, 1);
    lua_xmove(L, main, 1);
    lua_pushinteger(L, lua_pcall(main, 0, 1, 0));
    lua_xmove(main, L, 1);
    return 2;
}

Test(control, calls_on_a_waiting_thread) {
    register_all();
    REGISTER(call_on_main);
    EXPECT_RESULTS("return finish(call_on_main, function() collectgarbage()"
                   "return finish(yield) .. tostring(select(2, coroutine.running())) end)",
                   "0 rtrue");
    EXPECT_RESULTS("return finish(call_on_main, function() error('e', 0) end)", "2 e");
}

static int close_in_turn(lua_State *L) {
    for (int i = 2; i <= 5; i++) {
        lua_toclose(L, i);
    }
    lua_pop(L, 1);
    lua_closeslot(L, 4);
    lua_pushvalue(L, 1);
    lua_callk(L, 0, 1, 0, report);
    return 2;
}

Test(control, slots_are_closed) {
    register_all();
    REGISTER(close_in_turn);
    run(state, "function try(f) log = '' return close_in_turn(f, closer 'a', closer 'b',"
               "closer 'c', closer 'd') end");
    EXPECT_RESULTS("local a, b = try(function() return log .. '.' end) return a, b, log",
                   "nil dc. dcba");
    EXPECT_RESULTS("pcall(try, function() error('!', 0) end) return log", "dcb!a!");
    EXPECT_RESULTS("local a = setmetatable({}, {__close = function() log = log .. yield() end})"
                   "log = '' return select(2, finish(close_in_turn, function() return 1 end,"
                   "a, a, nil, nil)), log",
                   "1 rr");
    EXPECT_RESULTS("finish(try, yield) return log", "dcba");
    EXPECT_RESULTS("local co = coroutine.create(try) coroutine.resume(co, yield)"
                   "return log, coroutine.close(co), log",
                   "dc true dcba");
    EXPECT_RESULTS("return select(2, pcall(close_in_turn, 1, 2, 3, 4, 5)):match('non%-closable')",
                   "non-closable");
}

static jmp_buf escape;

static int panic(lua_State *L) {
    cr_assert_str_eq(lua_tostring(L, -1), "unprotected");
    longjmp(escape, 1);
}

Test(control, panic) {
    register_all();
    run(state, "return closer 'a'");
    lua_toclose(state, 1);
    lua_atpanic(state, panic);
    if (setjmp(escape) == 0) {
        run(state, "return function() error('unprotected', 0) end");
        lua_call(state, 0, 0);
        cr_assert_fail("the call returned");
    }
    EXPECT_RESULTS("return log", "aunprotected");
}

static void collect_warning(void *text, const char *piece, int continues) {
    const size_t length = strlen(text);
    snprintf((char *)text + length, 64 - length, continues ? "%s" : "%s.", piece);
}

Test(control, closing_a_state) {
    char text[64] = "";
    lua_State *const L = luaL_newstate();
    luaL_openlibs(L);
    lua_setwarnf(L, collect_warning, text);
    *(char **)lua_getextraspace(L) = text;
    run(L, "return setmetatable({}, {__close = function() warn('a', 'b') end,"
           "__gc = function() warn('c') end})");
    lua_toclose(L, 1);
    lua_State *const thread = lua_newthread(L);
    cr_assert_eq(*(char **)lua_getextraspace(thread), text);
    lua_close(thread);
    cr_assert_str_eq(text, "ab.c.");
}
