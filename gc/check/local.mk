# The verifier, and the checks that options switch on.

libneap_la_SOURCES += \
	gc/check/census.c \
	gc/check/census.h \
	gc/check/escapes.c \
	gc/check/escapes.h \
	gc/check/fault.c \
	gc/check/fault.h \
	gc/check/verify.c \
	gc/check/verify.h
