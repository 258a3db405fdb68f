# Real threads, and neap-stress with several mutators. `make check-threads` runs these alone.

threads_tests = tests/threads/threads tests/threads/stress.sh
check_PROGRAMS += tests/threads/threads
TESTS += $(threads_tests)
EXTRA_DIST += tests/threads/stress.sh
tests_threads_threads_LDADD = libneap.la
tests_threads_threads_SOURCES = \
	tests/threads/floor.c \
	tests/threads/harness.c \
	tests/threads/harness.h \
	tests/threads/marking.c \
	tests/threads/safepoints.c \
	tests/threads/sharing.c

.PHONY: check-threads
check-threads: tests/threads/threads neap-stress
	$(MAKE) $(AM_MAKEFLAGS) test-suite.log TEST_LOGS='$(addsuffix .log,$(basename $(threads_tests)))'
