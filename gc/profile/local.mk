# The profiles and their reports.

libneap_la_SOURCES += \
	gc/profile/advice.c \
	gc/profile/devtools.c \
	gc/profile/escape.c \
	gc/profile/graph.c \
	gc/profile/graph.h \
	gc/profile/ledger.c \
	gc/profile/live.c \
	gc/profile/outputs.c \
	gc/profile/profile.c \
	gc/profile/profile.h \
	gc/profile/recordings.h \
	gc/profile/sampler.c \
	gc/profile/sampler.h \
	gc/profile/stacks.c \
	gc/profile/timeline.c
