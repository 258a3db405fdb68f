/* Opening Lua 5.4's standard libraries, all at once or each through luaL_requiref. */
#ifndef NEAP_LUALIB_H
#define NEAP_LUALIB_H

#include "lua.h"

#ifdef __cplusplus
extern "C" {
#endif

#define LUA_VERSUFFIX "_5_4"

#define LUA_COLIBNAME "coroutine"
#define LUA_DBLIBNAME "debug"
#define LUA_IOLIBNAME "io"
#define LUA_LOADLIBNAME "package"
#define LUA_MATHLIBNAME "math"
#define LUA_OSLIBNAME "os"
#define LUA_STRLIBNAME "string"
#define LUA_TABLIBNAME "table"
#define LUA_UTF8LIBNAME "utf8"

LUALIB_API void luaL_openlibs(lua_State *L);

LUAMOD_API int luaopen_base(lua_State *L);
LUAMOD_API int luaopen_coroutine(lua_State *L);
LUAMOD_API int luaopen_debug(lua_State *L);
LUAMOD_API int luaopen_io(lua_State *L);
LUAMOD_API int luaopen_math(lua_State *L);
LUAMOD_API int luaopen_os(lua_State *L);
LUAMOD_API int luaopen_package(lua_State *L);
LUAMOD_API int luaopen_string(lua_State *L);
LUAMOD_API int luaopen_table(lua_State *L);
LUAMOD_API int luaopen_utf8(lua_State *L);

#ifdef __cplusplus
}
#endif

#endif
