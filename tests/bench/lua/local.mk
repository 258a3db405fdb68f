# make bench-lua: neap-lua beside lua5.4 and luajit. BENCH_LUA_FLAGS goes to compare.py (see its
# --help). Without any, the project's programs are timed, then ordinary patterns, the standard library
# and the C API.
EXTRA_DIST += tests/bench/lua/compare.py tests/bench/lua/library.lua tests/bench/lua/programs \
	tests/bench/lua/crossings.c tests/bench/lua/api.lua tests/bench/lua/timing.lua \
	tests/bench/lua/patterns.lua
CLEANFILES += crossings.so

crossings.so: tests/bench/lua/crossings.c
	$(AM_V_CC)$(CC) -O2 -shared -fPIC -I$(srcdir)/vm/include -o $@ $<

bench_lua = $(PYTHON) $(srcdir)/tests/bench/lua/compare.py ./neap-lua

.PHONY: bench-lua
bench: bench-lua
bench-lua: neap-lua$(EXEEXT) crossings.so
	$(bench_lua) $(BENCH_LUA_FLAGS)
	$(if $(BENCH_LUA_FLAGS),,$(bench_lua) --patterns)
	$(if $(BENCH_LUA_FLAGS),,$(bench_lua) --library)
	$(if $(BENCH_LUA_FLAGS),,$(bench_lua) --api crossings.so)
