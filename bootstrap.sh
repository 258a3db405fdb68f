#!/bin/sh
# From a fresh checkout to a running program, in _build/.
set -eu

usage() {
    cat <<'END'
Usage: ./bootstrap.sh COMMAND
  demo [FILE]       install under _build/prefix, count FILE's words with examples/wordcount.c,
                    and run examples/requests.lua
  check             build, and run the tests
  bench             build, and run the benchmarks
  setup [PACKAGE]   install the Debian packages that the tests need, and any that are named

Missing packages are installed with apt-get when that needs no password, and named otherwise.
CONFIGURE_FLAGS is passed to configure, and BUILD_DIR replaces _build.
END
}

build_packages="gcc libc6-dev make binutils autoconf automake libtool pkg-config \
libmimalloc-dev libunwind-dev"
test_packages="g++ python3 libcriterion-dev libgc-dev lua5.4 lua-filesystem lua-lpeg lua-socket \
libedit2"
bench_packages="libgc-dev valgrind python3 time lua5.4 luajit"

source_dir=$(cd "$(dirname "$0")" && pwd)
build_dir=${BUILD_DIR:-$source_dir/_build}
case $build_dir in /*) ;; *) build_dir=$PWD/$build_dir ;; esac
prefix=$build_dir/prefix
jobs=$(nproc)

die() {
    echo "bootstrap.sh: $*" >&2
    exit 1
}

# need PACKAGE...
need() {
    if ! command -v dpkg-query >/dev/null; then
        echo "bootstrap.sh: not Debian; assuming the equivalents of: $*" >&2
        return
    fi
    missing=
    for package; do
        dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
            missing="$missing $package"
    done
    [ -n "$missing" ] || return 0
    advice="as root, run: apt-get update; apt-get install$missing"
    as_root=
    if [ "$(id -u)" != 0 ]; then
        sudo -n true 2>/dev/null || die "packages are missing; $advice"
        as_root="sudo -n"
    fi
    # One unreachable source fails the update, though the others may have all that is needed.
    $as_root apt-get update -qq >&2 || true
    # shellcheck disable=SC2086
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        $missing >&2 || die "could not install the missing packages; $advice"
}

# Configures when the options or the packages have changed, then builds. All output goes to stderr.
build() {
    [ -x "$source_dir/configure" ] || autoreconf --install "$source_dir"
    mkdir -p "$build_dir"
    cd "$build_dir"
    settings="$source_dir ${CONFIGURE_FLAGS:-} $(pkg-config --modversion criterion 2>&1 || true)"
    settings="$settings $(pkg-config --modversion bdw-gc 2>&1 || true)"
    if [ ! -f Makefile ] || [ "$settings" != "$(cat bootstrap.settings 2>/dev/null)" ]; then
        [ ! -f Makefile ] || make -s clean
        # shellcheck disable=SC2086
        "$source_dir/configure" --quiet --prefix="$prefix" ${CONFIGURE_FLAGS:-}
        echo "$settings" >bootstrap.settings
    fi
    make -s -j"$jobs"
} >&2

demo() {
    text=${1:-$source_dir/README.md}
    [ -r "$text" ] || die "cannot read $text"
    (build && make -s install >/dev/null)
    flags=$(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs neap)
    # shellcheck disable=SC2086
    ${CC:-cc} -O2 -o "$build_dir/wordcount" "$source_dir/examples/wordcount.c" $flags
    printf '\n$ wordcount %s\n' "${text##*/}"
    LD_LIBRARY_PATH=$prefix/lib "$build_dir/wordcount" "$text"
    printf '\n$ neap-lua --gc-stats examples/requests.lua\n'
    "$prefix/bin/neap-lua" --gc-stats "$source_dir/examples/requests.lua" 2>&1
}

command=${1:-}
[ $# = 0 ] || shift
# shellcheck disable=SC2086
case $command in
demo)
    need $build_packages
    demo "$@"
    ;;
check)
    need $build_packages $test_packages
    build
    make -s -j"$jobs" check VERBOSE=1
    ;;
bench)
    need $build_packages $bench_packages
    build
    make -s bench
    ;;
setup)
    need $build_packages $test_packages "$@"
    ;;
-h | --help | help)
    usage
    ;;
*)
    usage >&2
    exit 2
    ;;
esac
