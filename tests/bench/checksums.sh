#!/bin/sh
# A short run of every workload: each backend has to finish within its limit with the same checksum.
exec tests/bench/bench --backends="twins ${BENCH_BACKENDS:?run it with make check}" --limits=2 \
    --scale=0.05 --size=0.25 --repetitions=1
