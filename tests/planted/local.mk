# Clients with one planted bug each, in one program.

check_PROGRAMS += tests/planted/planted
TESTS += tests/planted/diagnoses.tap
EXTRA_DIST += tests/planted/diagnoses.tap tests/tap.sh
tests_planted_planted_LDADD = libneap.la
tests_planted_planted_LDFLAGS = -no-install
tests_planted_planted_SOURCES = \
	tests/planted/bugs/barrier_on_c_local.c \
	tests/planted/bugs/blocks_without_stepping_out.c \
	tests/planted/bugs/cursor_across_poll.c \
	tests/planted/bugs/early_return.c \
	tests/planted/bugs/ended_twice.c \
	tests/planted/bugs/field_not_declared.c \
	tests/planted/bugs/forgotten_global.c \
	tests/planted/bugs/global_without_barrier.c \
	tests/planted/bugs/ignored_result.c \
	tests/planted/bugs/interior_pointer.c \
	tests/planted/bugs/kept_past_frame.c \
	tests/planted/bugs/late_missing_barrier.c \
	tests/planted/bugs/longjmp_without_unwind.c \
	tests/planted/bugs/loop_carries_too_little.c \
	tests/planted/bugs/malloc_as_reference.c \
	tests/planted/bugs/memmove_of_references.c \
	tests/planted/bugs/missing_barrier.c \
	tests/planted/bugs/missing_root.c \
	tests/planted/bugs/outer_root_not_handed.c \
	tests/planted/bugs/overrun.c \
	tests/planted/bugs/passed_without_barrier.c \
	tests/planted/bugs/poll_after_barrier.c \
	tests/planted/bugs/promoted_without_root.c \
	tests/planted/bugs/released_handle.c \
	tests/planted/bugs/stable_value_without_barrier.c \
	tests/planted/bugs/stale_local.c \
	tests/planted/bugs/tag_after_store.c \
	tests/planted/bugs/trace_misses_slot.c \
	tests/planted/bugs/unchecked_allocation.c \
	tests/planted/bugs/unrooted_temporary.c \
	tests/planted/bugs/upvalue_without_barrier.c \
	tests/planted/large_pages.c \
	tests/planted/main.c \
	tests/planted/planted.h
