/* Runs Lua files side by side, each in a state of its own with 8 MiB of memory. A file that fails,
 * or fills its memory, leaves the others running. Each is a coroutine that yields to end its turn.
 *
 *     cc embed.c $(pkg-config --cflags --libs neap-lua) && ./a.out first.lua second.lua
 */
#include <err.h>
#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct Script {
    const char *path;
    lua_State *state; /* null once it has ended */
    lua_State *thread;
} Script;

/* say(text) prints a line under the script's name, which is its upvalue. */
static int say(lua_State *L) {
    printf("%s: %s\n", lua_tostring(L, lua_upvalueindex(1)), luaL_checkstring(L, 1));
    return 0;
}

/* Any of this may run out of memory, so it is called through lua_pcall. It returns the thread,
 * which the state's stack then keeps alive. */
static int prepare(lua_State *L) {
    Script *const script = lua_touserdata(L, 1);
    luaL_openlibs(L);
    lua_pushstring(L, script->path);
    lua_pushcclosure(L, say, 1);
    lua_setglobal(L, "say");
    script->thread = lua_newthread(L);
    if (luaL_loadfile(L, script->path) != LUA_OK) {
        return lua_error(L);
    }
    lua_xmove(L, script->thread, 1);
    return 1;
}

static void start(Script *script) {
    char message[256];
    lua_State *const L = neap_lua_newstate("limit=8M", message, sizeof message);
    if (L == NULL) {
        errx(1, "%s", message);
    }
    script->state = L;
    lua_pushcfunction(L, prepare);
    lua_pushlightuserdata(L, script);
    if (lua_pcall(L, 1, 1, 0) != LUA_OK) {
        errx(1, "%s", lua_tostring(L, -1));
    }
}

/* Returns false if the script fails. */
static bool take_turn(Script *script) {
    lua_State *const thread = script->thread;
    int results = 0;
    const int status = lua_resume(thread, NULL, 0, &results);
    if (status == LUA_YIELD) {
        lua_pop(thread, results);
        return true;
    }
    if (status != LUA_OK) {
        warnx("%s failed: %s", script->path,
              lua_type(thread, -1) == LUA_TSTRING ? lua_tostring(thread, -1) : "no message");
    }
    lua_close(script->state);
    script->state = NULL;
    return status == LUA_OK;
}

int main(int argc, char **argv) {
    const int count = argc - 1;
    if (count < 1) {
        errx(2, "usage: embed FILE...");
    }
    Script *const scripts = calloc((size_t)count, sizeof *scripts);
    if (scripts == NULL) {
        errx(1, "not enough memory");
    }
    for (int i = 0; i < count; i++) {
        scripts[i].path = argv[i + 1];
        start(&scripts[i]);
    }
    bool succeeded = true;
    for (int running = count, i = 0; running > 0; i = (i + 1) % count) {
        if (scripts[i].state != NULL) {
            succeeded &= take_turn(&scripts[i]);
            running -= scripts[i].state == NULL;
        }
    }
    free(scripts);
    return succeeded ? 0 : 1;
}
