# Tests of the JIT: its counters, generated hot loops, and the Lua tests in its checking modes.
jit_tests = tests/jit/counters.tap tests/jit/eager.tap tests/jit/exits.tap tests/jit/generated.tap \
	tests/jit/mappings.tap tests/jit/off.tap tests/jit/zeal.tap

EXTRA_DIST += $(jit_tests) tests/jit/compare.lua tests/jit/counters.lua tests/jit/generate.lua \
	tests/jit/kernels.c tests/jit/kernels.lua
if ENABLE_JIT
TESTS += $(jit_tests)
endif

# make bench-jit: the array kernels in C and then in Lua, as name, checksum and seconds.
CLEANFILES += tests/jit/kernels
.PHONY: bench-jit
bench-jit: neap-lua$(EXEEXT)
	$(MKDIR_P) tests/jit
	$(CC) -O2 -fno-tree-vectorize -fno-tree-slp-vectorize -o tests/jit/kernels \
		$(srcdir)/tests/jit/kernels.c -lm
	tests/jit/kernels
	./neap-lua $(srcdir)/tests/jit/kernels.lua
