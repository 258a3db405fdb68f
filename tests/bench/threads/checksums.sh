#!/bin/sh
# A short run of every threaded benchmark, which fails unless the collectors' checksums agree.
collectors=neap
case ${BENCH_BACKENDS:?run it with make check} in *libgc*) collectors=neap,libgc ;; esac
exec "${PYTHON:-python3}" "${srcdir:?}/tests/bench/threads/compare.py" \
    --collectors $collectors --also other=tests/bench/threads/run-neap --size 8 --scale 0.02
