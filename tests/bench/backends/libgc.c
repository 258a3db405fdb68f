// libgc's state, and its huge pages.
//
// libgc has no setting for them, and grows by mappings of which many are too small to hold one. So
// this program defines mmap, which libgc then calls, and cuts those mappings from one region. The C
// library's own mappings do not come here.

#ifndef BENCH_LIBGC
#define BENCH_LIBGC
#endif

#include "tests/bench/bench.h"

#include <errno.h>
#include <sys/syscall.h>

Heap the_heap;
Region huge_region;

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved
void *mmap(void *address, size_t bytes, int protection, int flags, int file, off_t offset) {
    if (huge_region.top == NULL || (flags & (MAP_FIXED | MAP_ANONYMOUS)) != MAP_ANONYMOUS) {
        return (void *)syscall(SYS_mmap, address, bytes, protection, flags, file, offset);
    }
    // libgc asks for whole pages, and holds its lock.
    if (bytes > (size_t)(huge_region.end - huge_region.top)) {
        errno = ENOMEM;
        return MAP_FAILED;
    }
    huge_region.top += bytes;
    return huge_region.top - bytes;
}
