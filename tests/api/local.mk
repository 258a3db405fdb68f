# Tests of the C API: one Criterion program, which each .tap file here runs again in another mode.

check_PROGRAMS += tests/api/api
api_test_modes = tests/api/checked.tap tests/api/small.tap
TESTS += tests/api/api $(api_test_modes)
EXTRA_DIST += $(api_test_modes)
tests_api_api_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/vm/include
tests_api_api_LDADD = libneap-lua.la $(CRITERION_LIBS)
tests_api_api_SOURCES = tests/api/control.c tests/api/hooks.c tests/api/limits.c \
	tests/api/support.c tests/api/support.h tests/api/values.c
