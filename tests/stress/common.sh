# What the tests of neap-stress share. Each runs in a scratch folder.
# shellcheck shell=sh disable=SC2154

unset NEAP_OPTIONS
stress=$abs_builddir/neap-stress
work=$(mktemp -d)
trap 'cd / && rm -rf "$work"' EXIT
cd "$work" || exit 99
count=0

# check TITLE COMMAND...: one line of TAP, with the last output if it fails.
check() {
    count=$((count + 1))
    title=$1
    shift
    : >out
    if "$@"; then
        echo "ok $count - $title"
    else
        echo "not ok $count - $title"
        sed 's/^/# /' out
    fi
}

# says STATUS PATTERN ARGUMENT...: whether neap-stress exits with STATUS and prints PATTERN.
says() {
    wanted=$1
    pattern=$2
    shift 2
    "$stress" "$@" >out 2>&1
    test $? -eq "$wanted" && grep -q -e "$pattern" out
}

finish() {
    echo "1..$count"
}
