/* Clocks, memory, scratch files and the line of progress. */
#include "system.h"

#include <err.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

double clock_seconds(clockid_t clock) {
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

void *must_allocate(size_t bytes) {
    void *const memory = calloc(1, bytes);
    if (memory == NULL) {
        err(EXIT_TROUBLE, "cannot allocate %zu bytes", bytes);
    }
    return memory;
}

/* The capacity is the next power of two. */
void *must_extend(void *items, size_t count, size_t item_bytes) {
    if ((count & (count - 1)) != 0) {
        return items;
    }
    void *const extended = reallocarray(items, count != 0 ? 2 * count : 1, item_bytes);
    if (extended == NULL) {
        err(EXIT_TROUBLE, "cannot allocate a list of %zu items", count);
    }
    return extended;
}

char *must_format(const char *format, ...) {
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0) {
        err(EXIT_TROUBLE, "cannot allocate a string");
    }
    return text;
}

void *must_share(size_t bytes) {
    void *const memory =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        err(EXIT_TROUBLE, "cannot map %zu bytes", bytes);
    }
    return memory;
}

int scratch_file(void) {
    const int descriptor = memfd_create("neap-stress", MFD_CLOEXEC);
    if (descriptor < 0) {
        err(EXIT_TROUBLE, "cannot make a scratch file");
    }
    return descriptor;
}

char *file_contents(int descriptor) {
    struct stat status;
    if (fstat(descriptor, &status) != 0) {
        err(EXIT_TROUBLE, "cannot read a scratch file");
    }
    const size_t size = (size_t)status.st_size;
    char *const text = must_allocate(size + 1);
    size_t done = 0;
    for (ssize_t got = 1; done < size && got > 0; done += got > 0 ? (size_t)got : 0) {
        got = pread(descriptor, text + done, size - done, (off_t)done);
    }
    return text;
}

void progress_clear(void) {
    if (isatty(STDERR_FILENO)) {
        fputs("\r\033[K", stderr);
    }
}

void progress_show(const char *format, ...) {
    if (isatty(STDERR_FILENO)) {
        progress_clear();
        va_list arguments;
        va_start(arguments, format);
        vfprintf(stderr, format, arguments);
        va_end(arguments);
    }
}
