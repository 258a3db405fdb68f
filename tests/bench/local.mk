# make bench: Neap beside libgc and mimalloc. BENCH_FLAGS goes to the driver (see its --help).
# Other folders may add prerequisites to `bench`. They finish first, even under -j.

# One runner for each backend, all from the same sources. The floor has only the first of them.
bench_floor_sources = \
	tests/bench/backends/by_hand.h \
	tests/bench/backends/floor.h \
	tests/bench/backends/libgc.h \
	tests/bench/backends/neap.h \
	tests/bench/backends/peer.h \
	tests/bench/backends/region.h \
	tests/bench/bench.h \
	tests/bench/clock.h \
	tests/bench/catalogue.h \
	tests/bench/runner.c \
	tests/bench/workloads/document.h \
	tests/bench/workloads/lists.c \
	tests/bench/workloads/requests.c \
	tests/bench/workloads/trees.c
bench_runner_sources = \
	$(bench_floor_sources) \
	tests/bench/workloads/compiler.c \
	tests/bench/workloads/features.c \
	tests/bench/workloads/graph.c \
	tests/bench/workloads/marking.c \
	tests/bench/workloads/objects.h \
	tests/bench/workloads/runtimes.c \
	tests/bench/workloads/splay.c \
	tests/bench/workloads/survivors.c \
	tests/bench/workloads/table.h \
	tests/bench/workloads/trie.c

bench_programs = tests/bench/bench tests/bench/counts tests/bench/instructions \
	tests/bench/run-census tests/bench/run-floor tests/bench/run-step1 tests/bench/run-step2 \
	tests/bench/run-step3 tests/bench/run-twins
bench_backends = neap

tests_bench_bench_SOURCES = \
	tests/bench/driver/cells.c \
	tests/bench/driver/chart.c \
	tests/bench/driver/driver.h \
	tests/bench/driver/main.c \
	tests/bench/driver/options.c \
	tests/bench/driver/process.c \
	tests/bench/driver/report.c \
	tests/bench/driver/summary.c
tests_bench_bench_LDADD = -lm

# -no-install makes real programs, which a profiler can run, in place of Libtool's scripts.
tests_bench_counts_LDADD = libneap.la
tests_bench_counts_LDFLAGS = -no-install
tests_bench_instructions_LDADD = libneap.la
tests_bench_instructions_LDFLAGS = -no-install

tests_bench_run_census_SOURCES = $(bench_runner_sources)

tests_bench_run_floor_SOURCES = $(bench_floor_sources)
tests_bench_run_floor_CPPFLAGS = $(AM_CPPFLAGS) -DBENCH_FLOOR

tests_bench_run_step1_SOURCES = $(bench_runner_sources)
tests_bench_run_step1_CPPFLAGS = $(AM_CPPFLAGS) -DBENCH_STEP=1
tests_bench_run_step1_LDADD = libneap.la
tests_bench_run_step1_LDFLAGS = -no-install

tests_bench_run_step2_SOURCES = $(bench_runner_sources)
tests_bench_run_step2_CPPFLAGS = $(AM_CPPFLAGS) -DBENCH_STEP=2
tests_bench_run_step2_LDADD = libneap.la
tests_bench_run_step2_LDFLAGS = -no-install

tests_bench_run_step3_SOURCES = $(bench_runner_sources)
tests_bench_run_step3_CPPFLAGS = $(AM_CPPFLAGS) -DBENCH_STEP=3
tests_bench_run_step3_LDADD = libneap.la
tests_bench_run_step3_LDFLAGS = -no-install

tests_bench_run_twins_SOURCES = $(bench_runner_sources)
tests_bench_run_twins_CPPFLAGS = $(tests_bench_run_step3_CPPFLAGS) -DBENCH_TWINS
tests_bench_run_twins_CFLAGS = $(AM_CFLAGS) -fno-inline
tests_bench_run_twins_LDADD = libneap.la
tests_bench_run_twins_LDFLAGS = -no-install

tests_bench_run_libgc_SOURCES = $(bench_runner_sources) tests/bench/backends/libgc.c
tests_bench_run_libgc_CPPFLAGS = $(AM_CPPFLAGS) $(LIBGC_CFLAGS) -DBENCH_LIBGC
tests_bench_run_libgc_LDADD = $(LIBGC_LIBS)

tests_bench_run_mimalloc_SOURCES = $(bench_runner_sources)
tests_bench_run_mimalloc_CPPFLAGS = $(AM_CPPFLAGS) -DBENCH_MIMALLOC
tests_bench_run_mimalloc_LDADD = -lmimalloc

# A conservative collector cannot find the locals that a sanitizer moves off the stack.
if !SANITIZED
if HAVE_LIBGC
bench_programs += tests/bench/run-libgc
bench_backends += libgc
endif
endif

if HAVE_MIMALLOC
bench_programs += tests/bench/run-mimalloc
bench_backends += mimalloc
endif

check_PROGRAMS += $(bench_programs)
TESTS += tests/bench/checksums.sh
AM_TESTS_ENVIRONMENT += export BENCH_BACKENDS='$(strip $(bench_backends))';
EXTRA_DIST += tests/bench/checksums.sh tests/bench/instructions.sh

bench_chart = tests/bench/speed.svg
CLEANFILES += $(bench_chart)

.PHONY: bench bench-programs bench-collector bench-counts update-chart
bench:
	@$(MAKE) $(AM_MAKEFLAGS) --no-print-directory bench-counts
	@$(MAKE) $(AM_MAKEFLAGS) --no-print-directory bench-collector

bench-programs: $(bench_programs)

bench-collector: bench-programs
	@test '$(strip $(bench_backends))' = 'neap libgc mimalloc' || { echo "make bench needs" \
		"libgc-dev and libmimalloc-dev, and a build with no sanitizers" >&2; exit 1; }
	tests/bench/bench --chart=$(bench_chart) $(BENCH_FLAGS)
	$(SHELL) $(srcdir)/tests/bench/instructions.sh tests/bench/instructions

bench-counts: tests/bench/counts
	tests/bench/counts

# Puts the chart of the last `make bench` in the manual.
update-chart:
	cp $(bench_chart) $(srcdir)/docs/speed.svg

.PHONY: lint-bench
lint-variants: lint-bench
lint-bench:
	@for variant in features:LIBGC features:MIMALLOC "features:TWINS -DBENCH_STEP=3" \
			runtimes:STEP=3 marking:STEP=3 marking:LIBGC requests:FLOOR; do \
		$(CLANG_TIDY) --quiet $(srcdir)/tests/bench/workloads/$${variant%:*}.c -- -std=gnu11 \
			$(tidy_flags) $(LIBGC_CFLAGS) -DBENCH_$${variant#*:} || exit; \
	done
