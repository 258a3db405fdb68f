#!/bin/sh
# Runs the Lua tests in one mode, and prints TAP.
#
#   run.sh [-s] [-g SEEDS] [OPTION...]
#
# Each OPTION is passed to neap-lua, and NEAP_OPTIONS is inherited. -s says that the mode is slow,
# so that tests use small sizes. -g compares that many generated programs with lua5.4.
# A mode is a .tap file beside this one, listed in local.mk, that calls this script.
set -u
here=$(cd "$(dirname "$0")" && pwd)
lua=${NEAP_LUA:-${abs_builddir:-$PWD}/neap-lua}
seeds=0
while :; do
    case ${1:-} in
    -s) export NEAP_LUA_TEST_SLOW=1 ;;
    -g) seeds=$2 && shift ;;
    *) break ;;
    esac
    shift
done
unset LUA_INIT LUA_INIT_5_4 LUA_PATH_5_4
export LUA_PATH="$here/?.lua;$here/fuzz/?.lua"

count=0
# judge NAME COMMAND...
judge() {
    name=$1
    shift
    count=$((count + 1))
    if output=$(timeout 300 "$@" 2>&1 </dev/null); then
        echo "ok $count - $name"
    else
        echo "not ok $count - $name: exit status $?"
    fi
    [ -z "$output" ] || printf '%s\n' "$output" | sed 's/^/# /'
}

for test in "$here"/cases/*.lua; do
    judge "$(basename "$test" .lua)" "$lua" "$@" "$test"
done
if [ "$seeds" = 0 ]; then
    :
elif command -v lua5.4 >/dev/null; then
    judge "generated programs" lua5.4 "$here/fuzz/compare.lua" 1 "$seeds" "$lua" "$@"
else
    count=$((count + 1))
    echo "ok $count - generated programs # SKIP lua5.4 is not installed"
fi
echo "1..$count"
