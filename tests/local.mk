# The test suite. Makefile.am says how each kind of test reports.

include tests/unit/local.mk

TESTS += tests/compile/mistakes.tap tests/docs/samples.tap tests/examples/generators.tap \
	tests/examples/wordcount.tap
EXTRA_DIST += tests/tap.sh tests/compile/mistakes.tap tests/compile/cases.c \
	tests/docs/samples.tap tests/docs/samples.py tests/examples/generators.tap \
	tests/examples/wordcount.tap

TESTS += tests/examples/lisp.tap
EXTRA_DIST += tests/examples/lisp.tap
