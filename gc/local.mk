# The sources and private headers of libneap. Its flags are in abi/library.mk.

libneap_la_SOURCES += \
	gc/os/linkage.c
