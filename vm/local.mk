# neap-lua: the Lua 5.4 interpreter and its JIT.

bin_PROGRAMS += neap-lua
neap_lua_SOURCES = \
	vm/array.c vm/buffer.c vm/buffer.h vm/builtins.c vm/bytecode.h vm/control.c vm/control.h \
	vm/coroutine.c vm/coroutine.h vm/debug.c vm/debug.h vm/error.c vm/error.h vm/fallback.c \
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
neap_lua_CFLAGS = $(AM_CFLAGS) -fno-strict-aliasing -fno-tree-vectorize -fno-tree-slp-vectorize -fno-math-errno \
	-ffp-contract=off

# The archive spares each run the time that it takes to load the shared library.
if ENABLE_STATIC
neap_lua_LDADD = abi/libneap.a $(NEAP_LIBS) -lm
else
neap_lua_LDADD = libneap.la -lm
endif

include vm/jit/local.mk
include vm/lib/local.mk
