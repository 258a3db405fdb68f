# Lua 5.4: libneap-lua, which is the interpreter, its JIT and the C API; and the command neap-lua.

lib_LTLIBRARIES += libneap-lua.la
libneap_lua_la_SOURCES = \
	vm/api/api.h vm/api/auxiliary.c vm/api/buffers.c vm/api/calls.c vm/api/chunks.c vm/api/debug.c \
	vm/api/functions.c vm/api/stack.c vm/api/state.c vm/api/tables.c vm/api/values.c \
	vm/compiler/dump.c vm/debug_functions.c vm/hook.c vm/hook.h \
	vm/array.c vm/buffer.c vm/buffer.h vm/builtins.c vm/bytecode.h vm/control.c vm/control.h \
	vm/coroutine.c vm/coroutine.h vm/switch.h \
	vm/debug.c vm/debug.h vm/error.c vm/error.h vm/fallback.c \
	vm/finalizers.c vm/frame.c vm/frame.h vm/function.h vm/hash.c vm/hash.h vm/heap.c vm/heap.h \
	vm/handlers.h \
	vm/instructions.h vm/interpreter.c vm/metamethods.h vm/number.c vm/number.h vm/operations.c \
	vm/operations.h vm/retry.c vm/retry.h vm/shape.c vm/shape.h vm/string.c vm/string.h \
	vm/table.c vm/table.h vm/value.h vm/vm.c vm/vm.h \
	vm/compiler/emit_expressions.c vm/compiler/emit_statements.c vm/compiler/emit_tables.c \
	vm/compiler/emitter.c vm/compiler/emitter.h vm/compiler/lexer.c vm/compiler/lexer.h \
	vm/compiler/load.c vm/compiler/parse_expressions.c vm/compiler/parse_statements.c \
	vm/compiler/parser.h vm/compiler/scope.c vm/compiler/scope.h vm/compiler/tree.h

# Values are copied a word at a time on purpose (see vm/value.h), so no pass may pair the words up.
libneap_lua_la_CFLAGS = $(AM_CFLAGS) -fno-strict-aliasing -fno-tree-vectorize \
	-fno-tree-slp-vectorize -fno-math-errno -ffp-contract=off -fvisibility=hidden \
	-fno-semantic-interposition -fno-plt
libneap_lua_la_CPPFLAGS = $(AM_CPPFLAGS)
libneap_lua_la_LIBADD = libneap.la -lm
libneap_lua_la_LDFLAGS = -version-info 0:0:0 -Wl,-Bsymbolic-functions
if ENABLE_SHARED
libneap_lua_la_CPPFLAGS += -shared
endif

luaincludedir = $(includedir)/neap-lua
luainclude_HEADERS = vm/include/lauxlib.h vm/include/lua.h vm/include/lua.hpp \
	vm/include/luaconf.h vm/include/lualib.h
pkgconfig_DATA += vm/neap-lua.pc

# The command holds both libraries, which spares each run the time that it takes to load them, and
# exports the C API to its modules.
bin_PROGRAMS += neap-lua
neap_lua_SOURCES = vm/command/command.h vm/command/options.c vm/command/prompt.c \
	vm/command/report.c vm/command/stats.c vm/main.c
neap_lua_CFLAGS = $(AM_CFLAGS) -fno-strict-aliasing
neap_lua_LDFLAGS = -Wl,--dynamic-list=$(srcdir)/vm/exports.list
EXTRA_DIST += vm/exports.list
if ENABLE_STATIC
neap_lua_libraries = abi/libneap.a $(NEAP_LIBS) -lm
else
neap_lua_libraries = libneap.la -lm
endif
neap_lua_LDADD = $(libneap_lua_la_OBJECTS) $(neap_lua_libraries)
neap_lua_DEPENDENCIES = $(filter-out -%,$(neap_lua_LDADD))

include vm/jit/local.mk
include vm/lib/local.mk
