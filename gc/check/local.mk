# The verifier, and the checks that options switch on.

libneap_la_SOURCES += \
	gc/check/census.c \
	gc/check/census.h \
	gc/check/checker.c \
	gc/check/checker.h \
	gc/check/escapes.c \
	gc/check/escapes.h \
	gc/check/fault.c \
	gc/check/fault.h \
	gc/check/history.c \
	gc/check/history.h \
	gc/check/points.c \
	gc/check/process.c \
	gc/check/process.h \
	gc/check/quarantine.c \
	gc/check/quarantine.h \
	gc/check/report.c \
	gc/check/report.h \
	gc/check/shadow.c \
	gc/check/shadow.h \
	gc/check/state.h \
	gc/check/traps.c \
	gc/check/verdict.c \
	gc/check/verify.c \
	gc/check/verify.h
