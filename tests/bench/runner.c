// Runs one workload on the backend that it was compiled for. catalogue.h gives the protocol.

#include "tests/bench/bench.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#if defined(BENCH_LIBGC) || defined(BENCH_CENSUS)
Heap the_heap;
#endif

static WorkloadFunction *workload_named(const char *wanted) {
#define MATCH_WORKLOAD(name, group)                                                                \
    if (strcmp(wanted, #name) == 0) {                                                              \
        return run_##name;                                                                         \
    }
    ALLOCATION_WORKLOADS(MATCH_WORKLOAD)
#if !FREES_BY_HAND
    FEATURE_WORKLOADS(MATCH_WORKLOAD)
#endif
    errx(EXIT_FAILURE, "no workload is named '%s'", wanted);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

// getrusage's figure would include the driver's memory, which it keeps across exec.
static size_t peak_resident(void) {
    FILE *status = fopen("/proc/self/status", "r");
    static const char key[] = "VmHWM:";
    char line[256];
    while (status != NULL && fgets(line, sizeof line, status) != NULL) {
        if (strncmp(line, key, strlen(key)) == 0) {
            fclose(status);
            return strtoull(line + strlen(key), NULL, 10) * 1024;
        }
    }
    errx(EXIT_FAILURE, "/proc/self/status has no %s", key);
}

int main(int argc, char **argv) {
    if (argc != 6) {
        errx(EXIT_FAILURE, "usage: %s WORKLOAD LIMIT SCALE SIZE TUNINGS", argv[0]);
    }
    size_t limit = strtoull(argv[2], NULL, 10);
    Parameters parameters = {.scale = strtod(argv[3], NULL), .size = strtod(argv[4], NULL)};
    unsigned tunings = (unsigned)strtoul(argv[5], NULL, 10);

    uint64_t checksum = 0;
    double start = now();
    if (strcmp(argv[1], EMPTY_WORKLOAD) != 0) {
        checksum = workload_named(argv[1])(heap_open(limit, tunings), parameters);
    }
    double seconds = now() - start;

    size_t live = 0;
    int status = EXIT_SUCCESS;
#if defined(BENCH_CENSUS)
    live = the_heap.peak;
#elif defined(BENCH_LIBGC)
    status = the_heap.over_limit ? EXIT_OVER_LIMIT : EXIT_SUCCESS;
#endif
    printf("%016" PRIx64 " %.9f %zu %zu\n", checksum, seconds, peak_resident(), live);
    // What is still live is left to the system, which a leak checker at exit would report.
    _exit(fflush(stdout) == 0 ? status : EXIT_FAILURE);
}
