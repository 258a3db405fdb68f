/* Mappings and the C allocator.
 *
 * A reservation refuses huge pages except while os_populate_huge asks for them. Otherwise one
 * written byte, or the kernel's background merging, could make 2 MiB resident behind the back of
 * the heap's limit. */
#include "config.h"

#include "gc/os/os.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#ifdef HAVE_MIMALLOC
#include <mimalloc.h>
#endif

static uintptr_t page_mask(void) {
    return (uintptr_t)getpagesize() - 1;
}

char *os_reserve(size_t bytes) {
    const size_t padded = bytes + HUGE_PAGE_BYTES;
    char *const mapped =
        mmap(NULL, padded, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapped == MAP_FAILED) {
        return NULL;
    }
    const size_t before = -(uintptr_t)mapped % HUGE_PAGE_BYTES;
    if (before != 0) {
        munmap(mapped, before);
    }
    munmap(mapped + before + bytes, HUGE_PAGE_BYTES - before);
    madvise(mapped + before, bytes, MADV_NOHUGEPAGE);
    return mapped + before;
}

void os_unreserve(char *start, size_t bytes) {
    munmap(start, bytes);
}

bool os_open(char *start, size_t bytes) {
    const size_t before = (uintptr_t)start & page_mask();
    return mprotect(start - before, bytes + before, PROT_READ | PROT_WRITE) == 0;
}

size_t os_release(char *start, size_t bytes) {
    const uintptr_t first = ((uintptr_t)start + page_mask()) & ~page_mask();
    const uintptr_t end = ((uintptr_t)start + bytes) & ~page_mask();
    if (first >= end) {
        return 0;
    }
    /* Locked memory cannot be given back, but must still read as zero. */
    if (madvise((void *)first, end - first, MADV_DONTNEED) != 0) {
        __builtin_memset((void *)first, 0, end - first);
    }
    return end - first;
}

void os_populate_huge(char *start, size_t bytes) {
    if (madvise(start, bytes, MADV_HUGEPAGE) != 0) {
        return;
    }
    for (size_t at = 0; at < bytes; at += HUGE_PAGE_BYTES) {
        *(volatile char *)(start + at) = 0;
    }
    madvise(start, bytes, MADV_NOHUGEPAGE);
}

#ifdef HAVE_MIMALLOC

void *os_reallocate(void *block, size_t bytes) {
    if (bytes == 0) {
        mi_free(block);
        return NULL;
    }
    return mi_realloc(block, bytes);
}

void os_allocator_trim(void) {
    mi_collect(true);
}

#else

void *os_reallocate(void *block, size_t bytes) {
    if (bytes == 0) {
        free(block);
        return NULL;
    }
    return realloc(block, bytes);
}

/* The C library unmaps large blocks as they are freed, and the rest of its heap is the host's. */
void os_allocator_trim(void) {
}

#endif

uint64_t os_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}
