# neap-stress: a seeded slice of the generator, its reproducers, and the run command.

TESTS += tests/stress/generator.tap tests/stress/reproducers.tap tests/stress/run.tap
EXTRA_DIST += \
	tests/stress/common.sh \
	tests/stress/generator.tap \
	tests/stress/reproducers.tap \
	tests/stress/run.tap \
	tests/stress/sabotage.c

check_PROGRAMS += tests/stress/subject
tests_stress_subject_LDADD = libneap.la
tests_stress_subject_LDFLAGS = -no-install
