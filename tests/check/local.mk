# The verifier, the options and the checking modes. It reaches the library's internals.

check_PROGRAMS += tests/check/check
TESTS += tests/check/check tests/check/clients.tap tests/check/root_macros.tap
EXTRA_DIST += tests/check/clients.tap tests/check/root_macros.tap tests/check/root_macros.c
tests_check_check_LDADD = $(TEST_LIBS)
tests_check_check_LDFLAGS = -static
tests_check_check_SOURCES = \
	tests/check/barrier.c \
	tests/check/fixture.c \
	tests/check/fixture.h \
	tests/check/modes.c \
	tests/check/names.c \
	tests/check/options.c \
	tests/check/signals.c \
	tests/check/verifier.c
