# make installcheck: clients built against the installed files alone.
# make abi-check, make abi-record: the binary interface against its record, abi/neap.abi.

EXTRA_DIST += \
	abi/neap.abi \
	tests/install/abi.py \
	tests/install/client.c \
	tests/install/client.py \
	tests/install/host.cc \
	tests/install/installcheck.sh \
	tests/install/plugin.cc \
	tests/install/plugin_host.c

install_test_tools = CC='$(CC)' CXX='$(CXX)' NM='$(NM)' PKG_CONFIG='$(PKG_CONFIG)' \
	PYTHON='$(PYTHON)'

installcheck-local:
	@$(install_test_tools) VERSION='$(VERSION)' DESTDIR='$(DESTDIR)' \
		libdir='$(DESTDIR)$(libdir)' includedir='$(DESTDIR)$(includedir)' \
		shared=$(enable_shared) static=$(enable_static) mimalloc=$(MIMALLOC_SONAME) \
		$(SHELL) $(srcdir)/tests/install/installcheck.sh

abi_tool = $(install_test_tools) $(PYTHON) $(srcdir)/tests/install/abi.py

.PHONY: abi-check abi-record
abi-check: libneap.la
	@$(abi_tool) exports $(srcdir)/abi .libs/libneap.so
	@$(abi_tool) check $(srcdir)/abi $(srcdir)/abi/neap.abi

abi-record:
	@$(abi_tool) record $(srcdir)/abi $(srcdir)/abi/neap.abi $(srcdir)/NEWS

.PHONY: lint-host
lint-variants: lint-host
lint-host:
	@$(CLANG_TIDY) --quiet $(srcdir)/tests/install/host.cc $(srcdir)/tests/install/plugin.cc -- \
		-std=c++17 $(tidy_flags)
