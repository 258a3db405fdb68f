#!/bin/sh
# Counts the instructions of a thin frame and of a fiber switch: instructions.sh PROGRAM
set -eu

program=$1
times=20000
command -v valgrind >/dev/null || {
    echo "counting instructions needs valgrind" >&2
    exit 1
}
profile=$(mktemp)
trap 'rm -f "$profile"' EXIT

count() {
    valgrind --quiet --tool=callgrind --toggle-collect=repeat --callgrind-out-file="$profile" \
        "$program" "$1" $times
    sed -n 's/^totals: //p' "$profile"
}

# report TITLE OPERATION TARGET
report() {
    with=$(count "$2")
    without=$(count "no-$2")
    printf '%-54s %9s %5d\n' "$1" "$3" $(((with - without + times / 2) / times))
}

printf '\n%-54s %9s %5s\n' instructions target count
report "a thin frame that resets, entry to exit" frame "about 20"
report "a fiber switch" switch "under 100"
