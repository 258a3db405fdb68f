/* Lua 5.4's auxiliary library, for neap-lua. Section 5 of the Lua reference manual describes it. */
#ifndef NEAP_LAUXLIB_H
#define NEAP_LAUXLIB_H

#include "lua.h"

#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

/* States and modules. */

#define LUA_GNAME "_G"
#define LUA_LOADED_TABLE "_LOADED"
#define LUA_PRELOAD_TABLE "_PRELOAD"
#define LUAL_NUMSIZES (16 * sizeof(lua_Integer) + sizeof(lua_Number))

typedef struct luaL_Reg {
    const char *name;
    lua_CFunction func;
} luaL_Reg;

LUALIB_API lua_State *luaL_newstate(void);
LUALIB_API void luaL_checkversion_(lua_State *L, lua_Number version, size_t sizes);
LUALIB_API void luaL_setfuncs(lua_State *L, const luaL_Reg *functions, int upvalues);
LUALIB_API void luaL_requiref(lua_State *L, const char *name, lua_CFunction open, int is_global);
LUALIB_API int luaL_getsubtable(lua_State *L, int index, const char *name);

#define luaL_checkversion(L) luaL_checkversion_(L, LUA_VERSION_NUM, LUAL_NUMSIZES)
#define luaL_newlibtable(L, functions)                                                             \
    lua_createtable(L, 0, (int)(sizeof(functions) / sizeof(luaL_Reg)) - 1)
#define luaL_newlib(L, functions)                                                                  \
    (luaL_checkversion(L), luaL_newlibtable(L, functions), luaL_setfuncs(L, functions, 0))

/* Chunks. */

#define LUA_ERRFILE 6

LUALIB_API int luaL_loadbufferx(lua_State *L, const char *bytes, size_t length, const char *name,
                                const char *mode);
LUALIB_API int luaL_loadstring(lua_State *L, const char *text);
LUALIB_API int luaL_loadfilex(lua_State *L, const char *path, const char *mode);

#define luaL_loadbuffer(L, bytes, length, name) luaL_loadbufferx(L, bytes, length, name, NULL)
#define luaL_loadfile(L, path) luaL_loadfilex(L, path, NULL)
#define luaL_dostring(L, text) (luaL_loadstring(L, text) || lua_pcall(L, 0, LUA_MULTRET, 0))
#define luaL_dofile(L, path) (luaL_loadfile(L, path) || lua_pcall(L, 0, LUA_MULTRET, 0))

/* Arguments. */

LUALIB_API void luaL_checkany(lua_State *L, int argument);
LUALIB_API void luaL_checktype(lua_State *L, int argument, int type);
LUALIB_API lua_Integer luaL_checkinteger(lua_State *L, int argument);
LUALIB_API lua_Number luaL_checknumber(lua_State *L, int argument);
LUALIB_API const char *luaL_checklstring(lua_State *L, int argument, size_t *length);
LUALIB_API int luaL_checkoption(lua_State *L, int argument, const char *otherwise,
                                const char *const choices[]);
LUALIB_API lua_Integer luaL_optinteger(lua_State *L, int argument, lua_Integer otherwise);
LUALIB_API lua_Number luaL_optnumber(lua_State *L, int argument, lua_Number otherwise);
LUALIB_API const char *luaL_optlstring(lua_State *L, int argument, const char *otherwise,
                                       size_t *length);
LUALIB_API void luaL_checkstack(lua_State *L, int count, const char *detail);

#define luaL_checkstring(L, argument) luaL_checklstring(L, argument, NULL)
#define luaL_optstring(L, argument, otherwise) luaL_optlstring(L, argument, otherwise, NULL)
#define luaL_opt(L, check, argument, otherwise)                                                    \
    (lua_isnoneornil(L, argument) ? (otherwise) : check(L, argument))
#define luaL_argcheck(L, holds, argument, complaint)                                               \
    ((void)((holds) || luaL_argerror(L, argument, complaint)))
#define luaL_argexpected(L, holds, argument, type)                                                 \
    ((void)((holds) || luaL_typeerror(L, argument, type)))

/* Errors and results. */

LUALIB_API int luaL_error(lua_State *L, const char *format, ...);
LUALIB_API int luaL_argerror(lua_State *L, int argument, const char *complaint);
LUALIB_API int luaL_typeerror(lua_State *L, int argument, const char *expected);
LUALIB_API void luaL_where(lua_State *L, int level);
LUALIB_API void luaL_traceback(lua_State *L, lua_State *of, const char *message, int level);
LUALIB_API int luaL_fileresult(lua_State *L, int succeeded, const char *name);
LUALIB_API int luaL_execresult(lua_State *L, int status);

