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

pkg_config() {
    PKG_CONFIG_PATH=$libdir/pkgconfig PKG_CONFIG_SYSROOT_DIR=$DESTDIR $PKG_CONFIG "$@"
}

package() {
    pkg_config "$@" neap
}

cflags="$(package --cflags) -O2 -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Werror"
c="$CC -std=c11 $cflags -x c"
cxx="$CXX -std=c++11 $cflags -x c++"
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

# keeps_allocator LIBS: an allocator that the host lists after them is the host's malloc.
keeps_allocator() {
    cat >allocator.c <<'END'
#include <stddef.h>
void *__libc_malloc(size_t bytes);
void *malloc(size_t bytes) { return bytes == 12345 ? NULL : __libc_malloc(bytes); }
END
    cat >user.c <<'END'
#include <neap/neap.h>
#include <stdlib.h>
int main(void) { return neap_heap_create(NULL, NULL) == NULL || malloc(12345) != NULL; }
END
    $CC -shared -fPIC allocator.c -o liballocator.so &&
        build_and_run "$c -fno-builtin" user.c "$1 -L. -Wl,-rpath,$work -lallocator"
}

has_native_stacks() {
    NEAP_OPTIONS=allocations=stacks,sample=8 wordcount "$1" && grep -q ';main;' stacks
}

lua_cflags=$(pkg_config --cflags neap-lua)

lua_archive_hides_its_names() {
    $NM --extern-only --defined-only "$libdir/libneap-lua.a" >names && grep -q ' lua_newstate$' names &&
        ! grep -E ' [A-Z] ' names | grep -vE ' (neap_)?lua'
}

lua_headers_stand_alone() {
    for header in lua.h lauxlib.h lualib.h ${2:-}; do
        printf '#include <%s>\n#ifndef NEAP_LUACONF_H\n#error not ours\n#endif\n' $header >header.c
        $1 $lua_cflags -fsyntax-only header.c || return 1
    done
}

# embed LIBS: one script fills its state, and the other goes on with a C module that links nothing.
embed() {
    cat >module.c <<'END'
#include <lauxlib.h>
int luaopen_module(lua_State *L) { return lua_pushfstring(L, "%s loaded", lua_tostring(L, 1)), 1; }
END
    echo 'say "one" coroutine.yield() package.cpath = "./?.so" say((require "module"))' >modest.lua
    echo 'say "two" local t = {} for i = 1, 1e6 do t[i] = ("x"):rep(99) .. i end' >greedy.lua
    $c $lua_cflags -shared -fPIC module.c -o module.so || return 1
    status=0
    build_and_run "$c $lua_cflags" "$here/../../examples/embed.c" "$1" modest.lua greedy.lua \
        >said 2>report || status=$?
    [ $status = 1 ] && grep -q 'greedy.lua failed: not enough memory' report &&
        [ "$(xargs <said)" = "modest.lua: one greedy.lua: two modest.lua: module loaded" ] && return
    cat said report
    return 1
}

# check_linked KIND FILE LIBS
check_linked() {
    check "$1: it exports the headers' functions and no more" \
        $PYTHON "$here/abi.py" exports "$includedir" "$libdir/$2"
    check "$1: a C client" build_and_run "$c" "$here/client.c" "$3" "$VERSION"
    check "$1: a C++ client" build_and_run "$cxx" "$here/client.c" "$3" "$VERSION"
    check "$1: a C++ host is untouched" build_and_run "$cxx -DLINKED" "$here/host.cc" "$3"
    check "$1: a C host's C++ plugin is untouched" \
        build_and_run "$c -DLINKED" "$here/plugin_host.c" "$3 -ldl" ./plugin.so
    check "$1: the host's allocator may come last" keeps_allocator "$3"
    check "$1: examples/wordcount.c" wordcount "$3"
}

check "neap.pc has the version" [ "$(package --modversion)" = "$VERSION" ]
check "each header stands alone in C" headers_stand_alone "$c"
check "each header stands alone in C++" headers_stand_alone "$cxx"
check "neap-lua.pc has the version" [ "$(pkg_config --modversion neap-lua)" = "$VERSION" ]
check "each Lua header stands alone in C" lua_headers_stand_alone "$c"
check "each Lua header stands alone in C++" lua_headers_stand_alone "$cxx" lua.hpp
$cxx -shared -fPIC "$here/plugin.cc" -o plugin.so -pthread
if [ "$static" = yes ]; then
    check_linked static libneap.a "$static_libs"
    check "static: libneap-lua shows only its API" lua_archive_hides_its_names
    check "static: examples/embed.c" embed "-Wl,-E -Wl,--whole-archive $libdir/libneap-lua.a \
        -Wl,--no-whole-archive $static_libs -lm"
    all_static="-static $(package --static --libs) -Wl,--fatal-warnings"
    check "-static: a C client" build_and_run "$c" "$here/client.c" "$all_static" "$VERSION"
    check "-static: C++ is untouched" \
        build_and_run "$cxx -DWHOLE_PROGRAM" "$here/plugin.cc" "$all_static"
    if [ -e "$libdir/libneap-unwind.a" ]; then
        check "-static: profiles have native stacks" has_native_stacks "$all_static"
        check "-Bstatic: C++ is untouched" build_and_run "$cxx -DWHOLE_PROGRAM" "$here/plugin.cc" \
            "$(package --libs-only-L) -no-pie -Wl,-Bstatic -lneap -lneap-unwind -Wl,-Bdynamic"
    fi
fi
if [ "$shared" = yes ]; then
    export MIMALLOC="$mimalloc"
    check_linked shared libneap.so "$shared_libs"
    check "shared: examples/embed.c" embed "$(pkg_config --libs neap-lua) -Wl,-rpath,$libdir"
    check "shared: a C++ host that loads and unloads it is untouched" \
        build_and_run "$cxx" "$here/host.cc" -ldl "$libdir/libneap.so"
    check "shared: a C host that loads it globally leaves its plugin untouched" \
        build_and_run "$c" "$here/plugin_host.c" -ldl ./plugin.so "$libdir/libneap.so"
    check "shared: Python's ctypes" $PYTHON "$here/client.py" "$libdir/libneap.so"
fi
