/* Mappings and the C allocator.
 *
 * A reservation refuses huge pages except while they are asked for. Otherwise one
 * written byte, or the kernel's background merging, could make 2 MiB resident behind the back of
 * the heap's limit. */
#include "gc/base/bits.h"
#include "gc/base/os.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

/* Linux 5.14's MADV_POPULATE_WRITE and 6.1's MADV_COLLAPSE, which not all C libraries name. */
#define ADVICE_POPULATE 23
#define ADVICE_COLLAPSE 25

size_t os_page_bytes(void) {
    return (size_t)getpagesize();
}

/* Narrows a range to the pages that lie wholly in it, and returns their size. */
static size_t whole_pages(char **start, size_t bytes) {
    const size_t before = -(uintptr_t)*start % os_page_bytes();
    *start += before;
    return size_less(bytes, before) & -os_page_bytes();
}

void os_close(char *start, size_t bytes) {
    bytes = whole_pages(&start, bytes);
    if (bytes != 0) {
        mprotect(start, bytes, PROT_NONE);
    }
}

size_t os_release(char *start, size_t bytes) {
    bytes = whole_pages(&start, bytes);
    /* Locked memory cannot be given back, but must still read as zero. */
    if (bytes != 0 && madvise(start, bytes, MADV_DONTNEED) != 0 && errno == EINVAL) {
        __builtin_memset(start, 0, bytes);
    }
    return bytes;
}

void os_populate(char *start, size_t bytes) {
    bytes = whole_pages(&start, bytes);
    if (bytes != 0) {
        madvise(start, bytes, ADVICE_POPULATE);
    }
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

void os_allow_huge(char *start, size_t bytes, bool allows) {
    madvise(start, bytes, allows ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
}

void os_merge_huge(char *start, size_t bytes) {
    if (bytes != 0 && madvise(start, bytes, MADV_HUGEPAGE) == 0) {
        madvise(start, bytes, ADVICE_COLLAPSE);
        madvise(start, bytes, MADV_NOHUGEPAGE);
    }
}

static void trim_malloc(bool thoroughly) {
    (void)thoroughly;
    malloc_trim(0);
}

struct os_allocator os_allocator = {realloc, free, trim_malloc};

void *os_reallocate(void *block, size_t bytes) {
    if (bytes == 0) {
        os_allocator.release(block);
        return NULL;
    }
    return os_allocator.reallocate(block, bytes);
}

void *os_reallocate_sized(void *block, size_t old_bytes, size_t new_bytes) {
    const bool was_mapped = old_bytes >= LEAST_MAPPED_BYTES;
    const bool is_mapped = new_bytes >= LEAST_MAPPED_BYTES;
    if (!was_mapped && !is_mapped) {
        return os_reallocate(block, new_bytes);
    }
    if (was_mapped && is_mapped) {
        void *const remapped = mremap(block, old_bytes, new_bytes, MREMAP_MAYMOVE);
        return remapped != MAP_FAILED ? remapped : NULL;
    }
    void *const moved = is_mapped ? mmap(NULL, new_bytes, PROT_READ | PROT_WRITE,
                                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                                  : os_reallocate(NULL, new_bytes);
    if (moved == MAP_FAILED || (moved == NULL && new_bytes != 0)) {
        return NULL;
    }
    if (moved != NULL && block != NULL) {
        __builtin_memcpy(moved, block, is_mapped ? old_bytes : new_bytes);
    }
    if (was_mapped) {
        munmap(block, old_bytes);
    } else {
        os_reallocate(block, 0);
    }
    return moved;
}

void *os_allocate_zeroed(size_t bytes) {
    void *const block = os_reallocate_sized(NULL, 0, bytes);
    return block != NULL && bytes < LEAST_MAPPED_BYTES ? __builtin_memset(block, 0, bytes) : block;
}

static uint64_t read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

uint64_t os_nanoseconds(void) {
    return read_clock(CLOCK_MONOTONIC);
}

uint64_t os_processor_nanoseconds(void) {
    return read_clock(CLOCK_PROCESS_CPUTIME_ID);
}
