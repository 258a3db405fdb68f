/* Hooks and the debug interface. */
#include "tests/api/support.h"

#include <signal.h>
#include <sys/time.h>

SUITE(hooks);

static void yield_now(lua_State *L, lua_Debug *record) {
    (void)record;
    lua_yield(L, 0);
}

/* Returns how often the code yielded, and leaves its results on the main stack. */
static int run_in_slices(const char *code, int mask) {
    lua_State *const thread = lua_newthread(state);
    cr_assert_eq(luaL_loadstring(thread, code), LUA_OK);
    lua_sethook(thread, yield_now, mask, 1);
    int slices = 0;
    int count = 0;
    for (; lua_resume(thread, state, 0, &count) == LUA_YIELD; slices++) {
        cr_assert_eq(count, 0);
        lua_gc(state, LUA_GCCOLLECT);
    }
    lua_xmove(thread, state, count);
    return slices;
}

Test(hooks, yield_at_each_line) {
    cr_assert_eq(run_in_slices("local a = {1}\nlocal b = a[1] .. 'x'\nreturn b", LUA_MASKLINE), 3);
    EXPECT_STACK(state, "thread 1x");
}

Test(hooks, yield_at_each_instruction) {
    const char *const code = "local function f(...) return select('#', ...), ... end "
                             "local t = {f(('a'):rep(2), {}, 1 .. 2)} "
                             "for i, v in ipairs(t) do t[i] = type(v):sub(1, 1) end "
                             "return pcall(table.concat, t)";
    cr_assert_gt(run_in_slices(code, LUA_MASKCOUNT), 30);
    EXPECT_STACK(state, "thread true nsts");
}

static int yield_at_lines(lua_State *L) {
    lua_sethook(L, yield_now, LUA_MASKLINE, 0);
    return 0;
}

Test(hooks, one_that_a_c_function_sets_sees_the_next_line) {
    REGISTER(yield_at_lines);
    EXPECT_RESULTS("local co = coroutine.create(function(a) yield_at_lines()\nreturn a end)"
                   "coroutine.resume(co, 1) debug.setlocal(co, 0, 1, 2)"
                   "return debug.getinfo(co, 0).currentline, coroutine.resume(co)",
                   "2 true 2");
}

static void stop(lua_State *L, lua_Debug *record) {
    (void)record;
    lua_sethook(L, NULL, 0, 0);
    luaL_error(L, "stopped");
}

static void on_alarm(int signal) {
    (void)signal;
    /* NOLINTNEXTLINE(bugprone-signal-handler): that it is safe here is what is tested */
    lua_sethook(state, stop, LUA_MASKCOUNT, 1);
}

Test(hooks, a_signal_handler_stops_any_loop) {
    static const char *const loops[] = {
        "while true do end",
        "local n = 0 for i = 1, math.maxinteger do n = n ~ i end",
        "local t repeat t = {1} until not t",
        "local function f() return f() end f()",
        "::again:: goto again",
        "local function f(n) if n > 0 then f(n - 1) f(n - 1) end end f(90)",
    };
    signal(SIGALRM, on_alarm);
    for (size_t i = 0; i < sizeof loops / sizeof *loops; i++) {
        cr_assert_eq(luaL_loadstring(state, loops[i]), LUA_OK);
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 20000}, NULL);
        cr_assert_eq(lua_pcall(state, 0, 0, 0), LUA_ERRRUN);
        cr_assert_null(lua_gethook(state));
    }
}

static int double_local(lua_State *L) {
    lua_Debug record;
    cr_assert(lua_getstack(L, 1, &record) && lua_getinfo(L, "nSlutf", &record));
    lua_pushfstring(L, "%s %s %d %d", record.name, record.short_src, record.currentline,
                    record.nparams);
    cr_assert_str_eq(lua_getlocal(L, &record, 2), "b");
    lua_pushvalue(L, -1);
    lua_concat(L, 2);
    cr_assert_str_eq(lua_setlocal(L, &record, 2), "b");
    cr_assert(!lua_getstack(L, 3, &record));
    return 2;
}

Test(hooks, frames_and_locals) {
    REGISTER(double_local);
    EXPECT_RESULTS("local function f(a, b)\nlocal g, s = double_local() return g == f, s, b end "
                   "local a, b, c = f(1, 'x') return a, b, c",
                   "true f test 2 2 xx");
}

Test(hooks, upvalues) {
    lua_State *const L = state;
    run(L, "local a, b = 1, 2 return function() return a end, function() return b end");
    cr_assert_neq(lua_upvalueid(L, 1, 1), lua_upvalueid(L, 2, 1));
    lua_upvaluejoin(L, 1, 1, 2, 1);
    cr_assert_eq(lua_upvalueid(L, 1, 1), lua_upvalueid(L, 2, 1));
    lua_pushinteger(L, 5);
    cr_assert_str_eq(lua_setupvalue(L, 2, 1), "b");
    cr_assert_null(lua_getupvalue(L, 2, 2));
    lua_pop(L, 1);
    lua_call(L, 0, 1);
    EXPECT_STACK(L, "5");
}
