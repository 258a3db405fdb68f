# The trace compiler. Without it, jit.h makes every hook empty.

libneap_lua_la_SOURCES += vm/jit/jit.h

if ENABLE_JIT
libneap_lua_la_SOURCES += \
	vm/jit/anchors.c vm/jit/evict.c vm/jit/heat.c vm/jit/record_natives.c \
	vm/jit/code.c vm/jit/driver.c vm/jit/exit.c vm/jit/helpers.c vm/jit/helpers.h vm/jit/ir.c \
	vm/jit/ir.h vm/jit/liveness.c vm/jit/loop.c vm/jit/memory.c vm/jit/operands.c \
	vm/jit/record.c vm/jit/record.h vm/jit/record_calls.c vm/jit/record_closing.c vm/jit/record_events.c \
	vm/jit/record_library.c vm/jit/record_loops.c vm/jit/record_numbers.c \
	vm/jit/record_tables.c vm/jit/record_texts.c vm/jit/registers.c vm/jit/report.c \
	vm/jit/snapshots.c vm/jit/target.h vm/jit/trace.h vm/jit/traces.c vm/jit/unwind.c \
	vm/jit/x86-64/arithmetic.c vm/jit/x86-64/encode.c vm/jit/x86-64/encode.h \
	vm/jit/x86-64/generate.c vm/jit/x86-64/generator.h vm/jit/x86-64/runtime.c \
	vm/jit/x86-64/target.c vm/jit/x86-64/values.c
endif
