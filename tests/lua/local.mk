# Tests of neap-lua. Each mode is a .tap file that calls run.sh.
lua_test_modes = tests/lua/plain.tap tests/lua/zeal.tap

TESTS += $(lua_test_modes) tests/lua/command.tap
EXTRA_DIST += $(lua_test_modes) tests/lua/command.tap tests/lua/run.sh tests/lua/check.lua \
	tests/lua/full_heap.lua tests/lua/cases tests/lua/fuzz

TESTS += tests/lua/modules.tap tests/lua/terminal.tap
EXTRA_DIST += tests/lua/modules.tap tests/lua/modules tests/lua/terminal.tap tests/lua/terminal.py

# make fuzz-lua: libFuzzer, which needs clang. Its corpus and findings go to fuzz-lua/.
FUZZ_FLAGS = -max_total_time=60
fuzz_lua_sources = $(addprefix $(srcdir)/,tests/lua/fuzz/fuzzer.c \
	$(filter %.c,$(libneap_lua_la_SOURCES)))
CLEANFILES += tests/lua/fuzzer

tests/lua/fuzzer: $(fuzz_lua_sources) neap-lua$(EXEEXT)
	$(AM_V_GEN)$(MKDIR_P) tests/lua && $(LIBTOOL) --quiet --tag=CC --mode=link clang -no-install \
		-I. $(AM_CPPFLAGS) $(libneap_lua_la_CFLAGS) -g -O1 -fsanitize=fuzzer,address,undefined \
		-fno-sanitize-recover=all -o $@ $(fuzz_lua_sources) $(neap_lua_libraries)

.PHONY: fuzz-lua
fuzz-lua: tests/lua/fuzzer
	$(MKDIR_P) fuzz-lua/corpus
	NEAP_LUA_FUZZ_TARGETS=$(srcdir)/tests/lua/fuzz/targets.lua tests/lua/fuzzer -max_len=1024 \
		-timeout=10 -detect_leaks=0 -entropic=0 \
		-dict=$(srcdir)/tests/lua/fuzz/words.dict -artifact_prefix=fuzz-lua/ \
		$(FUZZ_FLAGS) fuzz-lua/corpus $(srcdir)/tests/lua/cases