#define luaL_pushfail(L) lua_pushnil(L)

/* Metatables, references and other values. */

#define LUA_NOREF (-2)
#define LUA_REFNIL (-1)

LUALIB_API int luaL_newmetatable(lua_State *L, const char *name);
LUALIB_API void luaL_setmetatable(lua_State *L, const char *name);
LUALIB_API void *luaL_testudata(lua_State *L, int argument, const char *name);
LUALIB_API void *luaL_checkudata(lua_State *L, int argument, const char *name);
LUALIB_API int luaL_getmetafield(lua_State *L, int index, const char *name);
LUALIB_API int luaL_callmeta(lua_State *L, int index, const char *name);
LUALIB_API int luaL_ref(lua_State *L, int table);
LUALIB_API void luaL_unref(lua_State *L, int table, int reference);
LUALIB_API lua_Integer luaL_len(lua_State *L, int index);
LUALIB_API const char *luaL_tolstring(lua_State *L, int index, size_t *length);

#define luaL_getmetatable(L, name) lua_getfield(L, LUA_REGISTRYINDEX, name)
#define luaL_typename(L, index) lua_typename(L, lua_type(L, index))

/* Buffers. One takes a slot of the stack from its start to its end. */

typedef struct luaL_Buffer {
    char *b;
    size_t size;
    size_t n;
    lua_State *L;
    union {
        lua_Number aligned;
        char b[LUAL_BUFFERSIZE];
    } init;
} luaL_Buffer;

LUALIB_API void luaL_buffinit(lua_State *L, luaL_Buffer *buffer);
LUALIB_API char *luaL_buffinitsize(lua_State *L, luaL_Buffer *buffer, size_t size);
LUALIB_API char *luaL_prepbuffsize(luaL_Buffer *buffer, size_t size);
LUALIB_API void luaL_addlstring(luaL_Buffer *buffer, const char *bytes, size_t length);
LUALIB_API void luaL_addstring(luaL_Buffer *buffer, const char *text);
LUALIB_API void luaL_addvalue(luaL_Buffer *buffer);
LUALIB_API void luaL_addgsub(luaL_Buffer *buffer, const char *text, const char *wanted,
                             const char *replacement);
LUALIB_API void luaL_pushresult(luaL_Buffer *buffer);
LUALIB_API void luaL_pushresultsize(luaL_Buffer *buffer, size_t size);
LUALIB_API const char *luaL_gsub(lua_State *L, const char *text, const char *wanted,
                                 const char *replacement);

#define luaL_buffaddr(buffer) ((buffer)->b)
#define luaL_bufflen(buffer) ((buffer)->n)
#define luaL_addsize(buffer, count) ((buffer)->n += (count))
#define luaL_buffsub(buffer, count) ((buffer)->n -= (count))
#define luaL_prepbuffer(buffer) luaL_prepbuffsize(buffer, LUAL_BUFFERSIZE)
#define luaL_addchar(buffer, byte)                                                                 \
    ((buffer)->n == (buffer)->size ? (void)luaL_prepbuffsize(buffer, 1) : (void)0,                 \
     (buffer)->b[(buffer)->n++] = (byte))

/* A file of the io library is a userdata that starts with this, and has this metatable. */

#define LUA_FILEHANDLE "FILE*"

typedef struct luaL_Stream {
    FILE *f;
    lua_CFunction closef; /* null once it is closed */
} luaL_Stream;

/* What modules commonly take from this header, though the manual does not list it. */

#ifndef lua_assert
#define lua_assert(condition) ((void)0)
#endif
#ifndef lua_writestring
#define lua_writestring(bytes, length) fwrite(bytes, 1, length, stdout)
#endif
#ifndef lua_writeline
#define lua_writeline() (lua_writestring("\n", 1), fflush(stdout))
#endif
#ifndef lua_writestringerror
#define lua_writestringerror(format, text) (fprintf(stderr, format, text), fflush(stderr))
#endif

#ifdef LUA_COMPAT_APIINTCASTS
#define luaL_checkint(L, argument) ((int)luaL_checkinteger(L, argument))
#define luaL_checklong(L, argument) ((long)luaL_checkinteger(L, argument))
#define luaL_checkunsigned(L, argument) ((lua_Unsigned)luaL_checkinteger(L, argument))
#define luaL_optint(L, argument, otherwise) ((int)luaL_optinteger(L, argument, otherwise))
#define luaL_optlong(L, argument, otherwise) ((long)luaL_optinteger(L, argument, otherwise))
#define luaL_optunsigned(L, argument, otherwise)                                                   \
    ((lua_Unsigned)luaL_optinteger(L, argument, (lua_Integer)(otherwise)))
#endif

#ifdef __cplusplus
}
#endif

#endif
