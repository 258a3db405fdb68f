dnl Compiler options that look for faults: warnings and sanitizers.

dnl NEAP_WARNINGS: sets WARN_CFLAGS, and WERROR_CFLAGS under --enable-werror.
AC_DEFUN([NEAP_WARNINGS], [
AC_ARG_ENABLE([werror],
  [AS_HELP_STRING([--enable-werror], [treat warnings as errors, except in the tests])])
WARN_CFLAGS="-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes \
-Wold-style-definition -Wpointer-arith -Wwrite-strings -Wundef -Wvla -Wimplicit-fallthrough \
-Wformat=2 -Wno-format-nonliteral -Werror=implicit-function-declaration"
AS_IF([test "$enable_werror" = yes], [WERROR_CFLAGS=-Werror])
AC_SUBST([WARN_CFLAGS])
AC_SUBST([WERROR_CFLAGS])
])

dnl NEAP_SANITIZERS: sets SANITIZER_FLAGS, for compiling and for linking.
AC_DEFUN([NEAP_SANITIZERS], [
AC_ARG_ENABLE([sanitizers],
  [AS_HELP_STRING([--enable-sanitizers@<:@=LIST@:>@],
    [build with -fsanitize=LIST (address,undefined if omitted); implies --without-mimalloc])],
  [], [enable_sanitizers=no])
AS_IF([test "$enable_sanitizers" = yes], [enable_sanitizers=address,undefined])
AS_IF([test "$enable_sanitizers" != no], [
  SANITIZER_FLAGS="-g -fsanitize=$enable_sanitizers -fno-sanitize-recover=all"
  SANITIZER_FLAGS="$SANITIZER_FLAGS -fno-omit-frame-pointer"
  neap_saved_CFLAGS=$CFLAGS
  CFLAGS="$CFLAGS $SANITIZER_FLAGS"
  AC_LINK_IFELSE([AC_LANG_PROGRAM()], [],
    [AC_MSG_ERROR([$CC cannot link a program with -fsanitize=$enable_sanitizers])])
  CFLAGS=$neap_saved_CFLAGS
  dnl The sanitizers cannot see into mimalloc's blocks.
  : "${with_mimalloc=no}"
])
AC_SUBST([SANITIZER_FLAGS])
AM_CONDITIONAL([SANITIZED], [test "$enable_sanitizers" != no])
])
