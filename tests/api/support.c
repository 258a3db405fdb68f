/* A state for each test, and a stack as text. */
#include "tests/api/support.h"

#include <stdio.h>
#include <string.h>

lua_State *state;

void state_open(void) {
    state = luaL_newstate();
    cr_assert_not_null(state);
    luaL_openlibs(state);
}

void state_close(void) {
    lua_close(state);
}

const char *stack_text(lua_State *L) {
    static char text[2048];
    size_t length = 0;
    text[0] = '\0';
    cr_assert(lua_checkstack(L, 2));
    for (int i = 1; i <= lua_gettop(L) && length < sizeof text; i++) {
        lua_pushvalue(L, i);
        const char *const word = lua_isstring(L, -1)     ? lua_tostring(L, -1)
                                 : !lua_isboolean(L, -1) ? luaL_typename(L, -1)
                                 : lua_toboolean(L, -1)  ? "true"
                                                         : "false";
        length += (size_t)snprintf(text + length, sizeof text - length, i > 1 ? " %s" : "%s", word);
        lua_pop(L, 1);
    }
    return text;
}

void run(lua_State *L, const char *code) {
    const int failed =
        luaL_loadbuffer(L, code, strlen(code), "=test") || lua_pcall(L, 0, LUA_MULTRET, 0);
    cr_assert(!failed, "%s: %s", code, stack_text(L));
}
