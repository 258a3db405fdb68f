/* Many states in one process, and their limits. */
#include "tests/api/support.h"

#include <stdlib.h>
#include <string.h>

TestSuite(limits, .timeout = TEST_SECONDS);

static int hoard(lua_State *L) {
    lua_newtable(L);
    for (int i = 1;; i++) {
        luaL_Buffer buffer;
        luaL_buffinitsize(L, &buffer, 20000);
        luaL_pushresultsize(&buffer, 20000);
        lua_rawseti(L, -2, i);
        lua_newuserdatauv(L, 20000, 1);
        lua_rawseti(L, -2, -i);
    }
    return 0;
}

static void fill_and_recover(void) {
    luaL_openlibs(state);
    lua_pushcfunction(state, hoard);
    cr_assert_eq(lua_pcall(state, 0, 0, 0), LUA_ERRMEM);
    EXPECT_STACK(state, "not enough memory");
    EXPECT_RESULTS("return pcall(function() local t = {} "
                   "for i = 1, 1e9 do t[i] = ('x'):rep(9000) .. i end end)",
                   "false not enough memory");
    EXPECT_RESULTS("return #('x'):rep(100000)", "100000");
}

Test(limits, each_state_has_its_own) {
    lua_State *states[20];
    for (int i = 0; i < 20; i++) {
        states[i] = neap_lua_newstate("limit=2M", NULL, 0);
        lua_pushinteger(states[i], i);
        lua_setglobal(states[i], "number");
    }
    state = states[0];
    fill_and_recover();
    for (int i = 0; i < 20; i++) {
        run(states[i], "return number");
        cr_assert_eq(lua_tointeger(states[i], -1), i);
        lua_close(states[i]);
    }
}

Test(limits, a_wrong_option_is_named) {
    char message[200] = "";
    cr_assert_null(neap_lua_newstate("limmit=2M", message, sizeof message));
    cr_assert_not_null(strstr(message, "limmit"));
}

typedef struct Budget {
    size_t used;
    size_t most;
} Budget;

static void *allocate(void *data, void *block, size_t old_size, size_t new_size) {
    Budget *const budget = data;
    const size_t used = budget->used - (block ? old_size : 0) + new_size;
    if (used > budget->most) {
        return NULL;
    }
    budget->used = used;
    if (new_size == 0) {
        free(block);
        return NULL;
    }
    return realloc(block, new_size);
}

Test(limits, an_allocator_counts_and_refuses) {
    Budget budget = {.most = 3 << 20};
    state = lua_newstate(allocate, &budget);
    fill_and_recover();
    cr_assert_gt(budget.used, 0);
    lua_close(state);
    cr_assert_eq(budget.used, 0);
}

Test(limits, an_allocator_may_refuse_at_any_point_of_starting) {
    Budget budget = {0};
    for (; !(state = lua_newstate(allocate, &budget)); budget.most += 8192) {
        cr_assert_eq(budget.used, 0);
    }
    cr_assert_gt(budget.most, 0);
    lua_close(state);
}
