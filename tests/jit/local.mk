# Tests of the JIT: the Lua tests in its checking modes.
jit_tests = tests/jit/eager.tap tests/jit/exits.tap tests/jit/off.tap tests/jit/zeal.tap

EXTRA_DIST += $(jit_tests)
if ENABLE_JIT
TESTS += $(jit_tests)
endif
