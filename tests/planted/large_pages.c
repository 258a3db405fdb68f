/* A mock of a kernel with larger pages, which the library's calls reach in place of the C
 * library's. PLANTED_PAGE_BYTES gives their size. As on such a kernel, a range must start at a
 * page, and it covers every page that it touches. */
#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A sanitizer's runtime may call these before it is ready. */
#define MOCK __attribute__((no_sanitize("address", "thread")))

static size_t mocked_bytes;

__attribute__((constructor)) static void read_page_size(void) {
    const char *const given = getenv("PLANTED_PAGE_BYTES");
    mocked_bytes = given != NULL ? strtoul(given, NULL, 10) : 0;
}

MOCK int getpagesize(void) {
    return (int)(mocked_bytes != 0 ? mocked_bytes : getauxval(AT_PAGESZ));
}

MOCK static int on_whole_pages(long call, void *start, size_t bytes, int argument) {
    const size_t mask = (size_t)getpagesize() - 1;
    if ((uintptr_t)start & mask) {
        errno = EINVAL;
        return -1;
    }
    return (int)syscall(call, start, (bytes + mask) & ~mask, argument);
}

MOCK int mprotect(void *addr, size_t len, int prot) {
    return on_whole_pages(SYS_mprotect, addr, len, prot);
}

MOCK int madvise(void *addr, size_t len, int advice) {
    return on_whole_pages(SYS_madvise, addr, len, advice);
}
