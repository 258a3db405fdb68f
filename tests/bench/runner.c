// Runs one workload on the backend that it was compiled for. catalogue.h gives the protocol.

#include "tests/bench/bench.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#if defined(BENCH_CENSUS)
Heap the_heap;
#endif

#if defined(BENCH_STEP)
static const int step = BENCH_STEP;
static const int most_markers = 2;
#elif defined(BENCH_LIBGC)
static const int step = 0;
static const int most_markers = 2;
#else
static const int step = 0;
static const int most_markers = 0;
#endif

static WorkloadFunction *workload_named(const char *wanted) {
#define MATCH_WORKLOAD(name, group)                                                                \
    if (strcmp(wanted, #name) == 0) {                                                              \
        return run_##name;                                                                         \
    }
    WORKLOADS(MATCH_WORKLOAD)
    errx(EXIT_NO_WORKLOAD, "no workload is named '%s'", wanted);
}

int main(int argc, char **argv) {
    if (argc != 6) {
        errx(EXIT_FAILURE, "usage: %s WORKLOAD LIMIT SCALE SIZE SETTINGS", argv[0]);
    }
    Marking marking = {0};
    Parameters parameters = {.limit = strtoull(argv[2], NULL, 10),
                             .scale = strtod(argv[3], NULL),
                             .size = strtod(argv[4], NULL),
                             .marking = &marking};
    unsigned settings = (unsigned)strtoul(argv[5], NULL, 10);

    uint64_t checksum = 0;
    uint64_t nanoseconds = 0;
    Account account = {0};
    if (strcmp(argv[1], EMPTY_WORKLOAD) != 0) {
        WorkloadFunction *workload = workload_named(argv[1]);
        uint64_t start = now();
        Heap *heap = heap_open(parameters.limit, settings);
        checksum = workload(heap, parameters);
        nanoseconds = now() - start;
        account = heap_account(heap);
    }
    if (marking.objects != 0) {
        nanoseconds = account.collecting = marking.nanoseconds;
    }

    printf("%016" PRIx64 " %.9f %zu %zu %.9f %zu %d %d\n", checksum, (double)nanoseconds * 1e-9,
           peak_resident(), account.peak_live, (double)account.collecting * 1e-9, marking.objects,
           step, most_markers);
    int status = account.over_limit ? EXIT_OVER_LIMIT : EXIT_SUCCESS;
    // What is still live is left to the system, which a leak checker at exit would report.
    _exit(fflush(stdout) == 0 ? status : EXIT_FAILURE);
}
