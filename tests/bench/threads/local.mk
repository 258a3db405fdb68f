# make bench-threads: pauses, several mutators and parallel marking, beside libgc.
# BENCH_THREADS_FLAGS goes to compare.py (see its --help).

bench_threads_sources = tests/bench/threads/collector.h tests/bench/threads/runner.c \
	tests/bench/workloads/server.h
bench_threads_programs = tests/bench/threads/run-neap

tests_bench_threads_run_neap_SOURCES = $(bench_threads_sources)
tests_bench_threads_run_neap_LDADD = libneap.la
tests_bench_threads_run_neap_LDFLAGS = -no-install

tests_bench_threads_run_libgc_SOURCES = $(bench_threads_sources) tests/bench/backends/libgc.c
tests_bench_threads_run_libgc_CPPFLAGS = $(tests_bench_run_libgc_CPPFLAGS)
tests_bench_threads_run_libgc_LDADD = $(LIBGC_LIBS)

tests_bench_threads_run_libgc_barrier_SOURCES = $(tests_bench_threads_run_libgc_SOURCES)
tests_bench_threads_run_libgc_barrier_CPPFLAGS = $(tests_bench_run_libgc_CPPFLAGS) -DBENCH_BARRIER
tests_bench_threads_run_libgc_barrier_LDADD = $(LIBGC_LIBS)

if !SANITIZED
if HAVE_LIBGC
bench_threads_programs += tests/bench/threads/run-libgc tests/bench/threads/run-libgc-barrier
endif
endif

check_PROGRAMS += $(bench_threads_programs)
TESTS += tests/bench/threads/checksums.sh
EXTRA_DIST += tests/bench/threads/checksums.sh tests/bench/threads/compare.py \
	tests/bench/threads/server.lua

.PHONY: bench-threads
bench: bench-threads
bench-programs: $(bench_threads_programs)
bench-threads: $(bench_threads_programs) neap-lua$(EXEEXT)
	$(PYTHON) $(srcdir)/tests/bench/threads/compare.py $(BENCH_THREADS_FLAGS)
