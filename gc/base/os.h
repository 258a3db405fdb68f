/* Everything that the library asks of the operating system. */
#ifndef GC_BASE_OS_H
#define GC_BASE_OS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)
#define HUGE_PAGE_BYTES (2 * MIB)

size_t os_page_bytes(void);

/* Address space that is aligned to a huge page and cannot be touched yet, or null. */
char *os_reserve(size_t bytes);
void os_unreserve(char *start, size_t bytes);

/* Makes every page that the range touches usable. Memory is spent only when it is written. */
bool os_open(char *start, size_t bytes);
/* Makes the pages that lie wholly in the range fault, until os_open. It may fail to. */
void os_close(char *start, size_t bytes);

/* Gives back the pages that lie wholly in the range. They stay usable, and read as zero. Returns
 * their size. */
size_t os_release(char *start, size_t bytes);

/* Backs an aligned, open and untouched range with huge pages, where the system has them. */
void os_populate_huge(char *start, size_t bytes);
/* Moves memory that is in use to huge pages, if the system can. */
void os_merge_huge(char *start, size_t bytes);

/* What os_reallocate calls: the C library's, unless mimalloc.c replaces it as it is loaded. */
extern struct os_allocator {
    void *(*reallocate)(void *block, size_t bytes);
    void (*release)(void *block);
} os_allocator;

/* The C allocator, with the meaning of realloc. A size of zero frees. */
void *os_reallocate(void *block, size_t bytes);
/* The same, but a large block is a mapping, which the allocator cannot keep once it is freed. */
void *os_reallocate_sized(void *block, size_t old_bytes, size_t new_bytes);
/* A block for os_reallocate_sized, whose zeros take no memory if it is large. */
void *os_allocate_zeroed(size_t bytes);

/* The machine's memory, or the container's limit if that is lower. */
size_t os_memory_size(void);
/* The process's limit on address space, or SIZE_MAX. */
size_t os_address_space_limit(void);

uint64_t os_nanoseconds(void);

#endif
