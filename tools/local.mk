# neap-stress.

bin_PROGRAMS += neap-stress
if ENABLE_SHARED
neap_stress_LDADD = libneap.la
else
# The archive as it is installed, in which the library's own names cannot clash with ours.
neap_stress_LDADD = abi/libneap.a $(NEAP_LIBS)
endif
neap_stress_SOURCES = \
	tools/neap-stress.c \
	tools/common/system.c tools/common/system.h \
	tools/run/diagnose.c tools/run/diagnose.h \
	tools/run/launch.c tools/run/launch.h \
	tools/run/records.c tools/run/records.h \
	tools/run/show.c tools/run/show.h \
	tools/stress/addresses.c \
	tools/stress/boundaries.c \
	tools/stress/buffers.c \
	tools/stress/campaign.c tools/stress/campaign.h \
	tools/stress/client.c tools/stress/client.h \
	tools/stress/control.c \
	tools/stress/dice.h \
	tools/stress/families.c \
	tools/stress/model.c tools/stress/model.h \
	tools/stress/native.c \
	tools/stress/objects.c \
	tools/stress/places.c tools/stress/places.h \
	tools/stress/program.c tools/stress/program.h \
	tools/stress/reproducer.c \
	tools/stress/roots.c \
	tools/stress/shrink.c tools/stress/shrink.h \
	tools/stress/stacks.c tools/stress/stacks.h \
	tools/stress/tally.c tools/stress/tally.h \
	tools/stress/transcript.c tools/stress/transcript.h \
	tools/stress/trial.c tools/stress/trial.h \
	tools/stress/values.c \
	tools/stress/verify.c \
	tools/stress/weakness.c \
	tools/threads/moves.c \
	tools/threads/shadow.c tools/threads/shadow.h \
	tools/threads/team.c tools/threads/team.h

# Reproducers quote the client: the types of its header, and its source after the includes.
BUILT_SOURCES += tools/stress/client-lines.inc
CLEANFILES += tools/stress/client-lines.inc
tools/stress/reproducer.$(OBJEXT): tools/stress/client-lines.inc
tools/stress/client-lines.inc: tools/stress/client.h tools/stress/client.c
	$(AM_V_GEN)$(MKDIR_P) tools/stress && { \
		sed -e '1,/^#include </d' -e '/^extern /,$$d' $(srcdir)/tools/stress/client.h && \
		sed -e '1,/^#include <string.h>/d' $(srcdir)/tools/stress/client.c; \
	} | sed -e 's/[\\"]/\\&/g' -e 's/.*/"&",/' >$@
