# How libneap is compiled, linked and installed. Its sources are listed in gc/local.mk.

lib_LTLIBRARIES += libneap.la
libneap_la_SOURCES =
libneap_la_CPPFLAGS = $(AM_CPPFLAGS)
libneap_la_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden -fno-strict-aliasing \
	-fno-semantic-interposition -fno-plt
libneap_la_LIBADD = $(NEAP_LIBS)
EXTRA_libneap_la_DEPENDENCIES = abi/neap.map
EXTRA_DIST += abi/neap.map

# nodelete: the signal handlers of the checks stay installed.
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
# Hidden visibility does not hide a name from a static link. So an archive that is installed
# holds the whole library as one object, in which every hidden name is local. Libtool's own
# archive keeps them, for tests that link with -static to reach the internals.
# It has no mimalloc, which a program that is linked with -static could not load.
archives = abi/libneap.a abi/libneap-lua.a
noinst_DATA += $(archives)
CLEANFILES += $(archives) $(archives:.a=.o)

abi/libneap.a: libneap.la
abi/libneap-lua.a: libneap-lua.la
$(archives):
	$(AM_V_GEN)cp .libs/$(@F) $@.parts && $(AR) d $@.parts libneap_la-mimalloc.o
	$(AM_V_at)$(CC) $(CFLAGS) $(RELOCATABLE_FLAGS) -r -nostdlib -o $(@:.a=.o) \
		-Wl,--whole-archive,$@.parts,--no-whole-archive
	$(AM_V_at)$(OBJCOPY) --localize-hidden $(@:.a=.o)
	$(AM_V_at)rm -f $@ $@.parts && $(AR) crs $@ $(@:.a=.o)
endif

if HAVE_LIBUNWIND
# A client of the archive must link libgcc's unwinder before libunwind (see gc/base/linkage.c), and
# that has one name in a dynamic link and another under -static. With -lneap-unwind the linker
# itself picks one of these two scripts.
linkscriptdir = $(libdir)
linkscript_DATA = abi/libneap-unwind.so abi/libneap-unwind.a
CLEANFILES += $(linkscript_DATA)

abi/libneap-unwind.so: Makefile
	$(AM_V_GEN)echo '/* GNU ld script */ INPUT(-lgcc_s -lunwind)' >$@
abi/libneap-unwind.a: Makefile
	$(AM_V_GEN)echo '/* GNU ld script */ GROUP(-lgcc_eh) GROUP($(UNWIND_STATIC_LIBS))' >$@
endif

# Libtool's users link what pkg-config's do.
install-exec-hook:
	$(SED) -i "/^dependency_libs=/s/-lgcc_s -lunwind/-lneap-unwind/" '$(DESTDIR)$(libdir)/libneap.la'
if ENABLE_STATIC
	$(INSTALL_DATA) $(archives) '$(DESTDIR)$(libdir)'
endif
