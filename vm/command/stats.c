/* The report of --gc-stats. */
#include "vm/command/command.h"

#include <inttypes.h>

static double mebibytes(uint64_t bytes) {
    return (double)bytes / (1 << 20);
}

static void print_share(FILE *stream, const char *label, uint64_t bytes, uint64_t allocated) {
    fprintf(stream, "%-28s%10.2f MiB %5.1f%%\n", label, mebibytes(bytes),
            allocated > 0 ? 100 * (double)bytes / (double)allocated : 0);
}

void stats_report(Vm *vm, FILE *stream) {
    const neap_stats stats = neap_heap_stats(vm->mutator);
    const uint64_t all = stats.bytes_allocated;
    fflush(stdout);
    fprintf(stream, "%-28s%10.2f MiB\n", "allocated", mebibytes(all));
    print_share(stream, "given back at boundaries", stats.bytes_reset + stats.bytes_evacuated, all);
    print_share(stream, "  by resets", stats.bytes_reset, all);
    print_share(stream, "  by evacuations", stats.bytes_evacuated, all);
    print_share(stream, "given back by collections", stats.bytes_collected, all);
    print_share(stream, "copied", stats.bytes_copied, all);
    print_share(stream, "  to the stable space", stats.bytes_promoted, all);
    fprintf(stream, "%-28s%10.2f MiB\n", "peak footprint", mebibytes(stats.peak_footprint));
    fprintf(stream,
            "%" PRIu64 " minor and %" PRIu64 " full collections took %.1f ms; "
            "the longest pause was %.1f ms\n",
            stats.minor_collections, stats.full_collections,
            (double)stats.collection_nanoseconds / 1e6,
            (double)stats.longest_pause_nanoseconds / 1e6);
}
