#!/bin/sh
# A short run of every workload: each backend has to finish within its limit with the same checksum.
# Step 1's runner joins a second time, as one that was built elsewhere.
set -eu
backends="twins floor ${BENCH_BACKENDS:?run it with make check}"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

bench() {
    tests/bench/bench --quick --backends="$backends" --also=other=tests/bench/run-step1 "$@"
}

bench nine features --limits=2 --markers=1 --scale=0.05 --size=0.25
bench runtimes --limits=2 --markers=1 --scale=0.02 --size=0.25
bench nine runtimes marking --limits=none --scale=0.004 --size=0.01

# Runners that print fixed lines. Their checksum is that of `creation`, or a wrong one.
mock() {
    printf '#!/bin/sh\necho %s\n' "$2" >"$work/$1"
    chmod +x "$work/$1"
}
mock slow '1 1000 1048576 0'
mock wrong '2 1000 1048576 0'

# The short line is read, and a speed is the other's time over Neap's.
tests/bench/bench creation -q -k 1 -b step1 -a slow="$work/slow" >"$work/out"
awk '$1 == "creation" { ahead = $6 == 1000000 && $7 > 1; exit } END { exit !ahead }' "$work/out"

if tests/bench/bench creation -q -k 1 -b step1 -a wrong="$work/wrong" >/dev/null 2>"$work/out"; then
    echo "a wrong checksum was accepted" >&2
    exit 1
fi
grep 'creation on wrong: checksum' "$work/out"

# Every kind of the sweep runs, with small counts.
tests/bench/counts --quick >"$work/out"
grep '^threads  *2 ' "$work/out"
