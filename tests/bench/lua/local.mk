# make bench-lua: neap-lua beside lua5.4 and luajit. BENCH_LUA_FLAGS goes to compare.py (see its
# --help). Without any, the project's programs are timed, and then the standard library.
EXTRA_DIST += tests/bench/lua/compare.py tests/bench/lua/library.lua tests/bench/lua/programs

bench_lua = $(PYTHON) $(srcdir)/tests/bench/lua/compare.py ./neap-lua

.PHONY: bench-lua
bench: bench-lua
bench-lua: neap-lua$(EXEEXT)
	$(bench_lua) $(BENCH_LUA_FLAGS)
	$(if $(BENCH_LUA_FLAGS),,$(bench_lua) --library)
