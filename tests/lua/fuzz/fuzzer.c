/* A libFuzzer target for the front end, patterns, format and pack. It hands each input to the
 * function that targets.lua returns. `make fuzz-lua` builds and runs it. */
#include "vm/include/lauxlib.h"
#include "vm/include/lualib.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static lua_State *state;

/* The leak checker cannot see into the heap, so the state must be gone before it runs. */
static void destroy_state(void) {
    lua_close(state);
}

/* An error that reaches here is a broken promise, so it panics, which counts as a crash. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!state) {
        state = neap_lua_newstate("limit=256M", NULL, 0);
        if (!state) {
            abort();
        }
        atexit(destroy_state);
        luaL_openlibs(state);
        if (luaL_dofile(state, getenv("NEAP_LUA_FUZZ_TARGETS"))) {
            lua_error(state);
        }
    }
    lua_pushvalue(state, -1);
    lua_pushlstring(state, (const char *)data, size);
    lua_call(state, 1, 0);
    return 0;
}
