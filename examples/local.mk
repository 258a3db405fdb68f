# Whole programs that use the installed headers alone.

noinst_PROGRAMS += examples/lisp
examples_lisp_SOURCES = examples/lisp.c
examples_lisp_LDADD = libneap.la
EXTRA_DIST += \
	examples/programs/map.lisp \
	examples/programs/queens.lisp \
	examples/programs/trees.lisp

noinst_PROGRAMS += examples/generators
examples_generators_SOURCES = examples/generators.c
examples_generators_LDADD = libneap.la

noinst_PROGRAMS += examples/wordcount
examples_wordcount_SOURCES = examples/wordcount.c
examples_wordcount_LDADD = libneap.la

noinst_PROGRAMS += examples/embed
examples_embed_SOURCES = examples/embed.c
examples_embed_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/vm/include
if ENABLE_SHARED
examples_embed_LDADD = libneap-lua.la
else
examples_embed_LDADD = abi/libneap-lua.a abi/libneap.a $(NEAP_LIBS) -lm
endif

EXTRA_DIST += examples/requests.lua
