// One range of addresses for a peer's whole heap, so that all of it can have huge pages.

#ifndef BENCH_BACKENDS_REGION_H
#define BENCH_BACKENDS_REGION_H

#include <sys/mman.h>
#include <unistd.h>

typedef struct Region {
    char *top;
    char *end;
} Region;

// As large as the machine's memory, of which it takes only what is touched.
static inline Region region_reserve(bool huge_pages) {
    const size_t huge_page = (size_t)2 << 20;
    size_t bytes = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    char *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) {
        err(EXIT_FAILURE, "reserving %zu bytes", bytes);
    }
    if (huge_pages && madvise(start, bytes, MADV_HUGEPAGE) != 0) {
        warn("asking for huge pages");
    }
    return (Region){start + -(uintptr_t)start % huge_page, start + bytes};
}

#endif
