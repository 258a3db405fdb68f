# shellcheck shell=sh
# Sourced by the scripts that print TAP. It gives each a scratch folder, $work.

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
tests_run=0

# check DESCRIPTION COMMAND...: one test, whose output is shown if the command fails.
check() {
    description=$1
    shift
    tests_run=$((tests_run + 1))
    if "$@" >"$work/check.log" 2>&1; then
        echo "ok $tests_run - $description"
    else
        echo "not ok $tests_run - $description"
        sed 's/^/# /' "$work/check.log"
    fi
}

# skip DESCRIPTION REASON
skip() {
    tests_run=$((tests_run + 1))
    echo "ok $tests_run - $1 # SKIP $2"
}

finish() {
    echo "1..$tests_run"
}
