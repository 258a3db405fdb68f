#!/bin/sh
# Builds and runs clients against the installed files alone. `make installcheck` sets the
# variables; libdir and includedir already have DESTDIR in front.
# shellcheck disable=SC2086,SC2154
set -eu

here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# check TITLE COMMAND...
check() {
    title=$1
    shift
    if "$@"; then
        echo "PASS: $title"
    else
        echo "FAIL: $title"
        exit 1
    fi
}

package() {
    PKG_CONFIG_PATH=$libdir/pkgconfig PKG_CONFIG_SYSROOT_DIR=$DESTDIR $PKG_CONFIG "$@" neap
}

cflags="$(package --cflags) -O2 -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Werror"
c="$CC -std=c11 $cflags -x c"
cxx="$CXX -std=c++17 $cflags -x c++"
shared_libs="$(package --libs) -Wl,-rpath,$libdir"
static_libs=$(package --libs --static | sed 's/-lneap/-l:libneap.a/')

headers_stand_alone() {
    for header in "$includedir"/neap/*.h; do
        echo "#include <neap/${header##*/}>" >header.c
        $1 -fsyntax-only header.c || return 1
    done
}

# build_and_run COMPILER SOURCE LIBS ARGUMENT...
build_and_run() {
    compiler=$1 source=$2 libs=$3
    shift 3
    $compiler "$source" -x none -o program $libs -pthread && ./program "$@"
}

wordcount() {
    printf 'to be or\nnot to be to\n' >text
    build_and_run "$CC $(package --cflags)" "$here/../../examples/wordcount.c" "$1" text \
        >counts 2>report && [ "$(awk 'NR <= 2 { print $1, $2 }' counts | xargs)" = "3 to 2 be" ]
}

# check_linked KIND FILE LIBS
check_linked() {
    check "$1: it exports the headers' functions and no more" \
        $PYTHON "$here/abi.py" exports "$includedir" "$libdir/$2"
    check "$1: a C client" build_and_run "$c" "$here/client.c" "$3" "$VERSION"
    check "$1: a C++ client" build_and_run "$cxx" "$here/client.c" "$3" "$VERSION"
    check "$1: a C++ host is untouched" build_and_run "$cxx -DLINKED" "$here/host.cc" "$3"
    check "$1: examples/wordcount.c" wordcount "$3"
}

check "neap.pc has the version" [ "$(package --modversion)" = "$VERSION" ]
check "each header stands alone in C" headers_stand_alone "$c"
check "each header stands alone in C++" headers_stand_alone "$cxx"
if [ "$static" = yes ]; then
    check_linked static libneap.a "$static_libs"
fi
if [ "$shared" = yes ]; then
    check_linked shared libneap.so "$shared_libs"
    check "shared: a C++ host that loads and unloads it is untouched" \
        build_and_run "$cxx" "$here/host.cc" -ldl "$libdir/libneap.so"
    check "shared: Python's ctypes" $PYTHON "$here/client.py" "$libdir/libneap.so"
fi
