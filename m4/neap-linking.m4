dnl What libneap links, and how it does so without changing its host.

dnl NEAP_OPTIONAL_LIBRARY(NAME, HEADER, LIBRARY, FUNCTION, DEBIAN-PACKAGE, HELP)
dnl Required unless --without-NAME is given, so that a build never degrades in silence.
dnl One that is absent is noted, for the caller to name all of them in one error.
AC_DEFUN([NEAP_OPTIONAL_LIBRARY], [
AC_ARG_WITH([$1], [AS_HELP_STRING([--without-$1], [$6])], [], [with_$1=yes])
AS_IF([test "$with_$1" != no], [
  neap_found=no
  AC_CHECK_HEADER([$2], [AC_CHECK_LIB([$3], [$4], [neap_found=yes])])
  AS_IF([test "$neap_found" = no], [
    neap_missing_packages="$neap_missing_packages $5"
    neap_missing_options="$neap_missing_options --without-$1"
  ])
  AC_DEFINE([HAVE_]m4_toupper([$1]), [1], [Define to 1 to use $1.])
])
AM_CONDITIONAL([HAVE_]m4_toupper([$1]), [test "$with_$1" != no])
])

dnl NEAP_FIND_MIMALLOC: sets MIMALLOC_SONAME, by which gc/base/mimalloc.c loads what -lmimalloc links.
AC_DEFUN([NEAP_FIND_MIMALLOC], [
AC_MSG_CHECKING([for the shared library of mimalloc])
neap_saved_LIBS=$LIBS
LIBS="-lmimalloc $LIBS"
neap_soname=
AC_LINK_IFELSE([AC_LANG_CALL([], [mi_malloc])],
  [neap_soname=$($OBJDUMP -p conftest$EXEEXT | $SED -n 's/^ *NEEDED *\(libmimalloc.*\)/\1/p')])
LIBS=$neap_saved_LIBS
AC_MSG_RESULT([${neap_soname:-none}])
AS_IF([test -z "$neap_soname"],
  [AC_MSG_ERROR([mimalloc is not a shared library: install one, or configure --without-mimalloc])])
AC_DEFINE_UNQUOTED([MIMALLOC_SONAME], ["$neap_soname"], [The file name of mimalloc.])
AC_SUBST([MIMALLOC_SONAME], [$neap_soname])
])

dnl NEAP_LIBRARY_DEPENDENCIES: sets NEAP_LIBS, whose order matters (see gc/base/linkage.c), and what
dnl a client of the archive links in its place: NEAP_ARCHIVE_LIBS and UNWIND_STATIC_LIBS (see
dnl abi/library.mk).
AC_DEFUN([NEAP_LIBRARY_DEPENDENCIES], [
neap_missing_packages=
neap_missing_options=
NEAP_OPTIONAL_LIBRARY([libunwind], [libunwind.h], [unwind], [unw_backtrace], [libunwind-dev],
  [build without libunwind])
NEAP_OPTIONAL_LIBRARY([mimalloc], [mimalloc.h], [mimalloc], [mi_malloc], [libmimalloc-dev],
  [keep metadata in the C library's allocator, where memory checkers see it])
AS_IF([test -n "$neap_missing_packages"], [AC_MSG_ERROR([libraries are missing.
  Install them (on Debian:$neap_missing_packages),
  or configure with$neap_missing_options])])
AS_IF([test "$with_mimalloc" != no], [NEAP_FIND_MIMALLOC])
AC_SEARCH_LIBS([dlopen], [dl])
AC_SUBST([NEAP_LIBS], ["-lm -pthread"])
AC_SUBST([NEAP_ARCHIVE_LIBS], ["$NEAP_LIBS${LIBS:+ $LIBS}"])
AS_IF([test "$with_libunwind" != no], [
  NEAP_LIBS="-lgcc_s -lunwind $NEAP_LIBS"
  NEAP_ARCHIVE_LIBS="-lneap-unwind $NEAP_ARCHIVE_LIBS"
  UNWIND_STATIC_LIBS=$($PKG_CONFIG --static --libs-only-l libunwind 2>&AS_MESSAGE_LOG_FD) ||
    UNWIND_STATIC_LIBS=-lunwind
])
AC_SUBST([UNWIND_STATIC_LIBS])
])

dnl NEAP_ARCHIVE_TOOLS: what abi/library.mk needs to hide the static archive's internal names.
AC_DEFUN([NEAP_ARCHIVE_TOOLS], [
AC_CHECK_TOOL([OBJCOPY], [objcopy])
AS_IF([test "$enable_static" = yes && test -z "$OBJCOPY"],
  [AC_MSG_ERROR([objcopy was not found: install binutils, or configure --disable-static])])
dnl Under -flto, gcc's relocatable link has to be told to emit machine code.
neap_saved_CFLAGS=$CFLAGS
CFLAGS="$CFLAGS -flinker-output=nolto-rel"
AC_COMPILE_IFELSE([AC_LANG_PROGRAM()], [RELOCATABLE_FLAGS=-flinker-output=nolto-rel])
CFLAGS=$neap_saved_CFLAGS
AC_SUBST([RELOCATABLE_FLAGS])
AC_SUBST([enable_shared])
AC_SUBST([enable_static])
AM_CONDITIONAL([ENABLE_STATIC], [test "$enable_static" = yes])
AM_CONDITIONAL([ENABLE_SHARED], [test "$enable_shared" = yes])
])
