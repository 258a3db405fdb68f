# The verifier, and the checks that options switch on.

libneap_la_SOURCES += \
	gc/check/census.c \
	gc/check/checker.c \
	gc/check/checker.h \
	gc/check/edge.c \
	gc/check/edge.h \
	gc/check/escapes.c \
	gc/check/fault.c \
	gc/check/fault.h \
	gc/check/history.c \
	gc/check/history.h \
	gc/check/points.c \
	gc/check/process.c \
	gc/check/process.h \
	gc/check/quarantine.c \
	gc/check/quarantine.h \
	gc/check/record.c \
	gc/check/shadow.c \
	gc/check/shadow.h \
	gc/check/state.h \
	gc/check/text.c \
	gc/check/text.h \
	gc/check/verify.c \
	gc/check/verify.h
