AC_PREREQ([2.69])
AC_INIT([Neap], [0.2.0], [], [neap])
AC_CONFIG_SRCDIR([abi/neap.pc.in])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_HEADERS([config.h])
AC_REQUIRE_AUX_FILE([tap-driver.sh])

dnl The fragments use GNU make's pattern-specific variables and functions.
AM_INIT_AUTOMAKE([1.15 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_CXX
AC_PROG_AWK
AM_PROG_AR
LT_INIT
PKG_PROG_PKG_CONFIG

dnl Libtool's current:revision:age.
AC_SUBST([NEAP_SO_VERSION], [1:0:0])

AC_CHECK_SIZEOF([void *])
AS_IF([test "$ac_cv_sizeof_void_p" != 8], [AC_MSG_ERROR([Neap needs a 64-bit target])])

NEAP_WARNINGS
NEAP_SANITIZERS
NEAP_LIBRARY_DEPENDENCIES
NEAP_ARCHIVE_TOOLS

AC_ARG_ENABLE([jit], [AS_HELP_STRING([--disable-jit], [build neap-lua as an interpreter alone])],
  [], [enable_jit=yes])
AS_CASE([$host], [x86_64-*-linux*], [], [enable_jit=no])
AS_IF([test "$enable_jit" = yes], [AC_DEFINE([NEAP_LUA_JIT], [1], [Define to 1 to build the JIT.])])
AM_CONDITIONAL([ENABLE_JIT], [test "$enable_jit" = yes])

dnl Debian keeps Lua's C modules in a folder of this name.
multiarch=$($CC -print-multiarch 2>/dev/null)
AS_IF([test -n "$multiarch"],
  [AC_DEFINE_UNQUOTED([NEAP_MULTIARCH], ["$multiarch"], [The host's name among /usr/lib's folders.])])

AC_ARG_ENABLE([assertions],
  [AS_HELP_STRING([--enable-assertions], [stop at an invariant of the library that does not hold])])
AS_IF([test "$enable_assertions" = yes], [CPPFLAGS="$CPPFLAGS -DNEAP_ASSERTIONS"])

dnl Tests and benchmarks. None of these is needed to build and install.
PKG_CHECK_MODULES([CRITERION], [criterion >= 2.4], [have_criterion=yes], [have_criterion=no])
AM_CONDITIONAL([HAVE_CRITERION], [test "$have_criterion" = yes])
PKG_CHECK_MODULES([LIBGC], [bdw-gc >= 8], [have_libgc=yes], [have_libgc=no])
AM_CONDITIONAL([HAVE_LIBGC], [test "$have_libgc" = yes])
AC_CHECK_PROGS([PYTHON], [python3], [python3])
AC_CHECK_PROGS([CLANG_FORMAT], [clang-format-14 clang-format], [clang-format])
AC_CHECK_PROGS([CLANG_TIDY], [clang-tidy-14 clang-tidy], [clang-tidy])

AC_CONFIG_FILES([Makefile abi/neap.pc vm/neap-lua.pc])
AC_OUTPUT

AC_MSG_NOTICE([Neap $PACKAGE_VERSION
  prefix:      $prefix
  compiler:    $CC $CFLAGS
  mimalloc:    $with_mimalloc
  libunwind:   $with_libunwind
  jit:         $enable_jit
  sanitizers:  $enable_sanitizers
  make check:  $have_criterion (needs Criterion)
  make bench:  $have_libgc (needs libgc)])
