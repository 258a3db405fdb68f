/* The types and limits behind lua.h. They are those of the usual 64-bit builds of Lua 5.4, so a
 * module that was compiled for one of those loads unchanged. None can be configured. */
#ifndef NEAP_LUACONF_H
#define NEAP_LUACONF_H

#include <limits.h>
#include <stddef.h>
#include <stdint.h>

#define LUA_API extern __attribute__((visibility("default")))
#define LUALIB_API LUA_API
#define LUAMOD_API LUA_API

#define LUA_NUMBER double
#define LUAI_UACNUMBER double
#define LUA_NUMBER_FRMLEN ""
#define LUA_NUMBER_FMT "%.14g"

#define LUA_INTEGER long long
#define LUA_UNSIGNED unsigned long long
#define LUAI_UACINT long long
#define LUA_INTEGER_FRMLEN "ll"
#define LUA_INTEGER_FMT "%lld"
#define LUA_MAXINTEGER LLONG_MAX
#define LUA_MININTEGER LLONG_MIN
#define LUA_MAXUNSIGNED ULLONG_MAX

#define LUA_KCONTEXT intptr_t

/* Stores a whole float in `*to` if it is in the range of integers, and says whether it was. */
#define lua_numbertointeger(number, to)                                                            \
    ((number) >= -0x1p63 && (number) < 0x1p63 ? (*(to) = (LUA_INTEGER)(number), 1) : 0)

#define LUA_DIRSEP "/"
#define LUA_PATH_SEP ";"
#define LUA_PATH_MARK "?"
#define LUA_EXEC_DIR "!"

#define LUAI_MAXSTACK 1000000
#define LUA_EXTRASPACE (sizeof(void *))
#define LUA_IDSIZE 60
#define LUAL_BUFFERSIZE 1024

/* What Lua 5.2 and 5.3 had. */
#ifdef LUA_COMPAT_5_3
#define LUA_COMPAT_APIINTCASTS
#define lua_strlen(L, index) lua_rawlen(L, index)
#define lua_objlen(L, index) lua_rawlen(L, index)
#define lua_equal(L, left, right) lua_compare(L, left, right, LUA_OPEQ)
#define lua_lessthan(L, left, right) lua_compare(L, left, right, LUA_OPLT)
#endif

#endif
