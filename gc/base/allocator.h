/* What os_reallocate calls. */
#ifndef GC_BASE_ALLOCATOR_H
#define GC_BASE_ALLOCATOR_H

#include <stddef.h>

struct os_allocator {
    void *(*reallocate)(void *block, size_t bytes);
    void (*release)(void *block);
};

/* The C library's, unless mimalloc.c replaces it while the library is being loaded. */
extern struct os_allocator os_allocator;

#endif
