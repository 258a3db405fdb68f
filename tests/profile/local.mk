# The profiles: through the API, and through NEAP_OPTIONS on programs that know nothing of them.

check_PROGRAMS += tests/profile/profile tests/profile/subject
TESTS += tests/profile/profile tests/profile/options.tap
EXTRA_DIST += tests/profile/options.tap tests/profile/read.py
tests_profile_profile_LDADD = $(TEST_LIBS)
tests_profile_profile_SOURCES = \
	tests/profile/allocations.c \
	tests/profile/frames.c \
	tests/profile/live.c \
	tests/profile/reading.c \
	tests/profile/reading.h \
	tests/unit/support.c
tests_profile_subject_LDADD = libneap.la
