// The workloads, and what passes between the driver and the program that runs one of them.

#ifndef BENCH_CATALOGUE_H
#define BENCH_CATALOGUE_H

typedef enum Group {
    GROUP_TYPICAL, // the six that the headline figure is taken over
    GROUP_UNKIND,  // most of what they allocate outlives its frame
    GROUP_FEATURE, // one feature of a collector, so there is no hand-freed version
} Group;

// X(name, group); workloads/ defines run_NAME for each.
#define ALLOCATION_WORKLOADS(X)                                                                    \
    X(trees, GROUP_TYPICAL)                                                                        \
    X(topdown, GROUP_TYPICAL)                                                                      \
    X(requests, GROUP_TYPICAL)                                                                     \
    X(survivors, GROUP_TYPICAL)                                                                    \
    X(trie, GROUP_TYPICAL)                                                                         \
    X(lists, GROUP_TYPICAL)                                                                        \
    X(compiler, GROUP_UNKIND)                                                                      \
    X(graph, GROUP_UNKIND)                                                                         \
    X(splay, GROUP_UNKIND)

#define FEATURE_WORKLOADS(X)                                                                       \
    X(weak, GROUP_FEATURE)                                                                         \
    X(finalizers, GROUP_FEATURE)                                                                   \
    X(large, GROUP_FEATURE)                                                                        \
    X(creation, GROUP_FEATURE)

// Settings of a peer that help on some workloads and hurt on others. The driver tries each.
typedef enum Tuning {
    TUNING_PREGROW = 1,    // libgc: take the whole limit at the start, and never give it back
    TUNING_PARALLEL = 2,   // libgc: mark on every core
    TUNING_HUGE_PAGES = 4, // mimalloc
} Tuning;

// A runner is called as `RUNNER WORKLOAD LIMIT SCALE SIZE TUNINGS` and prints one line: the
// checksum, the seconds taken, the peak resident bytes and (census alone) the peak live bytes.
// This name in place of a workload's makes no heap, so that the process itself can be weighed.
#define EMPTY_WORKLOAD "empty"

// The exit status of a peer that finished, but only by being let past its limit.
enum {
    EXIT_OVER_LIMIT = 3
};

#endif
