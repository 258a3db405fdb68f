# Lua's standard library.
libneap_lua_la_SOURCES += \
	vm/lib/arguments.c \
	vm/lib/arguments.h \
	vm/lib/base.c \
	vm/lib/collector.c \
	vm/lib/coroutine.c \
	vm/lib/debug.c \
	vm/lib/file.h \
	vm/lib/format.c \
	vm/lib/io.c \
	vm/lib/library.c \
	vm/lib/library.h \
	vm/lib/list.h \
	vm/lib/load.c \
	vm/lib/math.c \
	vm/lib/os.c \
	vm/lib/pack.c \
	vm/lib/package.c \
	vm/lib/pattern.h \
	vm/lib/pattern_compile.c \
	vm/lib/pattern_match.c \
	vm/lib/pattern_program.h \
	vm/lib/random.c \
	vm/lib/read.c \
	vm/lib/search.c \
	vm/lib/sort.c \
	vm/lib/string.c \
	vm/lib/table.c \
	vm/lib/traceback.c \
	vm/lib/utf8.c
