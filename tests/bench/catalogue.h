// The workloads, and what passes between the driver and the program that runs one of them.

#ifndef BENCH_CATALOGUE_H
#define BENCH_CATALOGUE_H

typedef enum Group {
    GROUP_TYPICAL, // most of what they allocate dies young
    GROUP_UNKIND,  // most of what they allocate outlives its frame
    GROUP_RUNTIME, // objects and roots as the runtimes of dynamic languages have them
    GROUP_FEATURE, // one feature of a collector, so there is no hand-freed version
    GROUP_MARKING, // only full collections are timed
    GROUP_COUNT
} Group;

// X(name, group); workloads/ defines run_NAME for each. These can run with no collector, by
// resetting a pointer at the end of each frame.
#define FLOOR_WORKLOADS(X)                                                                         \
    X(trees, GROUP_TYPICAL)                                                                        \
    X(topdown, GROUP_TYPICAL)                                                                      \
    X(requests, GROUP_TYPICAL)                                                                     \
    X(lists, GROUP_TYPICAL)

// These can also be freed by hand.
#define ALLOCATION_WORKLOADS(X)                                                                    \
    FLOOR_WORKLOADS(X)                                                                             \
    X(survivors, GROUP_TYPICAL)                                                                    \
    X(trie, GROUP_TYPICAL)                                                                         \
    X(compiler, GROUP_UNKIND)                                                                      \
    X(graph, GROUP_UNKIND)                                                                         \
    X(splay, GROUP_UNKIND)                                                                         \
    X(plain, GROUP_RUNTIME)                                                                        \
    X(tagged, GROUP_RUNTIME)                                                                       \
    X(nanboxed, GROUP_RUNTIME)                                                                     \
    X(tailed, GROUP_RUNTIME)                                                                       \
    X(paired, GROUP_RUNTIME)                                                                       \
    X(traced, GROUP_RUNTIME)                                                                       \
    X(roots, GROUP_RUNTIME)                                                                        \
    X(explicit, GROUP_RUNTIME)

#define ALL_WORKLOADS(X)                                                                           \
    ALLOCATION_WORKLOADS(X)                                                                        \
    X(weak, GROUP_FEATURE)                                                                         \
    X(finalizers, GROUP_FEATURE)                                                                   \
    X(large, GROUP_FEATURE)                                                                        \
    X(creation, GROUP_FEATURE)                                                                     \
    X(mark_plain, GROUP_MARKING)                                                                   \
    X(mark_tagged, GROUP_MARKING)                                                                  \
    X(mark_nanboxed, GROUP_MARKING)                                                                \
    X(mark_tailed, GROUP_MARKING)                                                                  \
    X(mark_paired, GROUP_MARKING)                                                                  \
    X(mark_traced, GROUP_MARKING)                                                                  \
    X(mark_plain_cold, GROUP_MARKING)                                                              \
    X(mark_tagged_cold, GROUP_MARKING)                                                             \
    X(mark_nanboxed_cold, GROUP_MARKING)                                                           \
    X(mark_tailed_cold, GROUP_MARKING)                                                             \
    X(mark_paired_cold, GROUP_MARKING)                                                             \
    X(mark_traced_cold, GROUP_MARKING)                                                             \
    X(mark_gib, GROUP_MARKING)

// How a runner sets its heap up. The row decides the markers. The others help a peer on some
// workloads and hurt it on others, so the driver tries each.
typedef enum Setting {
    SETTING_PREGROW = 1, // libgc: take the whole limit at the start, and never give it back
    SETTING_TWO_MARKERS = 2,
    SETTING_HUGE_PAGES = 4, // Neap asks for them itself
} Setting;

// A runner is called as `RUNNER WORKLOAD LIMIT SCALE SIZE SETTINGS` and prints one line:
//
//   CHECKSUM SECONDS RESIDENT LIVE COLLECTING OBJECTS STEP MARKERS
//
// RESIDENT and LIVE are peaks, in bytes, and only the census measures LIVE. COLLECTING is the part
// of SECONDS that collections took. OBJECTS is how many a marking workload marked in SECONDS. STEP
// is Neap's, and MARKERS is the most that the runner can use. What does not apply is zero, and a
// line may end after LIVE.
//
// This name in place of a workload's makes no heap, so that the process itself can be weighed.
#define EMPTY_WORKLOAD "empty"

enum {
    EXIT_OVER_LIMIT = 3,  // a peer finished, but only by being let past its limit
    EXIT_NO_WORKLOAD = 4, // the runner does not have that workload
};

#endif
