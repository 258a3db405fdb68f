# How libneap is compiled, linked and installed. Its sources are listed in gc/local.mk.

lib_LTLIBRARIES += libneap.la
libneap_la_SOURCES =
libneap_la_CPPFLAGS = $(AM_CPPFLAGS)
libneap_la_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden -fno-strict-aliasing \
	-fno-semantic-interposition -fno-plt
libneap_la_LIBADD = $(NEAP_LIBS)
EXTRA_libneap_la_DEPENDENCIES = abi/neap.map
EXTRA_DIST += abi/neap.map

# nodelete: a thread that has used mimalloc crashes on exit if mimalloc was unloaded first.
# Bsymbolic-functions: the library's calls to its own public functions are direct.
libneap_la_LDFLAGS = -version-info $(NEAP_SO_VERSION) -Wl,-z,nodelete -Wl,-Bsymbolic-functions \
	-Wl,--version-script=$(srcdir)/abi/neap.map

if ENABLE_SHARED
# Has Libtool compile each file once, as PIC, for both libraries.
libneap_la_CPPFLAGS += -shared
endif

pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = abi/neap.pc

if ENABLE_STATIC
# Hidden visibility does not hide a name from a static link. So the archive that is installed
# holds the whole library as one object, in which every hidden name is local. Libtool's own
# archive keeps them, for tests that link with -static to reach the internals.
noinst_DATA += abi/libneap.a
CLEANFILES += abi/libneap.a abi/neap.o
noinst_LTLIBRARIES += gc/libstandin.la
gc_libstandin_la_SOURCES = gc/os/archive_allocator.c
gc_libstandin_la_CFLAGS = $(libneap_la_CFLAGS)

abi/libneap.a: libneap.la gc/libstandin.la
	$(AM_V_GEN)$(CC) $(CFLAGS) $(RELOCATABLE_FLAGS) -r -nostdlib -o abi/neap.o \
		-Wl,--whole-archive .libs/libneap.a gc/.libs/libstandin.a -Wl,--no-whole-archive
	$(AM_V_at)$(OBJCOPY) --localize-hidden abi/neap.o
	$(AM_V_at)rm -f $@ && $(AR) crs $@ abi/neap.o

endif

# Libtool would also have its own users link mimalloc directly.
install-exec-hook:
	$(SED) -i '/^dependency_libs=/s/ -lmimalloc//' '$(DESTDIR)$(libdir)/libneap.la'
if ENABLE_STATIC
	$(INSTALL_DATA) abi/libneap.a '$(DESTDIR)$(libdir)/libneap.a'
endif
