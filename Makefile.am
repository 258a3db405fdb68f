# One non-recursive Makefile. This file declares the lists; each folder's local.mk adds to them
# with +=.

ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -I$(srcdir)/abi -I$(srcdir) -D_GNU_SOURCE
AM_CFLAGS = -std=gnu11 -pthread $(WARN_CFLAGS) $(WERROR_CFLAGS) $(SANITIZER_FLAGS)
AM_DISTCHECK_CONFIGURE_FLAGS = --enable-werror

bin_PROGRAMS =
noinst_PROGRAMS =
check_PROGRAMS =
EXTRA_PROGRAMS =
lib_LTLIBRARIES =
noinst_LTLIBRARIES =
check_LTLIBRARIES =
pkginclude_HEADERS =
noinst_HEADERS =
noinst_DATA =
dist_doc_DATA = README.md NEWS
dist_man_MANS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = tests/leaks.supp bootstrap.sh .clang-format .clang-tidy tests/.clang-tidy
TESTS =

# A test's name says how it reports:
#   NAME      a Criterion program, read as TAP; give it NAME_LDADD = $(TEST_LIBS)
#   NAME.tap  a shell script that prints TAP
#   NAME.sh   a shell script, judged by its exit status (77 skips)
#   NAME.run  a plain program, judged likewise
TEST_EXTENSIONS = .tap .sh .run
LOG_DRIVER = env AM_TAP_AWK='$(AWK)' $(SHELL) $(srcdir)/build-aux/tap-driver.sh
TAP_LOG_DRIVER = $(LOG_DRIVER)
TAP_LOG_COMPILER = $(SHELL)
SH_LOG_COMPILER = $(SHELL)
TEST_LIBS = libneap.la $(CRITERION_LIBS)

# Criterion exits with 0 after a sanitizer's report unless the sanitizer aborts.
AM_TESTS_ENVIRONMENT = \
	export CRITERION_OUTPUTS=tap:- \
	ASAN_OPTIONS=abort_on_error=1:handle_segv=0:allocator_may_return_null=1 \
	LSAN_OPTIONS=suppressions='$(abs_srcdir)/tests/leaks.supp':print_suppressions=0 \
	UBSAN_OPTIONS=abort_on_error=1:print_stacktrace=1 \
	TSAN_OPTIONS=halt_on_error=1:handle_segv=0 \
	srcdir='$(srcdir)' abs_srcdir='$(abs_srcdir)' abs_builddir='$(abs_builddir)' \
	CC='$(CC)' CXX='$(CXX)' NM='$(NM)' PYTHON='$(PYTHON)' \
	SANITIZER_FLAGS='$(SANITIZER_FLAGS)';

tests/%.o tests/%.lo: WERROR_CFLAGS =
tests/%.o tests/%.lo: AM_CPPFLAGS += $(CRITERION_CFLAGS)

if !HAVE_CRITERION
# Named through a variable, so that Automake keeps its own rule and gains a prerequisite.
needs_criterion = check-am
$(needs_criterion): criterion-is-missing
criterion-is-missing:
	@echo "make check needs Criterion 2.4: install libcriterion-dev and configure again" >&2
	@exit 1
endif

# make lint checks every C file; make lint LINT_FILES='gc/a.c gc/a.h' checks those alone.
LINT_FILES = $(shell cd $(srcdir) && \
	find abi gc vm tools examples tests -name '*.[ch]' -o -name '*.cc' | sort)
LINT_JOBS = $(shell nproc)
tidy_flags = -fno-caret-diagnostics $(DEFS) -I. $(AM_CPPFLAGS) $(CPPFLAGS) $(CRITERION_CFLAGS) \
	-I$(srcdir)/vm/include

.PHONY: lint lint-layers lint-variants format
lint: $(BUILT_SOURCES) lint-layers $(if $(filter file,$(origin LINT_FILES)),lint-variants)
	cd $(srcdir) && $(CLANG_FORMAT) --dry-run --Werror $(LINT_FILES)
	@printf '%s\n' $(addprefix $(srcdir)/,$(filter %.c,$(LINT_FILES))) | \
	xargs -r -P $(LINT_JOBS) -I FILE $(CLANG_TIDY) --quiet FILE -- -std=gnu11 $(tidy_flags)

lint-layers:
	cd $(srcdir) && $(AWK) -f tests/layers.awk gc/*/*.[ch]

EXTRA_DIST += tests/layers.awk

# Code that is compiled only with particular flags. Fragments add prerequisites.
lint-variants:

format:
	cd $(srcdir) && $(CLANG_FORMAT) -i $(LINT_FILES)

include abi/library.mk
include abi/local.mk
include gc/local.mk
include gc/check/local.mk
include gc/profile/local.mk
include vm/local.mk
include tools/local.mk
include examples/local.mk
include tests/local.mk
include tests/check/local.mk
include tests/profile/local.mk
include tests/threads/local.mk
include tests/planted/local.mk
include tests/stress/local.mk
include tests/lua/local.mk
include tests/jit/local.mk
include tests/api/local.mk
include tests/install/local.mk
include tests/bench/local.mk
include tests/bench/threads/local.mk
include tests/bench/lua/local.mk
include docs/local.mk
