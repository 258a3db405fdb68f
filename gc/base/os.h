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
#define LEAST_MAPPED_BYTES (512 * KIB) /* of a block that os_reallocate_sized maps */

size_t os_page_bytes(void);

/* Addresses that cannot be touched yet. `start` is null if there were none. */
struct reservation {
    char *start;
    size_t bytes;
    bool is_claim; /* it counts against a limit on address space only as it is opened */
};

/* Each gives `lead` bytes, a multiple of 64 KiB, and then `bytes` that are aligned to a huge page.
 */
struct reservation os_reserve(size_t bytes, size_t lead);
struct reservation os_claim(size_t bytes, size_t lead);
void os_unreserve(struct reservation reservation);
/* The addresses that a process has in all, and about how many were taken before a reservation. */
size_t os_address_space(void);
size_t os_addresses_before(struct reservation reservation);

/* Makes every page that the range touches usable. Memory is spent only when it is written. */
bool os_open(char *start, size_t bytes);
/* Makes the pages that lie wholly in the range fault, until os_open. It may fail to. */
void os_close(char *start, size_t bytes);

/* Closes a range of whole pages and gives it back, so that the system no longer counts on having to
 * supply it. */
void os_decommit(const struct reservation *reservation, char *start, size_t bytes);

/* Gives back the pages that lie wholly in the range. They stay usable, and read as zero. Returns
 * their size. */
size_t os_release(char *start, size_t bytes);

/* Makes an open range resident, which is quicker than a fault for each page. It may fail to. */
void os_populate(char *start, size_t bytes);
/* Backs an aligned, open and untouched range with huge pages, where the system has them. */
void os_populate_huge(char *start, size_t bytes);
/* Whether a range gets huge pages as it is written. */
void os_allow_huge(char *start, size_t bytes, bool allows);
/* Moves memory that is in use to huge pages, if the system can. */
void os_merge_huge(char *start, size_t bytes);

/* What os_reallocate calls: the C library's, unless mimalloc.c replaces it as it is loaded. */
extern struct os_allocator {
    void *(*reallocate)(void *block, size_t bytes);
    void (*release)(void *block);
    void (*trim)(bool thoroughly); /* gives the system the memory that has been released */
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

/* That the process may run on. */
uint32_t os_cores(void);

uint64_t os_nanoseconds(void);
/* That all the threads of the process have used. */
uint64_t os_processor_nanoseconds(void);

#endif
