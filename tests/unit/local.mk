# One Criterion program; tests/unit/unit --filter 'weak/*' runs one subject.

check_PROGRAMS += tests/unit/unit
TESTS += tests/unit/unit
tests_unit_unit_LDADD = $(TEST_LIBS)
tests_unit_unit_SOURCES = \
	tests/unit/address.c \
	tests/unit/barrier.c \
	tests/unit/clearing.c \
	tests/unit/cliffs.c \
	tests/unit/coroutine.c \
	tests/unit/cost.c \
	tests/unit/failure.c \
	tests/unit/feedback.c \
	tests/unit/fiber.c \
	tests/unit/finalizer.c \
	tests/unit/frame.c \
	tests/unit/heap.c \
	tests/unit/large_young.c \
	tests/unit/layout.c \
	tests/unit/limit.c \
	tests/unit/loop.c \
	tests/unit/mark.c \
	tests/unit/memory.c \
	tests/unit/object.c \
	tests/unit/pacing.c \
	tests/unit/payload.c \
	tests/unit/retry.c \
	tests/unit/return.c \
	tests/unit/roots.c \
	tests/unit/slice.c \
	tests/unit/support.c \
	tests/unit/support.h \
	tests/unit/trace.c \
	tests/unit/weak.c

tests_unit_unit_SOURCES += \
	tests/unit/buffer.c \
	tests/unit/native.c \
	tests/unit/pins.c \
	tests/unit/value.c
EXTRA_DIST += tests/unit/native-x86-64.s
tests/unit/native.$(OBJEXT): tests/unit/native-x86-64.s

# It links the policy alone.
check_PROGRAMS += tests/unit/policy
TESTS += tests/unit/policy
tests_unit_policy_SOURCES = tests/unit/policy.c gc/policy/feedback.c gc/policy/pacer.c \
	gc/policy/slicing.c
tests_unit_policy_CPPFLAGS = $(AM_CPPFLAGS)
tests_unit_policy_LDADD = $(CRITERION_LIBS)
